"""withstand's own models. Each has `_describe()`, and `_signature()` if it knows more than its columns' names."""

from typing import Any

from withstand.data.inputs import Signature
from withstand.models.black_box import View
from withstand.models.geometry import Geometry
from withstand.models.importers.registry import Importer, plain_signature
from withstand.models.stock import require_stock


def describe(model: Any) -> Geometry | View:
    require_stock([model], "withstand")
    return model._describe()


def inputs(model: Any) -> Signature:
    require_stock([model], "withstand")
    return model._signature() if hasattr(model, "_signature") else plain_signature(model)


IMPORTER = Importer(lambda model: hasattr(type(model), "_describe"), describe, inputs)
