"""The sequential test, and the limits, for a mass that is too small to be reached by making every draw.

The evidence for "below ρ" is that of `sequential`. Its evidence for "above" spreads its bet evenly from ρ to 1, and
so wastes ln(1/ρ) on a mass near ρ. Here the bet has the density ρ/p², which looks the same at every scale.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaincc, betaln, xlog1py, xlogy

from withstand.arrays import Floats, Ints
from withstand.limits import MAX_COUNTED_DRAWS
from withstand.statistics.sequential import Schedule, evidence_below, sequential_schedule

RARE = 1e-4  # a ρ below this is rare
ENOUGH_ERRORS = 100  # to tell a mass to about a tenth of itself
_LEAST_MASS = 1e-30


def counted_draws(rho: float) -> int:
    """So many that a mass of `rho` gives enough errors."""
    return math.ceil(min(ENOUGH_ERRORS / rho, MAX_COUNTED_DRAWS))


def rare_schedule(rho: float, alpha: float, draws: int) -> Schedule:
    """`sequential_schedule`, with this evidence for "above"."""
    schedule = sequential_schedule(rho, alpha, draws)
    failing, passing = np.floor(schedule.draws * rho).astype(np.int64), schedule.draws + 1
    while np.any(passing - failing > 1):
        middle = (passing + failing) // 2
        shown = _evidence_above(middle, schedule.draws, rho) >= math.log(1 / alpha)
        failing, passing = np.where(shown, failing, middle), np.where(shown, middle, passing)
    return schedule._replace(above=passing)


def resolving_schedule(first: int, last: int) -> Schedule:
    """From `first` draws on to `last`, until there are enough errors to tell the mass."""
    totals = [first]
    while totals[-1] < last:
        totals.append(min(2 * totals[-1], last))
    return Schedule(np.array(totals), np.full(len(totals), -1), np.full(len(totals), ENOUGH_ERRORS))


def up_to(schedule: Schedule, draws: int) -> Schedule:
    """The looks that take at most so many draws."""
    return Schedule(*(field[schedule.draws <= draws] for field in schedule))


def upper_limit(errors: Ints, draws: Ints, alpha: float) -> Floats:
    """The least ρ that the test shows the mass to be below. It holds however the draws were stopped."""
    return _limit(evidence_below, errors, draws, alpha, 1.0)


def lower_limit(errors: Ints, draws: Ints, alpha: float) -> Floats:
    """The greatest ρ that it shows the mass to be above, or 0."""
    limits = _limit(_evidence_above, errors, draws, alpha, _LEAST_MASS)
    return np.where(limits > _LEAST_MASS, limits, 0.0)


def _limit(evidence: Callable[..., Floats], errors: Ints, draws: Ints, alpha: float, end: float) -> Floats:
    """By bisection of the logarithm, between the share of errors and an `end` towards which the evidence grows."""
    pairs, inverse = np.unique(errors + 1j * draws, return_inverse=True)
    errors, draws = pairs.real, pairs.imag
    inner, outer = np.maximum(errors / draws, _LEAST_MASS), np.full(len(pairs), end)
    for _ in range(32):
        middle = np.sqrt(inner * outer)
        shown = evidence(errors, draws, middle) >= math.log(1 / alpha)
        inner, outer = np.where(shown, inner, middle), np.where(shown, middle, outer)
    return outer[inverse]


def _evidence_above(errors: Any, draws: Any, rho: Any) -> Floats:
    """It needs two errors. With fewer, none is claimed."""
    shapes = np.maximum(errors - 1, 1), draws - errors + 1
    with np.errstate(divide="ignore", invalid="ignore"):
        mixture = np.log(rho) + betaln(*shapes) + np.log(betaincc(*shapes, rho))
        return np.where(errors >= 2, mixture - xlogy(errors, rho) - xlog1py(draws - errors, -rho), -np.inf)
