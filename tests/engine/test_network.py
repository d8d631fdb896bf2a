import numpy as np
import pytest
from scipy import stats

import withstand as ws
from tests.torch.networks import DEVICES, Wrapped, labelled, linear, nn, perceptron, torch
from withstand.engine import device_noise
from withstand.engine.device import device_draws, draws_on_device
from withstand.engine.evidence import Batch
from withstand.engine.problem import Problem
from withstand.perturbations.base import bind
from withstand.randomness import row_keys

KEYS = row_keys(0, np.arange(4))
ON_DEVICE = [
    ws.Box([0.5, 0, 1, 0.2, 0.3], relative=0.1, bounds=(-1, [1, 9, 9, 9, 0.5])),
    ws.Gaussian([0.5, 0, 1, 0.2, 0.3]),
    ws.Ball([1, 0, 2, 1, 1]),
    ws.Columns({0: {"below": 0, "above": 2}}, default={"radius": 0.3}),
]
ON_HOST = [ws.Ball(1.5, norm=1), ws.Columns({0: {"radius": 2, "step": 1}}, default={"sigma": 0.3})]


@pytest.mark.parametrize("device", DEVICES)
def test_tensor_operations_hash_as_the_kernel_does(device):
    words = device_noise.hashed_words(KEYS, 3 * 10**11, 21, torch.device(device))
    assert torch.equal(
        words.cpu(), device_noise._draw_words(KEYS, 10**11, 7, 6, torch.device("cpu")).flatten(1)
    )


def test_normals_are_standard_and_independent():
    values = device_noise.normals(KEYS[:2], 0, 200_000, torch.zeros(3)).numpy()
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-3
    columns = np.hstack(values)
    assert np.abs(np.corrcoef(np.hstack([columns, columns**2]).T) - np.eye(12)).max() < 0.02


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("perturbation", ON_DEVICE)
def test_draws_have_the_law_of_the_measure_and_ignore_chunks(perturbation, device):
    measure, rows = bind(perturbation, np.random.default_rng(0).uniform(-1, 1, (4, 5)).astype(np.float32))
    centres = torch.tensor(rows, dtype=torch.float32, device=device)
    assert draws_on_device(measure)
    ours = device_draws(measure, centres, KEYS, 0, 4000)
    part = device_draws(measure, centres[2:3], KEYS[2:3], 1001, 7)
    assert torch.allclose(part[0], ours[2, 1001:1008], atol=1e-6)
    theirs = measure.draw(rows, ~KEYS, 0, 4000).astype(np.float32)
    changes = [draws - rows[:, None] for draws in (ours.cpu().numpy(), theirs)]
    assert stats.ks_2samp(*changes, axis=1).pvalue.min() > 1e-4
    assert stats.ks_2samp(*np.linalg.norm(changes, axis=3), axis=1).pvalue.min() > 1e-4


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("perturbation", "margin", "expected"),
    [
        (ws.Box(1.0), 2, 7 / 36),
        (ws.Ball(1.0), 14**0.5 / 2, 5 / 32),
        (ws.Ball(1.0, norm=1), 1, 7 / 30),
        (ws.Gaussian(1.0), 14**0.5, stats.norm.cdf(-1)),
    ],
)
def test_masses_match_closed_forms(perturbation, margin, expected, device):
    module = linear([1, 2, 3], margin).to(device)
    mass = ws.error_mass(module, np.zeros((1, 3)), [1], perturbation, draws=40_000)
    assert mass.lower[0] < expected < mass.upper[0] and not mass.exact[0]


def test_a_row_is_rounded_after_its_noise_is_added():
    # Single precision has steps of 1 here, so the module says 1 just where the draw is above 2**23 + 0.5.
    module = linear([1.0], -(2.0**23))
    mass = ws.error_mass(module, [[2**23 + 0.4]], [0], ws.Box(0.2))
    assert mass.lower[0] < 0.25 < mass.upper[0]


@pytest.mark.parametrize("perturbation", [*ON_DEVICE, *ON_HOST, ws.Warp.image(brightness=1, contrast=1)])
def test_counts_add_up_over_chunks_and_witnesses_are_wrong(perturbation):
    module = linear([[1, 0, 1, 0, 0], [0, 1, 0, 1, 0], [-1, 0, 0, 0, 1]], [0, 0, 0])
    X, y = labelled(module, 4, 5)
    problem = Problem.of(module, X / 4, y, perturbation)
    case, sampler, batch = (
        problem.driver.case,
        problem.driver.sampler,
        Batch(problem.rows, problem.labels, KEYS),
    )
    errors, witnesses = sampler.count_errors(case, batch, 0, 2500)
    parts = [sampler.count_errors(case, batch.take([1, 3]), *span)[0] for span in ((0, 33), (33, 2467))]
    assert errors.any() and np.array_equal(sum(parts), errors[[1, 3]])
    assert case.fails(witnesses, batch.labels)[errors > 0].all()
    labels = sampler.labels_of_draws(case, batch.rows, KEYS, 0, 2500).reshape(len(errors), -1)
    assert np.array_equal((labels != batch.labels[:, None]).sum(axis=1), errors)


def test_batches_are_packed_across_rows_and_bounded():
    module = Wrapped(linear(np.ones(4), 100))
    ws.error_mass(module, np.zeros((64, 4)), np.ones(64), ws.Box(1.0), draws=32)
    assert [size for size in module.sizes if size > 2][-2:] == [1024, 1024] and max(module.sizes) == 1024
    wide = Wrapped(linear(np.ones(3 * 128 * 128), 1e5))
    ws.error_mass(wide, np.zeros((1, 3, 128, 128)), [1], ws.Box(1.0), draws=100)
    assert max(wide.sizes) <= 10


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("norm", "dual"), [(np.inf, 1), (2, 2), (1, np.inf), (3, 1.5)])
def test_gradients_break_a_linear_network_just_where_it_can_be_broken(norm, dual, device):
    weights = np.random.default_rng(1).normal(size=(4, 48))
    module = linear(weights, np.zeros(4))
    X, y = labelled(module, 80, 3, 4, 4)
    rows, gaps = X.flatten(1).double().numpy(), weights[y][:, None] - weights
    with np.errstate(invalid="ignore"):
        distances = np.nanmin(
            np.einsum("rcj,rj->rc", gaps, rows) / np.linalg.norm(gaps, dual, axis=2), axis=1
        )
    radius = float(np.median(distances))
    with torch.inference_mode():
        found = ws.verify(module.to(device), X, y, ws.Ball(radius, norm))
    broken = found.verdict == "broken"
    assert (
        set(found.verdict[distances > 1.001 * radius]) == {"proved"}
        and broken[distances < 0.97 * radius].all()
    )
    assert found.counterexamples.shape == X.shape


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("norm", [np.inf, 2, 1])
def test_counterexamples_stay_in_the_set_once_the_module_has_rounded_them(dtype, norm):
    module = perceptron().to(dtype)
    X = np.random.default_rng(0).normal(size=(60, 6))
    y = module(torch.tensor(X).to(dtype)).argmax(1)
    found = ws.verify(module, X, y, ws.Ball(0.7, norm))
    broken = found.verdict == "broken"
    seen = torch.tensor(found.counterexamples[broken]).to(dtype)
    assert broken.sum() > 5 and (module(seen).argmax(1) != y[broken]).all()
    change = seen.double().numpy() - X[broken]
    assert np.linalg.norm(change, norm, axis=1).max() <= 0.7 * (1 + 1e-15)


def test_bounds_exact_columns_and_missing_values_are_respected():
    module = Wrapped(linear([1, 1, 1], -1.25), lambda module, x: module(x.nan_to_num()))
    X = np.array([[0.9, 0.1, np.nan], [0.9, 0.3, np.nan]])
    found = ws.verify(module, X, [0, 0], ws.Box([0.5, 0, 0.5], bounds=(0, 1)))
    assert found.verdict.tolist() == ["unknown", "broken"]
    assert np.array_equal(found.counterexamples[1], [1, 0.3, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda module, x: module(x).detach(),
        lambda module, x: module((64 * x).round() / 64),
        lambda module, x: module(torch.from_numpy(x.numpy())),
    ],
)
def test_a_module_without_useful_gradients_is_searched_by_its_answers(function):
    found = ws.verify(Wrapped(linear(np.ones(8), 6), function), np.zeros((1, 8)), [1], ws.Box(1.0))
    assert found.verdict[0] == "broken"


@pytest.mark.parametrize("device", DEVICES)
def test_a_warp_is_broken_where_a_dense_grid_breaks_it(device):
    module, warp = nn.Sequential(perceptron(36)), ws.Warp.image(rotation=30)
    X, y = labelled(module, 30, 6, 6)
    grid = ws.verify(module.to(device), X, y, warp.cover(spacing=0.02))
    found = ws.verify(module, X, y, warp)
    breakable = grid.verdict == "broken"
    assert 5 < breakable.sum() < 30 and set(found.verdict[breakable]) == {"broken"}
    row, angles = np.argmax(breakable), np.linspace(-30, 30, 601)[:, None]
    orbit = warp.function(X[[row] * 601].numpy(), angles)
    assert np.abs(orbit - found.counterexamples[row]).max(axis=(1, 2)).min() < 0.02


def test_a_warp_on_the_device_counts_as_it_does_on_arrays():
    module, warp = perceptron(36), ws.Warp.image(rotation=30, shift=1, contrast=0.3)
    X, y = labelled(module, 4, 1, 6, 6)
    plain = ws.Warp(lambda images, theta: warp.function(images, theta), warp.over)
    ours, theirs = (ws.error_mass(module, X, y, each, draws=200).value for each in (warp, plain))
    assert ours.any() and np.allclose(ours, theirs, atol=0.006)
