import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import withstand as ws
from withstand.data.schema import Schema

DAYS = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": ["b", None, "a"], "n": [1, 2, 2**60], "t": pd.to_datetime([*DAYS, None])}),
        pd.DataFrame(
            {"c": pd.Categorical([3, 1], [3, 2, 1], ordered=True), "b": pd.array([True, None], "boolean")}
        ),
        pl.DataFrame({"c": ["b", None], "x": [0.5, None], "d": DAYS, "b": [True, None], "n": [1, 2]}),
    ],
)
def test_a_frame_comes_back_as_it_was(X):
    schema = Schema.of(X)
    assert schema.decode(schema.encode(X)).equals(X)


def test_none_and_nan_stay_apart():
    X = np.array([["a"], [None], [np.nan]], dtype=object)
    schema = Schema.of(X)
    assert repr(schema.decode(schema.encode(X))) == repr(X)


@pytest.mark.parametrize(
    ("values", "swaps"),
    [
        ([True, False], {"true": ["false"]}),
        ([True, False], {1: [0]}),
        (pd.array([True, False], "boolean"), {"True": [False]}),
        (pd.Categorical([1, 2]), {"1": ["2"]}),
        (pd.Categorical([1.0, 2.0]), {1: [2]}),
        (["1", "01"], {1: ["01"]}),
        (np.float32([0.1, 0.2]), {"0.1": [0.2]}),
        (pd.to_datetime(DAYS), {"2020-01-01": ["2020-01-02"]}),
        (DAYS, {"2020-01-01": ["2020-01-02"]}),
    ],
)
def test_swaps_match_however_a_category_is_written(values, swaps):
    frame = pd.DataFrame({"c": values})
    swapped = ws.Columns({"c": {"swaps": swaps, "probability": 1}}).sample(frame[:1])
    assert swapped["c"][0] == frame["c"][1]


def test_a_swap_of_another_type_is_refused():
    with pytest.raises(ws.InputError, match="no category 'yes'"):
        ws.Columns({"c": {"swaps": {"yes": ["yes"]}, "probability": 1}}).sample(pd.DataFrame({"c": [True]}))
