"""A map with random parameters: a rotation, a shift, a drift in gain."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from withstand.arrays import Floats, Keys
from withstand.data.schema import Schema
from withstand.errors import InputError
from withstand.perturbations.ball import Ball
from withstand.perturbations.base import Measure, Parametrised, Perturbation, Region, check_size
from withstand.perturbations.box import Box, Gaussian
from withstand.perturbations.finite import Finite, call_map
from withstand.perturbations.grids import fixed_warps, growth_and_spacing
from withstand.perturbations.images import PARAMETER_COUNTS, ImageWarp
from withstand.perturbations.wording import Description, name_of


@dataclass(repr=False, eq=False)
class Warp(Perturbation):
    """A map with random parameters: ``function(X, θ)``, where θ is a draw of `over` around zero.

    Parameters
    ----------
    function : callable
        It gets a batch in the form of `X`, and θ with shape (rows, parameters). A tensor `X` comes as a NumPy
        array. Two attributes of the function, if true, make promises: `additive`, that f(f(x, a), b) = f(x, a + b),
        which smoothing needs; and `differentiable`, that it also takes tensors, so that it can run on a network's
        device and be searched by gradient.
    over : Box, Ball or Gaussian
        With a size for each parameter, or one number for one parameter.

    Examples
    --------
    >>> import withstand as ws
    >>> drift = ws.Warp(lambda X, theta: X * (1 + theta), over=ws.Box(0.02))  # one gain for all columns
    >>> first, second = drift.sample([[1.0, 2.0]])[0]
    >>> bool(second == 2 * first != 2)
    True
    """

    function: Callable[[Any, Any], Any]
    over: Perturbation

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Warp takes a function of (X, θ), not {self.function!r}")
        if not isinstance(self.over, Box | Ball | Gaussian):
            raise InputError(f"a Warp draws its parameters from a Box, Ball or Gaussian, not {self.over!r}")

    @classmethod
    def image(
        cls,
        *,
        rotation: float = 0,
        shift: float = 0,
        brightness: float = 0,
        contrast: float = 0,
        bounds: tuple[float, float] | None = None,
        shape: tuple[int, ...] | None = None,
    ) -> "Warp":
        """Changes to an image, each uniform up to its size in either direction, and independent.

        Parameters
        ----------
        rotation : float, default 0
            In degrees.
        shift : float, default 0
            In pixels, along each axis.
        brightness : float, default 0
            In the units of the values.
        contrast : float, default 0
            A size of c multiplies each value's distance from the image's mean by exp(−c) to exp(c).
        bounds : (lower, upper), optional
            Clips the result.
        shape : tuple of int, optional
            That of an image, if the rows are flat.

        Returns
        -------
        Warp

        Examples
        --------
        >>> import withstand as ws
        >>> ws.Warp.image(rotation=10, shift=2).over
        Box(radius=[10, 2, 2])
        """
        sizes = {"rotation": rotation, "shift": shift, "brightness": brightness, "contrast": contrast}
        for name, size in sizes.items():
            if not isinstance(size, Real):
                raise InputError(f"{name} must be one number, its largest size, not {size!r}")
            check_size(name, size)
        changes = tuple(name for name, size in sizes.items() if size)
        if not changes:
            raise InputError("an image warp needs a rotation, shift, brightness or contrast above 0")
        radii = [sizes[name] for name in changes for _ in range(PARAMETER_COUNTS[name])]
        return cls(ImageWarp(changes, bounds, shape), Box(radii))

    def scaled(self, factor: float) -> "Warp":
        return Warp(self.function, self.over.scaled(factor))

    def cover(self, *, spacing: float | None = None, gamma: float | None = None) -> Finite:
        """The maps on a grid of θ. Give either `spacing` or `gamma`.

        Parameters
        ----------
        spacing : float, optional
            The grid comes within this share of the radius of every θ.
        gamma : float, optional
            The grid is that of tolerant RERM: over the set grown by 1 + γ, within γ/2 of the first radius.

        Returns
        -------
        Finite

        Examples
        --------
        >>> import withstand as ws
        >>> len(ws.Warp.image(rotation=10).cover(gamma=1.0).functions)
        4
        """
        growth, share = growth_and_spacing(spacing, gamma)
        grown = self if gamma is None else self.scaled(growth)
        return Finite(fixed_warps(grown.function, grown._parameters(), share))

    def _parameters(self) -> Region:
        sizes = self.over.get_params()
        cov = sizes.get("cov")
        count = np.size(sizes.get("radius", sizes.get("sigma"))) if cov is None else len(cov)
        parameters = self.over._measure(Schema((count,), names=tuple(getattr(cov, "columns", ())) or None))
        assert isinstance(parameters, Region)
        return parameters

    def _measure(self, schema: Schema) -> "Warped":
        return Warped(schema, self.function, self._parameters())


@dataclass(eq=False)
class Warped(Measure):
    """The image of a measure on parameters."""

    schema: Schema
    function: Callable[[Any, Any], Any]
    parameters: Region
    name = "a Warp"

    def __post_init__(self) -> None:
        self.bounded = self.parameters.bounded

    def origins(self, count: int) -> Floats:
        """The parameters' centre, for each of `count` rows."""
        return np.zeros((count, self.parameters.schema.width))

    def apply(self, rows: Floats, parameters: Floats) -> Floats:
        """Each row under its own parameters."""
        return call_map(self.function, self.schema, rows, parameters.copy()).rows

    def describe(self) -> Description:
        if isinstance(self.function, ImageWarp):
            return Description(self.function.summary(self.parameters))
        sizes = self.parameters.as_parameters()
        return Description(f"The row goes through {name_of(self.function)}, with random parameters: {sizes}.")

    def parametrised(self, rows: Floats) -> Parametrised:
        return Parametrised(
            self.parameters, self.origins(len(rows)), lambda owners, at: self.apply(rows[owners], at)
        )

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        parameters = self.parameters.draw(self.origins(len(rows)), keys, start, count)
        changed = self.apply(np.repeat(rows, count, axis=0), parameters.reshape(len(rows) * count, -1))
        return changed.reshape(len(rows), count, -1)

    def scaled(self, factor: float | Floats) -> "Warped":
        if np.ndim(factor):
            raise InputError("a Warp has no radius for each column")
        return Warped(self.schema, self.function, self.parameters.scaled(factor))
