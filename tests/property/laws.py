"""How one cell moves, as docs/perturbations.md states it.

Each law takes the column, its value x and the model's cuts. `members` has a member in every stretch between cuts
that the set meets, and `atoms` has pairs of a member and the mass that it stands for.
"""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from scipy.special import ndtr

_INSIDE = 0.381966  # where a stretch is sampled: off any grid, and so off any marker
_SIGMAS = 8.5


def law_of(rule):
    """The law of a rule of `Columns`."""
    if rule == "exact":
        return Exact()
    if "swaps" in rule:
        return Swaps(rule["swaps"], rule["probability"])
    radius = rule.get("radius", 0)
    return (Steps if "step" in rule else Interval)(
        **{"below": radius, "above": radius} | {key: size for key, size in rule.items() if key != "radius"}
    )


class Countable:
    """A law with finitely many members."""

    continuous, bounded = False, True

    def members(self, column, x, cuts, scale=1.0):
        return [value for value, _ in self.atoms(column, x, cuts, scale)]

    def contains(self, column, x, value):
        """A value that a swap has made missing may be written as the model's marker."""
        members = column.stored(np.array(self.members(column, x, None)))
        return bool(value in members or (column.is_missing(value) and np.isnan(members).any()))


class Exact(Countable):
    def atoms(self, column, x, cuts, scale=1.0):
        return [(x, 1.0)]


@dataclass
class Swaps(Countable):
    swaps: dict  # of cells
    probability: float

    def atoms(self, column, x, cuts, scale=1.0):
        targets = [to for origin, to in self.swaps.items() if column.stored(origin) == x]
        if not targets:
            return [(x, 1.0)]
        distinct = column.stored(np.unique(targets[0]))
        return [(x, 1 - self.probability), *((to, self.probability / len(distinct)) for to in distinct)]


@dataclass
class Sized:
    below: float = 0
    above: float = 0
    relative: float = 0
    sigma: float = 0
    min: float = -math.inf
    max: float = math.inf

    @property
    def bounded(self):
        return not self.sigma

    def clip(self, value):
        return min(max(value, self.min), self.max)


@dataclass
class Steps(Sized, Countable):
    step: float = 1

    def atoms(self, column, x, cuts, scale=1.0):
        reading, step = Decimal(str(np.float32(x) if column.type.single else x)), Decimal(str(self.step))
        if self.sigma:
            most = math.ceil(_SIGMAS * self.sigma / self.step)
            counts = range(-most, most + 1)
            masses = np.diff(ndtr((np.arange(-most, most + 2) - 0.5) * self.step / self.sigma))
        else:
            down, up = (
                int((Decimal(str(side)) + Decimal(str(self.relative)) * abs(reading)) * Decimal(scale) / step)
                for side in (self.below, self.above)
            )
            counts = range(-down, up + 1)
            masses = np.full(len(counts), 1 / len(counts))
        values = [column.stored(self.clip(column.stored(float(reading + k * step)))) for k in counts]
        return list(zip(values, masses, strict=True))

    def contains(self, column, x, value):
        """Where float32 stores a clip just outside of the bounds, the next float32 inside stands for it."""
        for bound, inwards in ((self.min, np.inf), (self.max, -np.inf)):
            stored = column.stored(bound)
            if self.clip(stored) != stored and value == np.nextafter(np.float32(stored), np.float32(inwards)):
                return super().contains(column, x, value) or super().contains(column, x, stored)
        return super().contains(column, x, value)


@dataclass
class Interval(Sized):
    continuous = True

    def reach(self, x, scale=1.0):
        """The ends, before clipping."""
        if self.sigma:
            return x - _SIGMAS * self.sigma, x + _SIGMAS * self.sigma
        share = self.relative * scale * abs(x)
        return x - (self.below * scale + share), x + (self.above * scale + share)

    def members(self, column, x, cuts, scale=1.0):
        """The ends, and the point of each stretch that is nearest to x; in an integer column, also whole ones."""
        low, high = map(self.clip, self.reach(x, scale))
        inner = cuts[(cuts >= low) & (cuts < high)]
        nearest = np.where(inner >= x, np.nextafter(inner, np.inf), inner)
        members = {low, high, self.clip(x), *nearest.tolist()}
        if not column.holds(np.array([0.5]))[0]:
            whole = np.where(inner >= x, np.ceil(nearest), np.floor(nearest)).tolist()
            members |= {
                float(each) for each in (*whole, math.ceil(low), math.floor(high)) if low <= each <= high
            }
        return sorted(members)

    def atoms(self, column, x, cuts, scale=1.0):
        low, high = self.reach(x)
        if low == high:
            return [(self.clip(x), 1.0)]
        edges = np.unique(np.clip([low, high, self.min, self.max, *cuts], low, high))
        masses = np.diff(ndtr((edges - x) / self.sigma) if self.sigma else (edges - low) / (high - low))
        inside = np.clip(edges[:-1] + _INSIDE * np.diff(edges), self.min, self.max)
        return [(value, mass) for value, mass in zip(inside, masses, strict=True) if mass > 1e-13]

    def contains(self, column, x, value):
        low, high = map(self.clip, self.reach(x))
        return bool(low <= value <= high or value in (column.stored(low), column.stored(high)))

    def rounding(self, column, x):
        """The mass of a few floats: the finest that a cut can be placed."""
        low, high = self.reach(x)
        coarse = column.type.single or not np.isnan(column.marker)
        size = max(abs(low), abs(high), np.abs(column.levels).max())
        width = self.sigma or high - low
        return float(16 * np.spacing(np.float32(size) if coarse else size) / width) if width else 0.0
