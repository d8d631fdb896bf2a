import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from tests.torch.networks import Wrapped, labelled, linear, nn, perceptron, torch

BOX = ws.Box(0.5)


def masses(module, X, y, **settings):
    return ws.error_mass(module, X, y, BOX, draws=200, **settings).value.tolist()


def test_the_core_never_imports_torch_and_names_the_extra():
    script = """
import sys, numpy as np, withstand as ws, withstand.cli, withstand.report.images
ws.audit, ws.SmoothedClassifier, ws.save
ws.Warp.image(rotation=5).function(np.ones((1, 4, 4)), [[3.0]])
assert "torch" not in sys.modules
sys.modules["torch"] = None
ws.torch
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.strip().endswith("from the extra withstand[torch]: pip install matplotlib torch")


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_modes_seeds_weights_and_gradients_are_left_as_they_were(n_jobs):
    module = perceptron(6, 3, nn.BatchNorm1d(16), nn.Dropout(0.5)).eval()
    X, y = labelled(module, 24, 2, 3)
    expected = ws.audit(module, X, y, BOX, rho=0.1).rows
    module.train()[0].eval()
    modes = [part.training for part in module.modules()]
    weights = {name: value.clone() for name, value in module.state_dict().items()}
    state, before = torch.get_rng_state(), X.clone()
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X, y), batch_size=5)

    pd.testing.assert_frame_equal(ws.audit(module, loader, None, BOX, rho=0.1, n_jobs=n_jobs).rows, expected)
    assert [part.training for part in module.modules()] == modes
    assert torch.equal(torch.get_rng_state(), state) and torch.equal(X, before)
    assert all(torch.equal(value, weights[name]) for name, value in module.state_dict().items())
    assert all(weight.grad is None for weight in module.parameters())


def test_the_mode_comes_back_after_a_failure():
    module = perceptron().train()
    with pytest.raises(ws.InputError, match=r"failed on inputs of shape \(2, 5\)"):
        masses(module, np.zeros((3, 5)), [0, 1, 2])
    assert all(part.training for part in module.modules())


@pytest.mark.parametrize(
    "function",
    [
        lambda module, x: SimpleNamespace(logits=module(x)),
        lambda module, x: {"logits": module(x)},
        lambda module, x: (module(x), x),
        lambda module, x: module(x).squeeze(),
        lambda module, x: module(x)[..., None, None],
        lambda module, x: module(x).sigmoid().squeeze(1),
        lambda module, x: torch.cat([-module(x), module(x)], 1).softmax(1),
        lambda module, x: module(x.mul_(2) / 2),
    ],
)
def test_every_form_of_output_gives_the_same_answers(function):
    module = linear([1, -2, 0.5], 0.1)
    X, y = labelled(module, 12, 3)
    assert masses(Wrapped(module, function), X, y) == masses(module, X, y)
    found = ws.verify(Wrapped(module, function), X, y, BOX)
    assert np.array_equal(found.verdict == "broken", module(X).abs().detach()[:, 0] < 1.75)


def test_every_form_of_data_gives_the_same_answers():
    module, data = perceptron(), torch.utils.data
    X, y = labelled(module, 10, 6)
    expected = masses(module, X, y)
    assert any(expected)
    records = [{"pixel_values": row, "labels": label} for row, label in zip(X, y, strict=True)]
    assert masses(module, X.numpy(), y.tolist()) == expected
    assert masses(module, pd.DataFrame(X.numpy(), columns=list("abcdef")), y) == expected
    assert masses(module, data.TensorDataset(X, y), None) == expected
    assert masses(module, data.DataLoader(X, batch_size=3), y) == expected
    assert masses(module, data.DataLoader(records, batch_size=3), None) == expected
    with pytest.raises(ws.InputError, match="its own order"):
        masses(module, data.DataLoader(X, shuffle=True), y)
    assert masses(module, data.DataLoader(X), None) == masses(module, X, module(X).argmax(dim=1))


def test_an_exported_module_works():
    module = perceptron().eval()
    X, y = labelled(module, 10, 6)
    exported = torch.export.export(module, (X,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)).module()
    assert masses(exported, X, y) == masses(module, X, y)


def test_labels_are_output_positions_unless_the_module_names_them():
    module, X = linear([1.0], 0), [[-2.0], [2.0]]
    with pytest.raises(ws.InputError, match="labels -1 are not among"):
        masses(module, X, [-1, 1])
    module.classes_ = ["cold", "hot"]
    assert masses(module, X, ["cold", "cold"]) == [0, 1]


def test_a_batch_that_does_not_fit_is_halved():
    def small_device(module, inputs):
        if len(inputs) > 50:
            raise torch.OutOfMemoryError
        return module(inputs)

    module = perceptron()
    X, y = labelled(module, 5, 6)
    assert masses(Wrapped(module, small_device), X, y) == masses(module, X, y)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda module, x: module(nn.functional.dropout(x)), "random even in evaluation"),
        (lambda module, x: module(x - x.mean(0)), "rest of the batch"),
        (lambda module, x: module(x.log()), "NaN"),
        (lambda module, x: module(x).argmax(1), "real scores"),
        (lambda module, x: module(x)[:, None].expand(-1, 2, -1), "one row of scores"),
    ],
)
def test_a_module_that_is_no_classifier_is_refused(function, message):
    with pytest.raises(ws.InputError, match=message):
        masses(Wrapped(perceptron(), function), np.zeros((2, 6)), [0, 1])
