"""The commands open CatBoost's own files, and spell a table's categories as the model hashed them."""

import json
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import pytest

import withstand as ws

QUIET = {
    "iterations": 20,
    "depth": 3,
    "learning_rate": 0.5,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}
LOAD = np.tile(np.arange(10) / 2, 12)
RULES = 'default = { radius = 0.3 }\n[columns]\nsite = { swaps = { "%s" = ["%s"] }, probability = 0.2 }\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(levels, form="cbm", kind=catboost.CatBoostClassifier):
    """A model whose label needs both columns, with its rows and their labels."""
    codes = np.arange(len(LOAD)) // 10 % len(levels)
    X = pd.DataFrame({"site": pd.Series(levels)[codes].tolist(), "load": LOAD})
    score = LOAD - 1.2 - codes
    y = np.where(score > 0, "late", "fine") if kind is catboost.CatBoostClassifier else score
    model = kind(cat_features=["site"], **QUIET).fit(X, y)
    model.save_model("model", form)
    X.assign(label=y).to_csv("rows.csv", index=False)
    return model, X, y


@pytest.mark.parametrize(
    ("levels", "written"),
    [
        (["a", "b", "c"], [" a", "b ", "c"]),
        ([" a", " b", "NA"], [" a", " b", "NA"]),
        (["007", "7", "1.0"], ["007", "7", "1.0"]),
        ([7, 8, -1], ["007", "8.0", "-1"]),
        ([True, False], ["TRUE", "false"]),
        (["True", "False"], ["True", "False"]),
    ],
    ids=["padded", "fitted-padded", "codes-as-text", "integers", "truths", "truths-as-text"],
)
def test_predict_gives_the_models_own_labels(withstand, levels, written):
    model, X, _ = saved(levels)
    X.assign(site=X["site"].map(dict(zip(levels, written, strict=True)))).to_csv("rows.csv", index=False)
    withstand("predict", "model", "rows.csv", "--radius", "0.1", "--brief", "--out", "out.csv")
    found = pd.read_csv("out.csv")
    assert found["prediction"].tolist() == model.predict(X).tolist() and set(found["verdict"]) == {"proved"}


@pytest.mark.parametrize(("form", "levels"), [("cbm", ["a", "b", "c"]), ("json", [3, 5, 8])])
def test_audit_agrees_with_python(withstand, form, levels):
    model, X, y = saved(levels, form)
    Path("rules.toml").write_text(RULES % (levels[0], levels[2]))
    report = withstand(
        "audit", "model", "rows.csv", "--target", "label", "--spec", "rules.toml", "--json", "--brief"
    )
    expected = ws.verify(model, X, y, ws.Columns.from_toml("rules.toml")).verdict
    assert set(expected) == {"proved", "broken"}
    assert json.loads(report.out)["worst_case"]["value"] == pytest.approx(np.mean(expected == "proved"))


def test_a_regressor_is_held_to_a_tolerance(withstand, refusal):
    saved(["a", "b", "c"], kind=catboost.CatBoostRegressor)
    outcome = withstand(
        "audit", "model", "rows.csv", "--target", "label", "--radius", "0.3", "--within", "1", "--brief"
    )
    assert "examined as a forest" in outcome.out
    assert "give --within or" in refusal(
        "predict", "model", "rows.csv", "--radius", "0.3", "--out", "out.csv"
    )


def test_a_missing_category_is_refused(refusal):
    _, X, y = saved(["a", "b", "c"])
    X.assign(label=y, site=X["site"].mask(X.index == 3)).to_csv("rows.csv", index=False)
    assert "NaN" in refusal("audit", "model", "rows.csv", "--target", "label", "--radius", "0.3")
