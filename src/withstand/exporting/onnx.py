"""Trees and halfspaces as an ONNX graph, in double precision and from standard operators alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from withstand import __version__
from withstand.arrays import Floats, Labels
from withstand.errors import InputError, listing
from withstand.exporting.portable import Portable, Runtime
from withstand.extras import optional
from withstand.models.geometry import Ensemble, Linear

_ML = "ai.onnx.ml"
_OPSETS = {"": 15, _ML: 3}  # the first in which trees have thresholds in double precision
_IR_VERSION = 8
_MISSING = (
    "",
    "nan",
    "None",
    "<NA>",
)  # a tensor of text has no missing value, and these are what `str` makes of one


def written(portable: Portable) -> Runtime:
    """The graph, as ONNX Runtime runs it."""
    onnx, runtime = (optional(name, "an export to ONNX") for name in ("onnx", "onnxruntime"))
    encoding, classes = portable.encoding, portable.model.classes_
    by_column = hasattr(portable.model, "feature_names_in_") or bool(encoding.categories)
    names = [encoding.column_name(at) or f"x{at}" for at in range(portable.width)] if by_column else ["X"]
    graph = _Graph(onnx, names)
    features = _by_column(graph, portable) if by_column else graph.input("X", np.float64, portable.width)
    if isinstance(portable.core, Linear):
        scores = _halfspaces(graph, portable, portable.core, features)
    else:
        scores = _trees(graph, portable, portable.core, features)
    labels = _labels(classes)
    winner = graph.add("ArgMax", scores, axis=1, keepdims=0)
    label = graph.add("Gather", graph.constant(labels), winner, called="label")
    logits = graph.add("Add", scores, graph.constant(portable.offsets)) if portable.offsets.any() else scores
    chances = graph.add("Softmax", logits, axis=1, called="probabilities")
    inputs = "an input of shape (rows, 1) for each column, by its name" if by_column else "one input, X"
    texts = f", or as text for {listing(names[at] for at in encoding.categories)}, where '' is missing"
    usage = (
        f"The graph takes {inputs}, in float64{texts * bool(encoding.categories)}. It returns {label!r}, and the "
        f"{chances!r} of {listing(classes)}."
    )
    outputs = [graph.port(label, labels.dtype), graph.port(chances, np.float64, len(classes))]
    contents = graph.serialised(outputs, type(portable.model).__name__, usage)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(contents, options, ["CPUExecutionProvider"])

    def run(table: pd.DataFrame) -> tuple[Labels, Floats]:
        feeds = {"X": table.to_numpy()} if not by_column else {}
        for at, name in enumerate(names if by_column else ()):
            values = table.iloc[:, [at]].to_numpy()
            feeds[name] = np.frompyfunc(str, 1, 1)(values) if at in encoding.categories else values
        given, probabilities = session.run(None, feeds)
        return classes[pd.Index(labels).get_indexer(given)], probabilities

    return Runtime(contents, run, lambda rows: rows, usage, [])


class _Graph:
    """A graph as it is built. The user's columns keep their names, and every other tensor gives way to them."""

    def __init__(self, onnx: Any, columns: Sequence[str]) -> None:
        self.onnx, self.columns, self._taken = onnx, columns, set(columns)
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def type_of(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def port(self, name: str, dtype: Any, *row_shape: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.type_of(dtype), ["rows", *row_shape])

    def input(self, name: str, dtype: Any, width: int) -> str:
        self._inputs.append(self.port(name, dtype, width))
        return name

    def tensor(self, values: Labels, name: str | None = None) -> Any:
        return self.onnx.numpy_helper.from_array(np.ascontiguousarray(values), name)

    def constant(self, values: Labels) -> str:
        self._constants.append(self.tensor(values, name := self._free(f"constant{len(self._constants)}")))
        return name

    def add(self, kind: str, *inputs: str, called: str | None = None, **attributes: Any) -> str:
        """A node, whose output is returned."""
        output = self._free(called or f"{kind}{len(self._nodes)}")
        self._nodes.append(self.onnx.helper.make_node(kind, inputs, [output], output, **attributes))
        return output

    def serialised(self, outputs: list[Any], name: str, description: str) -> bytes:
        helper = self.onnx.helper
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="withstand",
            producer_version=__version__,
            doc_string=description,
        )
        return bytes(model.SerializeToString())

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name


def _labels(classes: Labels) -> Labels:
    """The classes in a type that ONNX has. Those that are floats are whole numbers."""
    labels = np.array(classes.tolist())
    if labels.dtype.kind == "b":
        return labels
    return labels.astype(np.int64) if labels.dtype.kind in "iuf" else classes.astype(str).astype(object)


def _by_column(graph: _Graph, portable: Portable) -> str:
    """The model's inputs: each number as it is, and each text column as its indicators."""
    encoding, parts = portable.encoding, []
    for column, name in enumerate(graph.columns):
        if column not in encoding.categories:
            parts.append(graph.input(name, np.float64, 1))
            continue
        known, levels = encoding.categories[column], encoding.levels[encoding.columns == column]
        codes = {str(each): code for code, each in enumerate(known)}
        if len(codes) < len(known):
            raise InputError(
                f"two categories of column {name!r} are the same as text: make them all text, and fit again"
            )
        if np.isnan(levels).any():
            codes |= {spelling: len(known) for spelling in _MISSING if spelling not in codes}
        coded = graph.add(
            "LabelEncoder",
            graph.input(name, object, 1),
            domain=_ML,
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=-1,
        )
        marks = graph.add(
            "Equal", coded, graph.constant(np.nan_to_num(levels, nan=len(known)).astype(np.int64))
        )
        parts.append(graph.add("Cast", marks, to=graph.type_of(np.float64)))
    return graph.add("Concat", *parts, axis=1)


def _halfspaces(graph: _Graph, portable: Portable, core: Linear, features: str) -> str:
    """LinearClassifier and Imputer hold their numbers in float32, so they are not used."""
    assert portable.encoding.fill is not None
    filled = graph.add(
        "Where", graph.add("IsNaN", features), graph.constant(portable.encoding.fill), features
    )
    return graph.add(
        "Add", graph.add("MatMul", filled, graph.constant(core.weights.T)), graph.constant(core.bias)
    )


def _trees(graph: _Graph, portable: Portable, core: Ensemble, features: str) -> str:
    """TreeEnsembleClassifier has rules of its own for two classes, so the scores come from the regressor.

    That sums in doubles and rounds the sums to float32. The first of two classes scores 0, so no label is lost by it.
    """
    trees, scores = core.trees, portable.leaf_scores()
    is_leaf, first = trees.feature < 0, int(scores.shape[1] == 2)
    tree_of = np.searchsorted(trees.roots, np.arange(len(is_leaf)), side="right") - 1
    numbers, left, right = (
        np.where(nodes < 0, 0, nodes - trees.roots[tree_of])
        for nodes in (np.arange(len(is_leaf)), trees.left, trees.right)
    )
    leaves, targets = np.nonzero(is_leaf[:, None] & (np.arange(scores.shape[1]) >= first))
    sums = graph.add(
        "TreeEnsembleRegressor",
        features,
        domain=_ML,
        n_targets=scores.shape[1],
        nodes_treeids=tree_of.tolist(),
        nodes_nodeids=numbers.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.maximum(trees.feature, 0).tolist(),
        nodes_values_as_tensor=graph.tensor(trees.threshold),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=right.tolist(),
        nodes_missing_value_tracks_true=(trees.missing_left & ~is_leaf).astype(int).tolist(),
        target_treeids=tree_of[leaves].tolist(),
        target_nodeids=numbers[leaves].tolist(),
        target_ids=targets.tolist(),
        target_weights_as_tensor=graph.tensor(scores[leaves, targets] - first * scores[leaves, 0]),
    )
    return graph.add("Cast", sums, to=graph.type_of(np.float64))
