"""Why a requirement is not shown, and what would show it. More rows come last, since they cost the most."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from withstand.audits import wording
from withstand.audits.accuracies import accuracy
from withstand.audits.figures import evidence
from withstand.audits.outcomes import unreached
from withstand.audits.record import Record
from withstand.audits.requirements import Finding, Requirement
from withstand.errors import InputError
from withstand.statistics.binomial import lower_limit
from withstand.statistics.planning import least_whole, rows_for_width
from withstand.statistics.strata import strata_lower_limit

TRAINED_ON = "The model was trained on these rows, so they can show nothing: audit it on held-out rows."
_MOST_ROWS = 10**9
_BINDS = 1.5  # a setting binds if the rows needed are this many times those needed without it
_SMALLER = 100  # how many times smaller an alpha to advise. A row's draws grow only with its logarithm

# The rows needed, or None if no number will do, given whether the undecided rows are settled, and each row's level.
_Planner = Callable[[bool, float], int | None]


class Plan(NamedTuple):
    rows: int | None  # needed with the audit's own settings
    advice: str | None


def to_pass(requirement: Requirement, finding: Finding, record: Record) -> Plan:
    """For a requirement that a finding does not show."""
    figure, least = finding.figure, requirement.least
    subject = _subject(requirement, finding)
    if math.isnan(figure.value):
        return Plan(None, f"No row is in {subject}, so it cannot be shown.")
    weakest = f" The weakest is {subject}." if requirement.scope in ("balanced", "every_group") else ""
    if figure.upper < least:
        return Plan(None, f"Even the upper limit falls short.{weakest}")
    if requirement.figure == "worst_case" and not record.driver.proves and figure.value == 0:
        return Plan(None, f"No row could be proved{', but some may be certified' * record.driver.certifies}.")
    if figure.value < least and figure.extent and figure.extent[1] >= least:
        remedy = (
            "A larger budget may settle them." if record.driver.prover else "Sampling cannot settle them."
        )
        if requirement.figure == "probabilistic" and record.settings.is_rare:
            is_short = (
                unreached(record.outcomes, record.settings).sum() * 2 >= record.outcomes.undecided.sum()
            )
            remedy = "The warnings say why." if is_short else "More draws may settle them."
        return Plan(None, f"Too many rows are unknown to show it. {remedy}{weakest}")
    if figure.value < least:
        return Plan(None, f"These rows fall short.{weakest}")
    if requirement.figure != "average":
        planner = _requirement_planner(requirement, finding, record)
        rows, advice = _plan(planner, record, requirement.figure, "show it")
        if advice:
            return Plan(rows, f"These rows meet it. {advice}{weakest}")
        if rows:
            return Plan(
                rows,
                f"These rows meet it, but are too few to show it: about {wording.rough(rows)} would.{weakest}",
            )
    return Plan(None, f"These rows meet it, but do not show it for the population.{weakest}")


def to_narrow(record: Record, name: str, width: float) -> Plan:
    """For limits within `width` of each other, at the hardest share within the present ones."""
    settings = record.settings
    known = accuracy(name, record.outcomes, settings, record.driver)
    undecided, hardest = known.undecided / len(record), float(np.clip(0.5, known.lower, known.upper))

    def planner(settled: bool, alpha: float) -> int | None:
        left = width - (0.0 if settled and known.extent is None else undecided)
        try:
            return rows_for_width(left, settings.confidence, hardest, alpha)
        except InputError:  # the undecided rows, or the level of each row's test, keep it wider
            return None

    return _plan(planner, record, name, "do")


def _plan(planner: _Planner, record: Record, name: str, goal: str) -> Plan:
    """The rows needed as things are, and advice if more draws or a smaller alpha would save many of them."""
    settings = record.settings
    alpha = evidence(name, record.outcomes, settings, record.driver).wrongly_shown
    rows, fewest = planner(False, alpha), planner(True, alpha / _SMALLER)

    def is_far_off(needed: int | None) -> bool:
        assert fewest is not None
        return needed is None or needed > _BINDS * fewest or needed > len(record) >= fewest

    if fewest is None or not is_far_off(rows):
        return Plan(rows, None)
    draws = f"raise draws above {settings.draws:,}, to settle the rows that are undecided at rho"
    level = f"lower alpha to {alpha / _SMALLER:.3g}"
    remedy, needed = f"{draws}, and {level}", fewest
    for alone, enough in ((level, planner(False, alpha / _SMALLER)), (draws, planner(True, alpha))):
        if enough is not None and not is_far_off(enough):
            remedy, needed = alone, enough
    then = "these rows may" if needed <= len(record) else f"about {wording.rough(needed)} rows may"
    otherwise = "no number would" if rows is None else f"it takes about {wording.rough(rows)}"
    return Plan(rows, f"First {remedy}: then {then} {goal}, where otherwise {otherwise}.")


def _requirement_planner(requirement: Requirement, finding: Finding, record: Record) -> _Planner:
    """More rows are taken to fall into the classes or groups as these do, and to fare as these do."""
    name, settings, driver = requirement.figure, record.settings, record.driver
    parts, tail = finding.parts.values(), (1 - settings.confidence) / 2
    sizes = np.array([len(part.correct) for part in parts])
    shown = np.array([evidence(name, part, settings, driver).shown.mean() for part in parts])
    likely = np.array([accuracy(name, part, settings, driver).value for part in parts])

    def planner(settled: bool, alpha: float) -> int | None:
        shares = likely if settled else shown

        def passes(rows: int) -> bool:
            grown = sizes * rows // len(record)
            if requirement.scope == "balanced":
                lower = strata_lower_limit(shares, grown, tail)
            else:
                lower = float(lower_limit(np.floor(shares * grown + 1e-9), grown, tail).min())
            return (lower - alpha) / (1 - alpha) >= requirement.least

        return least_whole(passes, len(record), _MOST_ROWS)

    return planner


def _subject(requirement: Requirement, finding: Finding) -> str:
    if requirement.scope != "every_group":
        return f"class {finding.subject!r}"
    return "the group of missing values" if finding.subject is None else f"group {str(finding.subject)!r}"
