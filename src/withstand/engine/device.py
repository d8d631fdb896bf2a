"""Measures on a PyTorch device: draws around flat rows of tensors, and the spaces that training's attack moves in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from withstand.arrays import Keys
from withstand.engine.attacks.climbing import is_continuous
from withstand.engine.device_noise import normals, signed_uniforms
from withstand.errors import InputError, first_line
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent
from withstand.perturbations.warp import Warped

_TINY = 1e-30


def device_draws(
    measure: Measure, rows: Tensor, keys: Keys, start: int, count: int, remainders: Tensor | None = None
) -> Tensor:
    """As `measure.draw`, with other numbers of the same law. The measure must pass `draws_on_device`.

    `remainders` are what the rows lost in being rounded to their type. They are added before the last rounding.
    """
    if isinstance(measure, Warped):
        parameters = measure.parameters.draw(measure.origins(len(rows)), keys, start, count)
        copies = rows.repeat_interleave(count, dim=0)
        changed = warped(measure, copies, rows.new_tensor(parameters).reshape(len(copies), -1))
        return changed.reshape(len(rows), count, -1)
    changes = _changes(measure, rows, keys, start, count)
    if remainders is not None:
        changes.add_(remainders[:, None])
    draws = changes.add_(rows[:, None])
    if isinstance(measure, Independent):  # two passes are quicker than clamp's one with tensor limits
        if np.isfinite(measure.rules.minimum).any():
            draws.clamp_min_(rows.new_tensor(measure.rules.minimum))
        if np.isfinite(measure.rules.maximum).any():
            draws.clamp_max_(rows.new_tensor(measure.rules.maximum))
    return draws


def draws_on_device(measure: Measure) -> bool:
    """Whether it is a box, Gaussian noise, a Euclidean ball, or a warp whose function takes tensors."""
    if isinstance(measure, Independent):
        rules = measure.rules
        return is_continuous(measure) and (
            measure.bounded or bool(np.all((rules.sigma > 0) == measure.moving))
        )
    if isinstance(measure, NormBall):
        return measure.norm == 2
    return isinstance(measure, Warped) and bool(getattr(measure.function, "differentiable", False))


def warped(measure: Warped, rows: Tensor, parameters: Tensor) -> Tensor:
    """Each row under its own parameters."""
    try:
        inputs = rows.reshape(len(rows), *measure.schema.shape).clone()
        return measure.function(inputs, parameters).reshape(rows.shape)
    except Exception as error:
        raise InputError(f"a function of the perturbation failed: {first_line(error)}") from error


def _changes(measure: Measure, rows: Tensor, keys: Keys, start: int, count: int) -> Tensor:
    if isinstance(measure, NormBall):
        # A uniform point on the sphere, less two of its coordinates, is uniform in the ball.
        noise = normals(keys, start, count, rows, spare=2)
        noise[..., :-2] *= rows.new_tensor(measure.moving)
        lengths = torch.linalg.vector_norm(noise, dim=2, keepdim=True).clamp_min_(_TINY)
        return (noise[..., :-2] / lengths).mul_(rows.new_tensor(measure.radii))
    assert isinstance(measure, Independent)
    rules = measure.rules
    if not measure.bounded:
        return normals(keys, start, count, rows).mul_(rows.new_tensor(rules.sigma))
    reach = rows.new_tensor((rules.above + rules.below) / 2)
    if rules.relative.any():
        reach = (reach + rows.new_tensor(rules.relative) * rows.abs())[:, None]
    changes = signed_uniforms(keys, start, count, rows).mul_(reach)
    if np.any(rules.above != rules.below):
        changes.add_(rows.new_tensor((rules.above - rules.below) / 2))
    return changes


class UnitSets(ABC):
    """Each row's set, as the image of a unit ball. A point of that ball is a position."""

    @abstractmethod
    def inputs(self, positions: Tensor) -> Tensor:
        """The members at these positions, differentiably."""

    @abstractmethod
    def origins(self) -> Tensor:
        """The position of each row itself, or the nearest."""

    @abstractmethod
    def step(self, positions: Tensor, gradients: Tensor, size: float) -> Tensor:
        """A step of steepest ascent in the ball's norm, and back into the ball."""

    def scattered(self, keys: Keys, number: int) -> Tensor:
        """A random position for each row, to start from."""
        origins = self.origins()
        noise = signed_uniforms(keys, number, 1, origins)[:, 0]
        return self.step(noise, noise, 0.0)


def unit_sets(measure: Measure, rows: Tensor) -> UnitSets | None:
    """The sets around flat rows, if gradients can search them. Steps and swaps are searched by their hull."""
    if isinstance(measure, NormBall):
        return _Ellipsoids(rows, rows.new_tensor(measure.radii), measure.norm)
    if isinstance(measure, Independent):
        rules = measure.rules
        shared = rows.new_tensor(rules.relative) * rows.abs()
        bounds = rows.new_tensor(rules.minimum), rows.new_tensor(rules.maximum)
        lower = (rows - rows.new_tensor(rules.below) - shared).clamp(*bounds)
        upper = (rows + rows.new_tensor(rules.above) + shared).clamp(*bounds)
        return _Boxes(rows, (lower + upper) / 2, ((upper - lower) / 2).nan_to_num())
    if isinstance(measure, Warped) and draws_on_device(measure):
        parameters = unit_sets(measure.parameters, rows.new_tensor(measure.origins(len(rows))))
        assert parameters is not None
        return Warps(rows, measure, parameters)
    return None


@dataclass
class _Boxes(UnitSets):
    rows: Tensor
    centres: Tensor
    reaches: Tensor

    def inputs(self, positions: Tensor) -> Tensor:
        return torch.addcmul(self.centres, self.reaches, positions)

    def origins(self) -> Tensor:
        return ((self.rows - self.centres) / self.reaches).nan_to_num().clamp(-1, 1)

    def step(self, positions: Tensor, gradients: Tensor, size: float) -> Tensor:
        return positions.add(gradients.sign(), alpha=size).clamp_(-1, 1)


@dataclass
class _Ellipsoids(UnitSets):
    rows: Tensor
    radii: Tensor
    norm: float

    def inputs(self, positions: Tensor) -> Tensor:
        return torch.addcmul(self.rows, self.radii, positions)

    def origins(self) -> Tensor:
        return torch.zeros_like(self.rows)

    def step(self, positions: Tensor, gradients: Tensor, size: float) -> Tensor:
        shares = gradients.abs() / gradients.abs().amax(dim=1, keepdim=True).clamp_min(_TINY)
        # Hölder's inequality is tight at these powers. In the ℓ1 norm, only the steepest columns move.
        shape = (shares == 1).to(shares.dtype) if self.norm == 1 else shares ** (1 / (self.norm - 1))
        moved = positions + size * gradients.sign() * shape / self._lengths(shape).clamp_min(_TINY)
        moved = moved * (self.radii > 0)
        return moved / self._lengths(moved).clamp_min(1)

    def _lengths(self, vectors: Tensor) -> Tensor:
        largest = vectors.abs().amax(dim=1, keepdim=True).clamp_min(_TINY)
        return largest * torch.linalg.vector_norm(vectors / largest, self.norm, dim=1, keepdim=True)


@dataclass
class Warps(UnitSets):
    """The images of each row over a space of parameters."""

    rows: Tensor
    measure: Warped
    parameters: UnitSets

    def inputs(self, positions: Tensor) -> Tensor:
        return warped(self.measure, self.rows, self.parameters.inputs(positions))

    def origins(self) -> Tensor:
        return self.parameters.origins()

    def step(self, positions: Tensor, gradients: Tensor, size: float) -> Tensor:
        return self.parameters.step(positions, gradients, size)
