"""From whatever the user brings to one of the three kinds of model."""

import sys
from dataclasses import replace
from importlib import import_module
from typing import Any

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
    inner = _unwrapped(source)
    if isinstance(inner, SelfDescribed):
        return inner._as_model(measure, rows)
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        return import_module("withstand.models.network").import_network(source, measure.schema)

    model = BlackBox.of(as_classifier(source), measure.schema, _name(source))
    try:
        geometry = _describe(_unwrapped(model.source), measure.schema.width)
        mapping = FeatureMap.of(geometry, model, measure, rows)
        imported = (Forest if isinstance(geometry.core, Ensemble) else Halfspaces).build(
            model, geometry, mapping
        )
        check_import(imported, geometry, mapping, rows)
    except Opaque as error:
        return replace(model, reason=str(error))
    except Exception as error:  # importers read other libraries' internals; sampling is sound without them
        return replace(model, reason=f"importing it failed ({first_line(error)})")
    return imported


def seen_under(model: BlackBox, measure: Measure, rows: Floats) -> BlackBox:
    """The view for another measure. A model that encodes numbers as categories knows only those that were in reach."""
    if all(column in measure.schema.categories for column in getattr(model, "tables", ())):
        return model
    return as_model(model.source, measure, rows)


def as_classifier(source: Any) -> Any:
    """A native booster with `predict` and `classes_` as in scikit-learn; any other model as it is."""
    for library in _BOOSTERS:
        if library in sys.modules and isinstance(source, sys.modules[library].Booster):
            return import_module(f"withstand.models.from_{library}").BoosterClassifier(source)
    return source


def _name(source: Any) -> str:
    inner = _unwrapped(source)
    if isinstance(inner, Pipeline):
        return f"{_name(inner.steps[-1][1])} in a Pipeline"
    return str(getattr(inner, "__name__", type(inner).__name__))


def _unwrapped(source: Any) -> Any:
    if type(source) is FrozenEstimator:
        return _unwrapped(source.estimator)
    if isinstance(source, BaseSearchCV) and hasattr(source, "best_estimator_"):
        return _unwrapped(source.best_estimator_)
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
    last = _describe(_unwrapped(pipeline.steps[-1][1]), len(features))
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
