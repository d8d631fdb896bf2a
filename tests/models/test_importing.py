import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests import brute_force
from withstand.models.importers import sklearn as from_sklearn
from withstand.models.importers import xgboost as from_xgboost

X, y = brute_force.grid_data(3)
POINTS = np.random.default_rng(0).integers(-10, 11, (3000, 3)) / 2
EVALUATION = brute_force.grid_data(4)


def assert_faithful(model):
    forest = brute_force.view(model, X)
    assert forest.kind == "forest", forest.reason
    assert np.array_equal(forest.ensemble.scores(POINTS).argmax(axis=1), model.predict(POINTS))
    return forest


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(loss="exponential", n_estimators=9),
        GradientBoostingClassifier(n_iter_no_change=2, learning_rate=0.8, random_state=0),
        HistGradientBoostingClassifier(early_stopping=True, n_iter_no_change=2),
        xgb.XGBClassifier(n_estimators=9, missing=-1, scale_pos_weight=3),
        xgb.XGBClassifier(n_estimators=9, tree_method="exact", gamma=2),
        lgb.LGBMClassifier(boosting_type="rf", subsample=0.6, subsample_freq=1, n_estimators=9, verbose=-1),
        lgb.LGBMClassifier(boosting_type="dart", sigmoid=0.3, n_estimators=9, verbose=-1),
        GridSearchCV(
            make_pipeline(MinMaxScaler(), DecisionTreeClassifier()), {"minmaxscaler__clip": [True]}, cv=2
        ),
        FrozenEstimator(DecisionTreeClassifier().fit(X, y)),
        make_pipeline(SelectKBest(k=2), DecisionTreeClassifier()),
        DummyClassifier(),
    ],
)
def test_imports_are_faithful(model):
    assert_faithful(model.fit(X, y))


@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_early_stopping_leaves_out_the_later_trees():
    first = xgb.XGBClassifier(early_stopping_rounds=5).fit(X, y, eval_set=[EVALUATION], verbose=False)
    assert len(assert_faithful(first).ensemble.trees.roots) == first.get_booster().num_boosted_rounds() - 5
    second = lgb.LGBMClassifier(verbose=-1).fit(
        X, y, eval_set=[EVALUATION], callbacks=[lgb.early_stopping(3)]
    )
    assert len(assert_faithful(second).ensemble.trees.roots) == second.best_iteration_


class Contrary(RandomForestClassifier):
    def predict(self, X):
        return 1 - super().predict(X)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (AdaBoostClassifier(GaussianNB(), n_estimators=3), "of its members, a GaussianNB"),
        (Contrary(3), "Contrary"),
        (GradientBoostingClassifier(init=LogisticRegression(), n_estimators=2), "another model"),
        (lgb.LGBMClassifier(linear_tree=True, n_estimators=2, verbose=-1), "linear models"),
        (make_pipeline(KernelPCA(2), LogisticRegression()), "KernelPCA step"),
    ],
)
def test_other_models_are_black_boxes_that_say_why(model, reason):
    result = ws.verify(model.fit(X + 4, y), X[:5] + 4, y[:5], ws.Box(0.1))
    assert result.model.kind == "black box"
    assert reason in result.model.reason
    assert "proved" not in result.verdict


def test_the_check_catches_a_wrong_float_width_and_a_wrong_comparison(monkeypatch):
    monkeypatch.setattr(from_sklearn, "at_most_in_single", lambda bound: bound)
    monkeypatch.setattr(from_xgboost, "below_in_single", lambda bound: bound.astype(float))
    for model in (RandomForestClassifier(3), xgb.XGBClassifier(n_estimators=3)):
        assert "scores differ" in brute_force.view(model.fit(X, y), X + 0.1).reason


def test_a_replaced_predict_is_not_imported():
    model = LogisticRegression().fit(X, y)
    model.predict = lambda rows: (model.decision_function(rows) > 2).astype(int)
    assert "predict of this LogisticRegression has been replaced" in brute_force.view(model, X).reason


def test_a_radius_named_for_an_encoded_column_makes_a_black_box():
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(X, y)
    assert "as categories" in brute_force.view(model, X, ws.Box({0: 0.5})).reason


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a b", "c", "d"])
    box = ws.Box({"a b": 1, "d": 0.5})
    for model in (LogisticRegression(), DecisionTreeClassifier(), lgb.LGBMClassifier(verbose=-1)):
        expected = ws.verify(model.fit(frame, y), frame, y, box)
        shuffled = ws.verify(model, frame[["d", "a b", "c"]], y, box)
        assert shuffled.model.kind != "black box"
        assert np.array_equal(shuffled.verdict, expected.verdict)
        assert np.array_equal(ws.verify(model, X, y, ws.Box([1, 0, 0.5])).verdict, expected.verdict)
        with pytest.raises(ws.InputError, match=r"missing .*'c'; unexpected .*'e'"):
            ws.verify(model, frame.rename(columns={"c": "e"}), y, box)


def mixed_table(rows=400):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "wear": generator.integers(0, 9, rows),
            "site": generator.choice(list("ABCDEFGH"), rows),
            "size": generator.integers(-3, 4, rows).astype(float),
            "line": generator.integers(1, 4, rows),
            "note": "unused",
        }
    )
    score = frame["wear"] / 3 + frame["site"].isin(["B", "E"]) * 2 - (frame["line"] == 2) + frame["size"] / 2
    labels = (score + generator.normal(size=rows) / 3 > 1.5).astype(int).to_numpy()
    frame.loc[::9, "size"] = frame.loc[::13, "site"] = np.nan
    return frame, labels


@pytest.mark.parametrize("encoder", ["dense", "sparse", "ordinal"])
@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(),
        DecisionTreeClassifier(max_depth=7, random_state=0),
        RandomForestClassifier(5, random_state=0),
        xgb.XGBClassifier(n_estimators=10, max_depth=3),
    ],
)
def test_a_column_transformer_stays_exact(last, encoder):
    frame, labels = mixed_table()
    categories = (
        OrdinalEncoder(encoded_missing_value=-1) if encoder == "ordinal" else OneHotEncoder(drop="first")
    )
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["size"]),
        (categories, ["site", "line"]),
        ("passthrough", ["wear"]),
        sparse_threshold=float(encoder == "sparse"),
    )
    model = make_pipeline(columns, last).fit(frame, labels)
    swaps = {"site": {"A": ["B", "H"], "E": ["C"]}, "line": {1: [2]}}
    rules = {name: {"swaps": table, "probability": 0.3} for name, table in swaps.items()}
    rules |= {
        "wear": {"below": 1, "above": 1, "step": 1},
        "size": {"radius": 0.5, "step": 0.5},
        "note": "exact",
    }
    frame, labels = frame[:80], labels[:80]
    result = ws.verify(model, frame, labels, ws.Columns(rules))
    masses = ws.error_mass(model, frame, labels, ws.Columns(rules), draws=2000, alpha=1e-6)
    assert result.model.kind != "black box", result.model.reason

    members = frame.assign(row=frame.index, chance=1.0)
    for name, unit in (("wear", 1), ("size", 0.5)):
        members = pd.concat(
            [
                members.assign(**{name: members[name] + k * unit}, chance=members["chance"] / 3)
                for k in (-1, 0, 1)
            ]
        )
    for name, table in swaps.items():
        parts = [members.assign(chance=members["chance"] * np.where(members[name].isin(list(table)), 0.7, 1))]
        for origin, targets in table.items():
            here = members[members[name] == origin]
            parts += [here.assign(**{name: to}, chance=here["chance"] * 0.3 / len(targets)) for to in targets]
        members = pd.concat(parts)
    wrong = model.predict(members[frame.columns]) != labels[members["row"]]
    expected = np.bincount(members["row"], members["chance"] * wrong)
    assert np.array_equal(result.verdict, np.where(expected > 0, "broken", "proved"))
    assert np.all((masses.lower - 1e-9 <= expected) & (expected <= masses.upper + 1e-9))
    assert result.counterexamples.dtypes.equals(frame.dtypes)
    assert result.counterexamples.assign(row=frame.index).merge(members)["row"].nunique() == len(frame)

    tail = ws.error_mass(model, frame[74:], labels[74:], ws.Columns(rules), draws=2000, first_row=74)
    assert tail.value == pytest.approx(masses.value[74:], abs=1e-12)


def test_a_pipeline_that_starts_by_passing_through_is_matched_by_name():
    frame = pd.DataFrame({"a": [0.0, 2.0], "b": 5.0})
    columns = make_column_transformer((StandardScaler(), ["a", "b"]))
    model = make_pipeline("passthrough", columns, DecisionTreeClassifier()).fit(frame, [0, 1])
    result = ws.verify(model, pd.DataFrame({"b": 5.0, "a": [0.9, 0.1]}), [0, 0], ws.Box(0.5))
    assert list(result.verdict) == ["broken", "proved"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["a", "b", "b"], ["a", "b", "unused"]),
        pd.array([True, False, None], "boolean"),
        pd.Series(["a", None, np.nan], dtype=object),
        pd.Series([1, 2, None], dtype=object),
    ],
)
@pytest.mark.parametrize("last", [DecisionTreeClassifier(), SVC(kernel="linear", C=100)])
def test_unusual_categories_stay_exact(column, last):
    frame = pd.DataFrame({"c": column})
    model = make_pipeline(OneHotEncoder(), last).fit(frame, [0, 1, 0] if frame["c"].hasnans else [0, 1, 1])
    for rows in (frame, frame[2:]):
        assert set(ws.verify(model, rows, model.predict(rows), ws.Box(0)).verdict) == {"proved"}
