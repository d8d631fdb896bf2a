"""PyTorch's modules. Whoever has one has imported PyTorch, and only then are the other files here loaded."""

import sys
from functools import partial
from importlib import import_module
from typing import Any

from withstand.data.inputs import Signature
from withstand.models.black_box import View
from withstand.models.importers.registry import Importer


def describe(module: Any) -> View:
    return partial(import_module("withstand.models.importers.torch.view").view, module)


def _is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


IMPORTER = Importer(_is_module, describe, lambda module: Signature())
