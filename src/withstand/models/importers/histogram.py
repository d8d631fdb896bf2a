"""scikit-learn's `HistGradientBoosting` models: what each takes, and the geometry of its trees."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from withstand.data.inputs import NUMBER, Input, Kind, Signature
from withstand.models.black_box import as_class_scores
from withstand.models.cores.rerouting import CategorySplits, with_category_splits
from withstand.models.geometry import Ensemble, Feature, Geometry, join_trees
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
    predictors = [predictor for stage in model._predictors for predictor in stage]
    base = as_class_scores(model._baseline_prediction)[0]
    trees = join_trees(
        [_nodes(each.nodes) for each in predictors], classes_in_turn(len(predictors), len(base))
    )
    geometry = Geometry(
        Ensemble(trees, base),
        model.predict if is_regressor(model) else model.decision_function,
        link=link_of(model) if len(base) == 2 else None,
        is_regression=is_regressor(model),
    )
    if model.is_categorical_ is None:
        return geometry
    # It encodes the categories, with NaN for one that it has not seen, and moves them to the front.
    encoder = model._preprocessor
    require_stock(
        [encoder, *(encoder.named_transformers_[name] for name in ("encoder", "numerical"))], "sklearn"
    )
    features = [Feature(column, "table") for column in np.flatnonzero(model.is_categorical_).tolist()]
    features += [Feature(column) for column in np.flatnonzero(~model.is_categorical_).tolist()]
    trees, _ = with_category_splits(trees, _category_splits(model, predictors))
    return replace(geometry, core=Ensemble(trees, base), features=features, transform=encoder.transform)


def _nodes(table: Any) -> dict[str, Any]:
    return {
        "feature": table["feature_idx"],
        "threshold": table["num_threshold"],
        "left": np.where(table["is_leaf"], -1, table["left"].astype(np.int64)),
        "right": table["right"].astype(np.int64),
        "missing_left": table["missing_go_to_left"],
        "value": table["value"],
    }


def _category_splits(model: Any, predictors: list[Any]) -> CategorySplits:
    """A code goes left if it is in the split's bit set. One that no training row had goes the way of missing values."""
    table = np.concatenate([each.nodes for each in predictors])
    is_split = (table["is_categorical"] != 0) & (table["is_leaf"] == 0)
    sizes = np.array([(len(each.nodes), len(each.raw_left_cat_bitsets)) for each in predictors])
    first_set = np.repeat(np.cumsum(sizes[:, 1]) - sizes[:, 1], sizes[:, 0])
    splits, sets = table[is_split], np.concatenate([each.raw_left_cat_bitsets for each in predictors])
    known, positions = model._bin_mapper.make_known_categories_bitsets()
    unknown = ~known[positions[splits["feature_idx"]]] * splits["missing_go_to_left"][:, None]
    words = sets[first_set[is_split] + splits["bitset_idx"]] | unknown
    rows, codes = np.unpackbits(words.astype("<u4").view(np.uint8), axis=1, bitorder="little").nonzero()
    nodes = np.flatnonzero(is_split)
    return CategorySplits(nodes, nodes[rows], codes, True, lambda codes: codes.astype(np.float64) - 0.5)


IMPORTER = Importer(
    lambda model: type(model) in (HistGradientBoostingClassifier, HistGradientBoostingRegressor),
    describe,
    inputs,
)
