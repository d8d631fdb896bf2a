"""Audits under the errors of real instruments, on one thread and through the public functions.

Correlated noise: XGBoost 100 × 4 is fitted on the first fold's training rows. Its test rows, repeated up to `--rows`,
are audited under noise with σ = 0.01 of each column's range and a correlation of 0.5 between any two columns. The peer
is NumPy Monte Carlo through the model's own predict, whose cost for a row does not depend on the number of rows.

A derived column: the AI4I 2020 data, in `mixed/ai4i.csv`, get a column for the power, from torque and speed.
"""

import numpy as np
import pandas as pd
from common import arguments, folds, load, timed
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws

SETS = ("magic", "wine-quality", "diabetes")
DRAWS, SIGMA, CORRELATION = 10_000, 0.01, 0.5
MODELS = {"100 × 4": {"n_estimators": 100, "max_depth": 4}, "default": {}}


def numpy_seconds(model, X, y, cov):
    """The time for one row, in single precision and ten rows to a call."""
    factor = np.linalg.cholesky(cov).T.astype(np.float32)

    def monte_carlo():
        generator, masses = np.random.default_rng(0), []
        for first in range(0, len(X), 10):
            rows = X[first : first + 10, None].astype(np.float32)
            draws = generator.standard_normal((len(rows), DRAWS, X.shape[1]), dtype=np.float32) @ factor
            draws += rows
            labels = model.predict(draws.reshape(-1, X.shape[1])).reshape(len(rows), DRAWS)
            masses.append((labels != y[first : first + 10, None]).mean(axis=1))
        return np.concatenate(masses)

    seconds, masses = timed(monte_carlo, repeats=2)
    assert np.abs(masses - ws.error_mass(model, X, y, ws.Gaussian(cov=cov)).value).max() < 0.04
    return seconds / len(X)


def correlated(folder, name, settings, rows):
    X, y = load(folder, name)
    train, test = next(folds(X, y))
    model = XGBClassifier(n_jobs=1, **settings).fit(X[train], y[train])
    test = np.resize(np.random.default_rng(0).permutation(test), rows)
    cov = SIGMA**2 * (CORRELATION + (1 - CORRELATION) * np.eye(X.shape[1]))
    peer = numpy_seconds(model, X[test[:40]], y[test[:40]], cov)
    seconds, audit = timed(lambda: ws.audit(model, X[test], y[test], ws.Gaussian(cov=cov)), repeats=2)
    return {
        "NumPy, ms a row": 1e3 * peer,
        "audit, ms a row": 1e3 * seconds / rows,
        "times faster": peer * rows / seconds,
        "undecided": audit.rows.robust.isna().mean(),
    }


def derived(folder, settings):
    """Torque may be off by 1 Nm, speed by 1%, and the temperatures by 0.3 K."""
    X = pd.get_dummies(pd.read_csv(folder / "mixed" / "ai4i.csv"))
    y, X["power"] = X.pop("label").to_numpy(), X.torque * X.speed / 9549
    train, test = next(folds(X, y))
    model = XGBClassifier(n_jobs=1, **settings).fit(X.iloc[train], y[train])
    rules = {"torque": {"radius": 1}, "speed": {"relative": 0.01}}
    rules |= {name: {"radius": 0.3} for name in ("air_temperature", "process_temperature")}
    for name, power in {"derived": {"derived": "torque * speed / 9549"}, "exact": "exact"}.items():
        errors = ws.Columns(rules | {"power": power}, default="exact")
        seconds, found = timed(lambda errors=errors: ws.verify(model, X.iloc[test], y[test], errors))
        counts = {
            verdict: int(np.sum(found.verdict == verdict)) for verdict in ("proved", "broken", "unknown")
        }
        yield name, counts | {"seconds": seconds}


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=2000, help="how many rows each audit gets")
    options = parser.parse_args()
    with threadpool_limits(1):
        speeds = {
            (model, name): correlated(options.data, name, settings, options.rows)
            for model, settings in MODELS.items()
            for name in SETS
        }
        print(pd.DataFrame(speeds).T.round(3), end="\n\n")
        verdicts = {
            (model, f"power {name}"): found
            for model, settings in MODELS.items()
            for name, found in derived(options.data, settings)
        }
        print(pd.DataFrame(verdicts).T.round(2))


if __name__ == "__main__":
    main()
