"""report.html: one file that needs nothing else, made from the contents of report.json."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from itertools import accumulate
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from withstand.audits import wording
from withstand.audits.result import NO_WORST_CASE, AuditResult
from withstand.events import Event, Within
from withstand.perturbations.wording import number
from withstand.report import charts, sentences
from withstand.report.images import gallery
from withstand.report.terms import terms

_LONGEST_TEXT = 120  # of a user's name or label; report.json and rows.csv have it whole
_JOINT = re.compile(r"(?<=[^\W_][_/])(?=\w)|(?<=[a-z])(?=[A-Z]|\.[A-Za-z])")
_MOST_CHANGES = 4_000  # in the table of fragile rows, which keeps the page small


def page(document: dict[str, Any], audit: AuditResult) -> str:
    """The page's text. The template escapes everything that it is given."""
    environment = _environment()
    script = environment.get_template("sort.js").render()  # the page's policy lets this one run, and no other
    return environment.get_template("report.html").render(
        report=document,
        terms=terms(document["event"]),
        names=_shown(sentences.present(document), document),
        compared=_shown(sentences.compared(document), document),
        fragile_rows=_listed(document["fragile"]["rows"]),
        question=_question(audit._record.event),
        gallery=gallery(audit),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        wording=wording,
        sentences=sentences,
        charts=charts,
        readings=_readings,
        no_worst_case=NO_WORST_CASE,
    )


@cache
def _environment() -> Environment:
    """It keeps the compiled templates, which take longer to make than a page does."""
    environment = Environment(
        loader=PackageLoader("withstand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": wording.percent,
        "points": wording.points,
        "level": wording.level,
        "mass": _mass,
        "count": "{:,}".format,
        "own": _own,
        "reading": _reading,
        "breakable": _breakable,
        "column": _column,
        "capital": lambda text: text[:1].upper() + text[1:],
    }
    return environment


def _question(event: Event) -> str:
    """The arguments of `audit` from `y` on that ask about this event."""
    keyword = f", threshold={event.asks.threshold}" if event.asks.threshold is not None else ""
    if isinstance(event, Within):
        keyword = f", within={event.tolerance}"
    return f"{'y' if event.is_labelled else None}, perturbation{keyword}"


def _shown(names: list[str], document: dict[str, Any]) -> list[str]:
    """Without labels the clean figure is 100% by definition."""
    return [name for name in names if name != "clean" or document["event"]["labelled"]]


def _listed(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row is listed with all its changes or not at all, so rows with very many of them make a shorter list."""
    totals = accumulate(len(row["changes"]) for row in rows)
    return rows[: max(1, sum(total <= _MOST_CHANGES for total in totals))]


def _mass(share: float) -> str:
    """An error mass, which may be tiny."""
    if share >= 0.0095:
        return wording.percent(share)
    return "0%" if share == 0 else f"{share:.1e}" if share < 1e-4 else f"{100 * share:.2g}%"


def _own(value: Any) -> str:
    """A user's name, label or category."""
    text = "(missing)" if value is None else str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _breakable(value: Any) -> Markup:
    """The same, escaped, with leave to wrap where a name such as `motor_speed.meanValue` has its joints."""
    return Markup("<wbr>").join(_JOINT.split(_own(value)))


def _column(name: Any) -> str:
    return name if isinstance(name, str) else f"column {name}"


def _reading(value: Any) -> str:
    return number(value) if isinstance(value, float) else _own(value)


def _readings(before: Any, after: Any) -> tuple[str, str]:
    """A value before and after a change, with all its digits if six would hide the change."""
    short = [_reading(before), _reading(after)]
    return (short[0], short[1]) if short[0] != short[1] else (_own(before), _own(after))
