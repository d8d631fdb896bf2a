"""The solver for a finite family of maps, which tries them all."""

import numpy as np

from withstand.engine.evidence import Batch, Findings, Tally, Verdict, tidied
from withstand.engine.solver import Solver
from withstand.perturbations.finite import Family
from withstand.statistics.sequential import Schedule


class FamilySolver(Solver):
    """Exact for any model whose label for an input is always the same."""

    method = "every map of the family was tried"
    samples = False
    proves = True
    chunk_rows = 4096

    measure: Family

    def masses(self, batch: Batch, schedule: Schedule) -> Tally:
        return self._try_all(batch)[0]

    def worst_case(self, batch: Batch, budget: float) -> Findings:
        return self._try_all(batch)[1]

    def assess(self, batch: Batch, schedule: Schedule, budget: float) -> tuple[Tally, Findings]:
        return self._try_all(batch)

    def _try_all(self, batch: Batch) -> tuple[Tally, Findings]:
        mass, safe = np.zeros(len(batch.rows)), np.ones(len(batch.rows), dtype=bool)
        findings = Findings.none(batch.rows)
        for index, weight in enumerate(self.measure.weights):
            images, returned = self.measure.images(index, batch.rows)
            wrong = self.model.typed(self.model.schema.typed_as(returned)).wrong(images, batch.labels)
            mass, safe = mass + weight * wrong, safe & ~wrong
            news = wrong & (findings.verdicts == Verdict.UNKNOWN)
            findings.verdicts[news], findings.points[news] = Verdict.BROKEN, images[news]
        findings.verdicts[safe] = Verdict.PROVED
        return Tally.known(tidied(mass).clip(max=1)), findings
