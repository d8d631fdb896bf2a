"""Named tuples that kernels take by reference.

numba passes a tuple by value, with seven machine words or more for each array in it. The forest's functions would
have hundreds of arguments each, and most of a first run would go into compiling those calls.
"""

import re
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Record = TypeVar("Record", bound=type[tuple[Any, ...]])


def by_reference(cls: Record) -> Record:
    """Mark a `NamedTuple` that Python makes, and of which kernels only read fields. So go the tuples in it."""
    typeof_impl.register(cls)(lambda value, _: _Reference(_by_value(value)))
    return cls


def _by_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_by_value(field) for field in value], type(value))
    return numba.typeof(value)


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target}")


@register_model(_Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, manager[reference.target].get_value_type().as_pointer())


@unbox(_Reference)
def _unbox(reference: _Reference, value: Any, call: Any) -> Any:
    """The tuple lies on the stack of the wrapper that Python calls, which numba never merges with the kernel."""
    native = call.unbox(reference.target, value)

    def release() -> None:
        if call.context.enable_nrt:
            call.context.nrt.decref(call.builder, reference.target, native.value)

    return NativeValue(cgutils.alloca_once_value(call.builder, native.value), native.is_error, release)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:  # type: ignore[override]
        if name not in reference.target.fields:
            return None
        field = reference.target[reference.target.fields.index(name)]
        return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    field, place = reference.target[position], cgutils.gep_inbounds(builder, pointer, 0, position)
    if isinstance(field, types.BaseNamedTuple):
        return place
    value = builder.call(_loader(builder.module, context.get_value_type(field)), [place])
    if context.enable_nrt:
        context.nrt.incref(builder, field, value)
    return value


def _loader(module: Any, kind: Any) -> Any:
    """One function for each kind of field. Writing its instructions at every use would take Python seconds."""
    name = "load_" + re.sub(r"\W", "_", str(kind))
    function = cgutils.get_or_insert_function(module, ir.FunctionType(kind, [kind.as_pointer()]), name)
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(_load(builder, function.args[0], kind))
    return function


def _load(builder: Any, place: Any, kind: Any) -> Any:
    """Each word is marked as unchanging, so that a loop which writes to an array need not read its address again."""
    if not hasattr(kind, "elements"):
        word = builder.load(place)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    value = kind(None)
    for position, inner in enumerate(kind.elements):
        part = _load(builder, cgutils.gep_inbounds(builder, place, 0, position), inner)
        value = builder.insert_value(value, part, position)
    return value
