"""What every operation of a graph offers. Arrays have a row for each box, and a column for each value."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats


class Span(NamedTuple):
    """Values lie from `lower` to `upper`. Both are NaN for a missing one, and infinite if nothing is known."""

    lower: Floats
    upper: Floats

    @property
    def width(self) -> Floats:
        return np.fmax(self.upper - self.lower, 0.0)

    @property
    def size(self) -> Floats:
        """The largest absolute value, and 0 for a missing one."""
        return np.fmax(np.maximum(-self.lower, self.upper), 0.0)

    def widened(self, error: Floats | float) -> "Span":
        return Span(self.lower - error, self.upper + error)

    def least(self, weights: Floats) -> Floats:
        """The least of each weighted value. One without a weight may be missing."""
        return np.where(weights == 0, 0.0, weights * np.where(weights > 0, self.lower, self.upper))


class Hints(NamedTuple):
    """Guides for splitting a box, in units of the margin. They prove nothing."""

    pull: Floats  # about how much the margin grows as a value crosses its span
    stake: Floats  # about how much its bound loses because the span is so wide
    cut: Floats | None = None  # where to split the span, or NaN


class Operation(ABC):
    """A function whose results the source model works out in floats that have some `epsilon`."""

    takes_missing = False  # if not, nothing is known of a box in which one of its inputs is missing
    is_affine = False  # whether its `remainder` is a constant, but for rounding
    takes_sparse = True  # whether the source does the same to a sparse matrix
    least_integer_size = 1  # in bytes. NumPy works in half precision on narrower ones, or overflows

    def outputs(self, inputs: int) -> int:
        return inputs

    @abstractmethod
    def bounds(self, given: Span, epsilon: float) -> Span:
        """Spans that hold the source's own results, for any inputs in the given ones."""

    def relax(self, given: Span, made: Span, weights: Floats, epsilon: float) -> tuple[Floats | None, Floats]:
        """Weights on the inputs, if any, and a constant: their sum is at most the weighted outputs in the box."""
        return None, made.least(weights).sum(axis=1)

    def slope(self, inputs: int) -> Any:
        """A matrix for the part of it that is linear in the same way on every box, or None."""
        return None

    def remainder(self, given: Span, made: Span, epsilon: float) -> Span:
        """Spans that hold the results less that part. A missing value counts as 0, going in and coming out."""
        return made

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        """The hints on the inputs, from those on the outputs. Later operations pull on the inputs by `beside`.

        By default each output grows with its own input.
        """
        return Hints(hints.pull, hints.stake + CURVATURE * np.abs(hints.pull))


@dataclass(eq=False)
class SideBySide(Operation):
    """An increasing operation for each input."""

    operations: Sequence[Operation]

    def bounds(self, given: Span, epsilon: float) -> Span:
        parts = [
            each.bounds(Span(given.lower[:, [at]], given.upper[:, [at]]), epsilon)
            for at, each in enumerate(self.operations)
        ]
        return Span(*np.concatenate(parts, axis=2))


CURVATURE = 0.1  # the share of its pull that an operation without a linear relaxation puts at stake


def per_unit(amounts: Floats, widths: Floats) -> Floats:
    return np.divide(amounts, widths, out=np.zeros(amounts.shape), where=widths > 0)
