"""The smoothing of trees and halfspaces, against sums of box volumes that are written out here."""

import itertools

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import withstand as ws


def leaves(tree, node=0, low=None, high=None):
    low = np.full(tree.n_features, -np.inf) if low is None else low
    high = np.full(tree.n_features, np.inf) if high is None else high
    if tree.children_left[node] < 0:
        return [(low, high, tree.value[node].argmax())]
    here, cut = np.arange(tree.n_features) == tree.feature[node], tree.threshold[node]
    return leaves(tree, tree.children_left[node], low, np.where(here, cut, high)) + leaves(
        tree, tree.children_right[node], np.where(here, cut, low), high
    )


def class_masses(model, points, cumulative):
    masses = np.zeros((len(points), len(model.classes_)))
    for low, high, code in leaves(model.tree_):
        masses[:, code] += (cumulative(high - points) - cumulative(low - points)).prod(axis=1)
    return masses


def uniform(width):
    return lambda offsets: np.clip(offsets / (2 * width) + 0.5, 0, 1)


def noisy_tree(classes, width=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((600, width))
    y = np.where(
        rng.random(600) < 0.15, rng.integers(classes, size=600), (X.mean(axis=1) * 2.5 * classes) % classes
    )
    return DecisionTreeClassifier(max_leaf_nodes=40, random_state=0).fit(X, y.astype(int)), rng.random(
        (120, width)
    )


def least_share(model, row, label, radius, width):
    """The mass is multilinear between the points at which the window meets a cut, so it is least at one."""
    axes = []
    for column, value in enumerate(row):
        cuts = model.tree_.threshold[model.tree_.feature == column]
        stops = np.concatenate([cuts - width, cuts + width, [-np.inf, np.inf]])
        axes.append(np.unique(np.clip(stops, value - radius, value + radius)))
    return class_masses(model, np.array(list(itertools.product(*axes))), uniform(width))[:, label].min()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("perturbation", "cumulative"), [(ws.Box(0.1), uniform(0.1)), (ws.Gaussian(0.1), norm(scale=0.1).cdf)]
)
def test_a_trees_vote_is_exact(classes, perturbation, cumulative):
    model, rows = noisy_tree(classes)
    labels = ws.SmoothedClassifier(model, perturbation, votes=1).predict(rows)
    assert np.array_equal(labels, class_masses(model, rows, cumulative).argmax(axis=1))


@pytest.mark.parametrize(("classes", "width", "gamma"), [(2, 2, 0.5), (3, 2, 3), (2, 3, 1)])
def test_a_tree_is_proved_just_where_its_label_keeps_a_majority(classes, width, gamma):
    model, rows = noisy_tree(classes, width)
    certificate = ws.SmoothedClassifier(model, ws.Box(0.03), gamma).certify(rows)
    pairs = list(zip(rows, certificate.label, strict=True))
    shares = np.array([least_share(model, row, label, 0.03, 0.03 * gamma) for row, label in pairs])
    clear = np.abs(shares - 0.5) > 1e-3
    assert np.array_equal(certificate.certified[clear], shares[clear] > 0.5)
    assert 0.1 < certificate.certified.mean() < 0.9
    assert set(certificate.verdict) == {"proved", "unknown"}
    assert np.count_nonzero(certificate.scale[:30]) > 20
    for (row, label), scale in zip(pairs[:30], certificate.scale, strict=False):
        assert scale == 0 or least_share(model, row, label, 0.03 * scale, 0.03 * gamma) > 0.5 - 1e-6
        assert least_share(model, row, label, 0.03 * (scale * 1.02 + 1e-3), 0.03 * gamma) < 0.5


def test_a_trees_gaussian_radius_comes_from_its_exact_mass():
    model, rows = noisy_tree(2)
    certificate = ws.SmoothedClassifier(model, ws.Gaussian(0.05)).certify(rows)
    expected = 0.05 * norm.ppf(class_masses(model, rows, norm(scale=0.05).cdf).max(axis=1) - 1e-6)
    assert certificate.radius == pytest.approx(expected, abs=1e-4)
    assert not certificate.draws.any()


@pytest.mark.parametrize("as_tree", [True, False])
def test_a_tie_at_the_edge_of_the_set_is_not_certified(as_tree):
    """The error mass under V is exactly 1/(2κ), and at z = 1 the vote is tied."""
    tree = DecisionTreeClassifier().fit([[0.0], [2.0]], [0, 1])
    smoothed = ws.SmoothedClassifier(tree if as_tree else tree.predict, ws.Box(1.0))
    edge = 2.0**-24  # the tree rounds to float32, so its cut lies this far above 1
    assert smoothed.certify([[edge], [-0.1]], draws=20_000).certified.tolist() == [False, True]


def test_an_exact_tie_goes_to_the_positive_label():
    tree = DecisionTreeClassifier().fit([[0.0], [2.0]], ["no", "yes"])
    smoothed = ws.SmoothedClassifier(tree, ws.Columns({0: {"below": 0, "above": 1, "step": 1}}))
    assert smoothed.predict([[1.0], [0.0]]).tolist() == ["yes", "no"]


@pytest.mark.parametrize(("perturbation", "dual"), [(ws.Box(0.02), 1), (ws.Ball(0.1), 2)])
def test_a_halfspace_is_its_own_smoothing_in_any_dimension(perturbation, dual):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 50))
    model = LogisticRegression().fit(X, X[:, 0] + rng.normal(size=300) > 0)
    certificate = ws.SmoothedClassifier(model, perturbation, gamma=0.01).certify(X)
    distances = np.abs(model.decision_function(X)) / np.linalg.norm(model.coef_[0], dual)
    assert np.array_equal(certificate.label, model.predict(X))
    assert np.array_equal(certificate.verdict == "proved", distances > perturbation.radius)
    assert certificate.scale == pytest.approx(distances / perturbation.radius, rel=1e-4)
    radii = ws.SmoothedClassifier(model, ws.Gaussian(0.5)).certify(X).radius
    assert radii == pytest.approx(np.abs(model.decision_function(X)) / np.linalg.norm(model.coef_), rel=1e-4)


def test_a_halfspace_under_one_sided_noise_is_not_its_own_smoothing():
    model = LogisticRegression().fit([[-1.0], [1.0]], [0, 1])
    smoothed = ws.SmoothedClassifier(model, ws.Columns({0: {"below": 0, "above": 1}}))
    certificate = smoothed.certify([[-0.2], [-1.4], [-1.7], [-2.5]])
    assert certificate.label.tolist() == [1, 0, 0, 0]
    assert certificate.verdict.tolist() == ["certified", "unknown", "certified", "proved"]


def test_a_thin_class_of_a_linear_model_is_outvoted():
    X = np.repeat([[-1.0], [0.0], [1.0]], 20, axis=0)
    model = LogisticRegression(C=100).fit(X, X[:, 0].astype(int))
    assert (
        ws.SmoothedClassifier(model, ws.Box(0.1), gamma=30).predict([[0.3]]) == [1] != model.predict([[0.3]])
    )


@pytest.mark.parametrize("perturbation", [ws.Box(0.05), ws.Ball(0.05, norm=20)])
def test_a_forest_counts_only_the_columns_that_it_cuts_near_the_row(perturbation):
    rng = np.random.default_rng(0)
    X = np.pad(rng.random((400, 2)), ((0, 0), (0, 38)))
    forest = RandomForestClassifier(9, random_state=0).fit(X, X[:, 0] > X[:, 1])
    certificate = ws.SmoothedClassifier(forest, perturbation).certify(X[:100])
    assert set(certificate.method) == {"geometry", "V-ball", ""}
    gaps = np.abs(X[:100, 0] - X[:100, 1])
    assert certificate.certified[gaps > 0.25].all()
    for sign in (-1, 1):
        members = X[:100][certificate.certified] + sign * 0.048 * np.pad([1, -1], (0, 38))
        draws = perturbation.sample(np.repeat(members, 400, axis=0))
        agrees = forest.predict(draws).reshape(-1, 400) == certificate.label[certificate.certified, None]
        assert agrees.mean(axis=1).min() > 0.45
    with pytest.warns(UserWarning, match="out of reach"):
        assert not ws.SmoothedClassifier(forest.predict, perturbation).certify(X[:3]).certified.any()


def test_a_forests_scale_keeps_it_constant_on_the_grown_set():
    model, rows = noisy_tree(2)
    forest = RandomForestClassifier(5, max_depth=3, random_state=0).fit(rows, model.predict(rows))
    certificate = ws.SmoothedClassifier(forest, ws.Box(0.02), gamma=0.5).certify(rows)
    proved = certificate.verdict == "proved"
    base = ws.verify(forest, rows[proved], certificate.label[proved], ws.Box(0.02)).safe_scale
    assert proved.sum() > 30
    assert certificate.scale[proved] == pytest.approx(base - 0.5, rel=0.01)
