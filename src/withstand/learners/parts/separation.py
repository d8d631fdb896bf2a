"""Halfspaces that are right on the whole set of every row, if there are any.

This is the hard-margin problem, min ‖w‖ subject to a margin of 1 at every point of every set, solved by cutting
planes: each step solves it on a few points, then adds the worst points of the rows that still fail.
"""

import numpy as np
from scipy.optimize import nnls

from withstand.arrays import Floats
from withstand.learners.parts.halfspaces import Sets

_STEPS = 2000
_VALUES = 5_000_000  # in the cuts of one step
_WORK = 2e11  # multiplications, roughly


def separate(sets: Sets, start: Floats) -> Floats | None:
    """Weights with a positive margin on every set, or None if there are none or the budget runs out.

    `start` is kept if it has such a margin.
    """
    weights, found = start, None
    cuts, idle = np.empty((0, start.size)), np.empty(0, dtype=np.int64)
    work = 0.0
    for step in range(_STEPS):
        leads = sets.rival_leads(weights).max(axis=2)
        if leads.max() < -1e-3:
            found = weights
        if leads.max() < (-0.9 if step else -1e-3) or work > _WORK:
            break
        fresh = _cuts(sets, weights, leads, -1.0 if step else -np.inf)
        cuts, idle = np.vstack([cuts, fresh]), np.append(idle, np.zeros(len(fresh), dtype=np.int64))
        solution = _least_norm(cuts)
        if solution is None:
            break
        weights, idle = solution.reshape(start.shape), np.where(cuts @ solution < 1.01, 0, idle + 1)
        work += cuts.size * min(cuts.shape) + leads.size * start.shape[1]
        cuts, idle = cuts[idle < 4], idle[idle < 4]
    return found


def _cuts(sets: Sets, weights: Floats, leads: Floats, above: float) -> Floats:
    """A constraint `cut @ weights.ravel() ≥ 1` for each of the worst pairs of a row and a rival."""
    worst = np.argsort(-leads.ravel(), kind="stable")[
        : min(2 * weights.size, 500, 1 + _VALUES // weights.size)
    ]
    rivals, rows = np.unravel_index(worst[leads.ravel()[worst] > above], leads.shape)
    own = sets.labels[rows]
    points = sets.worst_points(rows, weights[rivals] - weights[own])
    cuts = np.zeros((len(rows), *weights.shape))
    cuts[np.arange(len(rows)), own], cuts[np.arange(len(rows)), rivals] = points, -points
    return cuts.reshape(len(rows), -1)


def _least_norm(cuts: Floats) -> Floats | None:
    """The shortest w with `cuts @ w ≥ 1`, by Lawson and Hanson's reduction to non-negative least squares.

    That finds the constraints that bind. Solving those alone keeps its precision when the margin is thin.
    """
    system = np.vstack([cuts.T, np.ones(len(cuts))])
    try:
        multipliers, residual = nnls(
            system, np.eye(1, len(system), len(system) - 1)[0], maxiter=30 * len(cuts)
        )
    except RuntimeError:
        return None
    if residual < 1e-11:
        return None
    binding = cuts[multipliers > 0]
    return np.asarray(np.linalg.lstsq(binding, np.ones(len(binding)))[0])
