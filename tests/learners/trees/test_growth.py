"""The kernels, against their plain NumPy twins."""

import numpy as np
import pytest
from scipy.special import softmax

from withstand.learners.parts.threads import Threads
from withstand.learners.trees.bins import MISSING, Bins
from withstand.learners.trees.growth import GrowthLimits, Items, Tree, grow, reached_leaves
from withstand.learners.trees.points import Points, add_tree, sample_of
from withstand.models.geometry import Ensemble, join_trees


def binned(bins, values):
    out = np.empty(values.shape[::-1], dtype=np.uint8)
    bins.fill(values, out, 0)
    return out


def problem(seed, radius, rows=80):
    random = np.random.default_rng(seed)
    X = random.random((rows, 3))
    residual = (X[:, :1] + X[:, 1:2] - 1 + 0.3 * random.normal(size=(rows, 1))) * random.choice([-1, 1])
    X[random.random(X.shape) < 0.1] = np.nan
    bins = Bins.of(np.vstack([X - radius, X + radius]), 40)
    low, high = binned(bins, X - radius), binned(bins, X + radius)
    return X, bins, Items(low, high, residual, random.uniform(0.5, 1, (rows, 1)), radius > 0)


def test_bins_are_those_of_a_sorted_search():
    values = np.random.default_rng(0).lognormal(size=(2000, 2)).round(2)
    values[::9] = np.nan
    bins = Bins.of(values, MISSING)
    for column, found in enumerate(binned(bins, values)):
        expected = np.searchsorted(bins.edges[column], values[:, column])
        assert np.array_equal(found, np.where(np.isnan(values[:, column]), MISSING, expected))
        assert 200 < len(np.unique(found)) == bins.counts[column] + 1


@pytest.mark.parametrize("radius", [0.0, 0.1])
@pytest.mark.parametrize("seed", range(5))
def test_a_stump_is_the_best_of_all_splits(seed, radius):
    _, bins, items = problem(seed, radius)
    residual, curvature = items.residual[:, 0], items.curvature[:, 0]
    best, expected = -1, None
    for low, high, count in zip(items.low, items.high, bins.counts, strict=True):
        for limit, missing_left, order in np.ndindex(count, 2, 2):
            harmed_on_left = residual < 0 if order else residual > 0
            left = np.where(low == MISSING, missing_left, np.where(harmed_on_left, low, high) <= limit) == 1
            values = [residual[side].sum() / (curvature[side].sum() + 1) for side in (left, ~left)]
            score = values[0] * residual[left].sum() + values[1] * residual[~left].sum()
            if (values[0] > values[1]) == order and score > best:
                best, expected = score, values
    assert grow(items, bins, GrowthLimits(1, 1.0)).value[1:, 0] == pytest.approx(expected)


def test_a_box_reaches_the_leaves_that_its_points_do():
    X, bins, items = problem(0, 0.1)
    tree = grow(items, bins, GrowthLimits(5, 0.1))
    numbered = tree._replace(value=np.arange(len(tree.left), dtype=float)[:, None])
    model = Ensemble(join_trees([numbered.fields(bins)], 0), np.zeros(1))
    starts, leaves = reached_leaves(tree, items.low, items.high)
    assert len(leaves) > len(X)
    for row, reached in zip(X, np.split(leaves, starts[1:-1]), strict=True):
        axes = [
            np.unique(np.clip(edges, value - 0.1, value + 0.1))
            for edges, value in zip(bins.edges, row, strict=True)
        ]
        axes = [np.append(axis, value - 0.1) for axis, value in zip(axes, row, strict=True)]
        points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        assert set(model.scores(points)[:, 0]) == set(reached)


def test_points_keep_the_models_probabilities_and_their_sample_is_unbiased():
    X, bins, items = problem(0, 0.0, rows=600)
    random = np.random.default_rng(0)
    tree = grow(items, bins, GrowthLimits(4, 0.1))
    tree = tree._replace(value=random.normal(size=(len(tree.left), 3)))
    labels, chances = random.integers(3, size=60), random.dirichlet(np.ones(10))
    state = np.ones((3, 600), np.float32), np.empty(60), np.empty(60)
    points = Points(items.low, chances.astype(np.float32), labels, *state)
    add_tree(points, Tree(*tree), tree.value, Threads())

    expected = softmax(Ensemble(join_trees([tree.fields(bins)], 0), np.zeros(3)).scores(X), axis=1)
    assert pytest.approx(expected, abs=1e-6) == points.probabilities.T
    own = np.eye(3)[np.repeat(labels, 10)]
    right = (expected * own).sum(axis=1).reshape(60, 10)
    assert points.mass == pytest.approx((1 - right) @ chances, abs=1e-6)

    plain, steep = random.random(60), random.normal(size=60)
    total = ((plain[:, None] + steep[:, None] * right) * chances).ravel() @ (own - expected)
    phases = (np.arange(500) + 0.5) / 500
    sums = [sample_of(points, plain, steep, 200, 3, phase).residual.sum(axis=0) for phase in phases]
    assert np.mean(sums, axis=0) == pytest.approx(total, abs=0.02)
