"""Writing files so that a failure or an interruption leaves earlier ones whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from withstand.errors import InputError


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
