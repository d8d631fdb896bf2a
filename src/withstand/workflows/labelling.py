"""Labelling a table. With no true label to go by, each finding is about the row's own prediction."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats
from withstand.data.tables.table import Table
from withstand.engine.api import add_estimates, masses_goal
from withstand.engine.driver import Driver
from withstand.engine.problem import Problem
from withstand.engine.results import ErrorMass, ModelSummary, verdict_names
from withstand.engine.unreached import why_unreached
from withstand.errors import check_count, check_positive, check_share
from withstand.files import staged, write_csv
from withstand.limits import MAX_DRAWS
from withstand.perturbations.base import Perturbation
from withstand.storage.contents import Contents
from withstand.workflows.model_table import ModelTable
from withstand.workflows.radius import Request
from withstand.workflows.settings import Stages

_DRAWS, _SMOOTHED_DRAWS = 10_000, 200  # each of a smoothed model's predictions is itself a vote
_SMOOTHED_SEARCH = 0.3  # of the budget, which makes the search about half as costly as those draws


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
            findings = _findings(
                contents.model, frame, problem, perturbation, settings, meter.advance, estimates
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
    warnings = [*inputs.warnings, *problem.cautions(perturbation, census)]
    if settings.rho is not None:
        warnings += why_unreached(problem.driver, settings.rho, np.concatenate(estimates), verdicts.total())
    return notes, warnings


def _findings(
    model: Any,
    frame: pd.DataFrame,
    problem: Problem,
    perturbation: Perturbation,
    settings: Labelling,
    advance: Callable[[float], None],
    estimates: list[Floats],
) -> pd.DataFrame:
    """A row for each row. `advance` is called with amounts that add up to their number.

    The rows that were out of the reach of a `rho` add their entries to `estimates`.
    """
    smoothed, bounded = hasattr(model, "certify"), problem.measure.bounded
    certifies = smoothed and perturbation == model.perturbation
    steps, budget = (
        1 + certifies,
        check_positive("budget", settings.budget, zero=True) * (_SMOOTHED_SEARCH if certifies else 1),
    )
    usual_draws = _SMOOTHED_DRAWS if smoothed else _DRAWS
    draws = check_count("draws", usual_draws if settings.draws is None else settings.draws, most=MAX_DRAWS)
    goal = masses_goal(draws, settings.rho, budget=budget)._replace(budget=budget if bounded else None)
    found = problem.assess(goal, lambda rows: advance(rows / steps))
    scales = problem.safe_scales(budget) if bounded and not (settings.brief or certifies) else np.nan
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
        table = _with_certificates(table, model.certify(frame, settings.alpha).to_frame())
        advance(len(frame) / steps)
    proved = table["verdict"] == "proved"
    table.loc[proved, ["error_mass", "error_mass_lower", "error_mass_upper"]] = 0.0
    table.loc[proved, "exact"] = True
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
