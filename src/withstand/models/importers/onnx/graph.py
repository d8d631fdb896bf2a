"""An ONNX graph's nodes and constants, and sessions that compute any of its tensors."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from withstand.arrays import Labels
from withstand.errors import InputError, first_line
from withstand.extras import optional
from withstand.models.geometry import Opaque

Feeds = dict[str, Labels]
_STANDARD = ("", "ai.onnx", "ai.onnx.ml")


def library(name: str) -> Any:
    """onnx or onnxruntime."""
    return optional(name, "an ONNX model")


def start_session(proto: Any, optimisation: Any = None) -> Any:
    """A session on one thread, so that its sums do not depend on the machine, and that opens no file."""
    if any(tensor.data_location == tensor.EXTERNAL for tensor in _tensors(proto)):
        raise InputError(
            "the ONNX model keeps weights in other files, which are not read: put them into one with "
            "onnx.save(onnx.load(path), new_path)"
        )
    runtime = library("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # it raises what it would log
    if optimisation is not None:
        options.graph_optimization_level = optimisation
    try:
        return runtime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors have no common base
        raise InputError(f"ONNX Runtime cannot run the model: {first_line(error)}") from error


def _tensors(message: Any) -> Iterator[Any]:
    """Those at any depth: in attributes, branches, functions and sparse constants too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(each)


def run(session: Any, names: Sequence[str], feeds: Feeds) -> list[Any]:
    """Some of a session's outputs."""
    try:
        return list(session.run(list(names), feeds))
    except Exception as error:
        if "Unknown Category" in str(error):
            raise InputError(
                "the model's OneHotEncoder refuses a category that it was not fitted on, or a missing one: correct "
                "the data, or export it with handle_unknown='ignore'"
            ) from error
        raise InputError(f"the model failed to predict: {first_line(error)}") from error


class Node:
    """An operator with its attributes. One from a domain of its own has that in its `kind`, and so matches no other."""

    def __init__(self, proto: Any) -> None:
        self.proto, self.inputs, self.outputs = proto, list(proto.input), list(proto.output)
        self.kind = proto.op_type if proto.domain in _STANDARD else f"{proto.domain}.{proto.op_type}"
        self._attributes = {each.name: each for each in proto.attribute}

    def __str__(self) -> str:
        return f"its {self.kind} node {self.proto.name or self.outputs[0]!r}"

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute, with an array for a list or a tensor. Some come in two forms, one of them for doubles."""
        found = self._attributes.get(name) or self._attributes.get(f"{name}_as_tensor")
        if found is None:
            return default
        onnx = library("onnx")
        value = onnx.helper.get_attribute_value(found)
        if found.type == found.TENSOR:
            return onnx.numpy_helper.to_array(value)
        if found.type == found.STRINGS:
            return np.array([each.decode() for each in value], dtype=object)
        if found.type in (found.INTS, found.FLOATS):
            return np.array(value, np.int64 if found.type == found.INTS else np.float64)
        return value.decode() if found.type == found.STRING else value

    def starting(self, prefix: str) -> Any:
        """The list whose name starts so, and ends with the type of its values. None if there is none."""
        lists = (self.get(name) for name in self._attributes if name.startswith(prefix))
        return next((each for each in lists if len(each)), None)

    @property
    def target_type(self) -> np.dtype[Any]:
        """Of a Cast."""
        return np.dtype(library("onnx").helper.tensor_dtype_to_np_dtype(self.get("to")))

    def refusal(self, cause: str = "is not imported") -> Opaque:
        return Opaque(
            f"{self} {cause}: for proofs, audit the model that it was exported from, or export one tree ensemble, "
            "linear model or ReLU network behind steps on single columns"
        )


class Graph:
    """A model's main graph. `optimisation` is the level of the session whose answers are judged."""

    def __init__(self, proto: Any, optimisation: Any = None) -> None:
        self.proto, self.optimisation = proto, optimisation
        self.nodes = [Node(each) for each in proto.graph.node]
        self.producers = {name: node for node in self.nodes for name in node.outputs}
        self._stored = {each.name: each for each in proto.graph.initializer}

    @cached_property
    def texts(self) -> set[str]:
        """The categories that its encoders know as text."""
        lists = (node.get(name, ()) for node in self.nodes for name in ("keys_strings", "cats_strings"))
        return {text for each in lists for text in each}

    def varies(self, name: str) -> bool:
        """Whether a tensor depends on the input."""
        return name in self._varying

    def constant(self, name: str) -> Labels | None:
        """A tensor's value, or None if it depends on the input."""
        if self.varies(name):
            return None
        if name in self._stored and self._stored[name].data_location != self._stored[name].EXTERNAL:
            return np.asarray(library("onnx").numpy_helper.to_array(self._stored[name]))
        return np.asarray(self.runner([name])({})[0])

    def runner(
        self, names: Sequence[str], raw: bool = False, given: Mapping[str, np.dtype[Any]] | None = None
    ) -> Callable[[Feeds], list[Any]]:
        """What computes some tensors and no others. With `raw`, trees and linear models skip their last function.

        The tensors that are `given`, with their types, are fed as if they were inputs.
        """
        helper, given = library("onnx").helper, given or {}
        needed = self._ancestors(names, given)
        more = (
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in given.items()
        )
        session = self._session(names, needed - set(given), raw, *more)
        return lambda feeds: run(session, names, {name: feeds[name] for name in feeds if name in needed})

    def holds_doubles(self, name: str) -> bool:
        """Whether a tensor does, as ONNX Runtime has worked it out."""
        session = self._session([name], self._ancestors([name]))
        return bool(session.get_outputs()[0].type == "tensor(double)")

    def alone(self, node: Node, values: Labels, raw: bool) -> Labels:
        """What a node with one output makes of some values as its first input. Any others are constants."""
        name = node.inputs[0]
        return np.asarray(self.runner(node.outputs, raw, {name: values.dtype})({name: values})[0])

    def _session(self, names: Sequence[str], needed: set[str], raw: bool = False, *more: Any) -> Any:
        part = type(self.proto)(ir_version=self.proto.ir_version, opset_import=self.proto.opset_import)
        graph = part.graph
        graph.name = "part"
        graph.node.extend(node.proto for node in self.nodes if needed.intersection(node.outputs))
        graph.initializer.extend(each for name, each in self._stored.items() if name in needed)
        graph.input.extend([*(each for each in self.proto.graph.input if each.name in needed), *more])
        for name in names:
            graph.output.add(name=name)
        for node in graph.node if raw else ():
            for position in [at for at, each in enumerate(node.attribute) if each.name == "post_transform"]:
                del node.attribute[position]
        return start_session(part, self.optimisation)

    def _ancestors(self, names: Sequence[str], ends: Container[str] = ()) -> set[str]:
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                waiting += self.producers[name].inputs if name in self.producers and name not in ends else []
        return found

    @cached_property
    def _varying(self) -> set[str]:
        """The inputs, and what follows from them, from chance, or from a branch that may read them."""
        readers: dict[str, list[str]] = {}
        waiting = [each.name for each in self.proto.graph.input if each.name not in self._stored]
        for node in self.nodes:
            if node.kind.startswith(("Random", "Bernoulli", "Multinomial", "Dropout", "If", "Loop", "Scan")):
                waiting += node.outputs
            for name in node.inputs:
                readers.setdefault(name, []).extend(node.outputs)
        found: set[str] = set()
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                waiting += readers.get(name, [])
        return found
