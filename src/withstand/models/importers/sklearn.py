"""scikit-learn's models: what each takes, and the geometry of its trees and linear models."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import is_regressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Perceptron,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.naive_bayes import CategoricalNB
from sklearn.svm import SVC, LinearSVC, LinearSVR, NuSVC
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from withstand.arrays import Floats
from withstand.data.inputs import NUMBER, UNSTATED, Input, Kind, Signature, merged
from withstand.models.black_box import as_class_scores
from withstand.models.geometry import Ensemble, Geometry, Linear, Link, Opaque, at_most_in_single, join_trees
from withstand.models.heads import NO_SPREAD
from withstand.models.importers.registry import Importer, plain_signature, signature_of
from withstand.models.stock import library_of, require_stock
from withstand.rounding import EXACT_TOTAL, GRID, SINGLE_EPSILON, on_grid


def describe(model: Any) -> Geometry:
    """The model's geometry, or `Opaque`."""
    if type(model) not in _GEOMETRIES:
        raise Opaque(
            f"a {type(model).__name__} is not a tree ensemble or a linear model that can be imported"
        )
    require_stock([model], "sklearn")
    require_stock(_members(model), "sklearn")
    geometry = _GEOMETRIES[type(model)](model)
    if is_regressor(model):
        return replace(geometry, is_regression=True)
    return geometry if len(model.classes_) == 2 else replace(geometry, link=None)


def inputs(model: Any) -> Signature:
    """An estimator takes numbers, unless it has categories of its own or hands its input to others."""
    require_stock([model], "sklearn")
    if isinstance(model, CategoricalNB):
        return plain_signature(model, Input(Kind.CATEGORY))
    if isinstance(model, DummyClassifier | DummyRegressor):
        return plain_signature(model)
    signature = plain_signature(model, NUMBER)
    if type(model) in _GEOMETRIES or not (members := _members(model)):
        return signature
    return _of_members(plain_signature(model), [signature_of(member) for member in members], model)


def _members(model: Any) -> list[Any]:
    """The fitted models that an ensemble, a calibrator or another meta-estimator calls."""
    if hasattr(model, "calibrated_classifiers_"):
        return [each.estimator for each in model.calibrated_classifiers_]
    members = getattr(model, "estimators_", [model.estimator_] if hasattr(model, "estimator_") else [])
    return members.ravel().tolist() if isinstance(members, np.ndarray) else list(members)


def _of_members(own: Signature, members: list[Signature], model: Any) -> Signature:
    """Members tell about the columns that they are given as they stand. A bag or a selector gives each some."""
    if own.inputs is None:
        return own
    width = len(own.inputs)
    kept = np.flatnonzero(getattr(model, "support_", np.ones(width)))
    subsets = getattr(model, "estimators_features_", [kept] * len(members))
    readings: list[list[Input]] = [[] for _ in range(width)]
    for member, columns in zip(members, subsets, strict=True):
        if len(member.inputs or ()) != len(columns):
            return own
        for column, reading in zip(columns, member.inputs or (), strict=True):
            readings[column].append(reading)
    takes_numbers = all(each.kind == Kind.NUMBER for column in readings for each in column)
    unread = NUMBER if takes_numbers else UNSTATED  # a column that no member was given
    return replace(
        own,
        inputs=tuple(merged(column) if column else unread for column in readings),
        absent_is_missing=all(each.absent_is_missing for each in members),
    )


def _nodes(tree: Any, value: Floats) -> dict[str, Any]:
    """These trees cast their input to float32, and compare it with a double."""
    return {
        "feature": tree.feature,
        "threshold": at_most_in_single(tree.threshold),
        "left": tree.children_left,
        "right": tree.children_right,
        "missing_left": tree.missing_go_to_left,
        "value": value,
    }


def _voting(model: Any) -> Geometry:
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    if model.n_outputs_ != 1:
        raise Opaque("it has several targets")
    count, regresses = len(members), is_regressor(model)
    trees = join_trees([_nodes(tree, tree.value[:, 0]) for tree in members], int(regresses))
    core = Ensemble(trees, np.zeros(2 if regresses else model.n_classes_))
    return Geometry(
        core,
        lambda X: model.predict_proba(X) * count,
        link=votes_link(core, regresses),
        spread=Link(divisor=count),
    )


def votes_link(core: Ensemble, regresses: bool) -> Link:
    """The mean over the trees. Two classes' votes add up to their number, so the second's are (gap + count)/2."""
    count, is_exact = len(core.trees.roots), on_grid(core.trees.value, EXACT_TOTAL).all()
    link = Link("identity", count, 0) if regresses else Link("identity", 2 * count, count, is_share=True)
    return link._replace(spacing=is_exact * (1 if regresses else 2) / GRID)


def _gradient_boosting(model: Any) -> Geometry:
    is_constant = type(model.init_) is DummyRegressor or (
        type(model.init_) is DummyClassifier and model.init_.strategy == "prior"
    )
    if not (model.init_ == "zero" or is_constant):
        raise Opaque("its boosting starts from another model's predictions")
    require_stock([] if model.init_ == "zero" else [model.init_], "sklearn")
    members = [member.tree_ for member in model.estimators_.ravel()]
    nodes = [_nodes(tree, model.learning_rate * tree.value[:, 0]) for tree in members]
    base = as_class_scores(model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32)))[0]
    trees = join_trees(nodes, classes_in_turn(len(members), len(base)))
    return Geometry(
        Ensemble(trees, base, ties_to_last=len(base) == 2), _scores_of(model), link=link_of(model)
    )


def classes_in_turn(trees: int, classes: int) -> Any:
    return 1 if classes == 2 else np.arange(trees) % classes


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _linear(model: Any) -> Geometry:
    weights = np.atleast_2d(_dense(model.coef_))
    bias = np.broadcast_to(model.intercept_, len(weights))
    core = Linear(as_class_scores(weights.T).T.copy(), as_class_scores(bias[None])[0])
    if is_regressor(model) and len(weights) > 1:
        raise Opaque("it has several targets")
    geometry = Geometry(core, _scores_of(model), link=link_of(model))
    by_rivals = type(model) is SGDClassifier or getattr(model, "multi_class", "") == "ovr"
    if by_rivals or getattr(model, "solver", "") == "liblinear":  # each class has a curve of its own
        geometry.spread = NO_SPREAD
    return geometry


def _scores_of(model: Any) -> Any:
    return model.predict if is_regressor(model) else model.decision_function


def link_of(model: Any) -> Link | None:
    """Boosters and generalised linear models keep theirs with their loss. A model of float32 may work in that."""
    loss, link = getattr(model, "_loss", None) or getattr(model, "_base_loss", None), None
    if loss is not None:
        link = _LINKS.get(type(loss.link).__name__)
    elif is_regressor(model):
        link = Link()
    elif hasattr(model, "predict_proba") and getattr(model, "loss", "log_loss") == "log_loss":
        link = None if isinstance(model, SVC | NuSVC) else Link("logistic")
    in_single = hasattr(model, "coef_") and model.coef_.dtype == np.float32
    return link._replace(epsilon=SINGLE_EPSILON) if link and in_single else link


def _support_vectors(model: Any) -> Geometry:
    if model.kernel != "linear" or len(model.classes_) != 2:
        raise Opaque("only a binary SVM with a linear kernel is a halfspace")
    geometry = _linear(model)
    assert isinstance(geometry.core, Linear)
    # libsvm sums over the support vectors, which cancel in the weights but not in the rounding errors.
    geometry.core.sizes = _dense(abs(model.dual_coef_) @ abs(model.support_vectors_))[0]
    geometry.core.epsilon *= len(model.support_)
    geometry.core.ties_to_last = True
    return geometry


def _constant(model: Any) -> Geometry:
    if model.strategy not in ("prior", "most_frequent", "constant"):
        raise Opaque("it predicts at random")

    def scores(X: Any) -> Any:
        return model.predict(X)[:, None] == model.classes_

    bias = scores(np.zeros((1, model.n_features_in_)))[0].astype(np.float64)
    leaf = {
        "feature": [-1],
        "threshold": [0],
        "left": [-1],
        "right": [-1],
        "missing_left": [0],
        "value": [bias],
    }
    core = Ensemble(join_trees([leaf], 0), np.zeros(len(bias)))
    return Geometry(core, scores, features=[], spread=NO_SPREAD)


_LINKS = {
    "IdentityLink": Link(),
    "LogLink": Link("exp"),
    "LogitLink": Link("logistic"),
    "HalfLogitLink": Link("logistic", 0.5),
}
_LINEAR_REGRESSORS = (
    "ARDRegression BayesianRidge ElasticNet ElasticNetCV GammaRegressor HuberRegressor Lasso LassoCV LinearRegression "
    "PoissonRegressor QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor TweedieRegressor"
)
_GEOMETRIES = {
    **dict.fromkeys(
        (DecisionTreeRegressor, ExtraTreeRegressor, RandomForestRegressor, ExtraTreesRegressor), _voting
    ),
    GradientBoostingRegressor: _gradient_boosting,
    LinearSVR: _linear,
    **{getattr(linear_model, name): _linear for name in _LINEAR_REGRESSORS.split()},
    **dict.fromkeys(
        (DecisionTreeClassifier, ExtraTreeClassifier, RandomForestClassifier, ExtraTreesClassifier), _voting
    ),
    GradientBoostingClassifier: _gradient_boosting,
    **dict.fromkeys(
        (
            LinearDiscriminantAnalysis,
            LinearSVC,
            LogisticRegression,
            LogisticRegressionCV,
            Perceptron,
            RidgeClassifier,
            RidgeClassifierCV,
            SGDClassifier,
        ),
        _linear,
    ),
    SVC: _support_vectors,
    NuSVC: _support_vectors,
    DummyClassifier: _constant,
}

IMPORTER = Importer(lambda model: library_of(model) == "sklearn", describe, inputs)
