import pickle

import numpy as np
import pytest
from scipy import ndimage

import withstand as ws
from withstand.perturbations.images import ImageWarp

EVERY = ("rotation", "shift", "brightness", "contrast")


def images(*shape):
    return np.random.default_rng(0).uniform(size=(3, *shape))


def each(*parameters):
    return np.tile(np.array(parameters, dtype=float), (3, 1))


def test_a_quarter_turn_is_anticlockwise():
    X = images(2, 7, 7)
    assert np.allclose(ImageWarp(("rotation",))(X, each(90)), np.rot90(X, axes=(2, 3)))


def test_a_turn_of_an_oblong_image_matches_scipy():
    X = images(6, 9)
    expected = ndimage.rotate(X, 25, axes=(1, 2), reshape=False, order=1, mode="grid-constant")
    assert np.allclose(ImageWarp(("rotation",))(X, each(25)), expected)


def test_a_shift_goes_down_and_right_after_the_turn_and_brings_in_zeros():
    X, expected = images(7, 7), np.zeros((3, 7, 7))
    expected[:, 1:, 2:] = np.rot90(X, axes=(1, 2))[:, :-1, :-2]
    assert np.allclose(ImageWarp(("rotation", "shift"))(X, each(90, 1, 2)), expected)


def test_contrast_spreads_values_about_their_mean_and_bounds_clip():
    changed = ImageWarp(("brightness", "contrast"), (0, 1))([[0.2, 0.4, 0.9]], [[0.05, np.log(2)]])
    assert np.allclose(changed, [[0, 0.35, 1]])


def test_layouts_agree():
    X, theta = images(3, 6, 8), each(20, 0.5, -1.2, 0.1, 0.3)
    first = ImageWarp(EVERY)(X, theta)
    assert np.allclose(ImageWarp(EVERY)(np.moveaxis(X, 1, -1), theta), np.moveaxis(first, 1, -1))
    assert np.allclose(ImageWarp(EVERY, shape=(3, 6, 8))(X.reshape(3, -1), theta), first.reshape(3, -1))


@pytest.mark.parametrize("bounds", [None, (0, 1)])
@pytest.mark.parametrize("names", [*zip(EVERY), ("brightness", "contrast"), EVERY])
def test_additive_is_set_just_where_warps_add(names, bounds):
    warp = ws.Warp.image(**dict.fromkeys(names, 1), bounds=bounds)
    X, count = images(8, 8), len(warp.over.radius)
    first, second = each(*[0.6] * count), each(*[-0.3] * count)
    gap = np.abs(warp.function(warp.function(X, first), second) - warp.function(X, first + second)).max()
    assert warp.function.additive == (gap < 1e-12)


@pytest.mark.parametrize("shape", [(6, 9), (3, 9, 6), (9, 6, 3)])
def test_tensors_match_arrays_and_have_the_right_gradient(shape):
    torch = pytest.importorskip("torch")
    X, theta = images(*shape), np.random.default_rng(1).normal(size=(3, 5)) * [30, 1, 1, 0.1, 0.1]
    warp = ImageWarp(EVERY)
    assert np.allclose(warp(torch.tensor(X), torch.tensor(theta)).numpy(), warp(X, theta))
    assert torch.autograd.gradcheck(
        lambda values: warp(torch.tensor(X), values), torch.tensor(theta, requires_grad=True), fast_mode=True
    )


def test_a_cover_is_a_grid_of_the_grown_set_and_pickles():
    cover = pickle.loads(pickle.dumps(ws.Warp.image(brightness=0.1).cover(gamma=1.0)))
    offsets = [function(np.zeros((1, 4, 4))).mean() for function in cover.functions]
    assert np.allclose(offsets, [-0.15, -0.05, 0.05, 0.15])


def test_a_black_box_has_the_mass_of_the_angles_that_fool_it():
    X = np.zeros((1, 21, 21))
    X[0, 9:12, 15:] = 1

    def is_level(images):  # whether the bar's centre of mass is within 10 degrees of the horizontal
        centres = np.array([ndimage.center_of_mass(image) for image in images]) - 10
        return np.abs(np.degrees(np.arctan2(*centres.T))) < 10

    mass = ws.error_mass(is_level, X, [True], ws.Warp.image(rotation=40), draws=1000)
    assert mass.lower[0] < 0.75 < mass.upper[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs a rotation"),
        ({"rotation": -1}, "must not be negative"),
        ({"shift": (1, 2)}, "one number"),
        ({"shift": 1, "bounds": (1, 0)}, "bounds"),
        ({"shift": 1, "shape": 28}, "shape must be"),
        ({"shift": 1}, "give their shape"),
        ({"shift": 1, "shape": (3, 3)}, "not images of shape"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ws.InputError, match=message):
        ws.Warp.image(**settings).sample(np.zeros((2, 16)))
