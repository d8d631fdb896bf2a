"""Thresholds, intervals and stumps: rules that are positive on an interval of one column."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.errors import InputError, check_count
from withstand.losses import Threshold, WorstCase
from withstand.theory.base import Fit, HypothesisClass, Problem
from withstand.theory.hypotheses import Interval
from withstand.theory.interval_search import Search, Sweep, centred
from withstand.theory.spreads import Spread, spreads

MAX_ROWS = 200_000
MAX_ROWS_TWO_SIDED = 5_000

Choices = tuple[Floats, Floats]  # the sorted candidates for each end


class Option(NamedTuple):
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
    def _columns(self, problem: Problem) -> list[int]: ...

    @abstractmethod
    def _choices(self, cuts: Floats) -> list[Choices]: ...

    def _minimise(self, problem: Problem) -> Fit:
        labels, positive = problem.binary(self.labels)
        _, ends, (column, spread, choices, _) = _best(
            self._options(problem, positive), positive, np.ones(len(positive))
        )
        lower, upper = centred(spread, ends, choices)
        model = Interval(float(lower), float(upper), column, labels)
        return Fit(model, spread.losses(np.array([lower]), np.array([upper])))

    def _suprema(self, problem: Problem, signs: Floats) -> Floats:
        positive = problem.binary(self.labels)[1]
        options = self._options(problem, positive)
        if any(option.spread.curved for option in options):
            raise InputError(
                f"the Rademacher complexity of {problem.loss!r} is computed for a FiniteClass only: "
                "it is at most 2L times that of Average()"
            )
        return np.array([-_best(options, positive, -weights)[0] for weights in signs])

    def _options(self, problem: Problem, positive: Bools) -> list[Option]:
        columns = self._columns(problem)
        most = MAX_ROWS_TWO_SIDED if self._two_sided else MAX_ROWS
        check_count(f"the number of rows for exact {type(self).__name__}", len(positive), most=most)
        along = spreads(problem, positive, columns, self._two_sided)
        sweeps = isinstance(problem.loss, Threshold | WorstCase) and not self._two_sided
        return [
            Option(column, spread, choices, Sweep(spread, *choices) if sweeps else None)
            for column, spread in zip(columns, along, strict=True)
            for choices in self._choices(spread.cuts(self._two_sided))
        ]


@dataclass(frozen=True)
class Thresholds(Rules):
    """Positive above a threshold on one column, or with `both_directions` on either side of it.

    `labels` is (negative, positive). Left out, it is the two labels of the rows in order, or (−1, 1).
    """

    column: Any = 0
    both_directions: bool = False
    labels: tuple[Any, Any] | None = None

    def _columns(self, problem: Problem) -> list[int]:
        return [_position(problem, self.column)]

    def _choices(self, cuts: Floats) -> list[Choices]:
        return _half_lines(cuts)[: 1 + self.both_directions]


@dataclass(frozen=True)
class Intervals(Rules):
    """Positive on an interval of one column, which may be empty or endless. `labels` is as for `Thresholds`."""

    column: Any = 0
    labels: tuple[Any, Any] | None = None
    _two_sided = True

    def _columns(self, problem: Problem) -> list[int]:
        return [_position(problem, self.column)]

    def _choices(self, cuts: Floats) -> list[Choices]:
        return [(cuts, cuts)]


@dataclass(frozen=True)
class Stumps(Rules):
    """A threshold on any one column, in either direction. `labels` is as for `Thresholds`."""

    labels: tuple[Any, Any] | None = None

    def _columns(self, problem: Problem) -> list[int]:
        return list(range(problem.rows.shape[1]))

    def _choices(self, cuts: Floats) -> list[Choices]:
        return _half_lines(cuts)


def _half_lines(cuts: Floats) -> list[Choices]:
    return [(cuts, np.array([np.inf])), (np.array([-np.inf]), cuts)]


def _position(problem: Problem, column: Any) -> int:
    width = problem.rows.shape[1]
    if isinstance(column, int | np.integer):
        return check_count("the column's position", column, least=0, most=width - 1)
    return problem.measure.schema.position(column)


def _best(options: list[Option], positive: Bools, weights: Floats) -> tuple[float, Floats, Option]:
    """The least weighted loss over all options. Each search has the best so far to prune with."""
    best, found = np.inf, []
    for option in options:
        if option.sweep is None:
            search = Search(option.spread, weights, positive == (weights > 0), best)
            ends, total = search.run(*option.choices), search.best
        else:
            total, ends = option.sweep.run(weights)
        if ends is not None and total < best:
            best = total
            found.append((total, ends, option))
    return found[-1]
