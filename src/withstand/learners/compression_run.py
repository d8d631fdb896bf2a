"""One run of the compressor: the rows, the oracle's fits to some of them, and the paper's boosting."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from withstand import bounds
from withstand.arrays import Bools, Ints, Labels
from withstand.data.schema import Schema
from withstand.engine.evidence import Batch
from withstand.errors import InputError, check_count
from withstand.learners.compression_boosting import Booster, Inflated, Member
from withstand.learners.parts.input_checks import encode_labels
from withstand.limits import MAX_DRAWS
from withstand.models.importing import as_model
from withstand.perturbations.base import Region
from withstand.randomness import Stream, row_keys, subkeys
from withstand.smoothing.certifier import Certifier, certifier_for
from withstand.smoothing.evidence import Effort
from withstand.smoothing.majority import Majority
from withstand.smoothing.nesting import NotNested, within_bounds
from withstand.smoothing.pairing import nesting_of

Block = tuple[Any, Labels]

FALSE_CERTIFICATES = 1e-6  # the chance that any training row is falsely certified; it comes out of δ

_PATIENCE = 50  # rounds that settle no more rows
_GLANCE = 16  # draws for each row, to rank models that have no proofs


def vote_of(estimators: Sequence[Any]) -> Any:
    """A single model stays as it is, so that its smoothing can be exact."""
    return estimators[0] if len(estimators) == 1 else Majority(estimators)


def are_means(labels: Sequence[Labels]) -> bool:
    """Whether each block is all of one class of its own. As a vote, such blocks would only make a tie."""
    classes = [np.unique(each) for each in labels]
    return 1 < len(labels) == sum(map(len, classes)) == len(np.unique(np.concatenate(classes)))


class Compression:
    """Nothing here reaches the model but the blocks that are chosen. `owner` is the `CompressionClassifier`."""

    def __init__(self, owner: Any, X: Any, y: Any, seed: int) -> None:
        self.owner, self.X, self.seed, self.gamma = owner, X, seed, owner._gamma()
        self.schema: Schema = owner._training_schema(X)
        self.classes, self.codes = encode_labels(y, len(X))
        keys = row_keys(seed, np.arange(len(X)), Stream.TRAINING)
        self.batch = Batch(self.schema.encode(X), self.classes[self.codes], keys)
        self.noise, self.attack = owner._noise_on(self.schema), owner._perturbation()._measure(self.schema)
        self.effort = Effort(FALSE_CERTIFICATES / len(X), check_count("draws", owner.draws, most=MAX_DRAWS))
        try:
            nesting = nesting_of(self.noise, self.attack)
        except NotNested as error:
            raise InputError(f"the compression learner cannot use this perturbation: {error}") from None
        rows = within_bounds(self.noise, self.batch.rows)
        self.limits = np.maximum(nesting.grown_limit(rows, ~np.isnan(rows)), 1e-100)
        self.sample = Inflated(self.batch, owner._grown()._measure(self.schema))

    def message(self, blocks: Sequence[Ints]) -> list[Block]:
        """The rows and labels of each block."""
        labels = [self.batch.labels[rows] for rows in blocks]
        if not are_means(labels):
            return list(zip(map(self._inputs, blocks), labels, strict=True))
        stored = np.unique(np.concatenate(blocks))  # these are joined again, so they share their types
        inputs = self._inputs(stored)
        parts = [_safe_indexing(inputs, np.searchsorted(stored, rows)) for rows in blocks]
        return list(zip(parts, labels, strict=True))

    def _inputs(self, rows: Ints) -> Any:
        inputs = _safe_indexing(self.X, rows)
        if isinstance(inputs, pd.DataFrame):  # a categorical type lists the values of the other rows too
            coded = inputs.select_dtypes("category")
            inputs = inputs.astype(
                {name: column.cat.remove_unused_categories().dtype for name, column in coded.items()}
            )
        return inputs

    def decode(self, blocks: Sequence[Ints]) -> list[Any]:
        """The members of the model that these blocks stand for."""
        return list(self.owner._decode(self.message(blocks), self.seed))

    def oracle(self, rows: Ints) -> Any:
        return self.decode([rows])[0]

    @cached_property
    def full_fit(self) -> Any:
        return self.oracle(np.arange(len(self.X)))

    @cached_property
    def kept(self) -> Ints:
        """The rows on whose grown sets the fit to all rows is right."""
        return self.sample.right_rows(self.sample.driver(self.full_fit))

    def booster(self, largest: int | None = None) -> Booster:
        kept = self.kept
        return Booster(
            Inflated(self.batch.take(kept), self.sample.grown),
            lambda block: self.oracle(kept[block]),
            bounds.boosting_rounds(len(kept), max(-math.log(2 * self.limits.min()), 0.0)),
            self._is_verifiable,
            np.random.default_rng(self.seed),
            largest,
        )

    def boosted(self, progress: Callable[[float], Any]) -> list[Ints]:
        """The blocks of a vote that is right on the rows that are kept."""
        if not len(self.kept):
            return [np.zeros(1, dtype=np.int64)]
        boost = self._all_rounds if self.owner.full_rounds else self._until_certified
        return [self.kept[member.block] for member in boost(self.booster(), progress)] or [self.kept]

    def likely_errors(self, model: Any) -> Bools:
        """The rows that one smoothed model is not proved on, or failing proofs is wrong on at one of a few draws."""
        if self._is_verifiable:
            if isinstance(self.attack, Region):
                return ~self._certifier([model]).proves(self.batch)
            return ~self.sample.driver(model).proved(self.batch, 1.0)  # a test on V will then pass
        rows, labels, keys = self.batch
        case, wrong = self.sample.driver(model).case, np.zeros(len(rows), dtype=bool)
        for draw in range(_GLANCE):
            wrong |= case.fails(self.sample.grown.draw(rows, keys, draw, 1)[:, 0], labels)
        return wrong

    def certified(self, estimators: Sequence[Any], rows: Ints, tag: int) -> Bools:
        """Which rows the smoothed vote is certified on. Each `tag` has draws of its own."""
        part = self.batch.take(rows)
        part = part._replace(keys=subkeys(row_keys(self.seed, rows, Stream.CERTIFICATION), tag))
        certifier = self._certifier(estimators)
        if tag == 0 and (cause := certifier.hopeless()):
            warnings.warn(f"no training row can be certified: {cause}", stacklevel=3)
        chunks = np.array_split(np.arange(len(rows)), -(-len(rows) // 4096))
        return np.concatenate([certifier.examine(part.take(chunk)).evidence.holds for chunk in chunks])

    @cached_property
    def _is_verifiable(self) -> bool:
        return self.sample.driver(self.full_fit).proves

    def _certifier(self, estimators: Sequence[Any]) -> Certifier:
        rows = self.batch.rows
        model = as_model(vote_of(estimators), self.noise, within_bounds(self.noise, rows))
        return certifier_for(model, self.noise, self.attack, rows, self.effort, self.gamma)

    def _all_rounds(self, booster: Booster, progress: Callable[[float], Any]) -> list[Member]:
        while len(booster.members) < booster.rounds and booster.step():
            progress(0.9 * len(booster.members) / booster.rounds)
        return booster.members + booster.members[-1:] * (booster.rounds - len(booster.members))

    def _until_certified(self, booster: Booster, progress: Callable[[float], Any]) -> list[Member]:
        """Late members have met the hardest rows, so a vote of the last few may do what the whole vote does."""
        kept = self.kept
        best: list[Member] = []
        members, fewest, improved, next_test = booster.members, len(kept) + 1, 0, 1
        while len(members) < booster.rounds and len(members) <= improved + _PATIENCE and booster.step():
            alone = self._certifier([members[-1].model]).proves(self.batch.take(kept))
            votes = booster.latest_votes() if booster.verifiable else ()
            for voters, unsettled in [(members[-1:], int(np.sum(~alone))), *votes]:
                if unsettled < fewest:
                    best, fewest, improved = voters, unsettled, len(members)
            outvoted = booster.outvoted() >= self.limits[kept] / 2
            if fewest and len(members) % 2 and len(members) >= next_test and not outvoted.any():
                failed = ~self.certified([member.model for member in members], kept, tag=len(members))
                if failed.sum() < fewest:
                    best, fewest, improved = list(members), int(failed.sum()), len(members)
                if failed.any():
                    booster.look_closer(np.flatnonzero(failed))
                next_test = len(members) * 5 // 4 + 2
            if fewest == 0:
                return best
            progress(0.9 * (1 - math.log1p(fewest) / math.log(2 + len(kept))))
        return best if fewest < len(kept) else members[: (len(members) - 1) | 1]
