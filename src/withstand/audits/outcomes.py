"""An audit's settings, and the one pass over the rows that finds what its figures are made of."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.engine.evidence import Tally
from withstand.engine.methods import Goal, Rare
from withstand.engine.problem import Problem, Progress
from withstand.engine.unreached import estimates_of
from withstand.errors import InputError, check_count, check_positive, check_share
from withstand.limits import MAX_COUNTED_DRAWS, MAX_DRAWS
from withstand.statistics import rare
from withstand.statistics.sequential import Schedule, fixed_schedule, least_draws, sequential_schedule

USUAL_DRAWS = 10_000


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
            draws = max(USUAL_DRAWS, rare.counted_draws(rho) if rho else 0)
        draws = check_count("draws", draws, most=MAX_COUNTED_DRAWS if 0 < rho < rare.RARE else MAX_DRAWS)
        return cls(
            rho,
            check_share("confidence", confidence),
            draws,
            check_share("alpha", alpha),
            check_positive("budget", budget, zero=True),
        )

    @property
    def is_rare(self) -> bool:
        return 0 < self.rho < rare.RARE

    @property
    def trusts_shares(self) -> bool:
        """Whether an undecided row's share of errors tells on which side of ρ it is likely to be."""
        return self.rho >= rare.RARE

    @cached_property
    def schedule(self) -> Schedule:
        return (rare.rare_schedule if self.is_rare else sequential_schedule)(self.rho, self.alpha, self.draws)

    @cached_property
    def made_draws(self) -> int:
        """The most where each must be made. If no number that can be made would show ρ, the usual ones must do."""
        if not self.is_rare or least_draws(self.rho, self.alpha) <= MAX_DRAWS:
            return min(self.draws, MAX_DRAWS)
        return USUAL_DRAWS

    def goal(self, bounded: bool, samples: bool) -> Goal:
        budget = self.budget if bounded else None
        if not (samples and self.is_rare):
            return Goal(budget, self.schedule if samples else fixed_schedule(1), outputs=True)
        made = rare.up_to(self.schedule, self.made_draws)
        return Goal(budget, made, True, Rare(self.rho, self.schedule, self.budget, made.below[-1] >= 0))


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
    estimate: Floats  # of the mass, by splitting, or NaN. No figure rests on it

    @property
    def tally(self) -> Tally:
        return Tally(self.low, self.high, self.draws, self.errors, self.doubtful)

    @property
    def undecided(self) -> Bools:
        return np.asarray(~self.below & ~self.above)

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
    goal = settings.goal(problem.measure.bounded, driver.samples)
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
    estimate = np.full(len(correct), np.nan)
    return Outcomes(outputs, correct, *tally, below, above, findings.verdicts, estimate), findings.points


def examine_and_estimate(
    problem: Problem, settings: Settings, progress: Progress = None
) -> tuple[Outcomes, Floats]:
    """`examine`, with an estimate for each row that is `unreached`. Repeats of an audit have no use for those."""
    outcomes, points = examine(problem, settings, progress)
    outcomes.estimate[:] = estimates_of(problem, unreached(outcomes, settings), settings.rho)
    return outcomes, points


def unreached(outcomes: Outcomes, settings: Settings) -> Bools:
    """The rows that are undecided because their draws stopped far short of a rare ρ, or their bounds are too wide."""
    is_short = settings.is_rare & (outcomes.draws * settings.rho < 10)
    return np.asarray(outcomes.undecided & is_short)
