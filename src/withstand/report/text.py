"""The report for a terminal."""

import textwrap
from typing import Any

from withstand.audits import wording
from withstand.audits.result import NO_WORST_CASE
from withstand.audits.wording import WIDTH, amount, level, limits, points, printable, text_table
from withstand.report import sentences
from withstand.report.describe import first_rules

_MOST_GROUPS = 12
_GAP = 2


def text(document: dict[str, Any]) -> str:
    """A heading, one table, and the notes, warnings and requirements."""
    perturbation = document["perturbation"]
    heading = [
        f"Accuracy on {document['rows']:,} rows, with {level(document['confidence'])} limits for the population",
        f"Model: {sentences.model(document)}.",
        f"Perturbation: {perturbation['summary']} {first_rules(perturbation)}".replace("±", "+/-"),
    ]
    warnings = [f"Warning: {warning}" for warning in document["warnings"]]
    blocks = [
        _wrapped(heading),
        _table(document),
        _wrapped(_notes(document)),
        _wrapped(warnings),
        _wrapped([_requirement(outcome, document) for outcome in document["requirements"]]),
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _table(document: dict[str, Any]) -> list[str]:
    names = sentences.compared(document)
    rows = [["", *(wording.title(name, document["rho"], "rho") for name in names)]]
    rows += _figure_rows(document["name"], [document[name] for name in names])
    for baseline in document["baselines"]:
        rows += _figure_rows(baseline["name"], [baseline[name] for name in names])
        leads = [baseline["differences"][name] for name in names]
        rows.append(["  paired lead", *(_limits(lead, points) for lead in leads)])
    for group in _shown_groups(document):
        label = f"{document['groups']['name']} = {group['name']} ({group['rows']:,})"
        rows += _figure_rows(label, [sentences.in_row(group, name) for name in names])
    room = WIDTH - sum(max(map(len, column)) + _GAP for column in list(zip(*rows, strict=True))[1:])
    return text_table([[_cut(printable(row[0]), room), *row[1:]] for row in rows], _GAP)


def _figure_rows(label: str, figures: list[dict[str, Any] | None]) -> list[list[str]]:
    values = [amount(each["value"], each["extent"]) if each else ["-"] for each in figures]
    rows = [[label, *(value[0] for value in values)]]
    if any(len(value) > 1 for value in values):
        rows.append(["", *("".join(value[1:]) for value in values)])
    return [*rows, ["  limits", *(_limits(each, wording.percent) for each in figures)]]


def _limits(figure: dict[str, Any] | None, form: Any) -> str:
    return limits(figure["lower"], figure["upper"], form).replace("%", "") if figure else ""


def _shown_groups(document: dict[str, Any]) -> list[dict[str, Any]]:
    return sentences.weakest(document["groups"]["figures"], _MOST_GROUPS) if document["groups"] else []


def _notes(document: dict[str, Any]) -> list[str]:
    notes = [
        f"At rho: the share of rows that are wrong on at most {level(document['rho'])} of perturbations."
    ]
    if undecided := document["probabilistic"]["undecided"]:
        notes[0] += f" Undecided, and counted against each limit: {undecided:,}."
    if document["verdicts"]:
        notes.append(f"Worst case: {wording.verdict_counts(document['verdicts'], document['alpha'])}.")
    else:
        notes.append(f"{NO_WORST_CASE}.")
    if document["ceiling"] and document["ceiling"]["value"] < 1:
        notes.append(sentences.ceiling(document))
    if document["baselines"]:
        notes.append(
            "Paired lead: the first model minus the other, in points. Limits around 0 show no difference."
        )
    if document["groups"] and len(document["groups"]["figures"]) > _MOST_GROUPS:
        notes.append(
            f"These are the {_MOST_GROUPS} weakest of {len(document['groups']['figures']):,} groups."
        )
    return notes


def _requirement(outcome: dict[str, Any], document: dict[str, Any]) -> str:
    result = "PASS" if outcome["passed"] else "FAIL"
    limit, why = sentences.lower_limit(outcome), sentences.shortfall(outcome, document)
    return f"{result}  {outcome['requirement']}: the lower limit is {limit}. {why}"


def _wrapped(paragraphs: list[str]) -> list[str]:
    return [
        textwrap.fill(printable(each), WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for each in paragraphs
    ]


def _cut(label: str, room: int) -> str:
    return label if len(label) <= room else f"{label[: room - 3]}..."
