"""The rows' sets as a halfspace sees them: for given weights, how far each rival class leads, and where.

Inputs are standardised and end with a constant 1, so `weights` has a row for each class and no separate bias.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import TrainingSet
from withstand.losses import WorstCase
from withstand.models.geometry import Linear
from withstand.perturbations.ball import NormBall, vector_norms

Gradient = Callable[[Floats], Floats]  # from the loss's derivatives in the leads to those in the weights

_PROBES = 1000  # rows whose draws measure the noise


class Scaling(NamedTuple):
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, data: TrainingSet) -> Self:
        """An input's scale counts its noise too. Else one that is nearly constant would have a vast radius."""
        inputs = data.encoding.expand(data.rows)
        centre = np.average(inputs, axis=0, weights=data.weights)
        noise = data.points(slice(_PROBES), 1)[:, 0] - inputs[:_PROBES]
        deviations = (inputs - centre) * (np.ptp(inputs, axis=0) > 0)
        scale = np.hypot(_root_mean_square(deviations, data.weights), _root_mean_square(noise, None))
        return cls(centre, np.where((scale == 0) | (data.encoding.levels != -1), 1.0, scale))

    def standard(self, inputs: Floats) -> Floats:
        ones = np.ones((*inputs.shape[:-1], 1))
        return np.concatenate([(inputs - self.centre) / self.scale, ones], axis=-1)

    def model(self, weights: Floats) -> Linear:
        """The same halfspaces, on the inputs as they come."""
        raw = weights[:, :-1] / self.scale
        return Linear(raw, weights[:, -1] - raw @ self.centre)


def _root_mean_square(values: Floats, weights: Floats | None) -> Floats:
    largest = np.maximum(np.abs(values).max(axis=0), 1e-300)
    return np.asarray(largest * np.sqrt(np.average((values / largest) ** 2, axis=0, weights=weights)))


class RowSets(ABC):
    labels: Ints

    @abstractmethod
    def leads(self, weights: Floats, softness: float = 0.0) -> tuple[Floats, Gradient]:
        """Each class's score less that of the row's own, with shape (classes, rows, points).

        `softness` rounds the corner that a norm has where a weight is 0, and the gradient needs some.
        """

    @abstractmethod
    def worst_points(self, rows: Ints, directions: Floats) -> Floats:
        """The point of each of some rows' sets that lies furthest along its direction."""

    @abstractmethod
    def ends(self) -> tuple[Floats, Floats]:
        """The least box around each set."""

    def rival_leads(self, weights: Floats) -> Floats:
        """`leads`, with minus infinity for each row's own class."""
        leads = self.leads(weights)[0]
        leads[self.labels, np.arange(len(self.labels))] = -np.inf
        return leads


@dataclass(eq=False)
class PointSets(RowSets):
    """Finitely many points for each row."""

    labels: Ints
    points: Any  # (rows, points, inputs)

    @classmethod
    def of(cls, data: TrainingSet, scaling: Scaling, count: int, threads: Threads) -> Self:
        """Single precision is enough for draws, but not to separate with a thin margin."""
        dtype = np.float64 if data.nothing_moves or isinstance(data.loss, WorstCase) else np.float32
        points = np.empty((len(data), count, data.width + 1), dtype=dtype)

        def fill(part: slice) -> None:
            points[part] = scaling.standard(data.points(part, count))

        threads.each(fill, data.parts(count))
        return cls(data.labels, points)

    def ends(self) -> tuple[Floats, Floats]:
        return self.points.min(axis=1), self.points.max(axis=1)

    def leads(self, weights: Floats, softness: float = 0.0) -> tuple[Floats, Gradient]:
        flat = self.points.reshape(-1, weights.shape[1])
        own = self.labels, np.arange(len(self.labels))
        scores = np.zeros((len(weights), len(flat)), dtype=flat.dtype)
        np.matmul((weights[1:] - weights[0]).astype(flat.dtype), flat.T, out=scores[1:])
        leads = scores.reshape(len(weights), *self.points.shape[:2])
        leads -= leads[own]

        def gradient(slopes: Floats) -> Floats:
            slopes[own] -= slopes.sum(axis=0)
            others = slopes[1:].reshape(-1, len(flat)) @ flat
            return np.vstack([-others.sum(axis=0), others]).astype(np.float64)

        return leads, gradient

    def worst_points(self, rows: Ints, directions: Floats) -> Floats:
        furthest = np.einsum("rpi,ri->rp", self.points[rows], directions).argmax(axis=1)
        return np.asarray(self.points[rows, furthest], dtype=np.float64)


@dataclass(eq=False)
class ConvexSets(RowSets):
    """A box or a ball around each row. A rival's lead is its greatest: that at the centre plus a dual norm."""

    labels: Ints
    centres: Floats  # (rows, inputs)
    radii: Floats  # (rows, inputs)
    dual: float

    @classmethod
    def of(cls, data: TrainingSet, scaling: Scaling) -> Self:
        lower, upper = map(scaling.standard, data.boxes(slice(None)))
        dual = data.measure.dual if isinstance(data.measure, NormBall) else 1.0
        return cls(data.labels, (lower + upper) / 2, (upper - lower) / 2, dual)

    def ends(self) -> tuple[Floats, Floats]:
        return self.centres - self.radii, self.centres + self.radii

    def leads(self, weights: Floats, softness: float = 0.0) -> tuple[Floats, Gradient]:
        leads = np.empty((len(weights), len(self.labels), 1))
        groups = []
        for label in range(len(weights)):
            rows = np.flatnonzero(self.labels == label)
            directions = weights - weights[label]
            reach, reach_gradient = self._reach(self.radii[rows], directions, softness)
            leads[:, rows, 0] = directions @ self.centres[rows].T + reach
            leads[label, rows] = 0
            groups.append((rows, reach_gradient))

        def gradient(slopes: Floats) -> Floats:
            total = np.zeros_like(weights)
            for label, (rows, reach_gradient) in enumerate(groups):
                own = slopes[:, rows, 0]
                own[label] = 0
                change = own @ self.centres[rows] + reach_gradient(own)
                total += change
                total[label] -= change.sum(axis=0)
            return total

        return leads, gradient

    def _reach(self, radii: Floats, directions: Floats, softness: float) -> tuple[Floats, Gradient]:
        """The dual norm for each direction and row, with its gradient. A soft norm has an exponent up to 32."""
        lengths = np.hypot(directions, softness) + 1e-300
        sizes, signs = lengths - softness, directions / lengths
        if self.dual == 1:
            return sizes @ radii.T, lambda slopes: (slopes @ radii) * signs
        # The rows of a ball differ only in which values are missing, so its norm is a sum over a mask.
        moving, stretches = (radii > 0).astype(np.float64), sizes * radii.max(axis=0, initial=0)
        if not softness:
            return np.array([vector_norms(moving * each, self.dual) for each in stretches]), np.zeros_like
        exponent, largest = min(self.dual, 32), stretches.max(axis=1, keepdims=True) + 1e-300
        powers = (stretches / largest) ** exponent
        sums = powers @ moving.T + 1e-300
        reach = largest * sums ** (1 / exponent)
        return reach, lambda slopes: ((slopes * reach / sums) @ moving) * powers * signs / (sizes + 1e-300)

    def worst_points(self, rows: Ints, directions: Floats) -> Floats:
        radii = self.radii[rows]
        shape = np.ones_like(radii)
        if self.dual > 1:
            sizes = np.abs(directions) * radii
            if self.dual == np.inf:
                shape *= np.arange(sizes.shape[1]) == sizes.argmax(axis=1, keepdims=True)
            else:
                norms = np.maximum(vector_norms(sizes, self.dual), 1e-300)
                shape = (sizes / norms[:, None]) ** (self.dual - 1)
        return self.centres[rows] + np.sign(directions) * shape * radii
