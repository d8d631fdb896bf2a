"""An equal vote of fitted models, which is proved right wherever more than half of them are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.engine.driver import Driver
from withstand.engine.evidence import Batch
from withstand.engine.methods import Case, Claims, Goal, Method, Prover
from withstand.models.black_box import BlackBox, View
from withstand.models.importing import as_model, own_view
from withstand.perturbations.base import Measure


@dataclass(eq=False)
class Majority:
    """The plurality of `members`, each of which has `classes_`. A tie goes to the first class."""

    members: Sequence[Any]

    def _describe(self) -> View:
        return own_view(self, self._as_model)

    def _as_model(self, measure: Measure, rows: Floats) -> BlackBox:
        views = [as_model(member, measure, rows) for member in self.members]
        classes = np.unique(np.concatenate([member.classes_ for member in self.members]))
        tables = {column: table for view in views for column, table in view.tables.items()}
        name = f"a vote of {len(views)} {views[0].name}s"
        return _MajorityView(self, measure.schema, name, classes, members=views, tables=tables)


@dataclass(eq=False, kw_only=True)
class _MajorityView(BlackBox):
    members: list[BlackBox]

    def predict(self, rows: Floats) -> Labels:
        assert self.classes is not None
        counts, everyone = np.zeros((len(rows), len(self.classes)), dtype=np.int32), np.arange(len(rows))
        for member in self.members:
            counts[everyone, np.searchsorted(self.classes, member.predict(rows))] += 1
        return self.classes[counts.argmax(axis=1)]

    def own_methods(self) -> list[Method]:
        return [_MostMembers(self.members)]


@dataclass(eq=False)
class _MostMembers(Prover):
    members: list[BlackBox]

    def lacks(self, case: Case) -> str | None:
        return None if all(member.proves for member in self._drivers(case)) else "a member cannot be proved"

    def chunk_rows(self, case: Case) -> int:
        return 4096

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        proofs = [member.proved(batch, goal.budget or 0.0) for member in self._drivers(case)]
        return Claims(2 * np.sum(proofs, axis=0) > len(proofs))

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        scales = np.sort([member.safe_scales(batch, budget) for member in self._drivers(case)], axis=0)
        return np.asarray(scales[(len(scales) - 1) // 2])

    def _drivers(self, case: Case) -> list[Driver]:
        return [Driver.of(member, case.measure) for member in self.members]
