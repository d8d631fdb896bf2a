"""A model that `train` wrote knows its training rows in Python too, however the user holds them."""

from pathlib import Path

import pandas as pd
import polars
import pytest

import withstand as ws
from tests.cli.conftest import parts
from withstand.audits.overlap import Overlap

STORED = Path(__file__).parents[1] / "storage/format1"


@pytest.mark.parametrize(
    "read",
    [
        pd.read_csv,
        polars.read_csv,
        lambda path: pd.read_csv(path, dtype_backend="numpy_nullable"),
        lambda path: pd.read_csv(path, dtype_backend="pyarrow"),
        lambda path: pd.read_csv(path, dtype={"site": "category"}).iloc[:, ::-1],
        lambda path: pd.read_csv(path).drop(columns=["serial", "grade"]).to_numpy(),
    ],
)
def test_every_training_row_is_found_and_no_other(trained, read):
    model = ws.load(trained / "run/model.withstand")
    overlap = Overlap.of(model).add(read(trained / "parts.csv"))
    assert (overlap.found, overlap.checked) == (300, 400)
    assert "trained on about 75%" in overlap.warnings()[0]
    assert Overlap.of(model).add(parts(100, seed=5)).warnings() == []


def test_the_hashes_of_a_stored_file_still_match():
    overlap = Overlap.of(ws.load(STORED / "trained.withstand")).add(pd.read_csv(STORED / "training_rows.csv"))
    assert "was trained on about" in overlap.warnings()[0]


def test_saving_again_drops_the_record(trained, tmp_path):
    ws.save(ws.load(trained / "run/model.withstand"), tmp_path / "again")
    assert Overlap.of(ws.load(tmp_path / "again")).add(parts(400)).warnings() == []
