"""Audits of CatBoost with its defaults, against NumPy Monte Carlo through the model's own predict.

The numbers get a 2% relative box, and the first category is swapped for any other with a chance of 5%. Without
`cat_features`, the model reads the categories as numbered. Models are fitted on the first fold's training rows, and
its test rows are audited, repeated up to `--rows`. Our times are for whole calls, with the import and its check.
"""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from common import arguments, folds, timed
from threadpoolctl import threadpool_limits

import withstand as ws

SETS = ("german-credit", "ai4i")
DRAWS, RELATIVE, CHANCE = 10_000, 0.02, 0.05
TARGET, MOST_UNKNOWN = 30, 0.05


def numpy_masses(model, X, y, categories, levels):
    """Plain Monte Carlo, five rows to a call, in the types that CatBoost reads fastest."""
    generator, masses = np.random.default_rng(0), []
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
        labels = model.predict(pd.DataFrame(draws, copy=False), thread_count=1).reshape(-1, DRAWS)
        masses.append((labels != y[first : first + 5, None]).mean(axis=1))
    return np.concatenate(masses)


def compare(folder, name, native, rows):
    X = pd.read_csv(next(folder.rglob(f"{name}.csv")))
    y = np.unique(X.pop("label"), return_inverse=True)[1]
    categories = list(X.select_dtypes(exclude="number"))
    X = X.astype(dict.fromkeys(categories, "category"))
    if not native:
        X = X.assign(**{column: X[column].cat.codes for column in categories})
    train, test = next(folds(X, y))
    model = CatBoostClassifier(cat_features=categories if native else None, thread_count=1)
    model.set_params(verbose=0, allow_writing_files=False).fit(X.iloc[train], y[train])

    levels = X[categories[0]].unique().tolist()
    swaps = {level: [other for other in levels if other != level] for level in levels}
    rules = dict.fromkeys(categories, "exact") | {categories[0]: {"swaps": swaps, "probability": CHANCE}}
    perturbation = ws.Columns(rules, default={"relative": RELATIVE})
    chosen = np.resize(np.random.default_rng(0).permutation(test), rows)
    X, y = X.iloc[chosen], y[chosen]

    peer, masses = timed(lambda: numpy_masses(model, X[:60], y[:60], categories, levels), repeats=3)
    assert np.abs(masses - ws.error_mass(model, X[:60], y[:60], perturbation).value).max() < 0.04
    fixed = timed(lambda: ws.audit(model, X[:1], y[:1], perturbation), repeats=3)[0]
    own = timed(lambda: ws.audit(model, X, y, perturbation), repeats=3)[0]
    unknown = np.mean(ws.verify(model, X[: len(test)], y[: len(test)], perturbation).verdict == "unknown")
    print(
        f"{name}, {'with' if native else 'without'} cat_features: {peer / 60 / (own / rows):.0f}× (target {TARGET}×); "
        f"NumPy {peer / 60 * 1e3:.1f} ms a row, ours {own / rows * 1e3:.2f} ms, one row alone {fixed * 1e3:.0f} ms; "
        f"{unknown:.1%} unknown (target under {MOST_UNKNOWN:.0%})",
        flush=True,
    )


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=4000, help="rows to audit")
    options = parser.parse_args()
    threadpool_limits(1)
    for name in SETS:
        for native in (False, True):
            compare(options.data, name, native, options.rows)


if __name__ == "__main__":
    main()
