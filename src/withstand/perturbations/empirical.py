"""Errors that were observed: a table of them, each equally likely."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Keys
from withstand.data.column_types import kind_of
from withstand.data.containers import unpack
from withstand.data.inputs import Kind
from withstand.data.schema import Schema
from withstand.errors import InputError, listing, suggestion
from withstand.perturbations.base import Perturbation, check_size, per_column, positions_of
from withstand.perturbations.finite import Family, Images
from withstand.perturbations.wording import EXACT, UNCHANGED, Description, number
from withstand.randomness import uniforms

MAX_ERRORS = 100_000  # rows of the table, each of which costs a prediction for every row of the data


@dataclass(repr=False, eq=False)
class Empirical(Perturbation):
    """One of a table of error vectors is added to the row, each equally likely.

    Every one is tried, so masses and verdicts are exact for any deterministic model, with any dependence between
    the columns. They are exact for this table: an error that it lacks is not covered, and that includes zero.

    Parameters
    ----------
    errors : array or DataFrame of shape (errors, columns)
        A frame goes by its columns' names, and a column that it leaves out is exact. An array has every column
        of the data, in their order. There may be up to 100,000 errors.

    Examples
    --------
    >>> import withstand as ws
    >>> errors = ws.Empirical([[-0.3], [-0.1], [0.1], [0.2]])
    >>> ws.error_mass(lambda X: X[:, 0] > 0, [[0.2]], [True], errors).value.tolist()
    [0.25]
    """

    errors: Any

    def __post_init__(self) -> None:
        table = _as_table(self.errors, "the errors")
        if len(table) > MAX_ERRORS:
            raise InputError(
                f"Empirical has {len(table):,} errors, and the limit is {MAX_ERRORS:,}: take a sample"
            )
        for name, column in table.items():
            if kind_of(column) != Kind.NUMBER or column.isna().any() or np.isinf(column.astype(float)).any():
                raise InputError(
                    f"the errors of column {name!r} must be finite numbers, and none may be missing"
                )

    @classmethod
    def from_repeats(cls, readings: Any, by: Any) -> Self:
        """The errors in repeated readings of the same parts.

        Each is a reading less its part's mean, times √(n/(n − 1)) for a part with n readings. Without that factor
        the spread would be too small, since the mean has followed the errors. Repeats cannot show a bias that
        all of a part's readings share.

        Parameters
        ----------
        readings : DataFrame or array
            A row for each reading. A frame's columns are left out if they hold no numbers, or never differ within a
            part. So are readings with a missing value, and parts that are left with one reading.
        by : column, or array with an entry for each reading
            Which part each reading is of.

        Returns
        -------
        Empirical

        Examples
        --------
        >>> import pandas as pd
        >>> import withstand as ws
        >>> readings = pd.DataFrame({"part": ["a", "a", "b", "b"], "length": [9.0, 11.0, 20.0, 20.0]})
        >>> ws.Empirical.from_repeats(readings, by="part").errors.length.round(2).tolist()
        [-1.41, 1.41, 0.0, 0.0]
        """
        errors = repeat_errors(_as_table(readings, "the readings"), by).reset_index(drop=True)
        if not _has_names(readings):
            return cls(errors.to_numpy())
        return cls(errors.loc[:, errors.any()])

    def scaled(self, factor: float) -> "Empirical":
        check_size("the scale", factor)
        table = _as_table(self.errors, "the errors").astype(np.float64) * factor
        return Empirical(table if _has_names(self.errors) else table.to_numpy())

    def _measure(self, schema: Schema) -> "Shifts":
        table = _as_table(self.errors, "the errors").astype(np.float64)
        positions = positions_of(
            "the errors", table.columns if _has_names(self.errors) else table.shape[1], schema
        )
        errors = np.zeros((len(table), schema.width))
        errors[:, positions] = table
        per_column("numeric error", np.abs(errors).max(axis=0), schema)
        return Shifts(schema, errors=errors)


@dataclass(eq=False)
class Shifts(Family):
    """The family that adds each row of `errors`. Its functions take encoded rows."""

    functions: Any = field(init=False)
    weights: Floats = field(init=False)
    errors: Floats
    scales_by_column = True
    name = "observed errors"

    def __post_init__(self) -> None:
        self.functions = [partial(np.add, error) for error in self.errors]
        self.weights = np.full(len(self.errors), 1 / len(self.errors))

    @property
    def moving(self) -> Bools:
        return np.asarray(self.errors.any(axis=0))

    def scaled(self, factor: float | Floats) -> "Shifts":
        return Shifts(self.schema, errors=self.errors * factor)

    def images(self, index: int, rows: Floats) -> Images:
        return Images(self.schema.rounded(self.functions[index](rows)), None)

    def blocks(self, rows: Floats, values: int) -> Iterator[tuple[slice, Images]]:
        size = max(1, values // max(rows.size, 1))
        for first in range(0, len(self.errors), size):
            shifted = rows + self.errors[first : first + size, None]
            yield (
                slice(first, first + size),
                Images(self.schema.rounded(shifted.reshape(-1, rows.shape[1])), None),
            )

    def check_steady(self, rows: Floats) -> None:
        """A shift is the same every time."""

    def describe(self) -> Description:
        summary = (
            f"One of {len(self.errors):,} observed error vectors is added to the row, each equally likely."
        )
        texts = [
            f"observed errors from {number(low)} to {number(high)}" if low or high else EXACT
            for low, high in zip(self.errors.min(axis=0), self.errors.max(axis=0), strict=True)
        ]
        return Description(summary if self.moving.any() else UNCHANGED, texts * (len(self.schema.shape) == 1))

    def draw(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        picks = (uniforms(keys, start, count) * len(self.errors)).astype(np.intp)
        return np.asarray(rows[:, None] + self.errors[picks])


def repeat_errors(readings: pd.DataFrame, by: Any) -> pd.DataFrame:
    """For each column of numbers, the readings' errors as `Empirical.from_repeats` defines them, by position."""
    if pd.api.types.is_list_like(by):
        if np.shape(by) != (len(readings),):
            raise InputError(
                f"by must name a column, or give the part of each of the {len(readings):,} readings"
            )
        parts = np.asarray(by)
    elif by in readings:
        parts, readings = readings[by].to_numpy(), readings.drop(columns=by)
    else:
        raise InputError(f"the readings have no column {by!r}; {suggestion(by, readings.columns)}")
    numbers = readings[[name for name, column in readings.items() if kind_of(column) == Kind.NUMBER]]
    values = pd.DataFrame(numbers.to_numpy(np.float64, na_value=np.nan), columns=numbers.columns)
    for name in values.columns[np.isinf(values).any()]:
        raise InputError(f"column {name!r} of the readings has an infinite value")
    codes = pd.factorize(parts)[0]
    # From a part's first reading, so that equal readings have errors of exactly 0.
    offsets = (values - values.groupby(codes).transform("first"))[codes >= 0]
    offsets.loc[:, ~offsets.any()] = 0.0  # a gap in a column that never differs costs no reading
    offsets = offsets.dropna()
    codes = codes[offsets.index]
    counts = np.bincount(codes)[codes]
    errors = (offsets - offsets.groupby(codes).transform("mean"))[counts > 1]
    if not np.any(counts > 1):
        raise InputError("no part has two complete readings, so there are no errors to see")
    if not errors.any(axis=None):
        raise InputError(
            "no column of numbers differs between the readings of a part, so there are no errors"
        )
    counts = counts[counts > 1]
    return errors.mul(np.sqrt(counts / (counts - 1)), axis=0)


def _has_names(table: Any) -> bool:
    return hasattr(table, "columns")


def _as_table(given: Any, subject: str) -> pd.DataFrame:
    """A frame of any kind, or an array, with a column for each value of one input."""
    try:
        data = unpack(given)[1]
        table = data if isinstance(data, pd.DataFrame) else pd.DataFrame(np.reshape(data, (len(data), -1)))
    except (TypeError, ValueError):
        raise InputError(
            f"{subject} must be a table with one or more rows, and a column for each column"
        ) from None
    if table.columns.has_duplicates:
        raise InputError(
            f"column names repeat in {subject}: {listing(table.columns[table.columns.duplicated()])}"
        )
    return table
