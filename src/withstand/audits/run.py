"""The audit."""

from typing import Any

from withstand.audits.outcomes import Settings, examine
from withstand.audits.result import Audit
from withstand.engine.problem import Problem, Progress
from withstand.perturbations.base import Perturbation


def audit(
    model: Any,
    X: Any,
    y: Any,
    perturbation: Perturbation,
    rho: float = 0.01,
    confidence: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = 1,
    *,
    draws: int | None = None,
    alpha: float = 0.001,
    budget: float = 1.0,
    first_row: int = 0,
    progress: Progress = None,
) -> Audit:
    """How often `model` stays right under a perturbation: clean, on average, at `rho`, and in the worst case.

    Each figure's limits hold the population's value with probability `confidence`, provided that the rows are
    independent, come from that population, and played no part in making the model.

    A row that must be sampled draws until a test at level `alpha` puts its error mass on one side of `rho`, or
    until it has had `draws` draws: by default 10,000, or 100/rho if that is more. `budget` is as in `verify`,
    and `first_row` and `progress` as in `error_mass`.
    """
    settings = Settings.of(rho, confidence, draws, alpha, budget)
    problem = Problem.of(model, X, y, perturbation, random_state, n_jobs, first_row, alpha=settings.alpha)
    outcomes, points = examine(problem, settings, progress)
    return Audit(problem, perturbation, settings, outcomes, points, getattr(X, "index", None))
