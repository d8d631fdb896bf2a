"""Readings that may go missing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.errors import check_count
from withstand.perturbations.base import Measure, changed
from withstand.perturbations.compound import Compound
from withstand.perturbations.derived import Derivation
from withstand.perturbations.wording import EXACT, Description, percent, some, table_summary
from withstand.randomness import subkeys, uniforms

MAX_DROPPING = 5_000  # columns, in rows that are no wider. Wider ones may have fewer
_DROPOUTS = 103  # the tag of their keys


@dataclass(eq=False)
class Dropouts(Compound):
    """A row moves as under `inner`, and each of some columns is then missing with its own chance.

    A *pattern* says which of `columns` drop out. Since a missing value stays missing under `inner`, a row's set is
    the union of the inner sets of its patterns. No box holds that, so it has no enclosure.
    """

    chances: Floats  # for each column
    derivations: list[Derivation]  # a derived column goes missing with any of its sources
    fills_enclosure = False
    name = "readings that drop out"

    def __post_init__(self) -> None:
        super().__post_init__()
        limit = MAX_DROPPING**2 // max(self.schema.width, MAX_DROPPING)
        check_count("the number of columns that may drop out", len(self.columns), most=limit)

    @cached_property
    def columns(self) -> Ints:
        """Those that may drop out."""
        return np.flatnonzero(self.chances)

    @cached_property
    def losses(self) -> Bools:
        """For each of `columns`, all the columns that go missing with it."""
        lost = self.columns[:, None] == np.arange(self.schema.width)
        for each in self.derivations:
            lost[:, each.column] |= lost[:, each.sources].any(axis=1)
        return lost

    @cached_property
    def columns_that_matter(self) -> Ints:
        """Those of `columns` whose loss reaches the model."""
        return self.columns[(self.losses & ~self.schema.ignored).any(axis=1)]

    @property
    def moving(self) -> Bools:
        return self.inner.moving | self.losses.any(axis=0)

    @property
    def sized(self) -> Bools:
        return self.inner.sized | (self.chances > 0)

    @property
    def idle(self) -> Bools:
        idle = self.inner.idle.copy()
        idle[np.setdiff1d(self.columns, self.columns_that_matter)] = True
        return idle

    def patterns(self) -> Bools:
        """All that differ for the model, those with the fewest missing readings first."""
        matter = np.isin(self.columns, self.columns_that_matter)
        patterns = np.zeros((2 ** matter.sum(), len(matter)), dtype=bool)
        patterns[:, matter] = np.arange(len(patterns))[:, None] >> np.arange(matter.sum()) & 1
        return patterns[np.argsort(patterns.sum(axis=1), kind="stable")]

    def dropped(self, points: Floats, patterns: Bools) -> Floats:
        """Points, which lie along the last axis, without the readings that their patterns drop."""
        present = ~np.isnan(points)
        lost = (patterns & present[..., self.columns]).astype(np.float32) @ self.losses.astype(np.float32)
        return np.where(present & (lost > 0), np.nan, points)

    def to_import(self, rows: Floats) -> tuple[Measure, Floats]:
        """The model is imported and checked for a missing value in each column that may get one."""
        having = rows[np.isnan(rows[:, self.columns]).argmin(axis=0)]
        return self.inner, np.concatenate([rows, self.dropped(having, np.eye(len(having), dtype=bool))])

    def describe(self) -> Description:
        inner = self.inner.describe()
        if not (texts := list(inner.rules)):
            chances = some(
                [percent(each) for each in np.unique(self.chances[self.columns])], separator=" or "
            )
            dropping = f"A value goes missing with probability {chances}."
            return inner._replace(
                summary=f"{inner.summary} {dropping}" if self.inner.moving.any() else dropping
            )
        for column in self.columns.tolist():
            dropping = f"missing with probability {percent(self.chances[column])}"
            texts[column] = dropping if texts[column] == EXACT else f"{texts[column]}, or {dropping}"
        summary = table_summary(texts, int(self.moving.sum()), "independently" * inner.independent)
        return inner._replace(summary=summary, rules=texts)

    def draw_by_column(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        out = self.inner.draw_by_column(rows, keys, start, count)
        for column, lost in zip(self.columns.tolist(), self.losses, strict=True):
            numbers = uniforms(subkeys(subkeys(keys, _DROPOUTS), column), start, count)
            owners, draws = np.nonzero((numbers < self.chances[column]) & ~np.isnan(rows[:, [column]]))
            cells = owners[:, None], np.flatnonzero(lost), draws[:, None]
            out[cells] = np.where(np.isnan(out[cells]), out[cells], np.nan)  # a NaN's sign marks a marker
        return out

    def scaled(self, factor: float | Floats) -> Measure:
        inner, chances = self.inner.scaled(factor), np.minimum(self.chances * factor, 1.0)
        return Dropouts(inner, chances, self.derivations) if chances.any() else inner

    def evened(self) -> "Dropouts":
        """The same sets, under a measure that gives every pattern the same chance."""
        return Dropouts(self.inner, (self.chances > 0) / 2, self.derivations)

    def project(self, rows: Floats, points: Floats) -> Floats:
        return self.inner.project(self._as_in(rows, points), points)

    def contains(self, rows: Floats, points: Floats) -> Bools:
        return np.asarray(~changed(self.project(rows, points), points).any(axis=1))

    def furthest(self, rows: Floats, directions: Floats, scale: float | Floats = 1.0) -> Floats:
        """Of the points at which nothing drops out."""
        return self.inner.furthest(rows, directions, scale)

    def rounded_inwards(self, rows: Floats, members: Floats) -> Floats:
        return self.inner.rounded_inwards(self._as_in(rows, members), members)

    def _as_in(self, rows: Floats, points: Floats) -> Floats:
        """The rows under the patterns of their points."""
        return self.dropped(rows, np.isnan(points[:, self.columns]))
