"""Labelling a table. With no true label to go by, each finding is about the row's own prediction."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats
from withstand.audits.budget import spare_rows
from withstand.data.tables.table import Table
from withstand.engine.api import add_estimates, masses_goal
from withstand.engine.driver import Driver
from withstand.engine.problem import Problem, Progress
from withstand.engine.results import ErrorMass, ModelSummary, verdict_names
from withstand.engine.unreached import why_unreached
from withstand.errors import check_count, check_positive, check_share
from withstand.files import staged, write_csv
from withstand.limits import MAX_DRAWS
from withstand.models.cores.trees import Forest
from withstand.perturbations.base import Perturbation
from withstand.storage.contents import Contents
from withstand.workflows.model_table import ModelTable
from withstand.workflows.radius import Request
from withstand.workflows.settings import Stages

_DRAWS, _SMOOTHED_DRAWS = 10_000, 200  # each of a smoothed model's predictions is itself a vote
_SMOOTHED_SEARCH = 0.3  # of the budget, which makes the search about half as costly as those draws
# For an ensemble's rows beyond `_rows_in_full`, which then cost about three audits:
_LEAN_DRAWS, _LEAN_TRIALS, _LEAN_SEARCH = 2_500, 6, 0.02


@dataclass(frozen=True)
class Labelling:
    """How much work each row gets."""

    draws: int | None
    alpha: float
    budget: float
    seed: int
    jobs: int
    brief: bool  # whether to leave out the safe scale
    threshold: float | None = None
    within: float | None = None
    rho: float | None = None


class _Withdrawn(Exception):
    """The tripwire was hit after proofs had been written. It holds the driver to start again with."""


def label_table(*arguments: Any) -> tuple[list[str], list[str]]:
    """Write a row of findings for each row. Returns the notes and the warnings."""
    try:
        return _label(*arguments)
    except _Withdrawn as withdrawn:
        return _label(*arguments, *withdrawn.args)


def _label(
    contents: Contents,
    table: Table,
    request: Request | None,
    out: Path,
    keep: list[str],
    settings: Labelling,
    stages: Stages,
    earlier: Driver | None = None,
) -> tuple[list[str], list[str]]:
    """The findings come after the columns to `keep`."""
    inputs = ModelTable(contents, table, None, [*keep, *(request.size_columns(table) if request else ())])
    kept, perturbation = dict.fromkeys(map(inputs.table.find, keep)), inputs.perturbation(request)
    verdicts: Counter[str] = Counter()
    estimates: list[Floats] = []
    census = None
    with (
        stages("Predicting", None) as meter,
        staged(out.parent) as scratch,
        (scratch / out.name).open("w", encoding="utf-8", newline="") as file,
    ):
        for block, frame in inputs.blocks(meter):
            first_row = verdicts.total()
            problem = Problem.of(
                contents.model,
                frame,
                None,
                perturbation,
                settings.seed,
                settings.jobs,
                first_row,
                alpha=check_share("alpha", settings.alpha),
                threshold=settings.threshold,
                within=settings.within,
                earlier=earlier,
            )
            part, was_trusted = problem.census(perturbation), not problem.model.caution
            census = part if census is None else census + part
            in_full = _rows_in_full(problem.driver, settings)
            findings = _in_parts(
                contents.model, frame, problem, perturbation, settings, meter.advance, estimates, in_full
            )
            earlier = problem.driver
            if first_row and was_trusted and problem.model.caution:
                raise _Withdrawn(earlier)
            for position, name in enumerate(kept):
                findings.insert(position, f"input_{name}" if name in findings else name, block.columns[name])
            write_csv(findings, file, header=first_row == 0)
            verdicts.update(findings["verdict"])
    counts = "".join(f", {count:,} {verdict}" for verdict, count in sorted(verdicts.items()) if verdict)
    notes = [*table.notes, f"Wrote {out}: {verdicts.total():,} rows{counts}."]
    if in_full < verdicts.total():
        notes += _cut_short(in_full, settings, problem.measure.bounded)
    warnings = [*inputs.warnings, *problem.cautions(perturbation, census)]
    if settings.rho is not None:
        warnings += why_unreached(problem.driver, settings.rho, np.concatenate(estimates), verdicts.total())
    return notes, warnings


def _rows_in_full(driver: Driver, settings: Labelling) -> float:
    """How many rows, from the top of the table, get all their draws and a precise safe scale. They take a few seconds.

    The larger a forest is, the more a row audit costs, and the more of those a proof at the largest safe scale does.
    """
    if not (isinstance(driver.model, Forest) and driver.proves and driver.samples) or settings.budget > 1:
        return np.inf
    return spare_rows(driver) ** 2 // 10**8 * 100


def _cut_short(in_full: float, settings: Labelling, is_bounded: bool) -> list[str]:
    cuts = []
    if settings.draws is None and settings.rho is None:
        cuts.append(f"error masses rest on {_LEAN_DRAWS:,} draws")
    if is_bounded and not settings.brief:
        cuts.append(f"safe scales are proved but may be low, after {_LEAN_TRIALS} trials")
    where = f"after the first {in_full:,} rows" if in_full else "for a forest of this size"
    return [f"Cut short {where}: {', and '.join(cuts)}. A --budget above 1 lifts this."] if cuts else []


def _in_parts(
    model: Any,
    frame: pd.DataFrame,
    problem: Problem,
    perturbation: Perturbation,
    settings: Labelling,
    advance: Callable[[float], None],
    estimates: list[Floats],
    in_full: float,
) -> pd.DataFrame:
    """The findings on the rows that are done in full, and then on the others."""
    tables, driver, is_lean = [], problem.driver, problem.positions >= in_full
    for lean in np.unique(is_lean).tolist():
        part = problem.take(is_lean == lean)
        tables.append(
            _findings(model, frame[is_lean == lean], part, perturbation, settings, advance, estimates, lean)
        )
        if part.driver is not driver:  # the tripwire was hit
            problem.driver = part.driver
            if len(part.rows) < len(frame):
                return _findings(
                    model, frame, problem, perturbation, settings, lambda amount: None, estimates
                )
    return pd.concat(tables, ignore_index=True)


def _lean_scales(problem: Problem, budget: float, progress: Progress) -> Floats | None:
    hurried = Driver(replace(problem.driver.case, most_trials=_LEAN_TRIALS))
    lean = replace(problem, driver=hurried)
    scales = lean.safe_scales(budget * _LEAN_SEARCH, progress)
    problem.driver = problem.driver if lean.driver is hurried else lean.driver
    return scales


def _findings(
    model: Any,
    frame: pd.DataFrame,
    problem: Problem,
    perturbation: Perturbation,
    settings: Labelling,
    advance: Callable[[float], None],
    estimates: list[Floats],
    is_lean: bool = False,
) -> pd.DataFrame:
    """A row for each row. `advance` is called with amounts that add up to their number.

    The rows that were out of the reach of a `rho` add their entries to `estimates`.
    """
    smoothed, bounded = hasattr(model, "certify"), problem.measure.bounded
    certifies = smoothed and perturbation == model.perturbation
    has_scales = bounded and not (settings.brief or certifies)
    steps, budget = (
        1 + (certifies or has_scales),
        check_positive("budget", settings.budget, zero=True) * (_SMOOTHED_SEARCH if certifies else 1),
    )
    usual_draws = _SMOOTHED_DRAWS if smoothed else _LEAN_DRAWS if is_lean and settings.rho is None else _DRAWS
    draws = check_count("draws", usual_draws if settings.draws is None else settings.draws, most=MAX_DRAWS)

    def tell(rows: int) -> None:
        advance(rows / steps)

    goal = masses_goal(draws, settings.rho, budget=budget)._replace(budget=budget if bounded else None)
    found = problem.assess(goal, tell)
    scales: Any = np.nan
    if has_scales:
        scales = (_lean_scales if is_lean else Problem.safe_scales)(problem, budget, tell)
    if scales is None:  # the tripwire was hit, and the problem's driver has changed
        return _findings(model, frame, problem, perturbation, settings, lambda amount: None, estimates)
    mass = ErrorMass(
        found.tally, settings.alpha, ModelSummary.of(problem.driver), is_rare=goal.rare is not None
    )
    table = pd.DataFrame(
        {
            "prediction": problem.labels,
            "verdict": verdict_names(found.findings.verdicts) if bounded else "",
            "error_mass": mass.value,
            "error_mass_lower": mass.lower,
            "error_mass_upper": mass.upper,
            "exact": mass.exact,
            "safe_scale": scales,
        }
    )
    if settings.rho is not None:
        estimates.append(add_estimates(problem, mass, settings.rho))
        table["heuristic_estimate"] = mass.heuristic_estimate
    if certifies:
        table = _with_certificates(table, model.certify(frame, settings.alpha, progress=tell).to_frame())
    proved = table["verdict"] == "proved"
    table.loc[proved, ["error_mass", "error_mass_lower", "error_mass_upper"]] = 0.0
    table.loc[proved, "exact"] = True
    if is_lean and has_scales:  # the verdict had the whole budget
        table.loc[proved, "safe_scale"] = table["safe_scale"].clip(lower=1)
    return table.drop(columns="safe_scale") if settings.brief else table


def _with_certificates(table: pd.DataFrame, certificates: pd.DataFrame) -> pd.DataFrame:
    """The verdict is the certificate's, unless an input was found that changes the prediction."""
    certificates = certificates.drop(columns=["label", "draws"]).rename(columns={"scale": "safe_scale"})
    broken = table["verdict"] == "broken"
    no_worst_case = table["verdict"] == ""  # Gaussian noise, where a certificate is only for its radius
    certificates["verdict"] = certificates["verdict"].mask(broken | no_worst_case, table["verdict"])
    withdrawn = broken & certificates["certified"]
    certificates.loc[withdrawn, ["certified", "method", "reason"]] = [False, "", "a counterexample was found"]
    certificates.loc[withdrawn, certificates.columns.intersection(["safe_scale", "radius"])] = 0.0
    return table.assign(**certificates)
