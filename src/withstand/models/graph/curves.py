"""Functions of one value that are monotone on paper.

In floats they need not be: a logarithm may fall by an ulp as its argument grows. So each has a bound on its error.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from withstand.arrays import Floats
from withstand.models.graph.operation import Hints, Operation, Span
from withstand.rounding import DOUBLE_EPSILON

_ULPS = 8  # of a library's function, ours and the source's together. NumPy's are within 4


class Curve(Operation):
    """An increasing function. Beyond its domain it is NaN or infinite, and so is any curve of that."""

    takes_missing = True

    @abstractmethod
    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        """The function, moved by its error to one side: −1 or 1."""

    def bounds(self, given: Span, epsilon: float) -> Span:
        lower, upper = self.at(given.lower, -1, epsilon), self.at(given.upper, 1, epsilon)
        is_lost = ~np.isnan(given.lower) & ~np.isfinite([lower, upper, *given]).all(axis=0)
        return Span(np.where(is_lost, -np.inf, lower), np.where(is_lost, np.inf, upper))


def _moved(values: Floats, side: int, epsilon: float) -> Floats:
    underflow = np.finfo(np.float32 if epsilon > DOUBLE_EPSILON else np.float64).tiny
    return np.asarray(values + side * (_ULPS * epsilon * np.abs(values) + underflow))


@dataclass(eq=False)
class Function(Curve):
    """One of NumPy's or SciPy's own, whose error is relative."""

    function: Callable[[Floats], Any]
    least_integer_size = 2

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        return _moved(self.function(values), side, epsilon)


class Even(Function):
    """One that is the same for −x as for x, and grows with their size."""

    least_integer_size = 8
    _LARGEST = 2.0**31  # beyond which an integer's square wraps around

    def bounds(self, given: Span, epsilon: float) -> Span:
        nearest = np.abs(np.clip(0.0, *given))
        furthest = np.where(given.size < self._LARGEST, np.maximum(-given.lower, given.upper), np.inf)
        lower, upper = super().bounds(Span(nearest, furthest), epsilon)
        return Span(np.maximum(lower, 0.0), upper)

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        pull, stake, _ = super().trace(given, made, hints, beside)
        return Hints(pull * np.where(given.lower + given.upper < 0, -1, 1), stake)


@dataclass(eq=False)
class Clip(Curve):
    low: Any
    high: Any

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        clipped = np.minimum(np.maximum(values, self.low), self.high)
        return _moved(clipped, side, epsilon) if epsilon > DOUBLE_EPSILON else np.asarray(clipped)


class WideIntegers(Clip):
    """Values on their way to arithmetic in their own type."""

    least_integer_size = 8


class Present(Curve):
    """Values as they are, unless they are missing: what then fills them in is not known."""

    takes_missing = False

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        return values

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[Floats, Floats]:
        return weights, np.zeros(len(weights))


@dataclass(eq=False)
class BoxCox(Curve):
    """(x^λ − 1)/λ. The error allows for that formula and for the one with `expm1`."""

    lambdas: Floats

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        return _power(np.log(values), self.lambdas, side, epsilon)


@dataclass(eq=False)
class YeoJohnson(BoxCox):
    mirrored: Floats  # 2 − λ, for values below 0, in the floats that λ is kept in

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        """The two halves meet at 0, each with its own error, which a bound on the other half must allow for."""
        logs, zeros = np.log1p(np.abs(values)), np.zeros(values.shape)
        above, below = (
            _power(np.where(values >= 0, logs, zeros), self.lambdas, side, epsilon),
            -_power(np.where(values < 0, logs, zeros), self.mirrored, -side, epsilon),
        )
        if side < 0:
            found = np.where(values >= 0, above, np.minimum(below, above))
        else:
            found = np.where(values < 0, below, np.maximum(above, below))
        return np.where(np.isnan(values), np.nan, found)


def _power(logs: Floats, lambdas: Floats, side: int, epsilon: float) -> Floats:
    exponents = lambdas * logs
    values = np.where(lambdas == 0, logs, np.expm1(exponents) / lambdas)
    inner = (1 + np.abs(exponents) + np.abs(lambdas)) * np.exp(exponents) / np.abs(lambdas)
    return np.asarray(values + side * _ULPS * epsilon * (np.abs(values) + np.where(lambdas == 0, 1, inner)))


@dataclass(eq=False)
class Interpolation(Curve):
    """Straight lines between points whose heights lie from 0 to 1, and level beyond them."""

    knots: Floats
    heights: Floats

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        found = np.interp(_moved(values, side, epsilon), self.knots, self.heights)
        return np.asarray(found + side * _ULPS * epsilon)


@dataclass(eq=False)
class Quantiles(Curve):
    """scikit-learn's ranks. A value that several quantiles share gets the middle of theirs."""

    quantiles: Floats  # (ranks, values)
    ranks: Floats
    is_normal: bool
    takes_sparse = False  # whose zeros it leaves out
    _NEAR_END = 1e-7

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        ranks, reach = np.empty(values.shape), self._NEAR_END * self.is_normal
        for index, knots in enumerate(self.quantiles.T):
            rising = np.interp(values[:, index], knots, self.ranks)
            ranks[:, index] = (rising - np.interp(-values[:, index], -knots[::-1], -self.ranks[::-1])) / 2
        first, last = self.quantiles[[0, -1]]
        if self.is_normal:
            nudged = values + side * _ULPS * epsilon * (np.abs(values) + reach)
            ranks[nudged + reach > last], ranks[nudged - reach < first] = 1, 0
        else:
            ranks[values == last], ranks[values == first] = 1, 0
        is_inside = (values > first) & (values < last)  # the ends are given 0 and 1 outright
        ranks = np.clip(ranks + side * _ULPS * epsilon * is_inside, 0, 1)
        if not self.is_normal:
            return ranks
        end = reach - DOUBLE_EPSILON
        return _moved(np.clip(ndtri(ranks), ndtri(end), ndtri(1 - end)), side, 4 * epsilon)
