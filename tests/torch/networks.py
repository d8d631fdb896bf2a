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


def seeded(make):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        module = make()
        for name, buffer in module.named_buffers():
            if "running" in name:
                buffer.uniform_(0.5, 2)
        return module.eval()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.4, 0.5]).view(1, 2, 1, 1))
        self.first, self.second = (
            nn.Conv2d(2, 4, 3, padding=1),
            nn.Conv2d(4, 4, 3, padding=1, groups=2, bias=False),
        )
        self.norm, self.last = nn.BatchNorm2d(4), nn.Linear(4, 3)

    def forward(self, x):
        x = nn.functional.leaky_relu(self.first((x - self.mean) / 0.25), 0.1)
        y = self.norm(self.second(x))
        y += x
        return nn.functional.log_softmax(
            self.last(nn.functional.adaptive_avg_pool2d(y.relu_(), 1).view(x.size(0), -1)), dim=-1
        )
