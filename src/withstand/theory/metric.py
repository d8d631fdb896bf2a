"""Covers of a finite metric space, and a check of r-niceness (RST Definitions 4 and 5)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from withstand.arrays import Bools, Ints
from withstand.errors import InputError, check_count, check_positive
from withstand.perturbations.base import bind
from withstand.perturbations.finite import Family, Finite
from withstand.progress import interruptibly
from withstand.theory.finite import FiniteClass

MAX_POINTS = 2_000
_SECONDS = 60


@dataclass(frozen=True, eq=False)
class Niceness:
    """Whether some maps are nice. It is true if they are.

    If so, `cover` has the positions of maps whose worst case is at least theirs, for every model on every row.
    Its size is the `cover_size` of `bounds.tolerant_rerm`. If not, `witness` has the positions of a (model, row,
    map) with no ball around that map on which the model's label is constant.
    """

    cover: Ints | None
    witness: tuple[int, int, int] | None

    def __bool__(self) -> bool:
        return self.witness is None


def niceness(
    hypotheses: FiniteClass, X: Any, family: Finite, distances: ArrayLike, inner: ArrayLike, radius: float
) -> Niceness:
    """Whether the maps of `family` at the positions `inner` are `radius`-nice for the class, on the rows `X`.

    They are if, for each model, row and inner map, some closed ball of that radius within the family holds the
    map, and all maps in that ball give the row one label. `distances` is the matrix between the maps.
    """
    if not (isinstance(hypotheses, FiniteClass) and isinstance(family, Finite)):
        raise InputError("niceness is checked for a FiniteClass under a Finite family")
    measure, rows = bind(family, X)
    assert isinstance(measure, Family)
    balls = _balls(distances, radius)
    if len(balls) != len(family.functions):
        raise InputError(
            f"the family has {len(family.functions):,} maps, but distances has {len(balls):,} rows"
        )
    members = _positions(inner, len(balls))
    images = (measure.schema.decode(measure.apply(index, rows)) for index in range(len(balls)))
    labels = np.stack([hypotheses.predictions(image) for image in images], axis=2)
    codes = np.unique(labels, return_inverse=True)[1].reshape(-1, len(balls))
    patterns, first = np.unique(codes, axis=0, return_index=True)

    centres = np.zeros(len(balls), dtype=bool)
    for pattern, position in zip(patterns, first, strict=True):
        constant = ~np.any(balls & (pattern != pattern[:, None]), axis=1)
        serves = balls[:, members] & constant[:, None]
        if not serves.any(axis=0).all():
            model, row = divmod(int(position), len(rows))
            return Niceness(None, (model, row, int(members[serves.any(axis=0).argmin()])))
        centres[np.where(serves, np.asarray(distances)[:, members], np.inf).argmin(axis=0)] = True
    return Niceness(smallest_cover(distances, radius, np.flatnonzero(centres)), None)


def smallest_cover(distances: ArrayLike, radius: float, members: ArrayLike | None = None) -> Ints:
    """The positions of the fewest points that come within `radius` of all `members`, or of all points.

    That they cover is checked. That no fewer do is the word of the HiGHS solver.

    >>> line = np.arange(9)
    >>> smallest_cover(abs(line - line[:, None]), radius=1).tolist()
    [1, 4, 7]
    """
    balls = _balls(distances, radius)
    covered = balls if members is None else balls[_positions(members, len(balls))]
    ones = np.ones(len(balls))
    result = interruptibly(
        milp,
        ones,
        integrality=ones,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(sparse.csr_array(covered, dtype=np.float64), lb=1),
        options={"time_limit": _SECONDS, "mip_rel_gap": 0.0},
    )
    if result.status != 0 or not covered[:, result.x > 0.5].any(axis=1).all():
        raise InputError(f"the smallest cover was not proved within {_SECONDS} seconds: use fewer points")
    return np.flatnonzero(result.x > 0.5)


def _balls(distances: ArrayLike, radius: float) -> Bools:
    """Row c says which points lie in the closed ball around c."""
    matrix = np.asarray(distances)
    square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] and matrix.dtype.kind in "iuf"
    symmetric = square and np.array_equal(matrix, matrix.T)
    if not (symmetric and np.all(matrix >= 0) and not matrix.diagonal().any()):
        raise InputError(
            "distances must be a symmetric matrix with zeros on its diagonal and nothing negative"
        )
    check_count("the number of points", len(matrix), most=MAX_POINTS)
    return matrix <= check_positive("the radius", radius, zero=True)


def _positions(positions: ArrayLike, count: int) -> Ints:
    chosen = np.asarray(positions).ravel()
    if not (chosen.size and chosen.dtype.kind in "iu" and np.all((chosen >= 0) & (chosen < count))):
        raise InputError(f"give one or more positions from 0 to {count - 1:,}")
    return chosen
