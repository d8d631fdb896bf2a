"""The models that the exact learners return. They show their geometry, so their audits are exact."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.models.geometry import Ensemble, Geometry, Linear, as_trees


class Binary:
    """Gives the second of its `labels` where its score is above 0."""

    labels: tuple[Any, Any]

    @property
    def classes_(self) -> Labels:
        return np.array(self.labels)

    @abstractmethod
    def decision_function(self, X: Any) -> Floats:
        """Each row's score."""

    def predict(self, X: Any) -> Labels:
        """Each row's label."""
        return self.classes_[(self.decision_function(X) > 0).astype(np.intp)]


@dataclass(frozen=True)
class Interval(Binary):
    """Positive where `lower` < x ≤ `upper` in the column at one position. A threshold has one infinite end.

    >>> Interval(0.0).predict([[-1.0], [0.0], [1.0]]).tolist()
    [-1, -1, 1]
    """

    lower: float = -np.inf
    upper: float = np.inf
    column: int = 0
    labels: tuple[Any, Any] = (-1, 1)

    def decision_function(self, X: Any) -> Floats:
        values = np.asarray(X)[:, self.column].astype(np.float64)
        return np.where((values > self.lower) & (values <= self.upper), 1.0, -1.0)

    def _describe(self) -> Geometry:
        tree = as_trees(
            roots=[0],
            first_class=[1],
            feature=[self.column, -1, self.column, -1, -1],
            threshold=[self.lower, 0, self.upper, 0, 0],
            left=[1, -1, 3, -1, -1],
            right=[2, -1, 4, -1, -1],
            missing_left=[True] * 5,
            value=[[0], [-1], [0], [1], [-1]],
        )
        return Geometry(Ensemble(tree, np.zeros(2)), self.decision_function)


@dataclass(frozen=True, eq=False)
class Halfspace(Binary):
    """Positive where `weights`·x + `bias` > 0."""

    weights: Floats
    bias: float = 0.0
    labels: tuple[Any, Any] = (-1, 1)

    def decision_function(self, X: Any) -> Floats:
        return np.asarray(X, dtype=np.float64) @ self.weights + self.bias

    def _describe(self) -> Geometry:
        weights = np.array([np.zeros(len(self.weights)), self.weights])
        return Geometry(Linear(weights, np.array([0.0, self.bias])), self.decision_function)
