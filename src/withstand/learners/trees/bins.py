"""Inputs as bytes: each value becomes the number of the bin that holds it."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from withstand.arrays import Floats, Ints
from withstand.kernels import kernel
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import TrainingSet

Bytes = NDArray[np.uint8]

MISSING = 255  # the bin of a missing value
_SAMPLE = 2**21  # values from which the edges are chosen


class Bins(NamedTuple):
    """A value is in bin b of its input if it is at most `edges[input, b]`, and above the edge before."""

    edges: Floats  # (inputs, 256), infinite after the last
    counts: Ints  # of each input's bins

    @classmethod
    def of(cls, values: Floats, most: int) -> Self:
        """Up to `most` bins for each column of `values`, with about as many values in each."""
        edges = np.full((values.shape[1], MISSING + 1), np.inf)
        for column, ordered in enumerate(np.sort(values.T, axis=1)):
            found = _edges(ordered[~np.isnan(ordered)], most)
            edges[column, : len(found)] = found
        return cls(edges, np.isfinite(edges).sum(axis=1) + 1)

    def fill(self, values: Floats, out: Bytes, start: int) -> None:
        """Write the bins of rows of values into `out`, which has a row for each input."""
        _fill(self.edges, np.require(values, np.float64, ["C", "W"]), out, start)


def binned_points(data: TrainingSet, count: int, most: int, threads: Threads) -> tuple[Bins, Bytes]:
    """The bins of `count` points of each row, with shape (inputs, rows × count)."""
    rows = min(len(data), max(_SAMPLE // data.width, 2000))
    sample = data.points(slice(rows), min(count, max(4000 // rows, 1)))
    bins = Bins.of(sample.reshape(-1, data.width), most)
    out = np.empty((data.width, len(data) * count), dtype=np.uint8)

    def fill(part: slice) -> None:
        bins.fill(data.points(part, count).reshape(-1, data.width), out, part.start * count)

    threads.each(fill, data.parts(count))
    return bins, out


def binned_boxes(data: TrainingSet, most: int, threads: Threads) -> tuple[Bins, Bytes, Bytes]:
    """The bins of each row's lower and upper ends, each with shape (inputs, rows)."""
    bins = Bins.of(np.concatenate(data.boxes(slice(max(_SAMPLE // data.width // 2, 2000)))), most)
    low, high = np.empty((2, data.width, len(data)), dtype=np.uint8)

    def fill(part: slice) -> None:
        for ends, out in zip(data.boxes(part), (low, high), strict=True):
            bins.fill(ends, out, part.start)

    threads.each(fill, data.parts(2))
    return bins, low, high


def _edges(ordered: Floats, most: int) -> Floats:
    """Midpoints of gaps between sorted values. A gap that rounding could close gets no edge."""
    gaps = np.flatnonzero(np.diff(ordered) > 1e-13 * np.abs(ordered[1:]))
    if len(gaps) >= most:
        wide = most // 8
        gaps = gaps[np.union1d(_even(gaps, len(ordered), most - wide), _widest(gaps, ordered, wide))]
    return np.asarray(ordered[gaps] / 2 + ordered[gaps + 1] / 2)


def _even(gaps: Ints, size: int, bins: int) -> Ints:
    """Ranks among all values follow the mass, and ranks among the gaps keep ties from using up the bins."""
    ranks = gaps / size + np.arange(len(gaps)) / len(gaps)
    return np.minimum(np.searchsorted(ranks, np.linspace(0, 2, bins + 1)[1:-1]), len(gaps) - 1)


def _widest(gaps: Ints, ordered: Floats, count: int) -> Ints:
    """Wide gaps with many values on both sides: the safest thresholds, which quantiles would pass over."""
    scores = (ordered[gaps + 1] - ordered[gaps]) * np.minimum(gaps + 1, len(ordered) - gaps - 1)
    return np.argsort(-scores, kind="stable")[:count]


@kernel
def _fill(edges: Floats, values: Floats, out: Bytes, start: int) -> None:
    for first in range(0, len(values), 256):  # in blocks that stay in cache
        for column in range(values.shape[1]):
            own = edges[column]
            for row in range(first, min(first + 256, len(values))):
                value, found = values[row, column], np.uint64(0)
                for level in range(7, -1, -1):  # a binary search without branches
                    step = np.uint64(1 << level)
                    found += step * np.uint64(own[found + step - np.uint64(1)] < value)
                out[column, start + row] = MISSING if math.isnan(value) else found
