"""Shattering, Rademacher complexity, covers and niceness, against brute force."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import OptimizeResult

import withstand as ws
from tests.theory.test_learners import SHAPES, table, whole_rows
from withstand import theory
from withstand.losses import Average, Ramp, Squared, Threshold, WorstCase
from withstand.theory import metric


@pytest.mark.parametrize("seed", range(25))
def test_vc_dimension_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    patterns = rng.random((rng.integers(1, 70), 7)) < rng.uniform(0.1, 0.6)
    subsets = (list(points) for size in range(7, -1, -1) for points in combinations(range(7), size))
    largest = next(each for each in subsets if len(set(map(tuple, patterns[:, each]))) == 2 ** len(each))
    assert theory.vc_dimension(patterns) == len(largest)
    assert theory.shatters(patterns, theory.largest_shattered(patterns))
    assert not theory.shatters(patterns, [0, 0])


def test_the_vc_dimension_of_thresholds_and_intervals():
    X, cuts = np.arange(8.0)[:, None], np.arange(-1, 8) + 0.5
    thresholds = theory.FiniteClass(map(theory.Interval, cuts))
    intervals = theory.FiniteClass(theory.Interval(*ends) for ends in combinations(cuts, 2))
    assert [theory.vc_dimension(each.predictions(X)) for each in (thresholds, intervals)] == [1, 2]


def test_shattering_needs_two_values():
    with pytest.raises(ws.InputError, match="3 values"):
        theory.vc_dimension([[0, 0.5], [1, 0]])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "loss", [WorstCase(), Threshold(0), Threshold(0.25), Average(), Ramp(0.75, 0.25)], ids=repr
)
def test_rademacher_complexity_equals_brute_force(shape, loss):
    hypotheses, ends = SHAPES[shape]
    signs = np.array(list(product([-1, 1], repeat=4)))
    for seed in range(5):
        values, labels, box, radii = whole_rows(seed, rows=4)
        expected = (table(ends, values, labels, radii, loss) @ signs.T).max(axis=0).mean() / 4
        found = theory.rademacher_complexity(hypotheses, values[:, None], labels, box, loss)
        assert found.exact
        assert found.lower == found.upper == pytest.approx(expected)


def test_a_shattering_loss_class_has_complexity_one_half():
    hard = theory.ShatteredLoss(5, 0.1)
    arguments = hard, hard.X, hard.y, hard.perturbation
    assert theory.rademacher_complexity(*arguments, Threshold(0.1)).value == pytest.approx(0.5)
    assert theory.rademacher_complexity(*arguments, Ramp(0.5)).value < 0.03


def test_the_sampling_error_covers_the_exact_complexity():
    class Table(theory.FiniteClass):
        def _table(self, problem):
            return losses

    losses = 4.0 * np.random.default_rng(0).integers(2, size=(3, 10))
    arguments = Table([None]), np.zeros((10, 1)), np.ones(10), ws.Box(0), Squared()
    exact = theory.rademacher_complexity(*arguments, draws=1024)
    sampled = [theory.rademacher_complexity(*arguments, 8, 0.5, seed) for seed in range(400)]
    assert exact.exact
    assert not sampled[0].exact
    assert 0 < np.mean([not each.lower <= exact.value <= each.upper for each in sampled]) <= 0.5
    assert exact.deviation(0.1) == pytest.approx(2 * exact.value + 12 * math.sqrt(math.log(20) / 20))
    assert min(each.deviation(0.1) for each in sampled) > exact.deviation(0.1) - 0.5


@pytest.mark.parametrize("seed", range(5))
def test_the_smallest_cover_equals_brute_force(seed):
    points = np.random.default_rng(seed).random((9, 2))
    distances = np.linalg.norm(points - points[:, None], axis=2)
    subsets = (list(each) for size in range(1, 10) for each in combinations(range(9), size))
    least = next(each for each in subsets if distances[each].min(axis=0).max() <= 0.3)
    found = theory.smallest_cover(distances, 0.3)
    assert len(found) == len(least)
    assert distances[found].min(axis=0).max() <= 0.3


def test_a_solution_that_leaves_a_point_uncovered_is_not_returned(monkeypatch):
    monkeypatch.setattr(metric, "milp", lambda *_, **__: OptimizeResult(status=0, x=np.array([1.0, 0.0])))
    with pytest.raises(ws.InputError, match="not proved"):
        theory.smallest_cover([[0, 2], [2, 0]], 1)


@pytest.mark.parametrize("norm", [1, 2, math.inf])
def test_a_cover_of_a_ball_is_no_smaller_than_the_covering_number(norm):
    ball, origin = ws.Ball(1.0, norm), np.zeros((1, 2))
    centres = np.vstack([move(origin) for move in theory.cover(ball, origin, spacing=0.4).functions])
    members = ball.sample(np.zeros((2000, 2)))
    assert np.linalg.norm(members[:, None] - centres, ord=norm, axis=2).min(axis=1).max() <= 0.4
    assert math.log(len(centres)) >= ws.bounds.log_covering_number(1, 0.4, 2, norm)[0] - 1e-9


SHIFTS = np.arange(-8, 9)
FAMILY = ws.Finite([lambda X, shift=shift: X + shift for shift in SHIFTS])
DISTANCES, INNER = abs(SHIFTS - SHIFTS[:, None]), np.flatnonzero(abs(SHIFTS) <= 4)
ROWS = np.arange(-3.0, 4)[:, None]


def test_thresholds_are_nice_and_their_cover_is_sandwiched():
    thresholds = theory.FiniteClass(map(theory.Interval, np.arange(-12, 12) + 0.5))
    found = theory.niceness(thresholds, ROWS, FAMILY, DISTANCES, INNER, radius=2)
    assert found
    assert len(found.cover) == 3
    for label in (-1, 1):
        inner, cover, whole = (
            thresholds.losses(
                ROWS, [label] * 7, ws.Finite([FAMILY.functions[each] for each in maps]), WorstCase()
            )
            for maps in (INNER, found.cover, range(17))
        )
        assert np.all((inner <= cover) & (cover <= whole))


def test_a_thin_interval_is_not_nice():
    hypotheses = theory.FiniteClass([theory.Interval(0.5), theory.Interval(0.5, 2.5)])
    found = theory.niceness(hypotheses, ROWS, FAMILY, DISTANCES, INNER, radius=2)
    assert not found
    model, row, shift = found.witness
    assert model == 1
    assert 0.5 < ROWS[row, 0] + SHIFTS[shift] <= 2.5


def test_distances_are_checked():
    with pytest.raises(ws.InputError, match="symmetric"):
        theory.smallest_cover([[0, 1], [2, 0]], 1)
    with pytest.raises(ws.InputError, match="17 maps"):
        theory.niceness(theory.FiniteClass([theory.Interval()]), ROWS, FAMILY, [[0]], [0], 1)
