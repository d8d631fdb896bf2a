"""Boosted trees for any loss from the average case to the worst."""

import math
from typing import Any

import numpy as np

from withstand.errors import check_count
from withstand.learners.parts.base import RobustClassifier, check_number
from withstand.learners.parts.bins import binned_boxes, binned_points
from withstand.learners.parts.box_boosting import boost_boxes
from withstand.learners.parts.growth import Tree
from withstand.learners.parts.point_boosting import boost_points
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training import Progress, TrainingSet
from withstand.losses import Loss
from withstand.models.geometry import Ensemble, join_trees
from withstand.perturbations.base import Perturbation

T = dict(bins=64)


class RobustBoostingClassifier(RobustClassifier):
    """Gradient-boosted trees that stay right under a perturbation."""

    def __init__(
        self,
        perturbation: Perturbation | None = None,
        loss: Loss | None = None,
        *,
        n_estimators: int = 100,
        max_depth: int | None = None,
        learning_rate: float = 0.3,
        draws: int | None = None,
        gamma: float = 0.0,
        cover: bool = False,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = 1,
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

    def _fit_core(self, data: TrainingSet, progress: Progress) -> Ensemble:
        rounds = check_count("n_estimators", self.n_estimators)
        rate = check_number("learning_rate", self.learning_rate, zero=False)
        depth = check_count("max_depth", self.max_depth or 3 + math.ceil(math.log2(data.classes)), most=14)
        base = np.log(np.maximum(data.class_shares, 1e-12))
        base -= base[0]
        with Threads(self.n_jobs) as threads:
            if data.by_hull:
                bins, low, high = binned_boxes(data, T["bins"], threads)
                trees = boost_boxes(data, bins, low, high, base, rounds, rate, depth)
            else:
                fitting = 7 * 10**8 // (len(data) * (data.width + 4 * data.classes))
                chances = data.chances(self.draws or min(max(fitting, 8), 128))
                bins, binned = binned_points(data, len(chances), T["bins"], threads)
                trees = boost_points(data, bins, binned, chances, base, rounds, rate, depth, threads)
            if np.count_nonzero(data.class_shares) == 1:
                return Ensemble(join_trees([Tree.leaves(1, 1).fields(bins)], 0), base)
            fields = []
            for tree in trees:
                fields.append(tree.fields(bins))
                progress(len(fields) / rounds)
        return Ensemble(join_trees(fields, int(data.classes == 2)), base)
