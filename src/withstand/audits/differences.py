"""Paired differences in accuracy between two sets of outcomes on the same rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from withstand.audits.figures import Evidence, Figure, evidence
from withstand.audits.outcomes import Outcomes, Settings
from withstand.audits.paired import FINE, lead_limit
from withstand.engine.driver import Driver
from withstand.statistics.mean import mean_lower_limit


@dataclass(frozen=True)
class Difference:
    """One accuracy minus another, with limits for the population.

    Attributes
    ----------
    value : float
        On the audited rows. Where rows are unknown, it compares the shares that are proved.
    lower, upper : float
        They hold the population's difference with probability `confidence`.
    confidence : float
        That of the comparison.
    extent : (float, float) or None
        Where rows are unknown, the least and the most that the difference could be on the audited rows.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> difference = ws.compare(ws.audit(model, X, y, ws.Box(0.25)), ws.audit(model, X, y, ws.Box(1.0))).worst_case
    >>> difference.value, difference.finding  # four rows are too few
    (0.5, 'not shown')
    """

    value: float
    lower: float
    upper: float
    confidence: float
    extent: tuple[float, float] | None = None

    @property
    def finding(self) -> str:
        """Whether the first is "better" or "worse", if the limits exclude zero, and otherwise "not shown"."""
        return "better" if self.lower > 0 else "worse" if self.upper < 0 else "not shown"

    def __str__(self) -> str:
        value = (
            "at least {:+.3f}, at most {:+.3f}".format(*self.extent) if self.extent else f"{self.value:+.3f}"
        )
        return f"{value} ({self.lower:+.3f} to {self.upper:+.3f} at {100 * self.confidence:.6g}% confidence)"


class Side(NamedTuple):
    """One side of a comparison."""

    outcomes: Outcomes
    settings: Settings
    driver: Driver
    figures: dict[str, Figure]

    def figure(self, name: str) -> Figure:
        """A model that gives no certificates has its proofs to set against another's."""
        return self.figures[name if name in self.figures else "worst_case"]


def difference(name: str, first: Side, second: Side, confidence: float, steps: int = FINE) -> Difference:
    """The accuracy `name` of the first side, minus that of the second."""
    tail, value = (1 - confidence) / 2, first.figure(name).value - second.figure(name).value
    if name == "average":  # from each row's first look, as its own limits are
        lower = mean_lower_limit(second.outcomes.low - first.outcomes.high, tail, (-1.0, 1.0))
        upper = -mean_lower_limit(first.outcomes.low - second.outcomes.high, tail, (-1.0, 1.0))
        return Difference(value, lower, upper, confidence)
    ours, theirs = (evidence(name, side.outcomes, side.settings, side.driver) for side in (first, second))
    extent = None
    if first.figure(name).extent or second.figure(name).extent:
        extent = (
            float(ours.shown.mean() - theirs.possible.mean()),
            float(ours.possible.mean() - theirs.shown.mean()),
        )
    return Difference(
        value, _lead(ours, theirs, tail, steps), -_lead(theirs, ours, tail, steps), confidence, extent
    )


def _lead(ours: Evidence, theirs: Evidence, alpha: float, steps: int) -> float:
    """A lower limit on our share minus theirs, with every undecided row on their side."""
    wins, losses = np.sum(ours.shown & ~theirs.possible), np.sum(~ours.shown & theirs.possible)
    allowance = ours.wrongly_shown + theirs.wrongly_excluded
    return max(lead_limit(int(wins), int(losses), len(ours.shown), alpha, steps) - allowance, -1.0)
