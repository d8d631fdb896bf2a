"""The points of each row's set during a fit: their class probabilities, and samples of them by gradient."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from withstand.arrays import Floats, Ints
from withstand.kernels import inlined, kernel
from withstand.learners.parts.threads import Threads
from withstand.learners.trees.bins import MISSING, Bytes
from withstand.learners.trees.growth import Items, Tree

Singles = NDArray[np.float32]


class Points(NamedTuple):
    """The state of a fit. Point k of row i is number i × points + k."""

    bins: Bytes  # (inputs, rows × points)
    chances: Singles  # (points,)
    labels: Ints  # (rows,)
    probabilities: Singles  # (classes, rows × points)
    mass: Floats  # (rows,): the mean chance of a wrong class
    spread: Floats  # (rows,): the mean of that chance times its complement

    @classmethod
    def of(cls, bins: Bytes, chances: Floats, labels: Ints, base: Floats, threads: Threads) -> Self:
        """The state before the first tree, when every point has the scores `base`."""
        probabilities = np.ones((len(base), bins.shape[1]), dtype=np.float32)
        mass, spread = np.empty((2, len(labels)))
        points = cls(bins, chances.astype(np.float32), labels, probabilities, mass, spread)
        add_tree(points, Tree.leaves(1, 1), base[None], threads)
        return points


def add_tree(points: Points, tree: Tree, values: Floats, threads: Threads) -> None:
    """Bring the probabilities and masses up to date with one more tree, whose values are by class."""
    factors = np.exp(values.T).astype(np.float32, order="C")
    count = len(points.chances)

    def update(part: slice) -> None:
        block = max(2048 // count, 1) * count
        leaves, totals = np.empty(block, dtype=np.uint16), np.empty(block, dtype=np.float32)
        _update(points, tree, factors, part.start, part.stop, leaves, totals)

    threads.over(update, len(points.labels), count)


class _Weights(NamedTuple):
    """A point whose own class has probability P weighs `plain + steep·P`, by its row's entries."""

    plain: Floats
    steep: Floats
    amounts: Floats  # the total size of the row's weighted gradients


class _Sample(NamedTuple):
    points: Ints
    residual: Floats
    curvature: Floats


def sample_of(points: Points, plain: Floats, steep: Floats, size: int, outputs: int, phase: float) -> Items:
    """About `size` points, whose weighted gradients are unbiased for those of all."""
    weights = _Weights(plain, steep, plain * points.mass + np.abs(steep) * points.spread)
    room = min(size + 1, points.bins.shape[1])
    sample = _Sample(np.empty(room, dtype=np.int64), np.empty((room, outputs)), np.empty((room, outputs)))
    count = _pick(points, weights, max(weights.amounts.sum() / size, 1e-12), phase, sample)
    bins = np.take(points.bins, sample.points[:count], axis=1)
    return Items(bins, bins, sample.residual[:count], sample.curvature[:count], False)


@kernel
def _find_leaves(tree: Tree, bins: Bytes, start: int, leaves: Any) -> None:
    """The leaf of each of a run of points. A pass for each node lets the compiler use vector instructions."""
    for place in range(len(leaves)):
        leaves[place] = 0
    for node in range(len(tree.left)):
        if tree.feature[node] >= 0:
            values = bins[tree.feature[node], start : start + len(leaves)]
            own, to_left = np.uint16(node), np.uint16(tree.left[node] - node)
            limit, last = np.uint8(tree.bin[node]), np.uint8(MISSING - tree.missing_left[node])
            for place in range(len(leaves)):
                # A product, since a choice becomes a masked store, which only AVX-512 has for 16 bits.
                step = np.uint16(to_left + ((values[place] > limit) & (values[place] <= last)))
                leaves[place] += np.uint16(step * (leaves[place] == own))


@kernel
def _rescale(probabilities: Singles, factors: Singles, start: int, leaves: Any, totals: Singles) -> None:
    """Multiply a run of points' probabilities by their leaves' factors, and make them sum to 1 again."""
    for place in range(len(leaves)):
        totals[place] = 0
    for label in range(len(probabilities)):
        own, factor = probabilities[label, start : start + len(leaves)], factors[label]
        if label > 0 or len(probabilities) > 2:  # of two classes, the first has a factor of 1
            for place in range(len(leaves)):
                own[place] *= factor[leaves[place]]
        for place in range(len(leaves)):
            totals[place] += own[place]
    for label in range(len(probabilities)):
        own = probabilities[label, start : start + len(leaves)]
        for place in range(len(leaves)):
            own[place] = max(own[place] / totals[place], np.float32(1e-20))


@kernel
def _sum_row(points: Points, row: int) -> None:
    """The sums are in fixed point, since the compiler may not reorder those of floats to vectorise them."""
    chances = points.chances
    right = points.probabilities[points.labels[row], row * len(chances) :]
    mass = spread = np.int64(0)
    for point in range(len(chances)):
        wrong = chances[point] * (np.float32(1) - right[point]) * np.float32(2**30)
        mass += np.int32(wrong)
        spread += np.int32(wrong * right[point])
    points.mass[row], points.spread[row] = mass / 2**30, spread / 2**30


@kernel
def _update(
    points: Points, tree: Tree, factors: Singles, first: int, end: int, leaves: Any, totals: Singles
) -> None:
    count = len(points.chances)
    for block in range(first, end, len(leaves) // count):
        rows = min(len(leaves) // count, end - block)
        _find_leaves(tree, points.bins, block * count, leaves[: rows * count])
        _rescale(points.probabilities, factors, block * count, leaves[: rows * count], totals)
        for row in range(block, block + rows):
            _sum_row(points, row)


@inlined
def _record(points: Points, row: int, point: int, weight: float, sample: _Sample, place: int) -> None:
    sample.points[place] = point
    skipped = len(points.probabilities) - sample.residual.shape[1]
    for output in range(sample.residual.shape[1]):
        probability = points.probabilities[skipped + output, point]
        sample.residual[place, output] = weight * ((skipped + output == points.labels[row]) - probability)
        sample.curvature[place, output] = abs(weight) * probability * (1 - probability) + 1e-12


@kernel
def _pick(points: Points, weights: _Weights, step: float, phase: float, sample: _Sample) -> int:
    """Lay the points' amounts end to end, and take those that lie under a mark every `step`."""
    count, chances, mark = 0, points.chances, step * phase
    for row in range(len(weights.amounts)):
        right = points.probabilities[points.labels[row], row * len(chances) :]
        plain, steep = weights.plain[row], weights.steep[row]
        whole, passed = weights.amounts[row], 0.0
        if mark >= whole:  # no mark falls on this row
            mark -= whole
            continue
        for point in range(len(chances)):
            amount = chances[point] * (plain + abs(steep) * right[point]) * (1 - right[point])
            passed += amount
            if passed > mark and amount > 0 and count < len(sample.points):
                weight = chances[point] * (plain + steep * right[point]) * max(step / amount, 1.0)
                _record(points, row, row * len(chances) + point, weight, sample, count)
                count += 1
                mark += step * np.ceil((passed - mark) / step)
                if mark >= whole:
                    break
        mark = max(mark - whole, 0.0)
    return count
