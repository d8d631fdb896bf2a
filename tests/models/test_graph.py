"""A graph's bounds hold what the source computes, at every point of a box."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import decomposition, preprocessing, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.engine.problem import Problem
from withstand.models.doubles import last_where
from withstand.models.graph import choices
from withstand.models.graph.operation import Span

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FUNCTIONS = "log log1p log2 log10 sqrt cbrt exp expm1 tanh arcsinh arctan abs square"
STEPS = {
    **{name: lambda name=name: [FunctionTransformer(getattr(np, name))] for name in FUNCTIONS.split()},
    "centred abs": lambda: [StandardScaler(), FunctionTransformer(np.abs)],
    "box-cox": lambda: [PowerTransformer("box-cox")],
    "yeo-johnson": lambda: [StandardScaler(), PowerTransformer()],
    "quantiles": lambda: [preprocessing.QuantileTransformer(n_quantiles=50)],
    "normal": lambda: [preprocessing.QuantileTransformer(n_quantiles=50, output_distribution="normal")],
    "bins": lambda: [StandardScaler(), preprocessing.KBinsDiscretizer(strategy="uniform")],
    "marker, log": lambda: [SimpleImputer(missing_values=2), FunctionTransformer(np.log)],
    "cubic": lambda: [StandardScaler(), PolynomialFeatures(3), StandardScaler()],
    "pca, square": lambda: [decomposition.PCA(whiten=True), PolynomialFeatures()],
    "log, ica": lambda: [FunctionTransformer(np.log), decomposition.FastICA(random_state=0)],
    "discriminants, tanh": lambda: [LinearDiscriminantAnalysis(), FunctionTransformer(np.tanh)],
    "projection, tanh": lambda: [
        random_projection.SparseRandomProjection(5, random_state=0),
        FunctionTransformer(np.tanh),
    ],
}


def table(dtype=np.float64, rows=300):
    generator = np.random.default_rng(0)
    X = np.round(1 + generator.gamma(2, 0.7, (rows, 3)), 1).astype(dtype)
    score = np.log(X[:, 0]) * X[:, 1] - X[:, 2] + generator.normal(0, 0.3, rows)
    return X, np.digitize(score, np.quantile(score, [1 / 3, 2 / 3]))


@pytest.mark.filterwarnings("ignore:The number of components is higher")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", STEPS)
def test_intervals_and_relaxations_hold_the_sources_scores(name, dtype):
    (X, y), generator = table(dtype), np.random.default_rng(1)
    model = make_pipeline(*STEPS[name](), LogisticRegression(max_iter=20)).fit(X, y)
    graph = Problem.of(
        model, X[X.min(axis=1) != 2] + dtype(0.01), y[X.min(axis=1) != 2], ws.Box(0.3)
    ).model.graphs[0]
    reach = generator.choice([0, 1e-13, 1e-3, 0.3], X.shape)
    boxes, weights = Span(X - reach, X + reach), generator.normal(size=(len(X), 3))
    values = graph.values(boxes)
    (lower, upper), (slopes, constant) = values.at(graph.scores), graph.relaxed(values, weights)
    assert values.is_known.all()
    for number in range(12):
        points = X + reach * (
            generator.choice([-1, 0, 1], X.shape) if number % 2 else generator.uniform(-1, 1, X.shape)
        )
        scores = model.decision_function(points.astype(dtype))
        assert np.all((lower <= scores) & (scores <= upper))
        assert np.all(constant + (slopes * points).sum(axis=1) <= (weights * scores).sum(axis=1) + 1e-13)
    at_rows = graph.values(Span(X + 0.013, X + 0.013)).at(graph.scores)
    assert np.median(at_rows.width) < (1e-9 if dtype is np.float64 else 0.05)


@pytest.mark.parametrize(
    ("operation", "function"),
    [
        (choices.Softmax(), lambda scores: softmax(scores, axis=1)),
        (choices.Shares(), lambda scores: scores / scores.sum(axis=1, keepdims=True)),
        (choices.Winner(0.0), lambda scores: np.eye(4)[scores.argmax(axis=1)]),
    ],
)
def test_competitions_are_bounded_by_their_corners(operation, function):
    generator = np.random.default_rng(0)
    lower = generator.gamma(1, 1, (500, 4)) * generator.choice([1, 300], (500, 1))
    box = Span(lower, lower + generator.choice([0, 0.1, 2], lower.shape))
    corners = [
        function(np.where(np.arange(4) == own, *ends)) for own in range(4) for ends in (box, box[::-1])
    ]
    bounds = operation.bounds(box, 2.0**-52)
    assert np.all((bounds.lower <= corners) & (corners <= bounds.upper))
    assert np.allclose(bounds, [np.min(corners, axis=0), np.max(corners, axis=0)], atol=1e-12)


@pytest.mark.parametrize("trials", [1, 5, 63])
def test_the_search_over_doubles_ends_on_the_last_that_holds(trials):
    wanted = np.array([-1e200, -3.7, -5e-324, 0.0, 1e-310, 0.1, 1e299])
    ends = np.full(len(wanted), 1e300)
    assert np.array_equal(last_where(lambda values: values <= wanted, -ends, ends, trials), wanted)


def test_no_row_is_proved_beside_a_threshold_that_box_cox_crosses_by_rounding():
    """Each row's set ends a few doubles from where the curve meets a threshold, and every one of those is tried."""
    from lightgbm import LGBMClassifier

    X = np.random.default_rng(0).uniform(2, 9, (400, 1))
    y = (np.sin(3 * X[:, 0]) > 0).astype(int)
    model = make_pipeline(PowerTransformer("box-cox"), LGBMClassifier(n_estimators=9, verbose=-1)).fit(X, y)
    grid = np.linspace(2, 9, 500)[:, None]
    turns = np.flatnonzero(np.diff(model.predict(grid)))
    labels = model.predict(grid[turns])
    last = last_where(lambda ends: model.predict(ends.T)[None] == labels, grid[turns, 0], grid[turns + 1, 0])
    offsets = np.r_[-1e6, np.arange(-40, 40)]
    tops = (last[:, None] + offsets * np.spacing(last)[:, None]).ravel()
    rows, labels = (tops - 2.0**-7)[:, None], np.repeat(labels, len(offsets))
    result = ws.verify(model, rows, labels, ws.Box(2.0**-7))
    nearby = (rows + 2.0**-7) - np.arange(100) * np.spacing(rows)
    fails = (model.predict(nearby.reshape(-1, 1)).reshape(nearby.shape) != labels[:, None]).any(axis=1)
    assert result.model.kind == "composite" and fails.any()
    assert not np.any(fails & (result.verdict == "proved"))
    assert np.all(result.verdict[:: len(offsets)] == "proved")


def test_a_set_that_leaves_a_logarithms_domain_is_not_proved():
    """The tree takes the NaN for a missing value, and sends it to the other side."""
    X = np.r_[np.linspace(0.1, 1, 20), np.linspace(2, 9, 60)][:, None]
    model = make_pipeline(FunctionTransformer(np.log), DecisionTreeClassifier()).fit(X, X[:, 0] > 1.5)
    with np.errstate(invalid="ignore"):
        assert model.predict([[-0.1]])
        result = ws.verify(model, np.array([[0.1], [0.5]]), [False, False], ws.Box(0.2))
    assert result.verdict[0] != "proved" and result.verdict[1] == "proved"


@pytest.mark.parametrize(
    ("step", "dtype", "reason"),
    [
        (np.log1p, np.uint8, "small integers"),
        (np.square, np.int32, "small integers"),
        (
            np.sin,
            np.float64,
            "calls sin, which cannot be imported, and column 'a' takes too many values.*for proofs",
        ),
    ],
)
def test_what_stays_a_black_box_names_the_step_and_the_cure(step, dtype, reason):
    X, y = table()
    X = pd.DataFrame(X * 10, columns=list("abc")).astype(dtype)
    model = make_pipeline(FunctionTransformer(step), LogisticRegression(max_iter=20)).fit(X, y)
    summary = ws.verify(model, X[:5], y[:5], ws.Box({"a": 1})).model
    assert summary.kind == "black box" and pd.Series([summary.reason]).str.contains(reason).item()


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda X: X - 1e-9 * X.mean(), "depends on the other rows"),
        (lambda X: X * (X.dtypes == "int64"), "tells integers"),
    ],
)
def test_a_step_is_run_only_if_each_row_alone_decides(step, reason):
    X, y = table()
    X = pd.DataFrame(X.round().astype(np.int64), columns=list("abc"))
    model = make_pipeline(FunctionTransformer(step), LogisticRegression(max_iter=20)).fit(X, y)
    assert reason in ws.verify(model, X, y, ws.Columns({"a": {"radius": 1, "step": 1}}, "exact")).model.reason


def test_a_linear_model_behind_pca_has_its_closed_forms():
    X, y = table()
    model = make_pipeline(StandardScaler(), decomposition.PCA(2), LogisticRegression()).fit(X, y > 0)
    plain = LogisticRegression().fit(X, y > 0)
    plain.intercept_ = model.decision_function(np.zeros((1, 3)))
    plain.coef_ = model.decision_function(np.eye(3))[None] - plain.intercept_
    ours, theirs = (ws.error_mass(each, X, y > 0, ws.Gaussian(0.3)) for each in (model, plain))
    assert ours.model.kind == "halfspaces" and ours.exact.all()
    assert np.allclose(ours.upper, theirs.upper, atol=1e-9)
