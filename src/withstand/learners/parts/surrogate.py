"""A smooth stand-in for any loss of the error mass.

A loss is a sum of steps: it rises by Δℓ(t) where the mass passes t. The surrogate replaces the mass by q, the
mean chance of a wrong class under the model's softmax, and each step by a logistic curve in logit(q). A wide
curve gives far rows a gradient, and a narrow one comes close to the loss.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from withstand.arrays import Floats
from withstand.losses import Loss, WorstCase

REACH = 24.0  # of the table, in logits on either side of 0
_GRID = np.linspace(-REACH, REACH, 385)


class Surrogate(NamedTuple):
    """The smoothed loss and its slope in logit(q), on an even grid of logits. The loss has a range of 1."""

    values: Floats
    slopes: Floats

    @classmethod
    def of(cls, loss: Loss, points: int, width: float) -> Self:
        """A step at a mass below what so many `points` can show is moved up to the least that they can."""
        places, heights = _steps(loss)
        curves = expit((_GRID[:, None] - np.maximum(places, logit(0.5 / points))) / width)
        return cls(curves @ heights, (curves * (1 - curves) / width) @ heights)

    def at(self, logits: Floats) -> tuple[Floats, Floats]:
        """The loss and its slope."""
        places = (np.clip(logits, -REACH, REACH - 1e-3) + REACH) / (_GRID[1] - _GRID[0])
        below = places.astype(np.intp)
        values, slopes = (table[below] + (places - below) * np.diff(table)[below] for table in self)
        return values, slopes

    def slope(self, logits: Floats) -> Floats:
        """The slope alone."""
        return np.asarray(np.interp(logits, _GRID, self.slopes))


def draws_multiple(loss: Loss) -> int:
    """How many times more draws than `Ramp(0.01)` it takes to see the masses at which a loss changes, up to 8."""
    places, heights = _steps(loss)
    middle = places[np.cumsum(np.abs(heights)) >= 0.5][:1]
    return int(np.clip(0.005 / expit(middle).sum(), 1, 8)) if len(middle) else 1


def _steps(loss: Loss) -> tuple[Floats, Floats]:
    """The logits at which the loss changes, and by how much."""
    if isinstance(loss, WorstCase):
        return np.array([-REACH]), np.ones(1)
    borders = np.linspace(-12, 12, 193)
    heights = np.diff(loss(np.concatenate([[0.0], expit(borders[1:-1]), [1.0]])))
    changes = np.flatnonzero(heights)
    return (borders[:-1] + borders[1:])[changes] / 2, heights[changes] / np.abs(heights).sum()
