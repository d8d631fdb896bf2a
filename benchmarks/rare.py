"""Audits at ρ = 1e-9 and 1e-6, against NumPy Monte Carlo, and multilevel splitting against known masses.

Everything runs on one thread, through the public functions. Models are fitted on the first fold's training rows,
and audited on its test rows under Gaussian noise with σ = 0.01 of each column's range.
"""

import warnings

import numpy as np
from common import arguments, folds, load, timed
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws

SETS = ("magic", "wine-quality", "diabetes", "spambase")
SIGMA, DRAWS = 0.01, 10_000
NOISE = ws.Gaussian(SIGMA)


class Scores:
    """A black box with a score, which counts its evaluations."""

    classes_ = np.arange(2)

    def __init__(self, score):
        self.score, self.evaluations = score, 0

    def decision_function(self, X):
        self.evaluations += len(X)
        return self.score(X)

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


def fitted(folder, name, model, rows):
    X, y = load(folder, name)
    train, test = next(folds(X, y))
    test = np.random.default_rng(0).permutation(test)[:rows]
    return model.fit(X[train], y[train]), X[test], y[test]


def numpy_seconds(model, X, y):
    """The time of 10,000 draws for one row, in single precision and ten rows to a call."""

    def monte_carlo():
        draws = np.random.default_rng(0).standard_normal((10, DRAWS, X.shape[1]), dtype=np.float32)
        draws *= SIGMA
        draws += X[:10, None].astype(np.float32)
        return (model.predict(draws.reshape(-1, X.shape[1])).reshape(10, DRAWS) != y[:10, None]).mean(axis=1)

    return timed(monte_carlo, repeats=2)[0] / 10


def audits(name, model, X, y, rhos=(1e-9, 1e-6)):
    peer = numpy_seconds(model, X, y)
    ws.audit(model, X[:5], y[:5], NOISE, rho=1e-9)  # load the compiled kernels
    for rho in rhos:
        seconds, audit = timed(lambda rho=rho: ws.audit(model, X, y, NOISE, rho=rho))
        print(
            f"{name:13} {len(X):5} rows, rho {rho:g}: {audit.probabilistic.value:6.1%} below, "
            f"{audit.probabilistic.undecided / len(X):5.1%} undecided, {seconds / len(X) * 1e3:6.2f} ms a row, "
            f"{seconds / len(X) / peer:5.2f} NumPy runs of {peer * 1e3:.1f} ms",
            flush=True,
        )


def splitting(name, score, X, y, noise, truth):
    for form in ("scores", "labels"):
        box, estimates, most = Scores(score), [], 0
        for row in range(len(X)):
            one, box.evaluations = slice(row, row + 1), 0
            model = box if form == "scores" else box.predict
            mass = ws.error_mass(model, X[one], y[one], noise, first_row=row, rho=1e-9)
            estimates, most = [*estimates, mass.heuristic_estimate[0]], max(most, box.evaluations)
        close = (np.array(estimates) > truth / 3) & (np.array(estimates) < truth * 3)
        print(
            f"{name:28} {form}: {close.sum()} of {len(X)} within a factor of 3, at most {most:,} evaluations a row",
            flush=True,
        )


def closed_forms(rows):
    """Each has a mass of about 1e-9 at its row."""
    depth, ones = stats.norm.isf(1e-9), np.ones(rows, int)
    for width in (10, 50):
        weights = np.arange(1.0, width + 1) / np.linalg.norm(np.arange(1.0, width + 1))
        X = np.tile(depth * weights, (rows, 1))
        splitting(f"halfspace, {width} columns", weights.__rmatmul__, X, ones, ws.Gaussian(1.0), 1e-9)
    # The corner of a box that lies within 0.2 of its lowest score.
    weights = np.arange(1.0, 6)
    X, truth = np.tile(14.8 * weights / 55, (rows, 1)), 0.2**5 / 120 / np.prod(2 * weights)
    splitting("halfspace, in a box", weights.__rmatmul__, X, ones, ws.Box(1.0), truth)
    X, edge = np.zeros((rows, 10)), stats.norm.isf(1e-9 / 20)
    splitting("20 faces of a cube", lambda X: edge - np.abs(X).max(axis=1), X, ones, ws.Gaussian(1.0), 1e-9)
    # Ten equal stumps, of which seven must tip.
    chances = np.geomspace(1e-3, 0.1, 10_000)
    chance = chances[np.searchsorted(stats.binom.sf(6, 10, chances), 1e-9)]
    cut, truth = stats.norm.isf(chance), stats.binom.sf(6, 10, chance)
    splitting("sum of 10 stumps", lambda X: 6.5 - np.sum(cut < X, axis=1), X, ones, ws.Gaussian(1.0), truth)


def hidden_booster(name, model, X, y, rows):
    """On the rows whose mass the import puts between 1e-10 and 1e-8, to about a tenth."""
    rough = ws.audit(model, X, y, NOISE, rho=1e-10).rows.error_mass
    near = np.flatnonzero((rough > 1e-10) & (rough < 1e-8))[: rows + 5]
    truth = ws.error_mass(model, X[near], y[near], NOISE, rho=1e-10).value
    kept = np.flatnonzero((truth > 1e-10) & (truth < 1e-8))[:rows]
    X, y = X[near[kept]], y[near[kept]]
    splitting(f"XGBoost on {name}", lambda X: model.predict(X, output_margin=True), X, y, NOISE, truth[kept])


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="the most test rows of a set")
    parser.add_argument("--parts", nargs="+", default=["audits", "defaults", "splitting"])
    options = parser.parse_args()
    threadpool_limits(1)
    warnings.simplefilter("ignore")

    def boosted(name):
        model = XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1)
        return fitted(options.data, name, model, options.rows // (4 if name == "spambase" else 1))

    if "audits" in options.parts:
        print(
            "XGBoost 100 × 4. Targets but for spambase: 5% undecided and 10 runs at 1e-9, and 1 run at 1e-6"
        )
        for name in SETS:
            audits(name, *boosted(name))
    if "defaults" in options.parts:
        print("Default models, on magic")
        for model in (XGBClassifier(n_jobs=1), HistGradientBoostingClassifier(), RandomForestClassifier()):
            found = fitted(options.data, "magic", model.set_params(random_state=0), options.rows // 10)
            audits(type(model).__name__[:13], *found, rhos=[1e-9])
    if "splitting" in options.parts:
        print("Splitting at 1e-9. Target: nine in ten, at 200,000 evaluations")
        closed_forms(20)
        hidden_booster("magic", *boosted("magic"), 20)


if __name__ == "__main__":
    main()
