"""Taking each row of a batch through its looks."""

from functools import partial
from typing import Any, cast

import numpy as np

from withstand.engine.estimators.bulk.binomials import binomial
from withstand.engine.estimators.bulk.boxes import DOUBTFUL, ERRORS, WORK, Boxes, count_failures, new_boxes
from withstand.engine.estimators.bulk.terms import COLUMNS, MARGINS, Terms, fill_terms, new_terms
from withstand.engine.evidence import UNSETTLED, Batch, Tally, put
from withstand.engine.methods import Case, Masses, Rare, RareEstimator
from withstand.engine.provers.forest.prover import arrays_for
from withstand.engine.provers.forest.pruning import NODES, RowSet, new_cells, new_live, room_for
from withstand.engine.provers.splitting import AsForest
from withstand.models.cores.composite import Composite
from withstand.models.cores.trees import Forest
from withstand.perturbations.independent import Independent
from withstand.perturbations.readings import Readings
from withstand.progress import check_in
from withstand.randomness import subkeys
from withstand.rounding import BEYOND_REACH
from withstand.statistics.sequential import Schedule

_WORK = 50_000_000  # terms visited for a row at a budget of 1: under a second, which few rows need
_TRIAL = 0.01  # times the live nodes over ρ: about the work of making the draws that show a mass below ρ
_TAG = 201  # of a row's key
# A look costs far less than in proportion to its draws, so most are skipped, and more of them until an error is seen.
_LEAP, _STRIDE = 128, 3


class ForestInBulk(RareEstimator):
    """Its tally is that of plain sampling, so every test and limit on one holds as it is."""

    takes = Forest

    def lacks(self, case: Case) -> str | None:
        measure = case.measure
        if isinstance(measure, Independent) or (isinstance(measure, Readings) and not measure.correlations):
            return case.lacks_geometry
        return "its columns do not move independently"

    def estimate(self, case: Case, batch: Batch, rare: Rare) -> Masses:
        model, measure, rows = case.model, case.measure, np.ascontiguousarray(batch.rows)
        assert isinstance(model, Forest) and isinstance(measure, Independent | Readings)
        trees, layout = arrays_for(case, model)
        margins, (lower, upper) = case.margins(batch.labels), measure.hull(rows)
        cells, live = new_cells(layout), new_live(trees, layout, room_for(trees))
        terms = new_terms(trees, cells, live, margins.plus.shape[1])
        boxes, tally, keys = new_boxes(terms), Tally.unsettled(len(rows)), subkeys(batch.keys, _TAG)
        trial_keys, work = subkeys(keys, _TAG), _WORK * max(rare.budget, 1)
        beyond = BEYOND_REACH * measure.schema.width * (not measure.bounded)
        for index in np.flatnonzero(np.all(margins.plus >= 0, axis=1)):
            check_in(int(index > 0 and tally.draws[index - 1] != UNSETTLED))
            row = RowSet(rows[index], lower[index], upper[index], *(field[index] for field in margins))
            if not fill_terms(trees, layout, measure.rules_at(row.values), row, cells, live, terms):
                continue
            if not terms.size[MARGINS]:
                tally.draws[index] = 0
            elif terms.size[COLUMNS]:  # else all its draws are alike, which other estimators see at once
                looks = partial(_take_looks, terms, boxes, rare.schedule, beyond)
                # A trial on other draws tells whether making them all is cheaper, and so cannot bias the tally.
                trial = min(work, _TRIAL * live.size[NODES] / rare.rho)
                if not rare.is_in_reach or looks(trial_keys[index], trial)[1]:
                    put(tally, index, looks(keys[index], work)[0])
        return Masses(tally)


class CompositeInBulk(RareEstimator):
    """The same, on the rows where a composite model is a forest."""

    takes = Composite
    _on_those_rows: Any = AsForest(cast(Any, ForestInBulk()))  # which hands on whatever is wanted

    def lacks(self, case: Case) -> str | None:
        return cast(str | None, self._on_those_rows.lacks(case))

    def estimate(self, case: Case, batch: Batch, rare: Rare) -> Masses:
        return cast(Masses, self._on_those_rows.estimate(case, batch, rare))


def _take_looks(
    terms: Terms, boxes: Boxes, schedule: Schedule, beyond: float, key: Any, work: float
) -> tuple[Any, bool]:
    """A row's entries in a `Tally`, and whether it came to an end before the work did.

    A look that runs out of work is dropped. The limits hold at every look at once, so the one before stands.
    """
    last, look, done = len(schedule.draws) - 1, 0, 0
    decisive, first, counts = (
        min(int(np.searchsorted(schedule.below, 0)), last),
        (0.0, 0.0),
        (UNSETTLED, 0, 0),
    )
    boxes.stream[0], boxes.stream[1], boxes.counts[:] = key, 0, 0
    boxes.counts[WORK] = min(work, 2**62)
    while count_failures(terms, more := int(schedule.draws[look]) - done, boxes):
        boxes.counts[DOUBTFUL] += binomial(more, beyond, boxes.stream)  # which lie outside of the enclosure
        done, errors, doubtful = counts = done + more, boxes.counts[ERRORS], boxes.counts[DOUBTFUL]
        if look == 0:
            first = errors / done, (errors + doubtful) / done
        if look == last or errors + doubtful <= schedule.below[look] or errors >= schedule.above[look]:
            return (*first, *counts), True
        wanted = int(np.searchsorted(schedule.draws, done * (_STRIDE if errors else _LEAP)))
        look = min(wanted, decisive if look < decisive else last)
    return (*first, *counts), False
