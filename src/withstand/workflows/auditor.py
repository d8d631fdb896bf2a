"""Auditing saved models on a table, and the settings and the report that every audit shares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Ints
from withstand.audits.outcomes import Settings
from withstand.audits.overlap import Overlap
from withstand.audits.requirements import Requirement
from withstand.data.hashes import file_hash
from withstand.data.tables.table import Table
from withstand.errors import InputError
from withstand.events import event_for
from withstand.files import staged
from withstand.models.black_box import classes_of
from withstand.perturbations.base import Perturbation
from withstand.report.document import ANALYSES, Report
from withstand.storage.contents import Contents
from withstand.workflows.audit import Audit, audit_chunks
from withstand.workflows.cluster import workers
from withstand.workflows.model_table import ModelTable
from withstand.workflows.radius import Request
from withstand.workflows.settings import Auditing, Meter, Question, Stages


@dataclass
class Finished:
    """What an audit has to say, once its files are written."""

    text: str  # the table of figures, or report.json
    passed: bool
    notes: list[str]
    warnings: list[str]  # those that a table of figures would have shown, if the text is not one


class Auditor:
    """Checks the options when it is made, so that a slip in one costs no work. The reports go to `out`."""

    def __init__(
        self,
        options: Auditing,
        out: Path | None,
        command: str,
        stages: Stages,
        remembered_rho: float | None = None,
        question: Question | None = None,
        *,
        largest_scale: bool = False,
    ) -> None:
        self.options, self.out, self.command, self.stages = options, out, command, stages
        self.rho = next(rho for rho in (options.rho, remembered_rho, 0.01) if rho is not None)
        self.settings = Settings.of(
            self.rho, options.confidence, options.draws, options.alpha, options.budget
        )
        self.question = question = question or Question()
        event = event_for(not question.unlabelled, question.threshold, question.within)
        self.requirements = [Requirement.parse(text) for text in options.require or ()]
        self.largest_scale = largest_scale
        if largest_scale and not self.requirements:
            raise InputError("--largest-scale needs a --require, whose largest scale it finds")
        for each in self.requirements:
            each.check(event, options.by is not None)
        self.keywords: dict[str, Any] = {
            "rho": self.rho,
            "confidence": options.confidence,
            "random_state": options.seed,
            "n_jobs": options.jobs,
            "draws": options.draws,
            "alpha": options.alpha,
            "budget": options.budget,
            "threshold": question.threshold,
            "within": question.within,
        }
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def check_classes(self, classes: Any) -> None:
        """Refuse the recall of a class that the model does not know, if it tells, before any row is examined."""
        for requirement in self.requirements if classes is not None else ():
            requirement.check_class(pd.Series(classes).unique().tolist())

    def finish(
        self,
        result: Audit,
        hashes: dict[str, str],
        beside: Callable[[Path], None] | None = None,
        **contents: Any,
    ) -> Finished:
        """Write the reports, and whatever `beside` adds to their folder: all of them, or none."""
        warnings = list(dict.fromkeys(self.warnings))
        with self.stages("Making the report", len(ANALYSES) + 1) as meter:
            report = Report(
                result,
                requirements=self.requirements,
                warnings=warnings,
                command=self.command,
                hashes={f"{name} (SHA-256)": digest for name, digest in hashes.items()},
                brief=self.options.brief,
                largest_scale=self.largest_scale,
                progress=lambda analysis: meter.reach(ANALYSES.index(analysis)),
                **contents,
            )
            text = report.json() if self.options.as_json else report.text()
            if self.out is not None:
                report.json()  # the last work that can fail, ahead of making the folder
                meter.reach(len(ANALYSES))
                with staged(self.out) as scratch:
                    report.write(scratch)
                    if beside is not None:
                        beside(scratch)
                    written = ", ".join(sorted(file.name for file in scratch.iterdir()))
                self.notes.append(f"Wrote {written} to {self.out}.")
        unshown = list(dict.fromkeys([*warnings, *result.warnings])) if self.options.as_json else []
        return Finished(text, report.passed, list(dict.fromkeys(self.notes)), unshown)


def audit_models(
    models: list[tuple[Path, Contents]],
    table: Table,
    target: str | None,
    request: Request | None,
    auditor: Auditor,
    scheduler: str | None = None,
) -> Finished:
    """Audit one model, or compare two under one perturbation. Each comes with the file that it is from."""
    paths = [path for path, _ in models]
    if not auditor.question.unlabelled:
        target = target or next((contents.target for _, contents in models if contents.target), None)
    tables = [
        ModelTable.for_audit(
            contents, table, target, auditor.options.by, auditor.question.unlabelled, request
        )
        for _, contents in models
    ]
    auditor.check_classes(classes_of(models[0][1].model))
    perturbations = _perturbations(tables, request)
    are_distinct = len({path.name for path in paths}) == len(paths)
    names = [path.name if are_distinct else str(path) for path in paths]
    hashes = dict(zip(("data", "model", "second model"), map(file_hash, [table.path, *paths]), strict=False))
    audits, seen = [], []
    with workers(scheduler, auditor.options.jobs) as auditor.keywords["n_jobs"]:
        for name, inputs, perturbation in zip(names, tables, perturbations, strict=True):
            overlap = Overlap(inputs.contents.seen, inputs.signature)
            lines: list[Ints] = []
            with auditor.stages(f"Auditing {name}", None) as meter:
                model, chunks = inputs.contents.model, _chunks(inputs, auditor, overlap, meter, lines)
                audits.append(
                    audit_chunks(model, chunks, perturbation, progress=meter.advance, **auditor.keywords)
                )
            prefix = f"{name}: " if len(models) > 1 else ""
            seen.append(overlap.warnings(hashes["data"]))
            auditor.warnings += [prefix + text for text in seen[-1] + inputs.warnings]
        auditor.notes += table.notes
        baselines = dict(zip(names[1:], audits[1:], strict=True))
        return auditor.finish(
            audits[0],
            hashes,
            name=names[0],
            baselines=baselines,
            trained_on_rows=bool(seen[0]),
            data=table.path.name,
            target=tables[0].target,
            lines=pd.Series(np.concatenate(lines), name=table.unit),
        )


def _chunks(
    inputs: ModelTable, auditor: Auditor, overlap: Overlap, meter: Meter, lines: list[Ints]
) -> Iterator[tuple[Any, ...]]:
    """`lines` gains the place of each row in the file."""
    by = None if auditor.options.by is None else inputs.table.find(auditor.options.by)
    for block, frame in inputs.blocks(meter):
        overlap.add(frame)
        lines.append(np.asarray(block.lines))
        groups = [] if by is None else [pd.Series(block.values(by), name=by)]
        yield frame, inputs.targets(block, frame, auditor.question), *groups


def _perturbations(tables: list[ModelTable], request: Request | None) -> list[Perturbation]:
    """The same perturbation, for each model. One that comes from a model's file needs the same columns in both."""
    if len(tables) == 1 or (request is not None and request.unit != "%range"):
        return [each.perturbation(request) for each in tables]
    if tables[0].sources != tables[1].sources:
        raise InputError(
            "the models take different columns, or take them in another order: give --spec, or a --radius that "
            "is not a share of the range"
        )
    # The model that remembers a perturbation gives it. Failing that, one with spaces in its columns' names does,
    # since LightGBM stores names without their spaces and takes them either way.
    leader, follower = sorted(
        tables,
        key=lambda each: (each.contents.perturbation is None, " " not in "".join(map(str, each.names))),
    )
    follower.names = leader.names
    return [leader.perturbation(request)] * 2
