"""Settles each column's kind and type, from what the model states and what the data hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.data.column_types import DOUBLE, SINGLE, Codes, ColumnType, Numbers, kind_of
from withstand.data.inputs import NUMBER, Input, Kind
from withstand.data.vocabulary import Vocabulary, is_blank, plain_number
from withstand.errors import InputError


def _marks(stated: Input, named: Sequence[Any]) -> bool:
    """Whether a column's marker is encoded as missing. One that a rule names stays a value, so that it can move."""
    return stated.marker is not None and all(Vocabulary([stated.marker]).get(each) is None for each in named)


def read_array(
    data: Any, stated: list[Input], named: Mapping[int, list[Any]]
) -> tuple[list[Input], list[ColumnType]]:
    inputs = [each if each.kind else replace(each, kind=Kind.NUMBER) for each in stated]
    plain = Numbers.of(data.dtype)
    if all(each.marker is None for each in inputs):
        return inputs[:1] if all(each == NUMBER for each in inputs) else inputs, [plain]
    has_blanks = bool(np.isnan(data if isinstance(data, np.ndarray) else data.tocoo().data).any())
    by_column = (
        np.isnan(data).any(axis=0) if has_blanks and not sparse.issparse(data) else [has_blanks] * len(inputs)
    )
    return inputs, [
        plain.with_marker(each.marker, by_column[at]) if _marks(each, named.get(at, ())) else plain
        for at, each in enumerate(inputs)
    ]


def read_frame(
    frame: pd.DataFrame, stated: list[Input], named: Mapping[int, list[Any]]
) -> tuple[list[Input], list[ColumnType]]:
    inputs: list[Input] = []
    types: list[ColumnType] = []
    for position, (name, column) in enumerate(frame.items()):
        each, values = stated[position % len(stated)], named.get(position, [])
        kind, is_coded = _settled(each.kind, column, values)
        inputs.append(each if kind == each.kind else replace(each, kind=kind))
        if is_coded:
            try:
                types.append(Codes.of_column(column, each.known, values))
            except TypeError as error:
                raise InputError(
                    f"column {name!r} holds neither numbers nor categories ({error}): if it holds vectors, such "
                    "as embeddings, give their entries as columns to a function that packs them for the model"
                ) from error
        elif _marks(each, values):
            types.append(Numbers.of_column(column).with_marker(each.marker, column.hasnans))
        else:
            types.append(Numbers.of_column(column))
    taken = [t for t, each in zip(types, inputs, strict=True) if each.kind != Kind.IGNORED]
    if any(isinstance(each, Numbers) and each.floats != DOUBLE for each in taken):
        # Small integers join narrow floats, as they do in scikit-learn.
        types = [
            replace(t, floats=SINGLE) if isinstance(t, Numbers) and t.is_small_integer else t for t in types
        ]
    return inputs, types


def _settled(stated: Kind | None, column: pd.Series, named: list[Any]) -> tuple[Kind | None, bool]:
    """A column's kind, and whether it is held as codes. The model's word comes first, but a flag stays one."""
    if stated == Kind.NUMBER:
        is_flag = pd.api.types.infer_dtype(column) == "boolean"
        return (Kind.FLAG, True) if is_flag else (stated, False)
    if stated == Kind.IGNORED:
        is_number = column.dtype.kind in "fiu" and kind_of(column) != Kind.CATEGORY
        return stated, not is_number or bool(column.isin([np.inf, -np.inf]).any())
    if stated is not None and pd.api.types.infer_dtype(column).startswith("mixed"):
        return stated, True
    found = kind_of(column)
    if found is None:
        names_words = any(not is_blank(value) and plain_number(str(value)) is None for value in named)
        return stated, names_words or column.dtype == object
    return stated or found, found != Kind.NUMBER


def with_polars_types(types: list[ColumnType], frame: Any) -> list[ColumnType]:
    """What the way through pandas loses: that a missing value is a null, and a decimal's places."""
    return [
        replace(
            each,
            blank=None if column.null_count() else each.blank,
            places=getattr(column.dtype, "scale", None),
        )
        if isinstance(each, Numbers)
        else each
        for each, column in zip(types, frame, strict=True)
    ]
