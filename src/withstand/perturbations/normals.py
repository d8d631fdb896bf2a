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
from withstand.perturbations.base import Measure
from withstand.perturbations.derived import Derived
from withstand.perturbations.independent import Independent
from withstand.perturbations.reading_laws import SIZES
from withstand.perturbations.readings import Readings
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
def _independent(measure: Independent) -> Normals | None:
    return as_normals(Readings(measure, np.full((len(SIZES), measure.schema.width), -1), None))


@as_normals.register
def _readings(measure: Readings) -> Normals:
    """The noise takes the first numbers, and each bounded error or swap one more."""
    inner, mixing = measure.inner, measure.mixing
    bounded = np.flatnonzero(measure.sizing.given[:3].any(axis=0) | inner.swapped)

    def draws(rows: Floats, normals: Floats) -> Floats:
        below, above, relative, sigma = measure.sizes(rows)[:, :, None]
        noise = normals[:, :, : mixing.shape[1]].reshape(normals.shape[0] * normals.shape[1], -1) @ mixing.T
        points, share = noise.reshape(*normals.shape[:2], -1) * sigma, relative * np.abs(rows[:, None])
        steps = np.where(sigma > 0, 0, inner.rules.step)
        down, up = (_to_half_steps(reach + share, steps)[:, :, bounded] for reach in (below, above))
        quantiles = ndtr(normals[:, :, mixing.shape[1] :])
        points[:, :, bounded] += quantiles * (down + up) - down
        points += rows[:, None]
        for place in np.flatnonzero(inner.swapped[bounded]).tolist():
            _swap(inner, int(bounded[place]), points[:, :, bounded[place]], quantiles[:, :, place])
        flat = measure.project(np.repeat(rows, points.shape[1], axis=0), points.reshape(-1, points.shape[2]))
        return flat.reshape(points.shape)  # rounded to steps, and clipped

    return Normals(mixing.shape[1] + len(bounded), draws)


@as_normals.register
def _derived(measure: Derived) -> Normals | None:
    inner = as_normals(measure.inner)
    return inner and Normals(
        inner.size, lambda rows, normals: measure.completed(rows, inner.draws(rows, normals))
    )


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


def _to_half_steps(reach: Floats, steps: Floats) -> Floats:
    """Half a step beyond the last whole one, so that rounding gives each an equal part."""
    return np.where(
        steps > 0, (np.floor(reach / np.where(steps > 0, steps, 1) + ALLOWANCE) + 0.5) * steps, reach
    )


def _swap(measure: Independent, column: int, values: Floats, quantiles: Floats) -> None:
    """In place. A number that falls below the chance is uniform below it, and so picks the target too."""
    chance, before = measure.rules.swap_chance[column], values.copy()
    for value in np.unique(before[quantiles < chance]).tolist():
        if len(targets := np.array([to for origin, to in measure.swaps(column) if origin == value])):
            swapped = (before == value) & (quantiles < chance)
            values[swapped] = targets[(quantiles[swapped] / chance * len(targets)).astype(np.intp)]
