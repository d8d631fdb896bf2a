"""A complete branch and bound for the least value of one margin.

A node of the search is a box of cells. Its bound is the sum of each tree's least leaf that meets the box. If
those leaves have a point in common, the bound is attained. If not, the box is split at the threshold on which
they disagree at the greatest cost. A leaf whose runner-up would lift the bound above zero is forced, and
shrinks the box without a split. So does a threshold beyond which the trees together would lose too much. For a
ball, a box also loses the cells that are out of reach.

Such a search is slow to come upon a rare failure, so a quarter of its work goes to a `descent` from the current box.
"""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest.descent import Descent, descend, new_descent
from withstand.engine.provers.forest.pruning import IS_EXACT, WEIGHED, Cells, Live, spend
from withstand.kernels import Index, inlined, subroutine
from withstand.references import by_reference
from withstand.rounding import ALLOWANCE

# How a search ends. The point that it leaves is replayed on the source model, unless it is SAFE.
SAFE, SAFE_IF_RIGHT, FOUND, OPEN = 0, 1, 2, 3

_REACH = 1 + ALLOWANCE  # a ball's edge, with room for rounding
_TIE = 1e-150  # stands in for a gap of 0 when a split is chosen. Sums of it stay below `_ABOVE_TIES`
_ABOVE_TIES = 1e-100
_BOXES_BEFORE_DESCENT = 16
_AGREE, _SHRUNK, _EMPTY = -1, -2, -3  # what `_split` may give instead of a threshold


@by_reference
class Branching(NamedTuple):
    """The search's state."""

    low: Ints  # the box: each column's first and last cell
    high: Ints
    home: Ints  # the cell that holds the row itself
    chosen: Ints  # for each column, a cell of the point that was found
    cost: Floats  # how much of a ball's reach each cell takes up; 0 for a box
    tree: Ints  # the roots of the trees that matter
    best: Ints  # for each of those, its least leaf in the box
    second: Ints  # and the runner-up
    gap: Floats  # and at most how far its other leaves lie above the least
    needs_left: Floats  # for each cell, the gaps of the least leaves that end at it
    needs_right: Floats  # and of those that start after it
    noted: Ints  # for each column and side, the last leaf whose need there was noted
    trail: Ints  # the box's earlier states: (column, low, high)
    branches: Ints  # the halves still to search: (length of the trail, cell, whether left)
    stack: Ints
    counters: Ints
    descent: Descent


_TRAIL, _WORK, _NOTES = range(3)  # the entries of Branching.counters


def new_branching(cells: Cells, live: Live) -> Branching:
    """Room for any search on these cells. Each change to the box drops a cell, which bounds the trail."""
    most, width, trees = len(cells.column), len(cells.start) - 1, len(live.root)
    return Branching(
        low=np.empty(width, np.int32),
        high=np.empty(width, np.int32),
        home=np.empty(width, np.int32),
        chosen=np.empty(width, np.int32),
        cost=np.zeros(most),
        tree=np.empty(trees, np.int32),
        best=np.empty(trees, np.int32),
        second=np.empty(trees, np.int32),
        gap=np.empty(trees),
        needs_left=np.zeros(most),
        needs_right=np.zeros(most),
        noted=np.zeros((width, 2), np.int64),
        trail=np.empty((most, 3), np.int32),
        branches=np.empty((most, 3), np.int32),
        stack=np.empty(len(live.walk.pending), np.int32),
        counters=np.zeros(3, np.int64),
        descent=new_descent(cells, live),
    )


@subroutine
def start_row(
    cells: Cells, row: Floats, radii: Floats, scale: float, norm: float, work: int, search: Branching
) -> None:
    """Find the row's own cells and, for a ball of finite norm, what it costs to reach the others."""
    search.counters[_WORK] = work
    for column in range(len(row)):
        home = cells.start[column]
        while home + 1 < cells.start[column + 1] and cells.last[home] < row[column]:
            home += 1
        search.home[column] = search.chosen[column] = home
        if norm < np.inf:
            for cell in range(cells.start[column], cells.start[column + 1]):
                edge = cells.last[cell] if cell < home else cells.first[cell]
                reach = radii[column] * scale
                cost = (abs(edge - row[column]) / reach) ** norm if norm > 0 else 1 / reach
                search.cost[cell] = 0.0 if cell == home else cost


@subroutine
def least_margin(cells: Cells, live: Live, fixed: float, error: float, search: Branching) -> int:
    """Search for a point where the margin that was weighed, `fixed` plus the leaves' parts, is at most 0.

    Within twice the rounding `error` of zero, only the source model can tell. It is left one such set of leaves.
    """
    count = live.size[WEIGHED]
    for tree in range(count):
        search.tree[tree] = live.root[live.weighed[tree]]
    _reset_box(cells, search)
    if _greedy(live, search, count, fixed) < -2 * error and _distance(search) <= 1:
        _choose_point(search)
        return FOUND
    _reset_box(cells, search)

    outcome, waiting, fresh, boxes = SAFE, 0, True, 0
    left_before = descend_at = search.counters[_WORK]
    while True:
        spend(live, left_before - search.counters[_WORK])
        left_before, boxes = search.counters[_WORK], boxes + 1
        if left_before <= 0:
            return OPEN
        bound = _settle(live, search, count, fixed, fresh)
        if bound <= 0 and boxes > _BOXES_BEFORE_DESCENT and left_before < descend_at:
            if _descend(cells, live, search, fixed, error):
                return FOUND
            descend_at = left_before - 4 * search.descent.work[0]
        cell, left_first = _EMPTY, True
        if bound <= 0:
            _note_needs(live, search, count)
            cell, left_first = _split(search, -bound + _ABOVE_TIES)
        if cell == _AGREE:
            cell, left_first = _meet(live, search, count)
        if cell >= 0:
            search.branches[waiting, 0], search.branches[waiting, 1] = search.counters[_TRAIL], cell
            search.branches[waiting, 2] = not left_first
            _narrow(search, cells.column[cell], cell, left_first)
            waiting += 1
        if cell >= 0 or cell == _SHRUNK:
            fresh = False
            continue
        if cell == _AGREE:
            _choose_point(search)
            if error == 0 or bound < -2 * error:
                return FOUND
            alone = outcome == SAFE
            for tree in range(count):
                alone &= bound + search.gap[tree] > 0
            outcome = SAFE_IF_RIGHT if alone else OPEN
        if waiting == 0:
            return outcome
        waiting, fresh = waiting - 1, True
        _undo(search, search.branches[waiting, 0])
        cell = search.branches[waiting, 1]
        _narrow(search, cells.column[cell], cell, search.branches[waiting, 2] != 0)


@subroutine
def _descend(cells: Cells, live: Live, search: Branching, fixed: float, error: float) -> bool:
    """Whether a descent from the middle of the box, or from a ball's nearest point in it, ends at a failure."""
    point, is_ball = search.descent.point, False
    for column in range(len(point)):
        is_ball |= search.cost[search.low[column]] + search.cost[search.high[column]] > 0
    for column in range(len(point)):
        point[column] = (
            _nearest(search, column) if is_ball else (search.low[column] + search.high[column]) >> 1
        )
    fails = descend(cells, live, search.cost, -2 * error - fixed, search.counters[_WORK], search.descent)
    search.counters[_WORK] -= search.descent.work[0]
    for column in range(len(point) if fails else 0):
        search.chosen[column] = point[column]
    return fails


@subroutine
def _reset_box(cells: Cells, search: Branching) -> None:
    search.counters[_TRAIL] = 0
    for column in range(len(search.low)):
        search.low[column], search.high[column] = cells.start[column], cells.start[column + 1] - 1


@inlined
def _narrow(search: Branching, column: Index, cell: Index, left: bool) -> None:
    """Keep the part of the box on one side of the threshold after `cell`, which must cut it."""
    length = search.counters[_TRAIL]
    search.trail[length, 0], search.trail[length, 1] = column, search.low[column]
    search.trail[length, 2] = search.high[column]
    search.counters[_TRAIL] = length + 1
    if left:
        search.high[column] = cell
    else:
        search.low[column] = cell + 1


@subroutine
def _undo(search: Branching, length: int) -> None:
    for step in range(search.counters[_TRAIL] - 1, length - 1, -1):
        column = search.trail[step, 0]
        search.low[column], search.high[column] = search.trail[step, 1], search.trail[step, 2]
    search.counters[_TRAIL] = length


@subroutine
def _rank_leaves(live: Live, search: Branching, tree: int) -> None:
    """Find a tree's least leaf in the box, and the gap to the next."""
    least, second, most = np.inf, np.inf, -np.inf
    node, top, visits = np.uint32(search.tree[tree]), np.uint64(0), 0
    best = runner_up = node
    while True:
        visits += 1
        cell = live.split[node]
        if cell >= 0:
            column, right = np.uint32(live.column[node]), live.right[node]
            left = cell >= search.low[column]
            search.stack[top] = right
            top += np.uint64(left & (cell < search.high[column]))
            node = np.uint32(node + 1 if left else right)
            continue
        part = live.margin[node]
        runner_up = best if part < least else node if part < second else runner_up
        best = node if part < least else best
        least, second, most = min(least, part), min(second, max(least, part)), max(most, part)
        if top == 0:
            break
        top -= np.uint64(1)
        node = np.uint32(search.stack[top])
    is_flat = live.size[IS_EXACT] and most == least  # then it is as good as one leaf that covers the box
    search.best[tree], search.second[tree] = best, runner_up
    search.gap[tree] = np.inf if is_flat else second - least
    search.counters[_WORK] -= visits


@inlined
def _meets_box(live: Live, search: Branching, leaf: Index) -> bool:
    node, meets = leaf, True
    while live.parent[np.uint32(node)] >= 0:
        split = np.uint32(live.parent[np.uint32(node)])
        cell, column = live.cell[split], np.uint32(live.column[split])
        meets &= cell >= search.low[column] if node == split + 1 else cell < search.high[column]
        node = np.int32(split)
    return meets


@subroutine
def _enter(live: Live, search: Branching, leaf: Index) -> None:
    """Shrink the box to its part in a leaf that meets it."""
    node = leaf
    while live.parent[node] >= 0:
        split = live.parent[node]
        cell, column = live.cell[split], live.column[split]
        if search.low[column] <= cell < search.high[column]:
            _narrow(search, column, cell, node == split + 1)
        node = split


@subroutine
def _greedy(live: Live, search: Branching, count: int, fixed: float) -> float:
    """The margin where each tree in turn gets its least leaf. Most broken rows need no more."""
    for tree in range(count):
        _rank_leaves(live, search, tree)
        if search.gap[tree] < np.inf:
            _enter(live, search, search.best[tree])
        fixed += live.margin[search.best[tree]]
    return fixed


@subroutine
def _settle(live: Live, search: Branching, count: int, fixed: float, fresh: bool) -> float:
    """The box's bound, after entering the forced leaves. Unless `fresh`, the box has only shrunk since."""
    while True:
        if not _keep_in_reach(search):
            return np.inf
        bound = fixed
        for tree in range(count):
            if fresh or _is_stale(live, search, tree):
                _rank_leaves(live, search, tree)
            bound += live.margin[np.uint32(search.best[tree])]
        search.counters[_WORK] -= 2 * count + len(search.low)
        if bound > 0:
            return bound
        length, fresh = search.counters[_TRAIL], False
        for tree in range(count):
            if search.gap[tree] < np.inf and bound + search.gap[tree] > 0:
                if not _meets_box(live, search, search.best[tree]):
                    return np.inf  # two forced leaves exclude each other
                _enter(live, search, search.best[tree])
                search.gap[tree] = np.inf
        if search.counters[_TRAIL] == length:
            return bound


@subroutine
def _keep_in_reach(search: Branching) -> bool:
    """Cut off the cells that a ball cannot reach, given where the other columns must be. False if it misses the box."""
    left = _REACH - _distance(search)
    for column in range(len(search.low) if 0 <= left < _REACH else 0):
        nearest, low, high = _nearest(search, column), search.low[column], search.high[column]
        most = search.cost[nearest] + left
        while low < nearest and search.cost[low] > most:
            low += 1
        while high > nearest and search.cost[high] > most:
            high -= 1
        if low > search.low[column]:
            _narrow(search, column, low - 1, False)
        if high < search.high[column]:
            _narrow(search, column, high, True)
    return left >= 0


@inlined
def _is_stale(live: Live, search: Branching, tree: int) -> bool:
    """A gap stays a lower bound as the box shrinks. One of 0 tells nothing, so it is kept up to date."""
    if search.gap[tree] == np.inf:
        return False
    if not _meets_box(live, search, search.best[tree]):
        return True
    return bool(search.gap[tree] == 0 and not _meets_box(live, search, search.second[tree]))


@subroutine
def _note_needs(live: Live, search: Branching, count: int) -> None:
    """Each least leaf counts once on each side of a column: at its deepest split there, which is the tightest."""
    note, visits = search.counters[_NOTES], 0
    for tree in range(count):
        if search.gap[tree] == np.inf:  # its leaf covers the box
            continue
        node, gap, note = search.best[tree], search.gap[tree] + _TIE, note + 1
        while live.parent[np.uint32(node)] >= 0:
            split = np.uint32(live.parent[np.uint32(node)])
            cell, column, left = live.cell[split], np.uint32(live.column[split]), node == split + 1
            counts = (search.low[column] <= cell) & (cell < search.high[column])
            counts &= search.noted[column, np.uint32(left)] != note
            search.noted[column, np.uint32(left)] = note
            search.needs_left[np.uint32(cell)] += gap * (counts & left)
            search.needs_right[np.uint32(cell)] += gap * (counts & (not left))
            node, visits = np.int32(split), visits + 1
    search.counters[_NOTES] = note
    search.counters[_WORK] -= visits


@subroutine
def _split(search: Branching, slack: float) -> tuple[int, bool]:
    """The threshold that costs most on both sides, and whether left is the cheaper.

    A side that costs more than the `slack` is safe, and is cut off the box instead. This clears the needs.
    """
    best: Index = _AGREE
    best_score, left_first, length = 0.0, True, search.counters[_TRAIL]
    is_empty = False
    for column in range(len(search.low)):
        low: Index = np.int64(search.low[column])
        high: Index = np.int64(search.high[column])
        for cell in range(high - 2, low - 1, -1):
            search.needs_right[np.uint64(cell)] += search.needs_right[np.uint64(cell + 1)]
        cost_of_right, first, last = 0.0, low, high
        for cell in range(np.uint64(low), np.uint64(high)):
            cost_of_right += search.needs_left[cell]
            cost_of_left = search.needs_right[cell]
            search.needs_left[cell] = search.needs_right[cell] = 0.0
            first, last = first + (cost_of_left > slack), last - (cost_of_right > slack)
            if cost_of_left * cost_of_right > best_score:
                best, best_score = np.int64(cell), cost_of_left * cost_of_right
                left_first = cost_of_left <= cost_of_right
        is_empty |= first > last
        if low < first <= last:
            _narrow(search, column, first - 1, False)
        if first <= last < high:
            _narrow(search, column, last, True)
        search.counters[_WORK] -= (high - low) >> 1
    return _EMPTY if is_empty else _SHRUNK if search.counters[_TRAIL] > length else best, left_first


@subroutine
def _meet(live: Live, search: Branching, count: int) -> tuple[int, bool]:
    """Enter the least leaves, which agree, and say so. If that leaves the ball, return a split instead."""
    length = search.counters[_TRAIL]
    for tree in range(count):
        if search.gap[tree] < np.inf:
            _enter(live, search, search.best[tree])
    if _distance(search) <= _REACH:
        return _AGREE, True
    best, best_cost, left = _AGREE, -1.0, True
    for step in range(length, search.counters[_TRAIL]):
        column = search.trail[step, 0]
        nearest = _nearest(search, column)
        before = min(max(search.home[column], search.trail[step, 1]), search.trail[step, 2])
        if nearest != before and search.cost[nearest] - search.cost[before] > best_cost:
            left, best_cost = nearest < before, search.cost[nearest] - search.cost[before]
            best = nearest if left else nearest - 1
    _undo(search, length)
    return best, left


@inlined
def _nearest(search: Branching, column: int) -> int:
    return int(min(max(search.home[column], search.low[column]), search.high[column]))


@subroutine
def _distance(search: Branching) -> float:
    total = 0.0
    for column in range(len(search.low)):
        total += search.cost[np.uint32(_nearest(search, column))]
    return total


@subroutine
def _choose_point(search: Branching) -> None:
    for column in range(len(search.low)):
        search.chosen[column] = _nearest(search, column)
