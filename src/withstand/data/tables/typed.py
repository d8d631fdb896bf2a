"""Tables whose files state each column's type: Parquet, ARFF and LIBSVM."""

import copy
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.data.inputs import NUMBER, Input, Kind, Signature
from withstand.data.tables import cells
from withstand.data.tables.reading import Reading
from withstand.data.tables.rows import failures_named, open_text
from withstand.data.tables.table import CATEGORY, FLAG, Block, Table
from withstand.errors import InputError
from withstand.extras import optional

_CODES = Input(Kind.CATEGORY, categorical=True)  # categories that would otherwise pass for numbers


class TypedTable(Table):
    """Gives numbers and truth values in their own types, and all else as text."""

    count = 0  # of rows

    def blocks(self) -> Iterator[Block]:
        done = 0
        for columns in self._columns(self._block_rows(len(self.names))):
            lines = range(done + 1, done + 1 + len(columns[0]))
            done += len(lines)
            yield Block(self, lines, dict(zip(self.names, columns, strict=True)), done / self.count)

    def kinds(self, names: Sequence[str]) -> list[Input]:
        first, coded = next(self.blocks()).columns, self.declared_text() | self._coded()
        by_type = {"O": CATEGORY, "b": FLAG}
        return [by_type.get(first[name].dtype.kind, _CODES if name in coded else NUMBER) for name in names]

    def _columns(self, rows: int) -> Iterator[list[pd.Series]]:
        """The columns, so many rows at a time."""
        raise NotImplementedError

    def _coded(self) -> set[str]:
        """The columns that the file declares to be categories, whatever the type of their values."""
        return set()

    def _set_shape(self, names: Sequence[str], count: int) -> None:
        self._set_names([name.strip() or f"column{index + 1}" for index, name in enumerate(names)], self.path)
        self.count = count
        if not count or not names:
            raise InputError(
                f"{self.path} has column names but no rows" if names else f"{self.path} is empty"
            )


class Parquet(TypedTable):
    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self._types = optional("pyarrow.types", "reading a Parquet file")
        with self._file() as file:
            self._schema = file.schema_arrow
            self._fields = [field for field in self._schema if not field.name.startswith("__index_level_")]
            self._set_shape([field.name for field in self._fields], file.metadata.num_rows)
            # NumPy's integers and truth values cannot be missing, and a column keeps one type in all blocks.
            whole = [field.name for field in self._fields if self._is_whole(field.type)]
            batches = file.iter_batches(self._block_rows(len(self.names)), columns=whole) if whole else ()
            self._with_nulls = {name for batch in batches for name in whole if batch[name].null_count}
        texts = (column.dropna() for column in next(self._columns(1_000)) if column.dtype == object)
        self.mark = self.mark or cells.decimal_mark([cell for column in texts for cell in column])

    def _columns(self, rows: int) -> Iterator[list[pd.Series]]:
        with self._file() as file:
            names = [field.name for field in self._fields]
            for batch in file.iter_batches(rows, columns=names):
                yield [self._series(batch[name], name in self._with_nulls) for name in names]

    def _coded(self) -> set[str]:
        """Parquet keeps a dictionary only for text. For other values, pandas' own record says what they were."""
        records = (self._schema.pandas_metadata or {}).get("columns", ())
        stated = {record.get("field_name") for record in records if record["pandas_type"] == "categorical"}
        pairs = zip(self.names, self._fields, strict=True)
        return {
            name for name, field in pairs if field.name in stated or self._types.is_dictionary(field.type)
        }

    @contextmanager
    def _file(self) -> Iterator[Any]:
        parquet = optional("pyarrow.parquet", "reading a Parquet file")
        with (
            failures_named(self.path, self.reading),
            parquet.ParquetFile(self.path, pre_buffer=False, buffer_size=2**16) as file,
        ):
            yield file

    def _is_whole(self, arrow_type: Any) -> bool:
        arrow_type = arrow_type.value_type if self._types.is_dictionary(arrow_type) else arrow_type
        return bool(self._types.is_integer(arrow_type) or self._types.is_boolean(arrow_type))

    def _series(self, column: Any, has_nulls: bool) -> pd.Series:
        column = column.dictionary_decode() if self._types.is_dictionary(column.type) else column
        if self._is_whole(column.type) or self._types.is_floating(column.type):
            return column.to_pandas(types_mapper=pd.ArrowDtype if has_nulls else None)
        if self._types.is_decimal(column.type) or self._types.is_null(column.type):
            return pd.Series(column.to_pylist(), dtype=object).astype(np.float64)
        return pd.Series(
            [None if value is None else str(value) for value in column.to_pylist()], dtype=object
        )


class Arff(TypedTable):
    """Weka's format, as far as SciPy reads it. The whole file is held in memory."""

    def __init__(self, path: Path, reading: Reading) -> None:
        from scipy.io.arff import loadarff

        super().__init__(path, reading)
        form = " as ARFF (strings, sparse rows and accents in values are not read, so save it as CSV)"
        with failures_named(path, reading, form), open_text(path, reading) as (text, _):
            self._records, attributes = loadarff(text)
        if "relational" in attributes.types():
            raise InputError(
                f"{path} is ARFF with a relational attribute, which is not one value for each row"
            )
        self._set_shape([name.strip('"') for name in attributes.names()], len(self._records))

    def _columns(self, rows: int) -> Iterator[list[pd.Series]]:
        for start in range(0, self.count, rows):
            part = self._records[start : start + rows]
            yield [self._series(part[name]) for name in part.dtype.names]

    def _series(self, values: Any) -> pd.Series:
        if values.dtype.kind == "f":
            return pd.Series(values)
        texts = pd.Series(values.astype(str), dtype=object)
        return texts.mask(texts == ("?" if values.dtype.kind == "S" else "NaT"))


class Libsvm(TypedTable):
    """Rows of a label and index:value pairs. The whole file is held in memory.

    Each column is named for its index, so that it is the same column in every file, whichever indices that uses.
    """

    def __init__(self, path: Path, reading: Reading) -> None:
        from sklearn.datasets import load_svmlight_file

        super().__init__(path, reading)
        with failures_named(path, reading, " as LIBSVM"), open_text(path, reading) as (text, _):
            self._matrix, self._labels = load_svmlight_file(io.BytesIO(text.read().encode()), zero_based=True)
        self._absent = 0.0
        self._set_indices(range(0 if 0 in self._matrix.indices else 1, self._matrix.shape[1]))
        self.hint = f"(As LIBSVM, its columns are {self.names[0]}, and {self.names[1]} to {self.names[-1]}.)"
        self.notes.append(
            f"Reading {path.name} as LIBSVM, where an absent cell is 0, or for XGBoost missing."
        )

    def for_model(self, signature: Signature) -> "Libsvm":
        """A model may have columns that no row of this file fills.

        If it takes them by position, they can be added only where the file shows that it counts from 0.
        """
        table = copy.copy(self)
        table._absent = np.nan if signature.absent_is_missing else 0.0
        start, stop = self._indices.start, self._indices.stop
        matches = (re.fullmatch(r"feature(\d+)", str(name)) for name in signature.names or ())
        if named := [int(match[1]) for match in matches if match]:
            table._set_indices(range(min(start, *named), max(stop, max(named) + 1)))
        elif start == 0 and signature.inputs is not None:
            table._set_indices(range(max(stop, len(signature.inputs))))
        return table

    def _set_indices(self, indices: range) -> None:
        if not indices:
            raise InputError(f"{self.path} has no index:value pairs, which a LIBSVM file needs")
        self._check_width(len(indices))
        self._indices = indices
        label = "label" if self.reading.header else "column1"
        self._set_shape([label, *(f"feature{index}" for index in indices)], len(self._labels))

    def _columns(self, rows: int) -> Iterator[list[pd.Series]]:
        is_whole = np.all((self._labels % 1 == 0) & (np.abs(self._labels) < 2**53))
        labels = self._labels.astype(np.int64) if is_whole else self._labels
        for start in range(0, self.count, rows):
            part = self._matrix[start : start + rows].tocoo()
            dense = np.full((self._indices.stop, part.shape[0]), self._absent)
            dense[part.col, part.row] = part.data
            yield [pd.Series(labels[start : start + rows]), *map(pd.Series, dense[self._indices.start :])]
