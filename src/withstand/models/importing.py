"""From whatever the user brings to the richest faithful view of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from withstand.arrays import Floats
from withstand.data.schema import Schema
from withstand.errors import InputError, first_line
from withstand.models.black_box import Asked, BlackBox, Seen, View
from withstand.models.checking import check_graph, check_import
from withstand.models.cores.blocks import Layers
from withstand.models.cores.composite import Composite, Rectified
from withstand.models.cores.layered import Layered
from withstand.models.cores.linear import Halfspaces
from withstand.models.cores.trees import Forest
from withstand.models.geometry import Combination, Ensemble, Geometry, Opaque
from withstand.models.graph.building import Builder
from withstand.models.graph.graph import Graph
from withstand.models.heads import as_asked
from withstand.models.importers import as_classifier, describe, signature_of, unwrapped
from withstand.models.steps.feature_map import FeatureMap
from withstand.models.steps.folding import folded, transforms_of
from withstand.perturbations.base import Measure


def as_model(
    source: Any, measure: Measure, rows: Floats, asked: Asked | None = None, for_proofs: bool = True
) -> BlackBox:
    """The richest faithful view of a model, for the inputs that `measure` can make of `rows`.

    What cannot be imported faithfully stays a `BlackBox`, whose `reason` says why. Unless it is wanted
    `for_proofs`, a view that samples well as it is does not look for its geometry.
    """
    classifier, asked = as_classifier(source), asked or Asked()
    if not asked.number and (refusal := getattr(classifier, "refusal_of_labels", "")):
        raise InputError(refusal)
    try:
        found: Geometry | View | Exception = describe(classifier)
    except Exception as error:
        found = error
    if callable(found):
        if measure.schema.carried:
            raise InputError(f"a {_name(source)} cannot be examined with sizes for each row")
        view = found(measure, rows, asked)
        if isinstance(view, BlackBox):
            return view
        return imported(*view, measure, rows) if for_proofs else view[0]
    model = black_box(classifier, measure.schema, _name(source)).asking(asked)
    return imported(model, found, measure, rows)


def imported(
    model: BlackBox, found: Geometry | Callable[[], Geometry] | Exception, measure: Measure, rows: Floats
) -> BlackBox:
    """A view with what can be imported of its geometry, or else with the reason why nothing can."""
    try:
        if isinstance(found, Exception):
            raise found
        return _imported(model, as_asked(found() if callable(found) else found, model.asked), measure, rows)
    except Opaque as error:
        return replace(model, reason=str(error))
    except Exception as error:  # importers read other libraries' internals; sampling is sound without them
        return replace(model, reason=f"importing it failed ({first_line(error)})")


def own_view(source: Any, for_labels: Callable[[Measure, Floats], Seen]) -> View:
    """For a model whose own view is of its labels. Its probabilities, if it has any, are those of a black box."""

    def view(measure: Measure, rows: Floats, asked: Asked) -> Seen:
        if asked == Asked():
            return for_labels(measure, rows)
        return replace(black_box(source, measure.schema), reason="only its labels are imported").asking(asked)

    return view


def seen_under(model: BlackBox, measure: Measure, rows: Floats) -> BlackBox:
    """The view for another measure. A model that encodes numbers as categories knows only those that were in reach."""
    known = measure.schema.categories
    if all(column in known and len(values) == len(known[column]) for column, values in model.tables.items()):
        return model
    return as_model(model.source, measure, rows, model.asked)


def black_box(source: Any, schema: Schema, name: str = "") -> BlackBox:
    """A model by its predictions alone."""
    classifier = as_classifier(source)
    return BlackBox.of(classifier, signature_of(classifier), schema, name or _name(source))


def _imported(model: BlackBox, geometry: Geometry, measure: Measure, rows: Floats) -> BlackBox:
    """Trees on the columns or halfspaces if it is either, and else a graph. Those get one too if the sets need it."""
    if model.schema.float_sizes.min() < 4:
        raise Opaque("the data are in half precision, whose rounding is too coarse to allow for")
    measure, rows = measure.to_import(rows)
    in_doubles = model.typed(measure.schema.in_doubles()) if measure.schema.single_precision else None
    exact = _exact(model, geometry, measure, rows)
    if isinstance(exact, Forest) and in_doubles is not None:
        twin = _exact(in_doubles, geometry, measure, rows)
        assert isinstance(twin, Forest)
        if not all(map(np.array_equal, exact.ensemble.trees, twin.ensemble.trees)):
            exact.twin = twin
    if exact is not None and measure.fills_enclosure:
        return exact
    builders = [Builder(each, measure, rows) for each in (model, in_doubles) if each is not None]
    try:
        graphs = tuple(builder.graph(geometry) for builder in builders)
        for builder, graph in zip(builders, graphs, strict=True):
            check_graph(builder, graph, geometry)
    except Opaque:
        if exact is None:
            raise
        return exact
    if isinstance(geometry.core, Layers):
        return _with_layers(replace(model, tables=builders[0].tables, link=geometry.link), graphs)
    return replace(exact or Composite.build(model, geometry, builders, graphs), graphs=graphs)


def _with_layers(model: BlackBox, graphs: tuple[Graph, ...]) -> BlackBox:
    """A view that calls its source in a way of its own keeps its class."""
    model = replace(model, graphs=graphs, layers=Layered.of(*graphs))
    return Rectified(**vars(model)) if type(model) is BlackBox else model


def _exact(model: BlackBox, geometry: Geometry, measure: Measure, rows: Floats) -> Forest | Halfspaces | None:
    if isinstance(geometry.core, Combination | Layers):
        return None
    transforms, geometry = transforms_of(geometry), folded(geometry)
    mapping = FeatureMap.of(geometry, model, measure, rows)
    is_forest = isinstance(geometry.core, Ensemble)
    if not (mapping.is_exact if is_forest else mapping.are("affine", "table")).all():
        return None
    exact = (Forest if is_forest else Halfspaces).build(model, geometry, mapping)
    exact.link = geometry.link
    if isinstance(exact, Halfspaces) and not exact.in_single:
        exact.in_single = mapping.has_rounded_slopes() or any(map(mapping.gives_single, transforms))
    check_import(exact, geometry, mapping, rows)
    return exact


def _name(source: Any) -> str:
    inner = unwrapped(source)
    if isinstance(inner, Pipeline):
        return f"{_name(inner.steps[-1][1])} in a Pipeline"
    return str(getattr(inner, "__name__", type(inner).__name__))
