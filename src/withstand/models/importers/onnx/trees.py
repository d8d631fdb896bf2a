"""The trees of a TreeEnsembleClassifier, a TreeEnsembleRegressor or a TreeEnsemble, as ONNX Runtime walks them."""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.models.cores.rerouting import with_range_splits
from withstand.models.doubles import LARGEST_SINGLE
from withstand.models.geometry import Trees, as_trees, at_most_in_single, below_in_single
from withstand.models.importers.onnx.graph import Node

ENSEMBLES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)  # as TreeEnsemble numbers them
_MODES = {
    f"BRANCH_{name}": mode for mode, name in enumerate(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"])
}


class Listing(NamedTuple):
    """The nodes as they are stored, in any order. They may be shared."""

    roots: Ints
    modes: Ints
    feature: Ints
    split: Floats
    if_true: Ints
    if_false: Ints
    missing_is_true: Bools
    owners: Ints  # the node of each of the `members`
    members: Floats  # the values that pass a test of membership
    leaves: Ints  # the node of each of the `weights`
    targets: Ints  # and the output that it adds to
    weights: Floats


def listing(node: Node) -> Listing:
    return _by_position(node) if node.kind == "TreeEnsemble" else _by_number(node)


def split_as_categories(node: Node) -> list[int]:
    """The features that are only ever tested for equality."""
    modes, features = _modes(node), node.get("nodes_featureids")
    is_equality = np.isin(modes, (_EQ, _NEQ, _MEMBER))
    return np.setdiff1d(features[is_equality], features[~is_equality & (modes != _LEAF)]).tolist()


def _modes(node: Node) -> Ints:
    modes = node.get("nodes_modes")
    return modes if node.kind == "TreeEnsemble" else np.array([_MODES.get(each, _LEAF) for each in modes])


def _missing_is_true(node: Node, count: int) -> Bools:
    stated = node.get("nodes_missing_value_tracks_true", np.zeros(0))
    return np.pad(stated == 1, (0, count - len(stated)))


def _by_number(node: Node) -> Listing:
    """The older operators name a node by the number of its tree and its own. A tree's first node is its root."""
    trees, modes = node.get("nodes_treeids"), _modes(node)
    prefix = "class" if node.kind == "TreeEnsembleClassifier" else "target"
    keys = trees << 32 | node.get("nodes_nodeids")
    order = np.argsort(keys)

    def places(of_trees: Ints, name: str) -> Ints:
        return order[np.searchsorted(keys[order], of_trees << 32 | node.get(name)).clip(max=len(keys) - 1)]

    if np.any(modes == _MEMBER):
        raise node.refusal("has a kind of split that only a TreeEnsemble may have")
    return Listing(
        np.flatnonzero(np.diff(trees, prepend=trees[0] - 1)),
        modes,
        node.get("nodes_featureids"),
        node.get("nodes_values").astype(np.float64),
        places(trees, "nodes_truenodeids"),
        places(trees, "nodes_falsenodeids"),
        _missing_is_true(node, len(modes)),
        np.zeros(0, np.int64),
        np.zeros(0),
        places(node.get(f"{prefix}_treeids"), f"{prefix}_nodeids"),
        node.get(f"{prefix}_ids"),
        node.get(f"{prefix}_weights").astype(np.float64),
    )


def _by_position(node: Node) -> Listing:
    """A TreeEnsemble lists its leaves apart, and ends each split's members with a NaN."""
    modes, weights = _modes(node), node.get("leaf_weights").astype(np.float64)
    members = node.get("membership_values", np.zeros(0)).astype(np.float64)
    is_end, after = np.isnan(members), (0, len(weights))

    def children(side: str) -> Ints:
        return np.pad(
            node.get(f"nodes_{side}nodeids") + len(modes) * (node.get(f"nodes_{side}leafs") != 0), after
        )

    return Listing(
        node.get("tree_roots"),
        np.pad(modes, after, constant_values=_LEAF),
        np.pad(node.get("nodes_featureids"), after),
        np.pad(node.get("nodes_splits").astype(np.float64), after),
        children("true"),
        children("false"),
        _missing_is_true(node, len(modes) + len(weights)),
        np.flatnonzero(modes == _MEMBER)[np.cumsum(is_end)[~is_end]],
        members[~is_end],
        len(modes) + np.arange(len(weights)),
        node.get("leaf_targetids"),
        weights,
    )


def flat_trees(node: Node, listed: Listing, width: int, in_single: bool) -> tuple[Trees, Bools]:
    """Trees with a value for each of `width` outputs, and which outputs get a weight on every walk."""
    if np.isnan(listed.split[listed.modes < _MEMBER]).any():
        raise node.refusal("has a threshold that is not a number")
    roots, sources, if_true, if_false = _in_order(node, listed)
    values, has_weight = (
        np.zeros((len(listed.modes), width)),
        np.zeros((len(listed.modes), width), dtype=bool),
    )
    np.add.at(values, (listed.leaves, listed.targets), listed.weights)
    has_weight[listed.leaves, listed.targets] = True
    if _is_merged_wrongly(listed, values, sources):
        raise node.refusal("has tests for equality that ONNX Runtime merges, although their branches differ")
    modes, split = listed.modes[sources], listed.split[sources]
    is_leaf = modes == _LEAF

    finite = (
        np.nextafter(-LARGEST_SINGLE, -np.inf),
        LARGEST_SINGLE,
    )  # beyond these ends, float32 has infinities

    def at_most(bounds: Floats) -> Floats:
        return (
            np.where(bounds < np.inf, at_most_in_single(bounds).clip(*finite), bounds)
            if in_single
            else bounds
        )

    def below(bounds: Floats) -> Floats:
        if not in_single:
            return np.nextafter(bounds, -np.inf)
        return np.where(bounds > -np.inf, below_in_single(bounds).clip(*finite), bounds)

    is_turned = np.isin(modes, (_GTE, _GT, _NEQ))
    trees = as_trees(
        roots=roots,
        first_class=np.zeros(len(roots)),
        feature=np.where(is_leaf, -1, listed.feature[sources]),
        threshold=np.where(np.isin(modes, (_LT, _GTE)), below(split), at_most(split)),
        left=np.where(is_turned, if_false, if_true),
        right=np.where(is_turned, if_true, if_false),
        missing_left=(listed.missing_is_true[sources] | (modes == _NEQ)) != is_turned,
        value=values[sources] * is_leaf[:, None],
    )
    always = np.logical_and.reduceat(has_weight[sources] | ~is_leaf[:, None], roots).any(axis=0)
    equal, sets = np.flatnonzero(np.isin(modes, (_EQ, _NEQ))), np.flatnonzero(modes == _MEMBER)
    starts, ends = (np.searchsorted(listed.owners, sources[sets], side) for side in ("left", "right"))
    owners = np.concatenate([equal, np.repeat(sets, ends - starts)])
    members = np.concatenate([split[equal], *map(listed.members.__getitem__, map(slice, starts, ends))])
    owners, members = np.unique([owners, members], axis=1)
    ranges = below(members), at_most(members)
    return with_range_splits(trees, np.append(equal, sets), owners.astype(np.int64), ranges)[0], np.asarray(
        always
    )


def _is_merged_wrongly(listed: Listing, values: Floats, nodes: Ints) -> bool:
    """ONNX Runtime makes one test of two for equality in a row, if their true branches look alike.

    It looks only at the splits and at each leaf's first weight, and not at its target or the way of missing values.
    """
    is_leaf, is_equality = listed.modes == _LEAF, np.isin(listed.modes, (_EQ, _MEMBER))
    first = nodes[is_equality[nodes]]
    second = listed.if_false[first]
    in_a_row = is_equality[second] & (listed.feature[first] == listed.feature[second])
    first, second = first[in_a_row], second[in_a_row]
    weights = np.zeros(len(is_leaf))
    weighted, places = np.unique(listed.leaves, return_index=True)
    weights[weighted] = listed.weights[places]
    seen = np.column_stack(
        [
            np.where(listed.modes == _MEMBER, _EQ, listed.modes),
            listed.feature * ~is_leaf,
            np.select([is_leaf, listed.modes == _MEMBER], [weights, 0], listed.split),
        ]
    )
    unseen = np.column_stack([values * is_leaf[:, None], listed.missing_is_true & ~is_leaf])

    look_alike = np.ones(len(first), dtype=bool)
    differ = listed.missing_is_true[second] & ~listed.missing_is_true[first]
    pairs = np.array([np.arange(len(first)), listed.if_true[first], listed.if_true[second]])
    while pairs.size:  # walk the two branches of each chain side by side
        chain, one, other = pairs
        look_alike[chain[np.any(seen[one] != seen[other], axis=1)]] = False
        differ[chain[np.any(unseen[one] != unseen[other], axis=1)]] = True
        pairs = np.unique(pairs[:, look_alike[chain] & (one != other) & ~is_leaf[one]], axis=1)
        pairs = np.hstack([[pairs[0], *side[pairs[1:]]] for side in (listed.if_true, listed.if_false)])
    return bool(np.any(look_alike & differ))


def _in_order(node: Node, listed: Listing) -> tuple[Ints, Ints, Ints, Ints]:
    """Number the nodes that can be reached tree by tree, each after all its parents.

    Returns the roots, and for each new node its old one and its two children.
    """
    count = len(listed.modes)
    levels = [np.arange(len(listed.roots)) * count + listed.roots]  # a node's key also holds its tree

    def children(keys: Ints, side: Ints) -> Ints:
        return keys - keys % count + side[keys % count]

    while len(splits := levels[-1][listed.modes[levels[-1] % count] != _LEAF]):
        if len(levels) > count:
            raise node.refusal("has a tree that runs in a circle")
        levels.append(np.union1d(children(splits, listed.if_true), children(splits, listed.if_false)))
    keys, last_visit = np.unique(np.concatenate(levels)[::-1], return_index=True)
    order = np.lexsort((-last_visit, keys // count))
    places, ordered = np.argsort(order), keys[order]
    is_leaf = listed.modes[ordered % count] == _LEAF
    if_true, if_false = (
        np.where(
            is_leaf, -1, places[np.searchsorted(keys, np.where(is_leaf, ordered, children(ordered, side)))]
        )
        for side in (listed.if_true, listed.if_false)
    )
    return places[np.searchsorted(keys, levels[0])], ordered % count, if_true, if_false
