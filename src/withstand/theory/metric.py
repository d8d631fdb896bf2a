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
    """What `niceness` found. It is true if the maps are nice.

    Attributes
    ----------
    cover : ndarray of int or None
        If they are, the positions of maps whose worst case is at least theirs, for every model on every row. Its
        size is the `cover_size` of `bounds.tolerant_rerm`.
    witness : (int, int, int) or None
        If not, the positions of a (model, row, map) with no ball around that map on which the model's label is
        constant.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> shifts = ws.Finite([lambda X: X - 1, lambda X: X, lambda X: X + 1])
    >>> thin = theory.FiniteClass([theory.Interval(-0.5, 0.5)])
    >>> found = theory.niceness(thin, [[0.0]], shifts, [[0, 1, 2], [1, 0, 1], [2, 1, 0]], inner=[1], radius=1)
    >>> bool(found), found.witness
    (False, (0, 0, 1))
    """

    cover: Ints | None
    witness: tuple[int, int, int] | None

    def __bool__(self) -> bool:
        return self.witness is None


def niceness(
    hypotheses: FiniteClass, X: Any, family: Finite, distances: ArrayLike, inner: ArrayLike, radius: float
) -> Niceness:
    """Whether some maps of a family are `radius`-nice for a class, on these rows (RST Definitions 4 and 5).

    They are if, for each model, row and inner map, some closed ball of that radius within the family holds the map,
    and all maps in that ball give the row one label.

    Parameters
    ----------
    hypotheses : FiniteClass
        The class.
    X : array or DataFrame
        The rows.
    family : Finite
        All of the maps, at most 2,000.
    distances : array of shape (maps, maps)
        Between the maps.
    inner : array of int
        The positions of the maps to check.
    radius : float
        That of the balls.

    Returns
    -------
    Niceness
        It is true or false, and has a `cover` or a `witness`.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> shifts = ws.Finite([lambda X: X - 1, lambda X: X, lambda X: X + 1])
    >>> cut = theory.FiniteClass([theory.Interval(0.5)])
    >>> bool(theory.niceness(cut, [[0.0]], shifts, [[0, 1, 2], [1, 0, 1], [2, 1, 0]], inner=[1], radius=1))
    True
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
    """The fewest points of a finite metric space that come within `radius` of all `members`.

    That they cover is checked. That no fewer do is the word of the HiGHS solver.

    Parameters
    ----------
    distances : array of shape (points, points)
        Between up to 2,000 points.
    radius : float
        That of the closed balls.
    members : array of int, optional
        The positions of the points to cover; by default, all.

    Returns
    -------
    ndarray of int
        The positions of the balls' centres.

    Examples
    --------
    >>> import numpy as np
    >>> from withstand import theory
    >>> line = np.arange(9)
    >>> theory.smallest_cover(abs(line - line[:, None]), radius=1).tolist()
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
