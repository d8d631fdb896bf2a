"""Variance-adaptive limits on the mean of bounded values.

If the mean is m, a gambler who stakes a fixed share of their wealth on each value exceeding m ends with
expected wealth 1, and so does a mixture of such gamblers. By Markov's inequality, any m at which the mixture
reaches 1/α can be rejected (after Waudby-Smith and Ramdas). The result does not depend on the values' order.
"""

import math

import numpy as np
from scipy.optimize import brentq

from withstand.arrays import Floats

_STEPS = 256


def mean_lower_limit(values: Floats, alpha: float, span: tuple[float, float] = (0.0, 1.0)) -> float:
    """A limit that exceeds the mean of i.i.d. `values` within `span` with probability at most `alpha`."""
    least, most = span
    if most <= least:
        return least
    points, counts = _spread_on_grid(np.clip((values - least) / (most - least), 0, 1))
    rows, target = len(values), math.log(1 / alpha)

    # The best stake is near √(2·ln(1/α)/(n·variance)); the ladder starts where the variance is greatest.
    # Each stake falls as the mean grows, which keeps the wealth decreasing in the mean.
    ladder = math.sqrt(8 * target / rows) * 2.0 ** np.arange(7)
    weights = 0.6 ** np.arange(7)
    log_weights = np.log(weights / weights.sum())

    def evidence(mean: float) -> float:
        stakes = np.minimum(ladder, 0.99 / mean)
        log_wealth = np.log1p(np.outer(stakes, points - mean)) @ counts
        return float(np.logaddexp.reduce(log_wealth + log_weights)) - target

    smallest, observed = 1e-12, float(points @ counts) / rows
    if observed <= smallest or evidence(smallest) <= 0:
        return least
    return least + (most - least) * max(float(brentq(evidence, smallest, observed, xtol=1e-10)) - 2e-10, 0.0)


def mean_upper_limit(values: Floats, alpha: float, span: tuple[float, float] = (0.0, 1.0)) -> float:
    """The mirror image of `mean_lower_limit`."""
    return -mean_lower_limit(-values, alpha, (-span[1], -span[0]))


def _spread_on_grid(values: Floats) -> tuple[Floats, Floats]:
    """Split each value between its two nearest grid points. Log wealth is concave, so this only lowers it."""
    scaled = values * _STEPS
    below = np.minimum(scaled.astype(np.intp), _STEPS - 1)
    share_above = scaled - below
    counts = np.bincount(below, 1 - share_above, _STEPS + 1) + np.bincount(below + 1, share_above, _STEPS + 1)
    used = np.flatnonzero(counts)
    return used / _STEPS, counts[used].astype(np.float64)
