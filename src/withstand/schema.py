"""The user's rows as one matrix of floats, and back.

Everything below the public functions sees `rows`: a C-ordered float64 matrix with a row per input. A missing
value is NaN, a category is its position among the column's sorted categories, and an image is flattened.
"""

import math
import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Bools, Floats, Labels
from withstand.errors import InputError, listing, suggestion
from withstand.limits import MAX_COLUMNS, MAX_VALUES

Container = Literal["array", "objects", "pandas", "polars"]


@dataclass(frozen=True, eq=False)
class Schema:
    """What is needed to turn the user's inputs into `rows` and back."""

    shape: tuple[int, ...]  # of one input
    container: Container = "array"
    names: tuple[Hashable, ...] | None = None
    dtypes: tuple[Any, ...] = ()  # of a frame's columns
    categories: dict[int, Labels] = field(
        default_factory=dict
    )  # by position, for columns that aren't numbers
    blanks: dict[int, Any] = field(default_factory=dict)  # how such a column spells a missing value
    single_precision: bool = False

    @classmethod
    def of(cls, X: Any, more_categories: Mapping[Hashable, Iterable[Any]] | None = None) -> Self:
        """Read the layout of `X`. `more_categories` are values that a column may take although no row does."""
        container, data = _as_array_or_frame(X)
        shape = tuple(data.shape[1:])
        limit = MAX_COLUMNS if len(shape) == 1 else MAX_VALUES
        if math.prod(shape) > limit:
            raise InputError(f"the data have {math.prod(shape):,} columns, and the limit is {limit:,}")
        if container == "array":
            return cls(shape, single_precision=_is_narrow(data.dtype))
        if data.columns.has_duplicates:
            raise InputError(f"column names repeat: {listing(data.columns[data.columns.duplicated()])}")
        categories, blanks = {}, {}
        for position, (name, column) in enumerate(data.items()):
            if not _is_number(column):
                present = column.cat.categories if column.dtype == "category" else column.dropna().unique()
                values = {*present, *(more_categories or {}).get(name, ())}
                categories[position] = np.fromiter(sorted(values, key=str), dtype=object)
                blanks[position] = next(iter(column[column.isna()]), np.nan)
        names = None if container == "objects" else tuple(data.columns)
        narrow = any(map(_is_narrow, data.dtypes))
        return cls(shape, container, names, tuple(data.dtypes), categories, blanks, narrow)

    @property
    def width(self) -> int:
        """The number of columns in `rows`."""
        return math.prod(self.shape)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns' names, or their positions if they have none."""
        return self.names or tuple(range(self.width))

    @property
    def numeric(self) -> Bools:
        """Which columns hold numbers."""
        mask = np.ones(self.width, dtype=bool)
        mask[list(self.categories)] = False
        return mask

    def position(self, column: Hashable) -> int:
        """Where a column stands. Columns without names go by their position."""
        spellings = [str(name) for name in self.columns]
        if str(column) in spellings:
            return spellings.index(str(column))
        if self.names is None:
            raise InputError(f"no column {column!r}: the data have no column names, so use a DataFrame")
        raise InputError(f"no column {column!r}; {suggestion(column, self.names)}")

    def encode(self, X: Any) -> Floats:
        """`X` as `rows`. A category that the schema has not seen becomes -1."""
        container, data = _as_array_or_frame(X)
        if self.names is not None and container in ("pandas", "polars") and tuple(data.columns) != self.names:
            data = data.iloc[:, match_columns(tuple(data.columns), self.names)]
        if tuple(data.shape[1:]) != self.shape:
            raise InputError(f"each row should have shape {self.shape}, not {tuple(data.shape[1:])}")
        if container == "array" and not self.categories:
            rows = np.require(data.reshape(len(data), -1), np.float64, ["C", "W"])
        else:
            rows = np.empty(data.shape)
            for position, (_, column) in enumerate(pd.DataFrame(data).items()):
                rows[:, position] = self._encode_column(position, column)
        if np.isinf(rows).any():
            row, position = np.argwhere(np.isinf(rows))[0]
            raise InputError(
                f"column {self.columns[position]!r} has an infinite value, at row position {row}"
            )
        return rows

    def decode(self, rows: Floats) -> Any:
        """`rows` in the form that the user gave, with numbers in double precision."""
        if self.container == "array":
            return rows.reshape(len(rows), *self.shape)
        frame = self.frame(rows)
        if self.container == "polars":
            import polars

            return polars.DataFrame({name: _for_polars(column) for name, column in frame.items()})
        return frame.to_numpy(dtype=object) if self.container == "objects" else frame

    def frame(self, rows: Floats) -> pd.DataFrame:
        """`rows` as a pandas frame, whatever form the user gave."""
        if not self.categories and all(dtype.kind == "f" for dtype in self.dtypes):
            return pd.DataFrame(rows, columns=list(self.columns), copy=False)
        return pd.DataFrame(
            {name: self._decode_column(index, rows[:, index]) for index, name in enumerate(self.columns)}
        )

    def narrowed(self, given: Any) -> Any:
        """Decoded rows with float32 back where the user had it."""
        if isinstance(given, np.ndarray):
            return given.astype(np.float32) if given.dtype.kind == "f" else given
        narrow = [
            name
            for index, name in enumerate(given.columns)
            if not self.dtypes or _is_narrow(self.dtypes[self.position(name) if self.names else index])
        ]
        if isinstance(given, pd.DataFrame):
            return given.astype(dict.fromkeys(narrow, np.float32))
        return given.cast(dict.fromkeys(narrow, sys.modules["polars"].Float32))

    def _encode_column(self, position: int, column: pd.Series) -> Floats:
        if position in self.categories:
            codes = pd.Index(self.categories[position], dtype=object).get_indexer(column.astype(object))
            return np.where(column.isna(), np.nan, codes)
        try:
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"column {self.columns[position]!r} should hold numbers: {error}") from error

    def _decode_column(self, position: int, values: Floats) -> pd.Series:
        dtype = self.dtypes[position]
        if position not in self.categories:
            whole = dtype.kind in "iu" and np.all((values == np.rint(values)) & (np.abs(values) <= 2**53))
            return pd.Series(values.astype(np.int64) if whole else values)
        known = self.categories[position]
        choices = np.fromiter([*known, self.blanks[position]], dtype=object)
        column = pd.Series(choices[np.nan_to_num(values, nan=-1).astype(np.intp)], dtype=object)
        if isinstance(dtype, pd.CategoricalDtype):
            added = [value for value in known if value not in dtype.categories]
            dtype = pd.CategoricalDtype([*dtype.categories, *added], dtype.ordered) if added else dtype
        elif dtype.kind in "biu" and np.isnan(values).any():
            return column
        return column.astype(dtype)


def match_columns(given: tuple[Hashable, ...], expected: tuple[Hashable, ...]) -> list[int]:
    """Where each expected column stands among the given ones. Only their order may differ."""
    positions = {str(name): position for position, name in enumerate(given)}
    wanted = {str(name) for name in expected}
    absent = [name for name in expected if str(name) not in positions]
    extra = [name for name in given if str(name) not in wanted]
    if absent or extra:
        causes = [
            f"{kind} {listing(names)}"
            for kind, names in (("missing", absent), ("unexpected", extra))
            if names
        ]
        raise InputError(f"the columns do not match the model's: {'; '.join(causes)}")
    return [positions[str(name)] for name in expected]


def label_array(y: Any, count: int) -> Labels:
    """The user's labels as a vector with one for each of `count` rows."""
    labels = _to_numpy(y)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"there are {count:,} rows, but the labels have shape {labels.shape}")
    labels = labels.reshape(count)
    if pd.isna(labels).any():
        raise InputError(f"the label at row position {np.argmax(pd.isna(labels))} is missing")
    return labels


def _to_numpy(data: Any) -> Labels:
    if hasattr(data, "detach"):  # a tensor; NumPy has no bfloat16
        data = (data.float() if str(data.dtype) == "torch.bfloat16" else data).detach().cpu()
    return np.asarray(data)


def _as_array_or_frame(X: Any) -> tuple[Container, Any]:
    container: Container
    if isinstance(X, pd.DataFrame):
        container, data = "pandas", X
    elif "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame):
        container, data = "polars", pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
    elif sparse.issparse(X):
        raise InputError("sparse data are not supported, since a perturbation fills them in: use X.toarray()")
    else:
        container, data = "array", _to_numpy(X)
    if data.ndim and len(data) == 0:
        raise InputError("the data have no rows")
    if data.ndim < 2 or 0 in data.shape:
        raise InputError(
            f"the data need a row for each input and a column for each value, not shape {data.shape}"
        )
    if container == "array" and data.dtype.kind not in "biuf":
        if data.ndim > 2 or data.dtype.kind == "c":
            raise InputError(f"the data should hold real numbers, not {data.dtype}")
        container, data = "objects", pd.DataFrame(np.asarray(X, dtype=object))
    return container, data


def _is_number(column: pd.Series) -> bool:
    """Whether floats hold the column exactly. Very large integers are identifiers, and count as categories."""
    if column.dtype.kind in "iu":
        return not ((column > 2**53) | (column < -(2**53))).any()
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("floating", "integer", "mixed-integer-float", "decimal")
    return bool(column.dtype.kind == "f")


def _is_narrow(dtype: Any) -> bool:
    return bool(dtype.kind == "f" and dtype.itemsize < 8)


def _for_polars(column: pd.Series) -> Any:
    if column.dtype.kind in "biufmM":
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).tolist()
