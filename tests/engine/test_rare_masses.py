"""Masses from 1e-3 down to 1e-12, against sums over every cell of a forest and against closed forms."""

from functools import cache, reduce

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import withstand as ws
from tests.engine.test_far_tails import at_margins, box_tail, halfspace
from withstand.engine.estimators.bulk import forest

SIGMA = 0.04
FORESTS = {
    "stumps": lambda: GradientBoostingClassifier(n_estimators=40, max_depth=1, learning_rate=0.5),
    "three classes": lambda: GradientBoostingClassifier(n_estimators=6, max_depth=3, learning_rate=0.5),
    "tied votes": lambda: RandomForestClassifier(4),
}


@cache
def fitted(name):
    """Readings are eighths, so that every threshold is a sixteenth."""
    X = np.random.default_rng(0).integers(0, 9, (300, 3)) / 8
    y = np.digitize(X @ [1, 0.8, -0.6], [0.3, 0.9] if name == "three classes" else [0.6])
    model, rows = (
        FORESTS[name]().set_params(random_state=0).fit(X, y),
        np.random.default_rng(1).random((150, 3)),
    )
    return model, rows, model.predict(rows)


def over_cells(fails, rows, law):
    """`fails` has an entry for each row and each cell between sixteenths, and `law` is that of a change."""
    masses, cuts = [], np.r_[-np.inf, np.arange(1, 16) / 16, np.inf]
    for row, failed in zip(rows, fails, strict=True):
        ends = cuts - row[:, None]
        chances = np.where(ends[:, :-1] > 0, -np.diff(law.sf(ends)), np.diff(law.cdf(ends)))
        masses.append(reduce(np.multiply.outer, chances).ravel() @ failed)
    return np.array(masses)


def centres():
    return np.stack(np.meshgrid(*[np.arange(0.5, 16) / 16] * 3, indexing="ij"), axis=-1).reshape(-1, 3)


@cache
def truth(name):
    model, rows, labels = fitted(name)
    return over_cells(model.predict(centres()) != labels[:, None], rows, stats.norm(scale=SIGMA))


def misses(mass, true):
    return (true < mass.lower * (1 - 1e-9)) | (true > mass.upper * (1 + 1e-9))


@pytest.mark.parametrize("name", FORESTS)
def test_limits_hold_a_forests_masses_and_are_narrow(name):
    mass, true = ws.error_mass(*fitted(name), ws.Gaussian(SIGMA), alpha=1e-4, rho=1e-12), truth(name)
    assert np.histogram(true, [1e-12, 1e-9, 1e-6, 1e-3])[0].min() >= 2
    assert not misses(mass, true).any()
    assert np.all(mass.upper <= 3 * np.maximum(mass.lower, 1e-12))


def counts_deviate(name):
    """Over many rows, by how many standard deviations the errors at a fixed number of draws miss their mean."""
    (model, rows, labels), true = fitted(name), truth(name)
    chosen = np.resize(np.flatnonzero((true > 1e-11) & (true < 2e-8)), 300)
    mass = ws.error_mass(model, rows[chosen], labels[chosen], ws.Gaussian(SIGMA), rho=1e-7)
    assert np.all(mass.draws == 10**9)
    expected = 1e9 * true[chosen]
    return ((mass.value * 1e9).sum() - expected.sum()) / np.sqrt(expected.sum())


@pytest.mark.parametrize("name", FORESTS)
def test_counted_draws_fail_as_often_as_made_ones_would(name):
    assert abs(counts_deviate(name)) < 3.5


def test_a_tail_that_is_too_light_is_noticed(monkeypatch):
    """The planted fault makes each tail beyond a threshold a quarter lighter."""
    fill_terms = forest.fill_terms

    def faulty(*arguments):
        filled, shares = fill_terms(*arguments), arguments[-1].shares
        shares[np.abs(shares) < 1e-3] *= 0.75
        return filled

    monkeypatch.setattr(forest, "fill_terms", faulty)
    assert counts_deviate("stumps") < -3.5


def test_limits_miss_no_more_often_than_alpha():
    (model, rows, labels), true = fitted("stumps"), truth("stumps")
    chosen = np.resize(np.flatnonzero((true > 1e-12) & (true < 1e-3)), 600)
    mass = ws.error_mass(model, rows[chosen], labels[chosen], ws.Gaussian(SIGMA), alpha=0.3, rho=1e-12)
    assert 0 < misses(mass, true[chosen]).mean() <= 0.3


@pytest.mark.parametrize("rho", [1e-5, 1e-9])
def test_an_audit_puts_rows_on_the_right_side_of_rho(rho):
    audit, true = ws.audit(*fitted("three classes"), ws.Gaussian(SIGMA), rho=rho), truth("three classes")
    robust, clear = audit.rows.robust, np.abs(np.log(true / rho + 1e-9)) > np.log(2.5)
    assert robust[clear].notna().all() and np.all(robust.dropna() == (true <= rho)[robust.notna()])
    assert audit.average.lower < 1 - true.mean() < audit.average.upper
    curve = audit.curve()
    shares = np.array([np.mean(true <= level) for level in curve.index])
    assert curve.index[0] < rho and np.abs(curve.value - shares)[curve.index >= rho].max() < 0.03


def test_a_regressor_under_a_box():
    X = np.random.default_rng(0).integers(0, 9, (300, 3)) / 8
    model = GradientBoostingRegressor(n_estimators=20, learning_rate=0.3, random_state=0).fit(
        X, X.sum(axis=1)
    )
    rows = fitted("stumps")[1]
    fails = np.abs(model.predict(centres()) - model.predict(rows)[:, None]) > 0.8
    mass = ws.error_mass(model, rows, None, ws.Box(0.2), alpha=1e-4, within=0.8, rho=1e-9)
    true = over_cells(fails, rows, stats.uniform(-0.2, 0.4))
    assert np.sum((true > 0) & (true < 1e-4)) >= 3 and not misses(mass, true).any()
    assert np.all(mass.upper <= 3 * np.maximum(mass.lower, 1e-9))


def test_a_row_that_runs_out_of_work_keeps_valid_limits_and_says_so(monkeypatch):
    monkeypatch.setattr(forest, "_WORK", 1500)
    model, rows, labels = fitted("stumps")
    true = truth("stumps")
    chosen = np.flatnonzero((true > 1e-12) & (true < 1e-8))[:6]
    audit = ws.audit(model, rows[chosen], labels[chosen], ws.Gaussian(SIGMA), rho=1e-9)
    assert audit.probabilistic.undecided and "leaves too much open" in " ".join(audit.warnings)
    assert np.all(audit.rows.error_mass_lower <= true[chosen]) and np.all(
        true[chosen] <= audit.rows.error_mass_upper
    )
    assert (
        ws.audit(
            model, rows[chosen], labels[chosen], ws.Gaussian(SIGMA), rho=1e-9, budget=1e3
        ).probabilistic.undecided
        < audit.probabilistic.undecided
    )


def test_counted_draws_do_not_depend_on_chunks():
    model, rows, labels = fitted("stumps")
    whole = ws.audit(model, rows, labels, ws.Gaussian(SIGMA), rho=1e-9, n_jobs=2)
    chunks = [(rows[:50], labels[:50]), (rows[50:], labels[50:])]
    pd.testing.assert_frame_equal(
        whole.rows, ws.audit_chunks(model, chunks, ws.Gaussian(SIGMA), rho=1e-9).rows
    )


def test_several_rivals_of_a_linear_model():
    """The first class wins in a corner, so its mass is that of either of two independent events."""
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = -np.eye(3, 2, -1), np.zeros(3), np.arange(3)
    model.n_features_in_ = 2
    rows = np.array([[3.5, 3.5], [5, 6], [6.2, 6.3], [7, 7], [4, 30]])
    audit = ws.audit(model, rows, np.zeros(len(rows), int), ws.Gaussian(1.0), rho=1e-9)
    table, each = audit.rows, stats.norm.sf(rows)
    true = each.sum(axis=1) - each.prod(axis=1)
    assert np.all((table.error_mass_lower <= true) & (true <= table.error_mass_upper) & (table.draws == 0))
    assert table.robust.tolist() == (true <= 1e-9).tolist() and table.exact.tolist() == [False] * 4 + [True]


def test_a_halfspace_under_a_box_with_the_rounding_of_float32():
    weights = [1.0, 2.0, 3.0, 4.0]
    X, y = at_margins(weights, np.array([8.0, 9.5, 9.9, 9.97]))
    X = X.astype(np.float32)
    mass = ws.error_mass(halfspace(weights), X, y, ws.Box(1.0), rho=1e-9)
    assert not misses(mass, np.array([box_tail(weights, margin) for margin in X @ np.array(weights)])).any()
    assert np.all(mass.upper < 1.1 * mass.lower)


def test_a_halfspace_under_a_mix_of_rules():
    """Gaussian noise, a uniform error, whole steps, and a category that is seldom misread."""
    frame = pd.DataFrame({"a": [0.0, 1], "b": [0.0, 1], "c": [0.0, 1], "kind": ["x", "y"]})
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(frame, [0, 1])
    model[-1].coef_, model[-1].intercept_ = np.array([[-2.0, 1, -0.5, 0.25]]), np.zeros(1)
    rules = {
        "a": {"sigma": 1},
        "b": {"radius": 2},
        "c": {"radius": 1, "step": 1},
        "kind": {"swaps": {"x": ["y"]}, "probability": 1e-5},
    }
    margins = np.array([4.0, 5, 6, 7, 8, 8.5])
    X = pd.DataFrame({"a": margins, "b": 0.0, "c": 0.0, "kind": "x"})

    def tail(margin):
        steps = [
            integrate.quad(stats.norm.sf, margin + c - 1, margin + c + 1, epsabs=0)[0]
            for c in (-0.25, 0, 0.25)
        ]
        return np.mean(steps) / 2

    true = np.array([(1 - 1e-5) * tail(margin) + 1e-5 * tail(margin - 2) for margin in margins])
    mass = ws.error_mass(model, X, np.ones(len(X), int), ws.Columns(rules), rho=1e-9)
    assert true[0] > 1e-4 and true[-1] < 1e-12 and not mass.draws.any()
    assert not misses(mass, true).any() and np.all(mass.upper < 1.5 * mass.lower + 1e-17)


class BiasPlusNoise:
    """Uniform within 0.05, plus Gaussian noise, by Gauss and Legendre's quadrature."""

    points, weights = np.polynomial.legendre.leggauss(40)

    def cdf(self, changes):
        return stats.norm.cdf((changes[..., None] + 0.05 * self.points) / SIGMA) @ self.weights / 2

    def sf(self, changes):
        return self.cdf(-changes)


def test_a_forest_under_a_bias_plus_noise():
    model, rows, labels = fitted("stumps")
    true = over_cells(model.predict(centres()) != labels[:, None], rows, BiasPlusNoise())
    mass = ws.error_mass(
        model, rows, labels, ws.Columns({}, {"radius": 0.05, "sigma": SIGMA}), alpha=1e-4, rho=1e-12
    )
    assert np.sum((true > 1e-12) & (true < 1e-6)) > 5 and not misses(mass, true).any()
    assert np.all(mass.upper <= 3 * np.maximum(mass.lower, 1e-12))


def test_a_halfspace_under_a_bias_plus_correlated_noise():
    """The margin's noise has a variance of 1 + 1 + 2 × 0.5, and its bias is uniform within 1."""
    X = pd.DataFrame({"a": [8.0, 10, 12], "b": 0.0})
    model = LogisticRegression().fit(X, [0, 1, 1])
    model.coef_, model.intercept_ = np.ones((1, 2)), np.zeros(1)
    noise = ws.Columns({"a": {"sigma": 1, "radius": 1}, "b": {"sigma": 1}}, correlations={"a": {"b": 0.5}})
    true = [integrate.quad(stats.norm(scale=3**0.5).sf, a - 1, a + 1, epsabs=0)[0] / 2 for a in X.a]
    mass = ws.error_mass(model, X, [1] * 3, noise, rho=1e-9)
    assert not misses(mass, np.array(true)).any() and np.all(mass.upper < 1.3 * mass.lower)


def test_a_forest_under_correlated_noise_is_bounded_where_it_is_safe_in_narrower_noise():
    """It fails where either of two columns passes 0. Both have the same error, so the nearer one decides."""
    X = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]] * 5)
    model = GradientBoostingClassifier(n_estimators=5, learning_rate=1).fit(X, X.max(axis=1) > 0)
    depths = np.array([2.0, 5.5, 7, 10])
    rows = -np.column_stack([depths, depths + 1])
    audit = ws.audit(model, rows, [False] * 4, ws.Gaussian(cov=np.ones((2, 2))), rho=1e-9)
    table, true = audit.rows, stats.norm.sf(depths)
    assert table.robust.tolist() == [False, pd.NA, True, True] and table.exact.tolist() == [False] * 3 + [
        True
    ]
    assert np.all((table.error_mass_lower <= true) & (true <= table.error_mass_upper))
    assert 1 / 3 < table.heuristic_estimate[1] / true[1] < 3 and "On 1 of 4 rows" in " ".join(audit.warnings)
