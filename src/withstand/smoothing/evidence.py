"""How rows are tested, and what is found out about each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels

DRAWS = 100_000  # for one test of one row, by default
GEOMETRY, V_BALL = "geometry", "V-ball"


@dataclass(frozen=True)
class Effort:
    """How rows are tested."""

    alpha: float
    draws: int  # the most for one test of one row
    largest: bool = False  # spend them all on the noise itself, for the largest scale
    budget: float = 1.0  # for proofs


class Evidence(NamedTuple):
    """What is known of each row, or of each centre."""

    holds: Bools  # the label is shown to hold on the whole set
    proved: Bools  # and with no test that could err
    methods: Labels
    reasons: Labels
    draws: Ints
    masses: Floats  # upper limits on the error mass under the noise

    @classmethod
    def none(cls, reasons: Labels) -> Self:
        count = len(reasons)
        methods, draws = np.full(count, "", dtype=object), np.zeros(count, dtype=np.int64)
        return cls(np.zeros(count, bool), np.zeros(count, bool), methods, reasons, draws, np.ones(count))

    def grant(self, which: Ints, proved: bool | Bools, method: str) -> None:
        self.holds[which], self.proved[which], self.methods[which], self.reasons[which] = (
            True,
            proved,
            method,
            "",
        )


class Examined(NamedTuple):
    """The evidence on a batch's rows, and the figures that are found only when asked for."""

    evidence: Evidence
    scales: Callable[[], Floats]
    radii: Callable[[], Floats]  # in standard deviations of Gaussian noise
