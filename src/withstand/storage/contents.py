"""What a model file holds. The names of these fields are part of the format."""

from dataclasses import dataclass
from typing import Any

from withstand.arrays import Keys
from withstand.data.inputs import NUMBER, Input, Kind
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


@dataclass(eq=False)
class SeenRows:
    """Hashes of the training rows, by which an audit can tell that it was given them again."""

    hashes: Keys  # sorted; of every row whose hash is at most `ceiling`
    ceiling: int
    repeats: float  # an upper limit on the share of new rows that equal a training row by chance
    file_hash: str  # of the file that they came from


@dataclass(eq=False)
class Contents:
    """A model, and what `withstand train` knew beside it."""

    model: Any
    perturbation: Perturbation | None = None  # if None, the model's own
    columns: list[Column] | None = None
    target: str | None = None
    rho: float | None = None
    seen: SeenRows | None = None
