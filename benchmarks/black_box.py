"""How many model evaluations a black-box audit takes, and how many counterexamples its search finds.

The model is XGBoost (100 × depth 4) behind a function, so the exact verdicts are known. The rows are up to 200
test rows of the first fold of each binary set.
"""

import numpy as np
from common import arguments, folds, load, radii
from xgboost import XGBClassifier

import withstand as ws


def measure(folder, name, radius):
    X, y = load(folder, name)
    train, test = next(folds(X, y))
    model = XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1).fit(X[train], y[train])
    test = np.random.default_rng(0).permutation(test)[:200]
    X, y, box, calls = X[test], y[test], ws.Box(radius), []

    def hidden(rows):
        calls.append(len(rows))
        return model.predict(rows)

    ws.audit(hidden, X, y, box, rho=0.01)
    evaluations = sum(calls) / len(X)
    breakable = ws.verify(model, X, y, box).verdict == "broken"
    searched = ws.verify(hidden, X, y, box).verdict == "broken"
    drawn = ws.error_mass(hidden, X, y, box, draws=320).value > 0
    return evaluations, searched[breakable].mean(), drawn[breakable].mean()


def main():
    folder = arguments(__doc__).parse_args().data
    results = {name: measure(folder, name, radius) for name, radius in radii(folder).items()}
    results["mean"] = np.mean(list(results.values()), axis=0)
    print(
        f"{'':18} evaluations a row  fewer than 10,000 (target 5×)  breakable rows found: search, as many draws"
    )
    for name, (evaluations, searched, drawn) in results.items():
        print(f"{name:18} {evaluations:17,.0f} {10_000 / evaluations:29.1f}× {searched:29.0%} {drawn:14.0%}")


if __name__ == "__main__":
    main()
