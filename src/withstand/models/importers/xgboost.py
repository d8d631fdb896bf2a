"""XGBoost's models: a classifier around a native booster, and their geometry, read from the JSON format."""

import json
import re
import sys
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.utils.metaestimators import available_if

from withstand.arrays import Bools, Floats, Labels
from withstand.data.column_types import is_categorical
from withstand.data.containers import from_sparse
from withstand.data.inputs import Input, Kind, Signature
from withstand.errors import InputError, failure_named
from withstand.extras import optional
from withstand.models.black_box import as_class_scores
from withstand.models.cores.rerouting import (
    READS_CODES,
    CategorySplits,
    with_category_splits,
    without_categoricals,
)
from withstand.models.geometry import (
    Ensemble,
    Feature,
    Geometry,
    Linear,
    Link,
    Opaque,
    Trees,
    as_trees,
    below_in_single,
    rounding_to,
)
from withstand.models.importers.registry import Importer, plain_signature
from withstand.models.steps.feature_map import as_floats
from withstand.models.stock import is_a, library_of, require_stock
from withstand.rounding import SINGLE_EPSILON

_OBJECTIVES = (
    "binary:logistic",
    "reg:logistic",
    "binary:logitraw",
    "binary:hinge",
    "multi:softprob",
    "multi:softmax",
)
_REGRESSIONS: dict[str, Literal["identity", "logistic", "exp"]] = {
    **dict.fromkeys(
        ("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror"), "identity"
    ),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("reg:squaredlogerror", "binary:logitraw"), "identity"),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), "logistic"),
}


class BoosterClassifier:
    """A native booster with labels 0, 1, and so on, or a regressor. As in `Booster.predict`, all trees count."""

    missing = np.nan

    def __init__(self, booster: Any) -> None:
        settings = json.loads(booster.save_config())["learner"]
        self.objective = settings["objective"]["name"]
        self.booster = booster
        self.classes_: Labels | None = np.arange(max(2, int(settings["learner_model_param"]["num_class"])))
        if self.objective not in _OBJECTIVES:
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


def _matrix(X: Any, **settings: Any) -> Any:
    return sys.modules["xgboost"].DMatrix(X, enable_categorical=True, **settings)


def _is_booster(model: Any) -> bool:
    return is_a(model, "xgboost", "Booster")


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
    lists = _model_in(stored).get("cats", {}).get("enc") or [{}] * len(types)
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
    if objective not in (_REGRESSIONS if regresses else _OBJECTIVES):
        raise Opaque(f"XGBoost's objective {objective} is not imported, so train it with a usual one")
    settings = learner["learner_model_param"]
    if int(settings.get("num_target", 1)) > 1:
        raise Opaque("it has several targets, so train a model for each")

    base: Any = np.atleast_1d(np.array(json.loads(settings["base_score"]), np.float32))
    function = _REGRESSIONS.get(objective, "identity")
    if objective.startswith("multi"):
        base, function = np.broadcast_to(base, len(model.classes_)), "logistic"
    elif function == "logistic":  # a probability, whose logit XGBoost takes in single precision
        base = -np.log((1 / base - 1).astype(np.float64))
    else:
        base = Link(function).gap(base.astype(np.float64))
    # The wrapper compares a raw margin with ½, as if it were a probability.
    cut = 0.5 if objective == "binary:logitraw" and not (native or regresses) else 0.0
    base = as_class_scores(base[None] - cut)[0]

    def scores(X: Any) -> Any:
        margins = model.decision_function(X) if native else model.predict(X, output_margin=True)
        return margins.astype(np.float64) - cut

    stored, first_class = learner["gradient_booster"], 0 if objective.startswith("multi") else 1
    if kind == "gblinear":
        geometry = _linear(model, booster, stored["model"]["weights"], cut, scores)
    else:
        rounds = None if native else learner["attributes"].get("best_iteration")
        geometry = _forest(model, booster, _ensemble(stored, base, first_class, rounds), scores)
    has_link = len(base) == 2 and (regresses or function == "logistic")
    return replace(
        geometry,
        link=Link(function, epsilon=SINGLE_EPSILON) if has_link else None,
        is_regression=regresses,
    )


def _linear(model: Any, booster: Any, stored: list[float], cut: float, scores: Any) -> Geometry:
    """A missing value adds nothing, and so is as good as zero.

    The biases are what it makes of an empty row, since some releases give all classes the first one's intercept.
    """
    if _marker(model):
        raise Opaque(
            f"its linear booster skips values that round to {_marker(model):g}, so use NaN for those"
        )
    weights = as_class_scores(np.array(stored, np.float32).reshape(model.n_features_in_ + 1, -1))
    empty = _matrix(np.full((1, model.n_features_in_), np.nan))
    bias = booster.predict(empty, output_margin=True, validate_features=False).astype(np.float64) - cut
    return Geometry(
        Linear(weights[:-1].T.copy(), as_class_scores(bias)[0], epsilon=SINGLE_EPSILON),
        scores,
        transform=lambda X: np.nan_to_num(as_floats(X)),
        error=8 * SINGLE_EPSILON,  # a sigmoid or a softmax in float32 makes a tie of a smaller gap
    )


def _forest(model: Any, booster: Any, core: Ensemble, scores: Any) -> Geometry:
    marker, types = _marker(model), booster.feature_types or ()
    blank = None if marker is None else rounding_to(marker, in_single=True)
    geometry = Geometry(core, scores, blank=blank, sparse_zeros_missing=True, reroute=without_categoricals)
    if "c" not in types:
        return geometry
    # Since release 3.1, it keeps a frame's categories, and recodes those that it is given to match.
    known = booster.get_categories() if hasattr(booster, "get_categories") else None
    known = None if known is None or known.empty() else known
    return replace(
        geometry,
        features=[
            Feature(at, "table" if kind == "c" and known else "affine") for at, kind in enumerate(types)
        ],
        transform=partial(_with_codes, np.array(types) == "c", known, marker),
    )


def _with_codes(takes_codes: Bools, known: Any, marker: float | None, X: Any) -> Any:
    """A frame with the codes that XGBoost itself gives to its categoricals."""
    if not hasattr(X, "columns"):
        return X
    is_coded = np.array([is_categorical(dtype) for dtype in X.dtypes])
    if np.any(is_coded & ~takes_codes):
        raise Opaque(READS_CODES)
    zeros = np.zeros(len(X))  # in place of the numbers, which may be too large for it
    coded = type(X)(
        {name: X[name] if flag else zeros for name, flag in zip(X.columns, is_coded, strict=True)}
    )
    features = from_sparse(_matrix(coded, feature_types=known).get_data(), np.nan)
    if marker is not None:  # which is compared with the frame's own codes
        features[features == marker] += 0.5  # still the same category
        features[from_sparse(_matrix(coded).get_data(), np.nan) == marker] = np.nan
    for position in np.flatnonzero(~is_coded).tolist():
        features[:, position] = as_floats(X[[X.columns[position]]])[:, 0]
    return features


def _model_in(stored: dict[str, Any]) -> Any:
    """A dart booster holds a plain one."""
    return stored.get("gbtree", stored)["model"]


def _ensemble(stored: dict[str, Any], base: Floats, first_class: int, best_round: str | None) -> Ensemble:
    """The trees up to the best round. Dart weighs each, and adds and subtracts the intercept as it does so."""
    inner = _model_in(stored)
    count = len(inner["trees"]) if best_round is None else inner["iteration_indptr"][int(best_round) + 1]
    trees, dropped = inner["trees"][:count], stored.get("weight_drop") or inner.get("weight_drop")
    weights = np.array(dropped[:count] if dropped else np.ones(count), np.float32).astype(np.float64)
    flat = _flat_trees(trees, first_class + np.array(inner["tree_info"][:count]), weights)
    sets = [
        (root, tree)
        for root, tree in zip(flat.roots.tolist(), trees, strict=True)
        if tree["categories_nodes"]
    ]
    nodes = np.array([root + node for root, tree in sets for node in tree["categories_nodes"]], np.int64)
    owners = np.repeat(nodes, _joined(trees, "categories_sizes"))
    is_split = flat.feature >= 0  # pruning leaves a node's categories behind
    codes = _joined(trees, "categories")[is_split[owners]]
    splits = CategorySplits(nodes[is_split[nodes]], owners[is_split[owners]], codes, False, below_in_single)
    epsilon = SINGLE_EPSILON * (4 * max(float(weights.max()), 1) if dropped else 1)
    return Ensemble(with_category_splits(flat, splits)[0], base, epsilon=epsilon)


def _joined(trees: list[dict[str, Any]], name: str, dtype: type = np.int64) -> Any:
    """One field of all the trees, end to end."""
    return np.fromiter(chain.from_iterable(tree[name] for tree in trees), dtype)


def _flat_trees(trees: list[dict[str, Any]], first_class: Any, weights: Floats) -> Trees:
    """XGBoost casts its input to float32 and goes left if it is below the threshold."""
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, conditions = _joined(trees, "left_children"), _joined(trees, "split_conditions", np.float32)
    leaf, offsets = left < 0, np.repeat(roots, sizes)
    values = conditions[:, None]
    if (width := max(int(tree["tree_param"]["size_leaf_vector"]) for tree in trees)) > 1:
        values = np.concatenate([_leaf_vectors(tree, width) for tree in trees])
    return as_trees(
        roots=roots,
        first_class=first_class,
        feature=np.where(leaf, -1, _joined(trees, "split_indices")),
        threshold=below_in_single(conditions),
        left=np.where(leaf, -1, left + offsets),
        right=np.where(leaf, -1, _joined(trees, "right_children") + offsets),
        missing_left=_joined(trees, "default_left"),
        value=np.where(leaf[:, None], values, 0) * np.repeat(weights, sizes)[:, None],
    )


def _leaf_vectors(tree: dict[str, Any], width: int) -> Any:
    """Since release 3.2 the leaves have a list of their own, and a leaf's right child is its place in that."""
    if int(tree["tree_param"]["size_leaf_vector"]) != width:
        raise Opaque("only some of its leaves hold vectors, so train all rounds with one multi_strategy")
    if "leaf_weights" not in tree:
        return np.array(tree["base_weights"], np.float32).reshape(-1, width)
    places = np.where(np.array(tree["left_children"]) < 0, tree["right_children"], 0)
    return np.array(tree["leaf_weights"], np.float32).reshape(-1, width)[places]


def load(path: Path, start: bytes) -> Any:
    # Only some releases of XGBoost wrote "binf". In all of them, the objective's name follows a fixed header.
    if start.startswith(b"binf") or re.match(rb"(?s).{136}.\0{7}(binary|multi|reg|rank|count):", start):
        raise InputError(
            f"{path} is in XGBoost's old binary format, which XGBoost 3.1 dropped: load it with XGBoost 3.0 or "
            'earlier, and write it again with save_model("model.json")'
        )
    if not (start.lstrip().startswith(b"{") and b"learner" in start):
        return None
    xgboost = optional("xgboost", "an XGBoost model")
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
