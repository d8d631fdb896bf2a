import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import withstand as ws
from tests.audits.problems import STUMP, positive
from withstand.audits import record
from withstand.audits.requirements import Requirement
from withstand.audits.stream import audit_chunks
from withstand.audits.tolerance import SCALES
from withstand.report.document import Report

X = np.random.default_rng(0).normal(0, 5, (300, 1))
Y, GROUPS = X[:, 0] > 0, np.arange(300) % 3


@pytest.mark.parametrize(
    "text",
    [
        "worst_case>=0.9",
        "recall[True].probabilistic>=0.6",
        "balanced.average>=0.8",
        "every_group.worst_case>=0.7",
    ],
)
def test_a_fresh_audit_passes_at_that_scale_and_fails_at_the_next(text):
    scale = ws.audit(STUMP, X, Y, ws.Box(0.5)).largest_scale(text, groups=GROUPS)
    at, beyond = (ws.audit(STUMP, X, Y, ws.Box(0.5 * each)) for each in SCALES[SCALES.index(scale) :][:2])
    assert Requirement.parse(text).met_by(at, GROUPS) and not Requirement.parse(text).met_by(beyond, GROUPS)


def test_one_column_is_scaled_while_the_others_stay():
    """Each row is safe while the errors of a and b add up to less than 4.5."""
    frame = pd.DataFrame({"a": [4.5, -4.5] * 20, "b": 0.0, "c": 0.0})
    model = LogisticRegression().fit(frame, frame.a > 0)
    model.coef_, model.intercept_ = np.ones((1, 3)), np.zeros(1)
    audit = ws.audit(model, frame, frame.a > 0, ws.Box({"a": 1, "b": 2}))
    assert [audit.largest_scale("worst_case>=0.9", each) for each in (None, "a", "b")] == [1.25, 2, 1.5]
    for column, cause in (("c", "no error to scale"), ("d", "no column 'd'")):
        with pytest.raises(ws.InputError, match=cause):
            audit.largest_scale("worst_case>=0.9", column)


def test_the_ends_of_the_scales():
    audit = ws.audit(STUMP, X, Y, ws.Box(1))
    found = [audit.largest_scale(each) for each in ("worst_case>=0.999", "clean>=0.9", "average>=0.1")]
    assert found == [None, 100, 100]
    assert ws.audit(STUMP, X, Y, ws.Gaussian(1000)).largest_scale("probabilistic>=0.9") == 0
    with pytest.raises(ws.InputError, match="no radius to scale"):
        ws.audit(STUMP, X, Y, ws.Finite([np.abs])).largest_scale("worst_case>=0.1")


def test_the_search_ends_where_the_model_fails():
    def fussy(X):
        if X.max() > 7.2:
            raise ValueError("off the dial")
        return positive(X)

    audit = ws.audit(fussy, np.full((20, 1), 5.0), [True] * 20, ws.Box(1), rho=0.2, budget=0)
    assert audit.largest_scale("probabilistic>=0.5") == 2


def test_an_audit_in_chunks_tests_its_sample_and_says_so(monkeypatch):
    monkeypatch.setattr(record, "sample_limit", lambda problem: 200)
    chunks = [(X[part], Y[part], GROUPS[part]) for part in (slice(150), slice(150, 300))]
    audit, wanted = audit_chunks(STUMP, chunks, ws.Box(0.5)), "every_group.worst_case>=0.7"
    held = audit._record.sample(200, 0)
    expected = ws.audit(STUMP, X[held], Y[held], ws.Box(0.5)).largest_scale(wanted, groups=GROUPS[held])
    report = Report(audit, requirements=wanted, brief=True, largest_scale=True)
    assert json.loads(report.json())["largest_scales"] == [
        {"requirement": wanted, "scale": expected, "rows": 200}
    ]
    assert f"on a random 200 of the rows: {expected:g} times" in report.text()
