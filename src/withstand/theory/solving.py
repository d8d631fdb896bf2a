"""Models on a line that work out their own error masses, so that the ordinary engine audits them exactly."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.engine.evidence import Batch, Tally
from withstand.engine.methods import Case, Claims, Estimator, Goal, Masses, Method, Prover, Suspects
from withstand.errors import InputError
from withstand.models.black_box import BlackBox, View
from withstand.models.importers import signature_of
from withstand.models.importing import own_view
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.warp import Warped
from withstand.statistics.sequential import Schedule
from withstand.theory.spreads import is_even


def times_gain(X: Any, gains: Floats) -> Any:
    """The map x ↦ c·x, for a `Warp`."""
    return X * gains


class OnLine(ABC):
    """A model of the first column, with labels −1 and +1. A missing value is labelled +1."""

    @property
    def classes_(self) -> Labels:
        """The labels −1 and +1."""
        return np.array([-1, 1])

    def predict(self, X: Any) -> Labels:
        """Each row's label.

        Parameters
        ----------
        X : array or DataFrame
            The rows, of which only the first column counts.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._labels(np.asarray(X)[:, 0].astype(np.float64))

    @abstractmethod
    def _labels(self, values: Floats) -> Labels: ...

    @abstractmethod
    def _mass(self, start: float, end: float, label: int) -> float:
        """The share of the span on which the model does not give the label."""

    @abstractmethod
    def _holds(self, start: float, end: float, label: int) -> bool:
        """Whether the model gives the label on the whole closed span."""

    @abstractmethod
    def _suspects(self, start: float, end: float) -> Floats:
        """Points of the span among which each of its labels should occur."""

    def _describe(self) -> View:
        return own_view(self, self._as_model)

    def _as_model(self, measure: Measure, rows: Floats) -> BlackBox:
        if 0 in measure.schema.categories:
            raise InputError("this model reads numbers from the first column")
        return _View.of(self, signature_of(self), measure.schema, type(self).__name__)


@dataclass(eq=False)
class _View(BlackBox):
    def own_methods(self) -> list[Method]:
        return [_Spans()]


class _Spans(Prover, Estimator):
    """For measures that spread the first column evenly over a span."""

    def lacks(self, case: Case) -> str | None:
        measure = case.measure
        gain = (
            isinstance(measure, Warped) and measure.function is times_gain and is_even(measure.parameters, 0)
        )
        return None if gain or is_even(measure, 0) else "the first column is not spread evenly"

    def title(self, case: Case) -> str:
        return "the model's own exact arithmetic"

    def samples(self, case: Case) -> bool:
        return False

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        spans = _spans(case.measure, batch)
        known = {span: _mass(case.model.source, *span) for span in set(spans)}
        return Masses(Tally.known(np.array([known[span] for span in spans])))

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        source, safe, points = case.model.source, np.zeros(len(batch.rows), dtype=bool), batch.rows.copy()
        for row, (start, end, label) in enumerate(_spans(case.measure, batch)):
            if start < end and label in (-1, 1):
                safe[row], suspects = source._holds(start, end, label), source._suspects(start, end)
                points[row, 0] = suspects[np.argmax(source._labels(suspects) != label)]
            else:
                safe[row] = _mass(source, start, end, label) == 0
        return Claims(safe, [Suspects(np.flatnonzero(~safe), points[~safe])])


def _mass(source: OnLine, start: float, end: float, label: int) -> float:
    if start < end and label in (-1, 1):
        return float(source._mass(start, end, label))
    return float(source._labels(np.array([start]))[0] != label)


def _spans(measure: Measure, batch: Batch) -> list[tuple[float, float, Any]]:
    if isinstance(measure, Warped):
        gains = np.array(measure.parameters.hull(measure.origins(1)))[:, :, 0]
        start, end = np.sort(gains * batch.rows[:, 0], axis=0)
    else:
        assert isinstance(measure, Region)
        start, end = (side[:, 0] for side in measure.hull(batch.rows))
    return list(zip(start.tolist(), end.tolist(), batch.labels.tolist(), strict=True))
