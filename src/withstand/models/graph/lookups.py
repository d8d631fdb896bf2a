"""Features that are read from tables, which the source's own transformers have filled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Bools, Floats, Ints
from withstand.models.graph.operation import CURVATURE, Hints, Operation, Span, per_unit


@dataclass(eq=False)
class Lookup(Operation):
    """The features of one column. Row i of `table` is for values up to `ends[i]`; the last two are for the rest,
    and for a missing value."""

    ends: Floats
    table: Floats
    takes_missing = True

    def outputs(self, inputs: int) -> int:
        return int(self.table.shape[1])

    def _pieces(self, given: Span) -> list[Ints]:
        """For each box, its first piece, its next, and so on. One that has no more repeats its last."""
        first, last = (
            np.where(np.isnan(end[:, 0]), len(self.ends) + 1, np.searchsorted(self.ends, end[:, 0]))
            for end in given
        )
        return [np.minimum(first + step, last) for step in range((last - first).max(initial=0) + 1)]

    def bounds(self, given: Span, epsilon: float) -> Span:
        """A feature that is missing in some pieces only is not known."""
        first, *others = self._pieces(given)
        lower = upper = some = self.table[first]
        for pieces in others:
            found = self.table[pieces]
            lower, upper, some = np.minimum(lower, found), np.maximum(upper, found), np.fmin(some, found)
        is_mixed = np.isnan(lower) & ~np.isnan(some)
        return Span(np.where(is_mixed, -np.inf, lower), np.where(is_mixed, np.inf, upper))

    def _sums(self, given: Span, weights: Floats) -> tuple[Floats, Ints]:
        pieces = self._pieces(given)
        sums = [np.where(weights == 0, 0.0, weights * self.table[each]).sum(axis=1) for each in pieces]
        return np.array(sums), np.array(pieces)

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[None, Floats]:
        return None, self._sums(given, weights)[0].min(axis=0)

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        sums, pieces = self._sums(given, per_unit(hints.pull, made.width))
        stake = np.where(made.width > 0, hints.stake, 0).sum(axis=1) + CURVATURE * np.ptp(sums, axis=0)
        middle = np.append(self.ends, [np.nan, np.nan])[(pieces[0] + pieces[-1] - 1) // 2]
        cut = np.where(pieces[0] < pieces[-1], middle, np.nan)
        return Hints((sums[-1] - sums[0])[:, None], stake[:, None], cut[:, None])


@dataclass(eq=False)
class JointLookup(Operation):
    """The features of several columns, for each combination of their values. Nothing is known until a box has one."""

    keys: Floats
    table: Floats
    takes_missing = True

    def outputs(self, inputs: int) -> int:
        return int(self.table.shape[1])

    @cached_property
    def _index(self) -> pd.MultiIndex:
        return _as_index(self.keys)

    def bounds(self, given: Span, epsilon: float) -> Span:
        places = self._index.get_indexer(_as_index(given.lower))
        found, is_known = self.table[places], ((places >= 0) & ~given.width.any(axis=1))[:, None]
        return Span(np.where(is_known, found, -np.inf), np.where(is_known, found, np.inf))

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        return Hints(*np.zeros((2, *given.lower.shape)))


def _as_index(values: Floats) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays(np.nan_to_num(values + 0.0, nan=np.inf).T)


@dataclass(eq=False)
class Imputed(Operation):
    """Features as their formulas give them, but where the column is missing or holds an imputer's marker.

    The inputs are the formulas' values, and then each one's column.
    """

    of_missing: Floats
    marker: Span  # the doubles that round to it, or NaN
    of_marker: Floats
    takes_missing = True

    def outputs(self, inputs: int) -> int:
        return inputs // 2

    def _exceptions(self, given: Span) -> tuple[Bools, Bools]:
        low, high = (end[:, len(self.of_missing) :] for end in given)
        return np.isnan(low), (low <= self.marker.upper) & (high >= self.marker.lower)

    def bounds(self, given: Span, epsilon: float) -> Span:
        (is_missing, is_marked), made = self._exceptions(given), []
        for end, further in zip(given, (np.minimum, np.maximum), strict=True):
            own = end[:, : len(self.of_missing)]
            made.append(
                np.select([is_missing, is_marked], [self.of_missing, further(own, self.of_marker)], own)
            )
        is_mixed = is_marked & np.isnan(self.of_marker)
        return Span(np.where(is_mixed, -np.inf, made[0]), np.where(is_mixed, np.inf, made[1]))

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[Floats, Floats]:
        is_apart = np.logical_or(*self._exceptions(given))
        return _for_formulas(weights * ~is_apart), made.least(weights * is_apart).sum(axis=1)

    def slope(self, inputs: int) -> Any:
        return sparse.eye_array(inputs // 2, inputs, format="csr")

    def remainder(self, given: Span, made: Span, epsilon: float) -> Span:
        is_apart = np.logical_or(*self._exceptions(given))
        own, results = (
            np.where(np.isnan(each), 0.0, each)[..., : is_apart.shape[1]] for each in (given, made)
        )
        return Span(*np.where(is_apart, np.subtract(results, own[::-1]), 0.0))

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        return Hints(_for_formulas(hints.pull), _for_formulas(hints.stake))


def _for_formulas(amounts: Floats) -> Floats:
    return np.hstack([amounts, np.zeros(amounts.shape)])
