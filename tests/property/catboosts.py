"""CatBoost's entries among the models, with the borders that the library itself lists."""

from contextlib import contextmanager
from functools import partial

import catboost
import numpy as np

SETTINGS = {
    "iterations": 6,
    "depth": 3,
    "learning_rate": 0.8,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}
NUMBERS = frozenset({"plain", "object", "sparse", "polars"})
WORDS = frozenset({"text", "category", "polars text"})


def splits(model):
    """The borders that only tell a missing value from the rest are at the ends of float32."""
    return [(at, each) for at, borders in model.get_borders().items() for each in borders if abs(each) < 3e38]


@contextmanager
def refusals():
    """CatBoost refuses a missing category, or a float, with an error of its own kind."""
    try:
        yield
    except catboost.CatBoostError as error:
        raise ValueError(error) from error


@refusals()
def predict(model, X):
    return np.ravel(model.predict(X))


def fit(table, X, y, threshold=None, **settings):
    own = [table.columns[position] for position in table.having("number", "category", "flag")]
    categories = [at for at, column in enumerate(own) if column.role == "category"]
    model = catboost.CatBoostClassifier(cat_features=categories, **SETTINGS | settings).fit(X, y)
    if threshold and len(model.classes_) == 2:
        model.set_probability_threshold(threshold)
        model.set_scale_and_bias(0.7, 0.1)
    return model


def entries(model):
    """`model` makes an entry of a name, a way to make the estimator, and other fields."""

    def entry(name, make=None, **fields):
        usual = {"families": NUMBERS, "predict": predict}
        return model(
            name, make, splits, lambda values, borders: np.float32(values) <= borders, **usual | fields
        )

    def on_numbers(name, **settings):
        return entry(name, lambda: catboost.CatBoostClassifier(**SETTINGS, **settings))

    def on_categories(name, **settings):
        fields = {"categories": WORDS, "families": NUMBERS - {"sparse"}, "takes_missing": False}
        return entry(name, fit=partial(fit, **settings), splits_categories=True, **fields)

    return [
        on_numbers("catboost"),
        on_numbers("catboost-lossguide", grow_policy="Lossguide", max_leaves=6, nan_mode="Max"),
        on_categories(
            "catboost-counters", iterations=12, learning_rate=0.5, model_size_reg=0, max_ctr_complexity=3
        ),
        on_categories("catboost-one-hot", one_hot_max_size=8, grow_policy="Depthwise", threshold=0.3),
    ]
