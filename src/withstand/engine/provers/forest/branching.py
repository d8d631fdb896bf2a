"""A complete branch and bound for the least value of one margin.

A node of the search is a box of cells. Its bound is the sum of each tree's least leaf that meets the box. If
those leaves have a point in common, the bound is attained. If not, the box is split at the threshold on which
they disagree at the greatest cost. A leaf whose runner-up would lift the bound above zero is forced, and
shrinks the box without a split. For a ball, a box is also dropped once its nearest point is out of reach.
"""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest.pruning import TREES, Cells, Live, Margin, matters
from withstand.kernels import Index, inlined, subroutine
from withstand.models.geometry import Trees
from withstand.rounding import ALLOWANCE

# How a search ends. The point that it leaves is replayed on the source model, unless it is SAFE.
SAFE, SAFE_IF_RIGHT, FOUND, OPEN = 0, 1, 2, 3

_REACH = 1 + ALLOWANCE  # a ball's edge, with room for rounding


class Branching(NamedTuple):
    """The search's state."""

    low: Ints  # the box: each column's first and last cell
    high: Ints
    home: Ints  # the cell that holds the row itself
    chosen: Ints  # for each column, a cell of the point that was found
    cost: Floats  # how much of a ball's reach each cell takes up; 0 for a box
    tree: Ints  # the roots of the trees that matter
    best: Ints  # for each of those, its least leaf in the box
    gap: Floats  # and at most how far its other leaves lie above that
    needs_left: Floats  # for each cell, the gaps of the least leaves that end at it
    needs_right: Floats  # and of those that start after it
    trail: Ints  # the box's earlier states: (column, low, high)
    branches: Ints  # the halves still to search: (length of the trail, cell, whether left)
    stack: Ints
    counters: Ints


_TRAIL, _WORK = 0, 1  # the entries of Branching.counters


def new_branching(cells: Cells, live: Live) -> Branching:
    """Room for any search on these cells. Each change to the box drops a cell, which bounds the trail."""
    most, width, trees = len(cells.column), len(live.lower), len(live.root)
    return Branching(
        low=np.empty(width, np.int32),
        high=np.empty(width, np.int32),
        home=np.empty(width, np.int32),
        chosen=np.empty(width, np.int32),
        cost=np.zeros(most),
        tree=np.empty(trees, np.int32),
        best=np.empty(trees, np.int32),
        gap=np.empty(trees),
        needs_left=np.zeros(most),
        needs_right=np.zeros(most),
        trail=np.empty((most, 3), np.int32),
        branches=np.empty((most, 3), np.int32),
        stack=np.empty(len(live.pending), np.int32),
        counters=np.zeros(2, np.int64),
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
def least_margin(
    trees: Trees, cells: Cells, live: Live, margin: Margin, fixed: float, error: float, search: Branching
) -> int:
    """Branching for a point where `fixed` plus the leaves' parts is at most 0.

    Within twice the rounding `error` of zero, only the source model can tell. It is left one such set of leaves.
    """
    count = 0
    for tree in range(live.size[TREES]):
        if matters(trees, live, tree, margin):
            search.tree[count] = live.root[tree]
            count += 1
    _reset_box(cells, search)
    if _greedy(live, search, count, fixed) < -2 * error and _distance(search) <= 1:
        _choose_point(search)
        return FOUND
    _reset_box(cells, search)

    outcome, waiting, fresh = SAFE, 0, True
    while True:
        if search.counters[_WORK] <= 0:
            return OPEN
        bound = _settle(live, search, count, fixed, fresh)
        if bound <= 0:
            cell, left_first = _split(search)
            if cell < 0:
                cell, left_first = _meet(live, search, count)
            if cell >= 0:
                search.branches[waiting, 0], search.branches[waiting, 1] = search.counters[_TRAIL], cell
                search.branches[waiting, 2] = not left_first
                _narrow(search, cells.column[cell], cell, left_first)
                waiting, fresh = waiting + 1, False
                continue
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


@inlined
def _rank_leaves(live: Live, search: Branching, tree: int) -> None:
    """Find a tree's least leaf in the box, and the gap to the next."""
    least = second = np.inf
    node, best, top, visits = np.uint32(search.tree[tree]), np.uint32(0), 0, 0
    while True:
        visits += 1
        cell = live.cell[node]
        if cell >= 0:
            column = np.uint32(live.column[node])
            left = cell >= search.low[column]
            search.stack[top] = live.right[node]
            top += left & (cell < search.high[column])
            node = np.uint32(node + 1 if left else live.right[node])
            continue
        part = live.margin[node]
        best = node if part < least else best
        least, second = min(least, part), min(second, max(least, part))
        if top == 0:
            break
        top -= 1
        node = np.uint32(search.stack[top])
    search.best[tree], search.gap[tree] = best, second - least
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


@inlined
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
        _enter(live, search, search.best[tree])
        fixed += live.margin[search.best[tree]]
    return fixed


@subroutine
def _settle(live: Live, search: Branching, count: int, fixed: float, fresh: bool) -> float:
    """The box's bound, after entering the forced leaves. Unless `fresh`, the box has only shrunk since."""
    while True:
        if _distance(search) > _REACH:
            return np.inf
        bound = fixed
        for tree in range(count):
            if fresh or (search.gap[tree] < np.inf and not _meets_box(live, search, search.best[tree])):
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
            _note_needs(live, search, count)
            return bound


@inlined
def _note_needs(live: Live, search: Branching, count: int) -> None:
    for tree in range(count):
        if search.gap[tree] == np.inf:  # its leaf covers the box
            continue
        node, gap = search.best[tree], search.gap[tree] + 1e-9
        while live.parent[np.uint32(node)] >= 0:
            split = np.uint32(live.parent[np.uint32(node)])
            cell, column = live.cell[split], np.uint32(live.column[split])
            weight = gap if (search.low[column] <= cell) & (cell < search.high[column]) else 0.0
            left = node == split + 1
            search.needs_left[np.uint32(cell)] += weight if left else 0.0
            search.needs_right[np.uint32(cell)] += 0.0 if left else weight
            node = np.int32(split)


@subroutine
def _split(search: Branching) -> tuple[int, bool]:
    """The threshold that costs most on both sides, or −1 if the leaves agree; and whether left is the cheaper.

    This clears the needs.
    """
    best, best_score, left_first = -1, 0.0, True
    for column in range(len(search.low)):
        low, high = search.low[column], search.high[column]
        for cell in range(high - 2, low - 1, -1):
            search.needs_right[cell] += search.needs_right[cell + 1]
        cost_of_right = 0.0
        for cell in range(low, high):
            cost_of_right += search.needs_left[cell]
            cost_of_left = search.needs_right[cell]
            search.needs_left[cell] = search.needs_right[cell] = 0.0
            if cost_of_left * cost_of_right > best_score:
                best, best_score, left_first = (
                    cell,
                    cost_of_left * cost_of_right,
                    cost_of_left <= cost_of_right,
                )
        search.counters[_WORK] -= (high - low) >> 2
    return best, left_first


@subroutine
def _meet(live: Live, search: Branching, count: int) -> tuple[int, bool]:
    """Enter the least leaves, which agree, and return −1. If that leaves the ball, return a split instead."""
    length = search.counters[_TRAIL]
    for tree in range(count):
        _enter(live, search, search.best[tree])
    if _distance(search) <= _REACH:
        return -1, True
    best, best_cost, left = -1, -1.0, True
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


@inlined
def _distance(search: Branching) -> float:
    total = 0.0
    for column in range(len(search.low)):
        total += search.cost[np.uint32(_nearest(search, column))]
    return total


@subroutine
def _choose_point(search: Branching) -> None:
    for column in range(len(search.low)):
        search.chosen[column] = _nearest(search, column)
