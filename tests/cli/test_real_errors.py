"""The rules of real instruments, through the commands."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import withstand as ws

SPEC = """
[columns]
Side = { radius = "Side error" }
"floor area" = { derived = "SIDE ** 2" }
weight = { radius = 0.1 }

[one_hot]
line = { columns = ["line_a", "line_b"], swaps = { line_a = ["line_b"] }, probability = 0.05 }
"""


def tiles(count, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"side": random.uniform(1, 3, count), "side_error": random.uniform(0, 0.2, count)})
    table["floor area"], table["weight"] = table.side**2, random.normal(size=count)
    table["line_a"] = random.random(count) < 0.5
    table["line_b"] = ~table.line_a
    return table.assign(grade=np.where(table["floor area"] + table.line_b > 4.5, "big", "small"))


def test_an_audit_reads_the_columns_that_the_model_does_not_take(tmp_path, withstand):
    table, taken = tiles(100), ["floor area", "line_b"]
    model = LogisticRegression().fit(table[taken], table.grade)
    joblib.dump(model, tmp_path / "model.joblib")
    table.to_csv(tmp_path / "tiles.csv", index=False)
    (tmp_path / "p.toml").write_text(SPEC)
    files = [
        tmp_path / "model.joblib",
        tmp_path / "tiles.csv",
        "--spec",
        tmp_path / "p.toml",
        "--allow-pickle",
    ]
    report = json.loads(withstand("audit", *files, "--target", "grade", "--json", "--brief").out)
    withstand("predict", *files, "--out", tmp_path / "found.csv")

    corners = [
        table.assign(
            **{"floor area": (table.side + sign * table.side_error) ** 2, "line_b": table.line_b | swap}
        )
        for sign in (-1, 1)
        for swap in (False, True)
    ]
    labels = np.array([model.predict(each[taken]) for each in corners])
    assert 0.5 < (holds := (labels == table.grade.to_numpy()).all(axis=0).mean()) < 0.95
    assert report["worst_case"]["value"] == pytest.approx(holds)
    stable = (labels == labels[0]).all(axis=0)
    assert ((pd.read_csv(tmp_path / "found.csv").verdict == "proved") == stable).all()
    assert [each for each in report["warnings"] if "does not" in each] == [
        "The model does not use column 'weight', so the rule for it changes nothing."
    ]


def test_a_trained_model_remembers_the_rules(tmp_path, withstand):
    tiles(200).to_csv(tmp_path / "tiles.csv", index=False)
    (tmp_path / "p.toml").write_text(SPEC.replace("radius = 0.1", "missing = 0.1"))
    arguments = [
        "--target",
        "grade",
        "--spec",
        tmp_path / "p.toml",
        "--learner",
        "linear",
        "--brief",
        "--json",
    ]
    first = json.loads(withstand("train", tmp_path / "tiles.csv", *arguments, "--out", tmp_path / "run").out)
    files = [tmp_path / "run" / name for name in ("model.withstand", "held_out.csv")]
    again = json.loads(withstand("audit", *files, "--brief", "--json").out)
    assert all(again[key] == first[key] for key in ("average", "worst_case", "perturbation"))
    assert "derived as `side` ** 2" in json.dumps(again["perturbation"])


def test_init_drafts_noise_from_repeated_readings(tmp_path, withstand, refusal):
    random, parts = (
        np.random.default_rng(0),
        tiles(300).assign(part=lambda table: "P" + table.index.astype(str)),
    )
    readings = parts.loc[parts.index.repeat(3)]
    noise = random.multivariate_normal([0, 0, 0], [[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]], 900) * [0.01, 0.3, 2]
    readings[["side", "floor area", "weight"]] += noise
    readings.to_csv(tmp_path / "repeats.csv", index=False, sep=";", decimal=",")
    tiles(50).assign(age=np.arange(50.0) / 7).to_csv(tmp_path / "tiles.csv", index=False)
    repeats = ["--repeats", tmp_path / "repeats.csv", "--by", "part"]
    for name, data in {"alone.toml": [], "both.toml": [tmp_path / "tiles.csv", "--target", "grade"]}.items():
        withstand("init", *data, *repeats, "--out", tmp_path / name)
        draft = ws.Columns.from_toml(tmp_path / name)
        sigmas = [draft.rules[column]["sigma"] for column in ("side", "floor area", "weight")]
        assert sigmas == pytest.approx([0.01, 0.3, 2], rel=0.1) and draft.rules["side_error"] == "exact"
        assert draft.correlations == {"side": {"floor area": pytest.approx(0.8, abs=0.05)}}
        assert ("age" in draft.rules) == bool(data)
    assert "--repeats and --by go together" in refusal("init", *repeats[:2])
    assert "no part has two" in refusal("init", "--repeats", tmp_path / "tiles.csv", "--by", "side")
