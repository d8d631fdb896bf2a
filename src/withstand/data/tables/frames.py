"""A table's blocks as the frames that a model takes."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from withstand.data.inputs import Input, Kind
from withstand.data.tables import cells
from withstand.data.tables.table import Block
from withstand.data.vocabulary import fold, is_blank, tidy


def column_reader(name: str, taken_as: Input, guessed: bool) -> Callable[[Block], pd.Series]:
    """Reads a column as the model takes it. If its kind was `guessed` from the file, `--text` can overrule that."""
    if taken_as.kind != Kind.NUMBER:
        return lambda block: _categories(block, name, taken_as)
    advice = (
        f", or give --text {name!r} if the column holds categories"
        if guessed
        else ", since the model reads it as numbers"
    )
    return lambda block: pd.Series(
        block.numbers(name, advice), dtype="category" if taken_as.categorical else None
    )


def span(values: pd.Series) -> float:
    """The range of a numeric column: 0 if it has no values."""
    return float(np.nan_to_num(float(values.max()) - float(values.min())))


def _categories(block: Block, name: str, taken_as: Input) -> pd.Series:
    known = [value for value in taken_as.known if not is_blank(value)]
    if taken_as.has_seen and not known:
        known = _recognised(block, name, taken_as.has_seen)
    spellings = known if taken_as.marker is None else [*known, taken_as.marker]
    values = pd.Series(block.values(name, spellings), dtype=object)
    new = (values.notna() & ~values.isin(spellings)).to_numpy()
    if known and all(map(_is_number, known)) and new.any():
        numbers = block.numbers(name, ", since the model's categories are numbers")[new].tolist()
        values[new] = np.array([int(each) if each % 1 == 0 else each for each in numbers], dtype=object)
    if taken_as.categorical:
        categories = dict.fromkeys([*known, *values.dropna().unique()])
        return pd.Series(pd.Categorical(values, list(categories)))
    has_type = values.notna().all() or (known and all(map(_is_number, known)))
    return values.infer_objects() if has_type else values


def _recognised(block: Block, name: str, has_seen: Callable[[list[Any]], list[bool | None]]) -> list[Any]:
    """The ways to read a column's cells that give a category of a model that cannot list its own.

    It may have been fitted on "07" or 7, on "True" or True, and on " a" by a reader that keeps a space after a comma.
    """
    readings: list[Any] = []
    for cell in map(str, pd.Series(block.columns[name], dtype=object).dropna().unique()):
        value = cells.number(cell, block.table.mark)
        readings += [
            cell,
            tidy(cell),
            f" {cell}",
            *([str(int(value))] if value is not None and value % 1 == 0 else []),
        ]
        readings += [truth for truth in (False, True) if fold(cell) == fold(truth)]
    readings = list(dict.fromkeys(readings))
    return [each for each, is_seen in zip(readings, has_seen(readings), strict=True) if is_seen]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
