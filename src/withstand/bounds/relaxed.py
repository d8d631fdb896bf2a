"""Learning against a stricter competitor (Raman, Subedi and Tewari, §5).

The sharper forms give each row K imaginary draws from the perturbation, so that the rows needed grow with
ln(1/ρ) and not with 1/ρ². Nothing is really drawn. docs/sharper-bounds.md has the proofs.
"""

import math
import sys
from functools import partial

from scipy.optimize import brentq

from withstand.bounds.capacity import Capacity, as_capacity
from withstand.bounds.covers import log_halfspace_cover
from withstand.bounds.guarantee import Guarantee
from withstand.bounds.logs import LN2, exp, log, log_ceiling, log_sum
from withstand.bounds.terms import (
    Size,
    basics,
    exact_minimiser,
    log_consistent,
    log_hoeffding,
    log_massart,
    minimiser_guarantee,
)
from withstand.errors import InputError, check_count, check_share

_ONE_MEASURE = (
    "The measure on the perturbation is any one that was fixed in advance, not all of them at once."
)
_MOST_LOG_DRAWS = 1e15


def prerm(vc: int | Capacity, rho: float, rho_star: float, sharp: bool = True) -> Guarantee:
    """Minimise the ρ*-loss, and be judged at a larger ρ (RST Theorem 5.2).

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    rho : float
        The error mass at which the learner is judged.
    rho_star : float
        The one below it, at which it is trained and the best model is judged.
    sharp : bool, default True
        The excess is a(n, K) + 2b(δ) + 2/n, for K = ⌈2·ln n/(ρ − ρ*)²⌉. Otherwise it is a/(ρ − ρ*) + 2b(δ).

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.prerm(vc=3, rho=0.1, rho_star=0.05).excess(100_000), 3)
    0.043
    """
    gap = check_share("rho", rho) - check_share("rho_star", rho_star, zero=True)
    if gap <= 0:
        raise InputError(
            f"rho_star must be below rho, but {rho_star} is not below {rho}: at rho itself no proper learner "
            "has a guarantee"
        )
    guarantee = partial(
        minimiser_guarantee,
        f"PRERM at ρ* = {rho_star:g}",
        "RST 5.2 sharper" if sharp else "RST 5.2",
        f"the learner's risk at ρ = {rho:g} is at most the best risk at ρ* = {rho_star:g} plus the excess",
        exact_minimiser(f"Threshold({rho_star:g})"),
        capacity=as_capacity(vc),
    )
    if sharp:
        return guarantee(log_maps=imaginary_draws(LN2 - 2 * math.log(gap)), slack=2)
    return guarantee(log_factor=-math.log(gap))


def rerm(vc: int | Capacity, rho: float, sharp: bool = True, realizable: bool = False) -> Guarantee:
    """Minimise the worst-case loss, and be judged at ρ (RST Theorem 5.3).

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    rho : float
        The error mass at which the learner is judged, above 0.
    sharp : bool, default True
        The excess is a(n, K) + 2b(δ) + 1/n, for K = ⌈ln n/ρ⌉. Otherwise it is a/ρ + 2b(δ).
    realizable : bool, default False
        For a model with no worst-case training error, whose risk at ρ is at most e(n, K) + 1/n. It needs `sharp`.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> bounds.rerm(vc=31, rho=0.01).rows_needed(0.1)
    117250
    >>> bounds.rerm(vc=31, rho=0.01, sharp=False).vacuous(1_000_000)
    True
    """
    capacity, log_rate = as_capacity(vc), -math.log(check_share("rho", rho))
    source = "RST 5.3 sharper" if sharp else "RST 5.3"
    if realizable and not sharp:
        raise InputError("the realizable form of rerm exists only with sharp=True")
    if realizable:
        return Guarantee(
            "RERM, realizable",
            source,
            f"the model's risk at ρ = {rho:g} is at most the excess",
            ("The model is right on the whole set of every training row.", _ONE_MEASURE, *basics(capacity)),
            _excess=lambda n, confidence, size: log_sum(
                log_consistent(capacity, n, confidence, size), -math.log(n)
            ),
            _size=imaginary_draws(log_rate),
        )
    guarantee = partial(
        minimiser_guarantee,
        "RERM",
        source,
        f"the learner's risk at ρ = {rho:g} is at most the best worst-case risk plus the excess",
        exact_minimiser("the worst-case loss"),
        _ONE_MEASURE,
        capacity=capacity,
    )
    if sharp:
        return guarantee(log_maps=imaginary_draws(log_rate), slack=1)
    return guarantee(log_factor=log_rate)


def finite_maps(vc: int | Capacity, maps: int) -> Guarantee:
    """With K maps, ERM on the worst-case loss or on any ρ-loss has excess a(n, K) + 2b(δ).

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    maps : int
        The number K of maps in the perturbation.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.finite_maps(vc=3, maps=8).excess(10_000), 3)
    0.106
    """
    log_maps = math.log(check_count("the number of maps", maps))
    return minimiser_guarantee(
        "ERM, finitely many maps",
        "RST §5.3",
        "the learner's risk is at most the best model's plus the excess",
        exact_minimiser("the worst-case loss, or a ρ-loss,"),
        f"The perturbation has at most {maps:,} maps.",
        capacity=as_capacity(vc),
        log_maps=lambda rows: log_maps,
    )


def tolerant_rerm(
    vc: int | Capacity,
    cover_size: int | None = None,
    *,
    dimension: int | None = None,
    gamma: float | None = None,
    norm: float = 2,
) -> Guarantee:
    """Minimise the worst case on a set, and be judged on a smaller one: a(n, K) + 2b(δ) (RST Theorem 5.4).

    Give either `cover_size`, or both `dimension` and `gamma`. The latter is for halfspaces, thresholds and stumps
    under balls of radius r and (1 + γ)r. K is then (3 + 4/γ)^d, or ⌈1 + 2/γ⌉^d if `norm` is infinite.

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    cover_size : int, optional
        K, such as the size of the cover that `theory.niceness` finds.
    dimension : int, optional
        The number d of columns that move.
    gamma : float, optional
        The tolerance γ, above 0.
    norm : float, default 2
        The exponent of the balls' norm, from 1 to ``math.inf``.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.tolerant_rerm(vc=3, dimension=2, gamma=1.0).excess(10_000), 3)
    0.113
    """
    if cover_size is not None and dimension is None and gamma is None:
        log_cover = math.log(check_count("the size of the cover", cover_size))
        nice = (
            "The smaller set is s-nice for the class, and cover_size members of the larger set come "
            "within s of every centre that shows it."
        )
    elif cover_size is None and dimension is not None and gamma is not None:
        log_cover = log_halfspace_cover(dimension, gamma, norm)
        nice = (
            f"The sets are balls of radius r and {1 + gamma:g}r, and the class is halfspaces or part of "
            "them, such as thresholds or stumps. Intervals, boxes and trees do not qualify."
        )
    else:
        raise InputError("tolerant_rerm takes either cover_size, or both dimension and gamma")
    return minimiser_guarantee(
        "Tolerant RERM",
        "RST 5.4",
        "the learner's worst-case risk on the smaller set is at most the best on the larger plus the excess",
        exact_minimiser(
            f"the worst-case loss on the larger set{', or on that cover,' if cover_size else ''}"
        ),
        nice,
        capacity=as_capacity(vc),
        log_maps=lambda rows: log_cover,
    )


def rho_for_rows(
    vc: int | Capacity, n: int, excess: float, delta: float = 0.05, sharp: bool = True, log: bool = False
) -> float:
    """The least ρ at which `rerm` has this excess with `n` rows.

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    n : int
        The number of training rows.
    excess : float
        The bound that is wanted.
    delta : float, default 0.05
        The chance that the bound fails.
    sharp : bool, default True
        As for `rerm`.
    log : bool, default False
        Give ln ρ instead. The sharper ρ soon falls below every float, and is then rounded up, never to 0.

    Returns
    -------
    float
        ρ, which is 1 if there is none.

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.rho_for_rows(3, 10**6, 0.1, sharp=False), 6)
    0.092996
    >>> round(bounds.rho_for_rows(3, 10**5, 0.1, log=True), 2)
    -127.98
    """
    capacity, n = as_capacity(vc), check_count("n", n, most=10**18)
    confidence = capacity.penalty - math.log(check_share("delta", delta))
    slack = 1 / n if sharp else 0.0
    room = check_share("excess", excess, one=True) - 2 * exp(log_hoeffding(n, confidence)) - slack
    log_rho = 0.0
    if room > exp(log_massart(capacity, n)):
        log_rho = _log_sharp_rho(capacity, n, room) if sharp else log_massart(capacity, n) - math.log(room)
        log_rho = min(log_rho + 1e-12 * (1 + abs(log_rho)), 0.0)  # so that rounding cannot undo the bound
    return log_rho if log else max(exp(log_rho), sys.float_info.min)


def imaginary_draws(log_rate: float) -> Size:
    """n to ln K, for K = ⌈rate·ln n⌉."""
    return lambda rows: log_ceiling(log_rate + log(math.log(rows)))


def _log_sharp_rho(capacity: Capacity, n: int, room: float) -> float:
    """ln(ln n/K), for the most draws K with a(n, K) ≤ `room`."""

    def overshoot(log_draws: float) -> float:
        return exp(log_massart(capacity, n, log_draws)) - room

    log_draws = _MOST_LOG_DRAWS  # a finite class never runs out of room
    if overshoot(log_draws) > 0:
        log_draws = brentq(overshoot, 0.0, log_draws, xtol=1e-13, maxiter=500)
    if log_draws < 53 * LN2:
        log_draws = math.log(math.floor(math.exp(log_draws)))
    return math.log(math.log(n)) - log_draws
