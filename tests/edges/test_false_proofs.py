"""Ways in which the inputs, the set or the model that is examined could differ from the user's own."""

import itertools
import os
import subprocess
import sys
from decimal import Decimal

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

TENTHS = ws.Columns({}, default={"radius": 0.1, "step": 0.1})
EPOCH = 1_700_000_000  # where float32 has steps of 128


def lightgbm():
    return lgb.LGBMClassifier(n_estimators=6, num_leaves=5, learning_rate=0.5, verbose=-1, n_jobs=1)


def xgboost():
    return xgb.XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1)


def settled(breakable):
    assert 0 < np.sum(breakable) < len(breakable)
    return np.where(breakable, "broken", "proved").tolist()


@pytest.mark.parametrize(
    "weights",
    [
        pd.Series([Decimal("7.25"), Decimal("2.50")], dtype=pd.ArrowDtype(pa.decimal128(6, 2))),
        pd.Series([Decimal("7.25"), 2]),
        pd.Series([Decimal("7.25"), 2.5]),
        pd.Series(["7", "2"]),
        pd.Series(["7.25", "2.5"]),
    ],
    ids=["arrow decimal", "decimal and int", "decimal and float", "whole text", "text"],
)
def test_what_the_model_reads_as_a_number_gets_noise(weights):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"weight": [7.0, 8.0]}), [0, 1])
    X = weights.to_frame("weight")
    assert ws.verify(model, X, [0, 0], ws.Box(1.0)).verdict.tolist() == ["broken", "proved"]
    mass = ws.error_mass(model, X, [0, 0], ws.Box(1.0))
    assert mass.value == pytest.approx([(float(weights[0]) + 1 - 7.5) / 2, 0], abs=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "make",
    [
        xgboost,
        lightgbm,
        lambda: HistGradientBoostingClassifier(max_iter=6, max_depth=3),
        lambda: RandomForestClassifier(5, max_depth=4, random_state=0),
        lambda: make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()),
    ],
    ids=["xgboost", "lightgbm", "histogram", "forest", "one-hot"],
)
def test_a_step_lands_on_the_next_reading(make, dtype):
    ticks = np.random.default_rng(1).integers(-8, 9, (500, 2))
    model = make().fit((ticks / 10).astype(dtype), (ticks.sum(axis=1) > 0) * 1)
    y = model.predict((ticks / 10).astype(dtype))
    moves = itertools.product([-1, 0, 1], repeat=2)
    wrong = np.array([model.predict(((ticks + move) / 10).astype(dtype)) != y for move in moves])
    assert ws.verify(model, (ticks / 10).astype(dtype), y, TENTHS).verdict.tolist() == settled(wrong.any(0))


def test_a_relative_reach_keeps_its_last_step_in_float32():
    model = DecisionTreeClassifier().fit(np.float32([[-0.01], [0]]), [0, 1])
    rule = ws.Columns({0: {"radius": 0.015, "relative": 0.25, "step": 0.01}})
    assert ws.verify(model, np.float32([[-0.02]]), [0], rule).verdict.tolist() == ["broken"]


@pytest.mark.parametrize(("reading", "step"), [("1.7000003e9", "25"), ("-1.14e20", "3e19")])
def test_steps_from_a_large_reading_start_at_its_shortest_spelling(reading, step):
    rule = ws.Columns({0: {"radius": 2 * float(step), "step": float(step)}})
    expected = {np.float32(float(Decimal(reading) + count * Decimal(step))) for count in range(-2, 3)}
    assert set(rule.sample(np.full((200, 1), np.float32(reading))).ravel()) == expected


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        ([4.0, 5.0, np.nan], []),
        (["hot", "cold", np.nan], [SimpleImputer(strategy="constant"), OneHotEncoder()]),
    ],
    ids=["numbers", "text"],
)
def test_a_swap_to_missing_is_made(values, steps):
    X = pd.DataFrame({"mode": values})
    model = make_pipeline(*steps, DecisionTreeClassifier()).fit(X, [0, 0, 1])
    rule = ws.Columns({"mode": {"swaps": {values[0]: [np.nan]}, "probability": 0.3}})
    audit = ws.audit(model, X[:2], [0, 0], rule)
    assert audit.rows.verdict.tolist() == ["broken", "proved"]
    assert audit.rows.error_mass.tolist() == pytest.approx([0.3, 0])
    assert audit.counterexamples["mode"].isna().tolist() == [True, False]


def test_a_category_among_its_own_targets_takes_its_share():
    X = pd.DataFrame({"mode": ["hot", "cold"]})
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, [0, 1])
    rule = ws.Columns({"mode": {"swaps": {"hot": ["hot", "cold"], "cold": ["hot"]}, "probability": 0.1}})
    mass = ws.error_mass(model, X, [0, 1], rule)
    assert mass.exact.all()
    assert mass.value == pytest.approx([0.05, 0.1])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("step", "dtype"),
    [
        (VarianceThreshold(), "int64"),
        (make_column_transformer(("passthrough", ["clock", "shift"])), "int64"),
        (make_column_transformer((StandardScaler(), ["shift"]), remainder="passthrough"), "Int64"),
    ],
)
def test_lightgbm_rounding_large_integers_gives_no_false_proof(step, dtype):
    train = pd.DataFrame({"clock": EPOCH + 256 * (np.arange(200) // 5 - 20), "shift": np.arange(200) % 3})
    model = make_pipeline(step, lightgbm()).fit(train.astype(dtype), train.clock > EPOCH)
    X = pd.DataFrame({"clock": EPOCH + np.arange(0, 260, 2), "shift": 1}).astype(dtype)
    y = model.predict(X)
    breakable = np.any([model.predict(X.assign(clock=X.clock + k)) != y for k in range(-4, 5)], axis=0)
    result = ws.verify(model, X, y, ws.Columns({"clock": {"radius": 4, "step": 1}}, default="exact"))
    assert breakable.any()
    assert (result.verdict == "broken").tolist() == breakable.tolist()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lightgbm_behind_an_array_of_objects_is_imported():
    X = pd.DataFrame({"mode": ["hot", "cold"] * 50, "x": np.arange(100.0), "on": np.arange(100) % 3 == 0})
    steps = make_column_transformer((OneHotEncoder(), ["mode"]), remainder="passthrough")
    model = make_pipeline(steps, lightgbm()).fit(X, X.x >= 50)
    y = model.predict(X)
    breakable = np.any([model.predict(X.assign(x=X.x + change)) != y for change in (-2, 2)], axis=0)
    assert ws.verify(model, X, y, ws.Box(2)).verdict.tolist() == settled(breakable)


@pytest.mark.parametrize("change", [0.1, -0.1, 0.2, -0.3, 0.6])
def test_a_finite_family_maps_float32_as_the_user_would(change):
    X = np.float32(np.random.default_rng(2).integers(0, 30, (400, 2)) / 10)
    model = xgboost().fit(X, X[:, 0] > X[:, 1] / 2 + 0.75)
    y = model.predict(X)
    result = ws.verify(model, X, y, ws.Finite([lambda X: X + np.float32([change, 0])]))
    assert result.verdict.tolist() == settled(model.predict(X + np.float32([change, 0])) != y)


def test_a_finite_family_overflows_as_the_user_would():
    images = np.uint8([[251, 252], [150, 151]])
    result = ws.verify(lambda X: X[:, 0] > 99, images, [True, True], ws.Finite([lambda X: X + 8]))
    assert result.verdict.tolist() == ["broken", "proved"]


def test_a_threshold_beyond_1e30_is_carried_back_through_a_scaler():
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit([[4e31], [6e31]], [0, 1])
    arguments = model, [[4.8e31], [4e31]], [0, 0], ws.Box(4e30)
    result = ws.verify(*arguments)
    assert result.verdict.tolist() == ["broken", "proved"]
    assert result.safe_scale == pytest.approx([0.5, 2.5], rel=2e-3)
    assert ws.error_mass(*arguments).value == pytest.approx([0.25, 0], abs=1e-6)


class Stretched(ws.MetricBall):
    stretch = 1.0

    def sample_ball(self, X, radius, rng):
        return X + rng.uniform(-radius, radius, X.shape) * self.stretch

    def log_volume_ratio(self, outer, inner):
        return np.log(outer / inner)


def test_a_metric_with_another_setting_is_another_space():
    smoothed, wide = ws.SmoothedClassifier(lambda X: X[:, 0] > 0, Stretched(0.2), votes=32), Stretched(0.2)
    wide.stretch = 40.0
    assert ws.verify(smoothed, [[2.0]], [True], Stretched(0.2), budget=0.05).verdict.tolist() == ["certified"]
    assert ws.verify(smoothed, [[2.0]], [True], wide, budget=0.05).verdict[0] in ("broken", "unknown")


def test_a_probability_without_a_gradient_is_not_cut_at_zero():
    torch = pytest.importorskip("torch")

    class Chance(torch.nn.Module):
        def forward(self, x):
            return torch.sigmoid(3 * x).detach()

    X = [[0.1], [-2.0]]
    mass = ws.error_mass(Chance(), X, [1, 0], ws.Box(1.0))
    assert np.all((mass.lower <= [0.45, 0]) & (mass.upper >= [0.45, 0]) & (mass.upper - mass.lower < 0.04))
    certificate = ws.SmoothedClassifier(Chance(), ws.Box(0.5)).certify(X)
    assert certificate.label.tolist() == [1, 0]
    assert certificate.verdict.tolist() == ["unknown", "proved"]


def test_a_model_smoothed_over_one_hamming_ball_is_examined_under_another():
    X = pd.DataFrame(itertools.product("xyz", "pq"), columns=["first", "second"])
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, X["first"] == "x")
    smoothed = ws.SmoothedClassifier(model, ws.Hamming(1, {"first": [*"xyz"], "second": [*"pq"]}))
    y, other = smoothed.predict(X), ws.Hamming(1, {"second": [*"pq"]})
    assert not np.any(ws.verify(smoothed, X, y, other, budget=0.05).verdict[2:] == "broken")
    assert np.all(ws.verify(smoothed, X, ~y, other, budget=0.05).verdict == "broken")
    assert np.all(ws.verify(model, X, X["first"] == "x", other).verdict == "proved")


def test_hamming_codes_are_read_in_float32():
    ball = ws.Hamming(1, {0: [0.3, 0.7]})
    mass = ws.error_mass(lambda X: X[:, 0] < 0.5, np.float32([[0.3]]), [True], ball)
    assert mass.lower[0] < 0.5 < mass.upper[0] < 0.55


def test_rows_that_are_wrong_as_they_are_are_broken():
    ball = ws.Hamming(1, {column: [0, 1] for column in range(500)})
    assert np.all(
        ws.verify(lambda X: X.any(axis=1), np.zeros((12, 500)), [True] * 12, ball).verdict == "broken"
    )


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"x": [0.0, 3.0]}).astype("Sparse[float64]"),
        pl.DataFrame({"x": pl.Series([0, 3], dtype=pl.Int128)}),
    ],
    ids=["pandas sparse", "polars Int128"],
)
def test_rare_column_types_are_answered(X):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0.0, 1.0]}), [0, 1])
    assert ws.verify(model, X, [0, 1], ws.Box(1.0)).verdict.tolist() == ["broken", "proved"]


@pytest.mark.filterwarnings("ignore:The perturbation changes no column")
def test_none_may_be_the_most_frequent_category():
    X = pd.DataFrame({"mode": pd.Series([None, "hot", None], dtype=object)})
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(), DecisionTreeClassifier())
    result = ws.verify(model.fit(X, [0, 1, 0]), X, [0, 1, 1], ws.Box(1.0))
    assert result.verdict.tolist() == ["proved", "proved", "broken"]


def test_rows_are_verified_without_the_compiler():
    script = (
        "import withstand as ws; from sklearn.tree import DecisionTreeClassifier as Tree; "
        "print(*ws.verify(Tree().fit([[0], [1]], [0, 1]), [[0.4], [3]], [0, 1], ws.Box(0.2)).verdict)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert run.stdout == "broken proved\n", run.stderr
