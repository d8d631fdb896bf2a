"""The least weight on the clean rows at which a model's clean accuracy is near enough to the ordinary one's."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.models.geometry import Ensemble, winners

_FOLDS = 3
_ENOUGH = 5000  # held-out rows, after which another fold is not worth its fits
_HALVINGS = 4


class Choice(NamedTuple):
    weight: float
    loss: float  # in clean accuracy, on the folds


def choose(
    data: TrainingSet, fit: Callable[[TrainingSet, float], Ensemble], budget: float, progress: Progress
) -> Choice:
    """Bisect the weight, by cross-validation. At 1 the model is the ordinary one, so that always meets the budget."""
    folds = data.folds(_FOLDS)
    used = min(math.ceil(_ENOUGH * _FOLDS / len(data)), _FOLDS)
    held = [np.flatnonzero(folds == fold) for fold in range(used) if np.any(folds == fold)]
    if not held:
        return Choice(1.0, 0.0)

    def accuracy(weight: float) -> float:
        right = 0.0
        for rows in held:
            core = fit(data.subset(np.setdiff1d(np.arange(len(data)), rows)), weight)
            labels = winners(core.scores(data.inputs(rows)), core.ties_to_last)
            right += np.sum(data.weights[rows] * (labels == data.labels[rows]))
        return float(right / data.weights[np.concatenate(held)].sum())

    ordinary = accuracy(1.0)
    if (loss := ordinary - accuracy(0.0)) <= budget:
        return Choice(0.0, loss)
    too_little, best = 0.0, Choice(1.0, 0.0)
    for done in range(_HALVINGS):
        progress((done + 1) / (_HALVINGS + 1))
        weight = (too_little + best.weight) / 2
        if (loss := ordinary - accuracy(weight)) <= budget:
            best = Choice(weight, loss)
        else:
            too_little = weight
    return best
