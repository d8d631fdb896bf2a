"""rows.csv, and where each of its rows is in the user's file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.audits.changes import change_table
from withstand.audits.fragile import row_table
from withstand.audits.record import Record
from withstand.engine.evidence import Verdict
from withstand.errors import InputError
from withstand.files import write_csv

_ROWS_AT_ONCE = 50_000
_VALUES_AT_ONCE = 2**21


def line_series(lines: Any, rows: int) -> pd.Series:
    """Each row's number in a file, under the name of what the numbers count: "row" if so named, or "line"."""
    numbers = np.asarray(lines)
    if numbers.shape != (rows,) or numbers.dtype.kind not in "iu":
        raise InputError(f"lines must be {rows:,} whole numbers, one for each row")
    return pd.Series(numbers, name="row" if getattr(lines, "name", None) == "row" else "line")


def write_rows(path: Path, record: Record, groups: pd.Series | None, lines: pd.Series | None) -> None:
    """Write a line for each row, a block of them at a time."""
    first = 0
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for changes in _change_tables(record):
            span = slice(first, first + len(changes))
            table = row_table(record, span)
            if groups is not None:
                table.insert(0, "group", groups.array[span])
            table.insert(0, "row", pd.Series(table.index.to_flat_index()).array)
            is_broken = (
                record.outcomes.verdicts[span] == Verdict.BROKEN
            )  # a later chunk may have withdrawn it
            for name, column in changes.items():
                table[name] = np.where(is_broken, column, None)
            if lines is not None:
                table["line"] = lines.array[span]
            write_csv(table, file, header=first == 0)
            first = span.stop


def _change_tables(record: Record) -> Iterator[pd.DataFrame]:
    if record.streamed:
        yield from record.streamed.changes
        return
    step = int(np.clip(_VALUES_AT_ONCE // record.points.shape[1], 1, _ROWS_AT_ONCE))
    for first in range(0, len(record), step):
        span = slice(first, first + step)
        yield change_table(record.problem.take(span), record.outcomes.take(span), record.points[span])
