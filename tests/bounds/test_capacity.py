"""Capacities against counted patterns, and those of fitted models."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.bounds import capacity

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 4))
Y = (X[:, 0] + X[:, 1] ** 2 > 1).astype(int)


def log_distinct(patterns):
    return math.log(len(np.unique(np.reshape(patterns, (-1, np.shape(patterns)[-1])), axis=0)))


def test_vc_dimensions():
    assert [capacity.stumps(columns).vc for columns in (2, 8, 30, 784)] == [3, 6, 8, 14]
    assert capacity.trees(30, depth=3).vc == 87
    assert [capacity.finite(size).vc for size in (1, 2, 7, 8, 2**100)] == [0, 1, 2, 3, 100]
    known = capacity.thresholds(), capacity.thresholds(True), capacity.intervals(), capacity.boxes(3)
    assert [each.vc for each in (*known, capacity.halfspaces(30))] == [1, 2, 2, 6, 31]


@pytest.mark.parametrize("vc", [1, 2, 5, 31])
def test_the_closed_form_is_above_sauers_lemma(vc):
    for points in range(1, 80):
        sauer = sum(math.comb(points, size) for size in range(vc + 1))
        assert capacity.as_capacity(vc).log_growth(points) >= math.log(sauer) - 1e-9


def test_growth_is_above_the_patterns_that_occur():
    points = X[:14, :2]
    splits = np.array([points[:, column] <= cut for column in range(2) for cut in points[:, column]])
    stumps = np.vstack([splits, ~splits])
    assert log_distinct(stumps) <= capacity.stumps(2).log_growth(14) == pytest.approx(math.log(2 + 4 * 13))
    trees = np.where(splits[:, None, None], stumps[:, None], stumps)
    assert log_distinct(trees) <= capacity.trees(2, 2).log_growth(14)
    majorities = (1 * stumps[:, None, None] + stumps[:, None] + stumps) >= 2
    assert log_distinct(majorities) <= capacity.votes(capacity.stumps(2), 3).log_growth(14)
    scores = RNG.normal(size=(20_000, 3, 2)) @ np.vstack([X[:40, 0], np.ones(40)])
    assert log_distinct(scores.argmax(axis=1)) <= capacity.halfspaces(1, 3).log_growth(40) < 40 * math.log(2)


def test_votes_and_ensembles_add_up():
    member, points = capacity.halfspaces(2), 10**6
    equal = capacity.votes(member, 5).log_growth(points)
    assert equal == pytest.approx(5 * member.log_growth(points))
    weighted = capacity.votes(member, 5, weighted=True).log_growth(points)
    assert weighted == pytest.approx(equal + capacity.as_capacity(6).log_growth(points))
    assert capacity.ensembles(3, 2, 10).log_growth(points) == pytest.approx(
        30 * math.log(3 * points) + 40 * math.log(math.e * points / 40)
    )


def test_the_capacity_of_a_fitted_linear_model():
    frame = pd.DataFrame(X, columns=list("abcd"))
    scaled = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame, Y)
    assert (capacity.of(scaled).vc, capacity.of(scaled, frame).penalty) == (5, 0)
    three = LogisticRegression().fit(X, Y + (X[:, 2] > 1))
    assert capacity.of(three).vc == capacity.halfspaces(4, classes=3).vc


def test_a_fitted_tree_pays_for_the_size_that_the_data_chose():
    found = capacity.of(DecisionTreeClassifier(max_leaf_nodes=4).fit(X, Y))
    shapes = 5  # of binary trees with four leaves
    assert found.log_growth(1000) == pytest.approx(math.log(shapes * (2 * 4 * 1000) ** 3 * 2**4))
    plain = capacity.Capacity("the same class, fixed in advance", found.log_patterns)
    for make in (
        lambda each: ws.bounds.rerm(each, 0.1),
        lambda each: ws.bounds.perturb_and_smooth(each, 4, 1),
    ):
        assert make(found).excess(1000, 0.05) == pytest.approx(make(plain).excess(1000, 0.05 / (2 * 4 * 5)))
    forest = RandomForestClassifier(5, max_depth=2, random_state=0).fit(X, Y)
    assert found.vc < capacity.of(forest).vc


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LogisticRegression(), "not fitted"),
        (KNeighborsClassifier().fit(X, Y), "is unknown"),
        (make_pipeline(PolynomialFeatures(), LogisticRegression()).fit(X, Y), "is unknown"),
        (
            make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X.round(), Y),
            "numeric columns|is unknown",
        ),
    ],
)
def test_a_model_of_unknown_capacity_is_refused(model, cause):
    with pytest.raises(ws.InputError, match=cause):
        capacity.of(model)
