"""Rows and labels as scikit-learn's estimators take them, with its refusals turned into ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from withstand.arrays import Ints, Labels
from withstand.data.containers import from_sparse, label_array, unpack
from withstand.data.schema import Schema
from withstand.errors import InputError, check_count
from withstand.limits import MAX_CLASSES


@contextmanager
def as_input_error(subject: str) -> Iterator[None]:
    """Turn scikit-learn's refusal into one of ours: one line, without the array that it may quote."""
    try:
        yield
    except ValueError as error:
        lines = [line for line in str(error).splitlines() if line[:1].isupper()] or str(error).splitlines()
        raise InputError(f"{subject} cannot be used: {' '.join(lines)}") from error


def as_table(X: Any) -> Any:
    """A frame as it is, and anything else as an array, by scikit-learn's rules."""
    if hasattr(X, "columns"):
        return X
    if sparse.issparse(X):
        return from_sparse(unpack(X)[1], 0.0)
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | tuple):
        mixed = any(isinstance(value, str | None) for row in X for value in row)
        X = np.array(X, dtype=object) if mixed else X
    with as_input_error("the data"):
        return check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True)


def encode_labels(y: Any, count: int) -> tuple[Labels, Ints]:
    """The sorted classes, and each row's position among them."""
    with as_input_error("the labels"):
        y = column_or_1d(y, warn=True)
    y = label_array(y, count)
    with as_input_error("the labels"):
        try:
            classes, labels = np.unique(y, return_inverse=True)
        except TypeError:
            raise ValueError("They mix text and numbers.") from None
        check_count("the number of classes", len(classes), most=MAX_CLASSES)
        check_classification_targets(classes[:20] if classes.dtype.kind != "f" else y)
    return classes, labels.astype(np.int64)


def remember_columns(estimator: Any, schema: Schema) -> None:
    """Set `n_features_in_`, and `feature_names_in_` if every column is named by a string."""
    estimator.n_features_in_ = schema.shape[0]
    vars(estimator).pop("feature_names_in_", None)
    vars(estimator).pop("_seen_rows", None)  # which `load` leaves, about the rows of an earlier fit
    if schema.names and all(isinstance(name, str) for name in schema.names):
        estimator.feature_names_in_ = np.array(schema.names, dtype=object)


def check_width(estimator: Any, X: Any) -> None:
    """Refuse an array with another width than in `fit`. scikit-learn's checks expect these words."""
    if isinstance(X, np.ndarray) and X.shape[1] != estimator.n_features_in_:
        raise InputError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input"
        )
