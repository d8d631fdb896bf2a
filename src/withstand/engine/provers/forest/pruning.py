"""Cutting a forest down to one row's set.

The thresholds inside the set divide each column into *cells*, numbered across all columns. Every cell holds a
member of the set. A split is *live* if members lie on both of its sides, and only live splits are kept.
"""

import math
from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.kernels import Index, inlined, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules

# The entries of Live.size
NODES, TREES = 0, 1


class Cells(NamedTuple):
    """A row's cells. Column j has those from start[j] to start[j + 1]."""

    start: Ints
    column: Ints
    first: Floats  # the least member
    last: Floats  # the threshold that ends it, or the end of the set
    of_cut: Ints  # for each threshold inside the set, the last cell to its left
    clearance: Floats  # one number: how near the set comes to a threshold outside it, in its own widths


class Live(NamedTuple):
    """The live trees, with each node followed by its left subtree and then its right one."""

    size: Ints
    root: Ints  # tree t has the nodes from root[t] to root[t + 1]
    first_class: Ints
    cell: Ints  # a point goes left if its cell is at most this; −1 at a leaf
    column: Ints
    right: Ints
    parent: Ints  # −1 at a root
    source: Ints  # a leaf's number in the whole forest
    fixed: (
        Floats  # each class's score from the trees that have no live split; last, the bound on its rounding
    )
    margin: Floats  # a leaf's part in the current margin
    lower: Floats  # while pruning: the range of each column that can reach the current node
    upper: Floats
    pending: Ints  # branches to come back to: (node, parent, column). Node −1 only restores the range
    saved: Floats  # and their (lower, upper)


def new_cells(layout: Layout) -> Cells:
    """Room for the cells of any row."""
    most = len(layout.cuts) + len(layout.cut_start)
    start, column, of_cut = np.empty((3, most), np.int32)
    return Cells(start[: len(layout.cut_start)], column, np.empty(most), np.empty(most), of_cut, np.empty(1))


def new_live(trees: Trees, layout: Layout, capacity: int) -> Live:
    """Room for `capacity` live nodes."""
    width, depth = (
        len(layout.cut_start) - 1,
        2 * int(np.diff([*trees.roots, len(trees.feature)]).max(initial=1)),
    )
    return Live(
        size=np.zeros(2, np.int32),
        root=np.empty(len(trees.roots) + 1, np.int32),
        first_class=np.empty(len(trees.roots), np.int32),
        cell=np.empty(capacity, np.int32),
        column=np.empty(capacity, np.int32),
        right=np.empty(capacity, np.int32),
        parent=np.empty(capacity, np.int32),
        source=np.empty(capacity, np.int32),
        fixed=np.empty(len(layout.base) + 1),
        margin=np.empty(capacity),
        lower=np.empty(width),
        upper=np.empty(width),
        pending=np.empty((depth, 3), np.int32),
        saved=np.empty((depth, 2)),
    )


class Margin(NamedTuple):
    """One margin of one row."""

    plus: int
    minus: int
    offset: float


class RowSet(NamedTuple):
    """A row, the ends of its set, and its margins as in `Margins`."""

    values: Floats
    lower: Floats
    upper: Floats
    plus: Ints
    minus: Ints
    offset: Floats
    error: float


@inlined
def margin_of(row: RowSet, index: int) -> Margin:
    return Margin(row.plus[index], row.minus[index], row.offset[index])


@subroutine
def prune(trees: Trees, layout: Layout, rules: Rules, row: RowSet, cells: Cells, live: Live) -> bool:
    """Fill `cells` and `live` for a row. False if the live trees need more room."""
    _divide(layout, rules, row, cells, live)
    for index in range(len(layout.base)):
        live.fixed[index] = layout.base[index]
    live.fixed[-1] = layout.fixed_error + row.error
    nodes = count = 0
    for tree in range(len(trees.roots)):
        end = _copy_tree(trees, layout, trees.roots[tree], cells, live, nodes)
        if end < 0:
            return False
        if end == nodes + 1:
            leaf = live.source[nodes]
            for index in range(trees.value.shape[1]):
                live.fixed[trees.first_class[tree] + index] += trees.value[leaf, index]
            live.fixed[-1] += layout.leaf_error[leaf]
        else:
            live.root[count], live.first_class[count] = nodes, trees.first_class[tree]
            nodes, count = end, count + 1
    live.root[count] = nodes
    live.size[NODES], live.size[TREES] = nodes, count
    return True


@subroutine
def _divide(layout: Layout, rules: Rules, row: RowSet, cells: Cells, live: Live) -> None:
    cell, clearance = 0, 1.0
    for column in range(len(row.values)):
        cells.start[column] = cell
        low, high = row.lower[column], row.upper[column]
        live.lower[column], live.upper[column] = low, high
        cells.column[cell], cells.first[cell] = column, low
        cut, end = layout.cut_start[column], layout.cut_start[column + 1]
        beyond = end
        while cut < beyond:  # to the first threshold that is not below the set
            middle = (cut + beyond) >> 1
            cut, beyond = (middle + 1, beyond) if layout.cuts[middle] < low else (cut, middle)
        if cut > layout.cut_start[column] and low < high:
            clearance = min(clearance, (low - layout.cuts[cut - 1]) / (high - low))
        while cut < end and layout.cuts[cut] < high:
            if layout.cuts[cut] >= cells.first[cell]:  # else no member lies between it and the one before
                cells.last[cell] = layout.cuts[cut]
                cell += 1
                cells.column[cell] = column
                cells.first[cell] = laws.member_above(rules, column, row.values[column], layout.cuts[cut])
            cells.of_cut[cut] = cell - 1
            cut += 1
        if cut < end and low < high:
            clearance = min(clearance, (layout.cuts[cut] - high) / (high - low))
        cells.last[cell] = high
        cell += 1
    cells.start[len(row.values)], cells.clearance[0] = cell, clearance


@inlined
def _copy_tree(trees: Trees, layout: Layout, root: int, cells: Cells, live: Live, at: int) -> int:
    """Write a tree's live nodes from position `at`, and return the position after them."""
    node, parent, top = np.uint32(root), -1, 0
    while True:
        while trees.feature[node] >= 0:
            column, cut = np.uint32(trees.feature[node]), trees.threshold[node]
            low, high = live.lower[column], live.upper[column]
            if (low <= cut) & (cut < high):
                break
            goes_left = (cut >= high) | (math.isnan(low) & trees.missing_left[node])
            node = np.uint32(trees.left[node] if goes_left else trees.right[node])
        if at == len(live.cell):
            return -1
        live.parent[at], live.source[at] = parent, node
        if trees.feature[node] >= 0:
            cell = cells.of_cut[np.uint32(layout.node_cut[node])]
            live.cell[at], live.column[at] = cell, column
            _push(live, top, -1, at, column, low, high)
            _push(live, top + 1, trees.right[node], at, column, cells.first[np.uint32(cell + 1)], high)
            live.upper[column] = cells.last[np.uint32(cell)]
            node, parent, top, at = np.uint32(trees.left[node]), at, top + 2, at + 1
            continue
        live.cell[at] = -1
        at += 1
        while True:
            if top == 0:
                return at
            top -= 1
            column = np.uint32(live.pending[top, 2])
            live.lower[column], live.upper[column] = live.saved[top, 0], live.saved[top, 1]
            if live.pending[top, 0] >= 0:
                node, parent = np.uint32(live.pending[top, 0]), live.pending[top, 1]
                live.right[parent] = at
                break


@inlined
def _push(live: Live, top: int, node: int, parent: int, column: Index, low: float, high: float) -> None:
    live.pending[top, 0], live.pending[top, 1], live.pending[top, 2] = node, parent, column
    live.saved[top, 0], live.saved[top, 1] = low, high


@inlined
def matters(trees: Trees, live: Live, tree: int, margin: Margin) -> bool:
    """Whether a live tree adds to one of a margin's two scores."""
    adds_to = live.first_class[tree]
    return bool(trees.value.shape[1] > 1 or adds_to == margin.plus or adds_to == margin.minus)


@subroutine
def weigh(
    trees: Trees, layout: Layout, live: Live, margin: Margin, side: float
) -> tuple[float, float, float]:
    """Fill `live.margin`. With a `side` of −1 each rounding bound is taken off, and with +1 it is added.

    Returns the margin's fixed part, and the least and most that the leaves allow it to be.
    """
    fixed = live.fixed[margin.plus] - live.fixed[margin.minus] + margin.offset + side * live.fixed[-1]
    least = most = fixed
    for tree in range(live.size[TREES]):
        if not matters(trees, live, tree, margin):
            continue
        sign = 1.0 if live.first_class[tree] == margin.plus else -1.0
        low, high = np.inf, -np.inf
        for node in range(live.root[tree], live.root[tree + 1]):
            leaf = np.uint32(live.source[node])
            part = sign * trees.value[leaf, 0]
            if trees.value.shape[1] > 1:
                part = trees.value[leaf, margin.plus] - trees.value[leaf, margin.minus]
            part += side * layout.leaf_error[leaf]
            live.margin[node] = part
            is_leaf = live.cell[node] < 0
            low, high = min(low, part if is_leaf else np.inf), max(high, part if is_leaf else -np.inf)
        least, most = least + low, most + high
    return fixed, least, most
