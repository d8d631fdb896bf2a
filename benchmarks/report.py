"""What the full report costs beside the bare audit, and how large its page is.

The table is synthetic: 100,000 rows of 30 columns, in five groups. The full report is the audit and then `save`,
with the curve, the sweep, the columns to blame, the ceiling, the groups, the fragile rows and rows.csv.

    python benchmarks/report.py
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import timed
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import withstand as ws

TRAINING_ROWS = 10_000
MODELS = {
    "xgboost": XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1),
    "forest": RandomForestClassifier(30, max_depth=6, random_state=0),
    "tree": DecisionTreeClassifier(max_depth=8, random_state=0),
    "linear": LogisticRegression(),
    "black-box": MLPClassifier((16,), activation="tanh", early_stopping=True, random_state=0),
}


def measure(model, X, y, groups, repeats):
    """The seconds for the audit and for its report, and the page's bytes."""
    perturbation = ws.Box(0.1)
    with TemporaryDirectory() as folder:
        ws.audit(model, X[:200], y[:200], perturbation).save(folder)  # compiles and imports
        runs = []
        for _ in range(repeats):
            bare, audit = timed(partial(ws.audit, model, X, y, perturbation))
            more, page = timed(
                partial(audit.save, folder, groups=groups, requirements=["probabilistic>=0.8"])
            )
            runs.append((bare, more))
        return *np.min(runs, axis=0), Path(page).stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS][:-1])
    options = parser.parse_args()

    values, labels = make_classification(TRAINING_ROWS + options.rows, 30, n_informative=15, random_state=0)
    table = pd.DataFrame(values).add_prefix("reading ")
    groups = np.random.default_rng(0).choice(list("ABCDE"), options.rows)
    print(f"{'model':10}  {'audit':>8}  {'report':>8}  both / audit (at most 5)  page (under 3 MB)")
    for name in options.models:
        model = MODELS[name].fit(table[:TRAINING_ROWS], labels[:TRAINING_ROWS])
        bare, more, size = measure(
            model, table[TRAINING_ROWS:], labels[TRAINING_ROWS:], groups, options.repeats
        )
        print(
            f"{name:10}  {bare:6.2f} s  {more:6.2f} s  {1 + more / bare:24.2f}  {size / 1e6:14.2f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
