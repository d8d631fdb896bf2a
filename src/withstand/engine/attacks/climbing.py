"""Moving in the rows' sets. A position is a point of the `Region` of which a set is the image."""

import copy
from typing import Any, Self

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent

_SMALL_STEP = 0.01  # of a parameter's reach, for the slope of a map in it


def is_continuous(measure: Measure) -> bool:
    """Whether it is a box or a ball with no steps or swaps."""
    if isinstance(measure, Independent):
        return bool(measure.continuous.all())
    return isinstance(measure, NormBall)


class Sets:
    """The sets of some rows. Among steps and swaps a position moves freely, and stands for the nearest member."""

    def __init__(self, measure: Measure, rows: Floats) -> None:
        found = measure.parametrised(rows)
        assert found is not None
        self.region, self.centres, self._realise = found
        self.is_mapped, self._is_continuous = self.region is not measure, is_continuous(self.region)
        self.owners = np.arange(len(rows))
        self.origins = self.region.project(self.centres, self.centres)
        self.lower, self.upper = self.region.hull(self.centres)
        self.reach = np.nan_to_num((self.upper - self.lower) / 2, posinf=0.0)

    def take(self, which: Any) -> Self:
        part = copy.copy(self)
        for name in ("centres", "owners", "origins", "lower", "upper", "reach"):
            setattr(part, name, getattr(self, name)[which])
        return part

    def scattered(self, keys: Keys, number: int) -> Floats:
        """A random position for each row, to start from."""
        return self.region.draw(self.centres, keys, number, 1)[:, 0]

    def step(self, positions: Floats, gradients: Floats, size: float) -> Floats:
        """A step of steepest ascent in the set's own norm, and back into the set. A size of 1 is its radius."""
        if isinstance(self.region, Independent):
            moved = np.sign(gradients) * self.reach * size + positions
            return np.asarray(np.minimum(np.maximum(moved, self.lower, out=moved), self.upper, out=moved))
        ahead = self.region.furthest(self.centres, gradients) - self.origins
        return self.region.project(self.centres, positions + size * np.nan_to_num(ahead))

    def nearest(self, positions: Floats) -> Floats:
        """The points of the region that positions stand for."""
        return positions if self._is_continuous else self.region.project(self.centres, positions)

    def members(self, positions: Floats) -> Floats:
        """The model's inputs at some positions."""
        return self._realise(self.owners, self.nearest(positions))

    def pulled_back(self, positions: Floats, members: Floats, gradients: Floats) -> Floats:
        """Gradients in the position, from those in the input. A map's own slopes come from differences."""
        if not self.is_mapped:
            return np.where(self.reach > 0, gradients, 0.0)
        positions, pulled = self.nearest(positions), np.zeros(positions.shape)
        steps = _SMALL_STEP * self.across(positions)
        for column in self.moving:
            moved = positions.copy()
            moved[:, column] += steps[:, column]
            change = np.nan_to_num(self._realise(self.owners, moved) - members)
            pulled[:, column] = np.where(change == 0, 0.0, change * gradients).sum(axis=1)
        return per_step(pulled, steps)

    def across(self, positions: Floats) -> Floats:
        """For each column, the step to the further end of its range."""
        is_low = positions - self.lower < self.upper - positions
        return np.nan_to_num(np.where(is_low, self.upper, self.lower) - positions, posinf=0.0, neginf=0.0)

    @property
    def moving(self) -> Ints:
        return np.flatnonzero(self.region.moving)


def per_step(changes: Floats, steps: Floats) -> Floats:
    return np.divide(changes, steps, out=np.zeros(steps.shape), where=steps != 0)
