import json

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from tests.events.models import TARGETS, X, Y, chances, classifier, regressor
from withstand.cli import main


@pytest.fixture
def files(tmp_path):
    classifier("xgboost").save_model(tmp_path / "classifier.json")
    regressor("lightgbm").booster_.save_model(tmp_path / "regressor.txt")
    for name, extra in {"labels": {"y": Y}, "numbers": {"y": TARGETS}, "bare": {}}.items():
        pd.DataFrame(X, columns=list("abc")).assign(**extra).to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path


@pytest.mark.parametrize(
    ("file", "data", "flags", "y", "question"),
    [
        ("classifier.json", "labels", "--target y --threshold 0.12", Y, {"threshold": 0.12}),
        ("classifier.json", "bare", "--unlabelled", None, {}),
        ("classifier.json", "labels", "--unlabelled --target y --within 0.1", None, {"within": 0.1}),
        ("regressor.txt", "numbers", "--target y --within 4", TARGETS, {"within": 4}),
    ],
)
def test_the_command_asks_what_python_does(files, capsys, file, data, flags, y, question):
    arguments = [str(files / file), str(files / f"{data}.csv"), "--radius", "1", "--out", str(files / "out")]
    assert main(["audit", *arguments, *flags.split()]) == 0
    report, shown = json.loads((files / "out/report.json").read_text()), capsys.readouterr().out
    model = regressor("lightgbm") if file == "regressor.txt" else classifier("xgboost")
    assert report["worst_case"]["value"] == ws.audit(model, X, y, ws.Box(1.0), **question).worst_case.value
    assert ("accuracy" in shown.lower()) == (y is not None)


def test_predict_decides_at_a_threshold(files):
    arguments = [
        str(files / "classifier.json"),
        str(files / "bare.csv"),
        "--radius",
        "1",
        "--threshold",
        "0.12",
    ]
    assert main(["predict", *arguments, "--out", str(files / "out.csv")]) == 0
    assert np.array_equal(
        pd.read_csv(files / "out.csv").prediction, chances(classifier("xgboost"))(X) >= 0.12
    )


def test_a_regressor_without_a_tolerance_is_told_of_the_flag(files, capsys):
    assert (
        main(
            [
                "audit",
                str(files / "regressor.txt"),
                str(files / "numbers.csv"),
                "--target",
                "y",
                "--radius",
                "1",
            ]
        )
        == 2
    )
    assert "--within" in capsys.readouterr().err


def test_the_commands_take_a_tiny_rho(files):
    model, noise = classifier("xgboost"), ws.Box(1.0)
    common = ["--radius", "1", "--rho", "1e-9", "--brief", "--out"]
    given = [str(files / "classifier.json"), str(files / "bare.csv")]
    assert main(["audit", *given, "--unlabelled", *common, str(files / "out")]) == 0
    report = json.loads((files / "out/report.json").read_text())
    assert report["probabilistic"]["value"] == ws.audit(model, X, None, noise, rho=1e-9).probabilistic.value
    assert main(["predict", *given, *common, str(files / "out.csv")]) == 0
    table = pd.read_csv(files / "out.csv")
    assert np.all(table.error_mass_upper <= 3 * np.maximum(table.error_mass_lower, 1e-9))
