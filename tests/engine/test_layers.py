"""Proofs and masses of scikit-learn's networks, with the floats in which they are computed."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import withstand as ws
from withstand.engine import tripwire
from withstand.engine.estimators.concentration import noise_of
from withstand.engine.problem import Problem
from withstand.models.graph import relaxation
from withstand.models.importing import as_model
from withstand.perturbations.base import bind
from withstand.randomness import row_keys

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(0).normal(size=(150, 3))
Y = (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(int)


def perceptron(kind=MLPClassifier, **settings):
    return kind(hidden_layer_sizes=(12, 12), max_iter=60, learning_rate_init=0.03, random_state=0, **settings)


def by_hand(weights, biases, classes=2):
    """A classifier of float32 with the given layers."""
    rows = np.zeros((classes, len(weights[0])), np.float32)
    model = MLPClassifier([len(each) for each in biases[:-1]], max_iter=1).fit(rows, range(classes))
    model.coefs_, model.intercepts_ = ([np.float32(each) for each in part] for part in (weights, biases))
    return model


def claims(model, rows, labels, perturbation):
    """The prover's own word, with no search or tripwire to overrule it."""
    problem = Problem.of(model, np.float32(rows), labels, perturbation)
    assert problem.model.layers is not None, problem.model.reason
    return problem.driver.proved(problem.batch(np.arange(len(labels))), 1.0).tolist()


def test_a_margin_that_float32_loses_is_not_proved(monkeypatch):
    """(x + 2²⁴) − 2²⁴ − 0.25 is positive on paper for x = 0.5, where the first sum rounds it away."""
    model = by_hand([[[1]], [[1]], [[1]]], [[2**24], [-(2**24)], [-0.25]])
    assert model.predict(np.float32([[0.5], [400]])).tolist() == [0, 1]
    assert claims(model, [[0.5], [400]], [1, 1], ws.Box(0.01)) == [False, True]
    monkeypatch.setattr(relaxation, "block_error", lambda roundings, size, *_: 1e-30 * size)
    monkeypatch.setattr("withstand.models.importing.check_graph", lambda *_: None)
    assert claims(model, [[0.5]], [1], ws.Box(0.01)) == [True]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_row_that_may_overflow_is_not_proved():
    """A unit that has no weight in the score still turns it into NaN."""
    model = by_hand([[[1e30, 0]], [[0], [1]]], [[0, 1], [0]])
    assert model.predict(np.float32([[1e9], [1]])).tolist() == [0, 1]
    assert claims(model, [[1e9], [1]], [1, 1], ws.Box(0.5)) == [False, True]


@pytest.mark.parametrize("scores", [[1], [0, 1, -1e9]])
def test_a_lead_that_a_sigmoid_or_softmax_loses_is_not_proved(scores):
    weights, biases = np.clip(scores, 0, 1), np.minimum(scores, 0)
    model = by_hand([[[1]], [weights]], [[0], biases], max(2, len(scores)))
    assert model.predict(np.float32([[1e-9], [1e-4]])).tolist() == [0, 1]
    assert claims(model, [[1e-9], [1e-4]], [1, 1], ws.Box(1e-10)) == [False, True]


@pytest.mark.parametrize(
    ("model", "targets", "reason"),
    [
        (perceptron(activation="tanh"), Y, "activation is tanh"),
        (perceptron(), np.column_stack([Y, 1 - Y]), "several targets"),
        (MLPClassifier(10_001, max_iter=1), Y, "over 10,000 ReLUs"),
    ],
)
def test_other_networks_are_black_boxes_that_say_why(model, targets, reason):
    measure, rows = bind(ws.Box(0.1), X)
    view = as_model(model.fit(X, targets), measure, rows)
    assert view.layers is None and reason in view.reason


def fails_on_a_grid(model, radius, norm):
    steps = np.array(list(itertools.product(np.linspace(-1, 1, 9), repeat=3)))
    steps = radius * steps / np.maximum(np.linalg.norm(steps, norm, axis=1), 1)[:, None]
    labels = model.predict((X[:, None] + steps * (1 - 1e-9)).reshape(-1, 3)).reshape(len(X), -1)
    return (labels != Y[:, None]).any(axis=1)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(
    "model",
    [
        perceptron(),
        perceptron(activation="identity"),
        make_pipeline(SimpleImputer(), StandardScaler(), PCA(whiten=True), perceptron()),
        VotingClassifier([("a", perceptron()), ("b", LogisticRegression())], voting="soft"),
    ],
)
def test_verdicts_are_those_of_a_grid(model, norm, monkeypatch):
    monkeypatch.setattr(tripwire, "refutes_claims", lambda *_: False)
    ball = ws.Box(0.3) if norm == np.inf else ws.Ball(0.3, norm)
    verdicts = ws.verify(model.fit(X, Y), X, Y, ball).verdict
    assert not np.any(fails_on_a_grid(model, 0.3, norm) & (verdicts != "broken"))
    assert np.sum(verdicts == "unknown") <= 2 and np.sum(verdicts == "proved") > 50


def test_a_few_changes_are_proved_as_brute_force_says():
    rows = np.float32(np.random.default_rng(0).integers(0, 3, (150, 9)))
    labels = (rows @ np.arange(-4, 5) > 0) * 1
    model = perceptron().fit(rows, labels)
    neighbours = np.where(np.eye(9, dtype=bool)[:, None], np.float32([[0], [1], [2]]), rows[:, None, None])
    is_safe = (model.predict(neighbours.reshape(-1, 9)).reshape(150, -1) == labels[:, None]).all(axis=1)
    few = ws.Hamming(1, {column: [0, 1, 2] for column in range(9)})
    assert 10 < is_safe.sum() < 140 and claims(model, rows, labels, few) == is_safe.tolist()


def test_categories_and_missing_values_are_proved():
    frame = pd.DataFrame({"a": np.where(X[:, 0] > 1.5, np.nan, X[:, 0]), "b": X[:, 1]})
    frame["c"] = np.array(["u", "v", "w"])[np.digitize(X[:, 2], [-0.5, 0.5])]
    steps = make_column_transformer((SimpleImputer(), ["a", "b"]), (OneHotEncoder(), ["c"]))
    model = make_pipeline(steps, perceptron()).fit(frame, Y)
    rules = ws.Columns({"c": {"swaps": {"u": ["v", "w"], "w": ["v"]}, "probability": 0.1}}, {"radius": 0.1})
    result = ws.verify(model, frame, Y, rules)
    draws = rules.sample(frame.loc[frame.index.repeat(300)].reset_index(drop=True))
    fails = (model.predict(draws).reshape(len(Y), -1) != Y[:, None]).any(axis=1)
    assert set(result.verdict) == {"proved", "broken"} and np.all(result.verdict[fails] == "broken")


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_the_range_of_a_number_is_closed_in_on(kind):
    model = perceptron(kind).fit(X, Y)
    found = ws.score_range(model, X[:40], ws.Box(0.2))
    draws = ws.Box(0.2).sample(np.repeat(X[:40], 200, axis=0))
    numbers = (model.predict(draws) if kind is MLPRegressor else model.predict_proba(draws)[:, 1]).reshape(
        40, -1
    )
    assert np.all(found.lower <= numbers.min(axis=1)) and np.all(numbers.max(axis=1) <= found.upper)
    assert np.mean(found.upper - found.lower) < 1.05 * np.mean(found.highest - found.lowest)


@pytest.mark.parametrize("rho", [0.01, 1e-9])
def test_most_rows_of_a_wide_network_need_no_draws(rho):
    rows = np.random.default_rng(0).normal(size=(200, 100))
    model = perceptron().fit(rows, rows[:, 0] > 0)
    table = ws.audit(model, rows, rows[:, 0] > 0, ws.Gaussian(0.05), rho=rho).rows
    assert np.mean((table.draws == 0) & (table.error_mass_upper <= rho)) > 0.9


def test_a_curve_draws_again_where_the_audit_only_bounded_a_mass():
    audit = ws.audit(perceptron().fit(X, Y), X, Y, ws.Gaussian(0.1))
    loose = (audit.rows.draws == 0) & ~audit.rows.exact
    assert loose.any() and audit._fixed_masses.exact.sum() + np.count_nonzero(
        audit._fixed_masses.draws
    ) == len(X)


@pytest.mark.parametrize("rule", [{"radius": 0.5}, {"sigma": 0.3}, {"below": 0.9, "above": 0.1}])
def test_clipped_noise_keeps_within_its_spread(rule):
    """Its moment generating function, from draws, against that of the Gaussian that is said to bound it."""
    measure, rows = bind(ws.Columns({}, rule | {"min": 0, "max": 0.8}), np.linspace(-0.3, 0.9, 13)[:, None])
    noise, draws = noise_of(measure, rows), measure.draw(rows, row_keys(0, np.arange(13)), 0, 100_000)[..., 0]
    np.testing.assert_allclose(noise.means[:, 0], draws.mean(axis=1), atol=4e-3)
    for tilt in (-2, -1, 1, 2):
        scaled = (draws - draws.mean(axis=1, keepdims=True)) / (noise.spreads + 1e-9)
        assert np.all(np.log(np.exp(tilt * scaled).mean(axis=1)) <= tilt**2 / 2 + 0.05)
