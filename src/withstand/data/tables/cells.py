"""From the text of cells to numbers, categories and missing values."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from withstand.arrays import Floats

_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
_NO_NUMBER = _MISSING | {"none"}  # which is a fair name for a category
_SIGN, _POWER, _GAPS = r"[-+−]?", r"(?:[eE][-+]?\d+)?", " '’\u00a0\u202f"
_DECORATION = "()%$€£¥-+ \u00a0"


def _grammar(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}{_GAPS}]\d{{3}})+)"
    return re.compile(rf"{_SIGN}(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+){_POWER}")


def _plain(mark: str, grouping: str) -> dict[int, str | None]:
    return str.maketrans({**dict.fromkeys(grouping + _GAPS), mark: ".", "−": "-"})


# By the decimal mark. While that is unknown, a comma in a number is refused, since it could be either.
_MARKS = {".": (".", ","), ",": (",", "."), None: (".", "")}
_GRAMMARS = {mark: _grammar(*signs) for mark, signs in _MARKS.items()}
_PLAIN = {mark: _plain(*signs) for mark, signs in _MARKS.items()}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def looks_numeric(cell: str) -> bool:
    """Whether a person would call the cell a number, even one that we refuse, such as (12) or $5."""
    bare = cell.strip().strip(_DECORATION)
    return bool(_GRAMMARS["."].fullmatch(bare) or _GRAMMARS[","].fullmatch(bare))


def mostly_numbers(counts: Counter[str]) -> bool:
    """Whether a column is meant to hold numbers, so that a word in it is a mistake and not a category."""
    present = {cell: count for cell, count in counts.items() if cell.strip().lower() not in _NO_NUMBER}
    numeric = [count for cell, count in present.items() if looks_numeric(cell)]
    return not present or 2 * len(numeric) > len(present) or 2 * sum(numeric) > sum(present.values())


def without_percent(cell: str) -> str:
    """5.0% as 5.0. Any other cell stays as it is."""
    bare = cell.strip().removesuffix("%").rstrip()
    return bare if "%" not in bare and looks_numeric(bare) else cell


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that most of the numbers show, or else the percentages, or None if each could have either."""
    for texts in (map(str.strip, cells), (without_percent(cell) for cell in cells if "%" in cell)):
        lead = sum(
            bool(_GRAMMARS["."].fullmatch(text)) - bool(_GRAMMARS[","].fullmatch(text)) for text in texts
        )
        if lead:
            return "." if lead > 0 else ","
    return None


def is_ambiguous(cell: str) -> bool:
    """Whether the cell is one number with a decimal point, and another with a decimal comma."""
    return bool(re.fullmatch(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}", cell.strip()))


def number(cell: str, mark: str | None) -> float | None:
    """The cell's number, NaN if it is missing, and None if it is something else."""
    cell = cell.strip()
    if _GRAMMARS[mark].fullmatch(cell):
        return float(cell.translate(_PLAIN[mark]))
    if cell.lower().lstrip("+-−") in ("inf", "infinity", "∞"):
        return math.inf
    return math.nan if cell.lower() in _NO_NUMBER else None


def numbers(cells: Sequence[str], mark: str | None) -> Floats | None:
    """A column's numbers, or None if a cell is something else."""
    joined = "".join(cells)
    if "_" not in joined and not (mark == "," and "." in joined):  # `float` would misread those
        with suppress(ValueError):
            plain = [cell.replace(",", ".") for cell in cells] if mark == "," else cells
            return np.array([float(cell or "nan") for cell in plain])
    values = [number(cell, mark) for cell in cells]
    return None if None in values else np.array(values)
