"""The curve over ρ and the risk under a loss.

An audit stops drawing once it knows which side of ρ a row is on, so its limits say little about any other level.
Both results therefore draw again, a fixed number of times, for the rows that are not exact.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Ints
from withstand.audits import figures
from withstand.audits.budget import KERNEL_DRAWS
from withstand.audits.figures import Figure
from withstand.audits.outcomes import USUAL_DRAWS
from withstand.audits.record import Record
from withstand.engine.api import masses_goal, masses_of
from withstand.engine.evidence import put
from withstand.engine.results import ErrorMass
from withstand.errors import InputError, check_count, check_share
from withstand.limits import MAX_COUNTED_DRAWS, MAX_DRAWS
from withstand.losses import Loss, Threshold
from withstand.rounding import EXACT_MASS_ERROR
from withstand.statistics.binomial import share_band, share_limits
from withstand.statistics.sequential import least_draws

_CURVE_ROWS = 5_000  # which are enough for a plot
_CURVE_COST = 4  # row audits, since no row stops early


def fixed_masses(record: Record, held: Ints, draws: int) -> ErrorMass:
    """The masses of some held rows, from `draws` draws each where the audit has no exact one."""
    tally, alpha = record.outcomes.take(record.places(held)).tally, record.masses.alpha
    settings, goal = record.settings, masses_goal(draws)
    is_loose = (tally.high - tally.low > EXACT_MASS_ERROR) & (
        not settings.is_rare
    )  # bounded only as far as ρ asked
    sampled = np.flatnonzero((tally.draws > 0) | is_loose)
    if settings.is_rare:
        made = min(draws, USUAL_DRAWS if record.driver.for_rare else settings.made_draws)
        goal = masses_goal(made, settings.rho, draws, settings.budget)
    if len(sampled):
        put(tally, sampled, masses_of(record.problem.take(held[sampled]), goal, alpha)._tally)
    return ErrorMass(tally, alpha, record.masses.model, is_rare=settings.is_rare)


def curve(record: Record, levels: Any, rows: Any, draws: Any) -> pd.DataFrame:
    """The share of rows with a mass of at most ρ, and a band that holds at every ρ at once."""
    settings, rhos = record.settings, _levels(levels, record.settings.rho)
    most = MAX_COUNTED_DRAWS if settings.is_rare else MAX_DRAWS
    draws = _curve_draws(record) if draws is None else check_count("draws", draws, most=most)
    if rows is None and record.masses.exact.all():
        masses = record.masses
    else:
        default = min(record.budget.rows("curve", _CURVE_COST), max(_CURVE_ROWS, len(record) // 20))
        masses = fixed_masses(record, record.sample(rows, default), draws)
    alpha = settings.alpha * record.driver.samples
    lower, upper = share_band(masses.lower, masses.upper, rhos, 1 - settings.confidence, alpha)
    seen = masses.value
    if settings.is_rare:  # no error in N draws says nothing of the levels below 1/N
        seen = np.maximum(seen, (masses.draws > 0) / np.maximum(masses.draws, 1))
    value = np.searchsorted(np.sort(seen), rhos, side="right") / len(masses)
    return pd.DataFrame(
        {"value": value, "lower": lower, "upper": upper, "rows": len(masses), "draws": masses.draws.max()},
        index=pd.Index(rhos, name="rho"),
    )


def risk(record: Record, loss: Loss, masses: ErrorMass) -> Figure:
    """The mean loss, from masses that no stopping rule has touched."""
    settings = record.settings
    figure = figures.risk(loss, masses, settings.confidence, record.driver.samples)
    if not isinstance(loss, Threshold):
        return figure
    shown, possible = int((masses.lower > loss.rho).sum()), int((masses.upper > loss.rho).sum())
    alpha = settings.alpha * record.driver.samples
    lower, upper = share_limits(shown, possible, len(masses), 1 - settings.confidence, alpha)
    return replace(figure, lower=lower, upper=upper, undecided=possible - shown)


def complement(accuracy: Figure) -> Figure:
    """An accuracy as a risk."""
    risk = replace(accuracy, value=1 - accuracy.value, lower=1 - accuracy.upper, upper=1 - accuracy.lower)
    if accuracy.extent is None:
        return risk
    return replace(risk, basis="at most", extent=(1 - accuracy.extent[1], 1 - accuracy.extent[0]))


def _curve_draws(record: Record) -> int:
    """The audit's most where draws are cheap. Otherwise a quarter, if that can still show a mass below ρ."""
    settings = record.settings
    if record.allowance is KERNEL_DRAWS or settings.rho == 0:
        return settings.draws
    return min(settings.draws, max(settings.draws // 4, least_draws(settings.rho, settings.alpha)))


def _levels(levels: Any, rho: float) -> Floats:
    if levels is None:
        first = min(-3, int(np.floor(np.log10(rho))) - 1) if rho else -4
        steps = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
        grid = [float(f"{step}e{power}") for power in range(first, 0) for step in steps]
        return np.unique([rho, *(level for level in grid if level <= max(0.5, rho))])
    if np.ndim(levels) != 1 or not len(levels):
        raise InputError(f"the levels must be a list of one or more values of rho, not {levels!r}")
    return np.array([check_share("each rho", level, zero=True, one=True) for level in levels])
