"""One row's margins as sums of *terms*, each a live tree, in the form that `boxes` reads.

Cells are numbered as in `pruning`, plus their column's number, so that cell c lies between boundaries c and c + 1.
A box is a list of *edges*: 2j is the first cell of the j-th column in use, and 2j + 1 is minus its last. Each
condition on the way to a leaf then reads "this edge is at most that limit".
"""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.provers.forest import pruning
from withstand.engine.provers.forest.pruning import WEIGHED, Cells, Live, RowSet, margin_of, weigh
from withstand.kernels import kernel, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations.laws import Rules
from withstand.perturbations.shares import tails
from withstand.references import by_reference

COLUMNS, MARGINS, _NODES, _LEAVES = range(4)  # the entries of Terms.size
_MOST_NODES = 2**22
_CONDITIONS = 8  # for each node that there is room for


@by_reference
class Terms(NamedTuple):
    """Only the margins that the row's set threatens are kept, and only the columns that their terms read."""

    size: Ints
    place: Ints  # of each column among those in use, or −1
    whole: Ints  # the edges of the row's whole set
    shares: Floats  # (2, boundaries): the chance of lying below each, and minus that of lying above it
    first_term: Ints  # margin m has the terms from first_term[m] to first_term[m + 1]
    fixed: Floats  # (margins, 2): the rest of the margin, less and plus its rounding bound
    least: Ints  # each term's first leaf. Its others follow, in rising order of value
    nodes: Ints  # (nodes, 3): column, cell and right child of a split. A leaf has −1 and its number
    root: Ints  # for each leaf, that of its term
    values: Floats  # (leaves, 2): less and plus the rounding bound
    first_condition: Ints
    conditions: Ints  # (conditions, 2): an edge and its limit
    order: Ints  # while sorting


def new_terms(trees: Trees, cells: Cells, live: Live, margins: int) -> Terms:
    """Room for the terms of any row, within reason."""
    copies = margins if trees.value.shape[1] > 1 else min(margins, 2)  # the margins that a tree has a part in
    nodes, width = min(len(live.cell) * copies, _MOST_NODES), len(cells.start) - 1
    return Terms(
        size=np.zeros(4, np.int64),
        place=np.empty(width, np.int32),
        whole=np.empty(2 * width, np.int32),
        shares=np.empty((2, len(cells.column) + width)),
        first_term=np.zeros(margins + 1, np.int32),
        fixed=np.empty((margins, 2)),
        least=np.empty(min(len(trees.roots) * margins, nodes), np.uint32),
        nodes=np.empty((nodes, 3), np.int32),
        root=np.empty(nodes, np.uint32),
        values=np.empty((nodes, 2)),
        first_condition=np.zeros(nodes + 1, np.uint32),
        conditions=np.empty((_CONDITIONS * nodes, 2), np.int32),
        order=np.empty(len(live.cell), np.int32),
    )


@kernel
def fill_terms(
    trees: Trees, layout: Layout, rules: Rules, row: RowSet, cells: Cells, live: Live, terms: Terms
) -> bool:
    """False if they need more room."""
    if not pruning.prune(trees, layout, rules, row, cells, live):
        return False
    for index in range(len(terms.size)):
        terms.size[index] = 0
    for column in range(len(terms.place)):
        terms.place[column] = -1
    for which in range(len(row.plus)):
        margin, number = margin_of(row, which), terms.size[MARGINS]
        fixed, least, _ = weigh(trees, layout, live, margin)
        if least > 0:
            continue
        terms.fixed[number, 0], terms.fixed[number, 1] = fixed, fixed + 2 * live.fixed[-1]
        term = terms.first_term[number]
        for tree in live.weighed[: live.size[WEIGHED]]:
            if not _add_term(layout, live, tree, term, terms):
                return False
            term += 1
        terms.first_term[number + 1], terms.size[MARGINS] = term, number + 1
    for column in range(len(terms.place)):
        if terms.place[column] >= 0:
            _share_out(rules, column, row.values[column], cells, terms)
    return True


@subroutine
def _add_term(layout: Layout, live: Live, tree: int, term: int, terms: Terms) -> bool:
    root, end = live.root[tree], live.root[tree + 1]
    shift, leaves = terms.size[_NODES] - root, 0
    if end + shift > len(terms.nodes):
        return False
    for node in range(root, end):
        column = live.column[node]
        if live.cell[node] < 0:
            terms.order[leaves], leaves = node, leaves + 1
            continue
        if terms.place[column] < 0:
            terms.place[column] = terms.size[COLUMNS]
            terms.size[COLUMNS] += 1
        split = terms.nodes[node + shift]
        split[0], split[1], split[2] = terms.place[column], live.cell[node] + column, live.right[node] + shift
    _sort(terms.order[:leaves], live.margin)
    terms.least[term] = terms.size[_LEAVES]
    for node in terms.order[:leaves]:
        leaf = terms.size[_LEAVES]
        terms.nodes[node + shift, 0], terms.nodes[node + shift, 1], terms.root[leaf] = -1, leaf, root + shift
        terms.values[leaf, 0] = live.margin[node]
        terms.values[leaf, 1] = live.margin[node] + 2 * layout.leaf_error[live.source[node]]
        if not _add_conditions(live, node, leaf, terms):
            return False
        terms.size[_LEAVES] += 1
    terms.size[_NODES] = end + shift
    return True


@subroutine
def _add_conditions(live: Live, node: int, leaf: int, terms: Terms) -> bool:
    """Of two conditions on one edge, the one nearer to the leaf is the stricter, and stands for both."""
    first = at = np.int64(terms.first_condition[leaf])
    while live.parent[node] >= 0:
        split = live.parent[node]
        column, is_right = live.column[split], node != split + 1
        edge, cell, is_new = 2 * terms.place[column] + is_right, live.cell[split] + column, True
        for earlier in range(first, at):
            is_new &= terms.conditions[earlier, 0] != edge
        if at == len(terms.conditions):
            return False
        terms.conditions[at, 0], terms.conditions[at, 1] = edge, -cell - 1 if is_right else cell
        node, at = split, at + is_new
    terms.first_condition[leaf + 1] = at
    return True


@subroutine
def _sort(nodes: Ints, values: Floats) -> None:
    """Shell's sort, which needs no more memory."""
    gap = len(nodes)
    while gap > 1:
        gap = max(gap // 3, 1)
        for index in range(gap, len(nodes)):
            node, at = nodes[index], index
            while at >= gap and values[nodes[at - gap]] > values[node]:
                nodes[at], at = nodes[at - gap], at - gap
            nodes[at] = node


@subroutine
def _share_out(rules: Rules, column: int, value: float, cells: Cells, terms: Terms) -> None:
    first, end = cells.start[column] + column, cells.start[column + 1] + column
    terms.whole[2 * terms.place[column]], terms.whole[2 * terms.place[column] + 1] = first, 1 - end
    below, above = terms.shares[0], terms.shares[1]
    below[first], above[first], below[end], above[end] = 0.0, -1.0, 1.0, 0.0
    for boundary in range(first + 1, end):
        left, right = tails(rules, column, value, cells.last[boundary - 1 - column])
        below[boundary], above[boundary] = max(left, below[boundary - 1]), max(-right, above[boundary - 1])
