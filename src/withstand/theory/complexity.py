"""The empirical Rademacher complexity of a loss class, and the bound that it gives (RST Theorem 2.1)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.bounds.guarantee import Guarantee
from withstand.bounds.uniform import rademacher
from withstand.errors import check_count, check_share
from withstand.losses import Loss
from withstand.perturbations.base import Perturbation
from withstand.randomness import seed_from
from withstand.theory.base import HypothesisClass, LearningTask, check_class

MAX_SIGNS = 100_000_000  # rows times draws
_SAMPLING_SHARE = 0.1  # of δ


@dataclass(frozen=True)
class Complexity:
    """An empirical Rademacher complexity: E sup (1/n) Σ σᵢ·lossᵢ over random signs σ.

    Unless it is `exact`, it is the mean of `draws` exact suprema. One sign moves that mean by at most B/(n·draws),
    for losses of range B, so McDiarmid's inequality gives the limits.

    Attributes
    ----------
    value : float
        The mean of the suprema.
    lower, upper : float
        Limits that hold the complexity on these rows with probability `confidence`.
    exact : bool
        Whether every vector of signs was tried.
    rows, draws : int
        The number n of rows, and that of the vectors of signs.
    confidence : float
        As it was given.
    loss : Loss
        As it was given.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> complexity = theory.rademacher_complexity(theory.Stumps(), X, y, ws.Box(0.1), ws.losses.WorstCase())
    >>> complexity.exact, complexity.draws, complexity.risk_bound(0.0)  # four rows promise nothing
    (True, 16, 1.0)
    """

    value: float
    exact: bool
    rows: int
    draws: int
    confidence: float
    loss: Loss

    @property
    def lower(self) -> float:
        return max(self.value - self._error((1 - self.confidence) / 2), 0.0)

    @property
    def upper(self) -> float:
        return self.value + self._error((1 - self.confidence) / 2)

    def deviation(self, delta: float = 0.05) -> float:
        """How far any member's risk can be above its loss on these rows.

        Parameters
        ----------
        delta : float, default 0.05
            The chance that the bound fails, which covers both the rows and the signs.

        Returns
        -------
        float
        """
        guarantee, rest = self._guarantee(delta)
        return guarantee.deviation(self.rows, rest)

    def risk_bound(self, training_loss: float, delta: float = 0.05) -> float:
        """A limit on a member's risk: its loss on these rows plus `deviation`.

        Parameters
        ----------
        training_loss : float
            The member's mean loss on these rows.
        delta : float, default 0.05
            The chance that the bound fails, which covers both the rows and the signs.

        Returns
        -------
        float
            At most the greatest loss.
        """
        guarantee, rest = self._guarantee(delta)
        return guarantee.risk_bound(training_loss, self.rows, rest)

    def _guarantee(self, delta: float) -> tuple[Guarantee, float]:
        sampling = check_share("delta", delta) * _SAMPLING_SHARE
        rest = delta if self.exact else delta - sampling
        return rademacher(self.value + self._error(sampling), self.loss), rest

    def _error(self, alpha: float) -> float:
        if self.exact:
            return 0.0
        least, most = self.loss.range
        return (most - least) * math.sqrt(-math.log(alpha) / (2 * self.rows * self.draws))


def rademacher_complexity(
    hypotheses: HypothesisClass,
    X: Any,
    y: Any,
    perturbation: Perturbation,
    loss: Loss,
    draws: int = 64,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> Complexity:
    """The empirical Rademacher complexity of the class's losses on the rows.

    Parameters
    ----------
    hypotheses : FiniteClass, Thresholds, Intervals, Stumps or Sines
        The class. Thresholds, intervals and stumps take any built-in loss but the squared and the exponential.
    X : array or DataFrame
        The rows.
    y : array
        Each row's label.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    loss : Loss
        What a row costs, given its error mass.
    draws : int, default 64
        The number of vectors of signs. If n rows have no more than that, all 2ⁿ are tried, and the result is exact.
    confidence : float, default 0.95
        That of the result's limits.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.

    Returns
    -------
    Complexity
        Its `value` with limits, and the `risk_bound` that follows.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0]], [-1, 1]  # stumps shatter two points
    >>> theory.rademacher_complexity(theory.Stumps(), X, y, ws.Box(0.1), ws.losses.WorstCase()).value
    0.5
    """
    task, confidence = LearningTask.of(X, y, perturbation, loss), check_share("confidence", confidence)
    rows = len(task.rows)
    exact = check_count("draws", draws, most=max(1, MAX_SIGNS // rows)) >= 2**rows
    if exact:
        bits = (np.arange(2**rows)[:, None] >> np.arange(rows)) & 1
    else:
        bits = np.random.default_rng(seed_from(random_state)).integers(2, size=(draws, rows), dtype=np.int8)
    signs = 2.0 * bits - 1
    # Centring the losses leaves the mean as it is, and halves what one sign can change.
    suprema = check_class(hypotheses)._suprema(task, signs) - np.mean(loss.range) * signs.sum(axis=1)
    return Complexity(max(float(suprema.mean()) / rows, 0.0), exact, rows, len(signs), confidence, loss)
