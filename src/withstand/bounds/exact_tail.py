"""The compression bound with an exact binomial tail.

A message is the positions of the stored rows, and how they are grouped. It fixes a model before the other rows
are seen, so those are a held-out sample for that model. Each possible message gets a share of δ, and the shares
sum to at most 1. All the limits then hold at once, so a message may be searched for in any way.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import gammaln

from withstand.arrays import Floats

_KINDS = 3  # of message: class means, one block, and a vote of blocks


def message_cost(n: int, sizes: Sequence[int]) -> float:
    """ln(1/share) for a sequence of sets of rows with these sizes, out of `n` rows.

    Each kind of message has a third. Within it, a total size of k has 1/(k(k + 1)). A vote divides that among
    the 2^(k − 1) ways to split k into blocks, and each block has C(n, size) choices of rows.
    """
    total = sum(sizes)
    splits = (total - 1) * math.log(2) if len(sizes) > 1 else 0.0
    return math.log(_KINDS * total * (total + 1)) + splits + float(_log_choices(n, sizes).sum())


def tail_limit(errors: int, trials: int, log_level: float) -> float:
    """Clopper and Pearson's upper limit, at a level whose logarithm is given since it may be below any float."""
    if errors >= trials:
        return 1.0
    counts = np.arange(max(errors - 50 - 20 * math.isqrt(errors), 0), errors + 1)
    log_ways = _log_choices(trials, counts)
    # The limit is above errors/trials, where each term that is left out is below the first that is kept.
    log_ways[0] += math.log1p(counts[0])

    def surplus(risk: float) -> float:
        terms = log_ways + counts * math.log(risk) + (trials - counts) * math.log1p(-risk)
        return float(np.logaddexp.reduce(terms)) - log_level

    least, most = max(errors, 1e-6) / trials, 1 - 1e-12
    if surplus(most) >= 0:
        return 1.0
    if surplus(least) <= 0:
        return least
    return min(float(brentq(surplus, least, most, xtol=1e-12)) + 1e-9, 1.0)


def _log_choices(n: int, k: ArrayLike) -> Floats:
    k = np.asarray(k)
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
