"""A map with random parameters: a rotation, a shift, a drift in gain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats, Keys
from withstand.errors import InputError
from withstand.perturbations.ball import Ball
from withstand.perturbations.base import Measure, Perturbation, Region
from withstand.perturbations.box import Box, Gaussian
from withstand.perturbations.finite import call_map
from withstand.schema import Schema


@dataclass(repr=False, eq=False)
class Warp(Perturbation):
    """`function(X, θ)`, where θ is a draw of `over` around zero.

    `over` is a `Box`, `Ball` or `Gaussian` with a size for each parameter, or one number for one parameter.
    The function gets a batch in the form of `X`, and θ with shape (rows, parameters).

    >>> drift = Warp(lambda X, theta: X * (1 + theta), over=Box(0.02))
    >>> drift.sample(np.ones((3, 2))).shape
    (3, 2)
    """

    function: Callable[[Any, Any], Any]
    over: Perturbation

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Warp takes a function of (X, θ), not {self.function!r}")
        if not isinstance(self.over, Box | Ball | Gaussian):
            raise InputError(f"a Warp draws its parameters from a Box, Ball or Gaussian, not {self.over!r}")

    def scaled(self, factor: float) -> "Warp":
        return Warp(self.function, self.over.scaled(factor))

    def _parameters(self) -> Region:
        sizes = self.over.get_params()
        parameters = self.over._measure(Schema((np.size(sizes.get("radius", sizes.get("sigma"))),)))
        assert isinstance(parameters, Region)
        return parameters

    def _measure(self, schema: Schema) -> "Warped":
        return Warped(schema, self.function, self._parameters())


@dataclass(eq=False)
class Warped(Measure):
    """The image of a measure on parameters."""

    schema: Schema
    function: Callable[[Any, Any], Any]
    parameters: Region

    def __post_init__(self) -> None:
        self.bounded = self.parameters.bounded

    def origins(self, count: int) -> Floats:
        """The parameters' centre, for each of `count` rows."""
        return np.zeros((count, self.parameters.schema.width))

    def apply(self, rows: Floats, parameters: Floats) -> Floats:
        """Each row under its own parameters."""
        return call_map(self.function, self.schema, rows, parameters.copy())

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        parameters = self.parameters.draw(self.origins(len(rows)), keys, start, count)
        changed = self.apply(np.repeat(rows, count, axis=0), parameters.reshape(len(rows) * count, -1))
        return changed.reshape(len(rows), count, -1)

    def scaled(self, factor: float | Floats) -> "Warped":
        if np.ndim(factor):
            raise InputError("a Warp has no radius for each column")
        return Warped(self.schema, self.function, self.parameters.scaled(factor))
