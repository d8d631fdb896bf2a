"""The prover for a ReLU network whose layers are imported."""

from functools import partial

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch
from withstand.engine.methods import Case, Claims, Goal, Prover, Suspects
from withstand.engine.provers.layers.margins import RowMargins
from withstand.engine.provers.layers.search import LayerSearch
from withstand.engine.provers.splitting import Search, Splitting
from withstand.engine.scales import largest_scales, scale_limit
from withstand.models.cores.layered import Layered

_VALUES_AT_ONCE = 2**17  # in a chunk's rows and units
_FOR_SPLITTING, _FOR_A_SCALE = 0.25, 0.02  # shares of the budget
_FEW_COLUMNS = 8


class LayersProver(Prover):
    """It takes a category, or a step that is not affine, as an interval. Rows that may gain by it are then split."""

    def lacks(self, case: Case) -> str | None:
        return case.lacks_geometry if case.model.layers else "it has no layers"

    def title(self, case: Case) -> str:
        return "linear bounds on its layers, with branching, and a search and sampling where those do not settle a row"

    def chunk_rows(self, case: Case) -> int:
        return int(np.clip(_VALUES_AT_ONCE // _layers(case).core.values_a_row, 16, 1024))

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        budget = goal.budget or 0.0
        safe, search = _run(case, batch, np.ones(len(batch.rows)), budget)
        found, room = np.flatnonzero(search.has_suspect), search.least.min(axis=1)
        suspects = [Suspects(found, search.points[found])]
        if _gains_by_splitting(case) and len(rest := np.flatnonzero(~safe & ~search.has_suspect)):
            claims = Splitting().prove(case, batch.take(rest), Goal(budget * _FOR_SPLITTING))
            safe[rest], room[rest] = claims.safe, claims.room
            suspects += [each._replace(which=rest[each.which]) for each in claims.suspects]
        return Claims(safe, suspects, room)

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        def is_safe(which: Ints, trials: Floats) -> Bools:
            safe, search = _run(case, batch.take(which), trials, budget * _FOR_A_SCALE)
            if _gains_by_splitting(case) and len(rest := np.flatnonzero(~safe & ~search.has_suspect)):
                by_columns = Search(case, batch.take(which[rest]), trials[rest])
                safe[rest] = by_columns.run(budget * _FOR_A_SCALE * _FOR_SPLITTING)
            return safe

        scales = largest_scales(is_safe, len(batch.rows), halvings=6, largest=scale_limit(case))
        if len(short := np.flatnonzero(scales < 1)):  # with the whole budget, some of these may hold at 1
            scales[short[self.prove(case, batch.take(short), Goal(budget)).safe]] = 1
        return scales

    def harm(self, case: Case, batch: Batch) -> Floats:
        margins = RowMargins(case, _layers(case), batch.labels)
        weigh = partial(margins.on_least, np.arange(len(batch.rows)))
        return -np.nan_to_num(_layers(case).gradients(batch.rows, weigh)[1])


def _layers(case: Case) -> Layered:
    assert case.model.layers is not None
    return case.model.layers


def _run(case: Case, batch: Batch, scales: Floats, budget: float) -> tuple[Bools, LayerSearch]:
    """A row must be safe in the user's floats, and in doubles too if the steps then give other features."""
    search = LayerSearch(case, _layers(case), batch, scales)
    safe = search.run(budget)
    if (twin := _layers(case).twin) is not None and len(rest := np.flatnonzero(safe)):
        safe[rest] = LayerSearch(case, twin, batch.take(rest), scales[rest]).run(budget)
    return safe, search


def _gains_by_splitting(case: Case) -> bool:
    """Whether few columns move, or the features' domain holds much that no member of a set leads to."""
    if case.measure.moving.sum() <= _FEW_COLUMNS:
        return True
    enclosure = case.measure.enclosure(np.zeros((0, case.measure.schema.width)))
    assert enclosure is not None
    has_gaps = (case.measure.moving & ~enclosure.product.continuous).any()
    return bool(has_gaps or not case.measure.fills_enclosure or not _layers(case).is_affine)
