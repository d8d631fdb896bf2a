"""One decision tree for any loss from the average case to the worst."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from withstand.arrays import Floats, Ints
from withstand.errors import check_count, check_positive
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import Progress, TrainingSet, sums_by
from withstand.learners.trees.binning import binned_boxes, binned_points, binned_rows
from withstand.learners.trees.bins import MISSING, Bins, Bytes
from withstand.learners.trees.growth import MAX_DEPTH, GrowthLimits, Items, Tree, grow, reached_leaves
from withstand.learners.trees.pruning import Labelling, LeafMasses, led_by
from withstand.learners.trees.rules import as_rules, describe_leaf
from withstand.losses import Loss
from withstand.models.geometry import Ensemble, Linear, Link, join_trees
from withstand.perturbations.base import Perturbation

_LEAST_SHARE = 1e-12  # stands for 0 in a logarithm
_TAILS = (0.0, 0.02, 0.1, 0.3)  # shares of a row's draws that its box leaves out at each end
_MEMORY = 400_000_000  # bytes that the default number of draws may take
_MOST_DRAWS = 200


class RobustTreeClassifier(RobustClassifier):
    """One decision tree that stays right under a perturbation.

    Splits are greedy, by Gini's criterion on boxes. Leaves are then labelled and pruned by `loss` itself.

    Parameters
    ----------
    perturbation : Perturbation, optional
        How far each input may be off, in the units of the `X` that reaches this estimator. None is no error.
    loss : Loss, optional
        What a row costs, given its error mass. None is ``Ramp(0.01)``.
    max_depth : int or None, default 4
        At most 64, which None stands for.
    pruning : float, default 0.3
        A split must save this many times the square root of the tree's total loss.
    draws : int, optional
        For each row. By default 200, more for a ρ below 0.01, and fewer where they would pass 400 MB.
    gamma : float, default 0.0
        Train on the set grown by 1 + γ.
    cover : bool, default False
        Train on a finite cover of that grown set instead. It needs a `gamma` above 0, and a `Box`, `Ball` or
        `Warp`.
    class_weight : "balanced" or {label: weight}, optional
        Multiplies the weights of each class's rows. Probabilities are then those among rows so weighted.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    threshold : float, default 0.5
        For two classes: train for, and predict by, "the second class if its probability is above this".
    calibrate : bool, default True
        Give each leaf the shares of its own rows, tempered out of fold. Labels do not depend on it.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    feature_importances_ : ndarray
        Each column's share of the gain in Gini's criterion.
    temperature_ : float
        What the logits are divided by in `predict_proba`.
    threshold_ : float
        The threshold in use.

    Examples
    --------
    >>> import withstand as ws
    >>> X, y = [[0.0, 0.0], [0.1, 5.0]], ["low", "high"]
    >>> model = ws.RobustTreeClassifier(ws.Box(1.0), ws.losses.WorstCase()).fit(X, y)
    >>> model.true_loss(X, y)
    0.0
    """

    core_: Ensemble

    def __init__(
        self,
        perturbation: Perturbation | None = None,
        loss: Loss | None = None,
        max_depth: int | None = 4,
        *,
        pruning: float = 0.3,
        draws: int | None = None,
        gamma: float = 0.0,
        cover: bool = False,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = 1,
        threshold: float = 0.5,
        calibrate: bool = True,
    ) -> None:
        self.perturbation = perturbation
        self.loss = loss
        self.max_depth = max_depth
        self.pruning = pruning
        self.draws = draws
        self.gamma = gamma
        self.cover = cover
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.threshold = threshold
        self.calibrate = calibrate

    def rules(self, digits: int = 6) -> str:
        """The tree as nested conditions on the user's own columns.

        Parameters
        ----------
        digits : int, default 6
            The significant digits of a threshold; 17 gives each exactly. A whole part is never cut short.

        Returns
        -------
        str
            A line for each condition. A leaf has its class, that class's probability, and its training rows. A
            missing number fails every comparison.

        Examples
        --------
        >>> import pandas as pd
        >>> import withstand as ws
        >>> X = pd.DataFrame({"wear": [1.0, 2.0, 3.0, 8.0, 9.0]})
        >>> print(ws.RobustTreeClassifier(calibrate=False).fit(X, ["good"] * 3 + ["worn"] * 2).rules())
        if wear > 5.5:
            worn (100%, 2 rows)
        else:
            good (100%, 3 rows)
        """
        check_is_fitted(self)
        trees, digits = self.core_.trees, check_count("digits", digits, most=17)
        winners, weights = trees.value.argmax(axis=1), getattr(self, "leaf_weights_", None)
        shares = self._probabilities(trees.value)[np.arange(len(winners)), winners]
        unit = "row" if self.class_weight is None else "weighted row"
        leaves = [
            describe_leaf(label, share, None if weights is None else weights[node], unit)
            for node, (label, share) in enumerate(zip(self.classes_[winners], shares, strict=True))
        ]
        return as_rules(trees, self.encoding_, leaves, digits)

    @property
    def _holds_shares(self) -> bool:
        """Whether the leaves hold the probabilities. At another threshold the likeliest class need not win, so
        they hold logits, as boosting's do, and the highest score is still the decision."""
        return self.threshold_ == 0.5

    def _fit_core(self, data: TrainingSet, threads: Threads, progress: Progress) -> Ensemble:
        depth = MAX_DEPTH if self.max_depth is None else self.max_depth
        growth = GrowthLimits(check_count("max_depth", depth, most=MAX_DEPTH), ridge=1e-6)
        pruning = check_positive("pruning", self.pruning, zero=True)
        chances = data.chances(self.draws, _MEMORY // (data.width + 64), _MOST_DRAWS)
        if data.by_hull or data.nothing_moves:
            bins, low, high = binned_boxes(data, MISSING, threads)
            candidates = _from_boxes(data, bins, low, high, growth)
        else:
            bins, binned = binned_points(data, len(chances), MISSING, threads)
            candidates = _from_points(data, bins, binned, chances, growth)
        progress(0.3)
        tree = _best(candidates, pruning).pruned()
        if self.calibrate:
            tree = _with_clean_shares(tree, binned_rows(data, bins), data)
        if not self._holds_shares:
            tree = tree._replace(value=np.log(np.maximum(tree.value, _LEAST_SHARE)))
        return Ensemble(join_trees([tree.fields(bins)], 0), np.zeros(data.classes))

    def _logits(self, scores: Floats) -> Floats:
        return np.log(np.maximum(scores, _LEAST_SHARE)) if self._holds_shares else scores

    def _finished(self, core: Ensemble | Linear) -> Ensemble | Linear:
        assert isinstance(core, Ensemble)
        if self.temperature_ == 1 or not self._holds_shares:
            return core
        values = super()._probabilities(core.trees.value) * (core.trees.feature < 0)[:, None]
        return replace(core, trees=core.trees._replace(value=values))

    def _probabilities(self, scores: Floats) -> Floats:
        return scores if self._holds_shares else super()._probabilities(scores)

    def _link(self) -> Link:
        return Link("identity", divisor=2, shift=1, is_share=True) if self._holds_shares else super()._link()


def _with_clean_shares(tree: Tree, binned: Bytes, data: TrainingSet) -> Tree:
    """Probabilities are asked of rows as they are, not of their sets. Each leaf has one more row, of all classes."""
    cells = reached_leaves(tree, binned, binned)[1] * data.classes + data.labels
    counts = sums_by(cells, data.weights, tree.value.size).reshape(tree.value.shape) + data.class_shares
    return tree._replace(value=np.array([*map(led_by, counts, tree.value.argmax(axis=1))]))


def _best(candidates: Iterator[Labelling], pruning: float) -> Labelling:
    """The price of a split grows with the root of the loss, as the noise in that does, so a tree that fits
    every row is kept whole."""
    labellings = list(candidates)
    for labelling in labellings:
        labelling.improve(0.0)
    price = pruning * math.sqrt(max(min(labelling.total_loss for labelling in labellings), 0.0))
    if price > 0:
        for labelling in labellings:
            labelling.improve(price)
    return min(labellings, key=lambda labelling: labelling.total_loss + price * labelling.splits())


def _items(data: TrainingSet, low: Bytes, high: Bytes, labels: Ints, weights: Floats) -> Items:
    """Least squares on the classes' indicators, which is Gini's criterion."""
    first = 1 if data.classes == 2 else 0  # of two classes, only the second has a value
    indicators = labels[:, None] == np.arange(first, data.classes)
    residual = weights[:, None] * (indicators - 1 / max(data.classes, 2))
    return Items(low, high, residual, np.repeat(weights[:, None], residual.shape[1], axis=1), low is not high)


def _from_boxes(
    data: TrainingSet, bins: Bins, low: Bytes, high: Bytes, growth: GrowthLimits
) -> Iterator[Labelling]:
    tree = grow(_items(data, low, high, data.labels, data.weights), bins, growth)
    starts, leaves = reached_leaves(tree, low, high)
    rows = np.repeat(np.arange(len(data)), np.diff(starts))
    yield Labelling(tree, LeafMasses(rows, leaves, np.ones(len(rows))), data)


def _from_points(
    data: TrainingSet, bins: Bins, binned: Bytes, chances: Floats, growth: GrowthLimits
) -> Iterator[Labelling]:
    """Trees grown on boxes that hold more and less of each row's points, and one on the points themselves."""
    count = len(chances)
    by_row = binned.reshape(data.width, len(data), count)
    ranks = np.unique((np.array(_TAILS) * count).astype(np.int64))
    ends = np.stack([np.sort(each, kind="stable")[:, [*ranks, *(-1 - ranks)]].T for each in by_row], axis=1)
    ends = np.ascontiguousarray(ends)
    batches = [
        _items(data, low, high, data.labels, data.weights)
        for low, high in zip(*np.split(ends, 2), strict=True)
    ]
    some = np.linspace(0, count - 1, min(count, max(400_000 // len(data), 1), 32)).astype(np.int64)
    points = np.ascontiguousarray(by_row[:, :, some]).reshape(data.width, -1)
    weights = np.outer(data.weights, chances[some] + 1e-12).ravel() * count / len(some)
    batches.append(_items(data, points, points, np.repeat(data.labels, len(some)), weights))
    for items in batches:
        tree = grow(items, bins, growth)
        yield Labelling(tree, _leaf_masses(tree, binned, chances), data)


def _leaf_masses(tree: Tree, binned: Bytes, chances: Floats) -> LeafMasses:
    keys = reached_leaves(tree, binned, binned)[1].reshape(-1, len(chances))
    # One key for each pair of a row and a leaf.
    keys += len(tree.left) * np.arange(len(keys))[:, None]
    order = np.argsort(keys, axis=1, kind="stable")
    cells = np.take_along_axis(keys, order, axis=1).ravel()
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    rows, leaves = np.divmod(cells[firsts], len(tree.left))
    return LeafMasses(rows, leaves, np.add.reduceat(chances[order].ravel(), firsts))
