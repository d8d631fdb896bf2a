"""The accuracies of an audit, with limits for the population that its rows were drawn from."""

from dataclasses import dataclass

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.audits.outcomes import Outcomes, Settings
from withstand.engine.driver import Driver
from withstand.engine.evidence import Verdict
from withstand.engine.results import ErrorMass
from withstand.losses import Loss
from withstand.statistics.binomial import share_limits
from withstand.statistics.mean import mean_lower_limit, mean_upper_limit


@dataclass(frozen=True)
class Figure:
    """A value on the audited rows, and limits that hold the population's with probability `confidence`.

    `basis` says how the value was found on these rows: "exact", "sampled", or "at least" if it counts only the
    rows that are settled ("at most" for a risk). In that case `extent` is the least and the most that it could be
    on these rows. The `undecided` rows count against the claim in each limit.
    """

    value: float
    lower: float
    upper: float
    confidence: float
    basis: str = "exact"
    undecided: int = 0
    extent: tuple[float, float] | None = None

    def __str__(self) -> str:
        value = f"{self.value:.3f}, {self.basis}"
        if self.extent is not None:
            value = f"at least {self.extent[0]:.3f}, at most {self.extent[1]:.3f}"
        return f"{value} ({self.lower:.3f} to {self.upper:.3f} at {100 * self.confidence:.6g}% confidence)"


def clean_accuracy(outcomes: Outcomes, settings: Settings) -> Figure:
    """The share of rows that are right unperturbed."""
    right, rows = int(outcomes.correct.sum()), len(outcomes.correct)
    return Figure(
        right / rows, *share_limits(right, right, rows, 1 - settings.confidence), settings.confidence
    )


def average_accuracy(outcomes: Outcomes, masses: Floats, settings: Settings) -> Figure:
    """1 − the mean error mass. The limits rest on each row's first look, which no stopping rule has biased."""
    tail = (1 - settings.confidence) / 2
    lower, upper = 1 - mean_upper_limit(outcomes.high, tail), 1 - mean_lower_limit(outcomes.low, tail)
    value = float(np.clip(1 - masses.mean(), lower, upper))
    return Figure(value, lower, upper, settings.confidence, _basis(outcomes.draws))


def probabilistic_accuracy(outcomes: Outcomes, masses: Floats, settings: Settings, driver: Driver) -> Figure:
    """The share of rows with an error mass of at most ρ. An undecided row enters the value by its estimate."""
    rows, undecided = len(masses), ~outcomes.below & ~outcomes.above
    shown, possible = int(outcomes.below.sum()), rows - int(outcomes.above.sum())
    alpha = settings.alpha if driver.samples else 0.0
    lower, upper = share_limits(shown, possible, rows, 1 - settings.confidence, alpha)
    likely = shown + int((undecided & (masses <= settings.rho)).sum()) * (settings.rho > 0)
    extent = (shown / rows, possible / rows) if settings.rho == 0 and possible > shown else None
    basis = "at least" if extent else _basis(outcomes.draws)
    return Figure(likely / rows, lower, upper, settings.confidence, basis, possible - shown, extent)


def worst_case_accuracy(outcomes: Outcomes, settings: Settings, certified: bool = False) -> Figure:
    """The share of rows that are proved safe or, if asked, proved or certified."""
    counts, rows = np.bincount(outcomes.verdicts, minlength=len(Verdict)).tolist(), len(outcomes.verdicts)
    shown = counts[Verdict.PROVED] + counts[Verdict.CERTIFIED] * certified
    possible, delta = rows - counts[Verdict.BROKEN], 1 - settings.confidence
    lower = share_limits(shown, possible, rows, delta, settings.alpha * certified)[0]
    upper = share_limits(shown, possible, rows, delta)[1]
    extent = (shown / rows, possible / rows) if possible > shown else None
    basis = "at least" if extent else "sampled" if counts[Verdict.CERTIFIED] else "exact"
    return Figure(shown / rows, lower, upper, settings.confidence, basis, possible - shown, extent)


def risk(loss: Loss, masses: ErrorMass, confidence: float, sampled: bool) -> Figure:
    """The mean of a loss of the error mass.

    A row's limits miss its mass with probability at most α, which moves the mean of either extreme by at most α
    times the loss's range.
    """
    span, tail = loss.range, (1 - confidence) / 2
    least, most = loss._extremes(masses.lower, masses.upper)
    allowance = masses.alpha * (span[1] - span[0]) * sampled
    lower = max(mean_lower_limit(least, tail, span) - allowance, span[0])
    upper = min(mean_upper_limit(most, tail, span) + allowance, span[1])
    return Figure(float(loss(masses.value).mean()), lower, upper, confidence, _basis(masses.draws))


def _basis(draws: Ints) -> str:
    return "sampled" if np.any(draws) else "exact"
