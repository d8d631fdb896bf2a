"""Cutting a forest down to one row's set.

The thresholds inside the set divide each column into *cells*, numbered across all columns. Every cell holds a
member of the set. A split is *live* if members lie on both of its sides, and only live splits are kept. Where a
column is crowded with thresholds, as in a random forest, only those of live splits divide it.
"""

import math
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.kernels import Index, inlined, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.progress import check_in
from withstand.references import by_reference

NODES, TREES, WEIGHED, IS_EXACT = range(4)  # the entries of Live.size
WORK, FINISHED = range(2)  # and of Live.since

_CROWDED = 64  # thresholds of one column inside a set
_MISSING = -1  # both ends of the range of a column that has no value
_FAR = 1e37  # beyond this lies the code for a value that has dropped out
_BETWEEN_CHECKS = 2**23  # node visits, or some hundredths of a second


@by_reference
class Cells(NamedTuple):
    """A row's cells. Column j has those from start[j] to start[j + 1]."""

    start: Ints
    column: Ints
    first: Floats  # the least member
    last: Floats  # the threshold that ends it, or the end of the set
    of_cut: Ints  # for the threshold of a live split, the last cell to its left
    clearance: Floats  # one number: how near the set comes to a threshold outside it, in its own widths


@by_reference
class Walk(NamedTuple):
    """What pruning needs on its way. Thresholds go by their place in `Layout.cuts`.

    Those with no member between them make a *run*, and all send the same members left.
    """

    inside: Ints  # for each column, the first threshold inside the set and the one after the last
    reach: Ints  # the same for the part of the set that reaches the current node
    is_continuous: Bools  # whether each of its thresholds is a run of its own
    run: Ints  # for a threshold of any other column: the first of its run, and of the next
    above: Floats  # and the least member above it
    is_used: Bools
    pending: Ints  # branches to come back to: (node, parent, column, and its reach)


@by_reference
class Live(NamedTuple):
    """The live trees, with each node followed by its left subtree and then its right one."""

    size: Ints
    root: Ints  # tree t has the nodes from root[t] to root[t + 1]
    first_class: Ints
    cell: Ints  # a point goes left if its cell is at most this; −1 at a leaf
    column: Ints
    right: Ints  # a leaf's is the leaf itself
    parent: Ints  # −1 at a root
    source: Ints  # a node's number in the whole forest
    fixed: Floats  # each class's score from the trees with no live split; last, the bound on its rounding
    first_tree: Ints  # of each class, or the number of trees if it has none
    next_tree: Ints  # of the same class
    # The rest is about the margin that was last weighed.
    weighed: Ints  # the trees that add to it
    least: Floats  # the least leaf of each of those
    margin: Floats  # a leaf's part in it
    split: Ints  # as `cell`, but where sums are exact, a node whose leaves have equal parts is a leaf too
    bounds: Floats  # what `weigh` returned, and then the most that its rounding bounds add up to
    walk: Walk
    since: Ints  # the work done and the rows finished since the last check-in


def new_cells(layout: Layout) -> Cells:
    """Room for the cells of any row."""
    most = len(layout.cuts) + len(layout.cut_start)
    start, column, of_cut = np.empty((3, most), np.int32)
    return Cells(start[: len(layout.cut_start)], column, np.empty(most), np.empty(most), of_cut, np.empty(1))


def room_for(trees: Trees) -> int:
    """Shared subtrees can unfold to more live nodes than the forest has, so this has some to spare."""
    return 4 * len(trees.feature) + 2**16


def new_live(trees: Trees, layout: Layout, capacity: int) -> Live:
    """Room for `capacity` live nodes."""
    width, cuts, count = len(layout.cut_start) - 1, len(layout.cuts), len(trees.roots)
    depth = 2 * int(np.diff(trees.roots, append=len(trees.feature)).max(initial=1))
    walk = Walk(
        inside=np.empty((width, 2), np.int32),
        reach=np.empty((width, 2), np.int32),
        is_continuous=np.empty(width, bool),
        run=np.empty((cuts, 2), np.int32),
        above=np.empty(cuts),
        is_used=np.zeros(cuts, bool),
        pending=np.empty((depth, 5), np.int32),
    )
    return Live(
        size=np.zeros(4, np.int32),
        root=np.empty(count + 1, np.int32),
        first_class=np.empty(count, np.int32),
        cell=np.empty(capacity, np.int32),
        column=np.empty(capacity, np.int32),
        right=np.empty(capacity, np.int32),
        parent=np.empty(capacity, np.int32),
        source=np.empty(capacity, np.int32),
        fixed=np.empty(len(layout.base) + 1),
        first_tree=np.empty(len(layout.base), np.int32),
        next_tree=np.empty(count, np.int32),
        weighed=np.empty(count, np.int32),
        least=np.empty(count),
        margin=np.empty(capacity + 1),
        split=np.empty(capacity + 1, np.int32),
        bounds=np.empty(4),
        walk=walk,
        since=np.zeros(2, np.int64),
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
def spend(live: Live, work: int) -> None:
    """Count work, and check in now and then, which is also when Ctrl-C takes effect."""
    live.since[WORK] += work
    if live.since[WORK] > _BETWEEN_CHECKS:
        check_in(live.since[FINISHED])
        live.since[WORK] = live.since[FINISHED] = 0


@subroutine
def prune(trees: Trees, layout: Layout, rules: Rules, row: RowSet, cells: Cells, live: Live) -> bool:
    """Fill `cells` and `live` for a row. False if the live trees need more room."""
    _find_thresholds(layout, rules, row.values, row.lower, row.upper, cells, live.walk)
    for index in range(len(layout.base)):
        live.fixed[index] = layout.base[index]
    rounding = layout.fixed_error + row.error
    live.size[IS_EXACT] = rounding == 0
    nodes = count = 0
    for tree in range(len(trees.roots)):
        end = _copy_tree(trees, layout, trees.roots[tree], live, nodes)
        if end < 0:
            live.walk.is_used[:] = False
            return False
        if end == nodes + 1:
            leaf = np.uint32(live.source[nodes])
            for index in range(trees.value.shape[1]):
                live.fixed[trees.first_class[tree] + index] += trees.value[leaf, index]
            rounding += layout.leaf_error[leaf]
        else:
            live.root[count], live.first_class[count] = nodes, trees.first_class[tree]
            nodes, count = end, count + 1
    live.root[count], live.fixed[-1] = nodes, rounding
    live.size[NODES], live.size[TREES] = nodes, count
    _divide(layout, row.lower, row.upper, cells, live.walk)
    _index(cells, live)
    spend(live, 4 * (nodes + len(trees.roots) + len(row.values)))
    return True


@inlined
def first_from(cuts: Floats, first: Index, end: Index, value: float) -> Index:
    """The first of some sorted thresholds that is not below a value. The halving has no branch to mispredict."""
    length = end - first
    while length > 1:
        half = length >> 1
        first += half * (cuts[np.uint64(first + half - 1)] < value)
        length -= half
    return first + (length > 0 and cuts[first] < value)


@subroutine
def _find_thresholds(
    layout: Layout, rules: Rules, row: Floats, lower: Floats, upper: Floats, cells: Cells, walk: Walk
) -> None:
    cuts, clearance = layout.cuts, 1.0
    for column in range(len(row)):
        low, high = lower[column], upper[column]
        start, end = np.int64(layout.cut_start[column]), np.int64(layout.cut_start[column + 1])
        first = first_from(cuts, start, end, low)
        beyond = first_from(cuts, start, end, high)
        if first > start and low < high:
            clearance = min(clearance, (low - cuts[first - 1]) / (high - low))
        if beyond < end and low < high:
            clearance = min(clearance, (cuts[beyond] - high) / (high - low))
        if math.isnan(low):
            first = beyond = _MISSING
        walk.inside[column, 0] = walk.reach[column, 0] = first
        walk.inside[column, 1] = walk.reach[column, 1] = beyond
        is_continuous = rules.step[column] == 0 and not laws.has_swaps(rules, column) and high < _FAR
        walk.is_continuous[column] = is_continuous
        while first < beyond and not is_continuous:
            member, after = laws.member_above(rules, column, row[column], float(cuts[first])), first + 1
            while after < beyond and cuts[after] < member:
                after += 1
            for cut in range(first, after):
                walk.run[cut, 0], walk.run[cut, 1], walk.above[cut] = first, after, member
            first = after
    cells.clearance[0] = clearance


@inlined
def _copy_tree(trees: Trees, layout: Layout, root: int, live: Live, at: int) -> int:
    """Write a tree's live nodes from position `at`, and return the position after them.

    For now `live.cell` holds the split's threshold.
    """
    walk, splits = live.walk, layout.splits
    node, top = np.int64(root if trees.feature[root] >= 0 else ~root), 0
    parent: Index = -1
    column, cut, low, high = np.uint32(0), np.int32(0), np.int32(0), np.int32(0)
    while True:
        while node >= 0:
            here = np.uint64(node)
            column, cut = np.uint32(splits[here, 0]), splits[here, 1]
            low, high = walk.reach[column, 0], walk.reach[column, 1]
            if np.uint32(cut - low) < np.uint32(high - low):  # it lies between them
                break
            goes_right = not trees.missing_left[here] if low == _MISSING else cut < high
            node = np.int64(splits[here, np.uint64(2 + goes_right)])
        if at == len(live.cell):
            return -1
        new = np.uint64(at)
        live.parent[new], at = parent, at + 1
        if node >= 0:
            live.cell[new], live.column[new], live.source[new] = cut, column, node
            walk.is_used[np.uint32(cut)] = True
            first, after = np.int64(cut), np.int64(cut + 1)
            if not walk.is_continuous[column]:
                first, after = walk.run[cut, 0], walk.run[cut, 1]
            _push(walk, top, 0, -1, column, low, high)
            _push(walk, top + 1, splits[np.uint64(node), 3], at - 1, column, after, high)
            walk.reach[column, 1] = first
            node, parent, top = np.int64(splits[np.uint64(node), 2]), at - 1, top + 2
            continue
        live.cell[new], live.column[new], live.right[new], live.source[new] = -1, 0, at - 1, ~node
        parent = -1
        while parent < 0:  # a branch with no parent only restores the column's reach
            if top == 0:
                return at
            top -= 1
            entry = np.uint64(top)
            node, parent = np.int64(walk.pending[entry, 0]), np.int64(walk.pending[entry, 1])
            column = np.uint32(walk.pending[entry, 2])
            walk.reach[column, 0], walk.reach[column, 1] = walk.pending[entry, 3], walk.pending[entry, 4]
        live.right[np.uint64(parent)] = at


@inlined
def _push(walk: Walk, top: int, node: Index, parent: int, column: Index, low: Index, high: Index) -> None:
    entry = np.uint64(top)
    walk.pending[entry, 0], walk.pending[entry, 1], walk.pending[entry, 2] = node, parent, column
    walk.pending[entry, 3], walk.pending[entry, 4] = low, high


@subroutine
def _divide(layout: Layout, lower: Floats, upper: Floats, cells: Cells, walk: Walk) -> None:
    cell = 0
    for column in range(len(lower)):
        cells.start[column], cells.column[cell], cells.first[cell] = cell, column, lower[column]
        first, beyond, is_continuous = (
            walk.inside[column, 0],
            walk.inside[column, 1],
            walk.is_continuous[column],
        )
        is_crowded = is_continuous and beyond - first > _CROWDED
        for cut in range(np.uint32(first), np.uint32(beyond)):
            if is_crowded and not walk.is_used[cut]:
                continue
            if is_continuous or walk.run[cut, 0] == cut:
                cells.last[cell] = layout.cuts[cut]
                cell += 1
                cells.column[cell] = column
                cells.first[cell] = (
                    np.nextafter(layout.cuts[cut], np.inf) if is_continuous else walk.above[cut]
                )
            cells.of_cut[cut], walk.is_used[cut] = cell - 1, False
        cells.last[cell] = upper[column]
        cell += 1
    cells.start[len(lower)] = cell


@subroutine
def _index(cells: Cells, live: Live) -> None:
    """Turn the live splits' thresholds into cells, and link the trees of each class."""
    for node in range(live.size[NODES]):
        cut = live.cell[node]
        live.cell[node] = cells.of_cut[np.uint32(max(cut, 0))] | (cut >> 31)  # −1 stays
    for index in range(len(live.first_tree)):
        live.first_tree[index] = live.size[TREES]
    for tree in range(live.size[TREES] - 1, -1, -1):
        adds_to = live.first_class[tree]
        live.next_tree[tree], live.first_tree[adds_to] = live.first_tree[adds_to], tree


@subroutine
def weigh(trees: Trees, layout: Layout, live: Live, margin: Margin) -> tuple[float, float, float]:
    """Fill in each leaf's part in a margin, less its rounding bound.

    Returns the margin's fixed part, and the least and most that the leaves allow it to be.
    """
    fixed = live.fixed[margin.plus] - live.fixed[margin.minus] + margin.offset - live.fixed[-1]
    least = most = fixed
    rounding, count, visits, has_vectors = live.fixed[-1], 0, 0, trees.value.shape[1] > 1
    adding, taking = live.first_tree[margin.plus], live.first_tree[margin.minus]
    if has_vectors:
        adding, taking = live.first_tree[0], live.size[TREES]
    while min(adding, taking) < live.size[TREES]:
        tree = min(adding, taking)
        sign = 1.0 if tree == adding else -1.0
        adding, taking = (live.next_tree[tree], taking) if tree == adding else (adding, live.next_tree[tree])
        root, end = live.root[tree], live.root[tree + 1]
        low, high, largest = np.inf, -np.inf, 0.0
        for node in range(np.uint32(root), np.uint32(end)):
            leaf, cell = np.uint32(live.source[node]), live.cell[node]
            part = sign * trees.value[leaf, 0]
            if has_vectors:
                part = trees.value[leaf, margin.plus] - trees.value[leaf, margin.minus]
            if layout.largest_leaf_error > 0:
                part, largest = part - layout.leaf_error[leaf], max(largest, layout.leaf_error[leaf])
            live.margin[node], live.split[node] = part, cell
            beyond = _BEYOND_AT_SPLITS[np.uint32(cell >= 0)]
            low, high = min(low, part + beyond), max(high, part - beyond)
        if live.size[IS_EXACT]:
            _merge_equal_leaves(live, root, end)
        live.weighed[count], live.least[count] = tree, low
        least, most, rounding = least + low, most + high, rounding + largest
        count, visits = count + 1, visits + end - root
    live.size[WEIGHED] = count
    live.bounds[0], live.bounds[1], live.bounds[2], live.bounds[3] = fixed, least, most, rounding
    spend(live, visits)
    return fixed, least, most


_BEYOND_AT_SPLITS = np.array([0.0, np.inf])  # a table, since the compiler would make a branch of a choice


@inlined
def _merge_equal_leaves(live: Live, root: Index, end: Index) -> None:
    for node in range(end - 2, root - 1, -1):
        left, right = np.uint32(node + 1), np.uint32(live.right[node])
        if (
            (live.split[node] >= 0)
            & (live.split[left] & live.split[right] < 0)
            & (live.margin[left] == live.margin[right])
        ):
            live.split[node], live.margin[node] = -1, live.margin[left]
