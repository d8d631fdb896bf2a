"""The halfspace that is right on the most unit ℓ2 balls, in any dimension.

A halfspace is right on some rows' balls just if the convex hulls of their two classes are more than 2 apart. If
they are not, at most d + 2 of the rows show it: a conflict. The fewest rows to give up must meet every conflict.
So the search gathers conflicts, and gives up a least set that meets them, until the rest has none.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp, nnls

from withstand.arrays import Bools, Floats, Ints

_APART = 2 * (1 + 1e-9)
_STEPS = 1000


def best_plane(points: Floats, positive: Bools, tick: Callable[[], float]) -> tuple[Floats, float]:
    """The weights and the bias. `tick` gives the seconds that are left, or raises an error if none are."""
    conflicts: list[Ints] = []
    blame, given_up, best = np.zeros(len(points)), np.zeros(len(points), dtype=bool), None
    while best is None or given_up.sum() < best[0]:
        kept = ~given_up
        while len(conflict := (found := _closest(points, positive, kept))[1]):
            tick()
            conflicts.append(conflict)
            blame[conflict] += 1
            kept[conflict[blame[conflict].argmax()]] = False
        plane = _between(found[0], points[kept], positive[kept])
        errors = int(np.sum(np.where(positive, 1, -1) * (points @ plane[0] + plane[1]) <= 1))
        if best is None or errors < best[0]:
            best = errors, plane
        if conflicts:
            given_up = _least_hitting_set(conflicts, len(points), tick)
    return best[1]


def _closest(points: Floats, positive: Bools, kept: Bools) -> tuple[Floats, Ints]:
    """The shortest vector between the two classes' hulls, or a conflict if that is too short.

    It is the point of least norm among the mixtures of (positive row − negative row), found by adding the pair
    that reaches least far along the vector so far.
    """
    ups, downs, none = (
        np.flatnonzero(kept & positive),
        np.flatnonzero(kept & ~positive),
        np.zeros(0, np.int64),
    )
    if not (len(ups) and len(downs)):
        return np.zeros(points.shape[1]), none
    pairs = np.array([[ups[0], downs[0]]])
    for _ in range(_STEPS):
        gaps = points[pairs[:, 0]] - points[pairs[:, 1]]
        shares = _mixture(gaps)
        pairs, vector = pairs[shares > 0], shares @ gaps
        length, scores = float(np.linalg.norm(vector)), points @ vector
        if length <= _APART:
            return vector, _fewest_rows(points, positive, np.unique(pairs), vector)
        pair = ups[scores[ups].argmin()], downs[scores[downs].argmax()]
        if scores[pair[0]] - scores[pair[1]] > max(length * (1 - 1e-6), 2 + 1e-10) * length:
            return vector, none
        pairs = np.vstack([pairs, pair])
    return vector, np.unique(pairs)  # the hulls are 2 apart, as far as rounding can tell


def _mixture(vectors: Floats) -> Floats:
    """The shares of the shortest mixture, by Lawson and Hanson's reduction to non-negative least squares."""
    system = np.vstack([vectors.T / (np.abs(vectors).max() or 1.0), np.ones(len(vectors))])
    shares = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=100 * len(vectors))[0]
    return np.asarray(shares / shares.sum())


def _fewest_rows(points: Floats, positive: Bools, rows: Ints, vector: Floats) -> Ints:
    """At most d + 2 of the rows whose hulls are as close, by Carathéodory's theorem."""
    signed = np.where(positive[rows, None], 1, -1) * (points[rows] - points[rows[0]])
    shares, residual = nnls(np.vstack([signed.T, positive[rows], ~positive[rows]]), np.append(vector, [1, 1]))
    return rows[shares > 0] if residual < 1e-10 else rows


def _between(vector: Floats, points: Floats, positive: Bools) -> tuple[Floats, float]:
    if not vector.any():
        return vector, 2.0 if positive.all() else -2.0
    weights = vector / np.linalg.norm(vector)
    scores = points @ weights
    return weights, -float(scores[positive].min() + scores[~positive].max()) / 2


def _least_hitting_set(conflicts: list[Ints], count: int, tick: Callable[[], float]) -> Bools:
    starts = np.cumsum([0, *map(len, conflicts)])
    meets = sparse.csr_array(
        (np.ones(starts[-1]), np.concatenate(conflicts), starts), (len(conflicts), count)
    )
    while True:  # a solve that runs out of time leaves `tick` to say so
        result = milp(
            np.ones(count),
            integrality=np.ones(count),
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(meets, lb=1),
            options={"time_limit": tick(), "mip_rel_gap": 0.0, "presolve": False},
        )
        if result.status == 0:
            return np.asarray(result.x > 0.5)
