"""Carrying thresholds and the edges of bins back to the user's columns, through the model's own transformers."""

from collections.abc import Callable

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.limits import LARGEST_SCALE
from withstand.models.doubles import last_where
from withstand.models.geometry import Opaque, rounding_to
from withstand.models.steps.feature_map import FeatureMap
from withstand.rounding import DOUBLE_EPSILON, SINGLE_EPSILON

# Transformers are tried up to these sizes, which leave their arithmetic room in float32 and in doubles.
_FAR_IN_SINGLE, _FAR_IN_DOUBLE = 1e37, 1e150
_NEAR = 1e30  # and up to this size, unless a threshold is expected further out
_TRIALS = 2**12  # about how many rows cost as much as the overhead of a call of the transformers


def pull_back(mapping: FeatureMap, features: Ints, thresholds: Floats) -> Floats:
    """The greatest value of each increasing feature's column that keeps it at most its threshold.

    This searches the doubles in their order, for all thresholds at once.
    """
    pairs, inverse = np.unique(np.column_stack([features, thresholds]), axis=0, return_inverse=True)
    features, thresholds = pairs[:, 0].astype(np.intp), pairs[:, 1]
    columns = mapping.columns[features]
    slots = np.zeros(len(pairs), dtype=np.intp)  # thresholds on different columns share a probe row
    for column in np.unique(columns):
        slots[columns == column] = np.arange(np.count_nonzero(columns == column))
    markers, schema, count = mapping.markers, mapping.model.schema, slots.max() + 1

    def goes_left(values: Floats, own_types: bool = False) -> Bools:
        """`values` has a column for each threshold, and may have several rows."""
        places = slots + count * np.arange(len(values))[:, None] if values.ndim == 2 else slots
        probes = np.tile(mapping.template, (places.max() + 1, 1))
        probes[places, columns] = values
        for column, marker in markers:  # the feature jumps there, so the next value stands in
            floats = np.dtype(f"f{schema.float_sizes[column]}").type
            at_marker = probes[:, column].astype(floats) == marker
            probes[at_marker, column] = np.nextafter(floats(marker), floats(np.inf))
        return np.asarray(mapping.evaluate(probes, own_types)[places, features] <= thresholds)

    far = _far(mapping, features, thresholds)
    slopes, offsets, sizes = mapping.affine_parts[:, features]
    with np.errstate(all="ignore"):  # the formula tells where to look first
        epsilon = SINGLE_EPSILON if schema.single_precision else DOUBLE_EPSILON
        guess, error = (
            (thresholds - offsets) / slopes,
            8 * epsilon * (np.abs(thresholds) + sizes) / slopes,
        )
        near = np.clip(np.nan_to_num([guess - error, guess + error]), -far, far)
    left_of_all, left_of_near, left_beyond, left_throughout = goes_left(np.vstack([-far, near, far]))
    low, high = np.where(left_of_near, near[0], -far), np.where(left_beyond, far, near[1])
    low = np.where(left_throughout | ~left_of_all, high, low)  # these need no search
    last = last_where(goes_left, low, high, max(1, min(_TRIALS // count, 2**20 // count // schema.width, 63)))
    limits = np.where(left_throughout, np.inf, np.where(left_of_all, last, -np.inf))
    if mapping.own_model.schema.has_small_integers:
        _check_integers(mapping, columns, limits, goes_left)
    return np.asarray(limits[inverse.ravel()])


def _far(mapping: FeatureMap, features: Ints, thresholds: Floats) -> Floats:
    """How far out to look for each threshold: well beyond where the scalers' formulas put it.

    One that is not found counts as infinite. That is right if a scaler clips, or else if no set reaches so far.
    """
    schema, (slopes, offsets, _) = mapping.model.schema, mapping.affine_parts[:, features]
    most = _FAR_IN_SINGLE if schema.single_precision else _FAR_IN_DOUBLE
    with np.errstate(all="ignore"):
        expected = np.where(slopes > 0, 4 * (np.abs(thresholds) + np.abs(offsets)) / slopes, 0.0)
        most = most / np.maximum(slopes, 1)
    is_staged = np.array([each.stage is not None for each in mapping.features])[features]
    expected[is_staged] = np.inf  # the formula is only of what follows the clipping
    most[is_staged] = _NEAR if schema.single_precision else _NEAR**3
    beyond = np.isfinite(thresholds) & (expected > most)
    if beyond.any():
        enclosure = mapping.measure.enclosure(mapping.rows, LARGEST_SCALE)
        sizes = np.nan_to_num(np.abs([mapping.rows] if enclosure is None else enclosure[:2])).max(axis=(0, 1))
        if np.any(sizes[mapping.columns[features[beyond]]] >= most[beyond]):
            raise Opaque("its values are too large to carry its thresholds back through its scalers")
    return np.asarray(np.minimum(np.maximum(np.where(np.isfinite(thresholds), expected, 0), _NEAR), most))


def _check_integers(
    mapping: FeatureMap, columns: Ints, limits: Floats, goes_left: Callable[[Floats, bool], Bools]
) -> None:
    """A scaler works in doubles if it sees only small integers, and in float32 if it sees that beside them."""
    types = [mapping.own_model.schema.type(column) for column in columns.tolist()]
    ranges = [getattr(each, "whole_range", None) or (np.nan, np.nan) for each in types]
    least, most = np.array(ranges, dtype=np.float64).T
    for step in (0, 1):
        values = np.where(
            np.isnan(least), mapping.template[columns], np.clip(np.floor(limits) + step, least, most)
        )
        if np.any((goes_left(values, True) != (values <= limits)) & ~np.isnan(least)):
            raise Opaque(
                "its scalers round small integers otherwise than floats, so give it columns of one float type"
            )


def staircases(mapping: FeatureMap) -> dict[int, tuple[Floats, Floats]]:
    """For each column with stepped features: the ends of its pieces but the last, and the features on each."""
    stepped = {each for each, kind in zip(mapping.features, mapping.kinds, strict=True) if kind == "stepped"}
    ends: dict[int, list[float]] = {each.column: [] for each in stepped}
    for stage in {each.stage for each in stepped if each.stage is not None}:
        edges = [(each, edge) for each in stepped if each.stage is stage for edge in each.edges]
        if edges:
            inner = FeatureMap.of(stage, mapping.own_model, mapping.measure, mapping.rows)
            pairs = np.array([(each.output, edge) for each, edge in edges])
            limits = pull_back(inner, pairs[:, 0].astype(np.intp), pairs[:, 1])
            for (each, _), limit in zip(edges, limits.tolist(), strict=True):
                ends[each.column].append(limit)
    for column, marker in mapping.markers:
        low, high = rounding_to(marker, mapping.model.schema.float_sizes[column] < 8)
        ends.get(column, []).extend([np.nextafter(low, -np.inf), high])
    return {column: _on_pieces(mapping, column, np.unique(own)) for column, own in ends.items()}


def _on_pieces(mapping: FeatureMap, column: int, ends: Floats) -> tuple[Floats, Floats]:
    ends = ends[np.isfinite(ends)]
    values = np.append(ends, np.nextafter(ends[-1], np.inf) if len(ends) else mapping.template[column])
    whole = mapping.with_values(column, np.append(np.floor(ends), np.floor(ends) + 1))
    if mapping.own_model.schema.has_small_integers and not mapping.are_alike(whole, mapping.are("stepped")):
        raise Opaque("its bins round small integers otherwise than float32, so give it columns of one type")
    for cause in {each.cause for each in mapping.features if each.column == column} - {""}:
        mapping.require_row_wise(mapping.with_values(column, values), cause)
    return ends, mapping.of_values(column, values)
