"""The geometry of a model: its trees, halfspaces or layers, and how its features come from the user's columns.

Every importer, and each of our own learners, describes a model in these terms. Scores always have a column for
each class and the highest wins, so a binary model with one score gives class 0 a score of zero.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from withstand.arrays import Bools, Floats, Ints
from withstand.errors import InputError
from withstand.kernels import kernel
from withstand.models.cores.blocks import Layers
from withstand.models.graph.operation import Operation
from withstand.references import by_reference


class Opaque(Exception):
    """A model's geometry cannot be imported faithfully. The message says why."""


@by_reference
class Trees(NamedTuple):
    """Trees in flat arrays with an entry per node. A child always comes after its parent."""

    roots: Ints  # int32, for each tree
    first_class: Ints  # int32, for each tree: the class that the first column of its leaf values adds to
    feature: Ints  # int32; −1 at a leaf
    threshold: Floats  # a double goes left if it is at most this
    left: Ints  # int32
    right: Ints  # int32
    missing_left: Bools
    value: Floats  # (nodes, 1) or (nodes, classes); 0 where the node is no leaf


def as_trees(**fields: Any) -> Trees:
    """`Trees` with the types and layout that the kernels are compiled for."""
    types = {"threshold": np.float64, "value": np.float64, "missing_left": np.bool_}
    return Trees(
        **{name: np.array(array, types.get(name, np.int32), order="C") for name, array in fields.items()}
    )


def below_in_single(bound: Any) -> Floats:
    """The greatest double that rounds to a float32 below `bound`, itself a float32."""
    bound = np.asarray(bound, dtype=np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        middle = (np.nextafter(bound, np.float32(-np.inf)).astype(np.float64) + bound) / 2
        return np.where(middle.astype(np.float32) < bound, middle, np.nextafter(middle, -np.inf))


def at_most_in_single(bound: Floats) -> Floats:
    """The greatest double that rounds to a float32 of at most `bound`."""
    with np.errstate(over="ignore"):
        rounded = bound.astype(np.float32)
        return below_in_single(np.where(rounded > bound, rounded, np.nextafter(rounded, np.float32(np.inf))))


def rounding_to(value: float, in_single: bool) -> tuple[float, float]:
    """The least and the greatest double that equal a value, once both are rounded to float32 if `in_single`."""
    if not in_single:
        return value, value
    single = np.array([value], dtype=np.float32)
    return np.nextafter(below_in_single(single)[0], np.inf), at_most_in_single(single.astype(np.float64))[0]


def join_trees(trees: Sequence[dict[str, Any]], first_class: Any) -> Trees:
    """Join trees that are given by the per-node fields of `Trees`, with nodes numbered within each tree."""
    sizes = [len(tree["feature"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    fields = {name: np.concatenate([tree[name] for tree in trees]) for name in Trees._fields[2:]}
    leaf = fields["left"] < 0
    fields["feature"] = np.where(leaf, -1, fields["feature"])
    fields["value"] = np.where(leaf[:, None], fields["value"].reshape(len(leaf), -1), 0.0)
    for side in ("left", "right"):
        fields[side] = np.where(leaf, -1, fields[side] + np.repeat(roots, sizes))
    return as_trees(roots=roots, first_class=np.broadcast_to(first_class, len(trees)), **fields)


def cuts_of(trees: Trees, width: int, more: Mapping[int, Floats]) -> tuple[Ints, Floats, Ints]:
    """The distinct thresholds and `more` values of each feature in order: where each feature's start, all of them,
    and the place of each node's."""
    splits = np.flatnonzero(trees.feature >= 0)
    columns = np.concatenate([trees.feature[splits], *(np.full(len(v), j) for j, v in more.items())])
    values = np.concatenate([trees.threshold[splits], *more.values()])
    order = np.lexsort((values, columns))
    columns, values = columns[order], values[order]
    new = np.ones(len(order), dtype=bool)
    new[1:] = (columns[1:] != columns[:-1]) | (values[1:] != values[:-1])
    position = np.empty(len(order), dtype=np.int32)
    position[order] = np.cumsum(new) - 1
    node_cut = np.zeros(len(trees.feature), dtype=np.int32)
    node_cut[splits] = position[: len(splits)]
    return np.searchsorted(columns[new], np.arange(width + 1)), values[new], node_cut


def chained(trees: Sequence[Trees]) -> Trees:
    """The trees of several ensembles as one. Leaves with fewer values than others get zeros."""
    starts = np.cumsum([0, *(len(each.feature) for each in trees)])
    width = max(each.value.shape[1] for each in trees)
    moved = (
        each._replace(
            roots=each.roots + start,
            left=np.where(each.left < 0, -1, each.left + start),
            right=np.where(each.left < 0, -1, each.right + start),
            value=np.pad(each.value, ((0, 0), (0, width - each.value.shape[1]))),
        )
        for each, start in zip(trees, starts, strict=False)
    )
    return as_trees(**dict(zip(Trees._fields, map(np.concatenate, zip(*moved, strict=True)), strict=True)))


@dataclass(eq=False)
class Ensemble:
    """A class's score is its `base` plus a leaf value from each of its trees."""

    trees: Trees
    base: Floats
    ties_to_last: bool = False  # else the first of the best classes wins
    epsilon: float = 2.0**-52  # of the floats in which the source model sums

    def scores(self, features: Floats) -> Floats:
        """The score of each class, for each row of features."""
        self._check(features.shape[1])
        out = np.tile(self.base, (len(features), 1))
        _add_leaves(self.trees, np.require(features, np.float64, ["C", "W"]), out)
        return out

    def _check(self, width: int) -> None:
        """Kernels trust their indices, and these arrays may have come from a file."""
        trees, nodes = self.trees, len(self.trees.feature)
        inner = np.flatnonzero(trees.feature >= 0)
        if not (
            all(len(array) == nodes for array in trees[2:])
            and len(trees.first_class) == len(trees.roots)
            and np.all((trees.roots >= 0) & (trees.roots < nodes))
            and np.all(
                (trees.first_class >= 0) & (trees.first_class + trees.value.shape[1] <= len(self.base))
            )
            and np.all(trees.feature < width)
            and all(
                np.all((side[inner] > inner) & (side[inner] < nodes)) for side in (trees.left, trees.right)
            )
        ):
            raise InputError("the model's trees are damaged")


@dataclass(eq=False)
class Linear:
    """A class's score is `weights[class] @ features + bias[class]`."""

    weights: Floats
    bias: Floats
    ties_to_last: bool = False
    epsilon: float = 2.0**-52
    sizes: Floats | None = None  # what rounding errors scale with, for each feature, if not the weights

    def scores(self, features: Floats) -> Floats:
        """The score of each class, for each row of features."""
        return features @ self.weights.T + self.bias


def winners(scores: Floats, ties_to_last: bool) -> Ints:
    """The position of each row's highest score."""
    return scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1) if ties_to_last else scores.argmax(axis=1)


class Feature(NamedTuple):
    """How one input of a core depends on the user's columns.

    | kind | it is | |
    |---|---|---|
    | affine | slope·x + offset, with a slope of at least 0 | |
    | increasing | a function of the column that never falls, even in floats | |
    | curved | another function of it | slope·s + offset, where s is an `output` of its `stage`, or else x |
    | mixed | a function of several columns | likewise |
    | stepped | constant between `edges`, which lie on input number `output` of its `stage` | |
    | table | any function of the column, which must then take few values | |
    | joint | any function of its `stage`'s columns, which must all take few values | |
    """

    column: int  # or the first of them
    kind: Literal["affine", "increasing", "curved", "mixed", "stepped", "table", "joint"] = "affine"
    slope: float = 1.0
    offset: float = 0.0
    offset_size: float = 0.0  # the sum of the sizes of the offsets that went into it, for rounding errors
    marker: float | None = None  # a value of the column that an imputer replaces
    stage: "Stage | None" = None
    output: int = 0
    edges: tuple[float, ...] = ()  # the greatest value before each step
    cause: str = ""  # why it has no formula, if a step is run and not imported

    @property
    def columns(self) -> frozenset[int]:
        """Those that it may depend on."""
        if self.stage is not None and self.kind in ("mixed", "joint"):
            return self.stage.columns
        return frozenset([self.column])


@dataclass(eq=False)
class Stage:
    """A step's `operation`, and its input: the `features` that `transform` makes of the model's own input."""

    operation: Operation | None
    features: Sequence[Feature]
    transform: Callable[[Any], Any] | None = None

    @cached_property
    def columns(self) -> frozenset[int]:
        return frozenset().union(*{feature.columns for feature in self.features})


class Link(NamedTuple):
    """How a model's number follows from the gap of its second score over its first: function((gap + shift)/divisor).

    The number is a regressor's prediction, or the probability of the second of two classes.
    """

    function: Literal["identity", "logistic", "exp"] = "identity"
    divisor: float = 1.0
    shift: float = 0.0
    epsilon: float = 2.0**-52  # of the floats in which the source works it out
    spacing: float = (
        0.0  # if above 0, each gap is a multiple of this, and `value` is the source's to the last bit
    )
    floor: float = 0.0  # an error of the source's that does not shrink with the number
    is_share: bool = False  # whether the identity gives a share of votes, or a mean of probabilities

    @property
    def ends(self) -> tuple[float, float]:
        """What the source's number is known to lie between, at any gap."""
        if self.is_share or self.function == "logistic":
            return 0 - self.floor, 1 + self.floor
        return -np.inf, np.inf

    def value(self, gap: Floats) -> Floats:
        inner = (gap + self.shift) / self.divisor
        with np.errstate(over="ignore"):
            return np.asarray(
                {"identity": np.positive, "logistic": expit, "exp": np.exp}[self.function](inner)
            )

    def gap(self, value: Floats) -> Floats:
        """The inverse of `value`, which is infinite beyond its range."""
        with np.errstate(divide="ignore"):
            if self.function != "identity":
                value = (
                    logit(np.clip(value, 0, 1))
                    if self.function == "logistic"
                    else np.log(np.maximum(value, 0))
                )
        return np.asarray(value * self.divisor - self.shift)

    def error(self, value: Any) -> Any:
        """A bound on the rounding of the link itself, the source's and ours, where it gives about `value`."""
        size = np.abs(value)
        if self.function == "identity":
            return 8 * self.epsilon * (size + abs(self.shift / self.divisor)) + self.floor
        relative = 8 * self.epsilon * size * (1 + np.abs(np.log(np.maximum(size, 1e-300)))) + self.floor
        return relative + (
            2.0**-49 if self.function == "logistic" else 1e-37
        )  # a softmax; underflow in float32


class Cut(NamedTuple):
    """A decision for the `positive` one of two classes where its probability, or its score, reaches a threshold."""

    threshold: float
    positive: int = 1
    of_probability: bool = True


class Member(NamedTuple):
    """A model inside another, which asks it for something by class, or for a regressor's number."""

    geometry: "Geometry"
    gives: Literal["scores", "probabilities", "votes", "number"]
    answer: Callable[[Any], Any]  # the source's own, to check the import against
    then: Sequence[Operation] = ()  # what becomes of it, in turn


@dataclass(eq=False)
class Combination:
    """A class's score is its `base` plus what the `operations` make, in turn, of all the members' results."""

    members: Sequence[Member]
    operations: Sequence[Operation]
    base: Floats
    ties_to_last: bool = False
    epsilon: float = 2.0**-23  # members often answer in float32


@dataclass(eq=False)
class Geometry:
    """A model's `core`, after a `transform` that turns the model's input into `features`."""

    core: Ensemble | Linear | Layers | Combination
    # The source model's own raw scores of its input, to check the import against.
    scores: Callable[[Any], Any]
    features: Sequence[Feature] | None = None  # None if they are the columns themselves
    transform: Callable[[Any], Any] | None = None
    blank: tuple[float, float] | None = None  # trees treat features in this closed range as missing
    sparse_zeros_missing: bool = False  # and those that a sparse matrix leaves out
    # The thresholds for features in a container of some class, if that matters.
    thresholds_in: Callable[[Floats, type], Floats] | None = None
    # Given the trees and a `FeatureMap`, the trees on the columns, if their splits are not thresholds on features.
    reroute: Callable[[Trees, Any], Trees] | None = field(default=None, kw_only=True)
    integers_in_single: bool = False  # whether it reads an array of integers as float32
    link: Link | None = None
    # With more than two classes, the probabilities are scores/divisor, or the softmax of that if this is logistic.
    spread: Link = field(default=Link("logistic"), kw_only=True)
    is_regression: bool = False  # then its link stands in for `scores` in the import's check
    cut: Cut | None = None  # if the model's own decision is not its highest score
    error: float = 0.0  # how far from zero the gap between two scores may be when the decision turns
    blank_splits: Bools | None = None  # for each node, whether `blank` holds there, unless it does at all


@kernel
def _add_leaves(trees: Trees, features: Floats, scores: Floats) -> None:
    for first in range(0, len(features), 128):  # rows in blocks, so that they and one tree stay in cache
        for tree in range(len(trees.roots)):
            for row in range(first, min(first + 128, len(features))):
                node = trees.roots[tree]
                while trees.feature[node] >= 0:
                    value = features[row, trees.feature[node]]
                    goes_left = (value <= trees.threshold[node]) | (
                        math.isnan(value) & trees.missing_left[node]
                    )
                    node = trees.left[node] if goes_left else trees.right[node]
                for index in range(trees.value.shape[1]):
                    scores[row, trees.first_class[tree] + index] += trees.value[node, index]
