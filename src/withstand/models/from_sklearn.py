"""The geometry of scikit-learn's trees and linear models.

Types must match exactly, since a subclass may predict in its own way.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Perceptron,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from withstand.arrays import Floats
from withstand.models.black_box import as_class_scores
from withstand.models.geometry import Ensemble, Geometry, Linear, Opaque, at_most_in_single, join_trees


def describe(model: Any) -> Geometry:
    """The model's geometry, or `Opaque`."""
    if type(model) not in _IMPORTERS:
        raise Opaque(
            f"a {type(model).__name__} is not a tree ensemble or a linear model that can be imported"
        )
    return _IMPORTERS[type(model)](model)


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
    trees = join_trees([_nodes(tree, tree.value[:, 0]) for tree in members], 0)
    return Geometry(
        Ensemble(trees, np.zeros(model.n_classes_)), lambda X: model.predict_proba(X) * len(members)
    )


def _gradient_boosting(model: Any) -> Geometry:
    if not (
        model.init_ == "zero" or (type(model.init_) is DummyClassifier and model.init_.strategy == "prior")
    ):
        raise Opaque("its boosting starts from another model's predictions")
    members = [member.tree_ for member in model.estimators_.ravel()]
    nodes = [_nodes(tree, model.learning_rate * tree.value[:, 0]) for tree in members]
    base = as_class_scores(model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32)))[0]
    trees = join_trees(nodes, _classes_in_turn(len(members), len(base)))
    return Geometry(Ensemble(trees, base, ties_to_last=len(base) == 2), model.decision_function)


def _histogram_boosting(model: Any) -> Geometry:
    if model.is_categorical_ is not None:
        raise Opaque("it splits on categories natively")
    nodes = [
        {
            "feature": table["feature_idx"],
            "threshold": table["num_threshold"],
            "left": np.where(table["is_leaf"], -1, table["left"].astype(np.int64)),
            "right": table["right"].astype(np.int64),
            "missing_left": table["missing_go_to_left"],
            "value": table["value"],
        }
        for table in (predictor.nodes for stage in model._predictors for predictor in stage)
    ]
    base = as_class_scores(model._baseline_prediction)[0]
    trees = join_trees(nodes, _classes_in_turn(len(nodes), len(base)))
    return Geometry(Ensemble(trees, base), model.decision_function)


def _classes_in_turn(trees: int, classes: int) -> Any:
    return 1 if classes == 2 else np.arange(trees) % classes


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _linear(model: Any) -> Geometry:
    weights = np.atleast_2d(_dense(model.coef_))
    bias = np.broadcast_to(model.intercept_, len(weights))
    core = Linear(as_class_scores(weights.T).T.copy(), as_class_scores(bias[None])[0])
    return Geometry(core, model.decision_function)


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
    return Geometry(Ensemble(join_trees([leaf], 0), np.zeros(len(bias))), scores, features=[])


_IMPORTERS = {
    **dict.fromkeys(
        (DecisionTreeClassifier, ExtraTreeClassifier, RandomForestClassifier, ExtraTreesClassifier), _voting
    ),
    GradientBoostingClassifier: _gradient_boosting,
    HistGradientBoostingClassifier: _histogram_boosting,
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
