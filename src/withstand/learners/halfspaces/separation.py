"""Halfspaces that are right on the whole set of every row, if there are any.

This is the hard-margin problem: the least weights with a margin of 1 at every point of every set. Each step
solves it for a few constraints, then adds those of the rows that fail worst, so a sample that cannot be
separated is told by a small part of it. For boxes a step is a linear program on whole sets. For other sets it
is a least-distance problem on their worst points so far.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, nnls

from withstand.arrays import Floats, Ints
from withstand.learners.halfspaces.row_sets import ConvexSets, RowSets
from withstand.progress import interruptibly

_STEPS = 2000
_VALUES = 5_000_000  # in the constraints that one step adds
_WORK = 5e10  # multiplications in least-distance problems, roughly
_MARGIN = 1e-3  # that counts as separating, in logits


def separate(sets: RowSets, start: Floats) -> Floats | None:
    """Weights with a positive margin on every set, or None if there are none or the budget runs out.

    `start` is kept if it has such a margin.
    """
    if sets.rival_leads(start).max() < -_MARGIN:
        return start
    if isinstance(sets, ConvexSets) and sets.dual == 1:
        return _by_programs(sets, start)
    return _by_cuts(sets, start)


def _worst_pairs(leads: Floats, above: float, size: int) -> Ints:
    """The flat positions of the greatest leads: about twice as many as there are weights."""
    worst = np.argsort(-leads.ravel(), kind="stable")[: min(2 * size, 500, 1 + _VALUES // size)]
    return worst[leads.ravel()[worst] > above]


def _by_programs(boxes: ConvexSets, start: Floats) -> Floats | None:
    leads = boxes.rival_leads(start)[..., 0]
    chosen = _worst_pairs(leads, -np.inf, start.size)
    while True:
        rivals, rows = np.unravel_index(chosen, leads.shape)
        weights = _program(boxes, rivals, rows, len(start))
        if weights is None:
            return None
        leads = boxes.rival_leads(weights)[..., 0]
        fresh = np.setdiff1d(_worst_pairs(leads, -0.9, start.size), chosen)
        if not len(fresh):
            return weights if leads.max() < -_MARGIN else None
        chosen = np.append(chosen, fresh)


def _program(boxes: ConvexSets, rivals: Ints, rows: Ints, classes: int) -> Floats | None:
    """The weights whose differences between classes have the least ℓ1 norm, with a margin of 1 over the rivals.

    Each difference is u − v with u, v ≥ 0, so that u + v bounds its size. That between two classes other than
    the first is tied to their differences from the first.
    """
    width, own = boxes.centres.shape[1], boxes.labels[rows]
    ends = np.column_stack([np.minimum(own, rivals), np.maximum(own, rivals)])
    firsts = np.column_stack([np.zeros(classes - 1, dtype=np.int64), np.arange(1, classes)])
    pairs, which = np.unique(np.vstack([firsts, ends]), axis=0, return_inverse=True)
    signed, radii = np.sign(own - rivals)[:, None] * boxes.centres[rows], boxes.radii[rows]
    columns = 2 * width * which.ravel()[classes - 1 :, None] + np.arange(2 * width)
    margins = sparse.csr_array(
        (
            np.hstack([signed - radii, -signed - radii]).ravel(),
            columns.ravel(),
            np.arange(len(rows) + 1) * 2 * width,
        ),
        shape=(len(rows), 2 * width * len(pairs)),
    )
    ties = sparse.lil_array((len(pairs) - classes + 1, len(pairs)))
    for index, (low, high) in enumerate(pairs[classes - 1 :]):
        ties[index, [classes - 1 + index, high - 1, low - 1]] = 1, -1, 1
    equalities = sparse.kron(ties, sparse.hstack([sparse.eye_array(width), -sparse.eye_array(width)]))
    result = interruptibly(
        linprog,
        np.ones(margins.shape[1]),
        -margins,
        -np.ones(len(rows)),
        equalities,
        np.zeros(equalities.shape[0]),
        options={"presolve": False},  # HiGHS's presolve has been known to call a feasible program infeasible
    )
    if result.status != 0:
        return None
    halves = result.x.reshape(len(pairs), 2, width)[: classes - 1]
    return np.vstack([np.zeros(width), halves[:, 0] - halves[:, 1]])


def _by_cuts(sets: RowSets, start: Floats) -> Floats | None:
    weights, found = start, None
    cuts, idle = np.empty((0, start.size)), np.empty(0, dtype=np.int64)
    work = 0.0
    for step in range(_STEPS):
        leads = sets.rival_leads(weights).max(axis=2)
        if leads.max() < -_MARGIN:
            found = weights
        if leads.max() < -0.9 or work > _WORK:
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


def _cuts(sets: RowSets, weights: Floats, leads: Floats, above: float) -> Floats:
    """A constraint `cut @ weights.ravel() ≥ 1` for each of the worst pairs of a row and a rival."""
    rivals, rows = np.unravel_index(_worst_pairs(leads, above, weights.size), leads.shape)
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
    target = np.append(np.zeros(cuts.shape[1]), 1.0)
    try:
        multipliers, residual = interruptibly(nnls, system, target, maxiter=30 * len(cuts))
    except RuntimeError:
        return None
    if residual < 1e-11:
        return None
    binding = cuts[multipliers > 0]
    return np.asarray(np.linalg.lstsq(binding, np.ones(len(binding)))[0])
