"""Searching the doubles in their order."""

from collections.abc import Callable

import numpy as np

from withstand.arrays import Bools, Floats, Ints

LARGEST_SINGLE = np.nextafter(2.0**128 - 2.0**103, 0)  # the last double that is finite in float32


def last_where(holds: Callable[[Floats], Bools], low: Floats, high: Floats, trials: int = 1) -> Floats:
    """For each pair of ends, a double at which a test was seen to hold, and at whose successor it was not.

    It is taken to hold at `low` and not at `high`. Each call of `holds` gets a row for each of `trials`.
    """
    first, last, everyone = _rank(low), _rank(high), np.arange(len(low))
    steps = np.arange(1, trials + 1, dtype=np.uint64)[:, None]
    while np.any(last - 1 > first):
        span = np.maximum(last, first).view(np.uint64) - first.view(np.uint64)
        offsets = np.minimum(np.maximum(span // np.uint64(trials + 1), 1) * steps, np.maximum(span, 1) - 1)
        ranks = np.vstack([first, (first.view(np.uint64) + offsets).view(np.int64), last])
        failed = np.vstack([~holds(_double(ranks[1:-1])) & (offsets > 0), np.ones(len(low), dtype=bool)])
        first, last = ranks[failed.argmax(axis=0), everyone], ranks[failed.argmax(axis=0) + 1, everyone]
    return _double(first)


def _rank(values: Floats) -> Ints:
    """Positions in order, with zero at 0."""
    return np.asarray(np.abs(values).view(np.int64) * np.where(values < 0, -1, 1))


def _double(ranks: Ints) -> Floats:
    return np.asarray(np.copysign(np.abs(ranks).view(np.float64), ranks))
