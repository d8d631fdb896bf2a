"""scikit-learn's wrappers around a model of any library: Pipelines, searches, thresholds and `FrozenEstimator`."""

from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from withstand.data.inputs import Signature
from withstand.models.black_box import View
from withstand.models.geometry import Cut, Geometry, Opaque
from withstand.models.heads import require_decision_function
from withstand.models.importers import registry
from withstand.models.importers.registry import Importer, plain_signature, signature_of
from withstand.models.steps.composing import behind
from withstand.models.steps.features import follow, library_of_pipeline, run, steps_of
from withstand.models.steps.reach import CURE
from withstand.models.steps.signatures import signature_through
from withstand.models.stock import alteration, require_stock


def unwrapped(model: Any) -> Any:
    """The estimator inside a fitted search or a `FrozenEstimator`, if that does no more than pass calls on."""
    inner = _inner(model)
    return model if inner is None or alteration([model], "sklearn") else unwrapped(inner)


def describe(model: Any) -> Geometry | View:
    require_stock([model], library_of_pipeline(model))
    if not isinstance(model, Pipeline):
        return registry.describe(_inner(model))
    steps, last = steps_of(model, -1), model.steps[-1][1]
    geometry = registry.geometry_of(last)
    if not steps:
        return geometry
    if not hasattr(steps[0], "n_features_in_"):
        raise Opaque(f"its {type(steps[0]).__name__} step cannot be imported: {CURE}")
    taken = signature_of(last).inputs
    features = follow(steps, steps[0].n_features_in_, None if taken is None else len(taken))
    return behind(geometry, features, partial(run, steps))


def inputs(model: Any) -> Signature:
    require_stock([model], library_of_pipeline(model))
    if not isinstance(model, Pipeline):
        return signature_of(_inner(model))
    steps, last = steps_of(model, -1), model.steps[-1][1]
    return (
        signature_through(plain_signature(steps[0]), steps, signature_of(last))
        if steps
        else signature_of(last)
    )


def _inner(model: Any) -> Any:
    if isinstance(model, FrozenEstimator):
        return model.estimator
    return getattr(model, "best_estimator_", None) if isinstance(model, BaseSearchCV) else None


IMPORTER = Importer(lambda model: isinstance(model, Pipeline) or _inner(model) is not None, describe, inputs)


def _at_threshold(model: Any) -> Geometry:
    require_stock([model], "sklearn")
    inner, methods = _thresholded(model), model._get_response_method()
    of_probability = "predict_proba" in methods and hasattr(inner, "predict_proba")
    if isinstance(model, TunedThresholdClassifierCV):
        threshold, label = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, label = (
            0.5 * of_probability if model.threshold == "auto" else model.threshold,
            model.pos_label,
        )
    positive = 1 if label is None else model.classes_.tolist().index(label)
    geometry = registry.geometry_of(inner)
    if not of_probability:
        require_decision_function(geometry)
    return replace(geometry, cut=Cut(float(threshold), positive, of_probability))


def _thresholded(model: Any) -> Any:
    return model.estimator_ if hasattr(model, "estimator_") else model.estimator


def _inputs_at_threshold(model: Any) -> Signature:
    require_stock([model], "sklearn")
    return signature_of(_thresholded(model))


THRESHOLDS = Importer(
    lambda model: isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV),
    _at_threshold,
    _inputs_at_threshold,
)
