"""XGBoost's models: a classifier around a native booster, and their geometry, read from the JSON format."""

import json
import re
import sys
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.utils.metaestimators import available_if

from withstand.arrays import Floats, Labels
from withstand.data.inputs import Input, Kind, Signature
from withstand.errors import InputError, failure_named
from withstand.extras import optional
from withstand.models.black_box import as_class_scores
from withstand.models.geometry import Ensemble, Geometry, Link, Opaque, as_trees, below_in_single, rounding_to
from withstand.models.importers.registry import Importer, plain_signature
from withstand.models.stock import library_of, require_stock

_SINGLE = 2.0**-23
_OBJECTIVES = ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax")
_REGRESSIONS: dict[str, Literal["identity", "logistic", "exp"]] = {
    **dict.fromkeys(
        ("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror"), "identity"
    ),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    "reg:squaredlogerror": "identity",
    "reg:logistic": "logistic",
}


class BoosterClassifier:
    """A native booster with labels 0, 1, and so on, or a regressor. As in `Booster.predict`, all trees count."""

    missing = np.nan

    def __init__(self, booster: Any) -> None:
        settings = json.loads(booster.save_config())["learner"]
        self.objective = settings["objective"]["name"]
        self.booster = booster
        self.classes_: Labels | None = np.arange(max(2, int(settings["learner_model_param"]["num_class"])))
        if self.objective not in (*_OBJECTIVES, "binary:logitraw", "binary:hinge"):
            self.classes_ = None
            self.refusal_of_labels = f"the booster is not a classifier but has {self.objective}: give within="
        self.n_features_in_ = booster.num_features()
        self.feature_names_in_ = booster.feature_names

    def decision_function(self, X: Any) -> Floats:
        return np.asarray(self.booster.predict(_matrix(X), output_margin=True))

    @available_if(lambda self: self.objective in ("binary:logistic", "reg:logistic", "multi:softprob"))
    def predict_proba(self, X: Any) -> Floats:
        """With one output, that is the second class's."""
        return np.asarray(self.booster.predict(_matrix(X)))

    def predict(self, X: Any) -> Labels:
        output = self.booster.predict(_matrix(X))
        if self.classes_ is None:
            return np.asarray(output)
        if output.ndim == 2:
            return np.asarray(output.argmax(axis=1))
        if self.objective != "multi:softmax":
            output = output > (0 if self.objective == "binary:logitraw" else 0.5)
        return np.asarray(output, dtype=np.int64)


def _matrix(X: Any) -> Any:
    return sys.modules["xgboost"].DMatrix(X, enable_categorical=True)


def _is_booster(model: Any) -> bool:
    return "xgboost" in sys.modules and isinstance(model, sys.modules["xgboost"].Booster)


def _stock_booster(model: Any) -> Any:
    native = isinstance(model, BoosterClassifier)
    booster = model.booster if native else model.get_booster()
    require_stock([booster] if native else [model, booster], "xgboost")
    return booster


def _marker(model: Any) -> float | None:
    return None if model.missing is None or np.isnan(model.missing) else float(model.missing)


def inputs(model: Any) -> Signature:
    """`missing=` holds for every column, and a cell that a sparse matrix leaves out is missing too."""
    booster = _stock_booster(model)
    number = Input(Kind.NUMBER, marker=_marker(model))
    signature = replace(plain_signature(model, number), absent_is_missing=True)
    if "c" not in (types := booster.feature_types or ()):
        return signature
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    lists = stored.get("gbtree", stored)["model"].get("cats", {}).get("enc") or [{}] * len(types)
    kinds = (
        Input(Kind.CATEGORY, _categories(each), categorical=bool(each)) if kind == "c" else number
        for kind, each in zip(types, lists, strict=True)
    )
    return replace(signature, inputs=tuple(kinds))


def _categories(stored: dict[str, Any]) -> tuple[Any, ...]:
    """Texts are stored as bytes with offsets. XGBoost counts those in characters, so only ASCII can be read back."""
    values = stored.get("values", [])
    if "offsets" not in stored:
        return tuple(values)
    if not all(0 <= byte < 128 for byte in values):
        return ()
    return tuple(bytes(values[start:end]).decode() for start, end in pairwise(stored["offsets"]))


def describe(model: Any) -> Geometry:
    """The geometry of an `XGBClassifier` or a `BoosterClassifier`, or `Opaque`."""
    native = isinstance(model, BoosterClassifier)
    if not native and type(model).__name__ not in (
        "XGBClassifier",
        "XGBRFClassifier",
        "XGBRegressor",
        "XGBRFRegressor",
    ):
        raise Opaque(f"a {type(model).__name__} is not one of XGBoost's classifiers or regressors")
    regresses = getattr(model, "classes_", None) is None
    booster = _stock_booster(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, kind = learner["objective"]["name"], learner["gradient_booster"]["name"]
    if kind != "gbtree" or objective not in (_REGRESSIONS if regresses else _OBJECTIVES):
        raise Opaque(f"XGBoost's {kind} booster with objective {objective} cannot be imported")
    stored = learner["gradient_booster"]["model"]
    trees = stored["trees"]
    if not native and "best_iteration" in learner["attributes"]:
        trees = trees[: stored["iteration_indptr"][model.best_iteration + 1]]
    if "c" in learner["feature_types"] or any(tree["categories_nodes"] for tree in trees):
        raise Opaque("it splits on categories natively")
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
        raise Opaque("its leaves hold vectors")

    intercept = np.atleast_1d(np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32))
    first_class = np.array(stored["tree_info"][: len(trees)])
    function = _REGRESSIONS[objective] if regresses else "logistic"
    if not objective.startswith("multi") and (first_class.any() or len(intercept) > 1):
        raise Opaque("it has several targets")
    if function != "logistic":
        base = as_class_scores(Link(function).gap(intercept.astype(np.float64))[None])[0]
        first_class += 1
    elif objective.startswith("multi"):
        base = np.broadcast_to(intercept, len(model.classes_)).astype(np.float64)
    else:  # a probability, whose logit XGBoost takes in single precision
        base = as_class_scores(-np.log((1 / intercept - 1).astype(np.float64))[None])[0]
        first_class += 1
    marker = _marker(model)
    return Geometry(
        Ensemble(_flat_trees(trees, first_class), base, epsilon=_SINGLE),
        model.decision_function if native else lambda X: model.predict(X, output_margin=True),
        blank=None if marker is None else rounding_to(marker, in_single=True),
        sparse_zeros_missing=True,
        link=Link(function, epsilon=_SINGLE) if len(base) == 2 else None,
        is_regression=regresses,
    )


def _flat_trees(trees: list[dict[str, Any]], first_class: Any) -> Any:
    """XGBoost casts its input to float32 and goes left if it is below the threshold."""
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def field(name: str, dtype: type = np.int64) -> Any:
        return np.fromiter(chain.from_iterable(tree[name] for tree in trees), dtype, sum(sizes))

    left, conditions = field("left_children"), field("split_conditions", np.float32)
    leaf, offsets = left < 0, np.repeat(roots, sizes)
    return as_trees(
        roots=roots,
        first_class=first_class,
        feature=np.where(leaf, -1, field("split_indices")),
        threshold=below_in_single(conditions),
        left=np.where(leaf, -1, left + offsets),
        right=np.where(leaf, -1, field("right_children") + offsets),
        missing_left=field("default_left"),
        value=np.where(leaf, conditions, 0)[:, None],
    )


def load(path: Path, start: bytes) -> Any:
    # Only some releases of XGBoost wrote "binf". In all of them, the objective's name follows a fixed header.
    if start.startswith(b"binf") or re.match(rb"(?s).{136}.\0{7}(binary|multi|reg|rank|count):", start):
        raise InputError(
            f"{path} is in XGBoost's old binary format, which XGBoost 3.1 dropped: load it with XGBoost 3.0 or "
            'earlier, and write it again with save_model("model.json")'
        )
    if not start.lstrip().startswith(b"{"):
        return None
    xgboost = optional("xgboost", "an XGBoost model", "xgboost")
    with failure_named(path, "an XGBoost model"):
        model = xgboost.Booster(model_file=bytearray(path.read_bytes()))
        saved_by = model.attr("scikit_learn") or ""  # a wrapper, unlike a Booster, stops early
        if "classifier" in saved_by or "regressor" in saved_by:
            model = xgboost.XGBClassifier() if "classifier" in saved_by else xgboost.XGBRegressor()
            model.load_model(bytearray(path.read_bytes()))
    return model


IMPORTER = Importer(
    lambda model: (
        library_of(model) == "xgboost" or isinstance(model, BoosterClassifier) or _is_booster(model)
    ),
    describe,
    inputs,
    load,
    lambda model: BoosterClassifier(model) if _is_booster(model) else model,
)
