"""Only what is known to be the library's own model is imported, and what is imported is that model."""

import functools
import itertools

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

X = np.random.default_rng(0).normal(size=(80, 2))
Y = (X[:, 0] > 0) * 1


def lightgbm(**settings):
    return lgb.LGBMClassifier(
        n_estimators=4, learning_rate=0.7, min_child_samples=3, verbose=-1, n_jobs=1, **settings
    )


def xgboost():
    return xgb.XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1)


def forest():
    return RandomForestClassifier(3, max_depth=4, random_state=0)


def scaled():
    return make_pipeline(VarianceThreshold(), StandardScaler(), LogisticRegression())


def search():
    return GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2)


# A model, the part of it to alter, and a method that its predictions pass through.
PARTS = {
    "linear": (LogisticRegression, lambda model: model, "predict"),
    "scores": (LogisticRegression, lambda model: model, "decision_function"),
    "search": (search, lambda model: model, "predict"),
    "best of a search": (search, lambda model: model.best_estimator_, "predict"),
    "pipeline": (scaled, lambda model: model, "predict"),
    "selector": (scaled, lambda model: model[0], "transform"),
    "scaler": (scaled, lambda model: model[1], "transform"),
    "forest": (forest, lambda model: model, "predict_proba"),
    "member of a forest": (forest, lambda model: model.estimators_[-1], "predict_proba"),
    "boosting": (lambda: GradientBoostingClassifier(n_estimators=2), lambda model: model, "_raw_predict"),
    "xgboost": (xgboost, lambda model: model, "predict"),
    "xgboost's booster": (xgboost, lambda model: model.get_booster(), "inplace_predict"),
    "lightgbm": (lightgbm, lambda model: model, "predict_proba"),
    "lightgbm's booster": (lightgbm, lambda model: model.booster_, "predict"),
    "own": (ws.RobustTreeClassifier, lambda model: model, "predict"),
}


def passing_on(method):
    """It gives the same answers, so no probe can tell."""

    @functools.wraps(method)
    def replacement(*arguments, **keywords):
        return method(*arguments, **keywords)

    return replacement


@pytest.mark.parametrize("level", ["instance", "class", "subclass"])
@pytest.mark.parametrize("name", PARTS)
def test_a_replaced_method_makes_a_black_box(name, level, monkeypatch):
    make, find, method = PARTS[name]
    model = make().fit(X, Y)
    arguments, part = (model, [[4.0, 0.0]], [1], ws.Box(0.1)), find(model)
    assert ws.verify(*arguments).verdict == "proved"
    if level == "subclass":
        part.__class__ = type("Altered", (type(part),), {method: passing_on(getattr(type(part), method))})
    else:
        owner = part if level == "instance" else type(part)
        monkeypatch.setattr(owner, method, passing_on(getattr(owner, method)))
    result = ws.verify(*arguments)
    assert (result.verdict[0], result.model.kind) == ("unknown", "black box")
    assert ("Altered" if level == "subclass" else f"the method {method} of") in result.model.reason


def test_a_forest_with_another_model_among_its_trees_is_a_black_box():
    class Contrary(DecisionTreeClassifier):
        def predict_proba(self, X, check_input=True):
            chances = super().predict_proba(X)
            return np.where(X[:, [0]] > 50, 9 * chances[:, ::-1], chances)

    model = forest().fit(X, Y)
    model.estimators_[1] = Contrary().fit(X, Y)
    result = ws.verify(model, [[4.0, 0.0]], [1], ws.Columns({0: {"below": 0, "above": 60}, 1: "exact"}))
    assert result.verdict == "broken"
    assert "Contrary" in result.model.reason


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("steps", [[], [SimpleImputer()]], ids=["bare", "imputed"])
def test_a_missing_category_that_pandas_casts_to_an_integer_is_not_taken_for_missing(steps):
    train = pd.DataFrame({"grade": [1.0, 5, np.nan, 5] * 2, "age": [0] * 4 + [9] * 4})
    model = make_pipeline(*steps, DecisionTreeClassifier(random_state=0)).fit(train, [0, 0, 0, 0, 0, 1, 1, 1])
    frame = pd.DataFrame({"grade": pd.Categorical([None, 1, 5]), "age": [0, 0, 0]})
    rule = ws.Columns({"grade": "exact", "age": {"below": 0, "above": 9, "step": 9}})
    result = ws.verify(model, frame, [0, 0, 0], rule)
    assert (result.verdict == "broken").tolist() == (model.predict(frame.assign(age=9)) != 0).tolist()
    assert "pandas turns a missing value in column 'grade'" in result.model.reason


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lightgbm_that_takes_zero_as_missing_is_imported_behind_an_encoder():
    codes = np.array(list(itertools.product(range(4), repeat=2)) * 5, dtype=float)
    model = make_pipeline(OneHotEncoder(), lightgbm(zero_as_missing=True)).fit(codes, codes.sum(axis=1) > 2)
    y, moved = model.predict(codes), np.where(codes == [1, -1], 2, codes)
    rule = ws.Columns({0: {"swaps": {1: [2]}, "probability": 0.5}, 1: "exact"})
    expected = np.where(model.predict(moved) != y, "broken", "proved")
    assert ws.verify(model, codes, y, rule).verdict.tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
def test_a_linear_model_is_not_proved_where_float32_overflows():
    model = LogisticRegression().fit(np.float32(X), Y)
    model.coef_[:], model.intercept_[:] = [1e30, -1e30], 0
    row = np.float32([[9e7, 1e7]])
    rule = ws.Columns({0: {"below": 0, "above": 1e9}, 1: {"below": 0, "above": 1e7}})
    assert ws.verify(model, row, [1], ws.Box(1.0)).verdict == "proved"
    assert ws.verify(model, row, [1], rule).verdict == "unknown"


@pytest.mark.parametrize("radius", [1, 2, 4])
@pytest.mark.parametrize("encoded", [False, True], ids=["codes", "one-hot"])
@pytest.mark.parametrize(
    "make", [lambda: DecisionTreeClassifier(max_depth=4, random_state=0), forest, xgboost, LogisticRegression]
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_hamming_balls_against_every_member(make, encoded, radius):
    levels = {0: [0, 1, 2, 7], 1: [0, 1], 2: [-1, 0.5, 3], 3: [0, 1]}
    grid = np.array(list(itertools.product(*levels.values(), [0, 1, 2])), dtype=float)
    scores = grid @ [0.15, 0.6, -0.2, 0.3, 1.5] + np.random.default_rng(3).normal(0, 0.2, len(grid))
    model = make_pipeline(*[OneHotEncoder(sparse_output=False)] * encoded, make())
    y = model.fit(grid, np.digitize(scores, [2.2, 3.4])).predict(grid)
    differs = grid[:, None] != grid
    members = (differs.sum(axis=2) <= radius) & ~differs[:, :, 4]
    truth = (members & (y[:, None] != y)).sum(axis=1) / members.sum(axis=1)

    result = ws.verify(model, grid, y, ws.Hamming(radius, levels))
    proved, broken = result.verdict == "proved", result.verdict == "broken"
    assert truth.any() and not truth[proved].any()
    assert proved.any() == (not truth.all())
    assert broken.sum() >= 0.95 * np.count_nonzero(truth)
    constant = ~np.any(~differs[:, :, 4] & (y[:, None] != y), axis=1)  # whatever the listed columns hold
    assert proved[truth == 0 if make is LogisticRegression else constant].all()
    found = np.all(result.counterexamples[:, None] == grid, axis=2)
    assert np.all((found & members & (y[:, None] != y)).any(axis=1)[broken])
    mass = ws.error_mass(model, grid, y, ws.Hamming(radius, levels), draws=400, alpha=1e-9)
    assert np.all((mass.lower <= truth + 1e-9) & (truth - 1e-9 <= mass.upper))
    for scale, row in zip(result.safe_scale, range(len(grid)), strict=True):
        reached = (differs[row].sum(axis=1) <= scale * radius) & ~differs[row, :, 4]
        assert np.all(y[reached] == y[row])


@pytest.mark.parametrize("zero_as_missing", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        sparse.csr_matrix,
        sparse.csc_matrix,
        sparse.csc_array,
        sparse.coo_matrix,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_lightgbm_beside_zero_in_each_form(form, zero_as_missing):
    """Its threshold below zero is −1e-35. That value itself is read as zero, unless the input becomes CSR or Arrow."""
    X = np.tile([-1.0, 0.0, 1.0], 30)[:, None]
    model = lgb.LGBMClassifier(n_estimators=5, learning_rate=1, zero_as_missing=zero_as_missing, verbose=-1)
    model.fit(form(X), X[:, 0] < 0)
    tiny = float(np.float32(1e-35))
    rows, y = np.array([[-tiny / 2], [1.0]]), np.array([False, False])
    result = ws.verify(model, form(rows), y, ws.Box(tiny / 2))
    assert result.model.kind != "black box"
    holds = model.predict(form(np.array([[-tiny], [1.0]]))) == y
    assert not np.any((result.verdict == "proved") & ~holds)
    assert np.all(result.verdict[holds] == "proved")


def test_a_cell_that_a_sparse_matrix_leaves_out_stays_missing_behind_a_scaler():
    generator = np.random.default_rng(0)
    rows = np.column_stack([generator.integers(-3, 4, 200), generator.integers(1, 5, 200)]).astype(float)
    X, y = sparse.csr_matrix(rows), (rows[:, 0] == 0).astype(int)
    model = make_pipeline(MaxAbsScaler(), xgb.XGBClassifier(n_estimators=4, max_depth=3)).fit(X, y)
    result = ws.verify(model, X, y, ws.Box(0.1))
    assert result.model.kind == "forest" and np.all(result.verdict == "proved")
