"""What the geometry of trees tells about their smoothing.

Under a box, the mass of a leaf is a product over columns, and each factor is largest when the noise's window
lies as far inside the leaf as it can. The sum of those maxima over the wrong leaves bounds the error mass all
over a set. Halving the set tightens the bound, until it is below a half or a member shows that it cannot be.
"""

import math
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.estimators.single_tree import settle_subtrees
from withstand.kernels import Index, inlined, kernel, subroutine
from withstand.models.cores.trees import Forest
from withstand.models.geometry import Trees
from withstand.perturbations.laws import Rules, steps_up_to
from withstand.rounding import ALLOWANCE
from withstand.smoothing.column_nesting import Sweep

HOLDS, FAILS, UNSETTLED = 0, 1, 2
_PIECES = 256  # of one row's set, at most
_DEPTH = 64


class _Tree(NamedTuple):
    """A tree, with the class of each subtree whose leaves agree, and what the noise does at its cuts."""

    feature: Ints
    threshold: Floats  # infinite where the noise's bounds keep to one side
    left: Ints
    right: Ints
    missing_left: Bools
    outcomes: Ints
    step: Floats
    sliding: Bools  # the columns whose window has one length everywhere
    pieces: int  # how often a row's set may be halved


class _Workspace(NamedTuple):
    """Working memory."""

    cell: Floats  # (2, columns): the part of the swept box that the walk is in
    weight: Floats  # for each column, the mass that the last walk split on it
    pending: Ints  # branches to come back to: (node, column). Node −1 only restores the column's interval
    saved: Floats  # and their (start, end, mass)
    pieces: Floats  # (depth, 2, columns): the swept boxes of the parts of the set that are still open
    bounds: Floats  # on each one's error mass
    columns: Ints  # in which to halve each, or −1


def tree_outcomes(
    model: Forest, rules: Rules, centres: Floats, codes: Ints, sweep: Sweep, budget: float
) -> Ints:
    """For one tree: whether each row's class keeps more than half of the noise all over the sweep."""
    trees, width = model.ensemble.trees, centres.shape[1]
    outcomes = np.array(model.leaf_classes, dtype=np.int32)
    settle_subtrees(trees, outcomes, np.ones_like(outcomes))
    # A label that the tree never gives must not match the −1 of a split.
    codes = np.where(codes < 0, -2, codes)
    cuts = np.where(trees.threshold < rules.minimum[trees.feature], -np.inf, trees.threshold)
    cuts[cuts >= rules.maximum[trees.feature]] = np.inf
    tree = _Tree(
        trees.feature,
        cuts,
        trees.left,
        trees.right,
        trees.missing_left,
        outcomes,
        rules.step,
        rules.relative == 0,
        1 + int(min(_PIECES * budget, 2**60)),
    )
    stack = 2 * len(outcomes)
    space = _Workspace(
        np.empty((2, width)),
        np.empty(width),
        np.empty((stack, 2), np.int32),
        np.empty((stack, 3)),
        np.empty((_DEPTH, 2, width)),
        np.empty(_DEPTH),
        np.empty(_DEPTH, np.int64),
    )
    found = np.empty(len(centres), dtype=np.int8)
    _fill_outcomes(tree, np.ascontiguousarray(centres), codes, sweep, space, found)
    return found


def live_columns(model: Forest, lower: Floats, upper: Floats) -> Bools:
    """For each row, the columns with a cut that its box can reach and lies on both sides of."""
    trees, live = model.ensemble.trees, np.zeros(lower.shape, dtype=bool)
    _mark_live(trees, lower, upper, np.empty(len(trees.feature) + 1, dtype=np.int32), live)
    return live


@kernel
def _mark_live(trees: Trees, lower: Floats, upper: Floats, pending: Ints, live: Bools) -> None:
    for row in range(len(lower)):
        for root in trees.roots:
            pending[0], top = root, 1
            while top:
                top -= 1
                node = pending[top]
                while trees.feature[node] >= 0:
                    column, cut = trees.feature[node], trees.threshold[node]
                    low = lower[row, column]
                    if low <= cut < upper[row, column]:
                        live[row, column], pending[top] = True, trees.right[node]
                        top += 1
                    goes_left = low <= cut or (math.isnan(low) and trees.missing_left[node])
                    node = trees.left[node] if goes_left else trees.right[node]


@kernel
def _fill_outcomes(
    tree: _Tree, rows: Floats, codes: Ints, sweep: Sweep, space: _Workspace, found: Ints
) -> None:
    for row in range(len(rows)):
        coarsest = 0.0
        for column in range(rows.shape[1]):
            low, high, window = sweep.low[row, column], sweep.high[row, column], sweep.window[row, column]
            space.pieces[0, 0, column], space.pieces[0, 1, column] = low, high
            if window > 0:
                coarsest = max(coarsest, max(abs(low), abs(high)) / window)
        limit = 0.5 - ALLOWANCE - 2.0**-50 * coarsest * len(tree.outcomes)  # each cut may be a few floats off
        found[row] = _branch(tree, rows[row], codes[row], sweep.window[row], limit, space)


@subroutine
def _branch(tree: _Tree, row: Floats, code: int, window: Floats, limit: float, space: _Workspace) -> int:
    """Depth first, and into the half with the higher bound, so that a row that fails does so soon."""
    _bound_piece(tree, row, code, window, 0, space)
    top = 0
    for halvings in range(tree.pieces):
        while space.bounds[top] == 0 or space.bounds[top] < limit:
            if top == 0:
                return HOLDS
            top -= 1
        lower, column = space.pieces[top], space.columns[top]
        if (halvings or column < 0) and _wrong_at_middle(tree, row, code, window, lower, space) >= 0.5:
            return FAILS
        if column < 0 or top + 2 >= _DEPTH:
            break
        upper, middle = space.pieces[top + 1], (lower[0, column] + lower[1, column]) / 2
        _copy(lower, upper)
        lower[1, column], upper[0, column] = middle + window[column] / 2, middle - window[column] / 2
        _bound_piece(tree, row, code, window, top, space)
        _bound_piece(tree, row, code, window, top + 1, space)
        if space.bounds[top] > space.bounds[top + 1]:
            _swap(space, top, top + 1)
        top += 1
    return UNSETTLED


@inlined
def _bound_piece(tree: _Tree, row: Floats, code: int, window: Floats, index: int, space: _Workspace) -> None:
    _copy(space.pieces[index], space.cell)
    space.bounds[index] = _most_wrong(tree, row, code, window, space)
    space.columns[index] = _loosest(tree, space.pieces[index], window, space.weight)


@inlined
def _swap(space: _Workspace, first: int, second: int) -> None:
    _copy(space.pieces[first], space.cell)
    _copy(space.pieces[second], space.pieces[first])
    _copy(space.cell, space.pieces[second])
    space.bounds[first], space.bounds[second] = space.bounds[second], space.bounds[first]
    space.columns[first], space.columns[second] = space.columns[second], space.columns[first]


@inlined
def _copy(source: Floats, target: Floats) -> None:
    for column in range(source.shape[1]):
        target[0, column], target[1, column] = source[0, column], source[1, column]


@inlined
def _loosest(tree: _Tree, piece: Floats, window: Floats, weight: Floats) -> int:
    """The column to halve: one in which the window has far to slide, and that splits much mass."""
    chosen, best = -1, 0.0
    for column in range(len(window)):
        if tree.sliding[column] and window[column] > 0:
            travel = (piece[1, column] - piece[0, column]) / window[column] - 1
            if travel > 1e-6 and travel * math.sqrt(weight[column]) > best:
                chosen, best = column, travel * math.sqrt(weight[column])
    return chosen


@inlined
def _wrong_at_middle(
    tree: _Tree, row: Floats, code: int, window: Floats, piece: Floats, space: _Workspace
) -> float:
    for column in range(len(window)):
        middle = (piece[0, column] + piece[1, column]) / 2
        space.cell[0, column], space.cell[1, column] = (
            middle - window[column] / 2,
            middle + window[column] / 2,
        )
    return _most_wrong(tree, row, code, window, space)


@inlined
def _split(mass: float, below: float, above: float, window: float) -> tuple[float, float]:
    """The most mass on each side of a cut. An interval holds as much of a window as fits in it."""
    if window == 0:
        return mass, mass
    density = mass / min(below + above, window)
    return density * min(below, window), density * min(above, window)


@subroutine
def _most_wrong(tree: _Tree, row: Floats, code: int, window: Floats, space: _Workspace) -> float:
    """The sum, over the wrong leaves, of the most mass that a window inside `space.cell` gives to each."""
    cell, node, mass, wrong, top = space.cell, np.uint32(0), 1.0, 0.0, 0
    for index in range(len(row)):
        space.weight[index] = 0.0
    while True:
        while tree.outcomes[node] < 0:
            column, cut = np.uint32(tree.feature[node]), tree.threshold[node]
            start, end, step = cell[0, column], cell[1, column], tree.step[column]
            left, right = np.uint32(tree.left[node]), np.uint32(tree.right[node])
            if step > 0:
                cut = row[column] + (steps_up_to(row[column], step, cut, 8.0) + 0.5) * step
            if not start <= cut < end:
                node = left if (cut >= end) | (math.isnan(start) & tree.missing_left[node]) else right
                continue
            space.weight[column] += mass
            below, above = _split(mass, cut - start, end - cut, window[column])
            _push(space, top, -1, column, start, end, 0.0)
            top += 1
            if tree.outcomes[left] == code:
                node, mass, cell[0, column] = right, above, cut
                continue
            if tree.outcomes[right] != code:
                _push(space, top, np.int64(right), column, cut, end, above)
                top += 1
            node, mass, cell[1, column] = left, below, cut
        if tree.outcomes[node] != code:
            wrong += mass + 1e-100  # so that 0 means that no wrong leaf was reached
        while True:
            if top == 0:
                return wrong
            top -= 1
            column = np.uint32(space.pending[top, 1])
            cell[0, column], cell[1, column] = space.saved[top, 0], space.saved[top, 1]
            if space.pending[top, 0] >= 0:
                node, mass = np.uint32(space.pending[top, 0]), space.saved[top, 2]
                break


@inlined
def _push(
    space: _Workspace, top: int, node: Index, column: Index, start: float, end: float, mass: float
) -> None:
    space.pending[top, 0], space.pending[top, 1] = node, column
    space.saved[top, 0], space.saved[top, 1], space.saved[top, 2] = start, end, mass
