"""What the three robust learners share: the steps of a fit, their predictions and their geometry."""

import copy
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import logit, softmax
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from withstand.arrays import Floats, Labels
from withstand.data.containers import label_array
from withstand.data.inputs import Signature, in_fitted_order
from withstand.errors import InputError, check_positive, check_share
from withstand.learners.parts import calibration, importances
from withstand.learners.parts.encoding import Encoding
from withstand.learners.parts.input_checks import (
    as_input_error,
    as_table,
    check_width,
    encode_labels,
    remember_columns,
)
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.learners.scoring import checked_loss, row_losses
from withstand.losses import Loss, Ramp, WorstCase
from withstand.models.classifier import TableClassifier
from withstand.models.geometry import Ensemble, Geometry, Linear, Link, winners
from withstand.models.importers.registry import plain_signature
from withstand.perturbations.base import Perturbation, bind
from withstand.perturbations.box import Box
from withstand.perturbations.cover import cover
from withstand.randomness import seed_from


class RobustClassifier(TableClassifier):
    """A scikit-learn classifier whose fitted state is `classes_`, an `encoding_` and a `core_`."""

    perturbation: Perturbation | None
    loss: Loss | None
    gamma: float
    cover: bool
    class_weight: Any
    random_state: Any
    n_jobs: int | None

    # A stored model that is older than these settings gets the values below, and so keeps its numbers.
    threshold: float = 0.5
    calibrate: bool = True
    threshold_: float = 0.5
    temperature_: float = 1.0

    classes_: Labels
    encoding_: Encoding
    core_: Ensemble | Linear
    feature_importances_: Floats
    leaf_weights_: Floats  # of trees: for each node, the weight of the training rows that end there

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or DataFrame
            The rows, which may have text columns and missing values.
        y : array
            Each row's label.
        sample_weight : array, optional
            Each row's weight. A weight of 2 equals a repeated row.
        progress : callable, optional
            Is called now and then with the share of the work that is done.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = as_table(X)
        loss = self._loss()
        measure, rows = bind(self._training_set(X), X)
        if isinstance(loss, WorstCase) and not measure.bounded:
            raise InputError("Gaussian noise has no worst case: use a bounded perturbation, or another loss")
        classes, labels = encode_labels(y, len(rows))
        weights = self._weights(classes[labels], sample_weight)
        data = TrainingSet.of(measure, loss, rows, labels, weights, seed_from(self.random_state))
        del rows
        report, threshold = progress or (lambda share: None), self._threshold(len(classes))
        draft = copy.copy(self)  # so that a fit which fails leaves the earlier one whole
        with Threads(self.n_jobs) as threads:
            draft._fit_rows(data, threshold, threads, report)
        self.__dict__.update(vars(draft))
        self.classes_, self.encoding_ = classes, data.encoding.compact()
        remember_columns(self, measure.schema)
        report(1.0)
        return self

    def predict(self, X: Any) -> Labels:
        """The class of each row.

        Parameters
        ----------
        X : array or DataFrame
            The rows.

        Returns
        -------
        ndarray of shape (rows,)
        """
        scores = self._scores(X)
        return self.classes_[winners(scores, self.core_.ties_to_last)]

    def predict_proba(self, X: Any) -> Floats:
        """A probability for each class, which is calibrated unless `calibrate` was off.

        Parameters
        ----------
        X : array or DataFrame
            The rows.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        return self._probabilities(self._scores(X))

    def decision_function(self, X: Any) -> Floats:
        """The scores that decide each row's class. Use `predict_proba` for calibrated ones.

        Parameters
        ----------
        X : array or DataFrame
            The rows.

        Returns
        -------
        ndarray of shape (rows, classes) or (rows,)
            The score of each class, or with two classes the second's lead over the first.
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def true_loss(self, X: Any, y: Any, sample_weight: Any = None, *, draws: int = 10_000) -> float:
        """The mean of `loss` on these rows, as opposed to the surrogate that `fit` lowered.

        It is under `perturbation` itself, not the grown set. In the worst case, a row that is not proved counts as
        wrong.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        y : array
            Each row's label.
        sample_weight : array, optional
            Each row's weight, which `class_weight` multiplies.
        draws : int, default 10000
            Fresh draws for each row whose mass the geometry does not give.

        Returns
        -------
        float
            It has no confidence limits, which `audit` gives.
        """
        check_is_fitted(self)
        X = in_fitted_order(self, X)
        losses = row_losses(
            self, X, y, self._perturbation(), self._loss(), draws, self.random_state, self.n_jobs
        )
        return float(np.average(losses, weights=self._weights(label_array(y, len(losses)), sample_weight)))

    def set_params(self, **params: Any) -> Self:
        """Change settings, as in scikit-learn.

        Parameters
        ----------
        **params
            The new values. One such as ``loss__rho`` also reaches the defaults, which scikit-learn needs to be
            None.

        Returns
        -------
        self
        """
        for name, default in (("loss", self._loss), ("perturbation", self._perturbation)):
            if getattr(self, name) is None and any(key.startswith(f"{name}__") for key in params):
                params.setdefault(name, default())
        return super().set_params(**params)

    def _fit_rows(self, data: TrainingSet, threshold: float, threads: Threads, progress: Progress) -> None:
        """The core is fitted to rows that are weighted for the threshold, and calibrated on them as they are."""
        self.threshold_, self.temperature_ = threshold, 1.0
        weighted = data.for_threshold(threshold)
        begun = self._settle(weighted, threads, progress)
        span = (1 - begun) * (0.75 if self.calibrate else 1.0)
        core = self._fit_core(weighted, threads, lambda done: progress(begun + span * done))
        if self.calibrate and np.count_nonzero(data.class_shares) > 1:
            self.temperature_ = self._temperature(core, data, threads)
        self.core_ = self._finished(core)
        if isinstance(self.core_, Ensemble):
            self.leaf_weights_ = importances.leaf_weights(self.core_, data)
            self.feature_importances_ = importances.of_trees(self.core_.trees, self.leaf_weights_, data)
        else:
            self.feature_importances_ = importances.of_halfspaces(self.core_, data)

    @abstractmethod
    def _fit_core(self, data: TrainingSet, threads: Threads, progress: Progress) -> Ensemble | Linear:
        """The trees or halfspaces. Calibration calls this again on parts of the rows, so it keeps nothing."""

    def _settle(self, data: TrainingSet, threads: Threads, progress: Progress) -> float:
        """Choose the settings that depend on the rows, and return the share of the whole work that this took."""
        return 0.0

    def _temperature(self, core: Ensemble | Linear, data: TrainingSet, threads: Threads) -> float:
        def logits(core: Ensemble | Linear, data: TrainingSet) -> calibration.Logits:
            return lambda rows: self._logits(core.scores(data.encoding.expand(rows)))

        def fit(part: TrainingSet) -> calibration.Logits:
            return logits(
                self._fit_core(part.for_threshold(self.threshold_), threads, lambda done: None), part
            )

        return calibration.temperature(data, logits(core, data), fit, self._offsets(data.classes))

    def _logits(self, scores: Floats) -> Floats:
        return scores

    def _finished(self, core: Ensemble | Linear) -> Ensemble | Linear:
        """The core as it is kept, once the temperature is known."""
        return core

    def _offsets(self, classes: int) -> Floats:
        """What is added to the logits, so that a tie between two classes' scores is a probability of `threshold_`."""
        return np.asarray(np.arange(classes) * logit(self.threshold_))

    def _probabilities(self, scores: Floats) -> Floats:
        logits = self._logits(scores) / self.temperature_ + self._offsets(scores.shape[1])
        return np.asarray(softmax(logits, axis=1))

    def _link(self) -> Link:
        """From two classes' scores to `predict_proba`."""
        return Link("logistic", self.temperature_, self.temperature_ * self._offsets(2)[1])

    def _threshold(self, classes: int) -> float:
        threshold = check_share("threshold", self.threshold)
        if threshold != 0.5 and classes != 2:
            raise InputError(f"a threshold is for two classes, and there are {classes:,}: use class_weight")
        return threshold

    def _signature(self) -> Signature:
        return replace(plain_signature(self), inputs=self.encoding_.inputs())

    def _describe(self) -> Geometry:
        check_is_fitted(self)
        link = self._link() if len(self.classes_) == 2 else None
        spread = self._link() if self._link().function == "logistic" else Link()
        geometry = Geometry(self.core_, self._scores, link=link, spread=spread)
        if self.encoding_.is_identity:
            return geometry
        return replace(geometry, features=self.encoding_.features(), transform=self.encoding_.transform)

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = as_table(X)
        check_width(self, X)
        return self.core_.scores(self.encoding_.transform(X))

    def _loss(self) -> Loss:
        return checked_loss(self.loss, Ramp(0.01))

    def _perturbation(self) -> Perturbation:
        return Box() if self.perturbation is None else self.perturbation

    def _training_set(self, X: Any) -> Perturbation:
        """The perturbation that is trained on: the user's, grown by 1 + γ, or a cover of that."""
        gamma = check_positive("gamma", self.gamma, zero=True)
        perturbation = self._perturbation()
        if self.cover:
            return cover(perturbation, X, gamma=gamma)
        if gamma > 0 and isinstance(perturbation, Perturbation):
            return perturbation.scaled(1 + gamma)
        return perturbation

    def _weights(self, labels: Labels, sample_weight: Any) -> Floats:
        with as_input_error("the weights"):
            weights = np.ones(len(labels)) if sample_weight is None else np.array(sample_weight, np.float64)
            if weights.shape != labels.shape:
                raise ValueError(f"there are {len(labels):,} rows, but they have shape {weights.shape}")
            if isinstance(self.class_weight, str) and self.class_weight == "balanced":
                codes = np.unique(labels, return_inverse=True)[1]
                totals = np.bincount(codes, weights)
                weights *= weights.sum() / len(totals) / np.where(totals > 0, totals, 1)[codes]
            elif self.class_weight is not None:
                weights *= compute_sample_weight(self.class_weight, labels)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise InputError("the weights must be finite, not negative, and not all zero")
        return weights
