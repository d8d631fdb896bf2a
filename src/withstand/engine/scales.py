"""The search for the largest scale of a perturbation at which each row is safe."""

import itertools
from collections.abc import Callable

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.methods import Case
from withstand.limits import LARGEST_SCALE


def largest_scales(
    is_safe: Callable[[Ints, Floats], Bools],
    count: int,
    halvings: int,
    largest: float = LARGEST_SCALE,
    most_trials: int | None = None,
) -> Floats:
    """Double or halve each row's scale until it is bracketed, and then close in.

    `is_safe(rows, scales)` must be sound, since the result is the last scale at which it held.
    """
    safe, unsafe = np.zeros(count), np.full(count, np.inf)
    active, trial = np.arange(count), np.ones(count)
    for _ in itertools.islice(itertools.count(), most_trials):
        if not len(active):
            break
        holds = is_safe(active, trial)
        safe[active[holds]], unsafe[active[~holds]] = trial[holds], trial[~holds]
        wide = unsafe[active] > safe[active] * (1 + 2.0**-halvings)
        active = active[wide & (safe[active] < largest) & (unsafe[active] > 1 / LARGEST_SCALE)]
        trial = np.where(np.isinf(unsafe[active]), 2 * safe[active], (safe[active] + unsafe[active]) / 2)
    return safe


def scale_limit(case: Case) -> float:
    """A model's tables hold only the numbers that are in reach at scale 1, so those sets cannot grow."""
    enclosure = case.measure.enclosure(np.zeros((0, case.measure.schema.width)))
    assert enclosure is not None
    grows = case.measure.moving & ~enclosure.product.swapped
    return 1.0 if grows[list(case.model.tables)].any() else LARGEST_SCALE
