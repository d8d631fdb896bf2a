"""Text files and spreadsheets as rows of text cells."""

import csv
import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from withstand.data.tables.reading import Reading
from withstand.errors import InputError, first_line, listing, suggestion
from withstand.extras import optional
from withstand.limits import MAX_COLUMNS

_SEPARATORS = [",", ";", "\t", "|"]
_LONGEST_LINE = 1_000 * MAX_COLUMNS


@contextmanager
def open_text(path: Path, reading: Reading) -> Iterator[tuple[TextIO, Callable[[], float]]]:
    """A file's text, gzipped or not, and a function that gives the share of it that has been read."""
    size = max(path.stat().st_size, 1)
    with path.open("rb") as raw:
        data: Any = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        # The first four bytes tell the Unicode encodings apart, in any text and not only in JSON.
        with TextIOWrapper(data, reading.encoding or json.detect_encoding(data.peek(4))) as text:
            yield text, lambda: raw.tell() / size


@contextmanager
def failures_named(path: Path, reading: Reading, form: str = "") -> Iterator[None]:
    """Turn a library's error into one line about the file. `form` is such as " as ARFF"."""
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not {reading.encoding or 'UTF-8'} text: name its encoding, as in --encoding cp1252"
        ) from error
    except Exception as error:  # each reader has errors of its own for a damaged file
        raise InputError(f"cannot read {path}{form}: {first_line(error)}") from error


class Row(NamedTuple):
    line: int  # as an editor or a spreadsheet numbers it
    cells: list[str]
    share: float  # of the file that has been read


class Source:
    """A file that can be read from its start any number of times."""

    unit = "line"  # what the positions in messages count
    separator: str | None = None
    mark: str | None = None  # the decimal mark of its text, once the table has found it
    trims_rows = False  # whether a row may leave out its last empty cells

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading = path, reading
        self.hint = ""  # what else the user might have meant

    def rows(self) -> Iterator[Row]:
        """Every row that has something in it."""
        with failures_named(self.path, self.reading):
            yield from (row for row in self._rows() if any(map(str.strip, row.cells)))

    def _rows(self) -> Iterator[Row]:
        raise NotImplementedError


class Delimited(Source):
    """CSV, TSV and the like. `head` is the start of the text."""

    def __init__(self, path: Path, reading: Reading, head: str) -> None:
        super().__init__(path, reading)
        with failures_named(path, reading):
            self.separator = _given(reading.separator) or _detected(head)

    def _rows(self) -> Iterator[Row]:
        with open_text(self.path, self.reading) as (text, share_read):
            reader = csv.reader(self._lines(text), delimiter=self.separator or ",", skipinitialspace=True)
            line, share = 1, 0.0
            for cells in reader:
                share = share_read() if line % 256 == 1 else share
                yield Row(line, cells, share)
                line = reader.line_num + 1

    def _lines(self, text: TextIO) -> Iterator[str]:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{self.path} has a line of over {_LONGEST_LINE:,} characters, the limit")
            yield line.rstrip() if self.separator == " " else line


class Workbook(Source):
    """One sheet of an xlsx file. A formula gives the value that was last saved for it."""

    unit = "row"
    trims_rows = True

    def _rows(self) -> Iterator[Row]:
        openpyxl = optional("openpyxl", "reading an xlsx file")
        with closing(openpyxl.load_workbook(self.path, read_only=True, data_only=True)) as book:
            sheet = self._sheet({each.title: each for each in book.worksheets})
            count = sheet.max_row or 1
            sheet.reset_dimensions()  # some programs state them wrongly
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                yield Row(line, list(map(self._text, values)), min(line / count, 1.0))

    def _sheet(self, sheets: dict[str, Any]) -> Any:
        name = self.reading.sheet or next(iter(sheets))
        if name not in sheets:
            raise InputError(f"{self.path} has no sheet {name!r}; {suggestion(name, sheets)}")
        if len(sheets) > 1 and self.reading.sheet is None:
            self.hint = f"(Sheet {name!r} was read; --sheet picks one of {listing(sheets)}.)"
        return sheets[name]

    def _text(self, value: Any) -> str:
        """A float's text gives back the same float, so nothing is lost."""
        if isinstance(value, float) and self.mark == ",":
            return str(value).replace(".", ",")
        return "" if value is None else str(value)


def _given(separator: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and len(separator) != 1:
        raise InputError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
    return separator


def _detected(head: str) -> str:
    from clevercsv import Detector

    lines = head.replace("\0", "").splitlines()[:100]  # unlike Python's reader, the detector refuses a NUL
    dialect = Detector().detect("\n".join(lines), _SEPARATORS)
    return str(dialect.delimiter if dialect and dialect.delimiter else ",")
