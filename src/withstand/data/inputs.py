"""What a model takes. Python and the commands both go by this statement, and the data fill in what it leaves open."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from withstand.data.vocabulary import as_identifier
from withstand.errors import InputError, listing


class Kind(StrEnum):
    """How a model reads an input. Only a number gets noise from a size that is given for all columns."""

    NUMBER = "number"
    CATEGORY = "category"
    FLAG = "flag"
    IGNORED = "ignored"


@dataclass(frozen=True)
class Input:
    """One of a model's inputs."""

    kind: Kind | None = None  # None if the model does not say
    known: tuple[Any, ...] = ()  # the categories that it was fitted on, as it spells them
    marker: Any = None  # a value that it reads as missing, such as −999
    categorical: bool = False  # whether it takes the categories only as a pandas categorical
    refuses_floats: bool = False  # whether it takes a category that is a whole number only as an integer
    # If it cannot list what is `known`: whether it was fitted on each of some values, with None where it cannot tell.
    has_seen: Callable[[Sequence[Any]], list[bool | None]] | None = field(default=None, compare=False)


NUMBER, UNSTATED = Input(Kind.NUMBER), Input()
Named = Iterable[tuple[Hashable, Any]]  # (column, value) for each value that a perturbation names


@dataclass(frozen=True)
class Signature:
    """A model's inputs, in its own order. A plain function states nothing, and has the defaults."""

    inputs: tuple[Input, ...] | None = None
    names: tuple[Hashable, ...] | None = None
    by_position: bool = False  # whether it reads a frame by position even so, as LightGBM does
    absent_is_missing: bool = False  # what a cell that a sparse matrix leaves out means; otherwise it is 0
    named: Named = ()  # by the noise that a smoothed model adds to its inputs

    def positions(
        self, names: tuple[Hashable, ...] | None, shape: tuple[int, ...], spare: Collection[int] = ()
    ) -> list[int] | None:
        """Where each input stands among the data's columns, or None if the model does not list its inputs.

        A model that goes by position is not given the `spare` columns, if it takes just the others.
        """
        if self.names is not None and names is not None and all(isinstance(name, str) for name in names):
            joined = tuple(str(name).replace(" ", "_") for name in names)  # as LightGBM stores them
            spellings = (names, joined, tuple(map(as_identifier, names)))
            return match_columns(
                next((each for each in spellings if set(self.names) <= set(each)), names), self.names
            )
        if self.names is not None and set(self.names) <= set(
            map(str, names or ())
        ):  # boosters spell out numbers
            return match_columns(names or (), self.names)
        if self.inputs is None or len(shape) > 1:
            return None
        if names is not None and len(self.inputs) == shape[0] - len(spare):
            return [position for position in range(shape[0]) if position not in spare]
        if len(self.inputs) != shape[0]:
            raise InputError(
                f"the columns do not match the model's: it takes {len(self.inputs)}, and the data have {shape[0]}"
            )
        return list(range(shape[0]))


def match_columns(given: tuple[Hashable, ...], expected: tuple[Hashable, ...]) -> list[int]:
    """Where each expected column stands among the given ones, which may hold others too."""
    positions = {str(name): position for position, name in enumerate(given)}
    if absent := [name for name in expected if str(name) not in positions]:
        wanted = {str(name) for name in expected}
        extra = [name for name in given if str(name) not in wanted]
        unexpected = f"; unexpected {listing(extra)}" if extra else ""
        raise InputError(f"the columns do not match the model's: missing {listing(absent)}{unexpected}")
    return [positions[str(name)] for name in expected]


def merged(readings: Iterable[Input]) -> Input:
    """One input that several parts of a model read. If any part reads a value as a number, it is one."""
    parts = list(readings)
    if len(parts) <= 1:
        return parts[0] if parts else UNSTATED
    kinds, markers = {part.kind for part in parts}, {part.marker for part in parts}
    return Input(
        Kind.NUMBER if Kind.NUMBER in kinds else kinds.pop() if len(kinds) == 1 else None,
        tuple(dict.fromkeys(value for part in parts for value in part.known)),
        markers.pop() if len(markers) == 1 else None,
        any(part.categorical for part in parts),
        any(part.refuses_floats for part in parts),
        next(filter(None, (part.has_seen for part in parts)), None),
    )


def in_fitted_order(model: Any, X: Any) -> Any:
    """A frame's columns that a model was fitted on, in that order, so that sizes by position keep their meaning."""
    names = getattr(model, "feature_names_in_", None)
    if names is None or not hasattr(X, "columns") or list(X.columns) == list(names):
        return X
    return X[[X.columns[index] for index in match_columns(tuple(X.columns), tuple(names))]]
