"""The three kinds of method that the driver runs. None of them writes a verdict."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.data.schema import Schema
from withstand.engine.evidence import Batch, Tally
from withstand.events import WRONG_LABEL, Event, Margins
from withstand.models.black_box import BlackBox
from withstand.perturbations.base import Measure
from withstand.statistics.sequential import Schedule

VALUES_AT_ONCE = 2**21  # in one call of the model
ROWS_AT_ONCE = 2**15  # and rows, since neither Ctrl-C nor progress gets through while compiled code predicts


@dataclass(frozen=True, eq=False)
class Case:
    """A model under a measure, and what counts as its failure."""

    model: BlackBox
    measure: Measure
    event: Event = WRONG_LABEL
    alpha: float = 0.001  # the level of a prover that certifies
    most_trials: int | None = None  # of scales, in the search for a forest's safe one

    def fails(self, points: Floats, targets: Labels, schema: Schema | None = None) -> Bools:
        """The replay on the user's own model, in the user's types or in those of `schema`."""
        return self.event.happened(
            self.model if schema is None else self.model.typed(schema), points, targets
        )

    def margins(self, targets: Labels) -> Margins:
        margins = self.event.margins(self.model, targets)
        assert margins is not None
        return margins

    @property
    def lacks_geometry(self) -> str | None:
        """What keeps an imported model's scores from being bounded on a row's set."""
        if self.measure.enclosure(np.zeros((0, self.measure.schema.width))) is None:
            return f"the sets of {self.measure.name} have no known bounds"
        return self.lacks_margins

    @property
    def lacks_margins(self) -> str | None:
        if self.event != WRONG_LABEL and self.event.margins(self.model, np.zeros(0)) is None:
            return "its scores do not tell what counts as a failure"
        return None


class Rare(NamedTuple):
    """What is wanted of masses that may be too small to be reached by making every draw."""

    rho: float
    schedule: Schedule  # of which the goal's own, for draws that must be made, is the beginning
    budget: float = 1.0
    is_in_reach: bool = False  # whether that beginning can show a mass below ρ


class Goal(NamedTuple):
    """What is wanted of a batch."""

    budget: float | None = None  # the effort on each row's verdict, 1 by default. None wants no verdicts
    schedule: Schedule | None = None  # of the draws for a mass. None wants no masses
    outputs: bool = False  # whether to observe the model on the rows as they are
    rare: Rare | None = None


class Suspects(NamedTuple):
    """Points at which the event may happen, for some of a batch's rows."""

    which: Ints
    points: Floats
    are_members: bool = False  # whether the measure itself made them, so that they are in their sets
    schema: Schema | None = None  # their types, if a user's map has changed those


class Claims(NamedTuple):
    """What a prover found. The driver replays the `suspects` in turn, and they overrule a claim."""

    safe: Bools
    suspects: Sequence[Suspects] = ()
    room: Floats | None = None  # how far each safe row is from failing, so where the tripwire should look
    certified: Bools | None = None
    tally: Tally | None = None  # from a prover that is an estimator too, and has done both in one pass


class Masses(NamedTuple):
    """What an estimator found. The rows that it leaves unsettled go to the next."""

    tally: Tally
    witnesses: Floats | None = None  # a draw that failed, for each row that had one


class Method(ABC):
    """Keeps no state between batches, so that threads can share it."""

    takes: ClassVar[type[BlackBox]] = BlackBox  # the views of a model that it is for

    @abstractmethod
    def lacks(self, case: Case) -> str | None:
        """What it would need for a case whose model it `takes`, as the end of a sentence, or None."""

    def title(self, case: Case) -> str:
        """How a result says that it was found, if this is the case's first method."""
        return "sampling, and a search for counterexamples"

    def chunk_rows(self, case: Case) -> int:
        """How many rows make a task of a sensible length."""
        return 256


class Prover(Method):
    certifies = False  # whether some of its claims rest on a test
    trusts_import = True  # whether they rest on more than the user's own model's answers

    @abstractmethod
    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims: ...

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        """The largest scale of the perturbation at which each row is safe, or 0."""
        return np.zeros(len(batch.rows))

    def harm(self, case: Case, batch: Batch) -> Floats | None:
        """For each row, the direction in which it is nearest to failing, if that is known."""
        return None


class Estimator(Method):
    def samples(self, case: Case) -> bool:
        """Whether some row's mass may come from draws."""
        return True

    @abstractmethod
    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses: ...


class RareEstimator(Method):
    """Goes before the other estimators if the goal is a rare mass. Its certain bounds need not be tight."""

    @abstractmethod
    def estimate(self, case: Case, batch: Batch, rare: Rare) -> Masses: ...


class Attack(Method):
    def rows_at_once(self, case: Case) -> int:
        return max(1, VALUES_AT_ONCE // (32 * case.measure.schema.width))

    @abstractmethod
    def attack(self, case: Case, batch: Batch, budget: float) -> tuple[Suspects, Bools]:
        """The suspects, and the rows on which a later attack might still do better."""

    def cautions(self, case: Case, batch: Batch) -> Iterator[str]:
        """A sentence on whatever hampered it, judged by a few rows that it left unknown."""
        return iter(())
