"""Steps and wrappers that compute something else than their plain formulas say.

The import's check is switched off, so that a wrong bound shows as one, and not as a black box.
"""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import withstand as ws
from withstand.engine.evidence import Batch
from withstand.engine.methods import Goal
from withstand.engine.problem import Problem
from withstand.models import importing
from withstand.models.black_box import as_class_scores
from withstand.models.graph.operation import Span
from withstand.randomness import row_keys

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EXACT = ws.Box(0.0)


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    for name in ("check_graph", "check_import"):
        monkeypatch.setattr(importing, name, lambda *arguments: None)


def table(classes=2):
    generator = np.random.default_rng(0)
    X = np.round(generator.gamma(2, 1, (120, 3)), 1)
    score = X[:, 0] - X[:, 1] + generator.normal(0, 0.5, len(X))
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def tree():
    return DecisionTreeClassifier(max_depth=3, random_state=0)


def vote(*members, voting="soft", **options):
    return VotingClassifier([(f"m{at}", each) for at, each in enumerate(members)], voting=voting, **options)


def view(model, X, y):
    return Problem.of(model, X, y, EXACT).model


def assert_bounded(model, X, y):
    """The scores of the source lie within the bounds, at each row."""
    problem = Problem.of(model, X, y, EXACT)
    imported, rows = problem.model, problem.rows
    assert imported.is_imported, imported.reason
    theirs = as_class_scores(getattr(model, "decision_function", model.predict_proba)(X))
    if imported.kind == "halfspaces":
        errors = np.ptp(imported.own_scores(rows) - theirs, axis=1)
        assert np.all(errors <= imported.rounding_bound(np.abs(rows)))
    else:
        graph = imported.graphs[0]
        lower, upper = graph.values(Span(rows, rows)).at(graph.scores)
        assert np.all((lower <= theirs) & (theirs <= upper))


def test_steps_whose_reach_depends_on_the_row_are_all_searched():
    grid = pd.DataFrame({"x": np.arange(12.0)})
    model = vote(tree(), tree()).fit(grid, grid.x == 8)
    X = pd.DataFrame({"x": [1.0, 5.0, 5.0], "size": [1.0, 2.0, 60.0]})
    result = ws.verify(model, X, [False] * 3, ws.Columns({"x": {"radius": "size", "step": 1}}))
    assert result.verdict.tolist() == ["proved", "proved", "broken"]


def test_a_value_beyond_a_domain_stays_unknown_behind_a_bounded_curve():
    """The tree asks only whether the logarithm has a value."""
    X = np.r_[np.linspace(0.1, 9, 40), [np.nan] * 9][:, None]
    model = make_pipeline(FunctionTransformer(np.log), StandardScaler(), FunctionTransformer(np.tanh), tree())
    model.fit(X, np.isnan(X[:, 0]))
    problem = Problem.of(model, X[[0, 20]], [False] * 2, ws.Box(0.2))
    assert problem.model.is_forest(problem.driver.measure.enclosure(problem.rows), 1.0).tolist() == [
        False,
        True,
    ]


def test_a_ball_reaches_into_a_band_for_less_than_it_takes_to_cross_it():
    """Far out, doubles tell few values of tanh apart, so the band around a threshold is wide."""
    axis = np.linspace(14, 17, 31)
    X = np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2)
    curve = make_column_transformer((FunctionTransformer(np.tanh), [0]), remainder="passthrough")
    booster = LGBMClassifier(n_estimators=1, learning_rate=2, num_leaves=3, verbose=-1)
    model = make_pipeline(curve, booster).fit(X, (X > 15.52).all(axis=1))
    line = np.linspace(15.4, 15.7, 3001)
    corner = np.array([line[model.predict(np.c_[line, line * 0 + 17]).argmax()], 15.5501])
    rows = corner - np.array([[0.706], [0.8]])
    assert model.predict(corner[None]) and np.linalg.norm(corner - rows[0]) < 1
    problem = Problem.of(model, rows, [False] * 2, ws.Ball(1.0))
    batch = Batch(problem.rows, problem.labels, row_keys(0, np.arange(2)))
    assert problem.driver.prover.prove(problem.driver.case, batch, Goal(1.0)).safe.tolist() == [False, True]
    assert problem.driver.safe_scales(batch, 1.0)[0] < 1


def test_a_ball_whose_norm_is_near_one_keeps_its_reach():
    """The dual norm's exponent is 1,001, and such a power of a small weight is 0."""
    X, y = table()
    model = make_pipeline(KNNImputer(), LogisticRegression()).fit(X, y)
    problem, reach = Problem.of(model, X, y, ws.Ball(0.1, 1.001)), 0.1 * np.abs(model[-1].coef_).max()
    batch, margins = Batch(X, y, row_keys(0, np.arange(len(X)))), model.decision_function(X) * (2 * y - 1)
    safe = problem.driver.prover.prove(problem.driver.case, batch, Goal(1.0)).safe
    assert np.any((margins > 0) & (margins < reach)) and np.array_equal(safe, margins > reach)


MULTICLASS = {
    "sgd": lambda: SGDClassifier(loss="log_loss", random_state=0),
    "one against the rest": lambda: OneVsRestClassifier(LogisticRegression()),
    "prior": DummyClassifier,
    "lightgbm ova": lambda: LGBMClassifier(objective="multiclassova", n_estimators=3, verbose=-1),
}


@pytest.mark.parametrize("name", MULTICLASS)
def test_probabilities_that_are_no_softmax_are_not_taken_for_one(name):
    X, y = table(3)
    assert "no known function" in view(vote(MULTICLASS[name](), tree()).fit(X, y), X, y).reason


def test_a_random_forest_of_lightgbm_has_the_softmax_of_its_mean():
    X, y = table(3)
    forest = LGBMClassifier(boosting_type="rf", subsample=0.7, subsample_freq=1, n_estimators=3, verbose=-1)
    assert_bounded(vote(forest, tree()).fit(X, y), X, y)


@pytest.mark.parametrize("learner", [ws.RobustLinearClassifier, ws.RobustTreeClassifier])
def test_a_learners_probabilities_follow_its_temperature(learner):
    X, y = table(3)
    assert_bounded(vote(learner(ws.Box(0.1)), tree()).fit(X, y), X, y)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda bag: FixedThresholdClassifier(bag, response_method="decision_function"),
        lambda bag: CalibratedClassifierCV(make_pipeline(StandardScaler(), bag), cv=2),
        OneVsRestClassifier,
    ],
)
def test_a_bags_decision_function_is_not_its_probability(wrap):
    X, y = table()
    model = wrap(BaggingClassifier(LogisticRegression(), 2, random_state=0)).fit(X, y)
    assert "decision_function" in view(model, X, y).reason


def test_a_soft_vote_takes_frozen_members_classes_by_position():
    X, y = table()
    assert_bounded(vote(FrozenEstimator(tree().fit(X, y + 1)), tree()).fit(X, y + 1), X, y + 1)


def test_a_vote_with_a_negative_weight_is_not_imported():
    """A hard one then overlooks the classes after the last that any member names."""
    X, y = table(3)
    model = vote(tree(), tree(), voting="hard", weights=[1, -2]).fit(X, y)
    assert "negative" in view(model, X, y).reason


def test_xgboost_among_other_members_misses_a_sparse_matrixs_zeros():
    X, y = table()
    X = sparse.csr_matrix(X * (X > 1))
    assert_bounded(vote(XGBClassifier(n_estimators=4, max_depth=3), LogisticRegression()).fit(X, y), X, y)


def in_place():
    return StandardScaler(copy=False)


@pytest.mark.parametrize(
    "model",
    [
        vote(make_pipeline(in_place(), tree()), tree(), voting="hard"),
        CalibratedClassifierCV(make_pipeline(SimpleImputer(copy=False), tree()), cv=2),
        make_pipeline(make_union(in_place(), FunctionTransformer()), tree()),
        make_pipeline(
            ColumnTransformer([("a", in_place(), slice(2)), ("b", "passthrough", slice(1, 3))]), tree()
        ),
    ],
)
def test_a_step_may_not_overwrite_what_another_reads(model):
    X, y = table()
    assert "copy=False" in Problem.of(model.fit(X.copy(), y), X, y, ws.Box(0.1)).model.reason


def test_a_step_may_overwrite_what_is_its_own():
    X, y = table()
    apart = ColumnTransformer([("a", in_place(), slice(2))], remainder="passthrough")
    assert view(make_pipeline(apart, tree()).fit(X.copy(), y), X, y).kind == "forest"
    folded = Problem.of(make_pipeline(in_place(), PCA(), LogisticRegression()).fit(X.copy(), y), X, y, EXACT)
    assert folded.model.kind == "halfspaces"
    assert_bounded(vote(make_pipeline(SimpleImputer(), in_place(), tree()), tree()).fit(X, y), X, y)


def narrow_codes():
    return OneHotEncoder(dtype=np.float32, sparse_output=False)


@pytest.mark.parametrize("output", ["default", "polars"])
@pytest.mark.parametrize(
    "steps",
    [
        lambda: [narrow_codes()],
        lambda: [make_union(make_pipeline(narrow_codes(), TruncatedSVD(3)), StandardScaler())],
        lambda: [
            KBinsDiscretizer(encode="ordinal", strategy="uniform", dtype=np.float32),
            PolynomialFeatures(),
        ],
    ],
    ids=["codes", "projected beside doubles", "bins"],
)
def test_steps_that_make_float32_of_doubles_are_allowed_its_rounding(steps, output):
    X, y = table()
    X = pd.DataFrame(np.round(X), columns=list("abc"))
    assert_bounded(make_pipeline(*steps(), LogisticRegression()).set_output(transform=output).fit(X, y), X, y)


@pytest.mark.parametrize("more", [[], [PolynomialFeatures()]])
def test_a_scaler_of_float32_rounds_its_reciprocal_for_a_sparse_matrix(more):
    X, y = table()
    model = make_pipeline(MaxAbsScaler(), *more, LogisticRegression())
    assert_bounded(model.fit(sparse.csr_matrix(X, dtype=np.float32), y), sparse.csr_matrix(X), y)


@pytest.mark.parametrize(
    "steps",
    [
        [FunctionTransformer(np.clip, kw_args={"a_min": 1, "a_max": 50}), FunctionTransformer(np.log)],
        [make_union(OneHotEncoder(sparse_output=False), FunctionTransformer(np.log1p))],
    ],
    ids=["clipped", "encoded too"],
)
def test_half_precision_is_found_wherever_small_integers_lead_to_it(steps):
    X, y = table()
    X = (X * 5).astype(np.uint8)
    assert "small integers" in view(make_pipeline(*steps, LogisticRegression()).fit(X, y), X, y).reason


def test_integers_that_a_scaler_has_made_floats_may_be_squared():
    X, y = table()
    X = (X * 5).astype(np.int32)
    model = make_pipeline(StandardScaler(), FunctionTransformer(np.square), LogisticRegression())
    assert_bounded(model.fit(X, y), X, y)


def test_small_integers_beside_codes_of_float32_are_scaled_in_that():
    """XGBoost's thresholds are the scaled values themselves, so the last bit counts."""
    X, y = table()
    X = pd.DataFrame((X * [10, 10, 0.5]).astype(np.int16), columns=list("abc"))
    first = make_column_transformer((narrow_codes(), ["c"]), remainder="passthrough")
    model = make_pipeline(first, StandardScaler(), XGBClassifier(n_estimators=9)).fit(X, y)
    imported = view(model, X, y)
    if imported.is_imported:
        ours = imported.ensemble.scores(X.to_numpy(np.float64))[:, 1]
        assert ours == pytest.approx(model.predict(X, output_margin=True), abs=1e-5)
    else:
        assert "small integers" in imported.reason


def test_a_step_that_is_only_run_is_tried_on_several_batches_behind_bins_too():
    X, y = table()
    centred = FunctionTransformer(lambda bins: bins - bins.mean())
    model = make_pipeline(KBinsDiscretizer(encode="ordinal", strategy="uniform"), centred, tree())
    assert "other rows" in view(model.fit(X[:, :1], y), X[:, :1], y).reason


@pytest.mark.parametrize(("dtype", "kind"), [(np.uint8, "black box"), (np.float64, "composite")])
def test_a_whole_weight_may_wrap_small_integers_around(dtype, kind):
    X = pd.DataFrame({"a": np.arange(120).astype(dtype)})
    steps = ColumnTransformer([("own", "passthrough", ["a"])], transformer_weights={"own": 2})
    model = make_pipeline(steps, LogisticRegression()).fit(X, X["a"] > 50)
    result = ws.verify(model, X[-1:], [True], ws.Columns({"a": {"radius": 20, "step": 1}}))
    assert result.model.kind == kind
    assert result.verdict[0] == ("proved" if model.predict(X[-1:] + dtype(20))[0] else "broken")


@pytest.mark.parametrize(
    "model",
    [
        BaggingClassifier(max_features=0.7, bootstrap_features=True, random_state=0),
        BaggingClassifier(LogisticRegression(), random_state=0),
        RFE(LogisticRegression(), n_features_to_select=1),
    ],
)
def test_a_bag_or_a_selector_reads_numbers_as_its_members_do(model):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"held": pd.Categorical(random.integers(6, size=200) / 2), "other": random.random(200)})
    y = X.held.astype(float) > 1.2
    found = ws.verify(clone(model).fit(X, y), X, y, ws.Box(0.6))
    assert np.all(found.verdict[X.held.isin([1.0, 1.5])] == "broken")
    assert np.any(found.counterexamples.held.astype(float) != X.held.astype(float))


def test_a_bag_keeps_its_members_marker():
    random = np.random.default_rng(0)
    X = np.where(random.random((300, 1)) < 0.3, -999, random.normal(size=(300, 1)))
    y = X[:, 0] > 0
    y[X[:, 0] == -999] = True
    model = BaggingClassifier(XGBClassifier(n_estimators=5, missing=-999), 3, random_state=0).fit(X, y)
    assert np.all(ws.verify(model, X, y, ws.Box(0.1)).verdict[X[:, 0] == -999] == "proved")
