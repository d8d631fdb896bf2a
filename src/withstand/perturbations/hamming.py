"""The Hamming ball on categorical columns."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.data.inputs import Named
from withstand.data.schema import Schema
from withstand.errors import InputError, listing
from withstand.perturbations.base import Measure, Perturbation, changed, check_size
from withstand.perturbations.enclosure import Enclosure
from withstand.perturbations.independent import Independent
from withstand.perturbations.metric import Balls, check_radius
from withstand.perturbations.wording import Description
from withstand.randomness import uniforms
from withstand.rounding import ALLOWANCE


@dataclass(repr=False, eq=False)
class Hamming(Perturbation):
    """Up to `radius` columns take another of their `categories`, uniformly over all such rows.

    A missing value takes its part of a draw, and stays missing.

    Parameters
    ----------
    radius : float
        How many columns may change. A fraction of a column counts for nothing.
    categories : {column: list}
        All the values of each column that may change. The other columns are exact.

    Examples
    --------
    >>> import numpy as np
    >>> import withstand as ws
    >>> bits = ws.Hamming(1, {column: [0, 1] for column in range(5)})
    >>> bool(bits.sample(np.zeros((100, 5))).sum(axis=1).max() == 1)
    True
    """

    radius: float
    categories: Mapping[Hashable, Sequence[Any]]

    def __post_init__(self) -> None:
        check_radius(self.radius)
        if not (isinstance(self.categories, Mapping) and self.categories):
            raise InputError(f"Hamming takes {{column: its categories}}, not {self.categories!r}")
        for column, values in self.categories.items():
            listed = pd.api.types.is_list_like(values) and not pd.isna(list(values)).any()
            if not (listed and len(set(values)) == len(values) > 0):
                raise InputError(f"column {column!r} needs a list of distinct categories, not {values!r}")

    def scaled(self, factor: float) -> "Hamming":
        check_size("the scale", factor)
        return Hamming(self.radius * factor, self.categories)

    def _named(self) -> Named:
        return [(column, value) for column, values in self.categories.items() for value in values]

    def _measure(self, schema: Schema) -> "HammingBalls":
        positions = {schema.position(column): list(values) for column, values in self.categories.items()}
        codes = {at: np.unique([schema.read(at, each) for each in positions[at]]) for at in sorted(positions)}
        return HammingBalls(schema, self.radius, codes)


@dataclass(eq=False)
class HammingBalls(Balls):
    """The counting measure. All balls of one radius have the same number of members."""

    codes: dict[int, Floats]  # the sorted values of each column that can change

    @property
    def moving(self) -> Bools:
        return np.isin(np.arange(self.schema.width), list(self.codes)) & (self.changes > 0)

    @property
    def changes(self) -> int:
        """How many columns can change at once."""
        return min(math.floor(self.radius + ALLOWANCE), len(self.codes))

    @cached_property
    def _log_counts(self) -> Floats:
        """Entry (i, k) counts the ways to change at most k of the columns from the i-th on."""
        counts = np.zeros((len(self.codes) + 1, self.changes + 1))
        for index, values in reversed(list(enumerate(self.codes.values()))):
            others = math.log(len(values) - 1) if len(values) > 1 else -math.inf
            counts[index, 1:] = np.logaddexp(counts[index + 1, 1:], others + counts[index + 1, :-1])
        return counts

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        """Each column in turn stays with the share of the remaining members in which it does."""
        width, counts = len(self.codes), self._log_counts
        chances = uniforms(np.ascontiguousarray(keys), 2 * width * start, 2 * width * count)
        chances = chances.reshape(len(rows), count, width, 2)
        out, left = np.repeat(rows[:, None], count, axis=1), np.full((len(rows), count), self.changes)
        for index, (column, values) in enumerate(self.codes.items()):
            moves = chances[:, :, index, 0] >= np.exp(counts[index + 1] - counts[index])[left]
            left -= moves
            offsets = 1 + (chances[:, :, index, 1] * (len(values) - 1)).astype(np.int64)
            targets = values[(self._ranks(rows, column)[:, None] + offsets) % len(values)]
            np.copyto(out[:, :, column], targets, where=moves & ~np.isnan(rows[:, [column]]))
        return out

    def describe(self) -> Description:
        columns = listing(self.schema.columns[column] for column in self.codes)
        return Description(
            f"Up to {int(self.radius):,} of these columns take another category, uniformly: {columns}."
        )

    def enclosure(self, rows: Floats, scale: float | Floats = 1.0) -> Enclosure:
        """Every listed column may take each of its values, as long as few enough do."""
        lower, upper = rows.copy(), rows.copy()
        moves = np.broadcast_to(self.radius * scale + ALLOWANCE >= 1, len(rows))
        for column, values in self.codes.items():
            self._ranks(rows, column)
            which = moves & ~np.isnan(rows[:, column])
            lower[which, column], upper[which, column] = values[0], values[-1]
        return Enclosure(lower, upper, self._all_swaps, np.full(self.schema.width, float(self.radius)), 0.0)

    def contains(self, rows: Floats, points: Floats) -> Bools:
        moved, listed = changed(rows, points), np.zeros(rows.shape, dtype=bool)
        for column, values in self.codes.items():
            listed[:, column] = np.isin(points[:, column], values) & ~np.isnan(rows[:, column])
        return np.asarray(~np.any(moved & ~listed, axis=1) & (moved.sum(axis=1) <= self.changes))

    @cached_property
    def _all_swaps(self) -> Independent:
        """A column with very many values counts as taking all those between its ends."""
        pairs = {
            at: itertools.product(each.tolist(), repeat=2)
            for at, each in self.codes.items()
            if len(each) <= 100
        }
        return Independent.of(self.schema, pairs)

    def _ranks(self, rows: Floats, column: int) -> Ints:
        values, given = self.codes[column], rows[:, column]
        strangers = ~np.isin(given, values) & ~np.isnan(given)
        if strangers.any():
            value = self.schema.frame(rows[strangers][:1]).iloc[:, column].tolist()[0]
            problem = (
                f"column {self.schema.columns[column]!r} holds {value!r}, which is not among its categories"
            )
            with np.errstate(over="ignore"):
                is_rounded = np.isin(given[strangers], values.astype(np.float32)).all()
            # A smoothed model adds its noise in doubles, so it does not round the listed values.
            hint = ". It is one of them rounded to float32, so list them as np.float32 values"
            raise InputError(problem + hint * bool(is_rounded))
        return np.searchsorted(values, given)

    def values(self, rows: Floats, column: int) -> Floats | None:
        present = rows[~np.isnan(rows[:, column]), column]
        return np.union1d(present, self.codes.get(column, present))

    def log_ratio(self, inner: Self) -> float:
        return float(self._log_counts[0, -1] - inner._log_counts[0, -1])

    def widened(self, other: Self) -> Self:
        return replace(self, radius=self.changes + other.changes)

    def shares_space(self, other: Measure) -> bool:
        return (
            isinstance(other, HammingBalls)
            and self.codes.keys() == other.codes.keys()
            and all(np.array_equal(values, other.codes[column]) for column, values in self.codes.items())
        )
