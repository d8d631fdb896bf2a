"""Checks of the arguments that guarantees and learners have in common."""

import math
from contextlib import suppress
from numbers import Real
from typing import Any

from withstand.errors import InputError
from withstand.losses import Loss


def check_positive(name: str, value: Any, *, zero: bool = False) -> float:
    """`value` as a finite float above 0; `zero` admits 0."""
    with suppress(OverflowError):
        if isinstance(value, Real) and (0 < float(value) < math.inf or (zero and value == 0)):
            return float(value)
    raise InputError(f"{name} must be a finite number {'of at least' if zero else 'above'} 0, not {value!r}")


def check_loss(loss: object) -> Loss:
    """Refuse what is not one of `ws.losses`."""
    if not isinstance(loss, Loss):
        raise InputError(f"the loss must be one of ws.losses, such as Ramp(0.01), not {loss!r}")
    return loss
