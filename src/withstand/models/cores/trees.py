"""A tree ensemble on the user's own columns, with what the engine needs to know about its rounding."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.models.black_box import BlackBox
from withstand.models.cores.rerouting import blank_as_missing, on_columns
from withstand.models.geometry import Ensemble, Geometry, Opaque, Trees, cuts_of, winners
from withstand.models.steps.feature_map import FeatureMap
from withstand.references import by_reference
from withstand.rounding import DOUBLE_EPSILON, EXACT_TOTAL, GRID, SINGLE_EPSILON, leaf_sum_error, on_grid


@by_reference
class Layout(NamedTuple):
    """What the kernels read beside the trees.

    The source model's gap between two classes' scores is within a rounding bound of ours: the fixed one, plus
    that of each leaf that is reached. Where sums are exact there is none, and `base` holds a nudge that breaks ties
    as the source does.
    """

    base: Floats
    fixed_error: float
    leaf_error: Floats
    largest_leaf_error: float
    cut_start: Ints  # column j's thresholds are cuts[cut_start[j]:cut_start[j + 1]], in order
    cuts: Floats
    splits: (
        Ints  # for each node, side by side: (column, cut, left, right). A child that is leaf n is given as ~n
    )


@dataclass(eq=False, kw_only=True)
class Forest(BlackBox):
    """A model that sums the leaves of trees."""

    kind: ClassVar[str] = "forest"
    is_imported: ClassVar[bool] = True
    is_known_steady: ClassVar[bool] = True

    ensemble: Ensemble
    error: float = 0.0  # as in `Geometry`
    twin: "Forest | None" = None  # the model as it is in doubles, if the user has float32 and that differs
    has_bands: bool = (
        False  # whether the source may reach other leaves at a point that is next to a threshold
    )

    @classmethod
    def build(cls, model: BlackBox, geometry: Geometry, mapping: FeatureMap) -> "Forest":
        """The forest on the user's columns."""
        assert isinstance(geometry.core, Ensemble)
        ensemble = replace(geometry.core, trees=rerouted(geometry, mapping))
        return cls(**vars(replace(model, tables=mapping.tables)), ensemble=ensemble, error=geometry.error)

    @cached_property
    def _total(self) -> float:
        """A bound on the size of any partial sum of two classes' scores."""
        trees = self.ensemble.trees
        largest = (
            np.maximum.reduceat(np.abs(trees.value).max(axis=1), trees.roots) if len(trees.roots) else 0.0
        )
        by_class = np.abs(self.ensemble.base) + (
            np.sum(largest)
            if trees.value.shape[1] > 1
            else np.bincount(trees.first_class, largest, len(self.ensemble.base))
        )
        return float(np.sort(by_class)[-2:].sum())

    def rounding_bound(self, epsilon: float | None = None) -> float:
        """A bound on the error in a gap between two scores, in the source's floats by default."""
        return leaf_sum_error(
            len(self.ensemble.trees.roots), self._total, epsilon or self.ensemble.epsilon
        ) + (0 if epsilon else self.error)

    @cached_property
    def leaf_classes(self) -> Ints | None:
        """For a single tree, the class of each leaf and −1 at splits; None if rounding could change one."""
        trees, base = self.ensemble.trees, self.ensemble.base
        if len(trees.roots) != 1 or len(base) < 2:
            return None
        scores = np.tile(base, (len(trees.value), 1))
        scores[:, trees.first_class[0] : trees.first_class[0] + trees.value.shape[1]] += trees.value
        second, best = np.sort(scores[trees.feature < 0], axis=1)[:, -2:].T
        sure_ties = (self.ensemble.epsilon <= DOUBLE_EPSILON or not base.any()) and not self.error
        if np.any((best - second <= self.rounding_bound()) & ((best > second) | (not sure_ties))):
            return None
        return np.where(trees.feature < 0, winners(scores, self.ensemble.ties_to_last), -1)

    @cached_property
    def arrays(self) -> tuple[Trees, Layout]:
        """The trees and their layout, for any margins."""
        return self._laid_out(by_tie_rule=False)

    @cached_property
    def voting_arrays(self) -> tuple[Trees, Layout]:
        """The same for margins that only say which class wins. A single tree's leaves become whole votes."""
        forest = self if self.leaf_classes is None else self._as_votes(self.leaf_classes)
        return forest._laid_out(by_tie_rule=True)

    def _as_votes(self, leaf_classes: Ints) -> "Forest":
        classes = len(self.ensemble.base)
        votes = (leaf_classes[:, None] == np.arange(classes)).astype(np.float64)
        trees = self.ensemble.trees._replace(value=votes, first_class=np.zeros(1, np.int32))
        return replace(self, ensemble=Ensemble(trees, np.zeros(classes)), error=0.0)

    def _laid_out(self, by_tie_rule: bool) -> tuple[Trees, Layout]:
        trees, base = self.ensemble.trees, self.ensemble.base
        nudge = 8 * self.rounding_bound(DOUBLE_EPSILON)  # above the errors in our own sums
        ranks = np.arange(len(base)) * (1 if self.ensemble.ties_to_last else -1)
        rounded = np.asarray(~on_grid(trees.value).all(axis=1))
        exact_start = on_grid(base).all() and self._total < EXACT_TOTAL and nudge * len(base) < 0.25 / GRID
        fine_enough = self.ensemble.epsilon <= (DOUBLE_EPSILON if rounded.any() else SINGLE_EPSILON)
        if by_tie_rule and exact_start and fine_enough and not self.error:
            base, fixed, errors = base + nudge * ranks, 0.0, rounded * nudge * (len(base) + 1)
        else:
            base, fixed, errors = (
                base.astype(np.float64),
                self.rounding_bound() + nudge,
                np.zeros(len(rounded)),
            )
        # A category is a cut too, so that a row's cells do not depend on the other rows' categories.
        cut_start, cuts, node_cut = cuts_of(trees, self.schema.width, self.tables)
        children = (np.where(trees.feature[side] < 0, ~side, side) for side in (trees.left, trees.right))
        splits = np.column_stack([trees.feature, node_cut, *children]).astype(np.int32, copy=False)
        return trees, Layout(base, fixed, errors, float(errors.max(initial=0)), cut_start, cuts, splits)


def rerouted(geometry: Geometry, mapping: FeatureMap) -> Trees:
    """A model's trees, as its library walks them, on the user's columns."""
    core = geometry.core
    assert isinstance(core, Ensemble)
    trees = core.trees
    sizes = np.abs(trees.threshold[trees.feature >= 0])
    if (
        geometry.integers_in_single
        and np.any((sizes >= 2**24) & (sizes < 2**64))
        and mapping.may_give_integers()
    ):
        raise Opaque("it rounds an array of large integers to float32, so give it floats")
    if geometry.thresholds_in is not None:
        trees = trees._replace(threshold=geometry.thresholds_in(trees.threshold, mapping.form()))
    if geometry.blank is not None:
        trees = blank_as_missing(trees, *geometry.blank, geometry.blank_splits)
    if geometry.sparse_zeros_missing and mapping.leaves_zeros_out():
        trees = blank_as_missing(trees, 0.0, 0.0)
    return (geometry.reroute or on_columns)(trees, mapping)
