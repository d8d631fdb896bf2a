"""Whatever needs an extra names it, with a command that installs it."""

import re
import sys
import tomllib
from pathlib import Path

import joblib
import numpy as np
import pytest

import withstand as ws
from withstand.cli import main
from withstand.extras import EXTRAS, optional

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "storage" / "format1"
MODEL, ROWS = STORED / "trained.withstand", STORED / "rows.csv"
BOOSTERS = ROOT / "tests" / "golden" / "stored"


@pytest.fixture
def uninstall(monkeypatch, tmp_path):
    """Makes an extra's modules fail to import, as if they were absent."""
    monkeypatch.chdir(tmp_path)

    def hide(extra):
        for name in {*sys.modules, *EXTRAS[extra]}:
            if name.partition(".")[0] in EXTRAS[extra]:
                monkeypatch.delitem(sys.modules, name, raising=False)
        for name in EXTRAS[extra]:
            monkeypatch.setitem(sys.modules, name, None)

    return hide


def test_the_advice_installs_what_each_extra_does():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for_users = declared.keys() - {"test", "lint", "docs", "benchmarks"}
    assert {extra: re.findall(r"[a-z]+", " ".join(declared[extra])) for extra in for_users} == EXTRAS


@pytest.mark.parametrize(
    ("extra", "command", "start"),
    [
        ("parquet", ["audit", MODEL, "rows.parquet"], b"PAR1"),
        ("excel", ["audit", MODEL, "rows.xlsx"], b"PK"),
        ("dask", ["audit", MODEL, ROWS, "--scheduler", "inproc://unused"], None),
        ("onnx", ["export", MODEL, "--out", "model.onnx"], None),
        ("onnx", ["audit", "model.onnx", ROWS], b"\x08\x08"),
        ("lightgbm", ["export", MODEL, "--out", "model.txt"], None),
        ("lightgbm", ["audit", BOOSTERS / "lightgbm.txt", ROWS], None),
        ("xgboost", ["audit", BOOSTERS / "xgboost.json", ROWS], None),
        ("catboost", ["audit", "model.cbm", ROWS], b"CBM1"),
        ("torch", ["audit", "net.pt2", "rows.npz", "--allow-pickle", "--radius", "0.1"], b"PK"),
    ],
)
def test_a_command_names_its_missing_extra(extra, command, start, uninstall, capsys):
    for name in command[1:3] if start else []:
        if isinstance(name, str):
            Path(name).write_bytes(start)
    uninstall(extra)
    assert main([str(part) for part in command]) == 2
    assert capsys.readouterr().err.endswith(f"withstand[{extra}]: pip install {' '.join(EXTRAS[extra])}\n")


@pytest.mark.parametrize("dump", [ws.save, joblib.dump])
def test_a_stored_model_of_a_missing_library_names_its_extra(dump, uninstall):
    xgboost = pytest.importorskip("xgboost")
    dump(xgboost.XGBClassifier(n_estimators=1).fit(np.eye(2), [0, 1]), "model")
    uninstall("xgboost")
    with pytest.raises(ws.InputError, match=r"withstand\[xgboost\]: pip install xgboost"):
        ws.load("model", allow_pickle=True)


def test_a_library_that_is_there_but_broken_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "openpyxl.py").write_text("import a_part_that_is_gone")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "openpyxl", raising=False)
    with pytest.raises(ws.InputError, match=r"fails to load.*a_part_that_is_gone"):
        optional("openpyxl", "a test")
