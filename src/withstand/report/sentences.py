"""What both the text and the page say in so many words."""

import math
from decimal import ROUND_DOWN, ROUND_UP, Context
from typing import Any

from withstand.audits.accuracies import NAMES
from withstand.audits.wording import level, percent
from withstand.engine.results import ModelSummary


def present(figures: dict[str, Any]) -> list[str]:
    """The names of the accuracies that an audit, or a comparison, has."""
    return [name for name in NAMES if figures.get(name) is not None]


def compared(document: dict[str, Any]) -> list[str]:
    """The accuracies that the model or any baseline has."""
    return [name for name in NAMES if any(each[name] for each in (document, *document["baselines"]))]


def in_row(row: dict[str, Any], name: str) -> dict[str, Any] | None:
    """One accuracy out of a row of a table of groups or scales."""
    if name not in row:
        return None
    value, most = row[name], row.get(f"{name}_at_most", row[name])
    extent = (value, most) if most > value else None
    return {"value": value, "lower": row[f"{name}_lower"], "upper": row[f"{name}_upper"], "extent": extent}


def weakest(groups: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
    """All the groups or, if they are too many, those that are most surely weak at ρ."""
    if len(groups) <= most:
        return groups
    return sorted(groups, key=lambda group: (group["probabilistic_upper"], group["probabilistic"]))[:most]


def model(figures: dict[str, Any]) -> str:
    """Which model the figures are about, and why it is a black box if it is."""
    return str(ModelSummary(*(figures["model"][field] for field in ("name", "kind", "method", "reason"))))


def lower_limit(outcome: dict[str, Any]) -> str:
    """The limit that a requirement was tested on, with enough digits to show a pass as one."""
    texts = (percent(outcome["lower"], math.floor, digits) for digits in range(1, 9))
    enough = (
        text for text in texts if not outcome["passed"] or float(text[:-1]) >= 100 * outcome["least"] - 1e-9
    )
    return next(enough, level(outcome["least"]))


def ceiling(document: dict[str, Any]) -> str:
    """The most that any classifier could score."""
    found = document["ceiling"]
    most = percent(found["value"], math.ceil)
    if found["rows"] == document["rows"]:
        where, ours = "On these rows", ""
    else:
        where = f"On a random {found['rows']:,} of the rows"
        ours = f" This model is proved on {percent(found['proved'], math.floor)} of those."
    if found["value"] == 1:
        return f"{where}, no two with different labels were found to overlap, so the ceiling is {most}.{ours}"
    return f"{where}, no classifier can score above {most} in the worst case.{ours}"


def mass_limits(row: dict[str, Any]) -> str:
    """The limits on a row's error mass, with more digits if it is small."""
    if row["error_mass_upper"] < 1e-4:
        ends = (row["error_mass_lower"], ROUND_DOWN), (row["error_mass_upper"], ROUND_UP)
        return " to ".join(
            f"{float(Context(2, way).create_decimal(end)):.1e}" if end else "0" for end, way in ends
        )
    digits = 1 if row["error_mass_upper"] >= 0.01 else 2 if row["error_mass_upper"] >= 0.001 else 4
    lower, upper = row["error_mass_lower"], row["error_mass_upper"]
    return f"{percent(lower, math.floor, digits)} to {percent(upper, math.ceil, digits)}"


def scale(multiple: float) -> str:
    """A multiple of the errors at which something is shown to hold, rounded down to three figures.

    >>> scale(0.43999), scale(2.0)
    ('0.439', '2')
    """
    return f"{float(Context(3, ROUND_DOWN).create_decimal(repr(multiple))):g}"
