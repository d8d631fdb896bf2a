"""What every perturbation offers.

A `Perturbation` is the user's description. Given the data's columns it becomes a `Measure`, which works on
encoded rows (see `withstand.schema`) and is what the engine and the learners use.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Keys
from withstand.errors import InputError
from withstand.parameters import Parameters
from withstand.randomness import row_keys, seed_from
from withstand.schema import Schema

PerColumn = Any  # a number, an array with an entry per column, or {column: number}


class Measure(ABC):
    """A perturbation of encoded rows."""

    schema: Schema
    bounded: bool = True  # whether it has a worst case

    @abstractmethod
    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        """Draws `start` to `start + count` around each row, with shape (rows, count, columns).

        A draw depends on its row's values, its row's key and its own number alone.
        """

    def scaled(self, factor: float | Floats) -> "Measure":
        """This measure with every radius times `factor`, which may have an entry per column."""
        raise InputError("this perturbation has no radius to scale")

    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats] | None:
        """The least box around each row's set, if it is known. `scale` may have an entry per row."""
        return None

    def values(self, rows: Floats, column: int) -> Floats | None:
        """The sorted values that a column takes in the rows' sets, or None if they are not few and known."""
        return None


class Region(Measure):
    """A measure whose sets have a known shape, so that they can be searched."""

    @property
    @abstractmethod
    def moving(self) -> Any:
        """A mask of the columns that can change."""

    @abstractmethod
    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def scaled(self, factor: float | Floats) -> "Region": ...

    @abstractmethod
    def project(self, rows: Floats, points: Floats) -> Floats:
        """A member of each row's set that is near its point: the point itself, if that is a member."""

    @abstractmethod
    def furthest(self, rows: Floats, directions: Floats, scale: float | Floats = 1.0) -> Floats:
        """The member of each row's set that lies furthest along its direction, up to rounding."""


class Perturbation(Parameters, ABC):
    """The base of all perturbations."""

    @abstractmethod
    def scaled(self, factor: float) -> "Perturbation":
        """A copy with every radius times `factor`."""

    def sample(self, X: Any, random_state: Any = 0) -> Any:
        """One perturbed copy of each row of `X`, in the same form."""
        measure, rows = bind(self, X)
        keys = row_keys(seed_from(random_state), np.arange(len(rows)))
        return measure.schema.decode(measure.draw(rows, keys, 0, 1)[:, 0])

    @abstractmethod
    def _measure(self, schema: Schema) -> Measure:
        """This perturbation of the given columns."""

    def _categories(self) -> dict[Hashable, list[Any]]:
        """The categories that it can turn a column into."""
        return {}


def bind(perturbation: Perturbation, X: Any) -> tuple[Measure, Floats]:
    """The perturbation's measure on the columns of `X`, and `X` as encoded rows."""
    if not isinstance(perturbation, Perturbation):
        raise InputError(f"the perturbation must be one such as Box(radius=0.1), not {perturbation!r}")
    schema = Schema.of(X, perturbation._categories())
    return perturbation._measure(schema), schema.encode(X)


def check_size(name: str, size: PerColumn) -> None:
    """Refuse a radius, or the like, that is not finite and at least 0 throughout."""
    try:
        values = np.asarray(list(size.values()) if isinstance(size, Mapping) else size, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, an array or {{column: number}}, not {size!r}") from None
    if np.any(values < 0):
        raise InputError(f"{name} must not be negative, but is {values.min():g}")
    if not np.isfinite(values).all():
        raise InputError(f"{name} must be a finite number")


def times(size: PerColumn, factor: float) -> PerColumn:
    """A per-column size times a factor, in the form that it has."""
    check_size("the scale", factor)
    if isinstance(size, Mapping):
        return {column: value * factor for column, value in size.items()}
    return np.asarray(size) * factor if isinstance(size, list | tuple) else size * factor


def per_column(name: str, size: PerColumn, schema: Schema, default: float = 0.0) -> Floats:
    """A size as a vector. One number goes to every numeric column; other columns keep the default."""
    vector = np.full(schema.width, default)
    if isinstance(size, Mapping) or (isinstance(size, pd.Series) and schema.names is not None):
        for column, value in size.items():
            vector[schema.position(column)] = value
    elif np.ndim(size) == 0:
        vector[schema.numeric] = size
    elif np.shape(size) == (schema.width,):
        vector[:] = size
    elif len(schema.shape) > 1 and _broadcasts(np.shape(size), schema.shape):
        vector[:] = np.broadcast_to(size, schema.shape).ravel()
    else:
        raise InputError(f"{name} has shape {np.shape(size)}, but each row has shape {schema.shape}")
    for position in schema.categories:
        if vector[position] != default:
            raise InputError(
                f"column {schema.columns[position]!r} holds categories, so it cannot have a {name}: "
                "give it swaps with Columns"
            )
    return vector


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    sizes = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in sizes)
