"""Bounding a graph's scores on boxes of the user's columns: intervals forwards, and linear relaxations backwards."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.models.graph.operation import Hints, Operation, Span
from withstand.rounding import DOUBLE_EPSILON

_LARGEST_IN_SINGLE, _LARGEST = 1e37, 1e150  # beyond these, the source's arithmetic or ours may overflow
_VALUES_AT_ONCE = 2**18


class Node(NamedTuple):
    operation: Operation
    inputs: Ints
    outputs: Ints
    epsilon: float


class Values(NamedTuple):
    """The span of each of a graph's values, on each box."""

    lower: Floats
    upper: Floats
    is_known: Bools  # false if the model may leave a function's domain in the box, say

    def at(self, places: Ints) -> Span:
        return Span(self.lower[:, places], self.upper[:, places])

    def take(self, boxes: Ints | Bools) -> "Values":
        return Values._make(each[boxes] for each in self)


@dataclass(eq=False)
class Graph:
    """The first `width` of its `count` values are the user's columns. A node reads only those of earlier nodes."""

    nodes: list[Node]
    width: int
    count: int
    scores: Ints
    error: float = 0.0  # as in `Geometry`

    @property
    def boxes_at_once(self) -> int:
        return max(1, _VALUES_AT_ONCE // self.count)

    def as_far_as(self, places: Ints) -> "Graph":
        """The graph whose scores are some values of this one, without the nodes that those do not need."""
        needed, nodes = set(places.tolist()), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs.tolist()):
                nodes.append(node)
                needed.update(node.inputs.tolist())
        return Graph(nodes[::-1], self.width, self.count, places)

    @np.errstate(all="ignore")
    def values(self, boxes: Span) -> Values:
        lower, upper = (np.zeros((len(boxes.lower), self.count), order="F") for _ in range(2))
        lower[:, : self.width], upper[:, : self.width] = boxes
        found = Values(lower, upper, np.ones(len(lower), dtype=bool))
        for operation, inputs, outputs, epsilon in self.nodes:
            given = found.at(inputs)
            lower[:, outputs], upper[:, outputs] = made = operation.bounds(given, epsilon)
            is_lost = (made.size > (_LARGEST_IN_SINGLE if epsilon > DOUBLE_EPSILON else _LARGEST)).any(axis=1)
            if not operation.takes_missing:
                is_lost |= np.isnan(given.lower).any(axis=1) | np.isnan(made).any(axis=(0, 2))
            found.is_known[is_lost] = False
        return found

    @np.errstate(all="ignore")
    def relaxed(self, values: Values, on_scores: Floats) -> tuple[Floats, Floats]:
        """Weights on the columns and a constant, whose sum is at most the weighted scores in each box."""
        weights, constant = np.zeros(values.lower.shape, order="F"), np.zeros(len(on_scores))
        _add(weights, self.scores, on_scores)
        for operation, inputs, outputs, epsilon in reversed(self.nodes):
            if weights[:, outputs].any():
                passed, part = operation.relax(
                    values.at(inputs), values.at(outputs), weights[:, outputs], epsilon
                )
                constant += part
                if passed is not None:
                    _add(weights, inputs, passed)
        terms = np.where(weights == 0, 0.0, np.abs(weights) * Span(*values[:2]).size).sum(axis=1)
        return weights[:, : self.width], constant - 4 * DOUBLE_EPSILON * self.count * terms

    @np.errstate(all="ignore")
    def hints(self, values: Values, on_scores: Floats) -> Hints:
        """On the columns, for the least of the weighted scores."""
        pull, stake = (np.zeros(values.lower.shape, order="F") for _ in range(2))
        cut = np.full(pull.shape, np.nan, order="F")
        _add(pull, self.scores, on_scores * values.at(self.scores).width)
        for operation, inputs, outputs, _ in reversed(self.nodes):
            own = Hints(pull[:, outputs], stake[:, outputs])
            found = operation.trace(values.at(inputs), values.at(outputs), own, pull[:, inputs])
            if found.cut is not None:
                is_better = ~np.isnan(found.cut) & (
                    np.isnan(cut[:, inputs]) | (found.stake > stake[:, inputs])
                )
                cut[:, inputs] = np.where(is_better, found.cut, cut[:, inputs])
            _add(pull, inputs, found.pull)
            _add(stake, inputs, found.stake)
        return Hints(
            np.nan_to_num(pull[:, : self.width]), np.nan_to_num(stake[:, : self.width]), cut[:, : self.width]
        )


def _add(totals: Floats, places: Ints, amounts: Floats) -> None:
    if len(set(places.tolist())) == len(places):
        totals[:, places] += amounts
    else:
        np.add.at(totals.T, places, amounts.T)
