"""Certifying the labels of a batch, by the strongest argument that the base model and the sets allow."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.engine.evidence import Batch, Verdict
from withstand.engine.problem import solver_for
from withstand.engine.solver import Solver, largest_scales
from withstand.models.black_box import BlackBox
from withstand.models.forest import Forest
from withstand.models.importing import as_model
from withstand.perturbations.base import Measure, Region
from withstand.randomness import subkeys
from withstand.smoothing import trees
from withstand.smoothing.advice import out_of_reach
from withstand.smoothing.columns import ColumnNesting
from withstand.smoothing.nesting import ALLOWANCE, Nesting, NotNested
from withstand.smoothing.pairing import nesting_of, round_ball, sigmas
from withstand.smoothing.testing import bound_masses, least_mass
from withstand.smoothing.vote import has_exact_masses, is_its_own_smoothing

GEOMETRY, V_BALL = "geometry", "V-ball"
_LOST = "somewhere in the set, the label has at most half of the noise's mass"
_CROSSED = "the model's boundary may cross the set"
_TOO_OFTEN = "the base model gives other labels too often near the row"
_BELOW_ONE = 1 - 2.0**-20


@dataclass(frozen=True)
class Effort:
    """How rows are tested."""

    alpha: float
    draws: int  # the most for one test of one row
    largest: bool = False  # spend them all on the noise itself, for the largest scale
    budget: float = 1.0  # for proofs


class Evidence(NamedTuple):
    """What is known of each row, or of each centre."""

    verdicts: Ints  # never "broken"
    methods: Labels
    reasons: Labels
    draws: Ints
    masses: Floats  # upper limits on the error mass under the noise

    @classmethod
    def none(cls, reasons: Labels) -> Self:
        count = len(reasons)
        methods, draws = np.full(count, "", dtype=object), np.zeros(count, dtype=np.int64)
        return cls(np.zeros(count, dtype=np.int8), methods, reasons, draws, np.ones(count))

    def grant(self, which: Ints, verdict: Verdict | Ints, method: str) -> None:
        self.verdicts[which], self.methods[which], self.reasons[which] = verdict, method, ""


class Examined(NamedTuple):
    """The evidence on a batch's rows, and the figures that are found only when asked for."""

    evidence: Evidence
    scales: Callable[[], Floats]
    radii: Callable[[], Floats]  # in standard deviations of Gaussian noise


class Certifier:
    """Certifies nothing, and says why. Its subclasses do better."""

    def __init__(self, refusal: str = "") -> None:
        self.refusal = refusal

    def hopeless(self) -> str:
        """Why no row can be certified, if that is known before any is looked at."""
        return self.refusal

    def examine(self, batch: Batch) -> Examined:
        """The evidence that the smoothed model gives each row's label on the whole of its set."""
        nothing = partial(np.zeros, len(batch.rows))
        return Examined(Evidence.none(np.full(len(batch.rows), self.refusal, dtype=object)), nothing, nothing)

    def proves(self, batch: Batch) -> Bools:
        """Where geometry alone proves the label."""
        return np.zeros(len(batch.rows), dtype=bool)

    def proved_scales(self, batch: Batch) -> Floats:
        """The largest scale at which each row's label is proved, with no draws."""
        return np.zeros(len(batch.rows))


def certifier_for(
    model: BlackBox, noise: Measure, attack: Measure, rows: Floats, effort: Effort, gamma: float | None
) -> Certifier:
    """The certifier of `model`'s smoothing on `attack`. `gamma` is None if the noise was given outright."""
    if attack.bounded and is_its_own_smoothing(model, noise):
        return _PlaneCertifier(solver_for(_seen_under(model, attack, rows), attack), noise, effort)
    try:
        return _NestedCertifier(model, nesting_of(noise, attack), attack, rows, effort, gamma)
    except NotNested as error:
        return Certifier(str(error))


def _seen_under(model: BlackBox, measure: Measure, rows: Floats) -> BlackBox:
    """A model that encodes numbers as categories was imported for the values that another measure reaches."""
    if all(column in measure.schema.categories for column in getattr(model, "tables", ())):
        return model
    return as_model(model.source, measure, rows)


class _PlaneCertifier(Certifier):
    """A halfspace is its own smoothing, so the engine's verdict on it is the certificate."""

    def __init__(self, solver: Solver, noise: Measure, effort: Effort) -> None:
        super().__init__()
        self.solver, self.noise, self.budget = solver, noise, effort.budget

    def examine(self, batch: Batch) -> Examined:
        evidence = Evidence.none(np.full(len(batch.rows), _CROSSED, dtype=object))
        evidence.grant(np.flatnonzero(self.proves(batch)), Verdict.PROVED, GEOMETRY)
        return Examined(evidence, partial(self.proved_scales, batch), partial(self._radii, batch))

    def proves(self, batch: Batch) -> Bools:
        return np.asarray(self.solver.worst_case(batch, self.budget).verdicts == Verdict.PROVED)

    def proved_scales(self, batch: Batch) -> Floats:
        return self.solver.safe_scales(batch, self.budget)

    def _radii(self, batch: Batch) -> Floats:
        units = sigmas(self.noise)
        assert units is not None
        return solver_for(self.solver.model, round_ball(self.noise, units)).safe_scales(batch, self.budget)


@dataclass(eq=False)
class _NestedCertifier(Certifier):
    """Works on each row's centres. A row is as good as its worst one, so α need not be split among them."""

    model: BlackBox
    nesting: Nesting
    attack: Measure
    rows: Floats
    effort: Effort
    gamma: float | None

    def hopeless(self) -> str:
        grown = self.nesting.grown
        if grown is not None and grown.bounded and solver_for(self.model, grown).proves:
            return ""
        return "" if self.effort.largest else self.advice

    @cached_property
    def advice(self) -> str:
        """What would bring the tests within reach, or "" if they are."""
        least = least_mass(
            solver_for(self.model, self.nesting.noise), self.effort.alpha, self.effort.draws, True
        )
        return out_of_reach(self.nesting, self.attack, self.rows, least, self.effort.draws, self.gamma)

    def examine(self, batch: Batch) -> Examined:
        starts, case = self._case(batch)
        case.settle()
        verdicts, draws, masses = case.evidence.verdicts, case.evidence.draws, case.evidence.masses
        worst = starts
        if len(starts) < len(verdicts):
            weakness = np.where(verdicts == Verdict.UNKNOWN, 4, verdicts)
            owners = np.searchsorted(starts, np.arange(len(verdicts)), side="right")
            worst = np.lexsort((-weakness, owners))[starts]
        evidence = Evidence._make(array[worst] for array in case.evidence)._replace(
            draws=np.add.reduceat(draws, starts), masses=np.maximum.reduceat(masses, starts)
        )
        return Examined(
            evidence,
            lambda: np.minimum.reduceat(case.scales(), starts),
            lambda: np.maximum(-ndtri(evidence.masses), 0) * (1 - ALLOWANCE),
        )

    def proves(self, batch: Batch) -> Bools:
        starts, case = self._case(batch)
        case.prove()
        return np.asarray(np.logical_and.reduceat(case.evidence.verdicts == Verdict.PROVED, starts))

    def proved_scales(self, batch: Batch) -> Floats:
        starts, case = self._case(batch)
        case.prove()
        return np.asarray(np.minimum.reduceat(case.scales(), starts))

    def _case(self, batch: Batch) -> tuple[Ints, "_Case"]:
        owners, centres, obstacles = self.nesting.centres(batch.rows)
        starts, keys = np.searchsorted(owners, np.arange(len(batch.rows))), batch.keys[owners]
        keys = subkeys(keys, np.arange(len(owners)) - starts[owners])
        model = _seen_under(self.model, self.nesting.grown or self.nesting.noise, centres)
        points = Batch(centres, batch.labels[owners], keys)
        return starts, _Case(self, model, points, Evidence.none(obstacles), np.flatnonzero(obstacles == ""))


@dataclass(eq=False)
class _Case:
    """The work on one batch of centres."""

    certifier: _NestedCertifier
    model: BlackBox
    batch: Batch
    evidence: Evidence
    usable: Ints  # the centres that have no obstacle
    nesting: Nesting = field(init=False)
    effort: Effort = field(init=False)

    def __post_init__(self) -> None:
        self.nesting, self.effort = self.certifier.nesting, self.certifier.effort

    def settle(self) -> None:
        """Prove what geometry can, and test the rest."""
        rest = self.prove()
        if len(rest):
            self._test(rest)

    def prove(self) -> Ints:
        """Grant what geometry proves, and return the centres that a test might yet certify."""
        if not len(self.usable):
            return self.usable
        if self._is_one_tree:
            outcomes = self._tree_outcomes(self.usable, np.ones(len(self.usable)))
            self.evidence.reasons[self.usable[outcomes == trees.FAILS]] = _LOST
            proved, rest = outcomes == trees.HOLDS, outcomes == trees.UNSETTLED
        elif self._prover is not None:
            findings = self._prover.worst_case(self.batch.take(self.usable), self.effort.budget)
            proved = findings.verdicts == Verdict.PROVED
            rest = ~proved
        else:
            return self.usable
        self.evidence.grant(self.usable[proved], Verdict.PROVED, GEOMETRY)
        return self.usable[rest]

    def scales(self) -> Floats:
        """The largest scale that a proof or a test supports. It is at least 1 where the centre is certified."""
        scales = np.zeros(len(self.batch.rows))
        if len(self.usable):
            scales[self.usable] = np.maximum(self._proved_scales(), self._tested_scales())
        scales = np.minimum(scales, self.nesting.largest_scale)
        certified = self.evidence.verdicts != Verdict.UNKNOWN
        return np.where(certified, np.maximum(scales, 1), np.minimum(scales, _BELOW_ONE))

    @property
    def _is_one_tree(self) -> bool:
        return has_exact_masses(self.model, self.nesting.noise) and self.nesting.noise.bounded

    @cached_property
    def _near(self) -> Solver:
        return solver_for(self.model, self.nesting.noise)

    @cached_property
    def _prover(self) -> Solver | None:
        """A base model that is constant on V has a unanimous vote all over U, in any dimension."""
        grown = self.nesting.grown
        if not (isinstance(grown, Region) and grown.bounded):
            return None
        solver = solver_for(self.model, grown)
        return solver if solver.proves else None

    def _tree_outcomes(self, which: Ints, scales: Floats) -> Ints:
        model, nesting, (centres, labels, _) = self.model, self.nesting, self.batch.take(which)
        assert isinstance(model, Forest) and isinstance(nesting, ColumnNesting)
        sweep = nesting.sweep(centres, scales)
        return trees.tree_outcomes(model, nesting.noise.rules, centres, model.codes(labels), sweep)

    def _live(self, centres: Floats) -> Bools:
        if isinstance(self.model, Forest) and self._prover is not None:
            grown = self.nesting.grown
            assert isinstance(grown, Region)
            return trees.live_columns(self.model, *grown.hull(centres))
        return ~np.isnan(centres)

    def _test(self, which: Ints) -> None:
        """Run the shift test and then the V-ball test. They share α by a rule that looks at no draws."""
        nesting, effort, centres = self.nesting, self.effort, self.batch.rows[which]
        live, near = self._live(centres), self._near
        shift = nesting.shift_limit(centres, live, np.ones(len(which))) * (1 - ALLOWANCE)
        grown = nesting.grown_limit(centres, live) * (1 - ALLOWANCE)
        least = partial(least_mass, near, draws=effort.draws, early=True)
        wanted = np.full(len(which), effort.largest and nesting.has_shift_test)
        both = ((shift > least(effort.alpha / 2)) | wanted) & (grown > least(effort.alpha / 2))
        by_shift = both | wanted | ((shift >= grown) & (shift > least(effort.alpha)))
        by_grown = both | (~by_shift & (grown > least(effort.alpha)))
        if np.any(beyond := np.maximum(shift, grown) <= least(effort.alpha)):
            self.evidence.reasons[which[beyond]] = (
                self.certifier.advice or "no test is within reach of the draws"
            )
        for shared, alpha in ((both, effort.alpha / 2), (~both, effort.alpha)):
            chosen = by_shift & shared
            level = replace(effort, alpha=alpha)
            self._run(near, which[chosen], shift[chosen], level, nesting.shift_method)
            chosen = by_grown & shared & (self.evidence.verdicts[which] == Verdict.UNKNOWN)
            if nesting.grown is not None:
                level = replace(level, largest=False)
                self._run(solver_for(self.model, nesting.grown), which[chosen], grown[chosen], level, V_BALL)

    def _run(self, solver: Solver, which: Ints, limits: Floats, effort: Effort, method: str) -> None:
        if not len(which):
            return
        evidence, part = self.evidence, self.batch.take(which)
        part = part._replace(keys=subkeys(part.keys, method == V_BALL))
        bound = bound_masses(solver, part, limits, effort.alpha, effort.draws, early=not effort.largest)
        evidence.draws[which] += bound.draws
        if method != V_BALL:
            evidence.masses[which] = bound.upper
        evidence.reasons[which[evidence.reasons[which] == ""]] = _TOO_OFTEN
        evidence.reasons[which[~bound.settled]] = f"{effort.draws:,} draws did not settle it, and more might"
        passed = bound.upper < limits
        exact = (bound.draws[passed] == 0) & has_exact_masses(self.model, self.nesting.noise)
        evidence.grant(which[passed], np.where(exact, Verdict.PROVED, Verdict.CERTIFIED), method)

    def _proved_scales(self) -> Floats:
        usable, prover = self.usable, None if self._is_one_tree else self._prover
        if self._is_one_tree:
            return largest_scales(
                lambda which, scales: self._tree_outcomes(usable[which], scales) == trees.HOLDS,
                len(usable),
                10,
            )
        if prover is None:
            return np.zeros(len(usable))
        part = self.batch.take(usable)
        assert isinstance(prover.measure, Region)
        reached = prover.safe_scales(part, self.effort.budget)
        lower, upper = prover.measure.hull(part.rows, reached * (1 - ALLOWANCE))

        def is_inside(which: Ints, scales: Floats) -> Bools:
            low, high = self.nesting.hull(part.rows[which], scales)
            return np.asarray(
                ~np.any((low < lower[which]) | (high > upper[which]), axis=1) & (reached[which] > 0)
            )

        return largest_scales(is_inside, len(usable), 20)

    def _tested_scales(self) -> Floats:
        masses, scales = self.evidence.masses[self.usable], np.zeros(len(self.usable))
        tested = np.flatnonzero(masses < 0.5)
        centres = self.batch.rows[self.usable[tested]]
        live, present = self._live(centres), ~np.isnan(centres)

        def is_safe(which: Ints, trial: Floats) -> Bools:
            counted = np.where((trial <= 1)[:, None], live[which], present[which])  # V was drawn up for 1
            limits = self.nesting.shift_limit(centres[which], counted, trial)
            return np.asarray(masses[tested[which]] < limits * (1 - ALLOWANCE))

        scales[tested] = largest_scales(is_safe, len(tested), 20)
        return scales
