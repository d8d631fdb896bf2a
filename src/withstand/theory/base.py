"""What every hypothesis class offers: an exact minimiser of a loss on a sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from withstand.arrays import Bools, Floats, Labels
from withstand.bounds.checks import check_loss
from withstand.data.containers import label_array
from withstand.errors import InputError, listing
from withstand.losses import Average, Exponential, Hinge, Loss, Ramp, Squared, Threshold, WorstCase
from withstand.perturbations.base import Measure, Perturbation, bind
from withstand.perturbations.compound import Compound


@dataclass(frozen=True, eq=False)
class LearningTask:
    """A labelled sample, a perturbation and a loss. `X` is the user's, and `rows` are its encoding."""

    X: Any
    y: Labels
    perturbation: Perturbation
    loss: Loss
    measure: Measure
    rows: Floats

    @classmethod
    def of(cls, X: Any, y: Any, perturbation: Perturbation, loss: Loss) -> Self:
        measure, rows = bind(perturbation, X)
        if isinstance(measure, Compound):
            raise InputError(
                f"the exact learners need sets of a plain shape, so they cannot take {measure.name}"
            )
        if isinstance(check_loss(loss), WorstCase) and not measure.bounded:
            raise InputError("Gaussian noise is unbounded, so it has no worst case")
        return cls(X, label_array(y, len(rows)), perturbation, loss, measure, rows)

    @property
    def worst_case(self) -> bool:
        return isinstance(self.loss, WorstCase)

    @property
    def built_in(self) -> bool:
        """Whether the loss is one whose shape is known. None of those ever falls as the error mass grows."""
        return type(self.loss) in (Average, Exponential, Hinge, Ramp, Squared, Threshold, WorstCase)

    def binary(self, labels: tuple[Any, Any] | None) -> tuple[tuple[Any, Any], Bools]:
        """The (negative, positive) labels and a mask of the positive rows, for a class of numeric rules."""
        if self.measure.schema.categories or np.isnan(self.rows).any():
            raise InputError("this class takes numbers only, with no categories and no missing values")
        present = np.unique(self.y).tolist()
        if labels is None and len(present) == 2:
            labels = (present[0], present[1])
        pair = (-1, 1) if labels is None else tuple(labels)
        if len(pair) != 2 or pair[0] == pair[1] or not set(present) <= set(pair):
            raise InputError(
                f"this class has two labels, but the rows have {listing(present)}: "
                "if some are absent, name both with labels=(negative, positive)"
            )
        return (pair[0], pair[1]), self.y == pair[1]


@dataclass(frozen=True, eq=False)
class Fit:
    """What an exact learner returns.

    Attributes
    ----------
    model : object
        An exact minimiser, which `withstand.audit` accepts.
    losses : ndarray of float
        Its loss on each training row.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> fit = theory.rerm(theory.Thresholds(), X, y, ws.Box(0.5))
    >>> fit.model.predict([[1.5], [2.5]]).tolist(), fit.losses.tolist()
    ([-1, 1], [0.0, 0.0, 0.0, 0.0])
    """

    model: Any
    losses: Floats

    @property
    def training_loss(self) -> float:
        """The mean of `losses`: the least that any model of the class has."""
        return float(self.losses.mean())


class HypothesisClass(ABC):
    """The base of all classes that the exact learners search."""

    @abstractmethod
    def _minimise(self, task: LearningTask) -> Fit:
        """A member with the least mean loss."""

    def _suprema(self, task: LearningTask, signs: Floats) -> Floats:
        """For each vector of signs, the most that a member's signed losses sum to."""
        raise InputError(f"the Rademacher complexity of {self!r} is not computed: use a FiniteClass of them")


def check_class(hypotheses: object) -> HypothesisClass:
    """Refuse what is not a hypothesis class."""
    if not isinstance(hypotheses, HypothesisClass):
        raise InputError(
            f"the class must be one such as Thresholds() or FiniteClass(models), not {type(hypotheses).__name__}"
        )
    return hypotheses
