"""What a counterexample changes in its row, and what the model then gives."""

import json
import pickle
import weakref
from collections.abc import Callable, Hashable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Ints
from withstand.audits.outcomes import Outcomes
from withstand.engine.evidence import Findings, Verdict
from withstand.engine.methods import Suspects
from withstand.engine.problem import Problem
from withstand.perturbations.base import changed

_MOST_TRIMMED_CHANGES = 200
_SPOOLED_IN_MEMORY = 2**20  # bytes
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def trimmed(problem: Problem, points: Floats) -> Floats:
    """Undo each of a row's changes in turn wherever it stays broken, which leaves the changes that matter."""
    if len(problem.measure.schema.shape) > 1 or not problem.measure.projects:
        return points
    untried = changed(problem.rows, points)
    untried[untried.sum(axis=1) > _MOST_TRIMMED_CHANGES] = False
    fewest, event = points.copy(), problem.driver.case.event
    while len(which := np.flatnonzero(untried.any(axis=1))):
        columns, trials = untried[which].argmax(axis=1), fewest[which]
        trials[np.arange(len(which)), columns] = problem.rows[which, columns]
        untried[which, columns] = False
        if not problem.measure.fills_enclosure:  # the columns that go with it follow
            trials = problem.measure.project(problem.rows[which], trials)
        fails = event.happened(problem.model, trials, problem.labels[which])
        fewest[which[fails]] = trials[fails]
    findings = Findings.none(
        points
    )  # a row keeps its point unless the replay, within its set, confirms the new one
    problem.driver.replay(problem.batch(), Suspects(np.arange(len(points)), fewest), findings)
    return findings.points


def changes_of(
    problem: Problem, points: Floats, values: Callable[[pd.Series], list[Any]] = pd.Series.tolist
) -> list[dict[Hashable, tuple[Any, Any]]]:
    """For each row, {column: (before, after)} in the user's values. Inputs such as images have no columns."""
    schema, moved = problem.measure.schema, changed(problem.rows, points)
    changes: list[dict[Hashable, tuple[Any, Any]]] = [{} for _ in points]
    if len(schema.shape) > 1:
        return changes
    frames = schema.frame(problem.rows), schema.frame(points)
    for column in np.flatnonzero(moved.any(axis=0)):
        which, name = np.flatnonzero(moved[:, column]), schema.columns[column]
        pairs = zip(*(values(frame.iloc[which, column]) for frame in frames), strict=True)
        for row, pair in zip(which.tolist(), pairs, strict=True):
            changes[row][name] = pair
    return changes


def change_table(problem: Problem, outcomes: Outcomes, points: Floats) -> pd.DataFrame:
    """For each broken row, the output that its counterexample gets, and its changes as a JSON object."""
    becomes, texts = np.full((2, len(points)), None, dtype=object)
    is_broken, is_table = outcomes.verdicts == Verdict.BROKEN, len(problem.measure.schema.shape) == 1
    becomes[is_broken], texts[is_broken] = outcomes.predictions[is_broken], "{}" if is_table else None
    which: Ints = np.flatnonzero(is_broken & changed(problem.rows, points).any(axis=1))
    if len(which):
        broken = problem.take(which)
        points = trimmed(broken, points[which])
        becomes[which] = broken.driver.case.event.observe(broken.model, points)
        if is_table:
            names = {name: str(name) for name in problem.measure.schema.columns}
            texts[which] = [
                _as_json({names[name]: pair for name, pair in changes.items()})
                for changes in changes_of(broken, points, _json_values)
            ]
    return pd.DataFrame({"becomes": becomes, "changes": texts}, dtype=object)


def _json_values(column: pd.Series) -> list[Any]:
    """A whole number is written as one, since whether its column is of floats may differ from chunk to chunk."""
    if column.dtype == np.float64 and np.all(column.to_numpy() % 1 > 0):
        return list(column.tolist())
    values = column.to_numpy(dtype=object, na_value=None).tolist()
    return [int(each) if isinstance(each, float) and each.is_integer() else each for each in values]


class Spool:
    """Tables in a temporary file, so that memory does not grow with them. A copy or a pickle holds them all."""

    def __init__(self, *tables: pd.DataFrame) -> None:
        self._file = SpooledTemporaryFile(_SPOOLED_IN_MEMORY)  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, self._file.close)
        for table in tables:
            self.add(table)

    def add(self, table: pd.DataFrame) -> None:
        self._starts.append(self._file.seek(0, 2))
        pickle.dump(table, self._file)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self)
