"""The layers of an ONNX graph. ONNX Runtime runs it on a few batches, which gives the shape of every tensor."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats
from withstand.models.geometry import Opaque
from withstand.models.importers.onnx.columns import Columns
from withstand.models.importers.onnx.graph import Graph, Node
from withstand.models.importers.onnx.running import OnnxModel
from withstand.models.importers.tape import UNKNOWN, Tape, followed

_WEIGHTED = ("Gemm", "MatMul", "Conv")
_NOT_LINEAR = ("Conv", "Relu", "LeakyRelu", "PRelu", "BatchNormalization", "AveragePool", "GlobalAveragePool")
_RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_ARITHMETIC = (
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Neg",
    "Concat",
    "Cast",
    "Gather",
    "Slice",
)  # a head may do these too
_HEAD = ("Softmax", "LogSoftmax", "Sigmoid", "Exp", "Normalizer", "ZipMap", "ArrayFeatureExtractor")
_MOST_ROWS = 64
# ONNX's defaults, which are float32 in a graph of doubles too.
_LEAK, _SPARE_VARIANCE = float(np.float32(0.01)), float(np.float32(1e-5))
_FAST_MATH = "mlas.enable_gemm_fastmath_arm64_bfloat16"


class Step(NamedTuple):
    """A node, with the tags of its inputs that vary and the shape of its output."""

    node: Node
    graph: Graph
    tape: Tape
    tagged: dict[str, Floats]
    shape: tuple[int, ...]

    def varies(self, at: int) -> bool:
        return self.node.inputs[at] in self.tagged

    def tags(self, at: int = 0) -> Floats:
        if not self.varies(at):
            raise Opaque("it has a constant where a row's values should be")
        return self.tagged[self.node.inputs[at]]

    def constant(self, at: int, default: Any = None) -> Any:
        if not any(self.node.inputs[at : at + 1]):
            return default
        if (value := self.graph.constant(self.node.inputs[at])) is None:
            raise Opaque("it has a weight or a setting that depends on the input")
        return value.astype(np.float64) if value.dtype.kind == "f" else value


def is_network(graph: Graph) -> bool:
    """Whether it has weights, and is more than one linear model."""
    kinds = [node.kind for node in graph.nodes if graph.varies(node.outputs[0])]
    weighted = sum(kind in _WEIGHTED for kind in kinds)
    has_other_core = any(kind.startswith(("Tree", "Linear", "SVM")) for kind in kinds)
    return not has_other_core and weighted > 0 and (weighted > 1 or not set(kinds).isdisjoint(_NOT_LINEAR))


def is_last_layer(graph: Graph, node: Node) -> bool:
    """Whether a node on the way back from the outputs belongs to the network, and no longer to its head."""
    if node.kind not in (*_RESHAPING, *_ARITHMETIC):
        return node.kind not in _HEAD
    earlier = [graph.producers.get(name) for name in _values_read(graph, node)]
    return all(each is None or is_last_layer(graph, each) for each in earlier)


class Part(NamedTuple):
    """A graph's layers, and the tensor that they start from: the input, or what some steps make of that."""

    tape: Tape
    start: str


def network(columns: Columns, last: Node) -> Part:
    """The layers up to a node."""
    model, graph = columns.model, columns.graph
    with suppress(RuntimeError):  # which says that it is not set
        if model.session.get_session_options().get_session_config_entry(_FAST_MATH) == "1":
            raise Opaque(f"its session may multiply in bfloat16: turn off {_FAST_MATH}")
    start = _start(model, graph, last)
    nodes, sides = _between(graph, start, last), columns.of(start).shape[1:]
    names = [node.outputs[0] for node in nodes]
    for node in nodes:
        if node.kind not in _RULES:
            raise node.refusal()
        if node.kind in _RESHAPING and not _are_shapes(graph, node.inputs[1:], {start, *names}):
            raise node.refusal("has settings that depend on the input")
    dtype = np.dtype(np.float64 if graph.holds_doubles(start) else np.float32)
    runner = graph.runner(names, given={start: dtype})

    def follow(tape: Tape) -> None:
        tape.computes_in(dtype.name)
        tagged = {start: tape.input.reshape(tape.count, *sides)}
        for node, result in zip(nodes, runner({start: np.zeros(tagged[start].shape, dtype)}), strict=True):
            try:
                tape.computes_in(result.dtype.name)
                tags = _RULES[node.kind](Step(node, graph, tape, tagged, result.shape))
            except Opaque as error:
                raise Opaque(f"{error} (in {node})") from None
            tagged[node.outputs[0]] = tags.reshape(result.shape)
        scores = tagged[last.outputs[0]]
        is_a_row = scores.ndim <= 2 and scores.shape[-1:] == (scores.size // tape.count,)
        if not is_a_row and scores.size > tape.count and _is_read(graph, last):
            raise last.refusal("spreads a row's scores over several axes")
        tape.end(scores)

    fixed = next(iter(model.inputs[0].shape), None)
    return Part(followed(follow, math.prod(sides), fixed or 1, fixed or _MOST_ROWS), start)


def _start(model: OnnxModel, graph: Graph, last: Node) -> str:
    """Steps such as encoders are no layers, so a network that has some starts at its first weights."""
    port = model.inputs[0]
    nodes = _between(graph, port.name, last)
    first = next((node for node in nodes if node.kind in _WEIGHTED), None)
    if first is None or first.kind == "Conv":
        return port.name
    has_steps = any(node.kind not in _RULES for node in nodes[: nodes.index(first)])
    return first.inputs[0] if has_steps or len(model.inputs) > 1 or not port.is_of("f") else port.name


def _are_shapes(graph: Graph, names: list[str], tensors: set[str]) -> bool:
    """Whether some values depend on the input only through the shapes of some tensors."""
    for node in (graph.producers.get(name) for name in names if graph.varies(name)):
        if node is None or not any(map(graph.varies, node.inputs)):
            return False
        if not (
            node.inputs[0] in tensors if node.kind == "Shape" else _are_shapes(graph, node.inputs, tensors)
        ):
            return False
    return True


def _is_read(graph: Graph, node: Node) -> bool:
    return any(node.outputs[0] in each.inputs for each in graph.nodes)


def _values_read(graph: Graph, node: Node) -> list[str]:
    """A node that reshapes may read the size of the batch too, which the shape of its output then shows."""
    return [name for name in node.inputs[: 1 if node.kind in _RESHAPING else None] if graph.varies(name)]


def _between(graph: Graph, start: str, last: Node) -> list[Node]:
    """The nodes that lead to the last one, back as far as a tensor, in an order in which they can run."""
    found: dict[Node, None] = {}
    waiting = [last]
    while waiting:
        names = [name for name in _values_read(graph, waiting[-1]) if name != start]
        earlier = [graph.producers[name] for name in names if name in graph.producers]
        if missing := [each for each in earlier if each not in found]:
            waiting += missing
        else:
            found[waiting.pop()] = None
    return list(found)


def _product(step: Step) -> Floats:
    """`alpha` is a layer of its own, since the product may overflow before it is scaled."""
    node, weights, tape = step.node, step.constant(1), step.tape
    given = step.tags().T if node.get("transA") else step.tags()
    weights, bias = (
        weights.T if node.get("transB") else weights,
        step.constant(2, 0.0) * node.get("beta", 1.0),
    )
    if (alpha := node.get("alpha", 1.0)) == 1:
        return tape.dense(given, weights, bias)
    return tape.normalisation(tape.dense(given, weights), scale=alpha, shift=bias)


def _padding(step: Step, window: Any) -> Any:
    """The zeros before and after each axis. An odd one of `auto_pad` goes to the side that its name says."""
    node, mode = step.node, step.node.get("auto_pad", "NOTSET")
    if mode == "VALID":
        return 0
    if mode == "NOTSET":
        return np.reshape(node.get("pads", np.zeros(2 * len(window), np.int64)), (2, -1)).T
    reach = (np.asarray(window) - 1) * node.get("dilations", 1) + 1
    total = (np.asarray(step.shape[2:]) - 1) * node.get("strides", 1) + reach - step.tags().shape[2:]
    if total.min() < 0:
        raise Opaque("it skips values at the edge with auto_pad")
    before = (total + (mode == "SAME_LOWER")) // 2
    return np.column_stack([before, total - before])


def _convolution(step: Step) -> Floats:
    node, kernel = step.node, step.constant(1)
    settings = (
        node.get("strides", 1),
        _padding(step, kernel.shape[2:]),
        node.get("dilations", 1),
        node.get("group", 1),
    )
    return step.tape.convolution(step.tags(), step.shape, kernel, step.constant(2), *settings)


def _average_pool(step: Step) -> Floats:
    node, window = step.node, step.node.get("kernel_shape").tolist()
    if np.any(node.get("dilations", 1) != 1):
        raise Opaque("it pools with gaps")
    settings = node.get("strides", 1), _padding(step, window), bool(node.get("count_include_pad"))
    return step.tape.average_pool(step.tags(), step.shape, window, *settings)


def _mean(step: Step) -> Floats:
    axes = np.ravel(step.constant(1, step.node.get("axes", ()))).tolist()
    if not axes:
        raise Opaque("it mixes the rows of a batch")
    return step.tape.mean(step.tags(), step.shape, axes)


def _batch_norm(step: Step) -> Floats:
    if step.node.get("training_mode") or not step.node.get("spatial", 1) or any(step.node.outputs[1:]):
        raise Opaque("it normalises by statistics of the input itself")
    scale, shift, mean, variance = map(step.constant, (1, 2, 3, 4))
    return step.tape.batch_norm(
        step.tags(), mean, variance, step.node.get("epsilon", _SPARE_VARIANCE), scale, shift
    )


def _sum(step: Step) -> Floats:
    """Add and Sub."""
    tape, sign = step.tape, 1.0 if step.node.kind == "Add" else -1.0
    if not step.varies(0):
        return tape.normalisation(step.tags(1), scale=sign, shift=step.constant(0))
    if not step.varies(1):
        return tape.normalisation(step.tags(), shift=sign * step.constant(1))
    return tape.sum(step.tags(), step.tags(1) if sign > 0 else tape.normalisation(step.tags(1), scale=sign))


def _times(step: Step) -> Floats:
    at = 0 if step.varies(0) else 1
    return step.tape.normalisation(step.tags(at), scale=step.constant(1 - at))


def _joined(step: Step) -> Floats:
    places = range(len(step.node.inputs))
    parts = [step.tags(at) if step.varies(at) else np.full(step.constant(at).shape, UNKNOWN) for at in places]
    return np.concatenate(parts, step.node.get("axis"))


def _dropout(step: Step) -> Floats:
    if step.constant(2):
        raise Opaque("it draws random numbers")
    return step.tags()


def _moved(step: Step) -> Floats:
    """ONNX Runtime itself moves the tags, with the node's own constants."""
    for at in range(1, len(step.node.inputs)):
        step.constant(at)
    return step.graph.alone(step.node, np.ascontiguousarray(step.tags()), False)


def _padded(step: Step) -> Floats:
    node, mode = step.node, step.node.get("mode", "constant")
    sizes = np.reshape(step.constant(1, node.get("pads")), (2, -1)).T
    if np.any(step.constant(2, node.get("value"))) or step.constant(3) is not None or sizes.min() < 0:
        raise Opaque("it pads in a way that is not imported")
    return np.asarray(np.pad(step.tags(), sizes, mode))


_RULES: dict[str, Callable[[Step], Floats]] = {
    **dict.fromkeys((*_RESHAPING, "Cast"), Step.tags),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    "Conv": _convolution,
    "Relu": lambda step: step.tape.rectifier(step.tags()),
    "LeakyRelu": lambda step: step.tape.rectifier(step.tags(), step.node.get("alpha", _LEAK)),
    "PRelu": lambda step: step.tape.rectifier(step.tags(), step.constant(1)),
    "BatchNormalization": _batch_norm,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda step: step.tape.mean(step.tags(), step.shape, range(2, len(step.shape))),
    "ReduceMean": _mean,
    **dict.fromkeys(("Add", "Sub"), _sum),
    "Mul": _times,
    "Div": lambda step: step.tape.normalisation(step.tags(), deviation=step.constant(1)),
    "Neg": lambda step: step.tape.normalisation(step.tags(), scale=-1.0),
    "Concat": _joined,
    "Dropout": _dropout,
    **dict.fromkeys(("Transpose", "Slice", "Gather"), _moved),
    "Pad": _padded,
}
