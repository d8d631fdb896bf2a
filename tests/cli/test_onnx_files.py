"""An ONNX file in each command that takes a model."""

import json

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.cli.conftest import parts

SPEC = """
[columns]
area = { relative = 0.02 }
"temp (C)" = { radius = 0.5 }
wear = { below = 0, above = 2, step = 1 }
site = { swaps = { north = ["Köln"] }, probability = 0.05 }
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = parts(200).rename(columns={"temp C": "temp (C)"})
    table.to_csv("parts.csv", index=False)
    (tmp_path / "spec.toml").write_text(SPEC, encoding="utf-8")
    X = table[["site", "area", "temp (C)", "wear"]].astype({"area": "f", "temp (C)": "f"})
    X = X.assign(site=[*map(str, X["site"])])
    steps = make_column_transformer(
        (OneHotEncoder(), ["site"]), (SimpleImputer(), ["area", "temp (C)", "wear"])
    )
    fitted = make_pipeline(steps, GradientBoostingClassifier(n_estimators=9)).fit(X, table["grade"])
    (tmp_path / "model.onnx").write_bytes(to_onnx(fitted, X[:1]).SerializeToString())
    return fitted.predict(X), table["grade"]


def test_audit_predict_and_compare(model, withstand, tmp_path):
    own, labels = model
    common = ("parts.csv", "--spec", "spec.toml")
    withstand("audit", "model.onnx", *common, "--target", "grade", "--brief", "--out", "run")
    report = json.dumps(json.loads((tmp_path / "run/report.json").read_text(encoding="utf-8")))
    assert '"kind": "forest"' in report and "ONNX model" in report
    withstand("predict", "model.onnx", *common, "--out", "labelled.csv")
    labelled = pd.read_csv("labelled.csv")
    assert np.array_equal(labelled["prediction"].str.lstrip("'"), own)
    assert set(labelled["verdict"]) == {"proved", "broken"}
    printed = withstand("compare", "model.onnx", "model.onnx", *common, "--target", "grade").out
    assert f"{np.mean(own == labels):.1%}" in printed


def test_an_unknown_category_and_an_empty_file_are_named_as_causes(model, refusal, tmp_path):
    pd.read_csv("parts.csv").assign(site="Atlantis").to_csv("new.csv", index=False)
    options = ("new.csv", "--target", "grade", "--radius", "2%")
    assert "a category that it was not fitted on" in refusal("audit", "model.onnx", *options)
    (tmp_path / "model.onnx").write_bytes(b"")
    assert "model.onnx is empty" in refusal("audit", "model.onnx", *options)
