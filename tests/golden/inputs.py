"""The rows, models and perturbations of the scenarios.

Models come from stored files or have set coefficients, so that a new release of a library leaves them alone.
scikit-learn's trees have no such file. They are fitted here, and `fingerprint` tells whether they came out the same.
"""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

STORED = Path(__file__).with_name("stored")
FORMAT1 = Path(__file__).parents[1] / "storage" / "format1"

NUMBERS = ["area", "heat", "wear"]
MIXED = [*NUMBERS, "site", "shift"]
SITES, SHIFTS = ["east", "north", "south"], ["day", "night"]
TRAINING, AUDITED, HELD_OUT = slice(200), slice(200, 220), slice(200, None)

# The sizes are odd, so that no set ends on a threshold.
SIZES = {"area": 0.6137, "heat": 0.3171, "wear": 0.7193}
BOX = ws.Box(SIZES)
NUMERIC_RULES = {
    "area": {"relative": 0.0531, "max": 16},
    "heat": {"below": 0.1713, "above": 0.4319},
    "wear": {"below": 1, "above": 2, "step": 1, "min": 0},
}
SWAPS = {"swaps": {"east": ["north", "south"], "south": ["north"]}, "probability": 0.15}


def _gain_and_offset(X, theta):
    return X.assign(area=X["area"] * (1 + theta[:, 0]), heat=X["heat"] + theta[:, 1])


def _offset(X, theta):
    return X.assign(heat=X["heat"] + theta[:, 0])


_offset.additive = True

PERTURBATIONS = {
    "box": BOX,
    "clipped box": ws.Box(0.2137, relative=0.0419, bounds={"wear": (0, 12), "heat": (-3, 3)}),
    "l1 ball": ws.Ball(0.7319, norm=1),
    "l2 ball": ws.Ball(SIZES),
    "gaussian": ws.Gaussian({"area": 0.3, "heat": 0.2, "wear": 0.4}),
    "steps": ws.Columns(NUMERIC_RULES),
    "swaps": ws.Columns({**NUMERIC_RULES, "site": SWAPS, "shift": "exact"}),
    "sigma rules": ws.Columns({"area": {"sigma": 0.4}, "heat": {"radius": 0.3171}}, default="exact"),
    "finite": ws.Finite(
        [
            lambda X: X,
            lambda X: X.assign(area=X["area"] * 1.0713),
            lambda X: X.assign(heat=X["heat"] - 0.6131),
        ],
        weights=[0.9, 0.095, 0.005],
    ),
    "warp": ws.Warp(_gain_and_offset, over=ws.Box([0.0531, 0.4319])),
    "additive warp": ws.Warp(_offset, over=ws.Box(0.1713)),
    "hamming": ws.Hamming(1, {"site": SITES, "shift": SHIFTS}),
}


@cache
def _table():
    return pd.read_csv(STORED / "table.csv")


def rows(which, columns=NUMBERS, target="passed", gaps=False):
    """Inputs and labels. With `gaps`, every seventh heat is missing."""
    table = _table()[which]
    X = table[columns].copy()
    if gaps:
        X.loc[X.index % 7 == 0, "heat"] = np.nan
    return X, table[target]


def quality(X):
    """The curved score behind the table's labels."""
    return (X["area"] - 10) / 2 + X["heat"] - (X["wear"] - 6) / 4 + 0.3 * np.sin(2 * X["heat"])


def function(X):
    return (quality(X) > 0).astype(int).to_numpy()


def function_of_text(X):
    return function(X.assign(heat=X["heat"] + 0.5 * (X["site"] == "north") - 0.3 * (X["shift"] == "night")))


def _with_coefficients(model, weights, bias):
    last = model[-1] if hasattr(model, "steps") else model
    last.coef_, last.intercept_ = np.array(weights), np.array(bias)
    return model


def _encoder():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer((numbers, NUMBERS), (OneHotEncoder(sparse_output=False), MIXED[3:]))


def _xgboost():
    model = pytest.importorskip("xgboost").XGBClassifier(n_jobs=1)
    model.load_model(STORED / "xgboost.json")
    return model


def _lightgbm():
    return pytest.importorskip("lightgbm").Booster(model_file=STORED / "lightgbm.txt")


def network():
    """In double precision, since the last bits of single precision vary with the processor."""
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.Linear(3, 2)).double()
    values = [
        [[0.4, 0.3, -0.1], [0.1, 0.9, 0.0], [0.0, 0.2, -0.3]],
        [-3.4, -1.0, 1.8],
        [[-1.0, -0.6, -0.5], [0.9, 0.7, 0.4]],
        [0.05, -0.05],
    ]
    for parameter, value in zip(module.parameters(), values, strict=True):
        parameter.data = torch.tensor(value, dtype=torch.float64)
    return module


def unpickled(name):
    if name == "network classifier":
        pytest.importorskip("torch")
    return pickle.loads((STORED / "pickles" / f"{name.replace(' ', '_')}.pickle").read_bytes())


THREE_CLASSES = {"target": "grade"}
TEXT_AND_GAPS = {"columns": MIXED, "gaps": True}

# For each model: the form of its rows, and how to get it from the training rows.
FITTED_BY_A_LIBRARY = {
    "tree": (THREE_CLASSES, DecisionTreeClassifier(max_depth=5, min_samples_leaf=4, random_state=0).fit),
    "forest": ({}, RandomForestClassifier(7, max_depth=4, random_state=0).fit),
    "gradient boosting": (
        {},
        GradientBoostingClassifier(n_estimators=8, learning_rate=0.4, random_state=0).fit,
    ),
    "histogram boosting": (
        {**THREE_CLASSES, "gaps": True},
        HistGradientBoostingClassifier(max_iter=5, max_depth=3, learning_rate=0.4, min_samples_leaf=8).fit,
    ),
    "forest pipeline": (
        TEXT_AND_GAPS,
        make_pipeline(_encoder(), RandomForestClassifier(5, max_depth=4, max_features=4, random_state=0)).fit,
    ),
}
MODELS = {
    **FITTED_BY_A_LIBRARY,
    "xgboost": ({"gaps": True}, lambda X, y: _xgboost()),
    "lightgbm": ({"target": "rank", "gaps": True}, lambda X, y: _lightgbm()),
    "linear": (
        {},
        lambda X, y: _with_coefficients(LogisticRegression(C=1e-3).fit(X, y), [[0.51, 1.13, -0.26]], [-3.5]),
    ),
    "multiclass linear": (
        THREE_CLASSES,
        lambda X, y: _with_coefficients(
            make_pipeline(MinMaxScaler(), LogisticRegression()).fit(X, y),
            [[0.4, -0.3, 0.1], [5.1, 5.9, -3.1], [-4.9, -6.2, 2.9]],
            [0.3, -4.1, 4.0],
        ),
    ),
    "linear pipeline": (
        TEXT_AND_GAPS,
        lambda X, y: _with_coefficients(
            make_pipeline(_encoder(), LogisticRegression()).fit(X, y),
            [[1.03, 1.11, -0.87, -0.21, 0.43, -0.13, 0.17, -0.11]],
            [0.02],
        ),
    ),
    "function": ({}, lambda X, y: function),
    "function of text": ({"columns": MIXED}, lambda X, y: function_of_text),
    "network": ({}, lambda X, y: network()),
    "robust tree": ({**TEXT_AND_GAPS, **THREE_CLASSES}, lambda X, y: unpickled("robust tree")),
    "robust boosting": (TEXT_AND_GAPS, lambda X, y: unpickled("robust boosting")),
    "robust linear": (TEXT_AND_GAPS, lambda X, y: unpickled("robust linear")),
}


@cache
def model(name):
    form, make = MODELS[name]
    return make(*rows(TRAINING, **form))


def rows_of(name, which=AUDITED):
    return rows(which, **MODELS[name][0])


def fingerprint(name):
    """Weighted sums of a library's own probabilities, at 6,400 points around the table's rows."""
    X = pd.concat([rows_of(name, slice(None))[0]] * 20)
    random = np.random.RandomState(0)  # whose stream NumPy keeps for good
    X[NUMBERS] += random.uniform(-1, 1, (len(X), len(NUMBERS)))
    return random.uniform(-1, 1, len(X)) @ model(name).predict_proba(X)
