"""A model, a perturbation and labelled rows, checked and ready to be worked on in chunks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from withstand.arrays import Floats, Ints, Labels
from withstand.data.containers import index_of, label_array
from withstand.data.schema import Schema
from withstand.engine.cautions import Census, cautions
from withstand.engine.evidence import Batch
from withstand.engine.family import FamilySolver
from withstand.engine.forest import ForestSolver
from withstand.engine.linear import LinearSolver
from withstand.engine.solver import VALUES_AT_ONCE, SelfSolving, Solver
from withstand.errors import check_count, check_jobs
from withstand.models.black_box import BlackBox
from withstand.models.checking import check_encoding
from withstand.models.cores.linear import Halfspaces
from withstand.models.cores.trees import Forest
from withstand.models.importers import signature_of
from withstand.models.importing import as_model, seen_under
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure, Perturbation, bind
from withstand.perturbations.finite import Family
from withstand.perturbations.independent import Independent
from withstand.randomness import row_keys, seed_from

Result = TypeVar("Result")
Progress = Callable[[int], Any] | None  # called with the number of rows just finished


def solver_for(model: BlackBox, measure: Measure) -> Solver:
    """The strongest solver for a model under a measure."""
    if isinstance(model, SelfSolving):
        return model.solver(measure)
    if isinstance(measure, Family):
        return FamilySolver(model, measure)
    if isinstance(measure, Independent | NormBall):
        if isinstance(model, Forest):
            return ForestSolver(model, measure)
        if isinstance(model, Halfspaces):
            return LinearSolver(model, measure)
    if model.kind == "network":
        return import_module("withstand.engine.network").NetworkSolver(model, measure)
    return Solver(model, measure)


@dataclass(frozen=True, eq=False)
class Problem:
    """What `error_mass`, `verify` and `audit` work on."""

    solver: Solver
    rows: Floats
    labels: Labels
    positions: Ints  # which, with the seed, decide each row's draws
    seed: int
    n_jobs: int | None
    index: pd.Index | None = None  # of the user's frame

    @classmethod
    def of(
        cls,
        model: Any,
        X: Any,
        y: Any,
        perturbation: Perturbation,
        random_state: Any = 0,
        n_jobs: int | None = 1,
        first_row: int = 0,
        earlier: Schema | None = None,
    ) -> Self:
        """Check the user's arguments, and import the model. `earlier` is the schema of the table's last chunk."""
        check_jobs(n_jobs)
        if type(X).__module__.startswith("torch.utils.data"):
            X, y = import_module("withstand.models.network").read_loader(X, y)
        measure, rows = bind(perturbation, X, signature_of(model), earlier)
        labels, seed = label_array(y, len(rows)), seed_from(random_state)
        view = as_model(model, measure, rows)
        view.check_labels(rows, labels)
        if isinstance(view, Forest | Halfspaces) and not measure.schema.is_plain:
            check_encoding(view, X, rows)
        positions = np.arange(len(rows)) + check_count("first_row", first_row, least=0)
        return cls(solver_for(view, measure), rows, labels, positions, seed, n_jobs, index_of(X))

    @property
    def model(self) -> BlackBox:
        return self.solver.model

    @property
    def measure(self) -> Measure:
        return self.solver.measure

    def census(self, perturbation: Perturbation) -> Census:
        return Census.of(self.model, perturbation, self.measure, self.rows, self.labels)

    def cautions(self, perturbation: Perturbation, census: Census | None = None) -> list[str]:
        """The warnings on these rows, or on the whole table that `census` is of."""
        return cautions(self.model, perturbation, self.measure, census or self.census(perturbation))

    def take(self, which: Any) -> Self:
        """The problem on some of the rows, which keep their draws."""
        return replace(
            self,
            rows=self.rows[which],
            labels=self.labels[which],
            positions=self.positions[which],
            index=None,
        )

    def under(self, measure: Measure) -> Self:
        """The problem under another measure on the same columns, such as a scaled one."""
        solver = solver_for(seen_under(self.model, measure, self.rows), measure)
        solver.alpha = self.solver.alpha
        return replace(self, solver=solver)

    def map(self, work: Callable[..., Result], *arguments: Any, progress: Progress = None) -> list[Result]:
        """`work(batch, *arguments)` on each chunk of rows, in order, through joblib. It prefers threads."""
        count, jobs = len(self.rows), effective_n_jobs(self.n_jobs)
        size = min(self.solver.chunk_rows, max(1, 2 * VALUES_AT_ONCE // self.rows.shape[1]))
        if jobs > 1:
            size = min(size, -(-count // (8 * jobs)))
        spans = [slice(first, first + size) for first in range(0, count, size)]
        batches = (
            Batch(self.rows[span], self.labels[span], row_keys(self.seed, self.positions[span]))
            for span in spans
        )
        if jobs == 1:
            outcomes = (work(batch, *arguments) for batch in batches)
        else:
            pool = Parallel(self.n_jobs, prefer="threads", return_as="generator")
            outcomes = pool(delayed(_locally)(work, batch, *arguments) for batch in batches)
        results = []
        for outcome, span in zip(outcomes, spans, strict=True):
            results.append(outcome)
            if progress is not None:
                progress(len(self.labels[span]))
        return results


def _locally(work: Callable[..., Result], *arguments: Any) -> Result:
    """A model's own joblib calls stay on the worker. Sent back to a cluster, each would cost a round trip."""
    with parallel_config(backend="threading", n_jobs=1):
        return work(*arguments)
