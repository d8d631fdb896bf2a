"""Inputs that could make a set smaller than the user meant, and so flatter the model."""

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.cli import main

SITES = pd.DataFrame({"x": 0.0, "site": ["North", "South", "West"] * 10})
SOUTH = (SITES["site"] == "South").astype(int)
LINE = pd.DataFrame({"t": np.linspace(0, 4, 100)})


def pipeline(X, y):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["site"]), remainder="passthrough"
    )
    return make_pipeline(columns, DecisionTreeClassifier(random_state=0)).fit(X, y)


def audit_swaps(swaps, probability=0.2):
    rules = ws.Columns({"x": "exact", "site": {"swaps": swaps, "probability": probability}})
    return ws.audit(pipeline(SITES, SOUTH), SITES, SOUTH, rules)


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(model, data, *options, spec=None):
        joblib.dump(model, "model.joblib")
        if spec is not None:
            (tmp_path / "spec.toml").write_text(spec)
            options = ("--spec", "spec.toml")
        status = main(["predict", "model.joblib", data, "--allow-pickle", "--out", "out.csv", *options])
        return pd.read_csv("out.csv") if status == 0 else status

    return run


def test_misspelt_swaps_are_refused_or_warned_of():
    with pytest.raises(ws.InputError, match="did you mean 'South'"):
        audit_swaps({"North": ["south"]})
    assert any("No row has 'Nroth'" in warning for warning in audit_swaps({"Nroth": ["South"]}).warnings)


def test_a_mass_of_exactly_rho_is_robust():
    assert audit_swaps({"North": ["South"], "South": ["North"]}, probability=0.01).probabilistic.value == 1


def test_numbers_held_as_text_are_named():
    tree, labels = DecisionTreeClassifier().fit(LINE, LINE["t"] > 2), LINE["t"] > 2

    def function(X):
        return tree.predict(X)

    assert "numbers as text" in " ".join(ws.audit(function, LINE.astype(str), labels, ws.Box(0.5)).warnings)
    mixed = LINE.astype(object)
    mixed.iloc[7, 0] = "0.25"
    with pytest.raises(ws.InputError, match="is text"):
        ws.verify(function, mixed, labels, ws.Box(0.5))


def test_the_true_loss_keeps_sizes_with_their_columns():
    X = LINE.assign(other=0.0)
    model = ws.RobustTreeClassifier(ws.Box([0.5, 0]), ws.losses.WorstCase()).fit(X, X["t"] > 2)
    assert model.true_loss(X[["other", "t"]], X["t"] > 2) == model.true_loss(X, X["t"] > 2) > 0.1


@pytest.mark.parametrize("spelling", ["?", "NA", " South"])
def test_a_pipelines_own_spelling_of_a_category_is_kept(predict, spelling):
    X = SITES.replace("South", spelling)
    X.to_csv("data.csv", index=False)
    assert list(predict(pipeline(X, SOUTH), "data.csv", "--radius", "0.1")["prediction"]) == list(SOUTH)


def test_two_spellings_of_a_swaps_origin_both_count(predict):
    SITES[:1].to_csv("data.csv", index=False)
    spec = '[columns]\nx = "exact"\nsite = {swaps = {North = ["South"], north = ["West"]}, probability = 0.2}'
    assert predict(pipeline(SITES, SOUTH), "data.csv", spec=spec)["verdict"][0] == "broken"


def test_the_rule_of_an_unused_column_stays_with_it(predict):
    LINE.assign(T=5).to_csv("data.csv", index=False)
    tree = DecisionTreeClassifier().fit(LINE, LINE["t"] > 2)
    assert "broken" in set(
        predict(tree, "data.csv", spec='default = {radius = 0.5}\n[columns]\nT = "exact"')["verdict"]
    )


def test_numbers_are_never_read_a_thousand_times_off(predict, tmp_path, capsys):
    tree = DecisionTreeClassifier().fit(LINE, (LINE["t"] > 2).astype(int))
    pd.DataFrame({"t": [1.875], "note": ["1,5"]}).to_parquet("data.parquet")
    assert predict(tree, "data.parquet", "--radius", "0.1")["prediction"][0] == 0
    (tmp_path / "data.csv").write_text("t;u\n" + "1;0\n" * 1100 + "1.020;0\n")
    assert predict(tree, "data.csv", "--radius", "0.1") == 2
    assert "line 1102" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("known", "written"),
    [
        (["a", "Bristol"], ["A", "BRISTOL"]),
        ([1, 2], [1, 2]),
        (["01", "02"], ["01", "02"]),
        (["false", "true"],) * 2,
    ],
)
def test_a_pipelines_encoded_columns_are_read_as_its_categories(predict, known, written):
    model = pipeline(SITES.assign(site=[known[south] for south in SOUTH]), SOUTH)
    SITES.assign(site=[written[south] for south in SOUTH]).to_csv("data.csv", index=False)
    rows = predict(model, "data.csv", "--radius", "0.1")
    assert list(rows["prediction"]) == list(SOUTH)
    assert set(rows["verdict"]) == {"proved"}


def test_lightgbms_categories_are_matched_in_any_case(predict):
    X = SITES.astype({"site": "category"})
    model = LGBMClassifier(min_child_samples=2, min_data_per_group=2, verbose=-1).fit(X, SOUTH)
    SITES.assign(site=SITES["site"].str.upper()).to_csv("data.csv", index=False)
    assert list(predict(model, "data.csv", "--radius", "0.1", "--draws", "50")["prediction"]) == list(SOUTH)


def test_integer_codes_in_an_object_column_and_a_label_that_the_model_lacks():
    X = SITES.assign(site=SOUTH.astype(object))
    audit = ws.audit(pipeline(X, SOUTH), X, SOUTH + np.arange(30) // 29 * 7, ws.Box({"x": 1}))
    assert audit.worst_case.value == 29 / 30
    assert "never gives the label 7" in " ".join(audit.warnings)
