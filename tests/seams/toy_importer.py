"""A library that the package has never heard of, with a forest and a linear model, and its importer."""

from dataclasses import dataclass

import numpy as np

from withstand.data.inputs import NUMBER, Signature
from withstand.models.geometry import Ensemble, Geometry, Linear, join_trees
from withstand.models.importers import Importer


class ToyModel:
    classes_ = np.array([0, 1])

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


@dataclass
class Checklist(ToyModel):
    """Each (column, limit, points) adds its points if the column is above the limit, and takes them off if not."""

    checks: list
    width: int

    def decision_function(self, X):
        return sum(np.where(X[:, column] > limit, points, -points) for column, limit, points in self.checks)


@dataclass
class Scorecard(ToyModel):
    weights: np.ndarray
    bias: float

    @property
    def width(self):
        return len(self.weights)

    def decision_function(self, X):
        return X @ self.weights + self.bias


def describe(model):
    if isinstance(model, Scorecard):
        core = Linear(np.array([np.zeros(model.width), model.weights]), np.array([0, model.bias]))
    else:
        core = Ensemble(join_trees([stump(*check) for check in model.checks], first_class=1), np.zeros(2))
    return Geometry(core, model.decision_function)


def stump(column, limit, points):
    return {
        "feature": [column, -1, -1],
        "threshold": [limit, 0, 0],
        "left": [1, -1, -1],
        "right": [2, -1, -1],
        "missing_left": [True] * 3,
        "value": [0, -points, points],
    }


IMPORTER = Importer(
    matches=lambda model: type(model) in (Checklist, Scorecard),
    describe=describe,
    inputs=lambda model: Signature((NUMBER,) * model.width),
)
