"""An importer for each library. The first one in the list that matches a model is asked about it."""

from withstand.models.importers import (
    catboost,
    ensembles,
    histogram,
    lightgbm,
    mlp,
    onnx,
    own,
    sklearn,
    torch,
    wrappers,
    xgboost,
)
from withstand.models.importers.registry import IMPORTERS, Importer, as_classifier, describe, signature_of
from withstand.models.importers.wrappers import unwrapped

IMPORTERS.extend(
    each.IMPORTER
    for each in (wrappers, catboost, xgboost, lightgbm, onnx, torch, own, histogram, ensembles, mlp, sklearn)
)
IMPORTERS.insert(0, wrappers.THRESHOLDS)

__all__ = ["IMPORTERS", "Importer", "as_classifier", "describe", "signature_of", "unwrapped"]
