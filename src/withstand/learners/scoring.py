"""The true loss of a model, and robust accuracy as a scikit-learn scorer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.engine.api import error_mass, verify
from withstand.errors import InputError, check_count
from withstand.limits import MAX_DRAWS
from withstand.losses import Loss, Threshold, WorstCase
from withstand.models.black_box import BlackBox
from withstand.perturbations.base import Perturbation, check_perturbation
from withstand.randomness import seed_from


def checked_loss(loss: Any, default: Loss) -> Loss:
    """The loss, or the default for None."""
    if not isinstance(loss, Loss | None):
        raise InputError(f"the loss must be one such as losses.Ramp(0.01), not {loss!r}")
    return loss or default


def row_losses(
    model: Any, X: Any, y: Any, perturbation: Perturbation, loss: Loss, draws: int, seed: Any, n_jobs: Any = 1
) -> Floats:
    """Each row's loss. In the worst case, a row that is not proved counts as wrong."""
    if not isinstance(loss, WorstCase):
        return loss(error_mass(model, X, y, perturbation, draws, random_state=seed, n_jobs=n_jobs).value)
    result = verify(model, X, y, perturbation, n_jobs, random_state=seed)
    if np.any(result.verdict == "unknown") and result.model.kind == BlackBox.kind:
        raise InputError(f"nothing can be proved of {result.model}: score it with Threshold(rho) instead")
    return np.isin(result.verdict, ("broken", "unknown")).astype(np.float64)


@dataclass(frozen=True)
class RobustScorer:
    """What `robust_scorer` returns."""

    perturbation: Perturbation
    loss: Loss
    draws: int
    seed: int

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        losses = row_losses(estimator, X, y, self.perturbation, self.loss, self.draws, self.seed)
        least, most = self.loss.range
        return float(1 - (np.average(losses, weights=sample_weight) - least) / (most - least or 1.0))


def robust_scorer(
    perturbation: Perturbation, loss: Loss | None = None, *, draws: int = 2000, random_state: Any = 0
) -> RobustScorer:
    """A `scoring` for searches and cross-validation: 1 less the mean loss, rescaled to run from 0 to 1.

    It takes any classifier. A score has no confidence limits, so audit the winner on other rows.

    Parameters
    ----------
    perturbation : Perturbation
        How far each input may be off, in the units of the `X` that is scored, ahead of a Pipeline's scalers.
    loss : Loss, optional
        None is ``Threshold(0.01)``, which gives the accuracy at ρ = 0.01. ``WorstCase()`` gives the share proved.
    draws : int, default 2000
        For each row whose mass is not exact. They are the same for every candidate.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``, which returns a float.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> ws.robust_scorer(ws.Box(1.0))(model, X, y)
    0.5
    """
    check_perturbation(perturbation)
    draws = check_count("draws", draws, most=MAX_DRAWS)
    return RobustScorer(perturbation, checked_loss(loss, Threshold(0.01)), draws, seed_from(random_state))
