"""Sizes that are given as a table, with a row for each row of the data.

Each column of such a table is carried along as a further column of the encoded rows, so that it stays with its row
through chunks and samples. The model never sees it.
"""

from collections.abc import Hashable, Mapping

import numpy as np

from withstand.arrays import Floats
from withstand.data.schema import Schema
from withstand.errors import InputError
from withstand.perturbations.base import PerColumn, Region, per_column, positions_of
from withstand.perturbations.independent import Independent
from withstand.perturbations.reading_laws import SIZES
from withstand.perturbations.readings import Readings


def carried_columns(sizes: Mapping[str, PerColumn], schema: Schema, count: int) -> dict[str, Floats]:
    """The columns to carry for those of the `sizes` that are tables."""
    columns: dict[str, Floats] = {}
    for name, size in sizes.items():
        if _is_table(size, schema):
            if len(size) != count:
                raise InputError(f"{name} has {len(size):,} rows, and the data have {count:,}")
            table = _table(name, size, schema)
            columns |= {
                _label(name, schema.columns[at]): table[:, at] for at in np.flatnonzero(table.any(axis=0))
            }
    return columns


def measure_of(schema: Schema, sizes: Mapping[str, PerColumn], **bounds: Floats) -> Region:
    """Independent errors with these sizes, of which "radius" is on both sides."""
    vectors: dict[str, Floats] = {}
    carried, sources = dict(schema.carried), np.full((len(SIZES), schema.width), -1)
    for name, size in sizes.items():
        kinds = ("below", "above") if name == "radius" else (name,)
        if _is_table(size, schema) and (carried or not np.any(size)):
            # A scaled perturbation has a multiple of the table that the rows carry.
            largest, size = _table(name, size, schema).max(axis=0), np.zeros(schema.width)
            for at in np.flatnonzero(largest):
                label = _label(name, schema.columns[at])
                size[at] = largest[at] / carried[label]
                sources[[*map(SIZES.index, kinds)], at] = schema.position(label)
        vectors |= dict.fromkeys(kinds, per_column(name.replace("relative", "relative radius"), size, schema))
    return Readings.of(Independent.of(schema, None, **vectors, **bounds), sources)


def _is_table(size: PerColumn, schema: Schema) -> bool:
    return len(schema.shape) == 1 and np.ndim(size) == 2


def _label(name: str, column: Hashable) -> str:
    return f"{name}[{column}]"


def _table(name: str, size: PerColumn, schema: Schema) -> Floats:
    """With a column for each of the data's. An array of one column goes to all that are read as numbers."""
    values, table = np.asarray(size, dtype=np.float64), np.zeros((len(size), schema.width))
    if values.shape[1] == 1 and not hasattr(size, "columns"):
        table[:, schema.numeric] = values
    else:
        columns = size.columns if hasattr(size, "columns") else values.shape[1]
        table[:, positions_of(name, columns, schema)] = values
    return table
