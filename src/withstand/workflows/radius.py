"""From `--radius` or `--spec` to a perturbation of a model's columns."""

import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from withstand.data.inputs import Input, Kind
from withstand.data.tables.table import Table
from withstand.data.vocabulary import Vocabulary, as_identifier, fold
from withstand.errors import InputError, listing
from withstand.perturbations.base import Perturbation
from withstand.perturbations.box import Box
from withstand.perturbations.columns import Columns, Rule


@dataclass
class Request:
    """A perturbation as the user gave it, checked before any long work starts."""

    size: float = 0.0
    unit: str = ""  # "", "%" or "%range"
    rules: Columns | None = None

    @classmethod
    def of(cls, radius: str | None, spec: Path | None) -> Self | None:
        if radius is not None and spec is not None:
            raise InputError("give --radius or --spec, not both")
        if spec is not None:
            return cls(rules=Columns.from_toml(spec))
        if radius is None:
            return None
        parts = re.fullmatch(
            r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(|%|%range)", "".join(radius.lower().split())
        )
        if parts is None or not math.isfinite(float(parts[1])):
            raise InputError(f"--radius must be such as 0.5, 2% or 5%range, not {radius!r}")
        if float(parts[1]) < 0:
            raise InputError(f"--radius must not be negative, but is {radius}")
        return cls(float(parts[1]), parts[2])

    def size_columns(self, table: Table) -> list[str]:
        """The table's columns that the rules read sizes from."""
        return [*filter(None, map(table.lookup, self.rules._size_columns() if self.rules else ()))]

    def perturbation(
        self,
        inputs: Mapping[Any, Input],
        unused: Sequence[str],
        spans: Callable[[], Mapping[Any, float]],
        warnings: list[str],
    ) -> Perturbation:
        """For a model with these inputs. `unused` are the file's other columns, and `spans` gives numeric ranges.

        A rule that cannot have any effect is added to the `warnings`.
        """
        if self.rules is not None:
            return _respelt(self.rules, inputs, unused, warnings)
        if self.unit == "%range":
            return Box({name: self.size / 100 * span for name, span in spans().items()})
        return Box(relative=self.size / 100) if self.unit else Box(self.size)


def _respelt(
    spec: Columns, inputs: Mapping[Any, Input], unused: Sequence[str], warnings: list[str]
) -> Columns:
    """The rules in the model's spelling of names and categories, less those for columns that it does not use."""
    # An exact spelling comes before a loose one, and among those the model's columns before the others.
    columns = {fold(name): name for name in (*unused, *inputs)} | {
        str(name): name for name in (*unused, *inputs)
    }

    def respelt(written: Hashable) -> Hashable:
        spellings = (str(written), fold(written), as_identifier(written))
        return next((columns[each] for each in spellings if each in columns), written)

    spec = spec._renamed(respelt)
    rules: dict[Hashable, Rule] = {}
    idle = []
    needed = {str(name) for name in spec._reads()}
    for name, rule in spec.rules.items():
        if name not in inputs and name not in unused:
            rules[name] = rule  # for `Columns` to refuse, with a suggestion
        elif name in inputs and inputs[name].kind != Kind.IGNORED:
            rules[name] = _with_known_swaps(rule, inputs[name])
        elif str(name) in needed:
            rules[name] = rule
        else:
            rules |= {name: "exact"} if name in inputs else {}
            idle += [] if isinstance(rule, str) else [name]  # "exact" asks for nothing
    gone = set(unused) - rules.keys()
    correlations = {
        first: {second: value for second, value in others.items() if second not in gone}
        for first, others in (spec.correlations or {}).items()
        if first not in gone
    }
    if idle:
        warnings.append(f"The model does not use column {listing(idle)}, so the rule for it changes nothing.")
    return replace(spec, rules=rules, correlations=correlations or None)


def _with_known_swaps(rule: Rule, taken_as: Input) -> Rule:
    """A swap's values in the model's spelling. `nan` and an empty text are the missing value."""
    if isinstance(rule, str) or "swaps" not in rule:
        return rule
    vocabulary = Vocabulary(taken_as.known)

    def category(written: Any) -> Any:
        if (found := vocabulary.get(written)) is not None:
            return found
        return math.nan if fold(written) in ("", "nan") else written

    swaps: dict[object, list[object]] = {}
    for origin, targets in rule["swaps"].items():  # two spellings may name one category
        swaps.setdefault(category(origin), []).extend(map(category, targets))
    return {**rule, "swaps": swaps}
