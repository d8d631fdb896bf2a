"""Which nesting a noise and a set have."""

from dataclasses import replace

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.independent import Independent
from withstand.perturbations.metric import Balls
from withstand.perturbations.warp import Warped
from withstand.smoothing.column_nesting import ColumnNesting
from withstand.smoothing.nesting import BallNesting, MetricNesting, Nesting, NotNested, is_clipped


def nesting_of(noise: Measure, attack: Measure) -> Nesting:
    """The nesting of `attack` under `noise`. Raises `NotNested` if they have none."""
    if not attack.bounded:
        raise NotNested("a set with Gaussian columns is unbounded, so it has no worst case to certify")
    if isinstance(noise, Independent):
        return ColumnNesting(noise, attack)
    if isinstance(noise, NormBall):
        return BallNesting(noise, attack)
    if isinstance(noise, Balls):
        return MetricNesting(noise, attack)
    if isinstance(noise, Warped):
        return _WarpNesting(noise, attack)
    raise NotNested("the maps of a finite family need not compose, so smoothing over them certifies nothing")


def sigmas(noise: Measure) -> Floats | None:
    """The standard deviations of noise that is plainly Gaussian: in its columns, or in a warp's parameters."""
    if isinstance(noise, Warped):
        return sigmas(noise.parameters)
    if not isinstance(noise, Independent) or noise.bounded:
        return None
    plain = (noise.rules.sigma > 0) & (noise.rules.step == 0)
    return noise.rules.sigma if np.all(plain | ~noise.moving) else None


def round_ball(noise: Measure, radii: Floats) -> Measure:
    """The ℓ2 ball with these radii, in the space of `sigmas`."""
    if isinstance(noise, Warped):
        return replace(noise, parameters=NormBall(noise.parameters.schema, radii, 2.0))
    return NormBall(noise.schema, radii, 2.0)


class _WarpNesting(Nesting):
    """If f(f(x, a), b) = f(x, a + b), then a shift of the input's parameters is a shift of the noise's."""

    def __init__(self, noise: Warped, attack: Measure) -> None:
        super().__init__(noise)
        if not (
            isinstance(attack, Warped)
            and attack.function == noise.function
            and attack.parameters.schema.shape == noise.parameters.schema.shape
        ):
            raise NotNested("the set is not made by the warp that the model is smoothed over")
        if not getattr(noise.function, "additive", False):
            raise NotNested(
                "two warps in a row need not be the warp of their summed parameters: "
                "if they always are, set additive = True on the function"
            )
        if is_clipped(noise.parameters) or is_clipped(attack.parameters):
            raise NotNested("the warp's parameters have bounds, so they do not add")
        self._inner, self._origins = nesting_of(noise.parameters, attack.parameters), noise.origins
        self.shift_method = self._inner.shift_method
        if isinstance(self._inner.grown, Region):
            self.grown = replace(noise, parameters=self._inner.grown)

    def shift_limit(self, centres: Floats, live: Bools, scales: Floats) -> Floats:
        origins = self._origins(len(centres))
        return self._inner.shift_limit(origins, origins == 0, scales)

    def grown_limit(self, centres: Floats, live: Bools) -> Floats:
        origins = self._origins(len(centres))
        return self._inner.grown_limit(origins, origins == 0)
