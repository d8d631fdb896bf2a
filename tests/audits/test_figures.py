"""The audit's intervals, simulated on problems whose risks are known."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

RHO, RUNS = 0.05, 120


def positive(X):
    return X[:, 0] > 0


def population(masses, generator, rows):
    """Under Box(1), the row 1 − 2p has error mass p. A mass of None stands for a row that is safe throughout."""
    return generator.choice([1.5 if mass is None else 1 - 2 * mass for mass in masses], (rows, 1))


@pytest.mark.parametrize("model", [positive, DecisionTreeClassifier().fit([[-1], [1]], [False, True])])
@pytest.mark.parametrize(
    "masses",
    [[None, None, 0.01, 0.2, 0.9], [RHO - 1e-4, None], [RHO + 1e-4, 0.3], [0.045, 0.049, 0.051, 0.055, None]],
)
def test_intervals_cover_the_population(model, masses):
    known = np.array([mass or 0 for mass in masses])
    truths = {
        "clean": np.mean(known < 0.5),
        "average": 1 - known.mean(),
        "probabilistic": np.mean(known <= RHO),
        "worst_case": np.mean(known == 0),
    }
    generator, misses = np.random.default_rng(0), dict.fromkeys(truths, 0)
    for seed in range(RUNS):
        X = population(masses, generator, 100)
        audit = ws.audit(
            model, X, np.ones(100, bool), ws.Box(1), RHO, random_state=seed, draws=1024, budget=0.1
        )
        for name, truth in truths.items():
            misses[name] += not getattr(audit, name).lower <= truth <= getattr(audit, name).upper
    assert max(misses.values()) <= RUNS * 0.05 + 2 * np.sqrt(RUNS * 0.05 * 0.95)


def test_intervals_are_tight_and_easy_rows_are_cheap():
    calls = []

    def counted(X):
        calls.append(len(X))
        return positive(X)

    X = np.random.default_rng(0).normal(1.5, 1, (300, 1))
    audit = ws.audit(counted, X, np.ones(300, bool), ws.Box(1), rho=0.01)
    assert audit.probabilistic.upper - audit.probabilistic.lower < 0.13
    assert audit.average.upper - audit.average.lower < 0.09
    assert audit.probabilistic.value == pytest.approx(np.mean(X >= 0.98), abs=0.01)
    assert sum(calls) < 300 * 2000
    assert (audit.worst_case.value, audit.worst_case.basis) == (0, "at least")
    assert audit.worst_case.undecided == np.sum(X > 1)


def test_gaussian_noise_has_no_worst_case():
    assert ws.audit(positive, [[1.0]], [True], ws.Gaussian(1)).worst_case is None


def test_rho_zero_needs_geometry():
    tree = DecisionTreeClassifier().fit([[-1], [1]], [False, True])
    assert ws.audit(tree, [[0.5], [2.0]], [True, True], ws.Box(1), rho=0).probabilistic.value == 0.5
    with pytest.raises(ws.InputError, match="can never show an error mass of 0"):
        ws.audit(positive, [[2.0]], [True], ws.Box(1), rho=0)
