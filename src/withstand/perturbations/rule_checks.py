"""The checks of what `Columns` is given, as far as they need no data."""

import math
from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.data.vocabulary import is_blank, plain_number
from withstand.errors import InputError, check_share, listing, suggestion
from withstand.perturbations.base import check_size
from withstand.perturbations.correlations import check_possible
from withstand.perturbations.formula import Formula

Rule = str | Mapping[str, Any]

SIZES = ("radius", "relative", "below", "above", "sigma")
_KEYS = (*SIZES, "times", "step", "min", "max", "swaps", "probability", "missing", "derived")
_GROUP_KEYS = ("columns", "swaps", "probability")


def fields(rule: Rule | None) -> Mapping[str, Any]:
    """A rule's settings. "exact" has none."""
    return rule if isinstance(rule, Mapping) else {}


def named_sizes(rule: Rule | None) -> dict[str, str]:
    """The sizes that a rule reads from columns."""
    return {key: value for key, value in fields(rule).items() if key in SIZES and _is_name(value)}


def check_rule(subject: str, rule: Rule) -> None:
    if isinstance(rule, str) and rule.casefold() == "exact":
        return
    if not isinstance(rule, Mapping):
        raise InputError(f'{subject}: a rule is "exact" or a table such as {{radius = 0.5}}, not {rule!r}')
    for key, value in rule.items():
        if key not in _KEYS:
            raise InputError(f"{subject}: no setting {key!r}; {suggestion(key, _KEYS)}")
        if key in ("swaps", "derived") or key in named_sizes(rule):
            continue
        if not _is_number(value):
            raise InputError(f"{subject}: {key} must be a number, not {value!r}")
        if key in (*SIZES, "step", "times"):
            check_size(f"{subject}: {key}", value)
    if "missing" in rule:
        check_share(f"{subject}: missing", rule["missing"], zero=True, one=True)
    if "derived" in rule:
        _check_derived(subject, rule)
    if "swaps" in rule or "probability" in rule:
        if rule.keys() - {"missing"} != {"swaps", "probability"}:
            raise InputError(f"{subject}: swaps and probability go together, and with no setting but missing")
        _check_swaps(subject, rule)
    if "radius" in rule and rule.keys() & {"below", "above"}:
        raise InputError(f"{subject}: give either radius, or below and above")
    if "times" in rule and not named_sizes(rule):
        raise InputError(f"{subject}: times multiplies a size that names a column, and there is none")
    if "step" in rule and not (rule["step"] > 0 and rule.keys() & SIZES):
        raise InputError(f"{subject}: a step must be above 0, and needs a radius or another size beside it")
    if rule.get("min", -math.inf) > rule.get("max", math.inf):
        raise InputError(f"{subject}: min is above max")


def formulas_in(rules: Mapping[Hashable, Rule]) -> dict[str, Formula]:
    """By column, each after those that it depends on."""
    formulas = {
        str(column): Formula.parse(fields(rule)["derived"])
        for column, rule in rules.items()
        if "derived" in fields(rule)
    }
    try:
        order = list(TopologicalSorter({name: each.names for name, each in formulas.items()}).static_order())
    except CycleError as error:
        raise InputError(f"column {listing(error.args[1][1:])} is derived from itself") from None
    return {name: formulas[name] for name in order if name in formulas}


def correlation_matrix(correlations: Any) -> tuple[list[str], Floats]:
    """The columns that {column: {column: correlation}} names, and its matrix."""
    if not isinstance(correlations, Mapping) or not all(
        isinstance(v, Mapping) for v in correlations.values()
    ):
        raise InputError(f"correlations go as in air = {{ process = 0.8 }}, not {correlations!r}")
    pairs: dict[frozenset[str], float] = {}
    for first, others in correlations.items():
        for second, value in others.items():
            subject, pair = (
                f"the correlation of {first!r} and {second!r}",
                frozenset(map(str, (first, second))),
            )
            if not (_is_number(value) and -1 <= value <= 1):
                raise InputError(f"{subject} must be a number from -1 to 1, not {value!r}")
            if len(pair) == 1 and not math.isclose(value, 1):
                raise InputError(f"{subject} must be 1, since they are one column")
            if not math.isclose(pairs.setdefault(pair, value), value, abs_tol=1e-9):
                raise InputError(f"{subject} is given as both {pairs[pair]:g} and {value:g}")
    places = {name: place for place, name in enumerate(sorted(set().union(*pairs)))}
    matrix = np.eye(len(places))
    for pair, value in pairs.items():
        if len(pair) == 2:
            one, other = (places[name] for name in pair)
            matrix[one, other] = matrix[other, one] = value
    check_possible("the table of correlations", matrix, list(places))
    return list(places), matrix


def check_groups(groups: Any, rules: Mapping[Hashable, Rule]) -> None:
    """The one-hot groups must not share a column, with each other or with a rule that changes it."""
    if not isinstance(groups, Mapping):
        raise InputError(f"one_hot takes {{group: its settings}}, not {groups!r}")
    taken = {str(column): "has a rule of its own" for column, rule in rules.items() if fields(rule)}
    for name, group in groups.items():
        subject = f"one-hot group {name!r}"
        for key in fields(group).keys() - _GROUP_KEYS:
            raise InputError(f"{subject}: no setting {key!r}; {suggestion(key, _GROUP_KEYS)}")
        if len(fields(group)) < len(_GROUP_KEYS):
            raise InputError(f"{subject} needs its columns, swaps and a probability")
        if not (isinstance(group["columns"], list | tuple) and len(group["columns"]) > 1):
            raise InputError(f"{subject}: columns must be a list of two or more, not {group['columns']!r}")
        _check_swaps(subject, group)
        columns = [str(column) for column in group["columns"]]
        for column in columns:
            if column in taken:
                raise InputError(f"{subject}: column {column!r} {taken[column]}")
            taken[column] = f"is in group {name!r} already"
        for column in (each for origin, targets in group["swaps"].items() for each in (origin, *targets)):
            if str(column) not in columns:
                raise InputError(f"{subject} has no column {column!r}; {suggestion(column, columns)}")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def _is_name(value: Any) -> bool:
    """A number in quotes, such as "0.5" or "2%", is a slip and no column."""
    return isinstance(value, str) and bool(value.strip()) and plain_number(value.removesuffix("%")) is None


def _check_derived(subject: str, rule: Mapping[str, Any]) -> None:
    if rule.keys() - {"derived", "missing"}:
        raise InputError(
            f"{subject}: a derived column follows its sources, so it takes no setting but missing"
        )
    try:
        Formula.parse(rule["derived"])
    except InputError as error:
        raise InputError(f"{subject}: the formula {error}") from None


def _check_swaps(subject: str, rule: Mapping[str, Any]) -> None:
    check_share(f"{subject}: probability", rule["probability"], zero=True, one=True)
    swaps = rule["swaps"]
    if not isinstance(swaps, Mapping) or not all(isinstance(to, list | tuple) for to in swaps.values()):
        raise InputError(f'{subject}: swaps must give each category a list, as in {{A = ["B", "C"]}}')
    if any(map(is_blank, swaps)):
        raise InputError(f"{subject}: a missing value stays missing, so no swap can start from one")
