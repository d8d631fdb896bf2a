"""What the two learners that end in smoothing share."""

import copy
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from withstand.arrays import Floats, Ints, Labels
from withstand.audits.classes import collapsed_label
from withstand.data.inputs import Signature, in_fitted_order
from withstand.data.schema import Schema
from withstand.errors import InputError, first_line, listing
from withstand.learners.parts.input_checks import as_table, check_width, remember_columns
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.losses import WorstCase
from withstand.models.black_box import BlackBox
from withstand.models.importers.registry import plain_signature
from withstand.perturbations.base import Measure, Perturbation
from withstand.perturbations.box import Box
from withstand.smoothing.base import Smoothing
from withstand.smoothing.importing import Importer

AUTO = "auto"
COLLAPSED = "the model has collapsed"

_SAMPLE = 200  # rows of each of the two groups on which a collapse is looked for


class SmoothedLearner(Smoothing):
    """A learner whose predictions are smoothed. With no perturbation, nothing moves."""

    classes_: Labels
    seed_: int
    gamma_: float

    def _seed(self) -> int:
        return self.seed_

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.gamma, str) and self.gamma == AUTO

    def _gamma(self) -> float:
        """Until "auto" is settled, any γ serves to check the other settings."""
        if isinstance(self.gamma, str) and not self._is_auto:
            raise InputError(f'gamma must be a number above 0 or "{AUTO}", not {self.gamma!r}')
        return getattr(self, "gamma_", 1.0) if self._is_auto else super()._gamma()

    def _with(self, **settings: Any) -> Self:
        twin = copy.copy(self)
        for name, value in settings.items():
            setattr(twin, name, value)
        return twin

    def _warn_of_collapse(self, X: Any, codes: Ints) -> None:
        """By the rule of an audit, on a sample of the commonest class and one of the others."""
        commonest = codes == np.bincount(codes).argmax()
        rng = np.random.default_rng(0)
        rows = np.concatenate([rng.permutation(np.flatnonzero(g))[:_SAMPLE] for g in (commonest, ~commonest)])
        favourite = collapsed_label(self.predict(_safe_indexing(X, rows)), self.classes_[codes[rows]])
        if favourite is not None:
            remedy = "a smaller perturbation" + ("" if self._is_auto else f', or gamma="{AUTO}"')
            warnings.warn(
                f"{COLLAPSED}: it gives {listing([favourite])} to nearly every training row, whatever the "
                f"row's own label; try {remedy}",
                stacklevel=3,
            )

    def _perturbation(self) -> Perturbation:
        return self._checked(Box() if self.perturbation is None else self.perturbation)

    def _table(self, X: Any) -> Any:
        check_is_fitted(self)
        is_plain = type(X) is np.ndarray and X.ndim > 1 and X.size and X.dtype.kind == "f"
        X = X if is_plain else as_table(super()._table(X))
        check_width(self, X)
        return in_fitted_order(self, X)

    def _as_model(self, measure: Measure, rows: Floats) -> BlackBox:
        """Sizes that go by position are in the order of the training columns, which `predict` restores."""
        names, given = getattr(self, "feature_names_in_", None), measure.schema.names
        settings = [*self._perturbation().get_params().values(), *self._noise().get_params().values()]
        by_position = any(isinstance(setting, list | tuple | np.ndarray) for setting in settings)
        if by_position and names is not None and given is not None and list(given) != list(names):
            raise InputError(
                f"the model's sizes go by position, so put the columns in its order: {listing(names)}"
            )
        return super()._as_model(measure, rows)

    def _base_signature(self) -> Signature:
        """The noise must stay as it was in training, when only the data said what each column is.

        One of our own learners remembers just that. Another library's model may read a column otherwise.
        """
        signature, base = plain_signature(self), self._base_model()
        if isinstance(base, RobustClassifier):
            return replace(signature, inputs=base.encoding_.inputs())
        return signature

    def _training_schema(self, X: Any) -> Schema:
        schema = Schema.of(X, named=self._named()).in_doubles()
        self._noise_on(schema)  # which refuses noise that it could not predict with
        return schema

    def _remember_columns(self, schema: Schema) -> None:
        remember_columns(self, schema)
        self._importer = Importer()

    def _grown(self) -> Perturbation:
        """The reference set V."""
        return self._perturbation().scaled(1 + self._gamma())


def fresh_copy(learner: Any, seed: int, worst_case_on: Perturbation | None = None) -> Any:
    """An unfitted copy that is seeded throughout. A robust learner is told to be right on all of a set."""
    if not (hasattr(learner, "fit") and hasattr(learner, "predict")) or isinstance(learner, type):
        raise InputError(f"the learner must be an object with fit and predict, not {learner!r}")
    learner = clone(learner, safe=False)
    if isinstance(learner, RobustClassifier):  # smoothing asks for labels alone
        learner.set_params(calibrate=False)
    for name, value in (learner.get_params() if hasattr(learner, "get_params") else {}).items():
        if name.split("__")[-1] == "random_state" and value is None:
            learner.set_params(**{name: seed % 2**31})
        elif name == "perturbation" and worst_case_on is not None:
            wanted = {"perturbation": worst_case_on, "loss": WorstCase(), "gamma": 0.0, "cover": False}
            learner.set_params(**{key: wanted[key] for key in wanted.keys() & learner.get_params().keys()})
    return learner


def fitted(learner: Any, X: Any, y: Labels, **options: Any) -> Any:
    """The learner after its `fit`, whose refusal of the data becomes one of ours."""
    try:
        learner.fit(X, y, **options)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the {type(learner).__name__} failed to fit: {first_line(error)}") from error
    return learner
