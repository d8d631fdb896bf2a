"""The distribution of one value under its column's rule, as kernels.

The sampler and the tree engine both use these, so they cannot disagree about what a row's set holds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.kernels import inlined, kernel, subroutine
from withstand.randomness import normal, uniform
from withstand.references import by_reference
from withstand.rounding import ALLOWANCE, GAUSSIAN_REACH, SINGLE_EPSILON

_NO_SPELLING = 60  # decimal places; stands for a value that has no spelling of 15 digits


@by_reference
class Rules(NamedTuple):
    """A rule for each column. A value moves by −below to +above, widened by relative·|x|, or by Gaussian
    noise; in whole steps if it has a step; and is then clipped. Or it is swapped for another."""

    below: Floats
    above: Floats
    relative: Floats
    sigma: Floats
    step: Floats
    minimum: Floats
    maximum: Floats
    swap_chance: Floats
    swap_start: Ints  # column j's swaps are the pairs from swap_start[j] to swap_start[j + 1]
    swap_from: Floats  # sorted within a column
    swap_to: Floats
    float_size: Floats  # the bytes in which a reading is stored


@inlined
def has_swaps(rules: Rules, column: int) -> bool:
    return bool(rules.swap_start[column + 1] > rules.swap_start[column])


@inlined
def _clip(rules: Rules, column: int, value: float) -> float:
    return min(max(value, rules.minimum[column]), rules.maximum[column])


@inlined
def _reach(rules: Rules, column: int, value: float, scale: float) -> tuple[float, float]:
    """How far a value can move down and up: in steps if the column has a step, else in its units."""
    shared = rules.relative[column] * abs(value) + GAUSSIAN_REACH * rules.sigma[column]
    step = rules.step[column]
    if step > 0 and rules.float_size[column] < 8:  # float32 may store a reading just short of its decimals
        shared += rules.relative[column] * abs(value) * SINGLE_EPSILON / 2
    down, up = (rules.below[column] + shared) * scale, (rules.above[column] + shared) * scale
    if step > 0 and rules.sigma[column] > 0:  # noise is rounded to the nearest step
        return np.rint(down / step), np.rint(up / step)
    if step > 0:  # the allowance lets 0.3 hold three steps of 0.1
        return np.floor(down / step + ALLOWANCE), np.floor(up / step + ALLOWANCE)
    return down, up


@subroutine
def _swaps(rules: Rules, column: int, value: float) -> tuple[int, int]:
    """The span of the pairs that start from `value`."""
    first, end = rules.swap_start[column], rules.swap_start[column + 1]
    while first < end and rules.swap_from[first] != value:
        first += 1
    last = first
    while last < end and rules.swap_from[last] == value:
        last += 1
    return first, last


@inlined
def _stored(value: float, float_size: float) -> float:
    return value if float_size == 8 else float(np.float64(np.float32(value)))


@inlined
def _shifted(value: float, places: int) -> float:
    """value·10^places. Powers of ten up to 10²² are exact, so this rounds once."""
    return value * 10.0**places if places >= 0 else value / 10.0**-places


@subroutine
def _places(value: float, float_size: float) -> int:
    """The decimal places of a value's shortest spelling. They are negative for a large one that ends in zeros."""
    places = 0 if abs(value) < 2.0**24 else -int(math.log10(abs(value)))
    while abs(_shifted(value, places)) < 1e15 and places < _NO_SPELLING:
        if _stored(_shifted(np.rint(_shifted(value, places)), -places), float_size) == value:
            return places
        places += 1
    return _NO_SPELLING


@subroutine
def after_steps(value: float, step: float, steps: float, float_size: float) -> float:
    """The reading that lies so many steps from a value, as a file would give it.

    In floats, 0.2 + 0.1 is not the stored 0.3, and a tree may well split between the two. So the sum is taken in
    decimals, where it is exact, and rounded once.
    """
    if steps == 0:
        return value
    of_step = _places(step, 8.0)
    own = _places(value, float_size) if value else of_step
    places = max(own, of_step)
    if places == _NO_SPELLING or _shifted(max(abs(value), step), places) >= 2.0**53:
        return _stored(value + steps * step, float_size)
    digits = _shifted(np.rint(_shifted(value, own)), places - own) + steps * np.rint(_shifted(step, places))
    return _stored(_shifted(digits, -places), float_size)


@subroutine
def steps_up_to(value: float, step: float, limit: float, float_size: float) -> float:
    """The most steps after which the reading is at most `limit`. Narrow floats give many steps one reading."""
    low = np.floor((limit - value) / step)
    if not abs(low) < 2.0**51:
        return low
    high, stride = low + 1, 1.0
    while after_steps(value, step, low, float_size) > limit:
        low, high, stride = low - stride, low, 2 * stride
    while after_steps(value, step, high, float_size) <= limit:
        low, high, stride = high, high + stride, 2 * stride
    while low < np.floor((low + high) / 2) < high:
        middle = np.floor((low + high) / 2)
        if after_steps(value, step, middle, float_size) <= limit:
            low = middle
        else:
            high = middle
    return low


@inlined
def _moved(rules: Rules, column: int, value: float, change: float) -> float:
    """A value after a change, which is in steps if the column has a step, and then clipped."""
    step = rules.step[column]
    moved = after_steps(value, step, change, rules.float_size[column]) if step > 0 else value + change
    return _clip(rules, column, moved)


@inlined
def ends(rules: Rules, column: int, value: float, scale: float) -> tuple[float, float]:
    """The least and the greatest member. The value must not be missing, here and below."""
    if has_swaps(rules, column):
        low = high = value
        first, last = _swaps(rules, column, value)
        if scale > 0 and last > first:
            low, high = min(low, rules.swap_to[first]), max(high, rules.swap_to[last - 1])
        return low, high
    down, up = _reach(rules, column, value, scale)
    return _moved(rules, column, value, -down), _moved(rules, column, value, up)


@kernel
def member_above(rules: Rules, column: int, value: float, limit: float) -> float:
    """The least member above `limit`, which must lie between the ends and below the upper one."""
    if has_swaps(rules, column):
        least = value if value > limit else np.inf
        first, last = _swaps(rules, column, value)
        for pair in range(first, last):
            if rules.swap_to[pair] > limit:
                least = min(least, rules.swap_to[pair])
        return least
    step = rules.step[column]
    if step > 0:
        return _moved(rules, column, value, steps_up_to(value, step, limit, rules.float_size[column]) + 1)
    return float(np.nextafter(limit, np.inf))


@inlined
def share_up_to(rules: Rules, column: int, value: float, limit: float) -> float:
    """The chance of a draw at most `limit`, which must lie between the ends and below the upper one."""
    if has_swaps(rules, column):
        first, last = _swaps(rules, column, value)
        chance = rules.swap_chance[column]
        share = 1 - chance if value <= limit else 0.0
        for pair in range(first, last):
            if rules.swap_to[pair] <= limit:
                share += chance / (last - first)
        return min(share, 1.0)
    step, sigma = rules.step[column], rules.sigma[column]
    down, up = _reach(rules, column, value, 1.0)
    offset = limit - value
    if step > 0:
        offset = steps_up_to(value, step, limit, rules.float_size[column]) + 0.5
        down, up, sigma = down + 0.5, up + 0.5, sigma / step
    if sigma > 0:
        return 0.5 * math.erfc(-offset / (sigma * math.sqrt(2.0)))
    return min(max((offset + down) / (down + up), 0.0), 1.0)


@inlined
def share_above(rules: Rules, column: int, value: float, limit: float) -> float:
    """1 − `share_up_to`, without losing the digits of a Gaussian's far tail."""
    step, sigma = rules.step[column], rules.sigma[column]
    if sigma == 0:
        return 1 - share_up_to(rules, column, value, limit)
    offset = limit - value
    if step > 0:
        offset, sigma = steps_up_to(value, step, limit, rules.float_size[column]) + 0.5, sigma / step
    return 0.5 * math.erfc(offset / (sigma * math.sqrt(2.0)))


@inlined
def draw_value(rules: Rules, column: int, value: float, key: Any, counter: int) -> float:
    """One draw, from the key's numbers `counter` and `counter + 1`."""
    if math.isnan(value):
        return value
    if has_swaps(rules, column):
        first, last = _swaps(rules, column, value)
        if last == first or uniform(key, counter) >= rules.swap_chance[column]:
            return value
        return float(rules.swap_to[first + int(uniform(key, counter + 1) * (last - first))])
    step = rules.step[column]
    if rules.sigma[column] > 0:
        offset = rules.sigma[column] * normal(key, counter)
        return _moved(rules, column, value, np.rint(offset / step) if step > 0 else offset)
    down, up = _reach(rules, column, value, 1.0)
    if step > 0:
        offset = np.floor(uniform(key, counter) * (down + up + 1)) - down
    else:
        offset = min(uniform(key, counter) * (down + up) - down, up)
    return _moved(rules, column, value, offset)


@subroutine
def nearest_member(rules: Rules, column: int, value: float, point: float) -> float:
    """A member near `point`. A category that is out of reach gives way to the row's own."""
    if has_swaps(rules, column):
        first, last = _swaps(rules, column, value)
        for pair in range(first, last):
            if rules.swap_to[pair] == point:
                return point
        return value
    low, high = ends(rules, column, value, 1.0)
    point = value if math.isnan(point) else point
    step = rules.step[column]
    if step > 0 and low < point < high:
        point = _moved(rules, column, value, np.rint((point - value) / step))
    return min(max(point, low), high)


@kernel
def fill_draws(rules: Rules, rows: Floats, keys: Keys, start: int, out: Floats) -> None:
    width = rows.shape[1]
    for row in range(len(rows)):
        for draw in range(out.shape[1]):
            for column in range(width):
                counter = 2 * ((start + draw) * width + column)
                out[row, draw, column] = draw_value(rules, column, rows[row, column], keys[row], counter)


@kernel
def fill_ends(rules: Rules, rows: Floats, scales: Floats, lower: Floats, upper: Floats) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            low = high = rows[row, column]
            if not math.isnan(low):
                low, high = ends(rules, column, low, scales[row])
            lower[row, column], upper[row, column] = low, high


@kernel
def fill_nearest(rules: Rules, rows: Floats, points: Floats) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            if not math.isnan(value):
                value = nearest_member(rules, column, value, points[row, column])
            points[row, column] = value
