"""CatBoost's splits on categories, worked out for the categories that the rows can have.

A hash does not tell which categories it was made of, so the trees can be put on the user's columns only once the rows
are known.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.limits import MAX_NODES, MAX_TRUTH_TABLE
from withstand.models.cores.diagrams import TEST, Axis, Diagrams, TooLarge, graft
from withstand.models.cores.rerouting import on_columns
from withstand.models.geometry import Opaque, Trees
from withstand.models.importers.catboost.hashing import combined
from withstand.models.importers.catboost.reading import Combination, Counter, Statistic, Stored
from withstand.models.steps.feature_map import FeatureMap

_CURE = "fit it with max_ctr_complexity=1, or merge rare categories"


def reroute(stored: Stored, on_numbers: Trees, trees: Trees, mapping: FeatureMap) -> Trees:
    """The trees on the user's columns. Each node stands for a split, and `on_numbers` tests the first splits."""
    try:
        trees = graft(trees, _on_categories(stored, mapping), len(on_numbers.roots))
        return graft(trees, on_columns(on_numbers, mapping))
    except TooLarge:
        raise Opaque(
            f"its splits on categories come to more than {MAX_NODES:,} thresholds: {_CURE}"
        ) from None


def _on_categories(stored: Stored, mapping: FeatureMap) -> Trees:
    """A test for each one-hot split, and for each border of a counter."""
    lengths = [len(values) for _, values in stored.one_hots] + [len(each.borders) for each in stored.counters]
    tests = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    groups: dict[Combination, list[tuple[Counter, Ints]]] = defaultdict(list)
    for counter, own in zip(stored.counters, tests[len(stored.one_hots) :], strict=False):
        groups[counter.combination].append((counter, own))
    inputs = {at for at, _ in stored.one_hots}
    inputs |= {at for each in groups for at in (*each.categories, *(at for at, _ in each.equal))}
    levels = {at: _levels(mapping, at) for at in inputs}
    splits = zip(stored.number_inputs.tolist(), stored.borders.tolist(), strict=True)
    flags = {split: Axis(TEST + index, np.zeros(1)) for index, split in enumerate(splits)}

    def parts(combination: Combination) -> list[tuple[Axis, Ints]]:
        """Each thing that is hashed, in CatBoost's order, with the values that it can have."""
        return [
            *(levels[at] for at in combination.categories),
            *((flags[split], np.arange(2)) for split in combination.above),
            *((levels[at][0], levels[at][1] == value) for at, value in combination.equal),
        ]

    cells = sum(
        math.prod(len(values) for _, values in parts(combination)) * sum(len(own) for _, own in members)
        for combination, members in groups.items()
    )
    if cells > MAX_TRUTH_TABLE:
        raise Opaque(
            f"its splits combine these rows' categories in {cells:,} ways, over the limit of "
            f"{MAX_TRUTH_TABLE:,}: {_CURE}"
        )

    diagrams = Diagrams(sum(lengths))
    for (at, values), own in zip(stored.one_hots, tests, strict=False):
        diagrams.add(own, [levels[at][0]], values[:, None] == levels[at][1])
    for combination, members in groups.items():
        axes, choices = zip(*parts(combination), strict=True)
        hashes = combined(choices)
        above = np.concatenate([_value(counter, hashes) > counter.borders[:, None] for counter, _ in members])
        diagrams.add(np.concatenate([own for _, own in members]), axes, above)
    return diagrams.trees()


def _levels(mapping: FeatureMap, at: int) -> tuple[Axis, Ints]:
    """The column behind one of the model's categories, and the hash that each of its values leads to.

    CatBoost refuses a missing category, so one can be there only if a step ahead of it fills it in.
    """
    column = mapping.features[at].column
    if mapping.features[at].kind != "table":
        raise Opaque("one of its categories is made of several columns: make it a column of the data")
    values = mapping.tables[column]
    if column not in mapping.with_missing:
        return Axis(column, values[:-1]), mapping.of_table(column)[:, at].astype(np.int64)
    hashes = np.append(mapping.of_table(column)[:, at], mapping.of_missing()[at])
    return Axis(column, np.append(values[:-1], np.inf)[: len(values)]), hashes.astype(np.int64)


def _value(counter: Counter, hashes: Any) -> Floats:
    """A counter's value for some combinations. One that no training row had has counts of zero."""
    known, cells, denominator = counter.counts
    cells = np.vstack([cells, np.zeros(cells.shape[1], cells.dtype)])
    if counter.statistic in (Statistic.COUNT, Statistic.FREQUENCY):
        share = cells[:, 0], np.array(denominator)
    elif counter.statistic in (Statistic.MEAN, Statistic.BINARISED_MEAN):
        share = cells[:, 0].view(np.float32), cells[:, 1]
    elif counter.statistic == Statistic.BUCKETS:
        share = cells[:, counter.target_class], cells.sum(axis=1)
    else:
        share = cells[:, 1 + counter.target_class * (cells.shape[1] > 2) :].sum(axis=1), cells.sum(axis=1)
    above, below = (
        part.astype(np.float32) + np.float32(prior) for part, prior in zip(share, counter.priors, strict=True)
    )
    with np.errstate(all="ignore"):
        values = (above / below + np.float32(counter.shift)) * np.float32(counter.scale)
    place = np.searchsorted(known, hashes)
    return np.asarray(values[np.where(known.take(place, mode="clip") == hashes, place, -1)])
