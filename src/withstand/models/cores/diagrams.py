"""Splits that read several columns, as decision diagrams of thresholds that are grafted into the trees.

A *test* is a graph with two leaves, whose values are 0 for left and 1 for right. Many tests are kept as one `Trees`.
Until it is grafted, a node stands for test i by having the feature `TEST` + i.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.limits import MAX_NODES
from withstand.models.geometry import Trees, as_trees

TEST = 2**30


class TooLarge(Exception):
    """The graph would have more than `MAX_NODES` nodes."""


class Axis(NamedTuple):
    """One thing that a test reads: a column, whose values are told apart by thresholds, or another test."""

    feature: int
    ends: Floats  # the threshold after each value but the last. A missing value goes to the last


def stumps(features: Ints, thresholds: Floats, missing_left: Bools) -> Trees:
    """A test for each ordinary split."""
    roots, none = 3 * np.arange(len(features)), np.full(len(features), -1)

    def with_leaves(*columns: Any) -> Any:
        return np.column_stack(columns).ravel()

    return as_trees(
        roots=roots,
        first_class=0 * roots,
        feature=with_leaves(features, none, none),
        threshold=np.repeat(thresholds, 3),
        left=with_leaves(roots + 1, none, none),
        right=with_leaves(roots + 2, none, none),
        missing_left=np.repeat(missing_left, 3),
        value=np.tile([0, 0, 1], len(features))[:, None],
    )


class Diagrams:
    """Builds tests from their truth tables. Nodes are made from the leaves up, and equal parts of a test are shared."""

    def __init__(self, count: int) -> None:
        """Nodes 2i and 2i + 1 are the leaves of test i."""
        none = np.full(2 * count, -1)
        self._parts: list[tuple[Any, ...]] = [
            (np.arange(2 * count) // 2, none, np.zeros(2 * count), none, none)
        ]
        self._count, self._size = count, 2 * count

    def add(self, tests: Ints, axes: Sequence[Axis], goes_right: Bools) -> None:
        """Define some tests that read the same things. `goes_right` has a dimension for them, and one for each axis."""
        nodes: Ints = (2 * tests.astype(np.int32)[:, None] + goes_right.reshape(len(tests), -1)).ravel()
        for axis in reversed(axes):
            rows = nodes.reshape(-1, len(axis.ends) + 1)
            _, first, inverse = np.unique(
                rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True
            )
            nodes = self._searches(tests[first // (len(rows) // len(tests))], axis, rows[first])[inverse]
        constant = nodes < 2 * self._count  # a test needs a split, so these get one that no set straddles
        self._new(tests[constant], 0, np.inf, nodes[constant], nodes[constant])

    def trees(self) -> Trees:
        """All the tests."""
        test, feature, threshold, left, right = (
            np.concatenate(each) for each in zip(*self._parts, strict=True)
        )
        order = self._size - 1 - np.argsort(test[::-1], kind="stable")
        position = np.full(self._size + 1, -1)
        position[order] = np.arange(self._size)
        return as_trees(
            roots=np.searchsorted(test[order], np.arange(self._count)),
            first_class=np.zeros(self._count),
            feature=feature[order],
            threshold=threshold[order],
            left=position[left[order]],
            right=position[right[order]],
            missing_left=np.zeros(self._size),
            value=((order < 2 * self._count) & (order % 2 == 1))[:, None],
        )

    def _searches(self, tests: Ints, axis: Axis, rows: Ints) -> Ints:
        """For each row of children, a balanced search among its runs of equal ones: neighbours pair up in rounds."""
        starts_run = np.ones(rows.shape, dtype=bool)
        starts_run[:, 1:] = rows[:, 1:] != rows[:, :-1]
        row, start = np.nonzero(starts_run)
        nodes, rank = rows[starts_run], np.arange(len(row)) - np.searchsorted(row, row)
        while len(row) > len(rows):
            kept = rank % 2 == 0
            second = np.flatnonzero(~kept)
            nodes[second - 1] = self._new(
                tests[row[second]],
                axis.feature,
                axis.ends[start[second] - 1],
                nodes[second - 1],
                nodes[second],
            )
            row, start, nodes, rank = row[kept], start[kept], nodes[kept], rank[kept] // 2
        return np.asarray(nodes)

    def _new(self, tests: Ints, feature: int, threshold: Any, left: Ints, right: Ints) -> Ints:
        self._parts.append((tests, np.full(len(tests), feature), np.full(len(tests), threshold), left, right))
        self._size += len(tests)
        if self._size > MAX_NODES:
            raise TooLarge
        return np.arange(self._size - len(tests), self._size)


def graft(trees: Trees, tests: Trees, first: int = 0) -> Trees:
    """Put a copy of its test in the place of each node that stands for one of `tests`, the first of which is `first`.

    The copy leads to the node's two subtrees, which are shared and not copied.
    """
    is_inner = tests.feature >= 0
    inner = np.flatnonzero(is_inner)
    rank: Ints = np.cumsum(is_inner) - is_inner
    starts = np.append(rank[tests.roots], len(inner))
    which = trees.feature - (TEST + first)
    replaced = np.flatnonzero((which >= 0) & (which < len(tests.roots)))
    which = which[replaced]
    sizes = np.diff(starts)[which]
    if len(trees.feature) + np.sum(sizes - 1) > MAX_NODES:
        raise TooLarge
    lengths = np.ones(len(trees.feature), dtype=np.int64)
    lengths[replaced] = sizes
    moved = np.append(np.cumsum(lengths) - lengths, -1).astype(np.int32)  # a leaf's child, −1, stays −1
    renumbered = trees._replace(left=moved[trees.left], right=moved[trees.right])
    fields = {name: np.repeat(getattr(renumbered, name), lengths, axis=0) for name in Trees._fields[2:]}

    within = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    copies, originals = (
        np.repeat(moved[replaced], sizes) + within,
        inner[np.repeat(starts[which], sizes) + within],
    )
    exits = fields["left"][copies], fields["right"][copies]
    for name in ("feature", "threshold", "missing_left"):
        fields[name][copies] = getattr(tests, name)[originals]
    for side in ("left", "right"):
        child = getattr(tests, side)[originals]
        onward = np.where(tests.value[child, 0] > 0, exits[1], exits[0])
        fields[side][copies] = np.where(is_inner[child], copies + rank[child] - rank[originals], onward)
    return as_trees(roots=moved[trees.roots], first_class=trees.first_class, **fields)
