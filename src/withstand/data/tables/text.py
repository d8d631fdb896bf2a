"""Tables whose cells are all text, so that the header and each column's kind have to be found."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from withstand.data.inputs import NUMBER, Input
from withstand.data.tables import cells, header
from withstand.data.tables.rows import Row, Source
from withstand.data.tables.table import CATEGORY, FLAG, Block, Table
from withstand.data.vocabulary import fold, tidy
from withstand.errors import InputError

_TOTALS = ("total", "totals", "grand total", "sum")
_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 50_000


class TextTable(Table):
    """A delimited file, or a sheet of a workbook."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.path, source.reading)
        self._source, self.unit, self.separator = source, source.unit, source.separator
        sample = self._sample()
        start = header.first_row(sample, not source.trims_rows)
        self.has_header, self.hint = self.reading.header, source.hint
        self._skipped = start + self.has_header
        body = sample[self._skipped :]
        self._positions = self._name_columns(sample[start], body)
        if not body:
            raise InputError(f"{self.path} has column names but no rows {self.hint}".rstrip())
        self.mark = source.mark = self.mark or cells.decimal_mark(
            [cell for row in body for cell in row.cells]
        )
        if self.hint:
            self.notes.append(self.hint)
        if start:
            self.notes.append(f"The table starts on {self.unit} {sample[start].line} of {self.path.name}.")
        if self.mark == ",":
            self.notes.append(f"Reading {self.path.name} with decimal commas.")

    def blocks(self) -> Iterator[Block]:
        rows = islice(self._source.rows(), self._skipped, None)
        width = max(self._positions) + 1
        while batch := list(islice(rows, self._block_rows(width))):
            grid = [row.cells if len(row.cells) == width else self._fitted(row, width) for row in batch]
            columns = list(zip(*grid, strict=True))
            if fold(last := columns[0][-1]).rstrip(":") in _TOTALS and columns[0].count(last) == 1:
                raise InputError(f"{self._place(batch[-1])} is a row of totals ({last!r}): remove it")
            named = {name: columns[index] for name, index in zip(self.names, self._positions, strict=True)}
            yield Block(self, [row.line for row in batch], named, batch[-1].share)

    def kinds(self, names: Sequence[str]) -> list[Input]:
        """By each column's first cells that are not missing. True and false are truth values, as in pandas."""
        if not names:
            return []
        counts: dict[str, Counter[str]] = {name: Counter() for name in names}
        for block in self.blocks():
            for name, count in counts.items():
                present = (cell for cell in block.columns[name] if not cells.is_missing(cell))
                count.update(map(tidy, islice(present, _SAMPLE_ROWS - count.total())))
            if all(count.total() >= _SAMPLE_ROWS for count in counts.values()):
                break
        declared = self.declared_text()
        return [_kind(counts[name], name in declared) for name in names]

    def _place(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.line}"

    def _sample(self) -> list[Row]:
        sample, size = [], 0
        for row in islice(self._source.rows(), _SAMPLE_ROWS):
            self._check_width(len(row.cells))
            sample.append(row)
            size += len(row.cells)
            if size > _SAMPLE_CELLS and len(sample) >= 30:
                break
        if not sample:
            raise InputError(f"{self.path} is empty")
        return sample

    def _name_columns(self, first: Row, body: list[Row]) -> list[int]:
        """Set the names, and return their positions. A column with neither a name nor a value is left out."""
        if self.has_header and header.reads_as_data(first, body):
            raise InputError(
                f"{self._place(first)} holds data where the column names should be: use --no-header, "
                f"which names them column1 to column{len(first.cells)}"
            )
        used = {index for row in body for index, cell in enumerate(row.cells) if cell.strip()}
        given = [cell.strip() if self.has_header else "" for cell in first.cells]
        positions = [index for index, name in enumerate(given) if name or index in used]
        self._set_names([given[index] or f"column{index + 1}" for index in positions], self._place(first))
        return positions

    def _fitted(self, row: Row, width: int) -> list[str]:
        short = len(row.cells) < width and not self._source.trims_rows
        if short or any(map(str.strip, row.cells[width:])):
            raise InputError(
                f"{self._place(row)} should have {width} cells, as the table does, but has "
                f"{len(row.cells)} (it starts {row.cells[0][:30]!r})"
            )
        return (row.cells + [""] * width)[:width]


def _kind(counts: Counter[str], is_declared_text: bool) -> Input:
    if counts and set(map(fold, counts)) <= {"false", "true"}:
        return FLAG
    return NUMBER if cells.mostly_numbers(counts) and not is_declared_text else CATEGORY
