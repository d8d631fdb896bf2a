"""An equal vote of fitted models, which is proved right wherever more than half of them are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.engine.evidence import Batch, Findings, Verdict
from withstand.engine.problem import solver_for
from withstand.engine.solver import SelfSolving, Solver
from withstand.models.black_box import BlackBox, SelfDescribed
from withstand.models.importing import as_model
from withstand.perturbations.base import Measure


@dataclass(eq=False)
class Majority(SelfDescribed):
    """The plurality of `members`, each of which has `classes_`. A tie goes to the first class."""

    members: Sequence[Any]

    def _as_model(self, measure: Measure, rows: Floats) -> BlackBox:
        views = [as_model(member, measure, rows) for member in self.members]
        classes = np.unique(np.concatenate([member.classes_ for member in self.members]))
        tables = {column: table for view in views for column, table in getattr(view, "tables", {}).items()}
        name = f"a vote of {len(views)} {views[0].name}s"
        return _MajorityView(self, measure.schema, name, classes, members=views, tables=tables)


@dataclass(eq=False, kw_only=True)
class _MajorityView(BlackBox, SelfSolving):
    members: list[BlackBox]
    tables: dict[int, Any]  # the members', which tell the engine when to import them again

    def predict(self, rows: Floats) -> Labels:
        assert self.classes is not None
        counts, everyone = np.zeros((len(rows), len(self.classes)), dtype=np.int32), np.arange(len(rows))
        for member in self.members:
            counts[everyone, np.searchsorted(self.classes, member.predict(rows))] += 1
        return self.classes[counts.argmax(axis=1)]

    def solver(self, measure: Measure) -> Solver:
        return _MajoritySolver(self, measure)


class _MajoritySolver(Solver):
    def __init__(self, model: _MajorityView, measure: Measure) -> None:
        super().__init__(model, measure)
        self.members = [solver_for(member, measure) for member in model.members]
        self.proves = all(member.proves for member in self.members)
        self.chunk_rows = 4096

    def worst_case(self, batch: Batch, budget: float) -> Findings:
        findings = Findings.none(batch.rows)
        proofs = [member.worst_case(batch, budget).verdicts == Verdict.PROVED for member in self.members]
        findings.verdicts[2 * np.sum(proofs, axis=0) > len(proofs)] = Verdict.PROVED
        return findings

    def safe_scales(self, batch: Batch, budget: float) -> Floats:
        scales = np.sort([member.safe_scales(batch, budget) for member in self.members], axis=0)
        return np.asarray(scales[(len(scales) - 1) // 2])
