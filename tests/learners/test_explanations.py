"""Importances, rules and named coefficients."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

import withstand as ws


def table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "site": random.choice(["north", "south", None], rows),
            "idle": random.normal(size=rows),
            "stamp": random.uniform(1.7e9, 1.7e9 + 1000, rows),
            "wear": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
        }
    )
    score = (
        (X["stamp"] - 1.7e9 - 500) / 200
        + X["wear"].fillna(3)
        + 2 * X["site"].isna()
        - 2 * (X["site"] == "north")
    )
    return X, np.where(score > 0.5, "fail", "pass")


@pytest.mark.parametrize(
    "learner",
    [ws.RobustLinearClassifier(), ws.RobustTreeClassifier(), ws.RobustBoostingClassifier(n_estimators=20)],
)
def test_importances_are_shares_of_the_users_columns(learner):
    shares = learner.fit(*table()).feature_importances_
    assert shares.sum() == pytest.approx(1) and len(shares) == 4
    assert shares[1] < 0.03 < np.delete(shares, 1).min()


def test_a_trees_importances_are_scikit_learns():
    X, y = make_classification(200, 6, n_informative=4, random_state=1)
    ours = ws.RobustTreeClassifier(max_depth=2, pruning=0, calibrate=False).fit(X, y)
    theirs = DecisionTreeClassifier(max_leaf_nodes=np.sum(ours.core_.trees.feature < 0), max_depth=2).fit(
        X, y
    )
    assert np.count_nonzero(theirs.feature_importances_) > 1
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)


@pytest.mark.parametrize("threshold", [0.5, 0.2])
@pytest.mark.parametrize("digits", [6, 17])
def test_the_rules_run_as_a_program_give_the_trees_labels(threshold, digits):
    model = ws.RobustTreeClassifier(ws.Box(0.1), max_depth=5, pruning=0, threshold=threshold).fit(*table())
    rules = model.rules(digits)
    assert "site is missing" in rules and "site = 'north'" in rules
    assert sum(map(int, re.findall(r"(\d+) rows?\)", rules))) == 400
    program = rules.replace("else if", "elif").replace(" = ", " == ")
    program = re.sub(r"(\w+) is missing", r"pd.isna(\1)", re.sub(r"(\w+) \(.*\)", r"label = '\1'", program))
    code, X = compile(program, "rules", "exec"), table(seed=1)[0]
    for row, label in zip(X.to_dict("records"), model.predict(X), strict=True):
        exec(code, {"pd": pd}, row)
        assert row["label"] == label


@pytest.mark.parametrize("classes", [2, 3])
def test_the_named_coefficients_give_the_scores(classes):
    X, _ = table()
    X = X.drop(columns="wear")
    model = ws.RobustLinearClassifier().fit(X, np.arange(len(X)) % classes)
    values = {"site is missing": X["site"].isna(), "idle": X["idle"], "stamp": X["stamp"], "(intercept)": 1}
    values |= {f"site = {site!r}": X["site"] == site for site in ("north", "south")}
    scores = pd.DataFrame(values).astype(float) @ model.coefficients()
    assert scores.columns.tolist() == [[1], [0, 1, 2]][classes - 2]
    assert scores.to_numpy().squeeze() == pytest.approx(model.decision_function(X), abs=1e-6)
