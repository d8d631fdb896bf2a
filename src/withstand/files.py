"""Writing files: whole or not at all, and with a user's text left as text."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TextIO

from withstand.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*(?![+-]\d+\.?\d*\Z)[=+@-]")  # a signed number runs nothing


@contextmanager
def staged(folder: str | PathLike[str]) -> Iterator[Path]:
    """A scratch folder whose files replace their namesakes in `folder`, once the block ends without an error."""
    target = Path(folder)
    try:
        target.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target, prefix=".withstand-") as scratch:
            yield Path(scratch)
            for file in sorted(Path(scratch).iterdir()):
                file.replace(target / file.name)
    except OSError as error:
        raise InputError(f"cannot write to {target}: {error.strerror or error}") from error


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
