"""How many small balls cover a large one, and how much more volume the large one has."""

import math
from numbers import Real

from withstand.bounds.logs import exp, log_ceiling, log_sum
from withstand.errors import InputError, check_count, check_positive
from withstand.limits import MAX_VALUES


def log_covering_number(
    radius: float, spacing: float, dimension: int, norm: float = 2
) -> tuple[float, float]:
    """Limits on ln N, where N small balls, centred inside a large one, just cover it.

    In any norm (R/s)^d ≤ N ≤ (1 + 2R/s)^d. In ℓ∞, and on a line, a grid of ⌈R/s⌉^d points is the best.

    Parameters
    ----------
    radius : float
        R, that of the large ball.
    spacing : float
        s, the radius of the small ones.
    dimension : int
        The number d of columns.
    norm : float, default 2
        The exponent of the balls' norm, from 1 to ``math.inf``.

    Returns
    -------
    lower, upper : float

    Examples
    --------
    >>> import math
    >>> from withstand import bounds
    >>> [round(math.exp(limit)) for limit in bounds.log_covering_number(1.0, 0.25, dimension=2)]
    [16, 81]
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

    Parameters
    ----------
    dimension : float
        The number d of columns that move. In another doubling metric space, it is the exponent ζd of its measure.
    gamma : float
        The tolerance γ, above 0.

    Returns
    -------
    float

    Examples
    --------
    >>> import math
    >>> from withstand import bounds
    >>> round(math.exp(bounds.log_volume_ratio(10, gamma=1.0)))
    1024
    """
    log_inverse = -math.log(check_positive("gamma", gamma))
    growth = math.log1p(1 / gamma) if gamma >= 1 else log_sum(0.0, log_inverse)
    return check_positive("the dimension", dimension) * growth


def gamma_for_ratio(dimension: float, ratio: float) -> float:
    """The least γ at which the volume ratio κ = (1 + 1/γ)^d is at most `ratio`.

    Parameters
    ----------
    dimension : float
        The number d of columns that move. In another doubling metric space, it is the exponent ζd of its measure.
    ratio : float
        The most that κ may be, above 1.

    Returns
    -------
    float

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.gamma_for_ratio(1000, 1001), 2)
    144.24
    """
    if check_positive("the volume ratio", ratio) <= 1:
        raise InputError(f"the volume ratio must be above 1, not {ratio!r}")
    step = math.log(ratio) / check_positive("the dimension", dimension)
    return exp(-step) / -math.expm1(-step)
