"""The result of an audit."""

from withstand.arrays import Floats
from withstand.audits import figures
from withstand.audits.outcomes import Outcomes, Settings
from withstand.engine.problem import Problem
from withstand.engine.results import ErrorMass, ModelSummary
from withstand.perturbations.base import Perturbation


class Audit:
    """A model's accuracy from the average case to the worst, with limits for the population."""

    def __init__(
        self,
        problem: Problem,
        perturbation: Perturbation,
        settings: Settings,
        outcomes: Outcomes,
        points: Floats,
    ) -> None:
        self._problem, self._settings, self._outcomes, self._points = problem, settings, outcomes, points
        self.perturbation, self.rho, self.confidence = perturbation, settings.rho, settings.confidence
        solver = problem.solver
        self.model = ModelSummary.of(solver)
        # Each side of a row's limits is at the level of its test.
        self._masses = ErrorMass(outcomes.tally, 2 * settings.alpha, self.model, stopped_early=True)
        self.clean = figures.clean_accuracy(outcomes, settings)
        self.average = figures.average_accuracy(outcomes, self._masses.value, settings)
        self.probabilistic = figures.probabilistic_accuracy(outcomes, self._masses.value, settings, solver)
        bounded = solver.measure.bounded
        self.worst_case = figures.worst_case_accuracy(outcomes, settings) if bounded else None
        self.certified = (
            figures.worst_case_accuracy(outcomes, settings, certified=True)
            if bounded and solver.certifies
            else None
        )
