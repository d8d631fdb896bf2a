"""What the two kinds of boosting share: their plan, and the steps that they take."""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats
from withstand.learners.trees.growth import Tree

_LONGEST_STEP = 3.0  # in logits: a Newton step on a nearly flat loss would go much too far


class BoostingPlan(NamedTuple):
    base: Floats  # each class's score before the first tree
    rounds: int
    rate: float
    depth: int

    @property
    def outputs(self) -> int:
        """The values in a leaf. Of two classes, only the second has one."""
        return 1 if len(self.base) == 2 else len(self.base)

    def step(self, tree: Tree) -> Tree:
        """The tree as it joins the model. With a value for each class, both sides of a margin move."""
        rate = self.rate if self.outputs == 1 else self.rate / 2
        return tree._replace(value=np.clip(tree.value, -_LONGEST_STEP, _LONGEST_STEP) * rate)

    def by_class(self, tree: Tree) -> Floats:
        """The tree's values with a column for every class."""
        values = np.zeros((len(tree.value), len(self.base)))
        values[:, -self.outputs :] = tree.value
        return values


def feature_share(width: int) -> float:
    """The chance that a node considers an input: a half, raised so that it sees about three."""
    return max(0.5, min(3 / width, 1.0))
