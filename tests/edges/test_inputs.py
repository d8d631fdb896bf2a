"""The model's own statement of its inputs decides what gets noise, and the user's types are kept throughout."""

from decimal import Decimal

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.audits.stream import audit_chunks

SIZES = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
LIGHTGBM = {"n_estimators": 4, "learning_rate": 0.8, "min_child_samples": 1, "verbose": -1, "n_jobs": 1}


def encoding(columns, model):
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, columns), remainder="passthrough"), model)


def mixed():
    """Only `load` and `size` matter."""
    X = pd.DataFrame(
        {
            "load": np.float32([0.4, 3, 0.4, -3, 3, -3]),
            "size": pd.Series(["large", "small", "small", "medium", "large", "small"], dtype=SIZES),
            "count": pd.array([1, 2, 3, 4, 5, 6], dtype="Int16"),
        }
    )
    return X.set_axis(pd.Index([*"fedcba"], name="part")), np.array([1, 1, 1, 0, 1, 0])


@pytest.mark.filterwarnings("ignore:The model reads 0")
@pytest.mark.parametrize(
    ("model", "marker"),
    [
        (xgb.XGBClassifier(n_estimators=4, missing=-99, n_jobs=1), -99),
        (lgb.LGBMClassifier(zero_as_missing=True, **LIGHTGBM), 0),
        (
            make_pipeline(
                SimpleImputer(missing_values=-99, strategy="constant", fill_value=7), DecisionTreeClassifier()
            ),
            -99,
        ),
    ],
    ids=["xgboost", "lightgbm", "imputer"],
)
def test_a_missing_marker_stays_missing(model, marker):
    X, y = np.array([[2.0], [3], [6], [7], [marker]]), np.array([0, 0, 1, 1, 1])
    model.fit(X.repeat(10, axis=0), y.repeat(10))
    assert model.predict(np.array([[marker + 0.1]])) == 0
    rows = np.array([[2.0], [7], [marker]])
    result = ws.verify(model, rows, [0, 1, 1], ws.Box(0.1))
    assert result.verdict.tolist() == ["proved"] * 3
    assert np.array_equal(result.counterexamples, rows)
    assert not ws.error_mass(model, rows, [0, 1, 1], ws.Box(0.1)).value.any()


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: lgb.train(
            {"objective": "binary", **LIGHTGBM}, lgb.Dataset(X, y, categorical_feature=["die"])
        ),
        lambda X, y: HistGradientBoostingClassifier(max_iter=4, categorical_features=["die"]).fit(X, y),
        lambda X, y: encoding(["die"], LogisticRegression()).fit(X, y),
    ],
    ids=["lightgbm", "histogram", "one-hot"],
)
@pytest.mark.filterwarnings("ignore:Found `n_estimators`")
def test_codes_that_the_model_reads_as_categories_get_no_noise(fit):
    X = pd.DataFrame({"die": np.arange(240) % 4 + 1, "speed": np.arange(240) % 5 / 2})
    audit = ws.audit(fit(X, X.die % 2), X[:8], X.die[:8] % 2, ws.Box(0.2))
    assert audit.probabilistic.value == 1
    assert not audit.rows.error_mass.any()


def test_an_absent_cell_is_missing_for_xgboost_and_zero_for_scikit_learn():
    X, y = sparse.csr_matrix(np.array([[0.0], [2], [3], [7]] * 10)), np.array([1, 0, 0, 1] * 10)
    booster = xgb.XGBClassifier(n_estimators=4, n_jobs=1).fit(X, y)
    assert booster.predict(X[:1].toarray()) != booster.predict(X[:1])
    audit = ws.audit(booster, X[[0, 1]], y[:2], ws.Box(0.1))
    assert (audit.clean.value, audit.worst_case.value) == (1, 1)
    assert ws.error_mass(DecisionTreeClassifier().fit(X, y), X[:1], [1], ws.Box(2)).value == pytest.approx(
        0.25
    )


def test_a_function_of_float32_is_given_nothing_else():
    given = set()

    def model(X):
        given.add(X.dtype.name)
        return X[:, 0] > 0

    arguments = model, np.float32([[0.04], [2]]), [True, True], ws.Box(0.1)
    result = ws.verify(*arguments)
    assert result.verdict.tolist() == ["broken", "unknown"]
    assert result.counterexamples.dtype == np.float32
    assert ws.audit(*arguments).rows.verdict.tolist() == ["broken", "unknown"]
    assert ws.error_mass(*arguments).value == pytest.approx([0.3, 0], abs=0.02)
    assert given == {"float32"}


def test_a_warp_is_given_as_the_reason_for_a_black_box():
    X = np.array([[0.0, 1.0], [1.0, 0.0]])
    warp = ws.Warp(lambda X, shift: X + shift, over=ws.Box(0.05))
    result = ws.verify(LogisticRegression().fit(X, [0, 1]), X, [0, 1], warp)
    assert result.verdict.tolist() == ["unknown"] * 2
    assert "examined as a black box, because" in str(result.model)
    assert "Warp" in result.model.reason


def test_results_keep_the_index_the_types_and_the_order_of_categories():
    X, y = mixed()
    model = encoding(["size"], DecisionTreeClassifier(random_state=0)).fit(X, y)
    rule = ws.Columns(
        {
            "load": {"radius": 2, "step": 1},
            "size": {"swaps": {"small": ["large"]}, "probability": 0.5},
            "count": "exact",
        }
    )
    audit = ws.audit(model, X, y, rule)
    assert "broken" in audit.rows.verdict.tolist()
    for frame in (rule.sample(X), audit.counterexamples, ws.verify(model, X, y, rule).counterexamples):
        pd.testing.assert_index_equal(frame.index, X.index)
        assert frame.dtypes.equals(X.dtypes)
        assert frame["size"].cat.categories.tolist() == ["small", "medium", "large"]
    chunks = [(X[:2], y[:2]), (X[2:], y[2:])]
    certificate = ws.SmoothedClassifier(model, rule).certify(X)
    for frame in (audit.rows, audit_chunks(model, chunks, rule).rows, certificate.to_frame()):
        pd.testing.assert_index_equal(frame.index, X.index)


@pytest.mark.parametrize("container", [lambda X: X, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize("kind", ["finite", "warp"])
def test_maps_and_functions_get_the_users_types(kind, container):
    X, given = container(mixed()[0]), []

    def noted(frame, *parameters):
        given.append((type(frame), [*map(repr, frame.dtypes)]))
        return frame

    perturbation = ws.Finite([noted]) if kind == "finite" else ws.Warp(noted, over=ws.Box(1.0))
    ws.verify(lambda frame: np.asarray(noted(frame)["load"] > 0), X, mixed()[1] > 0, perturbation)
    assert len(given) > 2
    assert all(each == (type(X), [*map(repr, X.dtypes)]) for each in given)


@pytest.mark.parametrize(
    "extra",
    ["note", True, np.int16(1), np.float32(2.1e30), 1.2e30, np.inf, pd.Timestamp("2020-02-02")],
    ids=repr,
)
@pytest.mark.parametrize(
    "model",
    [GridSearchCV(DecisionTreeClassifier(), {}, cv=2), make_pipeline(StandardScaler(), LogisticRegression())],
    ids=["tree", "linear"],
)
def test_a_column_that_the_model_ignores_changes_nothing(model, extra):
    X = pd.DataFrame({"clock": 1_700_000_000 + 50 * np.arange(-6, 6)})
    y = model.fit(X, np.arange(12) >= 6).predict(X)
    breakable = (model.predict(X - 30) != y) | (model.predict(X + 30) != y)
    wider = X.assign(extra=extra)[["extra", "clock"]]
    result = ws.verify(model, wider, y, ws.Box(30))
    assert result.verdict.tolist() == np.where(breakable, "broken", "proved").tolist()
    pd.testing.assert_series_equal(result.counterexamples.extra, wider.extra)


@pytest.mark.parametrize("radius", [0.2, [0.0, 0.2, 0.0], {"x": 0.2}], ids=repr)
def test_a_smoothed_model_takes_sizes_for_a_frame_with_an_ignored_column(radius):
    X = pd.DataFrame({"x": [0.0, 1, 2, 3], "z": 0.0})
    model, wider = DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X.assign(extra=True)[["extra", "x", "z"]]
    smoothed = ws.SmoothedClassifier(model, ws.Box(radius))
    assert smoothed.predict(wider).tolist() == [0, 0, 1, 1]
    assert smoothed.certify(wider).verdict.tolist() == ["proved"] * 4
    assert ws.verify(smoothed, wider, [0, 0, 1, 1], ws.Box(radius)).verdict.tolist() == ["proved"] * 4


def above_zero(X):
    return pd.to_numeric(X["x"]).to_numpy(float) > 0


@pytest.mark.parametrize("later", [["0.5", "3"], [Decimal("0.5"), 3]], ids=["text", "decimals"])
def test_a_number_stays_a_number_in_later_chunks(later):
    chunks = [(pd.DataFrame({"x": values}), [True, True]) for values in ([0.5, 3.0], later)]
    assert audit_chunks(above_zero, chunks, ws.Box(1.0)).rows.verdict.tolist() == ["broken", "unknown"] * 2


def test_a_category_stays_a_category_in_later_chunks():
    first = pd.DataFrame({"x": pd.Categorical([1, 2]), "z": 0.0})
    chunks = [(first, [True, True]), (first.astype({"x": int}), [True, True])]
    assert not audit_chunks(above_zero, chunks, ws.Box(5.0)).rows.error_mass.any()


@pytest.mark.parametrize("empty", [[None, None], [np.nan, np.nan]], ids=["None", "NaN"])
def test_a_column_that_starts_empty_gets_its_noise_later(empty):
    chunks = [(pd.DataFrame({"x": empty}), [False, False]), (pd.DataFrame({"x": [0.5, 3.0]}), [True, True])]
    audit = audit_chunks(above_zero, chunks, ws.Box(1.0))
    assert audit.rows.verdict.tolist() == ["unknown", "unknown", "broken", "unknown"]
    assert not any("has no values" in warning for warning in audit.warnings)
