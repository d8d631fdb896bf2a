"""Each view takes its words from the event, and leaves out what the event does not have."""

import json

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import withstand as ws
from withstand.report.document import Report

generator = np.random.default_rng(0)
X = generator.normal(size=(200, 2))
NUMBERS = X @ [1, 2] + generator.normal(0, 0.2, 200)
LABELS = np.where(NUMBERS > 1, "high", "low")
CLASSIFIER, REGRESSOR = LogisticRegression().fit(X, LABELS), LinearRegression().fit(X, NUMBERS)
BOX = ws.Box(0.1)


def test_without_labels_no_view_speaks_of_accuracy():
    audit, other = (ws.audit(CLASSIFIER, X, None, BOX, threshold=each) for each in (0.5, 0.2))
    wanted = ["recall[high].probabilistic>=0.5", "balanced.worst_case>=0.99"]
    report = Report(audit, baselines={"other": other}, requirements=wanted, brief=True, largest_scale=True)
    found, costs = json.loads(report.json()), audit.cost({"high": 2, "low": 1})
    titles = " ".join(each["title"] for each in found["requirements"])
    for view in (repr(audit), audit._repr_html_(), report.text(), repr(ws.compare(audit, other)), titles):
        assert "stab" in view.lower()
        assert not [
            word for word in ("accura", "clean", "majority", "wrong", "recall of") if word in view.lower()
        ]
    assert "clean" not in repr(costs) and "predicted high" in repr(audit)
    assert (found["majority"], found["ceiling"], found["event"]["noun"]) == (None, None, "stability")
    assert audit.by_class().rows["high"] == np.sum(CLASSIFIER.predict(X) == "high")
    with pytest.raises(ws.InputError, match="without labels"):
        Report(audit, requirements="clean>=0.5")


@pytest.mark.parametrize("targets", [NUMBERS, None], ids=["regression", "drift"])
def test_numbers_have_no_classes(targets):
    audit = ws.audit(REGRESSOR, X, targets, BOX, within=0.7)
    report = Report(audit, requirements="every_group.worst_case>=0.5", groups=LABELS, brief=True)
    found = json.loads(report.json())
    assert (found["classes"], found["majority"], found["ceiling"], found["passed"]) == ([], None, None, True)
    for view in (repr(audit), report.text()):
        assert "within 0.7" in view and "class" not in view
    for call in (
        audit.by_class,
        lambda: audit.cost({0: 1}),
        lambda: audit.largest_scale("balanced.average>=0.5"),
        lambda: Report(audit, requirements="recall[1].average>=0.5"),
    ):
        with pytest.raises(ws.InputError, match="no classes"):
            call()


def test_a_comparison_needs_one_question():
    plain, cautious = (ws.audit(CLASSIFIER, X, LABELS, BOX, threshold=each) for each in (None, 0.1))
    assert ws.compare(plain, cautious).clean.finding == "better"
    near, far = (ws.audit(REGRESSOR, X, NUMBERS, BOX, within=each) for each in (0.3, 0.6))
    assert ws.compare(near, near).clean.value == 0
    for pair in ((near, far), (plain, near), (plain, ws.audit(CLASSIFIER, X, None, BOX))):
        with pytest.raises(ws.InputError, match="one kind of failure"):
            ws.compare(*pair)
