"""The halfspace in the plane with the least Lipschitz loss, by branch and bound over its direction and bias.

A function whose second derivative is at most M lies at most M·h²/2 below the chord across an interval of
half-width h. So the loss on a cell is at least the least at its corners, less such a sag for each row. Where
a row's loss has no such M, the range of that loss on the cell serves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.errors import InputError
from withstand.losses import Exponential, Loss, Ramp, Squared
from withstand.theory.plane_noise import PlaneNoise

TOLERANCE = 1e-8  # in the mean loss

_FLAT = 1e-12  # a row whose loss varies less on a cell is settled there
_MOST_PAIRS = 5_000_000
_CONVEXITY = {Squared: 8.0, Exponential: 4 * math.e}  # the greatest second derivatives in the mass


class _Cells(NamedTuple):
    """Cells of one size, and the pairs of a cell and a row whose loss varies on it."""

    centres: Floats  # (cells, 2): direction and bias
    halves: Floats  # (2,)
    settled: Floats  # the loss of each cell's other rows
    cell: Ints
    row: Ints

    def split(self, kept: Bools, axis: int) -> "_Cells":
        halves, pairs = self.halves / np.where(np.arange(2) == axis, 2, 1), kept[self.cell]
        step, cell = self.halves - halves, (np.cumsum(kept) - 1)[self.cell[pairs]]
        return _Cells(
            np.vstack([self.centres[kept] - step, self.centres[kept] + step]),
            halves,
            np.tile(self.settled[kept], 2),
            np.concatenate([cell, cell + kept.sum()]),
            np.tile(self.row[pairs], 2),
        )


@dataclass(eq=False)
class PlaneSearch:
    points: Floats
    positive: Bools
    noise: PlaneNoise
    loss: Loss

    def __post_init__(self) -> None:
        self.signs, self.lengths = np.where(self.positive, 1.0, -1.0), np.hypot(*self.points.T)
        self.speeds = self.lengths * (self.noise.turning or 1.0) + self.noise.own_speed

    def run(self, tick: Callable[[], object]) -> tuple[Floats, float]:
        """The weights and the bias. `tick` is called now and then, and may raise an error."""
        count, widest = len(self.points), math.sqrt(2) * self.lengths.max() + self.noise.reach
        cells = _Cells(
            np.column_stack([np.arange(8) + 0.5, np.zeros(8)]),
            np.array([0.5, widest]),
            np.zeros(8),
            np.repeat(np.arange(8), count),
            np.tile(np.arange(count), 8),
        )
        least, best = np.inf, np.zeros(2)
        while len(cells.centres):
            tick()
            if len(cells.row) + len(cells.centres) > _MOST_PAIRS:
                raise InputError("too many halfspaces are nearly the best on these rows: use fewer rows")
            cells, floors, sags = self._settle(cells)
            corners = cells.centres + cells.halves * np.array([[[-1, -1]], [[-1, 1]], [[1, -1]], [[1, 1]]])
            totals = np.array([self._totals(cells, each) for each in corners])
            if totals.min() < least:
                least, best = totals.min(), corners.reshape(-1, 2)[totals.argmin()]
            speed = np.median(self.speeds[cells.row]) if len(cells.row) else 1.0
            is_open = np.maximum(totals.min(axis=0) - sags, floors) < least - TOLERANCE * count
            cells = cells.split(is_open, axis=int(cells.halves[1] > speed * cells.halves[0]))
        return self.noise.normals(best[0]), float(best[1])

    def _scores(self, cells: _Cells, places: Floats) -> Floats:
        normals = self.noise.normals(places[:, 0])[cells.cell]
        scores = np.einsum("ij,ij->i", normals, self.points[cells.row]) + places[cells.cell, 1]
        return np.asarray(self.signs[cells.row] * scores)

    def _totals(self, cells: _Cells, places: Floats) -> Floats:
        losses = self.loss(self.noise.mass(self._scores(cells, places), places[cells.cell, 0]))
        return np.asarray(cells.settled + np.bincount(cells.cell, losses, len(places)))

    def _settle(self, cells: _Cells) -> tuple[_Cells, Floats, Floats]:
        """The cells without the rows whose loss is constant on them, and two figures for each cell.

        Those are the sum of each row's own least loss, and how far the total may sag below the corners'.
        """
        noise, loss, count, (turn, shift) = self.noise, self.loss, len(cells.centres), cells.halves
        scores, directions = self._scores(cells, cells.centres), cells.centres[cells.cell, 0]
        swing = self.speeds[cells.row] * turn
        low, high = scores - swing - shift, scores + swing + shift
        least, most = noise.mass(high, directions), noise.mass(low, directions)
        floor = loss(least)
        ranges, slope = loss(most) - floor, 2 * loss.lipschitz
        convexity = _CONVEXITY.get(type(loss), 0.0)
        bend = convexity * noise.density**2 + slope * noise.curvature(low, high, directions, turn)
        arc = slope * noise.density * self.lengths[cells.row] * (noise.turning * turn) ** 2
        sags = np.minimum((bend * (swing**2 + shift**2) + arc) / 2, ranges)
        if isinstance(loss, Ramp) and loss.rho_star > 0:  # it bends upwards where it starts
            sags = np.where((least <= loss.rho_star) & (loss.rho_star <= most), ranges, sags)
        floors = cells.settled + np.bincount(cells.cell, floor, count)
        varies = ranges > _FLAT
        settled = cells.settled + np.bincount(cells.cell[~varies], floor[~varies], count)
        cells = cells._replace(settled=settled, cell=cells.cell[varies], row=cells.row[varies])
        return cells, floors, np.asarray(np.bincount(cells.cell, sags[varies], count), dtype=np.float64)
