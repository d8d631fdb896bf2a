"""The test of whether each row's error mass is below a limit of its own."""

import math
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.driver import Driver
from withstand.engine.evidence import Batch
from withstand.engine.looks import doubling_looks, draw_in_looks
from withstand.randomness import subkeys
from withstand.rounding import EXACT_MASS_ERROR
from withstand.statistics import binomial
from withstand.statistics.sequential import fixed_schedule

_FIRST_LOOK = 64
_LAST_SHARE = 0.5  # of α
_GIVE_UP = 1e-3  # the level at which a mass counts as above its limit. A mistake costs a certificate, no more


class Bound(NamedTuple):
    """What a test found."""

    upper: Floats  # on the mass
    draws: Ints
    settled: Bools  # false if the draws ran out first


def least_mass(driver: Driver, alpha: float, draws: int, early: bool) -> float:
    """The lowest upper limit that the test can reach, which takes no error in all its draws."""
    if not driver.samples:
        return EXACT_MASS_ERROR
    return float(binomial.upper_limit(0, draws, alpha * _shares(_looks(draws, early))[-1]))


def draws_needed(limit: float, alpha: float) -> float:
    """The fewest draws that put a mass below `limit` if none is an error: the least n with (1 − limit)ⁿ < α."""
    for level in (alpha, alpha * _LAST_SHARE):
        count = math.log(level) / math.log1p(-limit)
        if count < _FIRST_LOOK:  # a single look has the whole of α
            break
    return math.floor(count) + 1 if math.isfinite(count) else math.inf


def bound_masses(
    driver: Driver, batch: Batch, limits: Floats, alpha: float, draws: int, early: bool
) -> Bound:
    """Upper limits on the masses, each of which fails with probability at most `alpha` wherever it stopped.

    They are Clopper and Pearson's, at looks that double. The last look has half of α and the others share the
    rest, so stopping `early` costs next to nothing on a row that needs every draw.
    """
    count, looks = len(limits), _looks(draws, early)
    bound = Bound(np.ones(count), np.zeros(count, dtype=np.int64), np.ones(count, dtype=bool))
    errors, shares = np.zeros(count, dtype=np.int64), _shares(looks)

    def draw(active: Ints, start: int, more: int) -> None:
        part = batch.take(active)
        tally = driver.masses(part._replace(keys=subkeys(part.keys, start + more)), fixed_schedule(more))
        exact = tally.draws == 0
        bound.upper[active[exact]] = np.minimum(tally.high[exact] + EXACT_MASS_ERROR, 1)
        errors[active] += tally.errors + tally.doubtful
        bound.draws[active[~exact]] = start + more

    def goes_on(active: Ints, look: int) -> Bools:
        sampled, total = bound.draws[active] == looks[look], looks[look]
        bound.upper[active[sampled]] = binomial.upper_limit(
            errors[active[sampled]], total, alpha * shares[look]
        )
        possible = binomial.lower_limit(errors[active], total, _GIVE_UP) < limits[active]
        return np.asarray(sampled & possible & (bound.upper[active] >= limits[active]))

    bound.settled[draw_in_looks(count, looks, draw, goes_on)] = False
    return bound


def _looks(draws: int, early: bool) -> list[int]:
    return doubling_looks(_FIRST_LOOK, draws) if early else [draws]


def _shares(looks: list[int]) -> list[float]:
    earlier = len(looks) - 1
    return [(1 - _LAST_SHARE) / earlier] * earlier + [_LAST_SHARE] if earlier else [1.0]
