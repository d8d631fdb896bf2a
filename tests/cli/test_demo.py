import json
import re

import pandas as pd

import withstand as ws


def test_what_the_demo_says_holds_for_the_files_that_it_writes(tmp_path, withstand):
    outcome = withstand("demo", "--out", tmp_path, "--seed", 1, "--jobs", 2)
    said = " ".join(outcome.out.split())
    report = json.loads((tmp_path / "report.json").read_text())
    model, X = ws.load(tmp_path / "model.withstand"), pd.read_csv(tmp_path / "held_out.csv")
    y = X.pop("diagnosis")
    right, proved = (model.predict(X) == y).sum(), report["verdicts"]["proved"]
    assert f"gets {right} of {len(X)} held-out" in said
    assert f"{proved} are proved" in said
    assert f"{right - proved} can be turned wrong" in said
    assert f"5% {proved / len(X):.1%} {report['baselines'][0]['worst_case']['value']:.1%}" in said
    assert str(tmp_path / "report.html") in outcome.err

    line, label, becomes = re.search(r"line (\d+) of held_out.csv (\w+)\. It says (\w+)", said).groups()
    row = X.loc[[int(line) - 2]]
    changes = {name: float(value) for name, value in re.findall(r'"([\w ]+)" reads ([\d.]+)', said)}
    assert all(abs(value / row[name].item() - 1) <= 0.05 for name, value in changes.items())
    assert label == y[row.index].item() == model.predict(row)[0]
    assert label != becomes == model.predict(row.assign(**changes))[0]
