"""The report for a terminal."""

import textwrap
from typing import Any

from withstand.audits import wording
from withstand.audits.tolerance import SCALES
from withstand.audits.wording import (
    MAJORITY,
    MOST_ROWS,
    NO_WORST_CASE,
    WIDTH,
    figure_rows,
    level,
    points,
    printable,
)
from withstand.events import WRONG_LABEL
from withstand.report import sentences
from withstand.report.describe import first_rules

_GAP = 2


def text(document: dict[str, Any]) -> str:
    """A heading, one table, and the notes, warnings and requirements."""
    perturbation, event = document["perturbation"], document["event"]
    heading = [
        f"{event['noun'].capitalize()} on {document['rows']:,} rows, "
        f"with {level(document['confidence'])} limits for the population",
        f"Model: {sentences.model(document)}.",
        f"Perturbation: {perturbation['summary']} {first_rules(perturbation)}".replace("±", "+/-"),
    ]
    if event["description"] != WRONG_LABEL.describe():
        heading.append(event["description"].replace("±", "+/-"))
    scales = zip(document["largest_scales"] or (), document["requirements"], strict=False)
    warnings = [f"Warning: {warning}" for warning in document["warnings"]]
    blocks = [
        _wrapped(heading),
        _table(document),
        _wrapped(_notes(document)),
        _wrapped(warnings),
        _wrapped([_requirement(outcome) for outcome in document["requirements"]]),
        _wrapped([_largest_scale(found, outcome, document) for found, outcome in scales]),
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _table(document: dict[str, Any]) -> list[str]:
    labelled = document["event"]["labelled"]
    names = [name for name in sentences.compared(document) if labelled or name != "clean"]
    rows = [["", *(wording.title(name, document["rho"], "rho") for name in names)]]
    rows += figure_rows(document["name"], [document[name] for name in names])
    for each in sentences.weakest(document["classes"], MOST_ROWS):
        label = wording.class_title(each["name"], each["rows"], labelled)
        rows += figure_rows(label, [sentences.in_row(each, name) for name in names])
    for baseline in document["baselines"]:
        rows += figure_rows(baseline["name"], [baseline[name] for name in names])
        leads = [baseline["differences"][name] for name in names]
        rows.append(["  paired lead", *(wording.bare_limits(lead, points) for lead in leads)])
    is_baseline = any(baseline["name"] == MAJORITY for baseline in document["baselines"])
    if (majority := document["majority"]) and not is_baseline:
        rows += figure_rows(f"{MAJORITY}, {majority['label']}", [majority] * len(names))
    for group in sentences.weakest(_groups(document), MOST_ROWS):
        label = f"{document['groups']['name']} = {group['name']} ({group['rows']:,})"
        rows += figure_rows(label, [sentences.in_row(group, name) for name in names])
    return wording.fitted(rows, WIDTH, _GAP)


def _groups(document: dict[str, Any]) -> list[dict[str, Any]]:
    return document["groups"]["figures"] if document["groups"] else []


def _notes(document: dict[str, Any]) -> list[str]:
    failing = "wrong" if document["event"]["labelled"] else "not stable"
    notes = [
        f"At rho: the share of rows that are {failing} on at most {level(document['rho'])} of perturbations."
    ]
    if undecided := document["probabilistic"]["undecided"]:
        notes[0] += f" Undecided, and counted against each limit: {undecided:,}."
    if document["verdicts"]:
        notes.append(f"Worst case: {wording.verdict_counts(document['verdicts'], document['alpha'])}.")
    else:
        notes.append(f"{NO_WORST_CASE}.")
    if document["flips"] is not None:
        notes.append(wording.flip_counts(document["flips"]))
    if document["ceiling"] and document["ceiling"]["value"] < 1:
        notes.append(sentences.ceiling(document))
    if document["baselines"]:
        notes.append(
            "Paired lead: the first model minus the other, in points. Limits around 0 show no difference."
        )
    for kind, parts in (("classes", document["classes"]), ("groups", _groups(document))):
        if len(parts) > MOST_ROWS:
            notes.append(f"These are the {MOST_ROWS} weakest of {len(parts):,} {kind}.")
    return notes


def _requirement(outcome: dict[str, Any]) -> str:
    result, limit = "PASS" if outcome["passed"] else "FAIL", sentences.lower_limit(outcome)
    return f"{result}  {outcome['requirement']}: the lower limit is {limit}. {outcome['advice'] or ''}"


def _largest_scale(found: dict[str, Any], outcome: dict[str, Any], document: dict[str, Any]) -> str:
    scale = found["scale"]
    if document["trained_on_rows"]:
        answer = "none, since the model was trained on these rows"
    elif scale is None:
        answer = "none, since it is not shown even without errors"
    elif outcome["figure"] == "clean":
        answer = "any, since errors do not change it"
    else:
        answer = f"{scale:g} times the errors{', the most that is tried' * (scale == SCALES[-1])}"
    sample = f", on a random {found['rows']:,} of the rows" if found["rows"] < document["rows"] else ""
    return f"Largest scale for {found['requirement']}{sample}: {answer}."


def _wrapped(paragraphs: list[str]) -> list[str]:
    return [
        textwrap.fill(printable(each), WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for each in paragraphs
    ]
