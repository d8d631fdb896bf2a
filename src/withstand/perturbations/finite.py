"""A finite family of maps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from withstand.arrays import Floats, Keys
from withstand.data.schema import Schema
from withstand.errors import InputError, first_line
from withstand.perturbations.base import Measure, Perturbation, check_size
from withstand.perturbations.wording import Description, name_of, some
from withstand.randomness import uniforms


@dataclass(repr=False, eq=False)
class Finite(Perturbation):
    """One of a list of maps is applied to the row.

    Every map is tried, so masses and verdicts are exact for any deterministic model. It has no size to scale.

    Parameters
    ----------
    functions : list of callable
        Each takes a batch in the form of `X` and returns it changed, row by row and in the same way every time. The
        identity is not added for you.
    weights : array, optional
        In proportion to each map's chance. By default they are even.

    Examples
    --------
    >>> import withstand as ws
    >>> flips = ws.Finite([lambda X: X, lambda X: -X], weights=[3, 1])
    >>> ws.error_mass(lambda X: X[:, 0] > 0, [[1.0]], [True], flips).value.tolist()
    [0.25]
    """

    functions: Sequence[Callable[[Any], Any]]
    weights: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not (
            isinstance(self.functions, Sequence) and self.functions and all(map(callable, self.functions))
        ):
            raise InputError("Finite takes a list of one or more functions")
        if self.weights is not None:
            check_size("each weight", self.weights)
            if np.shape(self.weights) != (len(self.functions),) or not np.any(self.weights):
                raise InputError(
                    f"Finite needs {len(self.functions)} weights, one for each function, not all 0"
                )

    def scaled(self, factor: float) -> "Finite":
        if factor != 1:
            raise InputError("a finite family of maps has no radius to scale")
        return Finite(self.functions, self.weights)

    def _measure(self, schema: Schema) -> "Family":
        weights = (
            np.ones(len(self.functions)) if self.weights is None else np.asarray(self.weights, np.float64)
        )
        return Family(schema, self.functions, weights / weights.sum())


@dataclass(eq=False)
class Family(Measure):
    """A measure on finitely many maps."""

    schema: Schema
    functions: Sequence[Callable[[Any], Any]]
    weights: Floats

    def apply(self, index: int, rows: Floats) -> Floats:
        """The rows under one of the maps."""
        return self.images(index, rows).rows

    def images(self, index: int, rows: Floats) -> "Images":
        return call_map(self.functions[index], self.schema, rows)

    def blocks(self, rows: Floats, values: int) -> Iterator[tuple[slice, "Images"]]:
        """Runs of the maps with their images, a map after a map. A run of several holds at most so many `values`."""
        for index in range(len(self.functions)):
            yield slice(index, index + 1), self.images(index, rows)

    def describe(self) -> Description:
        names = some(list(dict.fromkeys(map(name_of, self.functions))))
        evenly = "evenly" if np.ptp(self.weights) == 0 else "by weight"
        return Description(
            f"The row goes through one of {len(self.functions):,} maps, picked {evenly}: {names}."
        )

    def check_steady(self, rows: Floats) -> None:
        """Refuse maps that are random, or that look at the rest of the batch: their sets have no end."""
        some = rows[:16]
        for index in range(min(len(self.functions), 8)):
            first, again = self.apply(index, some), self.apply(index, some[: max(len(some) // 2, 1)])
            if not np.allclose(
                first[: len(again)],
                again,
                rtol=1e-4,
                atol=1e-6 * np.nan_to_num(np.abs(first)).max(),
                equal_nan=True,
            ):
                raise InputError(
                    f"function {index} of Finite gave a row two different images: each must change a row on its own, "
                    "and in the same way every time. For random changes, use a Warp"
                )

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        picks = np.searchsorted(np.cumsum(self.weights)[:-1], uniforms(keys, start, count), side="right")
        out = np.empty((len(rows), count, rows.shape[1]))
        for index in np.unique(picks).tolist():
            owners, draws = np.nonzero(picks == index)
            out[owners, draws] = self.apply(index, rows)[owners]
        return out


class Images(NamedTuple):
    """What a user's map returned."""

    rows: Floats
    returned: Any  # None if they are in the rows' own types


def call_map(function: Callable[..., Any], schema: Schema, rows: Floats, *arguments: Any) -> Images:
    """Call a user's map on a copy of the rows in the user's own form and types, and encode what it returns."""
    try:
        returned = function(schema.decode(schema.rounded(rows).copy()), *arguments)
        changed = schema.encode(returned)
    except Exception as error:
        raise InputError(f"a function of the perturbation failed: {first_line(error)}") from error
    if len(changed) != len(rows):
        raise InputError(f"a function of the perturbation returned {len(changed):,} rows for {len(rows):,}")
    for position in schema.categories:
        if np.any(changed[:, position] == -1):
            raise InputError(
                f"a function of the perturbation gave column {schema.columns[position]!r} a category that is "
                "not in the data: make it a pandas categorical that lists them all, or use Columns with swaps"
            )
    return Images(changed, returned)
