"""The kernels of `Readings`: the laws of `laws`, with sizes that a row gives, a bias beside noise, and correlations."""

import math
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.kernels import kernel, subroutine
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.perturbations.ziggurat import fill_normals
from withstand.randomness import subkey, uniform

SIZES = ("below", "above", "relative", "sigma")
BLOCK = 256  # draws that are made together, a column at a time, so that the loops over them vectorise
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
    """`out` is (rows, columns, draws). `normals` is room for a block of each independent normal number."""
    rank, width = len(normals), rows.shape[1]
    for row in range(len(rows)):
        _load(sizing, rows[row], rules)
        key, noise_key = keys[row], subkey(keys[row], _NOISE)
        for first in range(0, out.shape[2], BLOCK):
            size, number = min(BLOCK, out.shape[2] - first), start + first
            for index in range(rank):
                fill_normals(noise_key, number * rank + index, rank, normals[index][:size])
            for column in range(width):
                value, block = rows[row, column], out[row, column][first : first + size]
                counter = 2 * (number * width + column)
                if rules.sigma[column] > 0 and not math.isnan(value):
                    _mix(mixing, column, rules.sigma[column], normals, block)
                    _add_bias(rules, column, value, key, counter, block)
                    _add_to_reading(rules, column, value, block)
                    continue
                for draw in range(size):
                    block[draw] = laws.draw_value(rules, column, value, key, counter + 2 * width * draw)


@subroutine
def _mix(mixing: Mixing, column: int, sigma: float, normals: Floats, noise: Floats) -> None:
    for draw in range(len(noise)):
        noise[draw] = 0.0
    for entry in range(mixing.start[column], mixing.start[column + 1]):
        weight, source = sigma * mixing.weight[entry], normals[mixing.normal[entry]]
        for draw in range(len(noise)):
            noise[draw] += weight * source[draw]


@subroutine
def _add_bias(rules: Rules, column: int, value: float, key: Any, counter: int, changes: Floats) -> None:
    share, stride = rules.relative[column] * abs(value), 2 * len(rules.relative)
    down, up = rules.below[column] + share, rules.above[column] + share
    for draw in range(len(changes) if down + up > 0 else 0):
        changes[draw] += uniform(key, counter + stride * draw) * (down + up) - down


@subroutine
def _add_to_reading(rules: Rules, column: int, value: float, block: Floats) -> None:
    """Turn changes into readings: rounded to steps, and kept within the set's ends, which lie within its bounds."""
    step, (low, high) = rules.step[column], laws.ends(rules, column, value, 1.0)
    if step > 0:
        for draw in range(len(block)):
            moved = laws.after_steps(value, step, np.rint(block[draw] / step), rules.float_size[column])
            block[draw] = min(max(moved, low), high)
    else:
        for draw in range(len(block)):
            block[draw] = min(max(value + block[draw], low), high)
