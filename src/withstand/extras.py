"""Libraries that are not installed with withstand, and what a user is told when one is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from withstand.errors import InputError, first_line

# Each extra of pyproject.toml, with the modules that it brings. pip knows each by the same name. The advice names
# these and not withstand, which is in no package index, so that it works however withstand was installed.
EXTRAS = {
    "catboost": ["catboost"],
    "dask": ["dask", "distributed"],
    "excel": ["openpyxl"],
    "lightgbm": ["lightgbm"],
    "onnx": ["onnx", "onnxruntime"],
    "parquet": ["pyarrow"],
    "torch": ["matplotlib", "torch"],
    "xgboost": ["xgboost"],
}


class MissingExtra(InputError, ModuleNotFoundError):
    """A command refuses it as bad input, and a program can catch it as a failed import."""


@contextmanager
def extras_named(purpose: str) -> Iterator[None]:
    """If the block fails to import one of an extra's modules, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        for extra, libraries in EXTRAS.items():
            if library in libraries:
                missing = MissingExtra(
                    f"{purpose} needs {library}, from the extra withstand[{extra}]: pip install {' '.join(libraries)}"
                )
                missing.name = library
                raise missing from error
        raise


def optional(module: str, purpose: str) -> Any:
    """Import one of an extra's modules for this `purpose`."""
    try:
        with extras_named(purpose):
            return import_module(module)
    except MissingExtra:
        raise
    except ImportError as error:
        raise InputError(f"{purpose} needs {module}, which fails to load: {first_line(error)}") from error
