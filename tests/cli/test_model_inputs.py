"""The commands give a model what it takes, and perturb only what it reads as a number."""

import json
import struct
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.data.tables import table as table_module

VANS = pd.DataFrame({"doors": [2, 3, 5, 7] * 45, "load": np.tile([0.5, 1.5, 2.5], 60)})
LATE = VANS["doors"].isin([3, 7]).astype(int)
QUIET = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 5}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VANS[:12].assign(late=LATE).to_csv("vans.csv", index=False)


@pytest.fixture
def audit(withstand):
    return lambda line: json.loads(withstand("audit", *line.split(), "--json", "--brief").out)


@pytest.fixture
def predict(withstand):
    def findings(line):
        outcome = withstand("predict", *line.split(), "--brief", "--draws", "200", "--out", "out.csv")
        return pd.read_csv("out.csv"), outcome.err

    return findings


def save_codes():
    data = lightgbm.Dataset(VANS, LATE, categorical_feature=["doors"])
    lightgbm.train(QUIET, data, 10).save_model("model")


def save_lightgbm_categorical():
    lightgbm.train(QUIET, lightgbm.Dataset(VANS.astype({"doors": "category"}), LATE), 10).save_model("model")


def save_xgboost_categorical():
    model = xgboost.XGBClassifier(n_estimators=4, enable_categorical=True, n_jobs=1)
    model.fit(VANS.astype({"doors": "category"}), LATE).save_model("model.json")
    Path("model.json").rename("model")


def save_encoder():
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["doors"]), remainder="passthrough"
    )
    joblib.dump(make_pipeline(encoder, LogisticRegression()).fit(VANS, LATE), "model")


@pytest.mark.parametrize(
    "save", [save_codes, save_lightgbm_categorical, save_xgboost_categorical, save_encoder]
)
def test_whole_numbers_that_the_model_takes_as_categories_get_no_noise(audit, predict, monkeypatch, save):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 3 * 11)  # so that the last block lacks categories
    save()
    for radius in ("0.1", "30%range"):
        report = audit(f"model vans.csv --target late --radius {radius} --rho 0.1 --allow-pickle")
        assert (report["clean"]["value"], report["probabilistic"]["value"]) == (1, 1)
    found, _ = predict("model vans.csv --radius 0.1 --allow-pickle")
    assert found["prediction"].tolist() == LATE[:12].tolist()
    assert not found["error_mass"].any()


@pytest.mark.parametrize("name", ["text.csv", "text.parquet"])
@pytest.mark.parametrize("command", ["audit --target late", "predict --drop late --out out.csv"])
def test_text_is_refused_where_the_model_reads_numbers(refusal, command, name):
    lightgbm.train(QUIET, lightgbm.Dataset(VANS.to_numpy(), LATE), 3).save_model("model")
    rows = VANS.assign(doors=VANS["doors"].astype(str) + " doors", load="heavy", late=LATE)
    (rows.to_csv if name.endswith("csv") else rows.to_parquet)(name, index=False)
    message = refusal(*command.split(), "model", name, "--radius", "0.1")
    assert "column 'doors': '2 doors' is not a number" in message and "column 'load'" in message


def test_a_range_leaves_out_the_models_missing_marker(predict):
    X = pd.DataFrame({"level": [0.0, 4, 6, 10, -999]})
    imputer = SimpleImputer(missing_values=-999, strategy="constant", fill_value=10)
    joblib.dump(make_pipeline(imputer, DecisionTreeClassifier()).fit(X, [0, 0, 1, 1, 1]), "model")
    X.to_csv("levels.csv", index=False)
    found, _ = predict("model levels.csv --radius 20%range --allow-pickle")
    assert found["error_mass"].tolist() == pytest.approx([0, 0.25, 0.25, 0, 0], abs=1e-6)


@pytest.mark.parametrize("missing", ["nan", '""'])
def test_a_swap_to_missing_and_a_rule_for_an_unused_column(predict, missing):
    X = pd.DataFrame({"site": ["east", "west", np.nan]}, dtype=object)
    joblib.dump(make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, [0, 0, 1]), "model")
    Path("sites.csv").write_text("site,age\neast,1\nwest,2\n")
    rules = f"site = {{ swaps = {{ east = [{missing}] }}, probability = 0.2 }}\nage = {{ radius = 1 }}"
    Path("spec.toml").write_text(f"[columns]\n{rules}")
    found, said = predict("model sites.csv --spec spec.toml --allow-pickle")
    assert found["verdict"].tolist() == ["broken", "proved"]
    assert found["error_mass"].tolist() == pytest.approx([0.2, 0])
    assert said.count("warning") == 1 and "does not use column 'age'" in said


@pytest.mark.filterwarnings("default")
def test_predict_warns_of_the_whole_table_as_audit_does(audit, predict, monkeypatch):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 3 * 2)
    save_encoder()
    Path("odd.csv").write_text("doors,load,late\n4,1,0\n4,1,0\n2,1,0\n4,1,0\n")
    rule = "doors = { swaps = { 2 = [5], 7 = [3] }, probability = 0.1 }"
    Path("spec.toml").write_text(f"default = 'exact'\n[columns]\n{rule}")
    expected = audit("model odd.csv --target late --spec spec.toml --allow-pickle")["warnings"]
    _, said = predict("model odd.csv --spec spec.toml --allow-pickle")
    assert [line[9:] for line in said.splitlines() if line.startswith("warning: ")] == expected
    assert len(expected) == 2 and "has 4, new to the model, in 3 rows" in said


def test_percentages_get_noise_unless_the_model_took_them_as_categories(withstand, predict):
    VANS.assign(load=VANS["load"].astype(str) + "%", late=VANS["load"] > 1).to_csv("shares.csv", index=False)
    command = [
        "train",
        "shares.csv",
        "--target",
        "late",
        "--radius",
        "0.1",
        "--learner",
        "tree",
        "--brief",
        "--out",
    ]
    assert "0.5% is read as 0.5" in withstand(*command, "numbers").err
    withstand(*command, "words", "--text", "load")
    for run, verdicts in (("numbers", {"broken"}), ("words", {"proved"})):
        found, _ = predict(f"{run}/model.withstand shares.csv --radius 3")
        assert found["prediction"].tolist() == (VANS["load"] > 1).tolist()
        assert set(found["verdict"]) == verdicts


def test_a_parquet_file_trains_and_audits_in_its_own_types(withstand, audit):
    VANS.astype({"doors": "category", "load": np.float32}).assign(late=LATE).to_parquet("vans.parquet")
    withstand(
        *[
            "train",
            "vans.parquet",
            "--target",
            "late",
            "--radius",
            "5",
            "--learner",
            "tree",
            "--brief",
            "--out",
            "run",
        ]
    )
    for rows in ("vans.parquet", "run/held_out.csv"):
        assert audit(f"run/model.withstand {rows}")["worst_case"]["value"] == 1


def is_narrow(rows):
    return np.full(len(rows), int(rows["load"].dtype == np.float32))


def test_float32_reaches_the_model(predict):
    VANS[:3].astype({"load": np.float32}).to_parquet("narrow.parquet")
    joblib.dump(is_narrow, "model")
    found, _ = predict("model narrow.parquet --radius 0.1 --allow-pickle")
    assert found["prediction"].all() and not found["error_mass"].any()


def test_an_absent_libsvm_cell_is_missing_for_xgboost(predict):
    X, y = sparse.csr_matrix([[1.0, 1], [1, 0], [1, -1]] * 20), [0, 1, 0] * 20
    model = xgboost.XGBClassifier(n_estimators=4, n_jobs=1).fit(X, y)
    assert model.predict(X).tolist() == y != model.predict(X.toarray()).tolist()
    model.save_model("model.json")
    dump_svmlight_file(X, y, "rows.libsvm")
    assert predict("model.json rows.libsvm --drop label --radius 0.1")[0]["prediction"].tolist() == y


def test_a_smoothed_row_is_broken_only_by_a_counterexample(predict):
    X = pd.DataFrame({"x": [-2.0, -1, 1, 2] * 10})
    ws.save(
        ws.SmoothedClassifier(ws.RobustTreeClassifier(ws.Box(0.9)).fit(X, X["x"] > 0), ws.Box(0.5)), "model"
    )
    Path("x.csv").write_text("x\n0.2\n3\n")
    assert predict("model x.csv")[0]["verdict"].tolist() == ["broken", "proved"]


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"binf" + bytes(200), "XGBoost's old binary format.*XGBoost 3.0"),
        (struct.pack("<f132xQ", 0.5, 15) + b"binary:logistic", "XGBoost's old binary format"),
        (b"CBM1" + bytes(40), "CatBoost"),
        (b'{\n  "features_info":\n {}, "model_info": {}}', "CatBoost"),
        (b"\x08\x09\x12\x08skl2onnx", "ONNX"),
    ],
    ids=["binf", "bare", "cbm", "json", "onnx"],
)
def test_other_model_formats_are_refused_by_name(refusal, start, name):
    Path("model").write_bytes(start)
    with pytest.raises(ws.InputError, match=name) as error:
        ws.load("model")
    assert str(error.value) in refusal("audit", "model", "vans.csv", "--target", "late", "--radius", "1")


def test_load_opens_what_the_commands_open():
    save_codes()
    assert (ws.load("model").predict(VANS) > 0.5).tolist() == LATE.tolist()
    save_xgboost_categorical()
    assert (
        ws.audit(ws.load("model"), VANS.astype({"doors": "category"})[:4], LATE[:4], ws.Box(0)).clean.value
        == 1
    )
    save_encoder()
    with pytest.raises(ws.InputError, match="allow_pickle=True"):
        ws.load("model")
    assert ws.load("model", allow_pickle=True).predict(VANS).tolist() == LATE.tolist()
