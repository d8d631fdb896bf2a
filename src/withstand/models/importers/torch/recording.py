"""Running a module, and noting on a tape each operator that its input goes through.

Nothing is read from the module's classes, so hooks, subclasses and functional calls count just as they run. What it
does on one batch it does on all, provided that no value of the input reaches Python, where it could steer a branch.
So one mode sees the operators, and another the calls that would hand values out without one, such as `tolist`.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from withstand.arrays import Floats
from withstand.errors import InputError, first_line
from withstand.models.geometry import Opaque
from withstand.models.importers.tape import UNKNOWN, Tape
from withstand.models.importers.torch.operators import (
    ENDINGS,
    MOVES,
    RULES,
    SHAPE_ONLY,
    VIEWS,
    Call,
    NotALayer,
    words,
)

# Calls that give something else than a tensor, and tell nothing of its values.
_DESCRIBING = words(
    "__hash__ __len__ _version device dim dtype element_size get_device grad_fn is_complex is_contiguous "
    "is_cpu is_cuda is_floating_point is_inference is_leaf is_meta is_nested is_quantized is_sparse layout "
    "ndim ndimension nelement numel requires_grad shape size storage_offset stride type"
)
_MATCHING = words("expand_as reshape_as to type_as view_as")  # a constant to a tensor's form
_HARMLESS = words("assert_tensor_metadata sym_numel sym_size sym_stride")  # operators in exported programs
_BLIND = _DESCRIBING | _MATCHING | _HARMLESS | SHAPE_ONLY
_READING = words("apply_ map_ map2_ tensor new_tensor")  # these read memory with no operator


class Ending(NamedTuple):
    """What turns a network's scores into its outputs: one of `ENDINGS`, or "" for nothing."""

    function: str
    scores: Floats  # their tags
    values: Tensor
    outputs: Floats  # the tags of the outputs


class _Memory(NamedTuple):
    tensor: Tensor  # which keeps its address from being used again
    tags: Tensor


class Recording:
    """One run of a module. The first thing that cannot be imported is kept, since the module may catch an error."""

    def __init__(self, module: nn.Module, tape: Tape) -> None:
        self._module, self._tape = module, tape
        self._memories: dict[int, _Memory] = {}
        self._endings: list[Ending] = []
        self._function = self._refusal = ""

    def run(self, forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Ending:
        """Raises `Opaque` unless the outputs, a matrix, come from the inputs by layers alone."""
        for part in self._module.modules():
            if isinstance(part, torch.jit.ScriptModule) and "tolist" in str(
                getattr(part, "inlined_graph", "")
            ):
                raise Opaque("its TorchScript reads values with tolist, so its layers may depend on them")
        self._write(inputs, self._tape.input)
        try:
            with _uncompiled(), _Functions(self), _Operators(self):
                outputs = forward(inputs)
        except InputError:
            if not self._refusal:  # which says more, if the module has looked at a trial row and refused it
                raise
        if self._refusal:
            raise Opaque(self._refusal)
        if (tags := self._tags(outputs)) is None:
            raise Opaque("its outputs do not come from its input through PyTorch's operators")
        units = self._tape.units(tags).tolist()
        for ending in self._endings:
            if self._tape.units(ending.outputs).tolist() == units:
                return ending
        return Ending("", tags, outputs, tags)

    def function(self, function: Any, args: Any, kwargs: Any) -> Any:
        """A call of PyTorch from Python."""
        name = getattr(function, "__name__", "")
        name = getattr(function.__self__, "__name__", "") if name == "__get__" else name
        if self._refusal or not self._varies((args, kwargs)):
            return function(*args, **kwargs)
        self._function = name.partition(".")[0].strip("_")
        result = function(*args, **kwargs)
        parts = [each for each in tree_leaves(result) if each is not None]
        is_followed = all(isinstance(each, Tensor) for each in parts) and (not parts or self._varies(parts))
        if name in _READING or (not is_followed and not {name, self._function} & _BLIND):
            self._refuse(
                f"it reads values of its input with {self._function}, so its layers may depend on them"
            )
        self._function = ""
        return result

    def operator(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """A call of one of the operators that those come down to."""
        with torch._C.DisableTorchFunction():
            name, given = _name(operator), (args, kwargs)
            if operator._schema.is_mutable and not self._refusal and self._varies(given):
                given = tree_map_only(Tensor, self._as_it_is, given)
            result = operator(*args, **kwargs)
            try:
                if not self._refusal:
                    self._follow(name, operator, *given, result)
            except NotALayer:
                self._refuse(f"it calls {self._function or name}, which is not imported")
            except Opaque as error:
                self._refuse(str(error))
            except Exception as error:
                self._refuse(f"importing its {name} failed ({first_line(error)})")
        return result

    def _as_it_is(self, tensor: Tensor) -> Tensor:
        """A constant is copied, since the operator may write over it, as in `total += branch(x)`."""
        return tensor if self._varies(tensor) else tensor.clone()

    def _follow(self, name: str, operator: Any, args: Any, kwargs: Any, result: Any) -> None:
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        for each in tensors:
            if type(each) not in (Tensor, nn.Parameter) or each.layout != torch.strided or each.is_quantized:
                raise Opaque("it has a tensor of a special kind, whose arithmetic is not known")
        if torch.Tag.nondeterministic_seeded in operator.tags:
            raise Opaque("it draws random numbers")
        if not self._varies(tensors) or name in SHAPE_ONLY or name in _HARMLESS:
            return
        if name == "local_scalar_dense":
            raise Opaque("it reads a value of its input in Python, so its layers may depend on that")
        if name in VIEWS:
            if any(each.dtype != args[0].dtype for each in tree_leaves(result)):
                raise NotALayer
            return
        if name not in (*MOVES, *ENDINGS, *RULES):
            raise NotALayer
        result = tree_leaves(result)[0]
        names = [each.name for each in operator._schema.arguments]
        arguments = {each.name: each.default_value for each in operator._schema.arguments}
        call = Call(self._tape, arguments | dict(zip(names, args, strict=False)) | kwargs, self._tags, result)
        self._require_apart(operator, call)
        if name in MOVES:
            self._write(result, self._moved(call, operator, args, kwargs))
        else:
            self._write(result, self._ending(call, name) if name in ENDINGS else RULES[name](call))

    def _require_apart(self, operator: Any, call: Call) -> None:
        """If an operator writes over values that it has yet to read, its result depends on the order of its loops."""
        result = call.result
        is_pointwise = "out" not in call.arguments or torch.Tag.pointwise in operator.tags
        for each in tree_leaves([value for name, value in call.arguments.items() if name != "out"]):
            if _address(each) != _address(result) or (is_pointwise and each.is_set_to(result)):
                continue
            if np.shares_memory(self._tags(each), self._tags(result)):
                raise Opaque(
                    "it writes in place over values that the same operator reads, so clone those first"
                )

    def _moved(self, call: Call, operator: Any, args: Any, kwargs: Any) -> Floats:
        def tags(each: Any) -> Any:
            if not isinstance(each, Tensor):
                return each
            if (found := self._tags(each)) is not None:
                return torch.from_numpy(found)
            return torch.full(each.shape, UNKNOWN, dtype=torch.float64, device="cpu")

        if call.constant("value") or kwargs or self._varies(args[1:]):
            raise NotALayer
        rest = tree_map(lambda each: each.cpu() if isinstance(each, Tensor) else each, args[1:])
        return operator(tree_map(tags, args[0]), *rest).numpy()

    def _ending(self, call: Call, name: str) -> Floats:
        scores = call.tags().copy()
        width = len(self._tape.units(scores))
        if name != "sigmoid" and not (width > 1 and scores.shape[call.constant("dim")] == width):
            raise Opaque(f"its {name} is not over all the scores of each row")
        if name != "sigmoid":
            self._tape.units(scores.swapaxes(call.constant("dim"), -1))
        elif width > 1:
            raise Opaque("it has a sigmoid of several values, which may round to the same")
        given, outputs = call.arguments["self"], self._tape.opaque(scores)
        if given is call.result:
            raise Opaque(f"its {name} is taken in place")
        self._endings.append(Ending(name, scores, given.clone(), outputs))
        return outputs

    def _varies(self, things: Any) -> bool:
        return any(_address(each) in self._memories for each in tree_leaves(things))

    def _tags(self, tensor: Any) -> Floats | None:
        """A view of the tags of a tensor's memory, just as the tensor is a view of that."""
        if (memory := self._memories.get(_address(tensor))) is None:
            return None
        return memory.tags.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).numpy()

    def _write(self, tensor: Tensor, tags: Floats) -> None:
        self._tape.computes_in(str(tensor.dtype).removeprefix("torch."))
        if _address(tensor) not in self._memories:
            if not tensor.untyped_storage().resizable():
                raise Opaque("it writes to memory that it shares with NumPy, where its values may be read")
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            blank = torch.full((size,), UNKNOWN, dtype=torch.float64, device="cpu")
            self._memories[_address(tensor)] = _Memory(tensor.detach(), blank)
        own = self._tags(tensor)
        assert own is not None
        own[...] = tags.reshape(own.shape) if tags.size == own.size else tags

    def _refuse(self, cause: str) -> None:
        self._refusal = self._refusal or f"{cause}{_where(self._module)}"


class _Functions(TorchFunctionMode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._recording.function(function, args, kwargs or {})


class _Operators(TorchDispatchMode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise PyTorch imports its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _name(operator) not in VIEWS:
            with self:  # in inference mode, such operators as `linear` arrive whole
                result = (
                    operator.decompose(*args, **(kwargs or {})) if _is_composite(operator) else NotImplemented
                )
            if result is not NotImplemented:
                return result
        return self._recording.operator(operator, args, kwargs or {})


def _is_composite(operator: Any) -> bool:
    return bool(operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))


def _name(operator: Any) -> str:
    """With no mark of working in place. An operator from another library keeps that library's name."""
    return str(operator._schema.name).removeprefix("aten::").strip("_")


def _address(tensor: Any) -> int:
    """What all the views of one memory share, or 0."""
    if not isinstance(tensor, Tensor):
        return 0
    with torch._C.DisableTorchFunction():
        return int(tensor.untyped_storage()._cdata) if torch._C._has_storage(tensor) else 0


@contextmanager
def _uncompiled() -> Iterator[None]:
    """Compiled code computes the same in another order, but would hide its operators."""
    with ExitStack() as stack:
        stack.enter_context(torch.jit.optimized_execution(False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def _where(module: nn.Module) -> str:
    """The innermost layer that is running."""
    names, frame = {id(part): name for name, part in module.named_modules()}, inspect.currentframe()
    while frame is not None:
        if name := names.get(id(part := frame.f_locals.get("self"))):
            return f" (in its {type(part).__name__} layer {name!r})"
        frame = frame.f_back
    return ""
