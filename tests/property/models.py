"""The models, each with its splits as its own library states them. To add one, add a line to `MODELS`."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import lightgbm as lgb
import numpy as np
import xgboost as xgb
from sklearn import discriminant_analysis, ensemble, linear_model, svm, tree

import withstand as ws
from tests.property import catboosts, composites, exports, networks
from tests.property.steps import CONVERTED, NUMERIC
from withstand.learners.nearest_mean import NearestMean


def at_most(values, thresholds):
    return values <= thresholds


def single_at_most(values, thresholds):
    return values.astype(np.float32) <= thresholds


def single_below(values, thresholds):
    return values.astype(np.float32) < thresholds.astype(np.float32)


def sklearn_splits(model):
    for each in np.ravel(np.array(getattr(model, "estimators_", [model]), dtype=object)):
        inner = each.tree_.feature >= 0
        yield from zip(each.tree_.feature[inner], each.tree_.threshold[inner], strict=True)


def histogram_splits(model):
    # It moves the categorical columns to the front.
    order = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")
    for predictor in np.ravel(model._predictors):
        inner = predictor.nodes[predictor.nodes["is_leaf"] == 0]
        yield from zip(order[inner["feature_idx"]], inner["num_threshold"], strict=True)


def xgboost_splits(model):
    booster = model if isinstance(model, xgb.Booster) else model.get_booster()
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    for each in stored.get("gbtree", stored)["model"]["trees"]:
        nodes = zip(each["split_indices"], each["split_conditions"], each["left_children"], strict=True)
        yield from ((feature, threshold) for feature, threshold, left in nodes if left >= 0)


def lightgbm_splits(model):
    nodes = [each["tree_structure"] for each in getattr(model, "booster_", model).dump_model()["tree_info"]]
    for node in nodes:
        if "split_feature" in node:
            nodes += [node["left_child"], node["right_child"]]
            if node["decision_type"] == "<=":
                yield node["split_feature"], node["threshold"]


def learner_splits(model):
    """The learner is the source here, so this reads its fitted state, and nothing of the engine's."""
    trees = model.core_.trees
    inner = trees.feature >= 0
    return zip(model.encoding_.columns[trees.feature[inner]], trees.threshold[inner], strict=True)


class Vote:
    """A plain function: the number of columns that are above their medians, modulo the number of classes."""

    def __init__(self, table, X, y):
        self.table, self.classes = table, np.unique(y)
        self.medians = np.nanmedian(table.read(X), axis=0)

    def __call__(self, X):
        return self.classes[(self.table.read(X) > self.medians).sum(axis=1) % len(self.classes)]


def fit_xgboost(table, X, y):
    classes = len(np.unique(y))
    goal = (
        {"objective": "multi:softprob", "num_class": classes}
        if classes > 2
        else {"objective": "binary:logistic"}
    )
    return xgb.train({**goal, "max_depth": 3, "nthread": 1}, xgb.DMatrix(X, y), 3)


def fit_lightgbm(table, X, y):
    classes = len(np.unique(y))
    goal = {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "binary"}
    return lgb.train({**goal, **LIGHTGBM}, lgb.Dataset(X, y))


def margins(model, X):
    model = getattr(model, "best_estimator_", model)
    return model.predict(X, output_margin=True).astype(np.float64)


def likeliest(chances):
    return chances.argmax(axis=1) if chances.ndim == 2 else (chances > 0.5).astype(int)


@dataclass(frozen=True)
class Model:
    name: str
    make: Callable | None  # () -> an estimator
    splits: Callable | None = None  # fitted model -> (feature, threshold) pairs; None if it is linear
    goes_left: Callable = at_most
    families: frozenset = CONVERTED | {"sparse"}  # in which it takes numbers, with no step in front
    categories: frozenset = frozenset()  # the families that it reads as categories by itself
    takes_missing: bool = True
    takes_flags: bool = True
    marker: float = np.nan
    absent: float = 0.0  # what it takes a cell for that a sparse matrix leaves out
    imported: bool = True
    splits_categories: bool = False  # whether it is here for its native categories, and so always gets some
    any_labels: bool = True  # else 0, 1, ...
    binary: bool = False
    multiclass: bool = False  # whether it needs more than two classes
    fit: Callable | None = None  # (table, X, y) -> a model that is no estimator, and so takes no steps
    predict: Callable = lambda model, X: model.predict(X)
    scores: Callable = lambda model, X: getattr(model, "decision_function", model.predict)(X)  # if linear
    parts: Callable | None = (
        None  # fitted model -> what transforms its input or None, and what has its splits
    )
    in_single: bool = False  # whether it is linear, and computes in float32 whatever it is given
    has_chances: bool = True  # False if its `predict_proba` gives something else
    smooth: bool = False  # whether its answer can change between its splits


def trees(name, make, **fields):
    return Model(name, make, sklearn_splits, single_at_most, **fields)


def linear(name, make, **fields):
    return Model(name, make, takes_missing=False, **fields)


def xgboost(name, fields=None, **settings):
    def make():
        return xgb.XGBClassifier(n_estimators=4, max_depth=3, learning_rate=0.8, n_jobs=1, **settings)

    usual = {"families": NUMERIC - {"object"} | {"sparse"}, "absent": np.nan, "any_labels": False}
    return Model(name, make, goes_left=single_below, **{"splits": xgboost_splits} | usual | (fields or {}))


def lightgbm(name, fields=None, **settings):
    usual = {"families": frozenset({"plain", "nullable", "sparse", "polars"})}
    return Model(
        name, lambda: lgb.LGBMClassifier(**LIGHTGBM, **settings), lightgbm_splits, **usual | (fields or {})
    )


def histogram(name, **fields):
    def make():
        return ensemble.HistGradientBoostingClassifier(
            max_iter=3, max_depth=3, learning_rate=0.8, min_samples_leaf=3
        )

    return Model(name, make, histogram_splits, **fields)


def learner(name, make, splits=None, **fields):
    return Model(
        name,
        make,
        splits,
        families=NUMERIC,
        categories=frozenset({"text", "category", "polars text"}),
        **fields,
    )


LIGHTGBM = {
    "n_estimators": 4,
    "num_leaves": 6,
    "learning_rate": 0.6,
    "min_child_samples": 3,
    "min_data_in_bin": 1,
    "n_jobs": 1,
    "verbose": -1,
}
NATIVE = {"any_labels": False, "families": frozenset({"plain", "sparse"})}
NATIVE_CATEGORIES = {
    "families": frozenset({"plain"}),
    "categories": frozenset({"category"}),
    "splits_categories": True,
}
SMALL = {"max_depth": 3, "random_state": 0}

MODELS = [
    trees("tree", lambda: tree.DecisionTreeClassifier(max_depth=5, random_state=0)),
    trees("extra-tree", lambda: tree.ExtraTreeClassifier(max_depth=5, random_state=0)),
    trees("random-forest", lambda: ensemble.RandomForestClassifier(4, **SMALL)),
    trees("extra-trees", lambda: ensemble.ExtraTreesClassifier(3, **SMALL)),
    trees(
        "gradient-boosting",
        lambda: ensemble.GradientBoostingClassifier(n_estimators=3, learning_rate=0.8, **SMALL),
        takes_missing=False,
    ),
    histogram("histogram-boosting", families=CONVERTED - {"category"}),
    histogram("histogram-categories", **NATIVE_CATEGORIES),
    linear("logistic", lambda: linear_model.LogisticRegression(max_iter=30)),
    linear("ridge", linear_model.RidgeClassifier),
    linear("perceptron", lambda: linear_model.Perceptron(max_iter=10)),
    linear("discriminant", discriminant_analysis.LinearDiscriminantAnalysis, families=CONVERTED),
    linear("linear-svc", lambda: svm.SVC(kernel="linear", max_iter=300), families=CONVERTED, binary=True),
    xgboost("xgboost"),
    xgboost("xgboost-missing-999", {"marker": -999, "takes_missing": False}, missing=-999),
    xgboost("xgboost-missing-1", {"marker": 1, "takes_missing": False}, missing=1),
    xgboost("xgboost-categories", NATIVE_CATEGORIES, enable_categorical=True),
    xgboost("xgboost-category-sets", NATIVE_CATEGORIES, enable_categorical=True, max_cat_to_onehot=1),
    xgboost("xgboost-dart", booster="dart", rate_drop=0.5),
    xgboost("xgboost-vectors", multi_strategy="multi_output_tree"),
    xgboost("xgboost-logitraw", {"binary": True, "has_chances": False}, objective="binary:logitraw"),
    xgboost("xgboost-hinge", {"binary": True, "has_chances": False}, objective="binary:hinge"),
    xgboost("xgboost-linear", {"splits": None, "scores": margins, "in_single": True}, booster="gblinear"),
    xgboost(
        "xgboost-native",
        {**NATIVE, "fit": fit_xgboost, "predict": lambda model, X: likeliest(model.predict(xgb.DMatrix(X)))},
    ),
    lightgbm("lightgbm"),
    lightgbm("lightgbm-zero-as-missing", {"marker": 0}, zero_as_missing=True),
    lightgbm("lightgbm-dart", boosting_type="dart", drop_rate=0.5, skip_drop=0),
    lightgbm("lightgbm-one-against-all", {"multiclass": True}, objective="multiclassova"),
    lightgbm(
        "lightgbm-category-sets", NATIVE_CATEGORIES, min_data_per_group=3, cat_smooth=1, max_cat_to_onehot=1
    ),
    lightgbm("lightgbm-categories", NATIVE_CATEGORIES, min_data_per_group=3, cat_smooth=1),
    lightgbm(
        "lightgbm-native",
        {**NATIVE, "fit": fit_lightgbm, "predict": lambda model, X: likeliest(model.predict(X))},
    ),
    *catboosts.entries(Model),
    *exports.entries(Model),
    *composites.models(Model, single_at_most, xgboost_splits),
    *networks.entries(Model),
    learner("robust-tree", lambda: ws.RobustTreeClassifier(pruning=0.05), learner_splits),
    learner(
        "robust-boosting", lambda: ws.RobustBoostingClassifier(n_estimators=4, max_depth=3), learner_splits
    ),
    learner("robust-linear", ws.RobustLinearClassifier),
    learner("nearest-mean", NearestMean),
    learner(
        "robust-tree-threshold", lambda: ws.RobustTreeClassifier(threshold=0.3), learner_splits, binary=True
    ),
    learner(
        "robust-boosting-threshold",
        lambda: ws.RobustBoostingClassifier(n_estimators=4, max_depth=3, threshold=0.6),
        learner_splits,
        binary=True,
    ),
    Model(
        "function",
        None,
        lambda model: enumerate(model.medians),
        families=NUMERIC,
        categories=frozenset({"text", "category", "polars text"}),
        imported=False,
        fit=Vote,
        predict=lambda model, X: model(X),
    ),
]
