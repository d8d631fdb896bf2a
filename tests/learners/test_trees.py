"""The tree and boosting learners, against scikit-learn and brute force."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_classification, make_moons
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import minmax_scale
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.learners.ceiling import ceiling
from withstand.losses import Average, WorstCase


@pytest.mark.parametrize("classes", [2, 3])
def test_without_a_perturbation_the_tree_is_scikit_learns(classes):
    X, y = make_classification(200, 6, n_informative=4, n_classes=classes, random_state=0)
    ours = ws.RobustTreeClassifier(max_depth=3, pruning=0).fit(X, y)
    theirs = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
    decided = theirs.predict_proba(X).max(axis=1) > 0.5
    assert np.array_equal(ours.predict(X[decided]), theirs.predict(X[decided]))


def test_a_deep_tree_fits_sets_that_lie_apart():
    X = np.arange(40.0).reshape(-1, 1)
    y = np.arange(40) // 2 % 3
    model = ws.RobustTreeClassifier(ws.Box(0.49), WorstCase(), max_depth=None).fit(X, y)
    assert model.true_loss(X, y) == 0


def test_a_tree_of_noise_is_pruned_to_the_majority():
    random = np.random.default_rng(0)
    X, y = random.random((400, 5)), random.random(400) < 0.3
    model = ws.RobustTreeClassifier(ws.Box(0.1), WorstCase()).fit(X, y)
    assert len(model.core_.trees.feature) == 1
    assert model.predict_proba(X[:1])[0] == pytest.approx([1 - y.mean(), y.mean()])


def test_worst_case_boosting_comes_near_the_ceiling():
    X, y = make_moons(600, noise=0.15, random_state=0)
    box = ws.Box(0.15)
    proved = 1 - ws.RobustBoostingClassifier(box, WorstCase()).fit(X, y).true_loss(X, y)
    assert ceiling(X, y, box) - 0.04 < proved <= ceiling(X, y, box)


@pytest.mark.parametrize("seed", range(3))
def test_worst_case_boosting_learns_a_chequer_that_no_single_split_helps_with(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (1200, 4))
    y = X[:, 0] * X[:, 1] > 0
    model = ws.RobustBoostingClassifier(ws.Box(0.06), WorstCase()).fit(X, y)
    assert model.true_loss(X, y) < np.mean(np.abs(X[:, :2]).min(axis=1) < 0.06) + 0.03


def test_the_ramp_beats_ordinary_boosting_and_the_average_loss():
    X, y = load_breast_cancer(return_X_y=True)
    X, box = minmax_scale(X), ws.Box(0.15)
    models = [
        ws.RobustBoostingClassifier(box),
        ws.RobustBoostingClassifier(box, Average()),
        HistGradientBoostingClassifier(max_iter=50),
    ]
    score = ws.robust_scorer(box, draws=300)
    ramp, average, ordinary = (score(model.fit(X[::2], y[::2]), X[1::2], y[1::2]) for model in models)
    assert ramp > average > ordinary
    assert ramp > ordinary + 0.2
    assert models[0].score(X[1::2], y[1::2]) > models[2].score(X[1::2], y[1::2]) - 0.03


@pytest.mark.parametrize(
    "estimator",
    [
        ws.RobustBoostingClassifier(max_depth=0),
        ws.RobustBoostingClassifier(learning_rate=0),
        ws.RobustBoostingClassifier(n_estimators=1.5),
        ws.RobustTreeClassifier(max_depth=65),
        ws.RobustTreeClassifier(pruning=-1),
    ],
    ids=repr,
)
def test_bad_sizes_are_named(estimator):
    with pytest.raises(ws.InputError, match=repr(estimator).split("(")[1].split("=")[0]):
        estimator.fit([[0.0], [1.0]], [0, 1])
