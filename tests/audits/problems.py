"""Small problems for the tests of audits and reports."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws

# Both say whether the first column is positive. Under Box(1), the row 1 − 2p with label True has error mass p.
STUMP = DecisionTreeClassifier().fit([[-1], [1]], [False, True])

RULES = ws.Columns(
    {
        "area": {"relative": 0.05},
        "heat": {"radius": 0.3, "min": -5},
        "wear": {"below": 0, "above": 2, "step": 1},
        "site": {"swaps": {"A": ["B"], "C": ["A", "B"]}, "probability": 0.05},
        "age": "exact",
    }
)


def positive(X):
    return X[:, 0] > 0


def rows_with_masses(masses):
    return 1 - 2 * np.reshape(masses, (-1, 1)), np.ones(len(masses), bool)


def most_misses(runs, delta=0.05):
    """What a failure rate of `delta` stays within, up to the error of the simulation."""
    return runs * delta + 2 * np.sqrt(runs * delta * (1 - delta))


def mixed_table(rows, seed):
    """Numbers with gaps, whole numbers and text, with text labels and an index that is not the position."""
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "area": generator.uniform(1, 3, rows),
            "heat": np.where(generator.random(rows) < 0.05, np.nan, generator.normal(size=rows)),
            "wear": generator.integers(0, 12, rows),
            "site": generator.choice(["A", "B", "C"], rows, p=[0.5, 0.45, 0.05]),
            "age": generator.uniform(20, 60, rows),
        },
        index=generator.permutation(rows) + 1000,
    )
    score = table.area + 2 * table.heat.fillna(0) + 0.1 * table.wear + (table.site == "B")
    return table, pd.Series(
        np.where(score + generator.normal(0, 0.3, rows) > 3, "faulty", "sound"), table.index
    )


def pipeline(last=None):
    columns = make_column_transformer((OneHotEncoder(), ["site"]), remainder=SimpleImputer())
    last = GradientBoostingClassifier(n_estimators=20, random_state=0) if last is None else last
    return make_pipeline(columns, last).fit(*mixed_table(500, seed=0))
