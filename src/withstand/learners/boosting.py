"""Boosted trees for any loss from the average case to the worst."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Ints
from withstand.errors import InputError, check_count, check_share
from withstand.learners.parts import clean_budget
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.learners.trees.binning import binned_boxes, binned_points
from withstand.learners.trees.bins import Bins
from withstand.learners.trees.boosting_plan import BoostingPlan
from withstand.learners.trees.box_boosting import boost_boxes
from withstand.learners.trees.growth import Tree
from withstand.learners.trees.point_boosting import boost_points
from withstand.losses import Loss
from withstand.models.geometry import Ensemble, join_trees
from withstand.perturbations.base import Perturbation
from withstand.perturbations.box import Box

_MEMORY = 700_000_000  # bytes that the default number of draws may take
_MOST_DRAWS = 96
_SEARCH = 0.85  # of a fit with `max_clean_loss`: the share that goes to choosing the clean weight
_MANY_ROWS = 2000  # which bear deeper trees, unless every box that straddles a split is lost


class RobustBoostingClassifier(RobustClassifier):
    """Gradient-boosted trees that stay right under a perturbation.

    It lowers a smooth surrogate of `loss`, so a fit is not promised to be the best; `true_loss` measures the loss
    itself. Without a perturbation it is ordinary boosting.

    Parameters
    ----------
    perturbation : Perturbation, optional
        How far each input may be off, in the units of the `X` that reaches this estimator. None is no error.
    loss : Loss, optional
        What a row costs, given its error mass. None is ``Ramp(0.01)``.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    n_estimators : int, default 100
        The most trees. Each has a value for every class.
    max_depth : int, optional
        At most 12. By default 5 for two classes, and up to 8 for more. From 2,000 rows on it is 2 deeper, up to 8,
        except for the worst case over a box.
    learning_rate : float, optional
        In (0, 1]. By default 0.8 for the worst case over a box, and otherwise 0.3, or down to 0.12 on few rows
        while the errors hardly matter.
    draws : int, optional
        For each row. By default 96, more for a ρ below 0.01, and fewer where they would pass 700 MB.
    gamma : float, default 0.0
        Train on the set grown by 1 + γ.
    cover : bool, default False
        Train on a finite cover of that grown set instead. It needs a `gamma` above 0, and a `Box`, `Ball` or
        `Warp`.
    class_weight : "balanced" or {label: weight}, optional
        Multiplies the weights of each class's rows. Probabilities are then those among rows so weighted.
    threshold : float, default 0.5
        For two classes: train for, and predict by, "the second class if its probability is above this".
    calibrate : bool, default True
        Fit the `temperature_` of `predict_proba` out of fold. Labels do not depend on it.
    clean_weight : float, default 0.0
        The share of the loss that is on the rows as they are, from 0 to ordinary boosting at 1.
    max_clean_loss : float, optional
        Choose the least clean weight at which cross-validation finds the clean accuracy within this much of
        ordinary boosting's, such as 0.01 for one point. New rows may lose more.
    monotonic_cst : {column: 1 or -1} or array, optional
        For two classes. The second class's probability can only rise with a column that has 1, and only fall with
        one that has −1. An array has 0 for the others.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    feature_importances_ : ndarray
        Each column's share of the variation in the scores over the training rows.
    temperature_ : float
        What the logits are divided by in `predict_proba`.
    threshold_ : float
        The threshold in use.
    clean_weight_ : float
        The clean weight in use.
    clean_loss_ : float
        The clean accuracy that cross-validation found it to cost, with no limits. It is NaN without
        `max_clean_loss`.

    Examples
    --------
    >>> import numpy as np
    >>> import withstand as ws
    >>> X, y = np.arange(40.0).reshape(-1, 1), [0] * 20 + [1] * 20
    >>> model = ws.RobustBoostingClassifier(ws.Box(0.4)).fit(X, y)
    >>> model.predict([[3.0], [30.0]]).tolist()
    [0, 1]
    """

    # As in `RobustClassifier`, for stored models that are older than these settings.
    clean_weight: float = 0.0
    max_clean_loss: float | None = None
    monotonic_cst: Any = None

    def __init__(
        self,
        perturbation: Perturbation | None = None,
        loss: Loss | None = None,
        random_state: Any = 0,
        n_jobs: int | None = 1,
        *,
        n_estimators: int = 100,
        max_depth: int | None = None,
        learning_rate: float | None = None,
        draws: int | None = None,
        gamma: float = 0.0,
        cover: bool = False,
        class_weight: Any = None,
        threshold: float = 0.5,
        calibrate: bool = True,
        clean_weight: float = 0.0,
        max_clean_loss: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self.perturbation = perturbation
        self.loss = loss
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.draws = draws
        self.gamma = gamma
        self.cover = cover
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.threshold = threshold
        self.calibrate = calibrate
        self.clean_weight = clean_weight
        self.max_clean_loss = max_clean_loss
        self.monotonic_cst = monotonic_cst

    def _settle(self, data: TrainingSet, threads: Threads, progress: Progress) -> float:
        weight = check_share("clean_weight", self.clean_weight, zero=True, one=True)
        if self.max_clean_loss is None:
            self.clean_weight_, self.clean_loss_ = weight, math.nan
            return 0.0
        if weight:
            raise InputError("max_clean_loss chooses the clean_weight, so give only one of them")
        self.clean_weight_, self.clean_loss_ = clean_budget.choose(
            data,
            lambda part, weight: self._ensemble(part, weight, threads, lambda done: None),
            check_share("max_clean_loss", self.max_clean_loss, zero=True),
            lambda done: progress(_SEARCH * done),
        )
        return _SEARCH

    def _fit_core(self, data: TrainingSet, threads: Threads, progress: Progress) -> Ensemble:
        return self._ensemble(data, self.clean_weight_, threads, progress)

    def _ensemble(
        self, data: TrainingSet, clean_weight: float, threads: Threads, progress: Progress
    ) -> Ensemble:
        if clean_weight == 1:
            data, clean_weight = replace(data, measure=Box()._measure(data.measure.schema)), 0.0
        plan = self._plan(data, clean_weight)
        bins, trees = self._boost(data, plan, threads)
        base, kept = plan.base.copy(), []
        if np.count_nonzero(data.class_shares) == 1:  # one class needs no trees
            trees = iter(())
        for done, tree in enumerate(trees, 1):
            if len(tree.left) > 1:
                kept.append(tree)
            else:
                base += plan.by_class(tree)[0]
            progress(done / plan.rounds)
        fields = [tree.fields(bins) for tree in kept or [Tree.leaves(1, plan.outputs)]]
        return Ensemble(join_trees(fields, data.classes - plan.outputs), base)

    def _plan(self, data: TrainingSet, clean_weight: float) -> BoostingPlan:
        is_deep = len(data) >= _MANY_ROWS and (clean_weight > 0 or not data.by_hull)
        depth = min(4 + math.ceil(math.log2(data.classes)) + 2 * is_deep, 8)
        if self.learning_rate is not None:
            rate = calm_rate = check_share("learning_rate", self.learning_rate, one=True)
        elif data.by_hull:
            rate = calm_rate = 0.8
        else:
            rate, calm_rate = 0.3, min(0.12 * math.sqrt(max(len(data) / 1000, 1)), 0.3)
        log_shares = np.log(np.maximum(data.class_shares, 1e-12))
        return BoostingPlan(
            log_shares - log_shares[0],
            math.ceil(check_count("n_estimators", self.n_estimators) * data.effort),
            rate,
            calm_rate,
            check_count("max_depth", depth if self.max_depth is None else self.max_depth, most=12),
            clean_weight,
            self._directions(data),
        )

    def _directions(self, data: TrainingSet) -> Ints:
        """`monotonic_cst`, for each input."""
        schema = data.measure.schema
        given: Any = {} if self.monotonic_cst is None else self.monotonic_cst
        by_name = isinstance(given, Mapping | pd.Series)
        entries = list(dict(given).items() if by_name else enumerate(np.ravel(given).tolist()))
        if not by_name and len(entries) != schema.width:
            raise InputError(
                f"monotonic_cst needs {{column: 1 or -1}}, or an entry for each of {schema.width} columns"
            )
        directions = np.zeros(schema.width, dtype=np.int64)
        for key, direction in entries:
            column = schema.position(key) if by_name else key
            if direction not in (-1, 0, 1):
                raise InputError(f"monotonic_cst takes 1, -1 and 0, not {direction!r}")
            if direction and column in schema.categories:
                raise InputError(
                    f"column {schema.columns[column]!r} holds categories, so it cannot be monotonic"
                )
            directions[column] = direction
        if directions.any() and data.classes > 2:
            raise InputError(f"monotonic_cst is for two classes, and there are {data.classes:,}")
        return directions[data.encoding.columns]

    def _boost(self, data: TrainingSet, plan: BoostingPlan, threads: Threads) -> tuple[Bins, Iterator[Tree]]:
        most_bins = min(max(len(data) // 8, 64), 255)
        chances = data.chances(self.draws, _MEMORY // (data.width + 4 * data.classes), _MOST_DRAWS)
        if data.by_hull:
            bins, low, high = binned_boxes(data, max(most_bins, 128), threads)
            return bins, boost_boxes(data, bins, low, high, plan)
        bins, binned = binned_points(data, len(chances), most_bins, threads, by_origin=True)
        return bins, boost_points(data, bins, binned, chances, plan, threads)
