"""The best split of a node, from histograms of its items' lower and upper bins.

An item has a residual and a curvature for each output. A leaf with sums G and H has the value G/(H + λ) and
the score G²/(H + λ). An item whose box straddles a threshold counts on the side that is worse for it. That
depends only on which side has the higher value, so both orders are tried, and sums are kept apart for the items
with a positive residual and those with a negative one.
"""

from typing import NamedTuple

from withstand.arrays import Floats, Ints
from withstand.kernels import inlined, kernel
from withstand.learners.trees.bins import MISSING, Bytes


class NodeSums(NamedTuple):
    """Space for the work on one node. Sums are (G, H) for each output, or (G+, H+, G−, H−) for boxes."""

    sums: Floats  # (items, width): each item's own, in the order of the node's members
    histograms: Floats  # (2, 256, width): by lower bin, and by upper bin
    total: Floats  # (width,)
    sides: Floats  # (2, width): of the items that may go left, and of those that must
    span: Ints  # (2, inputs): the first and the last bin that the splits above let through
    directions: Ints  # (inputs,): 1 where the score may only rise with the input, −1 where only fall, else 0
    boxes: bool
    ridge: float
    least_curvature: float


class Split(NamedTuple):
    score: float
    feature: int
    bin: int
    missing_left: bool


@kernel
def fill_histogram(node: NodeSums, end: int, bins: Bytes, count: int, members: Ints) -> None:
    histogram, sums = node.histograms[end], node.sums
    for index in range(count + 1):
        for part in range(histogram.shape[1]):
            histogram[index if index < count else MISSING, part] = 0.0
    if sums.shape[1] == 2:  # the commonest widths are spelt out, which halves the time
        for place in range(len(members)):
            found = bins[members[place]]
            histogram[found, 0] += sums[place, 0]
            histogram[found, 1] += sums[place, 1]
    elif sums.shape[1] == 4:
        for place in range(len(members)):
            found = bins[members[place]]
            for part in range(4):
                histogram[found, part] += sums[place, part]
    else:
        for place in range(len(members)):
            into, own = histogram[bins[members[place]]], sums[place]
            for part in range(len(own)):
                into[part] += own[part]


@inlined
def _two_leaves(node: NodeSums, output: int) -> tuple[float, float, float]:
    """The score of one output under the split that `node.sides` holds, and its left and right values."""
    total, may, must = node.total, node.sides[0], node.sides[1]
    if not node.boxes:
        at = 2 * output
        return _leaves(node, may[at], may[at + 1], total[at], total[at + 1])
    at = 4 * output
    residual, curvature = total[at] + total[at + 2], total[at + 1] + total[at + 3]
    higher = _leaves(node, must[at] + may[at + 2], must[at + 1] + may[at + 3], residual, curvature)
    if higher[1] > higher[2]:
        return higher
    lower = _leaves(node, may[at] + must[at + 2], may[at + 1] + must[at + 3], residual, curvature)
    if lower[1] < lower[2]:
        return lower
    value = residual / (curvature + node.ridge)
    return residual * value, value, value


@inlined
def _leaves(
    node: NodeSums, left_residual: float, left_curvature: float, residual: float, curvature: float
) -> tuple[float, float, float]:
    left = left_residual / (left_curvature + node.ridge)
    right = (residual - left_residual) / (max(curvature - left_curvature, 0.0) + node.ridge)
    return left_residual * left + (residual - left_residual) * right, left, right


@inlined
def outputs(node: NodeSums) -> int:
    return len(node.total) // (4 if node.boxes else 2)


@inlined
def curvature_of(sums: Floats) -> float:
    total = 0.0
    for part in range(1, len(sums), 2):
        total += sums[part]
    return total


@inlined
def whole_leaf(node: NodeSums, output: int) -> tuple[float, float]:
    """The score and the value of one output if the node is not split."""
    at = (4 if node.boxes else 2) * output
    residual, curvature = node.total[at], node.total[at + 1]
    if node.boxes:
        residual, curvature = residual + node.total[at + 2], curvature + node.total[at + 3]
    return residual * residual / (curvature + node.ridge), residual / (curvature + node.ridge)


@inlined
def _start_left(node: NodeSums, missing_left: bool) -> None:
    for part in range(len(node.total)):
        node.sides[0, part] = node.sides[1, part] = node.histograms[0, MISSING, part] * missing_left


@inlined
def _move_left(node: NodeSums, index: int) -> float:
    """Add a bin to the left side, and return the curvature that moved."""
    moved = 0.0
    for end in range(2 if node.boxes else 1):
        for part in range(0, len(node.total), 2):
            node.sides[end, part] += node.histograms[end, index, part]
            node.sides[end, part + 1] += node.histograms[end, index, part + 1]
            moved += node.histograms[end, index, part + 1]
    return moved


@kernel
def better_split(node: NodeSums, feature: int, count: int, best: Split) -> Split:
    """The best split of the feature whose histograms `node` holds, if it beats `best`.

    Among empty bins it takes the middle one. Where no value is missing, a missing one joins the larger side.
    The last bin parts the missing values from all others.
    """
    total = curvature_of(node.total)
    any_missing = curvature_of(node.histograms[0, MISSING]) > 0
    for direction in range(2 if any_missing else 1):
        _start_left(node, direction == 1)
        run_start = -1
        for index in range(count if any_missing and direction == 0 else count - 1):
            moved = _move_left(node, index)
            if not (node.span[0, feature] <= index < node.span[1, feature] or index == count - 1):
                run_start = -1
                continue
            if moved == 0 and index != node.span[0, feature] and index < count - 1:
                if run_start >= 0:
                    best = Split(best.score, feature, (run_start + index) // 2, best.missing_left)
                continue
            run_start = -1
            score = 0.0
            for output in range(outputs(node)):
                gain, low, high = _two_leaves(node, output)
                is_allowed = node.directions[feature] * (high - low) >= 0 or index == count - 1
                score += gain if is_allowed else 0.0
            wins_ties = index == count - 1 and best.feature == feature
            if score > best.score * (1 - 1e-12 if wins_ties else 1 + 1e-12):
                left = curvature_of(node.sides[0])
                right = total - curvature_of(node.sides[1 if node.boxes else 0])
                if min(left, right) >= node.least_curvature:
                    missing_left = direction == 1 if any_missing else left > right
                    best, run_start = Split(score, feature, index, missing_left), index
    return best


@kernel
def fill_values(node: NodeSums, split: Split, left: Floats, right: Floats) -> None:
    """The leaf values of a split of the feature whose histograms `node` holds."""
    _start_left(node, split.missing_left)
    for index in range(split.bin + 1):
        _move_left(node, index)
    for output in range(outputs(node)):
        _, left[output], right[output] = _two_leaves(node, output)
