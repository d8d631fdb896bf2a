"""A model that is −1 on a few intervals with rational ends, which may be far thinner than a float can show."""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.theory.solving import OnLine


class Slots(OnLine):
    """−1 on each of the disjoint `pieces` (a, b], and +1 elsewhere. `marks` are its marked centres' positions.

    Masses are worked out in rationals and rounded up, so comparing one with any float ρ gives the true answer.
    """

    def __init__(self, pieces: Iterable[tuple[Fraction, Fraction]], marks: tuple[int, ...]) -> None:
        self.marks = marks
        self._cuts: list[Fraction] = []  # the label changes just above each
        for lower, upper in pieces:
            for cut in (lower, upper):
                if self._cuts and self._cuts[-1] == cut:
                    self._cuts.pop()
                else:
                    self._cuts.append(cut)
        self._floors = np.array([-_rounded_up(-cut) for cut in self._cuts])

    def __repr__(self) -> str:
        return f"<Slots that mark the centres {list(self.marks)}>"

    def _labels(self, values: Floats) -> Labels:
        return 1 - 2 * (np.searchsorted(self._floors, values, side="left") % 2)

    def _mass(self, start: float, end: float, label: int) -> float:
        first, last = self._cuts_within(start, end)
        edges = [Fraction(start), *self._cuts[first:last], Fraction(end)]
        wrong = range((first + (label == 1)) % 2, len(edges) - 1, 2)
        length = sum((edges[piece + 1] - edges[piece] for piece in wrong), Fraction())
        return _rounded_up(length / (edges[-1] - edges[0]))

    def _holds(self, start: float, end: float, label: int) -> bool:
        first, last = self._cuts_within(start, end)
        return first == last and label == 1 - 2 * (first % 2)

    def _suspects(self, start: float, end: float) -> Floats:
        return np.array([start, end, *self._floors[slice(*self._cuts_within(start, end))]])

    def _cuts_within(self, start: float, end: float) -> tuple[int, int]:
        """The positions of the cuts with start ≤ cut < end. A cut is below a float just if its floor is."""
        first, last = np.searchsorted(self._floors, [start, end], side="left")
        return int(first), int(last)


def _rounded_up(value: Fraction) -> float:
    nearest = float(value)
    return nearest if nearest >= value else math.nextafter(nearest, math.inf)
