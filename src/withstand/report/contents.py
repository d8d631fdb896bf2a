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
from withstand.audits.accuracies import NAMES
from withstand.audits.compare import Comparison
from withstand.audits.fragile import fragility
from withstand.audits.requirements import Requirement
from withstand.audits.result import AuditResult
from withstand.engine.evidence import Verdict
from withstand.errors import InputError
from withstand.learners.ceiling import forced_errors
from withstand.statistics.binomial import share_limits
from withstand.statistics.planning import least_whole

_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn", "numba", "xgboost", "lightgbm", "torch")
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


def outcome(requirement: Requirement, audit: AuditResult) -> dict[str, Any]:
    """Whether a requirement is met and, if the rows are only too few to show it, about how many would."""
    figure, passed = requirement.figure_of(audit), requirement.met_by(audit)
    return {
        "requirement": str(requirement),
        **asdict(requirement),
        "lower": figure.lower,
        "passed": passed,
        "rows_needed": None if passed else _rows_to_pass(requirement, audit),
    }


def _rows_to_pass(requirement: Requirement, audit: AuditResult) -> int | None:
    outcomes, name = audit._record.outcomes, requirement.figure
    if name == "average":
        return None
    shown = float(outcomes.below.mean()) if name == "probabilistic" else audit._figures[name].value

    def passes(rows: int) -> bool:
        count = math.floor(shown * rows)
        lower, _ = share_limits(count, count, rows, 1 - audit.confidence, audit._test_level(name))
        return lower >= requirement.least

    return least_whole(passes, len(audit), 10**9) if shown > requirement.least else None


def sampling(audit: AuditResult) -> dict[str, Any]:
    """How the rows were examined, and what they showed."""
    record = audit._record
    return {
        "most_draws": record.settings.draws,
        "budget": record.settings.budget,
        "exact_rows": record.masses.exact.sum(),
        "draws": record.outcomes.draws.sum(),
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
    if audit.worst_case is None or len(record.problem.measure.schema.shape) > 1:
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
        try:
            found.append({"width": width, "rows": audit.rows_needed(width)})
        except InputError:  # undecided rows, or the level of each row's test, keep it wider
            break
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
