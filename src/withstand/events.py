"""What counts as a failure. No prover, estimator or attack knows about labels: each asks its event."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.errors import InputError, check_positive, check_share, listing
from withstand.models.black_box import Asked, BlackBox
from withstand.rounding import DOUBLE_EPSILON

_FAR = 1e300  # stands for an infinite gap, which sums could not take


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

    is_labelled = True  # whether the targets are the user's, and not the model's own outputs on the rows
    has_classes = True  # whether they are classes, and not numbers

    @property
    def noun(self) -> str:
        """What a share of rows without a failure is called."""
        return "accuracy" if self.is_labelled else "stability"

    @property
    def asks(self) -> Asked:
        """What the model is asked for."""
        return Asked()

    def describe(self, classes: Labels | None = None) -> str:
        """What must hold, as a sentence, of a model with these classes."""
        return "The model must give each row's label."

    def targets(self, given: Labels) -> Labels:
        """The user's targets, in the form that `fails` takes."""
        return given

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

    threshold: float | None = None
    is_labelled: bool = True

    @property
    def asks(self) -> Asked:
        return Asked(self.threshold)

    def describe(self, classes: Labels | None = None) -> str:
        must = (
            super().describe() if self.is_labelled else "The model's decision on each row must stay as it is."
        )
        if self.threshold is None:
            return must
        second = "the second class" if classes is None else listing(classes[1:])
        return (
            f"{must} It decides for {second} where that has a probability of at least {self.threshold:.10g}."
        )

    def check(self, model: BlackBox, rows: Floats, targets: Labels) -> None:
        model.check_labels(rows, targets)
        if (
            not self.is_labelled
            and targets.dtype.kind == "f"
            and model.classes is None
            and np.any(targets % 1)
        ):
            raise InputError(
                f"the model gives numbers such as {listing(targets[:2])}: give within= or threshold="
            )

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


@dataclass(frozen=True)
class Within(Event):
    """The model's number is further than `tolerance` from the row's target, as doubles compute it."""

    tolerance: float
    is_labelled: bool = True
    has_classes = False
    asks = Asked(number=True)

    def describe(self, classes: Labels | None = None) -> str:
        target = "each row's target" if self.is_labelled else "what it is on each row without errors"
        return f"The model's output must stay within {self.tolerance:.10g} of {target}."

    def targets(self, given: Labels) -> Labels:
        try:
            numbers = given.astype(np.float64)
        except (TypeError, ValueError):
            raise InputError(
                f"with within=, the targets must be numbers, not such as {listing(given[:2])}"
            ) from None
        if not np.isfinite(numbers).all():
            raise InputError(f"the target at row position {np.argmin(np.isfinite(numbers))} is not finite")
        return numbers

    def fails(self, outputs: Labels, targets: Labels) -> Bools:
        return np.asarray(np.abs(outputs - targets) > self.tolerance)

    def margins(self, model: BlackBox, targets: Labels) -> Margins | None:
        spread = DOUBLE_EPSILON * 2 * (np.abs(targets) + self.tolerance)  # of the subtraction
        ends = {side: targets + side * self.tolerance for side in (-1, 1)}
        return _bounding(
            model,
            ends,
            spread,
            lambda outputs, side: self.fails(outputs, targets) & (side * (outputs - targets) > 0),
        )

    def nearness(self, model: BlackBox, points: Floats, targets: Labels) -> Floats:
        return np.asarray(np.abs(model.predict(points) - targets) - self.tolerance)


@dataclass(frozen=True)
class Beyond(Event):
    """The model's number is above the row's target or, with a `side` of −1, below it."""

    side: int
    has_classes = False
    asks = Asked(number=True)

    def fails(self, outputs: Labels, targets: Labels) -> Bools:
        return np.asarray(self.side * outputs > self.side * targets)

    def margins(self, model: BlackBox, targets: Labels) -> Margins | None:
        return _bounding(model, {self.side: targets}, 0.0, lambda outputs, side: self.fails(outputs, targets))

    def nearness(self, model: BlackBox, points: Floats, targets: Labels) -> Floats:
        return np.asarray(self.side * (model.predict(points) - targets))


def event_for(is_labelled: bool, threshold: Any = None, within: Any = None) -> Event:
    """The event that a user's arguments ask about."""
    if within is None:
        return WrongLabel(None if threshold is None else check_share("threshold", threshold), is_labelled)
    if threshold is not None:
        raise InputError("give a threshold, to judge a decision, or within, to judge a number, but not both")
    return Within(check_positive("within", within, zero=True), is_labelled)


def _bounding(
    model: BlackBox, ends: dict[int, Floats], spread: Floats | float, is_past: Callable[[Floats, int], Bools]
) -> Margins | None:
    """A margin for each side, −1 or 1, on which the model's number must not pass an end.

    An end is carried back through the link as a thin band, which holds the rounding of the link and of the event's
    own test. Where gaps are whole votes, the event itself says on which side the nearest one lies.
    """
    link = model.link
    if link is None:
        return None
    offsets, errors = [], []
    for side, end in ends.items():
        reach = link.error(end) + spread
        low, high = link.gap(end - reach), link.gap(end + reach)
        is_open = np.isinf(low) != np.isinf(high)  # the link's own range ends inside the band
        low, high = low.clip(-_FAR, _FAR), high.clip(-_FAR, _FAR)
        cut, error = (low + high) / 2, (high - low) * np.where(is_open, 1.0, 0.5)
        if link.spacing:
            nearest = np.rint((cut + link.shift) / link.spacing) * link.spacing - link.shift
            snaps = error < link.spacing / 4
            between = nearest + side * link.spacing * np.where(is_past(link.value(nearest), side), -0.5, 0.5)
            cut, error = np.where(snaps, between, cut), np.where(snaps, 0.0, error)
        offsets.append(side * cut)
        errors.append(error + np.where(np.abs(cut) < _FAR, 4 * DOUBLE_EPSILON * np.abs(cut), 0.0))
    above = np.array([side > 0 for side in ends], dtype=np.int64)
    return Margins.of(1 - above, above, np.column_stack(offsets), np.max(errors, axis=0))
