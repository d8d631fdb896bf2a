"""The one tree grower. Its items are boxes of bins, and a draw is a box with no width.

The tree grows a level at a time. Before each level every item is sent to the leaf that is worst for it, of all
that its box reaches.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.kernels import allocating_kernel, inlined, kernel
from withstand.learners.trees import splits
from withstand.learners.trees.bins import MISSING, Bins, Bytes
from withstand.learners.trees.splits import NodeSums, Split
from withstand.randomness import subkey, uniform

MAX_DEPTH = 64


class Items(NamedTuple):
    """What a tree is fitted to. A positive residual asks for a higher value."""

    low: Bytes  # (inputs, items)
    high: Bytes  # the same array, for points
    residual: Floats  # (items, outputs): the negative gradient
    curvature: Floats  # (items, outputs)
    boxes: bool


class GrowthLimits(NamedTuple):
    depth: int
    ridge: float  # λ
    least_gain: float = 0.0
    least_curvature: float = 1e-9  # that can reach a leaf
    feature_share: float = 1.0  # the chance that a node considers an input


class Tree(NamedTuple):
    """A tree over bins. A node's children are `left` and `left + 1`."""

    feature: Ints  # −1 at a leaf
    bin: Ints  # the last that goes left
    missing_left: Bools
    left: Ints
    value: Floats  # (nodes, outputs)

    @classmethod
    def leaves(cls, nodes: int, outputs: int) -> Self:
        """So many nodes, all of them leaves."""
        feature, bins, left = np.full((3, nodes), -1)
        return cls(feature, bins, np.zeros(nodes, dtype=bool), left, np.zeros((nodes, outputs)))

    def fields(self, bins: Bins) -> dict[str, Any]:
        """The tree as `join_trees` takes it."""
        inner = self.feature >= 0
        return {
            "feature": self.feature,
            "threshold": np.where(inner, bins.edges[self.feature, self.bin], 0.0),
            "left": np.where(inner, self.left, -1),
            "right": self.left + 1,
            "missing_left": self.missing_left,
            "value": self.value,
        }


def grow(
    items: Items, bins: Bins, growth: GrowthLimits, key: int = 0, directions: Ints | None = None
) -> Tree:
    """A tree that lowers the items' loss, to second order. No split goes against its input's direction."""
    directions = np.zeros_like(bins.counts) if directions is None else directions
    count, outputs = items.residual.shape
    tree = Tree.leaves(min(2 ** (growth.depth + 1), 4 * count + 1), outputs)
    used = _grow(items, bins.counts, directions, growth, np.uint64(key), tree)
    return Tree._make(array[:used].copy() for array in tree)


@inlined
def _reach(tree: Tree, low: Bytes, high: Bytes, item: int, stack: Ints, found: Ints) -> int:
    """Write the leaves that a box reaches into `found`, and count them."""
    count = waiting = node = 0
    while True:
        feature = tree.feature[node]
        if feature >= 0:
            least, limit = low[feature, item], tree.bin[node]
            if least == MISSING:
                node = tree.left[node] + 1 - tree.missing_left[node]
            else:
                stack[waiting] = tree.left[node] + 1
                waiting += (least <= limit) & (high[feature, item] > limit)
                node = tree.left[node] + (least > limit)
            continue
        found[count] = node
        count += 1
        if waiting == 0:
            return count
        waiting -= 1
        node = stack[waiting]


@allocating_kernel
def reached_leaves(tree: Tree, low: Bytes, high: Bytes) -> tuple[Ints, Ints]:
    """The leaves that each box reaches: those of box i are `leaves[starts[i]:starts[i + 1]]`."""
    stack, starts = np.empty(MAX_DEPTH + 1, np.int64), np.zeros(low.shape[1] + 1, np.int64)
    leaves = np.empty(2 * low.shape[1] + len(tree.left), np.int64)
    item = 0
    while True:
        item = _list_leaves(tree, low, high, item, stack, starts, leaves)
        if item == low.shape[1]:
            return starts, leaves[: starts[-1]]
        leaves = np.concatenate((leaves, leaves))


@kernel
def _list_leaves(tree: Tree, low: Bytes, high: Bytes, item: int, stack: Ints, starts: Ints, out: Ints) -> int:
    """Go on from `item` for as long as there is room, and return where that ends."""
    while item < low.shape[1] and starts[item] + len(tree.left) <= len(out):
        starts[item + 1] = starts[item] + _reach(tree, low, high, item, stack, out[starts[item] :])
        item += 1
    return item


@inlined
def worst_of(leaves: Ints, values: Floats, residual: Floats) -> int:
    """The leaf that does least for an item."""
    worst, least = leaves[0], np.inf
    if len(leaves) > 1:
        for leaf in leaves:
            benefit = 0.0
            for output in range(len(residual)):
                benefit += residual[output] * values[leaf, output]
            worst = leaf if benefit < least else worst
            least = min(least, benefit)
    return int(worst)


@kernel
def _send_to_worst(tree: Tree, items: Items, stack: Ints, found: Ints, nodes: Ints) -> None:
    for item in range(len(nodes)):
        if items.boxes:
            count = _reach(tree, items.low, items.high, item, stack, found)
            nodes[item] = worst_of(found[:count], tree.value, items.residual[item])
        elif tree.feature[nodes[item]] >= 0:
            node = nodes[item]
            value = items.low[tree.feature[node], item]
            goes_left = (value <= tree.bin[node]) | ((value == MISSING) & tree.missing_left[node])
            nodes[item] = tree.left[node] + 1 - goes_left


@kernel
def _group(nodes: Ints, starts: Ints, members: Ints) -> None:
    """Sort the items by node, so that node k has `members[starts[k]:starts[k + 1]]`."""
    for node in range(len(starts)):
        starts[node] = 0
    for node in nodes:
        starts[node] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for item in range(len(nodes) - 1, -1, -1):
        starts[nodes[item]] -= 1
        members[starts[nodes[item]]] = item


@kernel
def _load(node: NodeSums, items: Items, members: Ints) -> None:
    """Gather the members' sums, and their total."""
    for part in range(len(node.total)):
        node.total[part] = 0.0
    for place in range(len(members)):
        for output in range(items.residual.shape[1]):
            residual, curvature = (
                items.residual[members[place], output],
                items.curvature[members[place], output],
            )
            at = 2 * output
            if node.boxes:  # of the output's two pairs of sums, the sign picks one, and the other is zero
                at = 4 * output + 2 * (residual < 0)
                node.sums[place, at ^ 2] = node.sums[place, (at ^ 2) + 1] = 0.0
            node.sums[place, at], node.sums[place, at + 1] = residual, curvature
            node.total[at] += residual
            node.total[at + 1] += curvature


@kernel
def _find_span(tree: Tree, parents: Ints, child: int, counts: Ints, span: Ints) -> None:
    """For each input, the first and the last bin that can reach a node."""
    for feature in range(len(counts)):
        span[0, feature], span[1, feature] = 0, counts[feature] - 1
    while child > 0:
        parent = parents[child]
        feature = tree.feature[parent]
        if child == tree.left[parent]:
            span[1, feature] = min(span[1, feature], tree.bin[parent])
        else:
            span[0, feature] = max(span[0, feature], tree.bin[parent] + 1)
        child = parent


@inlined
def _fill_histograms(node: NodeSums, items: Items, feature: int, count: int, members: Ints) -> None:
    for end in range(2 if items.boxes else 1):
        splits.fill_histogram(node, end, (items.high if end else items.low)[feature], count, members)


@kernel
def _best_split(
    node: NodeSums, items: Items, counts: Ints, members: Ints, growth: GrowthLimits, key: Any
) -> Split:
    score = growth.least_gain + 1e-12
    for output in range(splits.outputs(node)):
        score += splits.whole_leaf(node, output)[0]
    best = Split(score, -1, -1, False)
    for feature in range(len(counts)):
        if uniform(key, feature) < growth.feature_share:
            _fill_histograms(node, items, feature, counts[feature], members)
            best = splits.better_split(node, feature, counts[feature], best)
    if best.feature >= 0:
        _fill_histograms(node, items, best.feature, counts[best.feature], members)
    return best


@allocating_kernel
def _grow(items: Items, counts: Ints, directions: Ints, growth: GrowthLimits, key: Any, tree: Tree) -> int:
    size, width = len(items.residual), items.residual.shape[1] * (4 if items.boxes else 2)
    space = np.empty((size, width)), np.empty((2, MISSING + 1, width)), np.empty(width), np.empty((2, width))
    span = np.empty((2, len(counts)), np.int64)
    node = NodeSums(*space, span, directions, items.boxes, growth.ridge, growth.least_curvature)
    nodes, members = np.zeros(size, np.int64), np.empty(size, np.uint32)
    starts, stack = np.empty(len(tree.left) + 1, np.int64), np.empty(MAX_DEPTH + 1, np.int64)
    parents, first, used = np.zeros_like(tree.left), 0, 1
    for _ in range(growth.depth):
        _send_to_worst(tree, items, stack, starts, nodes)
        _group(nodes, starts[: used + 1], members)
        level, first = range(first, used), used
        for parent in level:
            own = members[starts[parent] : starts[parent + 1]]
            _load(node, items, own)
            if parent == 0:
                for output in range(splits.outputs(node)):
                    tree.value[0, output] = splits.whole_leaf(node, output)[1]
            if len(own) < 2 or used + 2 > len(tree.left):
                continue
            _find_span(tree, parents, parent, counts, node.span)
            split = _best_split(node, items, counts, own, growth, subkey(key, parent))
            if split.feature >= 0:
                splits.fill_values(node, split, tree.value[used], tree.value[used + 1])
                tree.feature[parent], tree.bin[parent] = split.feature, split.bin
                tree.missing_left[parent], tree.left[parent] = split.missing_left, used
                parents[used] = parents[used + 1] = parent
                used += 2
        if used == first:
            break
    return used
