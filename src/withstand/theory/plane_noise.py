"""Symmetric noise in the plane, as a halfspace sees it. Lengths are in units of each column's radius or σ.

A row whose signed score is s errs where w·ξ > s, so its error mass is a function of s and the direction w.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from withstand.arrays import Floats
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent
from withstand.theory.spreads import is_even


class PlaneNoise(ABC):
    """Directions are numbered from 0 to 8, one unit for each eighth of a turn."""

    reach: float  # the score beyond which the mass is 0, in any of those directions
    density: float  # the steepest that the mass falls with the score
    own_speed = 0.0  # how fast a turn of the direction moves the scores of the noise itself
    turning = math.pi / 4  # the angle for one unit, or 0 if the directions run along straight lines

    def normals(self, directions: Floats) -> Floats:
        return np.stack([np.cos(directions * self.turning), np.sin(directions * self.turning)], axis=-1)

    @abstractmethod
    def quantile(self, normals: Floats, rho: float) -> Floats:
        """The score at which the mass is ρ ≤ 1/2, for normals of any length. It is convex in them."""

    @abstractmethod
    def mass(self, scores: Floats, directions: Floats) -> Floats: ...

    @abstractmethod
    def curvature(self, low: Floats, high: Floats, directions: Floats, spread: float) -> Floats:
        """The most that the mass's second derivative is, between two scores and within `spread` of a direction."""


class Square(PlaneNoise):
    """Normals run along the square's edge, so a score's noise is ξ₁ + t·ξ₂ for a tilt t between 0 and 1."""

    reach, density, own_speed, turning = 2.0, 0.5, 1.0, 0.0

    def normals(self, directions: Floats) -> Floats:
        first, second = np.abs(directions % 8 - 4) - 2, np.abs((directions - 2) % 8 - 4) - 2
        return np.asarray(np.clip(np.stack([first, second], axis=-1), -1, 1))

    def quantile(self, normals: Floats, rho: float) -> Floats:
        first, second = np.abs(normals[..., 0]), np.abs(normals[..., 1])
        long, short = np.maximum(first, second), np.minimum(first, second)
        in_corner = long + short - np.sqrt(8 * rho * long * short)
        return np.where(short >= 2 * rho * long, in_corner, long * (1 - 2 * rho))

    def mass(self, scores: Floats, directions: Floats) -> Floats:
        tilt, size = _tilt(directions), np.abs(scores)
        corner = np.maximum(1 + tilt - size, 0) ** 2 / np.maximum(8 * tilt, 1e-300)
        beyond = np.where(size > 1 - tilt, corner, (1 - size) / 2)
        return np.where(scores >= 0, beyond, 1 - beyond)

    def curvature(self, low: Floats, high: Floats, directions: Floats, spread: float) -> Floats:
        least, most = _tilt(directions) - spread, _tilt(directions) + spread
        return np.where((low <= 1 + most) & (high >= 1 - most), 1 / np.maximum(4 * least, 1e-100), 0.0)


def _tilt(directions: Floats) -> Floats:
    return np.asarray(1 - np.abs(directions % 2 - 1))


class Disc(PlaneNoise):
    reach, density = 1.0, 2 / math.pi

    def quantile(self, normals: Floats, rho: float) -> Floats:
        return np.asarray((1 - 2 * betaincinv(1.5, 1.5, rho)) * np.hypot(normals[..., 0], normals[..., 1]))

    def mass(self, scores: Floats, directions: Floats) -> Floats:
        cuts = np.clip(scores, -1, 1)
        return np.asarray((np.arccos(cuts) - cuts * np.sqrt(1 - cuts**2)) / math.pi)

    def curvature(self, low: Floats, high: Floats, directions: Floats, spread: float) -> Floats:
        cuts = np.clip(high, 0, 1)
        return np.asarray(self.density * cuts / np.maximum(np.sqrt(1 - cuts**2), 1e-100))


class Normal(PlaneNoise):
    reach, density = 9.0, 1 / math.sqrt(2 * math.pi)

    def quantile(self, normals: Floats, rho: float) -> Floats:
        return np.asarray(min(-ndtri(rho), 1e100) * np.hypot(normals[..., 0], normals[..., 1]))

    def mass(self, scores: Floats, directions: Floats) -> Floats:
        return np.asarray(ndtr(-scores))

    def curvature(self, low: Floats, high: Floats, directions: Floats, spread: float) -> Floats:
        steepest = np.maximum(np.clip(1.0, low, high), 0)
        return np.asarray(self.density * steepest * np.exp(-(steepest**2) / 2))


@dataclass(frozen=True)
class Plane:
    """A measure on two columns: its shape, and its radius or σ in each."""

    noise: PlaneNoise
    sizes: Floats

    @classmethod
    def of(cls, measure: Measure) -> "Plane | None":
        """None unless the measure is a plain box, an ℓ2 ball or Gaussian noise, on two columns."""
        if measure.schema.width != 2:
            return None
        if isinstance(measure, NormBall):
            return cls(Disc(), measure.radii) if measure.norm == 2 else None
        if not isinstance(measure, Independent):
            return None
        rules = measure.rules
        if rules.relative.any() or np.any(rules.below != rules.above):
            return None
        if is_even(measure, 0) and is_even(measure, 1):
            return cls(Square(), rules.above)
        others = rules.above.any() or rules.step.any() or measure.swapped.any()
        return (
            None
            if others or np.isfinite([rules.minimum, rules.maximum]).any()
            else cls(Normal(), rules.sigma)
        )
