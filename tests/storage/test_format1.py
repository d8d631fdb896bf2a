"""Files of format 1 that every release must open. Never write them again: if a test fails, add a migration."""

import json
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from withstand.cli import main
from withstand.storage import archive

FOLDER = Path(__file__).with_name("format1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS = pd.read_csv(FOLDER / "rows.csv").drop(columns="grade")
# A derived column, a size for each row, and a one-hot group.
TIED_ROWS = ROWS.assign(
    load=ROWS["area"] * ROWS["wear"],
    gauge=np.where(ROWS["rushed"], 0.3, 0.1),
    north=(ROWS["site"] == "north").astype(int),
    south=(ROWS["site"] == "south").astype(int),
)
UNBOUNDED = ("covariance", "correlated-columns")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_predicts_as_it_did(name):
    path, expected = FOLDER / f"{name}.withstand", EXPECTED[name]
    model, rows = ws.load(path), TIED_ROWS if name == "tied-columns" else ROWS
    assert type(model) is getattr(ws, expected["class"])
    assert model.predict(rows).tolist() == expected["predictions"]
    if "scores" in expected:
        np.testing.assert_allclose(
            model.decision_function(rows[:4]), expected["scores"], rtol=1e-9, atol=1e-9
        )
    if "probabilities" in expected:
        np.testing.assert_allclose(
            model.predict_proba(rows[:4]), expected["probabilities"], rtol=1e-9, atol=1e-12
        )
    if "risk_bound" in expected:
        assert model.risk_bound(0.05) == pytest.approx(expected["risk_bound"])
    task = model, rows, expected["predictions"], model.perturbation
    holds = ws.error_mass(*task).upper < 0.01 if name in UNBOUNDED else ws.verify(*task).verdict == "proved"
    assert np.mean(holds) > 0.5
    assert all(member.endswith((".json", ".npy")) for member in zipfile.ZipFile(path).namelist())


def test_every_stored_model_is_expected():
    assert {path.stem for path in FOLDER.glob("*.withstand")} == EXPECTED.keys()


def leaves(node, path=()):
    """Each value of a JSON document, by its path."""
    if not isinstance(node, dict | list) or not node:
        return {path: node}
    parts = node.items() if isinstance(node, dict) else enumerate(node)
    return {place: leaf for key, part in parts for place, leaf in leaves(part, (*path, key)).items()}


def stored_values(file):
    """All that a model file holds, with each array in place of its member's name."""
    with zipfile.ZipFile(file) as members:
        found = leaves(json.loads(members.read("model.json"))["contents"])
        return {
            path: np.load(members.open(leaf)) if path[-1] == "array" else leaf for path, leaf in found.items()
        }


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_opens_whole(name, tmp_path):
    """Each setting, rule and fitted attribute is still there once the file has been read and written again."""
    archive.write(archive.read(FOLDER / f"{name}.withstand"), tmp_path / "again")
    stored, again = stored_values(FOLDER / f"{name}.withstand"), stored_values(tmp_path / "again")
    np.testing.assert_equal({path: again.get(path, "lost") for path in stored}, stored)


def test_a_program_that_read_the_stored_report_can_read_todays(monkeypatch, capsys):
    """The stored report's own command still gives every key, with a value of its type, and its exact figures."""
    monkeypatch.chdir(FOLDER)
    stored = json.loads(Path("report.json").read_text(encoding="utf-8"))
    assert main(shlex.split(stored["command"])[1:]) == 1
    today = json.loads(capsys.readouterr().out)

    def types(report):
        """Entries of a list are alike, and their number and order may change with the draws."""
        return {
            (tuple(key for key in path if isinstance(key, str)), type(leaf))
            for path, leaf in leaves(report).items()
            if leaf is not None
        }

    assert types(stored) - types(today) == set()
    assert stored.keys() <= today.keys()
    for key in ("format", "rows", "passed", "hashes", "verdicts", "clean", "worst_case", "majority"):
        old, new = leaves(stored[key]), leaves(today[key])
        assert {path: new[path] for path in old} == pytest.approx(old)


def test_a_stored_file_from_train_remembers_all_that_an_audit_needs(capsys):
    def report(rows, *options):
        command = ["audit", str(FOLDER / "trained.withstand"), str(FOLDER / rows), "--json", "--brief"]
        assert main([*command, *options]) == 0
        return json.loads(capsys.readouterr().out)

    new = report("rows.csv")
    assert (new["rho"], new["warnings"]) == (0.05, [])
    assert report("rows.csv", "--radius", "2%range")["perturbation"] == new["perturbation"]
    assert "was trained on about" in report("training_rows.csv")["warnings"][0]
