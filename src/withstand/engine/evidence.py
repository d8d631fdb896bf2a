"""What the engine is given, and what it finds out about each row."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from withstand.arrays import Floats, Ints, Keys, Labels

UNSETTLED = -1  # in Tally.draws: the row is left to the next estimator

Columnar = TypeVar("Columnar", bound=tuple[Any, ...])


class Batch(NamedTuple):
    """Encoded rows, with their labels, or an event's other targets, and the keys to their draws."""

    rows: Floats
    labels: Labels
    keys: Keys

    def take(self, which: Any) -> "Batch":
        """Some of the rows."""
        return Batch(self.rows[which], self.labels[which], self.keys[which])


class Tally(NamedTuple):
    """The evidence on each row's error mass.

    With no draws, the mass is certain to lie from `low` to `high`. With draws, those two are the share of
    errors at the first look, without and with the doubtful draws. No stopping rule has touched that share, so
    in either case their expectations enclose the mass.
    """

    low: Floats
    high: Floats
    draws: Ints
    errors: Ints
    doubtful: Ints  # draws whose label hangs on the source model's rounding

    @classmethod
    def known(cls, low: Floats, high: Floats | None = None) -> Self:
        """Masses that were found without draws."""
        counts = (np.zeros(len(low), dtype=np.int64) for _ in range(3))
        return cls(low, low.copy() if high is None else high, *counts)

    @classmethod
    def unsettled(cls, count: int) -> Self:
        tally = cls.known(np.zeros(count))
        tally.draws[:] = UNSETTLED
        return tally


class Verdict(IntEnum):
    """What is known of a row's worst case."""

    UNKNOWN = 0
    PROVED = 1
    BROKEN = 2
    CERTIFIED = 3  # by a test that errs with probability at most α


class Findings(NamedTuple):
    """Each row's `Verdict`, and its counterexample if it is broken. Other rows stand as they were."""

    verdicts: Ints
    points: Floats

    @classmethod
    def none(cls, rows: Floats) -> Self:
        """Nothing known yet."""
        return cls(np.zeros(len(rows), dtype=np.int8), rows.copy())


def put(target: Columnar, which: Any, part: Columnar) -> None:
    """Write the findings on some rows into those on all."""
    for whole, piece in zip(target, part, strict=True):
        whole[which] = piece


def joined(parts: Sequence[Columnar]) -> Columnar:
    """The findings on consecutive batches, as one."""
    if len(parts) == 1:
        return parts[0]
    fields = zip(*parts, strict=True)
    return type(parts[0])(
        *(joined(each) if isinstance(each[0], tuple) else np.concatenate(each) for each in fields)
    )
