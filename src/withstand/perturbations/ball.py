"""The uniform measure on an ℓp ball."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from withstand.arrays import Bools, Floats, Keys
from withstand.data.schema import Schema
from withstand.errors import InputError
from withstand.kernels import kernel, subroutine
from withstand.perturbations import sphere
from withstand.perturbations.base import PerColumn, Perturbation, Region, check_size, per_column, times
from withstand.perturbations.enclosure import Enclosure
from withstand.perturbations.independent import Independent
from withstand.perturbations.wording import EXACT, UNCHANGED, Description, number
from withstand.randomness import normal, subkey, uniform


@dataclass(repr=False, eq=False)
class Ball(Perturbation):
    """Uniform in the closed ℓp ball of the numeric columns.

    Parameters
    ----------
    radius : number, array or {column: number}
        In the units of the data. With one for each column, the set is ‖change/radius‖ ≤ 1, and a column is exact if
        its radius is 0 or a mapping leaves it out.
    norm : float, default 2
        The exponent p, from 1 to ``math.inf``.

    Examples
    --------
    >>> import numpy as np
    >>> import withstand as ws
    >>> seen = ws.Ball(0.5).sample(np.zeros((100, 3)))
    >>> bool(np.linalg.norm(seen, axis=1).max() <= 0.5)
    True
    """

    radius: PerColumn
    norm: float = 2

    def __post_init__(self) -> None:
        check_size("radius", self.radius)
        if not (isinstance(self.norm, Real) and self.norm >= 1):
            raise InputError(f"norm must be a number from 1 to infinity, not {self.norm!r}")

    def scaled(self, factor: float) -> "Ball":
        return Ball(times(self.radius, factor), self.norm)

    def _measure(self, schema: Schema) -> Region:
        radii = per_column("radius", self.radius, schema)
        if self.norm == math.inf or np.count_nonzero(radii) <= 1:
            return Independent.of(schema, below=radii, above=radii)
        return NormBall(schema, radii, float(self.norm))


@dataclass(eq=False)
class NormBall(Region):
    """The set ‖change/radii‖ ≤ 1 for a finite norm. A missing value takes its part of a draw, and stays missing."""

    schema: Schema
    radii: Floats
    norm: float

    @property
    def moving(self) -> Bools:
        return self.radii > 0

    @property
    def dual(self) -> float:
        """The exponent of the dual norm."""
        return math.inf if self.norm == 1 else self.norm / (self.norm - 1)

    def describe(self) -> Description:
        summary = f"The row moves as a whole, uniformly within {self.as_parameters()}."
        is_table = len(self.schema.shape) == 1
        texts = [f"radius {number(radius)}" if radius else EXACT for radius in self.radii] if is_table else []
        return Description(summary if self.moving.any() else UNCHANGED, texts)

    def as_parameters(self, names: Sequence[str] = ()) -> str:
        radii = np.unique(self.radii[self.moving])
        size = number(radii[0]) if len(radii) == 1 else "1, with each change measured in its own radius"
        together = f"{', '.join(dict.fromkeys(names))}, together within " if names else ""
        return f"{together}an L{self.norm:g} ball of radius {size}"

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        out = np.zeros((len(rows), count, rows.shape[1]))
        _fill_changes(self.radii, self.norm, np.ascontiguousarray(keys), start, out)
        out += rows[:, None]
        return out

    def draw_by_column(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        if self.norm != 2:
            return super().draw_by_column(rows, keys, start, count)
        out, room = np.empty((*rows.shape, count)), (np.empty(256, np.uint64), np.empty((2, 256)))
        sphere.fill_draws(
            self.radii, np.ascontiguousarray(rows), np.ascontiguousarray(keys), start, *room, out
        )
        return out

    def scaled(self, factor: float | Floats) -> "NormBall":
        return NormBall(self.schema, self.radii * factor, self.norm)

    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        reach = self.radii * np.reshape(scale, (-1, 1))
        return rows - reach, rows + reach

    def enclosure(self, rows: Floats, scale: float | Floats = 1.0) -> Enclosure:
        return Enclosure.box(self.schema, *self.hull(rows, scale))._replace(radii=self.radii, norm=self.norm)

    def project(self, rows: Floats, points: Floats) -> Floats:
        points = np.where(self.moving & ~np.isnan(rows + points), points, rows)
        for shrink in (1 - 1e-15, 1 - 1e-12, 1 - 1e-9, 1 - 1e-6, 0.0):  # adding the change to a row rounds it
            lengths = vector_norms(
                np.nan_to_num(points - rows) / np.where(self.moving, self.radii, 1), self.norm
            )
            outside = lengths > 1
            if not outside.any():
                break
            points[outside] = rows[outside] + (points - rows)[outside] * (shrink / lengths[outside, None])
        return points

    def furthest(self, rows: Floats, directions: Floats, scale: float | Floats = 1.0) -> Floats:
        pulls = np.where(np.isnan(rows), 0.0, directions * self.radii)
        sizes = np.abs(pulls)
        if self.norm == 1:
            shape = (np.arange(rows.shape[1]) == sizes.argmax(axis=1)[:, None]).astype(np.float64)
        else:  # the case of equality in Hölder's inequality
            shape = (sizes / np.maximum(sizes.max(axis=1, keepdims=True), 1e-300)) ** (self.dual - 1)
            shape /= np.maximum(vector_norms(shape, self.norm), 1e-300)[:, None]
        return rows + np.sign(pulls) * shape * self.radii * np.reshape(scale, (-1, 1))


def vector_norms(vectors: Floats, norm: float) -> Floats:
    """Each row's ℓp norm, without overflow or underflow at large p."""
    largest = np.maximum(np.abs(vectors).max(axis=1), 1e-300)
    return np.asarray(largest * np.linalg.norm(vectors / largest[:, None], ord=norm, axis=1))


@subroutine
def _gamma_variate(shape: float, key: Any) -> float:
    """Marsaglia and Tsang's method, for a shape of at least 1."""
    offset = shape - 1 / 3
    counter = 0
    while True:
        deviate = normal(key, counter)
        cube = (1 + deviate / math.sqrt(9 * offset)) ** 3
        if cube > 0:
            log_ratio = deviate**2 / 2 + offset * (1 - cube + math.log(cube))
            if math.log(uniform(key, counter + 2)) < log_ratio:
                return offset * cube
        counter += 3


@subroutine
def _coordinate(norm: float, key: Any, column: int) -> tuple[float, float]:
    """A draw g with density proportional to exp(−|g|^norm), and |g|^norm."""
    if norm == 2:
        value = normal(key, 2 * column + 1) / math.sqrt(2.0)
        return value, value * value
    value = (2 * uniform(key, 2 * column + 1) - 1) * _gamma_variate(1 + 1 / norm, subkey(key, column)) ** (
        1 / norm
    )
    return value, abs(value) ** norm


@kernel
def _fill_changes(radii: Floats, norm: float, keys: Keys, start: int, out: Floats) -> None:
    """g/(Σ|g|^p + E)^(1/p) is uniform in the unit ball, for an exponential E (Barthe, Guédon, Mendelson, Naor)."""
    for row in range(len(keys)):
        for draw in range(out.shape[1]):
            key = subkey(keys[row], start + draw)
            total = -math.log(uniform(key, 0))
            for column in range(len(radii)):
                if radii[column] > 0:
                    out[row, draw, column], power = _coordinate(norm, key, column)
                    total += power
            shrink = total ** (-1 / norm)
            for column in range(len(radii)):
                out[row, draw, column] *= radii[column] * shrink
