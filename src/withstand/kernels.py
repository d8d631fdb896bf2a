"""How numeric kernels are compiled.

Kernels are serial and release the GIL; threads come from joblib. numba's own `parallel=True` kills forked
children or aborts under other threads, depending on its backend.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, overload, register_jitable

from withstand.compiling import IS_TRIED, KernelCompiler, PartCompiler, keep
from withstand.progress import check_in

Function = TypeVar("Function", bound=Callable[..., Any])

# A whole number of any width. Kernels cast indices to unsigned types, which spares numba's test for negative ones.
Index = Any

_PART: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_PART |= {"pipeline_class": PartCompiler} if IS_TRIED else {}
INLINED = _PART | {"forceinline": True}
_PART |= {"forceinline": False}  # or it would be inherited, by all that an inlined function calls


@cache
def _source(module: str) -> tuple[bytes, set[str]]:
    """A module's source, and the names that it imports from this package, some of which are modules too."""
    path = Path(__file__).parent.parent.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    found = re.findall(r"^from (withstand[\w.]*) import (\([^)]*|.*)", source.decode(), re.MULTILINE)
    inner = {f"{parent}.{name}" for parent, names in found for name in re.findall(r"\b[a-z]\w*", names)}
    return source, inner | {parent for parent, _ in found}


@cache
def _digest_of_kernels(module: str) -> str:
    """Of the files with kernels that a module's own can call: those that it imports, however indirectly."""
    reached, waiting = set(), {module}
    while waiting:
        reached |= waiting
        waiting = {name for each in waiting for name in _source(each)[1]} - reached
    sources = (_source(name)[0] for name in sorted(reached))
    with_kernels = [source for source in sources if b"withstand.kernels" in source]
    return hashlib.sha256(b"".join([_source(__name__)[0], *with_kernels])).hexdigest()


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"pipeline_class": KernelCompiler} if IS_TRIED else {}
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT is set
        return _interpreted(function)
    # The digest is taken now. After an upgrade, a process that still runs the old code must not pass it off as new.
    keep(dispatcher, _digest_of_kernels(function.__module__))
    return cast(Function, dispatcher)


def _interpreted(function: Function) -> Function:
    """Hashes and lanes wrap around on purpose."""
    return np.errstate(all="ignore")(function)


def kernel(function: Function) -> Function:
    """Compile a function that allocates no array.

    Reference counting is off, since it would cost two atomic operations for each array of a named tuple on
    every call. So the caller passes in the arrays to fill, and none is returned.
    """
    return _compiled(function, _nrt=False, no_cfunc_wrapper=True, forceinline=False)


def subroutine(function: Function) -> Function:
    """A part of a `kernel`. It compiles faster, since Python cannot call the compiled form."""
    return register_jitable(**_PART)(function)


def inlined(function: Function) -> Function:
    """A small `subroutine`, compiled into its callers."""
    return register_jitable(**INLINED)(function)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes or returns arrays."""
    return _compiled(function)


@intrinsic
def _call_check_in(typing_context: Any, finished: Any) -> Any:
    """Take the GIL and call Python's `check_in`. What it raises, as after Ctrl-C, ends the kernel."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        function = python.unserialize(python.serialize_object(check_in))
        with builder.if_then(cgutils.is_not_null(builder, function)):
            rows = python.long_from_longlong(arguments[0])
            python.decref(python.call_function_objargs(function, [rows]))
            python.decref(rows)
            python.decref(function)
        raised = cgutils.is_not_null(builder, python.err_occurred())
        python.gil_release(lock)
        with builder.if_then(raised, likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.int64), emit


@overload(check_in, jit_options=_PART, strict=False)
def _check_in_from_a_kernel(finished: Any) -> Any:
    return lambda finished: _call_check_in(finished)  # type: ignore[call-arg]
