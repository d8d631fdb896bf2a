"""Running the forest's kernels on a batch, and checking what they find on the source model."""

import math

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch, Findings, Tally, Verdict, put, tidied
from withstand.engine.forest.branching import SAFE, SAFE_IF_RIGHT
from withstand.engine.forest.rows import NOT_SAMPLED, Job, new_space, run_job
from withstand.engine.forest.single_tree import single_tree_masses
from withstand.engine.solver import Solver, largest_scales
from withstand.models.cores.trees import Forest
from withstand.perturbations.ball import NormBall
from withstand.perturbations.independent import Independent
from withstand.statistics.sequential import Schedule, fixed_schedule

_WORK = 300_000_000  # node visits for a row at a budget of 1: a few seconds, which few rows need
_QUICK = 0.0001  # the budget for a proof that only saves draws


class ForestSolver(Solver):
    """Exact masses for one tree, sampled live splits for an ensemble, and a complete search for the worst case."""

    proves = True

    model: Forest
    measure: Independent | NormBall

    def __init__(self, model: Forest, measure: Independent | NormBall) -> None:
        super().__init__(model, measure)
        if isinstance(measure, NormBall):
            self.radii, self.norm = measure.radii, measure.norm
            self.rules = Independent.of(measure.schema, below=self.radii, above=self.radii).rules
        else:
            self.radii, self.norm, self.rules = np.zeros(measure.schema.width), math.inf, measure.rules
        self.samples = model.leaf_classes is None or isinstance(measure, NormBall)
        self.chunk_rows = 2048 if self.samples else 2**17
        masses = "sampling where that does not settle a row" if self.samples else "exact masses"
        self.method = f"branch and bound on the trees, and {masses}"

    def masses(self, batch: Batch, schedule: Schedule) -> Tally:
        if not self.samples:
            assert self.model.leaf_classes is not None
            trees, codes = self.model.ensemble.trees, self.model.codes(batch.labels)
            tally = Tally.known(
                tidied(single_tree_masses(trees, self.model.leaf_classes, self.rules, batch.rows, codes))
            )
        else:
            tally = self._run(self.model, batch, _QUICK, verifies=self.norm < math.inf, schedule=schedule)[2]
            self._sample_rest(batch, schedule, tally)
        return self.with_tails(tally)

    def worst_case(self, batch: Batch, budget: float) -> Findings:
        outcomes, points, _ = self._run(self.model, batch, budget)
        return self._conclude(batch, budget, outcomes, points)

    def assess(self, batch: Batch, schedule: Schedule, budget: float) -> tuple[Tally, Findings]:
        if not self.samples:
            return self.masses(batch, schedule), self.worst_case(batch, budget)
        outcomes, points, tally = self._run(self.model, batch, budget, schedule=schedule)
        findings = self._conclude(batch, budget, outcomes, points)
        proved = findings.verdicts == Verdict.PROVED
        put(tally, proved, Tally.known(np.zeros(proved.sum())))
        self._sample_rest(batch, schedule, tally)
        return tally, findings

    def safe_scales(self, batch: Batch, budget: float) -> Floats:
        def is_safe(which: Ints, scales: Floats) -> Bools:
            part, safe = batch.take(which), np.ones(len(which), dtype=bool)
            for forest in filter(None, (self.model, self.model.twin)):
                safe &= self._run(forest, part, budget / 100, scales=scales)[0] == SAFE
            return safe

        scales = largest_scales(is_safe, len(batch.rows), halvings=10, largest=self.largest_scale)
        short = np.flatnonzero(scales < 1)  # with the whole budget, some of these may hold at 1
        proved = self.worst_case(batch.take(short), budget).verdicts == Verdict.PROVED
        scales[short[proved]] = 1
        return scales

    def _run(
        self,
        forest: Forest,
        batch: Batch,
        budget: float,
        verifies: bool = True,
        schedule: Schedule | None = None,
        scales: Floats | None = None,
    ) -> tuple[Ints, Floats, Tally]:
        count, (trees, layout) = len(batch.rows), forest.arrays
        job = Job(
            np.ascontiguousarray(batch.rows),
            forest.codes(batch.labels),
            np.ascontiguousarray(batch.keys),
            np.ones(count) if scales is None else scales,
            self.radii,
            self.norm,
            int(min(_WORK * budget, 2**62)),
            verifies,
            schedule is not None and self.norm == math.inf,
            schedule or fixed_schedule(1),
        )
        outcomes, points, tally = np.empty(count, np.int8), batch.rows.copy(), Tally.known(np.zeros(count))
        run_job(trees, layout, self.rules, job, new_space(trees, layout), outcomes, points, tally)
        return outcomes, points, tally

    def _sample_rest(self, batch: Batch, schedule: Schedule, tally: Tally) -> None:
        """Sample through the source model where the kernels cannot: in balls, and where all hangs on rounding."""
        rest = np.flatnonzero(tally.draws == NOT_SAMPLED)
        if len(rest):
            put(tally, rest, self.sample(batch.take(rest), schedule)[0])

    def _conclude(self, batch: Batch, budget: float, outcomes: Ints, points: Floats) -> Findings:
        findings = Findings.none(batch.rows)

        def replay(which: Bools, candidates: Floats) -> None:
            rest = np.flatnonzero(which & (findings.verdicts == Verdict.UNKNOWN))
            self.confirm(batch, rest, candidates[rest], findings)

        replay(outcomes != SAFE, batch.rows)  # the row itself is the plainest counterexample
        replay(outcomes != SAFE, points)
        inside = np.all((self.measure.project(batch.rows, points) == points) | np.isnan(points), axis=1)
        safe = (outcomes == SAFE) | ((outcomes == SAFE_IF_RIGHT) & inside)
        if self.model.twin is not None:
            safe[safe] = self._run(self.model.twin, batch.take(safe), budget)[0] == SAFE
        findings.verdicts[safe & (findings.verdicts == Verdict.UNKNOWN)] = Verdict.PROVED
        self.search(batch, budget, findings)
        return findings
