"""Small networks whose answers are known, for the tests that need PyTorch."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
nn = torch.nn

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def linear(weights, bias):
    """A flattening linear layer, with one output for a vector of weights."""
    weights = torch.tensor(np.atleast_2d(weights), dtype=torch.float32)
    layer = nn.utils.skip_init(nn.Linear, weights.shape[1], len(weights))
    layer.load_state_dict({"weight": weights, "bias": torch.tensor(np.atleast_1d(bias)).float()})
    return nn.Sequential(nn.Flatten(), layer)


def perceptron(width=6, classes=3, *middle):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Flatten(), nn.Linear(width, 16), *middle, nn.ReLU(), nn.Linear(16, classes))


class Wrapped(nn.Module):
    """`function(module, inputs)` as a module, which notes the size of each batch."""

    def __init__(self, module, function=lambda module, inputs: module(inputs)):
        super().__init__()
        self.module, self.function, self.sizes = module, function, []

    def forward(self, inputs):
        self.sizes.append(len(inputs))
        return self.function(self.module, inputs)


def labelled(module, *shape, seed=0):
    """Normal inputs, with the labels that a module gives them."""
    X = torch.tensor(np.random.default_rng(seed).normal(size=shape), dtype=torch.float32)
    scores = module(X)
    return X, scores.argmax(dim=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).long()
