"""The audit again under other sizes of its perturbation: one column at a time, or all together."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Ints
from withstand.audits.accuracies import accuracies, table_row
from withstand.audits.differences import Side, difference
from withstand.audits.outcomes import Outcomes, examine
from withstand.audits.paired import COARSE
from withstand.audits.record import Record
from withstand.engine.driver import Driver
from withstand.engine.evidence import Verdict, put
from withstand.engine.methods import Goal
from withstand.engine.problem import Problem
from withstand.errors import InputError
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure, Perturbation, check_size
from withstand.perturbations.independent import Independent
from withstand.statistics.sequential import fixed_schedule

_CHANGES = {"if_exact": 0.0, "if_twice_as_precise": 0.5}
_GROWTH = 1.5  # the power of its scale by which a larger set costs more
_Examine = Callable[[Record, Problem, Outcomes], Outcomes]  # from some rows and their earlier outcomes


def sweep(record: Record, perturbation: Perturbation, scales: Any, rows: Any) -> pd.DataFrame:
    """The accuracies with every size of the perturbation times each of `scales`."""
    check_size("each scale", scales)
    if np.ndim(scales) != 1 or not len(scales):
        raise InputError(f"the scales must be a list of one or more numbers, not {scales!r}")
    factors, schema = np.asarray(scales, dtype=np.float64).tolist(), record.problem.measure.schema
    measures = [perturbation.scaled(factor)._measure(schema) for factor in factors]
    cost = sum(max(factor, 1) ** _GROWTH for factor in factors if factor != 1)
    record, held = _within_budget(record, rows, "sweep", cost)
    table = []
    for factor, measure in zip(factors, measures, strict=True):
        if factor == 1:
            outcomes, driver = record.outcomes.take(record.places(held)), record.driver
        else:
            outcomes, driver = examined_under(record, held, measure, factor < 1)
        table.append(table_row(outcomes, record, driver))
    return pd.DataFrame(table, index=pd.Index(factors, name="scale"))


def features(record: Record, rows: Any) -> pd.DataFrame:
    """For each column, the accuracy gained if it were exact or twice as precise. The most to gain comes first."""
    measure = by_column(record)
    moving = measure.sized
    record, held = _within_budget(record, rows, "features", len(_CHANGES) * int(moving.sum()))
    before = _side(record, record.outcomes.take(record.places(held)), record.driver)
    table = []
    for column, moves in enumerate(moving):
        row: dict[str, Any] = {}
        for change, factor in _CHANGES.items():
            finer = scaled(measure, np.where(np.arange(len(moving)) == column, factor, 1.0))
            after = _side(record, *_under(record, held, finer, True, _examine_gains)) if moves else None
            row |= _gains(record, change, before, after)
        table.append(row | {"moves": moves, "rows": len(held)})
    index = pd.Index(list(measure.schema.columns), name="column", tupleize_cols=False)
    frame = pd.DataFrame(table, index=index)
    order = ["gain_if_exact", f"{_proofs(record)}_gain_if_exact", "gain_if_twice_as_precise", "moves"]
    return frame.sort_values([key for key in order if key in frame], ascending=False, kind="stable")


def by_column(record: Record) -> Measure:
    """The audit's measure, if each column's error can be scaled on its own."""
    measure = record.problem.measure
    if len(measure.schema.shape) > 1:
        raise InputError(f"the inputs have shape {measure.schema.shape}, so they have no columns to blame")
    if not measure.scales_by_column:
        raise InputError(
            "this perturbation has no size for each column, so no column can be made more precise"
        )
    return measure


def examined_under(record: Record, held: Ints, measure: Measure, shrunk: bool) -> tuple[Outcomes, Driver]:
    """The audit of some held rows under another measure, which is `shrunk` if no size in it is larger."""
    return _under(record, held, measure, shrunk, _examine_fully)


def _gains(record: Record, change: str, before: Side, after: Side | None) -> dict[str, float]:
    """Nothing is gained on a column that does not move, which has no `after`."""
    value = lower = upper = 0.0
    if after:
        gain = difference("probabilistic", after, before, record.settings.confidence, COARSE)
        value, lower, upper = gain.value, gain.lower, gain.upper
    gains = {f"gain_{change}": value, f"gain_{change}_lower": lower, f"gain_{change}_upper": upper}
    if name := _proofs(record):
        gains[f"{name}_gain_{change}"] = (
            after.figure(name).value - before.figure(name).value if after else 0.0
        )
    return gains


def _proofs(record: Record) -> str | None:
    """The name of the figure that counts rows shown to be safe, if any can be."""
    driver = record.driver
    if not driver.measure.bounded:
        return None
    return "certified" if driver.certifies else "worst_case" if driver.proves else None


def scaled(measure: Measure, factors: Any) -> Measure:
    """The measure with each column's size times its factor."""
    region = measure.scaled(factors)
    if isinstance(region, NormBall) and region.moving.sum() <= 1:  # an interval, which has exact masses
        return Independent.of(region.schema, below=region.radii, above=region.radii)
    return region


def _side(record: Record, outcomes: Outcomes, driver: Driver) -> Side:
    found = accuracies(outcomes, record.settings, driver, record.driver.measure.bounded)
    return Side(outcomes, record.settings, driver, found)


def _within_budget(record: Record, rows: Any, analysis: str, cost: float) -> tuple[Record, Ints]:
    """The rows of an analysis, and the record to repeat them with. A number of `rows` lifts the budget."""
    return economical(record) if rows is None else record, record.sample(
        rows, record.budget.rows(analysis, cost)
    )


def economical(record: Record) -> Record:
    """The record, with the budget for a row's worst case that a side analysis gets."""
    settings = record.settings
    return replace(record, settings=replace(settings, budget=settings.budget * record.budget.search))


def _under(
    record: Record, held: Ints, measure: Measure, shrunk: bool, work: _Examine
) -> tuple[Outcomes, Driver]:
    """The outcomes of some held rows under another measure. A proof carries over to a part of its set."""
    problem = record.problem.take(held).under(measure)
    outcomes = record.outcomes.take(record.places(held))
    nested = shrunk and record.problem.measure.projects
    rest = np.flatnonzero(~(nested & (outcomes.verdicts == Verdict.PROVED) & outcomes.below))
    if len(rest):
        put(outcomes, rest, work(record, problem.take(rest), outcomes.take(rest)))
    return outcomes, problem.driver


def _examine_fully(record: Record, problem: Problem, before: Outcomes) -> Outcomes:
    return examine(problem, record.settings)[0]


def _examine_gains(record: Record, problem: Problem, before: Outcomes) -> Outcomes:
    """Gains count the rows that are safe. One that cannot be proved needs no counterexample, and stays unknown."""
    settings, driver = record.settings, problem.driver
    problem = replace(problem, has_tripwire=False)  # it has tried the audit's own sets, which hold these
    if driver.samples:
        return examine(problem, settings if _proofs(record) else replace(settings, budget=0.0))[0]
    tally = problem.assess(Goal(schedule=fixed_schedule(1))).tally
    verdicts, spotless = np.zeros_like(before.verdicts), np.flatnonzero(tally.low == 0)
    if _proofs(record) and len(spotless):
        verdicts[spotless] = problem.take(spotless).assess(Goal(settings.budget)).findings.verdicts
    below, above = tally.high <= settings.rho, tally.low > settings.rho
    return before._replace(**tally._asdict(), below=below, above=above, verdicts=verdicts)
