"""How much of the variation in a model's scores, over its training rows, is down to each input."""

from dataclasses import replace

import numpy as np

from withstand.arrays import Floats
from withstand.learners.parts.training_set import TrainingSet, sums_by
from withstand.models.geometry import Ensemble, Linear, Trees

_MOST_ROWS = 50_000  # which are a random sample, since a training set is in random order


def leaf_weights(core: Ensemble, data: TrainingSet) -> Floats:
    """For each node, the weight of the training rows that end there; 0 at a split."""
    trees, sample = core.trees, data.subset(np.arange(min(len(data), _MOST_ROWS)))
    count, nodes = len(trees.roots), len(trees.feature)
    numbered = trees._replace(
        first_class=np.arange(count, dtype=np.int32), value=np.arange(float(nodes))[:, None]
    )
    finder, totals = replace(core, trees=numbered, base=np.zeros(count)), np.zeros(nodes)
    for part in sample.parts(count // data.width + 1):
        leaves = finder.scores(sample.inputs(part)).astype(np.int64)
        totals += sums_by(leaves.ravel(), np.repeat(sample.weights[part], count), nodes)
    return totals * (data.weights.sum() / sample.weights.sum())


def summed_upwards(trees: Trees, values: Floats) -> Floats:
    """For each node, the sum of the values of the leaves under it."""
    levels, totals = [trees.roots[trees.feature[trees.roots] >= 0]], values.copy()
    while len(levels[-1]):
        children = np.concatenate([trees.left[levels[-1]], trees.right[levels[-1]]])
        levels.append(children[trees.feature[children] >= 0])
    for splits in reversed(levels):
        totals[splits] = totals[trees.left[splits]] + totals[trees.right[splits]]
    return totals


def split_gains(trees: Trees, at_leaves: Floats) -> Floats:
    """For each node, the variance between its two sides. For a single tree that is the gain in Gini's criterion."""
    weights = summed_upwards(trees, at_leaves)
    means = summed_upwards(trees, trees.value * at_leaves[:, None]) / np.maximum(weights, 1e-300)[:, None]
    splits = np.flatnonzero((trees.feature >= 0) & (weights > 0))
    left, right = trees.left[splits], trees.right[splits]
    gains, distances = np.zeros(len(weights)), np.sum((means[left] - means[right]) ** 2, axis=1)
    gains[splits] = weights[left] * weights[right] / weights[splits] * distances
    return gains


def of_trees(trees: Trees, at_leaves: Floats, data: TrainingSet) -> Floats:
    """A column counts with the gains of its splits."""
    columns = data.encoding.columns[trees.feature]  # any, at a leaf, which gains nothing
    return _shares(sums_by(columns, split_gains(trees, at_leaves), data.rows.shape[1]))


def of_halfspaces(core: Linear, data: TrainingSet) -> Floats:
    """A column counts with the variance of its term in the scores."""
    inputs, weights = data.inputs(slice(_MOST_ROWS)), data.weights[:_MOST_ROWS]
    centred, slopes = (
        inputs - np.average(inputs, axis=0, weights=weights),
        core.weights - core.weights.mean(axis=0),
    )
    by_column = np.split(np.arange(data.width), np.flatnonzero(np.diff(data.encoding.columns)) + 1)
    return _shares(
        np.array([np.sum(weights @ (centred[:, own] @ slopes[:, own].T) ** 2) for own in by_column])
    )


def _shares(amounts: Floats) -> Floats:
    return np.asarray(amounts / (amounts.sum() or 1.0))
