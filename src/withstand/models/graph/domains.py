"""Where a network's features lie, for each of some rows, and how low a weighted sum of them can go there.

Weights have a row for each question, and `owners` tell whose domain each is asked of. The rounding of a weighted sum
is the asker's to allow for, in proportion to the sizes in `span`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.models.cores.blocks import Matrix
from withstand.models.graph.operation import Span
from withstand.perturbations.ball import vector_norms
from withstand.rounding import ALLOWANCE

_TINY = 1e-300  # more than a square loses if it underflows


def dots(first: Floats, second: Floats) -> Floats:
    """The inner product of each row with its own in the other matrix."""
    return np.asarray(np.einsum("ij,ij->i", first, second))


@dataclass(eq=False)
class Domain:
    """A box."""

    span: Span

    @cached_property
    def middle(self) -> Floats:
        return np.ascontiguousarray(self.span.lower / 2 + self.span.upper / 2)

    @cached_property
    def radius(self) -> Floats:
        return np.ascontiguousarray(self.span.upper / 2 - self.span.lower / 2)

    def least(self, weights: Floats, owners: Ints) -> Floats:
        return dots(weights, self.middle[owners]) - dots(np.abs(weights), self.radius[owners])

    def lowest(self, weights: Floats, owners: Ints) -> Floats:
        """About the features at which the sum is least. They guide a search, and prove nothing."""
        return np.asarray(self.middle[owners] - np.copysign(self.radius[owners], weights))


@dataclass(eq=False)
class Image(Domain, ABC):
    """Within the box, features are `matrix` @ (a change of the columns) plus a point of a second box, the `rest`."""

    matrix: Matrix
    rest: Domain

    def least(self, weights: Floats, owners: Ints) -> Floats:
        fall = self.fall(weights @ self.matrix, owners) * (1 + ALLOWANCE)
        return np.fmax(super().least(weights, owners), self.rest.least(weights, owners) - fall)

    def lowest(self, weights: Floats, owners: Ints) -> Floats:
        own = self.rest.lowest(weights, owners) + self.change(weights @ self.matrix, owners) @ self.matrix.T
        corners = super().lowest(weights, owners)
        return np.where((dots(weights, own) > dots(weights, corners))[:, None], own, corners)

    @property
    def lengths(self) -> Floats | None:
        """If `fall` is the ℓ2 norm of the weights times some lengths, those: for each row and column."""
        return None

    def spans(self, weights: Matrix) -> Span:
        """What `least` gives for some weights and for their opposites, on every row. It needs `lengths`."""
        assert self.lengths is not None
        middle, on_columns = self.rest.middle @ weights.T, weights @ self.matrix
        squares = self.lengths**2 + _TINY
        falls = np.sqrt(squares @ (on_columns**2).T + _TINY * (squares.sum(axis=1, keepdims=True) + 1))
        return Span(middle, middle).widened(self.rest.radius @ abs(weights).T + falls * (1 + ALLOWANCE))

    @abstractmethod
    def fall(self, on_columns: Floats, owners: Ints) -> Floats:
        """How far a change can lower a weighted sum of the columns."""

    @abstractmethod
    def change(self, on_columns: Floats, owners: Ints) -> Floats:
        """The change that does so."""


@dataclass(eq=False)
class Ball(Image):
    """The change has ‖change/radii‖ ≤ 1."""

    radii: Floats  # for each row and column
    norm: float

    @property
    def lengths(self) -> Floats | None:
        return self.radii if self.norm == 2 else None

    @property
    def _dual(self) -> float:
        return np.inf if self.norm <= 1 else 1 / (1 - 1 / self.norm)

    def fall(self, on_columns: Floats, owners: Ints) -> Floats:
        return vector_norms(on_columns * self.radii[owners], self._dual)

    def change(self, on_columns: Floats, owners: Ints) -> Floats:
        """The case of equality in Hölder's inequality."""
        radii = self.radii[owners]
        shares = np.abs(on_columns) * radii / np.maximum(self.fall(on_columns, owners), 1e-300)[:, None]
        return np.asarray(-np.copysign(radii, on_columns) * np.minimum(shares, 1) ** (self._dual - 1))


@dataclass(eq=False)
class FewChanges(Image):
    """At most `count` columns change, each by any amount in its span of `changes`."""

    count: Floats  # a column, with an entry for each row
    changes: Span

    def fall(self, on_columns: Floats, owners: Ints) -> Floats:
        return -dots(on_columns, self.change(on_columns, owners))

    def change(self, on_columns: Floats, owners: Ints) -> Floats:
        worst = np.where(on_columns > 0, self.changes.lower[owners], self.changes.upper[owners])
        ranks = (on_columns * worst).argsort(axis=1).argsort(axis=1)
        return np.where(ranks < self.count[owners], worst, 0.0)
