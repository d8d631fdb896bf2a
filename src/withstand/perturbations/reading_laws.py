"""The kernels of `Readings`: the laws of `laws`, with sizes that a row gives, a bias beside noise, and correlations."""

import math
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.kernels import kernel, subroutine
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.perturbations.ziggurat import quick_normal
from withstand.randomness import subkey, uniform

SIZES = ("below", "above", "relative", "sigma")
BLOCK = 128  # draws that are made together, a column at a time, so that the loops over them vectorise
_NOISE = 101  # the tag of the normal numbers' key


class Sizing(NamedTuple):
    """Where each row's sizes come from."""

    given: Floats  # (SIZES, columns): a size, or the multiple of the one that is read
    sources: Ints  # (SIZES, columns): the column that a size is read from, or −1


class Mixing(NamedTuple):
    """A sparse matrix whose rows turn independent normal numbers into each column's, with the right correlations."""

    start: Ints  # column j has the entries from start[j] to start[j + 1]
    normal: Ints
    weight: Floats


@subroutine
def _load(sizing: Sizing, row: Floats, rules: Rules) -> None:
    """Write a row's own sizes into `rules`."""
    for kind, sizes in enumerate((rules.below, rules.above, rules.relative, rules.sigma)):
        for column in range(len(row)):
            if sizing.sources[kind, column] >= 0:
                sizes[column] = sizing.given[kind, column] * row[sizing.sources[kind, column]]


@kernel
def fill_ends(
    sizing: Sizing, rules: Rules, rows: Floats, scales: Floats, lower: Floats, upper: Floats
) -> None:
    for row in range(len(rows)):
        _load(sizing, rows[row], rules)
        one = slice(row, row + 1)
        laws.fill_ends(rules, rows[one], scales[one], lower[one], upper[one])


@kernel
def fill_nearest(sizing: Sizing, rules: Rules, rows: Floats, points: Floats) -> None:
    for row in range(len(rows)):
        _load(sizing, rows[row], rules)
        laws.fill_nearest(rules, rows[row : row + 1], points[row : row + 1])


@kernel
def fill_draws(
    sizing: Sizing,
    mixing: Mixing,
    rules: Rules,
    rows: Floats,
    keys: Keys,
    start: int,
    normals: Floats,
    out: Floats,
) -> None:
    """`normals` is room for a block of each independent normal number, and in its last row for one column's."""
    rank, width, noise = len(normals) - 1, rows.shape[1], normals[len(normals) - 1]
    for row in range(len(rows)):
        _load(sizing, rows[row], rules)
        key, noise_key = keys[row], subkey(keys[row], _NOISE)
        for first in range(0, out.shape[1], BLOCK):
            block, number = out[row, first : first + BLOCK], start + first
            for index in range(rank):
                for draw in range(len(block)):
                    normals[index, draw] = quick_normal(noise_key, (number + draw) * rank + index)
            for column in range(width):
                value = rows[row, column]
                if rules.sigma[column] > 0 and not math.isnan(value):
                    _mix(mixing, column, normals, noise)
                    _add_noise(rules, column, value, key, number, noise, block)
                    continue
                for draw in range(len(block)):
                    counter = 2 * ((number + draw) * width + column)
                    block[draw, column] = laws.draw_value(rules, column, value, key, counter)


@subroutine
def _mix(mixing: Mixing, column: int, normals: Floats, noise: Floats) -> None:
    for draw in range(len(noise)):
        noise[draw] = 0.0
    for entry in range(mixing.start[column], mixing.start[column + 1]):
        weight, source = mixing.weight[entry], normals[mixing.normal[entry]]
        for draw in range(len(noise)):
            noise[draw] += weight * source[draw]


@subroutine
def _add_noise(
    rules: Rules, column: int, value: float, key: Any, number: int, noise: Floats, block: Floats
) -> None:
    """Draws of one column, from `number` on: its noise plus its bias, rounded to steps, and clipped."""
    sigma, step, count = rules.sigma[column], rules.step[column], len(block)
    share = rules.relative[column] * abs(value)
    down, up = rules.below[column] + share, rules.above[column] + share
    low, high = laws.ends(rules, column, value, 1.0)  # which also keep a draw within the bounds
    for draw in range(count):
        noise[draw] *= sigma
    if down + up > 0:
        for draw in range(count):
            noise[draw] += uniform(key, 2 * ((number + draw) * block.shape[1] + column)) * (down + up) - down
    if step > 0:
        for draw in range(count):
            moved = laws.after_steps(value, step, np.rint(noise[draw] / step), rules.float_size[column])
            block[draw, column] = min(max(moved, low), high)
    else:
        for draw in range(count):
            block[draw, column] = min(max(value + noise[draw], low), high)
