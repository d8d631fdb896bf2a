"""ONNX models, against what ONNX Runtime gives when it is fed by hand."""

import pickle

import lightgbm as lgb
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import pytest
import xgboost as xgb
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import withstand as ws
from tests import brute_force
from tests.property.exports import start
from withstand.models.importers import as_classifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = 50
STEPS = brute_force.product([[-0.75, -0.25, 0, 0.25, 0.75]] * 3)  # trees cut at whole numbers and at halves
LIGHT = {"n_estimators": 6, "verbose": -1, "n_jobs": 1}


def exported(model, X, y, dtype="f", **settings):
    model.fit(X, y)
    if isinstance(model, xgb.XGBModel | lgb.LGBMModel):
        convert = (
            onnxmltools.convert_xgboost if isinstance(model, xgb.XGBModel) else onnxmltools.convert_lightgbm
        )
        return convert(model, initial_types=[("X", FloatTensorType([None, X.shape[1]]))], **settings)
    return to_onnx(model, X[:1].astype(dtype) if isinstance(X, np.ndarray) else X[:1], **settings)


def on_sets(proto, X, output=0, dtype="f"):
    """An output at a point of every cell of each row's box."""
    found = start(proto).run(None, {"X": (X[:ROWS, None] + STEPS).reshape(-1, 3).astype(dtype)})[output]
    if isinstance(found, list):
        found = np.array([list(row.values()) for row in found], "f")
    return found.reshape(ROWS, len(STEPS), -1)[..., -1]


def assert_verdicts(result, fails, unknown=0):
    assert result.model.kind != "black box", result.model.reason
    assert 0 < fails.any(axis=1).sum() < len(fails)
    expected = np.where(fails.any(axis=1), "broken", "proved")
    assert np.all((result.verdict == expected) | (result.verdict == "unknown"))
    assert np.sum(result.verdict == "unknown") <= unknown


CLASSIFIERS = [
    tree.DecisionTreeClassifier(max_depth=4, random_state=0),
    ensemble.RandomForestClassifier(5, max_depth=4, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=9, learning_rate=0.5),
    ensemble.HistGradientBoostingClassifier(max_iter=9),
    xgb.XGBClassifier(n_estimators=6),
    lgb.LGBMClassifier(**LIGHT, learning_rate=0.5),
    linear_model.LogisticRegression(),
    LinearDiscriminantAnalysis(),
    svm.LinearSVC(),
    linear_model.SGDClassifier(random_state=0),
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_classifiers(model, classes):
    X, y = brute_force.grid_data(3, classes)
    proto = exported(model, X, y)
    assert_verdicts(ws.verify(proto, X[:ROWS], y[:ROWS], ws.Box(0.75)), on_sets(proto, X) != y[:ROWS, None])
    if classes == 2 and hasattr(model, "predict_proba"):
        result = ws.verify(start(proto), X[:ROWS], y[:ROWS], ws.Box(0.75), threshold=0.27)
        assert_verdicts(result, (on_sets(proto, X, 1) >= 0.27) != y[:ROWS, None])


@pytest.mark.parametrize(
    ("model", "dtype"),
    [
        (linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0), "f"),
        (make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()), "d"),
        (
            make_pipeline(preprocessing.MinMaxScaler(), ensemble.RandomForestClassifier(3, random_state=0)),
            "d",
        ),
    ],
)
def test_graphs_of_plain_arithmetic_with_text_labels(model, dtype):
    X, y = brute_force.grid_data(3)
    labels = np.array(["ok", "bad"])[y]
    proto = exported(model, X, labels, dtype, options={"zipmap": dtype == "f"})
    result = ws.verify(proto, X[:ROWS], labels[:ROWS], ws.Box(0.75))
    assert_verdicts(result, on_sets(proto, X, 0, dtype) != labels[:ROWS, None])
    result = ws.verify(proto, X[:ROWS], labels[:ROWS], ws.Box(0.75), threshold=0.8)
    assert_verdicts(result, (on_sets(proto, X, 1, dtype) >= 0.8) != (labels[:ROWS, None] == "ok"))


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (ensemble.RandomForestRegressor(5, random_state=0), {}),
        (ensemble.GradientBoostingRegressor(n_estimators=20), {}),
        (xgb.XGBRegressor(n_estimators=6, objective="count:poisson"), {}),
        (lgb.LGBMRegressor(**LIGHT, learning_rate=0.5, objective="poisson"), {"split": 2}),
        (linear_model.Ridge(), {}),
        (linear_model.PoissonRegressor(), {}),
    ],
)
def test_regressors(model, settings):
    X, y = brute_force.grid_data(3, 6)
    proto = exported(model, X, y * 1.0, **settings)
    result = ws.verify(proto, X[:ROWS], y[:ROWS], ws.Box(0.75), within=1.13)
    assert_verdicts(result, np.abs(on_sets(proto, X) - y[:ROWS, None]) > 1.13)
    with pytest.raises(ws.InputError, match="give within="):
        ws.verify(proto, X, y, ws.Box(0.75))


def test_missing_values_and_native_categories():
    X, y = brute_force.grid_data(3, missing=True)
    X[:, 0] += 4
    model = lgb.LGBMClassifier(**LIGHT, learning_rate=0.5, min_data_per_group=3).fit(
        X, y, categorical_feature=[0]
    )
    proto = onnxmltools.convert_lightgbm(model, initial_types=[("X", FloatTensorType([None, 3]))])
    points = brute_force.product([[*np.arange(-1, 10, 0.5), np.nan], [-1, 2, np.nan], [-2, 1, np.nan]])
    forest = brute_force.view(proto, X)
    assert not forest.schema.numeric[0]
    labels = start(proto).run(None, {"X": points.astype("f")})[0]
    assert np.array_equal(forest.ensemble.scores(points).argmax(axis=1), labels)


def credit():
    X, y = brute_force.grid_data(3)
    generator = np.random.default_rng(0)
    site, grade = generator.choice(["north", "süd", "west"], len(X)), generator.integers(1, 4, len(X))
    frame = pd.DataFrame(
        {"load (kN)": X[:, 0].astype("f"), "count": X[:, 1].astype(int), "site": site, "grade": grade}
    )
    frame.loc[::9, "load (kN)"] = np.nan
    return frame, np.where((site == "west") & (grade > 1), 1 - y, y)


def by_hand(session, frame):
    types = {"tensor(float)": "f", "tensor(int64)": "int64", "tensor(string)": object}
    pairs = zip(session.get_inputs(), frame, strict=True)
    return session.run(None, {each.name: frame[[name]].to_numpy(types[each.type]) for each, name in pairs})[0]


def pipeline(last, scaler=preprocessing.StandardScaler, encoder=preprocessing.OneHotEncoder):
    numbers = make_pipeline(SimpleImputer(), scaler())
    columns = make_column_transformer(
        (numbers, ["load (kN)", "count"]), (encoder(), ["site"]), (encoder(), ["grade"])
    )
    return make_pipeline(columns, *last)


@pytest.mark.parametrize(
    "model",
    [
        pipeline([linear_model.LogisticRegression()]),
        pipeline([linear_model.LogisticRegression(C=30)], lambda: preprocessing.MinMaxScaler(clip=True)),
        pipeline([linear_model.LogisticRegression()], lambda: preprocessing.Binarizer(threshold=1.5)),
        pipeline(
            [SelectKBest(k=6), ensemble.GradientBoostingClassifier(n_estimators=20)],
            preprocessing.RobustScaler,
        ),
        pipeline(
            [tree.DecisionTreeClassifier(random_state=0)],
            lambda: preprocessing.MinMaxScaler(clip=True),
            preprocessing.OrdinalEncoder,
        ),
    ],
)
def test_pipelines_with_an_input_for_each_column(model):
    X, y = credit()
    session = start(exported(model, X, y))
    X, y, swaps = X[:ROWS], y[:ROWS], {"west": ["süd"], "north": ["west"]}
    rules = ws.Columns({"site": {"swaps": swaps, "probability": 0.1}}, default={"radius": 0.75})
    result = ws.verify(session, X[X.columns[::-1]], y, rules)
    fails = [
        by_hand(
            session,
            X.assign(**{"load (kN)": X["load (kN)"] + step, "count": X["count"] + count, "site": site}),
        )
        != y
        for step in (-0.75, -0.25, 0.25, 0.75)
        for count in (-1, 0, 1)  # what the box rounds to
        for site in (X["site"], X["site"].replace({key: value for key, (value,) in swaps.items()}))
    ]
    assert_verdicts(result, np.transpose(fails))


def graph_of(nodes, outputs, width=3, dtype=TensorProto.FLOAT, constants=(), batch=None):
    inputs = [helper.make_tensor_value_info("X", dtype, [batch, width])]
    results = [helper.make_tensor_value_info(name, dtype, [batch, size]) for name, size in outputs.items()]
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 5)]
    graph = helper.make_graph(nodes, "model", inputs, results, list(constants))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def every_split(dtype, targets, **settings):
    """A TreeEnsemble with a tree of two splits for each kind of test, whose leaves tell the whole walk."""
    modes, tensor = (
        np.repeat(np.arange(7), 2),
        lambda values: numpy_helper.from_array(np.array(values, dtype)),
    )
    node = helper.make_node(
        "TreeEnsemble",
        ["X"],
        ["Y"],
        domain="ai.onnx.ml",
        n_targets=targets,
        tree_roots=list(range(1, 14, 2)),  # after their children
        nodes_modes=numpy_helper.from_array(modes.astype(np.uint8)),
        nodes_featureids=[0, 1] * 7,
        nodes_splits=tensor([0.1, 2] * 7),
        nodes_missing_value_tracks_true=[0, 1, 1, 0] * 3 + [1, 0],
        nodes_trueleafs=[1, 0] * 7,
        nodes_truenodeids=[each for tree in range(7) for each in (3 * tree, 2 * tree)],
        nodes_falseleafs=[1, 1] * 7,
        nodes_falsenodeids=[each for tree in range(7) for each in (3 * tree + 1, 3 * tree + 2)],
        membership_values=tensor([0.1, 3, np.nan, 1, 2, 4, np.nan]),
        leaf_targetids=[tree % targets for tree in range(7) for _ in range(3)],
        leaf_weights=tensor(np.random.default_rng(0).normal(size=21)),
        **settings,
    )
    return graph_of([node], {"Y": targets}, 2, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize(
    ("targets", "settings"), [(1, {}), (1, {"aggregate_function": 0}), (2, {"post_transform": 2}), (3, {})]
)
def test_every_kind_of_split_of_a_tree_ensemble(dtype, targets, settings):
    proto = every_split(dtype, targets, **settings)
    values = np.array([0.1, np.float32(0.1), 1, 2, 2.5, 3, 4])
    axis = [*values, *values + 1e-9, *values - 1e-9, *values + 1e-6, *values - 1e-6, np.nan]
    points = brute_force.product([axis, axis])
    own = start(proto).run(None, {"X": points.astype(dtype)})[0]
    if targets < 3:
        result = ws.verify(proto, points, own[:, -1], ws.Box(1e-12), within=1e-4)
    else:
        result = ws.verify(proto, points, own.argmax(axis=1), ws.Box(1e-12))
    assert result.model.kind == "forest", result.model.reason
    assert np.mean(result.verdict == "proved") > 0.5
    moved = [start(proto).run(None, {"X": (points + step).astype(dtype)})[0] for step in (-1e-12, 1e-12)]
    assert not np.any(
        (result.verdict == "proved")
        & np.any(
            [
                np.abs(each - own)[:, -1] > 1e-4 if targets < 3 else each.argmax(1) != own.argmax(1)
                for each in moved
            ],
            axis=0,
        )
    )
    assert np.mean(result.verdict == "proved") > 0.5
    assert "unknown" not in result.verdict


def test_ties_that_a_sigmoid_makes_are_not_trusted():
    """Scores of 20 and 30 both give 1 in float32, and then the first class wins."""
    weights = numpy_helper.from_array(np.eye(3, dtype="f"), "W")
    nodes = [
        helper.make_node("MatMul", ["X", "W"], ["Z"]),
        helper.make_node("Sigmoid", ["Z"], ["Y"], "squash"),
    ]
    result = ws.verify(graph_of(nodes, {"Y": 3}, constants=[weights]), [[20, 30, 0]], [1], ws.Box(0.1))
    assert "'squash' picks among probabilities that may round to the same" in result.model.reason
    assert result.verdict[0] == "broken"


def test_the_error_of_small_probabilities_is_allowed_for():
    X = np.linspace(-30, 30, 200_001)[:, None]
    model = linear_model.LogisticRegression().fit([[-1], [1]], [0, 1])
    proto = to_onnx(model, X[:1].astype("f"), options={"zipmap": False})
    view = ws.verify(proto, X[:1], [0], ws.Box(0.1), threshold=0.5)
    chances = start(proto).run(None, {"X": (X / model.coef_).astype("f")})[1][:, 1]
    assert view.model.kind == "halfspaces"
    assert np.abs(chances - 1 / (1 + np.exp(-X[:, 0]))).max() < 4 * 2.0**-23


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (MLPClassifier(4, "tanh", max_iter=20, random_state=0), "Tanh node 'Tanh'"),
        (svm.SVC(), "SVMClassifier node"),
        (make_pipeline(PCA(), tree.DecisionTreeClassifier()), "MatMul node"),
    ],
)
def test_other_graphs_are_black_boxes_that_name_the_node(model, cause):
    X, y = brute_force.grid_data(3)
    audit = ws.audit(exported(model, X, y), X[:20], y[:20], ws.Box(0.1))
    assert audit.model.kind == "black box"
    assert cause in audit.model.reason and "for proofs" in audit.model.reason
    assert audit.clean.value == model.score(X[:20], y[:20])


def test_a_graph_that_takes_a_fixed_number_of_rows():
    X, _ = brute_force.grid_data(3)
    model = as_classifier(graph_of([helper.make_node("Tanh", ["X"], ["Y"])], {"Y": 3}, batch=4))
    assert np.array_equal(model.predict(X[:7]), X[:7].argmax(axis=1))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X[:2]), X[:2].argmax(axis=1))


def test_a_session_whose_file_has_changed_is_not_imported(tmp_path):
    import onnxruntime

    X, y = brute_force.grid_data(3)
    onnx.save(exported(linear_model.LogisticRegression(), X, y), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert brute_force.view(session, X).kind == "halfspaces"
    onnx.save(exported(linear_model.LogisticRegression(C=0.99), X, y), tmp_path / "model.onnx")
    assert "file has changed" in brute_force.view(session, X).reason
    (tmp_path / "model.onnx").unlink()
    assert "cannot be read again" in brute_force.view(session, X).reason


def test_files(tmp_path, monkeypatch):
    X, y = brute_force.grid_data(3)
    proto = exported(linear_model.SGDClassifier(random_state=0), X, y)
    (tmp_path / "model").write_bytes(proto.SerializeToString())
    assert np.array_equal(
        ws.load(tmp_path / "model").predict(X), start(proto).run(None, {"X": X.astype("f")})[0]
    )
    for model in (proto, start(proto), ws.load(tmp_path / "model")):
        with pytest.raises(ws.InputError, match="has a file of its own"):
            ws.save(model, tmp_path / "model.withstand")
    for content in (proto.SerializeToString()[:-30], b"a,b\n1,2\n"):
        (tmp_path / "cut.onnx").write_bytes(content)
        with pytest.raises(ws.InputError, match=r"cannot load .* as an ONNX model"):
            ws.load(tmp_path / "cut.onnx")

    monkeypatch.chdir(tmp_path)  # where ONNX Runtime would look for the weights
    weights = numpy_helper.from_array(np.eye(3, dtype="f"), "W")
    proto = graph_of([helper.make_node("MatMul", ["X", "W"], ["Y"])], {"Y": 3}, constants=[weights])
    onnx.save(proto, "apart.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with pytest.raises(ws.InputError, match="keeps weights in other files"):
        ws.load("apart.onnx")


def two_leaves(classes, weights, labels=(0, 1), **settings):
    """A TreeEnsembleClassifier of one split at 0, whose two leaves each have a weight for some classes."""
    node = helper.make_node(
        "TreeEnsembleClassifier",
        ["X"],
        ["label", "Z"],
        domain="ai.onnx.ml",
        nodes_treeids=[0] * 3,
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0] * 3,
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_values=[0.0] * 3,
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        class_treeids=[0] * len(weights),
        class_nodeids=np.repeat([1, 2], len(classes)),
        class_ids=classes * 2,
        class_weights=weights,
        classlabels_int64s=labels,
        **settings,
    )
    proto = graph_of([node], {"Z": 2})
    proto.opset_import[1].version = 3
    return proto


@pytest.mark.parametrize(
    ("classes", "weights", "transform"),
    [
        ([0, 1], [-2, -1, 3, 2.0], "LOGISTIC"),
        ([0, 1], [0.9, 0.1, 0.2, 0.8], "SOFTMAX"),
        ([1], [0.2, 0.9], "NONE"),
        ([0], [-1, 2.0], "SOFTMAX"),
    ],
)
@pytest.mark.parametrize("has_label", [False, True])
def test_two_classes_are_scored_and_labelled_as_onnx_runtime_does(classes, weights, transform, has_label):
    proto = two_leaves(classes, [float(each) for each in weights], (1, 2), post_transform=transform)
    if has_label:
        proto.graph.output.insert(0, helper.make_tensor_value_info("label", TensorProto.INT64, [None]))
    X = np.array([[-1, 0, 0], [1, 0, 0]], "f")
    own = start(proto).run(None, {"X": X})[0]
    result = ws.verify(proto, X, own if has_label else own.argmax(axis=1), ws.Box(0.1))
    if transform == "LOGISTIC" and not has_label:
        assert "may round to the same" in result.model.reason
    else:
        assert set(result.verdict) == {"proved"}, result.model.reason


@pytest.mark.parametrize(
    ("missing", "targets", "weights", "is_imported"),
    [
        ([0, 1], [0, 0], [1, 1], False),
        ([0, 0], [0, 1], [1, 1], False),
        ([0, 1], [0, 1], [1, 2], True),
        ([1, 0], [0, 0], [1, 1], True),
    ],
)
def test_tests_for_equality_that_onnx_runtime_merges(missing, targets, weights, is_imported):
    node = helper.make_node(
        "TreeEnsemble",
        ["X"],
        ["Y"],
        domain="ai.onnx.ml",
        n_targets=3,
        tree_roots=[0],
        nodes_modes=numpy_helper.from_array(np.array([4, 4], np.uint8)),
        nodes_featureids=[0, 0],
        nodes_splits=numpy_helper.from_array(np.array([1, 2], "f")),
        nodes_missing_value_tracks_true=missing,
        nodes_trueleafs=[1, 1],
        nodes_truenodeids=[0, 1],
        nodes_falseleafs=[0, 1],
        nodes_falsenodeids=[1, 2],
        leaf_targetids=[*targets, 2],
        leaf_weights=numpy_helper.from_array(np.array([*weights, 1], "f")),
    )
    view = brute_force.view(graph_of([node], {"Y": 3}, 1), np.array([[1], [2], [3], [np.nan]]))
    assert view.kind == "forest" if is_imported else "merges" in view.reason


def test_scores_that_cancel_in_a_softmax_keep_their_rounding():
    """Both scores are near 10⁸, where float32 has no room for their gap."""
    weights = numpy_helper.from_array(np.array([[1e8, 1e8], [0, 1]], "f"), "W")
    nodes = [
        helper.make_node("MatMul", ["X", "W"], ["Z"]),
        helper.make_node("Softmax", ["Z"], ["P"]),
        helper.make_node("Gather", ["P", "second"], ["Y"], axis=1),
    ]
    proto = graph_of(
        nodes, {"Y": 1}, 2, constants=[weights, numpy_helper.from_array(np.array([1]), "second")]
    )
    result = ws.verify(proto, [[1.0, 2.0]], [0.88], ws.Box(0.01), within=0.1)
    assert (result.model.kind, result.verdict[0]) == ("halfspaces", "broken")


def test_an_unsigned_input_is_not_taken_to_go_below_zero():
    nodes = [
        helper.make_node("Cast", ["X"], ["Z"], to=TensorProto.FLOAT),
        helper.make_node("MatMul", ["Z", "W"], ["Y"]),
    ]
    proto = graph_of(nodes, {"Y": 3}, constants=[numpy_helper.from_array(np.eye(3, dtype="f"), "W")])
    proto.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT32
    assert "clips some values" in brute_force.view(proto, np.eye(3) + 9).reason


@pytest.mark.parametrize("mode", ["BRANCH_LEQ", "BRANCH_LT"])
@pytest.mark.parametrize("split", [np.inf, -np.inf, np.finfo("f").max, np.finfo("f").min])
def test_values_that_overflow_in_float32(mode, split):
    """CatBoost's export puts a threshold at the end of float32, to split off the missing values."""
    proto = two_leaves([0], [-1.0, 1.0])
    settings = {each.name: each for each in proto.graph.node[0].attribute}
    settings["nodes_values"].floats[0], settings["nodes_modes"].strings[0] = split, mode.encode()
    points = np.outer([-1e39, -3.4028235e38, 0, 3.4028235e38, 1e39], np.ones(3))
    with np.errstate(over="ignore"):
        own = start(proto).run(None, {"X": points.astype("f")})[0]
    forest = brute_force.view(proto, np.zeros((1, 3)))
    assert np.array_equal(forest.ensemble.scores(points).argmax(axis=1), own.argmax(axis=1))
