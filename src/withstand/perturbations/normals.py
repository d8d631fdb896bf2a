"""A measure's draws as a function of independent standard normal numbers.

A small change in the numbers is then a small change in the draw, which a Markov chain needs and a hashed key lacks.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv, log_ndtr, ndtr

from withstand.arrays import Floats
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.independent import Independent
from withstand.perturbations.warp import Warped
from withstand.rounding import ALLOWANCE


class Normals(NamedTuple):
    size: int  # for one draw
    draws: Callable[
        [Floats, Floats], Floats
    ]  # from (rows, columns) and (rows, draws, size), as `Measure.draw` gives


@singledispatch
def as_normals(measure: Measure) -> Normals | None:
    """None for a measure that is not registered here."""
    return None


@as_normals.register
def _independent(measure: Independent) -> Normals:
    rules, moving = measure.rules, np.flatnonzero(measure.moving)

    def draws(rows: Floats, normals: Floats) -> Floats:
        points = np.repeat(rows[:, None], normals.shape[1], axis=1)
        for column, numbers in zip(moving.tolist(), np.moveaxis(normals, 2, 0), strict=True):
            if rules.sigma[column]:
                points[:, :, column] += rules.sigma[column] * numbers
            else:
                points[:, :, column] = _bounded_column(measure, column, rows[:, column], ndtr(numbers))
        return _members(measure, rows, points)

    return Normals(len(moving), draws)


@as_normals.register
def _ball(measure: NormBall) -> Normals:
    """As its own draws are made, with each variate taken from its quantile."""
    moving, norm = measure.moving, measure.norm

    def draws(rows: Floats, normals: Floats) -> Floats:
        own = normals[:, :, :-1]
        powers = own**2 / 2 if norm == 2 else gammainccinv(1 / norm, 2 * ndtr(-np.abs(own)))
        total = powers.sum(axis=2, keepdims=True) - log_ndtr(normals[:, :, -1:])
        points = np.repeat(rows[:, None], normals.shape[1], axis=1)
        points[:, :, moving] += np.sign(own) * (powers / total) ** (1 / norm) * measure.radii[moving]
        return points

    return Normals(int(moving.sum()) + 1, draws)


@as_normals.register
def _warped(measure: Warped) -> Normals | None:
    if (inner := as_normals(measure.parameters)) is None:
        return None

    def draws(rows: Floats, normals: Floats) -> Floats:
        parameters = inner.draws(measure.origins(len(rows)), normals)
        points = measure.apply(np.repeat(rows, normals.shape[1], axis=0), np.concatenate(parameters))
        return points.reshape(*normals.shape[:2], -1)

    return Normals(inner.size, draws)


def _bounded_column(measure: Independent, column: int, values: Floats, quantiles: Floats) -> Floats:
    """The draws of a column that has no Gaussian noise, before they are clipped."""
    rules, step = measure.rules, measure.rules.step[column]
    if measure.swapped[column]:
        points, chance = np.repeat(values[:, None], quantiles.shape[1], axis=1), rules.swap_chance[column]
        for value in np.unique(values).tolist():
            if len(targets := np.array([to for origin, to in measure.swaps(column) if origin == value])):
                swapped = (values == value)[:, None] & (quantiles < chance)
                points[swapped] = targets[(quantiles[swapped] / chance * len(targets)).astype(np.intp)]
        return points
    share = rules.relative[column] * np.abs(values[:, None])
    down, up = rules.below[column] + share, rules.above[column] + share
    if step:  # each whole step gets an equal part, once it is rounded to
        down, up = ((np.floor(reach / step + ALLOWANCE) + 0.5) * step for reach in (down, up))
    return np.asarray(values[:, None] + quantiles * (down + up) - down)


def _members(measure: Region, rows: Floats, points: Floats) -> Floats:
    """Rounded to steps, and clipped."""
    flat = measure.project(np.repeat(rows, points.shape[1], axis=0), points.reshape(-1, points.shape[2]))
    return flat.reshape(points.shape)
