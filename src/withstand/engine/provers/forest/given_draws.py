"""Judging draws that a measure has made, on the trees pruned to the least box around them.

A value's 16-bit number is its place between the column's ends, rounded down, and so is a threshold's. That keeps
their order, except where the two get the same number. Such a draw is set aside.
"""

from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest import lanes, pruning
from withstand.engine.provers.forest.lanes import ASIDE, MIXED, NUMBERS, OFFSET, RIGHT, UNSURE, USED, Lanes
from withstand.engine.provers.forest.pruning import Cells, Live, RowSet
from withstand.engine.provers.forest.selection import LANES
from withstand.events import Margins
from withstand.kernels import inlined, kernel, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations.laws import Rules
from withstand.references import by_reference


@by_reference
class Draws(NamedTuple):
    values: Floats  # (rows, columns, draws)
    lower: Floats  # (rows, columns): their ends, or NaN where the value is missing in all
    upper: Floats
    margins: Margins
    states: Ints  # (rows, draws): `RIGHT`, `WRONG`, or `ASIDE` where only the source model can tell


@kernel
def judge_draws(
    trees: Trees, layout: Layout, rules: Rules, draws: Draws, cells: Cells, live: Live, block: Lanes
) -> None:
    """Fill `draws.states`. The `rules` must let each column take every value."""
    margins, count = draws.margins, draws.values.shape[2]
    for index in range(len(draws.values)):
        lower, states = draws.lower[index], draws.states[index]
        own = margins.plus[index], margins.minus[index], margins.offset[index], margins.error[index]
        row, state = RowSet(lower, lower, draws.upper[index], *own), ASIDE
        if row.plus[0] >= 0 and pruning.prune(trees, layout, rules, row, cells, live):
            state = lanes.plan(trees, layout, live, row, False, block)
        if state != MIXED:
            for draw in range(count):
                states[draw] = state
            continue
        values = draws.values[index]
        for first in range(0, count, LANES):
            size = min(LANES, count - first)
            _fill_numbers(values, first, size, cells, block)
            lanes.judge(live, block)
            for draw in range(size):
                found = block.state[draw]
                if found & ASIDE:
                    _locate(values, first + draw, cells, block)
                    found = lanes.decide(trees, layout, live, row, block)
                states[np.uint64(first + draw)] = found


@inlined
def _number(value: float, low: float, scale: float) -> Any:
    """It never falls as the value grows. A draw that the caller will not use may be missing, or beyond the ends."""
    place = (value - low) * scale
    place = place if place > 0 else 0.0
    return np.int16(np.int32(place if place < NUMBERS - 1 else NUMBERS - 1.0) - OFFSET)


@subroutine
def _fill_numbers(values: Floats, first: int, size: int, cells: Cells, block: Lanes) -> None:
    state = block.state
    for draw in range(LANES):
        state[draw] = RIGHT
    for lane in range(block.counts[USED]):
        column = block.used[lane]
        start, last = cells.start[column], cells.start[column + 1] - 1
        own, numbers, low = values[column][first:], block.numbers[lane], cells.first[start]
        scale = (NUMBERS - 1) / max(cells.last[last] - low, 1e-300)
        for draw in range(size):
            numbers[draw] = _number(own[draw], low, scale)
        for cell in range(start, last):
            limit = block.limit[cell] = _number(cells.last[cell], low, scale)
            for draw in range(LANES):
                state[draw] |= np.int16(UNSURE if numbers[draw] == limit else 0)


@subroutine
def _locate(values: Floats, draw: int, cells: Cells, block: Lanes) -> None:
    """Put one draw's cells in `block.point`."""
    for lane in range(block.counts[USED]):
        column = block.used[lane]
        first, last = np.int64(cells.start[column]), np.int64(cells.start[column + 1] - 1)
        block.point[column] = pruning.first_from(cells.last, first, last, values[column, draw])
