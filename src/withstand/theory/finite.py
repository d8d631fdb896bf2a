"""A class that is a list of models."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.data.schema import Schema
from withstand.engine.api import error_mass, verify
from withstand.errors import InputError, check_count
from withstand.losses import Loss
from withstand.models.importing import black_box
from withstand.perturbations.base import Perturbation
from withstand.theory.base import Fit, HypothesisClass, LearningTask

MAX_MODELS = 100_000
MAX_TABLE = 200_000_000  # models times rows


class FiniteClass(HypothesisClass):
    """A class that is a list of models, with any labels. Among equal losses, the first model wins.

    Their losses must be exactly known. That holds for any model under a `Finite` family, and for linear models and
    single trees under a box.

    Parameters
    ----------
    models : iterable
        Up to 100,000 that `withstand.audit` accepts.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> cuts = theory.FiniteClass([theory.Interval(1.0), theory.Interval(2.0)])
    >>> cuts.losses(X, y, ws.Box(0.5), ws.losses.WorstCase()).tolist()
    [[0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0]]
    """

    def __init__(self, models: Iterable[Any]) -> None:
        if not isinstance(models, Iterable):
            raise InputError(f"a FiniteClass takes a list of models, not a {type(models).__name__}")
        self._models = tuple(models)
        check_count("the number of models", len(self._models), most=MAX_MODELS)

    @property
    def models(self) -> Sequence[Any]:
        """The models, in their order."""
        return self._models

    def predictions(self, X: Any) -> Labels:
        """The label of each row under each model.

        Parameters
        ----------
        X : array or DataFrame
            The rows.

        Returns
        -------
        ndarray of shape (models, rows)
        """
        schema = Schema.of(X)
        rows = schema.encode(X)
        views = (black_box(model, schema) for model in self.models)
        self._check_size(len(rows))
        return np.array([view.predict(rows) for view in views])

    def losses(self, X: Any, y: Any, perturbation: Perturbation, loss: Loss) -> Floats:
        """The exact loss of each row under each model.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        y : array
            Each row's label.
        perturbation : Perturbation
            How far each input may be off, in the units of `X`.
        loss : Loss
            What a row costs, given its error mass.

        Returns
        -------
        ndarray of shape (models, rows)
        """
        return self._table(LearningTask.of(X, y, perturbation, loss))

    def __repr__(self) -> str:
        return f"<FiniteClass of {len(self.models):,} models>"

    def _table(self, task: LearningTask) -> Floats:
        self._check_size(len(task.rows))
        return np.array([exact_losses(model, task) for model in self.models])

    def _minimise(self, task: LearningTask) -> Fit:
        fits = (Fit(model, exact_losses(model, task)) for model in self.models)
        return min(fits, key=lambda fit: fit.training_loss)

    def _suprema(self, task: LearningTask, signs: Floats) -> Floats:
        table = self._table(task)
        return np.array([(table @ each).max() for each in signs])

    def _check_size(self, rows: int) -> None:
        check_count("the number of models times that of rows", len(self.models) * rows, most=MAX_TABLE)


def exact_losses(model: Any, task: LearningTask) -> Floats:
    """Each row's loss under one model, or an error if the engine cannot give it exactly."""
    if task.worst_case:
        found = verify(model, task.X, task.y, task.perturbation)
        if np.isin(found.verdict, ["proved", "broken"]).all():
            return (found.verdict == "broken").astype(np.float64)
        summary = found.model
    else:
        mass = error_mass(model, task.X, task.y, task.perturbation, draws=1)
        if mass.exact.all() and np.all(mass.upper - mass.lower < 1e-9):
            return task.loss(mass.value)
        summary = mass.model
    raise InputError(
        f"the losses of {summary}, are not exactly known under this perturbation: use a Finite family, "
        "such as a cover"
    )
