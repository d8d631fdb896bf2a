"""Balls in a metric space of the user's own."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from withstand.arrays import Bools, Floats, Keys
from withstand.data.schema import Schema
from withstand.errors import InputError
from withstand.parameters import same
from withstand.perturbations.base import Measure, Perturbation, changed, check_size
from withstand.perturbations.finite import call_map

_LONGEST_BLOCK = 4096


@dataclass(repr=False, eq=False)
class MetricBall(Perturbation):
    """The closed ball of some metric, with a measure on the space. Subclass it and write two methods.

    Certificates rest on the triangle inequality, and on both methods being about the same measure.

    Parameters
    ----------
    radius : float
        In the units of the metric.

    Examples
    --------
    >>> import numpy as np
    >>> import withstand as ws
    >>> class Arc(ws.MetricBall):  # angles on a circle
    ...     def sample_ball(self, X, radius, rng):
    ...         return (X + min(radius, np.pi) * rng.uniform(-1, 1, X.shape)) % (2 * np.pi)
    ...     def log_volume_ratio(self, outer, inner):
    ...         return np.log(min(outer, np.pi) / min(inner, np.pi))
    >>> Arc(0.1).sample([[0.0]]).shape
    (1, 1)
    """

    radius: float

    def __post_init__(self) -> None:
        check_radius(self.radius)

    @abstractmethod
    def sample_ball(self, X: Any, radius: float, rng: np.random.Generator) -> Any:
        """For each row, an independent draw of the measure on its ball.

        Parameters
        ----------
        X : array or DataFrame
            The centres.
        radius : float
            That of the balls, which need not be this object's own.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        array or DataFrame
            In the form of `X`.
        """

    @abstractmethod
    def log_volume_ratio(self, outer: float, inner: float) -> float:
        """How much more a large ball can weigh than a small one inside it.

        Parameters
        ----------
        outer, inner : float
            The two radii.

        Returns
        -------
        float
            An upper bound on ln(μ(A)/μ(B)), for every ball A of radius `outer` and B of `inner` inside it.
        """

    def scaled(self, factor: float) -> Self:
        check_size("the scale", factor)
        ball = copy.copy(self)
        ball.radius = self.radius * factor
        return ball

    def _measure(self, schema: Schema) -> "Balls":
        return _UserBalls(schema, float(self.radius), self)


def check_radius(radius: Any) -> None:
    """Refuse a radius that is not one finite number of at least 0."""
    if not isinstance(radius, Real):
        raise InputError(f"the radius must be one number, not {radius!r}")
    check_size("radius", float(radius))


@dataclass(eq=False)
class Balls(Measure):
    """One measure on a metric space, confined to the ball around each row."""

    schema: Schema
    radius: float

    @abstractmethod
    def log_ratio(self, inner: Self) -> float:
        """The most that one of these balls outweighs one of the `inner` balls inside it, as a logarithm."""

    @abstractmethod
    def shares_space(self, other: Measure) -> bool:
        """Whether `other` differs in its radius at most."""

    def contains(self, rows: Floats, points: Floats) -> Bools:
        """A ball holds its centre."""
        return np.asarray(~changed(rows, points).any(axis=1))

    def widened(self, other: Self) -> Self:
        """Balls that hold one of these around each member of the other's."""
        return replace(self, radius=self.radius + other.radius)

    def scaled(self, factor: float | Floats) -> Self:
        if np.ndim(factor):
            raise InputError("a metric ball has no radius for each column")
        return replace(self, radius=self.radius * float(factor))


@dataclass(eq=False)
class _UserBalls(Balls):
    space: MetricBall

    def __post_init__(self) -> None:
        self.name = " ".join(repr(self.space).split())

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        out = np.empty((len(rows), count, rows.shape[1]))
        for first, end in _blocks(start, start + count):
            low, high = max(first, start), min(end, start + count)
            for index, key in enumerate(keys.tolist()):
                copies, rng = np.tile(rows[index], (end - first, 1)), np.random.default_rng([key, first])
                block = call_map(self.space.sample_ball, self.schema, copies, self.radius, rng).rows
                out[index, low - start : high - start] = block[low - first : high - first]
        return out

    def log_ratio(self, inner: Self) -> float:
        if inner.radius == 0:
            return math.inf
        ratio = self.space.log_volume_ratio(self.radius, inner.radius)
        if not (isinstance(ratio, Real) and float(ratio) >= 0):
            raise InputError(f"log_volume_ratio must return a number of at least 0, not {ratio!r}")
        return float(ratio)

    def shares_space(self, other: Measure) -> bool:
        """All that the two objects hold counts, since a metric may keep a setting that it was not made with."""
        if not (isinstance(other, _UserBalls) and type(other.space) is type(self.space)):
            return False
        return same(vars(self.space.scaled(0)), vars(other.space.scaled(0)))


def _blocks(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The spans, fixed for good, that meet `start` to `stop`. Each takes one call of the user's sampler."""
    first = start - start % _LONGEST_BLOCK
    while first < stop:
        end = 1 if first == 0 else max(32, first + min(first, _LONGEST_BLOCK))
        if end > start:
            yield first, end
        first = end
