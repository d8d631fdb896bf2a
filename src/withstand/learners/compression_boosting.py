"""Boost-by-majority over the inflated sample, with each weak model named by a block of original rows.

The inflated sample holds every point of every row's grown set. It is stood in for by a pool of draws, each with
a count of the models that are right on it. Where the models can be verified, a row's whole set is one more
member of the pool, so that boosting goes on to the corners that no draw finds.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.driver import Driver
from withstand.engine.evidence import Batch
from withstand.models.importing import as_model
from withstand.perturbations.base import Measure

_POOL_VALUES = 1_000_000  # in the first pool, and in each addition to it
_DRAWS = (4, 200)  # the fewest and the most for a row, each time
_TRIES = 4  # blocks of one size, before it doubles
_JURY = 500  # members of the pool that choose among them
_WEAK_ERROR = 1 / 3


class Member(NamedTuple):
    """One round's model."""

    block: Ints  # the rows that it was fitted on
    model: Any
    proofs: Bools  # the rows on whose whole set it is proved right


class _Pool(NamedTuple):
    owners: Ints
    points: Floats
    whole: Bools  # stands for its row's whole set
    right: Ints  # how many models are right on it

    def take(self, which: Any) -> "_Pool":
        return _Pool._make(array[which] for array in self)


class Inflated:
    """Labelled rows with their grown sets."""

    def __init__(self, batch: Batch, grown: Measure) -> None:
        self.batch, self.grown, self._drawn = batch, grown, 0

    def driver(self, model: Any) -> Driver:
        return Driver.of(as_model(model, self.grown, self.batch.rows), self.grown)

    def draws(self, rows: Ints) -> _Pool:
        """Fresh draws for some rows."""
        part = self.batch.take(rows)
        count = int(np.clip(_POOL_VALUES // part.rows.size, *_DRAWS))
        points = self.grown.draw(part.rows, part.keys, self._drawn, count).reshape(len(rows) * count, -1)
        self._drawn += count
        nothing = np.zeros(len(points), dtype=np.int64)
        return _Pool(np.repeat(rows, count), points, nothing > 0, nothing)

    def wholes(self) -> _Pool:
        """A member for each row's whole set."""
        nothing = np.zeros(len(self.batch.rows), dtype=np.int64)
        return _Pool(np.arange(len(nothing)), self.batch.rows, nothing == 0, nothing)

    def is_right(self, driver: Driver, pool: _Pool) -> Bools:
        """Where the driver's model is right."""
        right, drawn = np.zeros(len(pool.owners), dtype=bool), ~pool.whole
        right[drawn] = ~driver.case.fails(pool.points[drawn], self.batch.labels[pool.owners[drawn]])
        if driver.proves and pool.whole.any():
            right[pool.whole] = driver.proved(self.batch.take(pool.owners[pool.whole]), 1.0)
        return right

    def right_rows(self, driver: Driver) -> Ints:
        """The rows on whose sets a model is proved right, or failing proofs is right at every draw."""
        everyone = np.arange(len(self.batch.rows))
        pool = self.wholes() if driver.proves else self.draws(everyone)
        return np.setdiff1d(everyone, pool.owners[~self.is_right(driver, pool)])


@dataclass(eq=False)
class Booster:
    """Adds one member a round, for a vote of `rounds` members. `oracle` fits a model to some rows."""

    sample: Inflated
    oracle: Callable[[Ints], Any]
    rounds: int
    verifiable: bool
    rng: np.random.Generator
    largest: int | None = None  # the most rows that a block is worth

    def __post_init__(self) -> None:
        self.count = len(self.sample.batch.rows)
        self.members: list[Member] = []
        self.pool = self.sample.draws(np.arange(self.count))
        if self.verifiable:
            self._extend(self.sample.wholes())

    def step(self) -> bool:
        """Add a member, unless every point's vote is decided or the oracle has no weak model to give."""
        weights = self._weights()
        if weights is None:
            return False
        for block, model, driver in self._candidates(weights):
            right = self.sample.is_right(driver, self.pool)
            if weights @ ~right <= _WEAK_ERROR:
                self.pool.right[:] += right
                proofs = right[self.pool.whole] if self.verifiable else np.zeros(self.count, dtype=bool)
                self.members.append(Member(block, model, proofs))
                return True
        return False

    def outvoted(self) -> Floats:
        """For each row, the share of its draws at which the members have no majority."""
        drawn = self.pool.take(~self.pool.whole)
        losses = np.bincount(drawn.owners, 2 * drawn.right <= len(self.members), self.count)
        return losses / np.bincount(drawn.owners, minlength=self.count)

    def latest_votes(self) -> Iterator[tuple[list[Member], int]]:
        """Votes of three, five or more of the latest members, and how many rows each leaves unsettled.

        Members that cannot be verified are judged by the pool, which counts for all of them together only.
        """
        if not self.verifiable:
            if len(self.members) % 2 and len(self.members) > 1:
                yield list(self.members), int(np.count_nonzero(self.outvoted()))
            return
        proofs = np.zeros(self.count, dtype=np.int32)
        for count, member in enumerate(reversed(self.members), start=1):
            proofs += member.proofs
            if count % 2 and count > 1:
                yield self.members[-count:], int(np.sum(2 * proofs < count))

    def look_closer(self, rows: Ints) -> None:
        """Draw more for rows that the pool took to be safe, and are not."""
        fresh = self.sample.draws(rows)
        for member in self.members:
            fresh.right[:] += self.sample.is_right(self.sample.driver(member.model), fresh)
        self._extend(fresh)

    def _extend(self, more: _Pool) -> None:
        self.pool = _Pool._make(map(np.concatenate, zip(self.pool, more, strict=True)))

    def _weights(self) -> Floats | None:
        """Q times the chance that this round decides a point's vote, if later members are right 2 times in 3."""
        done, pool = len(self.members), self.pool
        needed = self.rounds // 2 - np.arange(done + 1)
        logs = binom.logpmf(needed, self.rounds - done - 1, 1 - _WEAK_ERROR)[pool.right]
        if logs.max() == -np.inf:
            return None
        weights = np.exp(logs - logs.max()) / np.bincount(pool.owners)[pool.owners]
        return np.asarray(weights / weights.sum())

    def _candidates(self, weights: Floats) -> Iterator[tuple[Ints, Any, Driver]]:
        """For sizes that double, the best of a few blocks if it looks good enough. Last, all the rows."""
        totals = np.cumsum(weights)

        def pick(count: int) -> Ints:
            return np.searchsorted(totals, self.rng.uniform(0, totals[-1], count), side="right")

        picks, repeats = np.unique(pick(_JURY), return_counts=True)
        jury, first = self.pool.take(picks), len(self.members[-1].block) // 2 if self.members else 1
        most = min(self.count, self.largest or self.count)
        sizes = itertools.takewhile(lambda size: size < 2 * most, (max(first, 1) << n for n in range(64)))
        for size in sizes:
            tries: list[tuple[Ints, Any, Driver]] = []
            errors: list[float] = []
            while len(tries) < _TRIES and min(errors, default=1) > _WEAK_ERROR / 2:
                tries.append(self._fit(np.unique(self.pool.owners[pick(size)])))
                errors.append(float(repeats @ ~self.sample.is_right(tries[-1][2], jury)) / _JURY)
            if min(errors) <= _WEAK_ERROR:
                yield tries[int(np.argmin(errors))]
        if most == self.count:
            yield self._fit(np.arange(self.count))

    def _fit(self, block: Ints) -> tuple[Ints, Any, Driver]:
        model = self.oracle(block)
        return block, model, self.sample.driver(model)
