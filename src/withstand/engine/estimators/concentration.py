"""How closely a weighted sum of noisy columns keeps to its mean.

Noise has a `spread` s along some weights if its sum's moment generating function is at most that of a Gaussian with
deviation s. By Chernoff's bound the sum then falls k·s below its mean with a chance of at most exp(−k²/2).

| column | spread |
|---|---|
| uniform | its standard deviation |
| uniform and clipped | that of `_clipped_spreads`, or half its range (Hoeffding) |
| Gaussian, clipped or not | the deviation before clipping, which brings no two draws further apart |
| in an ℓ2 ball of d columns | radius/√(d + 2) |
| any other | none: it is `loose`, and taken to be wherever it does most harm |
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from withstand.arrays import Floats, Ints
from withstand.models.graph.domains import Image
from withstand.perturbations.ball import NormBall, vector_norms
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent
from withstand.perturbations.readings import Readings

_SHARES = 32
_ROUNDING = 2.0**-46  # of a mean or a draw, as a share of the numbers that make it


class Noise(NamedTuple):
    """Each column is its mean, give or take `loose`, plus a part of its own and a part of some correlated noise."""

    means: Floats
    loose: Floats
    spreads: Floats
    sigmas: Floats
    mixing: Any  # as in `Readings`, or None if nothing is correlated


def concentrates(measure: Measure) -> bool:
    return isinstance(measure, Independent | Readings) or (
        isinstance(measure, NormBall) and measure.norm == 2
    )


@np.errstate(all="ignore")
def noise_of(measure: Measure, rows: Floats) -> Noise:
    """For draws that stay within their enclosures. A missing value counts as 0."""
    assert isinstance(measure, Independent | Readings | NormBall)
    (lower, upper), values = np.nan_to_num(measure.hull(rows)), np.nan_to_num(rows)
    widths, zeros = upper - lower, np.zeros(rows.shape)
    rounding = _ROUNDING * (np.abs(values) + np.abs(lower) + np.abs(upper))
    if isinstance(measure, NormBall):
        spreads = measure.radii * ~np.isnan(rows) / np.sqrt(measure.moving.sum() + 2)
        return Noise(values, rounding, spreads, zeros, None)
    is_linked = np.zeros(rows.shape[1], dtype=bool)
    if isinstance(measure, Readings):
        product, (below, above, relative, sigmas) = measure.inner, measure.sizes(rows)
        is_linked[measure.correlations.columns if measure.correlations else []] = True
    else:
        product, (below, above, relative, sigmas) = measure, measure.rules[:4]
    down, up = below + relative * np.abs(values), above + relative * np.abs(values)
    moves = product.continuous & (widths > 0)
    is_plain = moves & (lower > product.rules.minimum) & (upper < product.rules.maximum)
    is_uniform = moves & ~is_plain & (sigmas == 0)
    is_normal = moves & ~is_plain & (down + up == 0) & ~is_linked
    kinds = [is_plain, is_uniform, is_normal]
    means = [
        values + (up - down) / 2,
        lower + widths * (values + up - upper + widths / 2) / (down + up),
        zeros,
    ]
    if is_normal.any():
        means[2] = lower + sigmas * (_ramp((values - lower) / sigmas) - _ramp((values - upper) / sigmas))
    own = np.hypot((down + up) / np.sqrt(12), sigmas * ~is_linked)
    share = np.nan_to_num(np.maximum(lower - (values - down), values + up - upper) / (down + up)).clip(0, 1)
    clipped = (down + up) * _clipped_spreads()[np.minimum(share * _SHARES, _SHARES - 1).astype(np.intp)]
    return Noise(
        np.select(kinds, means, lower + widths / 2),
        widths / 2 * ~np.any(kinds, axis=0) + rounding + _ROUNDING * sigmas,
        np.select(kinds, [own, np.minimum(widths / 2, clipped), sigmas + zeros]),
        sigmas * is_plain * is_linked,
        measure.mixing if isinstance(measure, Readings) and is_linked.any() else None,
    )


@cache
def _clipped_spreads() -> Floats:
    """Of a uniform number on a range of 1, of which 0, 1, 2 and so on of `_SHARES` equal parts are clipped at one end.

    Clipping more, at either end, only lowers a centred moment generating function, whose logarithm is K. The spread
    squared is the greatest 2K(t)/t². K is convex, so that exceeds its value at the next t of a grid by the grid's
    ratio at most. Below the grid, K″ is at most the variance times exp(t·width), and above it, K is at most t·width.
    """
    widths = 1 - np.arange(_SHARES)[:, None] / _SHARES
    grid = np.geomspace(0.02, 500, 1024)
    tilts = np.r_[-grid, grid] / widths
    cumulants = np.log(1 - widths + np.expm1(tilts * widths) / tilts) - tilts * widths**2 / 2
    within = (2 * cumulants / tilts**2).max(axis=1, keepdims=True) * grid[1] / grid[0]
    below = (widths**3 / 3 - widths**4 / 4) * np.exp(grid[0])
    return np.sqrt(np.max([within, below, 2 * widths**2 / grid[-1]], axis=0)[:, 0] * (1 + 1e-6))


def _ramp(shifts: Floats) -> Floats:
    """The mean of max(0, shift + a standard normal number)."""
    return np.asarray(shifts * ndtr(shifts) + np.exp(-(shifts**2) / 2) / np.sqrt(2 * np.pi))


def spread_along(noise: Noise, on_columns: Floats, owners: Ints) -> Floats:
    spread = vector_norms(on_columns * noise.spreads[owners], 2)
    if noise.mixing is None:
        return spread
    return np.hypot(spread, vector_norms((on_columns * noise.sigmas[owners]) @ noise.mixing, 2))


@dataclass(eq=False)
class Likely(Image):
    """No set, but a promise on draws: each answer of `least` is wrong with a chance of at most exp(−reach²/2)."""

    noise: Noise
    reach: float

    @property
    def lengths(self) -> Floats | None:
        return self.reach * self.noise.spreads if self.noise.mixing is None else None

    def fall(self, on_columns: Floats, owners: Ints) -> Floats:
        return self.reach * spread_along(self.noise, on_columns, owners)

    def change(self, on_columns: Floats, owners: Ints) -> Floats:
        spreads, sigmas, mixing = self.noise[2:]
        change = on_columns * spreads[owners] ** 2
        if mixing is not None:
            change += (on_columns * sigmas[owners]) @ mixing @ mixing.T * sigmas[owners]
        spread = np.maximum(spread_along(self.noise, on_columns, owners), 1e-300)
        return np.asarray(-self.reach * change / spread[:, None])
