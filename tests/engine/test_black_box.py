import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier

import withstand as ws
from tests import brute_force


def positive(X):
    return np.asarray(X)[:, 0] > 0


def test_limits_cover_at_their_level():
    masses = ws.error_mass(positive, np.full((4000, 1), 0.6), np.ones(4000, bool), ws.Box(1), 200, alpha=0.1)
    assert 0.9 <= np.mean((masses.lower <= 0.2) & (masses.upper >= 0.2)) < 0.96
    assert not masses.exact.any()


def test_draws_depend_on_the_seed_and_the_position_alone():
    X, y = np.full((600, 2), 0.3), np.ones(600, bool)
    whole = ws.error_mass(positive, X, y, ws.Ball(1), 100).value
    assert np.array_equal(whole, ws.error_mass(positive, X, y, ws.Ball(1), 100, n_jobs=2).value)
    assert np.array_equal(
        whole[7:], ws.error_mass(positive, X[7:], y[7:], ws.Ball(1), 100, first_row=7).value
    )
    assert not np.array_equal(whole, ws.error_mass(positive, X, y, ws.Ball(1), 100, random_state=1).value)


def test_memory_is_bounded():
    tracemalloc.start()
    ws.error_mass(positive, np.ones((4, 100)), np.ones(4, bool), ws.Box(2), draws=100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # all draws at once would take 320 MB


@pytest.mark.parametrize("perturbation", [ws.Box(0.12), ws.Ball(0.5)])
@pytest.mark.parametrize("gives_scores", [False, True])
def test_the_search_finds_far_more_than_uniform_draws(perturbation, gives_scores):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 20))
    linear = LogisticRegression().fit(X, X @ generator.normal(size=20) > 0)
    y = linear.predict(X)
    hidden = type("Hidden", (LogisticRegression,), {})()
    vars(hidden).update(vars(linear))
    result = ws.verify(hidden if gives_scores else linear.predict, X, y, perturbation)
    breakable = ws.verify(linear, X, y, perturbation).verdict == "broken"
    drawn = ws.error_mass(linear.predict, X, y, perturbation, draws=1000).value > 0
    assert "proved" not in result.verdict
    assert np.all(breakable[result.verdict == "broken"])
    assert np.sum(result.verdict == "broken") > max(
        1.15 * drawn.sum(), (0.85 if gives_scores else 0.7) * breakable.sum()
    )


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_counterexamples_of_a_network_hold():
    X, y = brute_force.grid_data(0, 3)
    model = MLPClassifier(16, max_iter=50, learning_rate_init=0.05, random_state=0).fit(X, y)
    result = ws.verify(model, X, y, ws.Ball(0.7, 1.5))
    assert set(result.verdict) == {"broken", "proved"}
    brute_force.assert_counterexamples_hold(model.predict, X, y, result, 0.7, 1.5)


def test_a_model_need_not_work_outside_of_the_set():
    def picky(X):
        assert X.min() >= 0.5
        return X[:, 0] > 0

    assert ws.verify(picky, [[1.0, 1.0]], [True], ws.Box(0.5)).verdict == "unknown"


def test_a_finite_family_is_exact_and_a_map_of_no_weight_still_breaks():
    family = ws.Finite([lambda X: X, lambda X: X - 1, lambda X: X - 2], weights=[3, 1, 0])
    X, y = [[0.5], [1.5], [2.5]], [True] * 3
    masses, result = ws.error_mass(positive, X, y, family), ws.verify(positive, X, y, family)
    assert list(masses.value) == [0.25, 0, 0] and masses.exact.all()
    assert list(result.verdict) == ["broken", "broken", "proved"]
    assert result.counterexamples.ravel().tolist() == [-0.5, -0.5, 2.5]


def test_a_warp_is_searched_in_its_parameters():
    gain = ws.Warp(lambda X, theta: X * (1 + theta), over=ws.Box(0.1))
    X, y = np.array([[1.111, 5], [1.2, 5]]), [True, True]
    result = ws.verify(lambda X: X[:, 0] > 1, X, y, gain)
    assert list(result.verdict) == ["broken", "unknown"]
    assert result.counterexamples[0] / X[0] == pytest.approx([0.9, 0.9], abs=1e-4)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_and_labels_are_the_users_own(frame):
    X = frame({"size": [0.2, 3.0], "site": ["A", None], "count": [1, 2]})

    def model(rows):
        assert type(rows) is type(X)
        return np.where(rows["size"].to_numpy() > 0, "pass", "fail")

    result = ws.verify(model, X, ["pass", "pass"], ws.Box({"size": 0.5}))
    assert list(result.verdict) == ["broken", "unknown"]
    assert result.counterexamples[["site", "count"]].equals(X[["site", "count"]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.empty((0, 1)), "y": []}, "no rows"),
        ({"X": [[np.inf]]}, "infinite value"),
        ({"X": [1.0]}, "a row for each input"),
        ({"y": [True, False]}, "labels have shape"),
        ({"y": [None]}, "label at row position 0 is missing"),
        ({"y": ["yes"]}, "are not those that the model gives"),
        ({"model": lambda X: X[:, 0] / 3}, "are not those that the model gives"),
        ({"model": lambda X: np.ones((len(X), 2))}, "one label a row"),
        ({"model": lambda X: 1 / 0}, "the model failed to predict: ZeroDivisionError"),
        ({"model": LogisticRegression()}, "the model failed to predict: NotFittedError"),
        ({"model": "model.pkl"}, "predict method"),
        ({"model": LogisticRegression().fit(np.eye(2), [True, False])}, "it takes 2, and the data have 1"),
        ({"perturbation": 0.1}, "such as Box"),
        ({"perturbation": ws.Gaussian(1)}, "no worst case"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"budget": -1}, "budget"),
    ],
)
def test_bad_input_names_its_cause_in_one_line(changes, message):
    with pytest.raises(ws.InputError, match=message) as caught:
        ws.verify(**{"model": positive, "X": [[1.0]], "y": [True], "perturbation": ws.Box(0.1)} | changes)
    assert "\n" not in str(caught.value)


def test_scores_that_disagree_with_the_labels_do_not_hide_errors():
    X, y = brute_force.grid_data(0)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.95).fit(X, y)
    assert np.all(ws.verify(model, X, y, ws.Box(0.1)).verdict[model.predict(X) != y] == "broken")
