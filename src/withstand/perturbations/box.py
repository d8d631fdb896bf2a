"""The two plain perturbations with independent columns: a uniform box and Gaussian noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.data.schema import Schema
from withstand.errors import InputError
from withstand.perturbations.base import PerColumn, Perturbation, check_size, per_column, times
from withstand.perturbations.independent import Independent


@dataclass(repr=False, eq=False)
class Box(Perturbation):
    """Each value is off by up to `radius + relative·|x|`, uniformly and independently. The box is closed.

    `radius` and `relative` are each a number, an array or {column: number}. A number goes to every numeric
    column, and a column that a mapping leaves out is exact. `bounds` clips after drawing: it is
    `(lower, upper)`, with each side in one of those forms or None, or {column: (lower, upper)}.

    >>> Box(0.5, bounds=(0, None)).scaled(2)
    Box(bounds=(0, None), radius=1.0)
    """

    radius: PerColumn = 0
    relative: PerColumn = 0
    bounds: Any = None

    def __post_init__(self) -> None:
        check_size("radius", self.radius)
        check_size("relative", self.relative)
        lower, upper = self._sides()
        if np.isscalar(lower) and np.isscalar(upper) and not np.less_equal(lower, upper):
            raise InputError(f"the lower bound is above the upper bound in {self.bounds!r}")

    def scaled(self, factor: float) -> "Box":
        return Box(times(self.radius, factor), times(self.relative, factor), self.bounds)

    def _measure(self, schema: Schema) -> Independent:
        radius = per_column("radius", self.radius, schema)
        lower, upper = self._sides()
        return Independent.of(
            schema,
            below=radius,
            above=radius,
            relative=per_column("relative radius", self.relative, schema),
            minimum=_bound(lower, schema, -np.inf),
            maximum=_bound(upper, schema, np.inf),
        )

    def _sides(self) -> tuple[PerColumn, PerColumn]:
        try:
            if isinstance(self.bounds, Mapping):
                pairs = self.bounds.items()
                return {name: low for name, (low, _) in pairs}, {name: high for name, (_, high) in pairs}
            lower, upper = (None, None) if self.bounds is None else self.bounds
        except (TypeError, ValueError):
            raise InputError(
                f"bounds must be (lower, upper) or {{column: (lower, upper)}}, not {self.bounds!r}"
            ) from None
        return lower, upper


@dataclass(repr=False, eq=False)
class Gaussian(Perturbation):
    """Independent normal noise. It is unbounded, so it has no worst case.

    `sigma` is a number, an array or {column: number}, as the radius of a `Box` is.
    """

    sigma: PerColumn

    def __post_init__(self) -> None:
        check_size("sigma", self.sigma)

    def scaled(self, factor: float) -> "Gaussian":
        return Gaussian(times(self.sigma, factor))

    def _measure(self, schema: Schema) -> Independent:
        return Independent.of(schema, sigma=per_column("sigma", self.sigma, schema))


def _bound(side: PerColumn, schema: Schema, unbounded: float) -> Floats:
    if isinstance(side, Mapping):
        side = {column: value for column, value in side.items() if value is not None}
    return per_column("bound", unbounded if side is None else side, schema, unbounded)
