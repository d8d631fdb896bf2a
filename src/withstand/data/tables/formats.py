"""Which reader a file calls for."""

import re
from pathlib import Path

from withstand.data.tables.reading import Reading
from withstand.data.tables.rows import Delimited, Workbook, failures_named, open_text
from withstand.data.tables.table import Table
from withstand.data.tables.text import TextTable
from withstand.data.tables.typed import Arff, Libsvm, Parquet
from withstand.errors import InputError

_NOT_READ = (".xls", ".ods", ".json", ".jsonl", ".npy", ".npz", ".zip", ".pkl", ".joblib", ".withstand")
_HEAD_CHARACTERS = 2**16
_LIBSVM_LABEL = r"(?:[-+]?[\d.]+(?:e[-+]?\d+)?(?:,\d+)*|[a-z_]+)"
_LIBSVM_ROW = re.compile(rf"{_LIBSVM_LABEL}(?:\s+(?:\d+|qid):[-+.\w]+)*", re.IGNORECASE)


def open_table(path: Path, reading: Reading | None = None) -> Table:
    """Parquet and xlsx files are known by their names. ARFF and LIBSVM are also known by their first lines."""
    reading = reading or Reading()
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"there is no file {path}")
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(
            f"{path} cannot be read as a table: the formats are CSV, TSV, Parquet, xlsx, ARFF and LIBSVM"
        )
    if suffix in (".parquet", ".pq"):
        return Parquet(path, reading)
    if suffix in (".xlsx", ".xlsm"):
        return TextTable(Workbook(path, reading))
    with failures_named(path, reading), open_text(path, reading) as (text, _):
        head = text.read(_HEAD_CHARACTERS)
    if suffix == ".arff" or _is_arff(head):
        return Arff(path, reading)
    if suffix in (".libsvm", ".svmlight") or _is_libsvm(head):
        return Libsvm(path, reading)
    return TextTable(Delimited(path, reading, head))


def _is_arff(head: str) -> bool:
    return bool(re.search(r"^\s*@(relation|attribute)\s", head, re.IGNORECASE | re.MULTILINE)) and (
        head.lstrip().startswith(("%", "@"))
    )


def _is_libsvm(head: str) -> bool:
    """Whether each line is a label and then index:value pairs, with such pairs on most lines."""
    if len(head) == _HEAD_CHARACTERS:  # its last word may be cut short
        head = re.sub(r"\s\S*\Z", "", head)
    lines = [text for line in head.splitlines() if (text := line.partition("#")[0].strip())]
    return 2 * sum(":" in line for line in lines) > len(lines) and all(map(_LIBSVM_ROW.fullmatch, lines))
