"""The halfspace with the fewest worst-case errors, by integer programming.

The weights are split as w = w⁺ − w⁻, which makes the least score over a box linear in them. Each row has a
binary variable that excuses its constraints, and the program excuses as few rows as it can.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from withstand.arrays import Bools, Floats
from withstand.errors import InputError, check_count, check_positive
from withstand.perturbations.finite import Family
from withstand.perturbations.independent import Independent
from withstand.theory.base import Fit, HypothesisClass, LearningTask
from withstand.theory.hypotheses import Halfspace
from withstand.theory.spreads import all_images

MAX_ROWS = 1_000
MARGIN = 1e-5  # ten times what HiGHS lets a binary variable stray


@dataclass(frozen=True)
class Halfspaces(HypothesisClass):
    """Linear rules with an intercept, for the worst case over a box or a finite family.

    The problem is NP-hard, so it suits small samples. If the optimum is not proved within `seconds`, the
    learner raises an error. It is the optimum among halfspaces that clear their rows' sets by about 10⁻⁵ of
    the columns' spread. Its losses are counted directly, but that none has fewer is the word of the HiGHS
    solver. `labels` is as for `Thresholds`.
    """

    labels: tuple[Any, Any] | None = None
    seconds: float = 60.0

    def _minimise(self, task: LearningTask) -> Fit:
        labels, positive = task.binary(self.labels)
        check_count("the number of rows for an exact halfspace", len(positive), most=MAX_ROWS)
        lower, upper = _boxes(task)
        centre, scale = _standard(task.rows)
        scores = _least_scores((lower - centre) / scale, (upper - centre) / scale, positive)
        kept = _largest_feasible(scores, check_positive("seconds", self.seconds))
        signed = np.subtract(*_widest_margin(scores[kept]).reshape(2, -1))
        weights = signed[:-1] / scale
        model = Halfspace(weights, float(signed[-1] - weights @ centre), labels)

        least = np.minimum(lower * weights, upper * weights).sum(axis=2).min(axis=1) + model.bias
        most = np.maximum(lower * weights, upper * weights).sum(axis=2).max(axis=1) + model.bias
        wrong = np.where(positive, least <= 0, most > 0)
        if np.any(wrong & kept):
            raise InputError("rounding spoils the best halfspace on these rows: centre and scale the columns")
        return Fit(model, wrong.astype(np.float64))


def _boxes(task: LearningTask) -> tuple[Floats, Floats]:
    """The corners of the boxes that make up each row's set, with shape (rows, boxes, columns)."""
    if task.worst_case and isinstance(task.measure, Family):
        images = all_images(task.measure, task.rows)
        return images, images
    if task.worst_case and isinstance(task.measure, Independent):
        lower, upper = task.measure.hull(task.rows)
        return lower[:, None], upper[:, None]
    raise InputError(
        "exact halfspaces are for the worst case over a Box or a Finite family: "
        "for other losses and sets, use RobustLinearClassifier"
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


def _largest_feasible(scores: Floats, seconds: float) -> Bools:
    """Weights that sum to 1 give scores of at least −1, so 1 + MARGIN excuses any row."""
    rows, boxes, width = scores.shape
    excuses = sparse.kron(sparse.eye_array(rows), np.full((boxes, 1), 1 + MARGIN))
    binary = np.repeat([0.0, 1.0], [width, rows])
    result = milp(
        binary,
        integrality=binary,
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(sparse.hstack([scores.reshape(-1, width), excuses]), lb=MARGIN),
            LinearConstraint(1 - binary, lb=1, ub=1),
        ],
        options={"time_limit": seconds, "mip_rel_gap": 0.0, "presolve": False},
    )
    if result.status != 0:
        raise InputError(
            f"the best halfspace was not proved within {seconds:g} seconds: use fewer rows, "
            "raise Halfspaces(seconds=...), or use RobustLinearClassifier"
        )
    return np.asarray(result.x[width:] < 0.5)


def _widest_margin(scores: Floats) -> Floats:
    """The weights, summing to at most 1, whose least score is greatest."""
    forms = scores.reshape(-1, scores.shape[2])
    is_margin = np.append(np.zeros(forms.shape[1]), 1.0)
    limits = np.vstack([np.column_stack([-forms, np.ones(len(forms))]), 1 - is_margin])
    return np.asarray(linprog(-is_margin, A_ub=limits, b_ub=np.append(np.zeros(len(forms)), 1.0)).x[:-1])
