"""How rows are tested, and what is found out about each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from withstand.arrays import Floats, Ints, Labels
from withstand.engine.evidence import Verdict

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

    verdicts: Ints  # never "broken"
    methods: Labels
    reasons: Labels
    draws: Ints
    masses: Floats  # upper limits on the error mass under the noise

    @classmethod
    def none(cls, reasons: Labels) -> Self:
        count = len(reasons)
        methods, draws = np.full(count, "", dtype=object), np.zeros(count, dtype=np.int64)
        return cls(np.zeros(count, dtype=np.int8), methods, reasons, draws, np.ones(count))

    def grant(self, which: Ints, verdict: Verdict | Ints, method: str) -> None:
        self.verdicts[which], self.methods[which], self.reasons[which] = verdict, method, ""


class Examined(NamedTuple):
    """The evidence on a batch's rows, and the figures that are found only when asked for."""

    evidence: Evidence
    scales: Callable[[], Floats]
    radii: Callable[[], Floats]  # in standard deviations of Gaussian noise
