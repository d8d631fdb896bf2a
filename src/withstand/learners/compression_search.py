"""The blocks with the least risk bound that a short search finds.

The bound holds for every message at once, so nothing here has to be exact or unbiased. Errors are estimated as
cheaply as will rank the candidates, and the caller certifies the winner afresh.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Ints
from withstand.bounds.exact_tail import message_cost, tail_limit
from withstand.errors import InputError
from withstand.learners.compression_run import Compression
from withstand.learners.nearest_mean import promising_blocks
from withstand.learners.parts.encoding import Encoding
from withstand.learners.parts.training_set import TrainingSet
from withstand.losses import WorstCase
from withstand.perturbations.base import Region

_LOG_DELTA = float(np.log(0.05))  # the level that is aimed at
_ROUNDS = 6  # of boosting that bring no lower bound
_NEAR = 1.2  # how close to the class means' bound a block must be, to be worth changing
_MOVES = (25, 120)  # changes to a block: in a row that fail, and in all


class _Candidate(NamedTuple):
    bound: float
    blocks: list[Ints]


class Search:
    """Tries a constant, class means, the votes that boosting passes through, and changes to one block."""

    def __init__(self, run: Compression) -> None:
        self.run, self.count = run, len(run.codes)
        self.rng = np.random.default_rng(run.seed)
        self.best = _Candidate(np.inf, [])
        self.single = _Candidate(np.inf, [])  # the best lone block of the oracle's

    def blocks(self, progress: Callable[[float], object]) -> list[Ints]:
        commonest = self.run.codes == np.bincount(self.run.codes).argmax()
        self._offer([np.flatnonzero(commonest)[:1]], int(np.sum(~commonest)))
        if self.run.owner.oracle is None:
            self._try_means()
        progress(0.3)
        fewest = int(self.run.likely_errors(self.run.full_fit).sum())
        # A larger block cannot pay off, even with as few errors as the fit to all rows has.
        largest = bisect_left(
            range(1, self.count), self.best.bound, key=lambda size: self._bound([size], fewest)
        )
        if largest > 1 and len(self.run.kept):
            self._try_votes(largest)
            progress(0.6)
            if self.run.owner.oracle is not None or self.single.bound < _NEAR * self.best.bound:
                self._try_changes()
        return self.best.blocks

    def _bound(self, sizes: list[int], errors: int) -> float:
        """The limit, or above 1 where there is none, so that fewer errors still count."""
        limit = tail_limit(errors, self.count - sum(sizes), _LOG_DELTA - message_cost(self.count, sizes))
        return limit if limit < 1 else 1 + errors

    def _offer(self, blocks: list[Ints], errors: int, are_means: bool = False) -> bool:
        """Keep the blocks if they are the best so far, and say whether they are."""
        sizes = [len(block) for block in blocks]
        candidate = _Candidate(self._bound([sum(sizes)] if are_means else sizes, errors), blocks)
        if is_best := candidate.bound < self.best.bound:
            self.best = candidate
        return is_best

    def _try_means(self) -> None:
        run = self.run
        if not isinstance(run.attack, Region):
            return
        rows, ones = run.batch.rows, np.ones(self.count)
        encoding, classes = Encoding.of(run.schema, rows, ones), len(run.classes)
        data = TrainingSet(
            run.attack, WorstCase(), encoding, rows, run.codes, ones, run.batch.keys, classes, run.seed
        )
        growth = 1.0 if classes == 2 else 1 + run.gamma  # only one plane is its own smoothing
        for found in promising_blocks(data, growth, lambda k, errors: self._bound([k], errors), self.rng):
            blocks = [found[run.codes[found] == code] for code in np.unique(run.codes[found])]
            self._offer(blocks, int(run.likely_errors(run.decode(blocks)[0]).sum()), are_means=True)

    def _try_votes(self, largest: int) -> None:
        run, booster = self.run, self.run.booster(largest)
        members, set_aside, improved = booster.members, self.count - len(run.kept), 0
        while len(members) < min(booster.rounds, improved + _ROUNDS) and booster.step():
            latest = run.kept[members[-1].block]
            gains = [self._offer_single(latest, run.likely_errors(members[-1].model))]
            for voters, unsettled in booster.latest_votes():
                gains.append(self._offer([run.kept[each.block] for each in voters], set_aside + unsettled))
            improved = len(members) if any(gains) else improved

    def _offer_single(self, block: Ints, wrong: Bools) -> bool:
        self._offer([block], int(wrong.sum()))
        bound = self._bound([len(block)], int(wrong.sum()))
        if is_best := bound < self.single.bound:
            self.single, self.wrong = _Candidate(bound, [block]), wrong
        return is_best

    def _try_changes(self) -> None:
        """Drop a row, add one that the model gets wrong and the fit to all rows does not, or do both."""
        failures, patience, most = 0, *_MOVES
        for _ in range(most if self.single.blocks else 0):
            (block,), move = self.single.blocks, self.rng.integers(3)
            missed = np.setdiff1d(self.run.kept[self.wrong[self.run.kept]], block)
            if move > 0 and len(block) > 1:
                block = np.delete(block, self.rng.integers(len(block)))
            if move < 2:
                block = np.union1d(block, [self.rng.choice(missed if len(missed) else self.run.kept)])
            try:
                better = self._offer_single(block, self.run.likely_errors(self.run.oracle(block)))
            except InputError:  # an oracle may need more rows than these
                better = False
            failures = 0 if better else failures + 1
            if failures == patience:
                return
