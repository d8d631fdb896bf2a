"""Parts of rows' sets, as boxes: cutting one in two, and dropping what lies beyond the set."""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.models.graph.operation import Hints, Span
from withstand.perturbations.ball import vector_norms
from withstand.perturbations.base import Measure
from withstand.rounding import ALLOWANCE


class Boxes(NamedTuple):
    owners: Ints  # the set that each is a part of
    lower: Floats
    upper: Floats

    def take(self, which: Ints | Bools | slice) -> "Boxes":
        return Boxes._make(each[which] for each in self)

    @property
    def span(self) -> Span:
        return Span(self.lower, self.upper)


class Sets:
    """Some rows' sets, each at its own scale."""

    def __init__(self, measure: Measure, rows: Floats, scales: Floats) -> None:
        enclosure = measure.enclosure(rows, scales)
        assert enclosure is not None
        self.measure, self.rows, self.scales, self.enclosure = measure, rows, scales, enclosure
        self.whole = Boxes(np.arange(len(rows)), enclosure.lower, enclosure.upper)
        self._members: dict[tuple[int, float], Floats | None] = {}

    def narrowed(self, boxes: Boxes) -> Boxes:
        """Those that may hold a member, made as small as that cheaply allows."""
        lower, upper = self.measure.narrowed(self.rows[boxes.owners], boxes.lower, boxes.upper)
        if self.enclosure.norm < np.inf:
            lower, upper = self._in_ball(Boxes(boxes.owners, lower, upper))
        return Boxes(boxes.owners, lower, upper).take(~np.any(lower > upper, axis=1))

    def _radii(self, owners: Ints) -> Floats:
        return np.asarray(self.enclosure.radii * self.scales[owners, None])

    @np.errstate(divide="ignore", invalid="ignore")
    def _in_ball(self, boxes: Boxes) -> tuple[Floats, Floats]:
        """Each column can go only as far as the others' least changes leave room for."""
        rows, radii, norm = self.rows[boxes.owners], self._radii(boxes.owners), self.enclosure.norm
        gaps = np.nan_to_num(np.abs(np.clip(rows, boxes.lower, boxes.upper) - rows))
        costs = np.where(gaps > 0, (gaps / radii) ** norm if norm > 0 else 1 / radii, 0.0)
        room = 1 + 2 * ALLOWANCE - costs.sum(axis=1, keepdims=True) + costs
        reach = radii * np.abs(room) ** (1 / norm) if norm > 0 else np.where(room * radii >= 1, np.inf, 0.0)
        reach = np.where(room < 0, -np.inf, reach + (reach > 0) * np.spacing(np.abs(rows)))
        return np.maximum(boxes.lower, rows - reach), np.minimum(boxes.upper, rows + reach)

    def least(self, boxes: Boxes, weights: Floats) -> Floats:
        """A lower bound on a weighted sum of the columns, over the members in each box."""
        on_box, norm = boxes.span.least(weights).sum(axis=1), self.enclosure.norm
        if not 1 <= norm < np.inf:
            return on_box
        rows, dual = self.rows[boxes.owners], np.inf if norm == 1 else norm / (norm - 1)
        reach = vector_norms(weights * self._radii(boxes.owners), dual) * (1 + ALLOWANCE)
        return np.maximum(on_box, Span(rows, rows).least(weights).sum(axis=1) - reach)

    def choose(self, boxes: Boxes, hints: Hints, is_known: Bools) -> tuple[Ints, Floats]:
        """The column to split each box on, or −1 if it is a point, and the greatest value of its left half.

        Where nothing is known, a column of a few values goes first, since a step that is only run needs it fixed.
        """
        assert hints.cut is not None
        widths, everyone = boxes.span.width, np.arange(len(boxes.owners))
        shares = widths / np.maximum(self.whole.span.width[boxes.owners], 1e-300)
        stakes = hints.stake + 1e-3 * np.abs(hints.pull)
        stakes = stakes / np.maximum(stakes.max(axis=1, keepdims=True), 1e-300) + 0.02 * shares
        stakes = np.where(is_known[:, None], stakes, shares + ~self.enclosure.product.continuous)
        columns = np.where(widths > 0, stakes, -1.0).argmax(axis=1)
        low, high, cuts = (each[everyone, columns] for each in (boxes.lower, boxes.upper, hints.cut))
        middles = np.minimum(low / 2 + high / 2, np.nextafter(high, -np.inf))
        return np.where(low < high, columns, -1), np.where((low <= cuts) & (cuts < high), cuts, middles)

    def halves(self, boxes: Boxes, columns: Ints, cuts: Floats) -> Boxes:
        """Each half ends at members, in a column that has few."""
        below, above = cuts.copy(), np.nextafter(cuts, np.inf)
        for at in np.flatnonzero(~self.enclosure.product.continuous[columns]).tolist():
            members = self._members_of(boxes.owners[at], columns[at])
            if members is not None:
                place = np.searchsorted(members, cuts[at], side="right")
                below[at], above[at] = min(members[place - 1], cuts[at]), members[place]
        left, right, everyone = boxes.upper.copy(), boxes.lower.copy(), np.arange(len(cuts))
        left[everyone, columns], right[everyone, columns] = below, above
        return Boxes(
            np.tile(boxes.owners, 2), np.vstack([boxes.lower, right]), np.vstack([left, boxes.upper])
        )

    def _members_of(self, owner: int, column: int) -> Floats | None:
        """In order, between two infinities. Those of a column in steps are known at a scale of 1 only."""
        product, key = self.enclosure.product, (column, self.rows[owner, column])
        if not (product.swapped[column] or (self.scales[owner] == 1 and self.measure.fills_enclosure)):
            return None
        if key not in self._members:
            members = product.members(*key)
            self._members[key] = None if members is None else np.r_[-np.inf, members, np.inf]
        return self._members[key]
