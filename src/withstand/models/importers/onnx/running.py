"""Running any ONNX graph as scikit-learn's models are run: from rows to labels, probabilities or numbers."""

import math
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from withstand.arrays import Labels
from withstand.data.containers import unpack
from withstand.data.inputs import UNSTATED, Signature
from withstand.errors import InputError
from withstand.models.importers.onnx.graph import Feeds, Graph, Node, library, run, start_session

PASSING = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Cast")
_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}


class Port(NamedTuple):
    """An input or an output. A size that is left open is None, and so is the type of what is no plain tensor."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...]

    @classmethod
    def of(cls, stated: Any) -> "Port":
        element, dtype = stated.type.removeprefix("tensor(").removesuffix(")"), None
        with suppress(TypeError, ValueError, SyntaxError):
            dtype = np.dtype(_NUMPY_NAMES.get(element, element))
        return cls(
            stated.name, dtype, tuple(size if isinstance(size, int) else None for size in stated.shape)
        )

    @property
    def row_shape(self) -> tuple[int, ...] | None:
        sizes = tuple(size for size in self.shape[1:] if size)
        return sizes if len(sizes) == len(self.shape) - 1 else None

    @property
    def width(self) -> int | None:
        return None if self.row_shape is None else math.prod(self.row_shape)

    def is_of(self, kinds: str) -> bool:
        return self.dtype is not None and self.dtype.kind in kinds

    def filled(self, values: Any, texts: Container[str]) -> Labels:
        """Some columns in this input's type. A number for an input of integers is rounded to the nearest."""
        assert self.dtype is not None
        is_frame = isinstance(values, pd.DataFrame)
        if self.is_of("O"):
            cells = values.to_numpy(object) if is_frame else values.astype(object)
            filled = np.frompyfunc(lambda cell: cell if type(cell) is str else _spelled(cell, texts), 1, 1)(
                cells
            )
        elif (
            self.is_of("iu") and np.asarray(values).dtype == self.dtype
        ):  # as doubles, identifiers would lose digits
            filled = np.asarray(values)
        else:
            filled = values.to_numpy(np.float64, na_value=np.nan) if is_frame else values.astype(np.float64)
            if not self.is_of("f") and np.isnan(filled).any():
                raise InputError(
                    f"the model's input {self.name!r} is of {self.dtype}, so no value can be missing"
                )
            if self.is_of("iu"):
                limits = np.iinfo(self.dtype)
                filled = np.rint(filled).clip(limits.min, np.nextafter(limits.max + 1.0, 0))
        with np.errstate(over="ignore"):
            filled = np.ascontiguousarray(filled, self.dtype)
        return filled if self.row_shape is None else filled.reshape(len(filled), *self.row_shape)


def _spelled(cell: Any, texts: Container[str]) -> str:
    """A whole number is one category whether an integer or a float holds it, in the spelling that the graph knows."""
    if isinstance(cell, Real) and not isinstance(cell, bool) and float(cell).is_integer():
        return str(float(cell)) if str(float(cell)) in texts else str(math.floor(cell))
    return str(cell)


class OnnxModel:
    """An ONNX model with `predict`, and with `classes_` and `predict_proba` if it is a classifier.

    Its label is its first output of integers, text or truth values, and its scores are its first other output. With no
    label, the highest of several scores wins, and a single one is a regressor's unless it comes from a Sigmoid.
    """

    def __init__(self, session: Any, proto: Any = None) -> None:
        self.session, self.is_own_session, self._proto = session, proto is not None, proto
        self.__name__ = "ONNX model"  # what reports call it
        self.inputs = [Port.of(each) for each in session.get_inputs()]
        outputs = [Port.of(each) for each in session.get_outputs()]
        self.label = next((each for each in outputs if each.is_of("iubO")), None)
        self.scores = next((each for each in outputs if not each.is_of("iubO")), None)
        if not self.inputs or not outputs:
            raise InputError("the ONNX model has no input or no output")
        for each in self.inputs:
            if each.dtype is None or (each.width is None and len(self.inputs) > 1):
                raise InputError(
                    f"the ONNX model's input {each.name!r} is no tensor of a known type and width"
                )

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be sent to another process."""
        if self.graph is None:
            raise InputError("the session's model cannot be read again: pass the ONNX model itself")
        return from_bytes, (self.graph.proto.SerializeToString(),)

    @cached_property
    def graph(self) -> Graph | None:
        """None for a session whose file is gone, or is in ONNX Runtime's own format."""
        if self._proto is not None:
            return Graph(self._proto)
        try:
            content = self.session._model_bytes or Path(self.session._model_path).read_bytes()
            proto = library("onnx").load_model_from_string(content)
        except Exception:  # it is still run
            return None
        return Graph(proto, self.session.get_session_options().graph_optimization_level)

    @cached_property
    def signature(self) -> Signature:
        """Several inputs of one column each go by name, and others by position."""
        widths = [each.width or 0 for each in self.inputs]
        if not all(widths) or any(len(each.shape) > 2 for each in self.inputs):
            return Signature()
        by_name = len(widths) == sum(widths) > 1
        return Signature(
            (UNSTATED,) * sum(widths), tuple(each.name for each in self.inputs) if by_name else None
        )

    @property
    def feature_names_in_(self) -> Any:
        return self.signature.names

    @cached_property
    def classes_(self) -> Labels | None:
        if self.label is not None:
            return self.decision[1]
        assert self.scores is not None
        if self._zipped is not None:
            return self._zipped
        last = self._behind(*PASSING)
        count = self.scores.width or self._width(self.scores.name) or 1
        is_chance = last is not None and last.kind == "Sigmoid"
        return np.arange(max(count, 2)) if count > 1 or is_chance else None

    @cached_property
    def _zipped(self) -> Labels | None:
        """The label that a ZipMap gives to each score."""
        last = self._behind(*PASSING)
        return last.starting("classlabels") if last is not None and last.kind == "ZipMap" else None

    @property
    def refusal_of_labels(self) -> str:
        is_regressor = self.label is None and self.classes_ is None
        return "the ONNX model gives one number and no label: give within=" * is_regressor

    @cached_property
    def decision(self) -> tuple[Node | None, Labels | None]:
        """The node that chooses the label, and the label that each of its choices ends as."""
        if self.label is None or self.graph is None:
            return None, None
        node, classes = self._followed(self.graph, self.label.name)
        return node, classes if classes is not None and len(set(classes.tolist())) == len(classes) else None

    def feeds(self, X: Any, inputs: Sequence[Port] | None = None) -> Feeds:
        """Rows of any kind as the graph's inputs, or as others of the same shapes."""
        inputs = inputs or self.inputs
        container, data = unpack(X)
        data = data.toarray() if container == "sparse" else data
        order = self.signature.positions(
            tuple(data.columns) if hasattr(X, "columns") else None, data.shape[1:]
        )
        texts = self.graph.texts if self.graph and any(each.is_of("O") for each in inputs) else ()
        if len(inputs) == 1:
            return {inputs[0].name: inputs[0].filled(data, texts)}
        cells = data.iloc if isinstance(data, pd.DataFrame) else data
        ends = np.cumsum([each.width or 0 for each in inputs])
        parts = np.split(np.array(order or range(ends[-1])), ends[:-1])
        return {
            each.name: each.filled(cells[:, part], texts) for each, part in zip(inputs, parts, strict=True)
        }

    def through(self, runner: Callable[[Feeds], Sequence[Any]], X: Any) -> list[Labels]:
        """A runner's tensors for some rows, each as a matrix. A graph may take only so many rows at a time."""
        feeds = self.feeds(X)
        count = len(feeds[self.inputs[0].name])
        size = next(iter(self.inputs[0].shape), None) or count
        batches = (np.arange(first, first + size) % count for first in range(0, count, size))
        results = (
            runner(feeds if size == count else {name: values[rows] for name, values in feeds.items()})
            for rows in batches
        )
        return [
            np.concatenate([np.reshape(each, (size, -1)) for each in tensor])[:count]
            for tensor in zip(*results, strict=True)
        ]

    def transformer(self, name: str) -> Callable[[Any], Labels]:
        """What turns rows into one of the graph's tensors. Its session starts when it is first needed."""
        assert self.graph is not None
        runner = cache(partial(self.graph.runner, [name]))
        return lambda X: self.through(runner(), X)[0]

    def predict(self, X: Any) -> Labels:
        if self.label is not None:
            return self.output(self.label, X).squeeze(axis=1)
        scores = self.output(self.scores, X)
        if self.classes_ is None:
            return scores[:, 0] if scores.shape[1] == 1 else scores
        return self.classes_[scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0.5) * 1]

    @available_if(lambda self: self._gives_chances)
    def predict_proba(self, X: Any) -> Labels:
        """With one output, that is the second class's."""
        return self.output(self.scores, X)

    @available_if(lambda self: self.scores and self.classes_ is not None and not self._gives_chances)
    def decision_function(self, X: Any) -> Labels:
        return self.output(self.scores, X)

    @cached_property
    def _gives_chances(self) -> bool:
        """The scores beside a label are taken for probabilities, unless they are a linear model's or a network's
        as they stand."""
        node = self._behind(*PASSING, "ZipMap", "ArrayFeatureExtractor")
        if node is not None:
            if node.kind in ("Softmax", "Sigmoid") or node.get("post_transform", 0) not in (0, "NONE"):
                return self.label is not None or self.classes_ is not None
            if node.kind in ("LinearClassifier", "SVMClassifier"):
                return node.get("prob_a") is not None
        if self._ends_in_weights:
            return False
        return self.scores is not None and (self.label is not None or self.scores.dtype is None)

    @property
    def _ends_in_weights(self) -> bool:
        """Whether it is a ReLU network whose scores are logits."""
        last = self._behind(*PASSING, "Add", "BatchNormalization", "GlobalAveragePool")
        if self.graph is None or last is None or last.kind not in ("Gemm", "MatMul", "Conv"):
            return False
        return any(node.kind in ("Relu", "LeakyRelu", "PRelu") for node in self.graph.nodes)

    def _behind(self, *kinds: str) -> Node | None:
        """The last node on the way to the scores that is of none of these kinds."""
        if self.graph is None or self.scores is None:
            return None
        node = self.graph.producers.get(self.scores.name)
        while node is not None and node.kind in kinds:
            node = self.graph.producers.get(node.inputs[0])
        return node

    def output(self, port: Port | None, X: Any) -> Labels:
        assert port is not None

        def runner(feeds: Feeds) -> list[Any]:
            (output,) = run(self.session, [port.name], feeds)
            if port.dtype is None:  # a ZipMap's dictionaries are sorted by label, and the classes need not be
                labels = list(output[0]) if self._zipped is None else self._zipped.tolist()
                output = np.array([[row[label] for label in labels] for row in output], np.float32)
            return [output]

        return self.through(runner, X)[0]

    def _followed(self, graph: Graph, name: str) -> tuple[Node | None, Labels | None]:
        node = graph.producers.get(name)
        if node is None:
            return None, None
        if (
            node.kind in ("ArrayFeatureExtractor", "Gather")
            and (table := graph.constant(node.inputs[0])) is not None
        ):
            inner, places = self._followed(graph, node.inputs[1])
            if places is None:
                return inner, table.ravel()
            return (
                (inner, table.ravel()[places.astype(np.intp)]) if places.max() < table.size else (node, None)
            )
        if node.kind in (*PASSING, "LabelEncoder"):
            inner, classes = self._followed(graph, node.inputs[0])
            return inner, None if classes is None else _relabelled(node, classes)
        if node.kind == "ArgMax":
            count = self._width(node.inputs[0])
            return node, None if count is None else np.arange(count)
        if node.kind in ("Greater", "GreaterOrEqual"):
            return node, np.array([False, True])
        if len(node.get("classlabels_int64s", ())) == 2 and np.ptp(node.get("class_ids", 0)):
            return node, np.arange(2)  # ONNX Runtime ignores these labels if both classes have weights
        return node, node.starting("classlabels") if name == node.outputs[0] else None

    def _width(self, name: str) -> int | None:
        """How many values a tensor has for a row of zeros, if the graph takes one."""
        feeds = {
            each.name: np.full([size or 1 for size in each.shape], "" if each.is_of("O") else 0, each.dtype)
            for each in self.inputs
        }
        with suppress(InputError):
            if self.graph is not None:
                return int(np.size(self.graph.runner([name])(feeds)[0]) // len(feeds[self.inputs[0].name]))
        return None if self.scores is None else self.scores.width


def _relabelled(node: Node, classes: Labels) -> Labels | None:
    if node.kind == "Cast":
        return classes.astype(str if node.target_type.kind == "O" else node.target_type).astype(
            node.target_type
        )
    if node.kind != "LabelEncoder":
        return classes
    keys, values = node.starting("keys"), node.starting("values")
    if keys is None or values is None or not np.isin(classes, keys).all():
        return None
    return np.asarray(values[[keys.tolist().index(each) for each in classes.tolist()]])


@lru_cache(2)
def from_bytes(content: bytes) -> OnnxModel:
    """One call of ours asks for its model several times, and a large one's session takes seconds to start."""
    proto = library("onnx").load_model_from_string(content)
    return OnnxModel(start_session(proto), proto)
