"""A finite family of maps is tried in full, which is exact for any model whose answers are always the same."""

import numpy as np

from withstand.engine.evidence import Batch, Tally
from withstand.engine.methods import VALUES_AT_ONCE, Case, Claims, Estimator, Goal, Masses, Prover, Suspects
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
        for maps, (images, returned) in family.blocks(batch.rows, VALUES_AT_ONCE):
            weights, schema = family.weights[maps], case.model.schema
            schema = schema if returned is None else schema.typed_as(returned)
            failed = case.fails(images, np.tile(batch.labels, len(weights)), schema).reshape(len(weights), -1)
            if len(first_seen := np.flatnonzero(failed.any(axis=0) & safe)):
                places = failed.argmax(axis=0)[first_seen] * len(safe) + first_seen
                suspects.append(Suspects(first_seen, images[places], True, schema))
            mass, safe = mass + (weights[:, None] * failed).sum(axis=0), safe & ~failed.any(axis=0)
        return Claims(safe, suspects, tally=Tally.known(tidied(mass).clip(max=1)))

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        tally = self.prove(case, batch, Goal()).tally
        assert tally is not None
        return Masses(tally)
