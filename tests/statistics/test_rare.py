import numpy as np
import pytest
from scipy import stats

from withstand.engine.estimators.bulk.binomials import binomial
from withstand.statistics import rare

MOST_ERRORS = 400  # more than any test here needs to stop


def outcome_chances(schedule, mass):
    """The exact chances of "below" and of "above"."""
    running, done, below = np.ones(1), 0, 0.0
    for total, most, least in zip(*schedule, strict=True):
        running = np.convolve(running, stats.binom.pmf(np.arange(MOST_ERRORS), total - done, mass))
        below += running[: most + 1].sum()
        running[: most + 1], running, done = 0, running[:least], total
    return below, 1 - below - running.sum()


@pytest.mark.parametrize(("rho", "alpha"), [(1e-5, 0.05), (1e-9, 0.001), (1e-12, 0.01)])
def test_the_row_test_errs_at_most_alpha_and_decides_clear_rows(rho, alpha):
    schedule = rare.rare_schedule(rho, alpha, rare.counted_draws(rho))
    assert max(outcome_chances(schedule, rho)) <= alpha
    assert outcome_chances(schedule, rho / 3)[0] > 0.999
    assert outcome_chances(schedule, 2 * rho)[1] > 0.999


def test_the_limits_agree_with_the_test():
    draws, below, above = rare.rare_schedule(1e-9, 0.01, 10**11)
    assert np.all(rare.upper_limit(below[below >= 0], draws[below >= 0], 0.01) <= 1e-9)
    assert np.all(rare.upper_limit(below + 1, draws, 0.01) > 1e-9)
    assert np.all(rare.lower_limit(above, draws, 0.01) >= 1e-9)
    assert np.all(rare.lower_limit(above - 1, draws, 0.01) < 1e-9)


@pytest.mark.parametrize("mass", [0.9, 1e-3, 1e-12])
def test_the_limits_hold_at_every_look_at_once(mass):
    draws = np.unique(np.geomspace(1, 200 / mass, 25).astype(np.int64))
    errors = (
        np.random.default_rng(0).binomial(np.diff(draws, prepend=0), mass, (400, len(draws))).cumsum(axis=1)
    )
    counts = errors.ravel(), np.tile(draws, len(errors))
    lower, upper = (
        limit(*counts, 0.1).reshape(errors.shape) for limit in (rare.lower_limit, rare.upper_limit)
    )
    assert np.mean(lower.max(axis=1) > mass) <= 0.1 and np.mean(upper.min(axis=1) < mass) <= 0.1
    assert np.median(upper[:, -1] / lower[:, -1]) < 1.6


@pytest.mark.parametrize(
    ("trials", "chance"),
    [(7, 0.5), (19, 0.5), (21, 0.5), (300, 0.04), (10**13, 3e-13), (10**13, 4e-12), (10**13, 0.3)],
)
def test_binomial_variates_have_the_binomial_law(trials, chance):
    stream, law = np.array([trials, 0], np.uint64), stats.binom(trials, chance)
    variates = np.array([binomial(trials, chance, stream) for _ in range(40_000)])
    cuts = np.unique(np.floor(law.mean() + law.std() * np.linspace(-3, 3, 25)).clip(0, trials - 1))
    observed = np.bincount(np.searchsorted(cuts, variates), minlength=len(cuts) + 1)
    assert stats.chisquare(observed, np.diff([0, *law.cdf(cuts), 1]) * len(variates)).pvalue > 0.001
