"""How the noise around the members of a row's set relates to the noise around the row.

U is the set to certify, W the noise, and V a measure around the row that outweighs W(z), for every z in U,
once it is multiplied by κ. A nesting turns that into limits: a label whose error mass is strictly below a limit
has more than half of W(z) for every z in U.
"""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy.special import betaincc

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.perturbations.ball import NormBall, vector_norms
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent
from withstand.perturbations.metric import Balls
from withstand.rounding import ALLOWANCE

MOST_CENTRES = 256  # combinations of categories and steps that are tried for one row


class NotNested(Exception):
    """No test covers this set under this noise. The message says why."""


class Nesting:
    """The base, under which nothing is certified. `live` masks the columns that can matter, row by row."""

    has_shift_test = True
    shift_method = "shift"
    grown: Measure | None = None  # V
    largest_scale = math.inf

    def __init__(self, noise: Measure) -> None:
        self.noise = noise

    def centres(self, rows: Floats) -> tuple[Ints, Floats, Labels]:
        """Points whose certificates add up to those of the rows.

        Returns the row that each belongs to, in order and with every row there; the points; and for each
        point what rules out a certificate, or "".
        """
        return np.arange(len(rows)), rows, np.full(len(rows), "", dtype=object)

    def shift_limit(self, centres: Floats, live: Bools, scales: Floats) -> Floats:
        """The limit on the error mass under W, for U at each row's scale."""
        return np.zeros(len(centres))

    def grown_limit(self, centres: Floats, live: Bools) -> Floats:
        """The limit on the error mass under V, which is 1/(2κ)."""
        return np.zeros(len(centres))

    def hull(self, centres: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """The box around V, if U were at each row's scale. Only sets with a shape have one."""
        raise NotImplementedError


class MetricNesting(Nesting):
    """The triangle inequality puts W(z) inside the ball whose radius is the sum of both."""

    has_shift_test = False

    def __init__(self, noise: Balls, attack: Measure) -> None:
        super().__init__(noise)
        if not (isinstance(attack, Balls) and noise.shares_space(attack)):
            raise NotNested("the set is not a ball of the metric that the model is smoothed in")
        self.grown = grown = noise.widened(attack)
        self._limit = math.exp(-grown.log_ratio(noise)) / 2

    def grown_limit(self, centres: Floats, live: Bools) -> Floats:
        return np.full(len(centres), self._limit)


class ShiftNesting(Nesting):
    """U is `shifts` added to each of a few centres, which are the values of its `listed` columns."""

    shifts: Independent | NormBall

    def __init__(self, noise: Measure, attack: Measure, listed: Bools | None = None) -> None:
        super().__init__(noise)
        if not isinstance(attack, Independent | NormBall):
            raise NotNested("the set is not made of shifts, and the noise is")
        self.attack = self.shifts = attack
        self.listed = np.zeros(attack.schema.width, dtype=bool)
        if isinstance(attack, Independent):
            self.listed = attack.swapped if listed is None else attack.swapped | (listed & attack.moving)
            if self.listed.any():
                self.shifts = unclipped(attack.scaled(np.where(self.listed, 0.0, 1.0)), self.listed)
            if np.any(attack.moving & (attack.rules.step > 0)):
                self.largest_scale = 1.0  # the values beyond were not listed, nor shown to the model

    def centres(self, rows: Floats) -> tuple[Ints, Floats, Labels]:
        owners, points, obstacles = self._combinations(rows) if self.listed.any() else super().centres(rows)
        points = self.attack.schema.resolved(points)
        centres = within_bounds(self.noise, points)
        obstacles[self._astray(points, centres).any(axis=1)] = "the row lies outside of the set's bounds"
        return owners, centres, obstacles

    def _astray(self, points: Floats, centres: Floats) -> Bools:
        """Where the set around the centre need not hold the set around the point."""
        if not isinstance(self.shifts, Independent):
            return np.zeros((len(points), 1), dtype=bool)
        rules = self.shifts.rules
        moved = (points < centres) | (points > centres)
        return (centres < rules.minimum) | (centres > rules.maximum) | (moved & (rules.relative > 0))

    def _combinations(self, rows: Floats) -> tuple[Ints, Floats, Labels]:
        assert isinstance(self.attack, Independent)
        columns, members = np.flatnonzero(self.listed).tolist(), self.attack.members
        keys = np.nan_to_num(rows[:, columns], nan=np.inf)
        distinct, inverse = np.unique(keys, axis=0, return_inverse=True)
        tables, too_many = [], np.zeros(len(distinct), dtype=bool)
        for index, values in enumerate(np.where(np.isinf(distinct), np.nan, distinct).tolist()):
            pairs = zip(columns, values, strict=True)
            found = [np.array([value]) if math.isnan(value) else members(at, value) for at, value in pairs]
            choices = [each for each in found if each is not None]
            too_many[index] = len(choices) < len(found) or math.prod(map(len, choices)) > MOST_CENTRES
            tables.append(np.array([values] if too_many[index] else list(itertools.product(*choices))))
        owners = np.repeat(np.arange(len(rows)), np.array([len(table) for table in tables])[inverse.ravel()])
        points = rows[owners]
        points[:, columns] = np.concatenate([tables[index] for index in inverse.ravel()])
        obstacles = np.full(len(owners), "", dtype=object)
        obstacles[too_many[inverse.ravel()][owners]] = (
            f"its swaps and steps, which are tried one by one, have more than {MOST_CENTRES} combinations"
        )
        return owners, points, obstacles

    def length(self, centres: Floats, scales: Floats, units: Floats, norm: float) -> Floats:
        """The most that ‖shift/units‖ can be. It is infinite if a column with a unit of 0 moves."""
        if isinstance(self.shifts, NormBall):
            moves = np.where(np.isnan(centres), 0.0, self.shifts.radii * scales[:, None])
            spare = 1 / norm - 1 / self.shifts.norm  # Hölder's inequality
            norm = 1 / spare if spare > 0 else math.inf
        else:
            lower, upper = self.shifts.hull(centres, scales)
            moves = np.nan_to_num(np.maximum(centres - lower, upper - centres))
        lengths = vector_norms(moves / np.where(units > 0, units, np.inf), norm) * (1 + ALLOWANCE)
        return np.where(np.any((moves > 0) & (units == 0), axis=1), np.inf, lengths)


class BallNesting(ShiftNesting):
    """Uniform noise in an ℓp ball, and any set of shifts, measured in that ball's norm."""

    noise: NormBall

    def __init__(self, noise: NormBall, attack: Measure) -> None:
        super().__init__(noise, attack)
        self.dimension = int(noise.moving.sum())
        shifts = unclipped(self.shifts) if isinstance(self.shifts, Independent) else self.shifts
        at_origin = ShiftNesting(noise, shifts).length(
            np.zeros((1, noise.schema.width)), np.ones(1), noise.radii, noise.norm
        )
        self.reach = float(at_origin[0]) * (1 + 1e-6)  # with room for the rounding of a box's ends
        if self.reach == math.inf:
            raise NotNested("the set moves a column that the noise leaves alone")
        self.grown = noise.scaled(1 + self.reach)

    def centres(self, rows: Floats) -> tuple[Ints, Floats, Labels]:
        owners, centres, obstacles = super().centres(rows)
        beyond = self._length(centres, np.ones(len(centres))) > self.reach
        obstacles[beyond] = "noise in a ball cannot cover a set that grows with the row's values"
        return owners, centres, obstacles

    def shift_limit(self, centres: Floats, live: Bools, scales: Floats) -> Floats:
        """Two balls share two caps in ℓ2, and in any norm the ball that fits midway between them."""
        half = np.minimum(self._length(centres, scales) / 2, 1)
        if self.noise.norm == 2:
            return np.asarray(betaincc(0.5, (self.dimension + 1) / 2, half**2) - 0.5)
        return (1 - half) ** self.dimension - 0.5

    def grown_limit(self, centres: Floats, live: Bools) -> Floats:
        """On k of d columns, the ratio of the two marginal densities is at most (1 + s)^(k + (d − k)/p)."""
        counted = (live & self.noise.moving).sum(axis=1)
        exponent = counted + (self.dimension - counted) / self.noise.norm
        return np.asarray(np.exp(-exponent * math.log1p(self.reach)) / 2)

    def hull(self, centres: Floats, scales: Floats) -> tuple[Floats, Floats]:
        return self.noise.hull(centres, 1 + np.minimum(self._length(centres, scales), 1e100))

    def _length(self, centres: Floats, scales: Floats) -> Floats:
        return self.length(centres, scales, self.noise.radii, self.noise.norm)


def within_bounds(noise: Measure, rows: Floats) -> Floats:
    """A smoothed model clips its input to the noise's bounds before it adds the noise, as well as after."""
    if isinstance(noise, Independent) and is_clipped(noise):
        return np.clip(rows, noise.rules.minimum, noise.rules.maximum)
    return rows


def is_clipped(measure: Measure) -> bool:
    """Whether any column has bounds."""
    if not isinstance(measure, Independent):
        return False
    return bool(np.isfinite(measure.rules.minimum).any() or np.isfinite(measure.rules.maximum).any())


def unclipped(measure: Independent, columns: Bools | bool = True) -> Independent:
    """The measure without the bounds of some columns."""
    rules = measure.rules
    minimum, maximum = np.where(columns, -np.inf, rules.minimum), np.where(columns, np.inf, rules.maximum)
    return replace(measure, rules=rules._replace(minimum=minimum, maximum=maximum))
