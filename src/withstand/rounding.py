"""Every allowance for rounding that a proof or an exact mass makes.

Kernels (see withstand.kernels) compile these constants in, so they are compiled again when this file changes.
"""

from typing import Any

import numpy as np

from withstand.arrays import Bools, Floats

DOUBLE_EPSILON, SINGLE_EPSILON = 2.0**-52, 2.0**-23

# The share by which a length or a limit is moved to the safe side of its rounding: the edge of a ball, a count of
# steps (so that 0.3 holds three of 0.1), and the volumes behind a smoothed model's certificate.
ALLOWANCE = 1e-9

# Multiples of 1/GRID whose sizes total less than EXACT_TOTAL add without error, even in float32.
GRID, EXACT_TOTAL = 2.0**10, 2.0**13

GAUSSIAN_REACH = (
    9.0  # standard deviations at which a Gaussian column's enclosure ends; the mass beyond is 2e-19
)
BEYOND_REACH = 3e-19  # added to an exact mass for each column, for the draws beyond that
LOOSEST_CLOSED_FORM = 1e-7  # a closed form with a larger error gives way to sampling
EXACT_MASS_ERROR = 1e-6  # added to an exact mass that a certificate rests on; far above its error

_SPARE_TERMS = 16  # roundings beyond those of a sum itself, for scalers and the link function


def on_grid(values: Any, below: float = np.inf) -> Bools:
    """Where a value is a multiple of 1/GRID, and of a size `below` a limit."""
    return np.asarray((values * GRID == np.rint(values * GRID)) & (np.abs(values) < below))


def leaf_sum_error(trees: int, total: float, epsilon: float) -> float:
    """A bound on the error in a gap between two sums of leaves. Each addition errs by half an epsilon of the total."""
    return epsilon / 2 * (trees + _SPARE_TERMS) * (total + 1)


def linear_score_error(features: int, size: Floats, epsilon: float, in_single: bool) -> Floats:
    """A bound on the error, ours and the source's, in a gap between two linear scores whose terms total `size`."""
    return np.asarray((4 * epsilon + SINGLE_EPSILON * in_single) * (features + _SPARE_TERMS) * size)


def block_error(roundings: int, size: Floats, largest: Floats, epsilon: float) -> Floats:
    """A bound on the error in some affine layers whose terms total `size`, and meet so many `roundings` at most.

    No number on the way exceeds `largest`. It is infinite where one may overflow, and it allows for those that are
    flushed to zero, and for the doubles in which the layers were folded.
    """
    flushed, limit = (2.0**-120, 1e37) if epsilon > DOUBLE_EPSILON else (2.0**-1000, 1e150)
    share = np.expm1(roundings * (epsilon / 2 + DOUBLE_EPSILON))
    return np.where(largest * (1 + share) < limit, share * size + flushed * largest * (1 + share), np.inf)


def tidied(masses: Floats) -> Floats:
    """Exact masses without the last bits' noise, so that 1 − 0.99 does not exceed ρ = 0.01. Tiny ones are kept."""
    rounded = np.round(masses, 13)
    return np.where(np.abs(rounded - masses) <= ALLOWANCE * masses, rounded, masses)
