"""What counts as a failure. No prover, estimator or attack knows about labels: each asks its event."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.models.black_box import BlackBox


class Margins(NamedTuple):
    """A row is safe at a point if each of its margins, score[plus] − score[minus] + offset, is positive there.

    The first three have a row for each row, and a column for each margin. Where `plus` is −1, the scores do not tell.
    """

    plus: Ints
    minus: Ints
    offset: Floats
    error: Floats  # for each row: within this of zero, a margin does not tell whether the event happens

    @classmethod
    def of(cls, plus: Ints, minus: Ints, offset: Floats | float = 0.0, error: Floats | float = 0.0) -> Self:
        """With the shapes and types that the kernels are compiled for."""
        plus, minus, offset = np.broadcast_arrays(plus, minus, offset)
        plus, minus = np.array(plus, np.int64, order="C"), np.array(minus, np.int64, order="C")
        return cls(
            plus, minus, np.array(offset, np.float64, order="C"), np.full(len(plus), error, np.float64)
        )

    def take(self, which: Ints) -> "Margins":
        return Margins._make(array[which] for array in self)


class Event(ABC):
    """A failure of a model at a point, given the target of the point's row."""

    noun = "accuracy"  # what a share of rows without a failure is called
    is_labelled = True  # whether the targets are the user's, and not the model's own outputs on the rows
    has_classes = True  # whether they are classes, and not numbers

    def describe(self) -> str:
        """What must hold, as a sentence."""
        return "The model must give each row's label."

    def check(self, model: BlackBox, rows: Floats, targets: Labels) -> None:  # noqa: B027
        """Refuse targets that cannot be meant for this model."""

    def observe(self, model: BlackBox, points: Floats) -> Labels:
        """The output of the user's own model that is judged."""
        return model.predict(points)

    @abstractmethod
    def fails(self, outputs: Labels, targets: Labels) -> Bools: ...

    def happened(self, model: BlackBox, points: Floats, targets: Labels) -> Bools:
        """The replay on the user's own model."""
        return self.fails(self.observe(model, points), targets) if len(points) else np.zeros(0, dtype=bool)

    def margins(self, model: BlackBox, targets: Labels) -> Margins | None:
        """The event in terms of an imported model's scores. Without them, nothing is proved."""
        return None

    def nearness(self, model: BlackBox, points: Floats, targets: Labels) -> Floats | None:
        """A guide for searches, which grows towards a failure and is at least 0 at one. It proves nothing."""
        return None


@dataclass(frozen=True)
class WrongLabel(Event):
    """The model does not give the row's label. A margin of exactly 0 goes by the model's own rule for ties."""

    def check(self, model: BlackBox, rows: Floats, targets: Labels) -> None:
        model.check_labels(rows, targets)

    def fails(self, outputs: Labels, targets: Labels) -> Bools:
        return np.asarray(outputs != targets)

    def margins(self, model: BlackBox, targets: Labels) -> Margins:
        """The label against each rival. A model of one class has none, and gets a margin that always holds."""
        assert model.classes is not None
        codes, rivals = model.codes(targets)[:, None], np.arange(len(model.classes) - 1)
        return Margins.of(codes, rivals + (rivals >= codes)) if len(rivals) else Margins.of(codes, codes, 1.0)

    def nearness(self, model: BlackBox, points: Floats, targets: Labels) -> Floats | None:
        """How far the best rival's score leads the label's."""
        scores = model.scores(points)
        if scores is None:
            return None
        own = model.codes(targets)[:, None] == np.arange(scores.shape[1])
        scores = np.clip(np.nan_to_num(scores), -1e100, 1e100)
        return np.asarray(
            np.where(own, -1e100, scores).max(axis=1) - np.where(own, scores, -1e100).max(axis=1)
        )


WRONG_LABEL = WrongLabel()
