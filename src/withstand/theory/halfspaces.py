"""Exact halfspaces: which method suits a task, and the integer program for the worst case over boxes.

In that program the weights are split as w = w⁺ − w⁻, which makes the least score over a box linear in them. Each
row has a binary variable that excuses its constraints, and the program excuses as few rows as it can.
"""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from withstand.arrays import Bools, Floats
from withstand.errors import InputError, check_count, check_positive
from withstand.losses import Loss, Threshold, WorstCase
from withstand.perturbations.ball import NormBall
from withstand.perturbations.finite import Family
from withstand.perturbations.independent import Independent
from withstand.progress import interruptibly
from withstand.theory.base import Fit, HypothesisClass, LearningTask
from withstand.theory.finite import exact_losses
from withstand.theory.hypotheses import Halfspace
from withstand.theory.plane_noise import Plane
from withstand.theory.plane_search import PlaneSearch
from withstand.theory.plane_sweep import best_line
from withstand.theory.round_sets import best_plane
from withstand.theory.spreads import all_images

MAX_ROWS = 1_000
MAX_ROWS_IN_PLANE = 10_000
MARGIN = 1e-5  # ten times what HiGHS lets a binary variable stray


@dataclass(frozen=True)
class Halfspaces(HypothesisClass):
    """The class of linear rules with an intercept, whose members are each a `Halfspace`.

    On two columns it takes every built-in loss, under a `Box`, an ℓ2 `Ball` or `Gaussian` noise, on up to 10,000
    rows. A 0/1 loss is minimised exactly, and another to within 10⁻⁸.

    On any number of columns it takes the worst case over a box, an ℓ2 ball or a finite family, on up to 1,000 rows.
    That problem is NP-hard, so it suits small samples. The result's losses are counted directly, but that no
    halfspace has fewer is the word of the HiGHS solver. For boxes and families, it is the optimum among halfspaces
    that clear their rows' sets by about 10⁻⁵ of the columns' spread.

    Parameters
    ----------
    labels : (negative, positive), optional
        By default the two labels of the rows in sorted order, or (−1, 1) if the rows have only one.
    seconds : float, default 60.0
        If the optimum is not proved within this time, the learner raises an error.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.0]], [-1, -1, 1, 1]  # no line gets all four
    >>> theory.rerm(theory.Halfspaces(), X, y, ws.Box(0.1)).training_loss
    0.25
    """

    labels: tuple[Any, Any] | None = None
    seconds: float = 60.0

    def _minimise(self, task: LearningTask) -> Fit:
        labels, positive = task.binary(self.labels)
        clock, plane = _Clock(check_positive("seconds", self.seconds)), Plane.of(task.measure)
        if plane is not None and (not task.built_in or (task.worst_case and not plane.sizes.all())):
            plane = None
        most = MAX_ROWS if plane is None else MAX_ROWS_IN_PLANE
        check_count("the number of rows for an exact halfspace", len(positive), most=most)
        centre, scale = _standard(task.rows)
        if plane is not None:
            units = np.where(plane.sizes > 0, plane.sizes, scale)
            weights, bias = _in_plane(plane, (task.rows - centre) / units, positive, task.loss, clock)
        elif task.worst_case and isinstance(task.measure, NormBall) and task.measure.norm == 2:
            units = np.where(task.measure.radii > 0, task.measure.radii, MARGIN * scale)
            weights, bias = best_plane((task.rows - centre) / units, positive, clock.left)
        else:
            return self._by_program(task, labels, positive, clock)
        model = Halfspace(weights / units, float(bias - weights / units @ centre), labels)
        if weights.any():
            return Fit(model, exact_losses(model, task))
        wrong = (positive != (bias > 0)).astype(np.float64)
        return Fit(model, wrong if task.worst_case else task.loss(wrong))

    def _by_program(
        self, task: LearningTask, labels: tuple[Any, Any], positive: Bools, clock: "_Clock"
    ) -> Fit:
        lower, upper = _boxes(task)
        centre, scale = _standard(task.rows)
        scores = _least_scores((lower - centre) / scale, (upper - centre) / scale, positive)
        kept = _largest_feasible(scores, clock)
        signed = np.subtract(*_widest_margin(scores[kept]).reshape(2, -1))
        weights = signed[:-1] / scale
        model = Halfspace(weights, float(signed[-1] - weights @ centre), labels)

        least = np.minimum(lower * weights, upper * weights).sum(axis=2).min(axis=1) + model.bias
        most = np.maximum(lower * weights, upper * weights).sum(axis=2).max(axis=1) + model.bias
        wrong = np.where(positive, least <= 0, most > 0)
        if np.any(wrong & kept):
            raise InputError("rounding spoils the best halfspace on these rows: centre and scale the columns")
        return Fit(model, wrong.astype(np.float64))


class _Clock:
    def __init__(self, seconds: float) -> None:
        self.seconds, self.end = seconds, time.monotonic() + seconds

    def left(self) -> float:
        """The seconds that are left, or an error if none are."""
        if (left := self.end - time.monotonic()) <= 0:
            raise self.overrun()
        return left

    def overrun(self) -> InputError:
        return InputError(
            f"the best halfspace was not proved within {self.seconds:g} seconds: use fewer rows, "
            "raise Halfspaces(seconds=...), or use RobustLinearClassifier"
        )


def _in_plane(
    plane: Plane, points: Floats, positive: Bools, loss: Loss, clock: _Clock
) -> tuple[Floats, float]:
    """Where nothing moves, every mass is 0 or 1, and every loss counts errors."""
    moving = plane.sizes > 0
    if isinstance(loss, Threshold | WorstCase) or not moving.any():
        rho = loss.rho if isinstance(loss, Threshold) else 0.0
        return best_line(points, positive, plane.noise, moving, rho, clock.left)
    if not moving.all():
        raise InputError(f"an exact halfspace for {loss!r} needs noise in both columns, or in neither")
    return PlaneSearch(points, positive, plane.noise, loss).run(clock.left)


def _boxes(task: LearningTask) -> tuple[Floats, Floats]:
    """The corners of the boxes that make up each row's set, with shape (rows, boxes, columns)."""
    if task.worst_case and isinstance(task.measure, Family):
        images = all_images(task.measure, task.rows)
        return images, images
    if task.worst_case and isinstance(task.measure, Independent):
        lower, upper = task.measure.hull(task.rows)
        return lower[:, None], upper[:, None]
    raise InputError(
        "exact halfspaces take a built-in loss on two columns under a Box, an ℓ2 Ball or Gaussian noise, or the "
        "worst case over a Box, an ℓ2 Ball or a Finite family: otherwise use RobustLinearClassifier"
    )


def _standard(rows: Floats) -> tuple[Floats, Floats]:
    """Each column's median and typical distance from it, which an outlier does not move."""
    centre = np.median(rows, axis=0)
    distances = [column[column > 0] for column in np.abs(rows - centre).T]
    return centre, np.array([np.median(column) if len(column) else 1.0 for column in distances])


def _least_scores(lower: Floats, upper: Floats, positive: Bools) -> Floats:
    """Each box's least signed score as a linear form in (w⁺, b⁺, w⁻, b⁻), scaled to entries within ±1."""
    lower, upper = (np.pad(side, [(0, 0), (0, 0), (0, 1)], constant_values=1.0) for side in (lower, upper))
    forms = np.where(
        positive[:, None, None],
        np.concatenate([lower, -upper], axis=2),
        np.concatenate([-upper, lower], axis=2),
    )
    return np.asarray(forms / np.abs(forms).max(axis=2, keepdims=True))


def _largest_feasible(scores: Floats, clock: _Clock) -> Bools:
    """Weights that sum to 1 give scores of at least −1, so 1 + MARGIN excuses any row."""
    rows, boxes, width = scores.shape
    excuses = sparse.kron(sparse.eye_array(rows), np.full((boxes, 1), 1 + MARGIN))
    binary = np.repeat([0.0, 1.0], [width, rows])
    result = interruptibly(
        milp,
        binary,
        integrality=binary,
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(sparse.hstack([scores.reshape(-1, width), excuses]), lb=MARGIN),
            LinearConstraint(1 - binary, lb=1, ub=1),
        ],
        options={"time_limit": clock.left(), "mip_rel_gap": 0.0, "presolve": False},
    )
    if result.status != 0:
        raise clock.overrun()
    return np.asarray(result.x[width:] < 0.5)


def _widest_margin(scores: Floats) -> Floats:
    """The weights, summing to at most 1, whose least score is greatest."""
    forms = scores.reshape(-1, scores.shape[2])
    is_margin = np.append(np.zeros(forms.shape[1]), 1.0)
    limits = np.vstack([np.column_stack([-forms, np.ones(len(forms))]), 1 - is_margin])
    return np.asarray(
        interruptibly(linprog, -is_margin, A_ub=limits, b_ub=np.append(np.zeros(len(forms)), 1.0)).x[:-1]
    )
