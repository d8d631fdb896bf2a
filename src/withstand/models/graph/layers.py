"""A ReLU network as one operation of a graph, so that it can stand behind any steps and inside any wrapper."""

from dataclasses import dataclass

import numpy as np

from withstand.arrays import Floats
from withstand.models.cores.blocks import Layers
from withstand.models.graph.domains import Domain
from withstand.models.graph.operation import CURVATURE, Hints, Operation, Span, per_unit
from withstand.models.graph.relaxation import Relaxation

_POINT = 1e-5  # a box whose widths are below this share of its sizes is a point and its rounding


@dataclass(eq=False)
class LayerScores(Operation):
    core: Layers

    def outputs(self, inputs: int) -> int:
        return len(self.core.base)

    def bounds(self, given: Span, epsilon: float) -> Span:
        are_points = bool(np.all(given.width <= _POINT * (given.size + given.size.mean())))
        relaxation = Relaxation(self.core, Domain(given), is_tight=not are_points)
        lower, upper = (end + self.core.base for end in relaxation.spans[-1])
        if not are_points:
            count, classes = lower.shape
            on_scores = np.tile(np.vstack([np.eye(classes), -np.eye(classes)]), (count, 1))
            least = relaxation.least_scores(on_scores, np.repeat(np.arange(count), 2 * classes))
            least = least.reshape(count, 2, classes)
            lower, upper = np.maximum(lower, least[:, 0]), np.minimum(upper, -least[:, 1])
        is_known = relaxation.is_known[:, None]
        made = Span(np.where(is_known, lower, -np.inf), np.where(is_known, upper, np.inf))
        return made.widened(np.spacing(np.abs(self.core.base)))

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[Floats, Floats]:
        bound = Relaxation(self.core, Domain(given)).bound(weights, np.arange(len(weights)))
        return bound.weights, bound.constant

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        """The stake is shared among the features by how much they move the first units."""
        outputs = self.core.forward(np.nan_to_num(given.lower / 2 + given.upper / 2))
        pull = self.core.gradients(outputs, per_unit(hints.pull, made.width)) * given.width
        moves = self.core.blocks[0].absolute[0].sum(axis=0) * given.width
        stake = (hints.stake + CURVATURE * np.abs(hints.pull)).sum(axis=1, keepdims=True)
        return Hints(pull, stake * per_unit(moves, moves.sum(axis=1, keepdims=True)))
