"""The most that any classifier can score in the worst case on some rows.

If two rows have different labels and their sets share a point, every classifier gets one of them wrong. So the
wrong rows touch every edge of the graph of such pairs, and number at least as many as any matching in it.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from withstand.arrays import Bools, Floats, Ints
from withstand.data.containers import label_array
from withstand.kernels import inlined, kernel
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure, Perturbation, bind
from withstand.perturbations.finite import Family
from withstand.perturbations.independent import Independent
from withstand.randomness import bits

_COMPARISONS = 150_000_000  # pairs of rows in one round
_EDGES = 2_000_000  # kept from one round
_IMAGES = 10_000_000  # of the rows under a finite family
_ROUNDS = 3


def ceiling(X: Any, y: Any, perturbation: Perturbation) -> float | None:
    """An upper bound on the share of these rows that any classifier gets right on their whole sets.

    It is certain, and about these rows, not the population. The search for rows whose sets meet has a budget, so a
    large table may get a looser bound.

    Parameters
    ----------
    X : array or DataFrame
        The rows.
    y : array
        Each row's label.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.

    Returns
    -------
    float or None
        None unless the perturbation is a `Box`, `Ball`, `Finite` or `Empirical`, or `Columns` of plain bounded
        rules: with no drop-outs, derived columns, one-hot groups or sizes for each row.

    Examples
    --------
    >>> import withstand as ws
    >>> ws.ceiling([[0.0], [1.0], [5.0], [9.0]], ["a", "b", "a", "b"], ws.Box(0.5))
    0.75
    """
    measure, rows = bind(perturbation, X)
    errors = forced_errors(measure, rows, pd.factorize(label_array(y, len(rows)))[0])
    return None if errors is None else 1 - errors / len(rows)


def forced_errors(measure: Measure, rows: Floats, labels: Ints) -> int | None:
    """A number of rows that every classifier gets wrong somewhere in their sets."""
    if isinstance(measure, Family):
        matched = _matched(_shared_images(measure, rows, labels), len(rows))
    elif isinstance(measure, Independent | NormBall) and measure.bounded:
        # Not any `Region`: sets of another shape may be apart although their hulls meet.
        matched = _match_neighbours(measure, rows, labels)
    else:
        return None
    return math.ceil(int(matched.sum()) / 4)


def _matched(edges: Ints, count: int) -> Ints:
    """How many of its two copies each row has in a largest matching of the graph's bipartite double.

    Each matched edge counts for a half. That is a fractional matching, which bounds the errors for any number
    of classes, and for two classes is the largest whole matching.
    """
    ends = np.concatenate([edges, edges[:, ::-1]]).T
    graph = sparse.csr_array((np.ones(ends.shape[1], dtype=bool), tuple(ends)), shape=(count, count))
    partners = maximum_bipartite_matching(graph, perm_type="column")
    return (partners >= 0) + np.bincount(partners[partners >= 0], minlength=count)


def _shared_images(family: Family, rows: Floats, labels: Ints) -> Ints:
    """Pairs of rows with different labels that some two maps send to one point."""
    maps = min(len(family.functions), max(_IMAGES // rows.size, 1))
    images = pd.DataFrame(np.concatenate([family.apply(index, rows) + 0.0 for index in range(maps)]))
    points = images.groupby(list(images.columns), dropna=False, sort=False).ngroup().to_numpy()
    points, classes, owners = np.unique(
        [points, np.tile(labels, maps), np.tile(np.arange(len(rows)), maps)], axis=1
    )
    starts, ends = np.searchsorted(points, points), np.searchsorted(points, points, side="right")
    # Within a point the rows are sorted by label, so those half-way round differ wherever that is possible.
    found = []
    for step in ((ends - starts) // 2, 1, 2, 3):
        others = starts + (np.arange(len(points)) - starts + step) % (ends - starts)
        found.append(np.column_stack([owners, owners[others]])[classes != classes[others]])
    return np.concatenate(found).astype(np.int32)


class _Hulls(NamedTuple):
    """Each row's hull. A missing value is at infinity, where it meets only another."""

    lower: Floats
    upper: Floats
    labels: Ints
    radii: Floats  # of a ball, and 0 for a box
    norm: float


def _match_neighbours(measure: Independent | NormBall, rows: Floats, labels: Ints) -> Ints:
    """Look for pairs within blocks of nearby rows, then again among the rows that are left unmatched."""
    lower, upper = (np.where(np.isnan(end), np.inf, end) for end in measure.hull(rows))
    ball = measure if isinstance(measure, NormBall) else None
    radii, norm = (ball.radii, ball.norm) if ball else (np.zeros(rows.shape[1]), 1.0)
    edges = np.empty((0, 2), dtype=np.int32)
    matched: Ints = np.zeros(len(rows), dtype=np.int64)
    for attempt in range(_ROUNDS):
        free = np.flatnonzero(matched < 2)
        size = max(_COMPARISONS // max(len(free), 1), 64)
        degree = min(max(_EDGES // len(rows), 2), 256)
        for block in _blocks(lower, upper, free, size, attempt):
            sets = _Hulls(lower[block], upper[block], labels[block].astype(np.int64), radii, norm)
            found = np.empty((len(block) * degree, 2), dtype=np.int64)
            pairs = block[found[: _find_pairs(sets, degree, found)]]
            edges = np.concatenate([edges, pairs[_grids_meet(measure, rows, pairs)].astype(np.int32)])
        matched = _matched(edges, len(rows))
        if len(free) <= size:
            break
    return matched


def _blocks(lower: Floats, upper: Floats, members: Ints, size: int, attempt: int) -> Iterator[Ints]:
    """Split rows along the column where their sets overlap least, at another place on each attempt."""
    if len(members) <= size:
        yield members
        return
    some = members[:: len(members) // 64]
    column = np.argmin((lower[some, None] <= upper[some]).mean(axis=(0, 1)))
    ordered = members[np.argsort(lower[members, column], kind="stable")]
    for part in np.split(ordered, [int(len(members) * (0.5, 0.35, 0.65)[attempt])]):
        yield from _blocks(lower, upper, part, size, attempt)


def _grids_meet(measure: Measure, rows: Floats, pairs: Ints) -> Bools:
    """Of pairs whose hulls meet, those that also share a value in each column with steps or swaps."""
    meet = np.ones(len(pairs), dtype=bool)
    if not isinstance(measure, Independent):
        return meet
    for column in np.flatnonzero(measure.swapped | (measure.rules.step > 0)).tolist():
        codes, values = pd.factorize(rows[:, column][pairs].ravel(), use_na_sentinel=False)
        members = [None if math.isnan(value) else measure.members(column, value) for value in values]
        sets = [set(() if each is None else each.tolist()) for each in members]
        cases, distinct = pd.factorize(codes[::2] * len(values) + codes[1::2])
        shared = [
            first == second or not sets[first].isdisjoint(sets[second])
            for first, second in zip(*np.divmod(distinct, max(len(values), 1)), strict=True)
        ]
        meet &= np.array(shared, dtype=bool)[cases]
    return meet


@inlined
def _meet(sets: _Hulls, first: int, second: int) -> bool:
    length = 0.0
    for column in range(len(sets.radii)):
        low, other_low = sets.lower[first, column], sets.lower[second, column]
        if (low > sets.upper[second, column]) | (other_low > sets.upper[first, column]):
            return False
    for column in range(len(sets.radii)):
        low, other_low = sets.lower[first, column], sets.lower[second, column]
        if sets.radii[column] > 0 and low < np.inf:
            rounding = 1e-15 * (abs(low) + sets.radii[column])
            share = (abs(low - other_low) + rounding) / (2 * sets.radii[column])
            length += share * share if sets.norm == 2 else share**sets.norm
            if length > 1 - 1e-12:
                return False
    return True


@kernel
def _find_pairs(sets: _Hulls, degree: int, found: Ints) -> int:
    """Up to `degree` partners for each row. Each row starts its search elsewhere, to spread the edges."""
    count, size = 0, len(sets.labels)
    for row in range(size):
        other: Any = np.int64(bits(0, row) % np.uint64(size))
        limit = count + degree
        for _ in range(size):
            other = other + 1 if other + 1 < size else 0
            if sets.labels[row] != sets.labels[other] and _meet(sets, row, other):
                found[count, 0], found[count, 1] = row, other
                count += 1
                if count == limit:
                    break
    return count
