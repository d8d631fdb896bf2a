"""The accuracies of a set of rows: of a whole audit, or of each class or group in it."""

from typing import Any

import numpy as np
import pandas as pd

from withstand.audits import figures
from withstand.audits.figures import Figure
from withstand.audits.outcomes import Outcomes, Settings
from withstand.audits.record import Record, masses_in
from withstand.engine.driver import Driver
from withstand.errors import InputError, check_count
from withstand.limits import MAX_CLASSES

NAMES = ("clean", "average", "probabilistic", "worst_case", "certified")


def accuracies(outcomes: Outcomes, settings: Settings, driver: Driver, bounded: bool) -> dict[str, Figure]:
    """Each accuracy that exists: a worst case needs a bounded set, and a certified one a smoothed model."""
    masses = masses_in(outcomes, settings, driver).value
    found = {
        "clean": figures.clean_accuracy(outcomes, settings),
        "average": figures.average_accuracy(outcomes, masses, settings),
        "probabilistic": figures.probabilistic_accuracy(outcomes, masses, settings, driver),
    }
    if bounded:
        found["worst_case"] = figures.worst_case_accuracy(outcomes, settings)
    if bounded and driver.certifies:
        found["certified"] = figures.worst_case_accuracy(outcomes, settings, certified=True)
    return found


def table_row(outcomes: Outcomes, record: Record, driver: Driver) -> dict[str, Any]:
    """The accuracies of some rows, as one row of a table."""
    row: dict[str, Any] = {"rows": len(outcomes.correct)}
    for name, figure in accuracies(outcomes, record.settings, driver, record.driver.measure.bounded).items():
        row |= {name: figure.value, f"{name}_lower": figure.lower, f"{name}_upper": figure.upper}
        if name in ("worst_case", "certified") or (name == "probabilistic" and record.settings.rho == 0):
            row[f"{name}_at_most"] = figure.extent[1] if figure.extent else figure.value
    return row


def by_group(record: Record, groups: pd.Series) -> pd.DataFrame:
    """A row of accuracies for each group. Given the groups, the rows within one are i.i.d. from its population."""
    codes, names = pd.factorize(groups, use_na_sentinel=False)
    check_count("the number of groups", len(names), most=MAX_CLASSES)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    rows = [table_row(record.outcomes.take(which), record, record.driver) for which in members]
    table = pd.DataFrame(rows, index=pd.Index(names.tolist(), name=groups.name, tupleize_cols=False))
    return table.sort_index(key=lambda index: index.map(str) if index.dtype == object else index)


def group_series(groups: Any, rows: int) -> pd.Series:
    """The user's groups, one for each row in order, under their own name if they have one."""
    if np.shape(groups) != (rows,):
        raise InputError(f"there are {rows:,} rows, but the groups have shape {np.shape(groups)}")
    name = getattr(groups, "name", None)
    values = groups.array if isinstance(groups, pd.Series) else np.asarray(groups, dtype=object)
    return pd.Series(values, name="group" if name in (None, "") else name).infer_objects()
