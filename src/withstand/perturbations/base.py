"""What every perturbation offers.

A `Perturbation` is the user's description. Given the data's columns it becomes a `Measure`, which works on
encoded rows (see `withstand.schema`) and is what the engine and the learners use.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.data.containers import index_of, with_index
from withstand.data.inputs import Named, Signature
from withstand.data.schema import Schema
from withstand.errors import InputError, listing
from withstand.parameters import Parameters
from withstand.perturbations.enclosure import Enclosure as Enclosure
from withstand.perturbations.wording import Description
from withstand.randomness import row_keys, seed_from

PerColumn = Any  # a number, an array with an entry per column, or {column: number}


class Measure(ABC):
    """A perturbation of encoded rows."""

    schema: Schema
    bounded: bool = True  # whether it has a worst case
    projects = False  # whether `project` gives a member
    scales_by_column = False  # whether `scaled` takes a factor for each column
    fills_enclosure = True  # false if columns move together, so that parts of the enclosure hold no member
    name = "this perturbation"

    @abstractmethod
    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        """Draws `start` to `start + count` around each row, with shape (rows, count, columns).

        A draw depends on its row's values, its row's key and its own number alone.
        """

    def draw_by_column(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        """The same draws, up to rounding, in a C array of shape (rows, columns, count)."""
        return np.ascontiguousarray(self.draw(rows, keys, start, count).transpose(0, 2, 1), np.float64)

    def scaled(self, factor: float | Floats) -> "Measure":
        """This measure with every radius times `factor`, which may have an entry per column."""
        raise InputError("this perturbation has no radius to scale")

    def enclosure(self, rows: Floats, scale: float | Floats = 1.0) -> Enclosure | None:
        """What holds each row's set, if that is known. `scale` may have an entry per row."""
        return None

    def narrowed(self, rows: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Boxes within the given parts of the rows' enclosures that still hold every member in those parts.

        There is a row for each part. A part with no member may come back with lower > upper in some column.
        """
        return lower, upper

    def describe(self) -> Description:
        """How a row is changed, in plain words and in the units of the user's own columns."""
        return Description(f"The row changes as in {self.name}.")

    def project(self, rows: Floats, points: Floats) -> Floats:
        """If it `projects`, a member of each row's set that is near its point: the point itself, if that is one."""
        return points

    def furthest(self, rows: Floats, directions: Floats, scale: float | Floats = 1.0) -> Floats:
        """The point of each row's enclosure that lies furthest along its direction, up to rounding."""
        enclosure = self.enclosure(rows, scale)
        assert enclosure is not None
        lower, upper = enclosure[:2]
        return np.where(directions > 0, upper, np.where(directions < 0, lower, np.clip(rows, lower, upper)))

    def parametrised(self, rows: Floats) -> "Parametrised | None":
        """The rows' sets as the images of a `Region`, if they are, so that they can be searched."""
        return None

    @property
    def moving(self) -> Bools:
        """A mask of the columns that may change."""
        return ~self.schema.ignored

    @property
    def sized(self) -> Bools:
        """A mask of the columns that have an error of their own, and do not just follow others."""
        return self.moving

    @property
    def idle(self) -> Bools:
        """A mask of the columns whose changes never reach the model."""
        return self.moving & self.schema.ignored

    def check(self, rows: Floats) -> None:  # noqa: B027
        """Refuse rows that have no set."""

    def to_import(self, rows: Floats) -> tuple["Measure", Floats]:
        """A measure and rows whose sets hold every kind of input that these rows can become."""
        return self, rows

    def misfits(self, rows: Floats) -> Ints:
        """For each column, in how many rows it is far from what its formula gives."""
        return np.zeros(rows.shape[1], dtype=np.int64)

    def strays(self, rows: Floats) -> Ints:
        """For each column, how many rows lie outside of its bounds."""
        return np.zeros(rows.shape[1], dtype=np.int64)

    def cautions(self) -> Iterator[str]:
        """A sentence on each rule that has no effect."""
        if np.any(idle := self.idle):
            names = listing(self.schema.columns[position] for position in np.flatnonzero(idle))
            yield f"The model does not take column {names}, so the rule for it changes nothing."
        yield from self._void_rules()

    def _void_rules(self) -> Iterator[str]:
        """A sentence on each rule that changes nothing, whatever the model."""
        return iter(())

    def contains(self, rows: Floats, points: Floats) -> Bools:
        """Where a point is known to be in its row's set."""
        return np.zeros(len(rows), dtype=bool)

    def rounded_inwards(self, rows: Floats, members: Floats) -> Floats:
        """Members as the user's narrow floats store them."""
        return self.schema.rounded(members)

    def values(self, rows: Floats, column: int) -> Floats | None:
        """The sorted values that a column takes in the rows' sets, or None if they are not few and known."""
        enclosure = self.enclosure(rows)
        if enclosure is None or np.any(enclosure.lower[:, column] < enclosure.upper[:, column]):
            return None
        return np.unique(enclosure.lower[~np.isnan(rows[:, column]), column])


class Region(Measure):
    """A measure whose sets have a known shape, such as a box or a ball, with a size for each column."""

    projects = True
    scales_by_column = True

    @abstractmethod
    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        """A box around each row's set, the least if it `fills_enclosure`. `scale` may have an entry per row."""

    @abstractmethod
    def scaled(self, factor: float | Floats) -> "Region": ...

    @abstractmethod
    def as_parameters(self, names: Sequence[str] = ()) -> str:
        """The region in words, as the parameters of a map, which may have names."""

    def parametrised(self, rows: Floats) -> "Parametrised":
        return Parametrised(self, rows, lambda owners, points: points)

    def contains(self, rows: Floats, points: Floats) -> Bools:
        return np.asarray(~changed(self.project(rows, points), points).any(axis=1))

    def rounded_inwards(self, rows: Floats, members: Floats) -> Floats:
        """Each value moves towards its row, and so stays in the set."""
        if not self.schema.single_precision:
            return members
        anchors, rounded = self.project(rows, rows), self.schema.rounded(members)
        sides = np.sign(members - anchors)
        for size in (2, 4):
            beyond = (self.schema.float_sizes == size) & ((rounded - members) * sides > 0)
            towards = -sides[beyond] * np.inf
            rounded[beyond] = np.nextafter(rounded[beyond].astype(f"f{size}"), towards.astype(f"f{size}"))
        return rounded


class Parametrised(NamedTuple):
    """Sets that are the images of a region's sets around `centres`."""

    region: Region
    centres: Floats
    realise: Callable[
        [Ints, Floats], Floats
    ]  # the members at some points, given the row that each belongs to


class Perturbation(Parameters, ABC):
    """The base of all perturbations, for type annotations and `isinstance`.

    Each is a set of changes to a row, with a probability measure on it. For errors that none of the library's own
    describes, use a `Warp`, a `Finite` family or an `Empirical` table.

    Examples
    --------
    >>> import withstand as ws
    >>> isinstance(ws.Box(0.1), ws.Perturbation)
    True
    """

    @abstractmethod
    def scaled(self, factor: float) -> "Perturbation":
        """A copy with every size times `factor`.

        Parameters
        ----------
        factor : float
            The multiple, of at least 0.

        Returns
        -------
        Perturbation
            A new one. This one stays as it is.
        """

    def sample(self, X: Any, random_state: Any = 0) -> Any:
        """Draw one perturbed copy of each row.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        random_state : int, NumPy generator or None, default 0
            The seed. None takes a fresh one.

        Returns
        -------
        array or DataFrame
            In the form of `X`.
        """
        measure, rows = bind(self, X, carries=True)
        keys = row_keys(seed_from(random_state), np.arange(len(rows)))
        return with_index(measure.schema.decode(measure.draw(rows, keys, 0, 1)[:, 0]), index_of(X))

    @abstractmethod
    def _measure(self, schema: Schema) -> Measure:
        """This perturbation of the given columns."""

    def _named(self) -> Named:
        """The values that it turns a column from, or into."""
        return ()

    def _reads(self) -> Sequence[Hashable]:
        """The columns that its rules for others depend on, whether or not the model takes them."""
        return ()

    def _size_columns(self) -> Sequence[str]:
        """Those of them that give sizes."""
        return ()

    def _carried(self, schema: Schema, count: int) -> dict[str, Floats]:
        """Its own values for each of `count` rows, by the names of the columns that are to carry them."""
        return {}

    def _origins(self) -> Named:
        """Those from which it expects some row to start."""
        return ()


def bind(
    perturbation: Perturbation,
    X: Any,
    signature: Signature | None = None,
    earlier: Schema | None = None,
    carries: bool = False,
) -> tuple[Measure, Floats]:
    """The perturbation's measure on the columns of `X`, and `X` as encoded rows. See `Schema.of`.

    If the caller `carries` columns that are not the user's, the perturbation may have sizes for each row.
    """
    check_perturbation(perturbation)
    schema = Schema.of(X, signature, perturbation._named(), earlier, perturbation._size_columns())
    rows = schema.encode(X)
    if carries and (carried := perturbation._carried(schema, len(rows))):
        schema = schema.carrying({name: float(values.max()) for name, values in carried.items()})
        rows = np.column_stack([rows, *carried.values()])
    measure = perturbation._measure(schema)
    measure.check(rows)
    return measure, rows


def check_perturbation(perturbation: Any) -> None:
    if not isinstance(perturbation, Perturbation):
        raise InputError(f"the perturbation must be one such as Box(radius=0.1), not {perturbation!r}")


def changed(rows: Floats, points: Floats) -> Bools:
    """Where two values differ. A missing one equals another."""
    return (rows != points) & ~(np.isnan(rows) & np.isnan(points))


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
    """A size as a vector. One number goes to each column that the model reads as a number."""
    vector = np.full(schema.width, default)
    if isinstance(size, Mapping) or (isinstance(size, pd.Series) and schema.names is not None):
        for column, value in size.items():
            vector[schema.position(column)] = value
    elif np.ndim(size) == 0:
        vector[schema.numeric] = size
    elif np.shape(size) == (schema.width,):
        vector[:] = size
    elif schema.carried and np.shape(size) == schema.shape:
        vector[: schema.shape[0]] = size
    elif schema.kept is not None and np.shape(size) == schema.kept.shape:
        vector[:] = np.asarray(size)[schema.kept]
    elif len(schema.shape) > 1 and _broadcasts(np.shape(size), schema.shape):
        vector[:] = np.broadcast_to(size, schema.shape).ravel()
    else:
        advice = ": here, sizes for each row must be a column of the data that Columns names"
        raise InputError(
            f"{name} has shape {np.shape(size)}, but each row has shape {schema.shape}"
            + advice * (np.ndim(size) == 2 and len(schema.shape) == 1)
        )
    for position in schema.coded:
        if vector[position] != default:
            raise InputError(
                f"column {schema.columns[position]!r} holds categories, so it cannot have a {name}: "
                "give it swaps with Columns"
            )
    return vector


def positions_of(subject: str, columns: Sequence[Hashable] | int, schema: Schema) -> list[int]:
    """Where the columns of a frame stand in the data. An array, given by its width, must have them all."""
    if isinstance(columns, int):
        if columns != (width := math.prod(schema.shape)):
            raise InputError(f"there are {columns:,} columns in {subject}, and {width:,} in the data")
        return list(range(columns))
    try:
        return [schema.position(name) for name in columns]
    except InputError as error:
        raise InputError(f"{subject} must name columns of the data: {error}") from None


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    sizes = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in sizes)
