"""The three terms that every bound is made of, as logarithms, and the guarantee that most results share.

    a(n, K) = √(2Λ(nK)/n)      b(δ) = √(ln(1/δ)/(2n))      e(n, K) = 2(Λ(2nK) + ln(2/δ))/(n·ln 2)

`confidence` stands for ln(1/δ), and `log_maps` for ln K.
"""

import math
from collections.abc import Callable

from withstand.bounds.capacity import Capacity
from withstand.bounds.guarantee import IN_ADVANCE, INDEPENDENT, Guarantee
from withstand.bounds.logs import LN2, log, log_sum

Size = Callable[[int], float]


def log_massart(capacity: Capacity, n: int, log_maps: float = 0.0) -> float:
    """a(n, K): Massart's bound on the Rademacher complexity of Π(nK) vectors of n signs."""
    return (log(2 * capacity.log_patterns(math.log(n) + log_maps)) - math.log(n)) / 2


def log_hoeffding(n: int, confidence: float) -> float:
    """b(δ): how far the mean of n values in [0, 1] can stray to one side."""
    return (math.log(confidence / 2) - math.log(n)) / 2


def log_consistent(capacity: Capacity, n: int, confidence: float, log_maps: float = 0.0) -> float:
    """e(n, K): the risk of any model with no training error (Blumer, Ehrenfeucht, Haussler and Warmuth)."""
    growth = capacity.log_patterns(LN2 + math.log(n) + log_maps)
    return math.log(2 * (growth + LN2 + confidence + capacity.penalty) / LN2) - math.log(n)


def basics(capacity: Capacity) -> tuple[str, ...]:
    """The assumptions that all guarantees about a class share."""
    return INDEPENDENT, IN_ADVANCE, f"The models come from {capacity.name}."


def exact_minimiser(loss: str) -> str:
    """The assumption of every bound that compares a learner with the best model."""
    return (
        f"The learner is an exact minimiser of {loss} on the training rows. One that ends η above the "
        "minimum adds η to the excess. risk_bound holds for any fitted model."
    )


def minimiser_guarantee(
    name: str,
    source: str,
    claim: str,
    *assumptions: str,
    capacity: Capacity,
    log_factor: float = 0.0,
    log_maps: Size = lambda rows: 0.0,
    slack: int = 0,
    span: tuple[float, float] = (0.0, 1.0),
) -> Guarantee:
    """factor·a(n, K) + 2B·b(δ) + slack/n for the minimiser, and the same with one B·b(δ) for any model."""

    def bound(n: int, confidence: float, size: float, tails: int) -> float:
        return log_sum(
            log_factor + log_massart(capacity, n, size),
            log(tails * (span[1] - span[0])) + log_hoeffding(n, confidence + capacity.penalty),
            log(slack) - math.log(n),
        )

    return Guarantee(
        name,
        source,
        claim,
        (*assumptions, *basics(capacity)),
        _excess=lambda n, confidence, size: bound(n, confidence, size, 2),
        _deviation=lambda n, confidence, size: bound(n, confidence, size, 1),
        _size=log_maps,
        span=span,
    )
