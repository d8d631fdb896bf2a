"""Reading a category that a user wrote down as a value of its column's own type.

A TOML key is always text, and 1, 1.0 and True are written in many ways. A swap that silently matched no row
would make the set too small, and a proof on it false.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from withstand.errors import InputError

_TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def as_category(written: Any, known: Sequence[Any], column: Hashable) -> Any:
    """`written` as one of the `known` categories, or as a new one of their type."""
    for same in (
        lambda value: type(value) is type(written) and value == written,
        lambda value: str(value) == str(written),
    ):
        for value in filter(same, known):
            return value
    for value in known:
        if isinstance(value, str) and value.casefold().strip() == str(written).casefold().strip():
            raise InputError(f"column {column!r} has no category {written!r}; did you mean {value!r}?")
    kind = pd.api.types.infer_dtype(list(known))
    with suppress(KeyError, TypeError, ValueError):
        if kind == "boolean":
            return _TRUTHS[str(written).casefold()]
        if kind in ("integer", "floating", "mixed-integer-float"):
            number = pd.to_numeric(written)
            return next((value for value in known if value == type(value)(number) == number), number)
        if kind in ("datetime", "datetime64", "date"):
            moment = pd.Timestamp(written, tz=getattr(known[0], "tzinfo", None))
            return moment.date() if kind == "date" else moment
        if kind in ("string", "empty") or kind.startswith("mixed"):
            return str(written) if kind == "string" else written
    raise InputError(
        f"column {column!r} holds values such as {known[0]!r}, so it has no category {written!r}"
    )
