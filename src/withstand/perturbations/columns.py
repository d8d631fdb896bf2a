"""A rule for each column, from Python or from a TOML file."""

import math
import tomllib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from withstand.data.inputs import Named
from withstand.data.schema import Schema
from withstand.data.vocabulary import is_blank
from withstand.errors import InputError, check_share, listing, suggestion
from withstand.perturbations.base import Perturbation, check_size
from withstand.perturbations.independent import Independent
from withstand.perturbations.wording import some

Rule = str | Mapping[str, Any]

_SIZES = ("radius", "relative", "below", "above", "sigma")
_KEYS = (*_SIZES, "step", "min", "max", "swaps", "probability")


@dataclass(repr=False, eq=False)
class Columns(Perturbation):
    """Each column moves on its own, by its rule: "exact", or a mapping with some of these keys.

    - `radius`, or `below` and `above`, in the column's units, plus `relative`·|x| on both sides: uniform.
    - `sigma`: Gaussian noise instead.
    - `step`: the change is a whole number of steps.
    - `min`, `max`: the result is clipped.
    - `swaps` and `probability`: with that probability, a category becomes one of those listed for it, which
      may be itself or a missing value.

    A column without a rule is an error, unless there is a `default`. A default with sizes leaves
    categories exact, unless they are numbers and it has a `step` that leads from one to the next.

    >>> Columns({"area": {"relative": 0.02}, "age": "exact"}).scaled(2)
    Columns(rules={'age': 'exact', 'area': {'relative': 0.04}})
    """

    rules: Mapping[Hashable, Rule]
    default: Rule | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rules, Mapping):
            raise InputError(f"Columns takes {{column: rule}}, not {self.rules!r}")
        for column, rule in self.rules.items():
            _check_rule(f"column {column!r}", rule)
        if self.default is not None:
            _check_rule("the default", self.default)

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Read a file with a `[columns]` table, and perhaps a `default` above it."""
        try:
            document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the perturbation file {path}: {error}") from error
        for key in document.keys() - {"columns", "default"}:
            raise InputError(
                f"{path} has {key!r} outside the [columns] table, where only a default may stand"
            )
        return cls(document.get("columns", {}), document.get("default"))

    def scaled(self, factor: float) -> "Columns":
        """Steps and bounds stay. Swaps keep their targets while their probability scales."""
        check_size("the scale", factor)
        rules = {column: _scaled(rule, factor) for column, rule in self.rules.items()}
        return Columns(rules, None if self.default is None else _scaled(self.default, factor))

    def _named(self) -> Named:
        return [
            (column, value)
            for column, rule in self.rules.items()
            for origin, targets in _fields(rule).get("swaps", {}).items()
            for value in (origin, *targets)
        ]

    def _origins(self) -> Named:
        return [
            (column, origin)
            for column, rule in self.rules.items()
            for origin in _fields(rule).get("swaps", ())
        ]

    def _by_position(self, schema: Schema) -> list[Mapping[str, Any]]:
        """The rule of each column of the data. A rule named "default" is one, unless a column has that name."""
        named, default = dict(self.rules), self.default
        if default is None and "default" not in schema.columns:
            default = named.pop("default", None)
        if "swaps" in _fields(default or "exact"):
            raise InputError("the default cannot have swaps: name each column that has them")
        found = {schema.position(column): _fields(rule) for column, rule in named.items()}
        if len(found) < len(named):
            raise InputError(f"two of the rules are for one column: {listing(named)}")
        found = {at: {} for at in range(schema.width) if schema.ignored[at]} | found
        unlisted = [position for position in range(schema.width) if position not in found]
        if unlisted and default is None:
            names = listing(schema.columns[position] for position in unlisted)
            raise InputError(
                f'no rule for column {names}: give each one ("exact" if it is), or set a default'
            )
        blanket = _fields(default or "exact")
        for position in unlisted:
            applies = schema.numeric[position] or ("step" in blanket and position not in schema.categories)
            found[position] = blanket if applies else {}
        return [found[position] for position in range(schema.width)]

    def _measure(self, schema: Schema) -> Independent:
        rules = self._by_position(schema)
        for position in schema.coded:
            for key in rules[position].keys() - {"swaps", "probability"}:
                raise InputError(
                    f"column {schema.columns[position]!r} holds categories, so it cannot have a {key}: "
                    'give it swaps, or "exact"'
                )

        def vector(key: str, default: float = 0.0) -> Any:
            return np.array([rule.get(key, default) for rule in rules], dtype=np.float64)

        measure = Independent.of(
            schema,
            {
                index: _pairs(schema, index, rule["swaps"])
                for index, rule in enumerate(rules)
                if "swaps" in rule
            },
            below=vector("below") + vector("radius"),
            above=vector("above") + vector("radius"),
            relative=vector("relative"),
            sigma=vector("sigma"),
            step=np.array([float(str(rule.get("step", 0) * 1.0)) for rule in rules]),  # as it is written
            minimum=vector("min", -np.inf),
            maximum=vector("max", np.inf),
            swap_chance=vector("probability"),
        )
        measure.swap_texts = {index: _swap_text(rule) for index, rule in enumerate(rules) if "swaps" in rule}
        return measure


def _swap_text(rule: Mapping[str, Any]) -> str:
    swaps = [f"{origin!r} becomes {listing(targets)}" for origin, targets in rule["swaps"].items()]
    return f"with probability {100 * rule['probability']:.10g}%, {some(swaps, 12)}"


def _fields(rule: Rule) -> Mapping[str, Any]:
    return {} if isinstance(rule, str) else rule


def _scaled(rule: Rule, factor: float) -> Rule:
    if isinstance(rule, str):
        return rule
    if "swaps" in rule:
        return {**rule, "probability": min(rule["probability"] * factor, 1.0)} if factor else "exact"
    return {key: value * factor if key in _SIZES else value for key, value in rule.items()}


def _check_rule(subject: str, rule: Rule) -> None:
    if isinstance(rule, str) and rule.casefold() == "exact":
        return
    if not isinstance(rule, Mapping):
        raise InputError(f'{subject}: a rule is "exact" or a table such as {{radius = 0.5}}, not {rule!r}')
    for key, value in rule.items():
        if key not in _KEYS:
            raise InputError(f"{subject}: no setting {key!r}; {suggestion(key, _KEYS)}")
        if key != "swaps" and (not isinstance(value, Real) or isinstance(value, bool) or math.isnan(value)):
            raise InputError(f"{subject}: {key} must be a number, not {value!r}")
        if key in (*_SIZES, "step"):
            check_size(f"{subject}: {key}", value)
    if "swaps" in rule or "probability" in rule:
        _check_swaps(subject, rule)
    if "sigma" in rule and len(rule.keys() & _SIZES) > 1:
        raise InputError(f"{subject}: sigma cannot be combined with radius, relative, below or above")
    if "radius" in rule and rule.keys() & {"below", "above"}:
        raise InputError(f"{subject}: give either radius, or below and above")
    if "step" in rule and not (rule["step"] > 0 and rule.keys() & _SIZES):
        raise InputError(f"{subject}: a step must be above 0, and needs a radius or another size beside it")
    if rule.get("min", -math.inf) > rule.get("max", math.inf):
        raise InputError(f"{subject}: min is above max")


def _check_swaps(subject: str, rule: Mapping[str, Any]) -> None:
    if rule.keys() != {"swaps", "probability"}:
        raise InputError(f"{subject}: swaps and probability go together, and with no other setting")
    check_share(f"{subject}: probability", rule["probability"], zero=True, one=True)
    swaps = rule["swaps"]
    if not isinstance(swaps, Mapping) or not all(isinstance(to, list | tuple) for to in swaps.values()):
        raise InputError(f'{subject}: swaps must give each category a list, as in {{A = ["B", "C"]}}')
    if any(map(is_blank, swaps)):
        raise InputError(f"{subject}: a missing value stays missing, so no swap can start from one")


def _pairs(schema: Schema, position: int, swaps: Mapping[Any, Any]) -> list[tuple[float, float]]:
    """A column's swaps as encoded (from, to) pairs."""
    read = partial(schema.read, position)
    return [(read(origin), read(target)) for origin in swaps for target in swaps[origin]]
