"""Following scikit-learn's per-column transformers: which column each output comes from, and how."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from withstand.arrays import Ints
from withstand.models.geometry import Feature, Opaque
from withstand.models.stock import require_stock

Features = list[Feature]


def follow(step: Any, inputs: Features) -> Features:
    """The features that a fitted transformer makes of `inputs`, or `Opaque`."""
    if is_skipped(step):
        return inputs
    if isinstance(step, (SelectorMixin, *_STEPS)):
        require_stock([step], "sklearn")
    if isinstance(step, SelectorMixin):
        return [inputs[index] for index in step.get_support(indices=True)]
    if type(step) not in _STEPS:
        raise Opaque(f"its {type(step).__name__} step is not a per-column scaler, imputer or encoder")
    return _STEPS[type(step)](step, inputs)


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def marker_of(imputer: Any) -> Any:
    """The value that an imputer replaces, or None if that is a missing value of the ordinary kind."""
    return None if pd.isna(imputer.missing_values) else imputer.missing_values


def imputed_columns(step: SimpleImputer) -> Ints:
    """The columns that an imputer passes on. It drops those that had no value to learn from, but not for a None."""
    return np.flatnonzero((step.statistics_ == step.statistics_) | step.keep_empty_features)


def compose(outer: Sequence[Feature], inputs: Features) -> Features:
    """Features of features, as features of the columns."""
    composed = []
    for second in outer:
        first = inputs[second.column]
        kind = max(first.kind, second.kind, key=("affine", "increasing", "table").index)
        offset = first.offset * second.slope + second.offset
        size = first.offset_size * second.slope + max(second.offset_size, abs(second.offset))
        marker = first.marker
        if second.marker is not None and kind != "table":
            if first != Feature(first.column):
                raise Opaque(
                    f"its imputer treats {second.marker!r} as missing, after another step has changed it"
                )
            marker = second.marker
        composed.append(Feature(first.column, kind, first.slope * second.slope, offset, size, marker))
    return composed


def _affine(inputs: Features, slopes: Any, offsets: Any, clips: bool = False) -> Features:
    slopes, offsets = (np.broadcast_to(vector, len(inputs)).tolist() for vector in (slopes, offsets))
    if not all(slope > 0 for slope in slopes):
        raise Opaque("one of its scalers has a scale that is not positive")
    outer = [Feature(index, "affine", *pair) for index, pair in enumerate(zip(slopes, offsets, strict=True))]
    return compose([feature._replace(kind="increasing") for feature in outer] if clips else outer, inputs)


def _standardised(inputs: Features, centre: Any, scale: Any) -> Features:
    slopes = 1.0 if scale is None else 1 / scale.astype(np.float64)
    return _affine(inputs, slopes, 0.0 if centre is None else -centre * slopes)


def _imputed(step: SimpleImputer, inputs: Features) -> Features:
    """A marker that is text is a category, or else is encoded as missing. No noise can lead to it."""
    marker = float(step.missing_values) if isinstance(marker_of(step), Real) else None
    flagged = step.indicator_.features_ if step.add_indicator else []
    outer = [Feature(int(index), marker=marker) for index in imputed_columns(step)]
    return compose(outer + [Feature(int(index), slope=0.0, marker=marker) for index in flagged], inputs)


def _encoded(inputs: Features, counts: Sequence[int]) -> Features:
    return compose(
        [Feature(index, "table") for index, count in enumerate(counts) for _ in range(count)], inputs
    )


def _by_column(step: ColumnTransformer, inputs: Features) -> Features:
    if step.transformer_weights:
        raise Opaque("its ColumnTransformer has weights")
    outputs = []
    for name, transformer, _ in step.transformers_:
        chosen = [inputs[index] for index in step._transformer_to_input_indices[name]]
        if chosen and not (isinstance(transformer, str) and transformer == "drop"):
            outputs += follow(transformer, chosen)
    return outputs


def _in_turn(step: Pipeline, inputs: Features) -> Features:
    for _, each in step.steps:
        inputs = follow(each, inputs)
    return inputs


def _function(step: FunctionTransformer, inputs: Features) -> Features:
    if step.func is not None:
        raise Opaque("one of its steps is a function, which may mix columns")
    return inputs


_STEPS: dict[type, Callable[[Any, Features], Features]] = {
    StandardScaler: lambda step, inputs: _standardised(
        inputs, step.mean_ if step.with_mean else None, step.scale_
    ),
    RobustScaler: lambda step, inputs: _standardised(inputs, step.center_, step.scale_),
    MinMaxScaler: lambda step, inputs: _affine(inputs, step.scale_, step.min_, step.clip),
    MaxAbsScaler: lambda step, inputs: _affine(
        inputs, 1 / step.scale_.astype(float), 0.0, getattr(step, "clip", False)
    ),
    SimpleImputer: _imputed,
    OneHotEncoder: lambda step, inputs: _encoded(inputs, step._n_features_outs),
    OrdinalEncoder: lambda step, inputs: _encoded(inputs, [1] * len(inputs)),
    ColumnTransformer: _by_column,
    Pipeline: _in_turn,
    FunctionTransformer: _function,
    FrozenEstimator: lambda step, inputs: follow(step.estimator, inputs),
}
