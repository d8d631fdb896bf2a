import numpy as np
import pytest
from scipy.special import logit, ndtr
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.svm import LinearSVC

import withstand as ws
from tests.events.models import (
    CLASSIFIERS,
    LABELS,
    STEPS,
    TRAIN,
    X,
    Y,
    chances,
    check,
    classifier,
    on_members,
)
from withstand.audits.stream import audit_chunks


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_threshold_agrees_with_brute_force_also_where_a_score_hits_it(name):
    model = classifier(name)
    scores = on_members(chances(model))
    values, counts = np.unique(scores[(scores > 0) & (scores < 1)], return_counts=True)
    hit = float(values[counts.argmax()])
    for threshold in (0.12, 0.5, 0.3, hit, np.nextafter(hit, 1).item(), np.nextafter(hit, 0).item()):
        check((scores >= threshold) != Y[:, None], model, Y, 0.9, threshold=threshold)


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.1 + 0.2, 0.7])
def test_whole_votes_on_the_threshold_leave_no_row_unknown(threshold):
    model = classifier("pure forest")
    check((on_members(chances(model)) >= threshold) != Y[:, None], model, Y, threshold=threshold)


def test_masses_stay_exact():
    assert ws.error_mass(classifier("tree"), X, Y, ws.Box(0.7), threshold=0.25).exact.all()
    model = LogisticRegression().fit(TRAIN, LABELS)
    mass = ws.error_mass(model, X, Y, ws.Gaussian(1.0), threshold=0.12)
    above = ndtr((model.decision_function(X) - logit(0.12)) / np.linalg.norm(model.coef_))
    assert mass.exact.all() and np.allclose(mass.value, np.where(Y == 1, 1 - above, above))


@pytest.mark.parametrize("name", ["tree", "pure forest", "xgboost", "logistic"])
@pytest.mark.parametrize("positive", [None, 0])
def test_a_fixed_threshold_classifier_is_imported(name, positive):
    model = FixedThresholdClassifier(FrozenEstimator(classifier(name)), threshold=0.3, pos_label=positive)
    check(on_members(model.fit(TRAIN, LABELS).predict) != Y[:, None], model, Y)
    check((on_members(chances(model)) >= 0.6) != Y[:, None], model, Y, threshold=0.6)


@pytest.mark.parametrize("inner", [LogisticRegression(), LinearSVC()])
def test_a_tuned_threshold_classifier_is_imported(inner):
    model = TunedThresholdClassifierCV(inner, scoring="f1", cv=2, thresholds=9).fit(TRAIN, LABELS)
    check(on_members(model.predict) != Y[:, None], model, Y)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_a_native_booster_takes_a_threshold(name):
    model = classifier(name)
    booster = model.get_booster() if name == "xgboost" else model.booster_
    check((on_members(chances(model)) >= 0.2) != Y[:, None], booster, Y, threshold=0.2)


def test_a_function_of_probabilities_is_broken_where_its_model_is():
    model = classifier("logistic")
    found = ws.verify(chances(model), X, Y, ws.Box(1.0), threshold=0.12)
    own = ws.verify(model, X, Y, ws.Box(1.0), threshold=0.12)
    assert (
        np.array_equal(found.verdict == "broken", own.verdict == "broken") and "proved" not in found.verdict
    )


def test_a_network_takes_a_threshold():
    torch = pytest.importorskip("torch")
    for outputs in (1, 2):
        module = torch.nn.Linear(1, outputs, bias=False)
        module.weight.data = torch.tensor([[0.0], [1.0]])[-outputs:]
        mass = ws.error_mass(module, [[0.0]], [0], ws.Box(2.0), threshold=0.12)
        assert mass.lower[0] < (2 - logit(0.12)) / 4 < mass.upper[0]


@pytest.mark.parametrize("threshold", [None, 0.12])
def test_with_no_labels_the_decision_must_stay(threshold):
    model = classifier("xgboost")
    decide = model.predict if threshold is None else lambda rows: (chances(model)(rows) >= threshold) * 1
    changed = on_members(decide) != decide(X)[:, None]
    check(changed, model, None, threshold=threshold)
    whole = ws.audit(model, X, None, STEPS, threshold=threshold)
    parts = audit_chunks(model, [(X[:25], None), (X[25:], None)], STEPS, threshold=threshold)
    assert whole.worst_case == parts.worst_case and whole.worst_case.value == np.mean(~changed.any(axis=1))
    assert sorted(flip["from"] for flip in whole._flips) == [0, 1]
    for flip in whole._flips:
        own = decide(X) == flip["from"]
        assert (flip["to"], flip["rows"], flip["broken"]) == (
            1 - flip["from"],
            own.sum(),
            changed[own].any(axis=1).sum(),
        )
    assert len(whole._flips) == 2


@pytest.mark.parametrize(
    ("model", "question", "message"),
    [
        (LogisticRegression().fit(TRAIN, LABELS), {"threshold": 12}, "threshold must be"),
        (LogisticRegression().fit(TRAIN, LABELS), {"threshold": 0.1, "within": 1}, "not both"),
        (LogisticRegression().fit(TRAIN, np.arange(300) % 3), {"threshold": 0.1}, "two classes"),
        (LinearSVC().fit(TRAIN, LABELS), {"threshold": 0.1}, "no probabilities"),
        (lambda rows: rows[:, 0] / 7, {}, "give within= or threshold="),
    ],
)
def test_a_question_that_does_not_fit_the_model_is_refused(model, question, message):
    for y in (Y, None):
        with pytest.raises(ws.InputError, match=message):
            ws.audit(model, X + 0.01, y + 5 if y is not None and not question else y, STEPS, **question)
