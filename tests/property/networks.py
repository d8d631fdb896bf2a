"""ReLU networks: those for the registry of models, and random ones of every layer with an exact oracle."""

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.calibration import CalibratedClassifierCV
from sklearn.neural_network import MLPClassifier

from withstand.data.inputs import Signature
from withstand.models.cores.layers import Wiring
from withstand.models.geometry import Geometry
from withstand.models.importers import Importer


def perceptron():
    return MLPClassifier((8, 6), max_iter=25, learning_rate_init=0.05, random_state=0)


def fit_module(table, X, y):
    torch = pytest.importorskip("torch")

    class Residual(torch.nn.Module):
        """It scales its own input, and has a leak and a residual sum."""

        def __init__(self, cells, classes):
            super().__init__()
            self.register_buffer("mean", torch.tensor(cells.mean(axis=0), dtype=torch.float32))
            self.register_buffer("deviation", torch.tensor(cells.std(axis=0), dtype=torch.float32))
            sides = (cells.shape[1], 6), (6, 6), (6, classes)
            self.first, self.second, self.last = (torch.nn.Linear(*each) for each in sides)

        def forward(self, X):
            units = torch.relu(self.first((X - self.mean) / self.deviation))
            return self.last(torch.nn.functional.leaky_relu(units + self.second(units), 0.125))

    cells = table.read(X)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = Residual(cells, len(np.unique(y)))
    inputs, targets = torch.tensor(cells, dtype=torch.float32), torch.tensor(y)
    for _ in range(25):  # an optimiser of torch's takes seconds to import
        slopes = torch.autograd.grad(
            torch.nn.functional.cross_entropy(module(inputs), targets), list(module.parameters())
        )
        for weights, slope in zip(module.parameters(), slopes, strict=True):
            weights.data -= 0.5 * slope
    return module.eval().requires_grad_(False)


def module_labels(module, X):
    torch = pytest.importorskip("torch")
    cells = np.asarray_chkfinite(X, np.float64)  # so that it is seen to take no missing values
    return module(torch.tensor(cells.copy()).float()).argmax(dim=1).numpy()


USUAL = {"splits": lambda model: (), "takes_missing": False, "smooth": True}


def entries(Model):
    module = {"fit": fit_module, "predict": module_labels, "families": frozenset({"plain"})}
    return [
        Model("mlp", perceptron, **USUAL),
        Model("calibrated-mlp", lambda: CalibratedClassifierCV(perceptron(), cv=2), **USUAL),
        Model("torch-module", None, any_labels=False, takes_flags=False, in_single=True, **module, **USUAL),
    ]


class RandomNetwork:
    """Dense layers with norms, leaks and residual sums, in plain NumPy. A `width` of 0 leaves it linear."""

    def __init__(self, seed, columns=3, width=6, depth=2, classes=3, dtype=np.float32):
        random = np.random.default_rng(seed)
        self.classes_, self.columns, self.dtype, self.layers = np.arange(classes), columns, dtype, []
        for at, outputs in enumerate([width] * depth * bool(width) + [classes]):
            inputs = width if at else columns
            arrays = {
                "weights": random.normal(size=(outputs, inputs)) / np.sqrt(inputs),
                "bias": random.normal(0, 0.3, outputs),
                "mean": random.normal(0, 0.3, outputs),
                "scale": random.choice([-1.3, 0.8, 1.7], outputs),
                "leak": random.choice([0, 0, 0.125]),
            }
            layer = {name: np.asarray(each, dtype) for name, each in arrays.items()}
            self.layers.append(layer | {"skips": 0 < at < depth and random.random() < 0.5})

    def decision_function(self, X):
        values = np.asarray(X, self.dtype)
        for layer in self.layers:
            sums = (values @ layer["weights"].T + layer["bias"] - layer["mean"]) * layer["scale"]
            sums = sums + values if layer["skips"] else sums
            values = np.maximum(sums, layer["leak"] * sums)
        return sums

    def predict(self, X):
        return self.decision_function(X).argmax(axis=1)

    def geometry(self):
        wiring = Wiring([self.columns], float(np.finfo(self.dtype).eps))
        values = wiring.input
        for layer in self.layers:
            sums = wiring.dense(values, layer["weights"], layer["bias"])
            sums = wiring.normalisation(sums, layer["mean"], scale=layer["scale"])
            sums = wiring.sum(sums, values) if layer["skips"] else sums
            if layer is not self.layers[-1]:
                values = wiring.rectifier(sums, layer["leak"])
        return Geometry(wiring.core(sums), self.decision_function)

    def least_margin(self, lower, upper, label, in_diamond=False):
        """Over a box, or the ℓ1 ball that touches its sides, by an integer program in real arithmetic.

        The variables are the inputs, the sizes of their changes, and each unit's output and sign.
        """
        hidden, d = self.layers[:-1], self.columns
        count = 2 * d + 2 * sum(len(layer["bias"]) for layer in hidden)
        unit, low, high = np.eye(count), np.r_[lower, np.zeros(count - d)], np.r_[upper, np.ones(count - d)]
        middle, radius, is_whole = (lower + upper) / 2, (upper - lower) / 2, np.zeros(count)
        rules = []
        if in_diamond:
            for sign in (1, -1):
                rules.append(
                    LinearConstraint(sign * unit[:d] - radius[:, None] * unit[d : 2 * d], ub=sign * middle)
                )
            rules.append(LinearConstraint(unit[d : 2 * d].sum(axis=0), ub=1))
        values, first = unit[:d], 2 * d
        for layer in self.layers:
            weights, bias, mean, scale, leak = (np.float64(each) for each in list(layer.values())[:5])
            sums, shift = (
                scale[:, None] * weights @ values + (values if layer["skips"] else 0),
                scale * (bias - mean),
            )
            if layer is self.layers[-1]:
                break
            big = np.abs(sums) @ np.maximum(-low, high) + np.abs(shift)
            outputs, signs = np.arange(first, first := first + 2 * len(bias)).reshape(2, -1)
            values, switch, is_whole[signs] = unit[outputs], big[:, None] * unit[signs], 1
            low[outputs], high[outputs] = -big, big
            rules += [
                LinearConstraint(values - sums, lb=shift),
                LinearConstraint(values - leak * sums, lb=leak * shift),
                LinearConstraint(values - sums + switch, ub=shift + big),
                LinearConstraint(values - leak * sums - switch, ub=leak * shift),
            ]
        settings = {"constraints": rules, "integrality": is_whole, "bounds": Bounds(low, high)}
        return min(
            milp(sums[label] - sums[rival], **settings, options={"mip_rel_gap": 0}).fun
            + shift[label]
            - shift[rival]
            for rival in self.classes_
            if rival != label
        )


IMPORTER = Importer(
    lambda model: isinstance(model, RandomNetwork), RandomNetwork.geometry, lambda model: Signature()
)
