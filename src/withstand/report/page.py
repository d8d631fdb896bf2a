"""report.html: one file that needs nothing else, made from the contents of report.json."""

from base64 import b64encode
from hashlib import sha256
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from withstand.audits import wording
from withstand.audits.result import NO_WORST_CASE, AuditResult
from withstand.perturbations.wording import number
from withstand.report import charts, sentences
from withstand.report.images import gallery

_LONGEST_TEXT = 120  # of a user's name or label; report.json and rows.csv have it whole


def page(document: dict[str, Any], audit: AuditResult) -> str:
    """The page's text. The template escapes everything that it is given."""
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
    }
    script = environment.get_template("sort.js").render()  # the page's policy lets this one run, and no other
    return environment.get_template("report.html").render(
        report=document,
        gallery=gallery(audit),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        wording=wording,
        sentences=sentences,
        charts=charts,
        readings=_readings,
        no_worst_case=NO_WORST_CASE,
    )


def _mass(share: float) -> str:
    """An error mass, which may be tiny."""
    if share >= 0.0095:
        return wording.percent(share)
    return "0%" if share == 0 else "under 0.001%" if share < 1e-5 else f"{100 * share:.2g}%"


def _own(value: Any) -> str:
    """A user's name, label or category."""
    text = "(missing)" if value is None else str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _readings(before: Any, after: Any) -> tuple[str, str]:
    """A value before and after a change, with all its digits if six would hide the change."""
    short = [number(value) if isinstance(value, float) else _own(value) for value in (before, after)]
    return (short[0], short[1]) if short[0] != short[1] else (_own(before), _own(after))
