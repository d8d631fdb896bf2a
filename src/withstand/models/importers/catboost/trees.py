"""CatBoost's two ways to store trees, as `Trees` whose nodes stand for its numbered splits."""

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.limits import MAX_NODES
from withstand.models.cores.diagrams import TEST
from withstand.models.geometry import Opaque, Trees, as_trees
from withstand.models.importers.catboost.reading import Stored


def outline(stored: Stored) -> Trees:
    """The trees, with the feature `TEST` + i at a node that makes split i."""
    if 2 * len(stored.values) // stored.dimension > MAX_NODES:
        raise Opaque(f"its trees have more than {MAX_NODES:,} nodes: fit fewer, or with a smaller depth")
    roots, split, left, right, leaf = (_uneven if len(stored.steps) else _symmetric)(stored)
    is_leaf = split < 0
    return as_trees(
        roots=roots,
        first_class=np.zeros(len(roots)),
        feature=np.where(is_leaf, -1, TEST + split),
        threshold=np.zeros(len(split)),
        left=np.where(is_leaf, -1, left),
        right=np.where(is_leaf, -1, right),
        missing_left=np.zeros(len(split)),
        value=np.where(is_leaf[:, None], stored.values.reshape(-1, stored.dimension)[leaf], 0.0),
    )


def with_thresholds(trees: Trees, features: Ints, thresholds: Floats, missing_left: Bools) -> Trees:
    """An outline as ordinary trees, if all its splits are on numbers."""
    split = np.where(trees.feature < 0, -1, trees.feature - TEST)  # a leaf takes what is appended
    return trees._replace(
        feature=np.append(features, -1).astype(np.int32)[split],
        threshold=np.append(thresholds, 0.0)[split],
        missing_left=np.append(missing_left, False)[split],
    )


def _symmetric(stored: Stored) -> tuple[Ints, ...]:
    """A level's split gives one bit of the leaf's number, so the levels can be put in any order.

    Each level is repeated twice as often as the one above it, so those with the largest diagrams go on top.
    """
    depths = stored.sizes.astype(np.int64)
    roots, first_leaves, first_splits = (
        np.cumsum(each) - each for each in (2 * 2**depths - 1, 2**depths, depths)
    )
    split, left, leaf = np.full((3, np.sum(2 * 2**depths - 1)), -1, dtype=np.int32)
    weights = _weights(stored)
    for depth in np.unique(depths).tolist():
        chosen = depths == depth
        splits = stored.splits[first_splits[chosen, None] + np.arange(depth)]
        order = np.argsort(-weights[splits], axis=1, kind="stable")
        inner, start = np.arange(2**depth - 1), roots[chosen, None]
        levels = np.repeat(np.arange(depth), 2 ** np.arange(depth))
        split[start + inner] = np.take_along_axis(splits, order, axis=1)[:, levels]
        left[start + inner] = start + 2 * inner + 1
        turns = np.arange(2**depth) >> np.arange(depth)[::-1, None] & 1  # on the way to each leaf
        leaf[start + len(inner) + np.arange(2**depth)] = first_leaves[chosen, None] + (1 << order) @ turns
    return roots, split, left, left + 1, leaf


def _weights(stored: Stored) -> Floats:
    """About how many thresholds each split comes to."""
    return np.concatenate(
        [
            np.ones(len(stored.borders)),
            *(np.full(len(values), 2) for _, values in stored.one_hots),
            *(np.full(len(each.borders), len(each.counts.hashes)) for each in stored.counters),
        ]
    )


def _uneven(stored: Stored) -> tuple[Ints, ...]:
    """A split may hold a leaf too, for a side that has no child. That leaf is put right after it."""
    has_child = stored.steps > 0
    has_split, has_leaf = has_child.any(axis=1), ~has_child.all(axis=1)
    lengths = has_split.astype(np.int64) + has_leaf
    starts = np.cumsum(lengths) - lengths
    children = np.where(
        has_child, starts[np.arange(len(starts))[:, None] + stored.steps], starts[:, None] + 1
    )
    split, left, right, leaf = np.full((4, lengths.sum()), -1)
    split[starts[has_split]] = stored.splits[has_split]
    left[starts], right[starts] = children.T
    leaf[(starts + has_split)[has_leaf]] = stored.leaf_starts[has_leaf] // stored.dimension
    return starts[np.cumsum(stored.sizes) - stored.sizes], split, left, right, leaf
