"""ONNX exports among the models. The oracle feeds ONNX Runtime itself, and reads the thresholds off the graph."""

from dataclasses import dataclass
from functools import partial

import lightgbm as lgb
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import skl2onnx
import xgboost as xgb
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import ensemble, linear_model, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from tests.property import networks


def start(proto):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def feeds(session, X):
    inputs = session.get_inputs()
    if len(inputs) == 1:
        return {
            inputs[0].name: np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64).astype("f")
        }
    return {
        each.name: np.array([[str(cell)] for cell in X[each.name]], dtype=object)
        if "string" in each.type
        else X[each.name].to_numpy().astype("f")[:, None]
        for each in inputs
    }


def predict(session, X):
    return session.run(None, feeds(session, X))[0]


@dataclass
class Steps:
    session: object

    def transform(self, X):
        return predict(self.session, X)


def raw_scores(session, X):
    return session.raw.run(None, feeds(session, X))[1].astype(np.float64)


def splits(proto):
    (node,) = (each for each in proto.graph.node if each.op_type == "TreeEnsembleClassifier")
    lists = {each.name: each.ints or each.floats or each.strings for each in node.attribute}
    nodes = zip(lists["nodes_featureids"], lists["nodes_values"], lists["nodes_modes"], strict=True)
    return [(feature, threshold) for feature, threshold, mode in nodes if mode != b"LEAF"]


def with_parts(proto, steps=None, raw=None):
    """The user's session, which carries what the oracle needs."""
    session = start(proto)
    session.parts, session.raw = (steps and Steps(start(steps)), proto), raw and start(raw)
    return session


def from_booster(convert, make, table, X, y):
    cells = table.read(X).astype("f")
    kinds = [("input", booster_types.FloatTensorType([None, cells.shape[1]]))]
    return with_parts(convert(make().fit(cells, y), initial_types=kinds))


def from_sklearn(make, encoder, table, X, y):
    """With an encoder, a frame has an input for each column."""
    steps = [make_pipeline(SimpleImputer(), StandardScaler())] if encoder else []
    if encoder and table.container == "pandas":
        coded = [column.key for column in table.columns if column.role == "category"]
        rest = [column.key for column in table.columns if column.role != "category"]
        kinds = [(key, (StringTensorType if key in coded else FloatTensorType)([None, 1])) for key in X]
        X = pd.DataFrame({key: [*map(str, X[key])] if key in coded else X[key].astype(float) for key in X})
        steps = [
            make_column_transformer(*[(encoder(), coded)] * bool(coded), (steps[0], rest), sparse_threshold=0)
        ]
    else:
        X, kinds = table.read(X), [("X", FloatTensorType([None, len(table.columns)]))]
    model = make_pipeline(*steps, make()).fit(X, y)
    convert = partial(skl2onnx.convert_sklearn, initial_types=kinds)
    raw = hasattr(model[-1], "coef_") and convert(model, options={"raw_scores": True, "zipmap": False})
    return with_parts(convert(model), convert(model[0]) if steps else None, raw)


def entries(model):
    """`model` makes an entry of a name, a way to make the estimator, and other fields."""

    def entry(name, fit, is_strict=False, **fields):
        def goes_left(values, thresholds):
            return (np.less if is_strict else np.less_equal)(np.float32(values), thresholds)

        usual = {
            "splits": splits,
            "families": frozenset({"plain"}),
            "predict": predict,
            "parts": lambda session: session.parts,
            "any_labels": False,
        }
        return model(name, None, goes_left=goes_left, fit=fit, **usual | fields)

    def exported(name, make, encoder=None, **fields):
        categories = frozenset({"text"} if encoder else ())
        return entry(name, partial(from_sklearn, make, encoder), categories=categories, **fields)

    one_hot = partial(OneHotEncoder, handle_unknown="ignore")
    ordinal = partial(OrdinalEncoder, handle_unknown="use_encoded_value", unknown_value=-1)
    linear = {"splits": None, "scores": raw_scores, "in_single": True}
    small = {"max_depth": 3, "random_state": 0}
    boosted = {"n_estimators": 4, "learning_rate": 0.8, "n_jobs": 1, **small}
    return [
        exported("onnx-tree", partial(tree.DecisionTreeClassifier, max_depth=5, random_state=0)),
        exported("onnx-forest-one-hot", partial(ensemble.RandomForestClassifier, 3, **small), one_hot),
        exported(
            "onnx-boosting-ordinal",
            partial(ensemble.GradientBoostingClassifier, n_estimators=4, learning_rate=0.8, **small),
            ordinal,
        ),
        exported(
            "onnx-logistic-one-hot", partial(linear_model.LogisticRegression, max_iter=30), one_hot, **linear
        ),
        exported("onnx-mlp-one-hot", networks.perceptron, one_hot, in_single=True, **networks.USUAL),
        entry(
            "onnx-xgboost",
            partial(from_booster, onnxmltools.convert_xgboost, partial(xgb.XGBClassifier, **boosted)),
            is_strict=True,
            families=frozenset({"plain", "sparse", "polars"}),
        ),
        entry(
            "onnx-lightgbm",
            partial(
                from_booster, onnxmltools.convert_lightgbm, partial(lgb.LGBMClassifier, verbose=-1, **boosted)
            ),
        ),
    ]
