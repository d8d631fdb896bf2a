"""Certificates under labels, types and orders of columns that differ from the training data's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws


def test_a_label_that_the_tree_never_gives_has_no_safe_scale():
    tree = DecisionTreeClassifier(random_state=0).fit(np.arange(6.0)[:, None], [0, 1, 0, 1, 1, 1])
    result = ws.verify(
        ws.SmoothedClassifier(tree, ws.Box(0.1), gamma=10), [[2.2], [5.0]], [7, 1], ws.Box(0.1)
    )
    assert result.safe_scale[0] == 0


def test_a_class_that_misses_the_blocks_counts_as_errors():
    generator = np.random.default_rng(0)
    places = generator.choice(4, 3000, p=[0.3, 0.3, 0.25, 0.15])
    X = (np.array([0, 10, 20, 5.5])[places] + generator.uniform(-0.01, 0.01, 3000))[:, None]
    y, oracle = np.array([1, 0, 1, 2])[places], DecisionTreeClassifier(max_leaf_nodes=3)
    model = ws.CompressionClassifier(oracle, ws.Box(0.2), gamma=5, random_state=3).fit(X, y)
    assert model.errors_ >= np.sum(model.predict(X) != y) > 0


def test_swaps_of_float32_codes_count():
    X = pd.DataFrame({"dose": [0.1, 0.2], "x": 0.0}, dtype="float32")
    rules = {"dose": {"swaps": {0.1: [0.2], 0.2: [0.1]}, "probability": 0.1}, "x": {"radius": 0.1}}
    smoothed = ws.SmoothedClassifier(DecisionTreeClassifier().fit(X, [0, 1]), ws.Columns(rules))
    assert not smoothed.certify(X).certified.any()


def test_sizes_by_position_stay_with_their_training_columns():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
    model = ws.PerturbAndSmoothClassifier(DecisionTreeClassifier(max_depth=1), ws.Box([0.5, 0.001]))
    model.fit(X, X["a"] > 0)
    assert np.array_equal(model.certify(X[["b", "a"]]).certified, model.certify(X).certified)
    with pytest.raises(ws.InputError, match="in its order"):
        ws.verify(model, X[["b", "a"]], X["a"] > 0, ws.Box(0.1))


def test_a_halfspaces_gaussian_radius_allows_for_swaps():
    X = pd.DataFrame({"x": np.linspace(-1, 1, 40), "site": ["A", "B"] * 20})
    columns = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(X, X["site"] == "B")
    rules = {"x": {"sigma": 0.5}, "site": {"swaps": {"A": ["B"]}, "probability": 0.1}}
    radii = ws.SmoothedClassifier(model, ws.Columns(rules)).certify(X[:2], draws=1000).radius
    assert radii[0] == 0 < radii[1]


def test_hamming_reads_zero_and_one_as_truth_values():
    sample = ws.Hamming(1, {"alarm": [0, 1]}).sample(pd.DataFrame({"alarm": [True] * 50}))
    assert set(sample["alarm"]) == {False, True}
