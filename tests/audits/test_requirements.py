import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import STUMP, positive, rows_with_masses
from withstand.audits.requirements import Requirement
from withstand.report.document import Report


@pytest.mark.parametrize("text", ["worst_case>=0.57", " Worst-case >= .57 ", "worst case ≥ 57%"])
def test_spellings(text):
    assert Requirement.parse(text) == Requirement("worst_case", 0.57)
    assert str(Requirement.parse(text)) == "worst_case>=0.57"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("probabilistic", "in quotes"),
        ("clean<=0.5", "looks like"),
        ("clean>=nan", "looks like"),
        ("clean>=85", r"in \[0, 1\]"),
        ("probablistic>=0.8", "did you mean 'probabilistic'"),
        ("recall[bad]>=0.6", r"looks like .*recall\[bad\]\.probabilistic"),
        ("balanced>=0.6", "balanced needs a figure"),
        ("recall.clean>=0.6", "names a class"),
        ("recall[ ].clean>=0.6", "names a class"),
        ("balanced[bad].clean>=0.6", "nothing else does"),
        ("each_group.clean>=0.6", "did you mean 'every_group'"),
    ],
)
def test_bad_requirements(text, cause):
    with pytest.raises(ws.InputError, match=cause):
        Requirement.parse(text)


def test_the_lower_limit_is_tested():
    audit = ws.audit(STUMP, *rows_with_masses([-0.2] * 20), ws.Box(1))  # the limit is 0.025^(1/20) = 0.8316
    assert Requirement.parse("clean>=0.831").met_by(audit)
    assert not Requirement.parse("clean>=0.832").met_by(audit)


def test_what_is_not_proved_does_not_pass():
    data = rows_with_masses([-0.2] * 20)
    assert not Requirement.parse("worst_case>=0.01").met_by(ws.audit(positive, *data, ws.Box(1)))
    with pytest.raises(ws.InputError, match="no worst case"):
        Requirement.parse("worst_case>=0.5").met_by(ws.audit(STUMP, *data, ws.Gaussian(1)))
    with pytest.raises(ws.InputError, match="only a smoothed model"):
        Requirement.parse("certified>=0.5").met_by(ws.audit(STUMP, *data, ws.Box(1)))


@pytest.mark.parametrize("label", ["Bad", ">=50K", "a[1].b", "0.5", "très bon"])
def test_a_label_is_kept_as_written(label):
    parsed = Requirement.parse(f"RECALL[{label}].Worst case >= 60%")
    assert parsed == Requirement("worst_case", 0.6, "recall", label) == Requirement.parse(str(parsed))


def outcomes(audit, *requirements, **contents):
    return json.loads(Report(audit, requirements=requirements, brief=True, **contents).json())["requirements"]


def audit_of(classes, counts):
    """Class k is predicted near 10k. `counts` has each class's rows that are safe, fragile and wrong."""
    model = DecisionTreeClassifier().fit(10 * np.arange(len(classes))[:, None], classes)
    offsets = [np.repeat([0, 4.5, 10] if k == 0 else [0, -4.5, -10], each) for k, each in enumerate(counts)]
    X = np.concatenate([10 * k + each for k, each in enumerate(offsets)])[:, None]
    return ws.audit(model, X, np.repeat(classes[: len(counts)], np.sum(counts, axis=1)), ws.Box(1))


def test_recall_is_tested_on_the_rows_of_its_class():
    audit = audit_of(["bad", "Bad"], [(30, 6, 4), (5, 0, 95)])
    clean, worst, other = outcomes(
        audit, "recall[bad].clean>=0.7", "recall[bad].worst_case>=0.7", "recall[Bad].average>=0.7"
    )
    assert [each["passed"] for each in (clean, worst, other)] == [True, False, False]
    assert (clean["value"], worst["value"], other["value"]) == pytest.approx((0.9, 0.75, 0.05))
    assert worst["lower"] == pytest.approx(binomtest(30, 40).proportion_ci().low)
    assert (worst["scope"], worst["subject"], other["subject"]) == ("recall", "bad", "Bad")
    assert (
        worst["title"] == "At least 70% of the rows labelled 'bad' are proved right under every allowed error"
    )
    with pytest.raises(ws.InputError, match="no class 'bda'"):
        outcomes(audit, "recall[bda].clean>=0.1")


@pytest.mark.parametrize(
    ("classes", "written"), [([0, 1], "1.0"), ([0.0, 1.0], "1"), ([False, True], "TRUE")]
)
def test_a_label_is_read_in_the_type_of_the_classes(classes, written):
    (found,) = outcomes(audit_of(classes, [(9, 0, 1), (1, 0, 3)]), f"recall[{written}].clean>=0")
    assert (found["subject"], found["value"]) == (classes[1], 0.25)


def test_a_model_that_never_alarms_passes_on_accuracy_alone():
    X, y = np.random.default_rng(0).normal(size=(2000, 2)), (np.arange(2000) < 60).astype(int)
    audit = ws.audit(DummyClassifier().fit(X[::2], y[::2]), X, y, ws.Box(0.1))
    found = outcomes(audit, "worst_case>=0.95", "recall[1].probabilistic>=0.3", "balanced.clean>=0.5")
    assert [(each["passed"], each["value"]) for each in found] == [(True, 0.97), (False, 0), (False, 0.5)]
    assert found[0]["advice"] is None and "weakest is class 1" in found[2]["advice"]


def test_a_class_without_rows_cannot_pass():
    audit = audit_of(["a", "b", "c"], [(50, 0, 0), (50, 0, 0)])
    recall, balanced = outcomes(audit, "recall[c].clean>=0", "balanced.clean>=0")
    for found in (recall, balanced):
        assert (found["passed"], found["value"], found["subject"]) == (False, None, "c")
        assert "No row is in class 'c'" in found["advice"]


def test_every_group_is_as_good_as_the_weakest():
    audit = audit_of([0, 1], [(100, 0, 0), (70, 0, 30)])
    groups = np.repeat(["small", "fine", "weak"], [4, 96, 100])
    loose, tight, short = outcomes(
        audit, *(f"every_group.clean>={x}" for x in (0.39, 0.5, 0.8)), groups=groups
    )
    assert loose["passed"] and loose["lower"] == pytest.approx(0.025**0.25)
    assert (tight["passed"], tight["subject"], tight["rows_needed"]) == (False, "small", 300)
    assert (short["subject"], short["value"], short["rows_needed"]) == ("weak", 0.7, None)
    declared = pd.Series(pd.Categorical(groups, ["small", "fine", "weak", "absent"]))
    (lacking,) = outcomes(audit, "every_group.clean>=0", groups=declared)
    assert (lacking["passed"], lacking["subject"]) == (False, "absent")
    (blank,) = outcomes(audit, "every_group.clean>=0.5", groups=[1.0] * 170 + [np.nan] * 30)
    assert not blank["passed"] and "missing values" in blank["advice"]
    with pytest.raises(ws.InputError, match="group of each row"):
        outcomes(audit, "every_group.clean>=0.1")


def test_the_rows_advised_for_a_balanced_accuracy_suffice():
    counts, wanted = np.array([(45, 0, 5), (7, 0, 3)]), "balanced.clean>=0.75"
    copies = outcomes(audit_of([0, 1], counts), wanted)[0]["rows_needed"] / 60
    assert Requirement.parse(wanted).met_by(audit_of([0, 1], counts * int(copies + 1)))
    assert not Requirement.parse(wanted).met_by(audit_of([0, 1], counts * int(copies - 1)))


def test_training_rows_never_pass():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X[:, 0] > X[:, 1]
    model = DecisionTreeClassifier().fit(X[:100], y[:100])
    seen, new = (ws.audit(model, X[part], y[part], ws.Box(0.01)) for part in (slice(100), slice(100, 200)))
    assert Report(new, requirements="clean>=0.5").passed and Report(seen).passed
    assert not Requirement.parse("clean>=0.5").met_by(seen)
    for audit, told in ((seen, False), (new, True)):
        report = Report(
            audit, requirements="clean>=0.5", brief=True, largest_scale=True, trained_on_rows=told
        )
        found = json.loads(report.json())
        assert not report.passed and found["trained_on_rows"] and found["largest_scales"][0]["scale"] is None
        assert "PASS" not in report.text() and "trained on these rows" in found["requirements"][0]["advice"]
    with pytest.raises(ws.InputError, match="trained on these rows"):
        seen.largest_scale("clean>=0.5")
