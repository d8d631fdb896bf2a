"""Following an ONNX graph back from its outputs to its trees, its linear model or its layers, the *core*."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit, softmax

from withstand.arrays import Floats, Labels
from withstand.models.geometry import Opaque, Trees
from withstand.models.importers.onnx import layers, trees
from withstand.models.importers.onnx.columns import REARRANGING, Columns, affine_form, rearranged
from withstand.models.importers.onnx.graph import Node
from withstand.rounding import SINGLE_EPSILON

CLASSIFIERS = ("TreeEnsembleClassifier", "LinearClassifier")
CORES = (*trees.ENSEMBLES, "LinearClassifier", "LinearRegressor", "MatMul", "Gemm")
Function = Literal["identity", "logistic", "softmax", "log_softmax", "exp"]
_FUNCTIONS: dict[str, Function] = {
    "Softmax": "softmax",
    "LogSoftmax": "log_softmax",
    "Sigmoid": "logistic",
    "Exp": "exp",
}
_TRANSFORMS: dict[str, Function] = {"NONE": "identity", "SOFTMAX": "softmax", "LOGISTIC": "logistic"}


@dataclass(frozen=True, eq=False)
class Core:
    """A node's raw outputs: `base` plus the `values` of its leaves, or times its features."""

    node: Node
    cells: Labels  # its features
    values: Floats  # (nodes or features, outputs)
    base: Floats
    trees: Trees | None = None
    in_single: bool = True  # whether anything up to its outputs is rounded to float32
    takes_doubles: bool = False
    cut: float | None = None  # if set, the second class wins where the last raw output is above this
    is_plain_sum: bool = True
    network: layers.Part | None = (
        None  # if the node is the last layer of one, whose outputs are then the features
    )

    @property
    def output(self) -> str:
        """The tensor whose last columns hold the raw outputs, once the node's last function is taken off."""
        return self.node.outputs[self.node.kind in CLASSIFIERS]


@dataclass(frozen=True, eq=False)
class Scores:
    """A tensor as function(raw outputs @ mix + shift), where the raw outputs of the `cores` stand side by side."""

    cores: tuple[Core, ...]
    mix: Floats
    shift: Floats
    sizes: Floats  # of all the constants that went into each score, which may have cancelled
    function: Function = "identity"
    is_untouched: bool = True  # whether no arithmetic has followed the core's own sum
    was_single: bool = False

    @classmethod
    def of(cls, core: Core) -> "Scores":
        count = len(core.base)
        return cls(
            (core,),
            np.eye(count),
            np.zeros(count),
            np.abs(core.base),
            "identity",
            core.is_plain_sum,
            core.in_single,
        )

    @property
    def values(self) -> Floats:
        """What each leaf or feature of the cores, in turn, adds to each score."""
        return np.concatenate([core.values @ mix for core, mix in self._parts])

    @property
    def cancelled(self) -> Floats:
        """For each leaf or feature, the size of what cancels in its `values`, but only after it has been rounded."""
        sizes = np.concatenate([np.abs(core.values) @ np.abs(mix) for core, mix in self._parts])
        return np.asarray((sizes - np.abs(self.values)).max(axis=1))

    @property
    def _parts(self) -> Iterable[tuple[Core, Floats]]:
        ends = np.cumsum([len(core.base) for core in self.cores])
        return zip(self.cores, np.split(self.mix, ends[:-1]), strict=True)

    @property
    def base(self) -> Floats:
        return np.asarray(np.concatenate([core.base for core in self.cores]) @ self.mix + self.shift)

    @property
    def is_mirrored(self) -> bool:
        """Whether it has two scores, of which each is the other's negative."""
        return len(self.shift) == 2 and not np.vstack([self.values, self.base]).sum(axis=1).any()

    def mapped(self, matrix: Any, shift: Any = 0.0) -> "Scores":
        """With `matrix` and `shift` applied inside of the function."""
        matrix = np.asarray(matrix, np.float64)
        sizes = self.sizes @ np.abs(matrix) + np.abs(shift)
        return replace(self, mix=self.mix @ matrix, shift=self.shift @ matrix + shift, sizes=sizes)


class Head:
    """The scores in a graph's tensors."""

    def __init__(self, columns: Columns) -> None:
        self.graph, self.columns = columns.graph, columns
        self._cores: dict[Node, Core] = {}
        self._is_network = layers.is_network(self.graph)

    def of(self, name: str) -> Scores:
        """A tensor with some scores for each row, or `Opaque`."""
        if (node := self.graph.producers.get(name)) is None:
            raise Opaque("it holds no tree ensemble and no linear model")
        if self._is_network and layers.is_last_layer(self.graph, node):
            return Scores.of(self._network(node))
        if node.kind in CORES:
            return self._of_core(node, name)
        if node.kind in ("Add", "Sub", "Mul", "Div", "Sum"):
            return self._arithmetic(node)
        if node.kind == "Concat":
            return self._joined(node)
        if node.kind not in (*REARRANGING, "ZipMap", "Cast", "Neg", "Normalizer", *_FUNCTIONS):
            raise node.refusal()
        inner = self.of(node.inputs[0])
        count, is_plain = len(inner.shift), inner.function == "identity"
        if node.kind == "ZipMap":
            return inner
        if node.kind == "Cast" and node.target_type in (np.float32, np.float64):
            return replace(inner, was_single=inner.was_single or node.target_type == np.float32)
        if node.kind in REARRANGING:
            chosen = rearranged(self.graph, node, np.arange(count)[None])
            if chosen.ndim > 2 and chosen.size > 1:  # then the first axis and the last are no longer the same
                raise node.refusal("spreads a row's scores over several axes")
            if np.array_equal(chosen.ravel(), range(count)):
                return inner
            return self._by_column(inner, node).mapped(np.eye(count)[:, chosen.ravel()])
        if node.kind == "Neg" and is_plain:
            return inner.mapped(-np.eye(count))
        if node.kind == "Normalizer" and node.get("norm") == "L1":
            return self._normalised(inner, node)
        if node.kind in _FUNCTIONS and is_plain and node.get("axis", 1) in (1, -1):
            return replace(inner, function=_FUNCTIONS[node.kind])
        raise node.refusal()

    def of_decision(self, node: Node) -> Scores:
        """The scores of which a node picks the highest."""
        if node.kind in CLASSIFIERS:
            core = self._core(node)
            if core.cut is None:
                return Scores.of(core)
            return Scores.of(core).mapped(np.eye(len(core.base))[:, -1:] * [0, 1], [0, -core.cut])
        if node.kind == "ArgMax" and node.get("axis", 0) in (1, -1):
            return self.ranked(self.of(node.inputs[0]), node)
        if (
            node.kind in ("Greater", "GreaterOrEqual")
            and (cut := self.graph.constant(node.inputs[1])) is not None
        ):
            return self.above(self.of(node.inputs[0]), cut, node)
        raise node.refusal()

    def ranked(self, scores: Scores, node: Node) -> Scores:
        """Large scores all have a sigmoid of 1, so sigmoids keep the order only of a score and its negative."""
        if scores.function == "exp" or (scores.function == "logistic" and not scores.is_mirrored):
            raise node.refusal("picks among probabilities that may round to the same")
        return scores

    def above(self, scores: Scores, cut: Labels, node: Node) -> Scores:
        """As two scores, of which the second wins if the one that is given lies above a constant."""
        if len(scores.shift) == cut.size == 1:
            if scores.function == "logistic" and cut == 0.5:
                return scores.mapped([[0, 1]])
            if scores.function == "identity":
                return replace(
                    scores.mapped([[0, 1]], [0, -cut.item()]), is_untouched=scores.is_untouched and not cut
                )
        raise node.refusal()

    def _by_column(self, scores: Scores, node: Node) -> Scores:
        """The same tensor, with a function that takes each score alone."""
        if scores.function not in ("softmax", "log_softmax"):
            return scores
        if len(scores.shift) != 2 or scores.function == "log_softmax":
            raise node.refusal("works on a softmax")
        return replace(scores.mapped([[1, -1], [-1, 1]]), function="logistic", is_untouched=False)

    def _normalised(self, scores: Scores, node: Node) -> Scores:
        """Dividing probabilities by their sum only rounds them, if that is 1."""
        if scores.function != "softmax" and not (scores.function == "logistic" and scores.is_mirrored):
            raise node.refusal("divides by a sum of scores")
        return scores

    def _joined(self, node: Node) -> Scores:
        parts = [self._by_column(self.of(name), node) for name in node.inputs]
        if node.get("axis") not in (1, -1) or len({(part.cores, part.function) for part in parts}) > 1:
            raise node.refusal("joins the scores of several models")
        fields: dict[str, Any] = {
            name: np.hstack([getattr(part, name) for part in parts]) for name in ("mix", "shift", "sizes")
        }
        was_single, is_untouched = any(p.was_single for p in parts), all(p.is_untouched for p in parts)
        return replace(parts[0], was_single=was_single, is_untouched=is_untouched, **fields)

    def _arithmetic(self, node: Node) -> Scores:
        constants = [self.graph.constant(name) for name in node.inputs]
        varying = [at for at, constant in enumerate(constants) if constant is None]
        if node.kind == "Div" and self._is_total_of(*node.inputs):
            return self._normalised(self.of(node.inputs[0]), node)
        if len(varying) == len(constants) and node.kind in ("Add", "Sum"):
            return self._added(node)
        line = affine_form(node, varying[0], constants[-1 - varying[0]]) if len(varying) == 1 else None
        if line is None:
            raise node.refusal("combines the scores of several models")
        inner = self.of(node.inputs[varying[0]])
        count = len(inner.shift)
        if any(np.shape(each)[-2:-1] > (1,) or np.size(each) not in (1, count) for each in line):
            raise node.refusal()
        slope, offset = (np.broadcast_to(np.ravel(each), count) for each in line)
        if np.all(slope == 1) and not offset.any():
            return inner
        inner = replace(self._by_column(inner, node), is_untouched=False)
        if inner.function == "identity" and np.isfinite([slope, offset]).all():
            return inner.mapped(np.diag(slope), offset)
        if inner.function == "exp" and np.all(slope > 0) and not offset.any():
            return inner.mapped(np.eye(count), np.log(slope))
        if inner.function == "logistic" and np.all(slope == -1) and np.all(offset == 1):
            return inner.mapped(-np.eye(count))
        raise node.refusal("changes a probability")

    def _is_total_of(self, scores: str, total: str) -> bool:
        node = self.graph.producers.get(total)
        if node is None or node.kind != "ReduceSum" or not node.get("keepdims", 1):
            return False
        axes: Any = self.graph.constant(node.inputs[1]) if len(node.inputs) > 1 else node.get("axes")
        inner = self.graph.producers.get(node.inputs[0])
        summed = inner.inputs[0] if inner is not None and inner.kind == "Abs" else node.inputs[0]
        return summed == scores and np.ravel(axes).tolist() in ([1], [-1])

    def _added(self, node: Node) -> Scores:
        """A converter may split one ensemble into several, to add them in doubles."""
        parts = [self.of(name) for name in node.inputs]
        cores = tuple(core for part in parts for core in part.cores)
        if (
            len(set(cores)) < len(cores)
            or any(core.trees is None or core.node.inputs != cores[0].node.inputs for core in cores)
            or any(part.function != "identity" or len(part.shift) != len(parts[0].shift) for part in parts)
        ):
            raise node.refusal("combines the scores of several models")
        shift, sizes = (
            np.sum([getattr(part, name) for part in parts], axis=0) for name in ("shift", "sizes")
        )
        mix, was_single = np.vstack([part.mix for part in parts]), any(part.was_single for part in parts)
        return Scores(cores, mix, shift, sizes, is_untouched=False, was_single=was_single)

    def _of_core(self, node: Node, name: str) -> Scores:
        core = self._core(node)
        scores, transform = Scores.of(core), node.get("post_transform") or "NONE"
        if name != core.output:
            raise node.refusal("gives labels that are used as numbers")
        if transform != "NONE" and node.kind not in CLASSIFIERS:
            return replace(scores, function=self._tried(core))
        if transform not in _TRANSFORMS:
            raise node.refusal(f"ends in {transform}")
        if len(core.base) > 1 or node.kind not in CLASSIFIERS:
            return replace(scores, function=_TRANSFORMS[transform])
        if core.cut or core.trees is None:
            return replace(scores.mapped([[-1, 1]], [1, 0]), is_untouched=False)
        return replace(
            scores.mapped([[-1, 1]]), function="logistic" if transform == "LOGISTIC" else "identity"
        )

    def _tried(self, core: Core) -> Function:
        """A regressor's last function, by trial. ONNX Runtime skips it for one output, and mixes up their numbers."""
        zeros = np.zeros((1, len(core.cells)), np.float64 if core.takes_doubles else np.float32)
        raw, last = (self.graph.alone(core.node, zeros, is_raw) for is_raw in (True, False))
        trials: dict[Function, Floats] = {"identity": raw, "logistic": expit(raw), "softmax": softmax(raw)}
        found = [function for function, values in trials.items() if np.allclose(values, last, 1e-5, 1e-6)]
        if len(found) != 1 or core.node.get("post_transform") not in (*_TRANSFORMS, 1, 2):
            raise core.node.refusal("ends in a function that is not known")
        return found[0]

    def _core(self, node: Node) -> Core:
        if node not in self._cores:
            cells = self.columns.of(node.inputs[0])
            if cells.ndim != 2:
                raise node.refusal("does not take a row of features")
            doubles = self.graph.holds_doubles(node.inputs[0])
            core = (
                _forest(node, cells[0], doubles)
                if node.kind in trees.ENSEMBLES
                else self._linear(node, cells[0])
            )
            self._cores[node] = replace(core, takes_doubles=doubles)
        return self._cores[node]

    def _network(self, node: Node) -> Core:
        if node not in self._cores:
            part = layers.network(self.columns, node)
            cells, count = self.columns.of(part.start).ravel(), part.tape.width
            in_single = part.tape.epsilon == SINGLE_EPSILON or any(cell.was_single for cell in cells)
            self._cores[node] = Core(
                node, cells, np.eye(count), np.zeros(count), in_single=in_single, network=part
            )
        return self._cores[node]

    def _linear(self, node: Node, cells: Labels) -> Core:
        in_single = any(cell.was_single for cell in cells)
        if node.kind.startswith("Linear"):
            weights = node.get("coefficients").reshape(-1, len(cells)).T
            bias = node.get("intercepts", np.zeros(0))
            count = weights.shape[1]
            bias = bias if len(bias) == count else np.zeros(count)
            return Core(node, cells, weights, bias, cut=0.0 if count == 1 else None)
        weights, *rest = (self.graph.constant(name) for name in node.inputs[1:] if name)
        if weights is None or any(each is None for each in rest) or node.get("transA") or weights.ndim > 2:
            raise node.refusal("multiplies its inputs by one another")
        if weights.dtype not in (np.float32, np.float64):
            raise node.refusal(f"computes in {weights.dtype}")
        matrix = (weights.T if node.get("transB") else weights).reshape(len(cells), -1).astype(np.float64)
        bias = np.broadcast_to(np.array(rest or 0.0).ravel().astype(np.float64), matrix.shape[1]) * node.get(
            "beta", 1.0
        )
        in_single = in_single or weights.dtype == np.float32
        return Core(node, cells, matrix * node.get("alpha", 1.0), bias, in_single=in_single)


def _forest(node: Node, cells: Labels, in_doubles: bool) -> Core:
    """Its thresholds are right for the tensor that it is given, which holds doubles or else is compared as float32."""
    listed, base = trees.listing(node), node.get("base_values", np.zeros(0)).astype(np.float64)
    is_classifier = node.kind in CLASSIFIERS
    width = len(node.starting("classlabels")) if is_classifier else node.get("n_targets")
    flat, always = trees.flat_trees(node, listed, width, not in_doubles)
    values, aggregate = flat.value, node.get("aggregate_function", "SUM")
    if aggregate not in ("SUM", 1, "AVERAGE", 0):
        raise node.refusal("takes the least or the greatest of its trees")
    if is_classifier and width == 2:
        return _binary(Core(node, cells, values, base, flat), listed, bool(always[1]))
    if (is_classifier and not always[len(base) :].all()) or len(base) not in (0, width):
        raise node.refusal("gives some classes no score at times")
    if width == 1 and len(np.unique(listed.leaves)) < len(listed.leaves):
        raise node.refusal("has leaves with several weights, of which only one counts")
    is_sum = aggregate in ("SUM", 1)
    values = values if is_sum else values / len(flat.roots)
    return Core(node, cells, values, base if len(base) else np.zeros(width), flat, is_plain_sum=is_sum)


def _binary(core: Core, listed: trees.Listing, second_has_weights: bool) -> Core:
    """ONNX Runtime decides by one score alone. If no weight is negative, it takes that for a probability.

    Only if all weights are listed under the first class does it make that class's score from the second's.
    """
    node, used = core.node, np.unique(listed.targets).tolist()
    is_share = len(used) == 1 and bool(np.all(listed.weights >= 0))
    if len(core.base) > (used == [0]) or (used != [0] and not second_has_weights):
        raise node.refusal("scores its two classes in a way that ONNX leaves open")
    if is_share and node.get("post_transform", "NONE") != "NONE":
        raise node.refusal("has no negative leaf, so that ONNX Runtime takes its raw score for a probability")
    base = core.base if len(core.base) else np.zeros(used[-1] + 1)
    return replace(core, values=core.values[:, : len(base)], base=base, cut=0.5 * is_share)
