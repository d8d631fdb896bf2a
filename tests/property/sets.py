"""The oracle's own account of a perturbation: its members, their masses, and whether a point is one of them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tests.property.laws import Exact
from tests.property.tables import Table


class Points(NamedTuple):
    owners: np.ndarray  # the row whose set each point is in
    cells: np.ndarray
    masses: np.ndarray | None = None


def same(first, second):
    """Which rows of cells are equal."""
    return np.all((first == second) | (np.isnan(first) & np.isnan(second)), axis=1)


@dataclass
class Product:
    """Each column moves by its own law. A missing value stays as it is."""

    table: Table
    laws: list

    @property
    def bounded(self):
        return all(law.bounded for law in self.laws)

    @property
    def has_doubles(self):
        """Whether some members lie between the values of a float32 column."""
        return any(
            law.continuous and c.type.single for c, law in zip(self.table.columns, self.laws, strict=True)
        )

    def _law(self, position, x):
        return Exact() if self.table.columns[position].is_missing(x) else self.laws[position]

    def _product(self, rows, scales, axis):
        """Every choice of one (value, mass) for each column, from `axis(position, x, scale)`."""
        owners, cells, masses = np.arange(len(rows)), [], np.ones(len(rows))
        for position in range(rows.shape[1]):
            keys = np.nan_to_num(rows[:, position], nan=np.inf) + 1j * scales
            _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
            axes = [axis(position, float(rows[row, position]), float(scales[row])) for row in firsts]
            sizes, flat = np.array([len(each) for each in axes]), np.array(list(itertools.chain(*axes)))
            counts = sizes[codes[owners]]
            parents = np.repeat(np.arange(len(owners)), counts)
            within = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
            owners = owners[parents]
            picks = (np.cumsum(sizes) - sizes)[codes[owners]] + within
            cells, masses = (
                [*(each[parents] for each in cells), flat[picks, 0]],
                masses[parents] * flat[picks, 1],
            )
        return Points(owners, np.column_stack(cells), masses)

    def members(self, rows, fitted, scales):
        def axis(position, x, scale):
            law, column = self._law(position, x), self.table.columns[position]
            return [(value, 0) for value in law.members(column, x, fitted.cuts[position], scale)]

        return self._product(rows, scales, axis)

    def weighed(self, rows, fitted):
        """Points whose masses add up to the exact error mass, or None if the model's cuts do not give that."""
        if (fitted.entry.splits is None or fitted.is_smooth) and any(law.continuous for law in self.laws):
            return None

        def axis(position, x, scale):
            return self._law(position, x).atoms(self.table.columns[position], x, fitted.cuts[position])

        return self._product(rows, np.ones(len(rows)), axis)

    def rounding(self, rows):
        """How far the floats' spacing can move each row's mass."""
        total = np.zeros(len(rows))
        for position, column in enumerate(self.table.columns):
            if self.laws[position].continuous:
                values, codes = np.unique(np.nan_to_num(rows[:, position]), return_inverse=True)
                total += np.array([self.laws[position].rounding(column, x) for x in values.tolist()])[codes]
        return total

    def _readings(self, column, value):
        """Beside a float32 column, small integers that noise has made fractional are stored in float32 too."""
        joins = column.type.name.endswith("int16") and any(each.type.single for each in self.table.columns)
        is_stored = joins and float(np.float32(value)) == value
        return [value, float(str(np.float32(value)))] if is_stored else [value]

    def contains(self, rows, points):
        inside = np.ones(len(rows), dtype=bool)
        for position, column in enumerate(self.table.columns):
            pairs = np.column_stack([rows[:, position], points[:, position]])
            keys = np.nan_to_num(pairs, nan=1e300).view(np.complex128).ravel()
            _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
            found = [
                any(
                    self._law(position, x).contains(column, x, each) for each in self._readings(column, value)
                )
                for x, value in pairs[firsts].tolist()
            ]
            inside &= np.array(found, dtype=bool)[codes]
        return inside


@dataclass
class NormBall:
    """The members of a box whose change, in radii, has a norm of at most 1."""

    box: Product
    radii: np.ndarray
    norm: float
    bounded = True

    @property
    def has_doubles(self):
        return self.box.has_doubles

    def _lengths(self, changes):
        moving = self.radii > 0
        return np.linalg.norm(np.nan_to_num(changes[:, moving]) / self.radii[moving], self.norm, axis=1)

    def members(self, rows, fitted, scales):
        """The box's members within the ball, and for a linear model the worst point against each class."""
        owners, cells, _ = self.box.members(rows, fitted, scales)
        free = ~np.column_stack(
            [c.is_missing(v) for c, v in zip(self.box.table.columns, rows.T, strict=True)]
        )
        for slope in fitted.slopes:
            pulls = free * slope * self.radii
            sizes = np.abs(pulls) / np.maximum(np.abs(pulls).max(axis=1, keepdims=True), 1e-300)
            changes = (
                np.sign(pulls)
                * (sizes == 1 if self.norm == 1 else sizes ** (1 / (self.norm - 1)))
                * self.radii
            )
            changes *= (scales * (1 - 1e-7) / np.maximum(self._lengths(changes), 1e-300))[:, None]
            owners, cells = np.append(owners, np.arange(len(rows))), np.vstack([cells, rows + changes])
        changes = np.nan_to_num(cells - rows[owners])
        # Along one axis, the ends are the box's. Elsewhere the norm's own rounding decides nothing.
        inside = (np.count_nonzero(changes, axis=1) <= 1) & (np.count_nonzero(self.radii) <= 1)
        inside |= self._lengths(changes) <= scales[owners] * (
            1 - 1e-14 * (np.count_nonzero(changes, axis=1) > 1)
        )
        return Points(owners[inside], cells[inside])

    def weighed(self, rows, fitted):
        return None

    def contains(self, rows, points):
        single = np.array([column.type.single for column in self.box.table.columns])
        rounding = np.where(single, np.spacing(np.float32(np.abs(points))), np.spacing(np.abs(points))) / 2
        changes = np.maximum(np.abs(points - rows) - rounding, 0)
        return self.box.contains(rows, points) & (self._lengths(changes) <= 1 + 1e-12)


@dataclass
class Listed:
    """Each row's set is its images under some maps of cells."""

    maps: list[Callable]
    masses: np.ndarray
    bounded, has_doubles = True, False

    def members(self, rows, fitted, scales):
        return self.weighed(rows, fitted)

    def weighed(self, rows, fitted):
        owners = np.tile(np.arange(len(rows)), len(self.maps))
        masses = np.repeat(self.masses / np.sum(self.masses), len(rows))
        return Points(owners, np.vstack([each(rows) for each in self.maps]), masses)

    def rounding(self, rows):
        return np.zeros(len(rows))

    def contains(self, rows, points):
        return np.any([same(each(rows), points) for each in self.maps], axis=0)


@dataclass
class FewChanges(Listed):
    """A Hamming ball, whose radius grows and shrinks with the scale."""

    radius: int
    everything: Listed  # with any number of changes

    def members(self, rows, fitted, scales):
        owners, cells, _ = self.everything.weighed(rows, fitted)
        changes = np.sum((cells != rows[owners]) & ~np.isnan(cells), axis=1)
        within = changes <= self.radius * scales[owners]
        return Points(owners[within], cells[within])
