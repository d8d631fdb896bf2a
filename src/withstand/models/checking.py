"""Checking an import against its source, on real rows and on both sides of the thresholds."""

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.models.black_box import as_class_scores
from withstand.models.feature_map import FeatureMap
from withstand.models.forest import Forest
from withstand.models.geometry import Geometry, Opaque, Trees, winners
from withstand.models.halfspaces import Halfspaces

_ROWS = 64
_SPLITS = 256


def check_import(model: Forest | Halfspaces, geometry: Geometry, mapping: FeatureMap, rows: Floats) -> None:
    """Raise `Opaque` unless the source model gives our scores and our labels on every probe."""
    with_missing = [np.isnan(rows[:, column]).argmax() for column in mapping.with_missing[:_SPLITS]]
    probes = rows[[*_spread(len(rows), _ROWS), *with_missing]]
    if isinstance(model, Forest):
        probes = np.concatenate([probes, _threshold_probes(model.ensemble.trees, probes, mapping)])
        ours, ties_to_last = model.ensemble.scores(probes), model.ensemble.ties_to_last
        tolerance = np.full(len(probes), model.tolerance() + model.tolerance(2.0**-52))
    else:
        probes = np.concatenate([probes, _moved(probes, mapping)])
        ours, ties_to_last = model.own_scores(probes), model.ties_to_last
        tolerance = model.tolerance(np.abs(probes), model.schema.single_precision)

    theirs = as_class_scores(geometry.scores(model.present(probes.copy())))
    if theirs.shape != ours.shape or not np.all(np.ptp(ours - theirs, axis=1) <= 2 * tolerance):
        raise Opaque("the imported model's scores differ from the source's")
    assert model.classes is not None
    best = np.sort(ours, axis=1)
    clear = best[:, -1] - best[:, -2] > tolerance if ours.shape[1] > 1 else True
    if np.any(clear & (model.classes[winners(ours, ties_to_last)] != model.predict(probes))):
        raise Opaque("the model does not predict the class with the highest score")


def _spread(total: int, most: int) -> Ints:
    return np.arange(min(total, most)) * total // min(total, most) if total else np.zeros(0, np.int64)


def _moved(rows: Floats, mapping: FeatureMap) -> Floats:
    """Rows with every number changed, which shows weights on columns that are constant in the data."""
    moved = rows + np.random.default_rng(0).normal(size=rows.shape) * (1 + np.abs(rows))
    fixed = [*mapping.tables, *mapping.model.schema.categories]
    moved[:, fixed] = rows[:, fixed]
    return moved


def _threshold_probes(trees: Trees, rows: Floats, mapping: FeatureMap) -> Floats:
    """For splits all over the forest, rows that reach the split and lie just on either side of it."""
    splits = np.flatnonzero(trees.feature >= 0)
    parents = np.full(len(trees.feature), -1)
    parents[trees.left[splits]] = parents[trees.right[splits]] = splits
    usable = (np.abs(trees.threshold) < 1e30) & (trees.feature >= 0)
    chosen = np.flatnonzero(usable)
    chosen = chosen[_spread(len(chosen), _SPLITS)]
    probes, everyone = rows[np.arange(len(chosen)) % len(rows)], np.arange(len(chosen))

    children = chosen.copy()
    while len(climbing := everyone[parents[children] >= 0]):
        nodes = parents[children[climbing]]
        values, cuts = probes[climbing, trees.feature[nodes]], trees.threshold[nodes].clip(max=1e30)
        on_path = np.where(
            trees.left[nodes] == children[climbing],
            np.fmin(values, cuts),
            np.fmax(values, np.nextafter(cuts, np.inf)),
        )
        probes[climbing, trees.feature[nodes]] = np.where(usable[nodes], on_path, values)
        children[climbing] = nodes

    left, right = probes, probes.copy()
    left[everyone, trees.feature[chosen]] = trees.threshold[chosen]
    right[everyone, trees.feature[chosen]] = np.nextafter(trees.threshold[chosen], np.inf)
    probes = np.concatenate([left, right])
    for column, values in mapping.tables.items():  # up to the next category
        present = ~np.isnan(probes[:, column]) & (len(values) > 0)
        probes[present, column] = values[
            np.minimum(np.searchsorted(values, probes[present, column]), len(values) - 1)
        ]
    return probes
