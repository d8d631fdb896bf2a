"""The search of a set that has no known shape, by random draws."""

import numpy as np

from withstand.arrays import Bools
from withstand.engine.estimators.sampling import Sampling
from withstand.engine.evidence import Batch
from withstand.engine.methods import Attack, Case, Suspects
from withstand.statistics.sequential import fixed_schedule

_DRAWS = 320  # at a budget of 1


class RandomDraws(Attack):
    def lacks(self, case: Case) -> str | None:
        return None

    def attack(self, case: Case, batch: Batch, budget: float) -> tuple[Suspects, Bools]:
        """A row that fails as it is needs no luck, if its set holds it."""
        rows = batch.rows
        tally, witnesses = Sampling().estimate(case, batch, fixed_schedule(1 + int(_DRAWS * budget)))
        assert witnesses is not None
        as_it_is = case.measure.contains(rows, rows) & case.fails(rows, batch.labels)
        found, points = (
            np.flatnonzero(as_it_is | (tally.errors > 0)),
            np.where(as_it_is[:, None], rows, witnesses),
        )
        return Suspects(found, points[found], are_members=True), np.zeros(len(rows), dtype=bool)
