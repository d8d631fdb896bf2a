"""The two questions about each row: how often is the model wrong, and can it be made wrong at all?"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.engine.methods import Goal, Rare
from withstand.engine.problem import Problem, Progress
from withstand.engine.ranges import ScoreRange, ranges_of
from withstand.engine.results import ErrorMass, ModelSummary, Verification
from withstand.engine.unreached import estimates_of, why_unreached
from withstand.errors import InputError, check_count, check_positive, check_share
from withstand.events import Within
from withstand.limits import MAX_DRAWS
from withstand.perturbations.base import Perturbation
from withstand.statistics.rare import counted_draws, resolving_schedule
from withstand.statistics.sequential import fixed_schedule

_TOO_FEW_ERRORS = 10  # to tell a mass


def error_mass(
    model: Any,
    X: Any,
    y: Any,
    perturbation: Perturbation,
    draws: int = 10_000,
    alpha: float = 0.001,
    random_state: Any = 0,
    n_jobs: int | None = 1,
    *,
    threshold: float | None = None,
    within: float | None = None,
    first_row: int = 0,
    progress: Progress = None,
    rho: float | None = None,
) -> ErrorMass:
    """For each row, the chance that a random perturbation makes `model` miss its label.

    It is exact where the model's geometry allows. Other rows are sampled, and get confidence limits.

    Parameters
    ----------
    model : estimator, Pipeline, booster, ONNX model, PyTorch module or function
        A fitted model, as it is deployed. A function takes rows in the form of `X`, and returns their labels, or
        for `within` and `threshold` their numbers.
    X : array, DataFrame, sparse matrix, Tensor or DataLoader
        The rows. A DataLoader or Dataset that has labels gives them in place of a `y` of None.
    y : array or None
        Each row's label, or with `within` its true value. None holds each row to the model's own output on it.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    draws : int, default 10000
        For each row that is not exact.
    alpha : float, default 0.001
        The most that the chance can be of a sampled row's limits missing its mass.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    threshold : float, optional
        Judge the decision "the second of two classes where its probability is at least this".
    within : float, optional
        Judge a number instead: a regressor's prediction, or that probability, must stay within this of `y`.
    first_row : int, default 0
        Where the rows start in a larger table, which gives them the draws that they would have there.
    progress : callable, optional
        Is called with the number of rows just finished, which may be 0.
    rho : float, optional
        The smallest mass of interest, such as 1e-9. The geometry of an imported model then takes each row on until
        it has 100 errors or 100/rho draws, or bounds its mass. A row that it cannot take keeps the limits of its
        `draws`, and gets a `heuristic_estimate` by multilevel splitting if those saw too few errors.

    Returns
    -------
    ErrorMass
        Each row's `value`, its `lower` and `upper` limits, and whether it is `exact`.

    Examples
    --------
    >>> import withstand as ws
    >>> mass = ws.error_mass(lambda X: X[:, 0] > 0, [[0.5]], [True], ws.Box(1.0))
    >>> bool(mass.lower[0] < 0.25 < mass.upper[0])
    True
    """
    draws, alpha = check_count("draws", draws, most=MAX_DRAWS), check_share("alpha", alpha)
    problem = Problem.of(
        model, X, y, perturbation, random_state, n_jobs, first_row, threshold=threshold, within=within
    )
    result = masses_of(problem, masses_goal(draws, rho), alpha, progress)
    short = (
        []
        if rho is None
        else why_unreached(problem.driver, rho, add_estimates(problem, result, rho), len(result))
    )
    result.warnings = _warned(problem, perturbation, *short)
    return result


def verify(
    model: Any,
    X: Any,
    y: Any,
    perturbation: Perturbation,
    n_jobs: int | None = 1,
    *,
    threshold: float | None = None,
    within: float | None = None,
    budget: float = 1.0,
    alpha: float = 0.001,
    random_state: Any = 0,
    first_row: int = 0,
    progress: Progress = None,
) -> Verification:
    """For each row, whether `model` gives its label on the whole of its perturbation set.

    Every counterexample lies in the set and has been replayed on `model` itself. A proof needs the model's
    geometry, or a finite set that can be tried in full: otherwise a row is at best "unknown". Gaussian noise is
    refused, since it has no worst case.

    Parameters
    ----------
    model : estimator, Pipeline, booster, ONNX model, PyTorch module or function
        A fitted model, as it is deployed. A function takes rows in the form of `X`, and returns their labels, or
        for `within` and `threshold` their numbers.
    X : array, DataFrame, sparse matrix, Tensor or DataLoader
        The rows. A DataLoader or Dataset that has labels gives them in place of a `y` of None.
    y : array or None
        Each row's label, or with `within` its true value. None holds each row to the model's own output on it.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    threshold : float, optional
        Judge the decision "the second of two classes where its probability is at least this".
    within : float, optional
        Judge a number instead: a regressor's prediction, or that probability, must stay within this of `y`.
    budget : float, default 1.0
        Multiplies the effort on a row's worst case before it is given up as unknown.
    alpha : float, default 0.001
        For a smoothed model, the most that each row's chance of a false certificate can be.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    first_row : int, default 0
        Where the rows start in a larger table, which gives them the draws that they would have there.
    progress : callable, optional
        Is called with the number of rows just finished, which may be 0.

    Returns
    -------
    Verification
        Each row's `verdict`, with `counterexamples` and `safe_scale`.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> ws.verify(model, [[0.5], [2.0]], ["high", "high"], ws.Box(1.0)).verdict.tolist()
    ['broken', 'proved']
    """
    budget, alpha = check_positive("budget", budget, zero=True), check_share("alpha", alpha)
    problem = Problem.of(
        model,
        X,
        y,
        perturbation,
        random_state,
        n_jobs,
        first_row,
        threshold=threshold,
        within=within,
        alpha=alpha,
    )
    _require_bounded(problem)
    findings = problem.assess(Goal(budget), progress).findings
    return Verification(problem, findings, budget, _warned(problem, perturbation))


def score_range(
    model: Any,
    X: Any,
    perturbation: Perturbation,
    n_jobs: int | None = 1,
    *,
    budget: float = 1.0,
    random_state: Any = 0,
    progress: Progress = None,
) -> ScoreRange:
    """For each row, the lowest and the highest that a model's number can be on the row's set.

    The number is the probability of the second of two classes, or a regressor's prediction. Gaussian noise is
    refused, since it has no worst case.

    Parameters
    ----------
    model : estimator, Pipeline, booster, ONNX model, PyTorch module or function
        A fitted model, as it is deployed. A function takes rows in the form of `X`, and returns their numbers.
    X : array or DataFrame
        The rows.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    budget : float, default 1.0
        Multiplies the effort on each bound.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    progress : callable, optional
        Is called with the number of rows just finished, which may be 0.

    Returns
    -------
    ScoreRange
        Proved bounds, `lower` and `upper`, and the furthest values that the model gave inside the set, `lowest` and
        `highest`. For an imported model they meet to about 0.01% of the range, unless the `budget` runs out.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.linear_model import LinearRegression
    >>> found = ws.score_range(LinearRegression().fit([[0], [1]], [0, 2]), [[5.0]], ws.Box(0.5))
    >>> found.lower.round(3).tolist(), found.upper.round(3).tolist()
    ([9.0], [11.0])
    """
    budget = check_positive("budget", budget, zero=True)
    problem = Problem.of(
        model, X, None, perturbation, random_state, n_jobs, event=Within(0.0, is_labelled=False)
    )
    _require_bounded(problem)
    return replace(ranges_of(problem, budget, progress), warnings=_warned(problem, perturbation))


def _require_bounded(problem: Problem) -> None:
    if not problem.measure.bounded:
        raise InputError(
            "Gaussian noise is unbounded, so it has no worst case: use error_mass, or a Box or Ball"
        )


def _warned(problem: Problem, perturbation: Perturbation, *more: str) -> list[str]:
    """These results are arrays that a program reads, so their warnings are raised as well as kept."""
    found = [*problem.cautions(perturbation), *more]
    for caution in found:
        warnings.warn(caution, stacklevel=3)
    return found


def masses_goal(made: int, rho: float | None = None, counted: int | None = None, budget: float = 1.0) -> Goal:
    """A row gets `made` draws. For masses down to a `rho`, it gets up to `counted` where geometry settles them."""
    if rho is None:
        return Goal(schedule=fixed_schedule(made))
    rho = check_share("rho", rho)
    rare = Rare(rho, resolving_schedule(made, counted or counted_draws(rho)), budget)
    return Goal(schedule=fixed_schedule(made), rare=rare)


def masses_of(problem: Problem, goal: Goal, alpha: float, progress: Progress = None) -> ErrorMass:
    """`error_mass`, for a problem that is set up already."""
    tally = problem.assess(goal, progress).tally
    return ErrorMass(tally, alpha, ModelSummary.of(problem.driver), is_rare=goal.rare is not None)


def add_estimates(problem: Problem, mass: ErrorMass, rho: float) -> Floats:
    """Give one to each row whose draws were too few to tell its mass or reach `rho`, and return theirs."""
    unreached = (mass.draws > 0) & (mass.draws < 1 / rho) & (mass._tally.errors < _TOO_FEW_ERRORS)
    mass.heuristic_estimate = estimates_of(problem, unreached, rho)
    return np.asarray(mass.heuristic_estimate[unreached])
