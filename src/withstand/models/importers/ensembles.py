"""scikit-learn's models that are made of others: calibrators, votes, bagging, AdaBoost and one against the rest."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import ensemble
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array

from withstand.arrays import Floats, Ints
from withstand.models.geometry import Combination, Ensemble, Feature, Geometry, Link, Member, Opaque, chained
from withstand.models.graph.arithmetic import Affine
from withstand.models.graph.building import BOTH_CHANCES
from withstand.models.graph.choices import NoShares, Shares, Softmax
from withstand.models.graph.curves import Function, Interpolation
from withstand.models.graph.operation import Operation, SideBySide
from withstand.models.heads import NO_SPREAD
from withstand.models.importers.registry import Importer, geometry_of
from withstand.models.importers.sklearn import inputs, votes_link
from withstand.models.steps.composing import behind
from withstand.models.steps.features import require_own_inputs
from withstand.models.stock import require_stock
from withstand.rounding import DOUBLE_EPSILON, GRID, on_grid

# Of the second class, from the gap between the two chances.
_CHANCE = Link("identity", 2.0, 1.0, 2.0**-23, is_share=True)


def describe(model: Any) -> Geometry:
    require_stock([model], "sklearn")
    members = getattr(model, "calibrated_classifiers_", None) or model.estimators_
    if not hasattr(model, "estimators_features_"):  # a bag gives each member a copy
        require_own_inputs(members)
    return _GEOMETRIES[type(model)](model)


def _member(model: Any, gives: Any, then: list[Operation] | None = None) -> Member:
    try:
        geometry = geometry_of(model)
    except Opaque as error:
        raise Opaque(f"of its members, {_in_words(model, str(error))}") from None

    def answer(X: Any) -> Any:
        if gives == "votes":
            return np.ravel(model.predict(X))[:, None] == model.classes_
        method = {"scores": "decision_function", "probabilities": "predict_proba", "number": "predict"}[gives]
        return getattr(model, method)(X)

    return Member(geometry, gives, answer, then or ())


def _in_words(model: Any, reason: str) -> str:
    return reason if reason.startswith("a ") else f"a {type(model).__name__} is not imported: {reason}"


def _placed(members: list[Any], classes: Any, weights: Any) -> Floats:
    """The weighted sum of the members' results, each of which is for the classes that its member knows."""
    return np.hstack(
        [
            weight * (np.asarray(classes)[:, None] == each.classes_)
            for each, weight in zip(members, weights, strict=True)
        ]
    ).astype(np.float64)


def _of_chances(model: Any, members: list[Member], sums: Floats) -> Geometry:
    core = Combination(members, [Affine(sums)], np.zeros(len(sums)))
    return Geometry(core, model.predict_proba, link=_CHANCE if len(sums) == 2 else None, spread=Link())


def _mean(model: Any, members: list[Member], shares: Floats) -> Geometry:
    core = Combination(members, [Affine(np.vstack([np.zeros(len(shares)), shares]))], np.zeros(2))
    return Geometry(core, model.predict, link=Link(epsilon=core.epsilon), is_regression=True)


def _calibrated(model: CalibratedClassifierCV) -> Geometry:
    folds, classes = model.calibrated_classifiers_, model.classes_
    require_stock([*folds, *(each for fold in folds for each in fold.calibrators)], "sklearn")
    if not all(len(fold.estimator.classes_) == len(classes) for fold in folds):
        raise Opaque("one of its folds lacks a class, so use folds that are stratified")
    members = []
    for fold in folds:
        gives = "scores" if hasattr(fold.estimator, "decision_function") else "probabilities"
        members.append(_member(fold.estimator, gives, _calibration(fold, gives, len(classes))))
    return _of_chances(model, members, np.tile(np.eye(len(classes)) / len(folds), len(folds)))


def _calibration(fold: Any, gives: str, classes: int) -> list[Operation]:
    """From what a fold's model gives to that fold's probabilities."""
    if fold.method == "temperature":
        logits: list[Operation] = [NoShares()] if classes > 2 else [Affine(np.array([[-1.0], [1.0]]))]
        if gives == "probabilities":
            logits = [Function(lambda chances: np.log(np.maximum(chances, 0) + 1e-12))]
        return [*logits, Affine(np.eye(classes) * float(fold.calibrators[0].beta_)), Softmax()]
    if fold.method == "sigmoid":
        slopes, offsets = np.array([(each.a_, each.b_) for each in fold.calibrators], dtype=np.float64).T
        curves: list[Operation] = [Affine(np.diag(-slopes), -offsets), Function(expit)]
    else:
        curves = [SideBySide([_isotonic(each) for each in fold.calibrators])]
    if classes > 2:
        return [*curves, Shares()]
    return [*[Affine(np.array([[0.0, 1.0]]))] * (gives == "probabilities"), *curves, BOTH_CHANCES]


def _isotonic(calibrator: Any) -> Interpolation:
    heights = calibrator.y_thresholds_.astype(np.float64)
    if calibrator.out_of_bounds != "clip" or np.any(np.diff(heights) < 0):
        raise Opaque("its isotonic calibration does not rise throughout")
    return Interpolation(calibrator.X_thresholds_.astype(np.float64), heights)


def _voting(model: Any) -> Geometry:
    voters = model.estimators_
    weights = np.ones(len(voters)) if model.weights is None else np.array(model._weights_not_none, np.float64)
    if np.any(weights < 0):
        raise Opaque("one of its weights is negative")
    if is_regressor(model):
        return _mean(model, [_member(each, "number") for each in voters], weights / weights.sum())
    codes = np.arange(len(model.classes_))
    if model.voting == "soft":
        members = [_member(each, "probabilities") for each in voters]
        return _of_chances(model, members, np.kron(weights / weights.sum(), np.eye(len(codes))))
    # Round weights add exactly, so a nudge can give a tie to the first class, as the source does.
    nudges = -codes / (2 * GRID * len(codes)) * on_grid(weights, GRID).all()
    members, sums = [_member(each, "votes") for each in voters], _placed(voters, codes, weights)
    return Geometry(
        Combination(members, [Affine(sums, nudges)], np.zeros(len(codes)), epsilon=DOUBLE_EPSILON),
        lambda X: np.hstack([each.answer(X) for each in members]) @ sums.T + nudges,
    )


def _on_columns(member: Member, columns: Ints) -> Member:
    """As an ensemble calls it: on an array, or a sparse matrix, of some of the columns."""
    prepare = partial(_array_of, columns=columns)
    geometry = behind(member.geometry, [Feature(column) for column in columns.tolist()], prepare)
    return member._replace(geometry=geometry, answer=lambda X: member.answer(prepare(X)))


def _array_of(X: Any, columns: Ints) -> Any:
    return check_array(X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False)[:, columns]


def _as_forest(members: list[Member], subsets: Any, leaves: list[Floats]) -> Ensemble:
    """Single trees on some of the columns each, with other values in their leaves."""
    parts = []
    for member, columns, value in zip(members, subsets, leaves, strict=True):
        trees = _trees(member)
        feature = np.where(trees.feature < 0, -1, columns[trees.feature.clip(0)])
        parts.append(trees._replace(feature=feature, value=value * (trees.feature < 0)[:, None]))
    return Ensemble(chained(parts), np.zeros(max(leaves[0].shape[1], 2)))


def _trees(member: Member) -> Any:
    assert isinstance(member.geometry.core, Ensemble)
    return member.geometry.core.trees


def _bagging(model: Any) -> Geometry:
    bag, subsets, count = model.estimators_, model.estimators_features_, len(model.estimators_)
    gives = (
        "number" if is_regressor(model) else "probabilities" if hasattr(bag[0], "predict_proba") else "votes"
    )
    members, codes = [_member(each, gives) for each in bag], np.arange(getattr(model, "n_classes_", 0))
    if isinstance(bag[0], BaseDecisionTree):
        leaves = [_trees(each).value for each in members]
        if gives != "number":
            leaves = [value @ _placed([each], codes, [1]).T for each, value in zip(bag, leaves, strict=True)]
        core = _as_forest(members, subsets, leaves)
        return Geometry(
            core,
            lambda X: model.predict_proba(X) * count,
            link=votes_link(core, gives == "number") if len(core.base) == 2 else None,
            spread=Link(divisor=count),
            is_regression=gives == "number",
        )
    members = [_on_columns(member, columns) for member, columns in zip(members, subsets, strict=True)]
    shares = np.full(count, 1 / count)
    return (
        _mean(model, members, shares)
        if gives == "number"
        else _of_chances(model, members, _placed(bag, codes, shares))
    )


def _ada_boost(model: Any) -> Geometry:
    """A member adds its weight to the class that it predicts, and takes it from the others in equal parts."""
    if getattr(model, "algorithm", "SAMME") == "SAMME.R":
        raise Opaque("it boosts by SAMME.R, so fit it with SAMME")
    rounds, classes, columns = model.estimators_, model.classes_, np.arange(model.n_features_in_)
    weights = model.estimator_weights_[: len(rounds)] / model.estimator_weights_.sum()
    gains = (np.eye(len(classes)) * len(classes) - 1) / (len(classes) - 1)
    members = [_member(each, "votes") for each in rounds]
    sums = [gains @ _placed([each], classes, [weight]) for each, weight in zip(rounds, weights, strict=True)]
    core: Ensemble | Combination
    if isinstance(rounds[0], BaseDecisionTree):
        leaves = [own.T[_trees(each).value.argmax(axis=1)] for each, own in zip(members, sums, strict=True)]
        core = _as_forest(members, [columns] * len(members), leaves)
    else:
        members = [_on_columns(member, columns) for member in members]
        core = Combination(members, [Affine(np.hstack(sums))], np.zeros(len(classes)), epsilon=DOUBLE_EPSILON)
    return Geometry(
        core,
        model.decision_function,
        link=Link("logistic") if len(classes) == 2 else None,
        spread=Link("logistic", len(classes) - 1),
        error=DOUBLE_EPSILON,  # it divides after it adds, so sums that are exact here prove no tie
    )


def _one_against_the_rest(model: OneVsRestClassifier) -> Geometry:
    rivals = model.estimators_
    if model.multilabel_:
        raise Opaque("it has several targets")
    if not all(map(is_classifier, rivals)):
        raise Opaque("one of its members is no classifier")
    has_scores = hasattr(rivals[0], "decision_function")
    second: list[Operation] = [] if has_scores else [Affine(np.array([[0.0, 1.0]]))]
    members = [_member(each, "scores" if has_scores else "probabilities", second) for each in rivals]
    is_binary = len(rivals) == 1
    sums, base = np.eye(len(model.classes_))[:, is_binary:], np.zeros(len(model.classes_))
    base[0] = 0.5 * (is_binary and not has_scores)

    def scores(X: Any) -> Floats:
        own = [np.reshape(each.answer(X), (X.shape[0], -1))[:, -1] for each in members]
        return np.asarray(np.column_stack(own) @ sums.T + base)

    link = members[0].geometry.link if has_scores else _CHANCE._replace(divisor=1.0, shift=0.5)
    core = Combination(members, [Affine(sums)], base)
    return Geometry(core, scores, link=link if is_binary else None, spread=NO_SPREAD)


_GEOMETRIES = {
    CalibratedClassifierCV: _calibrated,
    ensemble.VotingClassifier: _voting,
    ensemble.VotingRegressor: _voting,
    ensemble.BaggingClassifier: _bagging,
    ensemble.BaggingRegressor: _bagging,
    ensemble.AdaBoostClassifier: _ada_boost,
    OneVsRestClassifier: _one_against_the_rest,
}

IMPORTER = Importer(lambda model: type(model) in _GEOMETRIES, describe, inputs)
