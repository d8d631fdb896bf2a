"""Checks on where a command writes, made before the long work and not after it."""

import os
from collections.abc import Iterable
from pathlib import Path

from withstand.errors import InputError

REPORTS = ("report.html", "report.json", "rows.csv")
HELD_OUT = "held_out.csv"


def check_writable(folder: Path, names: Iterable[str], inputs: Iterable[Path | None]) -> None:
    """Refuse a folder that cannot take these files, or where one of them would replace an input."""
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        cause = "is not writable" if existing.is_dir() else "is a file"
        raise InputError(f"cannot write to {folder}: {existing} {cause}")
    read = {path.resolve() for path in inputs if path is not None}
    for path in (folder / name for name in names):
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if path.resolve() in read:
            raise InputError(f"{path} is an input, and would be overwritten: give another --out")
