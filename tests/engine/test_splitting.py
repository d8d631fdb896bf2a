"""The splitting prover against a fine grid, on models that are no sum of trees."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, QuantileTransformer, StandardScaler

import withstand as ws
from withstand.engine import tripwire
from withstand.models.graph import arithmetic, trees

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(500, 2))
SCORE = X[:, 0] ** 2 + X[:, 1] + GENERATOR.normal(0, 0.5, 500)
GRID = np.array(list(itertools.product(np.linspace(-1, 1, 31), repeat=2)))


def forest():
    return ensemble.RandomForestClassifier(7, max_depth=5, random_state=0)


def booster():
    return ensemble.GradientBoostingClassifier(n_estimators=15, random_state=0)


def vote(how):
    return ensemble.VotingClassifier(
        [("a", forest()), ("b", booster()), ("c", LogisticRegression())], voting=how
    )


MODELS = {
    "polynomial": lambda: make_pipeline(PolynomialFeatures(3), StandardScaler(), LogisticRegression()),
    "pca": lambda: make_pipeline(PCA(), booster()),
    "quantiles": lambda: make_pipeline(QuantileTransformer(n_quantiles=50), forest()),
    "folds": lambda: CalibratedClassifierCV(booster(), cv=3),
    "soft": lambda: vote("soft"),
    "hard": lambda: vote("hard"),
    "calibrated vote": lambda: CalibratedClassifierCV(vote("soft"), cv=2),
}


def on_grid(function, rows, radius, norm=np.inf):
    changes = radius * GRID[np.linalg.norm(GRID, norm, axis=1) <= 1] * (1 - 1e-12)
    return function((rows[:, None] + changes).reshape(-1, 2)).reshape(len(rows), -1)


@pytest.mark.parametrize(
    ("name", "norm", "classes"), zip(MODELS, itertools.cycle([np.inf, 2, 1]), itertools.cycle([2, 3]))
)
def test_verdicts_are_those_of_a_fine_grid(name, norm, classes):
    y = np.digitize(SCORE, [0.8, 2][: classes - 1])
    model = MODELS[name]().fit(X, y)
    result = ws.verify(model, X[:80], y[:80], ws.Ball(0.3, norm))
    fails = (on_grid(model.predict, X[:80], 0.3, norm) != y[:80, None]).any(axis=1)
    assert result.model.kind == "composite" and not result.warnings
    assert not np.any(fails & (result.verdict == "proved"))
    assert np.mean(result.verdict == "unknown") <= 0.03 and np.mean(result.verdict == "proved") > 0.3


@pytest.mark.parametrize("name", ["polynomial", "folds", "quantiles"])
def test_ranges_and_safe_scales_hold_on_the_grid(name):
    model, rows = MODELS[name]().fit(X, SCORE > 0.8), X[:12]
    found, chances = (
        ws.score_range(model, rows, ws.Box(0.2)),
        on_grid(lambda X: model.predict_proba(X)[:, 1], rows, 0.2),
    )
    assert np.all((found.lower <= chances.min(axis=1)) & (chances.max(axis=1) <= found.upper))
    assert np.median((found.upper - found.lower) - np.ptp(chances, axis=1)) < 0.02
    labels = model.predict(rows)
    for row, label, scale in zip(
        rows, labels, ws.verify(model, rows, labels, ws.Box(0.2)).safe_scale, strict=True
    ):
        assert np.all(on_grid(model.predict, row[None], 0.2 * scale) == label)
        assert np.any(on_grid(model.predict, row[None], 0.2 * scale * 1.5 + 1e-3) != label)


def test_means_of_regressors_stay_within_their_tolerance():
    trees = ensemble.BaggingRegressor(n_estimators=4, max_features=1, random_state=0)
    model = ensemble.VotingRegressor([("a", trees), ("b", LinearRegression())], weights=[2, 1]).fit(X, SCORE)
    for each, kind in ((model, "composite"), (model.estimators_[0], "forest")):
        result = ws.verify(each, X[:60], SCORE[:60], ws.Box(0.02), within=2)
        fails = (np.abs(on_grid(each.predict, X[:60], 0.02) - SCORE[:60, None]) > 2).any(axis=1)
        assert result.model.kind == kind and not np.any(fails & (result.verdict == "proved"))
        assert np.mean(result.verdict == "unknown") <= 0.03 and np.mean(result.verdict == "proved") > 0.3


def test_a_users_step_on_exact_and_swapped_columns_is_run():
    frame = pd.DataFrame(
        {"x": X[:, 0], "kind": GENERATOR.choice(list("abc"), 500), "count": np.round(X[:, 1], 1)}
    )
    own = FunctionTransformer(
        lambda part: (part["count"] * part["kind"].map({"a": 1, "b": 2, "c": -1})).to_frame()
    )
    steps = make_column_transformer((StandardScaler(), ["x"]), (own, ["kind", "count"]))
    model = make_pipeline(steps, booster()).fit(frame, SCORE > 0.8)
    rules = {"x": {"radius": 0.1}, "kind": {"swaps": {"a": ["c"], "c": ["b"]}, "probability": 0.1}}
    result = ws.verify(model, frame, SCORE > 0.8, ws.Columns(rules, "exact"))
    members = (
        frame.assign(x=frame.x + change, kind=frame.kind.replace(swaps))
        for change in np.linspace(-0.1, 0.1, 21)
        for swaps in ({}, {"a": "c", "c": "b"})
    )
    fails = np.any([model.predict(each) != (SCORE > 0.8) for each in members], axis=0)
    assert result.model.kind == "composite" and "unknown" not in result.verdict
    assert not np.any(fails & (result.verdict == "proved")) and np.mean(result.verdict == "proved") > 0.3


@pytest.mark.parametrize(
    ("name", "operation", "method", "fault"),
    [
        ("polynomial", arithmetic.Products, "_remainder", lambda right: lambda *given: 0 * right(*given)),
        (
            "folds",
            trees.TreeSums,
            "bounds",
            lambda right: lambda own, box, epsilon: right(own, box._replace(upper=box.lower), epsilon),
        ),
    ],
)
def test_the_grid_catches_a_planted_fault(name, operation, method, fault, monkeypatch):
    monkeypatch.setattr(operation, method, fault(getattr(operation, method)))
    monkeypatch.setattr(tripwire, "refutes_claims", lambda *_: False)
    model = MODELS[name]().fit(X, SCORE > 0.8)
    result = ws.verify(model, X[:200], SCORE[:200] > 0.8, ws.Box(0.7))
    fails = (on_grid(model.predict, X[:200], 0.7) != (SCORE[:200, None] > 0.8)).any(axis=1)
    assert np.any(fails & (result.verdict == "proved"))
