"""What the three robust learners share: their checks, their predictions and their geometry."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from withstand.arrays import Floats, Ints, Labels
from withstand.data.containers import from_sparse, label_array, unpack
from withstand.data.inputs import Signature, in_fitted_order
from withstand.errors import InputError, check_count
from withstand.learners.parts.encoding import Encoding
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.learners.scoring import checked_loss, row_losses
from withstand.limits import MAX_CLASSES
from withstand.losses import Loss, Ramp, WorstCase
from withstand.models.geometry import Ensemble, Geometry, Linear, winners
from withstand.models.importers.registry import plain_signature
from withstand.perturbations.base import Perturbation, bind
from withstand.perturbations.box import Box
from withstand.perturbations.cover import cover
from withstand.randomness import seed_from


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier whose fitted state is `classes_`, an `encoding_` and a `core_`."""

    perturbation: Perturbation | None
    loss: Loss | None
    gamma: float
    cover: bool
    class_weight: Any
    random_state: Any
    n_jobs: int | None

    classes_: Labels
    encoding_: Encoding
    core_: Ensemble | Linear

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress | None = None) -> Self:
        """Fit the model. `progress` is called now and then with the share of the work that is done."""
        X = as_table(X)
        loss = self._loss()
        measure, rows = bind(self._training_set(X), X)
        if isinstance(loss, WorstCase) and not measure.bounded:
            raise InputError("Gaussian noise has no worst case: use a bounded perturbation, or another loss")
        classes, labels = encode_labels(y, len(rows))
        weights = self._weights(classes[labels], sample_weight)
        data = TrainingSet.of(measure, loss, rows, labels, weights, seed_from(self.random_state))
        del rows
        report = progress or (lambda share: None)
        with Threads(self.n_jobs) as threads:
            self.core_ = self._fit_core(data, threads, report)
        self.classes_, self.encoding_ = classes, data.encoding.compact()
        self.n_features_in_ = measure.schema.shape[0]
        self.__dict__.pop("feature_names_in_", None)
        if measure.schema.names and all(isinstance(name, str) for name in measure.schema.names):
            self.feature_names_in_ = np.array(measure.schema.names, dtype=object)
        report(1.0)
        return self

    def predict(self, X: Any) -> Labels:
        """The class of each row."""
        scores = self._scores(X)
        return self.classes_[winners(scores, self.core_.ties_to_last)]

    def predict_proba(self, X: Any) -> Floats:
        """A probability for each class. Robust training does not calibrate them."""
        return np.asarray(softmax(self._scores(X), axis=1))

    def decision_function(self, X: Any) -> Floats:
        """The score of each class, or with two classes the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def true_loss(self, X: Any, y: Any, sample_weight: Any = None, *, draws: int = 10_000) -> float:
        """The weighted mean of `loss` on these rows, as opposed to the surrogate that `fit` lowered.

        It is under `perturbation` itself, not the grown set. A mass that the geometry does not give is estimated
        from fresh `draws`. In the worst case, a row that is not proved counts as wrong.
        """
        check_is_fitted(self)
        X = in_fitted_order(self, X)
        losses = row_losses(
            self, X, y, self._perturbation(), self._loss(), draws, self.random_state, self.n_jobs
        )
        return float(np.average(losses, weights=self._weights(label_array(y, len(losses)), sample_weight)))

    def set_params(self, **params: Any) -> Self:
        """A setting such as `loss__rho` also reaches the defaults, which scikit-learn needs to be None."""
        for name, default in (("loss", self._loss), ("perturbation", self._perturbation)):
            if getattr(self, name) is None and any(key.startswith(f"{name}__") for key in params):
                params.setdefault(name, default())
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _fit_core(self, data: TrainingSet, threads: Threads, progress: Progress) -> Ensemble | Linear: ...

    def _signature(self) -> Signature:
        return replace(plain_signature(self), inputs=self.encoding_.inputs())

    def _describe(self) -> Geometry:
        check_is_fitted(self)
        if self.encoding_.is_identity:
            return Geometry(self.core_, self._scores)
        return Geometry(self.core_, self._scores, self.encoding_.features(), self.encoding_.transform)

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = as_table(X)
        if isinstance(X, np.ndarray) and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return self.core_.scores(self.encoding_.transform(X))

    def _loss(self) -> Loss:
        return checked_loss(self.loss, Ramp(0.01))

    def _perturbation(self) -> Perturbation:
        return Box() if self.perturbation is None else self.perturbation

    def _training_set(self, X: Any) -> Perturbation:
        """The perturbation that is trained on: the user's, grown by 1 + γ, or a cover of that."""
        gamma = check_number("gamma", self.gamma)
        perturbation = self._perturbation()
        if self.cover:
            return cover(perturbation, X, gamma=gamma)
        if gamma > 0 and isinstance(perturbation, Perturbation):
            return perturbation.scaled(1 + gamma)
        return perturbation

    def _weights(self, labels: Labels, sample_weight: Any) -> Floats:
        with _as_input_error("the weights"):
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


def check_number(name: str, value: Any, *, zero: bool = True) -> float:
    """`value` as a finite float above 0, or at 0 if `zero` admits that."""
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (zero or value != 0)):
        raise InputError(f"{name} must be a number {'of at least' if zero else 'above'} 0, not {value!r}")
    return float(value)


@contextmanager
def _as_input_error(subject: str) -> Iterator[None]:
    """Turn scikit-learn's refusal into one of ours: one line, without the array that it may quote."""
    try:
        yield
    except ValueError as error:
        lines = [line for line in str(error).splitlines() if line[:1].isupper()] or str(error).splitlines()
        raise InputError(f"{subject} cannot be used: {' '.join(lines)}") from error


def as_table(X: Any) -> Any:
    """A frame as it is, and anything else as an array, by scikit-learn's rules."""
    if hasattr(X, "columns"):
        return X
    if sparse.issparse(X):
        return from_sparse(unpack(X)[1], 0.0)
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | tuple):
        mixed = any(isinstance(value, str | None) for row in X for value in row)
        X = np.array(X, dtype=object) if mixed else X
    with _as_input_error("the data"):
        return check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True)


def encode_labels(y: Any, count: int) -> tuple[Labels, Ints]:
    with _as_input_error("the labels"):
        y = column_or_1d(y, warn=True)
    y = label_array(y, count)
    with _as_input_error("the labels"):
        try:
            classes, labels = np.unique(y, return_inverse=True)
        except TypeError:
            raise ValueError("They mix text and numbers.") from None
        check_count("the number of classes", len(classes), most=MAX_CLASSES)
        check_classification_targets(classes[:20] if classes.dtype.kind != "f" else y)
    return classes, labels.astype(np.int64)
