"""A perturbation in report.json, from what its measure says of itself."""

from typing import Any

from withstand.perturbations.base import Measure, Perturbation
from withstand.perturbations.wording import EXACT, some


def describe(perturbation: Perturbation, measure: Measure) -> dict[str, Any]:
    """`summary` says how a row is changed, and `rules` lists the columns that share each rule."""
    description, schema = measure.describe(), measure.schema
    rules: dict[str, list[str]] = {}
    for name, text in zip(schema.columns, description.rules, strict=False):
        rules.setdefault(text, []).append(str(name) if schema.names else f"column {name}")
    return {
        "kind": type(perturbation).__name__,
        "bounded": bool(measure.bounded),
        "independent": description.independent,
        "summary": description.summary,
        "rules": [
            {"rule": rule, "columns": rules[rule]} for rule in sorted(rules, key=lambda rule: rule == EXACT)
        ],
    }


def first_rules(description: dict[str, Any]) -> str:
    """The first few rules in one sentence, if the summary leaves them to a table."""
    rules = [each for each in description["rules"] if each["rule"] != EXACT]
    texts = [f"{some(each['columns'], 3, ', ')}: {each['rule'].replace(', uniformly', '')}" for each in rules]
    return f"{some(texts, 6)}." if len(rules) > 1 else ""
