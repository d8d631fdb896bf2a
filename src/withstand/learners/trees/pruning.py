"""Label and prune one tree by the true loss, which a greedy split sees only in part."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.learners.parts.training_set import TrainingSet, sums_by
from withstand.learners.trees.growth import Tree
from withstand.losses import WorstCase

_PASSES = 8


class LeafMasses(NamedTuple):
    """Where the rows' sets fall: a row puts `mass` in a leaf. A box puts 1 in each leaf that it reaches."""

    rows: Ints
    leaves: Ints
    mass: Floats


class Labelling:
    """A class for each leaf of a tree, and the local search that improves them.

    A move gives one class to all the leaves under a node. Its cost is the rows' loss, plus a price for each
    split that parts two classes.
    """

    def __init__(self, tree: Tree, leaf_masses: LeafMasses, data: TrainingSet) -> None:
        self.tree, self.data = tree, data
        self.loss = _loss_of_mass(data)
        order, self.spans = _leaf_order(tree)
        ranks = np.zeros(len(tree.left), dtype=np.int64)
        ranks[order] = np.arange(len(order))
        by_leaf = np.argsort(ranks[leaf_masses.leaves].astype(np.min_scalar_type(len(order))), kind="stable")
        self.rows, self.mass = leaf_masses.rows[by_leaf], leaf_masses.mass[by_leaf]
        self.ranks = ranks[leaf_masses.leaves[by_leaf]]
        self.entries = np.searchsorted(self.ranks, self.spans)
        self.truth = data.labels[self.rows]
        cells = self.ranks * data.classes + self.truth
        shares = self.mass * (data.weights / sums_by(self.rows, self.mass, len(data)).clip(1e-300))[self.rows]
        self.counts = sums_by(cells, shares, len(order) * data.classes).reshape(len(order), -1)
        self.classes = tree.value[order].argmax(axis=1) if data.classes > 2 else self.counts.argmax(axis=1)
        self.wrong = sums_by(self.rows, self.mass * (self.classes[self.ranks] != self.truth), len(data))

    @property
    def total_loss(self) -> float:
        return float(self.data.weights @ self.loss(self.wrong))

    def splits(self, node: int = 0) -> int:
        """How many splits under a node part two classes."""
        if self._has_one_class(node):
            return 0
        return 1 + self.splits(self.tree.left[node]) + self.splits(self.tree.left[node] + 1)

    def improve(self, price: float) -> None:
        """Make moves, from the leaves up, until none helps."""
        for _ in range(_PASSES):
            if not sum(self._move(node, price) for node in reversed(range(len(self.spans)))):
                break

    def pruned(self) -> Tree:
        """The tree without the splits that part no classes. Its values are probabilities."""
        nodes, left = [0], []
        for node in nodes:
            left.append(-1 if self._has_one_class(node) else len(nodes))
            if left[-1] >= 0:
                nodes += [self.tree.left[node], self.tree.left[node] + 1]
        tree = Tree._make(array[nodes] for array in self.tree)
        return tree._replace(
            feature=np.where(np.array(left) >= 0, tree.feature, -1),
            left=np.array(left),
            value=np.array([self._probabilities(node) for node in nodes]),
        )

    def _has_one_class(self, node: int) -> bool:
        classes = self.classes[slice(*self.spans[node])]
        return bool((classes == classes[0]).all())

    def _probabilities(self, node: int) -> Floats:
        return led_by(self.counts[slice(*self.spans[node])].sum(axis=0), self.classes[self.spans[node, 0]])

    def _move(self, node: int, price: float) -> bool:
        own = slice(*self.entries[node])
        rows, places = np.unique(self.rows[own], return_inverse=True)
        mistaken = self.classes[self.ranks[own]] != self.truth[own]
        if_right = self.wrong[rows] - sums_by(places, self.mass[own] * mistaken, len(rows))
        if_wrong = if_right + sums_by(places, self.mass[own], len(rows))
        weights, labels = self.data.weights[rows], self.data.labels[rows]
        losses = self.loss(if_wrong)
        savings = sums_by(labels, weights * (losses - self.loss(if_right)), self.data.classes)
        label = savings.argmax()
        change = weights @ (losses - self.loss(self.wrong[rows])) - savings[label]
        if change >= price * self.splits(node) - 1e-9:
            return False
        self.classes[slice(*self.spans[node])] = label
        self.wrong[rows] = np.where(labels == label, if_right, if_wrong)
        return True


def led_by(counts: Floats, label: int) -> Floats:
    """The classes' shares of some counts, moved towards a label as far as it takes for that to lead."""
    counts = counts.copy()
    counts[label] = max(counts[label], np.delete(counts, label).max(initial=0) * 1.02, 1e-300)
    return np.asarray(counts / counts.sum())


def _loss_of_mass(data: TrainingSet) -> Callable[[Floats], Floats]:
    """The loss, rescaled to run from 0 to 1. Masses are rounded, since moves add and subtract them."""
    if isinstance(data.loss, WorstCase):
        return lambda mass: (mass > 1e-9).astype(np.float64)
    least, most = data.loss.range
    return lambda mass: (data.loss(mass.round(9).clip(0, 1)) - least) / (most - least or 1.0)


def _leaf_order(tree: Tree) -> tuple[Ints, Ints]:
    """The leaves from left to right, and the span of them that lies under each node."""
    sizes = np.ones(len(tree.left), dtype=np.int64)
    inner = np.flatnonzero(tree.feature >= 0)
    for node in inner[::-1]:
        sizes[node] = sizes[tree.left[node]] + sizes[tree.left[node] + 1]
    firsts = np.zeros_like(sizes)
    for node in inner:
        left = tree.left[node]
        firsts[left], firsts[left + 1] = firsts[node], firsts[node] + sizes[left]
    leaves = np.flatnonzero(tree.feature < 0)
    return leaves[np.argsort(firsts[leaves])], np.column_stack([firsts, firsts + sizes])
