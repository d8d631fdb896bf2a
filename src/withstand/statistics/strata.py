"""Limits on the plain mean of several strata's means, such as a balanced accuracy.

Given the strata's sizes, the values are independent and lie in [0, 1]. Let T be the sum of the observed means. If
stratum k has n_k values and the mean p_k, then Chernoff's bound gives, for any λ > 0,

    ln P(T ≥ t) ≤ Σ n_k·ln(1 + p_k·(exp(λ/n_k) − 1)) − λt.

Means that bring this down to ln α are rejected, and the limit is the least average of those that are left. The
bound falls as t grows, so λ may be chosen after the fact. Unlike a mean of each stratum's own limit, this does not
widen with the number of strata.
"""

import math

import numpy as np

from withstand.arrays import Floats, Ints

_LADDER = 1.15 ** np.arange(-4, 60)  # of λ, in units of the best one at the greatest variance
_MOST_EXPONENT = 500.0


def strata_lower_limit(means: Floats, sizes: Ints, alpha: float) -> float:
    """A limit that exceeds the average of the strata's true means with probability at most `alpha`."""
    ladder = math.sqrt(8 * math.log(1 / alpha) / np.sum(1 / sizes)) * _LADDER
    tilts = np.minimum(ladder, _MOST_EXPONENT * sizes.min())[:, None]
    gains, needed = np.expm1(tilts / sizes), tilts * np.sum(means) + math.log(alpha)

    def filled(levels: Floats) -> Floats:
        """The means that make the bound greatest for their sum. It is concave in each, so the slopes are equal."""
        return np.asarray(np.clip(sizes * levels - 1 / gains, 0, 1))

    low, high = np.zeros_like(tilts), np.max((1 + 1 / gains) / sizes, axis=1, keepdims=True)
    for _ in range(50):
        middle = (low + high) / 2
        rejected = np.sum(sizes * np.log1p(filled(middle) * gains), axis=1, keepdims=True) <= needed
        low, high = np.where(rejected, middle, low), np.where(rejected, high, middle)
    return float(filled(low).mean(axis=1).max())


def strata_upper_limit(means: Floats, sizes: Ints, alpha: float) -> float:
    """The mirror image of `strata_lower_limit`."""
    return 1 - strata_lower_limit(1 - means, sizes, alpha)
