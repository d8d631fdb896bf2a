"""The report's JSON, text and table of rows, against the audit that they show."""

import json
import math
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import RULES, STUMP, mixed_table, pipeline, positive, rows_with_masses
from withstand.audits.wording import amount, limits, percent
from withstand.report import rows
from withstand.report.document import Report

FIGURES = ("clean", "average", "probabilistic", "worst_case")


def contents(report):
    def refuse(constant):
        raise AssertionError(f"{constant} is no JSON")

    return json.loads(report.json(), parse_constant=refuse)


@pytest.fixture(scope="module")
def report():
    X, y = mixed_table(300, seed=1)
    return Report(
        ws.audit(pipeline(), X, y, RULES),
        name="candidate",
        baselines={"majority class": ws.audit(pipeline(DummyClassifier()), X, y, RULES)},
        requirements=["clean>=0.8", "worst_case>=0.99"],
        groups=X.site,
        warnings=["Mind this."],
        command="withstand audit model table.csv",
        hashes={"data": "abc123"},
    )


def test_json_has_the_audit(report):
    found, audit = contents(report), report.audit
    assert (found["format"], found["rows"], found["passed"], report.passed) == (1, 300, False, False)
    for name in FIGURES:
        figure = getattr(audit, name)
        assert [found[name][field] for field in ("value", "lower", "upper")] == [
            figure.value,
            figure.lower,
            figure.upper,
        ]
    assert [outcome["passed"] for outcome in found["requirements"]] == [True, False]
    assert found["verdicts"] == {"unknown": 0, **audit.rows.verdict.value_counts()}
    assert found["baselines"][0]["differences"]["clean"]["finding"] == "better"
    assert [group["name"] for group in found["groups"]["figures"]] == ["A", "B", "C"]
    assert found["features"][0]["column"] == "heat" and found["left_out"] == {}
    assert found["worst_case"]["value"] <= found["ceiling"]["value"] <= 1
    assert (found["command"], found["hashes"], found["seed"]) == (
        "withstand audit model table.csv",
        {"data": "abc123"},
        0,
    )


def test_counterexamples_replay_from_the_json(report):
    (X, y), fragile = mixed_table(300, seed=1), contents(report)["fragile"]["rows"]
    for row in fragile:
        for change in row["changes"]:
            X.loc[row["row"], change["column"]] = change["to"]
    names = [row["row"] for row in fragile]
    assert len(names) > 20 and np.all(pipeline().predict(X.loc[names]) != y[names])


def test_rows_csv_reads_back(report, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_ROWS_AT_ONCE", 70)
    assert report.write(tmp_path / "new") == tmp_path / "new" / "report.html"
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == [
        "report.html",
        "report.json",
        "rows.csv",
    ]
    table = pd.read_csv(tmp_path / "new/rows.csv", index_col="row", dtype={"robust": "boolean"})
    assert table.pop("group").tolist() == mixed_table(300, seed=1)[0].site.tolist()
    pd.testing.assert_frame_equal(
        table.drop(columns=["becomes", "changes"]), report.audit.rows, check_names=False
    )


def test_text_is_one_table_of_plain_characters(report):
    text = report.text()
    assert text.isascii() and max(map(len, text.splitlines())) <= 100
    assert re.search(rf"candidate +{percent(report.audit.clean.value)}", text)
    for phrase in (
        "majority class",
        "site = C",
        "area: up to +/-5%",
        "Warning: Mind this.",
        "PASS  clean>=0.8",
        "FAIL  worst_case>=0.99",
    ):
        assert phrase in text


def test_long_names_and_many_groups_fit_a_terminal():
    audit = ws.audit(positive, *rows_with_masses([-0.2] * 60 + [0.3] * 40), ws.Box(1), rho=0.0123456789)
    text = Report(audit, "n" * 300, {"\x1b[2J\nb" * 40: audit}, groups=np.arange(100) // 2).text()
    assert max(map(len, text.splitlines())) <= 100 and "\x1b" not in text
    assert "12 weakest of 50 groups" in text and "group = 30 " in text and "group = 0 " not in text
    assert "at least 0.0%" in text and "at most 60.0%" in text and "because it is a function" in text


def test_rounding_never_favours_the_claim():
    assert limits(0.84999, 0.90001) == "84.9% to 90.1%"
    assert limits(0.57, 0.58) == "57.0% to 58.0%"
    assert (percent(0.99999), percent(1e-6), percent(1), percent(0)) == ("99.9%", "0.1%", "100.0%", "0.0%")
    assert amount(0.4449, (0.4449, 0.4451)) == ["at least 44.4%", "at most 44.6%"]
    audit = ws.audit(STUMP, *rows_with_masses([-0.2] * 20), ws.Box(1))
    assert "the lower limit is 83.15%" in Report(audit, requirements="clean>=0.8315").text()


def test_a_failure_says_how_many_rows_would_pass():
    def report(rows):
        return Report(
            ws.audit(STUMP, *rows_with_masses([-0.2] * rows), ws.Box(1)), requirements="worst_case>=0.99"
        )

    needed = contents(report(50))["requirements"][0]["rows_needed"]
    assert needed == math.ceil(math.log(0.025) / math.log(0.99))
    assert report(needed).passed and not report(needed - 1).passed
    assert "about 370 would" in report(50).text()


def test_a_baseline_must_have_the_same_confidence():
    first, second = (ws.audit(STUMP, [[1.0]], [True], ws.Box(1), confidence=level) for level in (0.95, 0.9))
    with pytest.raises(ws.InputError, match="one confidence"):
        Report(first, baselines={"other": second})


def test_the_ceiling_counts_overlapping_rows():
    audit = ws.audit(STUMP, [[-0.5], [0.5], [5.0], [-5.0]], [False, True, True, False], ws.Box(1))
    assert contents(Report(audit))["ceiling"] == {"value": 0.75, "rows": 4, "proved": 0.5}
    assert "no classifier can score above 75.0%" in Report(audit).text()


def test_gaussian_noise_has_no_worst_case():
    audit = ws.audit(STUMP, *rows_with_masses([-0.2, 0.3]), ws.Gaussian(1))
    found = contents(Report(audit))
    assert (found["worst_case"], found["verdicts"], found["ceiling"], found["passed"]) == (
        None,
        None,
        None,
        True,
    )
    assert "no worst case" in Report(audit).text()
    with pytest.raises(ws.InputError, match="no worst case"):
        Report(audit, requirements=["worst_case>=0.5"])


def test_certificates_stay_apart_from_proofs(tmp_path):
    smoothed = ws.SmoothedClassifier(positive, ws.Box(0.1))
    audit = ws.audit(smoothed, np.full((8, 1), 3.0), np.ones(8, bool), ws.Box(0.1), rho=0.2, budget=0.1)
    report = Report(audit, requirements=["certified>=0.5", "worst_case>=0.5"], brief=True)
    found = contents(report)
    assert found["verdicts"] == {"proved": 0, "certified": 8, "broken": 0, "unknown": 0}
    assert [outcome["passed"] for outcome in found["requirements"]] == [True, False]
    assert "0 proved, 8 certified at level alpha = 0.001" in report.text()
    assert "Certified at level α = 0.001" in report.write(tmp_path).read_text(encoding="utf-8")


def test_a_brief_report_calls_the_model_little_and_a_full_one_tells_its_progress():
    sizes, steps = [], []
    audit = ws.audit(lambda X: sizes.append(len(X)) or positive(X), *rows_with_masses([-0.2, 0.3]), ws.Box(1))
    sizes.clear()
    assert set(contents(Report(audit, brief=True))["left_out"]) == {"curve", "sweep", "features"}
    assert sum(sizes) < 10
    Report(audit, progress=steps.append).json()
    assert steps == ["curve", "sweep", "features"]


def test_a_model_that_fails_beyond_the_audited_sets_still_gets_its_report():
    def fussy(X):
        if X.min() < 0:
            raise ValueError("negative reading")
        return X[:, 0] > 1

    found = contents(Report(ws.audit(fussy, [[1.5], [3.0]], [True, True], ws.Box(1))))
    assert found["sweep"] is None and "negative reading" in found["left_out"]["sweep"] and found["curve"]


def test_the_same_audit_gives_the_same_bytes_and_other_data_another_hash(tmp_path):
    def saved(name, masses):
        folder = ws.audit(STUMP, *rows_with_masses(masses), ws.Box(1)).save(tmp_path / name).parent
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    first, again, other = saved("a", [0.1, 0.2]), saved("b", [0.1, 0.2]), saved("c", [0.1, 0.2001])
    assert first == again
    hashes = [list(json.loads(files["report.json"])["hashes"].values()) for files in (first, other)]
    assert hashes[0][0] != hashes[1][0] and hashes[0][1] == hashes[1][1]


def test_unusual_labels_and_indexes_are_written(tmp_path):
    index = pd.MultiIndex.from_product([["p", "q"], pd.date_range("2020-01-01", periods=2)])
    X, y = pd.DataFrame({("a", 1): [-1, -0.2, 0.3, 2]}, index=index), np.array([-1, -1, 1, 1], np.int8)
    audit = ws.audit(DecisionTreeClassifier().fit(X.to_numpy(), y), X, y, ws.Box(0.5))
    audit.save(tmp_path, groups=[pd.Timestamp(0), 1, None, "x"])
    table = pd.read_csv(tmp_path / "rows.csv")
    assert table.label.tolist() == [-1, -1, 1, 1] and table.row.is_unique and table.group.isna().sum() == 1
    assert len(json.loads((tmp_path / "report.json").read_text())["groups"]["figures"]) == 4


def drift(X, gain):
    """The sensor's gain is off.

    Only the first line is shown.
    """
    return X * gain


@pytest.mark.parametrize(
    ("perturbation", "phrases"),
    [
        (
            ws.Box(0.5, 0.02, (0, 9)),
            ["up to ±0.5 plus up to ±2% of the reading, uniformly, kept from 0 to 9"],
        ),
        (ws.Gaussian([0.1, 0]), ["1 of 2 columns", "standard deviation 0.1", '"exact"']),
        (ws.Columns({0: {"above": 3, "step": 1}, 1: "exact"}), ["up to 3 higher, uniformly, in steps of 1"]),
        (
            ws.Columns({0: {"swaps": {1: [2]}, "probability": 0.05}, 1: "exact"}),
            ["probability 5%, 1 becomes 2"],
        ),
        (ws.Ball(0.5, 1), ["L1 ball of radius 0.5"]),
        (ws.Finite([np.negative, np.abs]), ["one of 2 maps, picked evenly: negative; absolute"]),
        (
            ws.Finite([partial(drift, gain=1.02), partial(drift, gain=0.98), lambda X: X]),
            ["drift (The sensor's gain is off) with gain=1.02; drift (", "with gain=0.98; a function"],
        ),
        (ws.Hamming(1, {0: [1, 2], 1: [1, 3]}), ["Up to 1 of these columns take another category"]),
        (
            ws.Warp.image(shift=0.5, bounds=(0, 1), shape=(1, 2)),
            ["shift in pixels along an axis: up to ±0.5"],
        ),
        (ws.Warp(np.add, ws.Box(0.25)), ["goes through add", "up to ±0.25"]),
    ],
)
def test_the_perturbation_in_words(perturbation, phrases, tmp_path):
    ws.audit(positive, np.ones((3, 2)), [True] * 3, perturbation, rho=0.2).save(tmp_path)
    words = json.dumps(json.loads((tmp_path / "report.json").read_text())["perturbation"], ensure_ascii=False)
    assert [phrase for phrase in phrases if phrase not in words] == []
