"""The lowest and the highest that a model's number can be on each row's set."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.engine.driver import Assessment, Driver, granted
from withstand.engine.evidence import Batch, Findings, Tally, Verdict
from withstand.engine.methods import Goal
from withstand.engine.problem import Problem, Progress
from withstand.engine.results import ModelSummary
from withstand.events import Beyond
from withstand.models.black_box import BlackBox
from withstand.randomness import Stream, subkeys

_ROUNDS = 48
_PRECISION = 1e-4  # of the distance from a row's own value to its bound
_SHARE_OF_BUDGET = 0.01  # for each round
_DRAWS = 64
_STRAY = 1e-5  # how far rounding may take a probability beyond 0 or 1


@dataclass(frozen=True, eq=False)
class ScoreRange:
    """For each row, how far the second class's probability, or a regressor's prediction, can go on its set.

    The true extremes lie from `lower` to `lowest`, and from `highest` to `upper`.

    Attributes
    ----------
    lower, upper : ndarray of float
        Proved bounds. Where nothing is proved, they are 0 and 1 for a probability, and infinite for a prediction.
    lowest, highest : ndarray of float
        Values that the model itself gave at points of the set.
    model : ModelSummary
        Which model this is about, and how it was examined.
    warnings : list of str
        Signs that the result may mislead. They are also raised as warnings.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> found = ws.score_range(model, [[0.5], [2.0]], ws.Box(1.0))  # of the probability of "low"
    >>> found.lowest.tolist(), found.highest.tolist()
    ([0.0, 0.0], [1.0, 0.0])
    """

    lower: Floats
    upper: Floats
    lowest: Floats
    highest: Floats
    model: ModelSummary
    warnings: list[str]

    def __len__(self) -> int:
        return len(self.lower)

    def __repr__(self) -> str:
        return (
            f"<ScoreRange of {self.model}: {len(self):,} rows, whose median width is at least "
            f"{np.median(self.highest - self.lowest):.4g} and at most {np.median(self.upper - self.lower):.4g}>"
        )


def ranges_of(problem: Problem, budget: float, progress: Progress = None) -> ScoreRange:
    """For a problem whose model gives numbers, and whose targets are the rows' own."""
    sides = []
    for side in (-1, 1):
        driver = Driver(replace(problem.driver.case, event=Beyond(side)))
        parts = problem.map(_extreme, driver, side, budget, progress=progress if side > 0 else None)
        bounds, values = np.concatenate(parts, axis=1)
        if (safer := _doubted(replace(problem, driver=driver, labels=bounds))) is not None:
            problem.driver = safer
            return ranges_of(problem, budget)
        sides.append((bounds, values))
    (lower, lowest), (upper, highest) = sides
    least, most = _ends(problem.model, lowest, highest)
    lower, upper = np.maximum(lower, np.minimum(least, lowest)), np.minimum(upper, np.maximum(most, highest))
    return ScoreRange(lower, upper, lowest, highest, ModelSummary.of(driver), [])


def _ends(model: BlackBox, lowest: Floats, highest: Floats) -> tuple[float, float]:
    """Some `predict_proba`s give logits. An import shows which, and any other is believed until it is seen to."""
    if model.link is not None:
        return model.link.ends
    are_chances = model.classes is not None and np.all((lowest >= -_STRAY) & (highest <= 1 + _STRAY))
    return (0.0, 1.0) if are_chances else (-np.inf, np.inf)


def _doubted(problem: Problem) -> Driver | None:
    """The tripwire, on the claim that no row goes beyond its bound."""
    count = len(problem.rows)
    findings = Findings(granted(np.isfinite(problem.labels)), problem.rows)
    found = Assessment(Tally.unsettled(count), findings, np.zeros(count), np.zeros(0))
    return problem.driver.doubted(problem.batch, found)


def _extreme(batch: Batch, driver: Driver, side: int, budget: float) -> Floats:
    """Each row's bound on one side, and the furthest value that was seen. Inside, further is greater.

    Rounds take turns: one tries to prove that the best value so far is the extreme, and the next halves what is
    left. A round that fails brings a better value, or else only tells that no bound is in reach down there.
    """
    start = side * batch.labels
    best, bound = side * _seen(batch, driver, side, budget), np.full(len(start), np.inf)
    floor, unit = best.copy(), np.maximum(np.abs(start), 1e-9)
    active = np.arange(len(start) if driver.proves and driver.model.is_steady else 0)
    for number in range(_ROUNDS):
        precision = np.maximum(_PRECISION * np.abs(bound - start), 1e-12 * unit)
        active = active[np.isinf(bound[active]) | (bound - floor > precision)[active]]
        if not len(active):
            break
        closer = (floor + bound) / 2 if number % 2 else floor + precision / 2
        trials = np.where(np.isinf(bound), floor + unit * 0.3 * 4.0**number, closer)[active]
        safe, values = _try(batch.take(active)._replace(labels=side * trials), driver, budget)
        best[active] = np.fmax(best[active], side * values)
        too_low = ~safe & np.isfinite(bound[active])
        bound[active[safe]], floor[active[too_low]] = trials[safe], trials[too_low]
        floor = np.maximum(floor, best)
    return side * np.stack([bound, best])


def _try(batch: Batch, driver: Driver, budget: float) -> tuple[Any, Floats]:
    """Which rows stay within their targets, and the value at each counterexample, or NaN."""
    assert driver.prover is not None
    claims, findings = (
        driver.prover.prove(driver.case, batch, Goal(budget * _SHARE_OF_BUDGET)),
        Findings.none(batch.rows),
    )
    for suspects in claims.suspects:
        driver.replay(batch, suspects, findings)
    broken, values = findings.verdicts == Verdict.BROKEN, np.full(len(batch.rows), np.nan)
    if broken.any():
        values[broken] = driver.model.predict(findings.points[broken])
    return claims.safe & ~broken, values


def _seen(batch: Batch, driver: Driver, side: int, budget: float) -> Floats:
    """The furthest value at the row itself and at draws. With no prover to find the rest, a search joins in."""
    measure, everyone = driver.measure, np.arange(len(batch.rows))
    best = np.where(measure.contains(batch.rows, batch.rows), side * batch.labels, -np.inf)

    def see(which: Ints, points: Floats) -> None:
        rows = batch.rows[which]
        if len(which):
            values = driver.model.predict(measure.rounded_inwards(rows, measure.project(rows, points)))
            np.maximum.at(best, which, side * values)

    keys = subkeys(batch.keys, Stream.SEARCH)
    for number in range(1 if driver.proves else _DRAWS):
        see(everyone, measure.draw(batch.rows, keys, number, 1)[:, 0])
    if not driver.proves:  # a target out of reach keeps the search going
        far = batch._replace(labels=side * (best + 1e3 * (np.abs(best) + 1)))
        see(*driver.attacks[0].attack(driver.case, far, budget)[0][:2])
    return side * best
