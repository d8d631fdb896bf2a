"""The containers that rows come in: arrays, tensors, sparse matrices, and frames of pandas and polars."""

import sys
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Floats, Labels
from withstand.errors import InputError
from withstand.limits import MAX_SPARSE_CELLS

Container = Literal["array", "sparse", "objects", "pandas", "polars"]


def unpack(X: Any) -> tuple[Container, Any]:
    """What holds the rows, and the rows as an array of numbers, a sparse matrix or a pandas frame."""
    container: Container
    if isinstance(X, pd.DataFrame):
        container, data = "pandas", X
    elif "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame):
        container, data = "polars", pd.DataFrame({column.name: _from_polars(column) for column in X})
    elif sparse.issparse(X):
        container, data = "sparse", X
    else:
        container, data = "array", to_numpy(X)
    if data.ndim and data.shape[0] == 0:
        raise InputError("the data have no rows")
    if data.ndim < 2 or 0 in data.shape:
        raise InputError(
            f"the data need a row for each input and a column for each value, not shape {data.shape}"
        )
    if container in ("array", "sparse") and data.dtype.kind not in "biuf":
        if data.ndim > 2 or data.dtype.kind == "c":
            raise InputError(f"the data should hold real numbers, not {data.dtype}")
        container, data = "objects", pd.DataFrame(np.asarray(X, dtype=object), dtype=object)
    return container, data


def to_numpy(data: Any) -> Labels:
    if hasattr(data, "detach"):  # a tensor; NumPy has no bfloat16
        data = (data.float() if str(data.dtype) == "torch.bfloat16" else data).detach().cpu()
    return np.asarray(data)


def label_array(y: Any, count: int) -> Labels:
    """The user's labels as a vector with one for each of `count` rows."""
    labels = to_numpy(y)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"there are {count:,} rows, but the labels have shape {labels.shape}")
    labels = labels.reshape(count)
    if pd.isna(labels).any():
        raise InputError(f"the label at row position {np.argmax(pd.isna(labels))} is missing")
    return labels


def index_of(X: Any) -> pd.Index | None:
    """The index of a pandas frame."""
    return X.index if isinstance(X, pd.DataFrame) else None


def with_index(result: Any, index: pd.Index | None) -> Any:
    """A result with a row for each of the user's, under their index if both are pandas frames."""
    return result.set_axis(index) if index is not None and isinstance(result, pd.DataFrame) else result


def from_sparse(matrix: Any, absent: float) -> Floats:
    """A sparse matrix as doubles, with `absent` in the cells that it leaves out."""
    if (cells := matrix.shape[0] * matrix.shape[1]) > MAX_SPARSE_CELLS:
        raise InputError(
            f"a perturbation fills a sparse matrix in, and this one has {cells:,} cells, over the limit of "
            f"{MAX_SPARSE_CELLS:,}: use fewer rows, or audit_chunks"
        )
    stored = sparse.coo_array(matrix, copy=True)
    stored.sum_duplicates()
    rows = np.full(matrix.shape, absent)
    rows[stored.row, stored.col] = stored.data
    return rows


def to_polars(column: pd.Series, dtype: Any, has_nulls: bool) -> Any:
    """A decoded column in the user's polars type, or in the floats that it came as if that could not hold it."""
    polars = sys.modules["polars"]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f":
        return polars.Series(column.name, column.to_numpy(), nan_to_null=has_nulls or not dtype.is_float())
    if column.dtype.kind in "iu" and not column.hasnans:
        return polars.Series(column.name, column.to_numpy()).cast(dtype)
    if isinstance(dtype, polars.Enum):
        dtype = polars.Enum(column.cat.categories.tolist())
    cells = column.astype(object).where(column.notna(), None).tolist()
    return polars.Series(column.name, cells, dtype=None if dtype == polars.Null else dtype)


def _from_polars(column: Any) -> Any:
    polars = sys.modules["polars"]
    if column.dtype.is_float():
        return column.to_numpy()
    if column.dtype.is_integer():
        name = str(column.dtype)
        if name.endswith("128"):  # which NumPy lacks
            return pd.Series(column.to_list(), dtype=object)
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if isinstance(column.dtype, polars.Enum):
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list())
    return pd.Series(column.to_list(), dtype="category" if column.dtype == polars.Categorical else object)
