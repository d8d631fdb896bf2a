"""Telling when an audit is given rows that the model was trained on.

New rows can equal training rows by chance, above all where columns take few values. The held-out rows show how
often that happens, and only a share that is clearly higher counts.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from withstand.arrays import Keys
from withstand.statistics import binomial
from withstand.storage.contents import SeenRows

_MOST_HASHES = 50_000  # the least ones, which are a random sample that any later file can be held against
_ALPHA = 0.001


def remember(training: pd.DataFrame, held_out: pd.DataFrame, file_hash: str) -> SeenRows:
    hashes = np.unique(_hashes(training))
    ceiling = int(hashes[_MOST_HASHES - 1]) if len(hashes) > _MOST_HASHES else 2**64 - 1
    seen = SeenRows(hashes[:_MOST_HASHES], ceiling, 1.0, file_hash)
    overlap = Overlap(seen)
    overlap.add(held_out)
    seen.repeats = float(binomial.upper_limit(overlap.found, overlap.checked, _ALPHA))
    return seen


@dataclass
class Overlap:
    """Counts the training rows in a file, a block at a time."""

    seen: SeenRows
    checked: int = 0
    found: int = 0

    def add(self, rows: pd.DataFrame) -> None:
        hashes = _hashes(rows)
        self.checked += int((hashes <= np.uint64(self.seen.ceiling)).sum())
        self.found += int(np.isin(hashes, self.seen.hashes).sum())

    def warnings(self, file_hash: str) -> list[str]:
        if file_hash == self.seen.file_hash:
            cause = "This is the file that the model was trained on"
        elif binomial.lower_limit(self.found, self.checked, _ALPHA) > self.seen.repeats:
            cause = f"The model was trained on about {self.found / self.checked:.0%} of these rows"
        else:
            return []
        return [
            f"{cause}, so the figures are likely too good, and the limits do not hold. "
            "Audit the held_out.csv that train wrote, or new rows."
        ]


def _hashes(rows: pd.DataFrame) -> Keys:
    texts = {name: float if dtype.kind in "fiu" else object for name, dtype in rows.dtypes.items()}
    return np.asarray(pd.util.hash_pandas_object(rows.astype(texts), index=False))
