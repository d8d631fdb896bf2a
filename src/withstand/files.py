"""Writing files: whole or not at all, and with a user's text left as text."""

import csv
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TextIO

from withstand.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*(?![+-]\d+\.?\d*\Z)[=+@-]")  # a signed number runs nothing
_SCRATCH = ".withstand-"
_UNCLAIMED_SECONDS = 60  # for which an empty scratch folder may be waiting for its lock


@contextmanager
def staged(folder: str | PathLike[str]) -> Iterator[Path]:
    """A scratch folder whose files replace their namesakes in `folder`, once the block ends without an error.

    It stays locked while the process lives. So one that is not locked was left by a killed run, and is cleared.
    """
    target = Path(folder)
    try:
        target.mkdir(parents=True, exist_ok=True)
        for other in target.glob(_SCRATCH + "?" * 8):
            with suppress(OSError, ImportError):
                _clear_if_left(other)
        with ExitStack() as locks, TemporaryDirectory(dir=target, prefix=_SCRATCH) as scratch:
            with suppress(OSError, ImportError):  # where there are no locks, nothing is cleared either
                locks.enter_context(_locked(Path(scratch)))
            yield Path(scratch)
            for file in sorted(Path(scratch).iterdir()):
                file.replace(target / file.name)
    except OSError as error:
        raise InputError(f"cannot write to {target}: {error.strerror or error}") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises `OSError` if it is locked already."""
    import fcntl  # which Windows lacks

    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


def _clear_if_left(scratch: Path) -> None:
    if any(scratch.iterdir()) or time.time() > scratch.stat().st_mtime + _UNCLAIMED_SECONDS:
        with _locked(scratch):
            shutil.rmtree(scratch)


def write_csv(table: "pd.DataFrame", file: TextIO, header: bool = True) -> None:
    """Write a table, without its index, to a file that was opened with `newline=""`.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. A missing value is an empty cell.
    """
    writer = csv.writer(file)
    if header:
        writer.writerow(map(_cell, table.columns))
    writer.writerows(zip(*(_cells(column) for _, column in table.items()), strict=True))


def _cells(column: "pd.Series") -> list[str]:
    """Each distinct value is spelt once."""
    codes, distinct = column.factorize()
    spellings = [*map(str if column.dtype.kind in "biuf" else _cell, distinct.tolist()), ""]
    return [spellings[code] for code in codes.tolist()]


def _cell(value: Any) -> str:
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not isinstance(value, int | float) else text
