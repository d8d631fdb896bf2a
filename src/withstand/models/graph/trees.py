"""Sums of trees on a box: each tree's least and greatest leaf in reach, and the threshold that is best to split at."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.kernels import kernel, subroutine
from withstand.models.geometry import Trees, cuts_of
from withstand.models.graph.operation import Hints, Operation, Span, per_unit
from withstand.references import by_reference

_LOPSIDED = 0.05  # the weight of a gain that only one half of a split has


@by_reference
class Cuts(NamedTuple):
    """As in `cuts_of`, and the next double above each node's threshold."""

    start: Ints
    values: Floats
    of_node: Ints
    above: Floats


@by_reference
class Walk(NamedTuple):
    """Working memory for one tree at a time. A path holds only the splits that cross the box."""

    lower: Floats  # the part of the box that can reach the current node
    upper: Floats
    path: Ints
    went_left: Bools
    saved: Floats  # the end of the box that each step of the path has moved
    least: Floats  # of each column of the leaves' values
    most: Floats
    best_path: Ints  # to the leaf whose weighted value is least
    best_left: Bools
    needs: Floats  # (2, cuts): what the trees lose if the box is kept to the right of a cut, and to its left


@dataclass(eq=False)
class TreeSums(Operation):
    """All the trees of a model, whose `first_class` counts among these outputs."""

    trees: Trees
    base: Floats
    errors: Floats
    inputs: int
    takes_missing = True

    def outputs(self, inputs: int) -> int:
        return len(self.base)

    @cached_property
    def _cuts(self) -> Cuts:
        return Cuts(*cuts_of(self.trees, self.inputs, {}), np.nextafter(self.trees.threshold, np.inf))

    def _new_walk(self) -> Walk:
        depth, columns = len(self._cuts.values) + 1, self.trees.value.shape[1]
        (path, best_path), (went_left, best_left) = np.empty((2, depth), np.int64), np.empty((2, depth), bool)
        box, ends, needs = np.empty((2, self.inputs)), np.empty((2, columns)), np.zeros((2, depth))
        return Walk(
            box[0], box[1], path, went_left, np.empty(depth), ends[0], ends[1], best_path, best_left, needs
        )

    def _padded(self, values: Floats) -> Floats:
        """Trees with one value a leaf may stand among some with more, and have zeros for the rest."""
        return np.ascontiguousarray(np.pad(values, ((0, 0), (0, self.trees.value.shape[1] - 1))))

    def bounds(self, given: Span, epsilon: float) -> Span:
        least, most = (self._padded(np.tile(self.base, (len(given.lower), 1))) for _ in range(2))
        _add_ends(self.trees, self._cuts, Span(*np.array(given, order="C")), self._new_walk(), least, most)
        return Span(least[:, : len(self.base)], most[:, : len(self.base)]).widened(self.errors)

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        weights = per_unit(hints.pull, made.width)
        pull, stake, cut = np.array(
            [beside, np.zeros(beside.shape), np.full(beside.shape, np.nan)], order="C"
        )
        boxes = Span(*np.array(given, order="C"))
        _find_cuts(self.trees, self._cuts, boxes, self._padded(weights), self._new_walk(), pull, stake, cut)
        return Hints(pull, stake, cut)


@subroutine
def _visit(trees: Trees, cuts: Cuts, tree: int, weights: Floats, walk: Walk) -> tuple[int, float]:
    """Go to each leaf in the box. Returns the length of the best path, and about what it costs to leave it."""
    node, depth, length, first = np.uint32(trees.roots[tree]), 0, 0, trees.first_class[tree]
    best, second, worst = np.inf, np.inf, -np.inf
    for index in range(len(walk.least)):
        walk.least[index], walk.most[index] = np.inf, -np.inf
    while True:
        while trees.feature[node] >= 0:
            feature, cut = np.uint32(trees.feature[node]), trees.threshold[node]
            low, high = walk.lower[feature], walk.upper[feature]
            goes_left = (low <= cut) | (math.isnan(low) & trees.missing_left[node])
            if (low <= cut) & (cut < high):
                walk.path[depth], walk.went_left[depth], walk.saved[depth] = node, True, high
                walk.upper[feature], depth = cut, depth + 1
            node = np.uint32(trees.left[node] if goes_left else trees.right[node])
        weighted = 0.0
        for index in range(len(walk.least)):
            value = trees.value[node, index]
            walk.least[index], walk.most[index] = min(walk.least[index], value), max(walk.most[index], value)
            weighted += value * weights[first + index] if len(weights) else 0.0
        if weighted < best and len(weights):
            length = depth
            for step in range(depth):
                walk.best_path[step], walk.best_left[step] = walk.path[step], walk.went_left[step]
        best, second, worst = min(best, weighted), min(second, max(best, weighted)), max(worst, weighted)
        while depth > 0 and not walk.went_left[depth - 1]:
            depth -= 1
            walk.lower[trees.feature[walk.path[depth]]] = walk.saved[depth]
        if depth == 0:
            return length, (second - best) + _LOPSIDED * (worst - best)
        split = walk.path[depth - 1]
        feature = np.uint32(trees.feature[split])
        walk.upper[feature], walk.saved[depth - 1] = walk.saved[depth - 1], walk.lower[feature]
        walk.lower[feature], walk.went_left[depth - 1] = cuts.above[split], False
        node = np.uint32(trees.right[split])


@subroutine
def _enter(boxes: Span, box: int, walk: Walk) -> None:
    for feature in range(len(walk.lower)):
        walk.lower[feature], walk.upper[feature] = boxes.lower[box, feature], boxes.upper[box, feature]


@kernel
def _add_ends(trees: Trees, cuts: Cuts, boxes: Span, walk: Walk, least: Floats, most: Floats) -> None:
    no_weights = walk.saved[:0]
    for tree in range(len(trees.roots)):
        for box in range(len(least)):
            _enter(boxes, box, walk)
            _visit(trees, cuts, tree, no_weights, walk)
            for index in range(len(walk.least)):
                least[box, trees.first_class[tree] + index] += walk.least[index]
                most[box, trees.first_class[tree] + index] += walk.most[index]


@kernel
def _find_cuts(
    trees: Trees,
    cuts: Cuts,
    boxes: Span,
    weights: Floats,
    walk: Walk,
    pull: Floats,
    stake: Floats,
    cut: Floats,
) -> None:
    """`pull` comes with that of the other operations, and leaves with the trees' own."""
    for box in range(len(weights)):
        _enter(boxes, box, walk)
        for tree in range(len(trees.roots)):
            length, cost = _visit(trees, cuts, tree, weights[box], walk)
            for step in range(length):
                walk.needs[0 if walk.best_left[step] else 1, cuts.of_node[walk.best_path[step]]] += cost
        for feature in range(len(walk.lower)):
            if walk.lower[feature] < walk.upper[feature]:
                found = _best_cut(cuts, feature, pull[box, feature], walk)
                pull[box, feature], stake[box, feature], cut[box, feature] = found
            else:
                pull[box, feature] = 0.0


@subroutine
def _best_cut(cuts: Cuts, feature: int, beside: float, walk: Walk) -> tuple[float, float, float]:
    """The trees' pull on a feature, and the gain and the place of the cut that lifts both halves most.

    This clears the needs.
    """
    low, high = walk.lower[feature], walk.upper[feature]
    first, end = cuts.start[feature], cuts.start[feature + 1]
    while first < end and cuts.values[first] < low:
        first += 1
    last, to_left, to_right = first, 0.0, 0.0
    while last < end and cuts.values[last] < high:
        to_left, to_right, last = to_left + walk.needs[0, last], to_right + walk.needs[1, last], last + 1
    spare = _LOPSIDED * (to_left + to_right + abs(beside))
    best, place, left_gain, right_gain = 0.0, np.nan, to_right, 0.0
    for index in range(first, last):
        right_gain += walk.needs[0, index]
        share = (cuts.values[index] - low) / (high - low)
        left, right = left_gain + max(-beside, 0) * (1 - share), right_gain + max(beside, 0) * share
        gain = math.sqrt((max(left, 0.0) + spare) * (right + spare))
        if gain > best and walk.needs[0, index] + walk.needs[1, index] > 0:
            best, place = gain, cuts.values[index]
        left_gain -= walk.needs[1, index]
        walk.needs[0, index] = walk.needs[1, index] = 0.0
    return to_left - to_right, best, place
