import numpy as np
import pytest
from scipy import stats

from withstand.statistics import binomial, sequential
from withstand.statistics.mean import mean_lower_limit, mean_upper_limit


@pytest.mark.parametrize("events", [0, 1, 17, 50])
def test_binomial_limits_equal_scipys(events):
    expected = stats.binomtest(events, 50).proportion_ci(0.9)
    assert binomial.share_limits(events, events, 50, 0.1) == pytest.approx(expected)


def outcome_chances(schedule, mass):
    """The exact chances of "below" and "above", and the mean number of draws."""
    running, done, below, above, draws = np.ones(1), 0, 0.0, 0.0, 0.0
    for total, most, least in zip(*schedule, strict=True):
        draws += running.sum() * (total - done)
        running = np.convolve(running, stats.binom.pmf(np.arange(total - done + 1), total - done, mass))
        below, above = below + running[: most + 1].sum(), above + running[least:].sum()
        running[: most + 1], running, done = 0, running[:least], total
    return below, above, draws


@pytest.mark.parametrize(("rho", "alpha"), [(0.01, 0.001), (0.05, 0.01), (0.5, 0.1), (0.97, 0.01)])
def test_the_row_test_errs_at_most_alpha_and_decides_clear_rows(rho, alpha):
    schedule = sequential.sequential_schedule(rho, alpha, 10_000)
    assert max(outcome_chances(schedule, rho)[:2]) <= alpha
    assert outcome_chances(schedule, rho / 4)[0] > 0.999
    assert outcome_chances(schedule, (1 + rho) / 2)[1] > 0.999
    assert outcome_chances(schedule, 0)[2] <= 1024


def test_least_draws_has_the_known_value():
    assert sequential.least_draws(0.05, 0.01) == 126


def test_anytime_limits_agree_with_the_test():
    schedule = sequential.sequential_schedule(0.05, 0.01, 3000)
    usable = schedule.below >= 0
    assert np.all(
        sequential.anytime_upper_limit(schedule.below[usable], schedule.draws[usable], 0.01) <= 0.05
    )
    assert np.all(sequential.anytime_upper_limit(schedule.below + 1, schedule.draws, 0.01) > 0.05)
    assert np.all(sequential.anytime_lower_limit(schedule.above, schedule.draws, 0.01) >= 0.05)


@pytest.mark.parametrize("rows", [5, 300])
@pytest.mark.parametrize(
    "law", [stats.bernoulli(0.5), stats.bernoulli(0.02), stats.beta(0.1, 3), stats.uniform()]
)
def test_mean_limits_cover(law, rows):
    samples = law.rvs((300, rows), random_state=0).astype(float)
    assert np.mean([mean_lower_limit(sample, 0.05) > law.mean() for sample in samples]) <= 0.05
    assert np.mean([mean_upper_limit(sample, 0.05) < law.mean() for sample in samples]) <= 0.05


def test_mean_limits_adapt_to_the_variance():
    values = np.random.default_rng(0).beta(2, 60, 1000)
    hoeffding = 2 * np.sqrt(np.log(2 / 0.05) / 2000)
    assert mean_upper_limit(values, 0.025) - mean_lower_limit(values, 0.025) < hoeffding / 7
