"""The base of settings objects, such as perturbations and losses."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator


class Parameters(BaseEstimator):
    """Takes part in `get_params`, `set_params` and `clone`, and is checked whenever it changes.

    Subclasses are dataclasses made with `repr=False, eq=False`. They keep their arguments as given, and
    refuse bad ones in `__post_init__`.
    """

    def __post_init__(self) -> None:
        """Raise `InputError` for bad arguments."""

    def set_params(self, **params: Any) -> Self:
        super().set_params(**params)
        self.__post_init__()
        return self

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and same(self.get_params(deep=False), other.get_params(deep=False))

    def __hash__(self) -> int:
        return hash(type(self))


def same(first: Any, second: Any) -> bool:
    """Equality that looks into containers and arrays."""
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    names = [list(getattr(each, "columns", ())) for each in (first, second)]
    return names[0] == names[1] and bool(np.array_equal(first, second))
