"""What all three robust learners must do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import withstand as ws
from withstand.losses import Average, Exponential, Hinge, Lipschitz, Ramp, Squared, Threshold, WorstCase
from withstand.perturbations.cover import cover

LEARNERS = [ws.RobustLinearClassifier, ws.RobustTreeClassifier, ws.RobustBoostingClassifier]
each_learner = pytest.mark.parametrize("learner", LEARNERS)
both_ends = pytest.mark.parametrize("loss", [Ramp(0.01), WorstCase()], ids=repr)
BOX = ws.Box(0.3)


def trap(rows, seed):
    """The first column tells the class exactly, but by less than `BOX`. The second is right nine times in ten."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    sturdy = np.where(random.random(rows) < 0.9, y, 1 - y)
    return np.column_stack([0.45 * y, 2.0 * sturdy]) + random.uniform(-0.02, 0.02, (rows, 2)), y


def mixed_table(rows=300, seed=0):
    random = np.random.default_rng(seed)
    site = random.choice(["north", "south", "east"], rows)
    level = random.choice([-1.0, 1.0], rows) * random.uniform(1, 2, rows)
    y = np.where((site == "north") & (level > 0), "fail", "pass")
    X = pd.DataFrame({"site": site, "level": level, "spare": random.normal(size=rows)})
    X.loc[::7, "spare"] = np.nan
    X.loc[(site == "east") & (level > 1.8), "site"] = None
    return X, y


def columns(swaps):
    site = {"swaps": swaps, "probability": 0.2}
    return ws.Columns({"site": site, "level": {"radius": 0.3, "step": 0.1}, "spare": {"relative": 0.1}})


@each_learner
@pytest.mark.parametrize("settings", [(), (ws.Box(0.05),), (ws.Box(0.05), WorstCase())], ids=len)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learn_accepts_it(learner, settings):
    estimator = learner(*settings, draws=16)
    if learner is ws.RobustBoostingClassifier:
        estimator.set_params(n_estimators=20)
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@each_learner
@pytest.mark.parametrize(
    "loss",
    [
        Ramp(0.01),
        Ramp(0.02, 0.005),
        Threshold(0.01),
        Threshold(0),
        WorstCase(),
        Lipschitz(lambda p: 7 * np.tanh(p / 0.01), 350),
    ],
    ids=lambda loss: type(loss).__name__,
)
def test_a_strict_loss_gives_up_the_fragile_column(learner, loss):
    X, y = trap(600, 0)
    score = ws.robust_scorer(BOX)
    assert score(learner(BOX, loss).fit(X, y), *trap(600, 1)) > 0.85
    assert score(learner().fit(X, y), *trap(600, 1)) < 0.2


@each_learner
@pytest.mark.parametrize("loss", [Average(), Hinge(), Squared(), Exponential()], ids=repr)
def test_a_mild_loss_beats_the_sturdy_column_alone(learner, loss):
    X, y = trap(600, 0)
    sturdy = ws.error_mass(lambda rows: (rows[:, 1] > 1).astype(int), X, y, BOX, draws=10).value
    assert learner(BOX, loss).fit(X, y).true_loss(X, y, draws=300) < loss(sturdy).mean()


@each_learner
@both_ends
@pytest.mark.parametrize(
    "perturbation",
    [
        ws.Ball(0.3),
        ws.Ball(0.3, norm=1),
        ws.Finite([lambda X: X, lambda X: X + 0.3, lambda X: X - 0.3], weights=[8, 1, 1]),
        ws.Warp(lambda X, theta: X + theta, over=ws.Box(0.3)),
    ],
    ids=["l2", "l1", "finite", "warp"],
)
def test_other_perturbations(learner, loss, perturbation):
    model = learner(perturbation, loss).fit(*trap(300, 0))
    assert ws.robust_scorer(perturbation, draws=300)(model, *trap(300, 1)) > 0.85


@each_learner
def test_gaussian_noise_has_masses_but_no_worst_case(learner):
    X, y = trap(300, 0)
    assert learner(ws.Gaussian(0.2)).fit(X, y).true_loss(X, y, draws=500) < 0.16
    with pytest.raises(ws.InputError, match="no worst case"):
        learner(ws.Gaussian(0.2), WorstCase()).fit(X, y)


@each_learner
@both_ends
def test_several_classes(learner, loss):
    X, y = make_blobs(400, centers=[[0, 0], [4, 0], [0, 4], [4, 4]], cluster_std=0.5, random_state=0)
    names = np.array(["d", "c", "b", "a"])[y]
    model = learner(BOX, loss).fit(X[:300], names[:300])
    assert np.mean(ws.verify(model, X[300:], names[300:], BOX).verdict == "proved") > 0.95
    assert np.array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))


@each_learner
@both_ends
def test_text_columns_and_missing_values(learner, loss):
    X, y = mixed_table()
    perturbation = columns({"south": ["east"], "east": ["west"]})
    model = learner(perturbation, loss).fit(X, y)
    result = ws.verify(model, *mixed_table(seed=1), perturbation)
    assert result.model.kind != "black box"
    assert np.mean(result.verdict == "proved") > 0.97
    assert np.array_equal(model.predict(X[["spare", "level", "site"]]), model.predict(X))
    assert set(model.predict(X.assign(site="unheard of", level=np.nan))) <= {"fail", "pass"}
    with pytest.raises(ws.InputError, match="missing 'spare'"):
        model.predict(X.drop(columns="spare"))


@each_learner
@both_ends
def test_a_category_that_can_be_swapped_is_not_relied_on(learner, loss):
    X, y = trap(400, 0)
    X = pd.DataFrame({"tag": np.array(["a", "b"])[y], "size": X[:, 1]})
    perturbation = ws.Columns(
        {"tag": {"swaps": {"a": ["b"], "b": ["a"]}, "probability": 0.1}, "size": "exact"}
    )
    model = learner(perturbation, loss).fit(X, y)
    assert np.mean(ws.verify(model, X, y, perturbation).verdict == "proved") > 0.85


@pytest.mark.parametrize("learner", LEARNERS[1:])
@both_ends
def test_trees_learn_from_a_value_being_missing(learner, loss):
    X = np.random.default_rng(0).random((200, 1))
    y = np.arange(200) % 2
    X[y == 1] = np.nan
    assert learner(BOX, loss).fit(X, y).true_loss(X, y) == 0


def test_an_identifier_gets_no_inputs_and_is_not_kept():
    X, y = trap(300, 0)
    frame = pd.DataFrame({"name": [f"patient {row}" for row in range(300)], "size": X[:, 1]})
    model = ws.RobustBoostingClassifier(BOX, n_estimators=5).fit(frame, y)
    assert b"patient" not in pickle.dumps(model)
    assert model.score(frame, y) > 0.85


@each_learner
@both_ends
def test_a_fit_depends_on_rows_and_seed_alone(learner, loss):
    X, y = trap(3000, 0)
    order = np.random.default_rng(0).permutation(len(X))
    model = learner(BOX, loss, **({"n_estimators": 5} if learner is LEARNERS[2] else {}))
    first = model.fit(X, y).predict_proba(X)
    assert np.array_equal(clone(model).set_params(n_jobs=2).fit(X[order], y[order]).predict_proba(X), first)


@each_learner
@both_ends
def test_one_class_gives_a_constant(learner, loss):
    X, _ = trap(50, 0)
    for rows in (1, 5):
        assert set(learner(BOX, loss).fit(X[:rows], ["only"] * rows).predict(100 * X - 50)) == {"only"}
    y = np.arange(50) % 2
    assert set(learner(BOX, loss).fit(X, y, sample_weight=y).predict(X)) == {1}


@each_learner
@both_ends
def test_weights_decide_who_wins_where_sets_meet(learner, loss):
    X, y = np.repeat([[0.0], [0.1]], [60, 40], axis=0), np.repeat([0, 1], [60, 40])
    assert set(learner(BOX, loss).fit(X, y).predict(X)) == {0}
    assert set(learner(BOX, loss, class_weight={0: 1, 1: 9}).fit(X, y).predict(X)) == {1}
    assert set(learner(BOX, loss).fit(X, y, sample_weight=(1 + 8 * y) / 1e4).predict(X)) == {1}


@each_learner
def test_tolerance_trains_on_the_grown_set_and_is_judged_on_the_given_one(learner):
    X, y = trap(300, 0)
    small = ws.Box(0.1)
    assert learner(small, WorstCase()).fit(X, y).score(X, y) == 1
    tolerant = learner(small, WorstCase(), gamma=4.0).fit(X, y)
    assert np.array_equal(
        tolerant.predict_proba(X), learner(ws.Box(0.5), WorstCase()).fit(X, y).predict_proba(X)
    )
    near = X + np.array([0, 0.7]) * (1 - 2 * y[:, None])
    assert tolerant.true_loss(near, y) == np.mean(ws.verify(tolerant, near, y, small).verdict != "proved")
    assert tolerant.true_loss(near, y) < 1 - ws.robust_scorer(ws.Box(0.5), WorstCase())(tolerant, near, y)


@each_learner
def test_training_on_a_cover(learner):
    X, y = trap(300, 0)
    model = learner(ws.Box(0.15), WorstCase(), gamma=1.0, cover=True).fit(X, y)
    assert ws.robust_scorer(cover(ws.Box(0.15), X, gamma=1.0), WorstCase())(model, X, y) > 0.85


@each_learner
def test_true_loss_against_plain_sampling(learner):
    X, y = make_blobs(80, centers=2, cluster_std=2.0, random_state=0)
    model = learner(BOX, Ramp(0.3)).fit(X, y)
    draws = X[:, None] + np.random.default_rng(0).uniform(-0.3, 0.3, (80, 1000, 2))
    mass = (model.predict(draws.reshape(-1, 2)).reshape(80, -1) != y[:, None]).mean(axis=1)
    assert model.true_loss(X, y) == pytest.approx(np.minimum(mass / 0.3, 1).mean(), abs=0.005)


@each_learner
def test_a_search_through_a_pipeline(learner):
    X, y = trap(200, 0)
    scaled_box = ws.Box(0.3 / X.std(axis=0))
    pipeline = make_pipeline(StandardScaler(), learner(scaled_box, Ramp(0.5), draws=32))
    name = f"{pipeline.steps[-1][0]}__loss__rho"
    scorer = ws.robust_scorer(BOX)
    search = GridSearchCV(pipeline, {name: [0.01, 1.0]}, scoring=scorer, cv=2, error_score="raise").fit(X, y)
    assert search.best_estimator_[-1].loss == Ramp(0.01)
    assert search.best_score_ > 0.8


@each_learner
@both_ends
def test_progress_rises_to_one(learner, loss):
    shares = []
    learner(BOX, loss).fit(*trap(100, 0), progress=shares.append)
    assert shares == sorted(shares) and shares[0] < 1 == shares[-1]


@each_learner
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"perturbation": 0.1}, "such as Box"),
        ({"loss": "ramp"}, "such as losses.Ramp"),
        ({"gamma": -1}, "gamma must be"),
        ({"cover": True}, "gamma must be a number above 0"),
        ({"draws": 0}, "draws must be"),
        ({"draws": 10**9}, "the limit is"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"class_weight": "even"}, "weights cannot be used"),
        ({"perturbation": ws.Box([1, 2, 3])}, "has shape"),
    ],
)
def test_bad_settings_are_named(learner, settings, cause):
    with pytest.raises(ws.InputError, match=cause) as caught:
        learner(**{"perturbation": BOX} | settings).fit(*trap(20, 0))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[0.0], [np.inf]], [0, 1], "infinite"),
        ([0.0, 1.0], [0, 1], "Reshape"),
        ([[0.0], [1.0]], [0, 1, 1], "2 rows"),
        ([[0.0], [1.0]], ["a", None], "missing"),
        ([[0.0], [1.0]], [0.5, 1.7], "continuous"),
        ([[0.0], [1.0]], np.array(["a", 1], dtype=object), "mix text and numbers"),
    ],
)
def test_bad_data_are_named(X, y, cause):
    with pytest.raises(ws.InputError, match=cause) as caught:
        ws.RobustTreeClassifier(BOX).fit(X, y)
    assert "\n" not in str(caught.value)


def test_settings_reach_the_default_loss_and_perturbation():
    model = ws.RobustTreeClassifier(None, None, 3).set_params(loss__rho=0.1, perturbation__radius=2)
    assert (model.loss, model.perturbation, model.max_depth) == (Ramp(0.1), ws.Box(2), 3)
