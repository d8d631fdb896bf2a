"""Audits of boosters with native categories, against NumPy Monte Carlo through the model's own predict.

The models have their defaults. The numbers get a 2% relative box, and the first category is swapped for any other with
a chance of 5%. Models are fitted on the first fold's training rows. Its test rows are audited as they are, and then
repeated up to `--rows`. Our times are for whole calls, with the import and its check.
"""

import numpy as np
import pandas as pd
from common import arguments, folds, timed
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws

SETS = ("german-credit", "ai4i")
DRAWS, RELATIVE, CHANCE, PEER_ROWS = 10_000, 0.02, 0.05, 20
TARGET = 30  # for LightGBM
MODELS = {
    "LightGBM": lambda: LGBMClassifier(n_jobs=1, verbose=-1),
    "XGBoost": lambda: XGBClassifier(n_jobs=1, enable_categorical=True),
    "HistGradientBoosting": lambda: HistGradientBoostingClassifier(random_state=0),
}


def numpy_masses(model, X, y, swapped):
    """Plain Monte Carlo, ten rows to a call."""
    generator, masses = np.random.default_rng(0), []
    for first in range(0, len(X), 10):
        draws = {}
        for name, column in X[first : first + 10].items():
            if column.dtype != "category":
                values = np.repeat(column.to_numpy(float), DRAWS)
                draws[name] = values * generator.uniform(1 - RELATIVE, 1 + RELATIVE, len(values))
                continue
            codes, count = np.repeat(column.array.codes, DRAWS), len(column.cat.categories)
            if name == swapped:
                moves = np.flatnonzero(generator.random(len(codes)) < CHANCE)
                codes[moves] = (codes[moves] + generator.integers(1, count, len(moves))) % count
            draws[name] = pd.Categorical.from_codes(codes, dtype=column.dtype)
        labels = model.predict(pd.DataFrame(draws, copy=False)).reshape(-1, DRAWS)
        masses.append((labels != y[first : first + 10, None]).mean(axis=1))
    return np.concatenate(masses)


def compare(folder, name, library, rows):
    X = pd.read_csv(next(folder.rglob(f"{name}.csv")))
    y = np.unique(X.pop("label"), return_inverse=True)[1]
    swapped, *_ = categories = list(X.select_dtypes(exclude="number"))
    X = X.astype(dict.fromkeys(categories, "category"))
    train, test = next(folds(X, y))
    model = MODELS[library]().fit(X.iloc[train], y[train])
    levels = X[swapped].cat.categories
    swaps = {level: levels.drop(level).tolist() for level in levels}
    perturbation = ws.Columns({swapped: {"swaps": swaps, "probability": CHANCE}}, {"relative": RELATIVE})
    chosen = np.resize(np.random.default_rng(0).permutation(test), max(rows, len(test)))
    X, y = X.iloc[chosen], y[chosen]

    peer, masses = timed(lambda: numpy_masses(model, X[:PEER_ROWS], y[:PEER_ROWS], swapped), repeats=2)
    assert np.abs(masses - ws.error_mass(model, X, y, perturbation).value[:PEER_ROWS]).max() < 0.04
    figures = [f"NumPy {peer / PEER_ROWS * 1e3:.0f} ms a row"]
    for count in (len(test), len(X)):
        own, audit = timed(lambda count=count: ws.audit(model, X[:count], y[:count], perturbation), repeats=2)
        figures.append(f"{count:,} rows in {own:.2f} s, {peer / PEER_ROWS * count / own:.0f}×")
    unknown = np.mean(audit.rows.verdict == "unknown")
    print(
        f"{name}, {library} as a {audit.model.kind}: {'; '.join(figures)}; {unknown:.1%} unknown", flush=True
    )


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=4000, help="rows to audit")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    threadpool_limits(1)
    print(f"The target for LightGBM is {TARGET}×.")
    for library in options.models:
        for name in SETS:
            compare(options.data, name, library, options.rows)


if __name__ == "__main__":
    main()
