"""Calibration and thresholds, on rows whose true probabilities are known."""

from functools import cache, partial

import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier

import withstand as ws

BOX = ws.Box(0.15)
LEARNERS = {
    "linear": partial(ws.RobustLinearClassifier, draws=16),
    "tree": partial(ws.RobustTreeClassifier, draws=32),
    "boosting": partial(ws.RobustBoostingClassifier, draws=32, n_estimators=40, max_depth=3),
}
each_learner = pytest.mark.parametrize("learner", LEARNERS)


def rows(count, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 3))
    chances = expit(2 * X[:, 0] - 0.8)
    return X, 1 * (random.random(count) < chances), chances


@cache
def fitted(learner, **settings):
    return LEARNERS[learner](BOX, **settings).fit(*rows(1500, 0)[:2])


@each_learner
def test_probabilities_come_near_the_true_ones_and_no_label_moves(learner):
    X, y, chances = rows(4000, 1)
    calibrated, raw = fitted(learner), fitted(learner, calibrate=False)
    assert np.array_equal(calibrated.predict(X), raw.predict(X))
    assert np.array_equal(*(ws.verify(model, X[:200], y[:200], BOX).verdict for model in (calibrated, raw)))
    loss = log_loss(y, calibrated.predict_proba(X))
    assert loss < log_loss(y, chances) + (0.08 if learner == "tree" else 0.03)
    gain = log_loss(y, raw.predict_proba(X)) - loss
    # A shallow tree's own shares are calibrated already.
    assert gain > (-0.005 if learner == "tree" else 0.02)


def test_calibration_mends_a_tree_that_overfits():
    X, y, _ = rows(4000, 1)
    calibrated, raw = (
        log_loss(y, fitted("tree", max_depth=12, pruning=0, calibrate=calibrate).predict_proba(X))
        for calibrate in (True, False)
    )
    assert calibrated < raw - 0.02


@each_learner
def test_several_classes_are_calibrated(learner):
    X, y, _ = rows(1800, 2)
    y += np.random.default_rng(0).random(len(X)) < expit(2 * X[:, 1])
    probabilities = LEARNERS[learner](BOX).fit(X[:900], y[:900]).predict_proba(X[900:])
    assert probabilities.max(axis=1).mean() == pytest.approx(
        np.mean(probabilities.argmax(axis=1) == y[900:]), abs=0.07
    )


def test_a_deep_tree_of_noise_is_not_sure():
    X, y = np.random.default_rng(0).random((400, 3)), np.arange(400) % 2
    assert ws.RobustTreeClassifier(max_depth=None, pruning=0).fit(X, y).predict_proba(X).max() < 0.7


@each_learner
def test_a_threshold_moves_the_decision_and_keeps_the_probabilities(learner):
    X, y, chances = rows(4000, 1)
    model = fitted(learner, threshold=0.15)
    decided, probabilities = model.predict(X), model.predict_proba(X)[:, 1]
    assert np.array_equal(decided, probabilities >= 0.15)
    assert np.array_equal(decided, model.decision_function(X) > 0)
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.05)

    def cost(decided):
        return np.mean(np.where(decided, 0.15 * (1 - chances), 0.85 * chances))

    assert cost(decided) < cost(chances > 0.15) + 0.015 < cost(fitted(learner).predict(X))


@each_learner
@pytest.mark.parametrize("threshold", [None, 0.15, 0.4])
def test_a_model_with_a_threshold_is_proved_at_that_and_any_other(learner, threshold):
    model, (X, y, _) = fitted(learner, threshold=0.15), rows(150, 3)
    result = ws.verify(model, X, y, BOX, threshold=threshold)
    assert result.model.kind != "black box" and "unknown" not in result.verdict
    proved = result.verdict == "proved"
    points = X[proved, None] + np.random.default_rng(0).choice([-0.15, 0.0, 0.15], (proved.sum(), 60, 3))
    decided = model.predict_proba(points.reshape(-1, 3))[:, 1] >= (threshold or 0.15)
    assert proved.mean() > 0.4 and np.array_equal(decided, np.repeat(y[proved], 60))


@each_learner
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: FixedThresholdClassifier(model, threshold=0.3, response_method="decision_function"),
        lambda model: FixedThresholdClassifier(model, threshold=0.6),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
    ids=["score", "probability", "calibrated"],
)
def test_scikit_learns_wrappers_around_one_are_proved(learner, wrap):
    X, y, _ = rows(60, 3)
    result = ws.verify(wrap(FrozenEstimator(fitted(learner, threshold=0.15))).fit(X, y), X, y, BOX)
    assert result.model.kind != "black box" and "proved" in result.verdict, result.model


@pytest.mark.parametrize(
    ("threshold", "classes", "cause"), [(1, 2, "threshold must be"), (0.2, 3, "for two classes")]
)
def test_a_threshold_that_cannot_be_is_refused(threshold, classes, cause):
    with pytest.raises(ws.InputError, match=cause):
        ws.RobustTreeClassifier(threshold=threshold).fit(np.eye(6), np.arange(6) % classes)


def test_a_fit_that_fails_leaves_the_earlier_probabilities():
    X, y, _ = rows(100, 0)
    model = LEARNERS["boosting"](BOX, threshold=0.3).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ws.InputError, match="max_depth"):
        model.set_params(threshold=0.5, max_depth=0).fit(X, y)
    assert np.array_equal(model.predict_proba(X), before)
