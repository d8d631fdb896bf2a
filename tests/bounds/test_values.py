"""The bounds against reference values, and against their formulas written out in plain floats."""

import math

import numpy as np
import pytest

import withstand as ws
from withstand import bounds
from withstand.losses import Average, Squared

FIXED = {"fixed_size": True, "fixed_blocks": True}

# At δ = 0.05: the excess at 10⁴ and 10⁶ rows, and the rows at which it falls to 1 and to 0.1.
REFERENCE = [
    (bounds.uniform_convergence(3, Average(), two_sided=True), 0.0875204, 0.0104301, 35, 7_451),
    (bounds.lipschitz_erm(3, Squared()), 0.689425, 0.0823671, 4_383, 660_331),
    (bounds.prerm(3, 0.1, 0.05, sharp=False), 1.50327, 0.183888, 24_815, 3_699_592),
    (bounds.prerm(3, 0.1, 0.05), 0.128649, 0.0142041, 132, 16_972),
    (bounds.rerm(31, 0.01, sharp=False), 20.5216, 2.65886, 8_389_442, 1.14e9),
    (bounds.rerm(31, 0.01), 0.314987, 0.0364192, 802, 117_250),
    (bounds.rerm(3, 0.1, realizable=True), 0.0135751, 0.000179093, 89, 1_147),
    (bounds.finite_maps(3, 49), 0.112807, 0.0127265, 91, 12_922),
    (bounds.tolerant_rerm(3, cover_size=49), 0.112807, 0.0127265, 91, 12_922),
    (bounds.tolerant_rerm(3, dimension=2, gamma=1), 0.112807, 0.0127265, 91, 12_922),
    (bounds.perturb_and_smooth(3, 2, 1), 0.0764132, 0.00108304, 566, 7_437),
    (bounds.perturb_and_smooth(31, 30, 1), 1.45765e8, 2.34223e6, 5.32e12, 5.78e13),
    (bounds.compression_scheme(20, **FIXED), 0.0187578, 0.000279312, 119, 1_515),
    (bounds.compression(3, 2, 1, realizable=True), math.inf, 0.713677, 696_070, 8_942_247),
    (bounds.compression(3, 2, 1), math.inf, 0.650375, 441_139, 55_535_011),
    (bounds.rerm_and_smooth(31, 30, 1), 0.459321, 0.0493602, 1_993, 233_431),
]


@pytest.mark.parametrize(("guarantee", "small", "large", "to_one", "to_tenth"), REFERENCE, ids=repr)
def test_reference_values(guarantee, small, large, to_one, to_tenth):
    assert guarantee.excess(10_000) == pytest.approx(small, rel=5e-6)
    assert guarantee.excess(n=1_000_000, delta=0.05) == pytest.approx(large, rel=5e-6)
    for excess, expected in ((1, to_one), (0.1, to_tenth)):
        rows = guarantee.rows_needed(excess=excess, delta=0.05)
        assert rows == (expected if isinstance(expected, int) else pytest.approx(expected, rel=5e-3))
        assert guarantee.excess(rows) <= excess < guarantee.excess(rows - 1)


@pytest.mark.parametrize(
    "guarantee",
    [
        bounds.rerm(1, 0.9),
        bounds.rerm(2, 0.6, realizable=True),
        bounds.prerm(1, 0.99, 0.0),
        bounds.rerm_and_smooth(1, 1, 50),
        bounds.rerm(bounds.capacity.stumps(3), 0.5),
        bounds.lipschitz_erm(40, Average()),
        bounds.compression_scheme(3, errors=4),
    ],
    ids=repr,
)
def test_rows_needed_is_the_least_n_that_suffices(guarantee):
    excesses = np.array([guarantee.excess(n) for n in range(1, 3001)])
    teeth = excesses[:-1][excesses[1:] > excesses[:-1]]
    for target in [*teeth[teeth <= 1], *np.linspace(excesses[-1], 1, 12)]:
        assert guarantee.rows_needed(target) == 1 + np.argmax(excesses <= target)


def test_rows_needed_finds_the_first_tooth_of_the_compression_bound():
    guarantee = bounds.compression(1, 1, 1.0, realizable=True)
    rounds = bounds.boosting_rounds(10**6, math.log(2))
    last = math.floor(math.exp(rounds / 18) / 12)  # the last n with this many rounds
    target = guarantee.excess(last)
    assert guarantee.excess(last + 100) > target
    assert guarantee.rows_needed(target) == last


def test_block_sizes_and_rounds():
    assert [bounds.block_size(vc) for vc in (1, 2, 3, 9, 31)] == [63, 111, 160, 449, 1509]
    for n, kappa in ((1, 1), (300, 4), (10**6, 2**30)):
        rounds, least = bounds.boosting_rounds(n, math.log(kappa)), 18 * math.log(6 * n * kappa)
        assert rounds % 2 == 1
        assert rounds - 2 < least <= rounds


def test_compression_pays_for_what_the_data_chose():
    n, size, errors, delta = 5000, 12, 30, 0.01
    cost = size * math.log(2 * n) + math.log(size * (size + 1) / delta)
    assert bounds.compression_scheme(size).excess(n, delta) == pytest.approx(cost / (n - size))
    assert bounds.compression_scheme(size, errors).excess(n, delta) == pytest.approx(
        errors / (n - size) + math.sqrt(cost / (2 * (n - size)))
    )
    assert bounds.compression_scheme(size).vacuous(size)


def test_the_form_for_any_fitted_model():
    n, delta = 20_000, 0.02
    hoeffding = math.sqrt(math.log(1 / delta) / (2 * n))
    for guarantee, width in ((bounds.prerm(3, 0.1, 0.05), 1), (bounds.lipschitz_erm(3, Squared()), 4)):
        deviation = guarantee.excess(n, delta) - width * hoeffding
        assert guarantee.deviation(n, delta) == pytest.approx(deviation)
        assert guarantee.risk_bound(0.2, n, delta) == pytest.approx(0.2 + deviation)
        assert guarantee.risk_bound(0.2, 2, delta) == width
        assert "exact minimiser" in str(guarantee)
    assert bounds.finite_class(50).deviation(n, delta) == pytest.approx(math.sqrt(math.log(2500) / (2 * n)))
    assert bounds.rademacher(0.03, Squared()).deviation(n, delta) == pytest.approx(
        0.06 + 12 * math.sqrt(math.log(2 / delta) / (2 * n))
    )


def test_the_papers_constant_for_perturb_and_smooth():
    sharp, printed = (
        bounds.perturb_and_smooth(3, 2, 1, sharp=sharp).excess(10**4) for sharp in (True, False)
    )
    assert printed == pytest.approx(1.5 * sharp)


def test_nothing_overflows_in_high_dimensions():
    guarantee = bounds.perturb_and_smooth(150_529, 150_528, 0.5)
    assert guarantee.excess(10**9) == math.inf
    assert guarantee.log_excess(10**9) == pytest.approx(150_528 * math.log(3), rel=1e-4)
    assert "e+71818: vacuous" in guarantee.describe(10**9)
    rows = guarantee.rows_needed(0.1)
    assert guarantee.excess(rows) <= 0.1 < guarantee.excess(rows - rows // 10**6)
    assert not bounds.rerm_and_smooth(785, 784, 0.01).vacuous(10**9)
    assert not bounds.rerm(3, 1e-320).vacuous(10**5)


def test_the_rho_that_rows_buy():
    assert bounds.rho_for_rows(3, 10**6, 0.1, sharp=False) == pytest.approx(0.092996, rel=1e-5)
    assert bounds.rho_for_rows(3, 10**5, 0.1, log=True) == pytest.approx(-127.98, abs=0.005)
    assert bounds.rho_for_rows(3, 100, 0.1) == bounds.rho_for_rows(3, 1000, 0.1, sharp=False) == 1
    assert 0 < bounds.rho_for_rows(3, 10**7, 0.1) < 1e-300
    for vc, n, sharp in ((3, 12_000, True), (3, 40_000, True), (bounds.capacity.stumps(8), 10**6, False)):
        rho = bounds.rho_for_rows(vc, n, 0.1, sharp=sharp)
        assert bounds.rerm(vc, rho, sharp).excess(n) <= 0.1 < bounds.rerm(vc, rho * 0.9999, sharp).excess(n)


def test_volume_ratio_and_the_gamma_that_keeps_it_small():
    assert bounds.log_volume_ratio(1000, 1) == pytest.approx(1000 * math.log(2))
    assert bounds.log_volume_ratio(3, 0.25) == pytest.approx(math.log(125))
    gamma = bounds.gamma_for_ratio(1000, 1001)
    assert gamma == pytest.approx(144.24, abs=0.005)
    assert bounds.log_volume_ratio(1000, gamma) == pytest.approx(math.log(1001))


def test_covering_numbers():
    assert np.exp(bounds.log_covering_number(1, 0.25, 3)) == pytest.approx([64, 729])
    assert np.exp(bounds.log_covering_number(1, 0.3, 3, math.inf)) == pytest.approx([64, 64])
    assert bounds.log_covering_number(1, 2, 784) == (0, 0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bounds.rerm(0, 0.1), "VC dimension"),
        (lambda: bounds.rerm(3, 0), "rho"),
        (lambda: bounds.rerm(3, 0.1, sharp=False, realizable=True), "sharp=True"),
        (lambda: bounds.prerm(3, 0.1, 0.1), "below rho"),
        (lambda: bounds.lipschitz_erm(3, ws.losses.Threshold(0.1)), "not Lipschitz"),
        (lambda: bounds.lipschitz_erm(3, "ramp"), "one of ws.losses"),
        (lambda: bounds.perturb_and_smooth(3, 2, 0), "gamma"),
        (lambda: bounds.compression(3, math.nan, 1), "dimension"),
        (lambda: bounds.tolerant_rerm(3), "cover_size"),
        (lambda: bounds.rerm(3, 0.1).excess(0), "n must"),
        (lambda: bounds.rerm(3, 0.1).excess(10, delta=1), "delta"),
        (lambda: bounds.rerm(3, 0.1).rows_needed(0), "excess"),
        (lambda: bounds.rerm(3, 0.1).risk_bound(-1, 10), "training loss"),
        (lambda: bounds.rademacher(0.2).rows_needed(0.1), "does not reach"),
        (lambda: bounds.perturb_and_smooth(3, 2, 1).deviation(100), "no form for any fitted model"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ws.InputError, match=cause):
        call()
