"""The training rows with their sets, in the two forms that learners use: points and boxes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.errors import InputError, check_count
from withstand.learners.parts.encoding import Encoding
from withstand.learners.parts.surrogate import draws_multiple
from withstand.losses import Loss, WorstCase
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.dropouts import Dropouts
from withstand.perturbations.finite import Family
from withstand.perturbations.independent import Independent
from withstand.randomness import Stream, content_keys, subkeys

Progress = Callable[[float], None]

MAX_TRAINING_VALUES = 2_000_000_000  # rows × points × (inputs + classes), where the user sets the points
_CHUNK = 2**21  # values made at a time


def sums_by(groups: Ints, values: Floats, count: int = 0) -> Floats:
    """The sum of the values in each group, for at least `count` groups."""
    return np.asarray(np.bincount(groups, values, count), dtype=np.float64)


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
    effort: float = 1.0  # the share of the usual draws and rounds that a fit takes

    @classmethod
    def of(cls, measure: Measure, loss: Loss, rows: Floats, labels: Ints, weights: Floats, seed: int) -> Self:
        if isinstance(loss, WorstCase) and isinstance(measure, Dropouts):  # its draws must show every pattern
            measure = measure.evened()
        kept = np.flatnonzero(weights > 0)
        keys = subkeys(content_keys(seed, rows, Stream.TRAINING), labels)[kept]
        keys, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        merged = sums_by(copies, weights[kept] / min(weights[kept].mean(), 1.0))
        distinct = rows[kept[firsts]]
        encoding = Encoding.of(measure.schema, distinct, merged)
        classes = int(labels.max()) + 1
        return cls(measure, loss, encoding, distinct, labels[kept[firsts]], merged, keys, classes, seed)

    def subset(self, kept: Bools | Ints) -> Self:
        """Some of the rows, with the same inputs. What stands in for a missing number is left to their own fit."""
        some: dict[str, Any] = {
            name: getattr(self, name)[kept] for name in ("rows", "labels", "weights", "keys")
        }
        return replace(self, encoding=replace(self.encoding, fill=None), **some)

    def folds(self, count: int) -> Ints:
        """Each row's fold, with every class spread evenly. The only row of a class gets −1, and is never held out."""
        order = np.argsort(self.labels, kind="stable")
        folds = np.empty(len(self), dtype=np.int64)
        folds[order] = np.arange(len(self)) % count
        return np.where(np.bincount(self.labels)[self.labels] > 1, folds, -1)

    def for_threshold(self, threshold: float) -> Self:
        """The rows weighted so that the best decision is for the second class where its chance is above this."""
        if threshold == 0.5:
            return self
        weights = self.weights * np.array([threshold, 1 - threshold])[self.labels]
        return replace(self, weights=weights * (self.weights.sum() / weights.sum()))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        """The number of inputs."""
        return len(self.encoding.columns)

    @property
    def class_shares(self) -> Floats:
        return sums_by(self.labels, self.weights, self.classes) / self.weights.sum()

    @property
    def nothing_moves(self) -> bool:
        """Whether no value can move."""
        return isinstance(self.measure, Independent) and not self.measure.moving.any()

    @property
    def by_hull(self) -> bool:
        """Whether the loss is the worst case over sets whose shape is known."""
        return (
            isinstance(self.loss, WorstCase) and isinstance(self.measure, Region) and not self.nothing_moves
        )

    def chances(self, draws: int | None, room: int, most: int) -> Floats:
        """The chance of each of a row's points: its draws, or the maps of a family where that is better.

        Unless the user has set `draws`, a row gets its part of `room` points, but at least 8, and at most
        `most`, or a multiple of that for a loss that turns on very small masses.
        """
        count = min(max(room // len(self), 8), most * draws_multiple(self.loss))
        limit = MAX_TRAINING_VALUES // (len(self) * (self.width + self.classes))
        if draws is not None:
            count = check_count("draws", draws, most=limit)
        count = max(round(count * self.effort), min(count, 8))
        if isinstance(self.measure, Family):
            maps = len(self.measure.functions)
            if isinstance(self.loss, WorstCase):
                count = check_count("the number of maps", maps, most=limit)
            elif maps <= count:
                return self.measure.weights
        return np.ones(1) if self.nothing_moves else np.full(count, 1 / count)

    def inputs(self, part: slice | Ints) -> Floats:
        """The inputs of rows as they are."""
        return self.encoding.expand(self.rows[part])

    def points(self, part: slice, count: int) -> Floats:
        """The inputs at the `count` points that `chances` describes, with shape (rows, count, inputs)."""
        measure, rows = self.measure, self.rows[part]
        if isinstance(measure, Family) and count == len(measure.functions):
            return self.encoding.expand(np.stack([measure.apply(index, rows) for index in range(count)], 1))
        return self.encoding.expand(measure.schema.resolved(measure.draw(rows, self.keys[part], 0, count)))

    def boxes(self, part: slice) -> tuple[Floats, Floats]:
        """The least and the greatest value of each input, over each row's set."""
        rows = self.rows[part]
        enclosure, schema = self.measure.enclosure(rows), self.measure.schema
        for column in set(schema.gaps) - set(schema.categories):
            raise InputError(
                f"worst-case training cannot take a swap from a number to a missing value, as in column "
                f"{schema.columns[column]!r}: use another loss"
            )
        assert enclosure is not None
        lower, upper = map(self.encoding.expand, enclosure[:2])
        for column in self.encoding.categories:
            own, swaps = np.flatnonzero(self.encoding.columns == column), enclosure.product.swaps(column)
            moves = enclosure.lower[:, column] < enclosure.upper[:, column]
            for code in {origin for origin, _ in swaps}:
                targets = [target for origin, target in swaps if origin == code]
                members = np.zeros((len(targets) + 1, schema.width))
                members[:, column] = [code, *targets]
                reached = self.encoding.expand(schema.resolved(members))[:, own].max(axis=0)
                cells = np.ix_((rows[:, column] == code) & moves, own)
                lower[cells], upper[cells] = 0.0, reached
        return lower, upper

    def parts(self, points: int) -> Iterator[slice]:
        """Runs of rows that are small enough to hold with so many points each."""
        step = max(_CHUNK // (points * max(self.width, self.rows.shape[1])), 1)
        return (slice(start, min(start + step, len(self))) for start in range(0, len(self), step))
