"""The cause that a report gives for a failure, on problems that are built to have one."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import STUMP, positive, rows_with_masses
from withstand.report.document import Report

CORNERS = pd.DataFrame({"near": [-1, -1, 1, 1], "edge": [-1, 1, -1, 1]})
BOTH = DecisionTreeClassifier().fit(CORNERS, ["no", "no", "no", "yes"])  # whether both columns are positive


def saved(folder, audit, requirements, **contents):
    page = audit.save(folder, requirements=requirements, **contents).read_text(encoding="utf-8")
    return json.loads((folder / "report.json").read_text(encoding="utf-8")), " ".join(page.split())


@pytest.fixture(scope="module")
def audit():
    """`near` costs 10 rows a mass of 0.45, `edge` costs 30 rows 0.05, and among the "no" rows `edge` costs 5."""
    rows = [[0.1, 5]] * 10 + [[5, 0.9]] * 30 + [[5, -0.5]] * 5 + [[-5, -5]] * 55
    return ws.audit(BOTH, pd.DataFrame(rows, columns=list(CORNERS)), ["yes"] * 40 + ["no"] * 60, ws.Box(1))


@pytest.mark.parametrize(
    ("requirement", "gains"),
    [
        ("worst_case>=0.9", {"edge": 0.35, "near": 0.1}),
        ("probabilistic>=0.9", {"edge": 0.35, "near": 0.1}),
        ("average>=0.99", {"near": 0.045, "edge": 0.0275}),
        ("recall[no].worst_case>=0.99", {"edge": 5 / 60}),
        ("balanced.worst_case>=0.9", {"edge": (30 / 40 + 5 / 60) / 2, "near": 10 / 40 / 2}),
    ],
)
def test_columns_are_ranked_by_the_figure_that_failed(audit, requirement, gains, tmp_path):
    document, page = saved(tmp_path, audit, requirement)
    (found,) = document["diagnosis"]
    assert (found["cause"], found["clean"]) == ("fragile", 1)
    assert [each["column"] for each in found["columns"]] == list(gains)
    assert [each["gain"] for each in found["columns"]] == pytest.approx(list(gains.values()), abs=1e-6)
    assert f"measuring “<bdi>{next(iter(gains))}</bdi>” more precisely" in page


def test_the_weakest_class_and_group_are_named(audit, tmp_path):
    groups = ["early"] * 50 + ["late"] * 50
    document, page = saved(tmp_path, audit, "every_group.worst_case>=0.5", groups=groups)
    assert (document["diagnosis"][0]["rows"], document["weakest"]["group"]["value"]) == (50, 0.1)
    assert "weakest class is <b>“<bdi>yes<" in page and "weakest group is <b>“<bdi>early<" in page


def test_a_model_that_is_wrong_already_has_its_confusions_named(tmp_path):
    X, y = [[5.0]] * 16 + [[-5.0]] * 4, [True] * 10 + [False] * 9 + [True]
    requirements = ["worst_case>=0.9", "recall[True].clean>=0.95", "clean>=0.1"]
    document, page = saved(tmp_path, ws.audit(STUMP, X, y, ws.Box(1)), requirements)
    overall, of_true = document["diagnosis"]
    missed = {"label": True, "prediction": False, "rows": 1, "of": 11}
    assert (overall["cause"], overall["clean"], of_true["confusions"]) == ("wrong_already", 0.65, [missed])
    assert overall["confusions"] == [{"label": False, "prediction": True, "rows": 6, "of": 9}, missed]
    assert "“<bdi>False</bdi>” is taken for “<bdi>True</bdi>” in 6 of its 9 rows" in page


@pytest.mark.parametrize(
    ("model", "requirement", "cause", "phrase"),
    [
        (STUMP, "worst_case>=0.99", "too_few_rows", "about 370 would"),
        (positive, "worst_case>=0.5", "unknown_rows", "a kind of model that can be proved"),
        (STUMP, "recall[False].clean>=0", "no_rows", "There are no rows to show it"),
    ],
)
def test_a_lack_of_evidence_is_not_blamed_on_the_model(model, requirement, cause, phrase, tmp_path):
    audit = ws.audit(model, *rows_with_masses([-0.2] * 20), ws.Box(1))
    document, page = saved(tmp_path, audit, requirement)
    assert [found["cause"] for found in document["diagnosis"]] == [cause] and phrase in page


def test_a_brief_report_blames_no_column(audit):
    (found,) = json.loads(Report(audit, requirements="average>=0.99", brief=True).json())["diagnosis"]
    assert (found["cause"], found["columns"]) == ("fragile", None)


def test_very_many_changes_shorten_the_list_of_rows_and_keep_the_page_small(tmp_path):
    X = pd.DataFrame(np.ones((20, 300))).add_prefix("a reading with a long name, number ")
    perturbation = ws.Finite([np.positive, np.negative])
    audit = ws.audit(lambda X: X.iloc[:, 0] > 0, X, [True] * 20, perturbation)
    page = audit.save(tmp_path).read_text(encoding="utf-8")
    assert page.count('class="change"') == 13 * 300 and len(page.encode()) < 1e6


def test_a_threshold_names_its_class(tmp_path):
    audit = ws.audit(BOTH, CORNERS, BOTH.predict(CORNERS), ws.Box(0.1), threshold=0.3)
    sentence = "It decides for 'yes' where that has a probability of at least 0.3."
    assert sentence in " ".join(str(audit).split())
    assert saved(tmp_path, audit, [])[0]["event"]["description"].endswith(sentence)
