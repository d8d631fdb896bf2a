"""An audit of a table that is read a chunk at a time."""

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from withstand.arrays import Floats, Ints, Labels
from withstand.audits.accuracies import group_series
from withstand.audits.changes import Spool, change_table
from withstand.audits.fragile import MOST_FRAGILE, fragility, most_fragile
from withstand.audits.outcomes import Outcomes, Settings, examine_and_estimate
from withstand.audits.overlap import Overlap
from withstand.audits.record import Record, Streamed, absorb, lowest_keys, masses_in, sample_limit
from withstand.engine.cautions import Census
from withstand.engine.driver import Driver
from withstand.engine.evidence import Verdict
from withstand.engine.problem import Problem, Progress
from withstand.errors import InputError
from withstand.perturbations.base import Perturbation


def examine_chunks(
    model: Any,
    chunks: Iterable[tuple[Any, ...]],
    perturbation: Perturbation,
    settings: Settings,
    seed: int,
    n_jobs: int | None,
    first_row: int,
    progress: Progress,
    **question: Any,
) -> Record:
    """`question` holds the `threshold` and `within` of `Problem.of`."""
    collector, overlap = _Collector(perturbation, settings, first_row, question), Overlap.of(model)
    for chunk in chunks:
        if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
            raise InputError(f"each chunk must be (X, y) or (X, y, groups), not a {type(chunk).__name__}")
        if getattr(chunk[0], "shape", ())[:1] == (0,):
            continue
        try:
            problem = collector.problem(model, chunk[0], chunk[1], seed, n_jobs)
        except InputError as error:
            if collector.held is None:
                raise
            raise InputError(
                f"in the chunk that starts at row position {collector.next_row:,}: {error}"
            ) from error
        overlap.add(chunk[0])
        collector.add(problem, *examine_and_estimate(problem, settings, progress), chunk[0], *chunk[2:])
    if collector.held is None:
        raise InputError("the data have no rows")
    outcomes, index, streamed = collector.finish()
    held, labels = collector.held, streamed.labels[streamed.held]
    problem = replace(
        collector.problem(
            model, held.inputs, labels if streamed.driver.case.event.is_labelled else None, seed, n_jobs
        ),
        positions=held.positions,
    )
    if (
        streamed.driver.prover is None
    ):  # an import that failed on one chunk is not trusted for proofs on the others
        outcomes.verdicts[outcomes.verdicts != Verdict.BROKEN] = Verdict.UNKNOWN
    if not streamed.driver.model.is_steady:
        outcomes.verdicts[:] = Verdict.UNKNOWN
    if streamed.driver.model.caution:
        _forget_masses(outcomes, collector.trusted_rows, only_exact=not streamed.driver.model.is_steady)
    points = problem.measure.schema.encode(held.points)
    return Record(settings, outcomes, index, problem, points, streamed, overlap.warnings())


def _forget_masses(outcomes: Outcomes, count: int, only_exact: bool) -> None:
    """The rows before the tripwire was hit cannot be read again. One doubtful draw gives each the limits 0 and 1."""
    rows = np.flatnonzero((outcomes.draws[:count] == 0) | (not only_exact))
    for name, value in {
        "low": 0,
        "high": 1,
        "draws": 1,
        "errors": 0,
        "doubtful": 1,
        "below": 0,
        "above": 0,
    }.items():
        getattr(outcomes, name)[rows] = value


class _Held(NamedTuple):
    """The rows that may be needed later. They stay in the user's form, since each chunk has its own encoding."""

    positions: Ints
    fragility: Floats
    inputs: Any
    points: Any

    def take(self, which: Ints) -> "_Held":
        return _Held(*(_safe_indexing(part, which) for part in self))


class _Collector:
    def __init__(
        self, perturbation: Perturbation, settings: Settings, first_row: int, question: dict[str, Any]
    ) -> None:
        self.question = question
        self.perturbation = perturbation
        self.settings, self.first_row, self.next_row = settings, first_row, first_row
        self.fields: list[list[Any]] = [[] for _ in Outcomes._fields]
        self.labels: list[Labels] = []
        self.indexes: list[pd.Index] = []
        self.groups: list[pd.Series] = []
        self.drivers: list[Driver] = []
        self.digest = hashlib.sha256()
        self.census: Census | None = None
        self.held: _Held | None = None
        self.changes = Spool()
        self.trusted_rows = 0  # those that came before any hit of the tripwire

    def problem(self, model: Any, X: Any, y: Any, seed: int, n_jobs: int | None) -> Problem:
        earlier = self.drivers[0] if self.drivers else None
        return Problem.of(
            model,
            X,
            y,
            self.perturbation,
            seed,
            n_jobs,
            self.next_row,
            alpha=self.settings.alpha,
            earlier=earlier,
            **self.question,
        )

    def add(self, problem: Problem, outcomes: Outcomes, points: Floats, X: Any, groups: Any = None) -> None:
        """Take in one examined chunk."""
        schema, count = problem.measure.schema, len(problem.rows)
        last = self.drivers[0].measure.schema if self.drivers else schema
        if (schema.container, schema.shape, schema.names) != (last.container, last.shape, last.names):
            raise InputError(f"the chunk at row position {self.next_row} has other columns than the first")
        if self.drivers and problem.driver.case.event != self.drivers[0].case.event:
            raise InputError("either every chunk has labels, or none has")
        if groups is not None:
            series = group_series(groups, count)
            self.groups.append(pd.Series(_shared(series.to_numpy()), dtype=object, name=series.name))
        self.labels.append(_shared(problem.labels))
        if len(self.groups) not in (0, len(self.labels)):
            raise InputError("either every chunk has groups, or none has")
        shared = outcomes._replace(predictions=_shared(outcomes.predictions))
        for parts, array in zip(self.fields, shared, strict=True):
            parts.append(array)
        if isinstance(X, pd.DataFrame):
            self.indexes.append(X.index)
        self.drivers = [max([problem.driver, *self.drivers], key=_weakness)]
        self.next_row += count
        self.trusted_rows += 0 if problem.model.caution else count
        absorb(self.digest, problem)
        census = problem.census(self.perturbation)
        self.census = census if self.census is None else self.census + census
        self._hold(problem, outcomes, points, X)
        self.changes.add(change_table(problem, outcomes, points))

    def finish(self) -> tuple[Outcomes, pd.Index, Streamed]:
        """Join the chunks, a field at a time so that little is held twice."""
        assert self.held is not None and self.census is not None
        outcomes = Outcomes(*(np.concatenate(self.fields.pop(0)) for _ in Outcomes._fields))
        numbered_afresh = all(index.equals(pd.RangeIndex(len(index))) for index in self.indexes)
        if not self.indexes or (numbered_afresh and len(self.indexes) > 1):
            index = pd.RangeIndex(self.first_row, self.next_row)
        else:
            index = self.indexes[0].append(self.indexes[1:])
        groups = pd.concat(self.groups, ignore_index=True) if self.groups else None
        places = self.held.positions - self.first_row
        labels, digest = np.concatenate(self.labels), self.digest.hexdigest()
        streamed = Streamed(labels, places, self.drivers[0], groups, digest, self.census, self.changes)
        return outcomes, index, streamed

    def _hold(self, problem: Problem, outcomes: Outcomes, points: Floats, X: Any) -> None:
        def needed(positions: Ints, scores: Floats) -> Ints:
            sample = lowest_keys(problem.seed, positions, sample_limit(problem))
            return np.union1d(sample, most_fragile(scores, MOST_FRAGILE))

        schema = problem.measure.schema
        scores = fragility(outcomes, masses_in(outcomes, self.settings, problem.driver).value)
        which = needed(problem.positions, scores)
        if schema.container in ("array", "sparse"):
            inputs = schema.decode(problem.rows[which])
        else:
            inputs = _safe_indexing(
                np.asarray(X, dtype=object) if schema.container == "objects" else X, which
            )
        held = _Held(problem.positions[which], scores[which], inputs, schema.decode(points[which]))
        if self.held is not None:
            held = _Held(*map(_stacked, self.held, held))
        self.held = held.take(needed(held.positions, held.fragility))


def _weakness(driver: Driver) -> tuple[bool, ...]:
    return not driver.model.is_steady, driver.prover is None, bool(driver.model.caution), driver.samples


def _shared(values: Labels) -> Labels:
    """A copy in which equal texts are one object, and which keeps no larger array alive."""
    if values.dtype != object:
        return values.copy()
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return distinct[codes]


def _stacked(first: Any, second: Any) -> Any:
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    if not isinstance(first, pd.DataFrame):
        return sys.modules["polars"].concat([first, second], how="vertical_relaxed")
    stacked = pd.concat([first, second], ignore_index=True)
    for name in first:  # concat undoes a categorical if the two differ. The first one's order stays
        if first[name].dtype == "category" and stacked[name].dtype != "category":
            own = first[name].dtype
            added = [value for value in stacked[name].dropna().unique() if value not in own.categories]
            stacked[name] = stacked[name].astype(pd.CategoricalDtype([*own.categories, *added], own.ordered))
    return stacked
