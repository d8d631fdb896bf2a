"""Audit, train and certify classifiers whose inputs may be off.

Names load on first use, so that importing the package and `withstand --help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from withstand import bounds as bounds
    from withstand import losses as losses
    from withstand import theory as theory
    from withstand import torch as torch
    from withstand.audits.compare import compare as compare
    from withstand.engine.api import error_mass as error_mass
    from withstand.engine.api import score_range as score_range
    from withstand.engine.api import verify as verify
    from withstand.errors import InputError as InputError
    from withstand.exporting.writing import export as export
    from withstand.learners.boosting import RobustBoostingClassifier as RobustBoostingClassifier
    from withstand.learners.ceiling import ceiling as ceiling
    from withstand.learners.compression import CompressionClassifier as CompressionClassifier
    from withstand.learners.linear import RobustLinearClassifier as RobustLinearClassifier
    from withstand.learners.perturb_and_smooth import (
        PerturbAndSmoothClassifier as PerturbAndSmoothClassifier,
    )
    from withstand.learners.scoring import robust_scorer as robust_scorer
    from withstand.learners.tree import RobustTreeClassifier as RobustTreeClassifier
    from withstand.perturbations.ball import Ball as Ball
    from withstand.perturbations.base import Perturbation as Perturbation
    from withstand.perturbations.box import Box as Box
    from withstand.perturbations.box import Gaussian as Gaussian
    from withstand.perturbations.columns import Columns as Columns
    from withstand.perturbations.empirical import Empirical as Empirical
    from withstand.perturbations.finite import Finite as Finite
    from withstand.perturbations.hamming import Hamming as Hamming
    from withstand.perturbations.metric import MetricBall as MetricBall
    from withstand.perturbations.warp import Warp as Warp
    from withstand.smoothing.classifier import SmoothedClassifier as SmoothedClassifier
    from withstand.storage import load as load
    from withstand.storage import save as save
    from withstand.workflows.audit import Audit as Audit
    from withstand.workflows.audit import audit as audit
    from withstand.workflows.audit import audit_chunks as audit_chunks

__version__ = "0.2.0"

_MODULES = ("bounds", "losses", "theory", "torch")
_HOMES = {
    "Audit": "workflows.audit",
    "Ball": "perturbations.ball",
    "Box": "perturbations.box",
    "Columns": "perturbations.columns",
    "CompressionClassifier": "learners.compression",
    "Empirical": "perturbations.empirical",
    "Finite": "perturbations.finite",
    "Gaussian": "perturbations.box",
    "Hamming": "perturbations.hamming",
    "InputError": "errors",
    "MetricBall": "perturbations.metric",
    "PerturbAndSmoothClassifier": "learners.perturb_and_smooth",
    "Perturbation": "perturbations.base",
    "RobustBoostingClassifier": "learners.boosting",
    "RobustLinearClassifier": "learners.linear",
    "RobustTreeClassifier": "learners.tree",
    "SmoothedClassifier": "smoothing.classifier",
    "Warp": "perturbations.warp",
    "audit": "workflows.audit",
    "audit_chunks": "workflows.audit",
    "ceiling": "learners.ceiling",
    "compare": "audits.compare",
    "error_mass": "engine.api",
    "export": "exporting.writing",
    "load": "storage",
    "robust_scorer": "learners.scoring",
    "save": "storage",
    "score_range": "engine.api",
    "verify": "engine.api",
}
# `torch` is left out, so that a star import works without the extra.
__all__ = ["bounds", "losses", "theory"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
