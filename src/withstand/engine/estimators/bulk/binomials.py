"""Binomial variates for up to 2⁵³ trials, from counter-based numbers."""

import math

import numpy as np

from withstand.arrays import Keys
from withstand.kernels import inlined, kernel, subroutine
from withstand.randomness import uniform

_SMALL_MEAN = 10.0  # the least for which the rejection method holds


@inlined
def next_uniform(stream: Keys) -> float:
    """A stream is a key, and how many of its numbers have been used."""
    stream[1] += np.uint64(1)
    return uniform(stream[0], stream[1])


@kernel
def binomial(trials: int, chance: float, stream: Keys) -> int:
    """The successes in so many trials, at a chance of at most a half."""
    if trials * chance >= _SMALL_MEAN:
        return _by_rejection(float(trials), chance, stream)
    left = next_uniform(stream)
    if left <= 1 - trials * chance:  # no success is at least this likely
        return 0
    successes, term = 0, math.exp(trials * math.log1p(-chance))
    while left > term > 1e-18 and successes < trials:
        left, successes = left - term, successes + 1
        term *= (trials - successes + 1) / successes * chance / (1 - chance)
    return successes


@subroutine
def _by_rejection(trials: float, chance: float, stream: Keys) -> int:
    """Hörmann's transformed rejection with a squeeze (BTRS), with the letters of his paper."""
    deviation = math.sqrt(trials * chance * (1 - chance))
    b = 1.15 + 2.53 * deviation
    a, mode, odds = (
        -0.0873 + 0.0248 * b + 0.01 * chance,
        math.floor((trials + 1) * chance),
        chance / (1 - chance),
    )
    while True:
        u, v = next_uniform(stream) - 0.5, next_uniform(stream)
        to_edge = 0.5 - abs(u)
        k = (2 * a / to_edge + b) * u + trials * chance + 0.5
        if not 0 <= k < trials + 1:
            continue
        k = math.floor(k)
        if to_edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return int(k)
        # The logarithm of P(k)/P(mode), by Stirling's series. As a difference of factorials it would lose every digit.
        log_ratio = (
            (mode + 0.5) * math.log((mode + 1) / (odds * (trials - mode + 1)))
            + (trials + 1) * math.log1p((k - mode) / (trials - k + 1))
            + (k + 0.5) * math.log(odds * (trials - k + 1) / (k + 1))
            + (_stirling_rest(mode) + _stirling_rest(trials - mode))
            - (_stirling_rest(k) + _stirling_rest(trials - k))
        )
        if math.log(v * (2.83 + 5.1 / b) * deviation / (a / to_edge**2 + b)) <= log_ratio:
            return int(k)


@inlined
def _stirling_rest(count: float) -> float:
    """ln(count!) less (count + ½)·ln(count + 1) − (count + 1) + ½·ln 2π."""
    after = count + 1.0
    if count < 30:
        return math.lgamma(after) - (count + 0.5) * math.log(after) + after - 0.5 * math.log(2 * math.pi)
    return (1 / 12 - (1 / 360 - 1 / 1260 / after**2) / after**2) / after
