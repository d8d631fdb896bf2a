"""Simulations of the limits by class and by group. Each must hold, and must be seen to fail at a third of its width."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from tests.audits.problems import STUMP, most_misses, positive
from withstand.audits import tolerance, variants
from withstand.audits.classes import majority
from withstand.audits.costs import Costs
from withstand.audits.requirements import Requirement

RUNS, ROWS, TAIL = 300, 400, 0.05
RARE, RECALLS = 0.2, np.array([0.9, 0.6])  # the share of the class True, and the recall of False and of True


def records(alpha, lies="up", rare=RARE):
    """Audits of fresh rows, whose tests of a row's mass err in one direction as often as `alpha` allows."""
    generator = np.random.default_rng(0)
    model, settings = (positive, {"alpha": alpha}) if alpha else (STUMP, {})
    X, y = np.full((ROWS, 1), 3.0), np.ones(ROWS, bool)
    record = ws.audit(model, X, y, ws.Box(1), 0.2, 1 - 2 * TAIL, budget=0, **settings)._record
    for _ in range(RUNS):
        labels = generator.random(ROWS) < rare
        robust, erring = generator.random(ROWS) < RECALLS[labels.astype(int)], generator.random(ROWS) < alpha
        below = robust | erring if lies == "up" else robust & ~erring
        outcomes = record.outcomes._replace(below=below, above=~below)
        yield replace(record, outcomes=outcomes, problem=replace(record.problem, labels=labels))


def assert_holds_and_is_needed(limits, truth, side):
    """`side` is 1 for lower limits, and −1 for upper ones."""
    excess = side * (np.array(limits) - truth)
    assert np.sum(excess > 0) <= most_misses(RUNS, TAIL) < np.sum(excess - 2 / 3 * excess.mean() > 0)


@pytest.mark.parametrize("alpha", [0, 0.15])
@pytest.mark.parametrize(("scope", "truth"), [("recall[True]", RECALLS[1]), ("balanced", RECALLS.mean())])
def test_limits_by_class(scope, truth, alpha):
    requirement = Requirement.parse(f"{scope}.probabilistic>=0.5")
    assert_holds_and_is_needed(
        [requirement.finding(each, None).figure.lower for each in records(alpha)], truth, 1
    )


def test_the_upper_limit_of_a_balanced_accuracy():
    requirement = Requirement.parse("balanced.probabilistic>=0.5")
    limits = [requirement.finding(each, None).figure.upper for each in records(0.15, "down")]
    assert_holds_and_is_needed(limits, RECALLS.mean(), -1)


@pytest.mark.parametrize("alpha", [0, 0.15])
def test_every_group_needs_no_correction(alpha):
    """The worst case for an intersection-union test: one group falls just short, and the others are far above."""
    requirement, limits = Requirement.parse("every_group.probabilistic>=0.6"), []
    for record in records(alpha):
        groups = pd.Series(np.where(record.labels, 2, np.arange(ROWS) % 2))
        limits.append(requirement.finding(record, groups).figure.lower)
    assert_holds_and_is_needed(limits, RECALLS[1], 1)


@pytest.mark.parametrize(
    ("prices", "alpha", "lies"), [((1, 5), 0, "up"), ((1, 5), 0.3, "up"), ((5, 4), 0.15, "down")]
)
def test_the_limits_of_a_cost(prices, alpha, lies):
    truth = np.multiply(prices, [1 - RARE, RARE]) @ (1 - RECALLS)
    costs = [
        Costs(each, dict(zip([False, True], prices, strict=True))).probabilistic
        for each in records(alpha, lies)
    ]
    if lies == "up":
        assert_holds_and_is_needed([each.upper for each in costs], truth, -1)
    else:
        assert_holds_and_is_needed([each.lower for each in costs], truth, 1)


def test_the_majority_of_two_equal_classes():
    assert_holds_and_is_needed([majority(each).lower for each in records(0, rare=0.5)], 0.5, 1)


def test_the_largest_scale_is_seldom_too_large():
    """Rows lie evenly up to 0.099 from the boundary, so 79.8% are safe at a scale of 0.02."""
    generator, runs = np.random.default_rng(0), 100

    def too_large(confidence):
        X = generator.uniform(0, 0.099, (300, 1))
        audit = ws.audit(STUMP, X, np.ones(300, bool), ws.Box(1), confidence=confidence)
        return audit.largest_scale("worst_case>=0.8") >= 0.02

    holding, narrow = (sum(too_large(confidence) for _ in range(runs)) for confidence in (0.8, 0.3))
    assert holding <= most_misses(runs, 0.1) < narrow


def test_many_scales_give_no_more_chances(monkeypatch):
    """The requirement is just false at every scale, with fresh luck at each. Any scale at all is a false claim."""
    generator, record = np.random.default_rng(0), next(records(0))

    def examined(*_):
        below = generator.random(ROWS) < 0.799
        return record.outcomes._replace(below=below, above=~below), record.driver

    monkeypatch.setattr(variants, "examined_under", examined)
    wanted = [Requirement("probabilistic", 0.8)]
    found = [tolerance.largest_scales(record, ws.Box(1), wanted, None)[0] for _ in range(RUNS)]
    assert 0 < sum(scale is not None for scale in found) <= most_misses(RUNS, TAIL)
