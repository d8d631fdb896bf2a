"""The exact error mass of one tree, found by pushing each row's mass down the branches."""

import math
from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.kernels import inlined, kernel
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules


class _Walk(NamedTuple):
    """A walk's state. Where it has got to in a column is a range of that column's cumulative chance."""

    lower: Floats  # for each column, the ends of the row's set
    upper: Floats
    density: Floats  # 0 unless the column is uniform between them
    start: Floats  # the range
    end: Floats
    pending: Ints  # branches to come back to: (node, column). Node −1 only restores the column's range
    saved: Floats  # and their (start, end, mass)


def single_tree_masses(trees: Trees, leaf_classes: Ints, rules: Rules, rows: Floats, codes: Ints) -> Floats:
    """The chance that each row leaves the leaves of its class."""
    outcomes = np.array(leaf_classes, dtype=np.int32)
    _settle_subtrees(trees, outcomes)
    depth = 2 * len(outcomes)
    walk = _Walk(*np.empty((5, rows.shape[1])), np.empty((depth, 2), np.int32), np.empty((depth, 3)))
    masses = np.empty(len(rows))
    _fill_masses(trees, outcomes, rules, rows, codes, walk, masses)
    return masses


@kernel
def _settle_subtrees(trees: Trees, outcomes: Ints) -> None:
    """Give a split the class of its leaves if they agree, so that no walk enters it."""
    for node in range(len(outcomes) - 1, -1, -1):
        if trees.feature[node] >= 0 and outcomes[trees.left[node]] == outcomes[trees.right[node]]:
            outcomes[node] = outcomes[trees.left[node]]


@kernel
def _fill_masses(
    trees: Trees, outcomes: Ints, rules: Rules, rows: Floats, codes: Ints, walk: _Walk, masses: Floats
) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            _place(rules, column, rows[row, column], walk)
        masses[row] = _wrong_mass(trees, outcomes, rules, rows[row], codes[row], walk)


@inlined
def _place(rules: Rules, column: int, value: float, walk: _Walk) -> None:
    low = high = value
    if not math.isnan(value):
        low, high = laws.ends(rules, column, value, 1.0)
    uniform = rules.sigma[column] + rules.step[column] == 0 and not laws.has_swaps(rules, column)
    unclipped = rules.minimum[column] < low < high < rules.maximum[column]
    walk.lower[column], walk.upper[column] = low, high
    walk.density[column] = 1 / (high - low) if uniform and unclipped else 0.0
    walk.start[column], walk.end[column] = 0.0, 1.0


@inlined
def _wrong_mass(trees: Trees, outcomes: Ints, rules: Rules, row: Floats, code: int, walk: _Walk) -> float:
    node, mass, wrong, right, top = np.uint32(trees.roots[0]), 1.0, 0.0, 0.0, 0
    while True:
        while outcomes[node] < 0:
            column, cut = np.uint32(trees.feature[node]), trees.threshold[node]
            if not walk.lower[column] <= cut < walk.upper[column]:
                missing_left = math.isnan(row[column]) & trees.missing_left[node]
                node = np.uint32(
                    trees.left[node] if (cut >= walk.upper[column]) | missing_left else trees.right[node]
                )
                continue
            share = (cut - walk.lower[column]) * walk.density[column]
            if walk.density[column] == 0:
                share = laws.share_up_to(rules, np.int64(column), row[column], cut)
            start, end = walk.start[column], walk.end[column]
            if not start < share < end:
                node = np.uint32(trees.left[node] if share >= end else trees.right[node])
                continue
            _push(walk, top, -1, column, start, end, 0.0)
            _push(walk, top + 1, trees.right[node], column, share, end, mass * (end - share) / (end - start))
            top += 2
            walk.end[column] = share
            node, mass = np.uint32(trees.left[node]), mass * (share - start) / (end - start)
        wrong += mass * (outcomes[node] != code)
        right += mass * (outcomes[node] == code)
        while True:
            if top == 0:
                return wrong / (wrong + right)  # exactly 0 or 1 if all leaves agree
            top -= 1
            column = np.uint32(walk.pending[top, 1])
            walk.start[column], walk.end[column] = walk.saved[top, 0], walk.saved[top, 1]
            if walk.pending[top, 0] >= 0:
                node, mass = np.uint32(walk.pending[top, 0]), walk.saved[top, 2]
                break


@inlined
def _push(walk: _Walk, top: int, node: int, column: int, start: float, end: float, mass: float) -> None:
    walk.pending[top, 0], walk.pending[top, 1] = node, column
    walk.saved[top, 0], walk.saved[top, 1], walk.saved[top, 2] = start, end, mass
