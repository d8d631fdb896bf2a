"""A perturbation file to start from."""

import json
import re

import pandas as pd

from withstand.data.tables.labelled import Labelled

_PREFACE = """\
# How far each column may be off. The radii below are placeholders, about 1% of each column's range:
# put in what your instruments allow, and pass this file as --spec. Columns move independently.
#
#   { radius = 0.5 }                                within ±0.5, in the column's units
#   { relative = 0.02 }                             within ±2% of the reading; may go with a radius
#   { below = 0, above = 3 }                        further on one side than on the other
#   { radius = 2, step = 1 }                        in whole steps
#   { radius = 0.5, min = 0, max = 100 }            and then clipped
#   { sigma = 0.1 }                                 Gaussian noise, which has no worst case
#   { swaps = { A = ["B"] }, probability = 0.05 }   category A may be recorded as B
#   "exact"                                         never off

[columns]
"""


def draft_rules(labelled: Labelled, identifiers: list[str]) -> str:
    """TOML with a rule for each column, and a remark on what it holds."""
    entries = []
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
        entries.append((_key(name), rule, remark))
    key_width, rule_width = (min(max(len(entry[part]) for entry in entries), 40) for part in (0, 1))
    lines = (f"{key:{key_width}} = {rule:{rule_width}}  # {remark}\n" for key, rule, remark in entries)
    return _PREFACE + "".join(lines)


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
