"""Running the forest's kernels on a batch. A row is pruned once, for both its worst case and its mass."""

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.estimators.single_tree import SingleTree
from withstand.engine.evidence import Batch, Tally
from withstand.engine.methods import Case, Claims, Estimator, Goal, Masses, Prover, Suspects
from withstand.engine.provers.forest.branching import SAFE, SAFE_IF_RIGHT
from withstand.engine.provers.forest.rows import Job, Results, new_workspace, run_job
from withstand.engine.scales import largest_scales, scale_limit
from withstand.events import WrongLabel
from withstand.models.cores.trees import Forest, Layout
from withstand.models.geometry import Trees
from withstand.perturbations.independent import Independent
from withstand.progress import uncounted
from withstand.statistics.sequential import Schedule, fixed_schedule

_WORK = 300_000_000  # node visits for a row at a budget of 1: a few seconds, which few rows need
_QUICK = 0.0001  # the budget for a proof that only saves draws
_FOR_A_SCALE = 0.01  # the share of the budget for each step of the search for a safe scale


class ForestProver(Prover, Estimator):
    """A complete search for the worst case, and draws for the splits that cross a row's set.

    The kernels draw only from a product of columns. Rows under other measures are left to `PrunedSampling`.
    """

    takes = Forest

    def lacks(self, case: Case) -> str | None:
        return case.lacks_geometry

    def title(self, case: Case) -> str:
        masses = "sampling where that does not settle a row" if SingleTree().lacks(case) else "exact masses"
        return f"branch and bound on the trees, and {masses}"

    def chunk_rows(self, case: Case) -> int:
        assert isinstance(case.model, Forest)
        by_classes = max(64, 2**21 // len(case.model.ensemble.base))  # each is a margin
        return min(2048 if SingleTree().lacks(case) else 2**17, by_classes)

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        model, budget = case.model, goal.budget or 0.0
        assert isinstance(model, Forest)
        schedule = goal.schedule if SingleTree().lacks(case) and not goal.rare else None
        outcomes, points, room, tally = _run(
            case, model, batch, budget, schedule=schedule, is_last=goal.schedule is None
        )
        safe = _safe(case, batch, outcomes, points)
        if model.twin is not None:
            part = batch.take(safe)
            with uncounted():
                safe[safe] = _safe(case, part, *_run(case, model.twin, part, budget)[:2])
        rest = np.flatnonzero(outcomes != SAFE)  # the row itself is the plainest counterexample
        suspects = [Suspects(rest, batch.rows[rest]), Suspects(rest, points[rest])]
        return Claims(safe, suspects, room, tally=None if schedule is None else tally)

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        assert isinstance(case.model, Forest)
        verifies = not isinstance(case.measure, Independent)
        return Masses(_run(case, case.model, batch, _QUICK, verifies, schedule).tally)

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        model = case.model
        assert isinstance(model, Forest)

        def is_safe(which: Ints, scales: Floats) -> Bools:
            part, safe = batch.take(which), np.ones(len(which), dtype=bool)
            for forest in filter(None, (model, model.twin)):
                safe &= _run(case, forest, part, budget * _FOR_A_SCALE, scales=scales).outcomes == SAFE
            return safe

        scales = largest_scales(is_safe, len(batch.rows), 10, scale_limit(case), case.most_trials)
        short = np.flatnonzero(scales < 1)
        if len(short) and not case.most_trials:  # with the whole budget, some of these may hold at 1
            scales[short[self.prove(case, batch.take(short), Goal(budget)).safe]] = 1
        return scales


def arrays_for(case: Case, forest: Forest) -> tuple[Trees, Layout]:
    return forest.voting_arrays if isinstance(case.event, WrongLabel) else forest.arrays


def _safe(case: Case, batch: Batch, outcomes: Ints, points: Floats) -> Bools:
    """Where one combination of leaves lies within rounding of zero, the source model decides, at a point of it."""
    assert isinstance(case.model, Forest)
    close = (outcomes == SAFE_IF_RIGHT) & (not case.model.has_bands)
    if close.any():
        close[close] = case.measure.contains(batch.rows[close], points[close])
        close[close] = ~case.fails(points[close], batch.labels[close])
        if case.model.schema.single_precision:
            close[close] = ~case.fails(points[close], batch.labels[close], case.model.schema.in_doubles())
    return np.asarray(close | (outcomes == SAFE))


def _run(
    case: Case,
    forest: Forest,
    batch: Batch,
    budget: float,
    verifies: bool = True,
    schedule: Schedule | None = None,
    scales: Floats | None = None,
    is_last: bool = False,
) -> Results:
    count, rows = len(batch.rows), np.ascontiguousarray(batch.rows)
    scales = np.ones(count) if scales is None else scales
    trees, layout = arrays_for(case, forest)
    enclosure = case.measure.enclosure(rows, scales)
    assert enclosure is not None
    job = Job(
        rows,
        np.ascontiguousarray(enclosure.lower, dtype=np.float64),
        np.ascontiguousarray(enclosure.upper, dtype=np.float64),
        case.margins(batch.labels),
        np.ascontiguousarray(batch.keys),
        scales,
        enclosure.radii,
        enclosure.norm,
        int(min(_WORK * budget, 2**62)),
        verifies,
        schedule is not None and isinstance(case.measure, Independent),
        is_last,
        schedule or fixed_schedule(1),
    )
    results = Results(np.empty(count, np.int8), rows.copy(), np.zeros(count), Tally.known(np.zeros(count)))
    run_job(
        trees,
        layout,
        enclosure.product.rules,
        job,
        new_workspace(trees, layout, job.margins.plus.shape[1]),
        results,
    )
    return results
