"""Certain bounds on the masses of a ReLU network, from lines below and above its margins.

The lines need not hold on a row's whole set, only on nearly all of its draws. So each hidden unit's span is cut down to
what it keeps to but for a tiny chance, which is far less than it can reach where many columns move. Which weighted sums
are asked about depends on the row alone, so those chances add up. A row's mass is then at most their sum, plus the
mass of the halfspace where the line below each margin is not positive.
"""

import math
from dataclasses import replace

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.estimators.concentration import Likely, concentrates, noise_of, spread_along
from withstand.engine.estimators.convolution import sum_below
from withstand.engine.estimators.linear import noise_along
from withstand.engine.estimators.linear_tails import number_part
from withstand.engine.evidence import UNSETTLED, Batch, Tally
from withstand.engine.methods import Case, Estimator, Masses, Rare, RareEstimator
from withstand.engine.provers.layers.margins import RowMargins
from withstand.engine.provers.layers.slopes import Slopes
from withstand.models.graph.domains import Domain
from withstand.models.graph.operation import Span
from withstand.models.graph.relaxation import Relaxation
from withstand.perturbations.independent import Independent
from withstand.progress import check_in
from withstand.rounding import ALLOWANCE, BEYOND_REACH, LOOSEST_CLOSED_FORM
from withstand.statistics.sequential import BLOCK, Schedule

_FOR_SPANS = 0.1  # the share of the wanted precision that goes to the chance that some span fails
_STEPS = 6
_CLEAR = 2.5  # spreads from the mean to the tangent's zero, within which no bound is narrow enough
_WIDEST = 0.01  # wider bounds would blur the average accuracy, even where they decide the test
_SMALL = 1e-3  # a rare mass that may be larger is left to draws
_GRID, _MOST_CONVOLVED = 2048, 128  # steps, and columns: each loses up to a step
_VALUES_AT_ONCE = 2**18


def _lacks(case: Case) -> str | None:
    if case.model.layers is None:
        return "it has no layers"
    return (
        case.lacks_geometry if concentrates(case.measure) else "the noise is not known to keep near its mean"
    )


class LayerMasses(Estimator):
    """Bounds stand in for the draws of a test if they are closer than its ρ, and for any others if they are exact."""

    def lacks(self, case: Case) -> str | None:
        return _lacks(case)

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        assert case.model.layers is not None
        # Bounds take up to two backward passes for each unit past the first layer, and a safe row so many draws.
        passes = 2 * sum(len(block.bias) for block in case.model.layers.core.blocks[1:-1])
        usual = schedule.draws[schedule.below >= 0].min(initial=schedule.draws[-1])
        if usual < passes or schedule.draws[-1] < BLOCK:
            return Masses(Tally.unsettled(len(batch.rows)))
        # A share of errors that passes the test is below its ρ. So is one error among draws that pass with none.
        passing = (np.maximum(schedule.below, 1) / schedule.draws)[schedule.below >= 0]
        width = min(float(passing.max(initial=LOOSEST_CLOSED_FORM)), _WIDEST)
        # A bound is no closer than a share of what it aims at, so exact ones are tried first.
        low, high = mass_bounds(case, batch, LOOSEST_CLOSED_FORM)
        if width > LOOSEST_CLOSED_FORM and len(rest := np.flatnonzero(high - low > width / 100)):
            again = mass_bounds(case, batch.take(rest), width)
            low[rest], high[rest] = np.maximum(low[rest], again[0]), np.minimum(high[rest], again[1])
        tally = Tally.known(low, high)
        tally.draws[tally.high - tally.low > width] = UNSETTLED
        return Masses(tally)


class LayerTails(RareEstimator):
    def lacks(self, case: Case) -> str | None:
        return _lacks(case)

    def estimate(self, case: Case, batch: Batch, rare: Rare) -> Masses:
        tally = Tally.known(*mass_bounds(case, batch, rare.rho, _SMALL))
        is_decided = (tally.high <= rare.rho) | (tally.low > rare.rho)
        tally.draws[~is_decided | (tally.high - tally.low > _SMALL)] = UNSETTLED
        return Masses(tally)


def mass_bounds(case: Case, batch: Batch, precision: float, small: float = 0.0) -> tuple[Floats, Floats]:
    """Bounds that aim at a `precision`. A mass that is not shown below that, but is `small`, gets a lower one too."""
    assert case.model.layers is not None
    low, high = np.zeros(len(batch.rows)), np.ones(len(batch.rows))
    size = max(1, _VALUES_AT_ONCE // case.model.layers.core.values_a_row)
    for first in range(0, len(low), size):
        part = batch.take(slice(first, first + size))
        leads, nearest = _leads(case, part)
        if not len(rows := np.flatnonzero(np.abs(leads) > _CLEAR)):
            continue
        tails, places = _Tails(case, part.take(rows), precision, small > 0), first + rows
        right = np.flatnonzero(leads[rows] > 0)
        high[places[right]] = tails.upper(right)
        rest = np.flatnonzero((leads[rows] < 0) | ((high[places] > precision) & (high[places] <= small)))
        low[places[rest]] = tails.lower(rest, nearest[rows[rest]])
    return low, high


@np.errstate(all="ignore")
def _leads(case: Case, batch: Batch) -> tuple[Floats, Ints]:
    """Each row's least margin, in spreads of its tangent, and which margin that is. They only guide the work."""
    layers, everyone = case.model.layers, np.arange(len(batch.rows))
    assert layers is not None
    margins = RowMargins(case, layers, batch.labels)
    noise = noise_of(case.measure, batch.rows)
    means = np.where(noise.spreads > 0, noise.means, batch.rows)
    scores, slopes = layers.gradients(means, lambda scores: margins.on_least(everyone, scores))
    values = margins.at(everyone, scores)
    leads = values.min(axis=1) / spread_along(noise, slopes, everyone)
    return np.where(margins.are_hopeless, 0.0, leads), values.argmin(axis=1)


class _Tails:
    """The chances that some rows' margins have one sign or the other."""

    def __init__(self, case: Case, batch: Batch, precision: float, is_rare: bool) -> None:
        layers, enclosure = case.model.layers, case.measure.enclosure(batch.rows)
        assert layers is not None and enclosure is not None
        self.case, self.rows, self.precision = case, batch.rows, precision
        self.margins, noise = RowMargins(case, layers, batch.labels), noise_of(case.measure, batch.rows)
        is_narrow = case.measure.moving.sum() <= _MOST_CONVOLVED
        self.convolves = is_rare and is_narrow and isinstance(case.measure, Independent)
        values = layers.front.values(Span(*enclosure[:2]))
        each = precision * _FOR_SPANS / (2 * layers.core.units + 1)
        rest = layers.rest(values, noise.means, noise.loose)
        likely = Likely(layers.span(values), layers.matrix, rest, noise, _reach(each))
        relaxation = Relaxation(layers.core, likely)
        self.astray = relaxation.asked * each * (1 + ALLOWANCE)  # the chance that some span fails
        # The slopes are tuned for the far larger chance that a margin may have. No span rests on that.
        relaxation.domain = self.domain = replace(likely, reach=_reach(precision / 4))
        self.slopes = Slopes(relaxation)

    def upper(self, rows: Ints) -> Floats:
        count = self.margins.offsets.shape[1]
        owners, which = np.repeat(rows, count), np.tile(np.arange(count), len(rows))
        on_scores, offsets = self.margins.on_scores(owners, which), self.margins.offsets[owners, which]
        chances = np.ones(len(owners))
        for part in self.slopes.relaxation.parts(len(owners)):
            on_columns, leads, is_positive = self._line_below(owners[part], on_scores[part], offsets[part])
            rest = np.flatnonzero(~is_positive)
            chances[part] = 0
            chances[part][rest] = self._dips(owners[part][rest], on_columns[rest], leads[rest])[1]
        return np.minimum(chances.reshape(len(rows), count).sum(axis=1) + self.astray[rows], 1)

    def lower(self, rows: Ints, which: Ints) -> Floats:
        """From the line above one margin of each row."""
        on_scores = self.margins.on_scores(rows, which)
        offsets = self.margins.offsets[rows, which] + 2 * self.margins.errors[rows]
        chances = np.zeros(len(rows))
        for part in self.slopes.relaxation.parts(len(rows)):
            on_columns, leads, is_negative = self._line_below(rows[part], -on_scores[part], -offsets[part])
            chances[part] = np.maximum(self._dips(rows[part], -on_columns, -leads)[0], is_negative)
        beyond = BEYOND_REACH * self.rows.shape[1] * (not self.case.measure.bounded)
        return np.maximum(chances * (1 - ALLOWANCE) - self.astray[rows] - beyond, 0)

    @np.errstate(all="ignore")
    def _line_below(self, owners: Ints, on_scores: Floats, offsets: Floats) -> tuple[Floats, Floats, Bools]:
        """Its weights on the columns, its value at their means, and whether it is positive on all of the box."""
        roots, domain = self.slopes.roots(owners, on_scores, offsets), self.domain
        least, weights, constant, *_ = self.slopes.raised(roots, _STEPS)
        constant = np.where(np.isfinite(least), constant, np.nan)
        is_positive = constant + Domain.least(domain, weights, owners) > 0
        return weights @ domain.matrix, constant + domain.rest.least(weights, owners), is_positive

    @np.errstate(all="ignore")
    def _dips(self, owners: Ints, on_columns: Floats, leads: Floats) -> tuple[Floats, Floats]:
        """Bounds on the chance that each line is negative. They are first found for the side away from the mean."""
        spreads = spread_along(self.domain.noise, on_columns, owners) * (1 + ALLOWANCE)
        low, high = np.zeros(len(owners)), np.fmin(np.exp(-((leads / spreads) ** 2) / 2), 1)
        near = np.flatnonzero(np.isfinite(leads) & (leads != 0) & (high > self.precision / 100))
        if len(near):
            _, sizes, tail, usable = noise_along(self.case, self.rows[owners[near]], on_columns[near])
            is_plain = usable & sizes.any(axis=1)
            if len(plain := near[is_plain]):
                mass, error = tail(np.abs(leads[plain]), sizes[is_plain])
                error = error + mass * ALLOWANCE
                low[plain], high[plain] = np.fmax(mass - error, 0), np.fmin(high[plain], mass + error)
            for at in near[~is_plain].tolist() if self.convolves else ():
                low[at], most = self._by_convolution(
                    owners[at], on_columns[at] * np.sign(leads[at]), abs(leads[at])
                )
                high[at] = min(high[at], most)
        return np.where(leads < 0, 1 - high, low), np.where(leads > 0, high, np.where(leads < 0, 1 - low, 1))

    def _by_convolution(self, row: int, weights: Floats, lead: float) -> tuple[float, float]:
        """For clipped noise, whose far tails Chernoff's bound overstates by far."""
        check_in()
        law, noise = self.case.measure, self.domain.noise
        assert isinstance(law, Independent)
        lower, upper = law.hull(self.rows[[row]])
        worst = np.where(weights > 0, lower[0], upper[0])
        columns = np.flatnonzero((weights != 0) & (noise.spreads[row] > 0))
        parts = [number_part(law, at, self.rows[row, at], weights[at], worst[at]) for at in columns.tolist()]
        depth = weights[columns] @ (noise.means[row] - worst)[columns] - lead
        return sum_below(parts, depth, ALLOWANCE * (abs(depth) + lead), _GRID)


def _reach(chance: float) -> float:
    return math.sqrt(-2 * math.log(chance))
