"""Where each row's perturbations fall along one column, and what an interval (a, b] then costs the row.

Every loss here falls for a positive row, and rises for a negative one, as the interval grows.
"""

from dataclasses import dataclass

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.errors import InputError
from withstand.losses import Exponential, Loss, Ramp, Squared, Threshold, WorstCase
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.finite import Family
from withstand.perturbations.independent import Independent
from withstand.theory.base import LearningTask

MAX_CUTS = 4_000_000
_NUDGE = 1e-9  # of an error mass: a cut this far to each side of ρ does not depend on rounding


@dataclass(eq=False)
class Spans:
    """Each row is spread evenly from `start` to `end`."""

    start: Floats
    end: Floats
    width: Floats  # end − start without its rounding, so that equal radii give equal widths
    positive: Bools
    loss: Loss

    @property
    def size(self) -> int:
        """The numbers that one interval's losses take to compute."""
        return len(self.start)

    @property
    def curved(self) -> bool:
        """Whether the least loss can lie between cuts. The loss is then convex there."""
        return isinstance(self.loss, Squared | Exponential)

    def losses(self, lower: Floats, upper: Floats) -> Floats:
        """Each row's loss. The ends broadcast to (intervals, rows)."""
        if isinstance(self.loss, WorstCase):
            escapes = (self.start <= lower) | (self.end > upper)
            enters = (self.end > lower) & (self.start <= upper) & (lower < upper)
            return np.where(self.positive, escapes, enters).astype(np.float64)
        below, up_to = self._share_up_to(lower), self._share_up_to(upper)
        inside = np.maximum(up_to - below, 0.0)
        return self.loss._value(np.where(self.positive, np.minimum(below + (1 - up_to), 1.0), inside))

    def cuts(self, two_sided: bool) -> Floats:
        """Sorted points among which the best interval has its ends, for any weights on the rows.

        A row's loss bends or jumps where an end passes one of its ends or quantiles. It also does so
        where an interval inside the row reaches a certain length, which puts the other end at that distance.
        """
        levels = self._levels()[:, None]
        ends = np.concatenate([self.start, self.end])
        quantiles = [self.start + levels * self.width, self.end - levels * self.width]
        cuts = np.unique(np.concatenate([ends, np.nextafter(ends, -np.inf), *quantiles], axis=None))
        if two_sided and len(levels):
            lengths = np.unique(np.where(self.positive, 1 - levels, levels) * self.width)
            if 2 * len(lengths) * len(cuts) > MAX_CUTS:
                raise InputError(
                    f"intervals under this loss have over {MAX_CUTS:,} possible ends here: use fewer rows, "
                    "or one radius for all"
                )
            cuts = np.unique(cuts + np.concatenate([-lengths, [0.0], lengths])[:, None])
        return np.concatenate([[-np.inf], cuts, [np.inf]])

    def _levels(self) -> Floats:
        if isinstance(self.loss, Threshold):
            return np.clip(self.loss.rho + np.array([-_NUDGE, 0.0, _NUDGE]), 0, 1)
        if isinstance(self.loss, Ramp):
            return np.array([self.loss.rho_star, self.loss.rho], np.float64)
        return np.empty(0)

    def _share_up_to(self, limit: Floats) -> Floats:
        share = (np.clip(limit, self.start, self.end) - self.start) / np.where(self.width > 0, self.width, 1)
        return np.where(limit >= self.end, 1.0, np.minimum(share, 1.0))


@dataclass(eq=False)
class Atoms:
    """Each row lands on one of its `points`, with the same `chances` for every row. See `Spans`."""

    points: Floats
    chances: Floats
    positive: Bools
    loss: Loss
    curved = False

    @property
    def size(self) -> int:
        return self.points.size

    def losses(self, lower: Floats, upper: Floats) -> Floats:
        inside = (self.points > lower[..., None]) & (self.points <= upper[..., None])
        wrong = inside != self.positive[:, None]
        if isinstance(self.loss, WorstCase):
            return wrong.any(axis=-1).astype(np.float64)
        mass = wrong @ self.chances  # rounded as the engine rounds it, so that three maps in ten are 0.3
        return self.loss._value(np.where(mass > 1e-12, np.round(mass, 13), mass).clip(max=1))

    def cuts(self, two_sided: bool) -> Floats:
        ends = np.concatenate([self.points, np.nextafter(self.points, -np.inf)], axis=None)
        return np.concatenate([[-np.inf], np.unique(ends), [np.inf]])


Spread = Spans | Atoms  # the rows along one column


def spreads(task: LearningTask, positive: Bools, columns: list[int], two_sided: bool) -> list[Spread]:
    """The rows along each of the columns."""
    measure, loss = task.measure, task.loss
    if not task.built_in:
        raise InputError("the exact search takes the built-in losses: for your own, use a FiniteClass")
    if isinstance(measure, Family):
        images = all_images(measure, task.rows)
        return [Atoms(images[:, :, column].copy(), measure.weights, positive, loss) for column in columns]
    if not isinstance(measure, Region):
        raise InputError("the exact search takes a Box, a Ball or a Finite family: for a Warp, use its cover")
    start, end = (side.T.copy() for side in measure.hull(task.rows))
    return [_spans(task, positive, column, start[column], end[column], two_sided) for column in columns]


def all_images(family: Family, rows: Floats) -> Floats:
    """Each row under each map, with shape (rows, maps, columns)."""
    if rows.size * len(family.functions) > MAX_CUTS:
        raise InputError(f"the rows have over {MAX_CUTS:,} values under all the maps, which is the limit")
    images = np.stack([family.apply(index, rows) for index in range(len(family.functions))], axis=1)
    if np.isnan(images).any():
        raise InputError("a function of the perturbation returned a missing value")
    return images


def is_even(measure: Measure, column: int) -> bool:
    """Whether the measure spreads this column uniformly over an interval."""
    if not isinstance(measure, Independent) or _has_gaps(measure, column):
        return False
    rules = measure.rules
    return bool(np.isinf([rules.minimum[column], rules.maximum[column]]).all() and not rules.sigma[column])


def _has_gaps(measure: Measure, column: int) -> bool:
    return isinstance(measure, Independent) and bool(measure.rules.step[column] or measure.swapped[column])


def _spans(
    task: LearningTask, positive: Bools, column: int, start: Floats, end: Floats, two_sided: bool
) -> Spans:
    """One column's spans, once it is known that they are all that the loss depends on."""
    measure = task.measure
    if task.worst_case and not (two_sided and _has_gaps(measure, column)):
        return Spans(start, end, end - start, positive, task.loss)
    if isinstance(measure, Independent) and is_even(measure, column):
        rules = measure.rules
        relative = 2 * rules.relative[column] * np.abs(task.rows[:, column])
        return Spans(start, end, rules.below[column] + rules.above[column] + relative, positive, task.loss)
    raise InputError(
        "the exact search needs each value to be uniform on an interval here: use a Box with no bounds, "
        "a Finite family, or a FiniteClass"
    )
