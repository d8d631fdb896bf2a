"""Files that state their columns' types keep them, and percentages are numbers."""

import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.datasets import dump_svmlight_file

from withstand.data.inputs import NUMBER, Signature
from withstand.data.tables import table as table_module
from withstand.data.tables.formats import open_table
from withstand.data.tables.labelled import Labelled
from withstand.data.tables.reading import Reading
from withstand.errors import InputError

ARFF = """% Bolts, measured by hand
@RELATION bolts
@attribute 'shank length' numeric
@attribute plant {1,2,NA}
@attribute fit {tight,loose}
@data
10.5,1,tight
% the gauge slipped
?,2,loose
12,?,tight
13.25,NA,loose
"""
LIBSVM = "+1 1:0.25 3:7 # first\n-1 2:-1e-3 3:0\n-1 1:4\n"


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return tmp_path / name


def plain(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("name", ["bolts.arff", "bolts.txt", "bolts.arff.gz"])
@pytest.mark.parametrize("reading", [Reading(), Reading(header=False, separator="space")])
def test_arff_has_the_kinds_that_it_declares(tmp_path, name, reading):
    data = Labelled.read(open_table(written(tmp_path, name, ARFF), reading), "fit")
    assert plain(data.X["shank length"]) == [10.5, None, 12, 13.25]
    assert plain(data.X["plant"]) == ["1", "2", None, "NA"]
    assert [data.is_numeric(name) for name in data.X] == [True, False]
    assert data.y.tolist() == ["tight", "loose"] * 2


@pytest.mark.parametrize("name", ["rows.libsvm", "rows", "rows.csv", "rows.gz"])
@pytest.mark.parametrize(
    ("reading", "target"), [(Reading(), "label"), (Reading(header=False, separator="space"), "column1")]
)
def test_libsvm_is_numbers_under_any_name(tmp_path, name, reading, target):
    data = Labelled.read(open_table(written(tmp_path, name, LIBSVM), reading), target)
    assert data.X.to_dict("list") == {
        "feature1": [0.25, 0, 4],
        "feature2": [0, -1e-3, 0],
        "feature3": [7, 0, 0],
    }
    assert data.y.tolist() == [1, -1, -1]


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_gives_back_what_was_dumped_in_any_blocks(tmp_path, monkeypatch, zero_based):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 700)
    random = np.random.default_rng(0)
    X = random.normal(size=(3_000, 6)).round(4) * (random.random((3_000, 6)) < 0.7)
    dump_svmlight_file(
        X, np.arange(3_000) % 3, str(tmp_path / "rows"), zero_based=zero_based, comment="made up"
    )
    assert np.array_equal(Labelled.read(open_table(tmp_path / "rows"), "label").X, X)


def test_an_absent_libsvm_cell_means_what_the_model_says(tmp_path):
    names = tuple(f"feature{index}" for index in range(5))
    table = open_table(written(tmp_path, "rows", LIBSVM))
    block = next(table.for_model(Signature((NUMBER,) * 5, names, absent_is_missing=True)).blocks())
    assert [plain(block.numbers(name)) for name in names[2:]] == [
        [None, -1e-3, None],
        [7, 0, None],
        [None] * 3,
    ]
    assert plain(block.numbers("feature0")) == [None] * 3
    assert next(table.blocks()).numbers("feature3").tolist() == [7, 0, 0]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        (ARFF.replace("{1,2,NA}", "string"), "ARFF"),
        (ARFF.replace("10.5,1,tight", "{0 10.5, 2 tight}"), "ARFF"),
        (ARFF.replace("tight", "serré"), "ARFF"),
        (ARFF.replace("@data", ""), "ARFF"),
        ("1,2 1:0.5\n3 2:1\n", "LIBSVM"),
        ("good 1:0.5\nbad 2:1\n", "LIBSVM"),
        ("1 2:0.5 1:3\n0 2:1\n", "LIBSVM"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_by_its_format(tmp_path, text, form):
    with pytest.raises(InputError, match=f"as {form}"):
        open_table(written(tmp_path, "rows.txt", text), Reading(header=False, separator="space"))


def test_times_of_day_are_no_libsvm(tmp_path):
    table = open_table(
        written(tmp_path, "log.csv", "1,2024-01-01 12:30\n2,2024-01-02 08:15\n"), Reading(False)
    )
    assert table.names == ["column1", "column2"]


def test_parquet_keeps_its_types_in_every_block(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 18)
    columns = {
        "postcode": pa.array(["01", "1", "NA", None]),
        "site": pa.array(["7", "8", "7", "9"]).dictionary_encode(),
        "narrow": pa.array([0.1, 0.2, None, 0.4], pa.float32()),
        "count": pa.array([1, 2, 3, 4], pa.int16()),
        "gappy": pa.array([1, 2, 3, None]),
        "price": pa.array([Decimal("0.30"), None, Decimal("19.99"), Decimal("5.00")]),
        "rushed": pa.array([True, False, None, True]),
        "label": pa.array(["01", "02", "01", "02"]),
    }
    parquet.write_table(pa.table(columns), tmp_path / "typed.parquet")
    data = Labelled.read(open_table(tmp_path / "typed.parquet"), "label")
    assert [each.kind for each in data.kinds.values()] == [*["category"] * 2, *["number"] * 4, "flag"]
    assert data.X.dtypes[["narrow", "count", "gappy"]].tolist() == [np.float32, np.int16, np.float64]
    assert plain(data.X["price"]) == [0.3, None, 19.99, 5]
    for name in data.X.columns.drop("price"):
        assert plain(data.X[name]) == columns[name].to_pylist()
    assert data.y.tolist() == columns["label"].to_pylist()
    assert next(data.table.blocks()).numbers("gappy").dtype == np.float64


def test_a_pandas_categorical_of_integers_stays_categories(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 4)
    frame = pd.DataFrame({"doors": pd.Categorical([2, 4, 5, None]), "label": [True, False] * 2})
    frame.to_parquet(tmp_path / "cars.parquet")
    data = Labelled.read(open_table(tmp_path / "cars.parquet"), "label")
    assert data.X["doors"].dtype == "category" and plain(data.X["doors"]) == [2, 4, 5, None]
    assert data.y.dtype == bool


def test_percentages_are_numbers_in_the_files_units(tmp_path):
    table = open_table(written(tmp_path, "a.csv", "rate,label\n5.0%,1%\n?,2%\n-12.25 %,1%\n"))
    data = Labelled.read(table, "label")
    assert plain(data.X["rate"]) == [5, None, -12.25]
    assert data.y.tolist() == ["1%", "2%", "1%"]
    assert table.notes == ["Column 'rate' holds percentages: 5.0% is read as 5.0."]


@pytest.mark.parametrize("cells", [4, 1_000])
@pytest.mark.parametrize(("usual", "odd"), [("5%", "0.07"), ("0.05", "7%")])
def test_percentages_beside_plain_numbers_are_ambiguous(tmp_path, monkeypatch, cells, usual, odd):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", cells)
    path = written(tmp_path, "a.csv", f"rate,label\n{usual},a\n{usual},b\n{odd},a\n")
    with pytest.raises(InputError, match=f"line 4, column 'rate': '{odd}' is ambiguous"):
        Labelled.read(open_table(path), "label")


def test_every_faulty_column_is_named_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 30)
    frame = pd.DataFrame(1.5, range(24), [f"c{index}" for index in range(11)], dtype=object)
    frame.insert(0, "label", ["a", "b"] * 12)
    for index in range(10):
        frame.iloc[2 * index + 2, index + 1] = "oops"
    frame.iloc[1, 0] = None
    with pytest.raises(InputError, match="has 11 faulty columns") as refusal:
        Labelled.read(open_table(written(tmp_path, "a.csv", frame.to_csv(index=False))), "label")
    message = str(refusal.value)
    assert "line 3, column 'label': the label is missing; line 4, column 'c0': 'oops'" in message
    assert [f"'{name}'" in message for name in frame] == [True] * 11 + [False]
