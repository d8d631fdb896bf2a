import itertools

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.stats import chisquare, norm
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests import brute_force

FAMILIES = {
    "tree": lambda: DecisionTreeClassifier(max_depth=6, random_state=0),
    "forest with tied votes": lambda: RandomForestClassifier(4, random_state=0),
    "forest with fractions": lambda: RandomForestClassifier(7, max_depth=4, random_state=0),
    "extra trees": lambda: ExtraTreesClassifier(4, max_depth=4, random_state=0),
    "gradient boosting": lambda: make_pipeline(SimpleImputer(), GradientBoostingClassifier(n_estimators=12)),
    "histogram boosting": lambda: HistGradientBoostingClassifier(max_iter=12, min_samples_leaf=5),
    "xgboost": lambda: xgb.XGBClassifier(n_estimators=15, max_depth=3),
    "xgboost with one tree": lambda: xgb.XGBClassifier(n_estimators=1, max_depth=4),
    "xgboost forest": lambda: xgb.XGBRFClassifier(n_estimators=5, max_depth=3),
    "xgboost with zero missing": lambda: xgb.XGBClassifier(n_estimators=8, max_depth=3, missing=0),
    "lightgbm": lambda: lgb.LGBMClassifier(n_estimators=12, num_leaves=8, min_child_samples=5, verbose=-1),
    "lightgbm with zero missing": lambda: lgb.LGBMClassifier(
        n_estimators=8, zero_as_missing=True, verbose=-1
    ),
    "scaled xgboost": lambda: make_pipeline(StandardScaler(), xgb.XGBClassifier(n_estimators=8, max_depth=3)),
    "twice scaled tree": lambda: make_pipeline(
        RobustScaler(), MinMaxScaler(clip=True), DecisionTreeClassifier(max_depth=5, random_state=0)
    ),
}


@pytest.mark.parametrize(("classes", "missing"), [(2, False), (3, True)])
@pytest.mark.parametrize("family", FAMILIES)
def test_verdicts_and_masses_equal_brute_force(family, classes, missing):
    X, y = brute_force.grid_data(classes, classes, missing)
    model = FAMILIES[family]().fit(X, y)
    X, y, radius = X[:14], y[:14], np.array([0.5, 1.0, 0.75])
    result = ws.verify(model, X, y, ws.Box(radius))
    masses = ws.error_mass(model, X, y, ws.Box(radius), draws=20_000, alpha=1e-6)
    assert result.model.kind == "forest", result.model.reason
    brute_force.assert_counterexamples_hold(model.predict, X, y, result, radius)
    for row, label in enumerate(y):
        axes = list(brute_force.edges(model, X[[row]], X[row] - radius, X[row] + radius))
        breakable = brute_force.breakable(model.predict, label, axes)
        assert result.verdict[row] == ("broken" if breakable else "proved")
        assert (
            masses.lower[row] - 1e-9
            <= brute_force.mass(model.predict, label, axes)
            <= masses.upper[row] + 1e-9
        )
    assert np.all(masses.upper - masses.lower < 0.06)


@pytest.fixture(scope="module")
def boosted():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(600, 5))
    y = (X[:, 0] + X[:, 1] * X[:, 2] + generator.normal(size=600) / 2 > 0).astype(int)
    return xgb.XGBClassifier(n_estimators=40, max_depth=3).fit(X, y), X, y


def test_out_of_budget_is_unknown_and_never_wrong(boosted):
    model, X, y = boosted
    full, starved = (ws.verify(model, X, y, ws.Box(0.3), budget=budget).verdict for budget in (1, 0))
    assert "unknown" in starved
    assert np.all((starved == full) | (starved == "unknown"))


@pytest.mark.parametrize("unit", [ws.Box(0.1), ws.Ball(0.1)])
def test_safe_scale_separates_proved_from_broken(boosted, unit):
    model, X, y = boosted
    scales = ws.verify(model, X[:12], y[:12], unit).safe_scale
    assert np.array_equal(scales == 0, model.predict(X[:12]) != y[:12])
    assert np.count_nonzero(scales) > 6
    for row in np.flatnonzero(scales):
        for factor, verdict in ((1, "proved"), (1.002, "broken")):
            assert ws.verify(model, X[[row]], y[[row]], unit.scaled(scales[row] * factor)).verdict == verdict


@pytest.mark.parametrize("order", [1, 2, 3.5])
@pytest.mark.parametrize("family", ["tree", "xgboost"])
def test_balls_are_decided_exactly(family, order):
    X, y = brute_force.grid_data(5)
    model = FAMILIES[family]().fit(X, y)
    X, y, radius = X[:30] + 0.13, y[:30], 1.05
    result = ws.verify(model, X, y, ws.Ball(radius, order))
    brute_force.assert_counterexamples_hold(model.predict, X, y, result, radius, order)
    for row, label in enumerate(y):
        axes = brute_force.edges(model, X[[row]], X[row] - radius, X[row] + radius)
        points = brute_force.product(
            [[*a, *np.nextafter(a, np.inf), x] for a, x in zip(axes, X[row], strict=True)]
        )
        points = points[np.linalg.norm(points - X[row], ord=order, axis=1) <= radius]
        assert result.verdict[row] == ("broken" if np.any(model.predict(points) != label) else "proved")
    ours, sampled = (ws.error_mass(m, X, y, ws.Ball(radius, order), 500) for m in (model, model.predict))
    assert np.array_equal(ours.value, sampled.value)


@pytest.mark.parametrize("family", ["tree", "xgboost"])
def test_gaussian_masses(family):
    X, y = brute_force.grid_data(6, columns=2)
    model = FAMILIES[family]().fit(X, y)
    masses = ws.error_mass(model, X[:8], y[:8], ws.Gaussian([0.4, 0.8]), draws=100_000, alpha=1e-6)
    for row in range(8):
        axes = list(brute_force.edges(model, X, X[row] - 8, X[row] + 8))
        expected = brute_force.mass(
            model.predict, y[row], axes, lambda j, axis, row=row: norm.cdf(axis, X[row, j], [0.4, 0.8][j])
        )
        assert masses.lower[row] - 1e-9 <= expected <= masses.upper[row] + 1e-9


@pytest.mark.parametrize("family", ["tree", "forest with tied votes", "xgboost"])
def test_steps_bounds_and_swaps_equal_enumeration(family):
    X, y = brute_force.grid_data(7)
    model = FAMILIES[family]().fit(X, y)
    rules = {
        0: {"below": 1, "above": 2.5, "step": 1, "max": 4},
        1: {"radius": 2, "step": 2},
        2: {"swaps": {0: [4, -3], 1: [-1]}, "probability": 0.2},
    }
    X, y = X[:60], y[:60]
    result = ws.verify(model, X, y, ws.Columns(rules))
    masses = ws.error_mass(model, X, y, ws.Columns(rules), alpha=1e-6)
    for row, (first, second, third) in enumerate(X):
        others = rules[2]["swaps"].get(third, [])
        axes = [np.minimum(first + np.arange(-1, 3), 4), second + np.array([-2, 0, 2]), [third, *others]]
        chances = [[1 / 4] * 4, [1 / 3] * 3, [0.8, *[0.2 / len(others)] * len(others)] if others else [1]]
        points = brute_force.product(axes)
        expected = brute_force.product(chances).prod(axis=1) @ (model.predict(points) != y[row])
        assert result.verdict[row] == ("broken" if expected else "proved")
        assert (points == result.counterexamples[row]).all(axis=1).any()
        assert masses.lower[row] - 1e-9 <= expected <= masses.upper[row] + 1e-9


def test_cells_narrower_than_a_lane_keep_their_chance():
    """Twenty slivers that own no 16-bit number are drawn through the remainders alone."""
    starts = np.linspace(0.05, 0.95, 20)
    X = np.concatenate([starts - 1e-5, starts, starts + 1e-5])[:, None]
    forest = RandomForestClassifier(2, bootstrap=False).fit(X, np.repeat([0, 1, 0], 20))
    masses = ws.error_mass(forest, [[0.5]], [0], ws.Box(0.5), draws=20_000_000, alpha=1e-6)
    assert not masses.exact[0]
    assert masses.value[0] == pytest.approx(20e-5, rel=0.08)


def test_lane_counts_are_binomial(boosted):
    """Equal rows get independent draws, with the mean that the source model has."""
    model, X, y = boosted
    row = np.argmin(np.abs(ws.error_mass(model, X, y, ws.Box(0.5), draws=200).value - 0.5))
    reference = ws.error_mass(model.predict, X[[row]], y[[row]], ws.Box(0.5), draws=400_000).value[0]
    shares = ws.error_mass(model, X[[row] * 4000], y[[row] * 4000], ws.Box(0.5), draws=1000).value
    assert shares.mean() == pytest.approx(reference, abs=0.003)
    standard = (shares - shares.mean()) / np.sqrt(reference * (1 - reference) / 1000)
    assert standard.std() == pytest.approx(1, abs=0.04)
    assert chisquare(np.bincount((shares * 1000).round().astype(int) % 4)).pvalue > 1e-4


def test_margins_below_the_lanes_resolution_are_decided_exactly():
    """One huge tree sets the unit, and on half of the box a tiny one decides."""
    X = np.array(list(itertools.product([0.0, 1.0], repeat=2)) * 10)
    model = GradientBoostingClassifier(n_estimators=2, max_depth=1, init="zero", learning_rate=1).fit(
        X, X[:, 0]
    )
    for member, feature, values in zip(
        model.estimators_[:, 0], (0, 1), ([0, 1000], [-1e-5, 1e-5]), strict=True
    ):
        member.tree_.feature[0], member.tree_.threshold[0], member.tree_.value[1:, 0, 0] = (
            feature,
            0.5,
            values,
        )
    masses = ws.error_mass(model, [[0.5, 0.5]], [1.0], ws.Box(0.5), draws=100_000)
    assert masses.model.kind == "forest"
    assert masses.lower[0] < 0.25 < masses.upper[0] < masses.lower[0] + 0.01


def test_threads_and_chunks_give_identical_results(boosted):
    model, X, y = boosted
    one, two = (ws.error_mass(model, X, y, ws.Box(0.2), 1000, n_jobs=jobs).value for jobs in (1, 2))
    tail = ws.error_mass(model, X[400:], y[400:], ws.Box(0.2), 1000, first_row=400).value
    assert np.array_equal(one, two)
    assert np.array_equal(one[400:], tail)
    one, two = (ws.verify(model, X, y, ws.Box(0.2), n_jobs=jobs).counterexamples for jobs in (1, 2))
    assert np.array_equal(one, two)


def test_a_label_that_the_model_never_gives_is_always_wrong(boosted):
    model, X, _ = boosted
    labels = np.array([0, 1, 7])
    assert ws.verify(model, X[:3], labels, ws.Box(0.1)).verdict[2] == "broken"
    assert ws.error_mass(model, X[:3], labels, ws.Box(0.1)).value[2] == 1


def test_huge_leaves_are_decided_as_by_brute_force():
    X, y = brute_force.grid_data(0)
    model = GradientBoostingClassifier(n_estimators=8).fit(X, y)
    for member in model.estimators_.ravel():
        member.tree_.value[:] *= 1e40
    verdicts = ws.verify(model, X[:20], y[:20], ws.Box(1)).verdict
    assert set(verdicts) == {"proved", "broken"}
    for row, verdict in enumerate(verdicts):
        axes = list(brute_force.edges(model, X[[row]], X[row] - 1, X[row] + 1))
        assert verdict == ("broken" if brute_force.breakable(model.predict, y[row], axes) else "proved")


def test_gaussian_noise_in_steps_keeps_its_far_steps():
    tree = DecisionTreeClassifier().fit([[0.0], [1.0]], [0, 1])
    masses = ws.error_mass(tree, [[0.0]], [0], ws.Columns({0: {"sigma": 0.11, "step": 1}}))
    assert masses.value[0] == pytest.approx(norm.sf(0.5 / 0.11))
