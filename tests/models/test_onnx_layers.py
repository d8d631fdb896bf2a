"""An ONNX network's imported layers give ONNX Runtime's scores, and other operators are refused by name."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import withstand as ws
from withstand.engine.problem import Problem

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")
pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2)).astype(np.float32)


def chain(shape, *steps, batch=None):
    """A graph of (operator, other inputs, attributes) in turn. A number in text is that step's output."""
    nodes, constants = [], []
    for at, (kind, others, attributes) in enumerate(steps):
        names = [each if isinstance(each, str) else f"c{at}_{k}" for k, each in enumerate(others)]
        for name, each in zip(names, others, strict=True):
            if not isinstance(each, str):
                each = np.asarray(each)
                constants.append(
                    onnx.numpy_helper.from_array(each.astype("f") if each.dtype == float else each, name)
                )
        nodes.append(onnx.helper.make_node(kind, [str(at), *names], [str(at + 1)], **attributes))
    ends = (
        onnx.helper.make_tensor_value_info("0", 1, [batch, *shape]),
        onnx.ValueInfoProto(name=str(len(steps))),
    )
    graph = onnx.helper.make_graph(nodes, "net", ends[:1], ends[1:], constants)
    return onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 19)])


def weights(*shape):
    return RANDOM.normal(size=shape)


def view(model, shape):
    rows = RANDOM.normal(size=(8, *shape)).astype(np.float32)
    return Problem.of(model, rows, None, ws.Box(0.01), 0, 1).model


def assert_same_scores(proto, shape, undo=np.asarray):
    model, rows = view(proto, shape), RANDOM.normal(size=(20, *shape)).astype(np.float32)
    assert model.reason == ""
    session = runtime.InferenceSession(proto.SerializeToString())
    theirs = undo(
        np.vstack([session.run(None, {session.get_inputs()[0].name: row[None]})[0] for row in rows])
    )
    ours = model.layers.scores(rows.reshape(20, -1))
    np.testing.assert_allclose(ours - ours[:, :1], theirs - theirs[:, :1], atol=1e-4 * np.abs(theirs).max())


IMAGE, RELU, FLATTEN = (2, 6, 5), ("Relu", [], {}), ("Flatten", [], {})
KERNEL = weights(2, 2, 2, 3)
MIDDLES = {
    "uneven pads": [
        ("Conv", [KERNEL, weights(2)], {"pads": [0, 2, 1, 0], "strides": [2, 1], "dilations": [2, 1]})
    ],
    "same upper": [("Conv", [KERNEL], {"auto_pad": "SAME_UPPER", "strides": [1, 2]})],
    "same lower": [("Conv", [KERNEL[:, :1]], {"auto_pad": "SAME_LOWER", "group": 2})],
    "pool": [("AveragePool", [], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]})],
    "pool with zeros": [
        ("AveragePool", [], {"kernel_shape": [2, 2], "auto_pad": "SAME_UPPER", "count_include_pad": 1})
    ],
    "valid pool": [("AveragePool", [], {"kernel_shape": [2, 2], "auto_pad": "VALID", "pads": [1, 0, 0, 0]})],
    "global pool": [("GlobalAveragePool", [], {})],
    "batch norm": [("BatchNormalization", [*weights(3, 2), np.array([0.5, 1e-3])], {"epsilon": 0.01})],
    "leaks": [("LeakyRelu", [], {}), ("Neg", [], {}), ("PRelu", [np.reshape([0.1, 0.6], (2, 1, 1))], {})],
    "constants": [(kind, [weights(2, 1, 1)], {}) for kind in ("Sub", "Div", "Mul", "Add")],
    "residual": [("Sub", ["0"], {}), ("Add", ["1"], {}), ("Concat", ["2"], {"axis": 1})],
    "moves": [
        ("Transpose", [], {"perm": [0, 3, 1, 2]}),
        ("Gather", [[3, 0]], {"axis": 1}),
        ("Pad", [[0, 1] * 4], {}),
    ],
    "scaled Gemm": [
        FLATTEN,
        ("Gemm", [weights(4, 60), weights(1, 4)], {"transB": 1, "alpha": 0.5, "beta": -2.0}),
    ],
}


def network(*middle, batch=None):
    return chain(IMAGE, ("Conv", [weights(2, 2, 1, 1)], {}), RELU, *middle, FLATTEN, batch=batch)


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_the_layers_give_the_runtimes_scores(middle):
    assert_same_scores(network(*middle), IMAGE)


@pytest.mark.parametrize(
    ("middle", "cause"),
    [
        ([("Tanh", [], {})], "its Tanh node"),
        ([("MaxPool", [], {"kernel_shape": [2, 2]})], "its MaxPool node"),
        ([("Sigmoid", [], {}), RELU], "its Sigmoid node"),
        ([("Mul", ["1"], {})], "its Mul node"),
        ([("AveragePool", [], {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1})], "past the edge"),
        ([("ReduceMean", [[0]], {}), ("Add", ["2"], {})], "mixes the rows"),
        ([("Cast", [], {"to": 10}), ("Cast", [], {"to": 1})], "float16"),
        ([FLATTEN, ("Sigmoid", [], {})], "may round to the same"),
        ([("Reshape", [[-1, 30]], {}), ("Softmax", [], {}), ("Reshape", [[-1, 60]], {})], "several axes"),
    ],
)
def test_anything_else_is_refused_by_name(middle, cause):
    model = view(network(*middle), IMAGE)
    assert model.kind == "black box" and cause in model.reason


def test_a_default_epsilon_is_a_float32_in_a_graph_of_doubles():
    norm = ("BatchNormalization", [*weights(3, 4), np.full(4, 1e-6)], {})
    proto = chain((3,), ("MatMul", [weights(3, 4)], {}), RELU, norm)
    proto.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    for each in proto.graph.initializer:
        each.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(each).astype("d"), each.name))
    assert view(proto, (3,)).reason == ""


def test_no_row_is_proved_whose_product_overflows_before_it_is_scaled():
    first = ("Gemm", [np.array([[1e30, -1e30]])], {"alpha": 1e-30})
    proto = chain((1,), first, RELU, ("Gemm", [np.array([[0.0, 1.0]] * 2), np.array([0.0, 1e6])], {}))
    found = ws.verify(proto, [[1.0]], None, ws.Box(1e9))
    assert found.model.reason == "" and "proved" not in found.verdict


def test_logits_beside_a_label_are_not_taken_for_probabilities():
    last = ("ArgMax", [], {"axis": 1, "keepdims": 0})
    proto = chain((2,), ("Gemm", [weights(2, 5)], {}), RELU, ("Gemm", [weights(5, 2)], {}), last)
    proto.graph.output.add(name="3")
    assert "proved" in ws.verify(proto, X[:9], None, ws.Box(0.01)).verdict
    with pytest.raises(ws.InputError, match="gives no probabilities"):
        ws.score_range(proto, X[:9], ws.Box(0.01))


@pytest.mark.parametrize("is_free", [True, False])
def test_a_module_that_pytorch_exported(is_free):
    from tests.torch.networks import Residual, seeded, torch

    file, axes = io.BytesIO(), {"x": {0: "rows"}} if is_free else None
    torch.onnx.export(
        seeded(Residual), torch.zeros(1, *IMAGE), file, input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    assert_same_scores(onnx.load_from_string(file.getvalue()), IMAGE)


@pytest.mark.parametrize(
    ("learner", "y", "question"),
    [
        (MLPClassifier, np.array(list("abc"))[np.digitize(X[:, 0] * X[:, 1], [-0.3, 0.3])], {}),
        (MLPClassifier, X[:, 0] > X[:, 1] ** 2, {}),
        (MLPClassifier, (X[:, 0] > X[:, 1] ** 2) * 1, {"threshold": 0.3}),
        (MLPRegressor, X[:, 0] * X[:, 1], {"within": 0.3}),
    ],
)
def test_verdicts_on_a_converted_mlp_are_those_of_a_dense_grid(learner, y, question):
    mlp = learner(hidden_layer_sizes=(8, 6), solver="lbfgs", alpha=1.0, max_iter=60, random_state=0)
    model = make_pipeline(StandardScaler(), mlp).fit(X, y)
    steps = np.linspace(-0.2, 0.2, 41)
    grid = (X[:40, None] + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)).reshape(-1, 2)
    answers = (
        model.predict_proba(grid)[:, 1] >= 0.3 if "threshold" in question else model.predict(grid)
    ).reshape(40, -1)
    fails = np.abs(answers - y[:40, None]) > 0.3 if "within" in question else answers != y[:40, None]
    found = ws.verify(skl2onnx.to_onnx(model, X[:1]), X[:40], y[:40], ws.Box(0.2), **question)
    assert np.array_equal(found.verdict == "broken", fails.any(axis=1))
    assert np.sum(found.verdict == "unknown") <= 1 and {"broken", "proved"} <= set(found.verdict)


def test_a_converted_pipeline_with_categories_gets_the_verdicts_of_its_source():
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.resize(["p", "q", "r"], len(X)))
    y = ((frame.a > frame.b**2 - 1) ^ (frame.kind == "q")) * 1
    steps = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["kind"]))
    model = make_pipeline(steps, MLPClassifier((8,), solver="lbfgs", max_iter=60, random_state=0)).fit(
        frame, y
    )
    rules = ws.Columns({"a": {"radius": 0.2}, "b": {"radius": 0.2}, "kind": "exact"})
    ours, theirs = (
        ws.verify(each, frame[:40], y[:40], rules) for each in (skl2onnx.to_onnx(model, frame[:1]), model)
    )
    assert ours.verdict.tolist() == theirs.verdict.tolist() and set(ours.verdict) == {"proved", "broken"}
