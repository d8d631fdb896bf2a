"""Sums and products. Their linear relaxations keep the terms that cancel, which intervals alone would lose."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from withstand.arrays import Floats, Ints
from withstand.models.graph.operation import Hints, Operation, Span, per_unit
from withstand.rounding import DOUBLE_EPSILON

_SPARE = 16  # roundings beyond those of a sum itself
_UNDERFLOW = 1e-30  # times epsilon, it is more than the least number that its floats tell from zero


@dataclass(eq=False)
class Scale(Operation):
    """slope·x + offset for each value, however many scalers it took."""

    slopes: Floats
    offsets: Floats
    offset_sizes: Floats
    takes_missing = is_affine = True

    def _error(self, values: Floats, epsilon: float) -> Floats:
        changes = (self.slopes != 1) | (self.offset_sizes != 0) | (epsilon > DOUBLE_EPSILON)
        size = np.abs(values * self.slopes) + self.offset_sizes + _UNDERFLOW * (1 + np.abs(self.slopes))
        return np.asarray(_SPARE * epsilon * changes * size)

    def bounds(self, given: Span, epsilon: float) -> Span:
        low, high = np.where(self.slopes < 0, given[::-1], given)
        return Span(
            low * self.slopes + self.offsets - self._error(low, epsilon),
            high * self.slopes + self.offsets + self._error(high, epsilon),
        )

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[Floats, Floats]:
        error = np.abs(weights) * self._error(given.size, epsilon)
        return weights * self.slopes, weights @ self.offsets - error.sum(axis=1)

    def slope(self, inputs: int) -> Any:
        return sparse.diags_array(self.slopes, format="csr")

    def remainder(self, given: Span, made: Span, epsilon: float) -> Span:
        offsets = self.offsets * ~np.isnan(given.lower)
        return Span(offsets, offsets).widened(self._error(given.size, epsilon))

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        return Hints(hints.pull * np.sign(self.slopes), hints.stake)


@dataclass(eq=False)
class Affine(Operation):
    """`weights` @ x + `bias`, summed in any order."""

    weights: Floats  # (outputs, inputs)
    bias: Any = 0.0
    sizes: Any = None  # what rounding errors grow with, if not the weights
    bias_size: Any = 0.0  # and the terms that cancel in the bias
    bias_error: Any = 0.0
    is_affine = True

    def outputs(self, inputs: int) -> int:
        return len(self.weights)

    @cached_property
    def _absolute(self) -> Floats:
        return np.abs(self.weights)

    def _error(self, given: Span, epsilon: float) -> Floats:
        sizes = self._absolute if self.sizes is None else self.sizes
        size = given.size @ sizes.T + np.abs(self.bias) + self.bias_size + _UNDERFLOW
        return np.asarray((epsilon + 4 * DOUBLE_EPSILON) * (len(sizes.T) + _SPARE) * size + self.bias_error)

    def bounds(self, given: Span, epsilon: float) -> Span:
        middle = (given.lower + given.upper) / 2 @ self.weights.T + self.bias
        return Span(middle, middle).widened(given.width / 2 @ self._absolute.T + self._error(given, epsilon))

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[Floats, Floats]:
        constants = weights * self.bias - np.abs(weights) * self._error(given, epsilon)
        return weights @ self.weights, constants.sum(axis=1)

    def slope(self, inputs: int) -> Floats:
        return self.weights

    def remainder(self, given: Span, made: Span, epsilon: float) -> Span:
        return Span(self.bias, self.bias).widened(self._error(given, epsilon))

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        widths = given.width
        pull, stake = (per_unit(each, made.width) for each in hints[:2])
        return Hints(pull @ self.weights * widths, stake @ self._absolute * widths)


@dataclass(eq=False)
class Products(Operation):
    """Each output is a product of inputs. In `factors`, which has a row for each, −1 stands for the number 1."""

    factors: Ints

    def outputs(self, inputs: int) -> int:
        return len(self.factors)

    def _gathered(self, values: Floats, one: float) -> list[Floats]:
        padded = np.column_stack([values, np.full(len(values), one)])
        return [padded[:, column] for column in self.factors.T]

    def _scattered(self, parts: list[Floats], inputs: int) -> Floats:
        """The sum, for each input, of the parts of the factors that it is."""
        count, places = self.factors.size, self.factors.T.ravel() % (inputs + 1)
        matrix = sparse.csr_array((np.ones(count), (places, np.arange(count))), shape=(inputs + 1, count))
        return np.asarray((matrix @ np.hstack(parts).T).T[:, :inputs])

    def _error(self, size: Floats, epsilon: float) -> Floats:
        return (epsilon + 8 * DOUBLE_EPSILON) * (self.factors.shape[1] + _SPARE) * (size + _UNDERFLOW)

    def bounds(self, given: Span, epsilon: float) -> Span:
        made = Span(*np.ones((2, len(given.lower), len(self.factors))))
        for ends in zip(*(self._gathered(end, 1.0) for end in given), strict=True):
            corners = [first * second for first in made for second in ends]
            made = Span(np.minimum.reduce(corners), np.maximum.reduce(corners))
        return made.widened(self._error(made.size, epsilon))

    def _tangent(self, given: Span) -> tuple[Floats, list[Floats], list[Floats], list[Floats]]:
        """At the box's middle: each product, its slope along each factor, and each factor's value and radius."""
        middles = self._gathered((given.lower + given.upper) / 2, 1.0)
        whole = np.ones(middles[0].shape)
        slopes = [np.prod([whole, *middles[:at], *middles[at + 1 :]], axis=0) for at in range(len(middles))]
        return slopes[0] * middles[0], slopes, middles, self._gathered(given.width / 2, 0.0)

    def _remainder(
        self, value: Floats, slopes: list[Floats], middles: list[Floats], radii: list[Floats]
    ) -> Floats:
        """A bound on the terms in which two factors or more have left the middle."""
        largest = np.prod(np.abs(middles) + radii, axis=0)
        return np.asarray(largest - np.abs(value) - np.sum(np.abs(slopes) * radii, axis=0))

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[Floats, Floats]:
        """By the tangent plane, unless plain intervals do better."""
        tangent, inputs = self._tangent(given), given.lower.shape[1]
        lost = self._remainder(*tangent) + self._error(
            made.size, epsilon + DOUBLE_EPSILON * len(self.factors)
        )
        passed = self._scattered([weights * slope for slope in tangent[1]], inputs)
        constant = (weights * tangent[0] - np.abs(weights) * lost).sum(axis=1)
        constant -= (passed * (given.lower + given.upper) / 2).sum(axis=1)
        plain = made.least(weights).sum(axis=1)
        is_better = constant + given.least(passed).sum(axis=1) > plain
        return passed * is_better[:, None], np.where(is_better, constant, plain)

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        tangent, inputs = self._tangent(given), given.lower.shape[1]
        _, slopes, _, radii = tangent
        weights, moves = per_unit(hints.pull, made.width), 2 * np.multiply(slopes, radii)
        lost, stakes = np.abs(weights) * self._remainder(*tangent), per_unit(hints.stake, made.width)
        return Hints(
            self._scattered([weights * move for move in moves], inputs),
            self._scattered(
                [
                    stakes * np.abs(move) + lost * (radius > 0)
                    for move, radius in zip(moves, radii, strict=True)
                ],
                inputs,
            ),
        )
