"""Certain bounds on the lower tail of a sum of independent parts, whatever their laws.

Each part is rounded down to a grid, and the rounded laws are convolved. That only adds positive numbers, so a tiny
tail keeps its digits, as it would not with a Fourier transform.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats
from withstand.rounding import ALLOWANCE


class Part(NamedTuple):
    start: float  # its least value
    share_within: Callable[[Floats], Floats]  # the chance that it lies at most so far above that


def sum_below(parts: Sequence[Part], limit: float, slack: float, steps: int) -> tuple[float, float]:
    """At most the chance of a sum below `limit` − `slack`, and at least that of one up to `limit` + `slack`."""
    depth = limit - sum(part.start for part in parts)
    if not np.isfinite(depth + slack):
        return 0.0, 1.0
    if depth + slack < 0:
        return 0.0, 0.0
    step, chances = max(depth + slack, 1e-300) / steps, np.ones(1)
    for part in parts:
        own = np.diff(part.share_within(step * np.arange(1, steps + 2, dtype=np.float64)), prepend=0)
        if not len(own := np.trim_zeros(np.maximum(own, 0), "b")):
            return 0.0, 0.0
        chances = np.convolve(chances, own)[: steps + 1]
    sure = max(int(np.ceil(max(depth - slack, 0) / step)) - len(parts), 0)  # each part has lost up to a step
    return float(chances[:sure].sum()) * (1 - ALLOWANCE), float(chances.sum()) * (1 + ALLOWANCE)
