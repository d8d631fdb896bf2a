"""Checks of the arguments that guarantees and learners have in common."""

from withstand.errors import InputError
from withstand.losses import Loss


def check_loss(loss: object) -> Loss:
    """Refuse what is not one of `ws.losses`."""
    if not isinstance(loss, Loss):
        raise InputError(f"the loss must be one of ws.losses, such as Ramp(0.01), not {loss!r}")
    return loss
