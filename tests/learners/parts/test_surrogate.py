import numpy as np
import pytest
from scipy.special import logit

from withstand.learners.parts.surrogate import Surrogate, draws_multiple
from withstand.losses import Average, Exponential, Lipschitz, Ramp, Squared, Threshold, WorstCase


@pytest.mark.parametrize(
    "loss", [Average(), Squared(), Exponential(), Ramp(0.01), Ramp(0.3, 0.1), Threshold(0.05)], ids=repr
)
def test_a_narrow_surrogate_is_the_loss(loss):
    masses = np.array([0.001, 0.004, 0.02, 0.2, 0.5, 0.9])
    least, most = loss.range
    values, _ = Surrogate.of(loss, 10**6, 0.05).at(logit(masses))
    assert values == pytest.approx((loss(masses) - least) / (most - least), abs=0.02)


def test_a_loss_that_falls_has_a_negative_slope():
    hump = Lipschitz(lambda mass: mass * (1 - mass), 0.5)
    assert np.sign(Surrogate.of(hump, 100, 0.5).at(logit([0.1, 0.9]))[1]).tolist() == [1, -1]


def test_smaller_masses_get_more_draws():
    flat = Lipschitz(np.zeros_like, 0)
    losses = [flat, Average(), Ramp(0.01), Ramp(0.003), Threshold(0), WorstCase()]
    assert [draws_multiple(loss) for loss in losses] == [1, 1, 1, 3, 8, 8]
