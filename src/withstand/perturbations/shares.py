"""Both tails of one column's law, each with all its digits. A column may have a uniform bias beside its noise."""

import math

import numpy as np

from withstand.arrays import Floats
from withstand.kernels import inlined, kernel, subroutine
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules

_NARROW = 1e-5  # a bias of fewer standard deviations is a plain shift, to ten digits


@subroutine
def tails(rules: Rules, column: int, value: float, limit: float) -> tuple[float, float]:
    """The chances of a draw at most `limit` and above it. It must lie between the ends and below the upper one."""
    sigma, step, share = rules.sigma[column], rules.step[column], rules.relative[column] * abs(value)
    down, up = rules.below[column] + share, rules.above[column] + share
    if sigma == 0 or down + up == 0:
        return laws.share_up_to(rules, column, value, limit), laws.share_above(rules, column, value, limit)
    offset = limit - value
    if step > 0:
        offset = (laws.steps_up_to(value, step, limit, rules.float_size[column]) + 0.5) * step
    low, high = (offset - up) / sigma, (offset + down) / sigma
    return _mean_of_normal_share(low, high), _mean_of_normal_share(-high, -low)


@subroutine
def _mean_of_normal_share(low: float, high: float) -> float:
    """Of Φ, from `low` to `high`."""
    if high - low < _NARROW:
        return _normal_share((low + high) / 2)
    return min(max((_integral(high) - _integral(low)) / (high - low), 0.0), 1.0)


@inlined
def _normal_share(point: float) -> float:
    return 0.5 * math.erfc(-point / math.sqrt(2.0))


@inlined
def _integral(point: float) -> float:
    """Of Φ, up to a point."""
    return point * _normal_share(point) + math.exp(-point * point / 2) / math.sqrt(2 * math.pi)


def tails_at(rules: Rules, column: int, value: float, limits: Floats) -> Floats:
    """`tails` at any limits, with shape (2, limits)."""
    out = np.empty((2, len(limits)))
    _fill_tails(rules, column, value, limits, out)
    return out


@kernel
def _fill_tails(rules: Rules, column: int, value: float, limits: Floats, out: Floats) -> None:
    low, high = laws.ends(rules, column, value, 1.0)
    for index, limit in enumerate(limits):
        outside = (0.0, 1.0) if limit < low else (1.0, 0.0)
        out[0, index], out[1, index] = tails(rules, column, value, limit) if low <= limit < high else outside
