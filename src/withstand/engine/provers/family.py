"""A finite family of maps is tried in full, which is exact for any model whose answers are always the same."""

import numpy as np

from withstand.engine.evidence import Batch, Tally
from withstand.engine.methods import Case, Claims, Estimator, Goal, Masses, Prover, Suspects
from withstand.perturbations.finite import Family
from withstand.rounding import tidied
from withstand.statistics.sequential import Schedule


class EveryMap(Prover, Estimator):
    trusts_import = False

    def lacks(self, case: Case) -> str | None:
        if not isinstance(case.measure, Family):
            return "the perturbation is not a finite family"
        return None if case.model.is_steady else "its answers vary"

    def title(self, case: Case) -> str:
        return "every map of the family was tried"

    def chunk_rows(self, case: Case) -> int:
        return 4096

    def samples(self, case: Case) -> bool:
        return False

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        """The model is given each image in the types that the map returned."""
        family = case.measure
        assert isinstance(family, Family)
        family.check_steady(batch.rows)
        mass, safe, suspects = np.zeros(len(batch.rows)), np.ones(len(batch.rows), dtype=bool), []
        for index, weight in enumerate(family.weights):
            images, returned = family.images(index, batch.rows)
            schema = case.model.schema.typed_as(returned)
            failed = case.fails(images, batch.labels, schema)
            if len(first_seen := np.flatnonzero(failed & safe)):
                suspects.append(Suspects(first_seen, images[first_seen], True, schema))
            mass, safe = mass + weight * failed, safe & ~failed
        return Claims(safe, suspects, tally=Tally.known(tidied(mass).clip(max=1)))

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        tally = self.prove(case, batch, Goal()).tally
        assert tally is not None
        return Masses(tally)
