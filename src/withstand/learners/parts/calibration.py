"""Temperature scaling: the one number by which a model's scores are divided to give honest probabilities.

Robust training leaves scores far too large, and the training rows cannot show by how much. So rough models are
fitted to halves of the rows, and each is judged on the other half. A temperature changes no label and no proof.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from withstand.arrays import Floats, Ints
from withstand.learners.parts.training_set import TrainingSet

Logits = Callable[[Floats], Floats]  # of a fitted model, from encoded rows, with a column for each class

_EFFORT = 1 / 3
_ENOUGH = 2000  # held-out rows, after which the second half is not worth a fit
_MOST_ROWS = 50_000  # that a rough model is fitted to, or judged on
_WIDEST = 1000.0  # the temperature is between this and its inverse


def temperature(
    data: TrainingSet, model: Logits, fit: Callable[[TrainingSet], Logits], offsets: Floats
) -> float:
    """The temperature at which softmax(logits/temperature + offsets) has the least log loss on unseen rows."""
    if not np.ptp(model(data.rows[:_ENOUGH]), axis=0).any():  # a constant has the classes' shares already
        return 1.0
    folds, held, logits = data.folds(2), np.zeros(0, dtype=np.int64), []
    for fold in range(2):
        judged, seen = (np.flatnonzero(side)[:_MOST_ROWS] for side in (folds == fold, folds != fold))
        if len(judged) and len(held) < _ENOUGH:
            rough, known = fit(replace(data.subset(seen), effort=_EFFORT)), data.rows[seen[:_ENOUGH]]
            # Its scores have another scale than the model's, which shows on the rows that both have seen.
            logits.append(rough(data.rows[judged]) * (_size(model(known)) / _size(rough(known))))
            held = np.concatenate([held, judged])
    if not logits:
        return 1.0
    return _best(np.concatenate(logits), data.labels[held], data.weights[held], offsets)


def _size(logits: Floats) -> float:
    """The mean lead of the best class over the next."""
    ordered = np.sort(logits, axis=1)
    return max(float(np.mean(ordered[:, -1] - ordered[:, -2])), 1e-9)


def _best(logits: Floats, labels: Ints, weights: Floats, offsets: Floats) -> float:
    """Each label is doubted by one part in as many as there are rows, so that a few right ones give no certainty."""
    doubt = 1 / (len(labels) + 2)
    targets = np.where(labels[:, None] == np.arange(len(offsets)), 1 - doubt, doubt / (len(offsets) - 1))
    targets *= weights[:, None] / weights.sum()
    found = minimize_scalar(
        lambda log: -np.sum(targets * log_softmax(logits / np.exp(log) + offsets, axis=1)),
        bounds=(-np.log(_WIDEST), np.log(_WIDEST)),
        method="bounded",
    )
    return float(np.exp(found.x))
