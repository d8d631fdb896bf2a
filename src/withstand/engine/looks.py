"""Drawing in bounded memory, until a stopping rule ends each row's draws."""

from collections.abc import Callable, Sequence

import numpy as np

from withstand.arrays import Bools, Ints


def draw_in_looks(
    rows: int,
    totals: Sequence[int],
    draw: Callable[[Ints, int, int], None],
    goes_on: Callable[[Ints, int], Bools],
    at_once: int = 2**62,
) -> Ints:
    """Bring the rows that go on up to each of `totals` in turn, and return those that were never stopped.

    `draw(rows, start, count)` takes those draws of some rows, which are at most `at_once` in all.
    `goes_on(rows, look)` is the stopping rule.
    """
    active, done = np.arange(rows), 0
    for look, total in enumerate(totals):
        if not len(active):
            break
        for start in range(done, total, at_once):
            count = min(at_once, total - start)
            for first in range(0, len(active), at_once // count):
                draw(active[first : first + at_once // count], start, count)
        active, done = active[goes_on(active, look)], total
    return active


def doubling_looks(first: int, last: int) -> list[int]:
    """Totals that double from `first`, and end at `last`."""
    totals = [first]
    while totals[-1] < last:
        totals.append(2 * totals[-1])
    return [*totals[:-1], last]
