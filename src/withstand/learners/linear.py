"""Halfspaces for any loss from the average case to the worst."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from withstand.arrays import Floats
from withstand.learners.parts.base import RobustClassifier, check_number
from withstand.learners.parts.halfspaces import Bodies, Clouds, Scaling, Sets
from withstand.learners.parts.separation import rival_leads, separate
from withstand.learners.parts.surrogate import Surrogate
from withstand.learners.parts.training import Progress, TrainingSet
from withstand.losses import Loss, WorstCase
from withstand.models.geometry import Linear
from withstand.perturbations.base import Perturbation

# From a row's leads to its loss, and the loss's derivative in each lead.
RowLoss = Callable[[Floats], tuple[Floats, Floats]]


class RobustLinearClassifier(RobustClassifier):
    """A linear classifier that stays right under a perturbation."""

    core_: Linear

    def __init__(
        self,
        perturbation: Perturbation | None = None,
        loss: Loss | None = None,
        *,
        C: float = 1.0,
        draws: int | None = None,
        gamma: float = 0.0,
        cover: bool = False,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = 1,
    ) -> None:
        self.perturbation = perturbation
        self.loss = loss
        self.C = C
        self.draws = draws
        self.gamma = gamma
        self.cover = cover
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def coef_(self) -> Floats:
        """The weights of the inputs in their own units, shaped as scikit-learn's are."""
        weights = self.core_.weights
        return weights[1:] - weights[:1] if len(weights) == 2 else weights

    @property
    def intercept_(self) -> Floats:
        bias = self.core_.bias
        return bias[1:] - bias[:1] if len(bias) == 2 else bias

    def _fit_core(self, data: TrainingSet, progress: Progress) -> Linear:
        ridge = 1 / check_number("C", self.C, zero=False)
        data.encoding.fill = _means(data)
        if np.count_nonzero(data.class_shares) == 1:
            return Linear(np.zeros((data.classes, data.width)), data.class_shares)
        scaling = Scaling.of(data)
        fitting = 2 * 10**7 // (len(data) * (data.width + 4 * data.classes))
        chances = data.chances(self.draws or min(max(fitting, 8), 128))
        if isinstance(data.loss, WorstCase):
            sets = (
                Bodies.of(data, scaling)
                if data.by_hull
                else Clouds.of(data, scaling, len(chances), np.float64)
            )
            weights = _fit_worst_case(data, sets, ridge)
        else:
            clouds = Clouds.of(data, scaling, len(chances), np.float32 if len(chances) > 1 else np.float64)
            weights = _fit_masses(data, clouds, chances, ridge)
        return scaling.model(weights - weights[0] if data.classes == 2 else weights)


def _means(data: TrainingSet) -> Floats:
    inputs = data.encoding.expand(data.rows)
    return np.asarray(
        data.weights @ np.nan_to_num(inputs) / np.maximum(data.weights @ ~np.isnan(inputs), 1e-300)
    )


def _softmax(leads: Floats) -> tuple[Floats, Floats]:
    """The probabilities, in place of the leads, and each point's logistic loss."""
    largest = leads.max(axis=0)
    leads -= largest
    np.exp(np.maximum(leads, -60, out=leads), out=leads)
    totals = leads.sum(axis=0)
    leads /= totals
    return leads, largest + np.log(totals)


def _row_loss(data: TrainingSet, chances: Floats, surrogate: Surrogate | None, plain: float) -> RowLoss:
    own = data.labels, np.arange(len(data))

    def row_loss(leads: Floats) -> tuple[Floats, Floats]:
        shares = chances.astype(leads.dtype)
        probabilities, logistic = _softmax(leads)
        losses, factors = plain * (logistic @ shares), np.full((len(data), 1), plain)
        if surrogate is not None:
            right = probabilities[own]
            probabilities[own] = 0
            mass, rest = probabilities.sum(axis=0) @ shares, right @ shares
            values, slopes = surrogate.at(np.log(mass) - np.log(rest))
            losses = losses + 4 * values
            factors = plain + (4 * slopes / (mass * rest)).astype(leads.dtype)[:, None] * right
        probabilities *= (factors * data.weights[:, None]).astype(leads.dtype) * shares
        return losses, probabilities

    return row_loss


def _descend(data: TrainingSet, sets: Sets, row_loss: RowLoss, start: Floats, ridge: float) -> Floats:
    total = data.weights.sum()

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape)
        leads, gradient = sets.leads(weights)
        losses, slopes = row_loss(leads)
        pulled = ridge * weights
        pulled[:, -1] = 0
        value = data.weights @ losses + np.vdot(pulled, weights) / 2
        return value / total, (gradient(slopes) + pulled).ravel() / total

    found = minimize(
        objective, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-6}
    )
    return np.asarray(found.x.reshape(start.shape))


def _fit_masses(data: TrainingSet, clouds: Clouds, chances: Floats, ridge: float) -> Floats:
    weights = np.zeros((data.classes, data.width + 1))
    weights = _descend(data, clouds, _row_loss(data, chances, None, 1.0), weights, ridge)
    for width, plain in ((1.0, 0.1), (1.0, 0.0)) if len(chances) > 1 else ():
        surrogate = Surrogate.of(data.loss, len(chances), width)
        weights = _descend(data, clouds, _row_loss(data, chances, surrogate, plain), weights, ridge)
    return weights


def _fit_worst_case(data: TrainingSet, sets: Sets, ridge: float) -> Floats:
    chances = data.chances(sets.points.shape[1]) if isinstance(sets, Clouds) else np.ones(1)
    soft = sets.softened(0.01) if isinstance(sets, Bodies) else sets
    weights = np.zeros((data.classes, data.width + 1))
    weights = _descend(data, soft, _row_loss(data, chances, None, 1.0), weights, ridge)
    if rival_leads(sets, weights).max() < -1e-6:
        return weights
    separating = separate(sets, weights)
    if separating is not None:
        return separating
    surrogate = Surrogate.of(data.loss, len(chances), 1.0)
    return _descend(data, soft, _row_loss(data, chances, surrogate, 0.0), weights, ridge)
