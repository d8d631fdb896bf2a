"""Operations in which the classes compete: shares, the softmax, and a vote."""

from dataclasses import dataclass

import numpy as np

from withstand.arrays import Floats
from withstand.models.graph.operation import CURVATURE, Hints, Operation, Span


def _of_others(values: Floats, ufunc: np.ufunc, neutral: float) -> Floats:
    """For each class, the sum or the maximum over the other classes. Taking its own from the total would cancel."""
    start = np.full((len(values), 1), neutral)
    before = ufunc.accumulate(np.hstack([start, values[:, :-1]]), axis=1)
    after = ufunc.accumulate(np.hstack([start, values[:, :0:-1]]), axis=1)
    return np.asarray(ufunc(before, after[:, ::-1]))


class Shares(Operation):
    """Values of at least 0, each divided by their sum. If all may be 0, any share is possible."""

    def bounds(self, given: Span, epsilon: float) -> Span:
        low, high = np.maximum(given, 0.0)
        lower = np.fmax(low / (low + _of_others(high, np.add, 0.0)), 0.0)
        upper = np.fmin(high / (high + _of_others(low, np.add, 0.0)), 1.0)
        lower, upper = Span(lower, upper).widened(epsilon * (low.shape[1] + 16))
        return Span(np.maximum(lower, 0.0), upper)

    def trace(self, given: Span, made: Span, hints: Hints, beside: Floats) -> Hints:
        """A class's gain is the others' loss."""
        pull = hints.pull - hints.pull.mean(axis=1, keepdims=True)
        stake = hints.stake.mean(axis=1, keepdims=True) + CURVATURE * np.abs(pull)
        parts = given.width / np.maximum(given.width.max(axis=1, keepdims=True), 1e-300)
        return Hints(pull * parts, stake * parts)


class Softmax(Shares):
    def bounds(self, given: Span, epsilon: float) -> Span:
        """An exponential that underflows is taken to be anything up to 1e-300."""
        lower, upper = np.exp(given - given.upper.max(axis=1, keepdims=True))
        return super().bounds(Span(lower * (lower > 1e-300), np.maximum(upper, 1e-300)), 4 * epsilon)


@dataclass(eq=False)
class Winner(Shares):
    """1 for the class with the highest score, and 0 for the rest. Within `error` of a tie, either may win."""

    error: float

    def bounds(self, given: Span, epsilon: float) -> Span:
        low, high = given.widened(self.error)
        wins, may_win = (
            low > _of_others(high, np.maximum, -np.inf),
            high >= _of_others(low, np.maximum, -np.inf),
        )
        return Span(wins.astype(np.float64), may_win.astype(np.float64))


class NoShares(Operation):
    """Scores as they are, unless they could pass for probabilities, which temperature scaling takes logarithms of."""

    def bounds(self, given: Span, epsilon: float) -> Span:
        lower, upper = given
        may_pass = np.all((upper >= 0) & (lower <= 1), axis=1)
        may_pass &= (np.maximum(lower, 0).sum(axis=1) < 1.001) & (np.minimum(upper, 1).sum(axis=1) > 0.999)
        return given.widened(np.where(may_pass[:, None], np.inf, 0.0))
