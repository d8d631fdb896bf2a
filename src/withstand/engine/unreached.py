"""The rows whose mass lies out of the reach of both draws and geometry: an estimate of it, and the reason."""

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.engine.driver import Driver
from withstand.engine.estimators import multilevel
from withstand.engine.problem import Problem

_DEPTH = 1000  # how many times below ρ a mass is still followed


def estimates_of(problem: Problem, wanted: Bools, rho: float) -> Floats:
    """By multilevel splitting, or NaN. They go by way of no driver, so that none can become evidence."""
    estimates, case = np.full(len(wanted), np.nan), problem.driver.case
    if wanted.any() and multilevel.lacks(case) is None:
        estimates[wanted] = np.concatenate(problem.take(wanted).map(multilevel.estimate, case, rho / _DEPTH))
    return estimates


def why_unreached(driver: Driver, rho: float, estimates: Floats, rows: int) -> list[str]:
    """A warning on those of so many rows, if there are any. Each has an entry in `estimates`."""
    if not len(estimates):
        return []
    if driver.for_rare:
        cause = "the model's geometry leaves too much open there, with this noise and budget"
    elif driver.proves:
        cause = "the model's geometry bounds no small mass under this noise"
    else:
        cause = "the model has no geometry that could bound it"
    if lacking := multilevel.lacks(driver.case):
        instead = f"There is no estimate either, since {lacking}."
    else:
        instead = (
            f"Multilevel splitting puts {np.sum(estimates <= rho):,} of them at or below it. That is a heuristic "
            "estimate, which has no limits and passes no requirement."
        )
    return [
        f"On {len(estimates):,} of {rows:,} rows, the error mass cannot be told from {rho:g}: that takes about "
        f"{10 / rho:.0e} draws a row, and {cause}. {instead}"
    ]
