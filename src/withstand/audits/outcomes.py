"""An audit's settings, and the one pass over the rows that finds what its figures are made of."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.engine.evidence import Tally
from withstand.engine.methods import Goal
from withstand.engine.problem import Problem, Progress
from withstand.errors import InputError, check_count, check_positive, check_share
from withstand.limits import MAX_DRAWS
from withstand.statistics.sequential import Schedule, fixed_schedule, sequential_schedule


@dataclass(frozen=True)
class Settings:
    """How an audit is run."""

    rho: float
    confidence: float
    draws: int  # the most for one row
    alpha: float  # the one-sided level of each row's test
    budget: float

    @classmethod
    def of(cls, rho: Any, confidence: Any, draws: Any = None, alpha: Any = 0.001, budget: Any = 1.0) -> Self:
        """Check the user's settings. By default a row may draw until it has seen about 100 errors at ρ."""
        rho = check_share("rho", rho, zero=True)
        if draws is None:
            draws = min(max(10_000, math.ceil(100 / rho) if rho else 0), MAX_DRAWS)
        draws = check_count("draws", draws, most=MAX_DRAWS)
        return cls(
            rho,
            check_share("confidence", confidence),
            draws,
            check_share("alpha", alpha),
            check_positive("budget", budget, zero=True),
        )

    @cached_property
    def schedule(self) -> Schedule:
        return sequential_schedule(self.rho, self.alpha, self.draws)


class Outcomes(NamedTuple):
    """What was found, with an entry for each row."""

    predictions: Labels
    correct: Bools
    low: Floats  # these five are a `Tally`
    high: Floats
    draws: Ints
    errors: Ints
    doubtful: Ints
    below: Bools  # the mass is shown to be at most ρ
    above: Bools  # or shown to be above it
    verdicts: Ints  # all unknown if the perturbation has no worst case

    @property
    def tally(self) -> Tally:
        return Tally(self.low, self.high, self.draws, self.errors, self.doubtful)

    def take(self, which: Any) -> "Outcomes":
        """Those of some rows."""
        return Outcomes(*(array[which] for array in self))


def examine(problem: Problem, settings: Settings, progress: Progress = None) -> tuple[Outcomes, Floats]:
    """The outcomes of a problem's rows, and their counterexamples (the row itself where there is none)."""
    driver = problem.driver
    if settings.rho == 0 and driver.samples and not (driver.proves or driver.certifies):
        raise InputError(
            "sampling can never show an error mass of 0, and this model can only be sampled: raise rho"
        )
    schedule = settings.schedule if driver.samples else fixed_schedule(1)
    goal = Goal(settings.budget if problem.measure.bounded else None, schedule, outputs=True)
    tally, findings, _, outputs = problem.assess(goal, progress)
    if (
        problem.driver.samples and not driver.samples
    ):  # the tripwire was hit, and one draw is no longer enough
        return examine(problem, settings)
    look = np.minimum(np.searchsorted(schedule.draws, tally.draws), len(schedule.draws) - 1)
    exact = tally.draws == 0
    below = np.where(exact, tally.high <= settings.rho, tally.errors + tally.doubtful <= schedule.below[look])
    above = np.where(exact, tally.low > settings.rho, tally.errors >= schedule.above[look])
    correct = ~driver.case.event.fails(outputs, problem.labels)
    return Outcomes(outputs, correct, *tally, below, above, findings.verdicts), findings.points
