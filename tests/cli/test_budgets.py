"""What the report and `predict` spend beside an audit, and `withstand compile`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import withstand as ws
from withstand import compiling
from withstand.audits import budget, variants
from withstand.cli import main
from withstand.workflows import labelling, warming


@pytest.fixture(scope="module")
def forest():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(1200, 3)), columns=list("abc"))
    y = (X["a"] + generator.normal(size=1200) / 2 > 0).astype(int)
    return RandomForestClassifier(8, random_state=0).fit(X[:200], y[:200]), X[200:], y[200:]


def test_the_side_analyses_of_a_large_forest_cost_two_audits_and_say_so(forest, monkeypatch, tmp_path):
    audit, repeated, under = ws.audit(*forest, ws.Box(0.1)), [], variants._under
    monkeypatch.setattr(budget, "_SPARE_NODES", 0)
    monkeypatch.setattr(
        variants,
        "_under",
        lambda record, held, *rest: repeated.append(len(held)) or under(record, held, *rest),
    )
    page = audit.save(tmp_path, requirements=["average>=0.99", "recall[1].average>=0.99"]).read_text(
        encoding="utf-8"
    )
    report = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert 1000 < sum(repeated) + report["curve"][0]["rows"] <= 2000
    assert f"a random {report['features'][0]['rows']} of the 1,000 rows" in page
    assert "cut short here, at 1% of the audit" in page
    assert audit.sweep([2], rows=1000)["rows"].item() == 1000


def test_predict_is_cut_short_soundly_and_says_so(forest, monkeypatch, tmp_path, capsys):
    model, X, _ = forest
    ws.save(model, tmp_path / "model", ws.Box(0.1))
    X[:300].to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(labelling, "spare_rows", lambda driver: 10_000)

    def predict(*more):
        assert (
            main(
                [
                    "predict",
                    str(tmp_path / "model"),
                    str(tmp_path / "rows.csv"),
                    "--out",
                    str(tmp_path / "out.csv"),
                    *more,
                ]
            )
            == 0
        )
        return pd.read_csv(tmp_path / "out.csv"), capsys.readouterr().err

    (lean, said), (full, unsaid) = predict(), predict("--budget", "2")
    assert "Cut short after the first 100 rows" in said and "Cut short" not in unsaid
    assert lean[:100].equals(full[:100]) and lean["verdict"].equals(full["verdict"])
    assert (lean["safe_scale"] <= full["safe_scale"]).all() and not lean.equals(full)
    assert np.median((lean["safe_scale"] / full["safe_scale"])[100:]) > 0.7
    assert (lean["error_mass"] - full["error_mass"]).abs().max() < 0.05


def test_compile_names_the_folder_or_fails_if_nothing_is_kept(monkeypatch, capsys):
    assert main(["compile"]) == 0
    assert compiling.cache_folder() in capsys.readouterr().err
    monkeypatch.setattr(warming, "refusals", ["Read-only file system"])
    assert main(["compile"]) == 2
    assert "Read-only file system" in capsys.readouterr().err
