"""From `--radius` or `--spec` to a perturbation of a model's columns."""

import math
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from withstand.data.vocabulary import Vocabulary, fold
from withstand.errors import InputError, suggestion
from withstand.perturbations.base import Perturbation
from withstand.perturbations.box import Box
from withstand.perturbations.columns import Columns, Rule
from withstand.storage.contents import Column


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

    def perturbation(
        self, columns: Sequence[Column], unused: Sequence[str], spans: Callable[[], dict[str, float]]
    ) -> Perturbation:
        """For a model with these columns. `unused` are the file's others, and `spans` gives numeric ranges."""
        if self.rules is not None:
            return _respelt(self.rules, columns, unused)
        if self.unit == "%range":
            return Box({name: self.size / 100 * span for name, span in spans().items()})
        return Box(relative=self.size / 100) if self.unit else Box(self.size)


def _respelt(spec: Columns, columns: Sequence[Column], unused: Sequence[str]) -> Columns:
    """The rules in the model's spelling of names and categories, less those for columns that it does not use."""
    known = {fold(column.name): column for column in columns} | {column.name: column for column in columns}
    ignored = {fold(name) for name in unused}
    rules: dict[Hashable, Rule] = {}
    for name, rule in spec.rules.items():
        if name in unused and all(column.name != name for column in columns):
            continue
        column = known.get(str(name)) or known.get(fold(name))
        if column is None:
            if fold(name) not in ignored:
                rules[name] = rule  # for `Columns` to refuse, with a suggestion
        elif column.name in rules:
            raise InputError(f"the perturbation file has two rules for column {column.name!r}")
        else:
            rules[column.name] = _with_known_swaps(rule, column)
    return Columns(rules, spec.default)


def _with_known_swaps(rule: Rule, column: Column) -> Rule:
    """A misspelt category would swap nothing and flatter the model, so one that it never saw gets a warning."""
    if isinstance(rule, str) or "swaps" not in rule or not column.categories:
        return rule
    vocabulary, choices = Vocabulary(column.categories), column.categories

    def category(written: object) -> object:
        found = vocabulary.get(str(written))
        if found is None:
            warnings.warn(
                f"The swaps name {written!r}, which the model never saw in column {column.name!r}; "
                f"{suggestion(written, choices)}",
                stacklevel=1,
            )
        return written if found is None else found

    swaps: dict[object, list[object]] = {}
    for origin, targets in rule["swaps"].items():  # two spellings may name one category
        swaps.setdefault(category(origin), []).extend(map(category, targets))
    return {**rule, "swaps": swaps}
