"""The exact error mass of one tree, found by pushing each row's mass down the branches.

A block of rows goes down together: each node hands its children the rows that have mass there. The loop over a
node's rows has no branch to mispredict, which makes this several times faster than a walk for each row.
"""

import math
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch, Tally
from withstand.engine.methods import Case, Estimator, Masses
from withstand.events import WrongLabel
from withstand.kernels import Index, inlined, kernel, subroutine
from withstand.models.cores.trees import Forest
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.independent import Independent
from withstand.perturbations.laws import Rules
from withstand.references import by_reference
from withstand.rounding import tidied
from withstand.statistics.sequential import Schedule

_BLOCK = 1024


class SingleTree(Estimator):
    """One tree cuts a product measure into boxes."""

    takes = Forest

    def lacks(self, case: Case) -> str | None:
        if not (isinstance(case.model, Forest) and case.model.leaf_classes is not None):
            return "the model is not one tree"
        return (
            None
            if isinstance(case.measure, Independent) and isinstance(case.event, WrongLabel)
            else "it has no exact masses"
        )

    def samples(self, case: Case) -> bool:
        return False

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        model, measure = case.model, case.measure
        assert (
            isinstance(model, Forest) and model.leaf_classes is not None and isinstance(measure, Independent)
        )
        codes = model.codes(batch.labels)
        masses = single_tree_masses(
            model.ensemble.trees, model.leaf_classes, measure.rules, batch.rows, codes
        )
        return Masses(Tally.known(tidied(masses)))


@by_reference
class _Descent(NamedTuple):
    """A block of rows on its way down. The node at depth k on side s (0 is left) has list 2k + s."""

    lower: Floats  # (columns, rows): the ends of each row's set
    upper: Floats
    uniform: Bools  # whether a column is uniform between them in every row
    node: Ints  # for each depth, the path's node
    side: Ints  # and which of its children the path goes on to
    length: Ints  # of each list
    row: Ints  # (lists, rows)
    mass: Floats
    totals: Floats  # (2, rows): each row's mass in the leaves of its class, and in the others


def single_tree_masses(trees: Trees, leaf_classes: Ints, rules: Rules, rows: Floats, codes: Ints) -> Floats:
    """The chance that each row leaves the leaves of its class."""
    outcomes, heights = np.array(leaf_classes, dtype=np.int32), np.ones(len(leaf_classes), np.int32)
    settle_subtrees(trees, outcomes, heights)
    lists, block = 2 * (int(heights[trees.roots[0]]) + 1), min(_BLOCK, len(rows)) + 1
    descent = _Descent(
        lower=np.empty((rows.shape[1], block)),
        upper=np.empty((rows.shape[1], block)),
        uniform=np.empty(rows.shape[1], bool),
        node=np.empty(lists, np.int64),
        side=np.empty(lists, np.int64),
        length=np.empty(lists, np.int64),
        row=np.empty((lists, block), np.uint32),
        mass=np.empty((lists, block)),
        totals=np.empty((2, block)),
    )
    masses = np.empty(len(rows))
    _fill_masses(trees, outcomes, rules, np.ascontiguousarray(rows), codes, descent, masses)
    return masses


@kernel
def settle_subtrees(trees: Trees, outcomes: Ints, heights: Ints) -> None:
    """Give a split the class of its leaves if they agree, so that no row enters it."""
    for node in range(len(outcomes) - 1, -1, -1):
        if trees.feature[node] >= 0:
            left, right = trees.left[node], trees.right[node]
            heights[node] = 1 + max(heights[left], heights[right])
            if outcomes[left] == outcomes[right]:
                outcomes[node] = outcomes[left]


@kernel
def _fill_masses(
    trees: Trees, outcomes: Ints, rules: Rules, rows: Floats, codes: Ints, descent: _Descent, masses: Floats
) -> None:
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK]
        _start(rules, block, descent)
        _descend(trees, outcomes, rules, block, codes[first : first + _BLOCK], descent)
        for row in range(len(block)):  # the ratio is exactly 0 or 1 if all leaves agree
            masses[first + row] = descent.totals[1, row] / (descent.totals[0, row] + descent.totals[1, row])


@subroutine
def _start(rules: Rules, block: Floats, descent: _Descent) -> None:
    for column in range(block.shape[1]):
        uniform = rules.sigma[column] + rules.step[column] == 0 and not laws.has_swaps(rules, column)
        for row in range(len(block)):
            low = high = block[row, column]
            if not math.isnan(low):
                low, high = laws.ends(rules, column, low, 1.0)
            descent.lower[column, row], descent.upper[column, row] = low, high
            uniform &= (rules.minimum[column] < low) & (low < high) & (high < rules.maximum[column])
        descent.uniform[column] = uniform
    descent.length[0] = len(block)
    for row in range(len(block)):
        descent.row[0, row], descent.mass[0, row] = row, 1.0
        descent.totals[0, row] = descent.totals[1, row] = 0.0


@subroutine
def _descend(
    trees: Trees, outcomes: Ints, rules: Rules, block: Floats, codes: Ints, descent: _Descent
) -> None:
    node, depth = trees.roots[0], 0
    while True:
        here = 2 * depth + descent.side[depth - 1] if depth else 0
        if outcomes[node] < 0 and descent.length[here]:
            _split(trees, rules, block, node, depth, here, descent)
            descent.node[depth], descent.side[depth] = node, 0
            node, depth = trees.left[node], depth + 1
            continue
        for index in range(descent.length[here]):
            row = descent.row[here, index]
            descent.totals[np.uint32(codes[row] != outcomes[node]), row] += descent.mass[here, index]
        while depth and descent.side[depth - 1]:
            depth -= 1
        if depth == 0:
            return
        descent.side[depth - 1] = 1
        node = trees.right[descent.node[depth - 1]]


@inlined
def _split(
    trees: Trees, rules: Rules, block: Floats, node: int, depth: int, here: int, descent: _Descent
) -> None:
    column, cut = np.int64(trees.feature[node]), trees.threshold[node]
    start, end = -np.inf, np.inf  # what the path leaves of the column
    for level in range(depth):
        if trees.feature[descent.node[level]] == column:
            bound = trees.threshold[descent.node[level]]
            start, end = (max(start, bound), end) if descent.side[level] else (start, min(end, bound))
    lower, upper, uniform = descent.lower[column], descent.upper[column], descent.uniform[column]
    rows, masses, below = descent.row[here], descent.mass[here], 2 * depth + 2
    left_rows, left_masses = descent.row[below], descent.mass[below]
    right_rows, right_masses = descent.row[below + 1], descent.mass[below + 1]
    lefts = rights = np.uint64(0)
    for index in range(descent.length[here]):
        row = rows[index]
        if uniform:
            low, high = max(lower[row], start), min(upper[row], end)
            share = min(max((cut - low) / (high - low), 0.0), 1.0)
            rest = 1 - share
        elif math.isnan(lower[row]):
            share, rest = (1.0, 0.0) if trees.missing_left[node] else (0.0, 1.0)
        else:
            share, rest = _shares(rules, column, block[row, column], lower[row], upper[row], start, cut, end)
        left_rows[lefts], left_masses[lefts] = row, masses[index] * share
        right_rows[rights], right_masses[rights] = row, masses[index] * rest
        lefts, rights = lefts + np.uint64(share > 0), rights + np.uint64(rest > 0)
    descent.length[below], descent.length[below + 1] = lefts, rights


@subroutine
def _shares(
    rules: Rules,
    column: Index,
    value: float,
    lower: float,
    upper: float,
    start: float,
    cut: float,
    end: float,
) -> tuple[float, float]:
    """The chances of a draw at most `cut` and above it, given that it is above `start` and at most `end`.

    They are taken from the nearer tail, since 1 less a tiny chance has lost that chance's digits.
    """
    if not lower <= cut < upper:
        return (1.0, 0.0) if cut >= upper else (0.0, 1.0)
    if cut > value:
        at_cut = laws.share_above(rules, column, value, cut)
        left = (laws.share_above(rules, column, value, start) if start >= lower else 1.0) - at_cut
        right = at_cut - (laws.share_above(rules, column, value, end) if end < upper else 0.0)
    else:
        at_cut = laws.share_up_to(rules, column, value, cut)
        left = at_cut - (laws.share_up_to(rules, column, value, start) if start >= lower else 0.0)
        right = (laws.share_up_to(rules, column, value, end) if end < upper else 1.0) - at_cut
    if left <= 0 or right <= 0:
        return (1.0, 0.0) if right <= 0 else (0.0, 1.0)
    return left / (left + right), right / (left + right)
