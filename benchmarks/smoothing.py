"""Certified accuracy, the cost of a certificate, and the compression learner's bound, each beside its target.

The customary certificate is that of Cohen, Rosenfeld and Kolter: 100 draws choose the label, and 100,000 more
give a Clopper–Pearson limit on its error mass. It is written here in plain NumPy.
"""

import warnings
from functools import partial

import numpy as np
from common import arguments, load, timed
from scipy.stats import beta, norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

ALPHA, CUSTOMARY = 0.001, 100_000
RADIUS, GAMMA, SIGMA = 0.05, 0.5, 0.1


def customary_masses(predict, rows, choose, estimate):
    """An upper limit on each row's error mass. The two samplers take a generator and a shape."""
    rng, errors = np.random.default_rng(0), []
    for row in rows:
        label = np.bincount(predict(row + choose(rng, (100, len(row))))).argmax()
        errors.append(np.count_nonzero(predict(row + estimate(rng, (CUSTOMARY, len(row)))) != label))
    return np.nan_to_num(beta.isf(ALPHA, np.add(errors, 1), np.subtract(CUSTOMARY, errors)), nan=1)


def box(width):
    return lambda rng, shape: rng.uniform(-width, width, shape)


def gaussian(rng, shape):
    return SIGMA * rng.standard_normal(shape)


def smoothed_tree(X, y, seed=0):
    tree = DecisionTreeClassifier(min_samples_leaf=5)
    return ws.PerturbAndSmoothClassifier(tree, ws.Box(RADIUS), GAMMA, 20, seed).fit(X, y)


def banknote(folder):
    accuracies = []
    for seed in range(5):
        X, X_test, y, y_test = train_test_split(*load(folder, "banknote"), test_size=0.3, random_state=seed)
        certificate = smoothed_tree(X, y, seed).certify(X_test, ALPHA)
        accuracies.append(np.mean(certificate.certified & (certificate.label == y_test)))
    print(
        f"banknote, certified accuracy over five seeds: {np.mean(accuracies):.3f} "
        f"({min(accuracies):.3f} to {max(accuracies):.3f}); target 0.66"
    )


class Counted:
    """A model as a function that counts its rows."""

    def __init__(self, model):
        self.model, self.rows = model, 0

    def __call__(self, X):
        self.rows += len(X)
        return self.model.predict(X)


def compare(title, model, rows, theirs, **settings):
    counted = Counted(model)
    ours = ws.SmoothedClassifier(counted, **settings).certify(rows, ALPHA).certified.sum()
    each = counted.rows / len(rows)
    print(
        f"  {title:32} {each:7,.0f} a row, {(CUSTOMARY + 100) / each:4.0f}x fewer; "
        f"{ours} rows against {theirs.sum()} ({ours / theirs.sum():.1%})"
    )


def evaluations(folder, count):
    print("evaluations to decide a radius around an MLP; targets 10x fewer, and 98% of the rows")
    for name in ("banknote", "breast-cancer", "ionosphere"):
        X, X_test, y, _ = train_test_split(*load(folder, name), test_size=0.3, random_state=0)
        model, rows = MLPClassifier((16,), learning_rate_init=0.01, random_state=0).fit(X, y), X_test[:count]
        radii = SIGMA * norm.isf(customary_masses(model.predict, rows, gaussian, gaussian))
        for radius in (0.05, 0.1, 0.2):
            settings = {"perturbation": ws.Ball(radius), "noise": ws.Gaussian(SIGMA)}
            compare(f"{name}, Gaussian, r = {radius}", model, rows, radii > radius, **settings)
        if name == "banknote":
            masses = customary_masses(model.predict, rows, box(GAMMA * RADIUS), box((1 + GAMMA) * RADIUS))
            theirs = masses < (1 + 1 / GAMMA) ** -X.shape[1] / 2
            compare(
                f"{name}, V-ball, r = {RADIUS}", model, rows, theirs, perturbation=ws.Box(RADIUS), gamma=GAMMA
            )


def tree_speed(folder):
    print("time for a row of a smoothed tree, in a call on the test rows and on 20,000; target 1,000x faster")
    for name in ("banknote", "breast-cancer", "magic"):
        X, X_test, y, _ = train_test_split(*load(folder, name), test_size=0.3, random_state=0)
        model = smoothed_tree(X[:2000], y[:2000])
        samplers = box(GAMMA * RADIUS), box((1 + GAMMA) * RADIUS)
        customary = partial(customary_masses, model.estimator_.predict, X_test[:30], *samplers)
        theirs = timed(customary, repeats=2)[0] / 30
        print(f"  {name}, {model.estimator_.get_n_leaves():,} leaves: customary {theirs * 1e3:.1f} ms")
        for rows, repeats in ((X_test, 5), (np.resize(X_test, (20_000, X.shape[1])), 2)):
            ours = timed(partial(model.certify, rows, ALPHA), repeats)[0] / len(rows)
            print(f"    {len(rows):6,} rows: {ours * 1e6:5.1f} us, {theirs / ours:,.0f}x")


def separable(count, seed, noise):
    """Rows of a square that lie more than 2r from a line in ℓ∞, with a share of the labels flipped."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (2 * count, 2))
    gaps = (X @ [1, 0.6] - 0.1) / 1.6
    clear = np.flatnonzero(np.abs(gaps) > 2.001 * RADIUS)[:count]
    return X[clear], (gaps[clear] > 0) ^ (rng.random(count) < noise)


def compression():
    print(
        "compression on 25,000 rows with the linear oracle; targets without noise: 0 errors, a bound under 0.1"
    )
    for noise in (0.0, 0.05):
        for seed in range(3):
            model = ws.CompressionClassifier(ws.RobustLinearClassifier(), ws.Box(RADIUS), 1.0, seed)
            seconds, _ = timed(partial(model.fit, *separable(25_000, seed, noise)))
            X, y = separable(200_000, 100 + seed, noise)
            certificate = model.certify(X)
            print(
                f"  noise {noise:.2f}: {model.size_} rows kept, {model.errors_} errors, bound "
                f"{model.risk_bound(0.05):.4f}, risk on fresh rows "
                f"{1 - np.mean(certificate.certified & (certificate.label == y)):.4f}, {seconds:.1f} s"
            )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=200, help="test rows for the count of evaluations")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    banknote(options.data)
    tree_speed(options.data)
    evaluations(options.data, options.rows)
    compression()
