"""What `kernels` changes in numba: less work on a first run, and a cache that may be read-only or full.

All of this rests on numba's internals, so it is used only with the releases that it was tried on. With any other,
numba compiles and caches in its own way, and a first run takes longer.
"""

import gc
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import caching, config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.misc.appdirs import AppDirs

from withstand.progress import check_in

IS_TRIED = (0, 63) <= tuple(numba.version_info.short) <= (0, 68)


class _Library(JITCodeLibrary):
    """Optimised once, when all is linked. numba's two earlier rounds serve reference counts, which kernels lack."""

    def add_ir_module(self, ir_module: Any) -> None:
        """The wrapper that unpacks Python's arguments is long, and runs once for each call."""
        for function in ir_module.functions:
            if function.blocks and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(ir_module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(
            opt=2
        )  # level 3 copies a loop for each test in it
        passes.run(self._final_module, builder)


class _PartLibrary(_Library):
    """Code that is only ever linked into a kernel, and optimised there.

    numba would optimise each function with all that it calls, and make machine code of it. A function that is five
    calls deep would be compiled six times.
    """

    def add_ir_module(self, ir_module: Any) -> None:
        """A part that did not ask to be inlined is not, or each of its callers would compile it again."""
        for function in ir_module.functions:
            if function.blocks and "withstand" in function.name and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(ir_module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """The code is put by for linking. Only the variables are loaded, since numba goes on to set one of them."""
        self._finalized = True
        module = self._get_module_for_linking()
        variables = (str(each) for each in module.global_variables if each.linkage == llvm.Linkage.common)
        self._final_module = llvm.parse_assembly("\n".join(variables))
        super()._finalize_final_module()


class KernelCompiler(Compiler):
    """Holds off the garbage collector, which would walk the whole process again and again while numba allocates."""

    library: Any = _Library

    def compile_extra(self, func: Any) -> Any:
        check_in()
        if not self.state.flags.nrt:
            self.state.library = self.library(self.state.targetctx.codegen(), func.__qualname__)
            self.state.library.enable_object_caching()
        collects = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if collects:
                gc.enable()


class PartCompiler(KernelCompiler):
    """For a function that Python never calls in its compiled form."""

    library = _PartLibrary


@cache
def _cache_in(place: str) -> Any:
    """numba's cache in one kind of folder. It would not even read from a folder that it cannot write to."""
    locator = getattr(caching, f"{place}CacheLocator")
    unchecked = type(locator.__name__, (locator,), {"from_function": classmethod(lambda cls, *at: cls(*at))})
    store = type("Store", (caching.CompileResultCacheImpl,), {"_locator_classes": [unchecked]})
    return type("Cache", (caching.FunctionCache,), {"_impl_class": store})


def _stamped(folder: Any, digest: str) -> Any:
    # numba's own stamp misses a change to a callee in another file, which would outlive an upgrade.
    folder._cache_file._source_stamp = digest
    # It checks the version first, and the stamp only after it has unpickled types that may have moved since.
    folder._cache_file._version += digest
    return folder


def keep(dispatcher: Any, digest: str) -> None:
    """Have a kernel cached, for as long as the `digest` of its sources stays the same."""
    if IS_TRIED:
        dispatcher._cache = KernelCache(dispatcher.py_func, digest)
        return
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles
        dispatcher.enable_caching()
        _stamped(dispatcher._cache, digest)


refusals: list[str | None] = []  # for each kernel that no folder would take, the cause


class KernelCache(caching.NullCache):
    """Loads a kernel from the first folder that has it, and saves it in the first that takes it.

    The folder is NUMBA_CACHE_DIR if that is set. Otherwise it is the package's own, and then the user's cache.
    """

    def __init__(self, function: Callable[..., Any], digest: str) -> None:
        self._function, self._digest = function, digest

    @cached_property
    def folders(self) -> list[Any]:
        places = ["UserProvided"] if config.CACHE_DIR else ["InTree", "UserWide"]  # type: ignore[attr-defined]
        return [_stamped(_cache_in(place)(self._function), self._digest) for place in places]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for folder in self.folders:
            with suppress(OSError):
                if (found := folder.load_overload(sig, target_context)) is not None:
                    return found
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        for folder in self.folders:
            try:
                folder.save_overload(sig, cres)
                return
            except OSError as error:
                cause = error.strerror
                with suppress(
                    OSError
                ):  # the index is written first, and may now name an older release's code
                    Path(folder._cache_file._index_path).unlink()
        refusals.append(cause)
        if len(refusals) == 1:
            warnings.warn(
                f"The compiled kernels could not be kept ({cause}), so each run compiles them again. To keep them, "
                "set NUMBA_CACHE_DIR to a writable folder, or run `withstand compile` when the image is built.",
                stacklevel=1,
            )


def cache_folder() -> str:
    """The folder under which kernels are saved."""
    package = Path(__file__).parent
    usual = package if os.access(package, os.W_OK) else AppDirs("numba", False).user_cache_dir
    return str(config.CACHE_DIR or usual)  # type: ignore[attr-defined]
