"""A perturbation file to start from."""

import json
import re

import pandas as pd

from withstand.data.tables.labelled import Labelled
from withstand.errors import InputError
from withstand.workflows.repeats import Repeats

_PLACEHOLDERS = """\
# How far each column may be off. The radii below are placeholders, about 1% of each column's range:
# put in what your instruments allow, and pass this file as --spec. Columns move independently.
"""
_FROM_REPEATS = """\
# How far each column may be off: check the rules below, and pass this file as --spec.
# Each sigma is the spread of {readings:,} repeated readings of {parts:,} parts. Repeats cannot show a bias that all of
# a part's readings share: add that as a radius beside the sigma. Any radius below is a placeholder.
"""
_SYNTAX = """\
#
#   { radius = 0.5 }                                within ±0.5, in the column's units
#   { relative = 0.02 }                             within ±2% of the reading; may go with a radius
#   { below = 0, above = 3 }                        further on one side than on the other
#   { radius = 2, step = 1 }                        in whole steps
#   { radius = 0.5, min = 0, max = 100 }            and then clipped
#   { sigma = 0.1 }                                 Gaussian noise, which has no worst case
#   { radius = 0.5, sigma = 0.1 }                   a bias, plus noise
#   { sigma = "flow_error" }                        any size may name the column that gives it for each row
#   { radius = 0.5, missing = 0.02 }                the reading drops out with this chance
#   { derived = "torque * speed / 9549" }           follows other columns
#   { swaps = { A = ["B"] }, probability = 0.05 }   category A may be recorded as B
#   "exact"                                         never off

[columns]
"""
_Entries = dict[str, tuple[str, str]]  # each column's rule, and a remark


def draft_rules(labelled: Labelled | None, identifiers: list[str], repeats: Repeats | None = None) -> str:
    """TOML with a rule for each column of the labelled table, or else of the repeated readings."""
    entries = {} if labelled is None else _placeholders(labelled, identifiers)
    if repeats is None:
        return _PLACEHOLDERS + _SYNTAX + _lines(entries)
    measured = _measured(labelled, repeats)
    for name, column in measured.items():
        errors, sigma = repeats.errors[column], repeats.sigma(column)
        seen = f"errors from {errors.min():.3g} to {errors.max():.3g}"
        entries[name] = (
            (f"{{ sigma = {sigma:.3g} }}", seen) if sigma else ('"exact"', "the repeats never differ")
        )
    if labelled is None:
        entries |= dict.fromkeys(repeats.others, ('"exact"', "holds no numbers"))
    keys = {column: _key(name) for name, column in measured.items()}
    pairs = "".join(
        f"{keys[first]} = {{ {', '.join(f'{keys[second]} = {value}' for second, value in others.items())} }}\n"
        for first, others in repeats.correlations(list(keys)).items()
    )
    preface = _FROM_REPEATS.format(readings=len(repeats.errors), parts=repeats.parts)
    return preface + _SYNTAX + _lines(entries) + (f"\n[correlations]\n{pairs}" if pairs else "")


def _measured(labelled: Labelled | None, repeats: Repeats) -> dict[str, str]:
    """The columns whose errors the repeats show, each with its name among those."""
    if labelled is None:
        return {name: name for name in repeats.errors}
    found = {name: repeats.table.lookup(name) for name in labelled.X if labelled.is_numeric(name)}
    if not (
        measured := {name: column for name, column in found.items() if column and column in repeats.errors}
    ):
        raise InputError(f"{repeats.table.path} has none of the columns of numbers in {labelled.table.path}")
    return measured


def _placeholders(labelled: Labelled, identifiers: list[str]) -> _Entries:
    entries = {}
    for name, values in labelled.X.items():
        present = values.dropna()
        if present.empty:
            rule, remark = '"exact"', "has no values"
        elif name in identifiers:
            rule, remark = '"exact"', "looks like an identifier, which a model should not use: see --drop"
        elif labelled.is_numeric(name):
            rule, remark = _numeric_rule(present.astype(float)), f"{present.min():g} to {present.max():g}"
        else:
            rule, remark = '"exact"', _text_remark(present.value_counts().index.tolist())
        if 0 < len(present) < len(values):
            remark = f"{len(values) - len(present):,} missing; {remark}"
        entries[name] = rule, remark
    return entries


def _lines(entries: _Entries) -> str:
    lines = [(_key(name), rule, remark) for name, (rule, remark) in entries.items()]
    key_width, rule_width = (min(max(len(line[part]) for line in lines), 40) for part in (0, 1))
    return "".join(f"{key:{key_width}} = {rule:{rule_width}}  # {remark}\n" for key, rule, remark in lines)


def _numeric_rule(values: pd.Series) -> str:
    if values.nunique() <= 2:
        return '"exact"'
    radius = float(f"{(values.max() - values.min()) / 100:.1g}")
    whole = (values == values.round()).all()
    size = f"radius = {max(round(radius), 1)}, step = 1" if whole else f"radius = {radius:g}"
    return f"{{ {size}{', min = 0' if values.min() >= 0 else ''} }}"


def _text_remark(values: list[object]) -> str:
    categories = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
    if len(categories) == 1:
        return f"always {_string(categories[0])}"
    swap = f"{{ swaps = {{ {_key(categories[0])} = [{_string(categories[1])}] }}, probability = 0.05 }}"
    return f"{len(categories):,} categories; or {swap}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
