"""scikit-learn's `HistGradientBoosting` models: what each takes, and the geometry of its trees."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from withstand.data.inputs import NUMBER, Input, Kind, Signature
from withstand.models.black_box import as_class_scores
from withstand.models.geometry import Ensemble, Geometry, Opaque, join_trees
from withstand.models.importers.registry import Importer, plain_signature
from withstand.models.importers.sklearn import classes_in_turn, link_of
from withstand.models.stock import require_stock


def inputs(model: Any) -> Signature:
    """It takes numbers, but for the columns that it was told are categories."""
    require_stock([model], "sklearn")
    signature = plain_signature(model, NUMBER)
    if model.is_categorical_ is None:
        return signature
    known = (each[~pd.isna(each)] for each in model._preprocessor.named_transformers_["encoder"].categories_)
    kinds = (
        Input(Kind.CATEGORY, tuple(next(known).tolist())) if flag else NUMBER
        for flag in model.is_categorical_
    )
    return replace(signature, inputs=tuple(kinds))


def describe(model: Any) -> Geometry:
    """The model's geometry, or `Opaque`."""
    require_stock([model], "sklearn")
    if model.is_categorical_ is not None:
        raise Opaque("it splits on categories natively")
    nodes = [
        {
            "feature": table["feature_idx"],
            "threshold": table["num_threshold"],
            "left": np.where(table["is_leaf"], -1, table["left"].astype(np.int64)),
            "right": table["right"].astype(np.int64),
            "missing_left": table["missing_go_to_left"],
            "value": table["value"],
        }
        for table in (predictor.nodes for stage in model._predictors for predictor in stage)
    ]
    base = as_class_scores(model._baseline_prediction)[0]
    return Geometry(
        Ensemble(join_trees(nodes, classes_in_turn(len(nodes), len(base))), base),
        model.predict if is_regressor(model) else model.decision_function,
        link=link_of(model) if len(base) == 2 else None,
        is_regression=is_regressor(model),
    )


IMPORTER = Importer(
    lambda model: type(model) in (HistGradientBoostingClassifier, HistGradientBoostingRegressor),
    describe,
    inputs,
)
