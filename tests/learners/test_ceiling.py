import itertools

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from withstand.learners import ceiling as module
from withstand.learners.ceiling import ceiling


def best_possible(meet, y):
    """The largest share of rows with no two that meet and differ in label, by trying every subset."""
    clash = meet & (y[:, None] != y)
    subsets = np.array(list(itertools.product([0, 1], repeat=len(y))))
    return subsets[((subsets @ clash) * subsets).sum(axis=1) == 0].mean(axis=1).max()


@pytest.mark.parametrize("norm", [1, 2, 3.5, np.inf])
@pytest.mark.parametrize("classes", [2, 4])
def test_it_is_exact_for_two_classes_and_sound_for_more(norm, classes):
    random = np.random.default_rng(0)
    for _ in range(10):
        X, y = random.random((12, 3)), random.integers(classes, size=12)
        best = best_possible(np.linalg.norm(X[:, None] - X, norm, axis=2) <= 0.5, y)
        found = ceiling(X, y, ws.Ball(0.25, norm))
        assert found == pytest.approx(best) if classes == 2 else best - 1e-9 <= found <= best + 0.25


def test_a_finite_family_is_matched_by_its_images():
    family = ws.Finite([lambda X: X, lambda X: X + 2])
    random = np.random.default_rng(0)
    for _ in range(10):
        X, y = random.permutation(16)[:10, None] * 1.0, random.integers(2, size=10)
        assert ceiling(X, y, family) == pytest.approx(best_possible(np.abs(X - X.T) == 2, y))


@pytest.mark.parametrize(
    ("values", "rule", "meet"),
    [
        ([0.0, 2.0], {"radius": 1}, True),
        ([0.0, np.nextafter(2.0, 3)], {"radius": 1}, False),
        ([0.0, 2.0], {"radius": 1, "step": 1}, True),
        ([0.0, 0.5], {"radius": 1, "step": 1}, False),
        ([0.0, 1.5], {"below": 0, "above": 1}, False),
        ([5.0, 9.0], {"radius": 1, "max": 2}, True),
        ([np.nan, np.nan], {"radius": 1, "step": 1}, True),
        ([0.0, np.nan], {"radius": 1}, False),
        (["a", "a"], "exact", True),
        (["a", "b"], {"swaps": {"a": ["c"]}, "probability": 0.1}, False),
        (["a", "b"], {"swaps": {"a": ["c"], "b": ["c"]}, "probability": 0.1}, True),
    ],
)
def test_when_two_sets_meet(values, rule, meet):
    assert ceiling(pd.DataFrame({"x": values}), [0, 1], ws.Columns({"x": rule})) == (0.5 if meet else 1.0)


def test_a_small_budget_stays_sound_and_close(monkeypatch):
    random = np.random.default_rng(0)
    X = random.random((3000, 3))
    y = X[:, 0] + 0.2 * random.normal(size=3000) > 0.5
    exact = ceiling(X, y, ws.Box(0.03))
    monkeypatch.setattr(module, "_COMPARISONS", 600_000)
    assert exact <= ceiling(X, y, ws.Box(0.03)) < exact + 0.02 < 0.9


def test_it_does_not_apply_to_noise_or_warps():
    assert ceiling([[0.0], [1.0]], [0, 1], ws.Gaussian(1)) is None
    assert ceiling([[0.0], [1.0]], [0, 1], ws.Warp(np.add, ws.Box(1))) is None
