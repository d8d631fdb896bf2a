"""Hashes of rows and of files. Model files hold them, so a row's hash must never change."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from withstand.arrays import Keys
from withstand.data.inputs import Input, Kind
from withstand.data.vocabulary import Vocabulary


@dataclass(eq=False)
class SeenRows:
    """Hashes of the training rows, by which an audit can tell that it was given them again."""

    hashes: Keys  # sorted; of every row whose hash is at most `ceiling`
    ceiling: int
    repeats: float  # an upper limit on the share of new rows that equal a training row by chance
    file_hash: str  # of the file that they came from


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def row_hashes(rows: pd.DataFrame, inputs: Sequence[Input]) -> Keys:
    """A hash of each row as the model reads it, whatever types hold its values."""
    columns = {at: _as_read(rows.iloc[:, at], each) for at, each in enumerate(inputs)}
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(columns), index=False))


def _as_read(column: pd.Series, taken_as: Input) -> pd.Series:
    """Numbers as doubles, and categories in the model's own spelling."""
    if taken_as.kind == Kind.NUMBER:
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        return pd.Series(np.where(np.isnan(numbers), np.nan, numbers))  # NaN has many bit patterns
    vocabulary, (codes, distinct) = Vocabulary(taken_as.known), column.factorize()
    spellings = [each if (known := vocabulary.get(each)) is None else known for each in distinct.tolist()]
    return pd.Series(np.fromiter([*spellings, np.nan], dtype=object)[codes], dtype=object)
