"""How an importer describes a ReLU network: it calls a `Wiring` once for each layer, in the order in which they run.

    wiring = Wiring((1, 28, 28), SINGLE_EPSILON)        # one input's shape, with no batch axis
    x = wiring.normalisation(wiring.input, mean, std)
    x = wiring.rectifier(wiring.convolution(x, kernel, bias, stride=2, padding=1))
    x = wiring.sum(x, wiring.convolution(x, other_kernel, None, padding=1))     # a value may be used many times
    x = wiring.dense(wiring.average_pool(x, 2).reshaped(-1), weights, bias)
    core = wiring.core(x)
    geometry = Geometry(core, logits, link=..., error=tie_error(core.epsilon))

Each call gives a `Value`, which has a `shape` and is laid out in C order, channels first. Parameters are arrays of any
float type. A call raises `Opaque` if shapes do not fit, if a parameter is not finite, or if the network is past
`MOST_UNITS` or `MOST_WEIGHTS`, and it does so before it builds anything large.

`epsilon` is that of the narrowest floats in the source's arithmetic. Proofs then hold for a cast of the input to those
floats, for any order of summation, for fused multiply-adds, for denormals that are flushed, and for any folding of the
layers between two rectifiers. They do not hold for TF32, autocast, or convolution by Winograd's or Fourier's transform:
the importer must raise `Opaque` where the source may use those.

In the `Geometry`:

- `scores` gives the source's own values of what was passed to `core`, on the model's own input, to check the import.
  A single output is always the second of two scores, and the first is 0.
- `error` is `tie_error(epsilon)` if the label is read after a softmax, a log-softmax or a sigmoid. Those are no layers.
- `link` is `Link("logistic", epsilon=epsilon)` if the second of two classes' probability is the softmax, or the sigmoid
  of a single output. It is `Link(epsilon=epsilon)` if the number is that output itself, and else None.
- `is_regression` says that there is no label.

An `Importer.describe` that returns this needs nothing more. A view that calls the source in its own way, as PyTorch's
does, returns itself beside the geometry, and keeps its class.

For searches, `model.layers` is a `cores.layered.Layered` on any view of a network that was imported, Pipelines
included, and else None. `layers.scores(rows)` gives a column for each class, on encoded rows.
`layers.gradients(rows, weigh)` gives those scores, and the gradient on the columns of
`(weigh(scores) * scores).sum(axis=1)` with the weights held fixed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from withstand.arrays import Floats, Ints
from withstand.models.cores.blocks import Block, Layers, Matrix, Term
from withstand.models.geometry import Opaque
from withstand.rounding import SINGLE_EPSILON

MOST_UNITS = 10_000  # rectifiers in all
MOST_WEIGHTS = 4_000_000  # multiplications for one input, so a convolution's weight counts at each place

_SPARE = (
    12  # roundings of a layer beyond those of its sum: casts, a leak, and forming or folding its parameters
)
_DENSE_FROM = 0.15  # the share of weights that are not zero from which a plain array is faster

Sides = int | Sequence[int]  # one number for all spatial axes, or one for each


def tie_error(epsilon: float) -> float:
    """Two scores that are further apart than this keep their order through a softmax or a sigmoid."""
    return 64 * epsilon


class Value(NamedTuple):
    """What a layer gives, as an affine function of the input and of earlier rectifiers."""

    block: Block
    shape: tuple[int, ...]

    def reshaped(self, *shape: int) -> "Value":
        """The same numbers in the same order. `reshaped(-1)` flattens."""
        try:
            return Value(self.block, self.block.bias.reshape(shape).shape)
        except ValueError:
            raise Opaque(f"it reshapes {self.shape} to {shape}") from None


class Wiring:
    """Collects a network's layers, and folds those between two rectifiers into one block."""

    def __init__(self, shape: Sequence[int], epsilon: float) -> None:
        if epsilon > SINGLE_EPSILON:
            raise Opaque("it computes in half precision, whose rounding is too coarse to allow for")
        self.epsilon, self._weights = epsilon, 0
        self._blocks: list[Block] = []
        self.input = self._source(tuple(shape))

    def dense(self, given: Value, weights: Any, bias: Any = None) -> Value:
        """`weights`, of shape (outputs, inputs), on the last axis."""
        if np.ndim(weights) != 2 or given.shape[-1:] != np.shape(weights)[1:]:
            raise Opaque(f"it has weights of shape {np.shape(weights)} for values of shape {given.shape}")
        places = math.prod(given.shape[:-1])
        self._count(places * np.size(weights))
        matrix = _finite(weights)
        matrix = matrix if places == 1 else sparse.kron(sparse.eye_array(places), matrix, format="csr")
        return _through(given, matrix, (*given.shape[:-1], len(weights)), bias, given.shape[-1])

    def convolution(
        self,
        given: Value,
        kernel: Any,
        bias: Any = None,
        stride: Sides = 1,
        padding: Any = 0,
        dilation: Sides = 1,
        groups: int = 1,
    ) -> Value:
        """`kernel` has shape (outputs, inputs/groups, *window). Zeros are the `padding`, which is given as `Sides`,
        or as a pair (before, after) for each axis."""
        outputs, inputs, *window = np.shape(kernel)
        if given.shape[0] != inputs * groups or outputs % groups:
            raise Opaque(f"it has a kernel of shape {np.shape(kernel)} for values of shape {given.shape}")
        places, sides = self._windows(given, outputs * inputs, window, stride, padding, dilation)
        channels = np.arange(outputs)[:, None] // (outputs // groups) * inputs + np.arange(inputs)
        matrix = _unrolled(given, places, channels, _finite(kernel).reshape(outputs, 1, inputs, -1))
        bias = None if bias is None else np.reshape(bias, (-1, *[1] * len(sides)))
        return _through(given, matrix, (outputs, *sides), bias, inputs * math.prod(window))

    def average_pool(
        self,
        given: Value,
        window: Sides,
        stride: Sides | None = None,
        padding: Any = 0,
        counts_padding: bool = True,
    ) -> Value:
        """The mean of each window that fits wholly, in each channel. The `stride` is the window by default."""
        channels, window = given.shape[0], np.broadcast_to(window, len(given.shape) - 1).tolist()
        places, sides = self._windows(
            given, channels, window, window if stride is None else stride, padding, 1
        )
        counts = ((places >= 0) | counts_padding).sum(axis=1)
        if not counts.all():
            raise Opaque("it takes the mean of a window that holds nothing but padding")
        matrix = _unrolled(given, places, np.arange(channels)[:, None], 1 / counts[:, None, None])
        return _through(given, matrix, (channels, *sides), None, places.shape[1])

    def normalisation(
        self, given: Value, mean: Any = 0.0, deviation: Any = 1.0, scale: Any = 1.0, shift: Any = 0.0
    ) -> Value:
        """(given − mean)/deviation·scale + shift: a batch norm, or any sum, product or quotient with constants.

        Each is broadcast to `given.shape` by NumPy's rules, so one for each channel of an image has shape (C, 1, 1).
        A batch norm's deviation is √(variance + eps), to be worked out in doubles.
        """
        mean, deviation, scale, shift = (
            _spread(each, given.shape) for each in (mean, deviation, scale, shift)
        )
        if np.abs(deviation).min() < 1e-15:  # its square is no longer a normal float32
            raise Opaque("it divides by a number that is zero, or nearly")
        centred = _through(given, sparse.eye_array(len(mean), format="csr"), (len(mean),), -mean, 1)
        divided = _through(centred, sparse.diags_array(1 / deviation, format="csr"), (len(mean),), None, 1)
        scaled = _through(divided, sparse.diags_array(scale, format="csr"), (len(mean),), shift, 1)
        return scaled.reshaped(*given.shape)

    def selection(self, given: Value, positions: Ints) -> Value:
        """The numbers at some flat `positions`, in the shape of those: a transpose or a slice."""
        matrix = sparse.eye_array(len(given.block.bias), format="csr")[np.ravel(positions)]
        return _through(given, matrix, np.shape(positions), None, 1)

    def sum(self, first: Value, second: Value) -> Value:
        """Of two values of one shape."""
        if first.shape != second.shape:
            raise Opaque(f"it adds values of shapes {first.shape} and {second.shape}")
        one, other = first.block, second.block
        terms = {each.source: each for each in one.terms}
        for source, weights, sizes in other.terms:
            _, more_weights, more_sizes = terms.get(source, (source, 0, 0))
            terms[source] = Term(source, _packed(weights + more_weights), _packed(sizes + more_sizes))
        block = Block(
            list(terms.values()),
            one.bias + other.bias,
            one.bias_size + other.bias_size,
            one.roundings + other.roundings + 1,  # either may be where the other's sum starts from
            one.gain + other.gain,
        )
        return Value(block, first.shape)

    def rectifier(self, given: Value, leak: Any = 0.0) -> Value:
        """A ReLU, or a leaky one whose slope below zero is `leak`, broadcast to `given.shape`."""
        leak = _spread(leak, given.shape)
        if leak.min() < 0 or leak.max() > 1:
            raise Opaque("it has a leaky ReLU whose slope is not from 0 to 1")
        if sum(len(each.bias) for each in self._blocks) + len(leak) > MOST_UNITS:
            raise Opaque(f"it has over {MOST_UNITS:,} ReLUs, which is more than proofs are tried on")
        self._blocks.append(replace(given.block, leak=leak if leak.any() else 0.0))
        return self._source(given.shape)

    def core(self, scores: Value) -> Layers:
        """The network that ends in these scores, or in one score."""
        scores = scores.reshaped(-1)
        if scores.shape == (1,):
            scores = _through(scores, np.array([[0.0], [1.0]]), (2,), None, 1)
        blocks = [*self._blocks, scores.block]
        return Layers(blocks, len(self.input.block.bias), np.zeros(scores.shape), epsilon=self.epsilon)

    def _source(self, shape: tuple[int, ...]) -> Value:
        count = math.prod(shape)
        if not 0 < count <= MOST_WEIGHTS:
            raise Opaque(f"it has a layer of {count:,} values")
        same, zeros = sparse.eye_array(count, format="csr"), np.zeros(count)
        return Value(Block([Term(len(self._blocks), same, same)], zeros, zeros, _SPARE, 1.0), shape)

    def _count(self, weights: int) -> None:
        self._weights += weights
        if self._weights > MOST_WEIGHTS:
            raise Opaque(
                f"it makes over {MOST_WEIGHTS:,} multiplications for an input, which is more than proofs are tried on"
            )

    def _windows(
        self, given: Value, pairs: int, window: Sequence[int], stride: Sides, padding: Any, dilation: Sides
    ) -> tuple[Ints, tuple[int, ...]]:
        """For each window, the positions in a channel that it covers, with −1 for padding. And the output's sides."""
        sides = given.shape[1:]
        if len(window) != len(sides):
            raise Opaque(f"it has a window of shape {tuple(window)} for values of shape {given.shape}")
        strides, gaps = (np.broadcast_to(each, len(sides)) for each in (stride, dilation))
        pads = np.broadcast_to(
            padding if np.ndim(padding) == 2 else np.reshape(padding, (-1, 1)), (len(sides), 2)
        )
        reach = (np.asarray(window) - 1) * gaps + 1
        room = sides + pads.sum(axis=1) - reach
        if min(room.min(), pads.min()) < 0:
            raise Opaque(f"its window of shape {tuple(window)} does not fit values of shape {given.shape}")
        self._count(pairs * math.prod(window) * math.prod((room // strides + 1).tolist()))
        positions = np.pad(np.arange(math.prod(sides)).reshape(sides), pads, constant_values=-1)
        views = np.lib.stride_tricks.sliding_window_view(positions, tuple(reach))
        views = views[tuple(slice(None, None, step) for step in (*strides, *gaps))]
        return views.reshape(-1, math.prod(window)), views.shape[: len(sides)]


def _unrolled(given: Value, places: Ints, channels: Ints, weights: Floats) -> Matrix:
    """The matrix of a convolution in which each output channel reads some input `channels`.

    `weights` are broadcast to (output channels, windows, channels read, positions in a window).
    """
    count = len(channels) * len(places)
    rows, columns, weights, inside = np.broadcast_arrays(
        np.arange(count).reshape(len(channels), -1, 1, 1),
        channels[:, None, :, None] * math.prod(given.shape[1:]) + places[:, None, :],
        weights,
        places[:, None, :] >= 0,
    )
    return sparse.csr_array(
        (weights[inside], (rows[inside], columns[inside])), (count, len(given.block.bias))
    )


def _through(given: Value, matrix: Matrix, shape: tuple[int, ...], bias: Any, terms: int) -> Value:
    """matrix @ given + bias, where each output is a sum of so many `terms`."""
    block, absolute, bias = given.block, abs(matrix), _spread(0.0 if bias is None else bias, shape)
    largest = float(absolute.sum(axis=1).max() + np.abs(bias).max())
    folded = Block(
        [
            Term(at, _product(matrix, weights), _product(absolute, sizes))
            for at, weights, sizes in block.terms
        ],
        matrix @ block.bias + bias,
        absolute @ block.bias_size + np.abs(bias),
        block.roundings + terms + _SPARE,
        block.gain * (largest + terms + 1),
    )
    return Value(folded, tuple(shape))


def _product(left: Matrix, right: Matrix) -> Matrix:
    is_full = not (sparse.issparse(left) and sparse.issparse(right))
    most = left.shape[0] * right.shape[1]
    if not is_full:
        most = min(most, int(np.diff(right.indptr)[left.indices].sum()))
    if most > 4 * MOST_WEIGHTS:
        raise Opaque(
            f"its layers fold into over {MOST_WEIGHTS:,} weights, which is more than proofs are tried on"
        )
    return _packed(left @ right)


def _packed(matrix: Matrix) -> Matrix:
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(matrix)
    return (
        matrix.toarray() if matrix.nnz > _DENSE_FROM * math.prod(matrix.shape) else sparse.csr_array(matrix)
    )


def _finite(parameter: Any) -> Floats:
    values = np.array(parameter, dtype=np.float64)
    if not np.isfinite(values).all():
        raise Opaque("some of its parameters are missing or infinite")
    return values


def _spread(parameter: Any, shape: tuple[int, ...]) -> Floats:
    try:
        return np.broadcast_to(_finite(parameter), shape).ravel()
    except ValueError:
        raise Opaque(f"it has constants of shape {np.shape(parameter)} for values of shape {shape}") from None
