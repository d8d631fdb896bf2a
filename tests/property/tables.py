"""The types that hold a user's columns, and the way between those and the oracle's cells.

The oracle keeps a table as a matrix of doubles, its *cells*. NaN is a missing value, and a word is its position in
`WORDS`. To add a type, add a line to `COLUMN_TYPES`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

WORDS = ["west", "east", "north", "centre"]  # not in the order in which an encoder sorts them


def anything(values, levels):
    return np.ones(len(values), dtype=bool)


def whole(dtype, nullable=False):
    least, most = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**53)
    return lambda values, levels: (
        ((values == np.rint(values)) & (values >= least) & (values <= most)) | (nullable & np.isnan(values))
    )


def four_places(values, levels):
    return ((np.round(values, 4) == values) & (np.abs(values) < 1e10)) | np.isnan(values)


def listed(values, levels):
    return np.isin(values, levels) | np.isnan(values)


def objects(values, spell, missing=None):
    codes, distinct = pd.factorize(values)
    return np.array([*map(spell, distinct.tolist()), missing], dtype=object)[codes]


def decimal(value):
    return Decimal(repr(value))


def word(code):
    return WORDS[int(code)]


@dataclass(frozen=True)
class ColumnType:
    name: str
    container: str  # "array", "sparse", "pandas" or "polars"
    make: Callable  # (cells, the column's levels) -> a column; in an array, the whole matrix
    holds: Callable = anything  # (cells, levels) -> which of them it can hold
    content: str = "numbers"  # or "words" or "flags"
    single: bool = False  # float32
    family: str = "plain"  # a model or a step says which families it takes
    missing: object = np.nan  # how a user of this type spells a missing value


def array(dtype, holds=anything, **fields):
    return ColumnType(f"numpy-{dtype}", "array", lambda cells, _: cells.astype(dtype), holds, **fields)


def matrix(layout, dtype, **fields):
    def make(cells, stored):
        rows, columns = np.nonzero(stored)
        indices = rows.astype(np.int32), columns.astype(np.int32)
        return layout((cells[stored].astype(dtype), indices), shape=cells.shape)

    return ColumnType(f"{layout.__name__}-{dtype}", "sparse", make, family="sparse", **fields)


def series(dtype, holds=anything, **fields):
    return ColumnType(f"pandas-{dtype}", "pandas", lambda v, _: pd.Series(v).astype(dtype), holds, **fields)


def spelled(name, spell, dtype=object, missing=None, **fields):
    def make(values, levels):
        return pd.Series(objects(values, spell, missing), dtype=dtype)

    return ColumnType(f"pandas-{name}", "pandas", make, missing=missing, **fields)


def categorical(name, spell, holds=listed, **fields):
    def make(values, levels):
        order = np.roll(levels[::-1], 1)
        codes = pd.Index(order).get_indexer(values)
        return pd.Series(pd.Categorical.from_codes(codes, [spell(level) for level in order.tolist()]))

    return ColumnType(f"pandas-category-{name}", "pandas", make, holds, family="category", **fields)


def polars(name, dtype, holds=anything, spell=None, **fields):
    def make(values, levels):
        if spell:
            return pl.Series(objects(values, spell).tolist(), dtype=dtype)
        return pl.Series(values, nan_to_null=True).cast(dtype)

    return ColumnType(f"polars-{name}", "polars", make, holds, missing=None, **{"family": "polars", **fields})


def listed_whole(values, levels):
    return listed(values, levels) & whole("int64", nullable=True)(values, levels)


COLUMN_TYPES = [
    array("float64"),
    array("float32", single=True),
    array("int64", whole("int64")),
    array("uint8", whole("uint8")),
    array("object", family="object"),
    matrix(sparse.csr_matrix, "float64"),
    matrix(sparse.csc_array, "float32", single=True),
    series("float64"),
    series("float32", single=True),
    series("int64", whole("int64")),
    series("int16", whole("int16")),
    series("Float64", family="nullable"),
    series("Float32", family="nullable", single=True),
    series("Int64", whole("int64", nullable=True), family="nullable"),
    series("double[pyarrow]", family="arrow"),
    series("int32[pyarrow]", whole("int32", nullable=True), family="arrow"),
    series("bool", whole("uint8"), content="flags"),
    spelled(
        "arrow-decimal", decimal, pd.ArrowDtype(pa.decimal128(16, 4)), holds=four_places, family="spelled"
    ),
    spelled("Decimal", decimal, holds=four_places, family="spelled"),
    spelled("numeric-text", repr, missing=np.nan, holds=four_places, family="numerals"),
    spelled("object-floats", float, family="object"),
    spelled("object-words-None", word, content="words", family="text"),
    spelled("object-words-NaN", word, missing=np.nan, content="words", family="text"),
    spelled("str", word, "str", missing=np.nan, content="words", family="text"),
    categorical("words", word, content="words"),
    categorical("integers", int, listed_whole),
    categorical("floats", float),
    polars("Float64", pl.Float64),
    polars("Float32", pl.Float32, single=True),
    polars("Int64", pl.Int64, whole("int64", nullable=True)),
    polars("Boolean", pl.Boolean, whole("uint8"), content="flags"),
    polars("String", pl.String, spell=word, content="words", family="polars text"),
    polars("Enum", pl.Enum(WORDS), spell=word, content="words", family="polars text"),
]

INDEXES = [
    pd.RangeIndex,
    lambda count: pd.Index(np.arange(count)[::-1] * 3 + 7),
    lambda count: pd.Index([f"part {row % 5}" for row in range(count)], name="part"),
    lambda count: pd.MultiIndex.from_arrays([np.arange(count) % 2, np.arange(count)]),
]


@dataclass(frozen=True, repr=False)
class Column:
    key: str | int
    type: ColumnType
    role: str  # how the model reads it: "number", "category", "flag" or "ignored"
    levels: np.ndarray  # the grid of its readings
    unit: Decimal  # the grid's spacing
    coded: bool = False  # whether it has few levels, which swaps and Hamming balls can list
    marker: float = np.nan  # the number that the model reads as missing

    def __repr__(self):
        marker = "" if np.isnan(self.marker) else f", marker {self.marker}"
        return f"{self.key!r}: {self.role} in {self.type.name}, {self.levels[0]} by {self.unit}{marker}"

    @property
    def is_blurred(self):
        """Whether its grid is finer than float32."""
        return self.role == "number" and len(np.unique(np.float32(self.levels))) < len(self.levels)

    @property
    def loses_missing(self):
        """Beside other integers, pandas casts its NaN to one. A row's label then hangs on the other rows' types."""
        return self.role == "number" and self.type.name == "pandas-category-integers"

    @property
    def has_exact_steps(self):
        """Steps are exact for powers of ten up to 10²², and float32 is too coarse to show the error beyond."""
        return self.unit < 1e22 or self.type.single

    def stored(self, values):
        """Doubles, rounded as the column rounds them."""
        return np.float64(np.float32(values)) if self.type.single else values

    def is_missing(self, values):
        return np.isnan(values) | (values == self.stored(self.marker))

    def spell(self, cell):
        """A cell as a user writes it in a rule."""
        if np.isnan(cell):
            return self.type.missing
        number = int if cell % 1 == 0 else float
        return {"words": word, "flags": bool, "numbers": number}[self.type.content](cell)

    def holds(self, values):
        return self.type.holds(values, self.levels)

    def holds_unrounded(self, values):
        return self.holds(values).all() and np.array_equal(self.stored(values), values, equal_nan=True)

    def make(self, values, doubles):
        if (doubles and self.type.single) or not self.holds(values).all():
            return (
                pl.Series(values, nan_to_null=True) if self.type.container == "polars" else pd.Series(values)
            )
        return self.type.make(values, self.levels)

    def read(self, column):
        if self.type.content == "words":
            return np.array([np.nan if pd.isna(each) else WORDS.index(each) for each in column.to_list()])
        if isinstance(column.dtype, np.dtype) and column.dtype != object:
            return column.to_numpy(np.float64)
        return np.array([np.nan if pd.isna(each) else float(each) for each in column.to_list()])


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    absent: float = 0.0  # what the model takes a cell for that a sparse matrix leaves out

    @property
    def container(self):
        return self.columns[0].type.container

    @property
    def has_narrow_types(self):
        """Whether a model may compute in float32, as NumPy does with that and with small integers."""
        taken = [column.type for column in self.columns if column.role != "ignored"]
        return any(each.single or each.name.endswith(("int8", "int16")) for each in taken)

    def having(self, *roles):
        """The positions of the columns with one of these roles."""
        return [position for position, column in enumerate(self.columns) if column.role in roles]

    def stored(self, cells):
        return np.column_stack([column.stored(v) for column, v in zip(self.columns, cells.T, strict=True)])

    def holds(self, cells):
        """Which rows the user's types can hold."""
        return np.all([column.holds(v) for column, v in zip(self.columns, cells.T, strict=True)], axis=0)

    def build(self, cells, doubles=False):
        """The cells in the user's form. A column that can't hold them gets doubles, as float32 does on request."""
        kind = self.columns[0].type
        if self.container in ("pandas", "polars"):
            frame = pd.DataFrame if self.container == "pandas" else pl.DataFrame
            return frame(
                {c.key: c.make(v.copy(), doubles) for c, v in zip(self.columns, cells.T, strict=True)}
            )
        if self.container == "sparse":
            stored = ~np.isnan(cells) if np.isnan(self.absent) else cells != 0
            built = kind.make(cells, stored)
            return matrix(type(built), "float64").make(cells, stored) if doubles else built
        return (
            cells.copy()
            if (doubles and kind.single) or not self.holds(cells).all()
            else kind.make(cells, None)
        )

    def read(self, X):
        """The cells of a table in the user's form."""
        if self.container == "array":
            return X.astype(np.float64)
        if self.container == "sparse":
            cells, entries = np.full(X.shape, self.absent), X.tocoo()
            cells[entries.row, entries.col] = entries.data
            return cells
        return np.column_stack([column.read(X[column.key]) for column in self.columns])

    def own(self, X):
        """Without the columns that the model was not fitted on."""
        return X[[c.key for c in self.columns if c.role != "ignored"]] if self.having("ignored") else X

    def changed_types(self, X):
        """The columns of `X` that are not in the user's type, although that can hold their values."""
        cells = self.read(X)
        wanted = self.build(cells)
        if type(X) is not type(wanted):
            return [f"{type(X).__name__} for {type(wanted).__name__}"]
        if self.container in ("array", "sparse"):
            held = self.columns[0].holds_unrounded(cells.ravel())
            return [f"{X.dtype} for {wanted.dtype}"] * bool(held and X.dtype != wanted.dtype)
        if list(X.columns) != list(wanted.columns):
            return [f"{list(X.columns)} for {list(wanted.columns)}"]
        return [
            f"{X[column.key].dtype!r} for {wanted[column.key].dtype!r}"
            for column, values in zip(self.columns, cells.T, strict=True)
            if column.holds_unrounded(values) and repr(X[column.key].dtype) != repr(wanted[column.key].dtype)
        ]
