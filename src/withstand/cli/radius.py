"""From `--radius` or `--spec` to a perturbation of a model's columns."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from withstand.cli.tables.cells import fold
from withstand.errors import InputError
from withstand.perturbations.base import Perturbation
from withstand.perturbations.box import Box
from withstand.perturbations.columns import Columns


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
        self, names: Sequence[str], unused: Sequence[str], spans: Callable[[], dict[str, float]]
    ) -> Perturbation:
        """For a model with these columns. `unused` are the file's others, and `spans` gives numeric ranges."""
        if self.rules is not None:
            return _respelt(self.rules, names, unused)
        if self.unit == "%range":
            return Box({name: self.size / 100 * span for name, span in spans().items()})
        return Box(relative=self.size / 100) if self.unit else Box(self.size)


def _respelt(spec: Columns, names: Sequence[str], unused: Sequence[str]) -> Columns:
    """The rules under the model's spelling of each name, less those for columns that it does not use."""
    spellings = {fold(name): name for name in names}
    ignored = {fold(name) for name in unused} - spellings.keys()
    rules = {}
    for column, rule in spec.rules.items():
        name = column if column in names else spellings.get(fold(column), column)
        if name in rules:
            raise InputError(f"the perturbation file has two rules for column {name!r}")
        if fold(column) not in ignored:
            rules[name] = rule
    return Columns(rules, spec.default)
