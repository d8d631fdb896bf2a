import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import withstand as ws
from withstand.perturbations.cover import cover

ORIGIN = np.zeros((1, 3))


def images(family, X):
    return np.concatenate([function(X) for function in pickle.loads(pickle.dumps(family)).functions])


@pytest.mark.parametrize("norm", [1, 1.5, 2, 4, np.inf])
@pytest.mark.parametrize("spacing", [0.6, 1.0])
def test_centres_lie_inside_and_near_every_member(norm, spacing):
    ball = ws.Ball(2.0, norm)
    centres = images(cover(ball, ORIGIN, spacing=spacing), ORIGIN)
    inside = ball.sample(np.zeros((2000, 3)))
    members = np.vstack([inside, 2 * inside / np.linalg.norm(inside, norm, axis=1, keepdims=True)])
    assert np.linalg.norm(centres, norm, axis=1).max() <= 2 + 1e-15
    assert cdist(members, centres, "minkowski", p=norm).min(axis=1).max() <= 2 * spacing + 1e-12


@pytest.mark.parametrize("norm", [2, np.inf])
def test_the_tolerant_cover_reaches_past_the_set_in_every_direction(norm):
    centres = images(cover(ws.Ball(1.0, norm), ORIGIN[:, :2], gamma=0.5), ORIGIN[:, :2])
    directions = np.random.default_rng(0).normal(size=(500, 2))
    support = np.linalg.norm(directions, 2 if norm == 2 else 1, axis=1)
    assert np.all((directions @ centres.T).max(axis=1) >= support)
    assert np.linalg.norm(centres, norm, axis=1).max() <= 1.5


def test_a_box_keeps_its_relative_radii_bounds_and_exact_columns():
    frame = pd.DataFrame({"size": [10.0, 100.0], "site": ["a", "b"]})
    family = cover(ws.Box(relative=0.2, bounds=(None, 105)), frame, spacing=0.5)
    low, high = (function(frame) for function in family.functions)
    assert (low["size"].tolist(), high["size"].tolist()) == ([9, 90], [11, 105])
    assert high["site"].tolist() == ["a", "b"]


def test_a_warp_is_covered_in_its_parameters():
    family = cover(ws.Warp(np.add, over=ws.Box(4.0)), spacing=0.25)
    assert images(family, np.ones((2, 1))).ravel().tolist() == [-2, -2, 0, 0, 2, 2, 4, 4]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"perturbation": ws.Gaussian(1), "gamma": 1}, "only a Box"),
        ({"perturbation": ws.Warp(np.add, ws.Gaussian(1)), "gamma": 1}, "unbounded"),
        ({"perturbation": ws.Box(1), "gamma": 1}, "needs some rows"),
        ({"perturbation": ws.Box(1), "X": ORIGIN}, "either a spacing or a gamma"),
        ({"perturbation": ws.Box(1), "X": ORIGIN, "spacing": 0}, "above 0"),
        ({"perturbation": ws.Box(1), "X": np.zeros((1, 30)), "gamma": 1}, r"4\^30 points"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(ws.InputError, match=cause):
        cover(**arguments)


@pytest.mark.parametrize("name", ["FixedWarp", "Shift"])
def test_pickles_find_the_maps_of_a_cover_at_their_first_path(name):
    assert pickle.loads(f"cwithstand.perturbations.cover\n{name}\n.".encode()).__name__ == name
