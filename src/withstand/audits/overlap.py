"""Telling when an audit is given rows that the model was trained on.

New rows can equal training rows by chance, above all where columns take few values. The held-out rows show how
often that happens, and only a share that is clearly higher counts.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.data.containers import unpack
from withstand.data.hashes import SeenRows, row_hashes
from withstand.data.inputs import Signature
from withstand.models.importers import signature_of
from withstand.statistics import binomial

_MOST_HASHES = 50_000  # the least ones, which are a random sample that any later file can be held against
_ALPHA = 0.001


def remember(
    signature: Signature, training: pd.DataFrame, held_out: pd.DataFrame, file_hash: str
) -> SeenRows:
    """What a model file keeps of the training rows."""
    hashes = np.unique(row_hashes(training, signature.inputs or ()))
    ceiling = int(hashes[_MOST_HASHES - 1]) if len(hashes) > _MOST_HASHES else 2**64 - 1
    seen = SeenRows(hashes[:_MOST_HASHES], ceiling, 1.0, file_hash)
    overlap = Overlap(seen, signature).add(held_out)
    seen.repeats = float(binomial.upper_limit(overlap.found, overlap.checked, _ALPHA))
    return seen


@dataclass
class Overlap:
    """Counts the training rows in a table, a chunk at a time: `Overlap.of(model).add(X).warnings()`.

    Without a record of the training rows, it does nothing.
    """

    seen: SeenRows | None
    signature: Signature
    checked: int = 0
    found: int = 0

    @classmethod
    def of(cls, model: Any) -> Self:
        """For a model that `load` may have given such a record."""
        seen = getattr(model, "_seen_rows", None)
        return cls(seen, Signature() if seen is None else signature_of(model))

    def add(self, X: Any) -> Self:
        """Take in rows, in any form that an audit has accepted."""
        if self.seen is not None:
            rows = pd.DataFrame(unpack(X)[1])
            taken = self.signature.positions(tuple(rows.columns), rows.shape[1:])
            hashes = row_hashes(rows.iloc[:, taken], self.signature.inputs or ())
            self.checked += int((hashes <= np.uint64(self.seen.ceiling)).sum())
            self.found += int(np.isin(hashes, self.seen.hashes).sum())
        return self

    def warnings(self, file_hash: str | None = None) -> list[str]:
        """`file_hash` is that of the file which the rows came from, if they did."""
        if self.seen is None:
            return []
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
