"""Files of format 1 that every release must open. Never write them again: if a test fails, add a migration."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from withstand.cli import main

FOLDER = Path(__file__).with_name("format1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS = pd.read_csv(FOLDER / "rows.csv").drop(columns="grade")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_predicts_as_it_did(name):
    path, expected = FOLDER / f"{name}.withstand", EXPECTED[name]
    model = ws.load(path)
    assert type(model) is getattr(ws, expected["class"])
    assert model.predict(ROWS).tolist() == expected["predictions"]
    if "scores" in expected:
        np.testing.assert_allclose(
            model.decision_function(ROWS[:4]), expected["scores"], rtol=1e-9, atol=1e-9
        )
    if "probabilities" in expected:
        np.testing.assert_allclose(
            model.predict_proba(ROWS[:4]), expected["probabilities"], rtol=1e-9, atol=1e-12
        )
    if "risk_bound" in expected:
        assert model.risk_bound(0.05) == pytest.approx(expected["risk_bound"])
    verdicts = ws.verify(model, ROWS, expected["predictions"], model.perturbation).verdict
    assert np.mean(verdicts == "proved") > 0.5
    assert all(member.endswith((".json", ".npy")) for member in zipfile.ZipFile(path).namelist())


def test_a_stored_file_from_train_remembers_all_that_an_audit_needs(capsys):
    def report(rows, *options):
        command = ["audit", str(FOLDER / "trained.withstand"), str(FOLDER / rows), "--json", "--brief"]
        assert main([*command, *options]) == 0
        return json.loads(capsys.readouterr().out)

    new = report("rows.csv")
    assert (new["rho"], new["warnings"]) == (0.05, [])
    assert report("rows.csv", "--radius", "2%range")["perturbation"] == new["perturbation"]
    assert "was trained on about" in report("training_rows.csv")["warnings"][0]
