"""A certain bound from a proof: a row that is safe while no Gaussian error is far out fails at most that often."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from withstand.engine.evidence import Batch, Tally
from withstand.engine.methods import Case, Masses, Rare, RareEstimator
from withstand.perturbations.base import Measure
from withstand.perturbations.compound import Compound
from withstand.perturbations.independent import Independent
from withstand.progress import uncounted
from withstand.rounding import ALLOWANCE, GAUSSIAN_REACH

_EFFORT = 0.03  # the share of the budget for each proof


class NarrowerNoise(RareEstimator):
    """It needs only each column's own law, so it holds however they are correlated, and with any prover."""

    def __init__(self, driver_for: Callable[[Case], Any]) -> None:
        self.driver_for = driver_for

    def lacks(self, case: Case) -> str | None:
        has_geometry = case.model.is_imported or case.model.layers is not None
        if case.measure.bounded or not has_geometry or _rules_of(case.measure) is None:
            return "it has no proofs under Gaussian noise"
        return None

    def estimate(self, case: Case, batch: Batch, rare: Rare) -> Masses:
        """The rows that are safe within ρ/2 are tried on their whole enclosures too."""
        columns = _rules_of(case.measure)
        assert columns is not None
        tally, rest = Tally.unsettled(len(batch.rows)), np.arange(len(batch.rows))
        reach = -ndtri(rare.rho / 4 / np.count_nonzero(columns.rules.sigma)) * (1 + ALLOWANCE)
        for share, outside in ((reach / GAUSSIAN_REACH, rare.rho / 2), (1.0, 0.0)):
            driver = self.driver_for(replace(case, measure=_narrowed(case.measure, min(share, 1.0))))
            with uncounted():
                rest = rest[driver.proved(batch.take(rest), _EFFORT * max(rare.budget, 1))]
            tally.draws[rest], tally.high[rest] = 0, outside
        return Masses(tally)


def _rules_of(measure: Measure) -> Independent | None:
    if isinstance(measure, Compound):
        return _rules_of(measure.inner)
    return measure if isinstance(measure, Independent) else None


def _narrowed(measure: Any, share: float) -> Any:
    """With each standard deviation times `share`, and every other size as it is."""
    if isinstance(measure, Compound):
        return replace(measure, inner=_narrowed(measure.inner, share))
    return replace(measure, rules=measure.rules._replace(sigma=measure.rules.sigma * share))
