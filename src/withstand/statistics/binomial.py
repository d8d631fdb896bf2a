"""Exact (Clopper–Pearson) limits for a share, also when the events were themselves found by a test."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv, betaincinv

from withstand.arrays import Floats


def lower_limit(events: ArrayLike, trials: ArrayLike, alpha: float) -> Floats:
    """A limit that exceeds the true share with probability at most `alpha`."""
    events, trials = np.asarray(events), np.asarray(trials)
    return np.where(events > 0, betaincinv(np.maximum(events, 1), trials - events + 1, alpha), 0.0)


def upper_limit(events: ArrayLike, trials: ArrayLike, alpha: float) -> Floats:
    """A limit that falls short of the true share with probability at most `alpha`."""
    events, trials = np.asarray(events), np.asarray(trials)
    return np.where(events < trials, betainccinv(events + 1, np.maximum(trials - events, 1), alpha), 1.0)


def share_limits(
    shown: int, possible: int, rows: int, delta: float, alpha: float = 0.0
) -> tuple[float, float]:
    """Limits, at confidence 1 − `delta`, on the share of a population that has some property.

    Of `rows` i.i.d. rows, `shown` were shown to have it, and all but `possible` were shown not to. Each such
    finding is wrong with probability at most `alpha`, so E[shown]/rows ≤ share + α(1 − share) and
    E[possible]/rows ≥ (1 − α)·share. No union bound over the rows is needed.
    """
    lower = (float(lower_limit(shown, rows, delta / 2)) - alpha) / (1 - alpha)
    upper = float(upper_limit(possible, rows, delta / 2)) / (1 - alpha)
    return max(lower, 0.0), min(upper, 1.0)


def share_band(
    lower: Floats, upper: Floats, levels: Floats, delta: float, alpha: float = 0.0
) -> tuple[Floats, Floats]:
    """Limits on the population's share with mass at most ρ, for every ρ in `levels` at once.

    `lower` and `upper` are limits on each row's mass that fail with probability at most `alpha` each. The
    band is that of Dvoretzky, Kiefer and Wolfowitz, with Massart's constant.
    """
    margin = math.sqrt(math.log(2 / delta) / (2 * len(lower)))
    shown = np.searchsorted(np.sort(upper), levels, side="right") / len(lower)
    possible = np.searchsorted(np.sort(lower), levels, side="right") / len(lower)
    least, most = (shown - margin - alpha) / (1 - alpha), (possible + margin) / (1 - alpha)
    return np.clip(least, 0, 1), np.clip(most, 0, 1)
