"""Sandwich uniform convergence for a user's own pair of losses (Raman, Subedi and Tewari, Lemma 5.1)."""

import math

import numpy as np

from withstand.arrays import Floats
from withstand.bounds.capacity import Capacity
from withstand.bounds.checks import check_loss
from withstand.bounds.guarantee import Guarantee
from withstand.bounds.logs import LN2, log_sum
from withstand.bounds.terms import exact_minimiser, log_hoeffding
from withstand.bounds.uniform import uniform_convergence
from withstand.errors import InputError
from withstand.losses import Loss, Ramp, Threshold, WorstCase

_GRID = 2**14


def sandwich(
    vc: int | Capacity | Guarantee, judged: Loss, trained: Loss, between: Loss | None = None
) -> Guarantee:
    """Minimise `trained`, and be judged by the milder `judged`: the excess is u(δ/2) + b(δ/2) (RST Lemma 5.1).

    It takes 0 ≤ judged ≤ between ≤ trained ≤ 1, which is checked on a grid of error masses. u is the deviation of
    `between`.

    Parameters
    ----------
    vc : int, Capacity or Guarantee
        The class's VC dimension or capacity, or a guarantee whose `deviation` is u.
    judged, trained : Loss
        The loss that the learner is judged by, and the one that it minimises. Only `trained` may be
        ``WorstCase()``.
    between : Loss, optional
        By default the gentlest of the two losses and the ramp between their thresholds.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds, losses
    >>> bounds.sandwich(3, judged=losses.Threshold(0.1), trained=losses.Threshold(0.05)).name
    'ERM on Threshold(rho=0.05), through Ramp(rho=0.1, rho_star=0.05)'
    """
    for loss in (judged, trained):
        check_loss(loss)
    if isinstance(judged, WorstCase):
        raise InputError("no loss of the error mass lies above the worst case: see tolerant_rerm")
    ceiling = Threshold(0.0) if isinstance(trained, WorstCase) else trained
    middle = _gentlest(judged, ceiling) if between is None else check_loss(between)
    _check_order(judged, middle, ceiling)
    uniform = vc if isinstance(vc, Guarantee) else uniform_convergence(vc, middle)
    deviation = uniform._deviation
    if deviation is None:
        raise InputError(f"{uniform.name} is not about every model of a class, so it gives no deviation")
    penalty = vc.penalty if isinstance(vc, Capacity) else 0.0
    return Guarantee(
        f"ERM on {trained!r}, through {middle!r}",
        "RST 5.1",
        f"the learner's risk under {judged!r} is at most the best risk under {trained!r} plus the excess",
        (
            exact_minimiser(repr(trained)),
            f"{middle!r} lies between the two losses at every error mass; this was checked on a grid.",
            *uniform.assumptions,
        ),
        _excess=lambda n, confidence, size: log_sum(
            deviation(n, confidence + LN2, size), log_hoeffding(n, confidence + LN2 + penalty)
        ),
        _deviation=deviation,
        _size=uniform._size,
    )


def _gentlest(judged: Loss, trained: Loss) -> Loss:
    if isinstance(judged, Threshold) and isinstance(trained, Threshold) and trained.rho < judged.rho:
        return Ramp(judged.rho, trained.rho)
    return min(judged, trained, key=lambda loss: loss.lipschitz)


def _check_order(*losses: Loss) -> None:
    masses = _masses(losses)
    values = np.array([np.zeros_like(masses), *(loss(masses) for loss in losses), np.ones_like(masses)])
    names = ["0", *map(repr, losses), "1"]
    crossings = np.argwhere(np.diff(values, axis=0) < -1e-12)
    if len(crossings):
        level, point = crossings[0]
        raise InputError(
            f"the losses must satisfy 0 ≤ judged ≤ between ≤ trained ≤ 1, but {names[level]} is above "
            f"{names[level + 1]} at error mass {masses[point]:.6g}"
        )


def _masses(losses: tuple[Loss, ...]) -> Floats:
    """An even grid, with each corner of a built-in loss and the float just above it."""
    corners = [getattr(loss, name, 0.0) for loss in losses for name in ("rho", "rho_star")]
    beyond = [math.nextafter(corner, 1.0) for corner in corners]
    return np.unique(np.concatenate([np.linspace(0, 1, _GRID + 1), corners, beyond]))
