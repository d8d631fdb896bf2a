"""Counting the failures among a great many draws, by sharing them out among boxes.

All the draws start in the row's whole set. When a box is cut in two, a binomial variate says how many of its draws
lie on each side. Those in a box where every margin is surely positive are right, whatever their values, and a box
without draws is dropped. Only the few that end up alone in an open box are given values. So the count has exactly
the law that it would have if every draw were made, however the cuts are chosen.
"""

import math
from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.engine.estimators.bulk.binomials import binomial, next_uniform
from withstand.engine.estimators.bulk.terms import COLUMNS, MARGINS, Terms
from withstand.kernels import Index, inlined, kernel, subroutine
from withstand.progress import check_in
from withstand.references import by_reference

ERRORS, DOUBTFUL, WORK = range(3)  # the entries of Boxes.counts
_FEW = 32  # draws that are cheaper to make than to share out again
_THIN = 0.1  # the draws expected in an end of a column that is cut off unasked
_AT_ONCE = 1024  # draws between two looks at the work that is left
_BETWEEN_CHECKS = 2**22  # terms visited, or some hundredths of a second
_DEPTH = 56  # the part with fewer draws is taken first, so each level halves them


@by_reference
class Boxes(NamedTuple):
    """A stack of boxes. The first five have an entry for each."""

    draws: Ints
    edges: Ints
    least: Ints  # for each term that is not constant in the box, its least leaf there
    end: Ints  # where each margin's entries in `least` end
    fixed: Floats  # as in `Terms`, with the constant terms. It is infinite once the margin is safe
    bounds: Floats  # the least value of each margin in the box on top
    point: Ints  # a cell for each column
    gains: Floats  # (2, cells): how far the bound would rise without the cells up to this one, or from it on
    stream: Keys
    counts: Ints


def new_boxes(terms: Terms) -> Boxes:
    margins = len(terms.fixed)
    return Boxes(
        draws=np.empty(_DEPTH, np.int64),
        edges=np.empty((_DEPTH, len(terms.whole)), np.int32),
        least=np.empty((_DEPTH, len(terms.least)), np.uint32),
        end=np.empty((_DEPTH, margins), np.int32),
        fixed=np.empty((_DEPTH, margins, 2)),
        bounds=np.empty(margins),
        point=np.empty(len(terms.place), np.int32),
        gains=np.zeros(terms.shares.shape),
        stream=np.zeros(2, np.uint64),
        counts=np.zeros(3, np.int64),
    )


@kernel
def count_failures(terms: Terms, draws: int, boxes: Boxes) -> bool:
    """Add the failures among so many new draws to the counts. False if the work ran out first."""
    _start(terms, draws, boxes)
    top, checked = 0, boxes.counts[WORK]
    while top >= 0:
        if checked - boxes.counts[WORK] > _BETWEEN_CHECKS:
            checked = boxes.counts[WORK]
            check_in(0)
        if boxes.counts[WORK] < 0:
            return False
        if boxes.draws[top] > _FEW and _trim(terms, boxes, top):
            top += 1
            continue
        worst = _settle(terms, boxes, top)
        if worst < 0:
            top -= 1
            continue
        column, cell = _best_cut(terms, boxes, top, worst) if boxes.draws[top] > _FEW else (-1, -1)
        if column >= 0:
            top += _cut(terms, boxes, top, column, cell)
        else:
            top -= _make_draws(terms, boxes, top)
    return True


@subroutine
def _start(terms: Terms, draws: int, boxes: Boxes) -> None:
    boxes.draws[0] = draws
    for edge in range(2 * terms.size[COLUMNS]):
        boxes.edges[0, edge] = terms.whole[edge]
    for margin in range(terms.size[MARGINS]):
        boxes.end[0, margin] = terms.first_term[margin + 1]
        boxes.fixed[0, margin, 0], boxes.fixed[0, margin, 1] = terms.fixed[margin, 0], terms.fixed[margin, 1]
    for term in range(terms.first_term[terms.size[MARGINS]]):
        boxes.least[0, term] = terms.least[term]


@inlined
def _nearer_tail(terms: Terms, first: Index) -> Index:
    """The row of `shares` whose differences keep their digits from this cell on."""
    return np.uint32(terms.shares[0, np.uint32(first)] > 0.5)


@inlined
def _chance(terms: Terms, first: Index, last: Index) -> float:
    """Of a run of cells."""
    shares = terms.shares[_nearer_tail(terms, first)]
    return float(shares[np.uint32(last + 1)] - shares[np.uint32(first)])


@inlined
def _cell_at(terms: Terms, first: Index, last: Index, quantile: float) -> Index:
    """The cell that has this share of a run's chance below it."""
    shares = terms.shares[_nearer_tail(terms, first)]
    start = shares[np.uint32(first)]
    target, cell, count = start + quantile * (shares[np.uint32(last + 1)] - start), first, last - first + 1
    while count > 1:
        half = count >> 1
        cell, count = cell + half * (shares[np.uint32(cell + half)] <= target), count - half
    return cell


@subroutine
def _cut(terms: Terms, boxes: Boxes, top: int, column: int, cell: int) -> bool:
    """Cut a box after `cell`. The part with fewer draws goes on top of the other, if it has any."""
    edges, draws = boxes.edges[top], boxes.draws[top]
    left, right = _chance(terms, edges[2 * column], cell), _chance(terms, cell + 1, -edges[2 * column + 1])
    lighter = min(left, right)
    fewer, on_left = binomial(draws, lighter / (left + right), boxes.stream) if lighter else 0, left < right
    if 2 * fewer > draws:
        fewer, on_left = draws - fewer, not on_left
    if fewer:
        _copy(terms, boxes, top)
        boxes.draws[top], boxes.draws[top + 1] = draws - fewer, fewer
        boxes.edges[top + 1, 2 * column + on_left] = -cell if on_left else cell + 1
    edges[2 * column + (not on_left)] = cell + 1 if on_left else -cell
    return fewer > 0


@inlined
def _copy(terms: Terms, boxes: Boxes, top: int) -> None:
    for edge in range(2 * terms.size[COLUMNS]):
        boxes.edges[top + 1, edge] = boxes.edges[top, edge]
    least, copy = boxes.least[top], boxes.least[top + 1]
    for margin in range(terms.size[MARGINS]):
        boxes.end[top + 1, margin] = boxes.end[top, margin]
        for side in range(2):
            boxes.fixed[top + 1, margin, side] = boxes.fixed[top, margin, side]
        for term in range(np.uint32(terms.first_term[margin]), np.uint32(boxes.end[top, margin])):
            copy[term] = least[term]


@subroutine
def _trim(terms: Terms, boxes: Boxes, top: int) -> bool:
    """Cut off the ends of each column that are unlikely to hold a draw. True if one does, and is now on top."""
    edges, thin = boxes.edges[top], _THIN / boxes.draws[top]
    boxes.counts[WORK] -= terms.size[COLUMNS]
    for column in range(terms.size[COLUMNS]):
        first, last = edges[2 * column], -edges[2 * column + 1]
        slight = thin * _chance(terms, first, last)
        low = first
        while low < last and _chance(terms, first, low) < slight:
            low += 1
        if low > first and _cut(terms, boxes, top, column, low - 1):
            return True
        low = edges[2 * column]
        high = last = -edges[2 * column + 1]
        while high > low and _chance(terms, high, last) < slight:
            high -= 1
        if high < last and _cut(terms, boxes, top, column, high):
            return True
    return False


@subroutine
def _settle(terms: Terms, boxes: Boxes, top: int) -> int:
    """Bound each margin in a box that has shrunk. Returns the lowest, or −1 if all are safe."""
    edges, least, worst = boxes.edges[top], boxes.least[top], -1
    for margin in range(terms.size[MARGINS]):
        first = kept = np.uint32(terms.first_term[margin])
        low, high, varying = boxes.fixed[top, margin, 0], boxes.fixed[top, margin, 1], 0.0
        for term in range(first, np.uint32(boxes.end[top, margin])):
            leaf = least[term]
            while True:
                meets = covers = True
                for at in range(terms.first_condition[leaf], terms.first_condition[np.uint32(leaf + 1)]):
                    edge, limit = np.uint32(terms.conditions[at, 0]), terms.conditions[at, 1]
                    meets &= edges[edge] <= limit
                    covers &= -edges[edge ^ np.uint32(1)] <= limit
                if meets:
                    break
                leaf = np.uint32(leaf + 1)
            value = terms.values[leaf, 0]
            low, high = low + covers * value, high + covers * terms.values[leaf, 1]
            varying += (not covers) * value
            least[kept], kept = leaf, np.uint32(kept + (not covers))
        boxes.counts[WORK] -= boxes.end[top, margin] - np.int64(first) + 1
        if low + varying > 0:
            low, kept = np.inf, first
        elif worst < 0 or low + varying < boxes.bounds[worst]:
            worst = margin
        boxes.bounds[margin], boxes.end[top, margin] = low + varying, kept
        boxes.fixed[top, margin, 0], boxes.fixed[top, margin, 1] = low, high
    return worst


@inlined
def _leaf_at(terms: Terms, root: Index, point: Ints) -> Index:
    node = root
    while terms.nodes[node, 0] >= 0:
        goes_left = point[np.uint32(terms.nodes[node, 0])] <= terms.nodes[node, 1]
        node = np.uint32(node + 1 if goes_left else terms.nodes[node, 2])
    return np.uint32(terms.nodes[node, 1])


@subroutine
def _best_cut(terms: Terms, boxes: Boxes, top: int, margin: int) -> tuple[int, int]:
    """The cut that lifts the bound most around the box's median, for the least chance on its other side.

    The column is −1 if the bound is the value at the median.
    """
    edges, point, gains = boxes.edges[top], boxes.point, boxes.gains
    for column in range(terms.size[COLUMNS]):
        point[column] = _cell_at(terms, edges[2 * column], -edges[2 * column + 1], 0.5)
    for term in range(terms.first_term[margin], boxes.end[top, margin]):
        leaf = boxes.least[top, term]
        gain = terms.values[_leaf_at(terms, terms.root[leaf], point), 0] - terms.values[leaf, 0]
        for at in range(terms.first_condition[leaf], terms.first_condition[np.uint32(leaf + 1)]):
            edge, limit = np.uint32(terms.conditions[at, 0]), terms.conditions[at, 1]
            side, middle = edge & np.uint32(1), point[edge >> np.uint32(1)]
            gains[side, np.uint32(abs(limit))] += gain * ((-middle if side else middle) > limit)
    boxes.counts[WORK] -= 2 * (boxes.end[top, margin] - terms.first_term[margin] + terms.size[COLUMNS])
    best, best_score = (-1, -1), 0.0
    for column in range(terms.size[COLUMNS]):
        first, last = edges[2 * column], -edges[2 * column + 1]
        whole = _chance(terms, first, last)
        for end in range(2):
            gain = 0.0
            for step in range(last - point[column] if end else point[column] - first):
                cell = np.uint32(last - step if end else first + step)
                if gains[end, cell] > 0:
                    gain, gains[end, cell] = gain + gains[end, cell], 0.0
                    beyond = _chance(terms, cell, last) if end else _chance(terms, first, cell)
                    score = gain * (1 + math.log(whole / (beyond + 1e-300)))
                    if score > best_score:
                        best, best_score = (column, int(cell) - end), score
    return best


@subroutine
def _make_draws(terms: Terms, boxes: Boxes, top: int) -> bool:
    """Give some of a box's draws their values, and judge them. True if it has no more."""
    edges, point, varying = boxes.edges[top], boxes.point, 0
    for margin in range(terms.size[MARGINS]):
        varying += boxes.end[top, margin] - terms.first_term[margin]
    made, each = (min(boxes.draws[top], _AT_ONCE), 1) if varying else (1, boxes.draws[top])
    for _ in range(made):
        for column in range(terms.size[COLUMNS]):
            first, last = edges[2 * column], -edges[2 * column + 1]
            point[column] = (
                _cell_at(terms, first, last, next_uniform(boxes.stream)) if first < last else first
            )
        finding = _judge(terms, boxes, top)
        if finding >= 0:
            boxes.counts[finding] += each
    boxes.counts[WORK] -= made * terms.size[COLUMNS]
    boxes.draws[top] -= made * each
    return bool(boxes.draws[top] == 0)


@inlined
def _judge(terms: Terms, boxes: Boxes, top: int) -> int:
    """The count that the point belongs to, or −1. Each term can only lift a margin's bound."""
    finding, least = -1, boxes.least[top]
    for margin in range(terms.size[MARGINS]):
        low, high, term = boxes.bounds[margin], boxes.fixed[top, margin, 1], terms.first_term[margin]
        while low <= 0 and term < boxes.end[top, margin]:
            floor = least[np.uint32(term)]
            leaf = _leaf_at(terms, terms.root[floor], boxes.point)
            low += terms.values[leaf, 0] - terms.values[floor, 0]
            high, term = high + terms.values[leaf, 1], term + 1
        boxes.counts[WORK] -= term - terms.first_term[margin]
        if low <= 0:
            if high <= 0:
                return ERRORS
            finding = DOUBTFUL
    return finding
