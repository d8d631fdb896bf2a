"""What a table's columns hold, and its blocks as the frames that a model takes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from withstand.cli.tables import cells
from withstand.cli.tables.table import Block, Table
from withstand.storage.contents import Column

_IDENTIFIER = re.compile(r"(^|.* )(id|uuid|guid|key|index|serial|no|nr|number)$|unnamed.*")


def infer(table: Table, names: Sequence[str]) -> list[Column]:
    """Whether each column holds numbers or categories. True and false are truth values, as pandas reads them."""
    declared = {table.find(name) for name in table.reading.text or ()}

    def categories(name: str, counts: Counter[str]) -> list[Any] | None:
        if counts and set(map(cells.fold, counts)) <= {"false", "true"}:
            return [False, True]
        return None if name not in declared and cells.mostly_numbers(counts) else []

    return [Column(name, categories(name, counts)) for name, counts in table.survey(names).items()]


def others(table: Table, taken: Iterable[str | None]) -> list[str]:
    """The table's columns but for these, and those that `--drop` names."""
    excluded = {*taken, *map(table.find, table.reading.drop or ())}
    return [name for name in table.names if name not in excluded]


def frame(
    block: Block, columns: Sequence[Column], sources: Sequence[str], advise: bool = False
) -> pd.DataFrame:
    """The block under the columns' names. `sources` are the file's names for them.

    `advise` says that the kind of each column was a guess, which `--text` can overrule.
    """
    data = {}
    for column, source in zip(columns, sources, strict=True):
        if column.categories is None:
            advice = f", or give --text {source!r} if the column holds categories" if advise else ""
            data[column.name] = pd.Series(block.numbers(source, advice))
        else:
            values = pd.Series(block.values(source, column.categories), dtype=object)
            if any(isinstance(each, Real) and not isinstance(each, bool) for each in column.categories):
                values = values.astype("category")  # or they would pass for numbers, and get noise
            data[column.name] = values.infer_objects() if values.notna().all() else values
    return pd.DataFrame(data)


def span(values: pd.Series) -> float:
    """The range of a numeric column: 0 if it has no values."""
    return float(np.nan_to_num(values.max() - values.min()))


def is_identifier(name: str, values: pd.Series) -> bool:
    """Whether a column seems to name its rows: nearly all its values differ, and it is no measurement."""
    present = values.dropna()
    distinct = present.nunique() / max(len(present), 1)
    if len(present) < 20 or distinct < 0.9:
        return False
    if present.dtype.kind != "f":
        return True
    if not (present == present.round()).all():
        return False
    counts_rows = distinct == 1 and (present.is_monotonic_increasing or span(present) < 1.1 * len(present))
    return bool(counts_rows or present.min() >= 10_000 or _IDENTIFIER.match(cells.fold(name)))
