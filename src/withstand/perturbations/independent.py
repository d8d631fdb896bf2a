"""The measure under which each column moves on its own. `Box`, `Gaussian` and `Columns` all come to this."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.data.schema import Schema
from withstand.errors import InputError, listing
from withstand.perturbations import laws
from withstand.perturbations.base import Region
from withstand.perturbations.laws import Rules

_MOST_VALUES = 10_000


@dataclass(eq=False)
class Independent(Region):
    """A product of one distribution per column."""

    schema: Schema
    rules: Rules

    def __post_init__(self) -> None:
        self.bounded = not self.rules.sigma.any()

    @classmethod
    def of(
        cls,
        schema: Schema,
        swaps: Mapping[int, Iterable[tuple[float, float]]] | None = None,
        **vectors: Floats,
    ) -> Self:
        """Build one from some fields of `Rules`, and the (from, to) pairs of each column that has swaps."""
        fields = {name: np.zeros(schema.width) for name in Rules._fields}
        fields |= {"minimum": np.full(schema.width, -np.inf), "maximum": np.full(schema.width, np.inf)}
        fields |= {"float_size": schema.float_sizes.astype(np.float64), **vectors}
        crossed = np.flatnonzero(~(fields["minimum"] <= fields["maximum"]))
        if len(crossed):
            raise InputError(
                f"the lower bound of column {schema.columns[crossed[0]]!r} is above its upper bound"
            )
        triples = {(column, *pair) for column, pairs in (swaps or {}).items() for pair in pairs}
        columns, origins, targets = np.array(sorted(triples), dtype=np.float64).reshape(-1, 3).T.copy()
        starts = np.searchsorted(columns, np.arange(schema.width + 1))
        rules = Rules._make(fields.values())
        return cls(schema, rules._replace(swap_start=starts, swap_from=origins, swap_to=targets))

    @property
    def swapped(self) -> Bools:
        """A mask of the columns that have swaps."""
        return np.diff(self.rules.swap_start) > 0

    @property
    def moving(self) -> Bools:
        rules = self.rules
        return (rules.below + rules.above + rules.relative + rules.sigma > 0) | self.swapped

    def strays(self, rows: Floats) -> Ints:
        if not np.isfinite([self.rules.minimum, self.rules.maximum]).any():
            return super().strays(rows)
        return np.asarray(((rows < self.rules.minimum) | (rows > self.rules.maximum)).sum(axis=0))

    def cautions(self) -> Iterator[str]:
        yield from super().cautions()
        rules = self.rules
        reach = np.maximum(rules.below, rules.above) * (1 + 1e-9)
        if np.any(short := (reach > 0) & (reach < rules.step) & (rules.relative == 0)):
            names = listing(self.schema.columns[position] for position in np.flatnonzero(short))
            yield f"The step of column {names} is larger than its radius, so that column never changes."

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        out = np.empty((len(rows), count, rows.shape[1]))
        laws.fill_draws(self.rules, np.ascontiguousarray(rows), np.ascontiguousarray(keys), start, out)
        return out

    def scaled(self, factor: float | Floats) -> "Independent":
        """Swaps keep their targets while their chance scales, and vanish at a factor of 0."""
        rules = self.rules
        factors = np.broadcast_to(factor, self.schema.width)
        return Independent.of(
            self.schema,
            {column: self.swaps(column) for column in np.flatnonzero(self.swapped & (factors > 0)).tolist()},
            **{name: getattr(rules, name) * factors for name in ("below", "above", "relative", "sigma")},
            **{name: getattr(rules, name) for name in ("step", "minimum", "maximum")},
            swap_chance=np.minimum(rules.swap_chance * factors, 1.0),
        )

    def swaps(self, column: int) -> list[tuple[float, float]]:
        """A column's (from, to) pairs."""
        span = slice(*self.rules.swap_start[column : column + 2])
        return list(zip(self.rules.swap_from[span].tolist(), self.rules.swap_to[span].tolist(), strict=True))

    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        """A Gaussian column ends at `laws.GAUSSIAN_REACH` standard deviations."""
        lower, upper = np.empty(rows.shape), np.empty(rows.shape)
        laws.fill_ends(
            self.rules, np.ascontiguousarray(rows), np.full(len(rows), scale, np.float64), lower, upper
        )
        return lower, upper

    def project(self, rows: Floats, points: Floats) -> Floats:
        out = np.array(points, dtype=np.float64, order="C")
        laws.fill_nearest(self.rules, np.ascontiguousarray(rows), out)
        return out

    def furthest(self, rows: Floats, directions: Floats, scale: float | Floats = 1.0) -> Floats:
        lower, upper = self.hull(rows, scale)
        return np.where(directions > 0, upper, np.where(directions < 0, lower, np.clip(rows, lower, upper)))

    def members(self, column: int, value: float) -> Floats | None:
        """The sorted values that one value of a column can become, or None if they are not few."""
        if self.swapped[column]:
            return np.unique([value, *(target for origin, target in self.swaps(column) if origin == value)])
        low, high = laws.ends(self.rules, column, value, 1.0)
        step = self.rules.step[column]
        if low < high and high - low > step * _MOST_VALUES:
            return None
        members = [low]
        while members[-1] < high:
            members.append(laws.member_above(self.rules, column, value, members[-1]))
        return np.array(members)

    def values(self, rows: Floats, column: int) -> Floats | None:
        present = rows[~np.isnan(rows[:, column]), column]
        found = [np.empty(0)]
        for value in np.unique(present).tolist():
            members = self.members(column, value)
            if members is None:
                return None
            found.append(members)
        return np.unique(np.concatenate(found))
