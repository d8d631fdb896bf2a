"""The worst-case tree's speed on 100,000 rows, and boosting's memory on a million, both with 20 columns."""

import resource
import sys

import numpy as np
from common import timed
from sklearn.tree import DecisionTreeClassifier

import withstand as ws


def problem(rows: int, seed: int = 0):
    random = np.random.default_rng(seed)
    X = random.random((rows, 20))
    score = X[:, 0] + np.sin(3 * X[:, 1]) + 2 * X[:, 2] * X[:, 3] + 0.1 * random.normal(size=rows)
    return X, (score > 1.65).astype(int)


def main() -> None:
    box = ws.Box(0.05)
    X, y = problem(100_000)
    tree = ws.RobustTreeClassifier(box, ws.losses.WorstCase(), max_depth=4)
    ours, _ = timed(lambda: tree.fit(X, y), repeats=3)
    theirs, _ = timed(lambda: DecisionTreeClassifier(max_depth=4).fit(X, y), repeats=3)
    print(f"depth-4 tree: {ours:.2f} s, scikit-learn's {theirs:.2f} s: {ours / theirs:.2f}× (target < 1)")

    seconds, model = timed(lambda: ws.RobustBoostingClassifier(box).fit(*problem(1_000_000)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"boosting on a million rows: {seconds:.0f} s, whole process {peak / 1e9:.2f} GB (target ≤ 2)")
    X, y = problem(2000, seed=1)
    print(f"on new rows: clean {model.score(X, y):.3f}, at ρ = 0.01 {ws.robust_scorer(box)(model, X, y):.3f}")


if __name__ == "__main__":
    main()
