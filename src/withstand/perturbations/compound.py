"""The base of the measures that add one kind of error to another measure.

They wrap an `Independent` and are none, so no method can take the rules of one for the whole law.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.enclosure import Enclosure
from withstand.perturbations.product import Product


@dataclass(eq=False)
class Compound(Measure):
    """Whatever a subclass does not change is as under `inner`. Its `name` says what it adds."""

    inner: Region
    projects = scales_by_column = True

    def __post_init__(self) -> None:
        self.schema, self.bounded = self.inner.schema, self.inner.bounded

    @property
    def moving(self) -> Bools:
        return self.inner.moving

    @property
    def sized(self) -> Bools:
        return self.inner.sized

    @property
    def idle(self) -> Bools:
        return self.inner.idle

    def check(self, rows: Floats) -> None:
        self.inner.check(rows)

    def strays(self, rows: Floats) -> Ints:
        return self.inner.strays(rows)

    def misfits(self, rows: Floats) -> Ints:
        return self.inner.misfits(rows)

    def _void_rules(self) -> Iterator[str]:
        return self.inner._void_rules()

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        return np.ascontiguousarray(self.draw_by_column(rows, keys, start, count).transpose(0, 2, 1))

    @abstractmethod
    def draw_by_column(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats: ...

    def values(self, rows: Floats, column: int) -> Floats | None:
        return self.inner.values(rows, column)


class CompoundRegion(Compound, Region):
    """One whose sets lie in known boxes."""

    @property
    def product(self) -> Product:
        """The steps and swaps of the enclosure."""
        if isinstance(self.inner, CompoundRegion):
            return self.inner.product
        assert isinstance(self.inner, Product)
        return Product(self.schema, self.inner.rules)

    def enclosure(self, rows: Floats, scale: float | Floats = 1.0) -> Enclosure:
        return Enclosure(*self.hull(rows, scale), self.product, np.zeros(self.schema.width), np.inf)

    def scaled(self, factor: float | Floats) -> Region:
        return replace(self, inner=self.inner.scaled(factor))

    def as_parameters(self, names: Sequence[str] = ()) -> str:
        return self.inner.as_parameters(names)
