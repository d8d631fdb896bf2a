"""Each learning guarantee is simulated where it bites, and must fail for a learner that ignores its data."""

import numpy as np
import pytest

from benchmarks.paper_trials import DELTA, TRIALS
from withstand import bounds, theory

pytestmark = pytest.mark.filterwarnings("ignore:the model has collapsed")
each_trial = pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.title)


def runs_of(trial):
    if "15" in trial.title or "plane" in trial.title:
        return 1
    return 2 if any(word in trial.title for word in ("smooth", "13", "squared", "Rademacher")) else 4


@each_trial
def test_a_guarantee_holds_where_it_bites(trial):
    """The limit must be small too, since a bound from the rows is true of a useless model as well."""
    for seed in range(runs_of(trial)):
        outcome = trial.run(trial.tested_at, seed)
        bites_below = 0.3 if "plane" in trial.title else 0.25
        assert outcome.measured <= trial.limit(trial.tested_at, outcome) < bites_below * trial.span


@each_trial
def test_a_learner_that_ignores_its_data_fails(trial):
    outcomes = (trial.run(trial.tested_at, seed, blind=True) for seed in range(2))
    assert any(each.measured > trial.limit(trial.tested_at, each) for each in outcomes)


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
