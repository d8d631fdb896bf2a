"""The nesting for noise that is drawn column by column: boxes, Gaussians, and their mixtures.

Bounds count as part of the base model, so volumes are those of the unclipped noise. A column with steps is a
lattice if floats add its steps exactly. Otherwise its values are tried one by one, as swaps are.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent
from withstand.perturbations.laws import Rules
from withstand.rounding import ALLOWANCE, on_grid
from withstand.smoothing.nesting import NotNested, ShiftNesting, within_bounds


class Sweep(NamedTuple):
    """For each row and column, the interval that the uniform noise sweeps as its centre moves over U.

    A step counts as an interval of its own length.
    """

    low: Floats
    high: Floats
    window: Floats  # the least length of the noise's own interval


class ColumnNesting(ShiftNesting):
    """Uniform columns give a limit by their volumes, and Gaussian columns then lower it by Cohen's rule."""

    noise: Independent

    def __init__(self, noise: Independent, attack: Measure) -> None:
        rules = noise.rules
        shifts = _rules(attack)
        steps, relative = shifts.step, shifts.relative
        exact = (steps == rules.step) & on_grid(steps, 2**40) & (relative + rules.relative + rules.sigma == 0)
        super().__init__(noise, attack, listed=(rules.step > 0) & (steps > 0) & ~exact)
        if np.any(self.shifts.moving & (rules.step > 0) & ~exact):
            raise NotNested("the noise moves a column in steps, and the set moves it between them")
        self.lattice = self.shifts.moving & (rules.step > 0)
        self.normal = self.shifts.moving & (rules.sigma > 0)
        self.uniform = self.shifts.moving & ~self.normal
        if self.uniform.any() or noise.bounded:
            self.grown = self._grown()
        else:
            self.shift_method = "Gaussian"

    def centres(self, rows: Floats) -> tuple[Ints, Floats, Labels]:
        owners, centres, obstacles = super().centres(rows)
        if self.lattice.any():
            values = np.array([rows[owners], centres, *self._ends(centres, np.ones(len(centres)))])
            values = np.nan_to_num(values[:, :, self.lattice])
            step, sizes = self.noise.rules.step[self.lattice], self.attack.schema.float_sizes[self.lattice]
            aligned = _are_exact_decimals(values, step, sizes) & ((values - values[0]) % step == 0)
            obstacles[~aligned.all(axis=(0, 2))] = (
                "its steps do not line up: a value has a fraction that floats round, or a bound lies between steps"
            )
        return owners, centres, obstacles

    def shift_limit(self, centres: Floats, live: Bools, scales: Floats) -> Floats:
        """W(z) keeps (overlap − error mass)/growth for the label, in units of the volume of W(x)."""
        limit = np.full(len(centres), 0.5)
        if self.uniform.any():
            lower, upper = self._ends(centres, scales)
            moves = np.where(live & self.uniform, np.maximum(centres - lower, upper - centres), 0.0)
            relative, width = self.noise.rules.relative, np.add(*_reach(self.noise.rules, centres))
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                shares = np.where(moves > 0, moves / width, 0.0)
                overlap = np.maximum(1 - shares * np.maximum(1 + relative, 2 * relative), 0).prod(axis=1)
                limit = overlap - np.where(relative > 0, 1 + 2 * relative * shares, 1).prod(axis=1) / 2
        return self._after_normal_shift(limit - ALLOWANCE * self.uniform.any(), centres, scales)

    def grown_limit(self, centres: Floats, live: Bools) -> Floats:
        if not isinstance(self.grown, Independent):
            return np.zeros(len(centres))
        scales, widths = np.ones(len(centres)), np.add(*_reach(self.grown.rules, centres))
        counted = live & self.uniform & (widths > 0)
        shares = np.divide(self.sweep(centres, scales).window, widths, np.ones(widths.shape), where=counted)
        return self._after_normal_shift(shares.prod(axis=1) / 2, centres, scales)

    def hull(self, centres: Floats, scales: Floats) -> tuple[Floats, Floats]:
        low, high, _ = self.sweep(centres, scales)
        margin = self.noise.rules.step / 2
        return within_bounds(self.noise, low + margin), within_bounds(self.noise, high - margin)

    def sweep(self, centres: Floats, scales: Floats) -> Sweep:
        """What the noise sweeps, for U at each row's scale."""
        rules, (lower, upper) = self.noise.rules, self._ends(centres, scales)
        if rules.relative.any():
            down, up = _reach(rules, np.maximum(np.abs(lower), np.abs(upper)))
            window = np.add(*_reach(rules, np.clip(0, lower, upper)))
        else:
            down, up = _reach(rules, np.zeros(len(rules.step)))
            window = np.tile(down + up, (len(centres), 1))
        return Sweep(lower - down, upper + up, window)

    def _ends(self, centres: Floats, scales: Floats) -> tuple[Floats, Floats]:
        lower, upper = self.shifts.hull(centres, scales)
        return within_bounds(self.noise, lower), within_bounds(self.noise, upper)

    def _after_normal_shift(self, limit: Floats, centres: Floats, scales: Floats) -> Floats:
        """A shift of R standard deviations takes a mass p to at most Φ(Φ⁻¹(p) + R)."""
        limit = np.maximum(limit, 0)
        if not self.normal.any():
            return limit
        units = np.where(self.normal, self.noise.rules.sigma, np.inf)
        return np.asarray(ndtr(ndtri(limit) - self.length(centres, scales, units, 2)))

    def _grown(self) -> Independent:
        """W, with each uniform column widened by U and by what U adds to a relative width."""
        noise, shifts, origin = self.noise.rules, _rules(self.shifts), np.zeros(len(self.uniform))
        whole = np.add(_reach(noise, origin), _reach(shifts, origin)) - noise.step
        reach = np.array([shifts.below, shifts.above]) + 2 * ALLOWANCE * shifts.step
        reach = (reach + [noise.below, noise.above] + noise.relative * reach.max(axis=0)) * (1 + ALLOWANCE)
        below, above = np.where(
            self.uniform, np.where(self.lattice, whole, reach), [noise.below, noise.above]
        )
        relative = (shifts.relative + noise.relative * (1 + shifts.relative)) * (1 + ALLOWANCE)
        relative += 2.0**-51  # U's ends are rounded to floats
        relative = np.where(self.uniform & ~self.lattice, relative, noise.relative)
        return Independent(self.noise.schema, noise._replace(below=below, above=above, relative=relative))


def _rules(measure: Measure) -> Rules:
    """The rules of a product measure, or of the box around a ball. Anything else gets rules that keep still."""
    if isinstance(measure, Independent):
        return measure.rules
    radii = getattr(measure, "radii", np.zeros(measure.schema.width))
    return Independent.of(measure.schema, below=radii, above=radii).rules


def _reach(rules: Rules, values: Floats) -> tuple[Floats, Floats]:
    """How far uniform noise goes down and up from each value, with half a step beyond its last."""
    shared, stepped = rules.relative * np.abs(values), rules.step > 0
    down, up = rules.below + shared, rules.above + shared
    if stepped.any():
        unit = np.where(stepped, rules.step, 1.0)
        down, up = (
            np.where(stepped, (np.floor(way / unit + ALLOWANCE) + 0.5) * unit, way) for way in (down, up)
        )
    return down, up


def _are_exact_decimals(values: Floats, step: Floats, float_sizes: Ints) -> Bools:
    """Whether some values of a column, along the first axis, and its step are just what their decimals say.

    Then the readings that the steps lead to are their exact sums. A multiple of 2⁻ᵏ has k decimal places.
    """
    sizes = np.maximum(np.abs(values).max(axis=0), step)
    exact = np.zeros(sizes.shape, dtype=bool)
    for places in range(11):
        whole = ((values * 2**places) % 1 == 0).all(axis=0) & ((step * 2**places) % 1 == 0)
        exact |= whole & (sizes < 10.0 ** (np.where(float_sizes < 8, 7, 15) - places))
    return exact
