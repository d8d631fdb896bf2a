"""From the user's columns to the inputs of a learner's trees or halfspaces."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.data.column_types import Codes, Numbers
from withstand.data.inputs import NUMBER, UNSTATED, Input, Kind
from withstand.data.schema import Schema
from withstand.models.geometry import Feature

MAX_LEVELS = 100  # of a text column, that get an input of their own


@dataclass(eq=False)
class Encoding:
    """Numbers pass through, and a text column becomes an indicator for each of its commonest categories.

    This is fitted state, so model files hold it: keep its fields as they are.
    """

    shape: tuple[int, ...]
    names: tuple[Hashable, ...] | None
    categories: dict[int, list[Any]]  # by column
    columns: Ints  # for each input, the column that it comes from
    levels: Floats  # for each input, the position of its category; NaN for "is missing", and −1 for a number
    fill: Floats | None = None  # for each input, what stands in for a missing number

    @classmethod
    def of(cls, schema: Schema, rows: Floats, weights: Floats) -> Self:
        """The encoding whose categories are the schema's, so that it applies to that schema's rows."""
        levels = [
            _levels(rows[:, column], weights) if column in schema.categories else [-1.0]
            for column in range(schema.width)
        ]
        return cls(
            schema.shape,
            schema.names,
            {column: known.tolist() for column, known in schema.categories.items()},
            np.repeat(np.arange(schema.width), [len(each) for each in levels]),
            np.concatenate(levels),
        )

    def compact(self) -> Self:
        """The same encoding of the user's input, without the categories that have no indicator."""
        levels, categories = self.levels.copy(), {}
        for column, known in self.categories.items():
            own = np.flatnonzero((self.columns == column) & (self.levels >= 0))
            categories[column] = [_as_builtin(known[int(level)]) for level in self.levels[own]]
            levels[own] = np.arange(len(own))
        return type(self)(self.shape, self.names, categories, self.columns, levels, self.fill)

    @property
    def is_identity(self) -> bool:
        return not self.categories and self.fill is None

    def column_name(self, column: int) -> str:
        """A column that has no name in words goes by its position, as x0, x1 and so on."""
        name = self.names[column] if self.names else column
        return name if isinstance(name, str) else f"x{name}"

    def input_name(self, index: int) -> str:
        """A number's column, or what an indicator says."""
        column, level = int(self.columns[index]), self.levels[index]
        name = self.column_name(column)
        if level == -1:
            return name
        return (
            f"{name} is missing" if np.isnan(level) else f"{name} = {self.categories[column][int(level)]!r}"
        )

    def features(self) -> list[Feature]:
        """How each input depends on the user's columns."""
        return [
            Feature(column, "table" if column in self.categories else "affine")
            for column in self.columns.tolist()
        ]

    def transform(self, X: Any) -> Floats:
        """The inputs for data in the user's form. An unseen category has all its indicators at 0."""
        types = tuple(
            Codes(np.fromiter(self.categories[column], dtype=object))
            if column in self.categories
            else Numbers()
            for column in range(self.shape[0] if self.categories else 1)
        )
        return self.expand(Schema(self.shape, names=self.names, types=types).encode(X))

    def inputs(self) -> tuple[Input, ...]:
        """What the learner takes. A column that had no values in training tells nothing."""
        stated = {
            at: Input(Kind.CATEGORY, tuple(known)) if known else UNSTATED
            for at, known in self.categories.items()
        }
        return tuple(stated.get(column, NUMBER) for column in range(self.shape[0]))

    def expand(self, rows: Floats) -> Floats:
        """The inputs for encoded rows, which lie along the last axis."""
        inputs = rows
        if self.categories:
            inputs = np.take(rows, self.columns, axis=-1)
            text = self.levels != -1
            codes, levels = inputs[..., text], self.levels[text]
            inputs[..., text] = (codes == levels) | (np.isnan(codes) & np.isnan(levels))
        return inputs if self.fill is None else np.where(np.isnan(inputs), self.fill, inputs)


def _levels(codes: Floats, weights: Floats) -> list[float]:
    """The categories that get an indicator. Where there are too many, those seen once get none."""
    seen, positions = np.unique(codes, return_inverse=True)
    totals = np.bincount(positions, weights)
    if len(seen) > MAX_LEVELS:
        commonest = np.sort(np.argsort(-totals, kind="stable")[:MAX_LEVELS])
        seen = seen[commonest[totals[commonest] > weights.min()]]
    return seen.tolist() or [np.nan]


def _as_builtin(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
