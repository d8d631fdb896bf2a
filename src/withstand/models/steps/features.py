"""Following a Pipeline's steps: which columns each feature comes from, and how."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from withstand.models.geometry import Feature, Opaque
from withstand.models.graph.curves import WideIntegers
from withstand.models.steps.composing import Features, as_they_are, compose, unknown
from withstand.models.steps.transformers import TRANSFORMERS, each_through, scaled
from withstand.models.stock import library_of, require_stock


def follow(steps: Sequence[Any], inputs: int, outputs: int | None) -> Features:
    """The features that fitted steps make, in turn, of so many inputs. What comes next takes so many `outputs`."""
    features = as_they_are(inputs)
    for done, step in enumerate(steps):
        count = outputs if done + 1 == len(steps) else getattr(steps[done + 1], "n_features_in_", None)
        features = compose(_of_step(step, len(features), count), features, partial(run, steps[:done]))
    return features


def run(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def library_of_pipeline(model: Any) -> str:
    """Whose class a Pipeline, or another of scikit-learn's objects, has to be."""
    return "imblearn" if isinstance(model, Pipeline) and library_of(model) == "imblearn" else "sklearn"


def steps_of(pipeline: Pipeline, end: int | None = None) -> list[Any]:
    """Those that run when it predicts, up to an `end`. imbalanced-learn's samplers act only in fitting."""
    steps = [step for _, step in pipeline.steps[:end] if not is_skipped(step)]
    leaves_out_samplers = library_of(pipeline) == "imblearn"
    return [step for step in steps if not (leaves_out_samplers and hasattr(step, "fit_resample"))]


def require_own_inputs(readers: Sequence[Any]) -> None:
    """Steps or members that are given one array in turn must each leave it as it is."""
    if len(readers) > 1 and any(map(_overwrites, readers)):
        raise Opaque("a step with copy=False may overwrite the values that another reads, so let it copy")


def _overwrites(model: Any) -> bool:
    if isinstance(model, Pipeline):
        for step in steps_of(model):
            if _overwrites(step):
                return True
            if getattr(step, "copy", None) is True or isinstance(step, ColumnTransformer | FeatureUnion):
                break  # what follows has an array of its own
        return False
    own = getattr(model, "__dict__", {})
    inner = [own[name] for name in ("estimator", "best_estimator_") if name in own]
    inner += [each[1] for name in ("transformers_", "transformer_list") for each in own.get(name, ())]
    inner += [each for _, each in own.get("estimators", ())]
    return own.get("copy") is False or any(map(_overwrites, inner))


def _of_step(step: Any, inputs: int, outputs: int | None) -> Features:
    """A step that cannot be imported may still be run, if it turns out to see only a few values."""
    if is_skipped(step):
        return as_they_are(inputs)
    known = next((each for kind, each in _CONTAINERS.items() if isinstance(step, kind)), None)
    try:
        if known is None and not isinstance(step, tuple(TRANSFORMERS)):
            raise Opaque(f"its {type(step).__name__} step cannot be imported")
        require_stock([step], library_of_pipeline(step))
        if known is not None:
            return known(step, inputs, outputs)
        if type(step) not in TRANSFORMERS:
            raise Opaque(f"its {type(step).__name__} step cannot be imported")
        return TRANSFORMERS[type(step)](step, inputs)
    except Opaque as error:
        if outputs is None:
            raise
        return unknown(as_they_are(inputs), outputs, str(error))


def _weighted(features: Features, step: Any, name: str, transformer: Any) -> Features:
    """Integers that pass through stay integers under a whole weight, and small ones may then wrap around."""
    weight = (step.transformer_weights or {}).get(name, 1)
    if weight == 1:
        return features
    weighted = scaled(len(features), weight, 0.0)
    if isinstance(weight, Integral) and any(each.slope == 1 and each.kind != "table" for each in features):
        weighted = compose(weighted, each_through(WideIntegers(-np.inf, np.inf), len(features)))
    return compose(weighted, features, partial(run, [transformer] * (not is_skipped(transformer))))


def _by_column(step: ColumnTransformer, inputs: int, outputs: int | None) -> Features:
    features, readers = [], defaultdict(list)
    for name, transformer, keys in step.transformers_:
        chosen = [Feature(int(index)) for index in step._transformer_to_input_indices[name]]
        if chosen and not (isinstance(transformer, str) and transformer == "drop"):
            for each in chosen:
                readers[each.column].append(transformer)
            places = step.output_indices_[name]
            made = _of_step(transformer, len(chosen), places.stop - places.start)
            made = _weighted(made, step, name, transformer)
            features += compose(made, chosen, partial(_safe_indexing, indices=keys, axis=1))
    for sharing in readers.values():
        require_own_inputs(sharing)
    return features


def _side_by_side(step: FeatureUnion, inputs: int, outputs: int | None) -> Features:
    require_own_inputs([each for _, each in step.transformer_list])
    return [
        feature
        for name, each in step.transformer_list
        if not (isinstance(each, str) and each == "drop")
        for feature in _weighted(_of_step(each, inputs, None), step, name, each)
    ]


_CONTAINERS: dict[type, Callable[[Any, int, int | None], Features]] = {
    ColumnTransformer: _by_column,
    FeatureUnion: _side_by_side,
    Pipeline: lambda step, inputs, outputs: follow(steps_of(step), inputs, outputs),
    FrozenEstimator: lambda step, inputs, outputs: _of_step(step.estimator, inputs, outputs),
    SelectorMixin: lambda step, inputs, outputs: [Feature(int(at)) for at in step.get_support(indices=True)],
}
