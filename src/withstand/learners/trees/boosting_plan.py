"""What the two kinds of boosting share: their plan, and the steps that they take."""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.learners.trees.bins import Bins
from withstand.learners.trees.growth import Tree

_LONGEST_STEP = 3.0  # in logits: a Newton step on a nearly flat loss would go much too far


class BoostingPlan(NamedTuple):
    base: Floats  # each class's score before the first tree
    rounds: int
    rate: float
    calm_rate: float  # while the errors hardly matter, and so do nothing to stop the trees from fitting noise
    depth: int
    clean_weight: float  # the share of the loss that is the logistic loss of the rows as they are
    directions: Ints  # for each input: 1 if the score may only rise with it, −1 if only fall, else 0

    @property
    def outputs(self) -> int:
        """The values in a leaf. Of two classes, only the second has one."""
        return 1 if len(self.base) == 2 else len(self.base)

    def step(self, tree: Tree, bins: Bins, unrest: float = 1.0) -> Tree:
        """The tree as it joins the model. With a value for each class, both sides of a margin move."""
        rate = self.rate - (1 - unrest) * (self.rate - self.calm_rate)
        values = np.clip(tree.value, -_LONGEST_STEP, _LONGEST_STEP) * (
            rate if self.outputs == 1 else rate / 2
        )
        tree = tree._replace(value=values)
        return _monotone(tree, bins, self.directions) if self.directions.any() else tree

    def by_class(self, tree: Tree) -> Floats:
        """The tree's values with a column for every class."""
        values = np.zeros((len(tree.value), len(self.base)))
        values[:, -self.outputs :] = tree.value
        return values


def _monotone(tree: Tree, bins: Bins, directions: Ints) -> Tree:
    """The tree with its values clipped, so that all on one side of a constrained split are below all on the other.

    The bound is the middle of the two children's values. A split of the missing values from the rest has no order.
    """
    values = tree.value[:, 0].copy()
    least, most = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for node in np.flatnonzero(tree.feature >= 0):
        feature, children = tree.feature[node], [tree.left[node], tree.left[node] + 1]
        least[children], most[children] = least[node], most[node]
        if directions[feature] and tree.bin[node] < bins.counts[feature] - 1:
            lower, higher = children[:: directions[feature]]
            most[lower] = least[higher] = values[children].clip(least[node], most[node]).mean()
    return tree._replace(value=values.clip(least, most)[:, None])


def feature_share(width: int) -> float:
    """The chance that a node considers an input: a half, raised so that it sees about three."""
    return max(0.5, min(3 / width, 1.0))
