"""A training set as bins: the points of its rows' sets, their boxes, or the rows themselves."""

import numpy as np

from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import TrainingSet
from withstand.learners.trees.bins import Bins, Bytes
from withstand.perturbations.base import Region

_SAMPLE = 2**21  # values from which the edges are chosen


def binned_points(
    data: TrainingSet, count: int, most: int, threads: Threads, *, by_origin: bool = False
) -> tuple[Bins, Bytes]:
    """The bins of `count` points of each row, with shape (inputs, rows × count).

    `by_origin` keeps the edges out of a single reading's draws, as `Bins.of` says.
    """
    rows = min(len(data), max(_SAMPLE // data.width, 2000))
    sample = data.points(slice(rows), min(count, max(4000 // rows, 1)))
    origins = None
    if by_origin and isinstance(data.measure, Region):  # under a map, a column's draws may tell of others
        origins = np.repeat(data.inputs(slice(rows)), sample.shape[1], axis=0)
    bins = Bins.of(sample.reshape(-1, data.width), most, origins)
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


def binned_rows(data: TrainingSet, bins: Bins) -> Bytes:
    """The bins of the rows as they are, with shape (inputs, rows)."""
    out = np.empty((data.width, len(data)), dtype=np.uint8)
    for part in data.parts(1):
        bins.fill(data.inputs(part), out, part.start)
    return out
