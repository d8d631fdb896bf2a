"""Boosted trees for any loss from the average case to the worst."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from withstand.errors import check_count, check_share
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.learners.trees.bins import Bins, binned_boxes, binned_points
from withstand.learners.trees.boosting_plan import BoostingPlan
from withstand.learners.trees.box_boosting import boost_boxes
from withstand.learners.trees.growth import Tree
from withstand.learners.trees.point_boosting import boost_points
from withstand.losses import Loss
from withstand.models.geometry import Ensemble, join_trees
from withstand.perturbations.base import Perturbation

_MEMORY = 700_000_000  # bytes that the default number of draws may take
_MOST_DRAWS = 96


class RobustBoostingClassifier(RobustClassifier):
    """Gradient-boosted trees that stay right under a perturbation.

    It lowers a smooth surrogate of `loss`, by default `Ramp(0.01)`; `true_loss` measures the loss itself.
    Radii are in the units of the `X` that reaches this estimator. Without a perturbation it is ordinary boosting.

    - `n_estimators`: the most trees. Each has a value for every class.
    - `max_depth`: by default 5 for two classes, and up to 8 for more.
    - `learning_rate`: in (0, 1]; by default 0.8 for the worst case over a box, and otherwise 0.3.
    - `draws`: for each row; by default 96, more for a ρ below 0.01, and fewer where they would pass 700 MB.
    - `gamma`: train on the set grown by 1 + γ, or with `cover` on a finite cover of that.

    >>> import withstand as ws
    >>> X, y = np.arange(40.0).reshape(-1, 1), [0] * 20 + [1] * 20
    >>> RobustBoostingClassifier(ws.Box(0.4)).fit(X, y).predict([[3.0], [30.0]]).tolist()
    [0, 1]
    """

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

    def _fit_core(self, data: TrainingSet, threads: Threads, progress: Progress) -> Ensemble:
        plan = self._plan(data)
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

    def _plan(self, data: TrainingSet) -> BoostingPlan:
        depth = min(4 + math.ceil(math.log2(data.classes)), 8)
        rate = self.learning_rate
        if rate is None:
            rate = 0.8 if data.by_hull else 0.3
        log_shares = np.log(np.maximum(data.class_shares, 1e-12))
        return BoostingPlan(
            log_shares - log_shares[0],
            check_count("n_estimators", self.n_estimators),
            check_share("learning_rate", rate, one=True),
            check_count("max_depth", depth if self.max_depth is None else self.max_depth, most=12),
        )

    def _boost(self, data: TrainingSet, plan: BoostingPlan, threads: Threads) -> tuple[Bins, Iterator[Tree]]:
        most_bins = min(max(len(data) // 8, 64), 255)
        chances = data.chances(self.draws, _MEMORY // (data.width + 4 * data.classes), _MOST_DRAWS)
        if data.by_hull:
            bins, low, high = binned_boxes(data, max(most_bins, 128), threads)
            return bins, boost_boxes(data, bins, low, high, plan)
        bins, binned = binned_points(data, len(chances), most_bins, threads)
        return bins, boost_points(data, bins, binned, chances, plan, threads)
