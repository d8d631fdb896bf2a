"""The tripwire's share of an audit's processor time, which should be at most 10%.

The table is synthetic, with 20 columns. The Pipeline takes them as a frame, with two columns of text beside them.

    python benchmarks/tripwire.py
"""

import argparse
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import timed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws
from withstand.engine.driver import Driver

TRAINING_ROWS = 4000
MODELS = {
    "xgboost": XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1),
    "forest": RandomForestClassifier(30, max_depth=6, random_state=0),
    "tree": DecisionTreeClassifier(max_depth=8, random_state=0),
    "linear": LogisticRegression(),
    "pipeline": make_pipeline(
        make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(),
        ),
        LogisticRegression(),
    ),
}


def measure(model, X, y, repeats):
    """The least seconds of a whole audit, and of the tripwire in it."""
    doubted, looks = Driver.doubted, []

    def timed_look(*arguments):
        seconds, safer = timed(partial(doubted, *arguments))
        looks.append(seconds)
        return safer

    with patch.object(Driver, "doubted", timed_look):
        seconds, audit = timed(partial(ws.audit, model, X, y, ws.Box(0.1)), repeats)
    assert audit.worst_case.value > 0, "with no proofs, the tripwire has nothing to try"
    return seconds, min(looks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    threadpool_limits(1)

    values, labels = make_classification(TRAINING_ROWS + options.rows, 20, n_informative=10, random_state=0)
    site, shift = np.random.default_rng(0).choice(list("ABCDE"), (2, len(values)))
    frame = pd.DataFrame(values).add_prefix("reading ").assign(site=site, shift=shift)
    print(f"{'model':10}  {'audit':>9}  {'tripwire':>9}  share (at most 10%)")
    for name, model in MODELS.items():
        X = frame if name == "pipeline" else values
        model.fit(X[:TRAINING_ROWS], labels[:TRAINING_ROWS])
        whole, look = measure(model, X[TRAINING_ROWS:], labels[TRAINING_ROWS:], options.repeats)
        print(f"{name:10}  {whole * 1e3:6.1f} ms  {look * 1e3:6.1f} ms  {look / whole:5.1%}", flush=True)


if __name__ == "__main__":
    main()
