"""The accuracies of a set of rows: of a whole audit, or of each class or group in it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Ints
from withstand.audits import figures
from withstand.audits.figures import Figure
from withstand.audits.outcomes import Outcomes, Settings
from withstand.audits.record import Record, masses_in
from withstand.data.vocabulary import is_blank
from withstand.engine.driver import Driver
from withstand.errors import InputError, check_count
from withstand.events import Event
from withstand.limits import MAX_CLASSES

NAMES = ("clean", "average", "probabilistic", "worst_case", "certified")


def names_in(driver: Driver, bounded: bool | None = None) -> list[str]:
    """Each accuracy that exists: a worst case needs a bounded set, and a certified one a smoothed model."""
    bounded = driver.measure.bounded if bounded is None else bounded
    exists = {"worst_case": bounded, "certified": bounded and driver.certifies}
    return [name for name in NAMES if exists.get(name, True)]


def shown_names(names: Iterable[str], event: Event) -> list[str]:
    """Those that a view shows. Without labels, the clean figure is 1 whatever the model."""
    return [name for name in names if event.is_labelled or name != "clean"]


def accuracy(name: str, outcomes: Outcomes, settings: Settings, driver: Driver) -> Figure:
    """One accuracy of some rows."""
    if name == "clean":
        return figures.clean_accuracy(outcomes, settings)
    if name in ("worst_case", "certified"):
        return figures.worst_case_accuracy(outcomes, settings, name == "certified" and driver.certifies)
    masses = masses_in(outcomes, settings, driver).value
    if name == "average":
        return figures.average_accuracy(outcomes, masses, settings)
    return figures.probabilistic_accuracy(outcomes, masses, settings, driver)


def accuracies(outcomes: Outcomes, settings: Settings, driver: Driver, bounded: bool) -> dict[str, Figure]:
    """Each accuracy that exists."""
    return {name: accuracy(name, outcomes, settings, driver) for name in names_in(driver, bounded)}


def table_row(outcomes: Outcomes, record: Record, driver: Driver) -> dict[str, Any]:
    """The accuracies of some rows, as one row of a table."""
    row: dict[str, Any] = {"rows": len(outcomes.correct)}
    for name, figure in accuracies(outcomes, record.settings, driver, record.driver.measure.bounded).items():
        row |= {name: figure.value, f"{name}_lower": figure.lower, f"{name}_upper": figure.upper}
        if name in ("worst_case", "certified") or (
            name == "probabilistic" and not record.settings.trusts_shares
        ):
            row[f"{name}_at_most"] = figure.extent[1] if figure.extent else figure.value
    return row


def by_group(record: Record, groups: pd.Series) -> pd.DataFrame:
    """A row of accuracies for each group. Given the groups, the rows within one are i.i.d. from its population."""
    names, places = _split(groups)
    rows = [table_row(record.outcomes.take(which), record, record.driver) for which in places]
    table = pd.DataFrame(rows, index=pd.Index(names, name=groups.name, tupleize_cols=False))
    return table.sort_index(key=lambda index: index.map(str) if index.dtype == object else index)


def members(groups: pd.Series) -> dict[Any, Ints]:
    """Each group's rows. Missing values are the group None, and a category that no row has is an empty group."""
    found = {None if is_blank(name) else name: rows for name, rows in zip(*_split(groups), strict=True)}
    declared = groups.cat.categories.tolist() if groups.dtype == "category" else []
    return dict.fromkeys(declared, np.zeros(0, dtype=np.int64)) | found


def _split(groups: pd.Series) -> tuple[list[Any], list[Ints]]:
    codes, names = pd.factorize(groups, use_na_sentinel=False)
    check_count("the number of groups", len(names), most=MAX_CLASSES)
    return names.tolist(), np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def groups_of(record: Record, groups: Any) -> pd.Series | None:
    """The groups that the user gives, or else those that an audit in chunks was given."""
    if groups is None and record.streamed:
        groups = record.streamed.groups
    return None if groups is None else group_series(groups, len(record))


def group_series(groups: Any, rows: int) -> pd.Series:
    """The user's groups, one for each row in order, under their own name if they have one."""
    if np.shape(groups) != (rows,):
        raise InputError(f"there are {rows:,} rows, but the groups have shape {np.shape(groups)}")
    name = getattr(groups, "name", None)
    values = groups.array if isinstance(groups, pd.Series) else np.asarray(groups, dtype=object)
    return pd.Series(values, name="group" if name in (None, "") else name).infer_objects()
