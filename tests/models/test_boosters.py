"""Native categories and the less usual boosters, against each library's own predictions on every point of a set."""

import itertools

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import withstand as ws
from tests import brute_force
from withstand.models.importers import as_classifier

pytestmark = pytest.mark.filterwarnings("ignore:(No row has|The swaps name|The model reads 0)")

LIGHT = {
    "n_estimators": 8,
    "min_data_per_group": 3,
    "cat_smooth": 1,
    "min_child_samples": 3,
    "verbose": -1,
    "n_jobs": 1,
}
EXTREME = {"n_estimators": 8, "max_depth": 4, "enable_categorical": True}
LEVELS = [f"l{number}" for number in np.random.default_rng(0).permutation(40)]  # more than one word of bits


def table(classes=2, rows=800):
    generator = np.random.default_rng(1)
    codes, size = generator.integers(-1, len(LEVELS), rows), generator.integers(0, 3, rows)
    x = generator.integers(-4, 5, rows).astype(float)
    score = generator.normal(size=len(LEVELS) + 1)[codes] * 2 + x / 2 + (size == 1)
    frame = pd.DataFrame(
        {"x": x, "c": pd.Categorical.from_codes(codes, LEVELS), "size": pd.Categorical(10 * size + 10)}
    )
    return frame, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def swapping(column, swaps, others=None):
    return ws.Columns({column: {"swaps": swaps, "probability": 0.1}} | (others or {}), "exact")


def assert_exact(model, X, y, column, swaps, number="x", rows=40):
    """Verdicts equal brute force. Trained on whole numbers, the trees cut at halves or at whole numbers."""
    X, y = X[:rows], y[:rows]
    result = ws.verify(model, X, y, swapping(column, swaps, {number: {"radius": 0.75}}))
    assert result.model.kind == "forest", result.model.reason
    frame, broken = pd.DataFrame(X), np.zeros(rows, bool)
    if isinstance(frame[column].dtype, pd.CategoricalDtype):
        new = {each for targets in swaps.values() for each in targets} - {*frame[column].cat.categories, None}
        frame[column] = frame[column].cat.add_categories(sorted(new))
    for step, turn in itertools.product((-0.75, -0.25, 0.25, 0.75), range(3)):
        moved = frame.copy()
        moved[number] += step
        for source, targets in swaps.items():
            moved.loc[frame[column] == source, column] = [source, *targets, source][turn]
        broken |= as_classifier(model).predict(moved if hasattr(X, "columns") else moved.values) != y
    assert 0 < broken.sum() < rows
    assert np.array_equal(result.verdict, np.where(broken, "broken", "proved"))


def neighbours(*others):
    return {level: [LEVELS[index - 1], *others] for index, level in enumerate(LEVELS)}


def native():
    return [
        lgb.LGBMClassifier(**LIGHT),
        xgb.XGBClassifier(**EXTREME),
        HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
    ]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", native(), ids=lambda model: type(model).__name__)
def test_pandas_categories_with_swaps_to_missing(model, classes):
    X, y = table(classes)
    model.fit(X, y)
    X["c"] = X["c"].cat.reorder_categories(sorted(LEVELS))  # each library recodes by value
    assert_exact(model, X, y, "c", neighbours(None))


@pytest.mark.parametrize("model", native()[::2], ids=lambda model: type(model).__name__)
def test_a_swap_to_an_unseen_level(model):
    X, y = table()
    with pytest.warns(UserWarning, match="never saw"):
        assert_exact(model.fit(X, y), X, y, "c", neighbours("new"))


def test_xgboost_refuses_an_unseen_level_itself():
    X, y = table()
    model = xgb.XGBClassifier(**EXTREME).fit(X, y)
    with pytest.raises(ws.InputError, match="category not in the training set"):
        ws.verify(model, X[:9], y[:9], swapping("c", neighbours("new")))


@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBClassifier(**EXTREME, missing=0),
        xgb.XGBClassifier(**EXTREME, booster="dart", rate_drop=0.4),
        lgb.LGBMClassifier(**LIGHT, zero_as_missing=True),
    ],
)
def test_categories_beside_other_settings(model):
    X, y = table()
    X["x"] += 10
    model.fit(X, y)
    X["c"] = X["c"].cat.reorder_categories(LEVELS[::-1])  # XGBoost's marker meets the frame's own codes
    assert_exact(model, X, y, "c", neighbours(None), rows=120)


def test_an_ordered_categorical_is_a_number_to_lightgbm():
    X, y = table()
    X["size"] = X["size"].cat.as_ordered()
    assert_exact(lgb.LGBMClassifier(**LIGHT).fit(X, y), X, y, "size", {10: [20, 30], 30: [20]})


def test_xgboost_with_accents_and_with_polars():
    X, y = table()
    accented = X.assign(c=X["c"].cat.rename_categories(lambda level: f"é{level}"))
    swaps = {f"é{source}": [f"é{target}"] for source, (target,) in neighbours().items()}
    assert_exact(xgb.XGBClassifier(**EXTREME).fit(accented, y), accented, y, "c", swaps)
    frame = pl.DataFrame({"x": X["x"], "c": pl.Series(X["c"].fillna("l0").tolist(), dtype=pl.Enum(LEVELS))})
    assert brute_force.view(xgb.XGBClassifier(**EXTREME).fit(frame, y), frame).kind == "forest"


def coded():
    X, y = table()
    codes = np.column_stack([X["x"], X["c"].cat.codes.replace(-1, np.nan)])
    return (
        codes,
        y,
        [
            lgb.LGBMClassifier(**LIGHT).fit(codes, y, categorical_feature=[1]),
            lgb.LGBMClassifier(**LIGHT, zero_as_missing=True).fit(codes, y, categorical_feature=[1]),
            xgb.XGBClassifier(**EXTREME, feature_types=["q", "c"]).fit(codes, y),
            xgb.XGBClassifier(**EXTREME, feature_types=["q", "c"], missing=3).fit(codes, y),
        ],
    )


def test_codes_are_read_as_each_library_reads_them():
    """Also between whole numbers, below zero and beyond the last."""
    X, _, models = coded()
    X[0, 0] = np.nan
    whole = np.arange(-2.0, 70)
    codes = [*whole, *whole + 0.5, *np.nextafter(whole, -9), *whole - 1e-7, *whole - 1e-5, 1e12, np.nan]
    points = brute_force.product([[-3.0, 0.0, 1.0, np.nan], codes])
    for model in models:
        forest = brute_force.view(model, X)
        raw = {"raw_score": True} if isinstance(model, lgb.LGBMClassifier) else {"output_margin": True}
        assert forest.ensemble.scores(points)[:, 1] == pytest.approx(model.predict(points, **raw), abs=1e-5)


def test_integer_codes_with_swaps():
    X, y, models = coded()
    swaps = {code: [(code + 7) % 40, 99] for code in range(40)}
    for model in (
        models[0],
        models[2],
        HistGradientBoostingClassifier(max_iter=8, categorical_features=[1]).fit(X, y),
    ):
        assert_exact(model, X, y, 1, swaps, number=0)


def test_behind_pipelines():
    X, y = table()
    scaled = make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough")
    for model in native():
        pipeline = make_pipeline(clone(scaled).set_output(transform="pandas"), model)
        assert_exact(pipeline.fit(X, y), X, y, "c", neighbours(None))
    X["c"] = X["c"].astype(object).fillna("none")
    encoded = make_column_transformer((OrdinalEncoder(), ["c"]), (StandardScaler(), ["x"]))
    pipeline = make_pipeline(encoded, lgb.LGBMClassifier(**LIGHT))
    assert_exact(pipeline.fit(X, y, lgbmclassifier__categorical_feature=[0]), X, y, "c", neighbours())


def test_saved_boosters(tmp_path):
    X, y = table()
    lgb.LGBMClassifier(**LIGHT).fit(X, y).booster_.save_model(tmp_path / "model.txt")
    xgb.XGBClassifier(**EXTREME).fit(X, y).get_booster().save_model(tmp_path / "model.ubj")
    for name in ("model.txt", "model.ubj"):
        assert_exact(ws.load(tmp_path / name), X, y, "c", neighbours(None))


@pytest.mark.parametrize(
    "model",
    [lgb.LGBMRegressor(**LIGHT), xgb.XGBRegressor(**EXTREME), HistGradientBoostingRegressor(max_iter=8)],
)
def test_regressors(model):
    X, y = table(5)
    own = model.fit(X, y).predict(X[:60])
    swapped = X[:60].assign(c=X["c"][:60].cat.rename_categories(np.roll(LEVELS, 1)))
    result = ws.verify(model, X[:60], None, swapping("c", neighbours()), within=0.5)
    assert result.model.kind == "forest"
    assert np.array_equal(result.verdict == "proved", np.abs(model.predict(swapped) - own) <= 0.5)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (xgb.XGBClassifier(n_estimators=9, booster="dart", rate_drop=0.5), 2),
        (xgb.XGBClassifier(n_estimators=9, booster="dart", rate_drop=0.5, normalize_type="forest"), 3),
        (xgb.XGBClassifier(n_estimators=9, objective="binary:logitraw"), 2),
        (xgb.XGBClassifier(n_estimators=9, objective="binary:hinge"), 2),
        (xgb.XGBClassifier(n_estimators=9, multi_strategy="multi_output_tree"), 3),
        (xgb.XGBClassifier(n_estimators=9, booster="gblinear"), 2),
        (xgb.XGBClassifier(n_estimators=9, booster="gblinear", missing=0), 3),
        (lgb.LGBMClassifier(objective="multiclassova", sigmoid=0.5, verbose=-1, n_jobs=1), 3),
    ],
)
def test_the_other_boosters(model, classes):
    X, y = brute_force.grid_data(3, classes, missing=model.get_params().get("missing") != 0)
    model.fit(X, y, sample_weight=1 + y)  # so that the intercepts differ
    steps = brute_force.product([[-0.75, -0.25, 0, 0.25, 0.75]] * 3)
    for each in (model, model.get_booster() if hasattr(model, "get_booster") else model.booster_):
        result = ws.verify(each, X[:60], y[:60], ws.Box(0.75))
        exact = (X[:60, None] == 0) & (getattr(each, "missing", None) == 0)
        labels = as_classifier(each).predict((X[:60, None] + steps * ~exact).reshape(-1, 3)).reshape(60, -1)
        assert result.model.kind != "black box", result.model.reason
        assert np.array_equal(
            result.verdict, np.where((labels == y[:60, None]).all(axis=1), "proved", "broken")
        )


def test_rounds_that_differ_on_whether_zero_is_missing():
    X, y = brute_force.grid_data(3, missing=True)
    first = lgb.LGBMClassifier(**LIGHT).fit(X, y)
    model = lgb.LGBMClassifier(**LIGHT, zero_as_missing=True).fit(X, y, init_model=first)
    for given in (X, sparse.csr_matrix(X)):
        forest = brute_force.view(model, given)
        scores = forest.ensemble.scores(forest.schema.encode(given))[:, 1]
        assert scores == pytest.approx(model.predict(given, raw_score=True))


def test_sigmoids_that_saturate_are_not_trusted():
    """Scores of 40 and 50 both give a probability of 1, and then the first class wins."""
    X, y = brute_force.grid_data(3, 3)
    booster = lgb.train({"objective": "multiclassova", "num_class": 3, "verbose": -1}, lgb.Dataset(X, y), 1)
    for tree, value in enumerate((40, 50)):
        booster.set_leaf_output(tree, 0, value)
    assert "may round to the same" in brute_force.view(booster, X).reason


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_categorical_in_place_of_numbers_is_not_taken_for_its_values():
    X, y = table()
    numbers = X[["x", "size"]].astype(float)
    codes = {"feature_types": ["c", "q"], "enable_categorical": True}
    for model in (
        lgb.LGBMClassifier(**LIGHT).fit(numbers.to_numpy(), y),
        lgb.LGBMClassifier(**LIGHT).fit(numbers.to_numpy(), y, categorical_feature=[1]),
        xgb.XGBClassifier(n_estimators=3).fit(numbers, y),
        xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(numbers, y), 3),
        xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(numbers.abs(), y, **codes), 3),
    ):
        assert "by its codes" in brute_force.view(model, X[["x", "size"]]).reason
    refusing = lgb.LGBMClassifier(**LIGHT).fit(numbers, y)  # and so it is given floats
    assert brute_force.view(refusing, X[["x", "size"]]).kind == "forest"


def test_lightgbm_takes_truth_values_for_the_categories_0_and_1():
    X, y = table()
    flag = (X["size"] == 20).astype(int)
    model = lgb.LGBMClassifier(**LIGHT).fit(X.assign(size=pd.Categorical(flag)), y)
    assert brute_force.view(model, X.assign(size=pd.Categorical(flag > 0))).kind == "forest"
