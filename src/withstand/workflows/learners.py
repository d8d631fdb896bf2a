"""The models that `train` fits: the one that was asked for, and those that it is held against."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import withstand as ws
from withstand.arrays import Labels
from withstand.audits.classes import class_meant
from withstand.audits.wording import MAJORITY
from withstand.data.vocabulary import plain_number
from withstand.errors import InputError, check_positive, check_share
from withstand.losses import Ramp, Threshold, WorstCase
from withstand.perturbations.base import Perturbation
from withstand.workflows.settings import Learning

ClassWeights = dict[Any, float]

ORDINARY = "ordinary boosting"
_ROBUST = {
    "boosting": "RobustBoostingClassifier",
    "tree": "RobustTreeClassifier",
    "linear": "RobustLinearClassifier",
}
_COPIES = 20


def robust_model(
    learning: Learning,
    perturbation: Perturbation,
    rho: float,
    seed: int,
    jobs: int,
    weights: ClassWeights | None,
    bounded: bool,
) -> Any:
    """The unfitted model. Options that would have no effect on it are refused."""
    if learning.copies is not None and learning.learner != "perturb-and-smooth":
        raise InputError("--copies is for --learner perturb-and-smooth")
    shared: dict[str, Any] = {"random_state": seed, "n_jobs": jobs}
    if learning.max_clean_loss is not None:
        if learning.learner != "boosting":
            raise InputError("--max-clean-loss is for --learner boosting")
        shared["max_clean_loss"] = check_share("--max-clean-loss", learning.max_clean_loss, zero=True)
    if learning.learner in _ROBUST:
        if learning.base is not None:
            raise InputError("--base is for --learner perturb-and-smooth or compression")
        loss = WorstCase() if learning.worst_case else Ramp(rho) if rho else Threshold(0)
        shared |= {
            "gamma": _gamma(learning) or 0.0,
            "class_weight": weights,
            "threshold": learning.threshold or 0.5,
        }
        return getattr(ws, _ROBUST[learning.learner])(perturbation, loss, **shared)
    if weights is not None or learning.threshold is not None:
        raise InputError("--class-weight and --threshold are for --learner boosting, tree or linear")
    gamma: Any = "auto" if learning.gamma in (None, "auto") else _gamma(learning)
    base = None if learning.base is None else getattr(ws, _ROBUST[learning.base])(random_state=seed)
    if learning.learner == "compression":
        return ws.CompressionClassifier(base, perturbation, gamma, search=True, **shared)
    usual = 1 if base is None and bounded else _COPIES  # the default base learner needs no draws
    copies = usual if learning.copies is None else learning.copies
    return ws.PerturbAndSmoothClassifier(base, perturbation, gamma, copies, **shared)


def _gamma(learning: Learning) -> float | None:
    try:
        return None if learning.gamma is None else float(learning.gamma)
    except ValueError:
        raise InputError(
            f"--gamma takes a number, or auto for perturb-and-smooth or compression, not {learning.gamma!r}"
        ) from None


def class_weights(written: str | None, y: Labels) -> ClassWeights | None:
    """What `--class-weight` says, for every class. One that it leaves out weighs 1."""
    if written is None:
        return None
    classes, counts = np.unique(y, return_counts=True)
    if written == "balanced":
        return dict(zip(classes.tolist(), (counts.mean() / counts).tolist(), strict=True))
    weights = dict.fromkeys(classes.tolist(), 1.0)
    for entry in written.split(","):
        label, equals, weight = entry.rpartition("=")
        if not equals or (number := plain_number(weight)) is None:
            raise InputError(
                f"--class-weight takes balanced, or weights such as bad=5,good=1, not {written!r}"
            )
        weights[class_meant(label, list(weights))] = check_positive(f"the weight of {label!r}", number)
    return weights


def weighing(model: Any, weights: ClassWeights | None, y: Labels) -> dict[str, Any]:
    """The keywords with which ordinary boosting is fitted to the same weights as the robust model."""
    if weights is None:
        return {}
    step = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    return {f"{step}sample_weight": np.array([weights[label] for label in y.tolist()])}


def title(learning: Learning) -> str:
    return f"robust {learning.learner}" if learning.learner in _ROBUST else learning.learner


def baselines(X: pd.DataFrame, seed: int) -> dict[str, Any]:
    """What a user would have without withstand, and what knowing nothing of the inputs gives."""
    boosted: Any = HistGradientBoostingClassifier(max_depth=4, early_stopping=False, random_state=seed)
    if texts := list(X.select_dtypes(exclude="number")):
        encoder = OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False)
        boosted = make_pipeline(make_column_transformer((encoder, texts), remainder="passthrough"), boosted)
    return {ORDINARY: boosted, MAJORITY: DummyClassifier()}
