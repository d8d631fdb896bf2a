import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import withstand as ws
from tests.torch.networks import DEVICES, nn, perceptron, torch
from withstand.torch import NetworkClassifier

NAMES = np.array(["ash", "elm", "oak"])
QUICK = {"epochs": 15, "learning_rate": 0.05}


def blobs(count=90):
    codes = np.arange(count) % 3
    X = 4 * np.eye(4)[codes] + np.random.default_rng(0).normal(scale=0.2, size=(count, 4))
    return X.reshape(count, 1, 2, 2), NAMES[codes]


@pytest.mark.parametrize("device", DEVICES)
def test_it_fits_a_copy_with_the_users_labels_and_keeps_the_global_seed(device):
    (X, y), module = blobs(), perceptron(4, 3, nn.Dropout(0.1)).to(device)
    weight, state = module[1].weight.clone(), torch.get_rng_state()
    model = NetworkClassifier(module, ws.Box(0.5), **QUICK).fit(X, y)
    assert model.score(X, y) == 1 and np.array_equal(NAMES[model.predict_proba(X).argmax(axis=1)], y)
    assert torch.equal(module[1].weight, weight) and torch.equal(torch.get_rng_state(), state)
    for twin in (clone(model).fit(X, y), pickle.loads(pickle.dumps(model))):
        assert np.allclose(twin.predict_proba(X), model.predict_proba(X))
    audit = ws.audit(model, X[:6], y[:6], ws.Box(0.5))
    assert audit.model.kind == "network" and audit.probabilistic.value == 1


def test_it_is_the_learner_of_perturb_and_smooth():
    X, y = blobs()
    learner = NetworkClassifier(lambda: nn.Sequential(nn.Flatten(), nn.Linear(4, 3)), **QUICK)
    model = ws.PerturbAndSmoothClassifier(learner, ws.Box(0.2), gamma=2.0).fit(X, y)
    certificate = model.certify(X[:9])
    assert np.array_equal(certificate.label, y[:9]) and set(certificate.verdict) <= {"proved", "certified"}


def test_a_search_varies_the_loss_on_a_frame_whose_columns_may_come_in_any_order():
    X, y = blobs()
    table = pd.DataFrame(X.reshape(-1, 4), columns=list("abcd"))
    model = NetworkClassifier(perceptron(4), ws.Box({"a": 0.5}), ws.losses.Ramp(0.1), **QUICK)
    search = GridSearchCV(model, {"loss__rho": [0.01, 0.2]}, cv=2).fit(table, y)
    assert search.score(table[list("dcba")], y) == 1
    assert not ws.error_mass(search, table[list("dcba")], y, ws.Box(0.1), draws=5).value.any()


def test_it_fits_a_loader_that_lacks_a_class():
    X, y = blobs()
    codes = torch.tensor(np.searchsorted(NAMES, y))
    data = torch.utils.data.TensorDataset(torch.tensor(X)[codes != 1], codes[codes != 1])
    model = NetworkClassifier(perceptron(4), **QUICK).fit(torch.utils.data.DataLoader(data, 16, shuffle=True))
    assert model.classes_.tolist() == [0, 1, 2] and np.array_equal(model.predict(data), codes[codes != 1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NetworkClassifier(perceptron(4, 5)), "5 classes, but the labels have 3"),
        (NetworkClassifier("net"), "must be a torch.nn.Module"),
        (NetworkClassifier(nn.Flatten()), "no weights"),
        (NetworkClassifier(perceptron(4), epochs=0), "epochs"),
        (NetworkClassifier(perceptron(4), loss=ws.losses.Average()), "needs a perturbation"),
        (NetworkClassifier(perceptron(4), learning_rate=1e30, epochs=3), "not finite"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ws.InputError, match=message):
        model.fit(*blobs())
