import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

import withstand as ws
from tests import brute_force
from withstand.engine.estimators.closed_forms import box_tail


def halfspace(weights, bias=0.0):
    model = LogisticRegression().fit([np.ones(len(weights)), -np.ones(len(weights))], [1, 0])
    model.coef_, model.intercept_ = np.array([weights], dtype=float), np.array([bias], dtype=float)
    return model


@pytest.mark.parametrize(
    ("perturbation", "weights", "margin", "expected"),
    [
        (ws.Box(1), [1, 2, 3], 2, 7 / 36),
        (ws.Box(1), [1, -2, 3], -2, 29 / 36),
        (ws.Ball(1, 1), [1, 2, 3], 1, 7 / 30),
        (ws.Ball(1), [0, 2, 0], 1, 5 / 32),
        (ws.Gaussian(2), [3, 4], 10, 0.15865525393145707),
    ],
)
def test_closed_forms_reproduce_known_values(perturbation, weights, margin, expected):
    masses = ws.error_mass(halfspace(weights, margin), np.zeros((1, len(weights))), [1], perturbation)
    assert masses.exact[0]
    assert masses.value[0] == pytest.approx(expected, abs=1e-10)


def exact_box_tail(margin, sizes):
    margin, sizes = Fraction(margin), [Fraction(size) for size in sizes]
    total = sum(
        math.prod(signs)
        * max(0, sum(s * a for s, a in zip(signs, sizes, strict=True)) - margin) ** len(sizes)
        for signs in itertools.product((1, -1), repeat=len(sizes))
    )
    return total / math.factorial(len(sizes)) / math.prod(2 * size for size in sizes)


@pytest.mark.parametrize("dimension", [1, 2, 3, 5, 8, 11])
@pytest.mark.parametrize("spread", [0.5, 3, 10])
def test_box_tail_is_within_its_error_of_rational_arithmetic(dimension, spread):
    generator = np.random.default_rng(dimension)
    sizes = np.exp(spread * generator.normal(size=(3, dimension)))
    margins = sizes.sum(axis=1) * [-0.4, 0.05, 0.97]
    for tail, error, margin, row in zip(*box_tail(margins, sizes), margins, sizes, strict=True):
        assert abs(tail - exact_box_tail(margin, row)) <= error + 1e-14
        assert error < (1e-9 if spread < 1 else 1e-4)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LinearSVC(),
        RidgeClassifier(),
        SGDClassifier(random_state=0),
        LinearDiscriminantAnalysis(),
        make_pipeline(StandardScaler(), MaxAbsScaler(), LogisticRegression()),
    ],
)
def test_verdicts_equal_the_corners(model, classes):
    X, y = brute_force.grid_data(0, classes)
    model.fit(X, y)
    radius = np.array([0.4, 0.0, 0.9])
    result = ws.verify(model, X, y, ws.Box(radius))
    wrong = [model.predict(X + radius * signs) != y for signs in itertools.product((1, -1), repeat=3)]
    assert result.model.kind == "halfspaces"
    assert np.array_equal(result.verdict, np.where(np.any(wrong, axis=0), "broken", "proved"))
    brute_force.assert_counterexamples_hold(model.predict, X, y, result, radius)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "perturbation",
    [
        ws.Box(0.7, relative=0.2),
        ws.Box(1.5, bounds=(-3, 3)),
        ws.Ball(1.5),
        ws.Ball([1, 0, 2], 1),
        ws.Ball(1.5, 3),
        ws.Gaussian(0.7),
        ws.Columns({0: {"below": 0, "above": 2}, 1: {"radius": 1}, 2: "exact"}),
        ws.Columns({0: {"sigma": 1}, 1: {"radius": 2}, 2: {"radius": 2, "step": 1}}),
    ],
)
def test_masses_agree_with_sampling(perturbation, classes):
    X, y = brute_force.grid_data(1, classes, missing=True)
    model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression()).fit(X, y)
    ours = ws.error_mass(model, X[:30], y[:30], perturbation, 4000, 1e-6, random_state=1)
    sampled = ws.error_mass(model.predict, X[:30], y[:30], perturbation, 4000, 1e-6)
    assert ours.model.kind == "halfspaces"
    assert np.all((ours.lower <= sampled.upper) & (sampled.lower <= ours.upper))


@pytest.mark.parametrize(("order", "dual"), [(1, np.inf), (1.5, 3), (2, 2), (np.inf, 1)])
def test_safe_scale_is_the_distance_to_the_boundary(order, dual):
    X, y = brute_force.grid_data(2)
    model = SVC(kernel="linear").fit(X, y)
    distance = np.maximum((2 * y - 1) * model.decision_function(X), 0) / np.linalg.norm(model.coef_[0], dual)
    result = ws.verify(model, X, y, ws.Ball(0.8, order))
    assert result.safe_scale * 0.8 == pytest.approx(distance, abs=1e-5)
    assert np.array_equal(result.verdict, np.where(distance > 0.8, "proved", "broken"))
    brute_force.assert_counterexamples_hold(model.predict, X, y, result, 0.8, order)


def test_a_box_that_touches_the_boundary_follows_the_tie_rule():
    X, y = [[0.5], [-0.5]], [1, 0]
    assert list(ws.verify(halfspace([1]), X, y, ws.Box(0.5)).verdict) == ["broken", "proved"]
    assert list(ws.error_mass(halfspace([1]), X, y, ws.Box(0.5)).value) == [0, 0]
