"""Choosing among smoothed learners by their certified accuracy on folds of the training rows."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from withstand.arrays import Floats, Ints, Labels
from withstand.errors import InputError

_FOLDS = 5
_MOST_ROWS = 20_000  # that take part
_DRAWS = 10_000  # for one test of one row


class Scored(NamedTuple):
    """An unfitted learner, and on which of the scored rows it was right and certified."""

    learner: Any
    hits: Floats


class Folds:
    """Up to five stratified folds, which hold out at most `scored` rows in all. Every learner meets the same ones."""

    def __init__(self, X: Any, y: Labels, options: dict[str, Any], scored: int, seed: int) -> None:
        self.X, self.y, self.options = X, y, options
        order = np.random.default_rng(seed).permutation(len(y))[:_MOST_ROWS]
        count = max(min(_FOLDS * scored // len(order), _FOLDS), 1)
        by_class = order[:scored][np.argsort(y[order[:scored]], kind="stable")]
        parts = [by_class[first::count] for first in range(count)]
        self.splits = [(np.setdiff1d(order, part), np.sort(part)) for part in parts]
        weights = options.get("sample_weight")
        self.weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=np.float64)
        if self.weights.shape != y.shape:
            raise InputError(f"there are {len(y):,} rows, but the weights have shape {self.weights.shape}")

    def climb(self, ladder: Sequence[Any], patience: int) -> list[Scored]:
        """Score learners whose γ rises, until `patience` steps bring no gain. One that cannot fit is left out."""
        scored: list[Scored] = []
        for learner in ladder:
            try:
                scored.append(Scored(learner, np.concatenate([self._hits(learner, *s) for s in self.splits])))
            except InputError:
                continue
            accuracies = [self.accuracy(each) for each in scored]
            if max(accuracies) > 0 and np.argmax(accuracies) + patience < len(scored):
                break
        return scored

    def accuracy(self, scored: Scored) -> float:
        return round(float(self._shares() @ scored.hits), 12)

    def first_near_best(self, scored: Sequence[Scored], errors: float = 1.0) -> Scored:
        """The first that is within so many standard `errors` of the best, by their differences row by row."""
        best, shares = max(scored, key=self.accuracy), self._shares()

        def is_near(other: Scored) -> bool:
            gaps = best.hits - other.hits
            return bool(shares @ gaps <= errors * np.linalg.norm(shares * (gaps - shares @ gaps)))

        return next(filter(is_near, scored))

    def _shares(self) -> Floats:
        weights = np.concatenate([self.weights[test] for _, test in self.splits])
        return np.asarray(weights / (weights.sum() or 1.0))

    def _hits(self, learner: Any, train: Ints, test: Ints) -> Floats:
        if not (len(train) and len(test)):
            raise InputError("there are too few rows for folds")
        options = dict(self.options)
        if options.get("sample_weight") is not None:
            options["sample_weight"] = self.weights[train]
        with warnings.catch_warnings(action="ignore"):  # a γ that is out of reach just scores 0
            model = copy.copy(learner)._fit(_safe_indexing(self.X, train), self.y[train], options)
            certificate = model.certify(_safe_indexing(self.X, test), draws=_DRAWS)
        return np.asarray(certificate.certified & (certificate.label == self.y[test]), dtype=np.float64)
