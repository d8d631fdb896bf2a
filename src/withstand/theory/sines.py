"""A class of infinite VC dimension that a perturbation makes learnable (Raman, Subedi and Tewari, Theorem 4.3)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from withstand.arrays import Floats, Labels
from withstand.errors import InputError, check_count, check_positive, check_share
from withstand.perturbations.box import Box
from withstand.perturbations.warp import Warp
from withstand.theory.base import Fit, HypothesisClass, LearningTask
from withstand.theory.finite import MAX_MODELS, FiniteClass
from withstand.theory.solving import OnLine, times_gain

MAX_SHATTERED = 12  # the last point is 4^(2m + 1), and floats must still tell it from its neighbours


@dataclass(frozen=True)
class Sine(OnLine):
    """The model sign(sin(w·x)) on a line, where sign(0) = +1.

    Parameters
    ----------
    frequency : float
        w, in radians for each unit of x.

    Examples
    --------
    >>> from withstand import theory
    >>> theory.Sine(1.0).predict([[1.0], [4.0]]).tolist()
    [1, -1]
    """

    frequency: float

    def _labels(self, values: Floats) -> Labels:
        return np.where(np.sin(self.frequency * values) < 0, -1, 1)

    def _mass(self, start: float, end: float, label: int) -> float:
        first, last = sorted([self.frequency * start / math.pi, self.frequency * end / math.pi])
        if first == last:
            return float(self._labels(np.array([start]))[0] != label)
        negative = (_odd_length(last) - _odd_length(first)) / (last - first)
        return min(max(negative if label == 1 else 1 - negative, 0.0), 1.0)

    def _holds(self, start: float, end: float, label: int) -> bool:
        short = abs(self.frequency * end - self.frequency * start) < math.pi
        return short and bool(np.all(self._labels(np.array([start, end])) == label))

    def _suspects(self, start: float, end: float) -> Floats:
        period = 2 * math.pi / abs(self.frequency) if self.frequency else math.inf
        return np.linspace(start, min(end, start + period), 9)


@dataclass(frozen=True)
class Sines(HypothesisClass):
    """The class of every `Sine`, whose VC dimension is infinite (RST Theorem 4.3).

    The exact learners take it under its `perturbation`. The sine is odd, so every frequency but 0 then has error
    mass 1/2 wherever x ≠ 0. Only two losses remain, and ERM learns at the rate of ``bounds.finite_class(2)``,
    although nothing of use.

    Examples
    --------
    >>> from withstand import theory
    >>> X, sine = theory.Sines().shatter([1, -1, -1, 1])
    >>> sine.predict(X).tolist()
    [1, -1, -1, 1]
    """

    @property
    def perturbation(self) -> Warp:
        """x ↦ c·x, with c uniform on [−1, 1]."""
        return Warp(times_gain, over=Box(1.0))

    def shatter(self, labels: ArrayLike) -> tuple[Floats, Sine]:
        """Rows that depend only on the number of `labels`, and a sine that gives them those labels.

        It does so on the whole of ``Box(1)``, so under added noise the class is not learnable on the whole line.

        Parameters
        ----------
        labels : array
            Up to 12, each −1 or 1.

        Returns
        -------
        X : ndarray of shape (labels, 1)
        sine : Sine
        """
        signs = np.asarray(labels).ravel()
        count = check_count("the number of labels", len(signs), most=MAX_SHATTERED)
        if not np.isin(signs, (-1, 1)).all():
            raise InputError("a sine's labels are -1 and 1")
        powers = 4.0 ** np.arange(1, count + 1)
        digits = np.sum((signs == -1) / powers) + 0.5 / powers[-1]
        return 4 * powers[-1] * powers[:, None], Sine(float(math.pi * digits / (4 * powers[-1])))

    def cover(self, reach: float, radius: float, precision: float) -> FiniteClass:
        """Finitely many sines, one of which comes close to each sine's error masses on a bounded domain.

        So the class is learnable there.

        Parameters
        ----------
        reach : float
            The rows lie from −reach to reach.
        radius : float
            That of the `Box` around them.
        precision : float
            The most by which the masses differ.

        Returns
        -------
        FiniteClass
        """
        reach, radius = check_positive("reach", reach, zero=True), check_positive("radius", radius)
        precision = check_share("precision", precision)
        slowest = math.pi / (reach + radius)  # slower sines are sign(±x) on the whole domain
        fastest = max(math.pi / (2 * precision * radius), slowest)  # faster ones have mass 1/2 ± precision/2
        # The mass has at most that divisor as its slope in ln w.
        step = 2 * precision / max(reach / radius, 1)
        count = math.ceil(min(math.log(fastest / slowest) / step, MAX_MODELS)) + 1
        check_count("the size of the cover", 2 * count + 1, most=MAX_MODELS)
        frequencies = np.geomspace(slowest, fastest, count)
        return FiniteClass(Sine(float(frequency)) for frequency in [0, *frequencies, *-frequencies])

    def _minimise(self, task: LearningTask) -> Fit:
        return self._representatives(task)._minimise(task)

    def _suprema(self, task: LearningTask, signs: Floats) -> Floats:
        return self._representatives(task)._suprema(task, signs)

    def _representatives(self, task: LearningTask) -> FiniteClass:
        if task.perturbation != self.perturbation:
            raise InputError(
                "all sines are searched only under Sines().perturbation: under a Box, use their cover"
            )
        return FiniteClass([Sine(0.0), Sine(1.0)])


def _odd_length(limit: float) -> float:
    """The signed length of [0, limit] on which sin(π·t) < 0. Each branch is free of rounding near 0."""
    periods, rest = divmod(abs(limit), 2)
    return periods + max(rest - 1, 0.0) if limit >= 0 else -periods - min(rest, 1.0)
