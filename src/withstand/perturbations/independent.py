"""The measure under which each column moves on its own. `Box`, `Gaussian` and `Columns` all come to this."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.errors import listing
from withstand.perturbations import laws
from withstand.perturbations.base import Region
from withstand.perturbations.enclosure import Enclosure
from withstand.perturbations.product import Product
from withstand.perturbations.wording import UNCHANGED, Description, rule_texts, some, table_summary


@dataclass(eq=False)
class Independent(Product, Region):
    """A product of one distribution per column."""

    swap_texts: dict[int, str] = field(default_factory=dict)  # each column's swaps as the user wrote them

    def __post_init__(self) -> None:
        self.bounded = not self.rules.sigma.any()

    @property
    def moving(self) -> Bools:
        rules = self.rules
        return (rules.below + rules.above + rules.relative + rules.sigma > 0) | self.swapped

    def rules_at(self, row: Floats) -> laws.Rules:
        """They are the same for every row."""
        return self.rules

    def strays(self, rows: Floats) -> Ints:
        if not np.isfinite([self.rules.minimum, self.rules.maximum]).any():
            return super().strays(rows)
        return np.asarray(((rows < self.rules.minimum) | (rows > self.rules.maximum)).sum(axis=0))

    def _void_rules(self) -> Iterator[str]:
        rules = self.rules
        reach = np.maximum(rules.below, rules.above) * (1 + 1e-9)
        if np.any(short := (reach > 0) & (reach < rules.step) & (rules.relative == 0)):
            names = listing(self.schema.columns[position] for position in np.flatnonzero(short))
            yield f"The step of column {names} is larger than its radius, so that column never changes."

    def describe(self) -> Description:
        moving = int(self.moving.sum())
        if len(self.schema.shape) > 1:
            summary, texts = (
                f"Each value changes independently: {some(rule_texts(self.rules, distinct=True))}.",
                [],
            )
        else:
            texts = [self.swap_texts.get(column, text) for column, text in enumerate(rule_texts(self.rules))]
            summary = table_summary(texts, moving, "independently")
        return Description(summary if moving else UNCHANGED, texts, independent=True)

    def as_parameters(self, names: Sequence[str] = ()) -> str:
        texts = rule_texts(self.rules)
        named = dict.fromkeys(f"{name}: {text}" for name, text in zip(names, texts, strict=False))
        return "; ".join(named) if names else some(texts)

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

    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        """A Gaussian column ends at `GAUSSIAN_REACH` standard deviations."""
        lower, upper = np.empty(rows.shape), np.empty(rows.shape)
        laws.fill_ends(
            self.rules, np.ascontiguousarray(rows), np.full(len(rows), scale, np.float64), lower, upper
        )
        return lower, upper

    def enclosure(self, rows: Floats, scale: float | Floats = 1.0) -> Enclosure:
        return Enclosure(*self.hull(rows, scale), self, np.zeros(self.schema.width), math.inf)

    def project(self, rows: Floats, points: Floats) -> Floats:
        out = np.array(points, dtype=np.float64, order="C")
        laws.fill_nearest(self.rules, np.ascontiguousarray(rows), out)
        return out

    def values(self, rows: Floats, column: int) -> Floats | None:
        present = rows[~np.isnan(rows[:, column]), column]
        found = [np.empty(0)]
        for value in np.unique(present).tolist():
            members = self.members(column, value)
            if members is None:
                return None
            found.append(members)
        return np.unique(np.concatenate(found))
