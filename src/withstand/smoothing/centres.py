"""Proofs, tests and scales for one batch of centres under a nesting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.driver import Driver
from withstand.engine.evidence import Batch
from withstand.engine.scales import largest_scales
from withstand.models.black_box import BlackBox
from withstand.models.cores.trees import Forest
from withstand.perturbations.base import Region
from withstand.randomness import subkeys
from withstand.rounding import ALLOWANCE
from withstand.smoothing import trees
from withstand.smoothing.column_nesting import ColumnNesting
from withstand.smoothing.evidence import GEOMETRY, V_BALL, Effort, Evidence
from withstand.smoothing.nesting import Nesting
from withstand.smoothing.testing import bound_masses, least_mass
from withstand.smoothing.vote import has_exact_masses

_LOST = "somewhere in the set, the label may keep no more than half of the noise"
_TOO_CLOSE = "the bounds on the tree's masses stayed too close to a half to tell"
_TOO_OFTEN = "the base model gives other labels too often near the row"
_BELOW_ONE = 1 - 2.0**-20


@dataclass(eq=False)
class Centres:
    """The work on one batch of centres."""

    model: BlackBox
    batch: Batch
    evidence: Evidence
    usable: Ints  # the centres that have no obstacle
    nesting: Nesting
    effort: Effort
    advice: Callable[[], str]  # for the centres that no test can reach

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
            self.evidence.reasons[self.usable[outcomes == trees.UNSETTLED]] = _TOO_CLOSE
            proved, rest = outcomes == trees.HOLDS, outcomes == trees.UNSETTLED
            # The walk's bound is never above the V-ball test's, so only the shift test is left.
            if rest.any():
                centres = self.batch.rows[self.usable[rest]]
                rest[rest] = self.nesting.shift_limit(centres, self._live(centres), np.ones(len(centres))) > 0
        elif self._prover is not None:
            proved = self._prover.proved(self.batch.take(self.usable), self.effort.budget)
            rest = ~proved
        else:
            return self.usable
        self.evidence.grant(self.usable[proved], True, GEOMETRY)
        return self.usable[rest]

    def scales(self) -> Floats:
        """The largest scale that a proof or a test supports. It is at least 1 where the centre is certified."""
        scales = np.zeros(len(self.batch.rows))
        if len(self.usable):
            scales[self.usable] = np.maximum(self._proved_scales(), self._tested_scales())
        scales = np.minimum(scales, self.nesting.largest_scale)
        return np.where(self.evidence.holds, np.maximum(scales, 1), np.minimum(scales, _BELOW_ONE))

    @property
    def _is_one_tree(self) -> bool:
        return has_exact_masses(self.model, self.nesting.noise) and self.nesting.noise.bounded

    @cached_property
    def _near(self) -> Driver:
        return Driver.of(self.model, self.nesting.noise)

    @cached_property
    def _prover(self) -> Driver | None:
        """A base model that is constant on V has a unanimous vote all over U, in any dimension."""
        grown = self.nesting.grown
        if not (isinstance(grown, Region) and grown.bounded):
            return None
        driver = Driver.of(self.model, grown)
        return driver if driver.proves else None

    def _tree_outcomes(self, which: Ints, scales: Floats) -> Ints:
        model, nesting, (centres, labels, _) = self.model, self.nesting, self.batch.take(which)
        assert isinstance(model, Forest) and isinstance(nesting, ColumnNesting)
        sweep = nesting.sweep(centres, scales)
        return trees.tree_outcomes(
            model, nesting.noise.rules, centres, model.codes(labels), sweep, self.effort.budget
        )

    def _live(self, centres: Floats) -> Bools:
        grown = self.nesting.grown
        if isinstance(self.model, Forest) and isinstance(grown, Region) and grown.bounded:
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
            self.evidence.reasons[which[beyond]] = self.advice() or "no test is within reach of the draws"
        for shared, alpha in ((both, effort.alpha / 2), (~both, effort.alpha)):
            chosen = by_shift & shared
            level = replace(effort, alpha=alpha)
            self._run(near, which[chosen], shift[chosen], level, nesting.shift_method)
            chosen = by_grown & shared & ~self.evidence.holds[which]
            if nesting.grown is not None:
                level = replace(level, largest=False)
                self._run(Driver.of(self.model, nesting.grown), which[chosen], grown[chosen], level, V_BALL)

    def _run(self, driver: Driver, which: Ints, limits: Floats, effort: Effort, method: str) -> None:
        if not len(which):
            return
        evidence, part = self.evidence, self.batch.take(which)
        part = part._replace(keys=subkeys(part.keys, method == V_BALL))
        bound = bound_masses(driver, part, limits, effort.alpha, effort.draws, early=not effort.largest)
        evidence.draws[which] += bound.draws
        if method != V_BALL:
            evidence.masses[which] = bound.upper
        evidence.reasons[which[evidence.reasons[which] == ""]] = _TOO_OFTEN
        evidence.reasons[which[~bound.settled]] = f"{effort.draws:,} draws did not settle it, and more might"
        passed = bound.upper < limits
        exact = (bound.draws[passed] == 0) & has_exact_masses(self.model, self.nesting.noise)
        evidence.grant(which[passed], exact, method)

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
