"""Checks that need only a model's own predict."""

import itertools

import numpy as np

import withstand as ws
from withstand.models.importers import signature_of
from withstand.models.importing import as_model
from withstand.perturbations.base import bind


def view(model, X, perturbation=None):
    return as_model(model, *bind(perturbation or ws.Box(0.5), X, signature_of(model)))


def edges(model, X, lower, upper):
    """For each column, the box's ends, a grid of quarters, and the thresholds between the ends."""
    trees = view(model, X).ensemble.trees
    for column, (low, high) in enumerate(zip(lower, upper, strict=True)):
        if np.isnan(low):
            yield np.array([np.nan])
            continue
        inner = np.concatenate(
            [trees.threshold[trees.feature == column], np.arange(np.floor(low), high, 0.25)]
        )
        yield np.unique([low, high, *inner[(inner >= low) & (inner < high)]])


def product(axes):
    return np.array(list(itertools.product(*axes)))


def breakable(predict, label, axes):
    """Whether any point on or just beside the edges is misclassified."""
    points = product([np.unique([*axis, *np.nextafter(axis[:-1], np.inf)]) for axis in axes])
    return bool(np.any(predict(points) != label))


def mass(predict, label, axes, cdf=None):
    """The error mass, from the label at the middle of each cell."""
    middles = [(axis[1:] + axis[:-1]) / 2 if len(axis) > 1 else axis for axis in axes]
    widths = [
        np.diff(axis if cdf is None else cdf(column, axis)) if len(axis) > 1 else np.ones(1)
        for column, axis in enumerate(axes)
    ]
    weights = product(widths).prod(axis=1)
    return weights[predict(product(middles)) != label].sum() / weights.sum()


def assert_counterexamples_hold(predict, X, y, result, radius, norm=np.inf):
    broken = result.verdict == "broken"
    points, X = np.asarray(result.counterexamples), np.asarray(X, dtype=float)
    assert np.array_equal(np.isnan(points), np.isnan(X))
    assert np.array_equal(points[~broken], X[~broken], equal_nan=True)
    assert not np.any((points < X - radius) | (points > X + radius))
    if norm < np.inf:
        assert np.all(np.linalg.norm(np.nan_to_num(points - X), ord=norm, axis=1) <= radius * (1 + 1e-12))
    if broken.any():
        assert np.all(predict(points[broken]) != y[broken])


def grid_data(seed, classes=2, missing=False, rows=240, columns=3):
    """Whole numbers, so that boxes of radius ½ and 1 end on thresholds; with unbalanced, noisy classes."""
    generator = np.random.default_rng(seed)
    X = generator.integers(-4, 5, (rows, columns)).astype(float)
    score = X[:, 0] + 0.3 * X[:, 1 % columns] * X[:, -1] + generator.normal(size=rows)
    y = np.digitize(score, np.quantile(score, [0.7] if classes == 2 else np.arange(1, classes) / classes))
    if missing:
        X[generator.random(X.shape) < 0.1] = np.nan
    return X, y
