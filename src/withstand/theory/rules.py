"""Thresholds, intervals and stumps: rules that are positive on an interval of one column."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.errors import InputError, check_count
from withstand.losses import Threshold, WorstCase
from withstand.theory.base import Fit, HypothesisClass, LearningTask
from withstand.theory.hypotheses import Interval
from withstand.theory.interval_search import BranchAndBound, Sweep, centred
from withstand.theory.spreads import Spread, spreads

MAX_ROWS = 200_000
MAX_ROWS_TWO_SIDED = 5_000

Choices = tuple[Floats, Floats]  # the sorted candidates for each end


class Direction(NamedTuple):
    """One column and direction to search."""

    column: int
    spread: Spread
    choices: Choices
    sweep: Sweep | None


class Rules(HypothesisClass):
    """A class whose members are each an `Interval`."""

    labels: tuple[Any, Any] | None
    _two_sided = False

    @abstractmethod
    def _columns(self, task: LearningTask) -> list[int]: ...

    @abstractmethod
    def _choices(self, cuts: Floats) -> list[Choices]: ...

    def _minimise(self, task: LearningTask) -> Fit:
        labels, positive = task.binary(self.labels)
        _, ends, direction = _best(self._directions(task, positive), positive, np.ones(len(positive)))
        lower, upper = centred(direction.spread, ends, direction.choices)
        model = Interval(float(lower), float(upper), direction.column, labels)
        return Fit(model, direction.spread.losses(np.array([lower]), np.array([upper])))

    def _suprema(self, task: LearningTask, signs: Floats) -> Floats:
        positive = task.binary(self.labels)[1]
        directions = self._directions(task, positive)
        if any(direction.spread.curved for direction in directions):
            raise InputError(
                f"the Rademacher complexity of {task.loss!r} is computed for a FiniteClass only: "
                "it is at most 2L times that of Average()"
            )
        return np.array([-_best(directions, positive, -weights)[0] for weights in signs])

    def _directions(self, task: LearningTask, positive: Bools) -> list[Direction]:
        columns = self._columns(task)
        most = MAX_ROWS_TWO_SIDED if self._two_sided else MAX_ROWS
        check_count(f"the number of rows for exact {type(self).__name__}", len(positive), most=most)
        along = spreads(task, positive, columns, self._two_sided)
        sweeps = isinstance(task.loss, Threshold | WorstCase) and not self._two_sided
        return [
            Direction(column, spread, choices, Sweep(spread, *choices) if sweeps else None)
            for column, spread in zip(columns, along, strict=True)
            for choices in self._choices(spread.cuts(self._two_sided))
        ]


@dataclass(frozen=True)
class Thresholds(Rules):
    """The class of rules that are positive above a threshold on one column. Each is an `Interval`.

    Parameters
    ----------
    column : column name or position, default 0
        The column.
    both_directions : bool, default False
        Also take the rules that are positive below it.
    labels : (negative, positive), optional
        By default the two labels of the rows in sorted order, or (−1, 1) if the rows have only one.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> round(theory.rerm(theory.Thresholds(), X, y, ws.Box(0.5)).model.lower, 6)
    2.0
    """

    column: Any = 0
    both_directions: bool = False
    labels: tuple[Any, Any] | None = None

    def _columns(self, task: LearningTask) -> list[int]:
        return [_position(task, self.column)]

    def _choices(self, cuts: Floats) -> list[Choices]:
        above, below = _half_lines(cuts)
        return [above, below] if self.both_directions else [above]


@dataclass(frozen=True)
class Intervals(Rules):
    """The class of rules that are positive on an `Interval` of one column, which may be empty or endless.

    Parameters
    ----------
    column : column name or position, default 0
        The column.
    labels : (negative, positive), optional
        By default the two labels of the rows in sorted order, or (−1, 1) if the rows have only one.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> model = theory.rerm(theory.Intervals(), [[0.0], [2.0], [4.0]], [-1, 1, -1], ws.Box(0.5)).model
    >>> round(model.lower, 6), round(model.upper, 6)
    (1.0, 3.0)
    """

    column: Any = 0
    labels: tuple[Any, Any] | None = None
    _two_sided = True

    def _columns(self, task: LearningTask) -> list[int]:
        return [_position(task, self.column)]

    def _choices(self, cuts: Floats) -> list[Choices]:
        return [(cuts, cuts)]


@dataclass(frozen=True)
class Stumps(Rules):
    """The class of thresholds on any one column, in either direction. Each is an `Interval`.

    Parameters
    ----------
    labels : (negative, positive), optional
        By default the two labels of the rows in sorted order, or (−1, 1) if the rows have only one.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> theory.rerm(theory.Stumps(), [[0.0, 0.0], [0.1, 5.0]], ["no", "yes"], ws.Box(1.0)).model.column
    1
    """

    labels: tuple[Any, Any] | None = None

    def _columns(self, task: LearningTask) -> list[int]:
        return list(range(task.rows.shape[1]))

    def _choices(self, cuts: Floats) -> list[Choices]:
        return _half_lines(cuts)


def _half_lines(cuts: Floats) -> list[Choices]:
    return [(cuts, np.array([np.inf])), (np.array([-np.inf]), cuts)]


def _position(task: LearningTask, column: Any) -> int:
    width = task.rows.shape[1]
    if isinstance(column, int | np.integer):
        return check_count("the column's position", column, least=0, most=width - 1)
    return task.measure.schema.position(column)


def _best(directions: list[Direction], positive: Bools, weights: Floats) -> tuple[float, Floats, Direction]:
    """The least weighted loss over all directions. Each search has the best so far to prune with."""
    best, found = np.inf, []
    for direction in directions:
        if direction.sweep is None:
            search = BranchAndBound(direction.spread, weights, positive == (weights > 0), best)
            ends, total = search.run(*direction.choices), search.best
        else:
            total, ends = direction.sweep.run(weights)
        if ends is not None and total < best:
            best = total
            found.append((total, ends, direction))
    return found[-1]
