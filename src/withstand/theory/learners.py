"""The papers' learning rules, solved exactly. Each returns a `Fit`."""

from typing import Any

import numpy as np

from withstand.arrays import Ints
from withstand.errors import check_positive
from withstand.losses import Loss, Threshold, WorstCase
from withstand.perturbations.base import Perturbation, bind
from withstand.perturbations.cover import cover
from withstand.theory.base import Fit, HypothesisClass, LearningTask, check_class


def erm(hypotheses: HypothesisClass, X: Any, y: Any, perturbation: Perturbation, loss: Loss) -> Fit:
    """The member with the least mean `loss` on the rows. For a Lipschitz loss, see `bounds.lipschitz_erm`.

    Parameters
    ----------
    hypotheses : FiniteClass, Thresholds, Intervals, Stumps, Halfspaces or Sines
        The class to search. What it cannot solve exactly, it refuses.
    X : array or DataFrame
        The rows.
    y : array
        Each row's label.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    loss : Loss
        What a row costs, given its error mass.

    Returns
    -------
    Fit
        The `model`, its `losses` on each row, and their mean `training_loss`.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> round(theory.erm(theory.Thresholds(), X, y, ws.Box(1.25), ws.losses.Average()).training_loss, 6)
    0.05
    """
    return check_class(hypotheses)._minimise(LearningTask.of(X, y, perturbation, loss))


def prerm(hypotheses: HypothesisClass, X: Any, y: Any, perturbation: Perturbation, rho_star: float) -> Fit:
    """ERM on 1[p > ρ*], where p is a row's error mass. Its guarantee, `bounds.prerm`, is for a larger ρ.

    Parameters
    ----------
    hypotheses : FiniteClass, Thresholds, Intervals, Stumps, Halfspaces or Sines
        The class to search. What it cannot solve exactly, it refuses.
    X : array or DataFrame
        The rows.
    y : array
        Each row's label.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    rho_star : float
        The error mass that a training row may have.

    Returns
    -------
    Fit
        The `model`, its `losses` on each row, and their mean `training_loss`.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> theory.prerm(theory.Thresholds(), X, y, ws.Box(1.25), rho_star=0.15).training_loss
    0.0
    """
    return erm(hypotheses, X, y, perturbation, Threshold(rho_star))


def rerm(hypotheses: HypothesisClass, X: Any, y: Any, perturbation: Perturbation) -> Fit:
    """ERM on the worst-case loss. Its guarantee, `bounds.rerm`, is for any ρ above 0.

    Parameters
    ----------
    hypotheses : FiniteClass, Thresholds, Intervals, Stumps, Halfspaces or Sines
        The class to search. What it cannot solve exactly, it refuses.
    X : array or DataFrame
        The rows.
    y : array
        Each row's label.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.

    Returns
    -------
    Fit
        The `model`, its `losses` on each row, and their mean `training_loss`.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> theory.rerm(theory.Thresholds(), X, y, ws.Box(1.25)).training_loss  # the middle rows' sets meet
    0.25
    """
    return erm(hypotheses, X, y, perturbation, WorstCase())


def tolerant_rerm(
    hypotheses: HypothesisClass,
    X: Any,
    y: Any,
    perturbation: Perturbation,
    gamma: float = 1.0,
    on_cover: bool = False,
) -> Fit:
    """RERM on the set grown by 1 + γ. Its guarantee, `bounds.tolerant_rerm`, is for `perturbation` itself.

    Parameters
    ----------
    hypotheses : FiniteClass, Thresholds, Intervals, Stumps, Halfspaces or Sines
        The class to search. What it cannot solve exactly, it refuses.
    X : array or DataFrame
        The rows.
    y : array
        Each row's label.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    gamma : float, default 1.0
        The tolerance γ, above 0.
    on_cover : bool, default False
        Minimise on a finite cover of the grown set. The guarantee then takes the number of functions in
        ``cover(perturbation, X, gamma=gamma)``.

    Returns
    -------
    Fit
        Its `losses` are on the grown set, or on that cover.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1]
    >>> [theory.tolerant_rerm(theory.Thresholds(), X, y, ws.Box(0.5), gamma).training_loss for gamma in (0.5, 1.5)]
    [0.0, 0.25]
    """
    growth = 1 + check_positive("gamma", gamma)
    bind(perturbation, X)  # refuses what is no perturbation, before it is scaled
    grown = cover(perturbation, X, gamma=gamma) if on_cover else perturbation.scaled(growth)
    return rerm(hypotheses, X, y, grown)


def largest_realizable(hypotheses: HypothesisClass, X: Any, y: Any, perturbation: Perturbation) -> Ints:
    """A largest set of rows that one member gets right under every perturbation.

    Parameters
    ----------
    hypotheses : FiniteClass, Thresholds, Intervals, Stumps, Halfspaces or Sines
        The class to search. What it cannot solve exactly, it refuses.
    X : array or DataFrame
        The rows.
    y : array
        Each row's label.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.

    Returns
    -------
    ndarray of int
        Their positions.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [4.0]], [1, -1, -1, 1, 1]
    >>> theory.largest_realizable(theory.Thresholds(), X, y, ws.Box(0.25)).tolist()
    [1, 2, 3, 4]
    """
    return np.flatnonzero(rerm(hypotheses, X, y, perturbation).losses == 0)
