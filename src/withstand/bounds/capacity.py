"""The capacity of the usual classes of models. Every guarantee takes one of these, or a VC dimension.

>>> stumps(30).vc, trees(30, depth=3).vc, halfspaces(30).vc
(8, 87, 31)
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from withstand.bounds.logs import LN2, exp
from withstand.errors import InputError, check_count
from withstand.limits import MAX_CLASSES, MAX_VALUES
from withstand.statistics.planning import least_whole

__all__ = [
    "Capacity",
    "boxes",
    "ensembles",
    "finite",
    "halfspaces",
    "intervals",
    "of",
    "stumps",
    "thresholds",
    "trees",
    "votes",
]

_MOST = 10**15  # VC dimension, or members of a vote
_MOST_DEPTH = 64


@dataclass(frozen=True)
class Capacity:
    """A bound on how many ways a class can label N points. The functions of this module make one.

    Attributes
    ----------
    name : str
        The class, in words.
    log_patterns : callable
        Maps ln N to Λ(N), which is at least the logarithm of that number.
    known_vc : int or None
        The VC dimension, where it is known and need not be bounded from Λ.
    penalty : float
        For a class that was picked after seeing the data: guarantees about it hold with δ·exp(−penalty) in place of
        δ.

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> lines = capacity.halfspaces(2)
    >>> lines.name, lines.vc, round(lines.log_growth(100), 2)
    ('halfspaces in 2 columns', 3, 13.52)
    """

    name: str
    log_patterns: Callable[[float], float] = field(repr=False)
    known_vc: int | None = field(default=None, repr=False)
    penalty: float = field(default=0.0, repr=False)

    def log_growth(self, points: int) -> float:
        """Λ(N), which is at least the logarithm of the number of ways to label N points.

        Parameters
        ----------
        points : int
            N.

        Returns
        -------
        float
        """
        return self.log_patterns(math.log(check_count("the number of points", points)))

    @property
    def vc(self) -> int:
        """The VC dimension where it is known, and otherwise the largest N with N·ln 2 ≤ Λ(N)."""
        if self.known_vc is not None:
            return self.known_vc
        beyond = least_whole(lambda points: self.log_growth(points) < points * LN2 * (1 - 1e-12), 1, 2**200)
        if beyond is None:
            raise InputError(f"the VC dimension of {self.name} may be infinite")
        return beyond - 1


def as_capacity(vc: "int | Capacity") -> Capacity:
    """A guarantee's first argument as a `Capacity`."""
    if isinstance(vc, Capacity):
        return vc
    size = check_count("the VC dimension", vc, most=_MOST)
    return _with_vc(f"a class of VC dimension {size:,}", size)


def thresholds(both_directions: bool = False) -> Capacity:
    """1[x ≥ t] on a line.

    Parameters
    ----------
    both_directions : bool, default False
        Count their opposites too.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.thresholds().vc, capacity.thresholds(both_directions=True).vc
    (1, 2)
    """
    return _with_vc("thresholds in both directions", 2) if both_directions else _with_vc("thresholds", 1)


def intervals() -> Capacity:
    """1[a ≤ x ≤ b] on a line.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.intervals().vc
    2
    """
    return _with_vc("intervals", 2)


def boxes(dimension: int) -> Capacity:
    """Axis-aligned boxes, positive inside.

    Parameters
    ----------
    dimension : int
        The number of columns.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.boxes(3).vc
    6
    """
    return _with_vc(f"boxes in {_columns(dimension)}", 2 * int(dimension))


def halfspaces(dimension: int, classes: int = 2) -> Capacity:
    """Linear models with an intercept. With more than two classes, the highest of their scores wins.

    Parameters
    ----------
    dimension : int
        The number of columns.
    classes : int, default 2
        The number of classes.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.halfspaces(30).vc
    31
    """
    name = f"halfspaces in {_columns(dimension)}"
    if _check_classes(classes) == 2:
        return _with_vc(name, int(dimension) + 1)
    return _counted(f"{name}, {classes} classes", lambda log_n: _linear(dimension + 1, classes, log_n))


def finite(size: int) -> Capacity:
    """Any list of models that was fixed in advance.

    Parameters
    ----------
    size : int
        The number of models.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.finite(1024).vc
    10
    """
    log_size = math.log(check_count("the size of the class", size))
    return _counted("a finite class", lambda log_n: log_size)


def stumps(dimension: int) -> Capacity:
    """A threshold on one of d columns, in either direction: 2 + 2d(N − 1) patterns at most.

    Parameters
    ----------
    dimension : int
        The number of columns.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.stumps(30).vc
    8
    """
    return _counted(
        f"stumps on {_columns(dimension)}",
        lambda log_n: LN2 + log_n + math.log(dimension - (dimension - 1) * exp(-log_n)),
    )


def trees(dimension: int, depth: int, classes: int = 2, missing: bool = False) -> Capacity:
    """Decision trees of at most a given depth.

    Parameters
    ----------
    dimension : int
        The number of columns.
    depth : int
        The most splits on the way to a leaf.
    classes : int, default 2
        The number of classes.
    missing : bool, default False
        Whether each split also picks a side for missing values.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.trees(30, depth=3).vc
    87
    """
    leaves = 2 ** check_count("the depth", depth, most=_MOST_DEPTH)
    labels = leaves * math.log(_check_classes(classes))
    return _counted(
        f"trees of depth {depth} on {_columns(dimension)}",
        lambda log_n: (leaves - 1) * _split(dimension, missing, log_n) + labels,
    )


def ensembles(dimension: int, depth: int, count: int, classes: int = 2, missing: bool = False) -> Capacity:
    """Sums of trees with real scores in their leaves, as in boosting and random forests.

    Once the splits are fixed, such a model is linear in the indicators of its leaves.

    Parameters
    ----------
    dimension : int
        The number of columns.
    depth : int
        The most splits on the way to a leaf.
    count : int
        The number of trees.
    classes : int, default 2
        The number of classes.
    missing : bool, default False
        Whether each split also picks a side for missing values.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.ensembles(30, depth=3, count=100).name
    'sums of 100 trees of depth 3 on 30 columns'
    """
    leaves = 2 ** check_count("the depth", depth, most=_MOST_DEPTH)
    count, classes = check_count("the number of trees", count, most=_MOST), _check_classes(classes)
    return _counted(
        f"sums of {count:,} trees of depth {depth} on {_columns(dimension)}",
        lambda log_n: (
            count * (leaves - 1) * _split(dimension, missing, log_n) + _linear(count * leaves, classes, log_n)
        ),
    )


def votes(member: "int | Capacity", count: int, weighted: bool = False) -> Capacity:
    """Votes of binary models from one class.

    Parameters
    ----------
    member : int or Capacity
        The VC dimension or the capacity of the voters' class.
    count : int
        The number of voters.
    weighted : bool, default False
        Whether they may have any weights, rather than equal ones.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> from withstand.bounds import capacity
    >>> capacity.votes(capacity.stumps(30), 5).name
    'equal votes of 5 stumps on 30 columns'
    """
    base, count = as_capacity(member), check_count("the number of voters", count, most=_MOST)
    return _counted(
        f"{'weighted' if weighted else 'equal'} votes of {count:,} {base.name}",
        lambda log_n: count * base.log_patterns(log_n) + (_sauer(count + 1, log_n) if weighted else 0.0),
        base.penalty,
    )


def of(model: Any, X: Any = None) -> Capacity:
    """The class that a fitted linear model, tree or tree ensemble belongs to, looking through its scalers.

    Parameters
    ----------
    model : estimator, Pipeline or booster
        A fitted classifier of numeric columns.
    X : array or DataFrame, optional
        The training rows. Give them if they have missing values, or if the model does not tell its columns.

    Returns
    -------
    Capacity
        Trees are counted by the size that they reached. The data chose that size, so they have a `penalty`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from withstand.bounds import capacity
    >>> capacity.of(LogisticRegression().fit([[0, 0], [1, 1]], [0, 1])).name
    'halfspaces in 2 columns'
    """
    # These load numba and the importers, which a sample-size plan has no use for.
    from withstand.models.cores.linear import Halfspaces
    from withstand.models.cores.trees import Forest
    from withstand.models.importing import as_model
    from withstand.perturbations.base import bind
    from withstand.perturbations.box import Box

    if X is None and not hasattr(model, "n_features_in_"):
        raise InputError("the model is not fitted, or does not tell its columns: give some rows X")
    measure, rows = bind(Box(0.0), np.zeros((1, model.n_features_in_)) if X is None else X)
    view = as_model(model, measure, rows)
    if not isinstance(view, Forest | Halfspaces):
        raise InputError(f"the capacity of {view.name} is unknown: {view.reason or 'it shows no geometry'}")
    if view.tables or measure.schema.categories:
        raise InputError("capacity is counted for numeric columns only: encode categories in advance")
    assert view.classes is not None
    dimension, classes = view.schema.width, max(len(view.classes), 2)
    if isinstance(view, Halfspaces):  # an imputed column adds a weight on being missing
        return halfspaces(dimension * (2 if np.isnan(rows).any() else 1), classes)
    nodes = view.ensemble.trees
    return _grown(dimension, max(len(nodes.roots), 1), int(np.count_nonzero(nodes.feature >= 0)), classes)


def _grown(dimension: int, count: int, splits: int, classes: int) -> Capacity:
    """All lists of `count` trees with so many splits. Their shapes are counted by a Fuss–Catalan number."""
    leaves, nodes = count + splits, count + 2 * splits
    shapes = math.log(count) + math.lgamma(nodes) - math.lgamma(splits + 1) - math.lgamma(leaves + 1)

    def log_count(log_n: float) -> float:
        labels = leaves * math.log(classes) if count == 1 else _linear(leaves, classes, log_n)
        return shapes + splits * _split(dimension, True, log_n) + labels

    models = "trees" if count == 1 else f"sums of {count:,} trees"
    name = f"{models} with {leaves:,} leaves on {_columns(dimension)}"
    return _counted(name, log_count, math.log(count * (count + 1) * leaves * (leaves + 1)))


def _with_vc(name: str, vc: int) -> Capacity:
    return Capacity(name, lambda log_n: _sauer(vc, log_n), vc)


def _counted(name: str, log_count: Callable[[float], float], penalty: float = 0.0) -> Capacity:
    """N labelled points can be right or wrong in at most 2^N ways, however many classes there are."""
    return Capacity(name, lambda log_n: min(log_count(log_n), exp(log_n) * LN2), penalty=penalty)


def _sauer(vc: int, log_n: float) -> float:
    """ln (eN/v)^v, or ln 2^N up to N = v."""
    return vc * (1 + log_n - math.log(vc)) if log_n > math.log(vc) + 1e-14 else math.exp(log_n) * LN2


def _linear(weights: int, classes: int, log_n: float) -> float:
    """The winner follows from comparing each pair of scores, and a comparison is linear in the weights."""
    return _sauer((classes - 1) * weights, log_n + math.log(math.comb(classes, 2)))


def _split(dimension: int, missing: bool, log_n: float) -> float:
    """A split picks a column and one of N cuts, up to swapping its two sides."""
    return math.log(dimension) + log_n + (LN2 if missing else 0.0)


def _columns(dimension: Any) -> str:
    count = check_count("the dimension", dimension, most=MAX_VALUES)
    return f"{count:,} column{'' if count == 1 else 's'}"


def _check_classes(classes: int) -> int:
    return check_count("the number of classes", classes, least=2, most=MAX_CLASSES)
