"""Certified accuracy against γ and dimension, for a tree, a forest, an SVM and an MLP.

The two classes are normal with unit variance, and their means are 4 apart along the diagonal, so every column
matters. The box's corner is 0.25 from its centre. So in every dimension, the best possible worst-case accuracy
is Φ(1.75) = 0.96, and what is lost beyond that is down to the learner and the certificate.
"""

import argparse
import warnings

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

LEARNERS = {
    "tree": DecisionTreeClassifier(min_samples_leaf=5),
    "forest": RandomForestClassifier(25, min_samples_leaf=5),
    "SVM": SVC(),
    "MLP": MLPClassifier((16,), learning_rate_init=0.01),
}
GAMMAS, SIGMA, REACH = (0.25, 1, 4, 16), 0.25, 0.25


def blobs(count, dimension, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    return rng.normal(size=(count, dimension)) + (4 * y[:, None] - 2) / np.sqrt(dimension), y


def certified_accuracy(learner, dimension, options, **settings):
    model = ws.PerturbAndSmoothClassifier(learner, ws.Box(REACH / np.sqrt(dimension)), **settings)
    X, y = blobs(options.rows, dimension, seed=1)
    certificate = model.fit(*blobs(500, dimension, seed=0)).certify(X, draws=options.draws)
    if all(reason.startswith("out of reach") for reason in certificate.reason):
        return "-"
    return f"{np.mean(certificate.certified & (certificate.label == y)):.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used: the data are made up")
    parser.add_argument("--rows", type=int, default=100, help="test rows")
    parser.add_argument("--draws", type=int, default=10_000, help="the most for one test of one row")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| model | d | {' | '.join(f'γ = {gamma}' for gamma in GAMMAS)} | Gaussian, σ = {SIGMA} |")
    print("|---" * (len(GAMMAS) + 3) + "|")
    for name, learner in LEARNERS.items():
        for dimension in (2, 8, 32, 128):
            columns = [{"gamma": gamma} for gamma in GAMMAS] + [{"noise": ws.Gaussian(SIGMA)}]
            cells = [certified_accuracy(learner, dimension, options, **settings) for settings in columns]
            print(f"| {name} | {dimension} | {' | '.join(cells)} |", flush=True)
    print("A dash means that the certificate is out of reach of the draws.")
