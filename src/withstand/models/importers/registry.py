"""The importers, and the questions that are put to whichever one knows a model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from withstand.data.inputs import UNSTATED, Input, Signature
from withstand.models.black_box import View
from withstand.models.geometry import Geometry, Opaque


@dataclass(frozen=True)
class Importer:
    """What one library's file knows. It must not import its library until it is given one of its models."""

    matches: Callable[[Any], bool]
    describe: Callable[[Any], Geometry | View]  # or it raises `Opaque`
    inputs: Callable[[Any], Signature]
    # The model in a file, given its first bytes, or None if the file is not this library's.
    load: Callable[[Path, bytes], Any] = lambda path, start: None
    adapt: Callable[[Any], Any] = lambda model: model  # to have `predict` and `classes_` as in scikit-learn


IMPORTERS: list[Importer] = []


def as_classifier(model: Any) -> Any:
    """A native booster with `predict` and `classes_` as in scikit-learn; any other model as it is."""
    return _importer_of(model).adapt(model)


def signature_of(model: Any) -> Signature:
    """What a model takes, as far as it tells."""
    importer = _importer_of(model)
    model = importer.adapt(model)
    try:
        return importer.inputs(model)
    except (
        Opaque,
        AttributeError,
        LookupError,
    ):  # it is altered, not fitted, or of a release that we cannot read
        return plain_signature(model)


def describe(model: Any) -> Geometry | View:
    """A model's geometry, or else the way to a view of its own, or `Opaque`."""
    return _importer_of(model).describe(model)


def geometry_of(model: Any) -> Geometry:
    """The geometry of a model inside another, or `Opaque`."""
    found = describe(model)
    return found if isinstance(found, Geometry) else _refuse(model)


def plain_signature(model: Any, each: Input = UNSTATED) -> Signature:
    """That of a model whose inputs are all alike, from scikit-learn's conventional attributes."""
    names = _fitted_names(model)
    width = (getattr(model, "n_features_in_", None) or None) if names is None else len(names)
    return Signature(None if width is None else (each,) * width, None if names is None else tuple(names))


def _fitted_names(model: Any) -> Any:
    """A Pipeline does not tell them if it starts by passing through."""
    names = getattr(model, "feature_names_in_", None)
    steps = [
        step for _, step in getattr(model, "steps", ()) if step is not None and not isinstance(step, str)
    ]
    inner = steps[0] if steps else getattr(model, "best_estimator_", None)
    return _fitted_names(inner) if names is None and inner is not None else names


def _refuse(model: Any) -> Geometry:
    if not hasattr(model, "predict"):
        raise Opaque("it is a function")
    for base in type(model).__mro__[1:]:
        if base.__module__.partition(".")[0] in ("sklearn", "xgboost", "lightgbm") and "predict" in vars(
            base
        ):
            raise Opaque(f"a {type(model).__name__} is a subclass, which may predict in its own way")
    raise Opaque(f"a {type(model).__name__} is not a tree ensemble or a linear model that can be imported")


def _importer_of(model: Any) -> Importer:
    return next((each for each in IMPORTERS if each.matches(model)), _UNKNOWN)


_UNKNOWN = Importer(lambda model: True, _refuse, plain_signature)
