"""Why a requirement is not met, and what could help: the parts of report.json that the page's "Why" shows."""

import math
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Ints
from withstand.audits import variants
from withstand.audits.outcomes import Outcomes
from withstand.audits.record import Record, lowest_keys, masses_in
from withstand.audits.requirements import Requirement
from withstand.engine.driver import Driver
from withstand.engine.evidence import Verdict
from withstand.report.sentences import in_row

_MOST_NAMED = 3  # confusions, or columns
_GAINS = {  # the columns of `features` that give each figure's gain on all rows
    "probabilistic": "gain_if_exact",
    "worst_case": "worst_case_gain_if_exact",
    "certified": "certified_gain_if_exact",
}


def diagnosis(
    document: dict[str, Any], requirements: list[Requirement], record: Record, groups: pd.Series | None
) -> dict[str, Any]:
    """The cause of each failed requirement, and the weakest class and group by the first figure that failed.

    A figure under errors goes before the clean one, since the page also ranks the columns by it.
    """
    failed = [
        _Failure(requirement, record, groups)
        for requirement, outcome in zip(requirements, document["requirements"], strict=True)
        if outcome["value"] is None or outcome["lower"] < outcome["least"]
    ]
    explained = [failure.explained(document["features"], len(failed)) for failure in failed]
    figures = [failure.requirement.figure for failure in failed]
    figure = min(figures, key=lambda name: name == "clean", default="probabilistic")
    return {
        "diagnosis": explained,
        "weakest": {
            "figure": figure,
            "class": _weakest(document["classes"], figure),
            "group": _weakest(document["groups"] and document["groups"]["figures"], figure),
        },
    }


def _weakest(table: list[dict[str, Any]] | None, figure: str) -> dict[str, Any] | None:
    """None if there is nothing to tell the rows of the table apart."""
    if not table or len({row[figure] for row in table}) == 1:
        return None
    row = min(table, key=lambda row: row[figure])
    return {"name": row["name"], "rows": row["rows"], **(in_row(row, figure) or {})}


class _Failure:
    """A failed requirement, with the rows that it is about."""

    def __init__(self, requirement: Requirement, record: Record, groups: pd.Series | None) -> None:
        self.requirement, self.record = requirement, record
        finding, parts = requirement.finding(record, groups), requirement.parts(record, groups)
        self.value = finding.figure.value
        self.weights: Floats = np.zeros(len(record))  # of each row in the figure
        if not math.isnan(self.value):
            for rows in parts.values() if requirement.scope == "balanced" else [parts[finding.subject]]:
                self.weights[rows] = 1 / len(self.weights[rows])
        self.members = self.weights > 0

    def explained(self, features: list[dict[str, Any]] | None, failures: int) -> dict[str, Any]:
        """The `failures` share one budget."""
        cause = self._cause()
        return {
            "requirement": str(self.requirement),
            "cause": cause,
            "rows": self.members.sum(),
            "clean": None if cause == "no_rows" else self._share(self.record.outcomes.correct),
            "confusions": self._confusions() if cause == "wrong_already" else None,
            "columns": self._columns(features, failures) if cause == "fragile" and features else None,
        }

    def _cause(self) -> str:
        record, least = self.record, self.requirement.least
        if math.isnan(self.value):
            return "no_rows"
        if self.value >= least:
            return "too_few_rows"
        if self.requirement.figure == "clean" or self._share(record.outcomes.correct) < least:
            return "wrong_already"
        return (
            "unknown_rows"
            if self._share(self._possible(record.outcomes, record.driver)) >= least
            else "fragile"
        )

    def _share(self, credit: Any) -> float:
        """Rounded, so that a share which equals the one required does not fall below it in the sum."""
        return round(float(np.average(credit, weights=self.weights)), 12)

    def _possible(self, outcomes: Outcomes, driver: Driver) -> Any:
        """The most that each row could add to the figure, were every unknown row safe."""
        if self.requirement.figure in ("worst_case", "certified"):
            return outcomes.verdicts != Verdict.BROKEN
        masses = masses_in(outcomes, self.record.settings, driver).value
        if self.requirement.figure == "average":
            return 1 - masses
        settings = self.record.settings
        return outcomes.below | (~outcomes.above & (settings.is_rare | (masses <= settings.rho)))

    def _confusions(self) -> list[dict[str, Any]] | None:
        """The pairs of a label and another prediction that cost the figure most."""
        if not self.record.event.has_classes:
            return None
        labels, outcomes = self.record.labels, self.record.outcomes
        table = pd.DataFrame({"label": labels, "prediction": outcomes.predictions, "weight": self.weights})
        sizes = table.label[self.members].value_counts()
        pairs = table[self.members & ~outcomes.correct].groupby(["label", "prediction"], sort=False).weight
        counts = pairs.size().to_dict()
        return [
            {"label": label, "prediction": other, "rows": counts[label, other], "of": sizes.loc[label]}
            for label, other in pairs.sum().nlargest(_MOST_NAMED).index
        ]

    def _columns(self, features: list[dict[str, Any]], failures: int) -> list[dict[str, Any]]:
        """The columns that would add most to the figure if they were exact."""
        if self.requirement.scope is None and (key := _GAINS.get(self.requirement.figure)) in features[0]:
            gains, rows = {row["column"]: row[key] for row in features}, features[0]["rows"]
        else:
            gains, rows = self._gains(failures)
        best = sorted(gains, key=lambda column: -gains[column])[:_MOST_NAMED]
        return [{"column": name, "gain": gains[name], "rows": rows} for name in best if gains[name] > 0]

    def _gains(self, failures: int) -> tuple[dict[Any, float], int]:
        """What `features` does not give: each column's gain in the average, or among some of the rows."""
        record, measure, held = (
            variants.economical(self.record),
            variants.by_column(self.record),
            self._sample(failures),
        )
        if not len(held):
            return {}, 0
        places = record.places(held)
        before, gains = self._possible(record.outcomes.take(places), record.driver), {}
        for column in np.flatnonzero(measure.sized):
            finer = variants.scaled(measure, np.where(np.arange(len(measure.moving)) == column, 0.0, 1.0))
            after = self._possible(*variants.examined_under(record, held, finer, shrunk=True))
            gain = np.average(np.subtract(after, before, dtype=np.float64), weights=self.weights[places])
            gains[measure.schema.columns[column]] = float(gain)
        return gains, len(held)

    def _sample(self, failures: int) -> Ints:
        """A random choice among the held rows that the requirement is about."""
        record = self.record
        held = record.sample(record.available, 0)
        held = held[self.members[record.places(held)]]
        problem = record.problem
        size = record.budget.rows("diagnosis", failures * int(problem.measure.moving.sum()))
        return held[lowest_keys(problem.seed, problem.positions[held], size)]
