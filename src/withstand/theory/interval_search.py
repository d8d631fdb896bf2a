"""The best interval (a, b] along one column: by a sweep where one suffices, and else by branch and bound.

A cell is a range of cuts for a and one for b. Each row's loss is monotone in both ends, so giving every row
its own best corner bounds the whole cell from below.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from withstand.arrays import Bools, Floats, Ints
from withstand.theory.spreads import Spread

_CHUNK = 2**16  # numbers at a time, so that they stay in cache


class Sweep:
    """For one moving end and a loss of 0 or 1, each row's loss changes once, whatever its weight is."""

    def __init__(self, spread: Spread, lowers: Floats, uppers: Floats) -> None:
        self._ends = np.column_stack(np.broadcast_arrays(lowers, uppers))
        self._first, self._last = (spread.losses(ends[:1], ends[1:]) for ends in self._ends[[0, -1]])
        # A binary search, for all rows at once, for the first ends at which each row's loss has changed.
        before = np.zeros(len(self._first), np.intp)
        self._change = np.full(len(self._first), len(self._ends) - 1)
        while np.any(self._change - before > 1):
            middle = (before + self._change) // 2
            unchanged = spread.losses(*self._ends[middle].T) == self._first
            before = np.where(unchanged, middle, before)
            self._change = np.where(unchanged, self._change, middle)

    def run(self, weights: Floats) -> tuple[float, Floats]:
        """The least weighted loss, and its (a, b)."""
        totals = np.bincount(self._change, weights * (self._last - self._first), len(self._ends)).cumsum()
        return float(weights @ self._first + totals.min()), self._ends[totals.argmin()]


@dataclass(eq=False)
class BranchAndBound:
    """Finds the interval with the least weighted loss, or none if none beats `best`."""

    spread: Spread
    weights: Floats
    wants_more: Bools  # the rows whose weighted loss falls as the interval grows
    best: float = np.inf
    ends: Floats | None = None

    def run(self, lowers: Floats, uppers: Floats) -> Floats | None:
        """The best (a, b), with a among the sorted `lowers` and b among the sorted `uppers`."""
        cells = np.array([[[0, len(lowers) - 1], [0, len(uppers) - 1]]])  # (cells, end, first and last)
        leaves = [np.empty((0, 2, 2))]
        while len(cells):
            middles = cells.sum(axis=2) // 2
            self._try(lowers[middles[:, 0]], uppers[middles[:, 1]])
            limits = np.stack([lowers[cells[:, 0]], uppers[cells[:, 1]]], axis=1)
            alive, smallest = self._promising(limits), np.diff(cells).max(axis=(1, 2)) <= 1
            leaves.append(limits[alive & smallest])
            cells = _halves(cells[alive & ~smallest])
        self._finish(np.concatenate(leaves))
        return self.ends

    def _finish(self, leaves: Floats) -> None:
        self._try(leaves[:, 0, [0, 0, 1, 1]].ravel(), leaves[:, 1, [0, 1, 0, 1]].ravel())
        if self.spread.curved:
            for limits in leaves[self._promising(leaves)]:
                self._descend(limits)

    def _descend(self, limits: Floats) -> None:
        """Minimise a convex loss within one cell. Beyond the outermost finite cuts nothing changes."""
        with np.errstate(invalid="ignore"):
            extent = np.nan_to_num(limits[:, 1] - limits[:, 0], posinf=0.0)

        def total(shares: Floats) -> float:
            lower, upper = (limits[:, 0] + shares * extent)[:, None]
            return float(self._try(lower, upper)[0])

        options = {"ftol": 1e-15, "gtol": 1e-10}
        minimize(total, [0.5, 0.5], method="L-BFGS-B", jac="3-point", bounds=[(0, 1)] * 2, options=options)

    def _try(self, lower: Floats, upper: Floats) -> Floats:
        totals = np.empty(len(lower))
        for part in self._chunks(len(lower)):
            totals[part] = self.spread.losses(lower[part, None], upper[part, None]) @ self.weights
        if len(totals) and totals.min() < self.best:
            winner = totals.argmin()
            self.best, self.ends = float(totals[winner]), np.array([lower[winner], upper[winner]])
        return totals

    def _promising(self, limits: Floats) -> Bools:
        floors = np.empty(len(limits))
        for part in self._chunks(len(limits)):
            lower = np.where(self.wants_more, limits[part, 0, :1], limits[part, 0, 1:])
            upper = np.where(self.wants_more, limits[part, 1, 1:], limits[part, 1, :1])
            floors[part] = self.spread.losses(lower, upper) @ self.weights
        return floors < self.best - 1e-13 * len(self.weights)

    def _chunks(self, count: int) -> list[slice]:
        step = max(1, _CHUNK // self.spread.size)
        return [slice(first, first + step) for first in range(0, count, step)]


def centred(spread: Spread, ends: Floats, choices: tuple[Floats, Floats]) -> Floats:
    """Move each end to the middle of the stretch on which no row's loss changes, for the widest margin."""
    ends = ends.copy()
    losses = spread.losses(ends[:1], ends[1:])
    for side, cuts in enumerate(choices):

        def same(value: float, side: int = side) -> bool:
            moved = np.where(np.arange(2) == side, value, ends)
            return np.array_equal(spread.losses(moved[:1], moved[1:]), losses)

        place = int(np.searchsorted(cuts, ends[side]))
        start = bisect_left(cuts, True, hi=place, key=same)
        stop = bisect_left(cuts, True, lo=place, key=lambda cut: not same(cut))
        stretch = cuts[start:stop]
        if len(stretch):
            middle = stretch[0] if np.isinf(stretch[0]) else stretch[0] / 2 + stretch[-1] / 2
            ends[side] = middle if same(middle) else ends[side]
    return ends


def _halves(cells: Ints) -> Ints:
    """Split each cell along its longer range. The halves share their middle cut."""
    each, axis = np.arange(len(cells)), np.diff(cells)[:, :, 0].argmax(axis=1)
    first, second = cells.copy(), cells.copy()
    first[each, axis, 1] = second[each, axis, 0] = cells[each, axis].sum(axis=1) // 2
    return np.concatenate([first, second])
