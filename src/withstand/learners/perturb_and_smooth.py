"""Tolerant learning around any learner: perturb the rows, fit once, and smooth."""

from typing import Any, Self

import numpy as np

from withstand.data.schema import Schema
from withstand.errors import InputError, check_count
from withstand.learners.parts.input_checks import as_table, encode_labels
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.smoothed_learner import SmoothedLearner, fitted, fresh_copy
from withstand.learners.tree import RobustTreeClassifier
from withstand.perturbations.base import Perturbation
from withstand.randomness import Stream, row_keys, seed_from

MOST_VALUES = 1_000_000_000  # in all the copies together


class PerturbAndSmoothClassifier(SmoothedLearner):
    """Algorithm 1 of Ashtiani, Pathak and Urner: one ordinary fit, on rows drawn from the grown set.

    Each row is replaced by `copies` uniform draws from its ball of radius (1 + γ)r. `estimator` is anything with
    `fit` and `predict`, by default a tree. Predictions are the plurality of its labels over the ball of radius
    γr, and `certify` shows where that holds on the ball of radius r. `bounds.perturb_and_smooth` has the
    guarantee.

    With `rerm`, the estimator is a robust learner, and minimises the worst case on the grown set instead
    (`bounds.rerm_and_smooth`). With `noise`, or a Gaussian perturbation, the copies come from the noise itself.

    >>> import withstand as ws
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> model = ws.PerturbAndSmoothClassifier(None, ws.Box(0.05), copies=10).fit(X, X[:, 0] > 0)
    >>> model.certify([[-0.5], [0.0]]).certified.tolist()
    [True, False]
    """

    estimator_: Any

    def __init__(
        self,
        estimator: Any = None,
        perturbation: Perturbation | None = None,
        gamma: float = 1.0,
        copies: int = 1,
        random_state: Any = 0,
        *,
        rerm: bool = False,
        noise: Perturbation | None = None,
        votes: int = 1024,
        n_jobs: int | None = 1,
    ) -> None:
        self.estimator = estimator
        self.perturbation = perturbation
        self.gamma = gamma
        self.copies = copies
        self.random_state = random_state
        self.rerm = rerm
        self.noise = noise
        self.votes = votes
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the estimator, once. It gets `fit_params`, with a `sample_weight` repeated for the copies."""
        X = as_table(X)
        schema, seed = self._training_schema(X), seed_from(self.random_state)
        classes, codes = encode_labels(y, len(X))
        learner = RobustTreeClassifier(max_depth=None) if self.estimator is None else self.estimator
        if not self.rerm:
            copies = check_count("copies", self.copies, most=max(MOST_VALUES // (len(X) * schema.width), 1))
            if fit_params.get("sample_weight") is not None:
                fit_params["sample_weight"] = np.repeat(fit_params["sample_weight"], copies)
            draws, labels = self._draws(schema, X, seed), np.repeat(classes[codes], copies)
            self.estimator_ = fitted(fresh_copy(learner, seed), draws, labels, **fit_params)
        elif isinstance(learner, RobustClassifier):
            robust = fresh_copy(learner, seed, self._grown())
            self.estimator_ = fitted(robust, X, classes[codes], **fit_params)
        else:
            raise InputError(
                f"rerm needs a robust learner such as RobustTreeClassifier(), not a {type(learner).__name__}"
            )
        self.classes_, self.seed_ = classes, seed
        self._remember_columns(schema)
        return self

    def _draws(self, schema: Schema, X: Any, seed: int) -> Any:
        measure = self._grown()._measure(schema)
        if self.noise is not None or not measure.bounded:
            measure = self._noise()._measure(schema)
        keys = row_keys(seed, np.arange(len(X)), Stream.TRAINING)
        return schema.decode(measure.draw(schema.encode(X), keys, 0, self.copies).reshape(-1, schema.width))

    def _base_model(self) -> Any:
        return self.estimator_
