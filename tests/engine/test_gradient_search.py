"""A linear network can be broken just where a closed form says, whatever hides its gradients."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from tests.torch.networks import Wrapped, labelled, linear, nn, torch

WEIGHTS = np.random.default_rng(1).normal(size=(4, 200))
NET = nn.Sequential(linear(WEIGHTS, np.zeros(4)), nn.Hardtanh(-1e4, 1e4))  # whose last layer bars an import
X, Y = labelled(NET, 40, 200)
GAPS = WEIGHTS[Y][:, None] - WEIGHTS
with np.errstate(invalid="ignore"):
    DISTANCES = np.nanmin(np.einsum("rcj,rj->rc", GAPS, X.numpy()) / np.abs(GAPS).sum(axis=2), axis=1)
RADIUS = float(np.median(DISTANCES))


class Stuck(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradients: 0 * gradients)


def by_hand(logits):
    powers = (logits - logits.amax(dim=1, keepdim=True)).exp()
    return powers / powers.sum(dim=1, keepdim=True)


MASKS = {
    "none": (lambda net, x: net(x), None),
    "softmax": (lambda net, x: (50 * net(x)).softmax(1), "saturated"),
    "softmax by hand": (lambda net, x: by_hand(50 * net(x)), "saturated"),
    "rounding": (lambda net, x: net((512 * x).round() / 512), "rounds"),
    "rounding in place": (lambda net, x: net(x.mul_(512).floor_().div_(512)), "rounds"),
    "integers": (lambda net, x: net((512 * x).int() / 512), "rounds"),
    "most of it rounded": (lambda net, x: net((512 * x).round() / 512) - 0.01 * net(x), "rounds"),
    "no_grad": (lambda net, x: torch.no_grad()(net)(x), None),
    "NumPy": (lambda net, x: net(torch.from_numpy(x.numpy())), "first layer"),
    "ripple": (lambda net, x: net(x + 1e-3 * (1e4 * x).sin()), "do not foretell"),
    "NaN": (lambda net, x: net(torch.where(x > 9, (x - 9).sqrt(), x)), "zero or missing"),
    "its own backward": (lambda net, x: Stuck.apply(net(x)), "differences"),
}


def verified(module, *arguments, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ws.verify(module, *arguments, **settings)


@pytest.mark.parametrize(("function", "told"), MASKS.values(), ids=MASKS)
def test_a_mask_hides_no_counterexample_and_is_told(function, told):
    found = verified(Wrapped(NET, function), X, Y, ws.Box(RADIUS))
    assert set(found.verdict[DISTANCES < 0.95 * RADIUS]) == {"broken"}
    assert set(found.verdict[DISTANCES > 1.05 * RADIUS]) == {"unknown"}
    assert [told in each for each in found.warnings] == ([True] if told else [])


def test_an_audit_tells_it_too_and_a_mass_does_not():
    module, box = Wrapped(NET, MASKS["rounding"][0]), ws.Box(RADIUS)
    assert any("masked" in each for each in ws.audit(module, X, Y, box, rho=0.2).warnings)
    chunks = ((X[part].numpy(), Y[part].numpy()) for part in (slice(20), slice(20, 40)))
    assert sum("masked" in each for each in ws.audit_chunks(module, chunks, box, rho=0.2).warnings) == 1
    assert not ws.error_mass(module, X, Y, box, draws=10).warnings


def test_a_threshold_is_searched_by_gradients():
    module = nn.Sequential(linear(WEIGHTS[0], 0), nn.Hardtanh(-1e4, 1e4), nn.Sigmoid())
    gaps = (X.numpy() @ WEIGHTS[0] - np.log(0.1 / 0.9)) / np.abs(WEIGHTS[0]).sum()
    radius = np.median(np.abs(gaps))
    found = verified(module, X, (gaps > 0) * 1, ws.Box(radius), threshold=0.1)
    assert np.array_equal(found.verdict == "broken", np.abs(gaps) < radius)


def test_steps_and_derived_columns_are_followed():
    rows = pd.DataFrame(np.zeros((1, 41)), columns=[f"x{at}" for at in range(41)])
    weights = np.r_[np.resize([1.0, -1.0], 40), -5]
    rules = ws.Columns({"x40": {"derived": "x0 + x2"}}, default={"radius": 1, "step": 1})
    module = nn.Sequential(linear(weights, -45.5), nn.Hardtanh(-1e4, 1e4))
    found = verified(module, rows, [0], rules)
    assert found.counterexamples.to_numpy()[0].tolist() == [-1, -1, -1, *np.sign(weights[3:40]), -2]


def test_an_mlp_is_searched_by_its_gradients_without_torch():
    script = """
import sys, numpy as np, withstand as ws
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from withstand.engine.methods import Goal
from withstand.engine.problem import Problem

X = np.random.default_rng(0).normal(size=(40, 300)) * np.geomspace(0.1, 10, 300)
model = make_pipeline(StandardScaler(), MLPClassifier(4, max_iter=1, random_state=0)).fit(X, np.arange(40) % 2)
scaler, mlp = model.named_steps.values()
mlp.intercepts_[0][:] = 50  # every ReLU is on, so the model is linear
mlp.intercepts_[1][:] = -50 * mlp.coefs_[1].sum()
weights = (mlp.coefs_[0] @ mlp.coefs_[1])[:, 0] / scaler.scale_
distances = np.abs((X - scaler.mean_) @ weights) / np.abs(weights).sum()
driver = (problem := Problem.of(model, X, None, ws.Box(np.median(distances)))).driver
driver.prover, driver.attacks = None, driver.attacks[:1]
verdicts = driver.assess(problem.batch(np.arange(40)), Goal(1.0)).findings.verdicts
broken = verdicts != verdicts[distances.argmax()]
print(np.array_equal(broken, distances < np.median(distances)), "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr
