"""The parts of report.json, as plain values. The page and the text are views of these."""

import math
import platform
import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import joblib
import numpy as np
import pandas as pd

from withstand import __version__
from withstand.audits import advice, tolerance
from withstand.audits.accuracies import NAMES
from withstand.audits.classes import majority
from withstand.audits.compare import Comparison
from withstand.audits.fragile import fragility
from withstand.audits.requirements import Requirement
from withstand.audits.result import AuditResult
from withstand.engine.evidence import Verdict
from withstand.learners.ceiling import forced_errors

_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn", "numba", "xgboost", "lightgbm", "catboost", "torch")
_WIDTHS = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)


def plain(value: Any) -> Any:
    """A value in JSON's own types. What is missing becomes null, and what JSON lacks becomes text."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if pd.isna(value) is True:
        return None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def records(table: pd.DataFrame, key: str) -> list[dict[str, Any]]:
    """A table's rows, with its index under `key`."""
    names = (str(name) if isinstance(name, tuple) else name for name in table.index)
    return [{key: name, **row} for name, row in zip(names, table.to_dict("records"), strict=True)]


def headline(audit: AuditResult) -> dict[str, Any]:
    """Which model an audit is about, its accuracies, and its verdicts."""
    found = {name: asdict(figure) for name, figure in audit._figures.items()}
    driver = audit._record.driver
    return {
        "model": asdict(audit.model) | {"proves": driver.proves or bool(audit._verdicts.get("proved"))},
        **{name: found.get(name) for name in NAMES},
        "verdicts": audit._verdicts or None,
    }


def differences(comparison: Comparison) -> dict[str, Any]:
    """The paired differences."""
    found = {name: asdict(each) | {"finding": each.finding} for name, each in comparison._figures.items()}
    return {name: found.get(name) for name in NAMES}


def event(audit: AuditResult) -> dict[str, Any]:
    """What counts as a failure, and so what the figures are called."""
    found = audit._record.event
    return {
        "noun": found.noun,
        "description": found.describe(audit._record.driver.model.classes),
        "labelled": found.is_labelled,
        "has_classes": found.has_classes,
    }


def classes(audit: AuditResult) -> dict[str, Any]:
    """The figures of each class, and those of always giving the commonest label."""
    commonest = majority(audit._record)
    return {
        "classes": records(audit.by_class(), "name") if audit._record.event.has_classes else [],
        "majority": commonest._asdict() if commonest else None,
    }


def outcome(
    requirement: Requirement, audit: AuditResult, groups: pd.Series | None, trained_on_rows: bool
) -> dict[str, Any]:
    """Whether a requirement is met and, if it is not, why, and what would show it."""
    record = audit._record
    finding = requirement.finding(record, groups)
    passed = requirement.shown_by(finding) and not trained_on_rows
    plan = advice.Plan(None, advice.TRAINED_ON if trained_on_rows else None)
    if not (passed or trained_on_rows):
        plan = advice.to_pass(requirement, finding, record)
    return {
        "requirement": str(requirement),
        "figure": requirement.figure,
        "least": requirement.least,
        "scope": requirement.scope,
        "subject": str(finding.subject) if isinstance(finding.subject, tuple) else finding.subject,
        "title": requirement.title(record.event, audit.rho, finding.subject),
        "value": finding.figure.value,
        "lower": finding.figure.lower,
        "passed": passed,
        "rows_needed": plan.rows,
        "advice": plan.advice,
    }


def largest_scales(
    requirements: list[Requirement], audit: AuditResult, groups: pd.Series | None, trained_on_rows: bool
) -> list[dict[str, Any]]:
    """The largest multiple of the errors at which each requirement is shown, and on how many rows."""
    record, scales = audit._record, [None] * len(requirements)
    found = (
        scales
        if trained_on_rows
        else tolerance.largest_scales(record, audit.perturbation, requirements, groups)
    )
    return [
        {"requirement": str(requirement), "scale": scale, "rows": record.available}
        for requirement, scale in zip(requirements, found, strict=True)
    ]


def sampling(audit: AuditResult) -> dict[str, Any]:
    """How the rows were examined, and what they showed."""
    record = audit._record
    return {
        "most_draws": record.settings.draws,
        "budget": record.settings.budget,
        "exact_rows": record.masses.exact.sum(),
        "draws": record.outcomes.draws.sum(dtype=object if record.settings.is_rare else None),
        "bounded_rows": np.sum((record.outcomes.draws == 0) & ~record.masses.exact),
        "counted": record.settings.is_rare and bool(record.driver.for_rare),
        "estimated_rows": np.sum(~np.isnan(record.outcomes.estimate)),
    }


def fragile_counts(audit: AuditResult) -> dict[str, Any]:
    """How many rows are wrong as they are, and how many more can be made wrong."""
    record = audit._record
    return {
        "wrong_unperturbed": len(audit) - record.outcomes.correct.sum(),
        "count": np.sum(fragility(record.outcomes, record.masses.value) >= 0),
    }


def ceiling(audit: AuditResult) -> dict[str, Any] | None:
    """The most that any classifier could score in the worst case, on the rows or on a random sample of them."""
    record = audit._record
    has_labels = record.event.is_labelled and record.event.has_classes
    if not has_labels or audit.worst_case is None or len(record.problem.measure.schema.shape) > 1:
        return None
    held = record.sample(None, 5_000)
    problem = record.problem.take(held)
    errors = forced_errors(problem.measure, problem.rows, pd.factorize(problem.labels)[0])
    if errors is None:
        return None
    proved = np.mean(record.outcomes.verdicts[record.places(held)] == Verdict.PROVED)
    return {"value": 1 - errors / len(held), "rows": len(held), "proved": proved}


def plans(audit: AuditResult) -> list[dict[str, Any]]:
    """The rows needed for the next few round widths of the interval at ρ."""
    present, found = audit.probabilistic.upper - audit.probabilistic.lower, []
    for width in [width for width in _WIDTHS if width < present][:3]:
        rows, remedy = advice.to_narrow(audit._record, "probabilistic", width)
        if rows is None:  # undecided rows, or the level of each row's test, keep it wider
            break
        found.append({"width": width, "rows": rows, "advice": remedy})
    return found


def versions() -> dict[str, str]:
    """Of Python, this package, and the libraries in use that can change a result."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"withstand": __version__, "python": platform.python_version(), **loaded}


def own_hashes(audit: AuditResult) -> dict[str, str]:
    """Hashes of objects in memory, for a report that is given none of files. A function has nothing to hash."""
    hashes = {"data (SHA-256 of the rows and labels)": audit._record.digest}
    model = audit._record.problem.model.source
    if hasattr(model, "state_dict"):
        model = {name: tensor.cpu().double().numpy() for name, tensor in model.state_dict().items()}
    elif not hasattr(model, "predict"):
        return hashes
    try:
        return hashes | {"model (SHA-1 of its state in memory)": joblib.hash(model, "sha1")}
    except Exception:  # pickling runs the model's own code, and refuses such things as lambdas
        return hashes
