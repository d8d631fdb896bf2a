"""From whatever the user brings to one of the three kinds of model."""

import sys
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from withstand.arrays import Floats
from withstand.errors import first_line
from withstand.models import from_sklearn
from withstand.models.black_box import BlackBox, SelfDescribed
from withstand.models.checking import check_import
from withstand.models.feature_map import FeatureMap
from withstand.models.forest import Forest
from withstand.models.geometry import Ensemble, Feature, Geometry, Opaque, Transparent
from withstand.models.halfspaces import Halfspaces
from withstand.models.preprocessing import compose, follow
from withstand.perturbations.base import Measure

_BOOSTERS = ("xgboost", "lightgbm")  # never imported here: a user who has such a model has imported them


def as_model(source: Any, measure: Measure, rows: Floats) -> BlackBox:
    """The richest faithful view of a model, for the inputs that `measure` can make of `rows`.

    What cannot be imported faithfully stays a `BlackBox`, whose `reason` says why.
    """
    inner = unwrapped(source)
    if isinstance(inner, SelfDescribed):
        return inner._as_model(measure, rows)
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        return import_module("withstand.models.network").import_network(source, measure.schema)

    model = BlackBox.of(as_classifier(source), measure.schema, _name(source))
    try:
        geometry = _describe(unwrapped(model.source), measure.schema.width)
        imported = _checked(model, geometry, measure, rows)
        if isinstance(imported, Forest) and measure.schema.single_precision:
            twin = _checked(model.doubled(), geometry, measure, rows)
            assert isinstance(twin, Forest)
            if not all(map(np.array_equal, imported.ensemble.trees, twin.ensemble.trees)):
                imported.twin = twin
    except Opaque as error:
        return replace(model, reason=str(error))
    except Exception as error:  # importers read other libraries' internals; sampling is sound without them
        return replace(model, reason=f"importing it failed ({first_line(error)})")
    return imported


def seen_under(model: BlackBox, measure: Measure, rows: Floats) -> BlackBox:
    """The view for another measure. A model that encodes numbers as categories knows only those that were in reach."""
    known = measure.schema.categories
    if all(
        column in known and len(values) == len(known[column])
        for column, values in getattr(model, "tables", {}).items()
    ):
        return model
    return as_model(model.source, measure, rows)


def as_classifier(source: Any) -> Any:
    """A native booster with `predict` and `classes_` as in scikit-learn; any other model as it is."""
    for library in _BOOSTERS:
        if library in sys.modules and isinstance(source, sys.modules[library].Booster):
            return import_module(f"withstand.models.from_{library}").BoosterClassifier(source)
    return source


def _checked(model: BlackBox, geometry: Geometry, measure: Measure, rows: Floats) -> Forest | Halfspaces:
    if model.schema.float_sizes.min() < 4:
        raise Opaque("the data are in half precision, whose rounding is too coarse to allow for")
    if (
        geometry.integers_in_single
        and np.dtype(model.schema.array_type).kind in "iu"
        and np.abs(rows).max() > 2**24
    ):
        raise Opaque("it rounds an array of large integers to float32, so give it floats")
    mapping = FeatureMap.of(geometry, model, measure, rows)
    imported = (Forest if isinstance(geometry.core, Ensemble) else Halfspaces).build(model, geometry, mapping)
    check_import(imported, geometry, mapping, rows)
    return imported


def _name(source: Any) -> str:
    inner = unwrapped(source)
    if isinstance(inner, Pipeline):
        return f"{_name(inner.steps[-1][1])} in a Pipeline"
    return str(getattr(inner, "__name__", type(inner).__name__))


def unwrapped(source: Any) -> Any:
    """The estimator inside a fitted search or a `FrozenEstimator`."""
    if type(source) is FrozenEstimator:
        return unwrapped(source.estimator)
    if isinstance(source, BaseSearchCV) and hasattr(source, "best_estimator_"):
        return unwrapped(source.best_estimator_)
    return source


def _describe(model: Any, width: int) -> Geometry:
    if isinstance(model, Transparent):
        return model._geometry()
    if type(model) is Pipeline:
        return _through_pipeline(model, width)
    if not hasattr(model, "predict"):
        raise Opaque("it is a function")
    for library in _BOOSTERS:
        if type(model).__module__.startswith((library, f"withstand.models.from_{library}")):
            return import_module(f"withstand.models.from_{library}").describe(model)
    return from_sklearn.describe(model)


def _through_pipeline(pipeline: Pipeline, width: int) -> Geometry:
    steps = pipeline[:-1]
    features = follow(steps, [Feature(column) for column in range(width)])
    last = _describe(unwrapped(pipeline.steps[-1][1]), len(features))
    fitted = [step for _, step in steps.steps if hasattr(step, "transform")]

    def prepare(X: Any) -> Any:
        for step in fitted:
            X = step.transform(X)
        return X

    return replace(
        last,
        scores=lambda X: last.scores(prepare(X)),
        features=features if last.features is None else compose(last.features, features),
        transform=lambda X: prepare(X) if last.transform is None else last.transform(prepare(X)),
    )
