"""An event's margins on some rows, as weights on a network's scores."""

import numpy as np

from withstand.arrays import Floats, Ints, Labels
from withstand.engine.methods import Case
from withstand.models.cores.layered import Layered


class RowMargins:
    """A row is safe where each weighted sum plus its offset is positive: the `errors` are taken off already."""

    def __init__(self, case: Case, layers: Layered, targets: Labels) -> None:
        self._plus, self._minus, offsets, errors = case.margins(targets)
        self.errors = errors + layers.error
        self.offsets = offsets - self.errors[:, None]
        self.are_hopeless = np.asarray(np.any((self._plus < 0) | (self._minus < 0), axis=1))
        self._classes = np.eye(len(layers.core.base))

    def on_scores(self, rows: Ints, which: Ints) -> Floats:
        return np.asarray(self._classes[self._plus[rows, which]] - self._classes[self._minus[rows, which]])

    def on_least(self, rows: Ints, scores: Floats) -> Floats:
        """The weights of the margin that is least at some scores."""
        return self.on_scores(rows, self.at(rows, scores).argmin(axis=1))

    @np.errstate(invalid="ignore")
    def at(self, rows: Ints, scores: Floats) -> Floats:
        plus, minus = (np.take_along_axis(scores, each[rows], axis=1) for each in (self._plus, self._minus))
        return np.asarray(plus - minus + self.offsets[rows])
