"""Certifying the labels of a batch, by the strongest argument that the base model and the sets allow."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.driver import Driver
from withstand.engine.evidence import Batch
from withstand.models.black_box import BlackBox
from withstand.models.importing import seen_under
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent
from withstand.randomness import subkeys
from withstand.rounding import ALLOWANCE
from withstand.smoothing.advice import best_limits, out_of_reach
from withstand.smoothing.centres import Centres
from withstand.smoothing.evidence import GEOMETRY, Effort, Evidence, Examined
from withstand.smoothing.nesting import Nesting, NotNested, within_bounds
from withstand.smoothing.pairing import nesting_of, round_ball, sigmas
from withstand.smoothing.testing import least_mass
from withstand.smoothing.vote import is_its_own_smoothing

_CENTRES = 2  # the tag of their keys; 0 and 1 are those of the two tests
_CROSSED = "the model's boundary may cross the set"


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
    # A Gaussian radius must hold around each combination of swaps, and only a nesting lists those.
    swaps_and_radius = sigmas(noise) is not None and isinstance(attack, Independent) and attack.swapped.any()
    if attack.bounded and is_its_own_smoothing(model, noise) and not swaps_and_radius:
        return _PlaneCertifier(Driver.of(seen_under(model, attack, rows), attack), noise, effort)
    try:
        return _NestedCertifier(model, nesting_of(noise, attack), attack, rows, effort, gamma)
    except NotNested as error:
        return Certifier(str(error))


class _PlaneCertifier(Certifier):
    """A halfspace is its own smoothing, so the engine's verdict on it is the certificate."""

    def __init__(self, driver: Driver, noise: Measure, effort: Effort) -> None:
        super().__init__()
        self.driver, self.noise, self.budget = driver, noise, effort.budget

    def examine(self, batch: Batch) -> Examined:
        evidence = Evidence.none(np.full(len(batch.rows), _CROSSED, dtype=object))
        evidence.grant(np.flatnonzero(self.proves(batch)), True, GEOMETRY)
        return Examined(evidence, partial(self.proved_scales, batch), partial(self._radii, batch))

    def proves(self, batch: Batch) -> Bools:
        return self.driver.proved(batch, self.budget)

    def proved_scales(self, batch: Batch) -> Floats:
        return np.maximum(self.driver.safe_scales(batch, self.budget), self.proves(batch))

    def _radii(self, batch: Batch) -> Floats:
        units = sigmas(self.noise)
        assert units is not None
        return Driver.of(self.driver.model, round_ball(self.noise, units)).safe_scales(batch, self.budget)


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
        if grown is not None and grown.bounded and Driver.of(self.model, grown).proves:
            return ""
        if self.effort.largest:  # a small enough set is within reach of any mass below a half
            return self.advice if self._least >= 0.5 else ""
        if not self.advice:
            return ""
        rows = within_bounds(self.nesting.noise, self.rows)
        return "" if best_limits(self.nesting, rows).max() > self._least else self.advice

    @cached_property
    def advice(self) -> str:
        """What would bring the tests within reach, or "" if they are."""
        return out_of_reach(self.nesting, self.attack, self.rows, self._least, self.effort, self.gamma)

    @cached_property
    def _least(self) -> float:
        driver = Driver.of(self.model, self.nesting.noise)
        return least_mass(driver, self.effort.alpha, self.effort.draws, early=True)

    def examine(self, batch: Batch) -> Examined:
        starts, centres = self._centres(batch)
        centres.settle()
        holds, proved, _, _, draws, masses = centres.evidence
        worst = starts
        if len(starts) < len(holds):  # a centre that fails comes first, and then one that needed a test
            owners = np.searchsorted(starts, np.arange(len(holds)), side="right")
            worst = np.lexsort((proved, holds, owners))[starts]
        evidence = Evidence._make(array[worst] for array in centres.evidence)._replace(
            draws=np.add.reduceat(draws, starts), masses=np.maximum.reduceat(masses, starts)
        )
        return Examined(
            evidence,
            lambda: np.minimum.reduceat(centres.scales(), starts),
            lambda: np.maximum(-ndtri(evidence.masses), 0) * (1 - ALLOWANCE),
        )

    def proves(self, batch: Batch) -> Bools:
        starts, centres = self._centres(batch)
        centres.prove()
        return np.asarray(np.logical_and.reduceat(centres.evidence.proved, starts))

    def proved_scales(self, batch: Batch) -> Floats:
        starts, centres = self._centres(batch)
        centres.prove()
        return np.asarray(np.minimum.reduceat(centres.scales(), starts))

    def _centres(self, batch: Batch) -> tuple[Ints, Centres]:
        owners, centres, obstacles = self.nesting.centres(batch.rows)
        starts, keys = np.searchsorted(owners, np.arange(len(batch.rows))), batch.keys[owners]
        if len(owners) > len(starts):  # a row's first centre keeps its key
            places = np.arange(len(owners)) - starts[owners]
            keys = np.where(places > 0, subkeys(subkeys(keys, _CENTRES), places), keys)
        model = seen_under(self.model, self.nesting.grown or self.nesting.noise, centres)
        points = Batch(centres, batch.labels[owners], keys)
        evidence, usable = Evidence.none(obstacles), np.flatnonzero(obstacles == "")
        return starts, Centres(
            model, points, evidence, usable, self.nesting, self.effort, lambda: self.advice
        )
