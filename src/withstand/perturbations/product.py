"""A rule for each column, as the arrays that the kernels in `laws` read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.data.schema import Schema
from withstand.errors import InputError
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules

_MOST_VALUES = 10_000


@dataclass(eq=False)
class Product:
    """The values that each column can take, whatever the others do."""

    schema: Schema
    rules: Rules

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
    def continuous(self) -> Bools:
        """A mask of the columns that have neither steps nor swaps."""
        return np.asarray((self.rules.step == 0) & ~self.swapped)

    def swaps(self, column: int) -> list[tuple[float, float]]:
        """A column's (from, to) pairs."""
        span = slice(*self.rules.swap_start[column : column + 2])
        return list(zip(self.rules.swap_from[span].tolist(), self.rules.swap_to[span].tolist(), strict=True))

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
