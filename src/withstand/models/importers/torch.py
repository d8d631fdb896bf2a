"""PyTorch's modules. Whoever has one has imported PyTorch."""

import sys
from importlib import import_module
from typing import Any

from withstand.data.inputs import Signature
from withstand.models.black_box import View
from withstand.models.importers.registry import Importer


def describe(module: Any) -> View:
    network = import_module("withstand.models.network")
    return lambda measure, rows, asked: network.import_network(
        module, measure.schema, in_logits=asked.number
    ).asking(asked)


def _is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


IMPORTER = Importer(_is_module, describe, lambda module: Signature())
