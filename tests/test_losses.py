import math

import numpy as np
import pytest
from sklearn.base import clone

import withstand as ws
from withstand.losses import Average, Exponential, Hinge, Lipschitz, Ramp, Squared, Threshold, WorstCase

MASSES = np.linspace(0, 1, 100_001)


@pytest.mark.parametrize(
    ("loss", "at_a_fifth", "constant", "span"),
    [
        (Average(), 0.2, 0.5, (0, 1)),
        (Ramp(0.25), 0.8, 2, (0, 1)),
        (Ramp(0.3, rho_star=0.1), 0.5, 2.5, (0, 1)),
        (Hinge(), 0.4, 1, (0, 2)),
        (Squared(), 0.16, 4, (0, 4)),
        (Exponential(), math.exp(-0.6), math.e, (1 / math.e, math.e)),
        (Lipschitz(lambda p: np.abs(p - 0.5), 0.5), 0.3, 0.5, (0, 0.5)),
    ],
)
def test_values_constants_and_ranges(loss, at_a_fifth, constant, span):
    values = loss(MASSES)
    assert loss(0.2) == pytest.approx(at_a_fifth)
    assert loss.lipschitz == pytest.approx(constant)
    assert np.abs(np.diff(values) / np.diff(1 - 2 * MASSES)).max() == pytest.approx(constant, rel=1e-4)
    assert loss.range == pytest.approx(span, abs=1e-4)
    assert loss.range[0] <= values.min() and values.max() <= loss.range[1]
    least, most = loss._extremes(np.array([0.1]), np.array([0.7]))
    assert (least[0], most[0]) == pytest.approx(
        (values[10_000:70_001].min(), values[10_000:70_001].max()), abs=1e-3
    )
    assert clone(loss) == loss


def test_the_ramp_lies_between_its_thresholds():
    ramp = Ramp(0.3, 0.1)(MASSES)
    assert np.all((Threshold(0.3)(MASSES) <= ramp) & (ramp <= Threshold(0.1)(MASSES)))
    assert Threshold(0.3)(0.3) == 0
    assert Threshold(0.3).lipschitz == WorstCase().lipschitz == math.inf


@pytest.mark.parametrize(
    "make",
    [
        lambda: Ramp(0),
        lambda: Ramp(0.1, 0.1),
        lambda: Ramp(0.1).set_params(rho=2),
        lambda: Threshold(1),
        lambda: Average()(1.5),
        lambda: WorstCase()(0.0),
        lambda: Lipschitz(np.sqrt, 5),
    ],
)
def test_bad_losses_are_refused(make):
    with pytest.raises(ws.InputError):
        make()
