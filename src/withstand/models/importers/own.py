"""withstand's own models, which describe themselves."""

from typing import Any

from withstand.data.inputs import Signature
from withstand.models.geometry import Geometry, Opaque, Transparent
from withstand.models.importers.registry import Importer, plain_signature
from withstand.models.stock import library_of, require_stock


def describe(model: Any) -> Geometry:
    require_stock([model], "withstand")
    if not isinstance(model, Transparent):
        raise Opaque(
            f"a {type(model).__name__} is not a tree ensemble or a linear model that can be imported"
        )
    return model._geometry()


def inputs(model: Any) -> Signature:
    require_stock([model], "withstand")
    return model._signature() if hasattr(model, "_signature") else plain_signature(model)


IMPORTER = Importer(
    lambda model: isinstance(model, Transparent) or library_of(model) == "withstand", describe, inputs
)
