"""Boosting for the worst case over a box around each row.

Each row keeps, for every rival class, the sum over trees of the rival's greatest lead in a leaf that its box
reaches. That is an upper bound on the rival's lead anywhere in the box, and the loss is a function of it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from withstand.arrays import Floats, Ints
from withstand.kernels import kernel
from withstand.learners.parts.training_set import TrainingSet
from withstand.learners.trees.binning import binned_rows
from withstand.learners.trees.bins import Bins, Bytes
from withstand.learners.trees.boosting_plan import BoostingPlan, feature_share
from withstand.learners.trees.growth import GrowthLimits, Items, Tree, grow, reached_leaves, worst_of

_WARM_UP = 0.3  # of the rounds, in which the loss turns from the logistic to the sigmoid
_REFITS = 8
_RETRY_EVERY = 3  # rounds: while no split gains enough, a tree is also grown on the boxes' middles


class _Fitted(NamedTuple):
    tree: Tree
    starts: Ints  # and `leaves`: as `reached_leaves` gives them
    leaves: Ints
    score: float


def boost_boxes(data: TrainingSet, bins: Bins, low: Bytes, high: Bytes, plan: BoostingPlan) -> Iterator[Tree]:
    """The trees, one by one.

    A split that fits noise costs much here, since every box that straddles it may be lost. So the fewer
    the rows, the more it must gain, up to what a handful of rows can still show.
    """
    random = np.random.default_rng(data.seed)
    labels, box_weights, clean_weights = data.labels, data.weights, np.zeros(len(data))
    if plan.clean_weight:  # each row joins as a box with no width, whose loss stays the logistic
        low, high = (np.hstack([ends, binned_rows(data, bins)]) for ends in (low, high))
        labels = np.tile(labels, 2)
        box_weights = np.outer([1 - plan.clean_weight, 0], data.weights).ravel()
        clean_weights = np.outer([0, plan.clean_weight], data.weights).ravel()
    own = labels[:, None] == np.arange(data.classes)
    leads = plan.base - plan.base[labels, None]
    rows = float(data.weights.sum())
    least_gain = min(15 / math.sqrt(rows), rows / 80)
    growth = GrowthLimits(plan.depth, min(6.0, rows / 20), least_gain, 1e-3, feature_share(data.width))
    for index in range(plan.rounds):
        probabilities = softmax(leads, axis=1)
        logistic = max(1 - index / plan.rounds / _WARM_UP, 0.0)
        weights = (box_weights * (logistic + (1 - logistic) * 2 * probabilities[own]) + clean_weights)[
            :, None
        ]
        residual = weights * (own - probabilities)[:, -plan.outputs :]
        curvature = weights * (probabilities * (1 - probabilities))[:, -plan.outputs :] + 1e-12
        items = Items(low, high, residual, curvature, True)
        key = int(random.integers(2**63))
        fitted = _refitted(grow(items, bins, growth, key, plan.directions), items, growth)
        if len(fitted.tree.left) == 1 and index % _RETRY_EVERY == 0:
            retry = _refitted(grow(_middles(items), bins, growth, key, plan.directions), items, growth)
            fitted = max(fitted, retry, key=lambda each: each.score - least_gain * len(each.tree.left))
        tree = plan.step(fitted.tree, bins)
        _add_leads(fitted.starts, fitted.leaves, plan.by_class(tree), labels, leads)
        yield tree


def _middles(items: Items) -> Items:
    """The boxes' middles. Where classes interlock, a first split only loses the boxes that straddle it, and no
    tree would start. One grown on the middles may pay as a whole."""
    middles = items.low + (items.high - items.low) // 2
    return items._replace(low=middles, high=middles, boxes=False)


def _refitted(tree: Tree, items: Items, growth: GrowthLimits) -> _Fitted:
    """All leaf values fitted together.

    The values decide each box's worst leaf, and those decide the values. Alternating would oscillate, so the
    assignments are averaged, which is Frank and Wolfe's method on the dual problem.
    """
    starts, leaves = reached_leaves(tree, items.low, items.high)
    values, sums = tree.value, np.zeros((2, *tree.value.shape))
    refits = _REFITS if len(tree.left) > 1 else 1
    for count in range(1, refits + 1):
        share = 2 / (count + 1)
        sums *= 1 - share
        _sum_at_worst(items, starts, leaves, values, share, sums)
        values = sums[0] / (sums[1] + growth.ridge)
    sums *= 0
    _sum_at_worst(items, starts, leaves, values, 1.0, sums)
    score = np.sum(2 * sums[0] * values - (sums[1] + growth.ridge) * values**2)
    values = np.where(
        tree.feature[:, None] < 0, values, tree.value
    )  # a monotone tree is bounded by its splits' own
    return _Fitted(tree._replace(value=values), starts, leaves, float(score))


@kernel
def _sum_at_worst(
    items: Items, starts: Ints, leaves: Ints, values: Floats, share: float, sums: Floats
) -> None:
    for item in range(len(items.residual)):
        leaf = worst_of(leaves[starts[item] : starts[item + 1]], values, items.residual[item])
        for output in range(values.shape[1]):
            sums[0, leaf, output] += share * items.residual[item, output]
            sums[1, leaf, output] += share * items.curvature[item, output]


@kernel
def _add_leads(starts: Ints, leaves: Ints, values: Floats, labels: Ints, leads: Floats) -> None:
    for row in range(len(labels)):
        for rival in range(values.shape[1]):
            lead = -np.inf
            for leaf in leaves[starts[row] : starts[row + 1]]:
                lead = max(lead, values[leaf, rival] - values[leaf, labels[row]])
            leads[row, rival] += lead
