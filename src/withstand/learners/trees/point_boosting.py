"""Boosting on points of each row's set: draws, or the images under a finite family.

Every point keeps its class probabilities. A round weighs each point's logistic gradient by the slope of the
surrogate at its row, and grows a tree on a sample of the points, picked in proportion to their gradients.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from withstand.arrays import Floats
from withstand.learners.parts.surrogate import Surrogate
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import TrainingSet
from withstand.learners.trees.binning import binned_rows
from withstand.learners.trees.bins import Bins, Bytes
from withstand.learners.trees.boosting_plan import BoostingPlan, feature_share
from withstand.learners.trees.growth import GrowthLimits, Items, Tree, grow
from withstand.learners.trees.points import Points, add_tree, sample_of

# The surrogate's share of the points' gradient; the rest is the logistic loss's. It starts at 0, since a loss that
# saturates would give up on hard rows at once, and what it leaves keeps those rows' clean accuracy.
_SURROGATE_SHARE = 0.78
_MOST_SHARE = 0.95  # where the rows as they are have a weight of their own, and do that job
_CALM_SHARE = 0.3  # of the surrogate's share, where the errors hardly matter
_FULL_UNREST = 0.03  # the part of the model's doubt that the errors must cause, to count in full
_WARM_UP = 0.15  # of the rounds
_WIDTHS = (2.5, 1.0)  # of the surrogate, in the first round and the last
_BAG = 0.6  # the chance that a tree sees a row
_POINTS_PER_ROW = 4  # that a tree is grown on
_RIDGE = 10.0  # times the mean mass, up to 1: a fixed ridge would stall a model that is nearly always right


def boost_points(
    data: TrainingSet, bins: Bins, binned: Bytes, chances: Floats, plan: BoostingPlan, threads: Threads
) -> Iterator[Tree]:
    """The trees, one by one."""
    random, unrest = np.random.default_rng(data.seed), 0.0
    points, clean = Points.of(binned, chances, data.labels, plan.base, threads), None
    if plan.clean_weight:
        clean = Points.of(binned_rows(data, bins), np.ones(1), data.labels, plan.base, threads)
    size = min(max(_POINTS_PER_ROW * len(data), 1000), max(len(data) // 4, 100_000))
    full_share = 0.0 if data.nothing_moves else min(_SURROGATE_SHARE + plan.clean_weight / 2, _MOST_SHARE)
    sway = np.minimum(data.weights, np.sqrt(data.weights))  # a heavy row is bagged as if it were so many rows
    for index in range(plan.rounds):
        done = index / plan.rounds
        if index % 10 == 0:
            surrogate = Surrogate.of(data.loss, len(chances), _WIDTHS[0] + (_WIDTHS[1] - _WIDTHS[0]) * done)
        if unrest < 1:
            unrest = max(unrest, _unrest(points, data.weights))
        share = min(full_share, done / _WARM_UP) * (_CALM_SHARE + (1 - _CALM_SHARE) * unrest)
        bagged = _BAG * data.weights + sway * ((random.random(len(data)) < _BAG) - _BAG)
        weights = (1 - plan.clean_weight) * bagged
        steep = share * _steepness(points, surrogate, weights)
        items = sample_of(points, (1 - share) * weights, steep, size, plan.outputs, random.random())
        if clean is not None:
            plain = plan.clean_weight * bagged
            items = _joined(items, sample_of(clean, plain, 0 * plain, size, plan.outputs, random.random()))
        ridge = min(max(_RIDGE * float(points.mass.mean()), 0.01), 1.0)
        growth = GrowthLimits(plan.depth, ridge, 0.0, 1e-3, feature_share(data.width))
        tree = plan.step(
            grow(items, bins, growth, int(random.integers(2**63)), plan.directions), bins, unrest
        )
        for each in (points,) if clean is None else (points, clean):
            add_tree(each, tree, plan.by_class(tree), threads)
        yield tree


def _unrest(points: Points, weights: Floats) -> float:
    """How much the errors matter to the model so far, from 0 to 1.

    The variance of being wrong has a part between a row's points, and a part within each. If the first is nearly
    nothing, the surrogate mistakes every doubtful row for a broken one, and gives up on it for no gain.
    """
    whole = np.sum(weights * points.mass * (1 - points.mass))
    between = whole - np.sum(weights * points.spread)
    return min(float(between / max(whole, 1e-6 * weights.sum())) / _FULL_UNREST, 1.0)


def _steepness(points: Points, surrogate: Surrogate, weights: Floats) -> Floats:
    """The surrogate's slope in each row's mass, scaled so that its gradients total the logistic loss's."""
    mass = np.clip(points.mass, 1e-12, 1 - 1e-7)
    slopes = weights * surrogate.slope(logit(mass)) / (mass * (1 - mass))
    total = np.sum(np.abs(slopes) * points.spread)
    return np.asarray(slopes * (np.sum(weights * mass) / total if total > 1e-30 else 0.0))


def _joined(first: Items, second: Items) -> Items:
    bins = np.hstack([first.low, second.low])
    residual, curvature = (np.vstack(pair) for pair in zip(first[2:4], second[2:4], strict=True))
    return Items(bins, bins, residual, curvature, False)
