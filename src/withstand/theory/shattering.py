"""Shattering and VC dimension, for a table with a row per hypothesis and a column per point.

`FiniteClass.predictions` gives that table for a class, and `FiniteClass.losses` for its loss class.

>>> thresholds = [[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]]
>>> vc_dimension(thresholds), shatters(thresholds, [0, 2])
(1, False)
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from withstand.arrays import Bools, Ints
from withstand.errors import InputError

MAX_STEPS = 20_000_000  # splits of a set of hypotheses by a point


def shatters(table: ArrayLike, points: ArrayLike | None = None) -> bool:
    """Whether the hypotheses take every pattern on some points.

    Parameters
    ----------
    table : array of shape (hypotheses, points)
        Each hypothesis's label or loss at each point, with two values at most.
    points : array of int, optional
        The positions of their columns; by default, all.

    Returns
    -------
    bool

    Examples
    --------
    >>> from withstand import theory
    >>> thresholds = [[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]]
    >>> theory.shatters(thresholds, [0]), theory.shatters(thresholds, [0, 2])
    (True, False)
    """
    patterns = _binary(table)
    try:
        chosen = patterns if points is None else patterns[:, np.asarray(points, dtype=np.intp).ravel()]
    except (IndexError, TypeError, ValueError):
        raise InputError(
            f"points must be positions among the table's {patterns.shape[1]:,} columns"
        ) from None
    return len(np.unique(chosen, axis=0)) == 2 ** chosen.shape[1]


def largest_shattered(table: ArrayLike) -> Ints:
    """A largest set of points on which the hypotheses take every pattern.

    The search is exhaustive, and stops with an error after 20 million steps.

    Parameters
    ----------
    table : array of shape (hypotheses, points)
        Each hypothesis's label or loss at each point, with two values at most.

    Returns
    -------
    ndarray of int
        The positions of their columns.

    Examples
    --------
    >>> from withstand import theory
    >>> theory.largest_shattered([[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]]).tolist()
    [1, 2]
    """
    patterns = np.unique(_binary(table), axis=0)
    distinct = np.sort(np.unique(patterns ^ patterns[0], axis=1, return_index=True)[1])
    search = _ShatteredSetSearch({int(point): _as_bits(patterns[:, point]) for point in distinct})
    search.extend([], [2 ** len(patterns) - 1], list(search.ones))
    return np.array(search.best, dtype=np.intp)


def vc_dimension(table: ArrayLike) -> int:
    """The size of `largest_shattered`.

    Parameters
    ----------
    table : array of shape (hypotheses, points)
        Each hypothesis's label or loss at each point, with two values at most.

    Returns
    -------
    int
        The class's VC dimension if the points are its whole domain, and otherwise a lower bound on that.

    Examples
    --------
    >>> from withstand import theory
    >>> theory.vc_dimension([[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]])
    1
    """
    return len(largest_shattered(table))


@dataclass
class _ShatteredSetSearch:
    """Depth-first search. Sets of hypotheses are bits, and `cells` has one set for each pattern so far."""

    ones: dict[int, int]  # for each point, the hypotheses that give it the first value
    best: list[int] = field(default_factory=list)
    steps: int = 0

    def extend(self, chosen: list[int], cells: list[int], candidates: list[int]) -> None:
        if len(chosen) > len(self.best):
            self.best = chosen
        room = min(cell.bit_count() for cell in cells).bit_length() - 1  # each further point halves a cell
        if len(chosen) + room <= len(self.best):
            return
        self._spend(len(cells) * len(candidates))
        splitting = [
            point for point in candidates if all(0 < (cell & self.ones[point]) < cell for cell in cells)
        ]
        for index, point in enumerate(splitting):
            if len(chosen) + min(room, len(splitting) - index) <= len(self.best):
                return
            self._spend(2 * len(cells))
            halves = [half for cell in cells for half in (cell & self.ones[point], cell & ~self.ones[point])]
            self.extend([*chosen, point], halves, splitting[index + 1 :])

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise InputError(
                f"the VC dimension is at least {len(self.best)}, and the search passed its limit of "
                f"{MAX_STEPS:,} steps: use fewer points"
            )


def _as_bits(mask: Bools) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little"), "little")


def _binary(table: ArrayLike) -> Bools:
    values = np.asarray(table)
    if values.ndim != 2 or len(values) == 0:
        raise InputError(
            f"the table needs a row per hypothesis and a column per point, not shape {values.shape}"
        )
    kinds = np.unique(values)
    if len(kinds) > 2:
        raise InputError(f"shattering is about two labels or losses, but the table has {len(kinds):,} values")
    return values == kinds[0] if values.size else values.astype(bool)
