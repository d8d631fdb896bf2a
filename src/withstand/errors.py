"""The error that bad input raises, and the checks that every layer shares."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data, model or settings cannot be used. It is a `ValueError`.

    Parameters
    ----------
    *args : str
        The message: one line that names the cause.

    Examples
    --------
    >>> import withstand as ws
    >>> try:
    ...     ws.Box(-1)
    ... except ws.InputError as error:
    ...     print(error)
    radius must not be negative, but is -1
    """


def suggestion(name: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known one, or the first few."""
    spellings = {str(each).casefold(): each for each in known}
    close = get_close_matches(str(name).casefold(), spellings, n=1)
    if close:
        return f"did you mean {spellings[close[0]]!r}?"
    return f"the choices are {listing(spellings.values())}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items in quotes, cut short so that a message stays one line."""
    shown = [repr(item.item() if hasattr(item, "item") else item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def first_line(error: BaseException) -> str:
    """Another library's exception in one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


@contextmanager
def failure_named(path: object, kind: str) -> Iterator[None]:
    """Turn whatever a library raises while it loads a file into one of our errors."""
    try:
        yield
    except Exception as error:  # unpickling runs any code, so it can raise anything
        cause = error if isinstance(error, InputError) else first_line(error)
        raise InputError(f"cannot load {path} as {kind}: {cause}") from error


def check_positive(name: str, value: Any, *, zero: bool = False) -> float:
    """`value` as a finite float above 0; `zero` admits 0."""
    with suppress(OverflowError):
        if isinstance(value, Real) and (0 < float(value) < math.inf or (zero and value == 0)):
            return float(value)
    raise InputError(f"{name} must be a finite number {'of at least' if zero else 'above'} 0, not {value!r}")


def check_share(name: str, value: Any, *, zero: bool = False, one: bool = False) -> float:
    """`value` as a float between 0 and 1; `zero` and `one` admit the ends."""
    if isinstance(value, Real):
        share = float(value)
        if 0 < share < 1 or (zero and share == 0) or (one and share == 1):
            return share
    interval = f"{'[' if zero else '('}0, 1{']' if one else ')'}"
    raise InputError(f"{name} must be a number in {interval}, not {value!r}")


def check_count(name: str, value: Any, *, least: int = 1, most: int | None = None) -> int:
    """`value` as a whole number within limits."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {int(value):,}, and the limit is {most:,}")
    return int(value)


def check_jobs(n_jobs: Any) -> None:
    """Refuse an `n_jobs` that joblib cannot take."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of threads, or -1 for all cores, not {n_jobs!r}")
