"""Sampling the live trees, with many draws side by side in 16-bit lanes.

A column's draw is a 16-bit number, and each cell owns as many of those numbers as its chance allows. Leaf
values are rounded to 16 bits too. So a live split costs one comparison and one selection for 16 or 32 draws at
a time, in loops that the compiler vectorises.

Neither rounding changes the result. The few numbers that no cell owns stand for the chances' remainders, and
the margin's rounding error is bounded. A draw that hits either is set aside, and decided in double precision.
"""

from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest.pruning import TREES, Cells, Live, RowSet, margin_of, matters, weigh
from withstand.kernels import Index, inlined, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.randomness import bits, subkey, uniform

LANES = 512
_MOST_STEPS = 2**22
_NUMBERS = 2**16
_OFFSET = 2**15  # numbers are stored signed, since processors compare those in one step

# The fields of a step, which computes one split from its children. A child is a leaf, or the value on top of a
# stack; the right subtree's value lies under the left one's.
_LANE, _CELL, _LEFT, _RIGHT, _SLOT = range(5)
_ON_STACK, _TOTAL = -1, -1

# A draw's state, which each margin can only raise. The odd ones are set aside.
_RIGHT_DRAW, _ASIDE, _WRONG, _UNOWNED = range(4)


class Lanes(NamedTuple):
    """The sampler's state. Only the columns with a live split have a lane."""

    used: Ints  # the column of each lane
    lane_of: Ints
    numbers: Any  # int16 (lanes, LANES)
    words: Any  # the same memory as uint64
    limit: Any  # int16, for each cell: a number below this lies in it or before it
    remainder: Floats  # the numbers that it and the cells before it are owed, beyond those they own
    margins: (
        Ints  # those still in play: (which, first step, last step, surely wrong below, surely right from)
    )
    steps: Ints
    leaves: Any  # int16 (steps, 2): the rounded values of a step's children
    stack: Any  # int16 (depth, LANES); the last row is the total
    state: Any  # int16, for each draw
    aside: Ints  # (lanes, LANES): the cells of the draws that were set aside
    exact_limit: Ints  # cell + 1
    exact_leaves: Floats
    exact_stack: Floats
    exact_state: Ints
    counts: Ints


_USED, _MARGINS, _WAITING, ERRORS, DOUBTFUL = range(5)  # the entries of Lanes.counts


def new_lanes(trees: Trees, layout: Layout, cells: Cells, live: Live, margins: int) -> Lanes:
    """Room to sample any live trees that fit in `live`."""
    width, most = len(live.lower), len(cells.column)
    lanes = max(1, int(np.count_nonzero(np.diff(layout.cut_start))))
    steps = min((len(live.cell) // 2 + 1) * margins, _MOST_STEPS)
    depth = min(len(live.pending), 4096) // 2 + 2
    words = np.empty((lanes, LANES // 4), np.uint64)
    return Lanes(
        used=np.empty(width, np.int32),
        lane_of=np.empty(width, np.int32),
        numbers=words.view(np.int16),
        words=words,
        limit=np.empty(most, np.int16),
        remainder=np.empty(most),
        margins=np.empty((margins, 5), np.int64),
        steps=np.empty((steps, 5), np.int32),
        leaves=np.empty((steps, 2), np.int16),
        stack=np.empty((depth, LANES), np.int16),
        state=np.empty(LANES, np.int16),
        aside=np.empty((lanes, LANES), np.int64),
        exact_limit=np.arange(1, most + 1),
        exact_leaves=np.empty((steps, 2)),
        exact_stack=np.empty((depth, LANES)),
        exact_state=np.empty(LANES, np.int64),
        counts=np.zeros(5, np.int64),
    )


@subroutine
def start_sampling(rules: Rules, row: Floats, cells: Cells, live: Live, lanes: Lanes) -> None:
    """Share out the numbers among the cells of each column that has a live split."""
    for column in range(len(row)):
        lanes.lane_of[column] = -1
    for node in range(live.root[live.size[TREES]]):
        if live.cell[node] >= 0:
            lanes.lane_of[live.column[node]] = 0
    for index in range(len(lanes.counts)):
        lanes.counts[index] = 0
    for column in range(len(row)):
        if lanes.lane_of[column] < 0:
            continue
        lanes.lane_of[column], lanes.used[lanes.counts[_USED]] = lanes.counts[_USED], column
        lanes.counts[_USED] += 1
        owned, before, last = 0, 0.0, cells.start[column + 1] - 1
        for cell in range(cells.start[column], last + 1):
            share = (
                1.0
                if cell == last
                else max(laws.share_up_to(rules, column, row[column], cells.last[cell]), before)
            )
            owned += int((share - before) * (_NUMBERS - 1))
            lanes.limit[cell], lanes.remainder[cell] = owned - _OFFSET, share * _NUMBERS - owned
            before = share


@subroutine
def add_margin(
    trees: Trees, live: Live, row: RowSet, which: int, least: float, most: float, error: float, lanes: Lanes
) -> bool:
    """Turn the trees into steps, for a margin from `least` to `most` that may be short by up to `error`.

    `live.margin` must be that of this margin. False if the trees are too many or too deep.
    """
    number = lanes.counts[_MARGINS]
    step = first = lanes.margins[number - 1, 2] if number else 0
    unit = max(most - least, 1e-300) / max(_NUMBERS - 1 - live.size[TREES], 1)
    under = over = total = 0.0  # how far the true margin can lie from the rounded one; the greatest sum
    for tree in range(live.size[TREES]):
        if not matters(trees, live, tree, margin_of(row, which)):
            continue
        root, end = live.root[tree], live.root[tree + 1]
        if step + (end - root) // 2 > len(lanes.steps):
            return False
        floor = np.inf
        for node in range(root, end):
            floor = min(floor, live.margin[node] if live.cell[node] < 0 else np.inf)
        height, low, high, tallest = 0, 0.0, 0.0, 0.0
        for node in range(end - 1, root - 1, -1):
            if live.cell[node] < 0:
                continue
            for side in range(2):
                child = live.right[node] if side else node + 1
                is_leaf = live.cell[child] < 0
                units = (live.margin[child] - floor) / unit if is_leaf else 0.0
                rounded = np.floor(units + 0.5)
                low, high, tallest = (
                    min(low, units - rounded),
                    max(high, units - rounded),
                    max(tallest, rounded),
                )
                lanes.steps[step, _LEFT + side] = child if is_leaf else _ON_STACK
                lanes.leaves[step, side] = np.int64(rounded)
                height -= not is_leaf
            lanes.steps[step, _LANE], lanes.steps[step, _CELL] = (
                lanes.lane_of[live.column[node]],
                live.cell[node],
            )
            lanes.steps[step, _SLOT] = _TOTAL if node == root else height
            step, height = step + 1, height + 1
            if height + 1 >= len(lanes.stack):
                return False
        under, over, total = under + low, over + high, total + tallest
    zero = -least / unit
    lanes.margins[number, 0], lanes.margins[number, 1], lanes.margins[number, 2] = which, first, step
    lanes.margins[number, 3] = int(min(max(np.ceil(zero - error / unit - over - 1e-3), 0.0), _NUMBERS - 1))
    lanes.margins[number, 4] = int(min(max(np.floor(zero - under + 1e-3) + 1, 0.0), _NUMBERS))
    lanes.counts[_MARGINS] += 1
    return total < _NUMBERS - 1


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
) -> None:
    """Add the draws `start` to `end` to the counts. `start` must be a multiple of four."""
    for first in range(start, end, LANES):
        count = min(LANES, end - first)
        _fill_numbers(cells, key, first, count, lanes)
        for number in range(lanes.counts[_MARGINS]):
            _judge(number, count, lanes)
        errors, aside = _tally(lanes.state, count)
        lanes.counts[ERRORS] += errors
        if lanes.counts[_WAITING] + aside > LANES:
            _decide_exactly(trees, layout, live, row, lanes)
        if aside:
            _set_aside(cells, key, first, count, lanes)
    if lanes.counts[_WAITING]:
        _decide_exactly(trees, layout, live, row, lanes)


@subroutine
def _fill_numbers(cells: Cells, key: Any, first: int, count: int, lanes: Lanes) -> None:
    state = lanes.state
    for index in range(count):
        state[index] = _RIGHT_DRAW
    for lane in range(lanes.counts[_USED]):
        column = lanes.used[lane]
        stream, words, numbers = subkey(key, column), lanes.words[lane], lanes.numbers[lane]
        for word in range((count + 3) >> 2):
            words[word] = bits(stream, (first >> 2) + word)
        owned = lanes.limit[cells.start[column + 1] - 1]
        for index in range(count):
            state[index] |= np.int16(_UNOWNED if numbers[index] >= owned else 0)


@subroutine
def _judge(number: int, count: int, lanes: Lanes) -> None:
    total, state = lanes.stack[-1], lanes.state
    for index in range(count):
        total[index] = -_OFFSET
    first, last = lanes.margins[number, 1], lanes.margins[number, 2]
    _run(lanes.steps[first:last], lanes.leaves[first:last], lanes.limit, lanes.numbers, count, lanes.stack)
    wrong_below = np.int16(lanes.margins[number, 3] - _OFFSET)
    unsure_below = np.int16(min(lanes.margins[number, 4], _NUMBERS - 1) - _OFFSET)  # no total is that large
    for index in range(count):
        found = (
            _WRONG if total[index] < wrong_below else _ASIDE if total[index] < unsure_below else _RIGHT_DRAW
        )
        state[index] = max(state[index], np.int16(found))


@subroutine
def _tally(state: Any, count: int) -> tuple[Index, Index]:
    errors = aside = np.int16(0)
    for index in range(count):
        errors = np.int16(errors + (state[index] == _WRONG))
        aside = np.int16(aside + (state[index] & _ASIDE))
    return np.int64(errors), np.int64(aside)


@subroutine
def _run(steps: Ints, leaves: Any, limits: Any, numbers: Any, count: int, stack: Any) -> None:
    """Add each tree's value to the last row of the stack, for the first `count` lanes."""
    total = stack[len(stack) - 1]
    for step in range(len(steps)):
        lane, limit = numbers[np.uint32(steps[step, _LANE])], limits[np.uint32(steps[step, _CELL])]
        left, right, slot = leaves[step, 0], leaves[step, 1], steps[step, _SLOT]
        left_stacked, right_stacked = steps[step, _LEFT] == _ON_STACK, steps[step, _RIGHT] == _ON_STACK
        here, above = stack[np.uint32(max(slot, 0))], stack[np.uint32(max(slot, 0) + 1)]
        if slot == _TOTAL:
            if left_stacked and right_stacked:
                for index in range(count):
                    total[index] += _pick(lane[index] < limit, above[index], here[index])
            elif left_stacked:
                for index in range(count):
                    total[index] += _pick(lane[index] < limit, here[index], right)
            elif right_stacked:
                for index in range(count):
                    total[index] += _pick(lane[index] < limit, left, here[index])
            else:
                for index in range(count):
                    total[index] += _pick(lane[index] < limit, left, right)
        elif left_stacked and right_stacked:
            for index in range(count):
                here[index] = _pick(lane[index] < limit, above[index], here[index])
        elif left_stacked:
            for index in range(count):
                here[index] = _pick(lane[index] < limit, here[index], right)
        elif right_stacked:
            for index in range(count):
                here[index] = _pick(lane[index] < limit, left, here[index])
        else:
            for index in range(count):
                here[index] = _pick(lane[index] < limit, left, right)


@inlined
def _pick(condition: bool, first: Any, second: Any) -> Any:
    """A choice between values that are both loaded already, so that it needs no branch."""
    return first if condition else second


@subroutine
def _set_aside(cells: Cells, key: Any, first: int, count: int, lanes: Lanes) -> None:
    for index in range(count):
        if not lanes.state[index] & _ASIDE:
            continue
        for lane in range(lanes.counts[_USED]):
            column, number = lanes.used[lane], lanes.numbers[lane, index]
            cell, last = cells.start[column], cells.start[column + 1] - 1
            if number < lanes.limit[last]:
                for each in range(cell, last):
                    cell += lanes.limit[np.uint32(each)] <= number
            else:
                point = uniform(subkey(subkey(key, column), 0), first + index) * lanes.remainder[last]
                while cell < last and lanes.remainder[cell] <= point:
                    cell += 1
            lanes.aside[lane, lanes.counts[_WAITING]] = cell
        lanes.counts[_WAITING] += 1


@subroutine
def _decide_exactly(trees: Trees, layout: Layout, live: Live, row: RowSet, lanes: Lanes) -> None:
    """Run the same steps on the waiting draws with unrounded leaves, less their rounding bounds and then plus them."""
    count, total, state = lanes.counts[_WAITING], lanes.exact_stack[-1], lanes.exact_state
    for index in range(count):
        state[index] = _RIGHT_DRAW
    for number in range(lanes.counts[_MARGINS]):
        which, first, last = lanes.margins[number, 0], lanes.margins[number, 1], lanes.margins[number, 2]
        steps, leaves = lanes.steps[first:last], lanes.exact_leaves[first:last]
        for side, finding in ((-1.0, _ASIDE), (1.0, _WRONG)):
            fixed = weigh(trees, layout, live, margin_of(row, which), side)[0]
            for step in range(len(steps)):
                leaves[step, 0] = live.margin[max(steps[step, _LEFT], 0)]
                leaves[step, 1] = live.margin[max(steps[step, _RIGHT], 0)]
            for index in range(count):
                total[index] = fixed
            _run(steps, leaves, lanes.exact_limit, lanes.aside, count, lanes.exact_stack)
            for index in range(count):
                state[index] = max(state[index], finding if total[index] <= 0 else _RIGHT_DRAW)
    for index in range(count):
        lanes.counts[ERRORS] += state[index] == _WRONG
        lanes.counts[DOUBTFUL] += state[index] == _ASIDE
    lanes.counts[_WAITING] = 0
