"""Inputs as bytes: each value becomes the number of the bin that holds it."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from withstand.arrays import Bools, Floats, Ints
from withstand.kernels import kernel

Bytes = NDArray[np.uint8]

MISSING = 255  # the bin of a missing value
# Stands for an edge at zero. LightGBM reads a value up to this as zero, and an export to it must not change a label.
NEARLY_ZERO = float(np.float32(1e-35))


class Bins(NamedTuple):
    """A value is in bin b of its input if it is at most `edges[input, b]`, and above the edge before."""

    edges: Floats  # (inputs, 256), infinite after the last
    counts: Ints  # of each input's bins

    @classmethod
    def of(cls, values: Floats, most: int, origins: Floats | None = None) -> Self:
        """Up to `most` bins for each column of `values`, with about as many values in each.

        `origins` are the readings that the values were drawn around. No edge then parts two draws of one reading
        that no other's lie between. Such a split could only fit the noise, and would break every row with that
        reading, which in a column of counts is a large share.
        """
        edges = np.full((values.shape[1], MISSING + 1), np.inf)
        for column, ordered in enumerate(np.sort(values.T, axis=1)):
            ordered, differ = ordered[~np.isnan(ordered)], None
            if origins is not None:
                differ = np.diff(origins[np.argsort(values[:, column])[: len(ordered)], column]) != 0
            found = _edges(ordered, most, differ)
            edges[column, : len(found)] = found
        return cls(edges, np.isfinite(edges).sum(axis=1) + 1)

    def fill(self, values: Floats, out: Bytes, start: int) -> None:
        """Write the bins of rows of values into `out`, which has a row for each input."""
        _fill(self.edges, np.require(values, np.float64, ["C", "W"]), out, start)


def _edges(ordered: Floats, most: int, differ: Bools | None) -> Floats:
    """Midpoints of gaps between sorted values. A gap that rounding could close gets no edge.

    Nor does one where the origins do not `differ`, unless it is beside a value that repeats, as a swap's do.
    """
    is_gap = np.diff(ordered) > 1e-13 * np.abs(ordered[1:])
    if differ is not None:
        repeats = np.pad(~is_gap, 1)
        is_gap &= differ | repeats[:-2] | repeats[2:]
    gaps = np.flatnonzero(is_gap)
    if len(gaps) >= most:
        wide = most // 8
        gaps = gaps[np.union1d(_even(gaps, len(ordered), most - wide), _widest(gaps, ordered, wide))]
    middles = ordered[gaps] / 2 + ordered[gaps + 1] / 2
    return np.where((middles == 0) & (ordered[gaps + 1] > NEARLY_ZERO), NEARLY_ZERO, middles)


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
