"""Files as rows of text cells, whatever their format."""

import csv
import gzip
import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from withstand.cli.options import Reading
from withstand.errors import InputError, first_line, listing, suggestion
from withstand.limits import MAX_COLUMNS

_SEPARATORS = [",", ";", "\t", "|"]
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]  # other encodings can only be guessed
_HEAD_BYTES = 2**16
_LONGEST_LINE = 1_000 * MAX_COLUMNS
_NOT_READ = (".xls", ".ods", ".json", ".jsonl", ".npy", ".npz", ".zip", ".pkl", ".joblib", ".withstand")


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
    has_names = False  # whether the format itself makes the first row a header

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading = path, reading
        self.notes: list[str] = []

    def rows(self) -> Iterator[Row]:
        """Every row that has something in it."""
        with self._failures_named():
            yield from (row for row in self._rows() if any(map(str.strip, row.cells)))

    def _rows(self) -> Iterator[Row]:
        raise NotImplementedError

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not {self.reading.encoding or 'UTF-8'} text: name its encoding, as in "
                "--encoding cp1252"
            ) from error
        except Exception as error:  # each reader has errors of its own for a damaged file
            raise InputError(f"cannot read {self.path}: {first_line(error)}") from error


class Delimited(Source):
    """CSV, TSV and the like, gzipped or not."""

    def __init__(self, path: Path, reading: Reading) -> None:
        import chardet

        super().__init__(path, reading)
        with self._failures_named():
            with path.open("rb") as raw:
                start = self._unpacked(raw).read(_HEAD_BYTES)
            detected = chardet.detect(start, include_encodings=_UNICODE, no_match_encoding="utf-8")
            self.encoding = reading.encoding or detected["encoding"] or "utf-8"
            self.separator = _given(reading.separator) or _detected(start.decode(self.encoding, "ignore"))

    def _unpacked(self, raw: Any) -> Any:
        return gzip.GzipFile(fileobj=raw) if self.path.suffix.lower() == ".gz" else raw

    def _rows(self) -> Iterator[Row]:
        size = self.path.stat().st_size
        with self.path.open("rb") as raw, io.TextIOWrapper(self._unpacked(raw), self.encoding) as text:
            reader = csv.reader(self._lines(text), delimiter=self.separator or ",", skipinitialspace=True)
            line, share = 1, 0.0
            for cells in reader:
                share = raw.tell() / size if line % 256 == 1 else share
                yield Row(line, cells, share)
                line = reader.line_num + 1

    def _lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{self.path} has a line of over {_LONGEST_LINE:,} characters, the limit")
            yield line.rstrip() if self.separator == " " else line


class Workbook(Source):
    """One sheet of an xlsx file. A formula gives the value that was last saved for it."""

    unit = "row"
    trims_rows = True

    def _rows(self) -> Iterator[Row]:
        openpyxl = optional("openpyxl", "reading an xlsx file", "withstand[excel]")
        with closing(openpyxl.load_workbook(self.path, read_only=True, data_only=True)) as book:
            sheet = self._sheet({each.title: each for each in book.worksheets})
            count = sheet.max_row or 1
            sheet.reset_dimensions()  # some programs state them wrongly
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                yield Row(line, _texts(values, self.mark), min(line / count, 1.0))

    def _sheet(self, sheets: dict[str, Any]) -> Any:
        name = self.reading.sheet or next(iter(sheets))
        if name not in sheets:
            raise InputError(f"{self.path} has no sheet {name!r}; {suggestion(name, sheets)}")
        if len(sheets) > 1 and self.reading.sheet is None:
            self.notes = [f"(Sheet {name!r} was read; --sheet picks one of {listing(sheets)}.)"]
        return sheets[name]


class Parquet(Source):
    unit = "row"
    has_names = True

    def _rows(self) -> Iterator[Row]:
        parquet = optional("pyarrow.parquet", "reading a Parquet file", "withstand[parquet]")
        with parquet.ParquetFile(self.path, pre_buffer=False, buffer_size=2**16) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            yield Row(0, names, 0.0)
            line, count = 0, file.metadata.num_rows
            for batch in file.iter_batches(max(2**17 // len(names), 1), columns=names):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    line += 1
                    yield Row(line, _texts(values, self.mark), line / count)


def open_source(path: Path, reading: Reading) -> Source:
    """The reader that the file's name calls for."""
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"there is no file {path}")
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{path} cannot be read as a table: the formats are CSV, TSV, Parquet and xlsx")
    kinds = {".parquet": Parquet, ".pq": Parquet, ".xlsx": Workbook, ".xlsm": Workbook}
    return kinds.get(suffix, Delimited)(path, reading)


def optional(module: str, purpose: str, package: str) -> Any:
    """Import a library that is not installed with withstand."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module.partition('.')[0]}: pip install '{package}'") from error


def _texts(values: tuple[Any, ...], mark: str | None) -> list[str]:
    """A float's text gives back the same float, so typed files lose nothing on this path."""
    if mark == ",":
        values = tuple(
            str(each).replace(".", ",") if isinstance(each, float | Decimal) else each for each in values
        )
    return ["" if value is None else str(value) for value in values]


def _given(separator: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and len(separator) != 1:
        raise InputError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
    return separator


def _detected(start: str) -> str:
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(start.replace("\0", "").splitlines()[:100]), _SEPARATORS)
    return str(dialect.delimiter if dialect and dialect.delimiter else ",")
