"""A report on an audit: its findings against requirements and baselines, in each form that people use."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from withstand.audits.accuracies import groups_of
from withstand.audits.compare import Comparison, compare
from withstand.audits.fragile import MOST_FRAGILE, fragile_rows
from withstand.audits.requirements import Requirement
from withstand.audits.result import AuditResult
from withstand.audits.warning_signs import trained_on
from withstand.errors import InputError
from withstand.files import staged
from withstand.progress import Watch
from withstand.report import contents
from withstand.report.contents import plain, records
from withstand.report.describe import describe
from withstand.report.diagnosis import diagnosis
from withstand.report.page import page
from withstand.report.rows import line_series, write_rows
from withstand.report.text import text

FORMAT = 1
ANALYSES = ("curve", "sweep", "features")  # in the order in which they run
_QUIET_SECONDS = 8


class Report:
    """An audit with all that a validator needs beside it. `Audit.save` makes one and writes it.

    Parameters
    ----------
    audit : Audit
        What the report is about.
    name : str, optional
        What to call the model; by default, the name of its class or function.
    baselines : {name: Audit}, optional
        Other audits of the same rows, at the same ρ and confidence, to compare with.
    requirements : str or list of str, optional
        Such as ``"probabilistic>=0.8"``, ``"recall[bad].probabilistic>=0.6"``, ``"balanced.worst_case>=0.7"`` or
        ``"every_group.clean>=0.8"``. Each passes if its figure's lower limit meets it.
    groups : array, optional
        Each row's group, in order.
    warnings : str or list of str, optional
        Sentences to show ahead of the audit's own warnings.
    command : str, optional
        The command that made the audit, which is shown as given.
    hashes : {name: digest}, optional
        Shown as given. By default the rows and the model are hashed in memory.
    brief : bool, default False
        Leave out the analyses that call the model again at length: the curve, the sweep and the columns to blame.
    progress : callable, optional
        Is called with the name of each of those as it starts, and again every few seconds while it lasts.
    largest_scale : bool, default False
        Add, for each requirement, the largest multiple of the errors at which it is shown.
    trained_on_rows : bool, default False
        Says that the rows trained the model, where the audit cannot tell. Then no requirement passes.
    data, target : str, optional
        The names of the table and of its column of labels.
    lines : array of int, optional
        Each row's line in that file.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> from withstand.report.document import Report
    >>> report = Report(ws.audit(model, X, y, ws.Box(1.0)), requirements=["clean>=0.9"])
    >>> report.passed  # all four rows are right, but they are too few to show it
    False
    """

    def __init__(
        self,
        audit: AuditResult,
        name: str | None = None,
        baselines: Mapping[str, AuditResult] | None = None,
        requirements: Iterable[Requirement | str] | str | None = (),
        groups: Any = None,
        warnings: Iterable[str] | None = (),
        command: str | None = None,
        hashes: Mapping[str, str] | None = None,
        *,
        brief: bool = False,
        progress: Callable[[str], Any] | None = None,
        largest_scale: bool = False,
        trained_on_rows: bool = False,
        data: str | None = None,
        target: str | None = None,
        lines: Any = None,
    ) -> None:
        self.audit, self.name = audit, audit.model.name if name is None else str(name)
        self._baselines = {
            str(key): (other, _compared(audit, other)) for key, other in (baselines or {}).items()
        }
        wanted = [requirements] if isinstance(requirements, str | Requirement) else requirements or ()
        self.requirements = [Requirement.parse(each) for each in wanted]
        if largest_scale and not self.requirements:
            raise InputError("the largest scale is that at which a requirement is shown, so it needs one")
        self._groups, self._largest_scale = groups_of(audit._record, groups), largest_scale
        self._trained_on_rows = bool(trained_on_rows) or trained_on(audit._record)
        self._outcomes = [
            contents.outcome(each, audit, self._groups, self._trained_on_rows) for each in self.requirements
        ]
        self._warnings = [*([warnings] if isinstance(warnings, str) else warnings or ()), *audit.warnings]
        self._command, self._hashes, self._brief, self._progress = command, hashes, brief, progress
        self._lines = None if lines is None else line_series(lines, len(audit))
        self._data = {"name": data, "target": target, "unit": getattr(self._lines, "name", None)}

    @property
    def passed(self) -> bool:
        """Whether every requirement is met, which it is if there is none. Training rows meet none."""
        return all(outcome["passed"] for outcome in self._outcomes)

    def text(self) -> str:
        """The main findings, within 100 columns. It calls the model only for `largest_scale`.

        Returns
        -------
        str
        """
        return text(self._findings)

    def json(self) -> str:
        """All that the page shows, unrounded.

        Returns
        -------
        str
            The text of report.json.
        """
        return json.dumps(self._document, indent=1, allow_nan=False) + "\n"

    def write(self, folder: str | PathLike[str]) -> Path:
        """Write report.html, report.json and rows.csv, all or none.

        Parameters
        ----------
        folder : str or path
            Where to write them. It is made if need be.

        Returns
        -------
        pathlib.Path
            The page's path.
        """
        texts = {"report.json": self.json(), "report.html": page(self._document, self.audit)}
        with staged(folder) as scratch:
            for name, content in texts.items():
                (scratch / name).write_text(content, encoding="utf-8", errors="backslashreplace")
            write_rows(scratch / "rows.csv", self.audit._record, self._groups, self._lines)
        return Path(folder) / "report.html"

    @cached_property
    def _findings(self) -> dict[str, Any]:
        """The part of the document that the text shows too."""
        audit, record = self.audit, self.audit._record
        groups = None
        if self._groups is not None:
            groups = {
                "name": str(self._groups.name),
                "figures": records(audit.by_group(self._groups), "name"),
            }
        return plain(
            {
                "format": FORMAT,
                "name": self.name,
                "passed": self.passed,
                "requirements": self._outcomes,
                "largest_scales": self._largest_scales(),
                "warnings": self._warnings,
                "trained_on_rows": self._trained_on_rows,
                "event": contents.event(audit),
                "flips": audit._flips,
                "rows": len(audit),
                "rho": audit.rho,
                "confidence": audit.confidence,
                "alpha": audit.alpha,
                **contents.headline(audit),
                **contents.classes(audit),
                "ceiling": contents.ceiling(audit),
                "perturbation": describe(audit.perturbation, record.problem.measure),
                "baselines": [self._baseline(name) for name in self._baselines],
                "groups": groups,
            }
        )

    @cached_property
    def _document(self) -> dict[str, Any]:
        audit, record = self.audit, self.audit._record
        analyses: dict[str, Callable[[], Any]] = {
            "curve": lambda: records(audit.curve(), "rho"),
            "sweep": lambda: records(audit.sweep(), "scale"),
            "features": self._features,
        }
        results, left_out = dict.fromkeys(analyses), {}
        for name, analysis in analyses.items():
            if self._brief:
                left_out[name] = "a brief report was asked for"
                continue
            try:
                with self._telling(name):
                    results[name] = analysis()
            except InputError as error:  # it does not apply, or the model fails outside of the audited sets
                left_out[name] = str(error)
        rest = {
            **results,
            "left_out": left_out,
            "search_share": record.budget.search,
            "fragile": contents.fragile_counts(audit) | {"rows": self._fragile()},
            "rows_needed": contents.plans(audit),
            "sampling": contents.sampling(audit),
            "data": self._data,
            "seed": record.problem.seed,
            "command": self._command,
            "hashes": self._hashes or contents.own_hashes(audit),
            "versions": contents.versions(),
        }
        document = self._findings | plain(rest)
        return document | plain(diagnosis(document, self.requirements, record, self._groups))

    def _telling(self, name: str) -> AbstractContextManager[None]:
        tell = self._progress or (lambda name: None)
        tell(name)
        return Watch(lambda rows: tell(name), quiet=_QUIET_SECONDS).over()

    def _largest_scales(self) -> list[dict[str, Any]] | None:
        if not self._largest_scale:
            return None
        return contents.largest_scales(self.requirements, self.audit, self._groups, self._trained_on_rows)

    def _baseline(self, name: str) -> dict[str, Any]:
        other, comparison = self._baselines[name]
        own = None
        if other.perturbation != self.audit.perturbation:
            own = describe(other.perturbation, other._record.problem.measure)
        return {
            "name": name,
            **contents.headline(other),
            "perturbation": own,
            "differences": contents.differences(comparison),
        }

    def _features(self) -> list[dict[str, Any]]:
        measure, most = self.audit._record.problem.measure, self.audit._record.allowance.columns
        moving = sum(getattr(measure, "moving", ())) if len(measure.schema.shape) == 1 else 0
        if moving > most:  # each costs two more audits of a sample
            raise InputError(
                f"{moving:,} columns move, and for this kind of model a report takes {most} at most; "
                "features() in Python takes any number"
            )
        return records(self.audit.features(), "column")

    def _fragile(self) -> list[dict[str, Any]]:
        rows = records(self.audit.fragile(), "row")
        places = fragile_rows(self.audit._record, MOST_FRAGILE).places
        for row, place in zip(rows, places, strict=True):
            row["line"] = None if self._lines is None else self._lines[place]
            changes = row["changes"].items()
            row["changes"] = [
                {"column": name, "from": before, "to": after} for name, (before, after) in changes
            ]
        return rows


def _compared(audit: AuditResult, baseline: AuditResult) -> Comparison:
    comparison = compare(audit, baseline)
    if baseline.confidence != audit.confidence:
        raise InputError(
            f"a report has one confidence, but the audits have {audit.confidence:g} and {baseline.confidence:g}"
        )
    return comparison
