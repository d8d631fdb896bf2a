"""What a user can ask of boosting: clean accuracy and monotony. And that small errors cost nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import withstand as ws
from withstand.learners.trees.bins import Bins
from withstand.losses import Ramp, WorstCase

both_ends = pytest.mark.parametrize("loss", [Ramp(0.01), WorstCase()], ids=repr)
QUICK = {"n_estimators": 25, "draws": 24, "calibrate": False}
BOX = ws.Box(0.3)


def fine_and_coarse(rows, seed):
    """Stripes that are narrower than the box tell the class. A sturdy column is right four times in five."""
    random = np.random.default_rng(seed)
    stripe = random.integers(4, size=rows)
    y = stripe % 2
    sturdy = np.where(random.random(rows) < 0.8, y, 1 - y)
    return np.column_stack([0.1 * stripe, 2.0 * sturdy]) + random.uniform(-0.03, 0.03, (rows, 2)), y


@both_ends
def test_a_budget_for_clean_accuracy_is_kept_on_new_rows(loss):
    X, y = fine_and_coarse(1500, 1)
    free, ample, tight = (
        ws.RobustBoostingClassifier(BOX, loss, max_clean_loss=budget, **QUICK).fit(*fine_and_coarse(600, 0))
        for budget in (None, 0.3, 0.02)
    )
    assert free.score(X, y) < 0.85 and np.array_equal(ample.predict(X), free.predict(X))
    assert ample.clean_weight_ == 0 and ample.clean_loss_ == pytest.approx(0.2, abs=0.05)
    assert tight.score(X, y) > 0.96 and tight.clean_loss_ <= 0.02 and 0 < tight.clean_weight_ < 1
    again = ws.RobustBoostingClassifier(BOX, loss, clean_weight=tight.clean_weight_, **QUICK)
    assert np.array_equal(again.fit(*fine_and_coarse(600, 0)).predict_proba(X), tight.predict_proba(X))


def test_the_full_clean_weight_is_ordinary_boosting():
    X, y = fine_and_coarse(200, 0)
    models = ws.RobustBoostingClassifier(BOX, clean_weight=1, **QUICK), ws.RobustBoostingClassifier(**QUICK)
    assert np.array_equal(*(model.fit(X, y).predict_proba(X) for model in models))


def test_with_small_errors_it_is_no_worse_than_ordinary_boosting():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(1, 5, (3600, 8)), random.lognormal(size=(3600, 2))])
    y = random.random(len(X)) < expit(0.6 * (X[:, 0] - X[:, 1]) + 0.5 * np.log(X[:, 8]) - 1)
    box = ws.Box(relative=0.02)
    models = ws.RobustBoostingClassifier(box, calibrate=False), HistGradientBoostingClassifier(max_depth=4)
    score = ws.robust_scorer(box, draws=200)
    ours, theirs = (score(model.fit(X[:600], y[:600]), X[600:], y[600:]) for model in models)
    assert ours > theirs - 0.005
    trees = models[0].core_.trees
    on_counts = trees.threshold[(trees.feature >= 0) & (trees.feature < 8)]
    assert np.abs(on_counts - on_counts.round()).min() > 0.4


def test_a_swapped_value_keeps_its_edge_whatever_its_origin():
    values = np.array([[0.0], [0.0], [1.0], [1.0]])
    assert Bins.of(values, 10, origins=np.zeros((4, 1))).counts.tolist() == [2]


@both_ends
@pytest.mark.parametrize("clean_weight", [0, 0.5])
def test_the_probability_moves_one_way_along_a_constrained_column(loss, clean_weight):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(-2, 2, (700, 3)), columns=["up", "down", "free"])
    X.insert(0, "line", random.choice(["a", "b", "c"], len(X)))
    y = X["up"] + 1.5 * np.sin(4 * X["up"]) - X["down"] * (1 + X["free"]) + X["free"] ** 2 > 1
    X.loc[::9, "up"] = np.nan

    def steps(model, column):
        """At each of the model's own thresholds."""
        grid = np.unique(model.core_.trees.threshold.clip(-3, 3))
        swept = X.loc[np.repeat(range(25), len(grid))].assign(**{column: np.tile(grid, 25)})
        return np.diff(model.decision_function(swept).reshape(25, -1))

    free, held = (
        ws.RobustBoostingClassifier(
            ws.Box(0.05), loss, monotonic_cst=given, clean_weight=clean_weight, **QUICK
        ).fit(X, y)
        for given in (None, {"up": 1, "down": -1} if clean_weight else [0, 1, -1, 0])
    )
    assert steps(free, "up").min() < 0 < steps(free, "down").max()
    assert steps(held, "up").min() == 0 == steps(held, "down").max()
    assert steps(held, "free").min() < 0 < steps(held, "free").max()
    assert held.score(X, y) > 0.78


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"monotonic_cst": {"sise": 1}}, "did you mean 'size'"),
        ({"monotonic_cst": {"line": 1}}, "'line' holds categories"),
        ({"monotonic_cst": {"size": 2}}, "takes 1, -1 and 0"),
        ({"monotonic_cst": [1]}, "each of 2 columns"),
        ({"monotonic_cst": {"size": 1}}, "for two classes"),
        ({"max_clean_loss": 2}, "max_clean_loss must be"),
        ({"clean_weight": -1}, "clean_weight must be"),
        ({"max_clean_loss": 0.01, "clean_weight": 0.5}, "only one of them"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    X = pd.DataFrame({"line": list("ababab"), "size": range(6)})
    with pytest.raises(ws.InputError, match=cause):
        ws.RobustBoostingClassifier(**settings).fit(X, np.arange(6) % 3)
