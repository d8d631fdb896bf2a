"""Columns that are worked out from others, and so follow their errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.errors import InputError
from withstand.perturbations.base import Measure, Parametrised
from withstand.perturbations.compound import CompoundRegion
from withstand.perturbations.formula import Formula
from withstand.perturbations.wording import Description, number, table_summary

_LARGEST = 2.0**126  # a value beyond this is no reading: it lies at the end of float32, next to `GAP`
_MISFIT = 0.01  # of a value, by which rounding is taken to explain a difference from its formula


class Derivation(NamedTuple):
    """A column's formula, and the positions of the columns that it names."""

    column: int
    formula: Formula
    sources: list[int]

    def applies(self, rows: Floats) -> Bools:
        """Where neither the column nor a source is missing. Elsewhere it keeps its value."""
        return np.asarray(~np.isnan(rows[..., [self.column, *self.sources]]).any(axis=-1))

    def value(self, points: Floats) -> Floats:
        return self.formula.value([points[..., each] for each in self.sources])

    def range(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        ends = self.formula.range([(lower[:, each], upper[:, each]) for each in self.sources])
        return np.clip(ends[0], -_LARGEST, _LARGEST), np.clip(ends[1], -_LARGEST, _LARGEST)


@dataclass(eq=False)
class Derived(CompoundRegion):
    """Once a source has changed under `inner`, a column takes the value of its formula.

    Until then it keeps the recorded one, which may have been rounded, so a row stays in its own set. A point at
    which a formula has no value is no member.
    """

    derivations: list[Derivation]  # each after those that it depends on
    fills_enclosure = False
    name = "a derived column"

    @property
    def moving(self) -> Bools:
        moving = self.inner.moving.copy()
        for each in self.derivations:
            moving[each.column] = moving[each.sources].any()
        return moving

    @property
    def idle(self) -> Bools:
        """A column that the model does not take still matters if one that it does take follows it."""
        matters = ~self.schema.ignored
        for each in reversed(self.derivations):
            matters[each.sources] |= matters[each.column]
        return self.inner.idle & ~matters

    def misfits(self, rows: Floats) -> Ints:
        counts, (lower, upper) = np.zeros(rows.shape[1], dtype=np.int64), self.hull(rows)
        for each in self.derivations:
            own, (low, high) = rows[:, each.column], each.range(lower, upper)
            differs = ~(np.abs(each.value(rows) - own) <= _MISFIT * np.abs(own))
            counts[each.column] = np.sum(each.applies(rows) & differs & ((own < low) | (own > high)))
        return counts

    def describe(self) -> Description:
        texts = list(self.inner.describe().rules)
        for each in self.derivations:
            texts[each.column] = f"derived as {each.formula.text}"
        summary = table_summary(texts, int(self.moving.sum()), "")
        return Description(f"{summary} A derived column follows its sources.", texts)

    def draw_by_column(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        out = self.inner.draw_by_column(rows, keys, start, count)
        self.completed(rows, out.transpose(0, 2, 1))
        return out

    def completed(self, rows: Floats, points: Floats) -> Floats:
        """Draws of `inner`, with the derived columns written into them."""
        for each in self.derivations:
            if not (is_defined := _derive(each, rows[:, None], points)).all():
                point, names = points[~is_defined][0], self.schema.columns
                where = ", ".join(f"{names[source]} = {number(point[source])}" for source in each.sources)
                raise InputError(
                    f"the formula of column {names[each.column]!r} has no finite value at {where}, which the "
                    "errors can reach: keep its sources in range with min or max"
                )
        return points

    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        lower, upper = self.inner.hull(rows, scale)
        for each in self.derivations:
            own, (low, high), sources = rows[:, each.column], each.range(lower, upper), each.sources
            moves = (lower[:, sources] != rows[:, sources]) | (upper[:, sources] != rows[:, sources])
            follows = each.applies(rows) & moves.any(axis=1)
            lower[:, each.column] = np.where(follows, np.minimum(low, own), own)
            upper[:, each.column] = np.where(follows, np.maximum(high, own), own)
        return lower, upper

    def narrowed(self, rows: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Each formula narrows its column and its sources. The way back passes that on to their own sources."""
        lower, upper = lower.copy(), upper.copy()
        is_empty = np.zeros(len(rows), dtype=bool)
        for each in [*self.derivations, *reversed(self.derivations[:-1])]:
            is_empty |= _narrow(each, rows, lower, upper)
        lower, upper = self.inner.narrowed(rows, lower, upper)
        column = self.derivations[0].column
        lower[is_empty, column], upper[is_empty, column] = 1.0, 0.0
        return lower, upper

    def project(self, rows: Floats, points: Floats) -> Floats:
        return self._members(rows, self.inner.project(rows, points))

    def parametrised(self, rows: Floats) -> Parametrised:
        return Parametrised(self.inner, rows, lambda owners, points: self._members(rows[owners], points))

    def rounded_inwards(self, rows: Floats, members: Floats) -> Floats:
        """A derived column follows its sources as they are stored."""
        if not self.schema.single_precision:
            return members
        return self.schema.rounded(self._members(rows, self.inner.rounded_inwards(rows, members)))

    def values(self, rows: Floats, column: int) -> Floats | None:
        if any(each.column == column for each in self.derivations):
            return Measure.values(self, rows, column)
        return self.inner.values(rows, column)

    def _members(self, rows: Floats, points: Floats) -> Floats:
        """The points with their derived columns. One at which a formula has no value gives way to its row."""
        points, is_defined = points.copy(), np.ones(len(rows), dtype=bool)
        for each in self.derivations:
            is_defined &= _derive(each, rows, points)
        return np.where(is_defined[:, None], points, rows)


def _derive(derivation: Derivation, rows: Floats, points: Floats) -> Bools:
    """Write one column into `points`, and tell where it has a value."""
    sources, values = derivation.sources, derivation.value(points)
    follows = derivation.applies(rows) & np.any(
        [points[..., each] != rows[..., each] for each in sources], axis=0
    )
    points[..., derivation.column] = np.where(follows, values, rows[..., derivation.column])
    return np.asarray(~follows | (np.abs(values) < _LARGEST))


def _narrow(derivation: Derivation, rows: Floats, lower: Floats, upper: Floats) -> Bools:
    """Narrow the boxes in place by one formula, and tell which hold no member."""
    columns = [*derivation.sources, derivation.column]
    own, low, high = rows[:, columns], lower[:, columns], upper[:, columns]
    given = list(zip(low.T, high.T, strict=True))
    found, is_empty = derivation.formula.narrowed(given[:-1], given[-1])
    least, most = np.transpose(found, (1, 2, 0))
    least, most = np.where(is_empty[:, None], own, least), np.where(is_empty[:, None], own, most)
    has_row = np.all((low <= own) & (own <= high), axis=1)  # whose recorded value need not be the formula's
    least[has_row], most[has_row] = np.minimum(least, own)[has_row], np.maximum(most, own)[has_row]
    applies = derivation.applies(rows)
    narrows = (applies & (has_row | ~is_empty))[:, None]
    lower[:, columns], upper[:, columns] = np.where(narrows, least, low), np.where(narrows, most, high)
    return np.asarray(applies & is_empty & ~has_row)
