"""From whatever the user brings to the richest faithful view of it."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from withstand.arrays import Floats
from withstand.data.schema import Schema
from withstand.errors import first_line
from withstand.models.black_box import BlackBox, View
from withstand.models.checking import check_import
from withstand.models.cores.linear import Halfspaces
from withstand.models.cores.trees import Forest
from withstand.models.geometry import Ensemble, Geometry, Opaque
from withstand.models.importers import as_classifier, describe, signature_of, unwrapped
from withstand.models.steps.feature_map import FeatureMap
from withstand.perturbations.base import Measure


def as_model(source: Any, measure: Measure, rows: Floats) -> BlackBox:
    """The richest faithful view of a model, for the inputs that `measure` can make of `rows`.

    What cannot be imported faithfully stays a `BlackBox`, whose `reason` says why.
    """
    classifier = as_classifier(source)
    try:
        found: Geometry | View | Exception = describe(classifier)
    except Exception as error:
        found = error
    if callable(found):
        return found(measure, rows)
    model = black_box(classifier, measure.schema, _name(source))
    try:
        if isinstance(found, Exception):
            raise found
        return _imported(model, found, measure, rows)
    except Opaque as error:
        return replace(model, reason=str(error))
    except Exception as error:  # importers read other libraries' internals; sampling is sound without them
        return replace(model, reason=f"importing it failed ({first_line(error)})")


def seen_under(model: BlackBox, measure: Measure, rows: Floats) -> BlackBox:
    """The view for another measure. A model that encodes numbers as categories knows only those that were in reach."""
    known = measure.schema.categories
    if all(column in known and len(values) == len(known[column]) for column, values in model.tables.items()):
        return model
    return as_model(model.source, measure, rows)


def black_box(source: Any, schema: Schema, name: str = "") -> BlackBox:
    """A model by its predictions alone."""
    classifier = as_classifier(source)
    return BlackBox.of(classifier, signature_of(classifier), schema, name or _name(source))


def _imported(model: BlackBox, geometry: Geometry, measure: Measure, rows: Floats) -> Forest | Halfspaces:
    imported = _checked(model, geometry, measure, rows)
    if isinstance(imported, Forest) and measure.schema.single_precision:
        twin = _checked(model.typed(measure.schema.in_doubles()), geometry, measure, rows)
        assert isinstance(twin, Forest)
        if not all(map(np.array_equal, imported.ensemble.trees, twin.ensemble.trees)):
            imported.twin = twin
    return imported


def _checked(model: BlackBox, geometry: Geometry, measure: Measure, rows: Floats) -> Forest | Halfspaces:
    if model.schema.float_sizes.min() < 4:
        raise Opaque("the data are in half precision, whose rounding is too coarse to allow for")
    mapping = FeatureMap.of(geometry, model, measure, rows)
    imported = (Forest if isinstance(geometry.core, Ensemble) else Halfspaces).build(model, geometry, mapping)
    check_import(imported, geometry, mapping, rows)
    return imported


def _name(source: Any) -> str:
    inner = unwrapped(source)
    if isinstance(inner, Pipeline):
        return f"{_name(inner.steps[-1][1])} in a Pipeline"
    return str(getattr(inner, "__name__", type(inner).__name__))
