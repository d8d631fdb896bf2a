"""An exact limit on the difference between two shares that are measured on the same rows.

Each i.i.d. row is a win, a loss or a tie. Let q be the chance of a loss, and r that of a win if it is no loss, so
that the lead is r(1 − q) − q. Outcomes are ranked by a rough limit, and a pair (q, r) is rejected if it gives an
outcome ranked as high as the observed one with probability at most α. That is a valid test for any ranking, and
the least lead that it leaves is the limit (Buehler's construction). A small part of α first confines q to its
binomial interval, as Berger and Boos do.

The probability grows with r and falls with q, so rounding to a grid can always be done on the safe side.
"""

import math

import numpy as np
from scipy.special import ndtri
from scipy.stats import binom

from withstand.arrays import Floats, Ints
from withstand.statistics.binomial import lower_limit, upper_limit

FINE, COARSE = 160, 48  # steps of the grids
_SPARED = 0.04  # of α, to confine q


def lead_limit(wins: int, losses: int, rows: int, alpha: float, steps: int = FINE) -> float:
    """A limit that exceeds P(win) − P(loss) with probability at most `alpha`. Fewer `steps` only loosen it."""
    tail, deviate = _SPARED * alpha / 2, max(-float(ndtri(alpha)), 0.0)
    ends = np.array([lower_limit(losses, rows, tail), upper_limit(losses, rows, tail)])
    loss_chances = np.linspace(ends[0], ends[1], steps + 1)
    counts = _loss_counts(ends * rows, rows, deviate + 2, steps)
    win_chances = _win_chances(wins, losses, rows, ends, deviate + 2, steps)

    # Between two counts of losses the lesser stands for all, and between two chances of a loss likewise.
    below = binom.cdf(counts[1:] - 1, rows, loss_chances[:-1, None])
    weights = np.diff(below, prepend=0, append=1)
    needed = _wins_to_match(counts, wins, losses, deviate)
    matches = binom.sf(needed[:, None] - 1, (rows - counts)[:, None], win_chances)
    rejected = np.sum(weights @ matches <= (1 - _SPARED) * alpha, axis=1)

    least_win_chances = np.append(0.0, win_chances)[rejected]
    leads = least_win_chances * (1 - loss_chances[1:]) - loss_chances[1:]
    return float(leads[least_win_chances < 1].min(initial=(wins - losses) / rows))


def _wins_to_match(counts: Ints, wins: int, losses: int, deviate: float) -> Ints:
    """For each count of losses, the wins at which w − l − z·√(w + l + z²) reaches its observed value."""
    observed = wins - losses - deviate * math.sqrt(wins + losses + deviate**2)
    root = deviate / 2 + np.sqrt(np.maximum(1.25 * deviate**2 + 2 * counts + observed, 0))
    return np.ceil(root**2 - counts - deviate**2 - 1e-4).clip(min=0).astype(np.int64)


def _loss_counts(means: Floats, rows: int, reach: float, steps: int) -> Ints:
    """0, and counts of losses that go `reach` standard deviations beyond the `means`."""
    spreads = reach * (np.sqrt(means * (1 - means / rows)) + 1)
    counts = np.linspace(max(means[0] - spreads[0], 0), min(means[1] + spreads[1], rows), steps)
    return np.union1d([0], counts.astype(np.int64))


def _win_chances(wins: int, losses: int, rows: int, ends: Floats, reach: float, steps: int) -> Floats:
    """Values of r that span those at which the test turns, for every q between `ends`."""
    lead = (wins - losses) / rows
    spread = (math.sqrt(wins + losses - rows * lead**2 + 1) + 2) / rows
    leads = np.array([lead - reach * spread, lead])
    least, most = np.clip((leads + ends) / np.maximum(1 - ends, 1e-300), 0, 1)
    return np.linspace(least, most, steps)
