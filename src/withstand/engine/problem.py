"""A model, a perturbation and labelled rows, checked and ready to be worked on in chunks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Ints, Labels
from withstand.data.containers import index_of, label_array
from withstand.engine import tripwire
from withstand.engine.cautions import Census, cautions
from withstand.engine.driver import Assessment, Driver
from withstand.engine.evidence import Batch, Verdict, joined
from withstand.engine.methods import ROWS_AT_ONCE, VALUES_AT_ONCE, Case, Goal
from withstand.engine.workers import count_workers, in_parallel
from withstand.errors import check_count, check_jobs
from withstand.events import Event, event_for
from withstand.models.black_box import BlackBox
from withstand.models.checking import check_encoding
from withstand.models.importers import signature_of
from withstand.models.importing import as_model, seen_under
from withstand.perturbations.base import Measure, Perturbation, bind
from withstand.progress import Progress as Progress
from withstand.progress import Watch
from withstand.randomness import row_keys, seed_from

Result = TypeVar("Result")
_CAUTION_ROWS = 32


@dataclass(eq=False)
class Problem:
    """What `error_mass`, `verify` and `audit` work on. Its driver changes only if the tripwire is hit."""

    driver: Driver
    rows: Floats
    labels: Labels
    positions: Ints  # which, with the seed, decide each row's draws
    seed: int
    n_jobs: int | None
    index: pd.Index | None = None  # of the user's frame
    has_tripwire: bool = True
    about_search: frozenset[str] = frozenset()  # the cautions of its attacks, once they have run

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
        *,
        threshold: Any = None,
        within: Any = None,
        event: Event | None = None,
        alpha: float = 0.001,
        earlier: Driver | None = None,
    ) -> Self:
        """Check the user's arguments, and import the model. With no `y`, each row's target is the model's own output.

        `earlier` is the driver of the table's last chunk. Its kinds of column are kept, and so is any distrust.
        """
        check_jobs(n_jobs)
        if type(X).__module__.startswith("torch.utils.data"):
            X, y = import_module("withstand.data.loaders").read_loader(X, y)
        measure, rows = bind(
            perturbation,
            X,
            signature_of(model),
            earlier.measure.schema if earlier else None,
            carries=not earlier,
        )
        event, seed = event or event_for(y is not None, threshold, within), seed_from(random_state)
        labels = None if y is None else event.targets(label_array(y, len(rows)))
        view = as_model(model, measure, rows, event.asks)
        if earlier and (earlier.model.caution or (view.is_imported and not earlier.model.is_imported)):
            view = earlier.model.typed(measure.schema)
        if labels is None:
            labels = _outputs(Case(view, measure, event), rows)
        event.check(view, rows, labels)
        if view.is_imported and not measure.schema.is_plain:
            check_encoding(view, X, rows)
        positions = np.arange(len(rows)) + check_count("first_row", first_row, least=0)
        return cls(
            Driver(Case(view, measure, event, alpha)), rows, labels, positions, seed, n_jobs, index_of(X)
        )

    @property
    def model(self) -> BlackBox:
        return self.driver.model

    @property
    def measure(self) -> Measure:
        return self.driver.measure

    def census(self, perturbation: Perturbation) -> Census:
        census = Census.of(self.model, perturbation, self.measure, self.rows, self.labels)
        return replace(census, about_search=self.about_search)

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
        model = seen_under(self.model, measure, self.rows)
        return replace(self, driver=Driver(replace(self.driver.case, model=model, measure=measure)))

    def outputs(self, points: Floats) -> Labels:
        return _outputs(self.driver.case, points)

    def batch(self, which: Any = slice(None)) -> Batch:
        return Batch(self.rows[which], self.labels[which], row_keys(self.seed, self.positions[which]))

    def assess(self, goal: Goal, progress: Progress = None) -> Assessment:
        """What the driver finds on every row, once the tripwire has had its look."""
        found = joined(self.map(self.driver.assess, goal, progress=progress, counts=True))
        if not self.has_tripwire or (safer := self.driver.doubted(self.batch, found)) is None:
            unknown = np.flatnonzero(found.findings.verdicts == Verdict.UNKNOWN)[:_CAUTION_ROWS]
            for attack in self.driver.attacks if goal.budget and len(unknown) else ():
                self.about_search |= set(attack.cautions(self.driver.case, self.batch(unknown)))
            return found
        self.driver = safer
        return self.assess(goal)

    def safe_scales(self, budget: float, progress: Progress = None) -> Floats | None:
        """Each row's safe scale, or None if one of those sets hits the tripwire, which withdraws every proof."""
        driver = self.driver
        scales = np.concatenate(self.map(driver.safe_scales, budget, progress=progress))
        if driver.prover is None or not tripwire.refutes_scales(
            driver.case, driver.prover, self.batch, scales
        ):
            return scales
        self.driver = driver.distrusting()
        warnings.warn(self.model.caution, stacklevel=4)
        return None

    def map(
        self, work: Callable[..., Result], *arguments: Any, progress: Progress = None, counts: bool = False
    ) -> list[Result]:
        """`work(batch, *arguments)` on each chunk of rows, in order, through joblib. It prefers threads.

        A chunk's rows finish together, unless the work `counts` them as it checks in.
        """
        count, jobs = len(self.rows), count_workers(self.n_jobs)
        size = min(self.driver.chunk_rows, max(1, 2 * VALUES_AT_ONCE // self.rows.shape[1]))
        if jobs > 1:
            size = min(size, -(-count // (8 * jobs)))
        spans = [slice(first, first + size) for first in range(0, count, size)]
        sizes, watch = [len(self.labels[span]) for span in spans], Watch(progress, len(spans))
        tasks = (
            partial(_watched, watch, chunk, sizes[chunk] * counts, work, self.batch(span), *arguments)
            for chunk, span in enumerate(spans)
        )
        results: list[Result] = []
        try:
            for outcome in (
                (task() for task in tasks) if jobs == 1 else in_parallel(tasks, self.n_jobs, watch)
            ):
                watch.finish(len(results), sizes[len(results)])
                results.append(outcome)
        finally:
            watch.is_abandoned = (
                True  # after Ctrl-C or an error, the other threads end at their next check-in
            )
        return results


def _outputs(case: Case, points: Floats) -> Labels:
    """What the event observes of the model at any number of points."""
    size = max(1, min(VALUES_AT_ONCE // points.shape[1], ROWS_AT_ONCE))
    return np.concatenate(
        [
            case.event.observe(case.model, points[first : first + size])
            for first in range(0, len(points), size)
        ]
    )


def _watched(watch: Watch, chunk: int, rows: int, work: Callable[..., Result], *arguments: Any) -> Result:
    with watch.over(chunk, rows):
        return work(*arguments)
