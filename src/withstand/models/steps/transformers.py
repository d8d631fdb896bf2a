"""What each of scikit-learn's transformers makes of its inputs."""

import copy
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import decomposition, preprocessing, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer

from withstand.arrays import Floats, Ints
from withstand.models.geometry import Feature, Opaque, Stage, at_most_in_single
from withstand.models.graph import curves
from withstand.models.graph.arithmetic import Affine, Products
from withstand.models.graph.operation import Operation
from withstand.models.steps.composing import Features, as_they_are, compose
from withstand.models.stock import require_stock

_MONOTONE = (
    np.log,
    np.log1p,
    np.log2,
    np.log10,
    np.sqrt,
    np.cbrt,
    np.exp,
    np.expm1,
    np.tanh,
    np.arcsinh,
    np.arctan,
)
_EVEN = (np.abs, np.square)


def marker_of(imputer: Any) -> Any:
    """The value that an imputer replaces, or None if that is a missing value of the ordinary kind."""
    return None if pd.isna(imputer.missing_values) else imputer.missing_values


def imputed_columns(step: SimpleImputer) -> Ints:
    """The columns that an imputer passes on. It drops those that had no value to learn from, but not for a None."""
    return np.flatnonzero((step.statistics_ == step.statistics_) | step.keep_empty_features)


def scaled(count: int, slopes: Any, offsets: Any) -> Features:
    slopes, offsets = (np.broadcast_to(vector, count).astype(np.float64) for vector in (slopes, offsets))
    if np.isinf([slopes, offsets]).any() or np.isnan(slopes).any():
        raise Opaque("one of its scalers has a scale that is not finite")
    pairs = enumerate(zip(slopes.tolist(), offsets.tolist(), strict=True))
    return [Feature(at, "curved" if slope < 0 else "affine", slope, offset) for at, (slope, offset) in pairs]


def each_through(operation: Operation, count: int, kind: Any = "curved") -> Features:
    stage = Stage(operation, as_they_are(count))
    return [Feature(index, kind, stage=stage, output=index) for index in range(count)]


def _all_through(operation: Operation, count: int) -> Features:
    stage = Stage(operation, as_they_are(count))
    return [Feature(0, "mixed", stage=stage, output=index) for index in range(operation.outputs(count))]


def _standardised(count: int, centre: Any, scale: Any) -> Features:
    slopes = 1.0 if scale is None else 1 / scale.astype(np.float64)
    return scaled(count, slopes, 0.0 if centre is None else -centre * slopes)


def _standard(step: Any, count: int) -> Features:
    return _standardised(count, step.mean_ if step.with_mean else None, step.scale_)


def _clipped(features: Features, clips: bool, ends: Any, unclipped: Callable[[Any], Any]) -> Features:
    if not clips:
        return features
    return compose(each_through(curves.Clip(*ends), len(features), "increasing"), features, unclipped)


def _min_max(step: Any, count: int) -> Features:
    features = scaled(count, step.scale_, step.min_)
    return _clipped(features, step.clip, step.feature_range, _without_clip(step))


def _max_abs(step: Any, count: int) -> Features:
    features = scaled(count, 1 / step.scale_.astype(np.float64), 0.0)
    return _clipped(features, getattr(step, "clip", False), (-1.0, 1.0), _without_clip(step))


def _without_clip(step: Any) -> Callable[[Any], Any]:
    twin = copy.copy(step)
    twin.clip = False
    return twin.transform


def _marker(step: Any) -> float | None:
    """A marker that is text is a category, or else is encoded as missing. No noise can lead to it."""
    return float(step.missing_values) if isinstance(marker_of(step), Real) else None


def _flags(step: MissingIndicator, count: int) -> Features:
    return [Feature(int(index), slope=0.0, marker=_marker(step)) for index in step.features_]


def _imputed(step: SimpleImputer, count: int) -> Features:
    filled = [Feature(int(index), marker=_marker(step)) for index in imputed_columns(step)]
    return filled + (_flags(step.indicator_, count) if step.add_indicator else [])


def _from_neighbours(step: KNNImputer, count: int) -> Features:
    if _marker(step) is not None or not step._valid_mask.all():
        raise Opaque("its KNNImputer has a marker, or a column with no values")
    flags = _flags(step.indicator_, count) if step.add_indicator else []
    return _all_through(curves.Present(), count) + flags


def _encoded(counts: Sequence[int]) -> Features:
    return [Feature(index, "table") for index, count in enumerate(counts) for _ in range(count)]


def _by_target(step: Any, count: int) -> Features:
    return _encoded([len(step.encodings_) // count] * count)


def _stepped(edges: Sequence[Floats], counts: Sequence[int]) -> Features:
    stage = Stage(None, as_they_are(len(edges)))
    return [
        Feature(index, "stepped", stage=stage, output=index, edges=tuple(own.tolist()))
        for index, (own, count) in enumerate(zip(edges, counts, strict=True))
        for _ in range(count)
    ]


def _binned(step: Any, count: int) -> Features:
    """A value on an edge belongs to the bin above."""
    edges = [np.nextafter(each[1:-1].astype(np.float64), -np.inf) for each in step.bin_edges_]
    if step.dtype is not None and np.dtype(step.dtype) == np.float32:
        edges = [at_most_in_single(each) for each in edges]
    return _stepped(edges, [1] * count if step.encode == "ordinal" else step.n_bins_)


def _binarised(step: Any, count: int) -> Features:
    """The threshold is rounded if the values are float32."""
    edges = np.array([step.threshold, np.float32(step.threshold)], dtype=np.float64)
    return _stepped([edges] * count, [1] * count)


def _power(step: Any, count: int) -> Features:
    lambdas, mirrored = np.array([step.lambdas_, 2 - step.lambdas_], dtype=np.float64)
    curve = curves.BoxCox(lambdas) if step.method == "box-cox" else curves.YeoJohnson(lambdas, mirrored)
    features = each_through(curve, count)
    if not step.standardize:
        return features
    require_stock([step._scaler], "sklearn")
    return compose(_standard(step._scaler, count), features)


def _quantiles(step: Any, count: int) -> Features:
    knots = step.quantiles_.astype(np.float64)
    if np.any(np.diff(knots, axis=0) < 0):
        raise Opaque("its quantiles are out of order")
    return each_through(
        curves.Quantiles(knots, step.references_, step.output_distribution == "normal"), count
    )


def _function(step: Any, count: int) -> Features:
    function, arguments = step.func, step.kw_args or {}
    if function is None:
        return as_they_are(count)
    if function is np.clip and set(arguments) <= {"a_min", "a_max", "min", "max"}:
        ends = [arguments.get(f"a_{name}", arguments.get(name)) for name in ("min", "max")]
        low, high = (
            np.broadcast_to(np.asarray(far if end is None else end, dtype=np.float64), count)
            for end, far in zip(ends, (-np.inf, np.inf), strict=True)
        )
        return each_through(curves.Clip(low, high), count, "increasing")
    if arguments or not any(function is each for each in (*_MONOTONE, *_EVEN)):
        name = getattr(function, "__name__", type(function).__name__)
        raise Opaque(f"its FunctionTransformer step calls {name}, which cannot be imported")
    return each_through((curves.Even if function in _EVEN else curves.Function)(function), count)


def _polynomial(step: Any, count: int) -> Features:
    powers = step.powers_
    factors = np.full((len(powers), max(powers.sum(axis=1).max(), 1)), -1)
    for row, own in zip(factors, powers, strict=True):
        row[: own.sum()] = np.repeat(np.arange(count), own)
    return _all_through(Products(factors), count)


def _projected(weights: Any, centre: Any = None) -> Features:
    """weights @ (x − centre), however the source brackets that."""
    weights = np.asarray(weights.toarray() if sparse.issparse(weights) else weights, dtype=np.float64)
    count = weights.shape[1]
    if centre is None:
        return _all_through(Affine(weights), count)
    # It may project the centre in the floats that it was fitted in, whatever those of the input are.
    size = np.abs(weights) @ np.abs(centre)
    error = np.finfo(centre.dtype).eps * (count + 2) * size
    return _all_through(Affine(weights, -weights @ centre, bias_size=size, bias_error=error), count)


def _components(step: Any, count: int) -> Features:
    features = _projected(step.components_, step.mean_)
    if not step.whiten:
        return features
    scale = np.sqrt(step.explained_variance_)
    return compose(_standardised(len(features), None, np.maximum(scale, np.finfo(scale.dtype).eps)), features)


def _discriminants(step: Any, count: int) -> Features:
    return _projected(step.scalings_.T[: step._max_components], step.xbar_ if step.solver == "svd" else None)


def _sources(step: Any, count: int) -> Features:
    return _projected(step.components_, step.mean_ if step.whiten else None)


TRANSFORMERS: dict[type, Callable[[Any, int], Features]] = {
    preprocessing.StandardScaler: _standard,
    preprocessing.RobustScaler: lambda step, count: _standardised(count, step.center_, step.scale_),
    preprocessing.MinMaxScaler: _min_max,
    preprocessing.MaxAbsScaler: _max_abs,
    SimpleImputer: _imputed,
    MissingIndicator: _flags,
    KNNImputer: _from_neighbours,
    preprocessing.OneHotEncoder: lambda step, count: _encoded(step._n_features_outs),
    preprocessing.OrdinalEncoder: lambda step, count: _encoded([1] * count),
    preprocessing.TargetEncoder: _by_target,
    preprocessing.KBinsDiscretizer: _binned,
    preprocessing.Binarizer: _binarised,
    preprocessing.PowerTransformer: _power,
    preprocessing.QuantileTransformer: _quantiles,
    preprocessing.FunctionTransformer: _function,
    preprocessing.PolynomialFeatures: _polynomial,
    decomposition.PCA: _components,
    decomposition.IncrementalPCA: _components,
    decomposition.FastICA: _sources,
    LinearDiscriminantAnalysis: _discriminants,
    **dict.fromkeys(
        (
            decomposition.TruncatedSVD,
            random_projection.GaussianRandomProjection,
            random_projection.SparseRandomProjection,
        ),
        lambda step, count: _projected(step.components_),
    ),
}
