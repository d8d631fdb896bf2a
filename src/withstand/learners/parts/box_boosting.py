"""Boosting for the worst case over a box around each row.

Each row keeps, for every rival class, the sum over trees of the rival's greatest lead in a leaf that its box
reaches. That is an upper bound on the rival's lead anywhere in the box, and the loss is a function of it.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from withstand.arrays import Floats, Ints
from withstand.kernels import kernel
from withstand.learners.parts.bins import Bins, Bytes
from withstand.learners.parts.growth import Growth, Items, Tree, grow, reached_leaves, worst_of
from withstand.learners.parts.training import TrainingSet

T = dict(mix=0.1, warm=0.2, ridge=3.0, share=0.5, boot=1, gain=0.0, refits=8, power=1.0, mc=1e-3, clip=3.0)


def boost_boxes(
    data: TrainingSet, bins: Bins, low: Bytes, high: Bytes, base: Floats, rounds: int, rate: float, depth: int
) -> Iterator[Tree]:
    """The trees, one by one."""
    random = np.random.default_rng(data.seed)
    outputs = 1 if data.classes == 2 else data.classes
    own = data.labels[:, None] == np.arange(data.classes)
    leads = base - base[data.labels, None]
    growth = Growth(depth, T["ridge"], T["gain"], T["mc"], max(T["share"], min(3 / data.width, 1.0)))
    for index in range(rounds):
        probabilities = softmax(leads, axis=1)
        plain = max(T["mix"], 1 - index / rounds / T["warm"])
        weights = random.standard_gamma(data.weights / T["boot"]) * T["boot"] if T["boot"] else data.weights
        weights = weights * (plain + (1 - plain) * 2 * probabilities[own] ** T["power"])
        pull = weights[:, None] * (own - probabilities)[:, -outputs:]
        curvature = weights[:, None] * (probabilities * (1 - probabilities))[:, -outputs:] + 1e-12
        items = Items(low, high, pull, curvature, True)
        tree = grow(items, bins, growth, random.integers(2**63))
        starts, leaves = reached_leaves(tree, low, high)
        sums = np.zeros((2, *tree.value.shape))
        for count in range(1, T["refits"] + 1):
            sums *= (count - 1) / (count + 1)
            _sum_at_worst(items, starts, leaves, tree.value, 2 / (count + 1), sums)
            tree.value[:] = sums[0] / (sums[1] + growth.ridge)
        tree.value[:] = np.clip(tree.value, -T["clip"], T["clip"]) * rate
        values = np.zeros((len(tree.left), data.classes))
        values[:, -outputs:] = tree.value
        _add_leads(starts, leaves, values, data.labels, leads)
        yield tree


@kernel
def _sum_at_worst(
    items: Items, starts: Ints, leaves: Ints, values: Floats, share: float, sums: Floats
) -> None:
    for item in range(len(items.pull)):
        leaf = worst_of(leaves[starts[item] : starts[item + 1]], values, items.pull[item])
        for output in range(values.shape[1]):
            sums[0, leaf, output] += share * items.pull[item, output]
            sums[1, leaf, output] += share * items.curvature[item, output]


@kernel
def _add_leads(starts: Ints, leaves: Ints, values: Floats, labels: Ints, leads: Floats) -> None:
    for row in range(len(labels)):
        for rival in range(values.shape[1]):
            lead = -np.inf
            for leaf in leaves[starts[row] : starts[row + 1]]:
                lead = max(lead, values[leaf, rival] - values[leaf, labels[row]])
            leads[row, rival] += lead
