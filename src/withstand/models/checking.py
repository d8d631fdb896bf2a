"""Checking an import against its source, on real rows and on both sides of the thresholds."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from withstand.arrays import Floats, Ints
from withstand.errors import InputError
from withstand.models.black_box import BlackBox, as_class_scores
from withstand.models.cores.linear import Halfspaces
from withstand.models.cores.trees import Forest
from withstand.models.geometry import Geometry, Link, Opaque, Trees, winners
from withstand.models.graph.building import Builder
from withstand.models.graph.graph import Graph
from withstand.models.graph.operation import Span
from withstand.models.steps.feature_map import FeatureMap
from withstand.randomness import row_keys
from withstand.rounding import DOUBLE_EPSILON

_ROWS = 64
_SPLITS = 256
_FAR = 1e37  # probes stay within the range of float32


def check_import(model: Forest | Halfspaces, geometry: Geometry, mapping: FeatureMap, rows: Floats) -> None:
    """Raise `Opaque` unless the source model gives our scores and our labels on every probe."""
    probes = rows[_typical(rows, mapping.with_missing)]
    moved = _moved(probes, mapping.tables, mapping.model)
    _check_features(mapping, moved)
    _check_missing_categories(mapping)
    if isinstance(model, Forest):
        probes = np.concatenate([probes, _threshold_probes(model.ensemble.trees, probes, mapping.tables)])
        ours, ties_to_last = model.ensemble.scores(probes), model.ensemble.ties_to_last
        tolerance = np.full(len(probes), model.rounding_bound() + model.rounding_bound(DOUBLE_EPSILON))
    else:
        probes = np.concatenate([probes, moved])
        ours, ties_to_last = model.own_scores(probes), model.ties_to_last
        tolerance = model.rounding_bound(np.abs(probes))
    _check_answers(model, geometry, probes, ours, tolerance, ties_to_last)


def check_graph(builder: Builder, graph: Graph, geometry: Geometry) -> None:
    """The same for a graph, and for each stage and member in it. Probes stay where its functions are defined."""
    rows, measure = builder.rows, builder.measure
    probes = rows[_typical(rows, builder.mappings[0].with_missing)]
    draws = measure.draw(probes, row_keys(0, np.arange(len(probes))), 0, 1)[:, 0]
    parts = [probes, draws, _moved(probes, builder.tables, builder.model)]
    for ensemble, *_ in builder.forests:
        splits = max(_SPLITS // len(builder.forests), 8)
        parts.append(_threshold_probes(ensemble.trees, probes, builder.tables, splits))
    probes = np.concatenate(parts)
    values = graph.values(Span(probes, probes))
    if not values.is_known.any():
        raise Opaque("its steps give missing or infinite values on these rows")
    probes, values = probes[values.is_known], values.take(values.is_known)
    for mapping in builder.mappings:
        _check_missing_categories(mapping)
    for places, source in builder.claims:
        lower, upper = values.at(places)
        theirs = np.asarray(source(probes), dtype=np.float64).reshape(lower.shape)
        if not np.all(np.where(np.isnan(lower), np.isnan(theirs), (lower <= theirs) & (theirs <= upper))):
            raise Opaque("one of its steps or members gives other values than its import")
    scores = values.at(graph.scores)
    tolerance = scores.width.max(axis=1) + geometry.error
    _check_answers(builder.model, geometry, probes, np.mean(scores, axis=0), tolerance, False)


def _check_answers(
    model: BlackBox, geometry: Geometry, probes: Floats, ours: Floats, tolerance: Floats, ties_to_last: bool
) -> None:
    in_floats = model.typed(model.schema.in_floats())
    if geometry.link is not None:
        _check_link(geometry.link, ours[:, 1] - ours[:, 0], 2 * tolerance, in_floats.number(probes))
    if not geometry.is_regression:
        theirs = as_class_scores(geometry.scores(in_floats.present(probes.copy())))
        if not np.isfinite(theirs).all():
            raise Opaque("its scores overflow")
        if ours.shape[1] > 1 and not np.all(np.ptp(ours - theirs, axis=1) <= 2 * tolerance):
            raise Opaque("the imported model's scores differ from the source's")
    if model.asked.number:
        return
    assert model.classes is not None
    best = np.sort(ours, axis=1)
    clear = best[:, -1] - best[:, -2] > tolerance if ours.shape[1] > 1 else True
    if np.any(clear & (model.classes[winners(ours, ties_to_last)] != model.predict(probes))):
        raise Opaque("the model does not predict the class with the highest score")


def _check_link(link: Link, gaps: Floats, tolerance: Floats, numbers: Floats) -> None:
    least, most = link.value(gaps - tolerance), link.value(gaps + tolerance)
    if not np.all((numbers >= least - link.error(least)) & (numbers <= most + link.error(most))):
        raise Opaque("the imported model's numbers differ from the source's")


def check_encoding(model: BlackBox, X: Any, rows: Floats) -> None:
    """Refuse data whose rows get other labels once they have been encoded and decoded."""
    chosen = _typical(rows, np.flatnonzero(np.isnan(rows).any(axis=0)))
    own = _safe_indexing(X.tocsr() if sparse.issparse(X) else X, chosen)
    if model.order is not None and model.schema.names is not None:
        own = own[[model.schema.columns[position] for position in model.order]]
    try:
        labels = np.ravel(getattr(model.source, "predict", model.source)(model.arrange(own)))
    except Exception:  # it refuses the user's types, and is given floats instead
        return
    ours = model.label(rows[chosen])
    if not (
        np.allclose(labels, ours, rtol=1e-5, atol=1e-6 * np.abs(ours).max())
        if model.classes is None
        else np.all(labels == ours)
    ):
        raise InputError("the model depends on a column type that cannot be kept: use plain numbers and text")


def _typical(rows: Floats, with_missing: Ints) -> Ints:
    """Rows from all over the data, and one with a missing value for each column that has any."""
    gaps = [np.isnan(rows[:, column]).argmax() for column in with_missing[:_SPLITS]]
    return np.array([*_spread(len(rows), _ROWS), *gaps])


def _check_features(mapping: FeatureMap, rows: Floats) -> None:
    """Each scaled number must follow the column that it is said to come from."""
    if mapping.transform is None or not mapping.features:
        return
    slopes, offsets, sizes = mapping.affine_parts
    scaled = np.array([f.kind == "affine" and f.column not in mapping.tables for f in mapping.features])
    terms = rows[:, mapping.columns] * slopes
    if np.any(scaled & (np.abs(mapping.evaluate(rows) - terms - offsets) > 1e-5 * (np.abs(terms) + sizes))):
        raise Opaque("its transformers do not act on the columns that they seem to")


def _check_missing_categories(mapping: FeatureMap) -> None:
    """Where pandas makes one array of integers and integer categories, it casts a missing one to the least integer."""
    model, schema = mapping.own_model, mapping.own_model.schema
    for column in np.intersect1d(mapping.with_missing, mapping.columns).tolist():
        dtype = schema.type(column).dtype
        if not (isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iu"):
            continue
        row = mapping.template[None].copy()
        row[0, column] = np.nan
        with np.errstate(invalid="ignore"):
            if mapping.transform is None:
                is_lost = schema.numeric[column] and np.asarray(model.present(row)).dtype.kind in "iu"
            else:
                is_lost = not np.allclose(mapping.evaluate(row, True), mapping.evaluate(row), equal_nan=True)
        if is_lost:
            raise Opaque(
                f"pandas turns a missing value in column {schema.columns[column]!r} into an integer, so give it floats"
            )


def _spread(total: int, most: int) -> Ints:
    return np.arange(min(total, most)) * total // min(total, most) if total else np.zeros(0, np.int64)


def _moved(rows: Floats, tables: dict[int, Floats], model: BlackBox) -> Floats:
    """Rows with every number changed, which shows weights on columns that are constant in the data."""
    moved = rows + np.random.default_rng(0).normal(size=rows.shape) * (1 + np.abs(rows))
    fixed = [*tables, *model.schema.categories]
    moved[:, fixed] = rows[:, fixed]
    return moved


def _threshold_probes(trees: Trees, rows: Floats, tables: dict[int, Floats], most: int = _SPLITS) -> Floats:
    """For splits on columns all over the forest, rows that reach the split and lie just on either side of it."""
    splits = np.flatnonzero(trees.feature >= 0)
    parents = np.full(len(trees.feature), -1)
    parents[trees.left[splits]] = parents[trees.right[splits]] = splits
    columns = np.minimum(trees.feature, rows.shape[1] - 1)
    usable = (trees.feature >= 0) & (trees.feature == columns) & (np.abs(trees.threshold) < _FAR)
    chosen = np.flatnonzero(usable)
    chosen = chosen[_spread(len(chosen), most)]
    probes, everyone = rows[np.arange(len(chosen)) % len(rows)], np.arange(len(chosen))

    children = chosen.copy()
    while len(climbing := everyone[parents[children] >= 0]):
        nodes = parents[children[climbing]]
        values, cuts = probes[climbing, columns[nodes]], trees.threshold[nodes].clip(max=_FAR)
        on_path = np.where(
            trees.left[nodes] == children[climbing],
            np.fmin(values, cuts),
            np.fmax(values, np.nextafter(cuts, np.inf)),
        )
        probes[climbing, columns[nodes]] = np.where(usable[nodes], on_path, values)
        children[climbing] = nodes

    left, right = probes, probes.copy()
    left[everyone, trees.feature[chosen]] = trees.threshold[chosen]
    right[everyone, trees.feature[chosen]] = np.nextafter(trees.threshold[chosen], np.inf)
    probes = np.concatenate([left, right])
    for column, values in tables.items():  # up to the next category
        following = np.minimum(np.searchsorted(values, probes[:, column]), len(values) - 1)
        probes[:, column] = np.append(values, np.nan)[np.where(np.isnan(probes[:, column]), -1, following)]
    return probes
