"""Judging many draws side by side, in 16-bit lanes.

A column's draw is a 16-bit number, and each cell owns a range of those. Leaf values are rounded to 16 bits too. So
a live split costs one comparison and one selection for 16 or 32 draws at a time.

The rounding changes no result, since its error is bounded. A draw whose margin is that near to zero is set aside,
and decided in double precision.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest.pruning import (
    NODES,
    TREES,
    WEIGHED,
    Cells,
    Live,
    RowSet,
    margin_of,
    spend,
    weigh,
)
from withstand.engine.provers.forest.selection import LANES, select
from withstand.kernels import subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.references import by_reference

NUMBERS = 2**16
OFFSET = 2**15  # numbers are stored signed, since processors compare those in one step
_MOST_STEPS = 2**22

# The fields of a step, which computes one split from its children. A child is a leaf's rounded value, or else it is
# on top of a stack; the right subtree's value lies under the left one's.
_LANE, _CELL, _LEFT, _RIGHT, _SLOT = range(5)
_ON_STACK, _TOTAL = -1, -1

# A draw's state, which each margin can only raise. The odd ones are set aside: the last, since its numbers
# do not tell its cells.
RIGHT, ASIDE, WRONG, UNSURE = range(4)
MIXED = 4  # what `plan` gives if the state differs from draw to draw

USED, _MARGINS = range(2)  # the entries of Lanes.counts


@by_reference
class Lanes(NamedTuple):
    """The state of one block of draws. Only the columns with a live split have a lane."""

    used: Ints  # the column of each lane
    lane_of: Ints
    numbers: Any  # int16 (lanes, LANES)
    limit: Any  # int16, for each cell: a number below this lies in it or before it
    margins: Ints  # those in play: (first step, last step, surely wrong below, surely right from)
    rounded: Ints  # each live leaf's part, in units above the least of its tree
    steps: Ints
    stack: Any  # int16 (depth, LANES); the last row is the total
    state: Any  # int16, for each draw
    point: Ints  # a cell for each column, of a draw that was set aside
    scores: Floats  # and each class's score there
    counts: Ints


def new_lanes(layout: Layout, cells: Cells, live: Live, margins: int) -> Lanes:
    """Room to judge any live trees that fit in `live`."""
    width, lanes = len(cells.start) - 1, max(1, int(np.count_nonzero(np.diff(layout.cut_start))))
    return Lanes(
        used=np.empty(width, np.int32),
        lane_of=np.empty(width, np.int32),
        numbers=_aligned(lanes),
        limit=np.empty(len(cells.column), np.int16),
        margins=np.empty((margins, 4), np.int64),
        rounded=np.empty(len(live.margin), np.int32),
        steps=np.empty((min((len(live.cell) // 2 + 2) * margins, _MOST_STEPS), 5), np.int32),
        stack=_aligned(min(len(live.walk.pending), 4096) // 2 + 3),
        state=_aligned(1)[0],
        point=np.empty(width, np.int32),
        scores=np.empty(len(layout.base)),
        counts=np.zeros(2, np.int64),
    )


def _aligned(rows: int) -> Any:
    """Rows of lanes that start on a line of the cache. NumPy's may not, which costs a second access for each vector."""
    memory = np.empty(rows * LANES + 32, np.int16)
    start = -memory.ctypes.data % 64 // 2
    return memory[start : start + rows * LANES].reshape(rows, LANES)


@subroutine
def plan(trees: Trees, layout: Layout, live: Live, row: RowSet, is_weighed: bool, lanes: Lanes) -> int:
    """Turn the margins that can fail into steps, and give `MIXED`. Or give the state of every draw, if that is known.

    That is `ASIDE` if each hangs on the source model's rounding, or if the trees are too many or too deep.
    `is_weighed` says that the row has one margin, and that `live` holds it.
    """
    lanes.counts[USED] = lanes.counts[_MARGINS] = 0
    for column in range(len(lanes.lane_of)):
        lanes.lane_of[column] = -1
    for node in range(live.size[NODES]):
        if lanes.lane_of[np.uint32(live.column[node])] < 0 and live.cell[node] >= 0:
            lanes.lane_of[live.column[node]], lanes.used[lanes.counts[USED]] = (
                lanes.counts[USED],
                live.column[node],
            )
            lanes.counts[USED] += 1
    for which in range(len(row.plus)):
        if not is_weighed:
            weigh(trees, layout, live, margin_of(row, which))
        least, most, error = live.bounds[1], live.bounds[2], 2 * live.bounds[3]
        if most + error < 0:
            return WRONG
        if least <= 0 and (most - least <= error or not _add_margin(live, least, most, error, lanes)):
            return ASIDE
    return MIXED if lanes.counts[_MARGINS] else RIGHT


@subroutine
def _add_margin(live: Live, least: float, most: float, error: float, lanes: Lanes) -> bool:
    """Write the steps of the weighed margin, which runs from `least` to `most` and may be short by up to `error`."""
    number, steps, rounded = lanes.counts[_MARGINS], lanes.steps, lanes.rounded
    step = first = lanes.margins[number - 1, 1] if number else 0
    finest = max(NUMBERS - 2 - live.size[WEIGHED], 1) / max(most - least, 1e-300)
    scale = math.ldexp(0.5, math.frexp(finest)[1])  # a power of two, under which whole votes stay whole
    under = over = 0.0  # how far the true margin can lie from the rounded one
    total = deepest = 0
    for tree in range(live.size[WEIGHED]):
        root, end = live.root[live.weighed[tree]], live.root[live.weighed[tree] + 1]
        if step + (end - root) // 2 >= len(steps):
            return False
        floor, height, low, high, tallest = live.least[tree], 0, 0.0, 0.0, 0
        for position in range(
            end - 1, root - 1, -1
        ):  # with no branch: a leaf writes a step too, and the next covers it
            node, at = np.uint64(position), np.uint64(step)
            is_leaf = live.split[node] < 0
            units = (live.margin[node] - floor) * is_leaf * scale
            whole = int(units + 0.5)
            low, high, tallest = min(low, units - whole), max(high, units - whole), max(tallest, whole)
            rounded[node] = whole - (not is_leaf)
            left, right = rounded[node + np.uint64(1)], rounded[np.uint32(live.right[node])]
            height += (not is_leaf) * (1 - (left == _ON_STACK) - (right == _ON_STACK))
            steps[at, _LANE], steps[at, _CELL] = lanes.lane_of[np.uint32(live.column[node])], live.split[node]
            steps[at, _LEFT], steps[at, _RIGHT], steps[at, _SLOT] = left, right, height - 1
            step, deepest = step + (not is_leaf), max(deepest, height)
        if live.split[root] >= 0:
            steps[step - 1, _SLOT] = _TOTAL
        under, over, total = under + low, over + high, total + tallest
    zero, spare = -least * scale, 1e-3 if error + over - under > 0 else 0.0
    lanes.margins[number, 0], lanes.margins[number, 1] = first, step
    lanes.margins[number, 2] = int(min(max(np.ceil(zero - error * scale - over - spare), 0.0), NUMBERS - 1.0))
    lanes.margins[number, 3] = int(min(max(np.floor(zero - under + spare) + 1, 0.0), NUMBERS - 1.0))
    lanes.counts[_MARGINS] += 1
    return total < NUMBERS - 1 and deepest + 2 < len(lanes.stack)


@subroutine
def judge(live: Live, lanes: Lanes) -> None:
    """Raise each draw's state by each margin, from its numbers."""
    total, state = lanes.stack[len(lanes.stack) - 1], lanes.state
    for number in range(lanes.counts[_MARGINS]):
        for index in range(LANES):
            total[index] = -OFFSET
        for step in range(np.uint64(lanes.margins[number, 0]), np.uint64(lanes.margins[number, 1])):
            lane, limit = (
                lanes.numbers[np.uint32(lanes.steps[step, _LANE])],
                lanes.limit[np.uint32(lanes.steps[step, _CELL])],
            )
            left, right, slot = lanes.steps[step, _LEFT], lanes.steps[step, _RIGHT], lanes.steps[step, _SLOT]
            here, above = lanes.stack[np.uint32(max(slot, 0))], lanes.stack[np.uint32(max(slot, 0) + 1)]
            out, adds = total if slot == _TOTAL else here, slot == _TOTAL
            if left == _ON_STACK and right == _ON_STACK:
                select(lane, limit, above, here, out, adds)
            elif left == _ON_STACK:
                select(lane, limit, here, np.int16(right), out, adds)
            elif right == _ON_STACK:
                select(lane, limit, np.int16(left), here, out, adds)
            else:
                select(lane, limit, np.int16(left), np.int16(right), out, adds)
        wrong_below, unsure_below = (
            np.int16(lanes.margins[number, 2] - OFFSET),
            np.int16(lanes.margins[number, 3] - OFFSET),
        )
        for index in range(LANES):
            found = np.int16(np.int16(total[index] < wrong_below) + np.int16(total[index] < unsure_below))
            state[index] = max(state[index], found)
    spend(live, 4 * lanes.margins[lanes.counts[_MARGINS] - 1, 1] + 64 * lanes.counts[USED])


@subroutine
def decide(trees: Trees, layout: Layout, live: Live, row: RowSet, lanes: Lanes) -> int:
    """The state of the draw at `lanes.point`, in double precision. It is `ASIDE` if only the source model can tell."""
    scores, rounding = lanes.scores, live.fixed[-1]
    for index in range(len(scores)):
        scores[index] = live.fixed[index]
    for tree in range(live.size[TREES]):
        node = np.uint32(live.root[tree])
        while live.cell[node] >= 0:
            node = np.uint32(
                node + 1 if lanes.point[np.uint32(live.column[node])] <= live.cell[node] else live.right[node]
            )
        leaf = np.uint32(live.source[node])
        for index in range(trees.value.shape[1]):
            scores[live.first_class[tree] + index] += trees.value[leaf, index]
        rounding += layout.leaf_error[leaf]
    least = np.inf
    for which in range(len(row.plus)):
        least = min(least, scores[row.plus[which]] - scores[row.minus[which]] + row.offset[which])
    spend(live, 4 * live.size[TREES])
    return WRONG if least + rounding <= 0 else ASIDE if least - rounding <= 0 else RIGHT
