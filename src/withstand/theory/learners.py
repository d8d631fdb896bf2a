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
    """The member with the least mean `loss` on the rows. For a Lipschitz loss, see `bounds.lipschitz_erm`."""
    return check_class(hypotheses)._minimise(LearningTask.of(X, y, perturbation, loss))


def prerm(hypotheses: HypothesisClass, X: Any, y: Any, perturbation: Perturbation, rho_star: float) -> Fit:
    """ERM on 1[p > ρ*]. Its guarantee, `bounds.prerm`, is for a larger ρ."""
    return erm(hypotheses, X, y, perturbation, Threshold(rho_star))


def rerm(hypotheses: HypothesisClass, X: Any, y: Any, perturbation: Perturbation) -> Fit:
    """ERM on the worst-case loss. Its guarantee, `bounds.rerm`, is for any ρ above 0."""
    return erm(hypotheses, X, y, perturbation, WorstCase())


def tolerant_rerm(
    hypotheses: HypothesisClass,
    X: Any,
    y: Any,
    perturbation: Perturbation,
    gamma: float = 1.0,
    on_cover: bool = False,
) -> Fit:
    """RERM on the set grown by 1 + γ, or with `on_cover` on a finite cover of that.

    Its guarantee, `bounds.tolerant_rerm`, is for the worst case on `perturbation` itself. With `on_cover`,
    give it the number of functions in `cover(perturbation, X, gamma=gamma)`.
    """
    growth = 1 + check_positive("gamma", gamma)
    bind(perturbation, X)  # refuses what is no perturbation, before it is scaled
    grown = cover(perturbation, X, gamma=gamma) if on_cover else perturbation.scaled(growth)
    return rerm(hypotheses, X, y, grown)


def largest_realizable(hypotheses: HypothesisClass, X: Any, y: Any, perturbation: Perturbation) -> Ints:
    """The positions of a largest set of rows that one member gets right under every perturbation."""
    return np.flatnonzero(rerm(hypotheses, X, y, perturbation).losses == 0)
