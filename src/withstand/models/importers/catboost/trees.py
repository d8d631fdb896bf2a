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
    """A level's split gives one bit of the leaf's number, so the levels can be put in any order, as can the trees.

    Each level is repeated twice as often as the one above it, so those with the largest diagrams go on top. Trees on
    the same inputs come together: a row prunes them to like shapes, whose branches the processor then predicts.
    """
    depths = stored.sizes.astype(np.int64)
    first_leaves, first_splits = (np.cumsum(each) - each for each in (2**depths, depths))
    inputs, sizes = _inputs_and_sizes(stored)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    parts, count = [], 0
    for depth in np.unique(depths).tolist():
        chosen = np.flatnonzero(depths == depth)
        splits = stored.splits[first_splits[chosen, None] + np.arange(depth)]
        levels = np.argsort(rank[splits], axis=1, kind="stable")
        splits = np.take_along_axis(splits, levels, axis=1)
        order = np.lexsort([chosen, *splits.T[::-1], *inputs[splits].T[::-1]])
        inner, roots = 2**depth - 1, count + (2 * 2**depth - 1) * np.arange(len(chosen))
        split, left, leaf = np.full((3, len(chosen), 2 * inner + 1), -1, dtype=np.int32)
        split[:, :inner] = np.repeat(splits[order], 2 ** np.arange(depth), axis=1)
        left[:, :inner] = roots[:, None] + 2 * np.arange(inner) + 1
        turns = np.arange(2**depth) >> np.arange(depth)[::-1, None] & 1  # on the way to each leaf
        leaf[:, inner:] = first_leaves[chosen[order], None] + (1 << levels[order]) @ turns
        parts.append((roots, split.ravel(), left.ravel(), left.ravel() + 1, leaf.ravel()))
        count += split.size
    return tuple(np.concatenate(each) for each in zip(*parts, strict=True))


def _inputs_and_sizes(stored: Stored) -> tuple[Ints, Ints]:
    """For each split, the first input that it reads, and about how many thresholds it comes to."""
    splits = [(at, 1) for at in stored.number_inputs.tolist()]
    splits += [(at, 2) for at, values in stored.one_hots for _ in values]
    for counter in stored.counters:
        splits += [(counter.combination.categories[0], len(counter.counts.hashes))] * len(counter.borders)
    inputs, sizes = np.array(splits, dtype=np.int64).reshape(-1, 2).T
    return inputs, sizes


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
