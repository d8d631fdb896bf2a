"""Audits of default boosters on tables with categories, against NumPy Monte Carlo through the model's own predict.

The numbers get a 2% relative box, and the first category is swapped for any other with a chance of 5%. Models are
fitted on the first fold's training rows. Its test rows are audited as they are, and then repeated up to `--rows`.
Our times are for whole calls, with the import and its check.
"""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from common import arguments, folds, timed
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws

SETS = ("german-credit", "ai4i")
DRAWS, RELATIVE, CHANCE, PEER_ROWS = 10_000, 0.02, 0.05, 20
QUIET = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
NUMBERED = "CatBoost on numbered categories"
MODELS = {
    "LightGBM": lambda categories: LGBMClassifier(n_jobs=1, verbose=-1),
    "XGBoost": lambda categories: XGBClassifier(n_jobs=1, enable_categorical=True),
    "HistGradientBoosting": lambda categories: HistGradientBoostingClassifier(random_state=0),
    "CatBoost": lambda categories: CatBoostClassifier(cat_features=categories, **QUIET),
    NUMBERED: lambda categories: CatBoostClassifier(**QUIET),
}


def numpy_masses(model, X, y, categories, levels):
    """Plain Monte Carlo, five rows to a call, in the types that boosters read fastest."""
    generator, masses = np.random.default_rng(0), []
    one_thread = {"thread_count": 1} if isinstance(model, CatBoostClassifier) else {}
    for first in range(0, len(X), 5):
        draws = {}
        for name, column in X[first : first + 5].items():
            is_coded = column.dtype == "category"
            values = np.repeat(column.cat.codes if is_coded else column.astype(np.float32), DRAWS).to_numpy()
            if name not in categories:
                values = values * (1 + RELATIVE * (2 * generator.random(len(values), dtype=np.float32) - 1))
            elif name == categories[0]:
                count = len(levels)
                others = (values + generator.integers(1, count, len(values), dtype=np.int8)) % count
                values = np.where(generator.random(len(values), dtype=np.float32) < CHANCE, others, values)
            draws[name] = pd.Categorical.from_codes(values, dtype=column.dtype) if is_coded else values
        labels = model.predict(pd.DataFrame(draws, copy=False), **one_thread).reshape(-1, DRAWS)
        masses.append((labels != y[first : first + 5, None]).mean(axis=1))
    return np.concatenate(masses)


def compare(folder, name, library, rows):
    X = pd.read_csv(next(folder.rglob(f"{name}.csv")))
    y = np.unique(X.pop("label"), return_inverse=True)[1]
    categories = list(X.select_dtypes(exclude="number"))
    X = X.astype(dict.fromkeys(categories, "category"))
    if library == NUMBERED:
        X = X.assign(**{column: X[column].cat.codes for column in categories})
    train, test = next(folds(X, y))
    model = MODELS[library](categories).fit(X.iloc[train], y[train])

    levels = X[categories[0]].unique().tolist()
    swaps = {level: [other for other in levels if other != level] for level in levels}
    rules = dict.fromkeys(categories, "exact") | {categories[0]: {"swaps": swaps, "probability": CHANCE}}
    perturbation = ws.Columns(rules, default={"relative": RELATIVE})
    chosen = np.resize(np.random.default_rng(0).permutation(test), max(rows, len(test)))
    X, y = X.iloc[chosen], y[chosen]

    few = X[:PEER_ROWS], y[:PEER_ROWS]
    peer, masses = timed(lambda: numpy_masses(model, *few, categories, levels), repeats=2)
    assert np.abs(masses - ws.error_mass(model, *few, perturbation).value).max() < 0.04
    figures = [f"NumPy {peer / PEER_ROWS * 1e3:.0f} ms a row"]
    for count in (len(test), len(X)):
        own, audit = timed(lambda count=count: ws.audit(model, X[:count], y[:count], perturbation), repeats=2)
        figures.append(f"{count:,} rows in {own:.2f} s, {peer / PEER_ROWS * count / own:.0f}×")
    unknown = np.mean(audit.rows.verdict == "unknown")
    print(f"{name}, {library}: {'; '.join(figures)}; {unknown:.1%} unknown", flush=True)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=4000, help="rows to audit")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    threadpool_limits(1)
    for library in options.models:
        for name in SETS:
            compare(options.data, name, library, options.rows)


if __name__ == "__main__":
    main()
