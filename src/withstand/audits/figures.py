"""The accuracies of an audit, with limits for the population that its rows were drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.audits.outcomes import Outcomes, Settings
from withstand.engine.driver import Driver
from withstand.engine.evidence import Verdict
from withstand.engine.results import ErrorMass
from withstand.losses import Loss
from withstand.rounding import EXACT_MASS_ERROR
from withstand.statistics.binomial import share_limits
from withstand.statistics.mean import mean_lower_limit, mean_upper_limit


@dataclass(frozen=True)
class Figure:
    """A value on the audited rows, with limits for the population that they were drawn from.

    Attributes
    ----------
    value : float
        On the audited rows.
    lower, upper : float
        They hold the population's value with probability `confidence`.
    confidence : float
        That of the audit.
    basis : str
        How the value was found on these rows: "exact", "sampled", or "at least" if it counts only the rows that are
        settled ("at most" for a risk or a cost).
    undecided : int
        The rows that are not settled. They count against the claim in each limit.
    extent : (float, float) or None
        For "at least" and "at most", the least and the most that the value could be on these rows.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> figure = ws.audit(model, X, y, ws.Box(1.0)).probabilistic
    >>> figure.value, round(figure.lower, 3), figure.basis
    (0.5, 0.068, 'exact')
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


class Evidence(NamedTuple):
    """How far each row is shown to count in a figure, how far it may, and how often each finding is wrong.

    The first two are truths, or shares for the average.
    """

    shown: Any
    possible: Any
    wrongly_shown: float = 0.0
    wrongly_excluded: float = 0.0

    def allowed_for(self, lower: float, upper: float) -> tuple[float, float]:
        """Limits on the true share, from a lower one on what is shown and an upper one on what is possible.

        The reasoning of `share_limits` holds row by row, and so for any weighted mean of rows.
        """
        lower = (lower - self.wrongly_shown) / (1 - self.wrongly_shown)
        return max(lower, 0.0), min(upper / (1 - self.wrongly_excluded), 1.0)


def evidence(name: str, outcomes: Outcomes, settings: Settings, driver: Driver) -> Evidence:
    """What each row says of the accuracy `name`. A model that gives no certificates has its proofs instead."""
    if name == "clean":
        return Evidence(outcomes.correct, outcomes.correct)
    if name == "average":  # from each row's first look, which no stopping rule has biased
        return Evidence(1 - outcomes.high, 1 - outcomes.low)
    if name == "probabilistic":
        level = settings.alpha * driver.samples
        return Evidence(outcomes.below, ~outcomes.above, level, level)
    proved, possible = outcomes.verdicts == Verdict.PROVED, outcomes.verdicts != Verdict.BROKEN
    if name == "certified" and driver.certifies:
        return Evidence(proved | (outcomes.verdicts == Verdict.CERTIFIED), possible, settings.alpha)
    return Evidence(proved, possible)


def weighted(parts: Sequence[Figure], weights: Floats, lower: float, upper: float) -> Figure:
    """A weighted sum of the figures of separate rows, with limits that were found for that sum."""
    value = float(weights @ [part.value for part in parts])
    basis, extent = "sampled" if any(part.basis == "sampled" for part in parts) else "exact", None
    if any(part.extent for part in parts):
        least, most = weights @ np.array([part.extent or (part.value, part.value) for part in parts])
        basis, extent = "at least", (float(least), float(most))
    undecided = sum(part.undecided for part in parts)
    return Figure(value, lower, upper, parts[0].confidence, basis, undecided, extent)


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
    least, most = float(1 - outcomes.high.mean()), float(1 - outcomes.low.mean())
    if not (settings.is_rare or outcomes.draws.any()) and most - least > EXACT_MASS_ERROR:  # bounds alone
        return Figure(least, lower, upper, settings.confidence, "at least", extent=(least, most))
    return Figure(value, lower, upper, settings.confidence, _basis(outcomes.draws))


def probabilistic_accuracy(outcomes: Outcomes, masses: Floats, settings: Settings, driver: Driver) -> Figure:
    """The share of rows with an error mass of at most ρ. An undecided row may enter the value by its draws."""
    rows, undecided = len(masses), outcomes.undecided
    shown, possible = int(outcomes.below.sum()), rows - int(outcomes.above.sum())
    alpha = settings.alpha if driver.samples else 0.0
    lower, upper = share_limits(shown, possible, rows, 1 - settings.confidence, alpha)
    likely = shown + int((undecided & (masses <= settings.rho)).sum()) * settings.trusts_shares
    extent = (shown / rows, possible / rows) if possible > shown and not settings.trusts_shares else None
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
