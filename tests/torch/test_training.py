import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import withstand as ws
from tests.torch.networks import DEVICES, Wrapped, labelled, linear, nn, perceptron, torch
from withstand import losses
from withstand.torch import CVaR, robust_loss

EVERY_LOSS = [
    losses.Average(),
    losses.Hinge(),
    losses.Squared(),
    losses.Exponential(),
    losses.Lipschitz(lambda mass: np.minimum(4 * mass, 1), 2),
    losses.Ramp(0.1, 0.05),
    losses.Threshold(0.1),
    losses.Threshold(0),
    losses.WorstCase(),
    CVaR(0.3),
]


def entropies_of_draws(loss, draws=10):
    """A loss's value, and the cross-entropy of each draw that the module was shown."""
    shown, inner = [], perceptron()
    X, y = labelled(inner, 7, 6)
    module = Wrapped(inner, lambda module, inputs: shown.append(inputs) or module(inputs))
    value = robust_loss(module, X, y, ws.Box(1.0), loss, draws, random_state=0).item()
    entropies = nn.functional.cross_entropy(inner(shown[0]), y.repeat_interleave(draws), reduction="none")
    return value, entropies.detach().numpy().reshape(7, draws)


def test_the_average_loss_is_augmentation():
    value, entropies = entropies_of_draws(losses.Average())
    assert value == pytest.approx(entropies.mean(), rel=1e-5)


@pytest.mark.parametrize("rho", [0.01, 0.25, 1])
def test_cvar_is_the_minimum_of_its_variational_form(rho):
    value, entropies = entropies_of_draws(CVaR(rho))
    objectives = entropies + np.maximum(entropies[:, None] - entropies[..., None], 0).mean(axis=2) / rho
    assert value == pytest.approx(objectives.min(axis=1).mean(), rel=1e-5)


@pytest.mark.parametrize("loss", EVERY_LOSS[:5])
def test_a_loss_of_the_mass_is_bounded_from_above(loss):
    value, entropies = entropies_of_draws(loss)
    masses = 1 - np.exp(-entropies).mean(axis=1)
    start = loss(0.0)
    assert value >= loss(masses).mean()
    assert value == pytest.approx(
        np.mean(start + (loss(masses) - start) / masses * entropies.mean(axis=1)), 1e-3
    )


@pytest.mark.parametrize("loss", [losses.Threshold(0.05), losses.Ramp(0.1), losses.Ramp(0.07, 0.03)])
def test_the_ramp_is_cross_entropy_at_the_quantile_of_the_gap(loss):
    value = robust_loss(
        linear([3, 4], 6), torch.zeros(1, 2), [1], ws.Gaussian(1.0), loss, 100_000, random_state=0
    )
    assert value.item() == pytest.approx(logsumexp([0, stats.norm.ppf(0.95, -6, 5)]), abs=0.08)


@pytest.mark.parametrize(
    ("perturbation", "drop"),
    [
        (ws.Box(0.5), 3.5),
        (ws.Box(0.5, bounds=(-0.1, 1)), 0.3 + 2),
        (ws.Ball(0.5), 2.5),
        (ws.Finite([lambda X: X + 1, lambda X: X - 1, lambda X: X], [1, 1000, 1000]), 1),
        (ws.Warp.image(brightness=0.5), 0.5),
        (ws.Warp.image(brightness=0.5).cover(gamma=1.0), 0.75),
    ],
)
def test_the_worst_case_of_a_linear_module_is_reached(perturbation, drop):
    module = linear([3, -4], 1)
    value = robust_loss(module, torch.zeros(5, 2), [1] * 5, perturbation, losses.WorstCase(), random_state=0)
    assert value.item() == pytest.approx(logsumexp([0, drop - 1]), rel=0.03)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_every_loss_learns_to_drop_a_feature_that_noise_drowns(loss, device):
    y = torch.arange(64, device=device) % 2
    X, box = (2.0 * y - 1)[:, None] * torch.tensor([1, 0.3], device=device), ws.Box([0.5, 2])
    module = linear([0, 1], 0).to(device)
    optimiser = torch.optim.Adam(module.parameters(), 0.1)
    assert ws.error_mass(module, X, y, box, draws=100).value.mean() > 0.3
    for step in range(60):
        optimiser.zero_grad()
        robust_loss(module, X, y, box, loss, random_state=step).backward()
        optimiser.step()
    assert ws.error_mass(module, X, y, box, draws=100).value.mean() < 0.01


def test_an_attack_leaves_no_trace_in_the_module():
    module = perceptron(6, 3, nn.BatchNorm1d(16))
    X, y = torch.ones(8, 6), torch.zeros(8)
    robust_loss(module, X, y, ws.Box(0.1), losses.WorstCase())
    assert module.training and module[2].num_batches_tracked == 1
    assert all(weight.grad is None for weight in module.parameters()) and (X == 1).all()


def test_noise_follows_the_global_seed_unless_it_has_its_own():
    module = perceptron()
    X, y = labelled(module, 4, 6)
    with torch.random.fork_rng(devices=[]):
        state = torch.manual_seed(1).get_state()
        robust_loss(module, X, y, ws.Box(1.0), random_state=3)
        assert torch.equal(torch.get_rng_state(), state)
        first, second = (robust_loss(module, X, y, ws.Box(1.0)) for _ in range(2))
        torch.manual_seed(1)
        assert robust_loss(module, X, y, ws.Box(1.0)) == first != second


@pytest.mark.parametrize("perturbation", [ws.Box(0.1), ws.Gaussian(0.1), ws.Ball(0.1), ws.Ball(0.1, norm=1)])
def test_gradients_reach_the_layers_that_made_the_input(perturbation):
    X = torch.ones(3, 6, requires_grad=True)
    robust_loss(perceptron(), X, [0, 1, 2], perturbation).backward()
    assert X.grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": [0, 3]}, "from 0 to 2"),
        ({"y": [0]}, "there are 2 inputs"),
        ({"y": ["a", "b"]}, "class numbers"),
        ({"draws": 1}, "at least 2"),
        ({"loss": "ramp"}, "the loss must be"),
        ({"perturbation": 0.1}, "the perturbation must be"),
        ({"perturbation": ws.Gaussian(1), "loss": losses.WorstCase()}, "no worst case"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ws.InputError, match=message):
        robust_loss(
            perceptron(), **{"x": torch.zeros(2, 6), "y": [0, 1], "perturbation": ws.Box(1)} | changes
        )
