"""LightGBM's models: a classifier around a native booster, and their geometry, read from the text format."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from withstand.arrays import Floats, Ints, Labels
from withstand.data.inputs import Input, Kind, Signature
from withstand.errors import failure_named
from withstand.extras import optional
from withstand.models.cores.rerouting import CategorySplits, with_category_splits, without_categoricals
from withstand.models.geometry import Ensemble, Feature, Geometry, Link, Opaque, Trees, as_trees
from withstand.models.heads import NO_SPREAD
from withstand.models.importers.registry import Importer, plain_signature
from withstand.models.stock import is_a, library_of, require_stock
from withstand.rounding import DOUBLE_EPSILON

_ZERO = float(np.float32(1e-35))  # LightGBM reads a value of this size or less as zero, in most containers
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of a split's decision type; the two above them say what is missing
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2
_CLASSIFICATIONS = ("binary", "cross_entropy", "multiclass", "multiclassova")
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
        if objective not in _CLASSIFICATIONS:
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
    return is_a(model, "lightgbm", "Booster")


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
        if has_marker:  # unless earlier rounds were trained otherwise, and tell zero from NaN
            decisions = _joined(_sections(model.booster_.model_to_string())[1:], "decision_type")
            has_marker = not np.any((decisions >> 2 == _NAN_MISSING) & (decisions & _CATEGORICAL == 0))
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
    if objective not in (_REGRESSIONS if regresses else _CLASSIFICATIONS):
        raise Opaque(f"LightGBM's objective {objective} is not imported, so train it with a usual one")
    if "sqrt" in options:
        raise Opaque("it squares the sum of its trees, so train it without reg_sqrt")
    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise Opaque("its leaves hold linear models, so train it without linear_tree")
    if not native and model.get_params().get("pred_early_stop"):
        raise Opaque("it stops summing its trees early, so set pred_early_stop=False")

    classes = 2 if regresses else len(model.classes_)
    first_class = np.arange(len(trees)) % classes if objective.startswith("multi") else np.ones(len(trees))
    steepness = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    flat, decisions = _flat_trees(trees, first_class)
    # A random forest takes the mean of its rounds.
    rounds = len(trees) // model.booster_.num_model_per_iteration() if "\naverage_output\n" in text else 1
    link = Link(_REGRESSIONS.get(objective, "logistic"), rounds / steepness)
    error = _lost_by_sigmoids(flat, classes, link.divisor) if objective == "multiclassova" else 0.0
    flat, origins = with_category_splits(flat, _category_splits(trees, flat, decisions))
    zero_is_missing = ((decisions >> 2 == _ZERO_MISSING) & (decisions & _CATEGORICAL == 0))[origins]
    geometry = Geometry(
        Ensemble(flat, np.zeros(classes), epsilon=DOUBLE_EPSILON / min(steepness, 1)),
        lambda X: (model.booster_ if native else model).predict(X, raw_score=True),
        blank=(-_ZERO, _ZERO) if zero_is_missing.any() else None,
        blank_splits=zero_is_missing,
        thresholds_in=_thresholds_in,
        integers_in_single=True,
        link=link if classes == 2 and objective != "multiclassova" else None,
        spread=NO_SPREAD if objective == "multiclassova" else Link("logistic", rounds),
        is_regression=regresses,
        error=error,
    )
    if not (lists := model.booster_.pandas_categorical):  # after a frame without any, it refuses them
        return replace(geometry, reroute=without_categoricals if lists is None else None)
    kinds = [each.kind for each in inputs(model).inputs or ()]
    return replace(
        geometry,
        features=[
            Feature(at, "table" if kind == Kind.CATEGORY else "affine") for at, kind in enumerate(kinds)
        ],
        transform=partial(_with_codes, lists),
    )


def _with_codes(lists: list[list[Any]], X: Any) -> Any:
    """A frame's categoricals, from left to right, become positions in the lists. An unseen category is missing."""
    if not isinstance(X, pd.DataFrame):
        return X
    if sum(isinstance(dtype, pd.CategoricalDtype) for dtype in X.dtypes) != len(lists):
        raise Opaque(f"it was fitted on {len(lists)} pandas categoricals, so give it as many")
    features, known = np.empty(X.shape), iter(lists)
    for position, (_, column) in enumerate(X.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            own = next(known)  # equal lists keep their codes, even of truth values for 0 and 1
            codes = (
                column.array if list(column.dtype.categories) == own else column.array.set_categories(own)
            ).codes
            features[:, position] = np.where(codes < 0, np.nan, codes)
        else:
            features[:, position] = column.to_numpy(np.float64, na_value=np.nan)
    return features


def _lost_by_sigmoids(trees: Trees, classes: int, divisor: float) -> float:
    """The widest gap between the two best scores that may vanish when each class gets a sigmoid of its own.

    Scores a > b keep their order if 1 − e^(b − a) is above some ε(1 + e^b), which grows as both chances near 1.
    """
    values = np.where(trees.feature < 0, trees.value[:, 0], np.nan)
    least, most = (
        np.bincount(trees.first_class, extreme.reduceat(values, trees.roots), classes) / divisor
        for extreme in (np.fmin, np.fmax)
    )
    share = 4 * DOUBLE_EPSILON * (1 + np.exp(min(np.sort(most)[-2], 100)))
    if share > 0.5 or least.max() < -700:
        raise Opaque(
            "two of its one-against-all probabilities may round to the same, so train it with fewer rounds or "
            "with the objective multiclass"
        )
    return float(-np.log1p(-share) * divisor)


def _thresholds_in(thresholds: Floats, form: type) -> Floats:
    """A tiny value stays as it is in what LightGBM reads as CSR or as Arrow: polars, and any sparse form but one."""
    if form.__module__.startswith(("scipy.sparse", "polars", "pyarrow")) and form.__name__ != "csc_matrix":
        return np.where(thresholds == np.nextafter(-_ZERO, -1), -_ZERO, thresholds)
    return thresholds


def _sections(text: str) -> list[dict[str, str]]:
    """The header and each tree, as key=value lines."""
    sections = text.partition("\nend of trees")[0].split("\nTree=")
    return [dict(line.split("=", 1) for line in section.splitlines() if "=" in line) for section in sections]


def _joined(trees: list[dict[str, str]], name: str, dtype: type = np.int64) -> Any:
    """One field of all the trees, end to end."""
    return np.array(list(chain.from_iterable(tree.get(name, "").split() for tree in trees)), dtype=dtype)


def _flat_trees(trees: list[dict[str, str]], first_class: Any) -> tuple[Trees, Ints]:
    """The trees, and each node's decision type. A categorical split's threshold is the number of its bit set.

    In each tree, splits come first and leaves after them. The format writes leaf i as the child −i − 1.
    """
    splits = np.array([int(tree["num_leaves"]) - 1 for tree in trees])
    sizes = 2 * splits + 1
    roots = np.cumsum(sizes) - sizes
    root, first_leaf = np.repeat(roots, sizes), np.repeat(roots + splits, sizes)
    is_split = np.arange(len(root)) < first_leaf

    def field(name: str, at: Any = is_split, dtype: type = np.int64, otherwise: int = 0) -> Any:
        values: Any = np.full(len(root), otherwise, dtype)
        values[at] = _joined(trees, name, dtype)
        return values

    def children(name: str) -> Any:
        child = field(name)
        return np.where(is_split, np.where(child < 0, first_leaf + ~child, root + child), -1)

    threshold, decisions = field("threshold", dtype=float), field("decision_type")
    near_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    by_default = np.where(decisions >> 2 == _NOTHING_MISSING, threshold >= 0, decisions & _DEFAULT_LEFT != 0)
    flat = as_trees(
        roots=roots,
        first_class=first_class,
        feature=field("split_feature", otherwise=-1),
        threshold=np.where(np.abs(threshold) <= _ZERO, near_zero, threshold),
        left=children("left_child"),
        right=children("right_child"),
        missing_left=by_default & (decisions & _CATEGORICAL == 0),
        value=field("leaf_value", ~is_split, float)[:, None],
    )
    return flat, decisions


def _category_splits(trees: list[dict[str, str]], flat: Trees, decisions: Ints) -> CategorySplits:
    """A value is cut to a whole number towards zero, and goes left if that is in the split's bit set."""
    nodes = np.flatnonzero(decisions & _CATEGORICAL)
    counts = np.array([int(tree["num_cat"]) for tree in trees])
    tree_of = np.searchsorted(flat.roots, nodes, side="right") - 1
    set_of = (np.cumsum(counts) - counts)[tree_of] + flat.threshold[nodes].astype(np.int64)
    steps = np.diff(_joined(trees, "cat_boundaries"))
    lengths = steps[steps >= 0]  # in words of 32 bits; each tree counts from 0 again
    words = _joined(trees, "cat_threshold").astype("<u4")
    starts, used = np.cumsum(lengths) - lengths, np.flatnonzero(words)
    word, bit = np.unpackbits(words[used].view(np.uint8), bitorder="little").reshape(-1, 32).nonzero()
    sets = np.searchsorted(starts, used[word], side="right") - 1
    return CategorySplits(
        nodes,
        nodes[np.argsort(set_of)][sets],
        32 * (used[word] - starts[sets]) + bit,
        members_go_left=True,
        below=lambda codes: np.where(codes > 0, np.nextafter(codes.astype(np.float64), 0), -1.0),
    )


def load(path: Path, start: bytes) -> Any:
    if start.split()[:1] != [b"tree"]:
        return None
    lightgbm = optional("lightgbm", "a LightGBM model")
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
