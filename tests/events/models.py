"""Small models on a grid of readings, so that every member of a row's set can be tried."""

import itertools
from functools import cache

import lightgbm as lgb
import numpy as np
import xgboost as xgb
from sklearn import ensemble, linear_model, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import withstand as ws

_generator = np.random.default_rng(0)
_rows = np.column_stack(np.unravel_index(_generator.choice(17**3, 360, replace=False), (17,) * 3)) - 8.0
_signal = _rows @ [1.0, -0.6, 0.3] + _generator.normal(0, 2.5, 360)
TRAIN, X = _rows[:300], _rows[300:]
LABELS, Y = np.split((_signal > 1) * 1, [300])
NUMBERS, TARGETS = np.split(np.rint(_signal + 25), [300])
STEPS = ws.Columns({}, default={"radius": 1, "step": 1})
MEMBERS = (X[:, None] + np.array(list(itertools.product([-1, 0, 1], repeat=3)))).reshape(-1, 3)

_XGB = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
_LGB = {"n_estimators": 8, "num_leaves": 5, "verbose": -1, "n_jobs": 1}
CLASSIFIERS = {
    "tree": tree.DecisionTreeClassifier(min_samples_leaf=4, random_state=0),
    "pure forest": ensemble.RandomForestClassifier(10, random_state=0),
    "forest": ensemble.ExtraTreesClassifier(6, max_depth=3, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
    "exponential": ensemble.GradientBoostingClassifier(n_estimators=8, loss="exponential", random_state=0),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=8),
    "xgboost": xgb.XGBClassifier(**_XGB),
    "lightgbm": lgb.LGBMClassifier(**_LGB, sigmoid=0.7),
    "logistic": make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
    "discriminant": LinearDiscriminantAnalysis(),
    "robust": ws.RobustBoostingClassifier(ws.Box(0.5), n_estimators=5),
}
REGRESSORS = {
    "tree": tree.DecisionTreeRegressor(random_state=0),
    "pure forest": ensemble.ExtraTreesRegressor(4, random_state=0),
    "forest": ensemble.RandomForestRegressor(6, max_depth=4, random_state=0),
    "boosting": ensemble.GradientBoostingRegressor(n_estimators=12, random_state=0),
    "histogram": ensemble.HistGradientBoostingRegressor(max_iter=12, loss="poisson"),
    "xgboost": xgb.XGBRegressor(**_XGB),
    "xgboost gamma": xgb.XGBRegressor(**_XGB, objective="reg:gamma"),
    "lightgbm": lgb.LGBMRegressor(**_LGB),
    "lightgbm tweedie": lgb.LGBMRegressor(**_LGB, objective="tweedie"),
    "ridge": make_pipeline(StandardScaler(), linear_model.Ridge()),
    "poisson": linear_model.PoissonRegressor(),
}


@cache
def classifier(name):
    return CLASSIFIERS[name].fit(TRAIN, LABELS)


@cache
def regressor(name):
    return REGRESSORS[name].fit(TRAIN, NUMBERS)


def on_members(method):
    """A method's output at each member of each row's set, with shape (rows, 27)."""
    return method(MEMBERS).reshape(len(X), 27)


def chances(model):
    return lambda rows: model.predict_proba(rows)[:, 1]


def check(failed, model, y, least_settled=1.0, **question):
    """The verdicts and the masses must be those of trying every member."""
    found = ws.verify(model, X, y, STEPS, **question)
    assert found.model.kind in ("forest", "halfspaces"), found.model
    assert not failed[found.verdict == "proved"].any()
    assert failed[found.verdict == "broken"].any(axis=1).all()
    assert np.mean(found.verdict != "unknown") >= least_settled
    mass = ws.error_mass(model, X, y, STEPS, 2000, 1e-6, **question)
    assert np.all((mass.lower - 1e-12 <= failed.mean(axis=1)) & (failed.mean(axis=1) <= mass.upper + 1e-12))
    assert not found.warnings and not mass.warnings
    return found, mass
