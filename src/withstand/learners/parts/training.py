"""The training rows with their sets, in the two forms that learners use: points and boxes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.learners.parts.encoding import Encoding
from withstand.losses import Loss, WorstCase
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure
from withstand.perturbations.finite import Family
from withstand.perturbations.independent import Independent
from withstand.randomness import Stream, content_keys, subkeys

Progress = Callable[[float], None]

_CHUNK = 2**21  # values made at a time


@dataclass(eq=False)
class TrainingSet:
    """Distinct rows in a random order that depends on their values and the seed alone.

    So the order of the user's rows does not matter, and a weight of 2 is the same as a repeated row.
    """

    measure: Measure
    loss: Loss
    encoding: Encoding
    rows: Floats
    labels: Ints
    weights: Floats  # with a mean of at least 1
    keys: Keys
    classes: int
    seed: int

    @classmethod
    def of(cls, measure: Measure, loss: Loss, rows: Floats, labels: Ints, weights: Floats, seed: int) -> Self:
        kept = np.flatnonzero(weights > 0)
        keys = subkeys(content_keys(seed, rows, Stream.TRAINING), labels)[kept]
        keys, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        merged = np.bincount(copies, weights[kept] / min(weights[kept].mean(), 1.0))
        distinct = rows[kept[firsts]]
        encoding = Encoding.of(measure.schema, distinct, merged)
        classes = int(labels.max()) + 1
        return cls(measure, loss, encoding, distinct, labels[kept[firsts]], merged, keys, classes, seed)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        """The number of inputs."""
        return len(self.encoding.columns)

    @property
    def class_shares(self) -> Floats:
        return np.bincount(self.labels, self.weights, self.classes) / self.weights.sum()

    @property
    def is_still(self) -> bool:
        """Whether no value can move."""
        return isinstance(self.measure, Independent) and not self.measure.moving.any()

    @property
    def by_hull(self) -> bool:
        """Whether the loss is the worst case over sets whose shape is known."""
        return isinstance(self.loss, WorstCase) and isinstance(self.measure, Independent | NormBall)

    def chances(self, wanted: int) -> Floats:
        """The chance of each of a row's points: `wanted` draws, or the maps of a family if that is better."""
        if isinstance(self.measure, Family):
            maps = len(self.measure.functions)
            if isinstance(self.loss, WorstCase):
                return np.full(maps, 1 / maps)
            if maps <= wanted:
                return self.measure.weights
        count = 1 if self.is_still else wanted
        return np.full(count, 1 / count)

    def points(self, part: slice, count: int) -> Floats:
        """The inputs at the `count` points that `chances` describes, with shape (rows, count, inputs)."""
        measure, rows = self.measure, self.rows[part]
        if isinstance(measure, Family) and (
            count == len(measure.functions) or isinstance(self.loss, WorstCase)
        ):
            return self.encoding.expand(np.stack([measure.apply(index, rows) for index in range(count)], 1))
        return self.encoding.expand(measure.draw(rows, self.keys[part], 0, count))

    def boxes(self, part: slice) -> tuple[Floats, Floats]:
        """The least and the greatest value of each input, over each row's set."""
        rows = self.rows[part]
        hull = self.measure.hull(rows)
        assert hull is not None
        lower, upper = map(self.encoding.expand, hull)
        if isinstance(self.measure, Independent):
            for column in self.encoding.categories:
                for code in {origin for origin, _ in self.measure.swaps(column)}:
                    own = np.flatnonzero(self.encoding.columns == column)
                    cells = np.ix_(rows[:, column] == code, own)
                    reached = np.isin(self.encoding.levels[own], self.measure.members(column, code))
                    lower[cells], upper[cells] = 0.0, reached
        return lower, upper

    def parts(self, points: int) -> Iterator[slice]:
        """Runs of rows that are small enough to hold with so many points each."""
        step = max(_CHUNK // (points * max(self.width, self.rows.shape[1])), 1)
        return (slice(start, min(start + step, len(self))) for start in range(0, len(self), step))
