"""The counterexamples in rows.csv, and the lines that its rows lead to."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import withstand as ws
from tests.audits.problems import RULES, STUMP, mixed_table, pipeline
from tests.cli.conftest import run
from withstand.audits import changes
from withstand.data.tables import table as table_module
from withstand.workflows.audit import audit_chunks


def written(audit, folder):
    return pd.read_csv(audit.save(folder, brief=True).with_name("rows.csv"), index_col="row")


def test_every_counterexample_replays_from_rows_csv_and_chunks_give_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_SPOOLED_IN_MEMORY", 100)
    (X, y), model = mixed_table(600, seed=1), pipeline()
    audit = ws.audit(model, X, y, RULES)
    table = written(audit, tmp_path / "whole")
    broken, points = table[table.verdict == "broken"], X.copy()
    assert (broken.changes != "{}").sum() > 100
    assert table.drop(broken.index)[["becomes", "changes"]].isna().all(axis=None)
    for row, text in broken.changes.items():
        for column, (before, after) in json.loads(text).items():
            assert X.loc[row, column] == before != after
            points.loc[row, column] = after
    assert model.predict(points.loc[broken.index]).tolist() == broken.becomes.tolist()
    assert (broken.becomes != broken.label).all()
    assert (abs(points.area / X.area - 1) <= 0.05 + 1e-12).all() and not (
        abs(points.heat - X.heat) > 0.3001
    ).any()
    fragile = audit.fragile()
    assert len(fragile) == 100
    for row, moved in fragile.changes.items():
        assert json.loads(table.changes[row]) == {name: list(pair) for name, pair in moved.items()}

    chunked = audit_chunks(model, [(X[at : at + 70], y[at : at + 70]) for at in range(0, 600, 70)], RULES)
    for each in (chunked, pickle.loads(pickle.dumps(chunked))):
        pd.testing.assert_frame_equal(written(each, tmp_path / "chunked"), table)


def test_memory_does_not_grow_with_the_counterexamples():
    def chunks(count):
        for seed in range(count):
            X = np.random.default_rng(seed).normal(size=(3_000, 12))
            yield X, X.sum(axis=1) > 0

    def kept(count):
        tracemalloc.start()
        audit = audit_chunks(model, chunks(count), ws.Box(0.6), draws=20, rho=0.5)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert audit.worst_case.value < 0.1
        return size

    model = LogisticRegression().fit(*next(chunks(1)))
    kept(1)
    assert (kept(10) - kept(5)) / 15_000 < 100  # bytes a row, where its changes take over 200


def serials_at_their_lines(folder, data):
    """The first cell on the line that rows.csv gives for each row, as an editor numbers lines."""
    lines = data.read_text(encoding="utf-8").split("\n")
    return [lines[number - 1].partition(",")[0] for number in pd.read_csv(folder / "rows.csv").line]


def test_a_row_s_number_leads_to_its_line_in_the_named_file(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 100)
    notes = ["fine", '"two\nlines"', '"three\r\n\r\nlines"', "odd"]
    rows = [
        f"P{at},{notes[at % 4]},{at % 20},{'low' if at % 20 < 10 else 'high'}" + "\n" * (at % 7 == 0)
        for at in range(120)
    ]
    data, trained, audited = tmp_path / "parts.csv", tmp_path / "trained", tmp_path / "audited"
    data.write_bytes("\n".join(["Parts of June", "", "serial,note,wear,grade", *rows]).encode())
    options = ["--target", "grade", "--radius", "2", "--learner", "tree", "--drop", "note", "--brief"]
    assert run("train", data, *options, "--out", trained).status == 0
    held_out = trained / "held_out.csv"
    assert serials_at_their_lines(trained, held_out) == pd.read_csv(held_out).serial.tolist()
    assert run("audit", trained / "model.withstand", data, "--brief", "--out", audited).status == 0
    assert serials_at_their_lines(audited, data) == [f"P{at}" for at in range(120)]
    for folder, name in ((trained, "held_out.csv"), (audited, "parts.csv")):
        document, lines = (
            json.loads((folder / "report.json").read_text()),
            pd.read_csv(folder / "rows.csv").line,
        )
        assert document["data"] == {"name": name, "target": "grade", "unit": "line"}
        fragile, page = document["fragile"]["rows"], (folder / "report.html").read_text(encoding="utf-8")
        assert [row["line"] for row in fragile] == [lines[row["row"]] for row in fragile]
        assert f'data-title="Line"><bdi>{fragile[0]["line"]}<' in page


def test_lines_must_match_the_rows(tmp_path):
    with pytest.raises(ws.InputError, match="one for each row"):
        ws.audit(STUMP, [[1.0]], [True], ws.Box(1)).save(tmp_path, lines=[1, 2])
