"""What an audit keeps: an outcome for every row, and the inputs of all rows or of some."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Ints, Labels
from withstand.audits.budget import COSTLY_DRAWS, KERNEL_DRAWS, MODEL_DRAWS, Allowance, Budget
from withstand.audits.outcomes import USUAL_DRAWS, Outcomes, Settings, examine_and_estimate
from withstand.engine.cautions import Census
from withstand.engine.driver import Driver
from withstand.engine.problem import Problem, Progress
from withstand.engine.results import ErrorMass, ModelSummary
from withstand.errors import InputError, check_count
from withstand.events import Event
from withstand.randomness import Stream, row_keys


class Streamed(NamedTuple):
    """What is kept of a table that was read in chunks, beside the outcomes."""

    labels: Labels
    held: Ints  # the rows whose inputs were kept
    driver: Driver  # the weakest that any chunk had
    groups: pd.Series | None
    digest: str
    census: Census
    changes: Iterable[pd.DataFrame]  # the `change_table` of each chunk


@dataclass(frozen=True, eq=False)
class Record:
    """`outcomes` and `index` have an entry for every row. `problem` and `points` have the held rows."""

    settings: Settings
    outcomes: Outcomes
    index: pd.Index
    problem: Problem
    points: Floats
    streamed: Streamed | None = None
    seen: Sequence[str] = ()  # warnings from the model's own record of its training rows

    @classmethod
    def of(
        cls, problem: Problem, settings: Settings, progress: Progress = None, seen: Sequence[str] = ()
    ) -> Self:
        """Examine a problem's rows."""
        (outcomes, points), first = (
            examine_and_estimate(problem, settings, progress),
            int(problem.positions[0]),
        )
        index = pd.RangeIndex(first, first + len(points)) if problem.index is None else problem.index
        return cls(settings, outcomes, index, problem, points, None, seen)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def labels(self) -> Labels:
        return (self.streamed or self.problem).labels

    @property
    def driver(self) -> Driver:
        return (self.streamed or self.problem).driver

    @property
    def event(self) -> Event:
        return self.driver.case.event

    @cached_property
    def masses(self) -> ErrorMass:
        return masses_in(self.outcomes, self.settings, self.driver)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the rows and their labels."""
        if self.streamed:
            return self.streamed.digest
        digest = hashlib.sha256()
        absorb(digest, self.problem)
        return digest.hexdigest()

    @property
    def allowance(self) -> Allowance:
        """How much work the analyses may do. It goes by the kind of model, never by a clock, so runs repeat."""
        driver = self.driver
        is_cheap = driver.proves and driver.model.layers is None
        if driver.certifies or (len(driver.measure.schema.shape) > 1 and not is_cheap):
            return COSTLY_DRAWS
        if self.settings.is_rare and self.outcomes.draws.any():
            return MODEL_DRAWS if driver.for_rare or self.settings.made_draws <= USUAL_DRAWS else COSTLY_DRAWS
        return KERNEL_DRAWS if is_cheap else MODEL_DRAWS

    @property
    def budget(self) -> Budget:
        return Budget.of(self.driver, self.allowance, len(self))

    @property
    def available(self) -> int:
        """The largest sample that can be drawn."""
        return min(len(self), sample_limit(self.problem)) if self.streamed else len(self)

    def places(self, held: Ints) -> Ints:
        """Where some held rows stand among all rows."""
        return self.streamed.held[held] if self.streamed else held

    def sample(self, rows: Any, default: int) -> Ints:
        """A random choice of held rows: `rows` of them, or else up to `default`.

        It depends on the seed and the rows' positions alone, so the chosen rows are as i.i.d. as all are.
        """
        size = min(default, sample_limit(self.problem)) if rows is None else check_count("rows", rows)
        if min(size, len(self)) > self.available:
            raise InputError(
                f"this audit was read in chunks, and kept a sample of {self.available:,} rows only"
            )
        return lowest_keys(self.problem.seed, self.problem.positions, size)

    def whole(self, wanted: str) -> Problem:
        """The problem on every row, for a result that needs them all."""
        if len(self.problem.rows) < len(self):
            raise InputError(
                f"this audit was read in chunks, and did not keep the inputs for every row's {wanted}: "
                "use fragile(), or verify on each chunk"
            )
        return self.problem


def masses_in(outcomes: Outcomes, settings: Settings, driver: Driver) -> ErrorMass:
    """The error masses of an audit. Each side of a row's limits is at the level of its test."""
    model, estimate = ModelSummary.of(driver), outcomes.estimate
    return ErrorMass(
        outcomes.tally, 2 * settings.alpha, model, True, is_rare=settings.is_rare, estimate=estimate
    )


def sample_limit(problem: Problem) -> int:
    """The most rows that an analysis takes unless asked for more: 10,000, or fewer if they are very wide."""
    return int(np.clip(2**23 // problem.rows.shape[1], 100, 10_000))


def lowest_keys(seed: int, positions: Ints, size: int) -> Ints:
    """The `size` rows that come first in a random order, which is the same however the table is split."""
    if size >= len(positions):
        return np.arange(len(positions))
    return np.sort(np.argpartition(row_keys(seed, positions, Stream.SUBSAMPLE), size)[:size])


def absorb(digest: Any, problem: Problem) -> None:
    """Add rows to a hash. Categories and labels enter by their text, so chunks give the hash of the whole."""
    step = max(1, 2**18 // problem.rows.shape[1])
    codes, labels = pd.factorize(problem.labels)
    texts = {column: _text_hashes(values) for column, values in problem.measure.schema.categories.items()}
    label_hashes = _text_hashes(labels)[codes]
    for first in range(0, len(codes), step):
        rows = problem.rows[first : first + step]
        canonical = np.where(np.isnan(rows), np.nan, rows).view(np.uint64)
        words = np.column_stack([canonical, label_hashes[first : first + step]])
        for column, hashes in texts.items():
            present = ~np.isnan(rows[:, column])
            words[present, column] = hashes[rows[present, column].astype(np.intp)]
        digest.update(words.astype("<u8", copy=False))


def _text_hashes(values: Labels) -> Any:
    return pd.util.hash_array(np.array([str(value) for value in values], dtype=object))
