"""Paired intervals: exact coverage by enumeration, and simulated coverage through whole audits."""

import numpy as np
import pytest
from scipy.stats import multinomial
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import STUMP, most_misses, positive, rows_with_masses
from withstand.audits.paired import FINE, lead_limit

CORNERS = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
TREES = [DecisionTreeClassifier().fit(CORNERS, np.array(CORNERS)[:, column] > 0) for column in (0, 1)]
FUNCTIONS = [positive, lambda X: X[:, 1] > 0]


@pytest.mark.parametrize(
    ("rows", "alpha", "steps"), [(1, 0.025, FINE), (7, 0.4, FINE), (30, 0.025, FINE), (30, 0.1, 9)]
)
def test_the_lead_limit_fails_no_more_than_alpha(rows, alpha, steps):
    counts = np.array(
        [(won, lost, rows - won - lost) for won in range(rows + 1) for lost in range(rows + 1 - won)]
    )
    limits = np.array([lead_limit(won, lost, rows, alpha, steps) for won, lost, _ in counts])
    for lead in np.append(np.linspace(-0.999, 0.999, 40), limits[limits > -0.999][::5] - 1e-9):
        untied = np.linspace(abs(lead) + 1e-9, 1 - 1e-9, 20)[:, None]
        chances = multinomial.pmf(
            counts, rows, np.stack([(untied + lead) / 2, (untied - lead) / 2, 1 - untied], 2)
        )
        assert chances[:, limits > lead].sum(axis=1).max() <= alpha


@pytest.mark.parametrize(
    "counts", [(29, 15, 308), (400, 500, 10**4), (20_000, 70_000, 10**5), (10**6, 10**6, 10**7)]
)
def test_the_lead_limit_is_near_the_normal_approximation(counts):
    wins, losses, rows = counts
    lead = (wins - losses) / rows
    error = np.sqrt(((wins + losses) / rows - lead**2) / rows)
    assert 1.96 < (lead - lead_limit(*counts, 0.025)) / error < 2.2


@pytest.mark.parametrize(
    ("models", "pairs"),
    [
        (TREES, [(-0.2, -0.2), (-0.2, 0.7), (0.02, 0.2), (0.6, -0.2)]),
        (FUNCTIONS, [(-0.2, 0.3), (0.3, -0.2), (0.9, 0.9)]),
        ((TREES[0], FUNCTIONS[1]), [(0.0499, 0.0501), (0.0499, 0.0501), (-0.2, -0.2)]),
    ],
)
def test_paired_intervals_cover(models, pairs):
    known = np.array(pairs)
    scores = {
        "clean": known < 0.5,
        "average": 1 - known.clip(0),
        "probabilistic": known <= 0.05,
        "worst_case": known < 0,
    }
    truths = {name: score[:, 0].mean() - score[:, 1].mean() for name, score in scores.items()}
    generator, misses, runs = np.random.default_rng(0), dict.fromkeys(truths, 0), 80
    for seed in range(runs):
        X, y = 1 - 2 * generator.choice(known, 80), np.ones(80, bool)
        audits = (
            ws.audit(model, X, y, ws.Box(1), 0.05, random_state=seed, draws=512, budget=0) for model in models
        )
        comparison = ws.compare(*audits)
        for name, truth in truths.items():
            misses[name] += not getattr(comparison, name).lower <= truth <= getattr(comparison, name).upper
    assert max(misses.values()) <= most_misses(runs)


def test_pairing_shows_a_lead_that_separate_intervals_hide():
    X = 1 - 2 * np.repeat([(-0.2, -0.2), (0.7, 0.7), (-0.2, 0.7)], [200, 188, 12], axis=0)
    first, second = (ws.audit(tree, X, np.ones(400, bool), ws.Box(1)) for tree in TREES)
    assert first.clean.lower < second.clean.value
    forwards, backwards = ws.compare(first, second).clean, ws.compare(second, first).clean
    assert (forwards.finding, backwards.finding) == ("better", "worse")
    assert forwards.value == pytest.approx(0.03) and forwards.upper - forwards.lower < 0.042
    assert (backwards.lower, backwards.upper) == (-forwards.upper, -forwards.lower)
    assert ws.compare(first, first).clean.finding == "not shown"


def test_a_proof_is_no_lead_over_an_unknown():
    data = rows_with_masses([-0.2] * 75 + [0.3] * 25)
    comparison = ws.compare(ws.audit(STUMP, *data, ws.Box(1)), ws.audit(positive, *data, ws.Box(1)))
    lead = comparison.worst_case
    assert (lead.extent, lead.finding) == ((0, 0.75), "not shown")
    assert "at least 0.0, at most +75.0" in repr(comparison) and "+75.0" in comparison._repr_html_()


def test_perturbations_may_differ():
    data = rows_with_masses([0.2] * 50)
    comparison = ws.compare(ws.audit(STUMP, *data, ws.Gaussian(0.1)), ws.audit(STUMP, *data, ws.Box(1)))
    assert comparison.probabilistic.value == 1 and comparison.worst_case is None


@pytest.mark.parametrize(
    ("X", "y", "rho", "cause"),
    [
        ([[1.0]], [True], 0.01, "have 2 and 1"),
        ([[1.0], [2.0]], [True, False], 0.01, "labels differ at position 1"),
        ([[2.0], [1.0]], [True, True], 0.01, "inputs differ"),
        ([[1.0], [2.0]], [True, True], 0.02, "one rho"),
    ],
)
def test_other_rows_are_refused(X, y, rho, cause):
    first = ws.audit(STUMP, [[1.0], [2.0]], [True, True], ws.Box(1))
    with pytest.raises(ws.InputError, match=cause):
        ws.compare(first, ws.audit(STUMP, X, y, ws.Box(1), rho))
    with pytest.raises(ws.InputError, match="two results of audit"):
        ws.compare(first, STUMP)
