"""The area under the ROC curve: how often a row of the second class scores above one of the first."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import rankdata

from withstand.arrays import Bools, Floats
from withstand.audits.figures import Figure
from withstand.audits.record import Record
from withstand.engine.driver import Driver
from withstand.engine.problem import Problem
from withstand.engine.ranges import ranges_of
from withstand.errors import InputError
from withstand.events import Within
from withstand.models.importing import as_model
from withstand.randomness import Stream, subkeys

_DRAWS = 32


class Areas:
    """The area under the ROC curve, with limits for the population. `Audit.auc` makes one.

    Attributes
    ----------
    clean : Figure
        On the rows as they are.
    average : Figure
        Under random errors, from 32 draws of each row.
    worst_case : Figure or None
        At least this, where each row of the second class gets its lowest probability and each other its highest. It
        is None under Gaussian noise.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> areas = ws.audit(model, X, y, ws.Box(0.25)).auc()
    >>> areas.clean.value, areas.worst_case.value
    (1.0, 1.0)
    """

    def __init__(self, record: Record) -> None:
        self._figures = found = _figures(record)
        self.clean, self.average, self.worst_case = found["clean"], found["average"], found.get("worst_case")

    def __repr__(self) -> str:
        lines = (f"  {name.replace('_', ' '):12}{figure}" for name, figure in self._figures.items())
        return "\n".join(["Area under the ROC curve", *lines])


def _figures(record: Record) -> dict[str, Figure]:
    if not (record.event.is_labelled and record.event.has_classes):
        raise InputError("the AUC needs an audit with labels of two classes")
    problem, confidence = record.problem.take(record.sample(record.available, 0)), record.settings.confidence
    scored = _with_scores(problem)
    second = problem.labels == (1 if scored.model.classes is None else scored.model.classes[1])
    if len(np.unique(problem.labels)) != 2 or not second.any():
        raise InputError("the AUC needs rows of both of the model's two classes, and of no other")
    pairs, keys = int(min(second.sum(), (~second).sum())), subkeys(scored.batch().keys, Stream.AUDIT)

    def figure(least: float, most: float, basis: str) -> Figure:
        lower, upper = _limit(least, pairs, confidence), 1 - _limit(1 - most, pairs, confidence)
        extent = (least, most) if most > least else None
        return Figure(least, lower, upper, confidence, "at least" if extent else basis, extent=extent)

    clean = area(scored.labels, second)
    draws = (scored.measure.draw(scored.rows, keys, number, 1)[:, 0] for number in range(_DRAWS))
    average = float(np.mean([area(scored.outputs(points), second) for points in draws]))
    found = {"clean": figure(clean, clean, "exact"), "average": figure(average, average, "sampled")}
    if scored.measure.bounded:
        ranges = ranges_of(scored, record.settings.budget)
        least = area(np.where(second, ranges.lower, ranges.upper), second)
        found["worst_case"] = figure(
            least, area(np.where(second, ranges.lowest, ranges.highest), second), "exact"
        )
    return found


def area(scores: Floats, second: Bools) -> float:
    """Mann and Whitney's statistic, in which a tie counts for a half."""
    count, others = second.sum(), (~second).sum()
    return float((rankdata(scores)[second].sum() - count * (count + 1) / 2) / (count * others))


def _limit(value: float, pairs: int, confidence: float) -> float:
    """A lower limit on the population's area.

    The statistic is an average of means over `pairs` independent pairs, so Chernoff's bound for one such mean holds
    for it too (Hoeffding, 1963, section 5).
    """
    allowed = np.log(2 / (1 - confidence)) / pairs

    def excess(mean: float) -> float:
        return float(rel_entr(value, mean) + rel_entr(1 - value, 1 - mean) - allowed)

    return 0.0 if value <= 0 or excess(1e-300) <= 0 else float(brentq(excess, 1e-300, value))


def _with_scores(problem: Problem) -> Problem:
    """The same rows, with the model giving its probabilities, which are also their targets."""
    case, event = problem.driver.case, Within(0.0, is_labelled=False)
    model = as_model(case.model.source, case.measure, problem.rows, event.asks)
    if case.model.caution:  # its import has been withdrawn
        model = model.as_black_box(case.model.reason)
    scored = replace(problem, driver=Driver(replace(case, model=model, event=event)))
    scored.labels = scored.outputs(scored.rows)
    return scored
