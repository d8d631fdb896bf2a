"""Exact masses keep their digits far into the tails."""

from fractions import Fraction
from itertools import product
from math import factorial, prod

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

DEPTHS = np.array([3.0, 5.0, 6.0, 7.0, 8.0])


def halfspace(weights):
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.array([weights], float), np.zeros(1), np.arange(2)
    model.n_features_in_ = len(weights)
    return model


def at_margins(weights, margins):
    return np.outer(margins, weights) / np.dot(weights, weights), np.ones(len(margins), int)


def box_tail(sizes, margin):
    """The sum over corners, in rationals."""
    sizes, margin = [Fraction(size) for size in sizes], Fraction(margin)
    heights = ((prod(signs), np.dot(signs, sizes) - margin) for signs in product((1, -1), repeat=len(sizes)))
    total = sum(sign * height ** len(sizes) for sign, height in heights if height > 0)
    return float(total / factorial(len(sizes)) / prod(2 * size for size in sizes))


def assert_close(mass, truth, share=1e-6):
    assert mass.exact.all()
    np.testing.assert_allclose(mass.value, truth, rtol=share)
    np.testing.assert_allclose(mass.lower, truth, rtol=share)
    np.testing.assert_allclose(mass.upper, truth, rtol=share, atol=1e-17)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_tree_in_either_tail_of_gaussian_noise(side):
    """The wrong leaf is a band of one column, and half of the other."""
    X = np.array(list(product([-1.0, 1.0, 3.0], [-1.0, 1.0]))) * side
    model = DecisionTreeClassifier().fit(X, (X[:, 0] == side) & (X[:, 1] > 0))
    rows = np.column_stack([-side * 4 * DEPTHS, np.zeros(len(DEPTHS))])
    mass = ws.error_mass(model, rows, [False] * len(rows), ws.Gaussian(4.0))
    assert_close(mass, (stats.norm.sf(DEPTHS) - stats.norm.sf(DEPTHS + 0.5)) / 2)


def test_a_halfspace_under_gaussian_noise():
    weights = np.arange(1.0, 11)
    X, y = at_margins(weights, DEPTHS * np.linalg.norm(weights))
    assert_close(ws.error_mass(halfspace(weights), X, y, ws.Gaussian(1.0)), stats.norm.sf(DEPTHS))


@pytest.mark.parametrize(
    "weights", [[1, 2, 3], [1] * 11, list(range(1, 12)), [1, 1, 1, 1, 1, 2**-10, 2**-12, 2**-14]], ids=str
)
def test_a_halfspace_under_a_box(weights):
    margins = sum(weights) * np.array([0.5, 0.7, 0.8, 0.9, 0.99, 0.999])
    mass = ws.error_mass(halfspace(weights), *at_margins(weights, margins), ws.Box(1.0))
    assert_close(mass, [box_tail(weights, margin) for margin in margins])


def test_a_halfspace_under_a_ball():
    weights, heights = np.arange(1.0, 11), np.array([0.5, 0.9, 0.99, 0.999])
    mass = ws.error_mass(
        halfspace(weights), *at_margins(weights, heights * np.linalg.norm(weights)), ws.Ball(1.0)
    )
    caps = np.array([integrate.quad(lambda u: (1 - u * u) ** 4.5, h, 1, epsabs=0)[0] for h in (-1, *heights)])
    assert_close(mass, caps[1:] / caps[0])
