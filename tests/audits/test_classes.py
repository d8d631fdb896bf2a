"""Recall and the majority class in every view, and the cost of a row."""

import json
import re

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import withstand as ws
from tests.audits.problems import STUMP, positive
from withstand.report.document import Report

# Under Box(1), True has 10 safe rows, 6 of mass 1/4 and 4 wrong ones. False has 75 safe rows and 5 wrong ones.
X = np.repeat([3, 0.5, -3, -3, 3], [10, 6, 4, 75, 5])[:, None]
Y = np.arange(100) < 20


def test_every_view_has_the_recalls_and_the_majority():
    audit = ws.audit(STUMP, X, Y, ws.Box(1))
    report = Report(audit, brief=True)
    for view in (repr(audit), re.sub(r"(\s*<.*?>\s*)+", " ", audit._repr_html_()), report.text()):
        assert re.search(r"recall of True \(20\) +80.0% +72.5% +50.0% +50.0%", view)
        assert re.search(r"majority class, False( +80.0%){4}", view)
    majority = json.loads(report.json())["majority"]
    assert (majority["label"], majority["value"], audit.warnings) == (False, 0.8, [])


def test_a_model_that_adds_nothing_gets_a_warning():
    collapsed, no_better = ws.audit(DummyClassifier().fit(X, Y), X, Y, ws.Box(1)).warnings
    assert "collapsed to the majority class: it gives False" in collapsed and "no better" in no_better
    assert "collapsed to one class: it gives True" in ws.audit(STUMP, abs(X), Y, ws.Box(1)).warnings[0]
    (warning,) = ws.audit(STUMP, -X, Y, ws.Box(1)).warnings
    assert "right on 9.0% of these rows, and always giving False is right on 80.0%" in warning


def test_many_classes_with_long_names_fit_a_terminal():
    names = np.array([f"{k}\x1b" + "x" * 80 for k in range(30)])
    audit = ws.audit(
        lambda X: names[X[:, 0].round().astype(int)], np.c_[:30], names, ws.Box(0.1), 0.2, budget=0
    )
    for view in (repr(audit), Report(audit).text()):
        assert max(map(len, view.splitlines())) <= 100 and "\x1b" not in view
        assert "weakest of 30 classes" in view and view.count("recall of") == 12


def test_a_cost_is_the_mean_over_the_rows():
    costs = ws.audit(STUMP, X, Y, ws.Box(1)).cost({"true": 5, False: 1})
    figures = [costs.clean, costs.average, costs.probabilistic, costs.worst_case]
    assert [each.value for each in figures] == pytest.approx([0.25, 0.325, 0.55, 0.55])
    assert all(0 < each.lower < each.value < each.upper < 5 for each in figures) and costs.certified is None
    assert re.search(r"average +0.325 ", repr(costs)) and "0.325" in costs._repr_html_()
    assert ws.audit(STUMP, X, Y, ws.Gaussian(1)).cost({True: 5, False: 1}).worst_case is None


def test_unknown_rows_are_paid_for():
    cost = ws.audit(positive, X, Y, ws.Box(1)).cost({True: 5, False: 1}).worst_case
    assert (cost.value, *cost.extent) == pytest.approx((1.8, 0.55, 1.8))
    assert cost.basis == "at most" and cost.lower < 0.55 and cost.upper > 1.8


def test_a_dear_class_without_rows_widens_the_limits():
    audit = ws.audit(STUMP, X[20:95], Y[20:95], ws.Box(1))
    assert audit.cost({True: 1000, False: 1}).clean.upper > 1000 * (1 - 0.025 ** (1 / 75))


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        ([5, 1], "must be {label"),
        ({True: 5}, "none for False"),
        ({True: 5, False: 1, "maybe": 2}, "no class 'maybe'"),
        ({True: 5, "TRUE": 1}, "two costs"),
        ({True: -5, False: 1}, "at least 0"),
        ({True: np.inf, False: 1}, "finite"),
        ({True: 0, False: 0}, "more than 0"),
    ],
)
def test_bad_costs(costs, cause):
    with pytest.raises(ws.InputError, match=cause):
        ws.audit(STUMP, X, Y, ws.Box(1)).cost(costs)
