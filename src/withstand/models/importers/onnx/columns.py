"""Following an ONNX graph's preprocessing: which column each value of a tensor comes from, and how.

A tensor stands as an array of `Cell`s for one row, so that NumPy can gather, join and reshape it as the graph does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.models.geometry import Feature, Opaque, Stage
from withstand.models.graph import curves
from withstand.models.importers.onnx.graph import Graph, Node
from withstand.models.importers.onnx.running import OnnxModel, Port

ENCODERS = ("OneHotEncoder", "LabelEncoder", "CategoryMapper")
REARRANGING = (
    "ArrayFeatureExtractor",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Squeeze",
    "Unsqueeze",
)
_INCREASING = ("Ceil", "Floor", "Max", "Min", "Relu", "Round")
_VALUE_BY_VALUE = (
    "Abs Add And CategoryMapper Div Equal Exp Greater GreaterOrEqual IsInf IsNaN LabelEncoder Less LessOrEqual Log Mod "
    "Mul Neg Not Or Pow Reciprocal Sigmoid Sign Sqrt Sub Sum Tanh Where"
)


@dataclass(frozen=True)
class Cell:
    """One value of a row."""

    feature: Feature
    dtype: np.dtype[Any]  # of no use once the feature is a table
    was_single: bool = False  # whether it has been rounded to float32, or to less
    is_computed: bool = False  # else it is the column's own value, in some type

    def scaled(self, slope: float, offset: float, node: Node) -> "Cell":
        """Multiplied by a constant, and then shifted. Arithmetic on integers may wrap around."""
        own = self.feature
        if not (0 < slope < math.inf and math.isfinite(offset) and self.dtype.kind == "f"):
            return self.tabled(node)
        size = own.offset_size * slope + abs(offset)
        feature = own._replace(slope=own.slope * slope, offset=own.offset * slope + offset, offset_size=size)
        return replace(self, feature=feature, is_computed=True)

    def increasing(self) -> "Cell":
        """After a function that never falls. That is all that trees need to know, so there is no formula for it."""
        own = self.feature
        if own.kind == "table":
            return self
        return replace(self, feature=own._replace(kind="increasing", stage=None, output=0, edges=()))

    def tabled(self, node: Node) -> "Cell":
        """Any function of its column."""
        if self.feature.kind == "table":
            return self
        cause = "" if node.kind in ENCODERS else f"{node} has no formula that is imported"
        return replace(self, feature=Feature(self.feature.column, "table", cause=cause))

    def cast(self, dtype: np.dtype[Any], node: Node) -> "Cell":
        if dtype == self.dtype:
            return self
        if dtype.kind != "f" or dtype.itemsize < 4:
            return replace(self.tabled(node), dtype=dtype)
        return replace(self, dtype=dtype, was_single=self.was_single or dtype.itemsize < 8)


class Columns:
    """The cells of a graph's tensors."""

    def __init__(self, model: OnnxModel) -> None:
        assert model.graph is not None
        self.model, self.graph = model, model.graph
        self._known: dict[str, Labels] = {}
        first, rounded = 0, _rounding(model)
        for port in model.inputs:
            if port.row_shape is None or port.width is None:
                raise Opaque(f"its input {port.name!r} has no fixed width: export it with one")
            columns = range(first, first := first + port.width)
            cells = [_entering(column, port, rounded.get(column)) for column in columns]
            self._known[port.name] = np.array(cells, dtype=object).reshape(1, *port.row_shape)

    def of(self, name: str) -> Labels:
        """An array of cells, or `Opaque`. Its first axis is that of the rows, and has length 1."""
        if name not in self._known:
            if name not in self.graph.producers or self.graph.constant(name) is not None:
                raise Opaque(
                    f"its constant {name!r} stands among its features: audit the model that it came from"
                )
            node = self.graph.producers[name]
            cells = self._follow(node)
            if cells.shape[:1] != (1,):
                raise node.refusal("mixes rows")
            self._known[name] = cells
        return self._known[name]

    def _follow(self, node: Node) -> Labels:
        if node.kind == "Concat":
            parts = [self.of(name) for name in node.inputs]
            return np.concatenate(parts, _axis(node, node.get("axis"), parts[0]))
        if node.kind in REARRANGING:
            return rearranged(self.graph, node, self.of(node.inputs[0]))
        if node.kind == "Cast":
            return _each(lambda cell: cell.cast(node.target_type, node), self.of(node.inputs[0]))
        if node.kind == "OneHotEncoder":
            cells = _each(lambda cell: cell.tabled(node), self.of(node.inputs[0]))
            return np.repeat(cells[..., None], len(node.starting("cats")), axis=-1)
        if node.kind == "Scaler":
            single = np.dtype(np.float32)

            def scaled(cell: Cell, offset: float, scale: float) -> Cell:
                return cell.cast(single, node).scaled(scale, -offset * scale, node)

            return _each(scaled, self.of(node.inputs[0]), node.get("offset"), node.get("scale"))
        if node.kind == "Imputer":
            replaces_nan = node.get("imputed_value_floats") is not None and math.isnan(
                node.get("replaced_value_float", 0.0)
            )
            return _each(lambda cell: cell if replaces_nan else cell.tabled(node), self.of(node.inputs[0]))
        if node.kind in ("Clip", "Binarizer"):
            return self._staged(node)
        if node.kind in (*_INCREASING, *_VALUE_BY_VALUE.split()):
            return self._value_by_value(node)
        if node.kind in ("MatMul", "Gemm", "Conv", "Normalizer"):
            raise node.refusal("mixes columns ahead of its last step")
        raise node.refusal()

    def _staged(self, node: Node) -> Labels:
        """A Clip or a Binarizer, with the formula that a linear model needs."""
        cells = self.of(node.inputs[0])
        stage = Stage(None, [cell.feature for cell in cells.flat], self.model.transformer(node.inputs[0]))
        made = Feature(0, "stepped", stage=stage, edges=(node.get("threshold", 0.0),))
        if node.kind == "Clip":
            low, high = (
                _setting(self.graph, node, 1, "min", -np.inf),
                _setting(self.graph, node, 2, "max", np.inf),
            )
            stage.operation = curves.Clip(np.float64(low).item(), np.float64(high).item())
            made = Feature(0, "increasing", stage=stage)

        def follow(cell: Cell, place: int) -> Cell:
            if cell.feature.kind in ("table", "stepped"):
                return replace(cell, is_computed=True)
            return replace(
                cell, feature=made._replace(column=cell.feature.column, output=place), is_computed=True
            )

        return _each(follow, cells, np.arange(cells.size).reshape(cells.shape))

    def _value_by_value(self, node: Node) -> Labels:
        constants = [self.graph.constant(name) for name in node.inputs if name]
        given = zip(filter(None, node.inputs), constants, strict=True)
        operands = [self.of(name) if constant is None else constant for name, constant in given]
        varying = [at for at, constant in enumerate(constants) if constant is None]
        if len({operands[at].ndim for at in varying}) > 1 or any(
            each.ndim > operands[varying[0]].ndim for each in operands
        ):
            raise node.refusal("mixes rows")
        test = self.graph.producers.get(node.inputs[0])
        imputes = node.kind == "Where" and varying == [0, 2] and test and test.kind == "IsNaN"
        imputes = imputes and test is not None and test.inputs[0] == node.inputs[2]

        def follow(*values: Any) -> Cell:
            cell = values[varying[-1]]
            if len({values[at].feature.column for at in varying}) > 1:
                raise node.refusal("mixes columns")
            if imputes:
                return cell
            if len(varying) == 1 and node.kind in _INCREASING:
                return replace(cell.increasing(), is_computed=True)
            if len(varying) == 1 and (line := affine_form(node, varying[0], values[-1 - varying[0]])):
                return cell.scaled(float(line[0]), float(line[1]), node)
            return replace(cell.tabled(node), is_computed=cell.is_computed or cell.dtype.kind != "O")

        return _each(follow, *operands)


def affine_form(node: Node, position: int, constant: Any) -> tuple[Any, Any] | None:
    """The slope and the offset of an arithmetic node in its input at `position`, if its other one is constant."""
    if node.kind in ("Add", "Sub", "Mul") or (node.kind == "Div" and position == 0):
        constant = np.asarray(constant, np.float64)
        with np.errstate(divide="ignore"):
            return {
                "Add": (1.0, constant),
                "Sub": (-1.0, constant) if position else (1.0, -constant),
                "Mul": (constant, 0.0),
                "Div": (1 / constant, 0.0),
            }[node.kind]
    return None


def rearranged(graph: Graph, node: Node, row: Labels) -> Labels:
    """What a node that only moves values makes of one row."""
    setting = partial(_setting, graph, node)
    if node.kind == "ArrayFeatureExtractor" and row.ndim > 1:
        return row[..., setting(1, "").ravel()]
    if node.kind == "Gather":
        return np.take(row, setting(1, ""), _axis(node, node.get("axis", 0), row))
    if node.kind == "Slice":
        starts, ends = setting(1, "starts"), setting(2, "ends")
        axes, steps = setting(3, "axes", range(len(starts))), setting(4, "steps", [1] * len(starts))
        for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
            row = np.take(row, range(row.shape[axis])[start:end:step], _axis(node, axis, row))
        return row
    if node.kind == "Flatten" and _axis(node, node.get("axis", 1), row) == 1:
        return row.reshape(1, -1)
    if node.kind == "Reshape":
        first, *rest = setting(1, "shape").tolist()
        if first in (-1, 0, 1) and (math.prod(rest) == row.size or (first == 0 and rest == [-1])):
            return row.reshape(1, *rest)
    if node.kind in ("Squeeze", "Unsqueeze") and (axes := setting(1, "axes")) is not None:
        change = np.squeeze if node.kind == "Squeeze" else np.expand_dims
        if 0 not in axes % (row.ndim + (node.kind == "Unsqueeze") * len(axes)):
            return np.asarray(change(row, tuple(axes.tolist())))
    if node.kind == "Identity":
        return row
    raise node.refusal("mixes rows")


def _setting(graph: Graph, node: Node, position: int, name: str, default: Any = None) -> Any:
    """Older operators have as attributes what newer ones have as inputs."""
    if position >= len(node.inputs) or not node.inputs[position]:
        return node.get(name, default)
    if (value := graph.constant(node.inputs[position])) is None:
        raise node.refusal("has settings that depend on the input")
    return value


def _axis(node: Node, axis: int, row: Labels) -> int:
    if axis % row.ndim == 0:
        raise node.refusal("mixes rows")
    return int(axis % row.ndim)


class _Nearest(curves.Curve):
    """The nearest whole number."""

    def at(self, values: Floats, side: int, epsilon: float) -> Floats:
        return np.where(
            np.abs(values) < 2.0**31 - 1, np.rint(values), side * np.inf
        )  # an input's type may clip it


def _rounding(model: OnnxModel) -> dict[int, Feature]:
    """By column, what the inputs of integers are given: the nearest to a number."""
    in_doubles = [
        port._replace(dtype=np.dtype(np.float64)) if port.is_of("iu") else port for port in model.inputs
    ]
    are_whole = np.repeat(
        [port.is_of("iu") for port in model.inputs], [port.width or 0 for port in model.inputs]
    )

    def unrounded(X: Any) -> Floats:
        feeds = model.feeds(X, in_doubles)
        return np.hstack(
            [feeds[port.name].reshape(-1, port.width or 0) for port in model.inputs if port.is_of("iu")]
        )

    columns = np.flatnonzero(are_whole).tolist()
    stage = Stage(_Nearest(), [Feature(column) for column in columns], unrounded)
    return {at: Feature(at, "increasing", stage=stage, output=place) for place, at in enumerate(columns)}


def _entering(column: int, port: Port, rounded: Feature | None) -> Cell:
    assert port.dtype is not None
    feature = rounded or Feature(column, "affine" if port.is_of("f") else "table")
    cell = Cell(feature, port.dtype, port.dtype.itemsize < 8)
    is_clipped = port.dtype.itemsize < 4 or port.is_of("u")
    return cell.increasing() if is_clipped else cell


def _each(change: Callable[..., Cell], *operands: Any) -> Labels:
    return np.asarray(np.frompyfunc(change, len(operands), 1)(*operands))
