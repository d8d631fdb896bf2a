"""A local search for a failure: each column in turn moves to its best cell, while the others stay.

It proves nothing. In a random forest it finds in a few dozen moves what takes the branch and bound thousands of boxes.
"""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest.pruning import WEIGHED, Cells, Live, spend
from withstand.kernels import subroutine
from withstand.randomness import bits
from withstand.references import by_reference

_PATIENCE = 3  # rounds over the columns with no gain


@by_reference
class Descent(NamedTuple):
    point: Ints  # a cell for each column
    rises: Floats  # for each cell of the moving column, how far the margin there lies above that of the cell before
    pending: Ints  # branches to come back to: (node, first cell, last cell)
    work: Ints  # one number: the node visits of the last descent


def new_descent(cells: Cells, live: Live) -> Descent:
    return Descent(
        np.empty(len(cells.start) - 1, np.int32),
        np.zeros(len(cells.column) + 1),
        np.empty((len(live.walk.pending), 3), np.int32),
        np.zeros(1, np.int64),
    )


@subroutine
def descend(cells: Cells, live: Live, cost: Floats, goal: float, most_work: int, descent: Descent) -> bool:
    """Whether the point gets to where the weighed leaves sum to less than `goal`, at a `cost` of at most 1.

    Among equal cells it chooses at random, which takes it across the plateaus that whole votes make.
    """
    point, lowest, idle, work, spent = descent.point, np.inf, 0, 0, 0.0
    for column in range(len(point)):
        spent += cost[point[column]]
    column = 0
    while idle < _PATIENCE * len(point) and work < most_work and not lowest < goal:
        column, idle = (column + 1) % len(point), idle + 1
        first, last = cells.start[column], cells.start[column + 1] - 1
        if first == last:
            continue
        visits = _trace(live, column, first, last, descent) + last - first
        others, total, least, luckiest = spent - cost[point[column]], 0.0, np.inf, np.uint64(0)
        for cell in range(first, last + 1):
            total, descent.rises[cell] = total + descent.rises[cell], 0.0
            if total <= least and others + cost[cell] <= 1:
                luck = bits(most_work - work, cell)
                if total < least or luck > luckiest:
                    point[column], least, luckiest = cell, total, luck
        descent.rises[last + 1], spent, work = 0.0, others + cost[point[column]], work + visits
        if least < lowest - 1e-12 * abs(least):
            idle = 0
        lowest = min(lowest, least)
        spend(live, visits)
    descent.work[0] = work
    return bool(lowest < goal)


@subroutine
def _trace(live: Live, column: int, first: int, last: int, descent: Descent) -> int:
    """Add each leaf that the point can reach along one column to the cells where it does. Returns the visits."""
    point, pending, visits = descent.point, descent.pending, 0
    for tree in range(live.size[WEIGHED]):
        node, low, high, top = np.uint32(live.root[live.weighed[tree]]), first, last, 0
        while True:
            visits += 1
            cell = live.split[node]
            if cell < 0:
                descent.rises[low] += live.margin[node]
                descent.rises[high + 1] -= live.margin[node]
                if top == 0:
                    break
                top -= 1
                node, low, high = np.uint32(pending[top, 0]), pending[top, 1], pending[top, 2]
            elif live.column[node] == column:  # members lie on both sides, since it is live
                pending[top, 0], pending[top, 1], pending[top, 2] = live.right[node], cell + 1, high
                node, high, top = np.uint32(node + 1), cell, top + 1
            else:
                node = np.uint32(
                    node + 1 if point[np.uint32(live.column[node])] <= cell else live.right[node]
                )
    return visits
