"""Each learning guarantee is simulated where its bound is below 1, and must fail no more often than δ."""

import numpy as np
import pytest

from benchmarks.paper_trials import DELTA, TRIALS
from withstand import bounds, theory


@pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.title)
def test_a_guarantee_fails_no_more_often_than_delta(trial):
    slow = trial.title.startswith(("APU", "RERM-and", "RST 4.2"))
    runs = 2 if "15" in trial.title else 6 if slow else 20
    for guarantee in trial.guarantees.values() or [None]:
        n = 100 if guarantee is None else guarantee.rows_needed(0.9 if slow else 0.7, DELTA)
        outcomes = [trial.run(n, seed) for seed in range(runs)]
        limits = np.array(
            [each.bound if guarantee is None else guarantee.excess(n, DELTA) for each in outcomes]
        )
        assert np.all(limits < 1)
        assert np.mean([each.measured for each in outcomes] > limits) <= DELTA


def test_the_finite_class_bound_where_it_is_nearly_tight():
    """Sixty-four models whose losses are independent fair coins."""
    n, delta = 400, 0.5
    gaps = 0.5 - np.random.default_rng(0).binomial(n, 0.5, size=(4000, 64)).min(axis=1) / n
    deviation = bounds.finite_class(64).deviation(n, delta)
    assert 0.02 < np.mean(gaps > deviation) <= delta < np.mean(gaps > 0.7 * deviation)


def test_the_compression_bound_where_it_is_nearly_tight():
    """A threshold at the least of n uniform positive rows is stored in one row, and has that row as its risk."""
    n, delta = 20, 0.9
    risks = np.random.default_rng(0).beta(1, n, size=4000)
    bound = bounds.compression_scheme(1, fixed_size=True, fixed_blocks=True).excess(n, delta)
    assert 0.01 < np.mean(risks > bound) <= delta


def test_the_hard_class_would_break_a_bound_at_rho_itself():
    """The simulation has teeth: with no slack in ρ, the same learner exceeds the bound for VC dimension 1."""
    hard, n = theory.ProperFailure(1000, 0.1), 1000
    population = hard.distribution()
    model = theory.prerm(hard, *population.sample(n, 1), hard.perturbation, 0.1).model
    assert population.risk(model) > bounds.finite_maps(1, 1).excess(n, DELTA)
