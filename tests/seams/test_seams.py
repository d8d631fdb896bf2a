"""A perturbation, an importer and an event, each from one file, get proofs and a report."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import withstand as ws
from tests.seams import toy_importer
from tests.seams.toy_event import CloseCall
from tests.seams.toy_perturbation import Fade
from withstand.audits.outcomes import Settings
from withstand.audits.record import Record
from withstand.engine.problem import Problem
from withstand.events import WRONG_LABEL
from withstand.models.importers import IMPORTERS
from withstand.workflows.audit import Audit

RADIUS, SHARE, LEAD = 0.2, 0.4, 0.6
TOYS = ("perturbation", "importer", "event")


def table(seed, count):
    generator = np.random.default_rng(seed)
    X = generator.normal(1, 1, (count, 2))
    return X, (X[:, 0] - 0.7 * X[:, 1] + generator.normal(0, 0.3, count) > 0.3).astype(int)


def model_and_cuts(core, is_toy):
    """A model, and the values at which its score may jump, in whichever column."""
    if core == "halfspaces":
        toy = toy_importer.Scorecard(np.array([2.0, -1.4]), -0.6)
        return toy if is_toy else LogisticRegression().fit(*table(0, 200)), []
    if is_toy:
        checks = [(0, 0.4, 0.7), (0, 1.0, 0.9), (0, 1.7, 0.6), (1, 0.5, -0.55), (1, 1.4, -0.8)]
        return toy_importer.Checklist(checks, 2), [limit for _, limit, _ in checks]
    model = GradientBoostingClassifier(n_estimators=12, max_depth=2, learning_rate=0.4, random_state=0)
    trees = [each.tree_ for each in model.fit(*table(0, 200)).estimators_.ravel()]
    return model, np.concatenate([tree.threshold[tree.feature >= 0] for tree in trees])


def leads(model, points, labels):
    return model.decision_function(points) * (2 * labels - 1)


def least_lead(model, cuts, lower, upper, label):
    """By brute force: the box's corners, and a point on each side of every cut."""
    beside = np.append(np.add(cuts, 1e-6), np.subtract(cuts, 1e-6))
    axes = [
        np.unique(np.clip([low, high, *beside], low, high)) for low, high in zip(lower, upper, strict=True)
    ]
    return leads(model, np.array(list(itertools.product(*axes))), label).min()


@pytest.fixture
def registered():
    IMPORTERS.append(toy_importer.IMPORTER)
    yield
    IMPORTERS.remove(toy_importer.IMPORTER)


@pytest.mark.usefixtures("registered")
@pytest.mark.parametrize("core", ["forest", "halfspaces"])
@pytest.mark.parametrize("toys", [*zip(TOYS), TOYS], ids="+".join)
def test_toys_get_proofs_and_a_report(toys, core, tmp_path):
    (model, cuts), (X, y) = model_and_cuts(core, "importer" in toys), table(1, 80)
    event, lead = (CloseCall(LEAD), LEAD) if "event" in toys else (WRONG_LABEL, 0)
    perturbation, ends = ws.Box(RADIUS), [X - RADIUS, X + RADIUS]
    if "perturbation" in toys:
        perturbation, ends = Fade(SHARE), [X, X * (1 - SHARE)]
    lower, upper = np.sort(ends, axis=0)

    problem = Problem.of(model, X, y, perturbation, event=event)
    audit = Audit(Record.of(problem, Settings.of(0.05, 0.95, None, 0.001, 1.0)), perturbation)
    page = audit.save(tmp_path)

    least = np.array([least_lead(model, cuts, *each) for each in zip(lower, upper, y, strict=True)])
    safe, right = least > lead, leads(model, X, y) > lead
    assert 0 < safe.sum() < right.sum(), "some rows must hold, and some must fail only when perturbed"
    assert np.any((least > 0) & ~safe) == ("event" in toys), "the event must matter"
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert audit.model.kind == core
    assert rows["verdict"].tolist() == np.where(safe, "proved", "broken").tolist()
    assert (audit.clean.value, audit.worst_case.value) == pytest.approx((right.mean(), safe.mean()))

    points = audit.counterexamples
    assert np.all((lower <= points) & (points <= upper))
    assert np.all(leads(model, points[~safe], y[~safe]) <= lead)

    draws = np.random.default_rng(2).uniform(lower, upper, (2000, *X.shape))
    failed = leads(model, draws.reshape(-1, 2), np.tile(y, len(draws))) <= lead
    assert audit.average.value == pytest.approx(1 - failed.mean(), abs=0.02)

    report = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert report["perturbation"]["kind"] == type(perturbation).__name__
    assert ("fades by up to 40%" in page.read_text(encoding="utf-8")) == ("perturbation" in toys)


@pytest.mark.parametrize("core", ["forest", "halfspaces"])
def test_without_its_line_in_the_registry_the_library_gets_no_proof(core):
    found = ws.verify(model_and_cuts(core, is_toy=True)[0], *table(1, 80), ws.Box(RADIUS))
    assert found.model.kind == "black box"
    assert set(found.verdict) == {"broken", "unknown"}
