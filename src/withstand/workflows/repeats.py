"""Noise rules from a table of repeated readings, for `withstand init --repeats`."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from withstand.data.inputs import Kind
from withstand.data.tables.frames import column_reader
from withstand.data.tables.table import Table
from withstand.errors import InputError
from withstand.perturbations.empirical import repeat_errors
from withstand.perturbations.rule_checks import correlation_matrix

_STANDARD_ERRORS = 2.0  # by which a correlation must differ from 0 to be listed


@dataclass(eq=False)
class Repeats:
    """The `errors` of each column of numbers, as `Empirical.from_repeats` has them."""

    table: Table
    errors: pd.DataFrame
    others: list[str]  # the columns that hold no numbers
    parts: int

    @classmethod
    def read(cls, table: Table, by: str, target: str | None) -> Self:
        by = table.find(by)
        names = table.others([by, table.lookup(target)])
        kinds = dict(zip(names, table.kinds(names), strict=True))
        numbers = [name for name in names if kinds[name].kind == Kind.NUMBER]
        readers = {name: column_reader(name, kinds[name], guessed=True) for name in numbers}
        blocks = table.read(readers | {by: lambda block: pd.Series(block.values(by))})
        readings = pd.concat([pd.DataFrame(columns) for _, columns in blocks], ignore_index=True)
        try:
            errors = repeat_errors(readings, by)
        except InputError as error:
            raise InputError(f"{table.path}: {error}") from None
        others = [name for name in names if name not in errors]
        return cls(table, errors, others, readings[by][errors.index].nunique())

    def sigma(self, name: str) -> float:
        return float(np.sqrt(np.mean(self.errors[name] ** 2)))

    def correlations(self, names: list[str]) -> dict[str, dict[str, float]]:
        """Those that chance would hardly give, to two places. If no noise has just those, it keeps more."""
        names = [name for name in names if self.sigma(name)]
        scaled = self.errors[names].to_numpy() / [self.sigma(name) for name in names]
        matrix = np.clip(scaled.T @ scaled / len(scaled), -1, 1)
        clear = _STANDARD_ERRORS / np.sqrt(len(scaled) - self.parts)
        for least, places in ((min(clear, 0.99), 2), (0, 2), (0, 4), (0, 12)):
            kept = np.triu(np.where(np.abs(matrix) >= least, matrix.round(places), 0.0), 1)
            pairs = {
                name: {names[other]: float(row[other]) for other in np.flatnonzero(row)}
                for name, row in zip(names, kept, strict=True)
                if row.any()
            }
            with suppress(InputError):
                correlation_matrix(pairs)
                break
        return pairs
