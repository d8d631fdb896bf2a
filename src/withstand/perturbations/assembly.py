"""From a rule for each column to a measure: the plain rules, wrapped once for each further kind of error."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from withstand.arrays import Floats, Ints
from withstand.data.schema import Schema
from withstand.errors import InputError, listing
from withstand.perturbations import reading_laws
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.correlations import Correlations
from withstand.perturbations.derived import Derivation, Derived
from withstand.perturbations.dropouts import Dropouts
from withstand.perturbations.independent import Independent
from withstand.perturbations.one_hot import Group, OneHot
from withstand.perturbations.readings import Readings
from withstand.perturbations.rule_checks import correlation_matrix, formulas_in, named_sizes
from withstand.perturbations.wording import percent, some

_Rules = Sequence[Mapping[str, Any]]


def assembled(
    schema: Schema, rules: _Rules, correlations: Mapping[Hashable, Any], one_hot: Mapping[Hashable, Any]
) -> Measure:
    """Readings move first, derived columns follow them, and then any of them may drop out."""
    for position in schema.coded:
        for key in rules[position].keys() - {"swaps", "probability", "missing"}:
            refused = "be derived" if key == "derived" else f"have a {key}"
            raise InputError(
                f"column {schema.columns[position]!r} holds categories, so it cannot {refused}: "
                'give it swaps, or "exact"'
            )
    sources = _size_sources(schema, rules)
    region: Region = Readings.of(_plain(schema, rules), sources, _correlations(schema, rules, correlations))
    if groups := [Group.of(schema, name, group) for name, group in one_hot.items()]:
        region = OneHot(region, groups)
    if derivations := _derivations(schema, rules):
        region = Derived(region, derivations)
    if not (chances := _vector(rules, "missing")).any():
        return region
    measure = Dropouts(region, chances, derivations)
    for position in np.intersect1d(sources, np.flatnonzero(measure.losses.any(axis=0))):
        raise InputError(
            f"column {schema.columns[position]!r} gives the size of an error, so it cannot go missing"
        )
    return measure


def _vector(rules: _Rules, key: str, default: float = 0.0) -> Floats:
    """A setting of each rule. A size that names a column stands as the multiple of that column."""
    values = [(rule, rule.get(key, default)) for rule in rules]
    return np.array(
        [rule.get("times", 1) if isinstance(each, str) else each for rule, each in values], np.float64
    )


def _plain(schema: Schema, rules: _Rules) -> Independent:
    vector, swapped = partial(_vector, rules), {at: rule for at, rule in enumerate(rules) if "swaps" in rule}
    measure = Independent.of(
        schema,
        {position: _pairs(schema, position, rule["swaps"]) for position, rule in swapped.items()},
        below=vector("below") + vector("radius"),
        above=vector("above") + vector("radius"),
        relative=vector("relative"),
        sigma=vector("sigma"),
        step=np.array([float(str(rule.get("step", 0) * 1.0)) for rule in rules]),  # as it is written
        minimum=vector("min", -np.inf),
        maximum=vector("max", np.inf),
        swap_chance=vector("probability"),
    )
    measure.swap_texts = {position: _swap_text(rule) for position, rule in swapped.items()}
    return measure


def _pairs(schema: Schema, position: int, swaps: Mapping[Any, Any]) -> list[tuple[float, float]]:
    """A column's swaps as encoded (from, to) pairs."""
    read = partial(schema.read, position)
    return [(read(origin), read(target)) for origin in swaps for target in swaps[origin]]


def _swap_text(rule: Mapping[str, Any]) -> str:
    swaps = [f"{origin!r} becomes {listing(targets)}" for origin, targets in rule["swaps"].items()]
    return f"with probability {percent(rule['probability'])}, {some(swaps, 12)}"


def _numbers(schema: Schema, name: str, purpose: str) -> int:
    """The position of a column that must hold numbers."""
    try:
        position = schema.position(name)
    except InputError as error:
        raise InputError(f"{purpose}: {error}") from None
    if position in schema.coded:
        raise InputError(f"{purpose}: column {name!r} must hold finite numbers, and no categories")
    return position


def _size_sources(schema: Schema, rules: _Rules) -> Ints:
    sources = np.full((len(reading_laws.SIZES), schema.width), -1)
    for position, rule in enumerate(rules):
        for key, name in named_sizes(rule).items():
            kinds = [
                reading_laws.SIZES.index(each) for each in (("below", "above") if key == "radius" else (key,))
            ]
            sources[kinds, position] = _numbers(
                schema, name, f"the {key} of column {schema.columns[position]!r}"
            )
    return sources


def _correlations(schema: Schema, rules: _Rules, correlations: Mapping[Hashable, Any]) -> Correlations | None:
    names, matrix = correlation_matrix(correlations)
    positions = [_numbers(schema, name, "the correlations") for name in names]
    for name, position in zip(names, positions, strict=True):
        if "sigma" not in rules[position] and not schema.ignored[position]:
            raise InputError(f"correlations are between sigma rules, and column {name!r} has no sigma")
    return Correlations.of(positions, matrix)


def _derivations(schema: Schema, rules: _Rules) -> list[Derivation]:
    found = []
    for name, formula in formulas_in(dict(zip(schema.columns, rules, strict=True))).items():
        purpose = f"the formula of column {name!r}"
        sources = [_numbers(schema, source, purpose) for source in formula.names]
        for position in set(sources) & set(schema.gaps):
            raise InputError(
                f"{purpose}: column {schema.columns[position]!r} has a swap to a missing value; give it missing instead"
            )
        found.append(Derivation(schema.position(name), formula, sources))
    return found
