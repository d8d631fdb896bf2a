"""A smoothed model as `audit`, `verify` and `error_mass` see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from withstand.arrays import Floats
from withstand.engine.evidence import Batch, Tally
from withstand.engine.methods import Case, Claims, Estimator, Goal, Masses, Method, Prover, Suspects
from withstand.events import WrongLabel
from withstand.limits import MAX_DRAWS
from withstand.models.black_box import BlackBox
from withstand.perturbations.base import Measure
from withstand.perturbations.finite import Family
from withstand.randomness import Stream, subkeys
from withstand.smoothing.certifier import Certifier
from withstand.smoothing.evidence import DRAWS, Effort
from withstand.statistics.sequential import Schedule


@dataclass(eq=False, kw_only=True)
class Smoothed(BlackBox):
    """Its predictions are the smoothed model's own `predict`, so every counterexample replays on that."""

    kind: ClassVar[str] = "smoothed"

    certifier: Callable[[Measure, Effort], Certifier]

    def own_methods(self) -> list[Method]:
        return [_Certificates(self.certifier)]


@dataclass(eq=False)
class _Certificates(Prover, Estimator):
    """Certificates for the set that is asked about, which need not be the smoothed model's own."""

    make_certifier: Callable[[Measure, Effort], Certifier]
    certifiers: dict[Effort, Certifier] = field(default_factory=dict)
    certifies = True

    def lacks(self, case: Case) -> str | None:
        if isinstance(case.measure, Family):
            return "a finite family is tried in full instead"
        return None if isinstance(case.event, WrongLabel) else "only its labels have certificates"

    def title(self, case: Case) -> str:
        return "certificates of the smoothing, sampling of its vote, and a search for counterexamples"

    def chunk_rows(self, case: Case) -> int:
        return 64

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        """Each draw costs a vote, so rows that geometry proves are spared them."""
        tally = Tally.unsettled(len(batch.rows))
        tally.draws[self._certifier(case, 1.0).proves(batch)] = 0
        return Masses(tally)

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        wrong = case.fails(batch.rows, batch.labels)
        proved, certified = np.zeros((2, len(wrong)), dtype=bool)
        if not wrong.all():
            right = batch.take(~wrong)
            right = right._replace(keys=subkeys(right.keys, Stream.CERTIFICATION))
            evidence = self._certifier(case, goal.budget or 0.0).examine(right).evidence
            proved[~wrong], certified[~wrong] = evidence.proved, evidence.holds
        suspects = [Suspects(np.flatnonzero(wrong), batch.rows[wrong])]
        return Claims(proved, suspects, certified=certified, tally=Tally.unsettled(len(wrong)))

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        return self._certifier(case, budget).proved_scales(batch)

    def _certifier(self, case: Case, budget: float) -> Certifier:
        effort = Effort(case.alpha, int(np.clip(DRAWS * budget, 1, MAX_DRAWS)), budget=budget)
        if effort not in self.certifiers:
            self.certifiers[effort] = self.make_certifier(case.measure, effort)
        return self.certifiers[effort]
