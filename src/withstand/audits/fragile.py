"""The rows that the model gets right as they are, and that a perturbation most easily turns wrong."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Ints
from withstand.audits.changes import changes_of, trimmed
from withstand.audits.outcomes import Outcomes
from withstand.audits.record import Record, masses_in
from withstand.engine.evidence import Verdict
from withstand.engine.problem import Problem
from withstand.engine.results import verdict_names
from withstand.errors import InputError, check_count

MOST_FRAGILE = 100  # that an audit in chunks keeps, and that a report shows


class Fragile(NamedTuple):
    """The most fragile rows, the worst first."""

    places: Ints  # among all rows
    problem: Problem  # on these rows
    points: Floats  # the counterexample of each broken row, and each other row as it is
    broken: Bools


def fragility(outcomes: Outcomes, masses: Floats) -> Floats:
    """The error mass of each row that is right unperturbed and seen to fail, and −1 for the others."""
    fails = (outcomes.verdicts == Verdict.BROKEN) | (outcomes.low > 0) | (outcomes.errors > 0)
    return np.where(outcomes.correct & fails, masses, -1.0)


def most_fragile(scores: Floats, count: int) -> Ints:
    """The rows of greatest `fragility`. Of equals, the earlier comes first."""
    candidates = np.flatnonzero(scores >= 0)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]


def fragile_rows(record: Record, count: int) -> Fragile:
    """Up to `count` of the most fragile rows, with their counterexamples as they were found."""
    if check_count("count", count) > MOST_FRAGILE and len(record.problem.rows) < len(record):
        raise InputError(f"this audit was read in chunks, and kept its {MOST_FRAGILE} most fragile rows only")
    places = record.places(np.arange(len(record.problem.rows)))
    held = most_fragile(fragility(record.outcomes, record.masses.value)[places], count)
    broken = record.outcomes.verdicts[places[held]] == Verdict.BROKEN
    return Fragile(places[held], record.problem.take(held), record.points[held], broken)


def fragile_table(record: Record, count: int) -> pd.DataFrame:
    """Those rows of `row_table`, with what a counterexample changes and the label that it gets."""
    fragile = fragile_rows(record, count)
    table, problem = row_table(record, fragile.places), fragile.problem
    becomes: list[Any] = [None] * len(table)
    changes: list[dict[Hashable, tuple[Any, Any]]] = [{} for _ in range(len(table))]
    if fragile.broken.any():
        broken = problem.take(fragile.broken)
        points = trimmed(broken, fragile.points[fragile.broken])
        found = zip(
            broken.driver.case.event.observe(broken.model, points).tolist(),
            changes_of(broken, points),
            strict=True,
        )
        for row, (label, moved) in zip(np.flatnonzero(fragile.broken), found, strict=True):
            becomes[row], changes[row] = label, moved
    table["becomes"], table["changes"] = (np.fromiter(each, dtype=object) for each in (becomes, changes))
    return table


def row_table(record: Record, which: Ints | slice) -> pd.DataFrame:
    """What is known of each of some rows."""
    outcomes = record.outcomes.take(which)
    masses = masses_in(outcomes, record.settings, record.driver)
    bounded = record.driver.measure.bounded
    columns = {
        "label": record.labels[which],
        "prediction": outcomes.predictions,
        "error_mass": masses.value,
        "error_mass_lower": masses.lower,
        "error_mass_upper": masses.upper,
        "exact": masses.exact,
        "draws": outcomes.draws,
        "robust": pd.arrays.BooleanArray(outcomes.below, outcomes.undecided, copy=True),
        "verdict": verdict_names(np.arange(len(Verdict))).astype(object)[outcomes.verdicts]
        if bounded
        else None,
    }
    if record.settings.is_rare:
        columns["heuristic_estimate"] = outcomes.estimate
    return pd.DataFrame(columns, index=record.index[which])
