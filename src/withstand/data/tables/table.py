"""A table on disk, read a block of rows at a time so that memory does not grow with the file."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Labels
from withstand.data.inputs import Input, Kind, Signature
from withstand.data.tables import cells
from withstand.data.tables.reading import Reading
from withstand.data.vocabulary import Vocabulary, as_identifier, fold, tidy
from withstand.errors import InputError, listing, suggestion
from withstand.limits import MAX_COLUMNS

BLOCK_CELLS = 500_000
CATEGORY, FLAG = Input(Kind.CATEGORY), Input(Kind.FLAG, (False, True))
_FAULTS_EXPLAINED = 8  # further faulty columns are only named


class Table(ABC):
    """Knows a file's column names and its decimal mark. `notes` says what was made of an unusual file."""

    unit = "row"  # what the positions in messages count
    has_header = True
    separator: str | None = None
    hint = ""  # ends a message about the table's columns

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading = path, reading
        self.mark: str | None = reading.decimal
        self.names: list[str] = []
        self.notes: list[str] = []
        self.in_percent: dict[str, bool] = {}  # for each column, as its first number was written

    @abstractmethod
    def blocks(self) -> Iterator["Block"]:
        """All the rows, from the start."""

    @abstractmethod
    def kinds(self, names: Sequence[str]) -> list[Input]:
        """What the file itself shows each of these columns to hold."""

    def for_model(self, signature: Signature) -> "Table":
        """The table as this model's own library would read it."""
        return self

    def lookup(self, name: object) -> str | None:
        """The file's spelling of a column's name, or None if it has no such column."""
        found = self._exact.get(str(name)) or self._folded.get(fold(name))
        return found or next((each for each in self.names if as_identifier(each) == name), None)

    def find(self, name: object) -> str:
        """The file's spelling of a column that it must have."""
        found = self.lookup(name)
        if found is not None:
            return found
        if not self.has_header:
            advice = f"with --no-header they are {self.names[0]} to {self.names[-1]}"
        elif len(self.names) == 1 and self.separator:
            advice = f"it reads as the one column {self.names[0][:60]!r}, so try --separator"
        else:
            advice = suggestion(name, self.names)
        raise InputError(f"{self.path} has no column {str(name)!r}; {advice} {self.hint}".rstrip())

    def others(self, taken: Iterable[str | None]) -> list[str]:
        """The table's columns but for these, and those that `--drop` names."""
        excluded = {*taken, *map(self.find, self.reading.drop or ())}
        return [name for name in self.names if name not in excluded]

    def declared_text(self) -> set[str]:
        """The columns that `--text` names."""
        return {self.find(name) for name in self.reading.text or ()}

    def read(
        self, readers: Mapping[str, Callable[["Block"], Any]]
    ) -> Iterator[tuple["Block", dict[str, Any]]]:
        """Each block, and what each column's reader makes of it.

        After a faulty cell the rest of the file is only checked, so that one message names every faulty column.
        """
        faults: dict[str, _Fault] = {}
        for block in self.blocks():
            columns = {}
            for name in (name for name in readers if name not in faults):
                try:
                    columns[name] = readers[name](block)
                except _Fault as fault:
                    faults[name] = fault
            if not faults:
                yield block, columns
        if len(faults) == 1:
            raise faults.popitem()[1]
        if faults:
            details = "; ".join(fault.detail for fault in list(faults.values())[:_FAULTS_EXPLAINED])
            rest = listing(list(faults)[_FAULTS_EXPLAINED:], len(faults))
            raise InputError(
                f"{self.path} has {len(faults):,} faulty columns: {details}{rest and f'; and {rest}'}"
            )

    def _set_names(self, names: Sequence[str], place: object) -> None:
        self.names = [" ".join(tidy(name).split()) for name in names]
        self._check_width(len(names))
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"{place}: column names repeat: {listing(repeated)}")
        alike = Counter(map(fold, self.names))
        self._exact = {name: name for name in self.names}
        self._folded = {fold(name): name for name in self.names if alike[fold(name)] == 1}

    def _check_width(self, width: int) -> None:
        if width > MAX_COLUMNS + 1:
            raise InputError(f"{self.path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")

    def _block_rows(self, width: int) -> int:
        return max(BLOCK_CELLS // width, 1)


class _Fault(InputError):
    """A cell that cannot be read. `detail` says where it is in its file, and what is wrong."""

    def __init__(self, path: Path, detail: str) -> None:
        super().__init__(f"{path}, {detail}")
        self.detail = detail


@dataclass
class Block:
    """Some rows of a table. A column is a sequence of texts, or a Series if the file states its type."""

    table: Table
    lines: Sequence[int]
    columns: Mapping[str, Any]
    share: float  # of the file that has been read

    def __len__(self) -> int:
        return len(self.lines)

    def numbers(self, name: str, advice: str = "") -> Floats:
        """A column of finite numbers, with NaN for the missing ones. `advice` ends the message about a word."""
        column = self.columns[name]
        if not isinstance(column, pd.Series):
            values = self._parsed(name, column, advice)
        elif column.dtype == object:
            column = column.fillna("").tolist()
            values = self._parsed(name, column, advice)
        elif isinstance(column.dtype, np.dtype) and column.dtype != bool:
            values = column.to_numpy()
        else:
            values = column.to_numpy(np.float64, na_value=np.nan)
        for row in np.flatnonzero(np.isinf(values)):
            cause = f"{str(column[row]).strip()!r} is infinite; leave it empty if it is missing"
            raise self._fault(row, name, cause)
        return values

    def values(self, name: str, known: Iterable[Any] = ()) -> Labels:
        """A column as objects: the known value that each cell spells, or else the cell, or NaN if it is missing."""
        vocabulary = Vocabulary(known, lambda cell: cells.number(cell, self.table.mark))
        is_typed = isinstance(self.columns[name], pd.Series)

        def meaning(cell: Any) -> Any:
            if (found := vocabulary.get(cell)) is not None:
                return found
            if is_typed and not vocabulary.known:  # such a file has nulls, so "NA" is a word like any other
                return np.nan if cell == "" else cell
            if not isinstance(cell, str):
                return cell
            return np.nan if cells.is_missing(cell) else tidy(cell)

        codes, distinct = pd.Series(self.columns[name], dtype=None if is_typed else object).factorize()
        return np.fromiter([*map(meaning, distinct.tolist()), np.nan], dtype=object)[codes]

    def labels(self, name: str, known: Iterable[Any] = ()) -> Labels:
        """`values`, of which none may be missing."""
        values = self.values(name, known)
        for row in np.flatnonzero(pd.isna(values)):
            raise self._fault(row, name, "the label is missing")
        return values

    def _parsed(self, name: str, column: Sequence[str], advice: str) -> Floats:
        mark, has_percent = self.table.mark, "%" in "".join(column)
        bare = list(map(cells.without_percent, column)) if has_percent else column
        if mark is None and self.table.separator == ";":  # in such a file a point often groups thousands
            for row in (row for row, cell in enumerate(bare) if cells.is_ambiguous(cell)):
                raise self._fault(row, name, _either_mark(bare[row]))
        values = cells.numbers(bare, mark)
        if values is None:
            row = next(row for row, cell in enumerate(bare) if cells.number(cell, mark) is None)
            raise self._fault(row, name, _no_number(bare[row].strip(), mark, advice))
        present = np.flatnonzero(~np.isnan(values))
        self._check_percent(name, column, present if has_percent else present[:1])
        return values

    def _check_percent(self, name: str, column: Sequence[str], rows: Iterable[Any]) -> None:
        """Beside 5%, a plain 0.05 may mean the same or a hundredth of it, so a column must keep to one form."""
        table = self.table
        for row in rows:
            cell = column[row].strip()
            if name not in table.in_percent and "%" in cell:
                table.notes.append(
                    f"Column {name!r} holds percentages: {cell} is read as {cells.without_percent(cell)}."
                )
            if table.in_percent.setdefault(name, "%" in cell) != ("%" in cell):
                cause = f"{cell!r} is ambiguous, since the column mixes percentages and plain numbers: keep one form"
                raise self._fault(row, name, cause)

    def _fault(self, row: Any, name: str, cause: str) -> _Fault:
        return _Fault(self.table.path, f"{self.table.unit} {self.lines[row]}, column {name!r}: {cause}")


def _either_mark(cell: str) -> str:
    return f"{cell.strip()!r} could have a decimal mark or group thousands: give --decimal . or --decimal ,"


def _no_number(cell: str, mark: str | None, advice: str) -> str:
    if cells.is_ambiguous(cell):
        return _either_mark(cell)
    if cells.number(cell, "." if mark == "," else ",") is not None:
        return f"{cell!r} has another decimal mark than the rest of the file: correct it, or give --decimal"
    return f"{cell[:60]!r} is not a number, in a column of numbers: correct it{advice}"
