"""What `error_mass` and `verify` return."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.data.containers import with_index
from withstand.engine.driver import Driver
from withstand.engine.evidence import Findings, Tally, Verdict
from withstand.engine.methods import Goal
from withstand.engine.problem import Problem
from withstand.limits import MAX_COLUMNS
from withstand.rounding import BEYOND_REACH, EXACT_MASS_ERROR
from withstand.statistics import binomial, rare, sequential

_TIGHT = 1e-4  # of a mass: bounds that are closer than this differ by rounding alone
_ALL_BEYOND = BEYOND_REACH * MAX_COLUMNS
_VERDICT_NAMES = np.array([verdict.name.lower() for verdict in Verdict])


@dataclass(frozen=True)
class ModelSummary:
    """Which model a result is about, and how it was examined.

    Attributes
    ----------
    name : str
        The name of the model's class or function.
    kind : str
        "forest", "halfspaces", "composite", "black box", "network" or "smoothed".
    method : str
        How its rows were examined, in words.
    reason : str
        Why a black box was not imported, or "".

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> summary = ws.verify(model, [[2.0]], ["high"], ws.Box(1.0)).model
    >>> print(summary)
    DecisionTreeClassifier, examined as a forest
    """

    name: str
    kind: str  # "forest", "halfspaces", "composite", "black box", "network" or "smoothed"
    method: str
    reason: str  # why a black box was not imported

    @classmethod
    def of(cls, driver: Driver) -> "ModelSummary":
        return cls(driver.model.name, driver.kind, driver.method, driver.reason)

    def __str__(self) -> str:
        because = f", because {self.reason}" if self.reason else ""
        kind = {
            "halfspaces": "halfspaces",
            "smoothed": "a smoothed model",
            "composite": "a composite model",
        }.get(self.kind, f"a {self.kind}")
        return f"{self.name}, examined as {kind}{because}"


class ErrorMass:
    """Each row's error mass: the chance that a random perturbation makes the model wrong.

    Attributes
    ----------
    value : ndarray of float
        The mass, or for a sampled row the share of its draws that failed.
    lower, upper : ndarray of float
        Limits on the mass. Those of a sampled row miss it with probability at most `alpha`, and the others are
        certain.
    exact : ndarray of bool
        Where the value comes from the model's geometry or a finite set, and is right up to rounding.
    draws : ndarray of int
        How many each row took. At a ρ below 0.0001, or in the audit of a network, a row may have none and not be
        exact: the geometry then bounds its mass for certain.
    heuristic_estimate : ndarray of float
        From multilevel splitting, for the rows whose mass no draws or bounds could reach, and NaN for the others.
        It has no limits, and nothing else rests on it.
    alpha : float
        As it was given.
    model : ModelSummary
        Which model this is about, and how it was examined.
    warnings : list of str
        Signs that the result may mislead. They are also raised as warnings.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> mass = ws.error_mass(model, [[0.5], [2.0]], ["high", "high"], ws.Box(1.0))
    >>> mass.value.round(3).tolist(), mass.exact.tolist()
    ([0.25, 0.0], [True, True])
    """

    def __init__(
        self,
        tally: Tally,
        alpha: float,
        model: ModelSummary,
        stopped_early: bool = False,
        *,
        is_rare: bool = False,
        estimate: Floats | None = None,
    ) -> None:
        self._tally, self._stopped_early, self._is_rare = tally, stopped_early, is_rare
        self.alpha, self.model = alpha, model
        self.heuristic_estimate = np.broadcast_to(np.nan, len(tally.draws)) if estimate is None else estimate
        self.warnings: list[str] = []

    @property
    def draws(self) -> Ints:
        return self._tally.draws

    @cached_property
    def exact(self) -> Bools:
        low, high, draws = self._tally[:3]
        if not self._is_rare:
            return np.asarray((draws == 0) & (high - low <= EXACT_MASS_ERROR))
        return np.asarray((draws == 0) & (high - low <= _TIGHT * high + _ALL_BEYOND))

    @cached_property
    def value(self) -> Floats:
        low, high, draws, errors, doubtful = self._tally
        # What may lie beyond a Gaussian's enclosure would swamp a tiny mass that is known to all its digits.
        known = np.where((low > 0) & (high - low < _ALL_BEYOND), low, (low + high) / 2)
        return np.where(draws == 0, known, (errors + doubtful / 2) / np.maximum(draws, 1))

    @cached_property
    def lower(self) -> Floats:
        limit = sequential.anytime_lower_limit if self._stopped_early else binomial.lower_limit
        return self._limits(self._tally.low, self._tally.errors, rare.lower_limit if self._is_rare else limit)

    @cached_property
    def upper(self) -> Floats:
        limit = sequential.anytime_upper_limit if self._stopped_early else binomial.upper_limit
        possible = self._tally.errors + self._tally.doubtful
        return self._limits(self._tally.high, possible, rare.upper_limit if self._is_rare else limit)

    def _limits(self, certain: Floats, errors: Ints, limit: Any) -> Floats:
        limits, sampled = certain.copy(), self.draws != 0
        limits[sampled] = limit(errors[sampled], self.draws[sampled], self.alpha / 2)
        return limits

    def __len__(self) -> int:
        return len(self.draws)

    def __repr__(self) -> str:
        exact, sampled = int(self.exact.sum()), np.count_nonzero(self.draws)
        bounded, estimated = len(self) - exact - sampled, np.count_nonzero(~np.isnan(self.heuristic_estimate))
        return (
            f"<ErrorMass of {self.model}: mean {self.value.mean():.4g} over {len(self):,} rows, {exact:,} exact"
            + f", {bounded:,} bounded" * bool(bounded)
            + f" and {sampled:,} sampled at alpha = {self.alpha:g}"
            + f"; {estimated:,} have an estimate by splitting, without limits" * bool(estimated)
            + ">"
        )


class Verification:
    """Each row's worst case.

    "proved" means that no input in the row's set is misclassified, and "broken" that one was found. A smoothed
    model's rows may also be "certified", by a test that errs with probability at most `alpha`.

    Attributes
    ----------
    alpha : float
        As it was given.
    model : ModelSummary
        Which model this is about, and how it was examined.
    warnings : list of str
        Signs that the result may mislead. They are also raised as warnings.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> result = ws.verify(model, [[0.5], [2.0]], ["high", "high"], ws.Box(1.0))
    >>> model.predict(result.counterexamples).tolist()
    ['low', 'high']
    >>> result.safe_scale.round(2).tolist()
    [0.5, 2.0]
    """

    def __init__(self, problem: Problem, findings: Findings, budget: float, warnings: list[str]) -> None:
        self._problem, self._findings, self._budget = problem, findings, budget
        self.warnings = warnings
        self.model, self.alpha = ModelSummary.of(problem.driver), problem.driver.case.alpha

    @cached_property
    def verdict(self) -> Labels:
        """For each row, "proved", "broken", "unknown" or "certified"."""
        return verdict_names(self._findings.verdicts)

    @cached_property
    def counterexamples(self) -> Any:
        """Inputs in the form of `X`. A broken row's is in its set and misclassified; the others are unchanged."""
        return with_index(self._problem.measure.schema.decode(self._findings.points), self._problem.index)

    @cached_property
    def safe_scale(self) -> Floats:
        """The largest multiple of the perturbation at which each row is proved safe, or 0.

        It is found when first asked for, by bisection to 0.1% or better, and is at most 2**20.
        """
        problem, budget = self._problem, self._budget
        if (scales := problem.safe_scales(budget)) is not None:
            return scales
        fresh = Verification(problem, problem.assess(Goal(budget)).findings, budget, [problem.model.caution])
        self.__dict__ = vars(fresh)
        return np.zeros(len(self))

    def __len__(self) -> int:
        return len(self._findings.verdicts)

    def __repr__(self) -> str:
        counts = np.bincount(self._findings.verdicts, minlength=len(Verdict))
        shown = [f"{count:,} {name}" for name, count in zip(_VERDICT_NAMES, counts, strict=True) if count]
        return f"<Verification of {self.model}: {', '.join(shown)}>"


def verdict_names(verdicts: Ints) -> Labels:
    """`Verdict` codes as words."""
    return _VERDICT_NAMES[verdicts]
