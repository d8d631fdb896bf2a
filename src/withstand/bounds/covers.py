"""How many small balls cover a large one, and how much more volume the large one has."""

import math
from numbers import Real

from withstand.bounds.logs import exp, log_ceiling, log_sum
from withstand.errors import InputError, check_count, check_positive
from withstand.limits import MAX_VALUES


def log_covering_number(
    radius: float, spacing: float, dimension: int, norm: float = 2
) -> tuple[float, float]:
    """Limits on ln N, where N balls of radius `spacing`, centred inside a ball of `radius`, just cover it.

    In any norm (R/s)^d ≤ N ≤ (1 + 2R/s)^d. In ℓ∞, and on a line, a grid of ⌈R/s⌉^d points is the best.
    """
    ratio = check_positive("the radius", radius, zero=True) / check_positive("the spacing", spacing)
    dimension = check_count("the dimension", dimension, most=MAX_VALUES)
    if not (isinstance(norm, Real) and norm >= 1):
        raise InputError(f"norm must be a number from 1 to infinity, not {norm!r}")
    if ratio <= 1:
        return 0.0, 0.0
    log_ratio = math.log(radius) - math.log(spacing)
    if norm == math.inf or dimension == 1:
        exact = dimension * (math.log(math.ceil(ratio)) if ratio < math.inf else log_ratio)
        return exact, exact
    return log_ceiling(dimension * log_ratio - 1e-12), dimension * log_sum(0.0, math.log(2) + log_ratio)


def log_halfspace_cover(dimension: int, gamma: float, norm: float) -> float:
    """ln K for halfspaces: a cover at spacing s = γr/2 of the ball of radius r + s."""
    return log_covering_number(2 + check_positive("gamma", gamma), gamma, dimension, norm)[1]


def log_volume_ratio(dimension: float, gamma: float) -> float:
    """ln κ = d·ln(1 + 1/γ): the ball of radius (1 + γ)r against the ball of radius γr (APU Lemma 7).

    In another doubling metric space, `dimension` is the exponent ζd of its measure.
    """
    log_inverse = -math.log(check_positive("gamma", gamma))
    growth = math.log1p(1 / gamma) if gamma >= 1 else log_sum(0.0, log_inverse)
    return check_positive("the dimension", dimension) * growth


def gamma_for_ratio(dimension: float, ratio: float) -> float:
    """The least γ at which κ = (1 + 1/γ)^d is at most `ratio`.

    >>> round(gamma_for_ratio(1000, 1001), 2)
    144.24
    """
    if check_positive("the volume ratio", ratio) <= 1:
        raise InputError(f"the volume ratio must be above 1, not {ratio!r}")
    step = math.log(ratio) / check_positive("the dimension", dimension)
    return exp(-step) / -math.expm1(-step)
