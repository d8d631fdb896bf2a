"""Following a batch through a network that is really run, to learn which layers it has.

Beside each tensor stands an array of *tags* of the same shape. A tag says which row of the batch a number belongs to,
and which *unit* it is: an input, or an output of one of the layers so far. Whatever only moves numbers is done to the
tags as well, so views, slices and writes in place need no rules of their own. Before each layer the tags must show
that every row gets the same treatment, and reads no other row.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.models.cores.blocks import Layers
from withstand.models.cores.layers import Value, Wiring
from withstand.models.geometry import Opaque
from withstand.rounding import DOUBLE_EPSILON, SINGLE_EPSILON

# A tag is row·_ROW + unit, as a double, so that any operator can move it. Units start at 1.
ZERO, UNKNOWN = 0.0, math.nan  # the tags of a zero that pads a tensor, and of any other constant in it
_ROW = 2.0**32
_MOST_TAGS = 2**21  # in the largest batch that is followed
_FULL_BATCH = 16  # libraries choose other kernels from this size

Shape = Sequence[int]


class Tape:
    """The layers that a batch of `count` rows has met. Each method takes tags, and gives those of its result."""

    def __init__(self, count: int, width: int, wires: bool) -> None:
        self.count, self.epsilon = count, DOUBLE_EPSILON
        self._wiring = Wiring((width,), DOUBLE_EPSILON) if wires else None
        self._values: list[Value | None] = [self._wiring.input] if self._wiring else []
        self._starts, self._digest = [1], hashlib.sha256()
        self.input = self._fresh((count, width))

    def computes_in(self, dtype: str) -> None:
        """Note the type of a tensor, by its NumPy name."""
        if dtype not in ("float32", "float64"):
            raise Opaque(f"it computes in {dtype}, and proofs allow only for float32 and float64")
        self.epsilon = max(self.epsilon, SINGLE_EPSILON * (dtype == "float32"))

    def dense(self, given: Floats, weights: Any, bias: Any = None) -> Floats:
        """`given @ weights + bias`, where the weights are a matrix or a vector."""
        if np.ndim(weights) > 2:
            raise Opaque("it multiplies by a stack of matrices")
        shape, matrix = (*given.shape[:-1], *weights.shape[1:]), weights.reshape(len(weights), -1).T
        if np.ndim(bias) > 1 and math.prod(bias.shape[:-1]) > 1:
            return self.normalisation(self.dense(given, weights), shift=bias)
        bias = None if bias is None else np.ravel(bias)
        return self._layer(Wiring.dense, shape, [given], (-1, given.shape[-1]), matrix, bias)

    def convolution(self, given: Floats, shape: Shape, kernel: Any, *settings: Any) -> Floats:
        """`shape` is that of the result, and the rest is as for `Wiring`."""
        return self._layer(Wiring.convolution, shape, [given], self._image(given), kernel, *settings)

    def average_pool(self, given: Floats, shape: Shape, window: Shape, *settings: Any) -> Floats:
        """Over the last axes, one for each side of the window."""
        sides = (-1, *given.shape[-len(window) :])
        return self._layer(Wiring.average_pool, shape, [given], sides, window, *settings)

    def mean(self, given: Floats, shape: Shape, axes: Shape) -> Floats:
        count = math.prod(given.shape[axis] for axis in axes)
        last = np.moveaxis(given, list(axes), range(-len(axes), 0)).reshape(-1, count)
        return self.average_pool(last, shape, [count])

    def normalisation(
        self, given: Floats, mean: Any = 0.0, deviation: Any = 1.0, scale: Any = 1.0, shift: Any = 0.0
    ) -> Floats:
        """(given − mean)/deviation·scale + shift, with NumPy's broadcasting."""
        constants = (mean, deviation, scale, shift)
        given = np.broadcast_to(given, np.broadcast_shapes(given.shape, *map(np.shape, constants)))
        spread = (self._for_a_row(each, given) for each in constants)
        return self._layer(Wiring.normalisation, given.shape, [given], (-1,), *spread)

    def batch_norm(
        self, given: Floats, mean: Any, variance: Any, spare: float, scale: Any, shift: Any
    ) -> Floats:
        """With running statistics for each channel. `spare` is added to the variance."""
        with np.errstate(invalid="ignore"):
            constants = (mean, np.sqrt(np.asarray(variance, np.float64) + spare), scale, shift)
        return self.normalisation(
            given, *(np.reshape(each, (-1, *[1] * (given.ndim - 2))) for each in constants)
        )

    def sum(self, first: Floats, second: Floats) -> Floats:
        both = np.broadcast_arrays(first, second)
        return self._layer(Wiring.sum, both[0].shape, both, (-1,))

    def rectifier(self, given: Floats, leak: Any = 0.0) -> Floats:
        return self._layer(Wiring.rectifier, given.shape, [given], (-1,), self._for_a_row(leak, given))

    def opaque(self, given: Floats) -> Floats:
        """New units that no layer may read, such as those of a last softmax."""
        return self._layer(None, given.shape, [given], (-1,))

    def units(self, tags: Floats) -> Ints:
        """Those of each row in turn, which must be the same for all rows. Padding is 0."""
        if tags.size % self.count or not tags.size:
            raise Opaque("it mixes the rows of a batch")
        rows = tags.reshape(self.count, -1)
        if np.isnan(rows[0]).any():
            raise Opaque("it puts constants among a row's values")
        steps = _ROW * np.arange(self.count)[:, None] * (rows[0] != ZERO)
        if rows[0].max() >= _ROW or not np.array_equal(rows, rows[0] + steps):
            raise Opaque("it mixes the rows of a batch")
        return rows[0].astype(np.int64)

    def end(self, scores: Floats) -> None:
        """Note which numbers are the network's scores."""
        self._scores = self.units(scores)
        self._note(self._scores, self.epsilon)
        self.width = len(self._scores)

    def core(self, mix: Floats | None = None, shift: Any = None, epsilon: float = 0.0) -> Layers:
        """The network that ends in those scores, or in `mix @ scores + shift`, in floats with at least this epsilon."""
        assert self._wiring is not None
        self._wiring.epsilon, scores = max(self.epsilon, epsilon), self._value(self._scores)
        return self._wiring.core(scores if mix is None else self._wiring.dense(scores, mix, shift))

    def _layer(
        self,
        layer: Callable[..., Value] | None,
        shape: Shape,
        given: Sequence[Floats],
        sides: Shape,
        *settings: Any,
    ) -> Floats:
        """`sides` is the shape in which the layer takes one row."""
        operands = [self.units(each) for each in given]
        self._note(getattr(layer, "__name__", ""), sides, *operands, *settings)
        if self._wiring is not None:
            values = [self._value(each).reshaped(*sides) for each in operands]
            value = layer and layer(self._wiring, *values, *settings)
            if value is not None and self.count * math.prod(value.shape) != math.prod(shape):
                raise Opaque("it has a window that reaches past the edge of its input")
            self._values.append(value)
        return self._fresh(shape)

    def _value(self, units: Ints) -> Value:
        """Units of several layers are the sum of a masked selection from each."""
        wiring, total = self._wiring, None
        assert wiring is not None
        layers = np.searchsorted(self._starts, units, side="right") - 1
        for layer in np.unique(layers[layers >= 0]):
            own, part = layers == layer, self._values[layer]
            if part is None:
                raise Opaque("it goes on after a softmax or a sigmoid")
            places = np.where(own, units - self._starts[layer], 0)
            if not np.array_equal(places, np.arange(math.prod(part.shape))):
                part = wiring.selection(part, places)
            part = part.reshaped(-1) if own.all() else wiring.normalisation(part.reshaped(-1), scale=own)
            total = part if total is None else wiring.sum(total, part)
        if total is None:
            raise Opaque("it has a layer that reads nothing but padding")
        return total

    def _fresh(self, shape: Shape) -> Floats:
        self._starts.append(self._starts[-1] + math.prod(shape) // self.count)
        tags = _ROW * np.arange(self.count)[:, None] + np.arange(*self._starts[-2:])
        return tags.reshape(shape)

    def _image(self, given: Floats) -> Shape:
        if len(given) != self.count:
            raise Opaque("it does not keep one image for each row of a batch")
        return given.shape[1:]

    def _for_a_row(self, constant: Any, given: Floats) -> Floats:
        if np.size(constant) == 1:
            return np.asarray(constant, np.float64).reshape(())
        self.units(given)
        rows = np.broadcast_to(constant, given.shape).reshape(self.count, -1)
        if not np.array_equal(rows, np.broadcast_to(rows[0], rows.shape), equal_nan=True):
            raise Opaque("it has other constants for each row of a batch")
        return rows[0].astype(np.float64)

    def _note(self, *things: Any) -> None:
        for each in things:
            is_array = isinstance(each, np.ndarray)
            self._digest.update(repr((each.shape, each.dtype) if is_array else each).encode())
            self._digest.update(each.tobytes() if is_array else b"")


def followed(follow: Callable[[Tape], None], width: int, least: int, most: int) -> Tape:
    """A tape with the layers that `follow` notes, if they are the same for batches of several sizes in a range."""
    first = Tape(min(max(2, least), most), width, wires=True)
    follow(first)
    largest = max(least, min(most, max(_FULL_BATCH, _MOST_TAGS // first._starts[-1])))
    for count in (least, largest):
        follow(other := Tape(count, width, wires=False))
        if other._digest.digest() != first._digest.digest():
            raise Opaque("its layers change from one batch to the next, or with the size of the batch")
    return first
