"""The solver for any model and perturbation: sampling for masses, and a search for counterexamples.

Solvers that know a model's geometry extend it, and fall back on it for the rows that they cannot settle.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.engine.evidence import Batch, Findings, Tally, Verdict, put
from withstand.engine.search import search_region
from withstand.models.black_box import BlackBox
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.independent import Independent
from withstand.perturbations.warp import Warped
from withstand.statistics.sequential import Schedule, fixed_schedule

VALUES_AT_ONCE = 2**21  # in one call of the model
LARGEST_SCALE = 2.0**20
_BEYOND_HULL = 1e-17  # more than the chance that one Gaussian column leaves its hull


class Solver:
    """Answers questions about one model under one measure, a batch of rows at a time. It keeps no state."""

    method = "sampling, and a search for counterexamples"
    samples = True  # whether a mass may come from draws
    proves = False  # whether it can prove a row safe
    certifies = False  # whether it can give the verdict "certified"
    chunk_rows = 256  # how many rows make a task of a sensible length
    values_at_once = VALUES_AT_ONCE
    alpha = 0.001  # the level of a solver that certifies; the engine sets it

    def __init__(self, model: BlackBox, measure: Measure) -> None:
        self.model, self.measure = model, measure

    def masses(self, batch: Batch, schedule: Schedule) -> Tally:
        """The error mass of each row, drawing by `schedule` where it must."""
        return self.sample(batch, schedule)[0]

    def worst_case(self, batch: Batch, budget: float) -> Findings:
        """Each row's verdict. `budget` is the effort to spend, where 1 is the default."""
        findings = Findings.none(batch.rows)
        self.search(batch, budget, findings)
        return findings

    def assess(self, batch: Batch, schedule: Schedule, budget: float) -> tuple[Tally, Findings]:
        """Both at once: a proved row needs no draws, and a wrong draw breaks its row, even a certified one."""
        findings = self.worst_case(batch, budget)
        tally = Tally.known(np.zeros(len(batch.rows)))
        rest = np.flatnonzero(findings.verdicts != Verdict.PROVED)
        if len(rest):
            sampled, witnesses = self.sample(batch.take(rest), schedule)
            put(tally, rest, sampled)
            news = (sampled.errors > 0) & (findings.verdicts[rest] != Verdict.BROKEN)
            self.confirm(batch, rest[news], witnesses[news], findings)
        return tally, findings

    def safe_scales(self, batch: Batch, budget: float) -> Floats:
        """The largest scale of the perturbation at which each row is proved safe, or 0."""
        return np.zeros(len(batch.rows))

    def count_errors(self, batch: Batch, start: int, count: int) -> tuple[Ints, Floats]:
        """The errors among each row's draws `start` to `start + count`, and a wrong draw if there is one."""
        draws = self.measure.draw(batch.rows, batch.keys, start, count)
        wrong = self.model.wrong(draws.reshape(-1, draws.shape[2]), np.repeat(batch.labels, count))
        wrong = wrong.reshape(len(draws), count)
        return wrong.sum(axis=1), draws[np.arange(len(draws)), wrong.argmax(axis=1)]

    def sample(self, batch: Batch, schedule: Schedule) -> tuple[Tally, Floats]:
        """Draw for each row until the schedule stops it, in bounded memory. Also returns a wrong draw of each."""
        tally, witnesses = Tally.known(np.zeros(len(batch.rows))), batch.rows.copy()
        at_once = max(1, self.values_at_once // batch.rows.shape[1])
        active, done = np.arange(len(batch.rows)), 0
        for total, below, above in zip(*(array.tolist() for array in schedule), strict=True):
            for start in range(done, total, at_once):
                count = min(at_once, total - start)
                for first in range(0, len(active), at_once // count):
                    group = active[first : first + at_once // count]
                    errors, wrong_draws = self.count_errors(batch.take(group), start, count)
                    news = (errors > 0) & (tally.errors[group] == 0)
                    witnesses[group[news]] = wrong_draws[news]
                    tally.errors[group] += errors
            if done == 0:
                tally.low[:] = tally.high[:] = tally.errors / total
            tally.draws[active] = done = total
            active = active[(tally.errors[active] > below) & (tally.errors[active] < above)]
        return tally, witnesses

    def search(self, batch: Batch, budget: float, findings: Findings) -> None:
        """Look for counterexamples on the rows that are still unknown, by the model's answers alone."""
        unknown = np.flatnonzero(findings.verdicts == Verdict.UNKNOWN)
        at_once = max(1, self.values_at_once // (32 * batch.rows.shape[1]))
        for first in range(0, len(unknown), at_once):
            group = unknown[first : first + at_once]
            self.confirm(batch, group, self._candidates(batch.take(group), budget), findings)

    def confirm(self, batch: Batch, which: Ints, points: Floats, findings: Findings) -> Bools:
        """Mark rows as broken by their points: the one way to that verdict.

        Each point is put inside its row's set, and counts only if the user's own model then gets it wrong.
        Under a measure that is no `Region`, the points must be its own images of the rows.
        """
        measure, rows, labels = self.measure, batch.rows[which], batch.labels[which]
        members = measure.project(rows, points) if isinstance(measure, Region) else points
        stored = measure.rounded_inwards(rows, members)
        wrong = self._is_wrong(stored, labels)
        if (
            self.model.takes_doubles and measure.schema.single_precision
        ):  # its set may end between two float32
            stored[~wrong] = members[~wrong]
            wrong[~wrong] = self._is_wrong(members[~wrong], labels[~wrong])
        findings.verdicts[which[wrong]] = Verdict.BROKEN
        findings.points[which[wrong]] = stored[wrong]
        return wrong

    def _is_wrong(self, points: Floats, labels: Labels) -> Bools:
        """An imported model's counterexamples may come back in doubles, so they must hold in those too."""
        model = self.model
        wrong = model.wrong(points, labels)
        if model.takes_doubles and model.schema.single_precision:
            wrong[wrong] = model.typed(model.schema.in_doubles()).wrong(points[wrong], labels[wrong])
        return wrong

    def with_tails(self, tally: Tally) -> Tally:
        """Allow for the draws beyond a Gaussian's hull, which geometry does not look at."""
        if not self.measure.bounded:
            tally.high[:] = np.minimum(tally.high + _BEYOND_HULL * self.measure.schema.width, 1)
        return tally

    @property
    def largest_scale(self) -> float:
        """A model's tables hold only the numbers that are in reach at scale 1, so those sets cannot grow."""
        tables, measure = list(getattr(self.model, "tables", ())), self.measure
        stepped = isinstance(measure, Independent) and (measure.moving & ~measure.swapped)[tables].any()
        return 1.0 if stepped else LARGEST_SCALE

    def _candidates(self, batch: Batch, budget: float) -> Floats:
        measure = self.measure
        if isinstance(measure, Region):
            return search_region(self.model, measure, batch, budget)
        if isinstance(measure, Warped):
            origins = batch._replace(rows=measure.origins(len(batch.rows)))
            return search_region(
                self.model,
                measure.parameters,
                origins,
                budget,
                realise=lambda owners, parameters: measure.apply(batch.rows[owners], parameters),
            )
        tally, witnesses = self.sample(batch, fixed_schedule(1 + int(320 * budget)))
        found = np.where(
            tally.errors[:, None] > 0, witnesses, measure.draw(batch.rows, batch.keys, 0, 1)[:, 0]
        )
        as_it_is = measure.contains(batch.rows, batch.rows) & self.model.wrong(batch.rows, batch.labels)
        return np.where(as_it_is[:, None], batch.rows, found)


class SelfSolving(ABC):
    """A view of a model that brings its own solver."""

    @abstractmethod
    def solver(self, measure: Measure) -> Solver: ...


def largest_scales(
    is_safe: Callable[[Ints, Floats], Bools], count: int, halvings: int, largest: float = LARGEST_SCALE
) -> Floats:
    """Double or halve each row's scale until it is bracketed, and then close in.

    `is_safe(rows, scales)` must be sound, since the result is the last scale at which it held.
    """
    safe, unsafe = np.zeros(count), np.full(count, np.inf)
    active, trial = np.arange(count), np.ones(count)
    while len(active):
        holds = is_safe(active, trial)
        safe[active[holds]], unsafe[active[~holds]] = trial[holds], trial[~holds]
        wide = unsafe[active] > safe[active] * (1 + 2.0**-halvings)
        active = active[wide & (safe[active] < largest) & (unsafe[active] > 1 / LARGEST_SCALE)]
        trial = np.where(np.isinf(unsafe[active]), 2 * safe[active], (safe[active] + unsafe[active]) / 2)
    return safe
