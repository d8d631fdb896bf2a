"""Exact halfspaces against dense searches and brute force, with masses that use nothing of the learner."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import beta, norm

import withstand as ws
from withstand import theory
from withstand.losses import Average, Exponential, Ramp, Squared, Threshold, WorstCase

SIZES = np.array([0.3, 0.5])
NOISES = {"box": ws.Box(SIZES), "ball": ws.Ball(SIZES), "gaussian": ws.Gaussian(SIZES)}


def losses(name, loss, X, y, angles, biases):
    """The mean loss of each line. A box's mass is the second difference of max(0, ·)²."""
    weights = np.stack([np.cos(angles), np.sin(angles)], axis=-1)[..., None, :]
    scores, sizes = y * ((weights * X).sum(axis=-1) + biases[..., None]), np.abs(weights) * SIZES
    reach = sizes.sum(axis=-1) if name == "box" else np.linalg.norm(sizes, axis=-1)
    if isinstance(loss, WorstCase):
        return (scores <= reach).mean(axis=-1)
    if name == "box":
        corners = [(a * b, sizes @ [a, b]) for a in (-1, 1) for b in (-1, 1)]
        terms = sum(sign * np.maximum(end - np.abs(scores), 0) ** 2 for sign, end in corners)
        beyond = terms / (8 * sizes.prod(axis=-1))
        mass = np.where(scores > 0, beyond, 1 - beyond)
    else:
        mass = beta.cdf((1 - scores / reach) / 2, 1.5, 1.5) if name == "ball" else norm.sf(scores / reach)
    return loss(np.clip(mass, 0, 1)).mean(axis=-1)


def sample(count, seed, width=2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (count, width))
    return X, np.where(X @ rng.normal(size=width) + rng.normal(0, 0.7, count) > 0, 1, -1)


def tried(name, loss, X, y):
    angles, biases = np.meshgrid(np.linspace(0.01, 2 * np.pi, 110), np.linspace(-4, 4, 90))
    return angles.ravel(), biases.ravel(), losses(name, loss, X, y, angles.ravel(), biases.ravel())


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize("loss", [Threshold(0.02), Threshold(0.3), Threshold(0.8), WorstCase()], ids=repr)
def test_no_line_has_fewer_errors(name, loss):
    if name == "gaussian" and isinstance(loss, WorstCase):
        loss = Threshold(0)
    for seed in range(2):
        X, y = sample(16, seed)
        X[0], y[0] = X[1], -y[1]
        fit = theory.erm(theory.Halfspaces(), X, y, NOISES[name], loss)
        least = min(np.mean(y > 0), np.mean(y < 0), tried(name, loss, X, y)[2].min())
        assert least - 2 / 16 < fit.training_loss <= least


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize("loss", [Average(), Ramp(0.1), Ramp(0.4, 0.2), Squared(), Exponential()], ids=repr)
def test_no_line_has_a_lower_lipschitz_loss(name, loss):
    X, y = sample(14, 5)
    fit = theory.erm(theory.Halfspaces(), X, y, NOISES[name], loss)
    angles, biases, values = tried(name, loss, X, y)
    polished = minimize(
        lambda line: losses(name, loss, X, y, *line),
        [angles[values.argmin()], biases[values.argmin()]],
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-10},
    )
    assert polished.fun - 0.01 < fit.training_loss <= polished.fun + 2e-8


def test_the_sweep_agrees_with_the_integer_program():
    """A third column that is constant changes nothing but the method."""
    for seed in range(4):
        X, y = sample(25, seed)
        X = np.round(X * 2) / 2  # ties, and rows in a line
        in_plane = theory.rerm(theory.Halfspaces(), X, y, ws.Box(0.25))
        in_space = theory.rerm(theory.Halfspaces(), np.pad(X, [(0, 0), (0, 1)]), y, ws.Box(0.25))
        assert in_plane.training_loss == in_space.training_loss


def test_balls_in_space_agree_with_the_sweep():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 2)))[0]
    for seed in range(3):
        X, y = sample(30, seed)
        in_plane = theory.rerm(theory.Halfspaces(), X, y, ws.Ball(0.2))
        in_space = theory.rerm(theory.Halfspaces(), X @ rotation.T + 7, y, ws.Ball(0.2))
        assert in_plane.training_loss == in_space.training_loss > 0


def test_balls_in_space_equal_brute_force():
    def separable(X, y, radius):
        forms = y[:, None] * np.column_stack([X, np.ones(len(X))])
        margins = {"type": "ineq", "fun": lambda w: forms @ w - 1, "jac": lambda w: forms}
        found = minimize(lambda w: w[:-1] @ w[:-1], np.zeros(4), method="SLSQP", constraints=margins)
        return (forms @ found.x).min() > radius * np.linalg.norm(found.x[:-1])

    for seed in range(3):
        X, y = sample(8, seed, width=3)[0], np.array([-1, 1] * 4)
        subsets = (list(rows) for size in range(8, 0, -1) for rows in combinations(range(8), size))
        largest = next(rows for rows in subsets if separable(X[rows], y[rows], 0.6))
        assert len(theory.largest_realizable(theory.Halfspaces(), X, y, ws.Ball(0.6))) == len(largest) < 8


@pytest.mark.parametrize("loss", [Average(), Threshold(0.1)], ids=repr)
def test_with_no_noise_every_loss_counts_errors(loss):
    X, y = sample(12, 0)
    counted = theory.rerm(theory.Halfspaces(), X, y, ws.Box(0)).training_loss
    assert theory.erm(theory.Halfspaces(), X, y, ws.Box(0), loss).training_loss == counted


@pytest.mark.parametrize(
    ("loss", "width"), [(Average(), 2), (Threshold(0.1), 2), (WorstCase(), 2), (WorstCase(), 3)], ids=repr
)
def test_one_class_has_no_loss(loss, width):
    X, halfspaces = sample(12, 0, width)[0], theory.Halfspaces(labels=(-1, 1))
    for label in (-1, 1):
        assert theory.erm(halfspaces, X, np.full(12, label), ws.Ball(0.5), loss).training_loss == 0


def test_what_is_not_solved_is_refused():
    X, y = sample(12, 0)
    with pytest.raises(ws.InputError, match="both columns"):
        theory.erm(theory.Halfspaces(), X, y, ws.Box([0.1, 0]), Average())
    with pytest.raises(ws.InputError, match="RobustLinearClassifier"):
        theory.prerm(theory.Halfspaces(), *sample(12, 0, width=3), ws.Box(0.1), 0.1)
    with pytest.raises(ws.InputError, match="not proved within"):
        theory.rerm(theory.Halfspaces(seconds=0.05), *sample(900, 0, width=6), ws.Ball(0.3))
