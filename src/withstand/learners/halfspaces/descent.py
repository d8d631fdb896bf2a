"""Fit halfspaces by descent: on the logistic loss, which is convex, and from there on the loss's surrogate."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from withstand.arrays import Floats
from withstand.learners.halfspaces.row_sets import RowSets
from withstand.learners.halfspaces.separation import separate
from withstand.learners.parts.surrogate import Surrogate
from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.losses import WorstCase

_SURROGATE_WEIGHT = 4.0  # gives a unit step about the slope of the logistic loss
_STEEPNESS = 3.0  # of a start that uses one input, in logits per standard deviation
_SOFTNESS = (0.01, 0.001)  # of the corners of a norm, in turn


@dataclass(eq=False)
class Descent:
    data: TrainingSet
    sets: RowSets
    chances: Floats  # of each row's points
    ridge: float

    def fit(self, progress: Progress) -> Floats:
        """The weights with the least true loss, of all that the descents end at; the earlier in a near tie."""
        convex = self._descend(np.zeros((self.data.classes, self.data.width + 1)), None, _SOFTNESS[0])
        progress(0.25)
        if isinstance(self.data.loss, WorstCase):
            separating = separate(self.sets, convex)
            if separating is not None:
                return separating
        elif self.data.nothing_moves:
            return convex
        surrogate = Surrogate.of(self.data.loss, len(self.chances), 1.0)
        candidates = [convex]
        for done, weights in enumerate([convex, *self._stumps()], 1):
            candidates.append(weights)
            for softness in _SOFTNESS if self.data.by_hull else _SOFTNESS[:1]:
                weights = self._descend(weights, surrogate, softness)
                candidates.append(weights)
            progress(0.2 + 0.4 * done)
        losses = np.array([self._true_loss(weights) for weights in candidates])
        return candidates[np.argmax(losses <= losses.min() + 0.01 * self.data.weights.mean())]

    def _true_loss(self, weights: Floats) -> float:
        mass = np.minimum((self.sets.rival_leads(weights).max(axis=0) >= 0) @ self.chances, 1.0)
        losses = mass > 0 if isinstance(self.data.loss, WorstCase) else self.data.loss(mass)
        return float(self.data.weights @ losses)

    def _stumps(self) -> list[Floats]:
        """For two classes, the threshold on one input that most sets clear. Wide sets favour such a model,
        and descent from the convex solution tends to miss it for a constant."""
        if self.data.classes > 2:
            return []
        lower, upper = self.sets.ends()
        second = self.data.labels == 1
        best, weights = -np.inf, np.zeros((2, self.data.width + 1))
        for column in range(self.data.width):
            for sign, low, high in ((1, lower, upper), (-1, upper, lower)):
                ends = sign * np.where(second, low[:, column], high[:, column])
                gain, threshold = _best_threshold(ends, np.where(second, -1, 1) * self.data.weights)
                if gain > best:
                    best, weights = gain, np.zeros_like(weights)
                    weights[1, [column, -1]] = sign * _STEEPNESS, -threshold * _STEEPNESS
        return [weights - weights.mean(axis=0)]

    def _descend(self, start: Floats, surrogate: Surrogate | None, softness: float) -> Floats:
        total = self.data.weights.sum()

        def objective(flat: Floats) -> tuple[float, Floats]:
            weights = flat.reshape(start.shape)
            leads, gradient = self.sets.leads(weights, softness)
            losses, slopes = self._row_losses(leads, surrogate)
            shrinkage = self.ridge * weights
            shrinkage[:, -1] = 0
            value = self.data.weights @ losses + np.vdot(shrinkage, weights) / 2
            return value / total, (gradient(slopes) + shrinkage).ravel() / total

        steps, tolerance = (300, 1e-10) if self.data.nothing_moves else (60, 1e-6)
        options = {"maxiter": steps, "ftol": tolerance}
        found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return np.asarray(found.x.reshape(start.shape))

    def _row_losses(self, leads: Floats, surrogate: Surrogate | None) -> tuple[Floats, Floats]:
        """Each row's loss, and the weighted loss's derivative in each rival's lead."""
        chances, own = self.chances.astype(leads.dtype), (self.data.labels, np.arange(len(self.data)))
        largest = leads.max(axis=0)
        slopes = np.exp(np.maximum(leads - largest, -60))
        totals = slopes.sum(axis=0)
        slopes /= totals
        if surrogate is None:
            slopes *= self.data.weights.astype(leads.dtype)[:, None] * chances
            return (largest + np.log(totals)) @ chances, slopes
        right = slopes[own]
        slopes[own] = 0
        mass, rest = slopes.sum(axis=0) @ chances, right @ chances
        values, steepness = surrogate.at(np.log(mass) - np.log(rest))
        factors = _SURROGATE_WEIGHT * self.data.weights * steepness / (mass * rest)
        slopes *= factors.astype(leads.dtype)[:, None] * right * chances
        return _SURROGATE_WEIGHT * values, slopes


def _best_threshold(values: Floats, gains: Floats) -> tuple[float, float]:
    """The threshold between two values below which the gains add up to most, and that sum."""
    order = np.argsort(values, kind="stable")
    values, sums = values[order], np.cumsum(gains[order])
    gaps = np.flatnonzero(np.diff(values) > 0)
    if not len(gaps):
        return -np.inf, 0.0
    best = gaps[sums[gaps].argmax()]
    return sums[best], (values[best] + values[best + 1]) / 2
