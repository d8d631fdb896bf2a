"""Libraries that are not installed with withstand."""

from importlib import import_module
from typing import Any

from withstand.errors import InputError


def optional(module: str, purpose: str, package: str) -> Any:
    """Import `module`, or say which `package` to install for this `purpose`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module.partition('.')[0]}: pip install '{package}'") from error
