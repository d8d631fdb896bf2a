"""What a Pipeline takes: each column is followed, unchanged, to the first step or model that reads it.

This needs less than an import does, so a black box that starts with an encoder still tells its categories.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, RobustScaler, StandardScaler

from withstand.data.inputs import NUMBER, UNSTATED, Input, Kind, Signature, merged
from withstand.models.steps.features import is_skipped, library_of_pipeline, steps_of
from withstand.models.steps.transformers import imputed_columns, marker_of
from withstand.models.stock import alteration

# scikit-learn's packages whose transformers, encoders and functions aside, take numbers only.
_NUMERIC = (
    "preprocessing",
    "decomposition",
    "cluster",
    "kernel_approximation",
    "random_projection",
    "manifold",
)
_KEEP_SPARSE = (MaxAbsScaler, RobustScaler, SelectorMixin, StandardScaler)


class _Route(NamedTuple):
    """One of the user's columns on its way. After an imputer, that imputer has said what is missing."""

    column: int
    imputed: bool = False
    marker: Any = None


_Routes = dict[int, _Route]  # by the position at which a step is given them
_Readings = dict[int, list[Input]]


def signature_through(first: Signature, steps: Sequence[Any], last: Signature) -> Signature:
    """The signature of `steps`, whose columns `first` lists, followed by a model that has the signature `last`."""
    if first.inputs is None:
        return first
    readings: _Readings = defaultdict(list)
    routes = {column: _Route(column) for column in range(len(first.inputs))}
    for step in steps:
        routes = _trace(step, routes, readings)
    _read(routes, last.inputs or UNSTATED, readings)
    return replace(
        first,
        inputs=tuple(merged(readings[column]) for column in range(len(first.inputs))),
        absent_is_missing=last.absent_is_missing and all(isinstance(step, _KEEP_SPARSE) for step in steps),
    )


def _trace(step: Any, routes: _Routes, readings: _Readings) -> _Routes:
    """Note how a step reads the columns that reach it, and return those that it passes on."""
    if is_skipped(step) or not routes:
        return routes
    if isinstance(step, str):  # "drop"
        return {}
    if alteration([step], library_of_pipeline(step)):
        return _read(routes, UNSTATED, readings)
    if isinstance(step, FrozenEstimator):
        return _trace(step.estimator, routes, readings)
    if isinstance(step, Pipeline):
        for each in steps_of(step):
            routes = _trace(each, routes, readings)
        return routes
    if isinstance(step, FeatureUnion):
        for _, each in step.transformer_list:
            _read(_trace(each, routes, readings), UNSTATED, readings)
        return {}
    if isinstance(step, ColumnTransformer):
        return _by_column(step, routes, readings)
    if isinstance(step, SelectorMixin):
        return _chosen(routes, step.get_support(indices=True))
    if isinstance(step, SimpleImputer):
        marked = {
            at: each if each.imputed else _Route(each.column, True, marker_of(step))
            for at, each in routes.items()
        }
        return _chosen(marked, imputed_columns(step))
    if isinstance(step, FunctionTransformer):
        is_numeric = isinstance(step.func, np.ufunc) or step.func is np.clip
        return routes if step.func is None else _read(routes, NUMBER if is_numeric else UNSTATED, readings)
    if hasattr(step, "categories_"):
        known = (tuple(values[~pd.isna(values)].tolist()) for values in step.categories_)
        return _read(routes, [Input(Kind.CATEGORY, values) for values in known], readings)
    package = type(step).__module__.split(".")[1]
    if package == "impute":
        return _read(routes, Input(Kind.NUMBER, marker=marker_of(step)), readings)
    return _read(routes, NUMBER if package in _NUMERIC else UNSTATED, readings)


def _by_column(step: ColumnTransformer, routes: _Routes, readings: _Readings) -> _Routes:
    passed: _Routes = {}
    for name, transformer, _ in step.transformers_:
        outputs = _trace(transformer, _chosen(routes, step._transformer_to_input_indices[name]), readings)
        if name in (step.transformer_weights or ()):
            outputs = _read(outputs, NUMBER, readings)
        passed |= {step.output_indices_[name].start + position: each for position, each in outputs.items()}
    return passed


def _chosen(routes: _Routes, positions: Any) -> _Routes:
    return {new: routes[old] for new, old in enumerate(np.asarray(positions).tolist()) if old in routes}


def _read(routes: _Routes, inputs: Input | Sequence[Input], readings: _Readings) -> _Routes:
    for position, route in routes.items():
        each = inputs if isinstance(inputs, Input) else inputs[position]
        readings[route.column].append(replace(each, marker=route.marker) if route.imputed else each)
    return {}
