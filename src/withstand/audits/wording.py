"""Figures in words, the same in every view. Rounding never favours the claim: limits are rounded outwards."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from withstand.audits.differences import Difference
from withstand.events import Event
from withstand.perturbations.wording import some

WIDTH = 100  # of a text view
MOST_ROWS = 12  # of classes, or of groups, in a text view
NO_WORST_CASE = "Gaussian noise is unbounded, so it has no worst case"
MAJORITY = "majority class"

Table = list[list[str]]  # the first row is the header


def state(event: Event) -> str:
    """What a row is while it does not fail."""
    if not event.is_labelled:
        return "stable"
    return "right" if event.has_classes else "within the tolerance"


def class_title(label: object, rows: int, is_labelled: bool) -> str:
    """What the figures of one class are called. Without labels, a row's class is the one that the model gives it."""
    return f"{'recall of' if is_labelled else 'predicted'} {label} ({rows:,})"


def rough(count: int) -> str:
    """A planned number of rows, rounded up to two figures."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    return f"{-(-count // unit) * unit:,}"


def title(name: str, rho: float, symbol: str = "ρ") -> str:
    """What an accuracy is called."""
    return f"at {symbol} = {rho:g}" if name == "probabilistic" else name.replace("_", " ")


def percent(share: float, rounding: Callable[[float], int] = round, digits: int = 1) -> str:
    """A share as a percentage. Only 0 shows as 0%, and only 1 as 100%, unless it is rounded outwards.

    >>> percent(0.99996), percent(0.8497, math.floor)
    ('99.9%', '84.9%')
    """
    whole = 100 * 10**digits
    steps = rounding(round(share * whole, 6))
    if rounding is round and 0 < share < 1:
        steps = min(max(steps, 1), whole - 1)
    return f"{steps / 10**digits:.{digits}f}%"


def points(change: float, rounding: Callable[[float], int] = round) -> str:
    """A difference of shares in percentage points."""
    steps = rounding(round(change * 1000, 6))
    return f"{steps / 10:+.1f}" if steps else "0.0"


def limits(lower: float, upper: float, form: Callable[..., str] = percent) -> str:
    """An interval."""
    return f"{form(lower, math.floor)} to {form(upper, math.ceil)}"


def amount(value: float, extent: Sequence[float] | None, form: Callable[..., str] = percent) -> list[str]:
    """A value on the audited rows: one phrase, or two where unknown rows leave it open."""
    if extent is None:
        return [form(value)]
    return [f"at least {form(extent[0], math.floor)}", f"at most {form(extent[1], math.ceil)}"]


def level(share: float) -> str:
    """A share that the user chose, such as a confidence, with all its digits."""
    return f"{np.format_float_positional(100 * share, 14, fractional=False, trim='-')}%"


def difference_cells(difference: Difference) -> list[str]:
    """A difference on the audited rows, its limits, and what they show."""
    value = ", ".join(amount(difference.value, difference.extent, points))
    return [value, limits(difference.lower, difference.upper, points), difference.finding]


def verdict_counts(verdicts: dict[str, int], alpha: float) -> str:
    """How many rows have each verdict. A certificate rests on a test, so it always comes with its level."""
    names = {"certified": f"certified at level alpha = {alpha:g}"}
    return ", ".join(f"{count:,} {names.get(name, name)}" for name, count in verdicts.items())


def flip_counts(flips: Sequence[dict[str, Any]]) -> str:
    """How many rows' decisions can change, in each direction."""
    texts = [
        f"{each['broken']:,} of {each['rows']:,} from {each['from']!r} to "
        + ("another" if each["to"] is None else repr(each["to"]))
        for each in flips
    ]
    return f"Rows seen to flip: {some(texts, 12) or 'none'}."


def printable(text: object) -> str:
    """A user's text with line breaks and terminal codes spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def text_table(rows: Sequence[Sequence[str]], gap: int = 3) -> list[str]:
    """Lines with the cells aligned in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(" " * gap).join(map(str.ljust, row, widths)).rstrip() for row in rows]


def figure_rows(label: str, figures: Sequence[Mapping[str, Any] | None]) -> Table:
    """The rows of a table that has a column for each figure: the values, and under them their limits."""
    values = [amount(each["value"], each.get("extent")) if each else ["-"] for each in figures]
    rows = [[label, *(value[0] for value in values)]]
    if any(len(value) > 1 for value in values):
        rows.append(["", *("".join(value[1:]) for value in values)])
    return [*rows, ["  limits", *(bare_limits(each, percent) for each in figures)]]


def bare_limits(figure: Mapping[str, Any] | None, form: Callable[..., str]) -> str:
    """An interval without its unit, for a narrow cell."""
    return limits(figure["lower"], figure["upper"], form).replace("%", "") if figure else ""


def fitted(rows: Table, width: int, gap: int) -> list[str]:
    """A `text_table` whose first column, which has the user's names, is cut to keep it within `width`."""
    room = width - sum(max(map(len, column)) + gap for column in list(zip(*rows, strict=True))[1:])
    labels = [printable(row[0]) for row in rows]
    labels = [label if len(label) <= room else f"{label[: room - 3]}..." for label in labels]
    return text_table([[label, *row[1:]] for label, row in zip(labels, rows, strict=True)], gap)


def html_table(heading: str, tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Tables for a notebook. All text is escaped."""
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    table = "".join(pd.DataFrame(rows[1:], columns=rows[0]).to_html(index=False, border=0) for rows in tables)
    # Notebooks would set text between dollar signs as mathematics, but for these two classes.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<p><strong>{escape(heading)}</strong></p>{table}{paragraphs}</div>"
