"""What to change when no number of clean draws within the budget could certify a row."""

import math

import numpy as np
from scipy.special import ndtri

from withstand.arrays import Floats
from withstand.limits import MAX_DRAWS
from withstand.perturbations.base import Measure
from withstand.rounding import ALLOWANCE
from withstand.smoothing.evidence import DRAWS, Effort
from withstand.smoothing.nesting import Nesting, ShiftNesting, within_bounds
from withstand.smoothing.pairing import nesting_of, sigmas
from withstand.smoothing.testing import draws_needed

_LARGEST_FACTOR = 2.0**20


def out_of_reach(
    nesting: Nesting, attack: Measure, rows: Floats, least: float, effort: Effort, gamma: float | None
) -> str:
    """Why the tests cannot succeed and what would let them, or "" if they can.

    `least` is the lowest error mass that the draws can show. The figures are for a row of the data's largest
    values, on which the base model is never wrong. More noise costs accuracy and more draws only time, so draws
    come first, and stand alone if the usual number would do.
    """
    present = np.nan_to_num(rows)
    row = within_bounds(
        nesting.noise, present[np.abs(present).argmax(axis=0), np.arange(rows.shape[1])][None]
    )
    limit = best_limits(nesting, row)[0]
    if limit > least:
        return ""
    cause, needed = "no test covers a set this large beside the noise", math.inf
    if limit > 0:
        cause = f"it takes an error mass below {limit:.2g}, and {effort.draws:,} draws can show {least:.2g} at best"
        needed = draws_needed(limit * (1 - ALLOWANCE), effort.alpha)
    remedies = [f"{needed:,} draws"] if effort.draws < needed <= MAX_DRAWS else []
    if not remedies or needed > DRAWS:
        remedies += _more_noise(nesting.noise, attack, row, least, gamma)
        remedies += _gaussian_noise(nesting, row, least)
    return f"out of reach: {cause}; try {', or '.join(remedies or ['a smaller set'])}"


def best_limits(nesting: Nesting, rows: Floats) -> Floats:
    """The error mass that the more lenient test allows each row."""
    live = ~np.isnan(rows)
    return np.maximum(nesting.shift_limit(rows, live, np.ones(len(rows))), nesting.grown_limit(rows, live))


def _more_noise(noise: Measure, attack: Measure, row: Floats, least: float, gamma: float | None) -> list[str]:
    def works(factor: float) -> bool:
        return bool(best_limits(nesting_of(noise.scaled(factor), attack), row)[0] > least)

    failing, passing = 1.0, _LARGEST_FACTOR
    if not works(passing):
        return []
    while passing > failing * 1.001:
        middle = math.sqrt(failing * passing)
        failing, passing = (failing, middle) if works(middle) else (middle, passing)
    units = sigmas(noise)
    if units is not None and np.ptp(units[units > 0]) == 0:
        return [f"noise with sigma = {_rounded_up(units.max() * passing):g} or more"]
    if gamma is not None:
        return [f"gamma = {_rounded_up(gamma * passing):g} or more"]
    return [f"noise at least {_rounded_up(passing):g} times as large"]


def _gaussian_noise(nesting: Nesting, row: Floats, least: float) -> list[str]:
    if not (isinstance(nesting, ShiftNesting) and nesting.noise.bounded and least < 0.5):
        return []
    length = nesting.length(row, np.ones(1), np.ones(row.shape[1]), 2)[0]
    return [f"noise=Gaussian({_rounded_up(length / -ndtri(least)):g}) or more"] if length > 0 else []


def _rounded_up(value: float) -> float:
    """To three significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(value / unit) * unit
