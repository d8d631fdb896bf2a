import math

import numpy as np
import pytest
from scipy.stats import binom

from withstand import InputError, bounds
from withstand.losses import Average, Hinge, Lipschitz, Ramp, Threshold, WorstCase

N, DELTA = 50_000, 0.05
MASSART = math.sqrt(2 * 3 * (1 + math.log(N / 3)) / N)
HALF = math.sqrt(math.log(2 / DELTA) / (2 * N))
QUADRATIC = Lipschitz(lambda mass: mass**2, constant=1)


@pytest.mark.parametrize(
    ("judged", "trained", "between", "slope"),
    [
        (Threshold(0.1), Threshold(0.05), None, 10),
        (Threshold(0.1), WorstCase(), None, 5),
        (Threshold(0.25), Ramp(0.2), None, 2.5),
        (Threshold(0.25), Ramp(0.2), Ramp(0.25), 2),
        (Average(), Ramp(0.01), None, 0.5),
        (QUADRATIC, WorstCase(), None, 1),
        (QUADRATIC, Ramp(0.1), Average(), 0.5),
    ],
)
def test_the_sandwich_uses_the_loss_in_between(judged, trained, between, slope):
    guarantee = bounds.sandwich(3, judged, trained, between)
    assert guarantee.excess(N, DELTA) == pytest.approx(2 * slope * MASSART + 2 * HALF, rel=1e-4)


def test_the_sandwich_takes_any_deviation():
    guarantee = bounds.sandwich(bounds.finite_class(10), Threshold(0.1), Threshold(0.1))
    assert guarantee.excess(N, DELTA) == pytest.approx(math.sqrt(math.log(20 / DELTA) / (2 * N)) + HALF)


@pytest.mark.parametrize(
    ("judged", "trained", "between", "cause"),
    [
        (Threshold(0.05), Threshold(0.1), None, "is above"),
        (Threshold(0.1), Threshold(0.1), None, "not Lipschitz"),
        (Threshold(0.1), Threshold(0.05), Ramp(0.100001, 0.05), "is above"),
        (Threshold(1e-7), Threshold(1e-8), Ramp(1e-7), "is above"),
        (Average(), Hinge(), None, "is above 1"),
        (WorstCase(), WorstCase(), None, "tolerant_rerm"),
    ],
)
def test_losses_out_of_order_are_refused(judged, trained, between, cause):
    with pytest.raises(InputError, match=cause):
        bounds.sandwich(3, judged, trained, between)


@pytest.mark.parametrize("n", [2, 10, 1000, 10**6])
@pytest.mark.parametrize(("rho", "rho_star"), [(0.01, 0), (0.1, 0.05), (0.5, 0.49), (0.99, 0.2)])
def test_imaginary_draws_sandwich_the_rho_loss(n, rho, rho_star):
    """The two pointwise steps of the sharper proofs. Both means rise with the mass, so the ends suffice."""
    assert 1 - (1 - rho) ** math.ceil(math.log(n) / rho) >= 1 - 1 / n
    draws = math.ceil(2 * math.log(n) / (rho - rho_star) ** 2)
    below, above = binom.sf(np.floor(draws * (rho + rho_star) / 2), draws, [rho_star, rho])
    assert below <= 1 / n
    assert above >= 1 - 1 / n
