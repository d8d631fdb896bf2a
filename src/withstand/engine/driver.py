"""The one way to a verdict.

A prover claims that rows are safe, and provers, attacks and estimators all bring suspects. Only the driver writes
"proved", "certified" or "broken", and it writes "broken" only after a replay on the user's own model.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.engine import tripwire
from withstand.engine.attacks.draws import RandomDraws
from withstand.engine.attacks.edge_search import EdgeSearch
from withstand.engine.attacks.gradient_search import GradientSearch
from withstand.engine.estimators.bulk.forest import CompositeInBulk, ForestInBulk
from withstand.engine.estimators.layer_tails import LayerMasses, LayerTails
from withstand.engine.estimators.linear import LinearMasses
from withstand.engine.estimators.linear_tails import LinearTails
from withstand.engine.estimators.narrower_noise import NarrowerNoise
from withstand.engine.estimators.sampling import Sampling
from withstand.engine.estimators.single_tree import SingleTree
from withstand.engine.evidence import UNSETTLED, Batch, Findings, Tally, Verdict, put
from withstand.engine.methods import Attack, Case, Estimator, Goal, Method, Prover, RareEstimator, Suspects
from withstand.engine.provers.family import EveryMap
from withstand.engine.provers.forest.prover import ForestProver
from withstand.engine.provers.forest.sampling import PrunedSampling
from withstand.engine.provers.layers.prover import LayersProver
from withstand.engine.provers.linear import LinearProver
from withstand.engine.provers.patterns import pattern_methods
from withstand.engine.provers.splitting import AsForest, Splitting
from withstand.models.black_box import BlackBox
from withstand.models.cores.trees import Forest
from withstand.perturbations.base import Measure
from withstand.progress import uncounted
from withstand.rounding import BEYOND_REACH
from withstand.statistics.sequential import Schedule

# The stronger come first. A case gets its first prover, and each estimator and attack in turn for the rows left.
METHODS: list[Method] = [
    EveryMap(),
    LayersProver(),
    Splitting(),
    SingleTree(),
    ForestProver(),
    LinearProver(),
    LinearMasses(),
    LayerMasses(),
]
METHODS += [AsForest(each) for each in METHODS if isinstance(each, Estimator) and each.takes is Forest]
METHODS += [ForestInBulk(), CompositeInBulk(), LinearTails(), LayerTails()]
_LAST_RESORTS = [GradientSearch(), PrunedSampling(), Sampling(), EdgeSearch(), RandomDraws()]


class Assessment(NamedTuple):
    """What was found on some rows, as far as the goal asked."""

    tally: Tally
    findings: Findings
    room: Floats  # as in `Claims`
    outputs: Labels


def granted(proved: Bools, certified: Bools | None = None) -> Ints:
    """The verdicts that some claims stand for, unless a counterexample overrules them."""
    verdicts = np.full(len(proved), Verdict.UNKNOWN, dtype=np.int8)
    if certified is not None:
        verdicts[certified] = Verdict.CERTIFIED
    verdicts[proved] = Verdict.PROVED
    return verdicts


class Driver:
    """Answers questions about one case, a batch of rows at a time. It keeps no state."""

    def __init__(self, case: Case) -> None:
        self.case, self.model, self.measure = case, case.model, case.measure
        for_networks = import_module("withstand.engine.network").METHODS if "torch" in sys.modules else []
        by_pattern = pattern_methods(case, Driver)
        offered = [
            *case.model.own_methods(),
            *METHODS,
            NarrowerNoise(Driver),
            *by_pattern,
            *for_networks,
            *_LAST_RESORTS,
        ]
        lacking = {each: each.lacks(case) for each in offered if isinstance(case.model, each.takes)}
        methods = [each for each, cause in lacking.items() if cause is None]
        self.prover = next((each for each in methods if isinstance(each, Prover)), None)
        self.estimators = [each for each in methods if isinstance(each, Estimator)]
        self.attacks = [each for each in methods if isinstance(each, Attack)]
        self.sampler = next(each for each in methods if isinstance(each, Sampling))
        self.certifies = self.prover is not None and self.prover.certifies
        self.proves = self.prover is not None and not self.certifies
        self.samples = self.estimators[0].samples(case)
        self.for_rare = [each for each in methods if isinstance(each, RareEstimator) and self.samples]
        first = self.prover or methods[0]
        self.method, self.chunk_rows = first.title(case), first.chunk_rows(case)
        self.kind, self.reason = case.model.kind, case.model.reason
        if case.model.is_imported and self.prover is None:
            causes = [cause for each, cause in lacking.items() if isinstance(each, Prover) and cause]
            self.kind, self.reason = BlackBox.kind, causes[-1]

    @classmethod
    def of(cls, model: BlackBox, measure: Measure) -> Self:
        """For wrong labels."""
        return cls(Case(model, measure))

    def assess(self, batch: Batch, goal: Goal) -> Assessment:
        """A proved row needs no draws, and a draw that fails breaks its row, even a certified one."""
        case, count = self.case, len(batch.rows)
        outputs = case.event.observe(self.model, batch.rows) if goal.outputs else np.zeros(0)
        estimators, judges = self.estimators, goal.budget is not None and self.model.is_steady
        tally, room = None, np.zeros(count)
        # A goal of masses alone reads and writes no points, so its rows need no copy.
        points = batch.rows.copy() if goal.budget is not None or goal.outputs else batch.rows
        findings = Findings(np.zeros(count, dtype=np.int8), points)
        if judges and self.prover is not None:
            claims = self.prover.prove(case, batch, goal)
            findings.verdicts[:] = granted(claims.safe, claims.certified)
            for suspects in claims.suspects:
                self.replay(batch, suspects, findings)
            room = room if claims.room is None else claims.room
            if claims.tally is not None:
                tally, estimators = claims.tally, [each for each in estimators if each is not self.prover]
        if judges:
            with uncounted():
                self._attack(batch, goal.budget or 0.0, findings)
        if goal.schedule is not None:
            in_turn = [*self.for_rare, *estimators] if goal.rare else estimators
            tally = self._estimate(in_turn, batch, goal, tally, findings if judges else None)
        return Assessment(tally or Tally.unsettled(count), findings, room, outputs)

    def masses(self, batch: Batch, schedule: Schedule) -> Tally:
        return self.assess(batch, Goal(schedule=schedule)).tally

    def proved(self, batch: Batch, budget: float) -> Bools:
        """Where the prover shows a row to be safe, for a caller that has no use for counterexamples."""
        if self.prover is None or not len(batch.rows):
            return np.zeros(len(batch.rows), dtype=bool)
        return self.prover.prove(self.case, batch, Goal(budget)).safe

    def safe_scales(self, batch: Batch, budget: float) -> Floats:
        """The largest scale of the perturbation at which each row is proved safe, or 0."""
        if self.prover is None or not self.model.is_steady:
            return np.zeros(len(batch.rows))
        return self.prover.safe_scales(self.case, batch, budget)

    def replay(self, batch: Batch, suspects: Suspects, findings: Findings) -> None:
        """Mark rows as broken by their suspects: the one way to that verdict.

        Each point is put inside its row's set and stored in the user's floats. It counts only if the event then
        happens on the user's own model.
        """
        measure, model = self.measure, self.model
        which, points = suspects[:2]
        kept = findings.verdicts[which] != Verdict.BROKEN
        if not kept.any():
            return
        which, points = which[kept], points[kept]
        rows, targets = batch.rows[which], batch.labels[which]
        members = model.as_given(measure, rows, measure.project(rows, points))
        inside = (
            np.full(len(which), True)
            if suspects.are_members or measure.projects
            else measure.contains(rows, members)
        )
        stored = members.copy() if suspects.schema else measure.rounded_inwards(rows, members)
        failed = inside.copy()
        failed[inside] = self._fails(stored[inside], targets[inside], suspects)
        if model.is_imported and model.schema.single_precision:  # its set may end between two float32
            again = inside & ~failed
            stored[again], failed[again] = (
                members[again],
                self._fails(members[again], targets[again], suspects),
            )
        findings.verdicts[which[failed]] = Verdict.BROKEN
        findings.points[which[failed]] = stored[failed]

    def doubted(self, batch: Callable[[Ints], Batch], found: Assessment) -> Self | None:
        """The tripwire, on all rows at once. If it is hit, this gives the driver to examine them again with."""
        case, prover = self.case, self.prover
        if (
            prover is not None
            and prover.trusts_import
            and tripwire.refutes_claims(case, prover, batch, *found[:3])
        ):
            return self.distrusting()
        if (
            self.model.is_known_steady
            or not self.model.is_steady
            or tripwire.is_steady(case, batch, found.findings)
        ):
            return None
        model = replace(
            self.model.as_black_box("its answers vary"), caution=tripwire.UNSTEADY, is_steady=False
        )
        return type(self)(replace(case, model=model))

    def distrusting(self) -> Self:
        """The driver that takes nothing from the model's import."""
        model = replace(self.model.as_black_box(tripwire.REASON), caution=tripwire.WITHDRAWN)
        return type(self)(replace(self.case, model=model))

    def _fails(self, points: Floats, targets: Labels, suspects: Suspects) -> Bools:
        """An imported model's counterexamples may come back in doubles, so they must hold in those too."""
        schema = self.model.schema
        failed = self.case.fails(points, targets, suspects.schema)
        if self.model.is_imported and schema.single_precision and suspects.schema is None:
            failed[failed] = self.case.fails(points[failed], targets[failed], schema.in_doubles())
        return failed

    def _attack(self, batch: Batch, budget: float, findings: Findings) -> None:
        worth_trying = np.ones(len(batch.rows), dtype=bool)
        for attack in self.attacks:
            rest, size = (
                np.flatnonzero(worth_trying & (findings.verdicts == Verdict.UNKNOWN)),
                attack.rows_at_once(self.case),
            )
            for first in range(0, len(rest), size):
                group = rest[first : first + size]
                suspects, worth_trying[group] = attack.attack(self.case, batch.take(group), budget)
                self.replay(batch, suspects._replace(which=group[suspects.which]), findings)

    def _estimate(
        self,
        estimators: Sequence[Any],
        batch: Batch,
        goal: Goal,
        tally: Tally | None,
        findings: Findings | None,
    ) -> Tally:
        """Each estimator in turn takes the rows that are left. The first one's tally is kept, if it takes all."""
        count = len(batch.rows)
        if findings is not None:
            tally = tally or Tally.unsettled(count)
            put(tally, findings.verdicts == Verdict.PROVED, Tally.known(np.zeros(1)))
        for estimator in estimators:
            rest = np.arange(count) if tally is None else np.flatnonzero(tally.draws == UNSETTLED)
            if not len(rest):
                break
            whole = len(rest) == count
            wanted = goal.rare if isinstance(estimator, RareEstimator) else goal.schedule
            part, witnesses = estimator.estimate(self.case, batch if whole else batch.take(rest), wanted)
            if tally is None or whole:
                tally = part
            else:
                put(tally, rest, part)
            if findings is not None and witnesses is not None:
                self.replay(
                    batch, Suspects(rest[part.errors > 0], witnesses[part.errors > 0], True), findings
                )
        tally = tally or Tally.unsettled(count)
        if self.proves and not self.measure.bounded:  # geometry does not look beyond a Gaussian's enclosure
            return tally._replace(high=np.minimum(tally.high + BEYOND_REACH * self.measure.schema.width, 1))
        return tally
