"""The sequential test of whether a row's error mass is below or above ρ.

The evidence for "below" is the likelihood ratio against ρ, averaged uniformly over the masses below ρ. By
Ville's inequality it ever reaches 1/α with probability at most α if the mass is ρ or more, whenever one stops.
"Above" is its mirror image.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaln, xlog1py, xlogy

from withstand.arrays import Floats, Ints
from withstand.errors import InputError
from withstand.limits import MAX_COUNTED_DRAWS, MAX_DRAWS
from withstand.statistics.planning import least_whole

BLOCK = 256  # every look but the last of those that are made comes after a multiple of this many draws
_MOST_COUNTED = 2**53  # draws, far beyond what any run can take


class Schedule(NamedTuple):
    """When to look at a row's errors, and which counts end its draws."""

    draws: Ints  # in all, at each look
    below: Ints  # at most this many errors show the mass to be below ρ; −1 if no count does
    above: Ints  # at least this many show it to be above


def fixed_schedule(draws: int) -> Schedule:
    """A set number of draws, with no test."""
    return Schedule(np.array([draws]), np.array([-1]), np.array([draws + 1]))


def sequential_schedule(rho: float, alpha: float, draws: int) -> Schedule:
    """Looks that grow by about a quarter up to `draws`, which must be able to show a mass below `rho`.

    At ρ = 0 one error shows "above", and nothing shows "below".
    """
    looks = [min(BLOCK, draws)]
    while looks[-1] < draws:
        looks.append(min(looks[-1] + BLOCK * max(1, looks[-1] // (4 * BLOCK)), draws))
    totals = np.union1d(looks, [min(draws, MAX_DRAWS)])  # where draws that must be made come to an end
    if rho == 0:
        return Schedule(totals, np.full_like(totals, -1), np.ones_like(totals))
    below = _most_errors(totals, rho, alpha)
    if below[-1] < 0 and draws < MAX_COUNTED_DRAWS:  # at the limit, exact masses may still show it
        raise InputError(
            f"{draws:,} draws a row can never show an error mass below {rho:g} at alpha = {alpha:g}: "
            f"that takes at least {least_draws(rho, alpha):,}"
        )
    return Schedule(totals, below, totals - _most_errors(totals, 1 - rho, alpha))


def least_draws(rho: float, alpha: float) -> int:
    """How many draws without an error show a mass below `rho`."""
    target = math.log(1 / alpha)
    draws = least_whole(lambda draws: bool(evidence_below(0, draws, rho) >= target), 1, _MOST_COUNTED)
    return 2 * _MOST_COUNTED if draws is None else draws


def anytime_upper_limit(errors: Ints, draws: Ints, alpha: float) -> Floats:
    """The least ρ that the test shows the mass to be below. It holds however the draws were stopped."""
    pairs, inverse = np.unique(np.asarray(draws) * (MAX_DRAWS + 1) + errors, return_inverse=True)
    totals, counts = np.divmod(pairs, MAX_DRAWS + 1)
    low, high = counts / totals, np.ones(len(pairs))
    for _ in range(40):  # the evidence grows with ρ
        middle = (low + high) / 2
        shown = evidence_below(counts, totals, middle) >= math.log(1 / alpha)
        low, high = np.where(shown, low, middle), np.where(shown, middle, high)
    return high[inverse]


def anytime_lower_limit(errors: Ints, draws: Ints, alpha: float) -> Floats:
    """The mirror image of `anytime_upper_limit`."""
    return 1 - anytime_upper_limit(draws - errors, draws, alpha)


def evidence_below(errors: Any, draws: Any, rho: ArrayLike) -> Floats:
    right = draws - errors
    with np.errstate(divide="ignore", invalid="ignore"):
        mixture = betaln(errors + 1, right + 1) + np.log(betainc(errors + 1, right + 1, rho)) - np.log(rho)
        return np.asarray(mixture - xlogy(errors, rho) - xlog1py(right, np.negative(rho)))


def _most_errors(draws: Ints, rho: float, alpha: float) -> Ints:
    """The most errors that still show a mass below `rho`. The evidence falls as the errors grow."""
    passing, failing = np.full_like(draws, -1), np.ceil(draws * rho).astype(np.int64)
    while np.any(failing - passing > 1):
        middle = np.maximum((passing + failing) // 2, 0)
        shown = evidence_below(middle, draws, rho) >= math.log(1 / alpha)
        passing, failing = np.where(shown, middle, passing), np.where(shown, failing, middle)
    return passing
