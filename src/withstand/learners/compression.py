"""The tolerant learner whose model is rebuilt from a few training rows, and so carries its own risk bound."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.validation import check_is_fitted

from withstand import bounds
from withstand.arrays import Ints, Labels
from withstand.bounds.exact_tail import message_cost, tail_limit
from withstand.errors import InputError, check_share
from withstand.learners.compression_run import FALSE_CERTIFICATES, Block, Compression, are_means, vote_of
from withstand.learners.compression_search import Search
from withstand.learners.linear import RobustLinearClassifier
from withstand.learners.nearest_mean import NearestMean
from withstand.learners.parts.input_checks import as_table, encode_labels
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.smoothed_learner import SmoothedLearner, fitted, fresh_copy
from withstand.perturbations.base import Perturbation
from withstand.randomness import seed_from
from withstand.smoothing.evidence import DRAWS

_GAMMA = 0.1  # for "auto"
_RATIO = 100  # the κ at which a few thousand draws certify a row


class CompressionClassifier(SmoothedLearner):
    """The compression learner of Ashtiani, Pathak and Urner (Lemma 14), with the agnostic reduction.

    The model is rebuilt from a few blocks of training rows, so the other rows bound its risk as held-out rows
    would. The paper's scheme keeps the rows that one model of `oracle` gets right on their balls of radius
    (1 + γ)r, and boosts over all points of those balls. Each weak model is the oracle's fit to a block. Predictions
    smooth the vote over the ball of radius γr.

    Parameters
    ----------
    oracle : classifier, optional
        A robust learner, whose perturbation and loss are set here, or any other, which is fitted as it is. None is
        ``RobustLinearClassifier()``, and also lets the model be the nearest class mean of the stored rows, which
        then form a block for each class.
    perturbation : Perturbation, optional
        The set of radius r. For `risk_bound`, it must not have been fitted to these rows. None is no error.
    gamma : float or "auto", default 1.0
        The tolerance γ. "auto" is 0.1, or for another library's oracle as much more as its certificates need in
        this many columns. It does not look at the rows, so it costs the bound nothing.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    full_rounds : bool, default False
        Boost for the paper's 18·ln(6nκ) rounds, with no search.
    draws : int, default 100000
        The most for one test of a training row that geometry does not prove.
    votes : int, default 1024
        The most draws for one prediction.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    search : bool, optional
        Search for the blocks with the least `risk_bound`. Otherwise boost until every kept row is certified. None
        searches if no `oracle` is given.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    blocks_ : list of ndarray
        Each block's row positions.
    errors_ : int
        The number of training rows that are not certified for their own labels.
    message_cost_ : float
        What the bound pays for the choice of the blocks: δ is divided by its exponential.
    estimators_ : list
        The members of the vote.
    gamma_ : float
        The γ in use.

    Examples
    --------
    >>> import numpy as np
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
    message_cost_: float

    noise = None
    search: bool | None = None  # for pickles that lack it

    def __init__(
        self,
        oracle: Any = None,
        perturbation: Perturbation | None = None,
        gamma: float | str = 1.0,
        random_state: Any = 0,
        *,
        full_rounds: bool = False,
        draws: int = DRAWS,
        votes: int = 1024,
        n_jobs: int | None = 1,
        search: bool | None = None,
    ) -> None:
        self.oracle = oracle
        self.perturbation = perturbation
        self.gamma = gamma
        self.random_state = random_state
        self.full_rounds = full_rounds
        self.draws = draws
        self.votes = votes
        self.n_jobs = n_jobs
        self.search = search

    def fit(self, X: Any, y: Any, *, progress: Callable[[float], Any] | None = None) -> Self:
        """Compress the rows, and count those that the rebuilt model is not certified on.

        A warning says if the model has collapsed to one label.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        y : array
            Each row's label.
        progress : callable, optional
            Is called now and then with the share of the work that is done.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, report = as_table(X), progress or (lambda share: None)
        run = Compression(self._settled(X), X, y, seed_from(self.random_state))
        blocks = self._blocks(run, report)
        estimators = run.decode(blocks)
        certified = run.certified(estimators, np.arange(len(X)), tag=0)
        sizes = [len(block) for block in blocks]
        self.message_cost_ = message_cost(len(X), sizes if len(estimators) > 1 else [sum(sizes)])
        self.blocks_, self.estimators_, self.seed_, self.gamma_ = blocks, estimators, run.seed, run.gamma
        self.errors_, self.n_rows_, self.classes_ = int(np.sum(~certified)), len(X), run.classes
        self._remember_columns(run.schema)
        self._warn_of_collapse(X, run.codes)
        report(1.0)
        return self

    def compress(self, X: Any, y: Any) -> list[Block]:
        """The blocks that `fit` would keep. This object stays as it is.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        y : array
            Each row's label.

        Returns
        -------
        list of (X, y)
            Each block's rows, and their labels.
        """
        X = as_table(X)
        run = Compression(self._settled(X), X, y, self._known_seed())
        return run.message(self._blocks(run, lambda share: None))

    def decompress(self, blocks: Sequence[Block]) -> Self:
        """Build a model from the blocks alone, which predicts as the one that they came from.

        Parameters
        ----------
        blocks : list of (X, y)
            As `compress` returns them.

        Returns
        -------
        CompressionClassifier
            A fitted copy. It has not seen the other training rows, so it has no `risk_bound`.
        """
        if not (len(blocks) and all(isinstance(block, tuple | list) and len(block) == 2 for block in blocks)):
            raise InputError("decompress takes a list of blocks, each (X, y), as compress returns them")
        model, seed = clone(self), self._known_seed()
        tables = [as_table(X) for X, _ in blocks]
        codings = [encode_labels(y, len(X)) for X, (_, y) in zip(tables, blocks, strict=True)]
        labels = [classes[codes] for classes, codes in codings]
        settled = self._settled(tables[0])
        model.estimators_ = settled._decode(list(zip(tables, labels, strict=True)), seed)
        model.classes_, model.seed_, model.gamma_ = np.unique(np.concatenate(labels)), seed, settled._gamma()
        model._remember_columns(self._training_schema(tables[0]))
        return model

    @property
    def size_(self) -> int:
        """The number of rows in all blocks, with a row counted once for each block that has it."""
        return sum(map(len, self.blocks_))

    def risk_bound(self, delta: float = 0.05) -> float:
        """An upper limit on the worst-case risk at radius r, which holds with probability 1 − `delta`.

        It is the exact binomial limit for `errors_` among the rows that are not stored, at a level that pays for
        every way to choose the blocks. So it needs no held-out rows, and holds however the blocks were found. It is
        about the exact plurality, and assumes independent rows and settings that were fixed before seeing them.

        Parameters
        ----------
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        float
            At most 1.
        """
        check_is_fitted(self)
        if not hasattr(self, "blocks_"):
            raise InputError("a decompressed model has not seen the training rows, so it has no risk bound")
        left = check_share("delta", delta) - FALSE_CERTIFICATES
        if left <= 0:
            return 1.0
        if not hasattr(self, "message_cost_"):  # a model of release 0.1.0 keeps its figure
            return min(1.0, bounds.compression_scheme(self.size_, self.errors_).excess(self.n_rows_, left))
        others = self.n_rows_ - len(np.unique(np.concatenate(self.blocks_)))
        return tail_limit(self.errors_, others, math.log(left) - self.message_cost_)

    def _settled(self, X: Any) -> Self:
        """This learner with a number for γ, which depends on the number of columns alone."""
        if not self._is_auto:
            return self
        if self.oracle is None or isinstance(self.oracle, RobustClassifier):
            return self._with(gamma=_GAMMA)
        return self._with(gamma=max(_GAMMA, bounds.gamma_for_ratio(math.prod(X.shape[1:]), _RATIO)))

    def _blocks(self, run: Compression, progress: Callable[[float], Any]) -> list[Ints]:
        if self.search and self.full_rounds:
            raise InputError("full_rounds fixes the number of blocks, so it cannot go with search")
        searches = self.oracle is None and not self.full_rounds if self.search is None else self.search
        return Search(run).blocks(progress) if searches else run.boosted(progress)

    def _decode(self, blocks: Sequence[Block], seed: int) -> list[Any]:
        """The members of the vote, from the blocks and the settings alone."""
        tables, labels = zip(*blocks, strict=True)
        if self.oracle is None and are_means(labels):
            return [NearestMean(self._perturbation()).fit(_stacked(tables), np.concatenate(labels))]
        return [self._fit_block(X, y, seed) for X, y in blocks]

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
        return vote_of(self.estimators_)


def _stacked(tables: Sequence[Any]) -> Any:
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    return (
        pd.concat(tables) if isinstance(tables[0], pd.DataFrame) else reduce(type(tables[0]).vstack, tables)
    )
