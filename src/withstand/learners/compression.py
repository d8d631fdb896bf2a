"""The tolerant learner whose model is rebuilt from a few training rows, and so carries its own risk bound."""

import math
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from withstand import bounds
from withstand.arrays import Bools, Ints, Labels
from withstand.data.schema import Schema
from withstand.engine.evidence import Batch
from withstand.errors import InputError, check_count, check_share
from withstand.learners.compression_boosting import Booster, Inflated, Member
from withstand.learners.linear import RobustLinearClassifier
from withstand.learners.parts.input_checks import as_table, encode_labels
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.smoothed_learner import SmoothedLearner, fitted, fresh_copy
from withstand.limits import MAX_DRAWS
from withstand.models.importing import as_model
from withstand.perturbations.base import Perturbation
from withstand.randomness import Stream, row_keys, seed_from, subkeys
from withstand.smoothing.certifier import Certifier, certifier_for
from withstand.smoothing.evidence import DRAWS, Effort
from withstand.smoothing.majority import Majority
from withstand.smoothing.nesting import NotNested, within_bounds
from withstand.smoothing.pairing import nesting_of

Block = tuple[Any, Labels]

_FALSE_CERTIFICATES = 1e-6  # the chance that any training row is falsely certified; it comes out of δ
_PATIENCE = 50  # rounds that settle no more rows


class CompressionClassifier(SmoothedLearner):
    """The compression learner of Ashtiani, Pathak and Urner (Lemma 14), with the agnostic reduction.

    It keeps the rows that one model of `oracle` gets right on their balls of radius (1 + γ)r, and boosts over all
    points of those balls. Each weak model is the oracle's fit to a block of original rows, so the blocks alone
    rebuild the vote. Predictions smooth that vote over the ball of radius γr.

    `oracle` is a robust learner, by default `RobustLinearClassifier()`; its perturbation and loss are set here.
    Boosting stops once every kept row is certified, unless `full_rounds` asks for the paper's 18·ln(6nκ).
    `draws` limits each test of a training row that geometry does not prove.

    After `fit`, `blocks_` has each block's row positions, `size_` their total, and `errors_` the number of
    training rows that are not certified.

    >>> import withstand as ws
    >>> X = np.concatenate([np.linspace(-1, -0.2, 1000), np.linspace(0.2, 1, 1000)])[:, None]
    >>> model = ws.CompressionClassifier(None, ws.Box(0.05)).fit(X, X[:, 0] > 0)
    >>> model.errors_, model.risk_bound(0.05) < 0.05
    (0, True)
    """

    blocks_: list[Ints]
    estimators_: list[Any]
    errors_: int
    n_rows_: int

    noise = None

    def __init__(
        self,
        oracle: Any = None,
        perturbation: Perturbation | None = None,
        gamma: float = 1.0,
        random_state: Any = 0,
        *,
        full_rounds: bool = False,
        draws: int = DRAWS,
        votes: int = 1024,
        n_jobs: int | None = 1,
    ) -> None:
        self.oracle = oracle
        self.perturbation = perturbation
        self.gamma = gamma
        self.random_state = random_state
        self.full_rounds = full_rounds
        self.draws = draws
        self.votes = votes
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, *, progress: Callable[[float], Any] | None = None) -> Self:
        """Compress the rows, and count those that the rebuilt model is not certified on.

        `progress` is called now and then with the share of the work that is done.
        """
        X, report = as_table(X), progress or (lambda share: None)
        run = _Compression(self, X, y, seed_from(self.random_state))
        blocks = run.blocks(report)
        estimators = [self._fit_block(*run.block(rows), run.seed) for rows in blocks]
        certified = run.certified(estimators, np.arange(len(X)), tag=0)
        self.blocks_, self.estimators_, self.seed_ = blocks, estimators, run.seed
        self.errors_, self.n_rows_, self.classes_ = int(np.sum(~certified)), len(X), run.classes
        self._remember_columns(run.schema)
        report(1.0)
        return self

    def compress(self, X: Any, y: Any) -> list[Block]:
        """The blocks that `fit` would keep, each as (rows of `X`, their labels). This object stays as it is."""
        run = _Compression(self, as_table(X), y, self._known_seed())
        return [run.block(rows) for rows in run.blocks(lambda share: None)]

    def decompress(self, blocks: Sequence[Block]) -> Self:
        """A fitted copy that is built from the blocks alone, and predicts as the model that they came from.

        It has not seen the other training rows, so it has no `risk_bound`.
        """
        if not (len(blocks) and all(isinstance(block, tuple | list) and len(block) == 2 for block in blocks)):
            raise InputError("decompress takes a list of blocks, each (X, y), as compress returns them")
        model, seed = clone(self), self._known_seed()
        tables = [as_table(X) for X, _ in blocks]
        codings = [encode_labels(y, len(X)) for X, (_, y) in zip(tables, blocks, strict=True)]
        labels = [classes[codes] for classes, codes in codings]
        model.estimators_ = [self._fit_block(X, y, seed) for X, y in zip(tables, labels, strict=True)]
        model.classes_, model.seed_ = np.unique(np.concatenate(labels)), seed
        model._remember_columns(self._training_schema(tables[0]))
        return model

    @property
    def size_(self) -> int:
        return sum(map(len, self.blocks_))

    def risk_bound(self, delta: float = 0.05) -> float:
        """An upper limit on the worst-case risk at radius r, which holds with probability 1 − `delta`.

        It is the compression bound for `size_` rows and `errors_` errors, so it needs no held-out rows. It is
        about the exact plurality, and assumes independent rows and settings that were fixed before seeing them.
        """
        check_is_fitted(self)
        if not hasattr(self, "blocks_"):
            raise InputError("a decompressed model has not seen the training rows, so it has no risk bound")
        left = check_share("delta", delta) - _FALSE_CERTIFICATES
        if left <= 0:
            return 1.0
        return min(1.0, bounds.compression_scheme(self.size_, self.errors_).excess(self.n_rows_, left))

    def _known_seed(self) -> int:
        """A generator or None would give another seed each time, so a fitted model keeps the one that it had."""
        if hasattr(self, "seed_") and not isinstance(self.random_state, Integral):
            return self.seed_
        return seed_from(self.random_state)

    def _fit_block(self, X: Any, y: Labels, seed: int) -> Any:
        """The oracle. Other libraries' learners often refuse a block of one class."""
        oracle = RobustLinearClassifier() if self.oracle is None else self.oracle
        learner = fresh_copy(oracle, seed, self._grown())
        if not isinstance(oracle, RobustClassifier) and np.all(y == y[0]):
            learner = DummyClassifier()
        return fitted(learner, X, y)

    def _base_model(self) -> Any:
        return _vote_of(self.estimators_)


def _vote_of(estimators: Sequence[Any]) -> Any:
    """A single model stays as it is, so that its smoothing can be exact."""
    return estimators[0] if len(estimators) == 1 else Majority(estimators)


class _Compression:
    """One run of the compressor. Nothing here reaches the model but the blocks that it chooses."""

    def __init__(self, owner: CompressionClassifier, X: Any, y: Any, seed: int) -> None:
        self.owner, self.X, self.seed = owner, X, seed
        self.schema: Schema = owner._training_schema(X)
        self.classes, codes = encode_labels(y, len(X))
        keys = row_keys(seed, np.arange(len(X)), Stream.TRAINING)
        self.batch = Batch(self.schema.encode(X), self.classes[codes], keys)
        self.noise, self.attack = owner._noise_on(self.schema), owner._perturbation()._measure(self.schema)
        self.effort = Effort(_FALSE_CERTIFICATES / len(X), check_count("draws", owner.draws, most=MAX_DRAWS))
        try:
            nesting = nesting_of(self.noise, self.attack)
        except NotNested as error:
            raise InputError(f"the compression learner cannot use this perturbation: {error}") from None
        rows = within_bounds(self.noise, self.batch.rows)
        self.limits = np.maximum(nesting.grown_limit(rows, ~np.isnan(rows)), 1e-100)

    def block(self, rows: Ints) -> Block:
        inputs = _safe_indexing(self.X, rows)
        if isinstance(inputs, pd.DataFrame):  # a categorical type lists the values of the other rows too
            coded = inputs.select_dtypes("category")
            inputs = inputs.astype(
                {name: column.cat.remove_unused_categories().dtype for name, column in coded.items()}
            )
        return inputs, self.batch.labels[rows]

    def blocks(self, progress: Callable[[float], Any]) -> list[Ints]:
        """The positions of each block's rows."""
        sample = Inflated(self.batch, self.owner._grown()._measure(self.schema))
        best = sample.driver(self._oracle(np.arange(len(self.X))))
        kept = sample.right_rows(best)
        if not len(kept):
            return [np.zeros(1, dtype=np.int64)]
        booster = Booster(
            Inflated(self.batch.take(kept), sample.grown),
            lambda block: self._oracle(kept[block]),
            bounds.boosting_rounds(len(kept), max(-math.log(2 * self.limits.min()), 0.0)),
            best.proves,
            np.random.default_rng(self.seed),
        )
        boost = self._all_rounds if self.owner.full_rounds else self._until_certified
        return [kept[member.block] for member in boost(booster, kept, progress)] or [kept]

    def certified(self, estimators: Sequence[Any], rows: Ints, tag: int) -> Bools:
        """Which rows the smoothed vote is certified on. Each `tag` has draws of its own."""
        part = self.batch.take(rows)
        part = part._replace(keys=subkeys(row_keys(self.seed, rows, Stream.CERTIFICATION), tag))
        certifier = self._certifier(estimators)
        if tag == 0 and (cause := certifier.hopeless()):
            warnings.warn(f"no training row can be certified: {cause}", stacklevel=3)
        chunks = np.array_split(np.arange(len(rows)), -(-len(rows) // 4096))
        return np.concatenate([certifier.examine(part.take(chunk)).evidence.holds for chunk in chunks])

    def _oracle(self, rows: Ints) -> Any:
        return self.owner._fit_block(*self.block(rows), self.seed)

    def _certifier(self, estimators: Sequence[Any]) -> Certifier:
        rows = self.batch.rows
        model = as_model(_vote_of(estimators), self.noise, within_bounds(self.noise, rows))
        return certifier_for(model, self.noise, self.attack, rows, self.effort, self.owner.gamma)

    def _all_rounds(self, booster: Booster, kept: Ints, progress: Callable[[float], Any]) -> list[Member]:
        while len(booster.members) < booster.rounds and booster.step():
            progress(0.9 * len(booster.members) / booster.rounds)
        return booster.members + booster.members[-1:] * (booster.rounds - len(booster.members))

    def _until_certified(
        self, booster: Booster, kept: Ints, progress: Callable[[float], Any]
    ) -> list[Member]:
        """Late members have met the hardest rows, so a vote of the last few may do what the whole vote does."""
        members, best, fewest, improved, next_test = booster.members, [], len(kept) + 1, 0, 1
        while len(members) < booster.rounds and len(members) <= improved + _PATIENCE and booster.step():
            for voters, unsettled in self._proved_votes(members, kept):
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

    def _proved_votes(self, members: list[Member], kept: Ints) -> list[tuple[list[Member], int]]:
        """Each vote of an odd number of the latest members, and how many rows it is not proved on."""
        alone = self._certifier([members[-1].model]).proves(self.batch.take(kept))
        votes, proofs = [(members[-1:], int(np.sum(~alone)))], np.zeros(len(kept), dtype=np.int32)
        for count, member in enumerate(reversed(members), start=1):
            proofs += member.proofs
            if count % 2 and count > 1:
                votes.append((members[-count:], int(np.sum(2 * proofs < count))))
        return votes
