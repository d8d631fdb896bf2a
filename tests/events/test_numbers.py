import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from xgboost import XGBClassifier

import withstand as ws
from tests.events.models import (
    CLASSIFIERS,
    NUMBERS,
    REGRESSORS,
    STEPS,
    TARGETS,
    TRAIN,
    X,
    Y,
    chances,
    check,
    classifier,
    on_members,
    regressor,
)
from withstand.audits import auc

NUMBERED = [*((regressor, name) for name in REGRESSORS), *((classifier, name) for name in CLASSIFIERS)]


def number_of(model):
    method = chances(model) if hasattr(model, "predict_proba") else model.predict
    return lambda rows: method(rows).astype(np.float64)


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_tolerance_agrees_with_brute_force_also_where_an_error_hits_it(name):
    model = regressor(name)
    errors = np.abs(on_members(number_of(model)) - TARGETS[:, None])
    for within in (4, 0, float(np.sort(errors.max(axis=1))[30])):
        check(errors > within, model, TARGETS, 0.95, within=within)


@pytest.mark.parametrize(("fitted", "name"), NUMBERED)
def test_drift_agrees_with_brute_force(fitted, name):
    model, within = fitted(name), 2 if fitted is regressor else 0.2
    drift = np.abs(on_members(number_of(model)) - number_of(model)(X)[:, None])
    check(drift > within, model, None, 0.95, within=within)


@pytest.mark.parametrize(("fitted", "name"), NUMBERED)
def test_a_score_range_holds_every_member_and_is_tight(fitted, name):
    model = fitted(name)
    values, found = on_members(number_of(model)), ws.score_range(model, X, STEPS)
    least, most = values.min(axis=1), values.max(axis=1)
    assert np.all((found.lower <= least) & (most <= found.upper)) and not found.warnings
    for seen in (found.lowest, found.highest):
        assert np.isclose(values, seen[:, None], rtol=1e-12).any(axis=1).all()
    assert np.max(found.upper - found.highest + found.lowest - found.lower) < 1e-3 * np.ptp(values)


def test_a_linear_regressor_has_closed_forms():
    model = LinearRegression().fit(TRAIN, NUMBERS)
    reach, found = np.linalg.norm(model.coef_), ws.score_range(model, X, ws.Ball(1.0))
    assert np.allclose(found.upper - model.predict(X), reach, rtol=1e-3)
    assert np.allclose(model.predict(X) - found.lowest, reach, rtol=1e-3)
    scales = ws.verify(model, X, None, ws.Ball(1.0), within=3).safe_scale
    assert np.allclose(scales, 3 / reach, rtol=1e-5)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_a_native_regressor_needs_a_tolerance(name):
    model = regressor(name)
    booster = model.get_booster() if name == "xgboost" else model.booster_
    check(np.abs(on_members(model.predict) - TARGETS[:, None]) > 4, booster, TARGETS, within=4)
    with pytest.raises(ws.InputError, match="give within="):
        ws.audit(booster, X, TARGETS, STEPS)


def test_a_black_box_has_values_but_no_bounds():
    model = KNeighborsRegressor().fit(TRAIN + np.random.default_rng(0).normal(0, 0.01, TRAIN.shape), NUMBERS)
    values, found = on_members(model.predict), ws.score_range(model, X, STEPS)
    assert np.isinf([found.lower, found.upper]).all() and np.all(found.highest <= values.max(axis=1))
    assert np.mean(found.highest == values.max(axis=1)) > 0.9 < np.mean(found.lowest == values.min(axis=1))
    failed, verdicts = (
        np.abs(values - TARGETS[:, None]) > 4,
        ws.verify(model, X, TARGETS, STEPS, within=4).verdict,
    )
    assert "proved" not in verdicts and np.mean((verdicts == "broken") == failed.any(axis=1)) > 0.95
    assert failed[verdicts == "broken"].any(axis=1).all()


def test_the_auc_agrees_with_scikit_learn():
    model = classifier("xgboost")
    scores, found = on_members(chances(model)), ws.audit(model, X, Y, STEPS).auc()
    assert found.clean.value == pytest.approx(roc_auc_score(Y, chances(model)(X)))
    assert found.average.value == pytest.approx(roc_auc_score(Y.repeat(27), scores.ravel()), abs=0.02)
    worst = roc_auc_score(Y, np.where(Y == 1, scores.min(axis=1), scores.max(axis=1)))
    least, most = found.worst_case.extent or (found.worst_case.value,) * 2
    assert worst - 0.02 <= least <= worst + 1e-12 and worst == pytest.approx(most)


def test_the_limits_on_the_auc_cover_and_narrower_ones_do_not():
    """The hardest case: all of the spread comes from the rarer class, which lies above or below all other rows."""
    generator, second, truth = np.random.default_rng(0), np.arange(330) < 30, 0.8
    values = [
        auc.area(np.where(second, np.where(generator.random(330) < truth, 1, -1), 0), second)
        for _ in range(1500)
    ]

    def misses(pairs):
        return np.mean([auc._limit(value, pairs, 0.95) > truth for value in values])

    assert misses(30) <= 0.025 < misses(150)


def test_a_range_of_what_is_no_probability_is_not_clipped():
    class Logits:
        classes_ = np.arange(2)

        def predict(self, X):
            return (X[:, 0] > 0) * 1

        def predict_proba(self, X):
            return np.column_stack([-X[:, 0], X[:, 0]])

    found = ws.score_range(Logits(), np.array([[-3.0], [0.5]]), ws.Box(1.0))
    assert np.all(found.lower <= [-4, -0.5]) and np.all(found.upper >= [-2, 1.5])


def test_imported_logits_are_not_clipped():
    rows = np.linspace(-1, 1, 200)[:, None]
    model = XGBClassifier(n_estimators=10, objective="binary:logitraw").fit(rows, rows[:, 0] > 0)
    found = ws.score_range(model, np.zeros((1, 1)), ws.Box(1.0))
    logits = model.predict_proba(rows)[:, 1]
    assert found.lower <= logits.min() < 0 and found.upper >= logits.max() > 1


def test_a_black_box_is_believed_to_give_probabilities():
    rows = np.linspace(-1, 1, 20)[:, None]
    found = ws.score_range(KNeighborsClassifier().fit(rows, rows[:, 0] > 0), rows, ws.Box(0.1))
    assert np.all(found.lower == 0) and np.all(found.upper == 1)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_imported_probability_is_bounded_by_0_and_1(name):
    found = ws.score_range(classifier(name), X[:8], ws.Box(50.0), budget=0)
    assert np.all((found.lower >= 0) & (found.upper <= 1))
