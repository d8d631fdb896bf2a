"""The inputs on which other tools give false certificates."""

import json

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests import brute_force

STEP = np.repeat([[0.1], [0.7]], 30, axis=0), np.repeat([0, 1], 30)


def flip_point(predict, low, high):
    """The greatest double that still gets class 0, by bisection on the model itself."""
    while np.nextafter(low, high) < high:
        middle = (low + high) / 2
        low, high = (low, middle) if predict(np.array([[middle]]))[0] else (middle, high)
    return low


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        RandomForestClassifier(3, random_state=0),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
        xgb.XGBClassifier(n_estimators=3),
        lgb.LGBMClassifier(n_estimators=3, verbose=-1),
        make_pipeline(StandardScaler(), xgb.XGBClassifier(n_estimators=3)),
        make_pipeline(StandardScaler(), lgb.LGBMClassifier(n_estimators=3, verbose=-1)),
    ],
)
def test_a_box_that_ends_on_a_threshold(model):
    last = flip_point(model.fit(*STEP).predict, 0.1, 0.7)
    first = np.nextafter(last, 1)
    for x, label, bounds, verdict in [
        (0.1, 0, (None, last), "proved"),
        (0.1, 0, (None, first), "broken"),
        (0.9, 1, (first, None), "proved"),
        (0.9, 1, (last, None), "broken"),
    ]:
        assert ws.verify(model, [[x]], [label], ws.Box(1, bounds=bounds)).verdict == verdict


@pytest.mark.parametrize("last", [DecisionTreeClassifier(random_state=0), xgb.XGBClassifier(n_estimators=20)])
def test_float32_rows_through_a_scaler_are_judged_as_the_user_gives_them(last):
    generator = np.random.default_rng(0)
    readings = generator.normal(50, 30, 3000).round(1)
    X = pd.DataFrame({"reading": readings.astype("f4"), "count": generator.integers(0, 5, 3000, dtype="i1")})
    y = (readings + generator.normal(0, 30, 3000) > 50).astype(int)
    model = make_pipeline(StandardScaler(), last).fit(X[:1000], y[:1000])
    single, double = model.predict(X) == y, model.predict(X.astype(float)) == y
    result = ws.verify(model, X, y, ws.Box(0), budget=0.1)
    assert np.any(single != double)
    assert np.array_equal(result.verdict == "proved", single & double)
    assert np.array_equal(result.verdict == "broken", ~single & ~double)
    assert np.array_equal(ws.error_mass(model, X, y, ws.Box(0), draws=10).value, ~single)
    assert ws.audit(model, X, y, ws.Box(0), budget=0.1).clean.value == single.mean()


def test_types_whose_rounding_is_not_modelled_are_never_proved():
    X, y = 1_700_000_000 + np.arange(0, 20_000, 100)[:, None], np.arange(200) // 50 % 2
    assert "float32" in ws.verify(lgb.LGBMClassifier(verbose=-1).fit(X, y), X, y, ws.Box(0)).model.reason
    X = STEP[0].astype(np.float16)
    assert "half" in ws.verify(LogisticRegression().fit(*STEP), X, STEP[1], ws.Box(0)).model.reason


def test_the_intercept_counts():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = (np.arange(300) < 15).astype(int)
    model = xgb.XGBClassifier(n_estimators=3, max_depth=2).fit(X, y)
    assert np.array_equal(ws.verify(model, X, y, ws.Box(0)).verdict == "proved", model.predict(X) == y)


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(n_estimators=2),
        HistGradientBoostingClassifier(max_iter=2),
        xgb.XGBClassifier(n_estimators=2),
        lgb.LGBMClassifier(n_estimators=2, verbose=-1),
        RandomForestClassifier(2, bootstrap=False),
        DecisionTreeClassifier(),
        LogisticRegression(),
    ],
)
def test_a_score_of_exactly_zero(model):
    X, y = np.zeros((40, 1)), np.arange(40) % 2
    right = model.fit(X, y).predict(X) == y
    assert np.array_equal(ws.verify(model, X, y, ws.Box(1)).verdict, np.where(right, "proved", "broken"))
    assert np.array_equal(ws.error_mass(model, X, y, ws.Box(1), draws=100).value, ~right)


def test_a_margin_within_the_source_rounding_is_left_to_the_source():
    """In float32, 1000 + 1e-5 − 1000 is 0, so XGBoost says class 0 where exact sums say class 1."""
    model = xgb.XGBClassifier(n_estimators=3, max_depth=1, base_score=0.5, learning_rate=0.01).fit(*STEP)
    stored = json.loads(model.get_booster().save_raw("json"))
    for tree, value in zip(
        stored["learner"]["gradient_booster"]["model"]["trees"], (1e3, 1e-5, -1e3), strict=True
    ):
        tree["split_conditions"][1:] = [value, 5.0]
    model.load_model(bytearray(json.dumps(stored).encode()))
    assert model.predict([[0.1]]) == 0
    result = ws.verify(model, [[0.9], [0.1], [0.1]], [1, 1, 0], ws.Box(0.3))
    assert result.model.kind == "forest"
    assert list(result.verdict) == ["broken", "broken", "proved"]
    masses = ws.error_mass(model, [[0.7], [0.1]], [1, 1], ws.Box(0.3))
    assert masses.lower[0] < 0.5 < masses.upper[0]
    assert masses.value[1] == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_native_boosters_equal_their_wrappers(classes):
    X, y = brute_force.grid_data(1, classes)
    first, second = xgb.XGBClassifier(n_estimators=5).fit(X, y), lgb.LGBMClassifier(verbose=-1).fit(X, y)
    for wrapper, booster in ((first, first.get_booster()), (second, second.booster_)):
        expected, found = (ws.verify(model, X, y, ws.Box(0.5)) for model in (wrapper, booster))
        assert found.model.kind == "forest"
        assert np.array_equal(found.verdict, expected.verdict)
        assert set(y[found.verdict == "proved"]) == set(range(classes))


def test_a_categorical_column_gets_no_noise():
    X = pd.DataFrame({"site": pd.Categorical([1, 2, 3]), "size": [1.0, 2.0, 3.0]})
    assert ws.Gaussian(5).sample(X)["site"].equals(X["site"])
    with pytest.raises(ws.InputError, match="'site' holds categories"):
        ws.Gaussian({"site": 1}).sample(X)


def test_minus_one_is_a_label_like_any_other():
    model = DecisionTreeClassifier().fit(STEP[0], 2 * STEP[1] - 1)
    assert list(ws.verify(model, [[0.1], [0.7], [0.1]], [-1, 1, 1], ws.Box(0.1)).verdict) == [
        "proved"
    ] * 2 + ["broken"]


def test_no_error_in_many_draws_proves_nothing():
    X, y = np.full((1, 30), 0.9), np.array([True])
    model = LogisticRegression().fit([np.ones(30), -np.ones(30)], [True, False])
    assert ws.error_mass(model.predict, X, y, ws.Box(1)).value == 0
    assert ws.verify(model, X, y, ws.Box(1)).verdict == "broken"
    assert ws.verify(model.predict, X + 1, y, ws.Box(1)).verdict == "unknown"


def test_too_few_draws_are_refused_before_the_audit():
    with pytest.raises(ws.InputError, match=r"10 draws a row can never .* at least 907"):
        ws.audit(lambda X: X[:, 0] > 0, [[1.0]], [True], ws.Box(0.1), draws=10)
