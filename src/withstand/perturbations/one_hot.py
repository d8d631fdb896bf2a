"""Columns that are the indicators of one category, and so change together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.data.schema import Schema
from withstand.errors import InputError, listing
from withstand.perturbations.base import Region
from withstand.perturbations.compound import CompoundRegion
from withstand.perturbations.product import Product
from withstand.perturbations.wording import Description, percent, some, table_summary
from withstand.randomness import subkeys, uniforms

_SWAPS = 102  # the tag of the groups' keys


@dataclass(frozen=True, eq=False)
class Group:
    """A row's *state* is the place of its indicator that is on. It is −1 if none is, or one is missing."""

    name: str
    columns: Ints
    off: Floats  # each column's encoded 0, and its 1
    on: Floats
    targets: Bools  # (states, states): what a swap may lead to
    chance: float

    @classmethod
    def of(cls, schema: Schema, name: Any, rule: Mapping[str, Any]) -> Self:
        columns = [schema.position(column) for column in rule["columns"]]
        targets = np.zeros((len(columns), len(columns)), dtype=bool)
        for origin, others in rule["swaps"].items():
            places = [columns.index(schema.position(each)) for each in (origin, *others)]
            targets[places[0], places[1:]] = True
        off, on = (np.array([schema.read(column, value) for column in columns]) for value in (0, 1))
        return cls(str(name), np.array(columns), off, on, targets, rule["probability"])

    @cached_property
    def members(self) -> Floats:
        """The indicators in each state."""
        return np.where(np.eye(len(self.columns), dtype=bool), self.on, self.off)

    def states(self, rows: Floats) -> Ints:
        values = rows[:, self.columns]
        is_on = values == self.on
        return np.where(is_on.any(axis=1) & ~np.isnan(values).any(axis=1), is_on.argmax(axis=1), -1)

    def reach(self, states: Ints) -> Bools:
        """The states that each row may be in. One without a state has none, and stays as it is."""
        return (self.targets | np.eye(len(self.columns), dtype=bool))[states] & (states >= 0)[:, None]

    def ends(self, allowed: Bools) -> tuple[Floats, Floats]:
        """The least box around some states. That of none has lower > upper."""
        may_be_off = allowed.sum(axis=1, keepdims=True) > allowed
        lower = np.minimum(np.where(allowed, self.on, np.inf), np.where(may_be_off, self.off, np.inf))
        upper = np.maximum(np.where(allowed, self.on, -np.inf), np.where(may_be_off, self.off, -np.inf))
        is_empty = ~allowed.any(axis=1, keepdims=True)
        return np.where(is_empty, 1.0, lower), np.where(is_empty, 0.0, upper)


@dataclass(eq=False)
class OneHot(CompoundRegion):
    """With a group's chance, its indicator moves to another column. Under `inner`, those columns are exact."""

    groups: list[Group]
    fills_enclosure = False
    name = "a one-hot group"

    @property
    def moving(self) -> Bools:
        return self.inner.moving | self._swapped

    @property
    def sized(self) -> Bools:
        return self.inner.sized | self._swapped

    @property
    def product(self) -> Product:
        product = super().product
        swaps = {column: product.swaps(column) for column in np.flatnonzero(product.swapped).tolist()}
        for group in self.groups:
            for column, off, on in zip(group.columns.tolist(), group.off, group.on, strict=True):
                swaps[column] = [(off, on), (on, off)]
        listed = Product.of(self.schema, swaps).rules
        fields = {name: getattr(listed, name) for name in ("swap_start", "swap_from", "swap_to")}
        return replace(product, rules=product.rules._replace(**fields))

    def check(self, rows: Floats) -> None:
        super().check(rows)
        for group in self.groups:
            values = rows[:, group.columns]
            is_on, subject = values == group.on, f"one-hot group {group.name!r}"
            for row, place in np.argwhere(~is_on & (values != group.off) & ~np.isnan(values))[:1]:
                name = self.schema.columns[group.columns[place]]
                raise InputError(f"{subject}: column {name!r} is neither 0 nor 1 at row position {row}")
            for row in np.flatnonzero(is_on.sum(axis=1) > 1)[:1]:
                names = listing(self.schema.columns[column] for column in group.columns[is_on[row]])
                raise InputError(f"{subject}: columns {names} are 1 together at row position {row}")

    def describe(self) -> Description:
        texts, names = list(self.inner.describe().rules), self.schema.columns
        for group in self.groups:
            swaps = [
                f"{names[origin]!r} becomes {listing(names[each] for each in group.columns[targets])}"
                for origin, targets in zip(group.columns.tolist(), group.targets, strict=True)
                if targets.any()
            ]
            for column in group.columns.tolist():
                texts[column] = (
                    f"one-hot for {group.name}: with probability {percent(group.chance)}, {some(swaps, 12)}"
                )
        summary = table_summary(texts, int(self.moving.sum()), "")
        return Description(f"{summary} The columns of a one-hot group change together.", texts)

    def draw_by_column(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        out = self.inner.draw_by_column(rows, keys, start, count)
        for group in self.groups:
            states, own_keys = group.states(rows), subkeys(subkeys(keys, _SWAPS), int(group.columns[0]))
            chances, counts = (
                uniforms(own_keys, start, count),
                group.targets.sum(axis=1)[states] * (states >= 0),
            )
            owners, draws = np.nonzero((chances < group.chance) & (counts > 0)[:, None])
            # A number that fell below the chance is uniform below it, and so picks the target too.
            picks = np.minimum(chances[owners, draws] / group.chance * counts[owners], counts[owners] - 1)
            targets = np.argsort(~group.targets, axis=1, kind="stable")[states[owners], picks.astype(np.intp)]
            out[owners[:, None], group.columns, draws[:, None]] = group.members[targets]
        return out

    def scaled(self, factor: float | Floats) -> Region:
        """A group's chance scales with the factor of any of its columns that is not 1."""
        factors, groups = np.broadcast_to(factor, self.schema.width), []
        for group in self.groups:
            own = factors[group.columns]
            if share := float(own[np.argmax(own != 1)]):
                groups.append(replace(group, chance=min(group.chance * share, 1.0)))
        inner = self.inner.scaled(factor)
        return OneHot(inner, groups) if groups else inner

    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        lower, upper = self.inner.hull(rows, scale)
        for group in self.groups:
            states = group.states(rows)
            which = np.flatnonzero((states >= 0) & (np.asarray(scale) > 0))
            cells = np.ix_(which, group.columns)
            lower[cells], upper[cells] = group.ends(group.reach(states[which]))
        return lower, upper

    def narrowed(self, rows: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        lower, upper = (each.copy() for each in self.inner.narrowed(rows, lower, upper))
        for group in self.groups:
            states = group.states(rows)
            cells = np.ix_(np.flatnonzero(states >= 0), group.columns)
            has_on, has_off = (
                (lower[cells] <= each) & (each <= upper[cells]) for each in (group.on, group.off)
            )
            others_have_off = (~has_off).sum(axis=1, keepdims=True) == ~has_off
            lower[cells], upper[cells] = group.ends(
                group.reach(states[states >= 0]) & has_on & others_have_off
            )
        return lower, upper

    def project(self, rows: Floats, points: Floats) -> Floats:
        """The state in reach whose indicator is most nearly on. Of equals, it is the row's own."""
        out = self.inner.project(rows, points)
        for group in self.groups:
            states = group.states(rows)
            which = np.flatnonzero(states >= 0)
            cells = np.ix_(which, group.columns)
            nearness = np.nan_to_num((points[cells] - group.off) / (group.on - group.off))
            nearness[np.arange(len(which)), states[which]] += 1e-9
            out[cells] = group.members[np.where(group.reach(states[which]), nearness, -np.inf).argmax(axis=1)]
        return out

    def values(self, rows: Floats, column: int) -> Floats | None:
        if not self._swapped[column]:
            return self.inner.values(rows, column)
        return np.unique(self.product.swaps(column))

    @cached_property
    def _swapped(self) -> Bools:
        """The columns that a swap leads from or to."""
        mask = np.zeros(self.schema.width, dtype=bool)
        for group in self.groups:
            mask[group.columns] = group.targets.any(axis=0) | group.targets.any(axis=1)
        return mask
