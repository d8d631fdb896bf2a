"""Readings that drop out: a row is examined once for each pattern of missing readings, under its other errors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import UNSETTLED, Batch, Findings, Tally, Verdict, put
from withstand.engine.methods import Attack, Case, Claims, Estimator, Goal, Masses, Method, Prover, Suspects
from withstand.perturbations.dropouts import Dropouts
from withstand.progress import uncounted
from withstand.randomness import subkeys
from withstand.rounding import tidied
from withstand.statistics.sequential import Schedule, fixed_schedule

_ROWS_AT_ONCE = 4096
_MOST_PROVED = 10  # columns that drop out
_MOST_TRIED = 64  # columns, each of which an attack drops on its own
_MOST_SUMMED = 6  # columns. With more, a row's patterns cost more than its draws


def pattern_methods(case: Case, driver_for: Callable[[Case], Any]) -> list[Method]:
    """The methods for a case in which readings drop out. `driver_for` is the `Driver`, which is above this module."""
    kinds = (EveryPattern, PatternMasses, LikelyPatterns) if isinstance(case.measure, Dropouts) else ()
    return [kind(driver_for) for kind in kinds]


@dataclass(frozen=True)
class _ByPattern(Method):
    driver_for: Callable[[Case], Any]

    def _inner(self, case: Case) -> Any:
        """The driver for the rows' other errors."""
        return self.driver_for(replace(case, measure=_dropouts(case).inner))

    def _examine(self, case: Case, batch: Batch, patterns: Bools, budget: float) -> tuple[Findings, Floats]:
        """A row counts as proved if all of its patterns are, and gets no more of them once one is broken."""
        driver, found = self._inner(case), Findings.none(batch.rows)
        found.verdicts[:], room = Verdict.PROVED, np.full(len(batch.rows), np.inf)
        for owners, _, variants in _variants(case, batch, patterns, lambda: found.verdicts != Verdict.BROKEN):
            with uncounted():
                assessment = driver.assess(variants, Goal(budget))
            verdicts, points = assessment.findings
            broken = np.flatnonzero(verdicts == Verdict.BROKEN)[
                ::-1
            ]  # so that the fewest missing readings win
            found.verdicts[owners[verdicts != Verdict.PROVED]] = Verdict.UNKNOWN
            put(found, owners[broken], Findings(verdicts[broken], points[broken]))
            np.minimum.at(room, owners, assessment.room)
        return found, room


class EveryPattern(_ByPattern, Prover):
    """A row is safe if it is so under every pattern."""

    def lacks(self, case: Case) -> str | None:
        if (count := len(_dropouts(case).columns_that_matter)) > _MOST_PROVED:
            return f"{count:,} columns may drop out, and proofs go through the patterns of {_MOST_PROVED} at most"
        inner = self._inner(case)
        return None if inner.proves else inner.reason or "it has no proofs"

    def title(self, case: Case) -> str:
        return f"for each pattern of missing readings, {self._inner(case).method}"

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        found, room = self._examine(case, batch, _dropouts(case).patterns(), goal.budget or 0.0)
        return Claims(found.verdicts == Verdict.PROVED, [_suspects(found)], room)

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        driver, scales = self._inner(case), np.full(len(batch.rows), np.inf)
        for owners, _, variants in _variants(case, batch, _dropouts(case).patterns(), lambda: scales > 0):
            np.minimum.at(scales, owners, driver.safe_scales(variants, budget))
        return scales


class PatternMasses(_ByPattern, Estimator):
    """The mean of the patterns' masses, where each of those is known without draws."""

    def lacks(self, case: Case) -> str | None:
        is_few = len(_dropouts(case).columns_that_matter) <= _MOST_SUMMED
        return None if is_few and self._inner(case).proves else "its patterns have no exact masses"

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        measure, driver, tally = _dropouts(case), self._inner(case), Tally.known(np.zeros(len(batch.rows)))
        chances = np.zeros((len(batch.rows), len(measure.columns)))
        matter = measure.columns_that_matter
        chances[:, np.isin(measure.columns, matter)] = measure.chances[matter] * ~np.isnan(
            batch.rows[:, matter]
        )
        for owners, patterns, variants in _variants(
            case, batch, measure.patterns(), lambda: tally.draws == 0
        ):
            with uncounted():
                part = driver.estimators[0].estimate(driver.case, variants, fixed_schedule(1)).tally
            weights = np.where(patterns, chances[owners], 1 - chances[owners]).prod(axis=1)
            np.add.at(tally.low, owners, weights * part.low)
            np.add.at(tally.high, owners, weights * part.high)
            tally.draws[owners[part.draws != 0]] = UNSETTLED
        return Masses(tally._replace(low=tidied(tally.low).clip(max=1), high=tidied(tally.high).clip(max=1)))


class LikelyPatterns(_ByPattern, Attack):
    """Where no prover goes through all the patterns, this tries no missing reading, all of them, and each alone."""

    def lacks(self, case: Case) -> str | None:
        return None if EveryPattern(self.driver_for).lacks(case) else "every pattern has been tried"

    def attack(self, case: Case, batch: Batch, budget: float) -> tuple[Suspects, Bools]:
        measure = _dropouts(case)
        matter = measure.columns_that_matter
        singles = measure.columns == matter[: _MOST_TRIED if len(matter) > 1 else 0, None]
        patterns = np.vstack(
            [np.zeros_like(measure.columns, bool), np.isin(measure.columns, matter), singles]
        )
        found, _ = self._examine(case, batch, patterns, budget)
        return _suspects(found), np.ones(len(batch.rows), dtype=bool)


def _dropouts(case: Case) -> Dropouts:
    assert isinstance(case.measure, Dropouts)
    return case.measure


def _suspects(found: Findings) -> Suspects:
    broken = np.flatnonzero(found.verdicts == Verdict.BROKEN)
    return Suspects(broken, found.points[broken], are_members=True)


def _variants(
    case: Case, batch: Batch, patterns: Bools, is_wanted: Callable[[], Bools]
) -> Iterator[tuple[Ints, Bools, Batch]]:
    """The rows that are still wanted under the next few patterns, with the owner and the pattern of each.

    A pattern that drops what a row lacks already would repeat another, and is left out.
    """
    measure, done = _dropouts(case), 0
    absent = np.isnan(batch.rows[:, measure.columns])
    while done < len(patterns) and len(wanted := np.flatnonzero(is_wanted())):
        some = patterns[done : done + max(1, min(4 * done, _ROWS_AT_ONCE // len(wanted)))]
        which, places = np.nonzero(~(some[:, None] & absent[wanted]).any(axis=2))
        if len(which):
            part = batch.take(wanted[places])
            rows, keys = measure.dropped(part.rows, some[which]), subkeys(part.keys, done + which)
            yield wanted[places], some[which], Batch(rows, part.labels, keys)
        done += len(some)
