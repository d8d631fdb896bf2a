"""The two plain perturbations: a uniform box and Gaussian noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats
from withstand.data.schema import Schema
from withstand.errors import InputError
from withstand.perturbations.base import (
    PerColumn,
    Perturbation,
    Region,
    check_size,
    per_column,
    positions_of,
    times,
)
from withstand.perturbations.correlations import Correlations, check_possible, split_covariance
from withstand.perturbations.independent import Independent
from withstand.perturbations.readings import Readings
from withstand.perturbations.row_sizes import carried_columns, measure_of


@dataclass(repr=False, eq=False)
class Box(Perturbation):
    """Each value is off by up to ``radius + relative * abs(x)``, uniformly and independently. The box is closed.

    Parameters
    ----------
    radius : number, array or {column: number}, default 0
        In the units of the data. A number goes to every numeric column, and a column that a mapping leaves out gets
        0. To examine a model, it may also be a table with a row for each row of the data.
    relative : number, array or {column: number}, default 0
        A share of each value's size, such as 0.02 for 2%, in the same forms.
    bounds : (lower, upper) or {column: (lower, upper)}, optional
        Clips after drawing. Each side of a pair is a number, an array, {column: number} or None.

    Examples
    --------
    >>> import withstand as ws
    >>> ws.Box(0.5, bounds=(0, None)).scaled(2)
    Box(bounds=(0, None), radius=1.0)
    >>> seen = ws.Box(relative=0.02).sample([[100.0]])
    >>> bool(98 <= seen[0, 0] <= 102)
    True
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

    def _carried(self, schema: Schema, count: int) -> dict[str, Floats]:
        return carried_columns({"radius": self.radius, "relative": self.relative}, schema, count)

    def _measure(self, schema: Schema) -> Region:
        lower, upper = self._sides()
        return measure_of(
            schema,
            {"radius": self.radius, "relative": self.relative},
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
    """Normal noise. It is unbounded, so it has no worst case.

    Parameters
    ----------
    sigma : number, array or {column: number}, optional
        The standard deviations of independent noise, given as the radius of a `Box` is.
    cov : array or DataFrame, optional
        In place of `sigma`, the covariance matrix of correlated noise, which may be singular. A frame goes by its
        columns' names, and a column that it leaves out is exact.

    Examples
    --------
    >>> import withstand as ws
    >>> same_in_both = ws.Gaussian(cov=[[1.0, 1.0], [1.0, 1.0]])
    >>> first, second = same_in_both.sample([[0.0, 0.0]])[0]
    >>> bool(first == second != 0)
    True
    """

    sigma: PerColumn = None
    cov: Any = None

    def __post_init__(self) -> None:
        if (self.sigma is None) == (self.cov is None):
            raise InputError("Gaussian takes either sigma or cov")
        if self.cov is None:
            check_size("sigma", self.sigma)
        else:
            correlations = split_covariance(self._matrix())[1]
            check_possible("cov", correlations, getattr(self.cov, "columns", range(len(correlations))))

    def scaled(self, factor: float) -> "Gaussian":
        if self.cov is None:
            return Gaussian(times(self.sigma, factor))
        check_size("the scale", factor)
        cov = self.cov if hasattr(self.cov, "columns") else np.asarray(self.cov)
        return Gaussian(cov=cov * float(factor) ** 2)

    def _matrix(self) -> Any:
        """`cov`, with its rows in the order of its columns if they have the same names."""
        cov = self.cov
        if not isinstance(cov, pd.DataFrame) or cov.shape[0] != cov.shape[1]:
            return cov
        if cov.columns.is_unique and set(cov.index) == set(cov.columns):
            return cov.loc[cov.columns]
        if cov.columns.is_unique and cov.index.equals(pd.RangeIndex(len(cov))):
            return cov
        raise InputError("the rows and the columns of cov must have the same names, each once")

    def _carried(self, schema: Schema, count: int) -> dict[str, Floats]:
        return carried_columns({"sigma": self.sigma}, schema, count)

    def _measure(self, schema: Schema) -> Region:
        if self.cov is None:
            return measure_of(schema, {"sigma": self.sigma})
        (given, correlations), sigmas = split_covariance(self._matrix()), np.zeros(schema.width)
        positions = positions_of("cov", getattr(self.cov, "columns", len(given)), schema)
        sigmas[positions] = given
        plain = Independent.of(schema, sigma=per_column("variance", sigmas, schema))
        return Readings.of(plain, correlations=Correlations.of(positions, correlations))


def _bound(side: PerColumn, schema: Schema, unbounded: float) -> Floats:
    if isinstance(side, Mapping):
        side = {column: value for column, value in side.items() if value is not None}
    return per_column("bound", unbounded if side is None else side, schema, unbounded)
