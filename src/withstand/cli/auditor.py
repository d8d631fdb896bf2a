"""What `train`, `audit` and `compare` share: an audit's settings, auditing a file, and handing over the report."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import typer

from withstand.audits.outcomes import Settings
from withstand.audits.requirements import Requirement
from withstand.audits.result import Audit
from withstand.audits.stream import audit_chunks
from withstand.cli import console
from withstand.cli.inputs import Inputs
from withstand.cli.options import Auditing
from withstand.cli.seen import Overlap
from withstand.files import staged
from withstand.perturbations.base import Perturbation
from withstand.report.document import Report

_ANALYSES = 3  # the curve, the sweep and the columns to blame


class Auditor:
    """Checks the options when it is made, so that a slip in one costs no work."""

    def __init__(
        self, options: Auditing, command: str, stdout: TextIO, remembered_rho: float | None = None
    ) -> None:
        self.options, self.command, self._stdout = options, command, stdout
        self.rho = next(rho for rho in (options.rho, remembered_rho, 0.01) if rho is not None)
        Settings.of(self.rho, options.confidence, options.draws, options.alpha, options.budget)
        self.requirements = [Requirement.parse(text) for text in options.require or ()]
        self.keywords: dict[str, Any] = {
            "rho": self.rho,
            "confidence": options.confidence,
            "random_state": options.seed,
            "n_jobs": options.jobs,
            "draws": options.draws,
            "alpha": options.alpha,
            "budget": options.budget,
        }
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def audit_file(
        self,
        inputs: Inputs,
        perturbation: Perturbation,
        name: str,
        file_hash: str,
        one_of_several: bool = False,
    ) -> Audit:
        """Audit a model on its table, a block at a time, and gather the warnings that this gives rise to."""
        table, seen = inputs.table, inputs.contents.seen
        by = None if self.options.by is None else table.find(self.options.by)
        overlap = None if seen is None else Overlap(seen)

        def chunks(meter: console.Meter) -> Iterator[tuple[Any, ...]]:
            for block, frame in inputs.blocks(meter):
                if overlap is not None:
                    overlap.add(frame)
                groups = [] if by is None else [pd.Series(block.values(by), name=by)]
                yield frame, inputs.labels(block, frame), *groups

        with console.progress(f"Auditing {name}") as meter:
            model = inputs.contents.model
            result = audit_chunks(model, chunks(meter), perturbation, progress=meter.advance, **self.keywords)
        found = [*(overlap.warnings(file_hash) if overlap else ()), *inputs.warnings()]
        self.warnings += [f"{name}: {warning}" for warning in found] if one_of_several else found
        return result

    def deliver(
        self,
        result: Audit,
        out: Path | None,
        hashes: dict[str, str],
        beside: Callable[[Path], None] | None = None,
        **contents: Any,
    ) -> None:
        """Write the reports, and whatever `beside` adds, all or none. Then print, and exit with 1 on a failure."""
        with console.progress("Making the report", _ANALYSES + 1) as meter:
            report = Report(
                result,
                requirements=self.requirements,
                warnings=list(dict.fromkeys(self.warnings)),
                command=self.command,
                hashes={f"{name} (SHA-256)": digest for name, digest in hashes.items()},
                brief=self.options.brief,
                progress=lambda analysis: meter.advance(1),
                **contents,
            )
            shown = report.json() if self.options.as_json else report.text()
            if out is not None:
                report.json()  # the last work that can fail, ahead of making the folder
                with staged(out) as scratch:
                    report.write(scratch)
                    if beside is not None:
                        beside(scratch)
                    written = ", ".join(sorted(file.name for file in scratch.iterdir()))
                self.notes.append(f"Wrote {written} to {out}.")
        print(shown.rstrip("\n"), file=self._stdout, flush=True)
        console.tell(self.notes, self.warnings if self.options.as_json else ())  # the table shows them itself
        if not report.passed:
            raise typer.Exit(1)
