"""The models that `train` fits: the one that was asked for, and those that it is held against."""

from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import withstand as ws
from withstand.errors import InputError
from withstand.losses import Ramp, Threshold, WorstCase
from withstand.perturbations.base import Perturbation
from withstand.workflows.settings import Learning

_ROBUST = {
    "boosting": "RobustBoostingClassifier",
    "tree": "RobustTreeClassifier",
    "linear": "RobustLinearClassifier",
}
_COPIES = 20


def robust_model(learning: Learning, perturbation: Perturbation, rho: float, seed: int, jobs: int) -> Any:
    """The unfitted model. Options that would have no effect on it are refused."""
    if learning.copies is not None and learning.learner != "perturb-and-smooth":
        raise InputError("--copies is for --learner perturb-and-smooth")
    shared: dict[str, Any] = {"random_state": seed, "n_jobs": jobs}
    if learning.learner in _ROBUST:
        if learning.base is not None:
            raise InputError("--base is for --learner perturb-and-smooth or compression")
        loss = WorstCase() if learning.worst_case else Ramp(rho) if rho else Threshold(0)
        return getattr(ws, _ROBUST[learning.learner])(
            perturbation, loss, gamma=learning.gamma or 0.0, **shared
        )
    gamma = 1.0 if learning.gamma is None else learning.gamma
    base = None if learning.base is None else getattr(ws, _ROBUST[learning.base])(random_state=seed)
    if learning.learner == "compression":
        return ws.CompressionClassifier(base, perturbation, gamma, **shared)
    copies = _COPIES if learning.copies is None else learning.copies
    return ws.PerturbAndSmoothClassifier(base, perturbation, gamma, copies, **shared)


def title(learning: Learning) -> str:
    return f"robust {learning.learner}" if learning.learner in _ROBUST else learning.learner


def baselines(X: pd.DataFrame, seed: int) -> dict[str, Any]:
    """What a user would have without withstand, and what knowing nothing of the inputs gives."""
    boosted: Any = HistGradientBoostingClassifier(max_depth=4, early_stopping=False, random_state=seed)
    if texts := list(X.select_dtypes(exclude="number")):
        encoder = OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False)
        boosted = make_pipeline(make_column_transformer((encoder, texts), remainder="passthrough"), boosted)
    return {"ordinary boosting": boosted, "majority class": DummyClassifier()}
