"""The grids that finite covers are made of: over a box or a ball, or over the parameters of a map."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.errors import InputError
from withstand.perturbations.ball import NormBall, vector_norms
from withstand.perturbations.base import Measure, Region

MAX_GRID = 100_000


@dataclass(eq=False)
class FixedWarp:
    """A `Warp`'s function at one value of its parameters."""

    function: Callable[[Any, Any], Any]
    parameters: Floats

    def __call__(self, X: Any) -> Any:
        return self.function(X, np.tile(self.parameters, (len(X), 1)))


def growth_and_spacing(spacing: float | None, gamma: float | None) -> tuple[float, float]:
    """The factor by which a cover's set is grown, and the spacing as a share of the grown radius."""
    if (spacing is None) == (gamma is None):
        raise InputError("a cover needs either a spacing or a gamma")
    growth = 1.0
    if gamma is not None:
        growth = 1 + _positive("gamma", gamma)
        spacing = gamma / 2 / growth
    return growth, _positive("spacing", spacing)


def fixed_warps(function: Callable[[Any, Any], Any], parameters: Region, spacing: float) -> list[FixedWarp]:
    """The function at each point of a grid over its parameters."""
    origin = np.zeros((1, parameters.schema.width))
    return [FixedWarp(function, moved(parameters, origin, each)[0]) for each in offsets(parameters, spacing)]


def moved(region: Measure, rows: Floats, offset: Floats) -> Floats:
    """Each row with each column moved by a share of its radius, from −1 to 1."""
    if isinstance(region, NormBall):
        return region.project(rows, rows + offset * region.radii)
    assert isinstance(region, Region)
    return region.scaled(np.abs(offset)).furthest(rows, np.broadcast_to(offset, rows.shape))


def offsets(region: Measure, spacing: float) -> Floats:
    """The cover's centres as shares of the radii, with a column for each of the region's."""
    if not (isinstance(region, Region) and region.bounded):
        raise InputError("Gaussian noise is unbounded, so it has no finite cover")
    dimension = int(np.count_nonzero(region.moving))
    if dimension == 0 or spacing >= 1:
        return np.zeros((1, region.schema.width))
    if isinstance(region, NormBall):
        centres = _ball_centres(dimension, region.norm, spacing)
    else:
        centres = _cell_centres(dimension, spacing)[0]
    shares = np.zeros((len(centres), region.schema.width))
    shares[:, region.moving] = centres
    return shares


def _positive(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"a cover's {name} must be a number above 0, not {value!r}")
    return float(value)


def _cell_centres(dimension: int, half_width: float) -> tuple[Floats, float]:
    """The centres of equal cells that fill [−1, 1]^dimension, and their half-width, at most the given one."""
    count = math.ceil(min(1 / half_width, MAX_GRID + 1) - 1e-9)
    if count**dimension > MAX_GRID:
        raise InputError(
            f"the cover needs a grid of {count:,}^{dimension} points, and the limit is {MAX_GRID:,}: "
            "raise gamma or the spacing, or move fewer columns"
        )
    cells = np.indices((count,) * dimension).reshape(dimension, -1).T
    return (2 * cells + 1) / count - 1, 1 / count


def _ball_centres(dimension: int, norm: float, spacing: float) -> Floats:
    """The centres of the cells that meet the unit ball, pulled inside it.

    Pulling a centre in brings it no further from any point of a Euclidean ball, and at most doubles the
    distance in another norm.
    """
    half_diagonal = spacing if norm == 2 else spacing / 2
    centres, half_width = _cell_centres(dimension, half_diagonal / dimension ** (1 / norm))
    centres = centres[vector_norms(np.maximum(np.abs(centres) - half_width, 0), norm) <= 1]
    return np.unique(centres / np.maximum(vector_norms(centres, norm), 1)[:, None], axis=0)
