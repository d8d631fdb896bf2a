"""Multilevel splitting gives a black box an estimate, and never a claim."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import withstand as ws
from tests.engine.test_far_tails import at_margins, box_tail
from withstand.perturbations.base import bind
from withstand.perturbations.normals import as_normals

pytestmark = pytest.mark.filterwarnings("ignore:On .* rows, the error mass cannot be told")

WEIGHTS = np.arange(1.0, 6)
DEEP = stats.norm.isf(1e-9) * np.linalg.norm(WEIGHTS)


class Hidden:
    """A halfspace that cannot be imported, and counts the points that it is asked about."""

    classes_, calls = np.arange(2), 0

    def decision_function(self, X):
        self.calls += len(X)
        return X @ WEIGHTS

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


@pytest.mark.parametrize("has_scores", [True, False])
@pytest.mark.parametrize(
    ("noise", "margin", "true"),
    [(ws.Gaussian(1.0), DEEP, 1e-9), (ws.Box(1.0), 14.8, box_tail(WEIGHTS, 14.8))],
)
def test_nine_in_ten_estimates_are_within_a_factor_of_three(has_scores, noise, margin, true):
    model, (X, y) = Hidden(), at_margins(WEIGHTS, np.full(10, margin))
    mass = ws.error_mass(model if has_scores else model.predict, X, y, noise, rho=1e-9)
    assert np.sum(np.abs(np.log(mass.heuristic_estimate / true)) < np.log(3)) >= 9
    assert model.calls <= 200_000 * len(X)
    assert np.all(mass.value == 0) and np.all(mass.upper > 1e-4) and "estimate by splitting" in repr(mass)


def test_an_estimate_is_marked_and_passes_no_requirement(tmp_path):
    X, y = at_margins(WEIGHTS, DEEP * np.array([0.1, 0.9, 1.2, 3, 3, 3]))
    audit = ws.audit(Hidden(), X, y, ws.Gaussian(1.0), rho=1e-9)
    assert (audit.probabilistic.lower, audit.probabilistic.value, audit.probabilistic.undecided) == (0, 0, 5)
    assert (audit.rows.heuristic_estimate <= 1e-9).tolist() == [False, False, True, True, True, True]
    assert audit.rows.robust.isna().tolist() == audit.rows.heuristic_estimate.notna().tolist()
    assert "puts 4 of them at or below it. That is a heuristic estimate" in " ".join(repr(audit).split())
    page = audit.save(tmp_path, requirements=["probabilistic>=0.01"], brief=True).read_text()
    assert "heuristic estimate" in page and "no geometry" in page
    assert not pd.read_json(tmp_path / "report.json", typ="series")["passed"]
    assert "heuristic_estimate" in pd.read_csv(tmp_path / "rows.csv")


def test_noise_without_small_steps_has_no_estimate_and_says_why():
    X, y = at_margins(WEIGHTS, np.full(2, 1000.0))
    noise = ws.Hamming(1, {column: sorted({*X[:, column], 0.0}) for column in range(5)})
    with pytest.warns(UserWarning, match="no estimate either"):
        assert np.isnan(ws.error_mass(Hidden(), X, y, noise, rho=1e-9).heuristic_estimate).all()


RULES = {
    0: {"sigma": 1, "step": 0.5, "min": 0},
    1: {"below": 1, "above": 2.5, "step": 1},
    2: {"relative": 0.2, "max": 3.3},
    3: {"swaps": {4: [5, 7]}, "probability": 0.3},
}
NOISES = [
    ws.Columns(RULES),
    ws.Columns(RULES | {0: {"sigma": 0.2, "below": 1}, 1: {"sigma": 1, "radius": 2, "step": 1}}),
    ws.Gaussian(cov=np.eye(4) + 2),
    ws.Ball(1.0),
    ws.Ball([1, 0, 2, 3], norm=1),
    ws.Warp(lambda X, theta: X * (1 + theta), ws.Gaussian([0.1])),
]


@pytest.mark.parametrize("noise", NOISES, ids=lambda noise: type(noise).__name__)
def test_normal_numbers_give_the_measures_own_draws(noise):
    measure, rows = bind(noise, np.array([[1.0, 2, 3, 4]]))
    normals, own = as_normals(measure), measure.draw(rows, np.array([1], np.uint64), 0, 20_000)[0]
    made = normals.draws(rows, np.random.default_rng(0).normal(size=(1, 20_000, normals.size)))[0]
    for direction in (*np.eye(4), np.ones(4)):
        assert stats.ks_2samp(made @ direction, own @ direction).pvalue > 1e-4
