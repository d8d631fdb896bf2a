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
        """`labels` as an array."""
        return np.array(self.labels)

    @abstractmethod
    def decision_function(self, X: Any) -> Floats:
        """Each row's score, which is above 0 just where it is positive.

        Parameters
        ----------
        X : array or DataFrame
            The rows, whose columns go by position.

        Returns
        -------
        ndarray of shape (rows,)
        """

    def predict(self, X: Any) -> Labels:
        """Each row's label.

        Parameters
        ----------
        X : array or DataFrame
            The rows, whose columns go by position.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self.classes_[(self.decision_function(X) > 0).astype(np.intp)]


@dataclass(frozen=True)
class Interval(Binary):
    """A model that is positive where `lower` < x ≤ `upper` in one column. A threshold has one infinite end.

    Parameters
    ----------
    lower : float, default -inf
        The end that is left out.
    upper : float, default inf
        The end that is included.
    column : int, default 0
        The column's position.
    labels : (negative, positive), default (-1, 1)
        The labels that it gives.

    Examples
    --------
    >>> from withstand import theory
    >>> theory.Interval(0.0).predict([[-1.0], [0.0], [1.0]]).tolist()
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
    """A model that is positive where ``x @ weights + bias > 0``.

    Parameters
    ----------
    weights : array
        One for each column.
    bias : float, default 0.0
        The intercept.
    labels : (negative, positive), default (-1, 1)
        The labels that it gives.

    Examples
    --------
    >>> from withstand import theory
    >>> theory.Halfspace([1.0, -1.0]).predict([[2.0, 1.0], [1.0, 2.0]]).tolist()
    [1, -1]
    """

    weights: Floats
    bias: float = 0.0
    labels: tuple[Any, Any] = (-1, 1)

    def decision_function(self, X: Any) -> Floats:
        return np.asarray(X, dtype=np.float64) @ self.weights + self.bias

    def _describe(self) -> Geometry:
        weights = np.array([np.zeros(len(self.weights)), self.weights])
        return Geometry(Linear(weights, np.array([0.0, self.bias])), self.decision_function)
