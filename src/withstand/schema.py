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

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.categories import as_category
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
    # By position: the values of the columns that are not numbers, and how a missing one is spelt if not as NaN.
    categories: dict[int, Labels] = field(default_factory=dict)
    blanks: dict[int, Any] = field(default_factory=dict)
    array_type: str = "float64"  # of an array

    @classmethod
    def of(cls, X: Any, more_categories: Mapping[Hashable, Iterable[Any]] | None = None) -> Self:
        """Read the layout of `X`. `more_categories` are values that a column may take although no row does."""
        container, data = _as_array_or_frame(X)
        shape = tuple(data.shape[1:])
        limit = MAX_COLUMNS if len(shape) == 1 else MAX_VALUES
        if math.prod(shape) > limit:
            raise InputError(f"the data have {math.prod(shape):,} columns, and the limit is {limit:,}")
        if container == "array":
            return cls(shape, array_type=data.dtype.name)
        if data.columns.has_duplicates:
            raise InputError(f"column names repeat: {listing(data.columns[data.columns.duplicated()])}")
        categories, blanks = {}, {}
        more = {str(name): values for name, values in (more_categories or {}).items()}
        for position, (name, column) in enumerate(data.items()):
            absent = [] if column.dtype.kind in "fiu" else column[column.isna()].tolist()
            if not _is_number(column):
                present = column.cat.categories if column.dtype == "category" else column.dropna().unique()
                values = {
                    *present,
                    *(as_category(each, list(present), name) for each in more.get(str(name), ())),
                }
                blanks[position] = next(
                    (each for each in absent if each is not None), absent[0] if absent else np.nan
                )
                if blanks[position] is not None and any(each is None for each in absent):
                    values.add(None)  # scikit-learn tells None from NaN
                categories[position] = np.fromiter(sorted(values, key=str), dtype=object)
            elif (absent and absent[0] is None) or (container == "polars" and X[name].null_count()):
                blanks[position] = None
        names = None if container == "objects" else tuple(data.columns)
        return cls(shape, container, names, tuple(data.dtypes), categories, blanks)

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

    @property
    def float_sizes(self) -> Ints:
        """The bytes in each column's floats: 8, unless the user's are narrower."""
        sizes = [
            dtype.itemsize if dtype.kind == "f" else 8 for dtype in self.dtypes or [np.dtype(self.array_type)]
        ]
        return np.broadcast_to(np.minimum(sizes, 8), self.width)

    @property
    def single_precision(self) -> bool:
        """Whether some column holds floats that are narrower than doubles."""
        return bool(self.float_sizes.min() < 8)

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

            return polars.DataFrame(
                [_for_polars(polars, frame[name], index in self.blanks) for index, name in enumerate(frame)]
            )
        return frame.to_numpy(dtype=object) if self.container == "objects" else frame

    def frame(self, rows: Floats) -> pd.DataFrame:
        """`rows` as a pandas frame, whatever form the user gave."""
        if not self.categories and all(dtype.kind == "f" for dtype in self.dtypes):
            return pd.DataFrame(rows, columns=list(self.columns), copy=False)
        return pd.DataFrame(
            {name: self._decode_column(index, rows[:, index]) for index, name in enumerate(self.columns)}
        )

    def narrowed(self, decoded: Any) -> Any:
        """Decoded rows with the user's narrow floats. Small integers join them, as they do in scikit-learn."""
        if isinstance(decoded, np.ndarray):
            return decoded.astype(self.array_type) if self.container == "array" else decoded
        types = {
            name: f"float{8 * dtype.itemsize}" if dtype.kind == "f" else "float32"
            for name, dtype in zip(self.columns, self.dtypes, strict=True)
            if dtype.kind in "fiu" and dtype.itemsize < (8 if dtype.kind == "f" else 4)
        }
        if isinstance(decoded, pd.DataFrame):
            return decoded.astype(types)
        return decoded.cast(dict.fromkeys(types, sys.modules["polars"].Float32))

    def _encode_column(self, position: int, column: pd.Series) -> Floats:
        if position in self.categories:
            known, values = self.categories[position], column.to_numpy(dtype=object)
            codes = np.where(column.isna(), np.nan, pd.Index(known, dtype=object).get_indexer(values))
            for code in np.flatnonzero(_is_none(known)):
                codes[_is_none(values)] = code
            return codes
        try:
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"column {self.columns[position]!r} should hold numbers: {error}") from error

    def _decode_column(self, position: int, values: Floats) -> pd.Series:
        dtype = self.dtypes[position]
        if position not in self.categories:
            whole = dtype.kind in "iu" and np.all((values == np.rint(values)) & (np.abs(values) <= 2**53))
            column = pd.Series(values.astype(np.int64) if whole else values)
            if dtype.kind == "O":
                return column.astype(object).where(column.notna(), self.blanks.get(position, np.nan))
            return column
        known = self.categories[position]
        choices = np.fromiter([*known, self.blanks[position]], dtype=object)
        column = pd.Series(choices[np.nan_to_num(values, nan=-1).astype(np.intp)], dtype=object)
        if isinstance(dtype, pd.CategoricalDtype):
            added = [value for value in known if value not in dtype.categories]
            dtype = pd.CategoricalDtype([*dtype.categories, *added], dtype.ordered) if added else dtype
        elif isinstance(dtype, np.dtype) and dtype.kind in "biu" and np.isnan(values).any():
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


def in_fitted_order(model: Any, X: Any) -> Any:
    """A frame with its columns in the order of the fit, so that sizes by position keep their meaning."""
    names = getattr(model, "feature_names_in_", None)
    if names is None or not hasattr(X, "columns") or list(X.columns) == list(names):
        return X
    return X[[X.columns[index] for index in match_columns(tuple(X.columns), tuple(names))]]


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
        container, data = "polars", pd.DataFrame({column.name: _from_polars(column) for column in X})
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
        container, data = "objects", pd.DataFrame(np.asarray(X, dtype=object), dtype=object)
    return container, data


def _is_number(column: pd.Series) -> bool:
    """Whether floats hold the column exactly. Very large integers are identifiers, and count as categories."""
    if column.dtype.kind in "iu":
        return not ((column > 2**53) | (column < -(2**53))).any()
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column)
        if (
            kind in ("mixed", "mixed-integer")
            and pd.to_numeric(column.dropna(), errors="coerce").notna().all()
        ):
            for text in (value for value in column if isinstance(value, str)):
                raise InputError(f"column {column.name!r} holds numbers, but {text!r} is text: convert it")
        return kind in ("floating", "integer", "mixed-integer-float", "decimal")
    return bool(column.dtype.kind == "f")


def _is_none(values: Labels) -> Bools:
    return np.array([value is None for value in values], dtype=bool)


def _from_polars(column: Any) -> Any:
    if column.dtype.is_numeric():
        return column.to_numpy()
    coded = type(column.dtype).__name__ in ("Categorical", "Enum")
    return pd.Series(column.to_list(), dtype="category" if coded else object)


def _for_polars(polars: Any, column: pd.Series, has_nulls: bool) -> Any:
    if column.dtype.kind in "iuf":
        return polars.Series(column.name, column.to_numpy(), nan_to_null=has_nulls)
    dtype = (
        polars.Categorical if column.dtype == "category" else polars.String if column.isna().all() else None
    )
    return polars.Series(column.name, column.astype(object).where(column.notna(), None).tolist(), dtype=dtype)
