"""What a model file holds. The names of these fields are part of the format."""

from dataclasses import dataclass
from typing import Any

from withstand.data.hashes import SeenRows
from withstand.data.inputs import NUMBER, Input, Kind, Signature
from withstand.perturbations.base import Perturbation


@dataclass
class Column:
    """One of a model's columns."""

    name: str
    categories: list[Any] | None = None  # None if it holds numbers
    span: float | None = None  # its range in the training rows

    def as_input(self) -> Input:
        """How the model takes it."""
        if self.categories is None:
            return NUMBER
        if self.categories and all(isinstance(value, bool) for value in self.categories):
            return Input(Kind.FLAG, (False, True))
        are_codes = any(isinstance(value, int | float) for value in self.categories)
        return Input(Kind.CATEGORY, tuple(self.categories), categorical=are_codes)


def remembered_signature(columns: list[Column]) -> Signature:
    """What a model takes, by the columns that its file remembers."""
    return Signature(tuple(each.as_input() for each in columns), tuple(each.name for each in columns))


@dataclass(eq=False)
class Contents:
    """A model, and what `withstand train` knew beside it."""

    model: Any
    perturbation: Perturbation | None = None  # if None, the model's own
    columns: list[Column] | None = None
    target: str | None = None
    rho: float | None = None
    seen: SeenRows | None = None
