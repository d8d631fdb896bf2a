"""What may stand in front of a model, or around it. To add a pipeline, add a line to `STEPS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from tests.property import composites

NUMERIC = frozenset({"plain", "nullable", "arrow", "object", "polars"})
CONVERTED = NUMERIC | {"spelled", "numerals", "category"}  # whatever scikit-learn can turn into floats


@dataclass(frozen=True)
class Step:
    name: str
    make: Callable  # table -> the transformers, in turn
    families: frozenset | None = CONVERTED  # in which it takes numbers; None if that is up to the model
    encodes: bool = False  # whether it reads the coded columns as categories
    imputes: bool = False
    takes_missing: bool = True
    marker: float = np.nan
    affine: bool = True  # else a linear model behind it is not linear
    smooth: bool = False  # whether thresholds behind it are not each one threshold on a column
    edges: Callable | None = None  # transformers -> those ahead of its bins, and its splits on what they make
    keeps_values: bool = False  # whether numbers reach the model as they are
    wrap: Callable = lambda model: model


def by_role(numbers, categories, **settings):
    """A ColumnTransformer with one transformer for the categories, and one for the rest."""

    def make(table):
        coded, rest = (
            [table.columns[position].key for position in table.having(*roles)]
            for roles in (["category"], ["number", "flag"])
        )
        encoders = [(categories(), coded)] * bool(coded)
        if numbers is None:
            return [
                make_column_transformer(*encoders or [("passthrough", rest[:1])], remainder="passthrough")
            ]
        return [make_column_transformer(*encoders, (numbers(), rest[::-1]), **settings)]

    return make


def one_hot():
    return OneHotEncoder(handle_unknown="ignore")


def dense_one_hot():
    return OneHotEncoder(handle_unknown="ignore", drop="first", sparse_output=False)


def ordinal():
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2)


def imputed_one_hot():
    return make_pipeline(SimpleImputer(strategy="most_frequent"), dense_one_hot())


def imputed_scaler():
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler())


def search(model):
    rows = np.arange(100)
    return GridSearchCV(model, {}, cv=[(rows, rows)], error_score="raise")


def in_turn(*transformers):
    return lambda table: [transformer() for transformer in transformers]


def marked(marker, families, *later, **settings):
    return Step(
        f"imputer-of-{marker}",
        in_turn(lambda: SimpleImputer(missing_values=marker, **settings), *later),
        families,
        takes_missing=False,
        marker=marker,
    )


STEPS = [
    Step("bare", in_turn(), None, keeps_values=True),
    Step("search", in_turn(), None, keeps_values=True, wrap=search),
    Step("standard", in_turn(StandardScaler)),
    Step("min-max-clipped", in_turn(lambda: MinMaxScaler(clip=True)), affine=False),
    Step("max-abs", in_turn(MaxAbsScaler), CONVERTED | {"sparse"}),
    Step("robust-in-search", in_turn(RobustScaler, MinMaxScaler), wrap=search),
    Step("variance", in_turn(VarianceThreshold), NUMERIC | {"sparse"}, keeps_values=True),
    Step("k-best", in_turn(StandardScaler, lambda: SelectKBest(k=2)), takes_missing=False),
    Step("imputer", in_turn(lambda: SimpleImputer(add_indicator=True), StandardScaler), imputes=True),
    marked(-999, CONVERTED, StandardScaler),
    marked(0, CONVERTED - {"numerals"}, strategy="constant", fill_value=7),  # this one leaves text as text
    Step("one-hot", by_role(StandardScaler, dense_one_hot), encodes=True),
    Step("sparse-one-hot", by_role(MaxAbsScaler, one_hot, sparse_threshold=1), encodes=True),
    Step("ordinal-and-remainder", by_role(None, ordinal), NUMERIC, encodes=True, keeps_values=True),
    Step("imputed-one-hot", by_role(imputed_scaler, imputed_one_hot), encodes=True, imputes=True),
    *composites.steps(Step, in_turn, by_role),
]
