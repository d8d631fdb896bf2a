"""Judging draws that a measure has made, on the trees pruned to the least box around them."""

from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest import lanes, pruning
from withstand.engine.provers.forest.lanes import ASIDE, MIXED, NUMBERS, OFFSET, RIGHT, USED, Lanes
from withstand.engine.provers.forest.pruning import Cells, Live, RowSet
from withstand.engine.provers.forest.selection import LANES
from withstand.events import Margins
from withstand.kernels import kernel, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations.laws import Rules
from withstand.references import by_reference

_FEW_CELLS = 24  # up to which it is quicker to compare with every threshold than to halve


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
        if state == MIXED and not _number_cells(cells, block):
            state = ASIDE
        for first in range(0, count, LANES):
            size = min(LANES, count - first)
            for lane in range(LANES):
                block.state[lane] = RIGHT if state == MIXED else state
            if state == MIXED:
                for lane in range(block.counts[USED]):
                    column = block.used[lane]
                    ends = cells.last[cells.start[column] : cells.start[column + 1] - 1]
                    _fill_numbers(
                        draws.values[index, column][first : first + size], ends, block.numbers[lane]
                    )
                lanes.judge(live, block)
            for draw in range(size):
                found = block.state[draw]
                if found == ASIDE and state == MIXED:
                    for lane in range(block.counts[USED]):
                        column = block.used[lane]
                        block.point[column] = cells.start[column] + block.numbers[lane, draw] + OFFSET
                    found = lanes.decide(trees, layout, live, row, block)
                states[np.uint64(first + draw)] = found


@subroutine
def _number_cells(cells: Cells, block: Lanes) -> bool:
    """A draw's number is its cell's place in the column. False if 16 bits are too few for that."""
    for lane in range(block.counts[USED]):
        first, end = cells.start[block.used[lane]], cells.start[block.used[lane] + 1]
        if end - first >= NUMBERS:
            return False
        for cell in range(first, end):
            block.limit[cell] = cell - first + 1 - OFFSET
    return True


@subroutine
def _fill_numbers(values: Floats, ends: Floats, numbers: Any) -> None:
    """Count the `ends` below each value. The inner loops run over the values, so they have no branch."""
    for draw in range(len(values)):
        numbers[draw] = -OFFSET
    if len(ends) < _FEW_CELLS:
        for cell in range(len(ends)):
            end = ends[cell]
            for draw in range(len(values)):
                numbers[draw] += end < values[draw]
        return
    length = len(ends) + 1
    while length > 1:
        half = length >> 1
        for draw in range(len(values)):
            numbers[draw] += half * (ends[np.uint64(numbers[draw] + (OFFSET + half - 1))] < values[draw])
        length -= half
