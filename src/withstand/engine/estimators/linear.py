"""The masses of halfspaces, in closed form where one margin is in reach of plain noise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.engine.estimators import closed_forms
from withstand.engine.evidence import UNSETTLED, Batch, Tally
from withstand.engine.methods import Case, Estimator, Masses
from withstand.engine.provers.linear import least_margins
from withstand.events import Margins
from withstand.models.cores.linear import Halfspaces
from withstand.perturbations.ball import NormBall
from withstand.perturbations.compound import CompoundRegion
from withstand.perturbations.independent import Independent
from withstand.perturbations.readings import Readings
from withstand.rounding import DOUBLE_EPSILON, GAUSSIAN_REACH, LOOSEST_CLOSED_FORM, tidied
from withstand.statistics.sequential import Schedule

_Tail = Callable[[Floats, Floats], tuple[Floats, Floats]]


class LinearMasses(Estimator):
    takes = Halfspaces

    def lacks(self, case: Case) -> str | None:
        has_law = isinstance(case.measure, Independent | NormBall | CompoundRegion)
        return case.lacks_geometry if has_law else "the noise has no closed form"

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        model, rows, margins = case.model, batch.rows, case.margins(batch.labels)
        assert isinstance(model, Halfspaces)
        everyone, hopeless = np.arange(len(rows)), np.any(margins.plus < 0, axis=1)
        threats, last, weights = np.zeros(len(rows), int), np.zeros(len(rows), int), np.zeros(rows.shape)
        for index, least in enumerate(least_margins(case, rows, margins)):
            threats += ~least.safe
            last[~least.safe], weights[~least.safe] = index, least.weights[~least.safe]
        middle, sizes, tail, usable = noise_along(case, rows, weights)
        rounding = model.rounding_bound(np.abs(middle)) + margins.error
        is_coarse = model.in_single or (model.link is not None and model.link.epsilon > DOUBLE_EPSILON)
        above_rounding = sizes.max(axis=1, initial=0) > rounding * (1e3 if is_coarse else 1e7)
        has_form = (threats == 1) & usable & ~hopeless
        mass, error = hopeless.astype(np.float64), np.where((threats > 0) & ~hopeless, np.inf, 0.0)
        if has_form.any():
            scores, at = model.own_scores(middle), (everyone, last)
            values = (
                scores[everyone, margins.plus[at]] - scores[everyone, margins.minus[at]] + margins.offset[at]
            )
            if len(single := np.flatnonzero(has_form & above_rounding)):
                mass[single], error[single] = tail(values[single], sizes[single])
            if isinstance(case.measure, Readings):  # correlated noise may cancel in a margin
                reach = GAUSSIAN_REACH * sizes.sum(axis=1) + rounding
                still = has_form & ~above_rounding & (np.abs(values) > reach)
                mass[still], error[still] = values[still] < 0, 0.0
        rest = np.flatnonzero(~(error <= LOOSEST_CLOSED_FORM))
        mass[rest], error[rest] = 1.0, 0.0
        tally = Tally.known(tidied(np.clip(mass - error, 0, 1)), tidied(np.clip(mass + error, 0, 1)))
        if len(rest):  # one whose margin is negative all over its set has a mass of 1
            plus, minus, offset, errors = margins.take(rest)
            opposite = least_margins(case, rows[rest], Margins(minus, plus, -offset, errors))
            tally.draws[rest[~np.any([each.safe for each in opposite], axis=0)]] = UNSETTLED
        return Masses(tally)


def noise_along(case: Case, rows: Floats, weights: Floats) -> tuple[Floats, Floats, _Tail, Any]:
    """The noise's centre, its size along each weight, its tail, and the rows to which those apply."""
    measure, pulls = case.measure, np.where(np.isnan(rows), 0.0, np.abs(weights))
    if isinstance(measure, NormBall):
        tail = closed_forms.diamond_tail if measure.norm == 1 else closed_forms.round_ball_tail
        sizes = (pulls * measure.radii)[:, measure.moving]
        return rows, sizes, tail, np.full(len(rows), measure.norm in (1, 2))
    if not isinstance(measure, Independent | Readings):  # columns that follow others have no closed form
        return rows, pulls, closed_forms.box_tail, False
    product = measure.inner if isinstance(measure, Readings) else measure
    rules, (lower, upper) = product.rules, measure.hull(rows)
    moves = (upper > lower) & ((pulls > 0) | np.isin(np.arange(rows.shape[1]), list(case.model.tables)))
    plain = product.continuous & (lower > rules.minimum) & (upper < rules.maximum)
    middle = np.where(product.continuous, lower + (upper - lower) / 2, lower)
    if measure.bounded:
        sizes = pulls * np.nan_to_num(upper - lower) / 2
        return middle, sizes, closed_forms.box_tail, (plain | ~moves).all(axis=1)
    if isinstance(measure, Readings):
        *biases, sigmas = measure.sizes(rows)
        sizes = np.abs((weights * sigmas * moves) @ measure.mixing)
        return middle, sizes, closed_forms.gaussian_tail, (plain & (sum(biases) == 0) | ~moves).all(axis=1)
    usable = (plain & (rules.sigma > 0) | ~moves).all(axis=1)
    return middle, pulls * rules.sigma * moves, closed_forms.gaussian_tail, usable
