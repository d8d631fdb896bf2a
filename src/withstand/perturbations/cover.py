"""Finite covers: a grid of maps that comes close to every member of a set."""

from dataclasses import dataclass
from typing import Any

from withstand.arrays import Floats
from withstand.errors import InputError
from withstand.perturbations.ball import Ball
from withstand.perturbations.base import Perturbation, Region, bind
from withstand.perturbations.box import Box
from withstand.perturbations.finite import Finite
from withstand.perturbations.grids import FixedWarp as FixedWarp  # stored files look for it here
from withstand.perturbations.grids import growth_and_spacing, moved, offsets
from withstand.perturbations.warp import Warp


def cover(
    perturbation: Perturbation, X: Any = None, *, spacing: float | None = None, gamma: float | None = None
) -> Finite:
    """A finite family inside a set that has a map close to each of its members. Give `spacing` or `gamma`.

    Parameters
    ----------
    perturbation : Box, Ball or Warp
        The set to cover.
    X : array or DataFrame, optional
        Some rows, which a `Box` or `Ball` needs to tell which columns move.
    spacing : float, optional
        Close means within this share of the radius, in the set's own norm; for a `Warp`, in the space of its
        parameters.
    gamma : float, optional
        Make the cover of tolerant RERM: the set is grown by 1 + γ, and close means within γ/2 of the first radius.
        A halfspace that is right on that cover is right on the whole first set.

    Returns
    -------
    Finite

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> len(theory.cover(ws.Box(0.1), [[0.0, 0.0]], gamma=1.0).functions)
    16
    """
    if isinstance(perturbation, Warp):
        return perturbation.cover(spacing=spacing, gamma=gamma)
    if not isinstance(perturbation, Box | Ball):
        raise InputError(f"only a Box, Ball or Warp has a cover, not {perturbation!r}")
    growth, share = growth_and_spacing(spacing, gamma)
    grown = perturbation if gamma is None else perturbation.scaled(growth)
    if X is None:
        raise InputError("the cover of a Box or Ball needs some rows X, to tell which columns move")
    return Finite([Shift(grown, offset) for offset in offsets(bind(grown, X)[0], share)])


@dataclass(eq=False)
class Shift:
    """Moves each column by a share of its radius, from −1 to 1."""

    perturbation: Perturbation
    offset: Floats

    def __call__(self, X: Any) -> Any:
        measure, rows = bind(self.perturbation, X)
        assert isinstance(measure, Region)
        return measure.schema.decode(measure.rounded_inwards(rows, moved(measure, rows, self.offset)))
