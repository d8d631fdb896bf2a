"""Proofs for ReLU networks, in boxes that are clipped to [0, 1].

proofs    verdicts on MLPs with two hidden layers, beside the proofs of plain CROWN
audits    evaluations and time at ρ = 0.01, beside the same MLP as a black box, and rows settled at ρ = 1e-9
marabou   verdicts and time beside Marabou, which needs `pip install maraboupy`
trained   verdicts on the small CNN, and on networks that the losses train
"""

import copy
import warnings
from functools import cache, partial
from itertools import groupby
from unittest.mock import patch

import numpy as np
import torch
from common import arguments, load, timed
from networks_common import mnist
from networks_training import METHODS, NETWORKS
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import withstand as ws
from withstand.models.black_box import BlackBox
from withstand.models.cores.blocks import Layers

RADII = {"pendigits": 0.03, "spambase": 0.003, "mnist": 0.03}
MOST_UNKNOWN = {"pendigits": 3, "spambase": 3, "mnist": 10}


def box(radius):
    return ws.Box(radius, bounds=(0, 1))


def ends(row, radius):
    return np.clip(np.float64(row).ravel() + radius * np.array([[-1], [1]]), 0, 1)


@cache
def fitted(folder, name, width):
    """An MLP with scikit-learn's defaults, and the rows that it has not seen."""
    if name == "mnist":
        X, y, X_test, y_test = mnist(folder)
        X, X_test = X.reshape(len(X), -1), X_test.reshape(len(X_test), -1)
    else:
        X, X_test, y, y_test = train_test_split(*load(folder, name), test_size=0.3, random_state=0)
    return MLPClassifier((width, width), random_state=0).fit(X, y), X_test, y_test


def layers_of(model):
    """Weights and biases in doubles, with a ReLU between any two, and a score for each class."""
    if isinstance(model, MLPClassifier):
        layers = [
            (np.float64(w.T), np.float64(b)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)
        ]
        if len(layers[-1][1]) == 1:
            layers[-1] = tuple(np.concatenate([0 * each, each]) for each in layers[-1])
        return layers
    layers, shape = [], (1, 28, 28)
    for is_relu, modules in groupby(model, lambda module: isinstance(module, torch.nn.ReLU)):
        if not is_relu:
            size = int(np.prod(shape))
            inputs = torch.cat([torch.zeros(1, size), torch.eye(size)]).reshape(-1, *shape)
            outputs = torch.nn.Sequential(*modules)(inputs).detach().double()
            shape, outputs = outputs.shape[1:], outputs.flatten(1).numpy()
            matrix = (outputs[1:] - outputs[0]).T
            layers.append((sparse.csr_array(matrix) if np.mean(matrix != 0) < 0.1 else matrix, outputs[0]))
    return layers


def crown(layers, lower, upper, label):
    """Whether the published method, with its adaptive slopes and in real arithmetic, proves a row."""
    lines = []

    def least(weights, constant):
        for (matrix, bias), (under, over, lift) in zip(layers[: len(lines)][::-1], lines[::-1], strict=True):
            constant = constant + np.minimum(weights, 0) @ lift
            weights = weights * np.where(weights > 0, under, over)
            weights, constant = weights @ matrix, constant + weights @ bias
        return constant + np.maximum(weights, 0) @ lower + np.minimum(weights, 0) @ upper

    for matrix, bias in layers[:-1]:
        matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
        low, high = least(matrix, bias), -least(-matrix, -bias)
        over = np.maximum(high, 0) / (np.maximum(high, 0) - np.minimum(low, 0) + 1e-300)
        lines.append((1.0 * (high > -low), over, -over * np.minimum(low, 0)))
    matrix, bias = layers[-1]
    return bool(np.all(np.delete(least(matrix[label] - matrix, bias[label] - bias), label) > 0))


def beside_crown(title, model, layers, X, y, radius, target=""):
    ws.verify(model, X[:8], y[:8], box(radius))
    seconds, result = timed(partial(ws.verify, model, X, y, box(radius)))
    plain = np.array([crown(layers, *ends(row, radius), label) for row, label in zip(X, y, strict=True)])
    shares = {name: np.mean(result.verdict == name) for name in ("proved", "broken", "unknown")}
    print(
        f"{title}, radius {radius}, {len(y)} rows: "
        + ", ".join(f"{share:.1%} {name}" for name, share in shares.items())
        + f"{target}, in {seconds:.2f} s. Plain CROWN proves {plain.mean():.1%}, "
        f"of which {np.sum(plain & (result.verdict != 'proved'))} rows are not proved here",
        flush=True,
    )


def proofs(given):
    for name, radius in RADII.items():
        model, X, y = fitted(given.data, name, given.width)
        target = f" (target: at most {MOST_UNKNOWN[name]}%)"
        beside_crown(name, model, layers_of(model), X[: given.rows], y[: given.rows], radius, target)


class Hidden:
    """A classifier that shows its answers alone."""

    def __init__(self, model):
        self.classes_, self.predict, self.predict_proba = model.classes_, model.predict, model.predict_proba


def counted(work):
    """Its time, and then the inputs that it gives to the model, and to the imported copy."""
    seconds, result = timed(work)
    counts, call, forward = [0, 0], BlackBox._call_once, Layers.forward

    def count_call(self, method, rows):
        counts[0] += len(rows)
        return call(self, method, rows)

    def count_forward(self, rows):
        counts[1] += len(rows)
        return forward(self, rows)

    with patch.object(BlackBox, "_call_once", count_call), patch.object(Layers, "forward", count_forward):
        work()
    return seconds, result, *counts


def audits(given):
    for name, radius in RADII.items():
        model, X, y = fitted(given.data, name, given.width)
        X, y = X[: given.rows], y[: given.rows]
        for each in (model, Hidden(model)):
            ws.audit(each, X[:50], y[:50], box(radius))
        seconds, audit, calls, copies = counted(partial(ws.audit, model, X, y, box(radius), rho=0.01))
        before, theirs, all_calls, _ = counted(partial(ws.audit, Hidden(model), X, y, box(radius), rho=0.01))
        print(
            f"{name}, {len(y)} rows: {calls:,} evaluations and {copies:,} of the copy against {all_calls:,}, "
            f"{all_calls / (calls + copies):.1f}x fewer (target: 5x); {seconds:.2f} s against {before:.2f} s, "
            f"{before / seconds:.1f}x (target: 1x); no draws on {np.mean(audit.rows.draws == 0):.1%}; "
            f"accuracy at rho {audit.probabilistic.value:.3f} against {theirs.probabilistic.value:.3f}"
        )
        for noise in (box(radius), ws.Gaussian(radius / 3)):
            # Without the heuristic estimates of the undecided rows, which take far longer than all else.
            with patch("withstand.audits.outcomes.estimates_of", return_value=np.nan):
                seconds, audit = timed(partial(ws.audit, model, X, y, noise, rho=1e-9))
            shown = np.mean((audit.rows.draws == 0) & (audit.rows.error_mass_upper <= 1e-9))
            print(
                f"  rho = 1e-9, {noise!r}: {shown:.1%} shown below it with no draws, "
                f"{audit.probabilistic.undecided / len(y):.1%} undecided, in {seconds:.1f} s",
                flush=True,
            )


def by_marabou(layers, lower, upper, label, seconds):
    """A query for each rival in turn, with a time limit for each."""
    from maraboupy import Marabou, MarabouNetwork

    verdict = "proved"
    for rival in np.delete(np.arange(len(layers[-1][1])), label):
        network = MarabouNetwork.MarabouNetwork()
        values = [network.getNewVariable() for _ in lower]
        network.inputVars = [np.array(values)]
        for variable, low, high in zip(values, lower, upper, strict=True):
            network.setLowerBound(variable, low)
            network.setUpperBound(variable, high)
        margin = tuple(each[[label]] - each[[rival]] for each in layers[-1])
        for matrix, bias in [*layers[:-1], margin]:
            sums = [network.getNewVariable() for _ in bias]
            for variable, weights, constant in zip(sums, matrix, bias, strict=True):
                network.addEquality([*values, variable], [*weights, -1], -constant)
            values = [] if matrix is margin[0] else [network.getNewVariable() for _ in bias]
            for pair in zip(sums, values, strict=False):
                network.addRelu(*pair)
        network.outputVars = [np.array(sums)]
        network.setUpperBound(sums[0], 0)
        options = Marabou.createOptions(verbosity=0, timeoutInSeconds=seconds)
        answer = network.solve(verbose=False, options=options)[0]
        if answer == "sat":
            return "broken"
        verdict = verdict if answer == "unsat" else "unknown"
    return verdict


def marabou(given):
    """Both get weights below 1e-5 as zeros. With them, Marabou 2.0.0 calls rows safe that have counterexamples."""
    for name, radius in RADII.items():
        model, X, y = fitted(given.data, name, given.width)
        model = copy.copy(model)
        model.coefs_ = [each * (np.abs(each) > 1e-5) for each in model.coefs_]
        count = given.marabou_rows // (5 if name == "mnist" else 1)
        X, y, layers = X[:count], y[:count], layers_of(model)
        ws.verify(model, X, y, box(radius))
        seconds, result = timed(partial(ws.verify, model, X, y, box(radius)))
        queries = [partial(by_marabou, layers, *ends(row, radius), y[at], 10) for at, row in enumerate(X)]
        times, theirs = map(np.array, zip(*map(timed, queries), strict=True))
        both = (theirs != "unknown") & (result.verdict != "unknown")
        print(
            f"{name}, {count} rows: both settle {both.sum()}, of which {np.sum(both & (theirs == 'broken'))} broken, "
            f"and differ on {np.sum(both & (theirs != result.verdict))}; unknown {np.sum(result.verdict == 'unknown')} "
            f"here and {np.sum(theirs == 'unknown')} there; {seconds:.2f} s against {times.sum():.1f} s, "
            f"{times.sum() / seconds:.0f}x",
            flush=True,
        )


def trained(given):
    X, y, X_test, y_test = mnist(given.data)
    make, epochs = NETWORKS[given.network]
    X_test, y_test = X_test[: given.rows], y_test[: given.rows]
    for name in given.methods:
        perturbation, loss, rate = METHODS[name]
        model = ws.torch.NetworkClassifier(
            make, perturbation, loss, draws=8, epochs=epochs, learning_rate=rate, random_state=0
        ).fit(X, y)
        layers = layers_of(model.module_)
        beside_crown(f"{given.network}, {name}", model, layers, X_test, y_test, RADII["mnist"])


def main() -> None:
    parts = {each.__name__: each for each in (proofs, audits, marabou, trained)}
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, default=1000, help="test rows")
    parser.add_argument("--width", type=int, default=100, help="of each hidden layer of the MLPs")
    parser.add_argument("--marabou-rows", type=int, default=50, help="and a fifth as many images")
    parser.add_argument("--network", choices=NETWORKS, default="mlp", help="to train")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.parts:
        parts[name](given)


if __name__ == "__main__":
    main()
