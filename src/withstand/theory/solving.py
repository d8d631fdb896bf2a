"""Models on a line that work out their own error masses, so that the ordinary engine audits them exactly."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.engine.evidence import Batch, Findings, Tally, Verdict
from withstand.engine.problem import solver_for
from withstand.engine.solver import SelfSolving, Solver
from withstand.errors import InputError
from withstand.models.black_box import BlackBox, SelfDescribed
from withstand.models.importers import signature_of
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.warp import Warped
from withstand.statistics.sequential import Schedule
from withstand.theory.spreads import is_even


def times_gain(X: Any, gains: Floats) -> Any:
    """The map x ↦ c·x, for a `Warp`."""
    return X * gains


class OnLine(SelfDescribed):
    """A model of the first column, with labels −1 and +1. A missing value is labelled +1."""

    @property
    def classes_(self) -> Labels:
        return np.array([-1, 1])

    def predict(self, X: Any) -> Labels:
        """Each row's label."""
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

    def _as_model(self, measure: Measure, rows: Floats) -> BlackBox:
        if 0 in measure.schema.categories:
            raise InputError("this model reads numbers from the first column")
        return _View.of(self, signature_of(self), measure.schema, type(self).__name__)


@dataclass(eq=False)
class _View(BlackBox, SelfSolving):
    def solver(self, measure: Measure) -> Solver:
        gain = (
            isinstance(measure, Warped) and measure.function is times_gain and is_even(measure.parameters, 0)
        )
        if gain or is_even(measure, 0):
            return _SpanSolver(self, measure)
        return solver_for(BlackBox(**vars(self)), measure)


class _SpanSolver(Solver):
    """For measures that spread the first column evenly over a span."""

    method = "the model's own exact arithmetic"
    samples = False
    proves = True

    def masses(self, batch: Batch, schedule: Schedule) -> Tally:
        spans = self._spans(batch)
        known = {span: self._mass(*span) for span in set(spans)}
        return Tally.known(np.array([known[span] for span in spans]))

    def worst_case(self, batch: Batch, budget: float) -> Findings:
        source, findings, points = self.model.source, Findings.none(batch.rows), batch.rows.copy()
        for row, (start, end, label) in enumerate(self._spans(batch)):
            if start < end and label in (-1, 1):
                holds, suspects = source._holds(start, end, label), source._suspects(start, end)
                points[row, 0] = suspects[np.argmax(source._labels(suspects) != label)]
            else:
                holds = self._mass(start, end, label) == 0
            findings.verdicts[row] = Verdict.PROVED if holds else Verdict.UNKNOWN
        if isinstance(self.measure, Region):
            rest = np.flatnonzero(findings.verdicts == Verdict.UNKNOWN)
            self.confirm(batch, rest, points[rest], findings)
        else:
            self.search(batch, budget, findings)
        return findings

    def assess(self, batch: Batch, schedule: Schedule, budget: float) -> tuple[Tally, Findings]:
        return self.masses(batch, schedule), self.worst_case(batch, budget)

    def _mass(self, start: float, end: float, label: int) -> float:
        if start < end and label in (-1, 1):
            return float(self.model.source._mass(start, end, label))
        return float(self.model.source._labels(np.array([start]))[0] != label)

    def _spans(self, batch: Batch) -> list[tuple[float, float, Any]]:
        measure = self.measure
        if isinstance(measure, Warped):
            gains = np.array(measure.parameters.hull(measure.origins(1)))[:, :, 0]
            start, end = np.sort(gains * batch.rows[:, 0], axis=0)
        else:
            assert isinstance(measure, Region)
            start, end = (side[:, 0] for side in measure.hull(batch.rows))
        return list(zip(start.tolist(), end.tolist(), batch.labels.tolist(), strict=True))
