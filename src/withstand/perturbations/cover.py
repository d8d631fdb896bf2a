"""Finite covers: a grid of maps that comes close to every member of a set."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.errors import InputError
from withstand.perturbations.ball import Ball, NormBall, vector_norms
from withstand.perturbations.base import Measure, Perturbation, Region, bind
from withstand.perturbations.box import Box
from withstand.perturbations.finite import Finite
from withstand.perturbations.warp import Warp

MAX_GRID = 100_000


def cover(
    perturbation: Perturbation, X: Any = None, *, spacing: float | None = None, gamma: float | None = None
) -> Finite:
    """A finite family inside a `Box`, `Ball` or `Warp` that has a map close to each of its members.

    With `spacing`, close means within that share of the radius, in the set's own norm; for a `Warp`, in the
    space of its parameters. With `gamma`, it is the cover of tolerant RERM: the set is grown by 1 + γ, and
    close means within γ/2 of the first radius. A halfspace that is right on that cover is right on the whole
    first set. A `Box` or `Ball` needs some rows `X`, to tell which columns move.

    >>> len(cover(Box(0.1), np.zeros((1, 2)), gamma=1.0).functions)
    16
    """
    if not isinstance(perturbation, Box | Ball | Warp):
        raise InputError(f"only a Box, Ball or Warp has a cover, not {perturbation!r}")
    if (spacing is None) == (gamma is None):
        raise InputError("a cover needs either a spacing or a gamma")
    if gamma is not None:
        growth = 1 + _positive("gamma", gamma)
        return cover(perturbation.scaled(growth), X, spacing=gamma / 2 / growth)
    share = _positive("spacing", spacing)
    if isinstance(perturbation, Warp):
        region = perturbation._parameters()
        origin = np.zeros((1, region.schema.width))
        grid = [_moved(region, origin, offset)[0] for offset in _offsets(region, share)]
        return Finite([FixedWarp(perturbation.function, parameters) for parameters in grid])
    if X is None:
        raise InputError("the cover of a Box or Ball needs some rows X, to tell which columns move")
    return Finite([Shift(perturbation, offset) for offset in _offsets(bind(perturbation, X)[0], share)])


@dataclass(eq=False)
class Shift:
    """Moves each column by a share of its radius, from −1 to 1."""

    perturbation: Perturbation
    offset: Floats

    def __call__(self, X: Any) -> Any:
        measure, rows = bind(self.perturbation, X)
        assert isinstance(measure, Region)
        return measure.schema.decode(measure.rounded_inwards(rows, _moved(measure, rows, self.offset)))


@dataclass(eq=False)
class FixedWarp:
    """A `Warp`'s function at one value of its parameters."""

    function: Callable[[Any, Any], Any]
    parameters: Floats

    def __call__(self, X: Any) -> Any:
        return self.function(X, np.tile(self.parameters, (len(X), 1)))


def _positive(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"a cover's {name} must be a number above 0, not {value!r}")
    return float(value)


def _moved(region: Measure, rows: Floats, offset: Floats) -> Floats:
    if isinstance(region, NormBall):
        return region.project(rows, rows + offset * region.radii)
    assert isinstance(region, Region)
    return region.scaled(np.abs(offset)).furthest(rows, np.broadcast_to(offset, rows.shape))


def _offsets(region: Measure, spacing: float) -> Floats:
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
    offsets = np.zeros((len(centres), region.schema.width))
    offsets[:, region.moving] = centres
    return offsets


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
