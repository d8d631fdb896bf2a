"""Draws that are judged on the pruned trees, and the search on forests that are crowded with thresholds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import withstand as ws
from tests import brute_force
from tests.engine.test_forest import FAMILIES
from withstand.engine.problem import Problem
from withstand.models.black_box import BlackBox
from withstand.perturbations.base import bind
from withstand.randomness import row_keys


def _shear(X, sizes):
    return X + sizes[:, :1] * np.nan_to_num(np.roll(X, 1, axis=1))


def _drop_out(X, sizes):
    return np.where(sizes > 0.4, np.nan, np.nan_to_num(X) + sizes)


MEASURES = {
    "l2 ball": ws.Ball([1.1, 0, 0.9]),
    "l1 ball": ws.Ball(1.5, 1),
    "a map": ws.Warp(_shear, over=ws.Box([0.4])),
    "values that come and go": ws.Warp(_drop_out, over=ws.Box([0.5, 0.5, 0.5])),
}


@pytest.fixture
def asked(monkeypatch):
    """How many points each call of a model had."""
    sizes, call = [], BlackBox._call
    monkeypatch.setattr(
        BlackBox, "_call", lambda self, method, rows: sizes.append(len(rows)) or call(self, method, rows)
    )
    return sizes


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("family", ["forest with tied votes", "forest with fractions", "xgboost"])
def test_the_counts_are_those_of_the_model_itself(family, measure, asked):
    X, y = brute_force.grid_data(3, 3, True)
    model = FAMILIES[family]().fit(X, y)
    ours = ws.error_mass(model, X[:30], y[:30], MEASURES[measure], 1500).value
    assert sum(asked) < 30 * 1500 * (0.7 if measure == "values that come and go" else 0.1)
    assert np.array_equal(ours, ws.error_mass(model.predict, X[:30], y[:30], MEASURES[measure], 1500).value)
    assert ((ours > 0) & (ours < 1)).any()


def test_a_regressor_and_categories():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"a": generator.normal(size=200), "b": generator.normal(size=200).astype(np.float32)})
    X["site"] = generator.choice(["east", "west", "north"], 200)
    y = X["a"] * X["b"] + (X["site"] == "west")
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(encoder, GradientBoostingRegressor(n_estimators=20)).fit(X, y)
    ours, theirs = (
        ws.error_mass(each, X[:20], y[:20], ws.Ball({"a": 0.5, "b": 0.5}), 600, within=0.4)
        for each in (model, model.predict)
    )
    assert ours.model.kind == "forest"
    assert np.array_equal(ours.value, theirs.value)


def test_a_ball_has_the_same_draws_by_column():
    measure, rows = bind(ws.Ball([1, 0, 2, 3]), np.array([[0, 1, np.nan, 0], [0, 0, 0, 0]]))
    arguments = rows, row_keys(0, np.arange(2)), 7, 20_001
    quick, plain = measure.draw_by_column(*arguments).transpose(0, 2, 1), measure.draw(*arguments)
    np.testing.assert_allclose(quick, plain, rtol=0, atol=1e-14)


@pytest.fixture(scope="module", params=[2, 3])
def crowded(request):
    """A forest with hundreds of thresholds in each set, and its labels on the grid of them all."""
    generator = np.random.default_rng(request.param)
    X = generator.random((800, 2)).round(3)
    y = np.where(generator.random(800) < 0.2, generator.integers(1, request.param, size=800), 0)
    model = RandomForestClassifier(24, random_state=0).fit(X, y)
    axis = np.arange(-0.25, 2001) / 2000  # a threshold lies midway between two readings
    axis = axis[(axis > 0.3) & (axis < 0.55)]
    return model, axis, model.predict(brute_force.product([axis, axis])).reshape(len(axis), -1)


def test_a_crowded_forest_equals_brute_force(crowded):
    model, axis, labels = crowded
    generator, found = np.random.default_rng(0), []
    for half in (20, 60, 120):
        centres = generator.integers(half, len(axis) - half, size=(30, 2))
        box, y = ws.Box(half / 2000), np.zeros(30, int)
        verdicts = ws.verify(model, axis[centres], y, box).verdict
        masses = ws.error_mass(model, axis[centres], y, box, alpha=1e-6)
        for row, (first, second) in enumerate(centres):
            wrong = labels[first - half : first + half + 1, second - half : second + half + 1] != 0
            weights = np.r_[0.25, np.ones(2 * half - 1), 0.75] / (2 * half)
            assert verdicts[row] == ("broken" if wrong.any() else "proved")
            assert masses.lower[row] - 1e-4 <= weights @ wrong @ weights <= masses.upper[row] + 1e-4
        found += list(verdicts)
    assert set(found) == {"proved", "broken"}


@pytest.mark.parametrize("noise", [ws.Box(0.3), ws.Ball(0.55)])
def test_hard_rows_agree_with_many_draws_and_with_their_parts(noise):
    """In six columns the search has to branch, shrink and descend. No draw may fail in a set that it proves."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(600, 6))
    y = (X[:, 0] + X[:, 1] * X[:, 2] + generator.normal(size=600) > 0).astype(int)
    model = ExtraTreesClassifier(30, random_state=0).fit(X[:500], y[:500])
    result = ws.verify(model, X[500:], y[500:], noise)
    assert set(result.verdict) == {"proved", "broken"}
    assert "unknown" in ws.verify(model, X[500:], y[500:], noise, budget=1e-5).verdict
    # A counterexample in a larger set that happens to lie in the smaller one must be found there too.
    problem = Problem.of(model, X[500:], y[500:], noise)
    larger = ws.verify(model, X[500:], y[500:], noise.scaled(1.3))
    points = problem.measure.project(problem.rows, larger.counterexamples)
    proved = result.verdict == "proved"
    assert np.array_equal(model.predict(points[proved]), y[500:][proved])
    assert not ws.error_mass(model.predict, X[500:][proved], y[500:][proved], noise, 2000).value.any()
