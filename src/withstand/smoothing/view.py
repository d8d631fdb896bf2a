"""A smoothed model as `audit`, `verify` and `error_mass` see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from withstand.arrays import Floats
from withstand.engine.evidence import Batch, Findings, Tally, put
from withstand.engine.family import FamilySolver
from withstand.engine.solver import SelfSolving, Solver
from withstand.limits import MAX_DRAWS
from withstand.models.black_box import BlackBox
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.finite import Family
from withstand.randomness import Stream, subkeys
from withstand.smoothing.certifier import Certifier
from withstand.smoothing.evidence import Effort
from withstand.statistics.sequential import Schedule

DRAWS = 100_000  # for one test of one row, by default


@dataclass(eq=False, kw_only=True)
class Smoothed(BlackBox, SelfSolving):
    """Its predictions are the smoothed model's own `predict`, so every counterexample replays on that."""

    kind: ClassVar[str] = "smoothed"

    certifier: Callable[[Measure, Effort], Certifier]

    def solver(self, measure: Measure) -> Solver:
        return FamilySolver(self, measure) if isinstance(measure, Family) else SmoothedSolver(self, measure)


class SmoothedSolver(Solver):
    """Certificates for the set that is asked about, which need not be the smoothed model's own."""

    method = "certificates of the smoothing, sampling of its vote, and a search for counterexamples"
    certifies = True
    chunk_rows = 64

    model: Smoothed

    def masses(self, batch: Batch, schedule: Schedule) -> Tally:
        """Each draw costs a vote, so rows that geometry proves are spared them."""
        tally = Tally.known(np.zeros(len(batch.rows)))
        rest = np.flatnonzero(~self._certifier(1.0).proves(batch))
        put(tally, rest, self.sample(batch.take(rest), schedule)[0])
        return tally

    def worst_case(self, batch: Batch, budget: float) -> Findings:
        findings = Findings.none(batch.rows)
        wrong = self.model.wrong(batch.rows, batch.labels)
        if isinstance(self.measure, Region):
            self.confirm(batch, np.flatnonzero(wrong), batch.rows[wrong], findings)
        if not wrong.all():
            right = batch.take(~wrong)
            right = right._replace(keys=subkeys(right.keys, Stream.CERTIFICATION))
            findings.verdicts[~wrong] = self._certifier(budget).examine(right).evidence.verdicts
        self.search(batch, budget, findings)
        return findings

    def safe_scales(self, batch: Batch, budget: float) -> Floats:
        return self._certifier(budget).proved_scales(batch)

    def _certifier(self, budget: float) -> Certifier:
        effort = Effort(self.alpha, int(np.clip(DRAWS * budget, 1, MAX_DRAWS)), budget=budget)
        if effort not in self._certifiers:
            self._certifiers[effort] = self.model.certifier(self.measure, effort)
        return self._certifiers[effort]

    @cached_property
    def _certifiers(self) -> dict[Effort, Certifier]:
        return {}
