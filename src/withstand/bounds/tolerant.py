"""Smoothing and compression in the tolerant setting (Ashtiani, Pathak and Urner).

The attack set U, the smoothing set W and the reference set V are balls of radius r, γr and (1 + γ)r.
κ = (1 + 1/γ)^d is the volume of V over that of W.
"""

import math

from withstand.bounds.capacity import Capacity, as_capacity
from withstand.bounds.covers import log_volume_ratio
from withstand.bounds.guarantee import IN_ADVANCE, INDEPENDENT, Guarantee
from withstand.bounds.logs import LN2, log, log_sum
from withstand.bounds.relaxed import imaginary_draws
from withstand.bounds.terms import basics, exact_minimiser, log_consistent, log_hoeffding, minimiser_guarantee
from withstand.errors import check_count, check_positive
from withstand.statistics.planning import least_whole

_RISK = "the smoothed model's worst-case risk at radius r is at most the excess"
_EXACT_VOTE = (
    "The smoothed model takes the exact plurality over the ball of radius γr; a sampled vote adds its error."
)


def perturb_and_smooth(vc: int | Capacity, dimension: float, gamma: float, sharp: bool = True) -> Guarantee:
    """The worst-case risk of perturb-and-smooth is at most 2κ·e(n, 1), for κ = (1 + 1/γ)^d (APU Theorem 10).

    It is for a fit with no error on its draws, and grows exponentially with the dimension.

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    dimension : float
        The number d of columns that move. In another doubling metric space, it is the exponent ζd of its measure.
    gamma : float
        The tolerance γ, above 0.
    sharp : bool, default True
        Otherwise the factor is the paper's 3κ.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> bounds.perturb_and_smooth(vc=3, dimension=2, gamma=1).rows_needed(0.1)
    7437
    """
    capacity = as_capacity(vc)
    log_factor = math.log(2 if sharp else 3) + log_volume_ratio(dimension, gamma)
    return Guarantee(
        "Perturb-and-smooth",
        "APU 10 sharper" if sharp else "APU 10",
        _RISK,
        (
            f"Each row is replaced by one uniform draw from its ball of radius {1 + gamma:g}r.",
            "The fit makes no error on those draws. That is possible whenever some model of the class has no "
            "worst-case error at that radius.",
            _EXACT_VOTE,
            *basics(capacity),
        ),
        _excess=lambda n, confidence, _: log_factor + log_consistent(capacity, n, confidence),
    )


def rerm_and_smooth(vc: int | Capacity, dimension: float, gamma: float) -> Guarantee:
    """Minimise the worst case at radius (1 + γ)r, smooth over γr, and be judged at r.

    The excess is a(n, K) + 2b(δ) + 1/n, for K = ⌈2κ·ln n⌉ and κ = (1 + 1/γ)^d.

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    dimension : float
        The number d of columns that move. In another doubling metric space, it is the exponent ζd of its measure.
    gamma : float
        The tolerance γ, above 0.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.rerm_and_smooth(vc=3, dimension=2, gamma=0.1).excess(10_000), 3)
    0.125
    """
    draws = imaginary_draws(LN2 + log_volume_ratio(dimension, gamma))
    return minimiser_guarantee(
        "RERM-and-smooth",
        "RST 5.3, APU 11",
        _competition(gamma),
        exact_minimiser(f"the worst-case loss at radius {1 + gamma:g}r"),
        _EXACT_VOTE,
        capacity=as_capacity(vc),
        log_maps=draws,
        slack=1,
    )


def compression(vc: int | Capacity, dimension: float, gamma: float, realizable: bool = False) -> Guarantee:
    """The compression learner at the paper's full size of k rows (APU Theorem 15 and Corollary 16).

    k is `block_size` times `boosting_rounds`, and the excess is k/(n − k) + √((k·ln
    n + ln(2/δ))/(2(n − k))) + b(δ/2). For the size that a fit reached, which is far smaller, see
    `compression_scheme`.

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    dimension : float
        The number d of columns that move. In another doubling metric space, it is the exponent ζd of its measure.
    gamma : float
        The tolerance γ, above 0.
    realizable : bool, default False
        Some model has no worst-case training error at radius (1 + γ)r. The risk is then at most (k·ln
        n + ln(1/δ))/(n − k).

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> guarantee = bounds.compression(vc=3, dimension=2, gamma=1.0, realizable=True)
    >>> guarantee.vacuous(100_000), guarantee.vacuous(10_000_000)
    (True, False)
    """
    capacity, log_ratio = as_capacity(vc), log_volume_ratio(dimension, gamma)
    block = block_size(capacity)

    def bound(n: int, confidence: float, size: float) -> float:
        stored, confidence = int(size), confidence + capacity.penalty
        if realizable:
            return _log_compression(n, stored, 0, stored * math.log(n) + confidence)
        held_out = _log_compression(n, stored, stored, stored * math.log(n) + confidence + LN2)
        return log_sum(held_out, log_hoeffding(n, confidence + LN2))

    radius = f"at radius {1 + gamma:g}r"
    return Guarantee(
        "Compression, realizable" if realizable else "Compression",
        "APU 15",
        _RISK if realizable else _competition(gamma),
        (
            f"Some model of the class has no worst-case training error {radius}, and the oracle finds one."
            if realizable
            else f"The learner keeps the rows that an exact minimiser of the worst case {radius} gets right.",
            f"It boosts for the paper's full number of rounds, with {block:,} rows in each.",
            _EXACT_VOTE,
            *basics(capacity),
        ),
        _excess=bound,
        _size=lambda rows: block * boosting_rounds(rows, log_ratio),
    )


def compression_scheme(
    size: int, errors: int = 0, *, fixed_size: bool = False, fixed_blocks: bool = False
) -> Guarantee:
    """The risk of a model that is rebuilt from k training rows (APU Lemma 13).

    With no training errors it is at most c/(n − k), for c = k·ln n + ln(1/δ). With E errors it is at most
    E/(n − k) + √(c/(2(n − k))).

    Parameters
    ----------
    size : int
        The number k of stored rows, repeats counted.
    errors : int, default 0
        The number E of training rows on which the model has a loss.
    fixed_size : bool, default False
        Whether the size was fixed in advance. Otherwise δ becomes δ/(k(k + 1)).
    fixed_blocks : bool, default False
        Whether the lengths of the blocks were. Otherwise ln n becomes ln 2n.

    Returns
    -------
    Guarantee

    Examples
    --------
    >>> from withstand import bounds
    >>> bounds.compression_scheme(20, fixed_size=True, fixed_blocks=True).rows_needed(0.1)
    1515
    """
    size = check_count("the size of the compression", size, most=10**18)
    errors = check_count("the number of errors", errors, least=0, most=10**18)
    surcharge = (0.0 if fixed_size else math.log(size * (size + 1))) + (0.0 if fixed_blocks else size * LN2)
    fixed = [what for what, given in (("size", fixed_size), ("block lengths", fixed_blocks)) if given]
    return Guarantee(
        f"Compression to {size:,} rows",
        "APU 13",
        "the rebuilt model's risk is at most the excess",
        (
            "The stored rows alone rebuild the model: no seed, scaler or setting depends on the other rows.",
            f"The model has a loss on at most {errors:,} training rows. A row that is not certified counts.",
            *(f"The scheme has its {what} fixed in advance." for what in fixed),
            INDEPENDENT,
            IN_ADVANCE,
        ),
        _excess=lambda n, confidence, _: _log_compression(
            n, size, errors, size * math.log(n) + confidence + surcharge
        ),
    )


def block_size(vc: int | Capacity) -> int:
    """The rows from which any consistent model has error at most 1/3, with probability at least 1/2.

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.

    Returns
    -------
    int
        The size of a block in the paper's compression scheme.

    Examples
    --------
    >>> from withstand import bounds
    >>> bounds.block_size(3)
    160
    """
    capacity = as_capacity(vc)
    rows = least_whole(lambda n: log_consistent(capacity, n, LN2) <= -math.log(3), 1, 2**200)
    return check_count("the size of a block", rows)


def boosting_rounds(n: int, log_ratio: float) -> int:
    """The rounds of the paper's compression scheme: the least odd number of at least 18·ln(6nκ).

    Parameters
    ----------
    n : int
        The number of training rows.
    log_ratio : float
        ln κ, as `log_volume_ratio` gives it.

    Returns
    -------
    int

    Examples
    --------
    >>> from withstand import bounds
    >>> bounds.boosting_rounds(1000, bounds.log_volume_ratio(2, gamma=1.0))
    183
    """
    log_ratio = check_positive("ln κ", log_ratio, zero=True)
    return math.ceil(18 * (math.log(6 * check_count("n", n)) + log_ratio)) | 1


def _log_compression(n: int, size: int, errors: int, cost: float) -> float:
    """The rows that were not stored are a held-out sample for each of exp(cost)·δ possible models."""
    if n <= size:
        return math.inf
    if errors == 0:
        return math.log(cost) - math.log(n - size)
    return log_sum(log(errors) - math.log(n - size), log_hoeffding(n - size, cost))


def _competition(gamma: float) -> str:
    return (
        "the smoothed model's worst-case risk at radius r is at most the best at radius "
        f"{1 + gamma:g}r plus the excess"
    )
