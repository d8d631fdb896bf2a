"""A module's imported layers give its scores, and anything else is refused by name."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import withstand as ws
from tests.torch.networks import Residual, Wrapped, labelled, nn, perceptron, seeded, torch
from withstand.engine.network import DeviceSampling
from withstand.engine.problem import Problem

F = nn.functional


def view(module, *shape, dtype=np.float32):
    X = np.random.default_rng(0).normal(size=(8, *shape)).astype(dtype)
    return Problem.of(module, X, None, ws.Box(0.01), 0, 1).model


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    module = perceptron()
    module[1].register_forward_hook(lambda layer, inputs, output: 1 - output)
    module[3].register_forward_pre_hook(lambda layer, inputs: inputs[0].flip(1))
    return module


def through_a_view(net, x):
    alias = x.view(-1, 2, 3)
    alias[:, 1].sub_(0.5).relu_()
    x[:, 0] = x[:, 5] * 3
    return net(x)


def accumulated(net, x):
    total = torch.ones(len(x), 3)
    total += net(x)
    return torch.add(net(-x), (spare := torch.ones(len(x), 3)), out=spare) + total


def around(function):
    return lambda: Wrapped(perceptron(), function)


IMAGE = (2, 6, 5)
IMPORTED = {
    "residual": (Residual, IMAGE),
    "pools": (
        lambda: nn.Sequential(
            nn.Conv2d(2, 3, (3, 2), stride=(2, 1), padding=(2, 1), dilation=(2, 1)),
            nn.PReLU(3),
            nn.AvgPool2d(2, 1, 1, count_include_pad=False),
            nn.AvgPool2d((2, 3), padding=1),
            nn.Flatten(),
            nn.Linear(27, 2),
            nn.Softmax(1),
        ),
        IMAGE,
    ),
    "padding": (
        lambda: nn.Sequential(
            nn.Conv2d(2, 2, 2, padding="same"),
            nn.ReLU(inplace=True),
            nn.Conv2d(2, 1, 3, padding=1, padding_mode="reflect"),
            nn.Flatten(),
            nn.Linear(30, 1),
            nn.Sigmoid(),
        ),
        IMAGE,
    ),
    "signals": (
        lambda: nn.Sequential(
            nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.ReLU(), nn.AvgPool1d(2), nn.Linear(2, 4), nn.Flatten()
        ),
        (2, 5),
    ),
    "channels last": (lambda: Wrapped(Residual(), lambda net, x: net(x.permute(0, 3, 1, 2))), (6, 5, 2)),
    "left in training": (lambda: perceptron(6, 3, nn.BatchNorm1d(16), nn.Dropout()), (6,)),
    "subclass": (lambda: nn.Sequential(Doubling(6, 4), nn.ReLU(), Doubling(4, 1)), (6,)),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)), (6,)),
    "hooks": (hooked, (6,)),
    "in place through a view": (around(through_a_view), (6,)),
    "into a constant": (around(accumulated), (6,)),
    "squeezed": (around(lambda net, x: net[1:](x.squeeze())), (6,)),
    "joined": (
        around(lambda net, x: torch.cat([net(x).sum(1, keepdim=True), -net(x.clamp(min=0))], 1)),
        (6,),
    ),
    "by hand": (around(lambda net, x: torch.sub(x[:, :3], net(x) @ torch.eye(3).flip(0), alpha=2)), (6,)),
    "inference mode": (around(lambda net, x: torch.inference_mode()(net)(x)), (6,)),
    "doubles": (lambda: perceptron().double(), (6,)),
    "TorchScript": (lambda: torch.jit.script(perceptron()), (6,)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("make", "shape"), IMPORTED.values(), ids=IMPORTED)
def test_the_layers_give_the_modules_scores(make, shape):
    module = seeded(make)
    model = view(module.train(), *shape)
    assert model.reason == ""
    X = 3 * np.random.default_rng(1).normal(size=(50, *shape))
    with torch.no_grad():
        theirs = module.eval()(torch.tensor(X).to(model.dtype)).double().reshape(50, -1)
    if isinstance(list(module.modules())[-1], nn.Softmax | nn.Sigmoid):
        theirs = theirs.log() if theirs.shape[1] > 1 else theirs.logit()
    ours = model.layers.scores(X.reshape(50, -1))
    gaps = theirs - theirs[:, :1] * (theirs.shape[1] > 1)
    np.testing.assert_allclose((ours - ours[:, :1])[:, -gaps.shape[1] :], gaps, atol=2e-4)


def catching(net, x):
    try:
        return -net(x) if x.tolist()[0][0] > 99 else net(x)
    except Exception:
        return net(x)


def sharing(net, x):
    shared = np.zeros(x.shape, np.float32)
    torch.from_numpy(shared).copy_(x)
    return -net(x) if shared.max() > 99 else net(x)


class Listing(nn.Module):
    def forward(self, x):
        first: list[float] = x[0].tolist()
        return -x if first[0] > 99 else x


def overlapping(net, x):
    pairs = x.view(-1, 2, 3)
    pairs -= pairs[:, :, :1]
    return net(x)


def in_a_thread(net, x):
    """On the data, what the thread finds is a constant."""
    with ThreadPoolExecutor(1) as pool:
        return net(x + pool.submit(lambda: (x.abs() - 20).relu()).result())


def in_range(net, x):
    assert x.abs().max() < 20
    return net(x)


def autocast(net, x):
    with torch.autocast("cpu"):
        return net(x).float()


def counting(net, x):
    net.calls = getattr(net, "calls", 0) + 1
    return net(x) * (1 + 1e-6 * net.calls)


def in_tf32(net, x):
    torch.set_float32_matmul_precision("high")
    try:
        return net(x)
    finally:
        torch.set_float32_matmul_precision("highest")


REFUSED = {
    "tanh": (lambda: perceptron(6, 3, nn.Tanh()), r"tanh, .* \(in its Tanh layer '2'\)"),
    "ReLU6": (lambda: perceptron(6, 3, nn.ReLU6()), "ReLU6 layer"),
    "layer norm": (lambda: perceptron(6, 3, nn.LayerNorm(16)), "layer_norm.*LayerNorm"),
    "steep leak": (lambda: perceptron(6, 3, nn.LeakyReLU(2.0)), "slope.*LeakyReLU"),
    "inner softmax": (lambda: perceptron(6, 3, nn.Softmax(1)), "after a softmax"),
    "max pool": (around(lambda net, x: net(F.max_pool1d(x, 3, 1, 1))), "max_pool1d"),
    "ceil mode": (around(lambda net, x: F.avg_pool1d(net(x), 2, ceil_mode=True)), "past the edge"),
    "product": (around(lambda net, x: net(x * x)), "mul"),
    "rounded quotient": (around(lambda net, x: net(x.div(1e-6, rounding_mode="floor") * 1e-6)), "div"),
    "sigmoids": (around(lambda net, x: net(x).sigmoid()), "sigmoid of several"),
    "branch": (around(lambda net, x: -net(x) if x[0, 0] == 99 else net(x)), "eq"),
    "item": (around(lambda net, x: -net(x) if x[0, 0].item() > 99 else net(x)), "reads a value"),
    "NumPy": (around(lambda net, x: -net(x) if x.detach().numpy().max() > 99 else net(x)), "with numpy"),
    "array": (around(lambda net, x: -net(x) if np.asarray(x).max() > 99 else net(x)), "with array"),
    "new tensor": (around(lambda net, x: -net(x) if torch.tensor([x[0, 0]]) > 99 else net(x)), "reads"),
    "text": (around(lambda net, x: -net(x) if "e+30" in str(x) else net(x)), "reads"),
    "apply": (around(lambda net, x: net(x.apply_(lambda v: v if v < 99 else 0))), "with apply"),
    "shared": (around(sharing), "shares with NumPy"),
    "scripted": (lambda: torch.jit.script(Listing()), "tolist"),
    "caught": (around(catching), "with tolist"),
    "overlap": (around(overlapping), "writes in place over"),
    "own output": (around(lambda net, x: net(torch.mm(x, torch.eye(6), out=x))), "writes in place over"),
    "thread": (around(in_a_thread), "other constants for each row"),
    "assertion": (around(in_range), "abs"),
    "alone": (around(lambda net, x: net(x + 1e-7) if len(x) == 1 else net(x)), "size of the batch"),
    "in bulk": (around(lambda net, x: net(x.relu()) if len(x) > 500 else net(x)), "size of the batch"),
    "neighbours": (around(lambda net, x: net(x + 1e-9 * x.roll(1, 0))), "mixes the rows"),
    "batch mean": (around(lambda net, x: net(x + 1e-9 * x.mean(0))), "mixes the rows"),
    "state": (around(counting), "one batch to the next"),
    "faint noise": (around(lambda net, x: net(x + 1e-9 * torch.randn(6))), "random"),
    "half": (lambda: perceptron().half(), "float16"),
    "autocast": (around(autocast), "bfloat16"),
    "TF32": (around(in_tf32), "less than float32"),
    "bits": (around(lambda net, x: net(x.view(torch.int32).view(torch.float32))), "view"),
    "too large": (
        lambda: nn.Sequential(nn.Linear(6, 10_001), nn.ReLU(), nn.Linear(10_001, 2)),
        "10,000 ReLUs",
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("make", "cause"), REFUSED.values(), ids=REFUSED)
def test_anything_else_is_refused_by_name(make, cause):
    model = view(seeded(make), 6)
    assert model.layers is None and model.kind == "network"
    assert re.search(cause, model.reason), model.reason


def test_convolutions_by_a_transform_are_refused(monkeypatch):
    monkeypatch.setattr(torch._C, "_select_conv_backend", lambda *_: torch._C._ConvBackend.NnpackSpatial)
    assert "NnpackSpatial" in view(seeded(Residual), *IMAGE).reason


@pytest.mark.parametrize("ending", [nn.Identity, nn.Sigmoid])
@pytest.mark.parametrize("question", ["label", "threshold", "within"])
def test_verdicts_are_those_of_a_dense_grid(ending, question):
    module = seeded(lambda: nn.Sequential(nn.Linear(2, 12), nn.ReLU(), nn.Linear(12, 1), ending()))
    X = torch.tensor(np.random.default_rng(0).normal(size=(60, 2)), dtype=torch.float32)
    with torch.no_grad():
        module[2].weight *= 8
        module[2].bias -= module[:3](X).median()
        grid = X[:, None] + torch.cartesian_prod(*[torch.linspace(-0.25, 0.25, 61)] * 2)
        own, around = module(X), module(grid)[..., 0]
        chances = module[:3](X).sigmoid(), module[:3](grid)[..., 0].sigmoid()
    changes, cut = (around - own).abs(), 0.3 if question == "threshold" else 0.5
    tolerance = float(changes.amax(dim=1).mean())
    fails = changes > tolerance if question == "within" else (chances[0] > cut) != (chances[1] > cut)
    asked = {"label": {}, "threshold": {"threshold": cut}, "within": {"within": tolerance}}[question]
    found = ws.verify(module, X, None, ws.Box(0.25), **asked)
    assert_verdicts(found, fails)


def assert_verdicts(found, fails):
    assert np.array_equal(found.verdict == "broken", fails.any(dim=1))
    assert np.mean(found.verdict == "unknown") <= 0.15 and {"broken", "proved"} <= set(found.verdict)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("in_onnx", [False, True])
def test_verdicts_on_a_residual_network_are_those_of_a_dense_grid(in_onnx, tmp_path):
    module, radii = seeded(Residual), np.zeros(60)
    X = torch.tensor(np.random.default_rng(0).normal(size=(30, *IMAGE)), dtype=torch.float32)
    radii[[7, 48]] = 1.5
    changes = torch.zeros(21**2, 60)
    changes[:, [7, 48]] = torch.cartesian_prod(*[torch.linspace(-1.5, 1.5, 21)] * 2)
    with torch.no_grad():
        module.last.bias -= module(X).mean(dim=0)
        y, labels = (
            module(X).argmax(dim=1),
            [module(row + changes.view(-1, *IMAGE)).argmax(dim=1) for row in X],
        )
    if in_onnx:
        torch.onnx.export(module, X[:1], tmp_path / "net.onnx", dynamo=False)
    model = ws.load(tmp_path / "net.onnx") if in_onnx else module
    found = ws.verify(model, X.numpy(), y.numpy(), ws.Box(radii.reshape(IMAGE)))
    assert_verdicts(found, torch.stack(labels) != y[:, None])


def test_an_imported_module_is_still_sampled_on_its_device():
    module = perceptron()
    driver = Problem.of(module, *labelled(module, 4, 6), ws.Box(0.1), 0, 1).driver
    assert driver.proves and isinstance(driver.sampler, DeviceSampling)
    assert not driver.distrusting().proves and isinstance(driver.distrusting().sampler, DeviceSampling)


def test_a_fitted_network_classifier_is_proved_as_its_module_is():
    X, y = labelled(perceptron(), 30, 6)
    model = ws.torch.NetworkClassifier(perceptron(), epochs=1).fit(X, y)
    ours, theirs = (ws.verify(each, X, None, ws.Box(0.1)).verdict for each in (model, model.module_))
    assert ours.tolist() == theirs.tolist() and "proved" in ours
