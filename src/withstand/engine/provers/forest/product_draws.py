"""Drawing straight into the lanes, where each column moves on its own.

Each cell owns as many of the 16-bit numbers as its chance allows. The few that no cell owns stand for the chances'
remainders, and a draw that has one is set aside and drawn more finely. So the counts are exactly binomial.
"""

from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats
from withstand.engine.provers.forest.lanes import (
    ASIDE,
    NUMBERS,
    OFFSET,
    RIGHT,
    UNSURE,
    USED,
    WRONG,
    Lanes,
    decide,
    judge,
)
from withstand.engine.provers.forest.pruning import Cells, Live, RowSet
from withstand.engine.provers.forest.selection import LANES
from withstand.kernels import Index, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.randomness import bits, subkey, uniform
from withstand.references import by_reference


@by_reference
class Source(NamedTuple):
    words: Any  # the memory of `Lanes.numbers`, as uint64
    remainder: (
        Floats  # for each cell, its share of the numbers that no cell owns, and that of the cells before it
    )


def new_source(cells: Cells, lanes: Lanes) -> Source:
    return Source(lanes.numbers.view(np.uint64), np.empty(len(cells.column)))


@subroutine
def share_out(rules: Rules, row: Floats, cells: Cells, lanes: Lanes, source: Source) -> None:
    """Share the numbers among the cells of each column that has a lane."""
    for lane in range(lanes.counts[USED]):
        column: Index = np.int64(lanes.used[lane])
        owned, before, last = 0, 0.0, cells.start[column + 1] - 1
        for cell in range(cells.start[column], last + 1):
            share = 1.0
            if cell < last:
                share = max(laws.share_up_to(rules, column, float(row[column]), cells.last[cell]), before)
            owned += int((share - before) * (NUMBERS - 1))
            lanes.limit[cell], source.remainder[cell] = owned - OFFSET, share * NUMBERS - owned
            before = share


@subroutine
def draw(
    trees: Trees,
    layout: Layout,
    cells: Cells,
    live: Live,
    row: RowSet,
    key: Any,
    start: int,
    end: int,
    lanes: Lanes,
    source: Source,
) -> tuple[int, int]:
    """The errors among the draws `start` to `end`, and the doubtful draws. `start` must be a multiple of four."""
    errors = doubtful = 0
    for first in range(start, end, LANES):
        _fill_numbers(cells, key, first, lanes, source)
        judge(live, lanes)
        count = min(LANES, end - first)
        wrong, aside = _tally(lanes.state, count)
        errors, index = errors + wrong, -1
        for _ in range(aside):
            index += 1
            while not lanes.state[np.uint64(index)] & ASIDE:
                index += 1
            _locate(cells, key, first, index, lanes, source)
            state = decide(trees, layout, live, row, lanes)
            errors, doubtful = errors + (state == WRONG), doubtful + (state == ASIDE)
    return errors, doubtful


@subroutine
def _fill_numbers(cells: Cells, key: Any, first: int, lanes: Lanes, source: Source) -> None:
    state = lanes.state
    for index in range(LANES):
        state[index] = RIGHT
    for lane in range(lanes.counts[USED]):
        column = lanes.used[lane]
        stream, words, numbers = subkey(key, column), source.words[lane], lanes.numbers[lane]
        for word in range(LANES // 4):
            words[word] = bits(stream, (first >> 2) + word)
        owned = lanes.limit[cells.start[column + 1] - 1]
        for index in range(LANES):
            state[index] |= np.int16(UNSURE if numbers[index] >= owned else 0)


@subroutine
def _tally(state: Any, count: int) -> tuple[int, int]:
    errors = aside = np.int16(0)
    for index in range(count):
        errors = np.int16(errors + (state[index] == WRONG))
        aside = np.int16(aside + (state[index] & ASIDE))
    return np.int64(errors), np.int64(aside)  # type: ignore[return-value]


@subroutine
def _locate(cells: Cells, key: Any, first: int, index: int, lanes: Lanes, source: Source) -> None:
    """Put one draw's cells in `lanes.point`."""
    for lane in range(lanes.counts[USED]):
        column, number = lanes.used[lane], lanes.numbers[lane, index]
        cell, last = np.int64(cells.start[column]), cells.start[column + 1] - 1
        if number < lanes.limit[last]:
            while lanes.limit[np.uint64(cell)] <= number:
                cell += 1
        else:
            point = uniform(subkey(subkey(key, column), 0), first + index) * source.remainder[last]
            while cell < last and source.remainder[cell] <= point:
                cell += 1
        lanes.point[column] = cell
