"""Certain bounds on the small masses of halfspaces, with any number of rivals.

A row's mass is at least that of its likeliest rival, and at most the sum over all. Each rival's has a closed form,
or else is the tail of a sum of independent parts, which `convolution` bounds. Both are taken at either end of the
source model's rounding error, which can matter beside a tiny mass.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from withstand.arrays import Floats
from withstand.engine.estimators.convolution import Part, sum_below
from withstand.engine.estimators.linear import LinearMasses, noise_along
from withstand.engine.evidence import UNSETTLED, Batch, Tally
from withstand.engine.methods import Case, Masses, Rare, RareEstimator
from withstand.engine.provers.linear import Least, least_margins
from withstand.models.cores.linear import Halfspaces
from withstand.perturbations.independent import Independent
from withstand.perturbations.product import Product
from withstand.perturbations.readings import Readings
from withstand.perturbations.shares import tails_at
from withstand.progress import check_in
from withstand.rounding import GAUSSIAN_REACH

_SMALL = 0.01  # a mass that may be larger is left to closed forms and draws, which tell it better
_SEEN = 0.002  # and so is one that is surely larger than this, which 10,000 draws all but always see
_COARSE, _FINE = 512, 8192  # steps of the convolution's grid


class LinearTails(RareEstimator):
    takes = Halfspaces

    def lacks(self, case: Case) -> str | None:
        return LinearMasses().lacks(case)

    def estimate(self, case: Case, batch: Batch, rare: Rare) -> Masses:
        low, high = _bounds(case, batch, _COARSE)
        if len(close := np.flatnonzero((low <= rare.rho) & (rare.rho < high))):
            low[close], high[close] = _bounds(case, batch.take(close), _FINE)
        tally, is_open = Tally.known(low, high), (low <= rare.rho) & (rare.rho < high)
        tally.draws[(high > _SMALL) | (low > _SEEN) | (is_open & rare.is_in_reach)] = UNSETTLED
        return Masses(tally)


def _bounds(case: Case, batch: Batch, steps: int) -> tuple[Floats, Floats]:
    model, rows, margins = case.model, batch.rows, case.margins(batch.labels)
    enclosure, everyone = case.measure.enclosure(rows), np.arange(len(rows))
    assert isinstance(model, Halfspaces) and enclosure is not None
    rounding = (
        model.rounding_bound(np.maximum(np.abs(enclosure.lower), np.abs(enclosure.upper))) + margins.error
    )
    low = np.any(margins.plus < 0, axis=1).astype(np.float64)
    high, jumps = low.copy(), np.zeros(len(rows), dtype=bool)
    for jump in model.jumps:
        jumps |= (enclosure.lower[:, jump.column] <= jump.high) & (
            enclosure.upper[:, jump.column] >= jump.low
        )
    for index, least in enumerate(least_margins(case, rows, margins)):
        plus, minus, is_open = margins.plus[:, index], margins.minus[:, index], ~least.safe & (high <= _SMALL)
        middle, sizes, tail, usable = noise_along(case, rows, least.weights)
        scores, own = model.own_scores(middle), np.array([np.zeros(len(rows)), is_open])
        values = scores[everyone, plus] - scores[everyone, minus] + margins.offset[:, index]
        closed = np.flatnonzero(is_open & usable & ~jumps & sizes.any(axis=1))
        for side, bound in zip((-1, 1), own, strict=True):
            if len(closed):
                mass, error = tail(values[closed] - side * rounding[closed], sizes[closed])
                bound[closed] = np.clip(mass + side * error, 0, 1)
        if isinstance(case.measure, Independent | Readings):
            for row in np.setdiff1d(np.flatnonzero(is_open & ~jumps), closed):
                check_in()
                one = Least._make(field[row] for field in least)
                if parts := list(_parts(model, case.measure, rows[row], one, plus[row], minus[row])):
                    own[:, row] = sum_below(parts, -least.value[row], rounding[row], steps)
        low, high = np.maximum(low, own[0]), np.minimum(high + own[1], 1)
    return low, high


def _parts(
    model: Halfspaces, measure: Independent | Readings, row: Floats, least: Least, plus: int, minus: int
) -> Iterator[Part]:
    """What the columns add to a margin's least value, or nothing if that is no sum of independent parts.

    All the noise that is neither clipped nor rounded makes one part, and each bias beside it another.
    """
    law, (lower, upper) = (
        Product(measure.schema, measure.rules_at(row)),
        (end[0] for end in measure.hull(row[None])),
    )
    rules, linked = law.rules, measure.correlations if isinstance(measure, Readings) else None
    moves = (upper > lower) & ((least.weights != 0) | np.isin(np.arange(len(row)), list(model.tables)))
    plain = moves & law.continuous & (rules.sigma > 0) & (lower > rules.minimum) & (upper < rules.maximum)
    if linked and (moves & ~plain)[linked.columns].any():
        return
    pulls = least.weights * rules.sigma * plain
    spread = float(np.linalg.norm(pulls @ measure.mixing if isinstance(measure, Readings) else pulls))
    start = GAUSSIAN_REACH * (np.abs(pulls).sum() - spread)
    if plain.any():
        yield Part(start, lambda rises: ndtr(rises / (spread + 1e-200) - GAUSSIAN_REACH))
    biases = np.abs(least.weights) * (rules.below + rules.above + 2 * rules.relative * np.abs(row))
    yield from map(_uniform, biases[plain & (biases > 0)])
    for column in np.flatnonzero(moves & ~plain).tolist():
        if column in model.tables:
            yield _category(model, law, column, row[column], plus, minus)
        else:
            yield number_part(law, column, row[column], least.weights[column], least.point[column])


def _uniform(width: float) -> Part:
    return Part(0.0, lambda rises: np.minimum(rises / width, 1))


def number_part(law: Product, column: int, value: float, weight: float, worst: float) -> Part:
    """What a weighted column adds to its value at the `worst` end."""
    return Part(
        0.0, lambda rises: tails_at(law.rules, column, value, worst + rises / weight)[int(weight < 0)]
    )


def _category(model: Halfspaces, law: Product, column: int, value: float, plus: int, minus: int) -> Part:
    """Every member is in the model's table, and the values that are no members get no chance."""
    values, terms = model.tables[column], model.terms[column]
    chances = np.diff(tails_at(law.rules, column, value, values)[0], prepend=0)
    listed = law.members(column, value)
    assert listed is not None
    members = np.isin(values, listed)
    gaps = (terms[:, plus] - terms[:, minus])[members]
    return Part(0.0, lambda rises: (gaps - gaps.min() <= rises[:, None]) @ chances[members])
