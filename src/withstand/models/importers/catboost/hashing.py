"""How CatBoost hashes categories and their combinations. A model keeps only those hashes, and no category itself."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Floats, Ints
from withstand.data.column_types import Numbers
from withstand.data.containers import unpack
from withstand.models.geometry import Opaque
from withstand.models.importers.catboost.reading import Stored, read

_MULTIPLIER = np.uint64(0x4906BA494954CB65)


@dataclass(eq=False)
class Hashing:
    """A model's view of its categories."""

    model: Any
    _known: dict[str, int] = field(default_factory=dict)

    def transform(self, X: Any) -> Floats:
        """The model's input as numbers, with each category's hash in its place."""
        data, categories = unpack(X)[1], self.model.get_cat_feature_indices()
        frame = pd.DataFrame(data.toarray() if sparse.issparse(data) else data)
        return np.column_stack(
            [
                self.hashes(column.tolist()) if at in categories else Numbers().encode(column)
                for at, (_, column) in enumerate(frame.items())
            ]
        )

    def hashes(self, values: Iterable[Any]) -> Ints:
        """Each value's hash, with a sign, as the model stores it."""
        words = [_spelling(value) for value in values]
        new = set(words)
        while new := new - self._known.keys():  # of two words with one hash, only one is told at a time
            found = _told_hashes(new)
            if new.isdisjoint(found):
                raise Opaque(f"CatBoost does not tell the hash of the category {min(new)!r}")
            self._known |= found
        return np.array([self._known[word] for word in words], dtype=np.int64)

    def has_seen(self, at: int, values: Sequence[Any]) -> list[bool | None]:
        """Whether the training rows had each value in an input, or None where the model does not tell.

        A counter on that category and no other has them all. A one-hot split has only the one that it asks for.
        """
        try:
            hashes = self.hashes(values)
        except (ValueError, TypeError, OSError, Opaque):  # CatBoost itself will say what is wrong with them
            return [None] * len(values)
        for counter in self._stored.counters:
            categories, above, equal = counter.combination
            if categories == (at,):
                keys = combined([hashes, *[np.arange(2)] * (len(above) + len(equal))])
                found = np.isin(keys, counter.counts.hashes).reshape(
                    len(hashes), 2 ** (len(above) + len(equal))
                )
                return [bool(each.any()) for each in found]
        asked = {each for which, values in self._stored.one_hots if which == at for each in values.tolist()}
        return [each in asked or None for each in hashes.tolist()]

    @cached_property
    def _stored(self) -> Stored:
        return read(self.model._serialize_model())


def combined(choices: Sequence[Ints]) -> Any:
    """The uint64 hash of every combination of one value from each of `choices`. The last one varies fastest."""

    def joined(hashes: Any, values: Ints) -> Any:
        return (_MULTIPLIER * (hashes[:, None] + _MULTIPLIER * values.astype(np.uint64))).ravel()

    return reduce(joined, choices, np.zeros(1, np.uint64))


def _spelling(value: Any) -> str:
    """CatBoost hashes a whole number or a truth value by its digits, so 7 and "7" are one category."""
    if isinstance(value, str | bytes):
        return value.decode() if isinstance(value, bytes) else str.__str__(value)
    if pd.isna(value) or isinstance(value, float | np.floating) or value != int(value):
        raise ValueError(f"CatBoost takes text and whole numbers as categories, and not {value!r}")
    return str(int(value))


def _told_hashes(words: set[str]) -> dict[str, int]:
    """CatBoost tells its hashes only as it saves a model for some rows, so an empty model is saved for these."""
    catboost = sys.modules["catboost"]
    pool = catboost.Pool([[word] for word in words], cat_features=[0], thread_count=1)
    with TemporaryDirectory() as folder:
        path = Path(folder, "empty.json")
        path.write_text('{"oblivious_trees": [{"leaf_values": [0], "splits": []}]}')
        catboost.CatBoost().load_model(str(path), "json").save_model(str(path), "json", pool=pool)
        listed = json.loads(path.read_bytes())["features_info"]["cat_features_hash"]
    return {each["value"]: (each["hash"] + 2**31) % 2**32 - 2**31 for each in listed}
