"""Which category a user means by what they wrote, in a table's cell or in a rule.

A TOML key and a CSV cell are always text, and 1, 1.0 and True are written in many ways. A swap that silently
matched no row would make the set too small, and a proof on it false.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from withstand.errors import InputError

_TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def tidy(text: str) -> str:
    """Text without the spaces around it, and with one encoding for each accent."""
    return unicodedata.normalize("NFC", text.strip())


def fold(name: object) -> str:
    """A name apart from letter case, spacing, and the apostrophe that keeps it text in a spreadsheet."""
    plain = unicodedata.normalize("NFKC", str(name)).casefold()
    return " ".join(plain.removeprefix("'").replace("_", " ").split())


def as_identifier(name: object) -> str:
    """A column's name as skl2onnx gives it to an input."""
    return re.sub(r"^(?=\d)", "_", re.sub(r"[^\w+]", "_", str(name)))


def is_blank(value: Any) -> bool:
    """Whether a value is None, NaN or one of pandas' own missing values."""
    return pd.isna(value) is True


def plain_number(text: str) -> float | None:
    """The number that Python reads in a text, or None."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


class Vocabulary:
    """The known categories of a column, or a model's classes. `number` reads the numbers that a user writes."""

    def __init__(self, known: Iterable[Any], number: Callable[[str], float | None] = plain_number) -> None:
        self.known, self._number = [value for value in known if not is_blank(value)], number

    def get(self, written: Any) -> Any:
        """The known value that is meant, or None. 1.0 is the class 1, and TRUE is True, if nothing else is as near."""
        if (type(written), written) in self._by_value:
            return self._by_value[type(written), written]
        text = tidy(str(written))
        return self._by_text[text] if text in self._by_text else self._by_key.get(_key(text, self._number))

    def read(self, written: Any, column: Hashable) -> Any:
        """The known value that is meant, or else a new one of their type.

        Text that differs from a known one in letter case is refused. It may be a slip, or a category that these
        rows lack, and a guess could lose a swap.
        """
        found = self.get(written)
        if isinstance(found, str) and found != str(written):
            if fold(found) == fold(written):
                raise InputError(f"column {column!r} has no category {written!r}; did you mean {found!r}?")
        elif found is not None:
            return found
        kind = pd.api.types.infer_dtype(self.known)
        with suppress(KeyError, TypeError, ValueError):
            if kind == "boolean":
                return _TRUTHS[str(written).casefold()]
            if kind in ("integer", "floating", "mixed-integer-float"):
                return pd.to_numeric(written)
            if kind in ("datetime", "datetime64", "date"):
                moment = pd.Timestamp(written, tz=getattr(self.known[0], "tzinfo", None))
                return moment.date() if kind == "date" else moment
            if kind in ("string", "empty") or kind.startswith("mixed"):
                return str(written) if kind == "string" else written
        raise InputError(
            f"column {column!r} holds values such as {self.known[0]!r}, so it has no category {written!r}"
        )

    @cached_property
    def _by_value(self) -> dict[tuple[type, Any], Any]:
        return {(type(value), value): value for value in self.known}

    @cached_property
    def _by_text(self) -> dict[str, Any]:
        return {tidy(str(value)): value for value in reversed(self.known)}

    @cached_property
    def _by_key(self) -> dict[float | str, Any]:
        keys = {text: _key(text, plain_number) for text in self._by_text}
        alike = Counter(keys.values())
        return {key: self._by_text[text] for text, key in keys.items() if alike[key] == 1}


def _key(text: str, number: Callable[[str], float | None]) -> float | str:
    value = number(text)
    return value if value is not None and not math.isnan(value) and abs(value) < 2**53 else fold(text)
