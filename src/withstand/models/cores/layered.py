"""A ReLU network on the user's own columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from withstand.arrays import Floats
from withstand.models.cores.blocks import Layers, Matrix
from withstand.models.graph.domains import Ball, Domain, FewChanges
from withstand.models.graph.graph import Graph, Values
from withstand.models.graph.layers import LayerScores
from withstand.models.graph.operation import Span
from withstand.perturbations.enclosure import Enclosure
from withstand.rounding import ALLOWANCE, DOUBLE_EPSILON


@dataclass(eq=False)
class Layered:
    """A `core`, and the steps in `front` of it, as a graph whose scores are its features."""

    core: Layers
    front: Graph
    error: float  # as in `Geometry`
    twin: "Layered | None" = None  # on doubles, if the user has float32 and its steps may then differ

    @classmethod
    def of(cls, graph: Graph, in_doubles: Graph | None = None) -> "Layered":
        """From a graph that ends in a network. Affine steps only round less in doubles, so those need no twin."""
        *nodes, last = graph.nodes
        assert isinstance(last.operation, LayerScores)
        layered = cls(last.operation.core, Graph(nodes, graph.width, graph.count, last.inputs), graph.error)
        layered.twin = None if in_doubles is None or layered.is_affine else cls.of(in_doubles)
        return layered

    @property
    def is_affine(self) -> bool:
        """Whether the features are affine in the columns."""
        return all(node.operation.is_affine for node in self.front.nodes)

    @cached_property
    def _slopes(self) -> list[Matrix | None]:
        return [node.operation.slope(len(node.inputs)) for node in self.front.nodes]

    @cached_property
    def matrix(self) -> Matrix:
        """The part of each feature that is linear in the columns. It is zero for a category's, say."""
        front = self.front
        places = sparse.eye_array(front.count, format="csr")
        lines = sparse.eye_array(front.count, front.width, format="csr")
        for node, slope in zip(front.nodes, self._slopes, strict=True):
            if slope is not None:
                lines = lines + places[node.outputs].T @ sparse.csr_array(slope) @ lines[node.inputs]
        return sparse.csr_array(lines[front.scores])

    @cached_property
    def _is_diagonal(self) -> bool:
        """Whether no feature is linear in two columns, and no column feeds two."""
        return all((self.matrix != 0).sum(axis=axis).max() <= 1 for axis in (0, 1))

    @cached_property
    def _offset(self) -> Floats | None:
        """If the features are affine in the columns, what they are at zero."""
        if not self.is_affine:
            return None
        zero = np.zeros((1, self.front.width))
        return np.asarray(np.mean(self._at(zero).at(self.front.scores), axis=0))

    def scores(self, rows: Floats) -> Floats:
        """About the source's score for each class, on encoded rows."""
        return self.core.scores(self._features(rows)[0])

    @np.errstate(all="ignore")
    def gradients(self, rows: Floats, weigh: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """The scores, and the gradient on the columns of their sum with the weights that `weigh` makes of them."""
        features, values = self._features(rows)
        outputs = self.core.forward(features)
        scores = outputs[-1] + self.core.base
        pull = self.core.gradients(outputs, weigh(scores))
        return scores, pull @ self.matrix if values is None else self.front.relaxed(values, pull)[0]

    def _at(self, rows: Floats) -> Values:
        return self.front.values(Span(rows, rows))

    @np.errstate(all="ignore")
    def _features(self, rows: Floats) -> tuple[Floats, Values | None]:
        if self._offset is not None:
            return rows @ self.matrix.T + self._offset, None
        values = self._at(rows)
        return np.mean(self.span(values), axis=0), values

    def domain(self, rows: Floats, enclosure: Enclosure, scales: Floats) -> Domain:
        """Where the features lie on the rows' sets. Columns that feed several features keep their ties."""
        boxes, norm = Span(*enclosure[:2]), enclosure.norm
        values = self.front.values(boxes)
        if norm == np.inf and self._is_diagonal:
            return Domain(self.span(values))
        if norm == np.inf:
            middles = np.nan_to_num(boxes.lower / 2 + boxes.upper / 2)
            return Ball(self.span(values), self.matrix, self.rest(values, middles), boxes.width / 2, norm)
        own = np.nan_to_num(rows)
        parts = self.span(values), self.matrix, self.rest(values, own)
        if norm > 0:
            return Ball(*parts, enclosure.radii * scales[:, None] * ~np.isnan(rows), norm)
        changes = Span(np.fmin(boxes.lower - own, 0), np.fmax(boxes.upper - own, 0))
        return FewChanges(*parts, np.floor(enclosure.radii.max() * scales[:, None] + ALLOWANCE), changes)

    def span(self, values: Values) -> Span:
        """The features among the values of `front`. They are NaN in a box of which nothing is known."""
        return Span(
            *(np.where(values.is_known[:, None], end, np.nan) for end in values.at(self.front.scores))
        )

    @np.errstate(all="ignore")
    def rest(self, values: Values, centres: Floats, loose: Floats | float = 0.0) -> Domain:
        """A box that holds features − `matrix` @ change, where the columns are `centres` + change, up to ± `loose`."""
        front = self.front
        middle, radius, size = np.zeros((3, front.count, len(centres))).transpose(0, 2, 1)
        middle[:, : front.width], radius[:, : front.width] = centres, loose
        size[:, : front.width] = values.at(np.arange(front.width)).size + np.abs(centres)
        for (operation, inputs, outputs, epsilon), slope in zip(front.nodes, self._slopes, strict=True):
            own = operation.remainder(values.at(inputs), values.at(outputs), epsilon)
            middle[:, outputs] = np.nan_to_num(own.lower / 2 + own.upper / 2)
            radius[:, outputs], size[:, outputs] = own.width / 2, own.size
            if slope is not None:
                for each, matrix in ((middle, slope), (radius, abs(slope)), (size, abs(slope))):
                    each[:, outputs] += each[:, inputs] @ matrix.T
        rounding = 8 * DOUBLE_EPSILON * (front.count + 16) * (size + radius)
        middle, radius = middle[:, front.scores], (radius + rounding)[:, front.scores]
        return Domain(Span(middle - radius, middle + radius))
