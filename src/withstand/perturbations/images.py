"""Rotation, shift, contrast and brightness as the function of a `Warp`.

It takes NumPy arrays or PyTorch tensors. PyTorch is never imported here: whoever has a tensor has imported it.
"""

import math
import sys
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import ndimage

from withstand.arrays import Floats
from withstand.errors import InputError, suggestion
from withstand.perturbations.base import Region

PARAMETER_COUNTS = {"rotation": 1, "shift": 2, "brightness": 1, "contrast": 1}
_UNITS = {
    "rotation": "rotation in degrees",
    "shift": "shift in pixels along an axis",
    "brightness": "brightness",
    "contrast": "log contrast",
}
_CHANNELS = (1, 2, 3, 4)


@dataclass(frozen=True)
class ImageWarp:
    """Changes a batch of images. θ holds the parameters of `changes`, in that order.

    An image is turned anticlockwise about its centre (degrees) and moved down and right (pixels), with one
    bilinear interpolation and zeros beyond its edge. Its values are then spread about their mean by
    exp(contrast), raised by the brightness, and clipped to `bounds`.
    """

    changes: tuple[str, ...]
    bounds: tuple[float, float] | None = None
    shape: tuple[int, ...] | None = None  # of an image, if the rows are flat

    differentiable = True

    def __post_init__(self) -> None:
        for change in self.changes:
            if change not in PARAMETER_COUNTS:
                raise InputError(f"an image has no change {change!r}; {suggestion(change, PARAMETER_COUNTS)}")
        if self.bounds is not None and not (
            _holds(self.bounds, Real, (2,)) and self.bounds[0] <= self.bounds[1]
        ):
            raise InputError(f"an image's bounds must be two numbers, (lower, upper), not {self.bounds!r}")
        if self.shape is not None and not (_holds(self.shape, Integral, (2, 3)) and min(self.shape) > 0):
            raise InputError(f"an image's shape must be such as (28, 28) or (3, 32, 32), not {self.shape!r}")

    @property
    def additive(self) -> bool:
        """Whether f(f(x, a), b) = f(x, a + b). Interpolation, an image's edge and clipping each break that."""
        return not self._moves and self.bounds is None

    @property
    def _moves(self) -> bool:
        return "rotation" in self.changes or "shift" in self.changes

    def summary(self, parameters: Region) -> str:
        names = [_UNITS[change] for change in self.changes for _ in range(PARAMETER_COUNTS[change])]
        clipped = "" if self.bounds is None else " Values are kept from {:g} to {:g}.".format(*self.bounds)
        return f"The image changes by its {parameters.as_parameters(names)}.{clipped}"

    def __call__(self, X: Any, theta: Any) -> Any:
        library = sys.modules["torch"] if hasattr(X, "detach") else np
        if library is np:
            X, theta = np.asarray(X, dtype=np.float64), np.asarray(theta, dtype=np.float64)
        else:
            X = X if X.is_floating_point() else X.float()
            theta = library.as_tensor(theta, dtype=X.dtype, device=X.device)
        given = self._by_name(theta, len(X))
        values = (self._moved(X, given, library) if self._moves else X).reshape(len(X), -1)
        if "contrast" in given:
            mean = values.mean(1)[:, None]
            values = mean + library.exp(given["contrast"]) * (values - mean)
        if "brightness" in given:
            values = values + given["brightness"]
        return (values if self.bounds is None else values.clip(*self.bounds)).reshape(X.shape)

    def _by_name(self, theta: Any, count: int) -> dict[str, Any]:
        ends = np.cumsum([0, *(PARAMETER_COUNTS[change] for change in self.changes)]).tolist()
        if tuple(theta.shape) != (count, ends[-1]):
            raise InputError(
                f"this warp has {ends[-1]} parameters for each of {count} rows, not shape {tuple(theta.shape)}"
            )
        return {change: theta[:, ends[index] : ends[index + 1]] for index, change in enumerate(self.changes)}

    def _moved(self, X: Any, given: dict[str, Any], library: Any) -> Any:
        shape = tuple(self.shape or X.shape[1:])
        if len(shape) not in (2, 3) or math.prod(shape) != math.prod(X.shape[1:]):
            raise InputError(
                f"rows of shape {tuple(X.shape[1:])} are not images"
                + (f" of shape {shape}" if self.shape else ": give their shape, such as (28, 28)")
            )
        images = channels_first(X.reshape(len(X), *shape))
        still = library.zeros_like(next(iter(given.values()))[:, 0])
        angle = given["rotation"][:, 0] * (math.pi / 180) if "rotation" in given else still
        down, right = given["shift"].T if "shift" in given else (still, still)
        cos, sin = library.cos(angle), library.sin(angle)
        # Where each pixel comes from, as (row, column) from the centre: undo the shift, then the turn.
        entries = [cos, sin, -(cos * down + sin * right), -sin, cos, sin * down - cos * right]
        sources = library.stack(entries, 1).reshape(-1, 2, 3)
        moved = _resample_arrays(images, sources) if library is np else _resample_tensors(images, sources)
        return library.moveaxis(moved, 1, -1) if has_channels_last(shape) else moved


def has_channels_last(shape: tuple[int, ...]) -> bool:
    """Whether an image is (height, width, channels): only its last side is short enough to be channels."""
    return len(shape) == 3 and shape[2] in _CHANNELS and shape[0] not in _CHANNELS


def channels_first(images: Any) -> Any:
    """A batch of images as (images, channels, height, width)."""
    if has_channels_last(tuple(images.shape[1:])):
        return images.swapaxes(1, 3).swapaxes(2, 3)
    return images[:, None] if images.ndim == 3 else images


def _resample_arrays(images: Floats, sources: Floats) -> Floats:
    centre = (np.array(images.shape[2:]) - 1) / 2
    turns = sources[:, :, :2]
    offsets = centre - turns @ centre + sources[:, :, 2]
    moved = np.empty(images.shape)
    for row, channel in np.ndindex(images.shape[:2]):
        moved[row, channel] = ndimage.affine_transform(
            images[row, channel], turns[row], offsets[row], order=1, mode="grid-constant"
        )
    return moved


def _resample_tensors(images: Any, sources: Any) -> Any:
    """`grid_sample` takes (column, row), and measures each from −1 to 1 across the image."""
    functional = sys.modules["torch"].nn.functional
    height, width = images.shape[2:]
    units = images.new_tensor([[1, height / width, 2 / width], [width / height, 1, 2 / height]])
    grid = functional.affine_grid(sources[:, [1, 0]][:, :, [1, 0, 2]] * units, images.shape, False)
    return functional.grid_sample(images, grid, align_corners=False)


def _holds(values: Any, kind: type, lengths: tuple[int, ...]) -> bool:
    return (
        isinstance(values, tuple | list)
        and len(values) in lengths
        and all(isinstance(value, kind) for value in values)
    )
