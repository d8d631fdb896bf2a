"""A rule for each column, from Python or from a TOML file."""

import tomllib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from withstand.data.inputs import Named
from withstand.data.schema import Schema
from withstand.errors import InputError, listing
from withstand.perturbations.assembly import assembled
from withstand.perturbations.base import Measure, Perturbation, check_size
from withstand.perturbations.formula import Formula
from withstand.perturbations.rule_checks import (
    SIZES,
    check_groups,
    check_rule,
    correlation_matrix,
    fields,
    formulas_in,
    named_sizes,
)
from withstand.perturbations.rule_checks import Rule as Rule

_TABLES = ("columns", "default", "correlations", "one_hot")


@dataclass(repr=False, eq=False)
class Columns(Perturbation):
    """A rule for each column.

    Parameters
    ----------
    rules : {column: rule}
        A rule is "exact", or a mapping with some of these keys.

        - `radius`, or `below` and `above`, in the column's units, plus `relative` times abs(x) on both sides: uniform.
        - `sigma`: Gaussian noise. Beside any of those four, they are a bias that it is added to.
        - `times`: any of those five may be the name of a column, which gives each row its own size. This
          multiplies such sizes.
        - `step`: the change is a whole number of steps.
        - `min`, `max`: the result is clipped.
        - `swaps` and `probability`: with that probability, a category becomes one of those listed for it, which
          may be itself or a missing value.
        - `missing`: the chance that the reading drops out.
        - `derived`: a formula such as "torque * speed / 9549". The column follows those that it names.
    default : rule, optional
        For the columns that have no rule, which are otherwise an error. One with sizes leaves categories exact,
        unless they are numbers and it has a `step` that leads from one to the next.
    correlations : {column: {column: number}}, optional
        Between the noise of columns that have a `sigma`. A pair that is left out has none.
    one_hot : {group: {"columns": [...], "swaps": {column: [columns]}, "probability": number}}, optional
        Columns that are the indicators of one category. A swap moves the 1 from one of them to another.

    Examples
    --------
    >>> import pandas as pd
    >>> import withstand as ws
    >>> ws.Columns({"area": {"relative": 0.02}, "age": "exact"}).scaled(2)
    Columns(rules={'age': 'exact', 'area': {'relative': 0.04}})
    >>> errors = ws.Columns({"side": {"radius": 0.1}, "area": {"derived": "side ** 2"}})
    >>> seen = errors.sample(pd.DataFrame({"side": [3.0], "area": [9.0]}))
    >>> bool(seen.area[0] == seen.side[0] ** 2 != 9)
    True
    """

    rules: Mapping[Hashable, Rule]
    default: Rule | None = None
    correlations: Mapping[Hashable, Mapping[Hashable, float]] | None = None
    one_hot: Mapping[Hashable, Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rules, Mapping):
            raise InputError(f"Columns takes {{column: rule}}, not {self.rules!r}")
        for column, rule in self.rules.items():
            check_rule(f"column {column!r}", rule)
        if self.default is not None:
            check_rule("the default", self.default)
        formulas_in(self.rules)
        if self.correlations is not None:
            correlation_matrix(self.correlations)
        if self.one_hot is not None:
            check_groups(self.one_hot, self.rules)

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Read the rules from a file, such as the one that ``withstand init`` drafts.

        Parameters
        ----------
        path : str or path
            A TOML file with a ``[columns]`` table, and perhaps a ``default`` above it, ``[correlations]`` and
            ``[one_hot]``.

        Returns
        -------
        Columns

        Examples
        --------
        >>> from pathlib import Path
        >>> import withstand as ws
        >>> _ = Path("errors.toml").write_text("columns.area = { relative = 0.02 }")
        >>> ws.Columns.from_toml("errors.toml")
        Columns(rules={'area': {'relative': 0.02}})
        """
        try:
            document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the perturbation file {path}: {error}") from error
        for key in document.keys() - _TABLES:
            raise InputError(
                f"{path} has {key!r} outside the [columns] table, where only a default, [correlations] and "
                "[one_hot] may stand"
            )
        return cls(document.get("columns", {}), *map(document.get, _TABLES[1:]))

    def scaled(self, factor: float) -> "Columns":
        """A copy with every size and probability times `factor`. Steps, bounds, targets and correlations stay.

        Parameters
        ----------
        factor : float
            The multiple, of at least 0. A probability stops at 1.

        Returns
        -------
        Columns
        """
        check_size("the scale", factor)
        rules = {column: _scaled(rule, factor) for column, rule in self.rules.items()}
        groups = self.one_hot and {
            name: {**group, "probability": min(group["probability"] * factor, 1.0)}
            | ({} if factor else {"swaps": {}})
            for name, group in self.one_hot.items()
        }
        default = None if self.default is None else _scaled(self.default, factor)
        return Columns(rules, default, self.correlations, groups)

    def _named(self) -> Named:
        swapped = [
            (column, value)
            for column, rule in self.rules.items()
            for origin, targets in fields(rule).get("swaps", {}).items()
            for value in (origin, *targets)
        ]
        return [*swapped, *((column, value) for column in self._indicators() for value in (0, 1))]

    def _origins(self) -> Named:
        swapped = [
            (column, origin)
            for column, rule in self.rules.items()
            for origin in fields(rule).get("swaps", ())
        ]
        return [
            *swapped,
            *((column, 1) for group in (self.one_hot or {}).values() for column in group["swaps"]),
        ]

    def _reads(self) -> Sequence[Hashable]:
        return list(dict.fromkeys([*self._size_columns(), *self._sources(), *self._indicators()]))

    def _size_columns(self) -> list[str]:
        return [name for rule in (*self.rules.values(), self.default) for name in named_sizes(rule).values()]

    def _sources(self) -> list[str]:
        return [name for formula in formulas_in(self.rules).values() for name in formula.names]

    def _indicators(self) -> list[Hashable]:
        return [column for group in (self.one_hot or {}).values() for column in group["columns"]]

    def _renamed(self, rename: Callable[[Any], Any]) -> "Columns":
        """With another spelling of each column, wherever it is named."""

        def within(rule: Any) -> Any:
            changes = {key: str(rename(name)) for key, name in named_sizes(rule).items()}
            if "derived" in fields(rule):
                changes["derived"] = Formula.parse(rule["derived"]).renamed(rename)
            return {**rule, **changes} if changes else rule

        rules = {}
        for written, rule in self.rules.items():
            if (name := rename(written)) in rules:
                raise InputError(f"the perturbation file has two rules for column {name!r}")
            rules[name] = within(rule)
        correlations: dict[Hashable, dict[Hashable, float]] = {}
        for first, others in (self.correlations or {}).items():
            correlations.setdefault(rename(first), {}).update({rename(name): others[name] for name in others})
        groups = {
            name: {
                "columns": [*map(rename, group["columns"])],
                "swaps": {rename(origin): [*map(rename, to)] for origin, to in group["swaps"].items()},
                "probability": group["probability"],
            }
            for name, group in (self.one_hot or {}).items()
        }
        return Columns(rules, within(self.default), correlations or None, groups or None)

    def _by_position(self, schema: Schema) -> list[Mapping[str, Any]]:
        """The rule of each column of the data. A rule named "default" is one, unless a column has that name."""
        named, default = dict(self.rules), self.default
        if default is None and "default" not in schema.columns:
            default = named.pop("default", None)
        blanket = fields(default)
        if "swaps" in blanket:
            raise InputError("the default cannot have swaps: name each column that has them")
        if "derived" in blanket:
            raise InputError("the default cannot be derived: name each column that is")
        found = {schema.position(column): fields(rule) for column, rule in named.items()}
        if len(found) < len(named):
            raise InputError(f"two of the rules are for one column: {listing(named)}")
        sources = {schema.position(name) for name in self._sources()}
        exact = {at for at in range(schema.width) if schema.ignored[at]}
        exact |= {schema.position(name) for name in self._size_columns() if default is None}
        exact = (exact - sources) | {schema.position(name) for name in self._indicators()}
        found = {at: {} for at in exact} | found
        unlisted = [position for position in range(schema.width) if position not in found]
        if unlisted and default is None:
            names = listing(schema.columns[position] for position in unlisted)
            raise InputError(
                f'no rule for column {names}: give each one ("exact" if it is), or set a default'
            )
        for position in unlisted:
            is_number = schema.numeric[position] or position in sources
            applies = is_number or ("step" in blanket and position not in schema.categories)
            found[position] = {key: value for key, value in blanket.items() if applies or key == "missing"}
        return [found[position] for position in range(schema.width)]

    def _measure(self, schema: Schema) -> Measure:
        return assembled(schema, self._by_position(schema), self.correlations or {}, self.one_hot or {})


def _scaled(rule: Rule, factor: float) -> Rule:
    if isinstance(rule, str):
        return rule
    named, scaled = named_sizes(rule), dict(rule)
    scaled |= {key: rule[key] * factor for key in (rule.keys() & SIZES) - named.keys()}
    scaled |= {key: min(rule[key] * factor, 1.0) for key in rule.keys() & {"probability", "missing"}}
    if named and factor != 1:
        scaled["times"] = rule.get("times", 1) * factor
    return "exact" if "swaps" in rule and not factor else scaled
