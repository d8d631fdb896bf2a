"""CatBoost's models: what they take, their geometry, and their files."""

import json
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.data.inputs import NUMBER, Input, Kind, Signature
from withstand.errors import failure_named, listing
from withstand.extras import optional
from withstand.models.cores.diagrams import stumps
from withstand.models.doubles import LARGEST_SINGLE
from withstand.models.geometry import Cut, Ensemble, Feature, Geometry, Link, Opaque, at_most_in_single
from withstand.models.heads import NO_SPREAD
from withstand.models.importers.catboost.categories import reroute
from withstand.models.importers.catboost.hashing import Hashing
from withstand.models.importers.catboost.reading import has_names, read
from withstand.models.importers.catboost.trees import outline, with_thresholds
from withstand.models.importers.registry import Importer
from withstand.models.stock import alteration, library_of, require_stock
from withstand.rounding import DOUBLE_EPSILON

_CLASSIFYING = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_LINK_EPSILON = 2.0**-44  # its exponential is an approximation, which errs by a few times a double's rounding
_JSON_START = re.compile(rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias)"')


def inputs(model: Any) -> Signature:
    """A model that was fitted without names numbers its inputs, and reads them by position."""
    require_stock([model], "catboost")
    if not model.is_fitted():
        raise Opaque("it is not fitted")
    if _has_dropped_inputs(model):
        return Signature()
    names, numbers = tuple(model.feature_names_), set(model._get_float_feature_indices())
    hashing, categories = Hashing(model), model.get_cat_feature_indices()
    kinds = [NUMBER if at in numbers else Input(Kind.CATEGORY) for at in range(len(names))]
    for at in categories:
        kinds[at] = Input(Kind.CATEGORY, refuses_floats=True, has_seen=partial(hashing.has_seen, at))
    is_numbered = names == tuple(map(str, range(len(names)))) and not has_names(model._serialize_model())
    return Signature(tuple(kinds), None if is_numbered else names)


def describe(model: Any) -> Geometry:
    """The geometry of what a model's own `predict` gives, or `Opaque`. A plain `CatBoost` gives its raw score."""
    require_stock([model], "catboost")
    _require_plain_features(model)
    stored, loss = read(model._serialize_model()), model._object._get_loss_function_name()
    classifies = type(model).__name__ == "CatBoostClassifier"
    if stored.dimension > 1 and not (classifies and (loss in _CLASSIFYING or not loss)):
        raise Opaque(f"with the loss {loss} it predicts several values for a row")

    scale, bias = model.get_scale_and_bias()
    trees = outline(stored._replace(values=scale * stored.values))
    core, floor = _with_all_classes(model, Ensemble(trees, np.zeros(stored.dimension) + bias))
    threshold = model.get_probability_threshold() if classifies and stored.dimension == 1 else 0.5
    geometry = Geometry(
        core,
        lambda X: np.maximum(model.predict(X, prediction_type="RawFormulaVal", thread_count=1), floor),
        link=_link(model) if len(core.base) == 2 and loss != "MultiClassOneVsAll" else None,
        spread=Link("logistic") if loss == "MultiClass" else NO_SPREAD,
        is_regression=not classifies,
        cut=None if threshold == 0.5 else Cut(threshold),
        # It scales the sum and not the leaves, so scaled leaves that add up exactly prove no tie.
        error=0.0 if scale == 1 else DOUBLE_EPSILON,
    )

    thresholds = np.minimum(at_most_in_single(stored.borders), LARGEST_SINGLE)
    splits = stored.number_inputs, thresholds, ~stored.missing_above
    if categories := model.get_cat_feature_indices():
        width = len(model.feature_names_)
        return replace(
            geometry,
            features=[Feature(at, "table" if at in categories else "affine") for at in range(width)],
            transform=Hashing(model).transform,
            reroute=partial(reroute, stored, stumps(*splits)),
        )
    core.trees = with_thresholds(core.trees, *splits)
    return geometry


def _link(model: Any) -> Link:
    kind = type(model).__name__
    if kind == "CatBoostClassifier":
        return Link("logistic", epsilon=_LINK_EPSILON)
    if kind == "CatBoostRegressor" and model._get_default_prediction_type() == "Exponent":
        return Link("exp", epsilon=_LINK_EPSILON)
    return Link()


def _has_dropped_inputs(model: Any) -> bool:
    """After `drop_unused_features` it reads its inputs where they stood, but lists only those that are left."""
    positions = [*model._get_float_feature_indices(), *model.get_cat_feature_indices()]
    return bool(max(positions, default=-1) >= len(model.feature_names_))


def _require_plain_features(model: Any) -> None:
    if _has_dropped_inputs(model):
        raise Opaque("it no longer lists all its inputs: give it as it was before drop_unused_features")
    for kind, positions in (
        ("text", model.get_text_feature_indices()),
        ("embedding", model.get_embedding_feature_indices()),
    ):
        if positions:
            raise Opaque(
                f"its {kind} features ({listing([model.feature_names_[at] for at in positions])}) go through "
                "CatBoost's own estimators: fit it without them, or on numbers that you make of them"
            )


def _with_all_classes(model: Any, core: Ensemble) -> tuple[Ensemble, float]:
    """The core with a score for each class, and the floor that stands for −∞ among them.

    A single score is the second class's. A class that was declared but never seen has a score of −∞.
    """
    if len(core.base) == 1:
        second = core.trees._replace(first_class=core.trees.first_class + 1)
        return Ensemble(second, np.append(0.0, core.base)), -np.inf
    count = len(model.classes_)
    if count == len(core.base):
        return core, -np.inf
    seen = np.array(json.loads(model.get_metadata()["class_params"])["class_to_label"], dtype=np.intp)
    floor = -2 * float(len(core.trees.roots) * np.abs(core.trees.value).max() + np.abs(core.base).max()) - 1
    value: Floats = np.zeros((len(core.trees.value), count))
    base = np.full(count, floor)
    value[:, seen], base[seen] = core.trees.value, core.base
    return Ensemble(core.trees._replace(value=value), base), floor


def adapt(model: Any) -> Any:
    """A plain `CatBoost` that was fitted to classes, as a classifier that shares its trees."""
    if type(model).__name__ != "CatBoost" or alteration([model], "catboost") or not model.is_fitted():
        return model
    if model._object._get_loss_function_name() not in _CLASSIFYING:
        return model
    classifier = sys.modules["catboost"].CatBoostClassifier()
    vars(classifier).update(vars(model))
    return classifier


def load(path: Path, start: bytes) -> Any:
    """A file does not say which class saved it, so its loss decides."""
    form = "cbm" if start.startswith(b"CBM1") else "json" if _JSON_START.match(start) else None
    if form is None:
        return None
    catboost = optional("catboost", "a CatBoost model")
    with failure_named(path, "a CatBoost model"):
        if form == "json":
            json.loads(path.read_bytes())  # CatBoost would take a file that is cut short, as far as it goes
        model = catboost.CatBoost().load_model(str(path), form)
        if not model.tree_count_:
            raise ValueError("it has no trees")
    is_regressor = catboost.core.is_regression_objective(model._object._get_loss_function_name() or "RMSE")
    return catboost.to_regressor(model) if is_regressor else adapt(model)


IMPORTER = Importer(lambda model: library_of(model) == "catboost", describe, inputs, load, adapt)
