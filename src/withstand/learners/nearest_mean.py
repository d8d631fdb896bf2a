"""The nearest class mean, and a search for the few rows whose means classify all the others best.

A fit takes microseconds and is a few lines of array arithmetic, so hundreds of blocks are judged at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.losses import WorstCase
from withstand.models.geometry import Linear
from withstand.perturbations.ball import NormBall, vector_norms
from withstand.perturbations.base import Perturbation

_STARTS = 4
_PATIENCE = 3  # added rows that do not lower the bound
_PASSES = 3  # over a block, each trying to replace every row
_MOST_ROWS = 48
_JURY = 30_000  # rows on which errors are counted, at most
_WORK = 4e8  # multiplications for one move, roughly
_TRIES = (16, 400)  # the fewest and the most blocks in one move


class NearestMean(RobustClassifier):
    """Gives the class whose mean is nearest, with each column measured in its own radius.

    Under a box, each mean first moves towards the others by up to that radius. With two classes the boundary is
    then the plane that leaves most room to both means' boxes, and a column in which they overlap has no weight.
    """

    core_: Linear

    loss, gamma, cover, class_weight, random_state, n_jobs = WorstCase(), 0.0, False, None, 0, 1

    def __init__(self, perturbation: Perturbation | None = None) -> None:
        self.perturbation = perturbation

    def _fit_core(self, data: TrainingSet, threads: Threads, progress: Progress) -> Linear:
        boxes = _Boxes.of(data)
        shares = (data.labels == np.arange(data.classes)[:, None]) * data.weights
        weights, bias = boxes.planes(np.arange(len(data))[None], shares[None])
        data.encoding.fill = boxes.fill
        return Linear(weights[0], bias[0])


class _Boxes(NamedTuple):
    """The least box around each row's set. A missing number counts as its column's mean."""

    centres: Floats
    radii: Floats
    fill: Floats
    dual: float  # the exponent of the sets' dual norm, which is 1 for boxes

    @classmethod
    def of(cls, data: TrainingSet) -> Self:
        lower, upper = data.boxes(slice(None))
        centres, present = (lower + upper) / 2, ~np.isnan(lower)
        fill = np.nansum(centres, axis=0) / np.maximum(present.sum(axis=0), 1)
        dual = data.measure.dual if isinstance(data.measure, NormBall) else 1.0
        return cls(np.where(present, centres, fill), np.where(present, (upper - lower) / 2, 0.0), fill, dual)

    def planes(self, blocks: Ints, shares: Floats) -> tuple[Floats, Floats]:
        """The weights and biases of each block's model. `shares` weighs its rows within each class."""
        totals = shares.sum(axis=2, keepdims=True)
        present = totals > 0
        means = shares / np.where(present, totals, 1) @ self.centres[blocks]
        middle = means.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True)
        radii, offsets = self.radii[blocks].max(axis=1, keepdims=True), (means - middle) * present
        if self.dual == 1:
            offsets -= np.clip(offsets, -radii, radii)
        units = _units(radii, np.abs(means).max(axis=1, keepdims=True))
        weights = offsets / units / units
        return weights, np.where(present[..., 0], -np.sum(weights * (middle + offsets / 2), axis=2), -1e30)


def _units(radii: Floats, sizes: Floats) -> Floats:
    """A column's radius. An exact column gets the share of its size that the others' radii are of theirs."""
    moving = radii > 0
    if moving.all():
        return radii
    shares = np.divide(radii, np.maximum(sizes, radii), out=np.zeros(radii.shape), where=moving)
    count = moving.sum(axis=2, keepdims=True)
    typical = np.where(count > 0, shares.sum(axis=2, keepdims=True) / np.maximum(count, 1), 1.0)
    return np.where(moving, radii, np.where(sizes > 0, typical * sizes, 1.0))


def promising_blocks(
    data: TrainingSet, growth: float, bound: Callable[[int, int], float], rng: np.random.Generator
) -> list[Ints]:
    """A few sets of rows whose `NearestMean` has a small `bound`, which is a function of size and errors.

    A row counts as right if the model is right on its set times `growth`. The count is close but not certain, so
    the caller certifies what it keeps.
    """
    if np.count_nonzero(data.class_shares) < 2:
        return []
    search = _Search(_Boxes.of(data), data.labels, data.classes, growth, rng)
    found = (search.grown(pair, bound) for pair in search.best_pairs())
    return [np.sort(block) for block in found if len(np.unique(data.labels[block])) > 1]


@dataclass(eq=False)
class _Search:
    """Starts from good pairs, and in turn replaces rows and adds one."""

    boxes: _Boxes
    labels: Ints
    classes: int
    growth: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        count, width = self.boxes.centres.shape
        self.rows_of = [np.flatnonzero(self.labels == code) for code in range(self.classes)]
        self.origin, self.radii = self.boxes.centres.mean(axis=0), self.boxes.radii.max(axis=0)
        jury = self.rng.permutation(count)[:_JURY]
        self.stands_for = count / len(jury)
        self.jury = [self._terms(jury[self.labels[jury] == code]) for code in range(self.classes)]
        self.tries = int(np.clip(_WORK / (len(jury) * (width + 16) * (self.classes - 1)), *_TRIES))

    def best_pairs(self) -> Ints:
        """Of a row from each of the two commonest classes."""
        commonest = sorted(self.rows_of, key=len)[-2:]
        pairs = np.stack([self.rng.choice(rows, (4, self.tries)) for rows in commonest], axis=2)
        errors = np.concatenate([self.errors(some) for some in pairs])
        return np.asarray(pairs.reshape(-1, 2)[np.argsort(errors, kind="stable")[:_STARTS]])

    def grown(self, block: Ints, bound: Callable[[int, int], float]) -> Ints:
        """The block with the least bound on the way from this one."""
        errors, best, least = int(self.errors(block[None])[0]), block, np.inf
        while True:
            block, errors = self._polished(block, errors)
            if (value := bound(len(block), errors)) < least:
                best, least = block, value
            if not errors or len(block) >= min(len(best) + _PATIENCE, _MOST_ROWS, len(self.labels)):
                return best
            block, errors = self._with_best_of(block, np.arange(len(self.labels)))

    def errors(self, blocks: Ints) -> Ints:
        """On how many rows each block's model is not right throughout the set."""
        shares = self.labels[blocks][:, None] == np.arange(self.classes)[:, None]
        weights, bias = self.boxes.planes(blocks, shares.astype(np.float64))
        bias, errors = bias + weights @ self.origin, np.zeros(len(blocks))
        present = np.flatnonzero(shares.any(axis=(0, 2)))
        for own, terms in enumerate(self.jury):
            wrong = np.full((len(blocks), len(terms)), own not in present)
            for rival in present[present != own] if own in present else ():
                wrong |= self._loses(
                    terms, weights[:, own] - weights[:, rival], bias[:, own] - bias[:, rival]
                )
            errors += np.count_nonzero(wrong, axis=1)
        return np.asarray(np.ceil(errors * self.stands_for), dtype=np.int64)

    def _terms(self, rows: Ints) -> Floats:
        """Each row's centre and, if the rows' boxes differ, its radii too."""
        centres, radii = self.boxes.centres[rows] - self.origin, self.boxes.radii[rows]
        alike = self.boxes.dual != 1 or np.allclose(radii, self.radii, atol=0)
        return centres if alike else np.hstack([centres, radii])

    def _loses(self, terms: Floats, weights: Floats, bias: Floats) -> Bools:
        sizes = self.growth * np.abs(weights)
        if terms.shape[1] > weights.shape[1]:
            return np.asarray(np.hstack([weights, -sizes]) @ terms.T <= -bias[:, None])
        reach = vector_norms(sizes * self.radii, self.boxes.dual)
        return np.asarray(weights @ terms.T <= (reach - bias)[:, None])

    def _polished(self, block: Ints, errors: int) -> tuple[Ints, int]:
        for _ in range(_PASSES):
            before = errors
            for row in block:
                other, count = self._with_best_of(block[block != row], self.rows_of[self.labels[row]])
                if count <= errors:
                    block, errors = other, count
            if errors in (0, before):
                break
        return block, errors

    def _with_best_of(self, block: Ints, rows: Ints) -> tuple[Ints, int]:
        """The block with the best of some of these rows added."""
        rows = rows[~np.isin(rows, block)]
        rows = self.rng.choice(rows, min(self.tries, len(rows)), replace=False)
        blocks = np.column_stack([np.tile(block, (len(rows), 1)), rows])
        errors = self.errors(blocks)
        return blocks[errors.argmin()], int(errors.min())
