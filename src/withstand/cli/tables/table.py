"""A table on disk, read a block of rows at a time so that memory does not grow with the file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Labels
from withstand.cli.options import Reading
from withstand.cli.tables import cells, header
from withstand.cli.tables.sources import Row, open_source
from withstand.errors import InputError, listing, suggestion
from withstand.limits import MAX_COLUMNS

BLOCK_CELLS = 500_000
_TOTALS = ("total", "totals", "grand total", "sum")
_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 50_000


class Table:
    """Knows a file's column names and its decimal mark. `notes` says what was made of an unusual file."""

    def __init__(self, path: Path, reading: Reading | None = None) -> None:
        self.path, self.reading = path, reading or Reading()
        self._source = open_source(path, self.reading)
        sample = self._sample()
        start = 0 if self._source.has_names else header.first_row(sample, not self._source.trims_rows)
        self.has_header = self.reading.header or self._source.has_names
        self._skipped = start + self.has_header
        body = sample[self._skipped :]
        self._positions = self._name_columns(sample[start], body)
        if not body:
            raise InputError(" ".join([f"{path} has column names but no rows", *self._source.notes]))
        self.mark = self._source.mark = self._decimal_mark(body)
        self.notes = list(self._source.notes)
        if start:
            self.notes.append(f"The table starts on {self._source.unit} {sample[start].line} of {path.name}.")
        if self.mark == ",":
            self.notes.append(f"Reading {path.name} with decimal commas.")

    @property
    def names(self) -> list[str]:
        return list(self._positions)

    def lookup(self, name: object) -> str | None:
        """The file's spelling of a column's name, or None if it has no such column."""
        if str(name) in self._positions:
            return str(name)
        return self._folded.get(cells.fold(name))

    def find(self, name: object) -> str:
        """The file's spelling of a column that it must have."""
        found = self.lookup(name)
        if found is not None:
            return found
        if not self.has_header:
            hint = f"with --no-header they are {self.names[0]} to {self.names[-1]}"
        elif len(self.names) == 1 and self._source.separator:
            hint = f"it reads as the one column {self.names[0][:60]!r}, so try --separator"
        else:
            hint = suggestion(name, self.names)
        raise InputError(" ".join([f"{self.path} has no column {str(name)!r}; {hint}", *self._source.notes]))

    def blocks(self) -> Iterator["Block"]:
        rows = islice(self._source.rows(), self._skipped, None)
        width = max(self._positions.values()) + 1
        while batch := list(islice(rows, max(BLOCK_CELLS // width, 1))):
            grid = [row.cells if len(row.cells) == width else self._fitted(row, width) for row in batch]
            columns = list(zip(*grid, strict=True))
            if cells.fold(last := columns[0][-1]).rstrip(":") in _TOTALS and columns[0].count(last) == 1:
                raise InputError(f"{self.place(batch[-1].line)} is a row of totals ({last!r}): remove it")
            named = {name: columns[position] for name, position in self._positions.items()}
            yield Block(self, [row.line for row in batch], named, batch[-1].share)

    def survey(self, names: Iterable[str], enough: int = 1_000) -> dict[str, Counter[str]]:
        """How often each text occurs in the first `enough` cells of each column that are not missing."""
        counts: dict[str, Counter[str]] = {name: Counter() for name in names}
        for block in self.blocks():
            for name, count in counts.items():
                present = (cell for cell in block.columns[name] if not cells.is_missing(cell))
                count.update(map(cells.tidy, islice(present, enough - count.total())))
            if all(count.total() >= enough for count in counts.values()):
                break
        return counts

    def place(self, line: int) -> str:
        """The start of a message about a row."""
        return f"{self.path}, {self._source.unit} {line}"

    def _sample(self) -> list[Row]:
        sample, size = [], 0
        for row in islice(self._source.rows(), _SAMPLE_ROWS):
            if len(row.cells) > MAX_COLUMNS + 1:
                raise InputError(
                    f"{self.path} has {len(row.cells):,} columns, and the limit is {MAX_COLUMNS:,}"
                )
            sample.append(row)
            size += len(row.cells)
            if size > _SAMPLE_CELLS and len(sample) >= 30:
                break
        if not sample:
            raise InputError(f"{self.path} is empty")
        return sample

    def _name_columns(self, first: Row, body: list[Row]) -> dict[str, int]:
        """The position of each column. One with neither a name nor a value is left out."""
        if self.reading.header and not self._source.has_names and header.reads_as_data(first, body):
            raise InputError(
                f"{self.place(first.line)} holds data where the column names should be: use --no-header, "
                f"which names them column1 to column{len(first.cells)}"
            )
        used = {index for row in body for index, cell in enumerate(row.cells) if cell.strip()}
        given = [" ".join(cells.tidy(cell).split()) if self.has_header else "" for cell in first.cells]
        names = {
            position: name or f"column{position + 1}"
            for position, name in enumerate(given)
            if name or position in used
        }
        repeated = [name for name, count in Counter(names.values()).items() if count > 1]
        if repeated:
            raise InputError(f"{self.place(first.line)}: column names repeat: {listing(repeated)}")
        alike = Counter(map(cells.fold, names.values()))
        self._folded = {cells.fold(name): name for name in names.values() if alike[cells.fold(name)] == 1}
        return {name: position for position, name in names.items()}

    def _decimal_mark(self, body: list[Row]) -> str | None:
        if self.reading.decimal is not None:
            return self.reading.decimal
        return cells.decimal_mark(cell for row in body for cell in row.cells)

    @property
    def points_may_group(self) -> bool:
        """Whether the decimal mark is unknown, in the kind of file where a point often groups thousands."""
        return self.mark is None and self._source.separator == ";"

    def _fitted(self, row: Row, width: int) -> list[str]:
        short = len(row.cells) < width and not self._source.trims_rows
        if short or any(map(str.strip, row.cells[width:])):
            raise InputError(
                f"{self.place(row.line)} should have {width} cells, as the table does, but has "
                f"{len(row.cells)} (it starts {row.cells[0][:30]!r})"
            )
        return (row.cells + [""] * width)[:width]


@dataclass
class Block:
    """Some rows of a table, as text."""

    table: Table
    lines: list[int]
    columns: Mapping[str, Sequence[str]]
    share: float  # of the file that has been read

    def __len__(self) -> int:
        return len(self.lines)

    def numbers(self, name: str, advice: str = "") -> Floats:
        """A column of finite numbers, with NaN for the missing ones. `advice` ends the message about a word."""
        column, mark = self.columns[name], self.table.mark
        if self.table.points_may_group:
            for row in (row for row, cell in enumerate(column) if cells.is_ambiguous(cell)):
                raise self.refusal(row, name, _either_mark(column[row]))
        values = cells.numbers(column, mark)
        if values is None:
            row = next(row for row, cell in enumerate(column) if cells.number(cell, mark) is None)
            raise self.refusal(row, name, _no_number(column[row].strip(), mark, advice))
        if np.isinf(values).any():
            row = int(np.argmax(np.isinf(values)))
            raise self.refusal(
                row, name, f"{column[row].strip()!r} is infinite; leave it empty if it is missing"
            )
        return values

    def values(self, name: str, known: Iterable[Any] = ()) -> Labels:
        """A column as objects: the known value that each cell spells, or else its text, or NaN if missing."""
        vocabulary = cells.Vocabulary(known, self.table.mark)

        def value(cell: str) -> Any:
            found = vocabulary.get(cell)
            return found if found is not None else np.nan if cells.is_missing(cell) else cells.tidy(cell)

        meanings = {cell: value(cell) for cell in set(self.columns[name])}
        return np.fromiter(map(meanings.__getitem__, self.columns[name]), dtype=object, count=len(self))

    def labels(self, name: str, known: Iterable[Any] = ()) -> Labels:
        """`values`, of which none may be missing."""
        values = self.values(name, known)
        if pd.isna(values).any():
            raise self.refusal(int(np.argmax(pd.isna(values))), name, "the label is missing")
        return values

    def refusal(self, row: int, name: str, cause: str) -> InputError:
        return InputError(f"{self.table.place(self.lines[row])}, column {name!r}: {cause}")


def _either_mark(cell: str) -> str:
    return f"{cell.strip()!r} could have a decimal mark or group thousands: give --decimal . or --decimal ,"


def _no_number(cell: str, mark: str | None, advice: str) -> str:
    if cells.is_ambiguous(cell):
        return _either_mark(cell)
    if cells.number(cell, "." if mark == "," else ",") is not None:
        return f"{cell!r} has another decimal mark than the rest of the file: correct it, or give --decimal"
    return f"{cell[:60]!r} is not a number, in a column of numbers: correct it{advice}"
