"""The words in which a measure describes itself."""

import math
import reprlib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from withstand.perturbations.laws import Rules

Size = float | str  # a number, or the words for one that each row gives

EXACT = "exact"
UNCHANGED = "Nothing changes: every column is exact."


class Description(NamedTuple):
    """How a row is changed."""

    summary: str
    rules: Sequence[str] = ()  # for each column of a table, if each has a size of its own
    independent: bool = False  # whether the columns change independently


def number(value: float) -> str:
    """A size or a reading, to six figures."""
    return f"{value:.6g}"


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def some(texts: Sequence[str], most: int = 4, separator: str = "; ") -> str:
    rest = [f"and {len(texts) - most:,} more"] if len(texts) > most else []
    return separator.join([*texts[:most], *rest])


def name_of(function: Any) -> str:
    """What a user's own map is called, with the first line of its docstring.

    >>> def drift(X, gain):
    ...     "The sensor reads high."
    >>> name_of(partial(drift, gain=1.02))
    'drift (The sensor reads high) with gain=1.02'
    """
    if isinstance(function, partial):
        settings = [f"{key}={reprlib.repr(value)}" for key, value in function.keywords.items()]
        return name_of(function.func) + (f" with {', '.join(settings)}" if settings else "")
    name = getattr(function, "__name__", type(function).__name__)
    line = (function.__doc__ or "").strip().partition("\n")[0].rstrip(".")
    if line.startswith(f"{name}("):  # a ufunc or a dataclass gives its signature there
        line = ""
    if name == "<lambda>":
        return line or "a function"
    return f"{name} ({line})" if line else name


def rule_texts(rules: Rules, distinct: bool = False) -> list[str]:
    """The rule of each column but for its swaps, or each of those rules once."""
    table = np.column_stack(
        [rules.below, rules.above, rules.relative, rules.sigma, rules.step, rules.minimum, rules.maximum]
    )
    return [rule_text(*sizes) for sizes in (np.unique(table, axis=0) if distinct else table).tolist()]


def table_summary(texts: Sequence[str], moving: int, manner: str) -> str:
    """One sentence on the rules of a table's columns, of which so many are `moving`."""
    if not moving:
        return UNCHANGED
    own = [text for text in dict.fromkeys(texts) if text != EXACT]
    which = "The columns change" if moving == len(texts) else f"{moving:,} of {len(texts):,} columns change"
    return f"{which} {manner}".rstrip() + (f": {own[0]}." if len(own) == 1 else ", each by its own rule.")


def rule_text(
    below: Size, above: Size, relative: Size, sigma: Size, step: float, least: float, most: float
) -> str:
    """One column's rule, but for its swaps."""
    sides = [f"{_spelt(size)} {side}" for size, side in ((below, "lower"), (above, "higher")) if size]
    absolute = f"up to ±{_spelt(above)}" if below == above else f"up to {' or '.join(sides)}"
    sizes = [absolute] if sides else []
    if relative:
        share = f"{relative} times" if isinstance(relative, str) else f"{number(100 * relative)}% of"
        sizes.append(f"up to ±{share} the reading")
    parts = [" plus ".join(sizes) + ", uniformly"] if sizes else []
    if sigma:
        noise = f"Gaussian noise with standard deviation {_spelt(sigma)}"
        parts = [f"a bias of {parts[0]}, plus {noise}" if parts else noise]
    if step and parts:
        parts.append(f"in steps of {number(step)}")
    if math.isfinite(least) and math.isfinite(most):
        parts.append(f"kept from {number(least)} to {number(most)}")
    elif math.isfinite(least) or math.isfinite(most):
        parts.append(
            f"never below {number(least)}" if math.isfinite(least) else f"never above {number(most)}"
        )
    return ", ".join(parts) or EXACT


def _spelt(size: Size) -> str:
    return size if isinstance(size, str) else number(size)
