"""Attacks on the sampled certificates, with base models that sit at each test's limit.

Every case has a last column that never moves and numbers the trials, so that each trial has draws of its own.
"""

import itertools

import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.perturbations.base import bind
from withstand.smoothing.pairing import nesting_of

ALPHA, TRIALS = 0.2, 300
ENDS = np.linspace(0, 1 - 1e-12, 4)


def add(X, theta):
    return X + np.pad(theta, ((0, 0), (0, 1)))


add.additive = True


def corner(share):
    """Wrong on that share of W(1, 1) = [0, 2]², all of it outside of W(0, 0)."""
    return lambda X: (
        (X[:, :2].min(axis=1) >= 0) & (np.minimum(*(2 - X[:, :2]).T) <= 2 - 2 * np.sqrt(1 - share))
    )


def slab(share):
    """Wrong on that share of W(1) = [−9, 11]."""
    return lambda X: X[:, 0] >= 11 - 20 * share


def cap(share):
    """Wrong on the far half of the ℓ2 ball of radius 4 around (1, 0), or on a little less."""
    return lambda X: X[:, 0] >= 1 + 20 * (0.5 - share)


def disc(share):
    """Wrong on that share of the unit disc around (1, 0)."""
    return lambda X: np.hypot(X[:, 0] - 1, X[:, 1]) <= np.sqrt(share)


def half_plane(share):
    """Wrong on that share of a standard normal around (0.6, 0.8)."""
    return lambda X: X[:, :2] @ [0.6, 0.8] >= 1 + norm.isf(share)


def ring(share):
    """With bits, W(1, 0, 0) has four members. Wrong on two of them, or on one."""
    return lambda X: (
        (X[:, 0] == 1) & ((X[:, 1] == 1) | ((X[:, 2] == 1) & (share > 0.5))) & (X[:, :3].sum(1) == 2)
    )


BITS = {column: [0, 1] for column in range(3)}
CASES = {
    "box": (corner, "V-ball", 2, {"perturbation": ws.Box([1, 1, 0])}),
    "wide box": (slab, "shift", 1, {"perturbation": ws.Box([1, 0]), "gamma": 10}),
    "ball": (disc, "V-ball", 2, {"perturbation": ws.Ball([1, 1, 0])}),
    "wide ball": (cap, "shift", 2, {"perturbation": ws.Ball([1, 1, 0]), "gamma": 4}),
    "gaussian": (
        half_plane,
        "Gaussian",
        2,
        {"perturbation": ws.Ball([1, 1, 0]), "noise": ws.Gaussian([1, 1, 0])},
    ),
    "gaussian box": (
        half_plane,
        "Gaussian",
        2,
        {"perturbation": ws.Box([0.6, 0.8, 0]), "noise": ws.Gaussian([1, 1, 0])},
    ),
    "warp": (corner, "V-ball", 2, {"perturbation": ws.Warp(add, ws.Box([1, 1]))}),
    "hamming": (ring, "V-ball", 3, {"perturbation": ws.Hamming(1, BITS)}),
}


def trials(width, count=TRIALS):
    return np.column_stack([np.zeros((count, width)), np.arange(count)])


@pytest.mark.parametrize("case", CASES)
def test_a_base_model_at_the_limit_is_certified_at_most_alpha_of_the_time(case):
    build, _, width, settings = CASES[case]
    certificate = ws.SmoothedClassifier(build(0.5001), **settings).certify(trials(width), ALPHA, draws=2000)
    assert np.mean(~certificate.label) > 0.9
    assert np.sum(certificate.certified & ~certificate.label) <= binom.ppf(0.999, TRIALS, ALPHA)


@pytest.mark.parametrize("case", CASES)
def test_a_base_model_inside_the_limit_is_certified(case):
    build, method, width, settings = CASES[case]
    certificate = ws.SmoothedClassifier(build(0.44), **settings).certify(trials(width, 10))
    assert certificate.verdict.tolist() == ["certified"] * 10
    assert set(certificate.method) == {method}
    assert (certificate.scale >= 1).all()


@pytest.mark.parametrize("early", [False, True])
def test_cohens_radius_overshoots_at_most_alpha_of_the_time(early):
    smoothed = ws.SmoothedClassifier(half_plane(0.5), ws.Gaussian([1, 1, 0]))
    radii = smoothed.certify(trials(2), ALPHA, draws=2000, radius=0.9 if early else None).radius
    assert np.sum(radii > 1) <= binom.ppf(0.999, TRIALS, ALPHA)
    assert np.median(radii) > 0.9


def test_the_largest_scale_overshoots_at_most_alpha_of_the_time():
    smoothed = ws.SmoothedClassifier(slab(0.5), ws.Box([0.25, 0]), gamma=40)
    scales = smoothed.certify(trials(1), ALPHA, draws=10_000, largest=True).scale
    assert np.sum(scales > 4) <= binom.ppf(0.999, TRIALS, ALPHA)
    assert np.median(scales) > 3.3


@pytest.mark.parametrize(
    ("dimension", "box", "ball", "log_limit"), [(2, 0.75, 0.6090, -0.90), (8, 0.9961, 0.8827, -2.71)]
)
def test_limits_match_the_closed_forms(dimension, box, ball, log_limit):
    rows = np.zeros((1, dimension))
    for perturbation, variation in ((ws.Box(1), box), (ws.Ball(1), ball)):
        measure = bind(perturbation, rows)[0]
        nesting = nesting_of(measure, measure)
        assert np.log10(nesting.grown_limit(rows, rows == 0)[0]) == pytest.approx(log_limit, abs=0.005)
        limit = nesting.shift_limit(rows, rows == 0, np.ones(1))[0]
        assert max(limit, 0) == pytest.approx(max(0.5 - variation, 0), abs=1e-4)


@pytest.mark.parametrize("power", [1, 1.5, 2, 4])
@pytest.mark.parametrize("dimension", [2, 5])
def test_a_balls_limit_on_one_column_bounds_the_ratio_of_the_marginals(power, dimension):
    rows = np.zeros((1, dimension))
    measure = bind(ws.Ball(1, power), rows)[0]
    limit = nesting_of(measure, measure).grown_limit(rows, np.arange(dimension)[None] == 0)[0]

    def density(values, radius):
        return (
            np.maximum(radius**power - np.abs(values) ** power, 0) ** ((dimension - 1) / power)
            / radius**dimension
        )

    values = np.linspace(-1.999, 1.999, 4001)
    ratio = max((density(values - shift, 1) / density(values, 2)).max() for shift in np.linspace(0, 1, 21))
    assert 0.95 < 2 * limit * ratio <= 1


def noise_of(rule, gamma, value, chances):
    """The quantiles of a column's noise, written out without the package."""
    low, high = rule.get("min", -np.inf), rule.get("max", np.inf)
    value = np.clip(value, low, high)
    if "sigma" in rule:
        return value + gamma * rule["sigma"] * norm.ppf(chances)
    shared = rule.get("radius", 0) + rule.get("relative", 0) * abs(value)
    down, up = gamma * (rule.get("below", 0) + shared), gamma * (rule.get("above", 0) + shared)
    if "step" in rule:
        down, up = np.floor(down / rule["step"] + 1e-9), np.floor(up / rule["step"] + 1e-9)
        readings = np.round(value + (np.floor(chances * (down + up + 1)) - down) * rule["step"], 10)
        return np.clip(readings, low, high)
    return np.clip(value - down + chances * (down + up), low, high)


RULES = [
    {"radius": 0.5},
    {"relative": 0.3},
    {"relative": 0.1, "radius": 0.2},
    {"relative": 1.2},
    {"below": 0.1, "above": 0.8},
    {"radius": 0.5, "min": -2.2, "max": 2.2},
    {"radius": 0.5, "relative": 0.1, "min": -2.2, "max": 2.2},
    {"radius": 0.5, "step": 0.25},
    {"below": 0, "above": 1, "step": 0.5, "max": 2.25},
    {"radius": 0.3, "step": 0.1},
    {"relative": 0.2, "step": 0.25},
]


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("gamma", [0.4, 3])
@pytest.mark.parametrize("as_tree", [False, True], ids=["function", "tree"])
@pytest.mark.filterwarnings("ignore:no row can be certified")
def test_no_member_of_a_certified_set_has_another_plurality(rule, gamma, as_tree):
    def stripes(X):
        return np.searchsorted([-3.1, -2.1, -1.85, 0.3, 0.42, 2.0, 2.6], X[:, 0]) % 2

    dense = np.linspace(-8, 8, 4001)[:, None]
    base = DecisionTreeClassifier().fit(dense, stripes(dense)) if as_tree else stripes
    predict = base.predict if as_tree else base
    rows, chances = np.arange(-4, 4.01, 0.125)[:, None], (np.arange(1000) + 0.5) / 1000
    certificate = ws.SmoothedClassifier(base, ws.Columns({0: rule}), gamma).certify(rows, 1e-6, draws=8000)
    assert certificate.certified.any() and np.array_equal(certificate.scale >= 1, certificate.certified)
    for row, label, scale in zip(rows[:, 0], certificate.label, certificate.scale, strict=True):
        if scale > 0:
            members = np.unique(noise_of(rule, min(scale, 50), row, np.linspace(0, 1 - 1e-12, 25)))
            draws = np.concatenate([noise_of(rule, gamma, member, chances) for member in members])
            assert (predict(draws[:, None]) != label).reshape(len(members), -1).mean(axis=1).max() <= 0.504


def test_gaussian_and_uniform_columns_combine():
    def diagonal(X):
        return X.sum(axis=1) > 0

    noise = ws.Columns({0: {"sigma": 1}, 1: {"radius": 2}})
    rows = np.column_stack([np.linspace(0, 4, 41), np.zeros(41)])
    certificate = ws.SmoothedClassifier(diagonal, ws.Box(0.5), noise=noise).certify(rows, draws=10_000)
    assert not certificate.certified[rows[:, 0] <= 1].any()
    assert certificate.certified[rows[:, 0] >= 2].all()
    assert (certificate.scale <= rows[:, 0] + 1e-9).all()


@pytest.mark.parametrize(("noise_norm", "set_norm"), list(itertools.product([1, 2, 3, np.inf], repeat=2)))
def test_a_set_in_another_norm_is_measured_in_the_noises(noise_norm, set_norm):
    rows = np.column_stack([np.linspace(0.1, 8, 40), np.zeros(40)])
    smoothed = ws.SmoothedClassifier(
        lambda X: X.sum(axis=1) > 0, ws.Ball(1, set_norm), noise=ws.Ball(5, noise_norm)
    )
    certificate = smoothed.certify(rows, 1e-5, draws=4000)
    assert (certificate.scale * 2 ** (1 - 1 / set_norm) <= rows[:, 0]).all()
    assert certificate.certified[-1]


@pytest.mark.parametrize("seed", range(8))
def test_a_tree_under_two_kinds_of_rule_keeps_its_plurality(seed):
    rng = np.random.default_rng(seed)
    rules, gamma = [RULES[index] for index in rng.choice(len(RULES), 2, replace=False)], rng.choice([0.5, 2])
    X = rng.uniform(-4, 4, (400, 2))
    tree = DecisionTreeClassifier(max_leaf_nodes=25, random_state=0)
    tree.fit(X, (X.sum(axis=1) > 0) ^ (rng.random(400) < 0.15))
    rows, chances = rng.integers(-12, 13, (40, 2)) / 4, (np.arange(50) + 0.5) / 50
    certificate = ws.SmoothedClassifier(tree, ws.Columns(dict(enumerate(rules))), gamma).certify(rows)
    assert certificate.certified.any()
    for row, label in zip(rows[certificate.certified], certificate.label[certificate.certified], strict=True):
        first, second = (
            np.array([noise_of(rule, gamma, member, chances) for member in noise_of(rule, 1, value, ENDS)])
            for rule, value in zip(rules, row, strict=True)
        )
        draws = np.stack(np.meshgrid(first.ravel(), second.ravel(), indexing="ij"), axis=-1).reshape(-1, 2)
        assert (tree.predict(draws) != label).reshape(4, 50, 4, 50).mean(axis=(1, 3)).max() < 0.53
