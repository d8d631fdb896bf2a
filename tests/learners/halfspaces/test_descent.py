import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.datasets import make_classification

import withstand as ws
from withstand.learners.halfspaces.descent import Descent
from withstand.learners.halfspaces.row_sets import ConvexSets, PointSets, Scaling
from withstand.learners.parts.surrogate import Surrogate
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import TrainingSet
from withstand.losses import Ramp, WorstCase
from withstand.perturbations.base import bind


@pytest.mark.parametrize(
    "perturbation", [ws.Box(0.2), ws.Ball(0.2), ws.Ball(0.2, 1.5), ws.Gaussian(0.2)], ids=repr
)
@pytest.mark.parametrize("smooth", [False, True])
def test_gradients_match_finite_differences(perturbation, smooth):
    X, y = make_classification(30, 5, n_informative=3, n_classes=3, random_state=0)
    measure, rows = bind(perturbation, X)
    data = TrainingSet.of(measure, WorstCase(), rows, y, np.linspace(1, 2, 30), 0)
    count = 1 if measure.bounded else 5
    sets = (
        ConvexSets.of(data, Scaling.of(data))
        if measure.bounded
        else PointSets.of(data, Scaling.of(data), 5, Threads())
    )
    descent = Descent(data, sets, np.full(count, 1 / count), 0.0)
    surrogate = Surrogate.of(Ramp(0.3), count, 1.0) if smooth else None

    def value(flat):
        return data.weights @ descent._row_losses(sets.leads(flat.reshape(3, 6), 0.01)[0], surrogate)[0]

    start = np.random.default_rng(0).normal(size=(3, 6))
    leads, gradient = sets.leads(start, 0.01)
    found = gradient(descent._row_losses(leads, surrogate)[1]).ravel()
    assert found == pytest.approx(approx_fprime(start.ravel(), value), abs=0.03 * np.abs(found).max())
