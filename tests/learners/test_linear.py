import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import withstand as ws
from withstand.losses import WorstCase

DUALS = {1: np.inf, 1.5: 3, 2: 2, 5: 1.25, np.inf: 1}


def margins(weights, bias, X, y, radii, norm):
    """Each row's least margin over its ball, in closed form."""
    gaps = weights[y][:, None] - weights
    found = np.einsum("rci,ri->rc", gaps, X) + bias[y][:, None] - bias
    found -= np.linalg.norm(gaps * radii, DUALS[norm], axis=2)
    found[np.arange(len(y)), y] = np.inf
    return found.min(axis=1)


def separable(seed, norm, width, classes, slack):
    """Rows with uneven scales, and the largest ball, less a share `slack`, that known halfspaces allow."""
    random = np.random.default_rng(seed)
    scales = 10 ** random.uniform(-3, 3, width)
    weights = random.normal(size=(classes, width)) * (random.random(width) < 0.7) + 1e-3 * random.random(
        (classes, 1)
    )
    X, bias = random.normal(size=(400, width)), np.zeros(classes)
    y = (X @ weights.T).argmax(axis=1)
    clean = margins(weights, bias, X, y, 0.0, norm)
    gaps = weights[y][:, None] - weights
    reach = np.einsum("rci,ri->rc", gaps, X) / (np.linalg.norm(gaps, DUALS[norm], axis=2) + 1e-300)
    reach = np.where(np.arange(classes) == y[:, None], np.inf, reach).min(axis=1)
    kept = (reach > np.quantile(reach, 0.3)) & (clean > 0)
    return X[kept] * scales + 5 * scales, y[kept], reach[kept].min() * (1 - slack) * scales


@pytest.mark.parametrize("norm", DUALS)
@pytest.mark.parametrize(("width", "classes"), [(1, 2), (2, 2), (8, 2), (25, 2), (5, 4)])
def test_a_separable_sample_is_fitted_without_error(norm, width, classes):
    for seed, slack in enumerate([0.1, 1e-6]):
        X, y, radii = separable(seed, norm, width, classes, slack)
        model = ws.RobustLinearClassifier(ws.Ball(radii, norm), WorstCase()).fit(X, y)
        codes = np.searchsorted(model.classes_, y)
        assert margins(model.core_.weights, model.core_.bias, X, codes, radii, norm).min() > 0


@pytest.mark.parametrize("norm", DUALS)
def test_two_sets_that_all_but_touch_are_separated(norm):
    step = np.array([1.0, 0.3, -2.0])
    X, y = np.array([0 * step, step, 50 * step]), np.array([0, 1, 1])
    ball = ws.Ball(np.linalg.norm(step, norm) / 2 * (1 - 1e-6), norm)
    assert ws.RobustLinearClassifier(ball, WorstCase()).fit(X, y).true_loss(X, y) == 0


def test_a_halfspace_that_is_right_on_the_cover_is_right_on_the_set():
    X, y, radii = separable(0, np.inf, 3, 2, 0.01)
    model = ws.RobustLinearClassifier(ws.Box(radii / 2), WorstCase(), gamma=1.0, cover=True).fit(X, y)
    assert model.true_loss(X, y) == 0


def test_without_a_perturbation_it_is_logistic_regression():
    X, y = load_iris(return_X_y=True)
    theirs = LogisticRegression(C=0.5, tol=1e-9, max_iter=1000).fit(scale(X), y)
    ours = ws.RobustLinearClassifier(C=0.5).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(scale(X)), abs=1e-3)
    assert X @ ours.coef_.T + ours.intercept_ == pytest.approx(ours.decision_function(X))


def test_one_good_column_is_found_among_many_that_a_box_drowns():
    random = np.random.default_rng(0)
    y = (random.random(400) < 0.35).astype(int)
    X = 0.15 * y[:, None] + 0.1 * random.normal(size=(400, 30))
    X[:, 7] = y * (random.random(400) < 0.4)
    model = ws.RobustLinearClassifier(ws.Box(0.3), WorstCase()).fit(X, y)
    assert model.true_loss(X, y) <= np.mean(X[:, 7] != y)
