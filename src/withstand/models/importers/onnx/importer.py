"""ONNX models: what each takes, its geometry if it is a tree ensemble, a linear model or a network, and its files."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.data.inputs import NUMBER, Input, Kind, Signature, merged
from withstand.errors import InputError, failure_named
from withstand.models.cores.blocks import Layers
from withstand.models.geometry import Ensemble, Feature, Geometry, Linear, Link, Opaque, chained
from withstand.models.importers.onnx import trees
from withstand.models.importers.onnx.columns import ENCODERS, Cell, Columns
from withstand.models.importers.onnx.graph import Graph, library, start_session
from withstand.models.importers.onnx.running import OnnxModel, from_bytes
from withstand.models.importers.onnx.scores import CORES, Head, Scores
from withstand.models.importers.registry import Importer
from withstand.models.stock import is_a, require_stock
from withstand.rounding import DOUBLE_EPSILON, SINGLE_EPSILON, leaf_sum_error

# ONNX Runtime takes small probabilities from 1, or from a rational function, so their error does not shrink with them.
_CHANCE_ERROR = 8 * SINGLE_EPSILON
_TIE = 16 * _CHANCE_ERROR  # a gap between two scores that their probabilities are sure to keep
_UNDERFLOW = 1e-37


def inputs(model: OnnxModel) -> Signature:
    """An input holds categories if it is text, or if only encoders and tests for equality read it."""
    if model.signature.inputs is None:
        return model.signature
    ports = [port for port in model.inputs for _ in range(port.width or 0)]
    readings: list[list[Input]] = [[] for _ in ports]
    for column, reading in _readings(model.graph, model) if model.graph else ():
        readings[column].append(reading)

    def settled(port: Any, read: list[Input]) -> Input:
        if port.is_of("b"):
            return Input(Kind.FLAG)
        found = merged(read) if read else NUMBER
        return replace(found, kind=Kind.CATEGORY) if port.is_of("O") else found

    return replace(model.signature, inputs=tuple(map(settled, ports, readings)))


def _readings(graph: Graph, model: OnnxModel) -> list[tuple[int, Input]]:
    columns, found = Columns(model), []
    markers: dict[int, float] = {}
    for node in (each for each in graph.nodes if each.kind in (*ENCODERS, *CORES, "Imputer")):
        with suppress(Opaque, InputError, RecursionError, ValueError):  # what can be followed still tells
            cells = columns.of(node.inputs[0]).ravel()
            own = [cell.feature.column for cell in cells if not cell.is_computed]
            if node.kind in ENCODERS:
                known = node.starting("keys" if node.kind == "LabelEncoder" else "cats")
                found += [
                    (column, Input(Kind.CATEGORY, () if known is None else tuple(known.tolist())))
                    for column in own
                ]
            elif node.kind == "Imputer":
                marker = node.get("replaced_value_float", node.get("replaced_value_int64", 0))
                markers |= {} if np.isnan(marker) else dict.fromkeys(own, marker)
            else:
                coded = trees.split_as_categories(node) if node.kind in trees.ENSEMBLES else ()
                found += [
                    (
                        cell.feature.column,
                        Input(Kind.CATEGORY) if at in coded and not cell.is_computed else NUMBER,
                    )
                    for at, cell in enumerate(cells)
                    if cell.feature.kind != "table"
                ]
    encoded = {column for column, _ in found}
    return found + [
        (at, replace(NUMBER, marker=marker)) for at, marker in markers.items() if at not in encoded
    ]


def describe(model: OnnxModel) -> Geometry:
    """The geometry of what ONNX Runtime computes, or `Opaque`."""
    require_stock([model], "withstand")
    require_stock([model.session], "onnxruntime")
    if (graph := model.graph) is None:
        raise Opaque(
            "its session's model cannot be read again: pass the ONNX model, or its file through ws.load"
        )
    if (provider := model.session.get_providers()[0]) != "CPUExecutionProvider":
        raise Opaque(f"it runs on {provider}, whose rounding is not known: use CPUExecutionProvider")
    head = Head(Columns(model))
    try:
        scores, link = _scores_and_link(model, head)
        return _geometry(model, graph, scores, link)
    except InputError as error:  # a part of it cannot be run alone
        raise Opaque(str(error)) from error


def _scores_and_link(model: OnnxModel, head: Head) -> tuple[Scores, Link | None]:
    """A score for each class, or 0 and a regressor's, and how the model's number follows from them."""
    if model.label is not None:
        node, classes = model.decision
        if node is None:
            raise Opaque("it holds no tree ensemble and no linear model")
        scores = head.of_decision(node)
        if classes is None or len(classes) != len(scores.shift):
            raise node.refusal("does not lead to a label of its own for each score")
        with suppress(Opaque):  # the label does not need the probabilities
            if model.scores is not None and len(classes) == 2:
                return scores, _link(scores, head.of(model.scores.name))
        return scores, None
    assert model.scores is not None
    given, last = head.of(model.scores.name), head.graph.producers[model.scores.name]
    if len(given.shift) > 1:
        scores = head.ranked(given, last)
    else:
        scores = given.mapped([[0, 1]]) if model.classes_ is None else head.above(given, np.array(0.5), last)
    return scores, _link(scores, given, model.classes_ is not None) if len(scores.shift) == 2 else None


def _link(scores: Scores, number: Scores, is_classifier: bool = True) -> Link | None:
    """From the gap between two scores to the last column of `number`, if the one is a multiple of the other."""
    count = len(number.shift)
    if number.function == "log_softmax":
        return None
    if number.cores != scores.cores or count > 2 or (number.function == "softmax" and count == 1):
        return None
    is_softmax = number.function == "softmax"
    gap, inner = (
        scores.mapped([[-1], [1]]),
        number.mapped([[-1], [1]] if is_softmax else np.eye(count)[:, -1:]),
    )
    gaps, values = gap.values[:, 0], inner.values[:, 0]
    largest = np.abs(values).argmax()
    divisor = float(gaps[largest] / values[largest]) if values[largest] else 1.0
    if not (divisor > 0 and np.allclose(values * divisor, gaps, rtol=4 * DOUBLE_EPSILON, atol=0)):
        return None
    function = "logistic" if number.function == "softmax" else number.function
    epsilon = SINGLE_EPSILON if number.was_single else DOUBLE_EPSILON
    is_chance = function == "logistic" or is_classifier
    floor = _CHANCE_ERROR * is_chance + 8 * epsilon * inner.sizes[0] * (function != "exp")
    return Link(function, divisor, float(inner.base[0] * divisor - gap.base[0]), epsilon, floor=float(floor))


def _geometry(model: OnnxModel, graph: Graph, scores: Scores, link: Link | None) -> Geometry:
    first = scores.cores[0]
    epsilon = SINGLE_EPSILON if scores.was_single else DOUBLE_EPSILON
    cancelled, size = scores.cancelled, float(scores.sizes.max())
    core: Ensemble | Linear | Layers
    start = first.node.inputs[0]
    if first.network is not None:
        start, features = first.network.start, [cell.feature for cell in first.cells]
        if cancelled.any():
            raise first.node.refusal("gives scores that cancel after they have been rounded")
        core = first.network.tape.core(scores.values.T, scores.base, epsilon)
        terms, error = len(first.base), 0.0
    elif first.trees is None:
        sizes = np.abs(scores.values).max(axis=1) + cancelled
        core = Linear(
            scores.values.T.copy(), scores.base, epsilon=epsilon, sizes=sizes if cancelled.any() else None
        )
        features = [cell.feature for cell in first.cells]
        steepest = sizes @ [max(feature.slope, 1) for feature in features]
        terms, error = len(features), _UNDERFLOW * (1 + steepest) * scores.was_single
    else:
        core = _ensemble(scores, epsilon)
        features = [_for_trees(cell, first.takes_doubles) for cell in first.cells]
        terms, error = len(core.trees.roots), 0.0
        size += np.maximum.reduceat(cancelled, core.trees.roots).sum()
    if not scores.is_untouched:
        error += leaf_sum_error(terms, 2 * size, 2 * epsilon)
    if scores.function != "identity" and model.classes_ is not None:
        error += _TIE
    decision = model.decision[0]
    core.ties_to_last = decision is not None and (
        decision.kind == "GreaterOrEqual" or bool(decision.get("select_last_index"))
    )
    geometry = Geometry(
        core, _raw_scores(model, graph, scores), link=link, is_regression=model.classes_ is None, error=error
    )
    if (
        len(model.inputs) == 1
        and start == model.inputs[0].name
        and features == [Feature(at) for at in range(len(features))]
    ):
        return geometry
    return replace(geometry, features=features, transform=model.transformer(start))


def _for_trees(cell: Cell, takes_doubles: bool) -> Feature:
    """Their thresholds allow for one cast to their own type. Any other rounding is found by running the graph."""
    is_rounded = cell.is_computed or cell.feature.stage is not None or (cell.was_single and takes_doubles)
    return (cell.increasing() if is_rounded else cell).feature


def _ensemble(scores: Scores, epsilon: float) -> Ensemble:
    """Where each tree adds to one score alone, its leaves hold one value, as the kernels like best."""
    flat = chained([core.trees for core in scores.cores if core.trees is not None])
    values, base = scores.values, scores.base
    if (
        len(flat.roots) == 1 and not scores.cores[0].base.any()
    ):  # then its ties are exact, and show in its leaves
        values, base = values + base * (flat.feature < 0)[:, None], np.zeros(len(base))
    adds_to = np.logical_or.reduceat(values != 0, flat.roots)
    if adds_to.sum(axis=1).max() <= 1:
        values = values.sum(axis=1, keepdims=True)
        flat = flat._replace(first_class=adds_to.argmax(axis=1).astype(np.int32))
    return Ensemble(flat._replace(value=np.ascontiguousarray(values)), base, epsilon=epsilon)


def _raw_scores(model: OnnxModel, graph: Graph, scores: Scores) -> Any:
    """ONNX Runtime's own, to check the import against. A session's file may have changed since it started."""

    def raw_scores(X: Any) -> Floats:
        if not model.is_own_session and model.scores is not None:
            twin = OnnxModel(start_session(graph.proto, graph.optimisation), graph.proto)
            own, read = (each.output(model.scores, X) for each in (model, twin))
            if not np.allclose(own, read, rtol=1e-5, atol=1e-6 * np.abs(own).max(), equal_nan=True):
                raise Opaque("its file has changed since its session was started: start a new one")
        outputs = model.through(graph.runner([core.output for core in scores.cores], raw=True), X)
        raw = [output[:, -len(core.base) :] for output, core in zip(outputs, scores.cores, strict=True)]
        return np.asarray(np.hstack(raw).astype(np.float64) @ scores.mix + scores.shift)

    return raw_scores


def load(path: Path, start: bytes) -> OnnxModel | None:
    """The format has no mark, but starts with its version and then a field that only a model has there."""
    if path.suffix.lower() != ".onnx" and not re.match(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]", start):
        return None
    for name in ("onnx", "onnxruntime"):
        library(name)
    with failure_named(path, "an ONNX model"):
        return from_bytes(path.read_bytes())


def _adapted(model: Any) -> OnnxModel:
    if is_a(model, "onnx", "ModelProto"):
        return from_bytes(model.SerializeToString())
    return model if isinstance(model, OnnxModel) else OnnxModel(model)


IMPORTER = Importer(
    lambda model: (
        isinstance(model, OnnxModel)
        or is_a(model, "onnx", "ModelProto")
        or is_a(model, "onnxruntime", "InferenceSession")
    ),
    describe,
    inputs,
    load,
    _adapted,
)
