"""LightGBM's models: a classifier around a native booster, and their geometry, read from the text format."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

import numpy as np
from sklearn.utils.metaestimators import available_if

from withstand.arrays import Floats, Labels
from withstand.data.inputs import Input, Kind, Signature
from withstand.errors import failure_named
from withstand.extras import optional
from withstand.models.geometry import Ensemble, Geometry, Link, Opaque, join_trees
from withstand.models.importers.registry import Importer, plain_signature
from withstand.models.stock import library_of, require_stock

_ZERO = float(np.float32(1e-35))  # LightGBM reads a value of this size or less as zero, in most containers
_DEFAULT_LEFT = 2  # a bit of a split's decision type; the two above it say what is missing
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2
_REGRESSIONS: dict[str, Literal["identity", "exp"]] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
}


class BoosterClassifier:
    """A native booster with labels 0, 1, and so on, unless it is a regressor."""

    def __init__(self, booster: Any) -> None:
        objective = (
            _sections(booster.model_to_string(num_iteration=1))[0].get("objective", "custom").split()[0]
        )
        self.booster_ = booster
        self.classes_: Labels | None = np.arange(max(2, booster.num_model_per_iteration()))
        if objective not in ("binary", "cross_entropy", "multiclass", "multiclassova"):
            self.classes_ = None
            self.refusal_of_labels = f"the booster is not a classifier but has {objective}: give within="
        self.n_features_in_ = booster.num_feature()
        names = booster.feature_name()
        self.feature_names_in_ = (
            None if names == [f"Column_{index}" for index in range(len(names))] else names
        )

    def decision_function(self, X: Any) -> Floats:
        return np.asarray(self.booster_.predict(X, raw_score=True))

    @available_if(lambda self: self.classes_ is not None)
    def predict_proba(self, X: Any) -> Floats:
        """With one output, that is the second class's."""
        return np.asarray(self.booster_.predict(X))

    def predict(self, X: Any) -> Labels:
        output = self.booster_.predict(X)
        if self.classes_ is None:
            return np.asarray(output)
        return np.asarray(output.argmax(axis=1) if output.ndim == 2 else output > 0.5, dtype=np.int64)


def _is_booster(model: Any) -> bool:
    return "lightgbm" in sys.modules and isinstance(model, sys.modules["lightgbm"].Booster)


def _require_stock(model: Any) -> None:
    require_stock(
        [model.booster_] if isinstance(model, BoosterClassifier) else [model, model.booster_], "lightgbm"
    )


def inputs(model: Any) -> Signature:
    """LightGBM keeps the categories of each pandas categorical, but not which column that was.

    An ordered one counts as a number. So the lists can be told apart only if there is one for each native category.
    """
    _require_stock(model)
    text = model.booster_.model_to_string(num_iteration=1)
    settings = dict(re.findall(r"(?m)^\[(\w+): (.*)\]$", text))
    declared = settings.get("categorical_feature", "").split(",")
    ranges = _sections(text)[0]["feature_infos"].split()
    native = [str(index) in declared or each[0] not in "[n" for index, each in enumerate(ranges)]  # or "none"
    lists = model.booster_.pandas_categorical or []
    if lists and len(lists) != sum(native):
        kinds = [Input(Kind.CATEGORY if each else None, categorical=True) for each in native]
    else:
        known = iter(lists)
        has_marker = settings.get("zero_as_missing") == "1" and settings.get("use_missing") != "0"
        number = Input(Kind.NUMBER, marker=0.0 if has_marker else None)
        kinds = [
            Input(Kind.CATEGORY, tuple(next(known, ())), None, bool(lists)) if each else number
            for each in native
        ]
    return replace(plain_signature(model), inputs=tuple(kinds), by_position=True)


def describe(model: Any) -> Geometry:
    """The geometry of an `LGBMClassifier` or a `BoosterClassifier`, or `Opaque`."""
    native = isinstance(model, BoosterClassifier)
    if not native and type(model).__name__ not in ("LGBMClassifier", "LGBMRegressor"):
        raise Opaque(f"a {type(model).__name__} is not LightGBM's classifier or regressor")
    regresses = getattr(model, "classes_", None) is None
    _require_stock(model)
    text = model.booster_.model_to_string()  # up to the best iteration, as in predict
    header, *trees = _sections(text)
    objective, *options = header.get("objective", "custom").split()
    if (
        objective not in (_REGRESSIONS if regresses else ("binary", "cross_entropy", "multiclass"))
        or "sqrt" in options
    ):
        raise Opaque(f"LightGBM's objective {objective} cannot be imported")
    if model.booster_.pandas_categorical or any(tree["num_cat"] != "0" for tree in trees):
        raise Opaque("it splits on categories natively")
    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise Opaque("its leaves hold linear models")
    if not native and model.get_params().get("pred_early_stop"):
        raise Opaque("it stops summing its trees early")
    missing = {int(kind) >> 2 for tree in trees for kind in tree["decision_type"].split()}
    if {_ZERO_MISSING, _NAN_MISSING} <= missing:  # where nothing is missing, NaN goes the way of zero anyway
        raise Opaque("only some of its splits treat zero as missing")

    classes = 2 if regresses else len(model.classes_)
    first_class = 1 if objective != "multiclass" else np.arange(len(trees)) % classes
    steepness = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    core = Ensemble(join_trees([_nodes(tree) for tree in trees], first_class), np.zeros(classes))
    core.epsilon /= min(steepness, 1)
    # A random forest takes the mean of its rounds.
    rounds = len(trees) // model.booster_.num_model_per_iteration() if "\naverage_output\n" in text else 1
    return Geometry(
        core,
        lambda X: (model.booster_ if native else model).predict(X, raw_score=True),
        blank=(-_ZERO, _ZERO) if _ZERO_MISSING in missing else None,
        thresholds_in=_thresholds_in,
        integers_in_single=True,
        link=Link(_REGRESSIONS.get(objective, "logistic"), rounds / steepness) if classes == 2 else None,
        is_regression=regresses,
    )


def _thresholds_in(thresholds: Floats, form: type) -> Floats:
    """A tiny value stays as it is in what LightGBM reads as CSR or as Arrow: polars, and any sparse form but one."""
    if form.__module__.startswith(("scipy.sparse", "polars", "pyarrow")) and form.__name__ != "csc_matrix":
        return np.where(thresholds == np.nextafter(-_ZERO, -1), -_ZERO, thresholds)
    return thresholds


def _sections(text: str) -> list[dict[str, str]]:
    """The header and each tree, as key=value lines."""
    sections = text.partition("\nend of trees")[0].split("\nTree=")
    return [dict(line.split("=", 1) for line in section.splitlines() if "=" in line) for section in sections]


def _nodes(tree: dict[str, str]) -> dict[str, Any]:
    """Splits come first and leaves after them. The format writes leaf i as the child −i − 1."""

    def field(name: str, dtype: type = np.int64) -> Any:
        return np.array(tree[name].split(), dtype=dtype)

    threshold, decision, value = field("threshold", float), field("decision_type"), field("leaf_value", float)
    near_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    splits = {
        "feature": field("split_feature"),
        "threshold": np.where(np.abs(threshold) <= _ZERO, near_zero, threshold),
        "missing_left": np.where(decision >> 2 == _NOTHING_MISSING, threshold >= 0, decision & _DEFAULT_LEFT),
    }
    for side in ("left", "right"):
        children = field(f"{side}_child")
        splits[side] = np.where(children < 0, len(threshold) + ~children, children)
    nodes = {name: np.append(array, np.full(len(value), -1)) for name, array in splits.items()}
    return nodes | {"value": np.append(np.zeros(len(threshold)), value)}


def load(path: Path, start: bytes) -> Any:
    if start.split()[:1] != [b"tree"]:
        return None
    lightgbm = optional("lightgbm", "a LightGBM model", "lightgbm")
    with failure_named(path, "a LightGBM model"):
        text = path.read_text(encoding="utf-8")
        if "\nend of trees" not in text:  # LightGBM would take the trees that are there
            raise ValueError("it is cut short")
        # Given the trees' sizes, it parses them in threads, where an error ends the process.
        with _silenced():
            return lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text))


@contextmanager
def _silenced() -> Iterator[None]:
    """Discard what compiled code writes to standard error, for a library that also raises what it has to say."""
    with TemporaryFile() as sink, os.fdopen(os.dup(2), "wb") as original:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


IMPORTER = Importer(
    lambda model: (
        library_of(model) == "lightgbm" or isinstance(model, BoosterClassifier) or _is_booster(model)
    ),
    describe,
    inputs,
    load,
    lambda model: BoosterClassifier(model) if _is_booster(model) else model,
)
