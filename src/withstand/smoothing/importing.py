"""The engine's view of a smoothed model's base model."""

import pickle
from dataclasses import replace
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.data.schema import Schema
from withstand.models.black_box import BlackBox
from withstand.models.cores.trees import Forest
from withstand.models.importing import as_model
from withstand.perturbations.base import Measure
from withstand.smoothing.nesting import within_bounds


class Importer:
    """Imports a base model, and keeps a single tree's import: that takes longer than a thousand certificates.

    The tree is used again only while its pickle is the same, so fitting it anew cannot leave a stale one.
    """

    def __init__(self) -> None:
        self._kept: tuple[bytes, Forest] | None = None

    def view(self, source: Any, noise: Measure, rows: Floats) -> BlackBox:
        kept = self._kept
        if (
            kept is not None
            and kept[1].source is source
            and kept[0] == _fingerprint(source, noise.schema, rows)
        ):
            return kept[1]
        model = as_model(source, noise, within_bounds(noise, rows), for_proofs=noise.bounded)
        self._kept = None
        is_one_tree = isinstance(model, Forest) and model.leaf_classes is not None and not model.tables
        if is_one_tree and (fingerprint := _fingerprint(source, noise.schema, rows)):
            assert isinstance(model, Forest)
            self._kept = fingerprint, model
        return model

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Importer, ()


def _fingerprint(source: Any, schema: Schema, rows: Floats) -> bytes:
    """All that an import without tables depends on, or nothing if the model cannot be pickled."""
    bare = replace(
        schema, types=tuple(replace(each) for each in schema.types)
    )  # without what they have cached
    try:
        return pickle.dumps((source, bare, np.isnan(rows).any(axis=0)))
    except (pickle.PicklingError, AttributeError, TypeError):
        return b""
