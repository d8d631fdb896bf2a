"""The user's rows as one matrix of floats, and back.

Everything below the public functions sees `rows`: a C-ordered float64 matrix with a row per input. A missing
value is NaN, a category that is no number is its position among the column's sorted ones, and an image is flattened.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.data.column_types import DOUBLE, GAP, OBJECT, Codes, ColumnType, Numbers, is_categorical
from withstand.data.containers import Container, from_sparse, to_polars, unpack
from withstand.data.inputs import NUMBER, UNSTATED, Input, Kind, Named, Signature, match_columns
from withstand.data.settling import read_array, read_frame, with_polars_types
from withstand.data.vocabulary import is_blank
from withstand.errors import InputError, listing, suggestion
from withstand.limits import MAX_COLUMNS, MAX_VALUES


@dataclass(frozen=True, eq=False)
class Schema:
    """A model's signature on the user's own columns, with what it takes to turn those into `rows` and back.

    `inputs` and `types` have an entry for each column, or one that stands for all the values of an array.
    """

    shape: tuple[int, ...]  # of one input
    container: Container = "array"
    names: tuple[Hashable, ...] | None = None
    inputs: tuple[Input, ...] = (NUMBER,)
    types: tuple[ColumnType, ...] = (Numbers(),)
    signature: Signature = field(default_factory=Signature)
    taken: list[int] | None = None  # the positions of the model's inputs, unless it takes all as they stand
    gaps: tuple[int, ...] = ()  # the columns that a swap can make missing
    native: Any = None  # the class of a sparse matrix, or the types of a polars frame
    kept: Bools | None = None  # which of the user's columns these are, if the ignored ones were left out
    # Further columns of `rows`, after the user's, which hold a perturbation's sizes: (name, largest value).
    carried: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(
        cls,
        X: Any,
        signature: Signature | None = None,
        named: Named = (),
        earlier: "Schema | None" = None,
        spare: Sequence[str] = (),
    ) -> Self:
        """Read the layout of `X`.

        `named` are the values that a perturbation names. `earlier` is the schema of the table's
        previous chunk, whose kinds are kept. `spare` are columns that may be there for the perturbation alone.
        """
        (container, data), signature = unpack(X), signature or Signature()
        if (
            container == "array"
            and data.dtype.kind != "f"
            and any(each.refuses_floats for each in signature.inputs or ())
        ):
            container, data = unpack(data.astype(object))  # noise would turn its categories into floats too
        shape = tuple(data.shape[1:])
        limit = MAX_COLUMNS if len(shape) == 1 else MAX_VALUES
        if math.prod(shape) > limit:
            raise InputError(f"the data have {math.prod(shape):,} columns, and the limit is {limit:,}")
        names = tuple(data.columns) if container in ("pandas", "polars") else None
        if names is not None and data.columns.has_duplicates:
            raise InputError(f"column names repeat: {listing(data.columns[data.columns.duplicated()])}")
        if earlier and (container, shape, names) != (earlier.container, earlier.shape, earlier.names):
            earlier = None
        native = X.dtypes if container == "polars" else type(X) if container == "sparse" else None
        schema = cls(shape, container, names, native=native)
        taken = signature.positions(
            names, shape, {at for at, name in enumerate(names or ()) if str(name) in spare}
        )
        values: dict[int, list[Any]] = {}
        for column, value in (*named, *signature.named):
            values.setdefault(schema.position(column), []).append(value)
        stated = _stated(signature, taken, schema.width, earlier)
        if isinstance(data, pd.DataFrame):
            inputs, types = read_frame(data, stated, values)
            types = with_polars_types(types, X) if container == "polars" else types
        else:
            inputs, types = read_array(data, stated, values)
        return replace(
            schema,
            inputs=tuple(inputs),
            types=tuple(types),
            signature=signature,
            taken=None if taken == list(range(len(stated))) else taken,
            gaps=tuple(position for position in sorted(values) if any(map(is_blank, values[position]))),
        )

    @property
    def width(self) -> int:
        """The number of columns in `rows`."""
        return math.prod(self.shape) + len(self.carried)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns' names, or their positions if they have none."""
        return (*(self.names or range(math.prod(self.shape))), *dict(self.carried))

    @cached_property
    def categories(self) -> dict[int, Labels]:
        """By position, the values of the columns that `rows` holds as codes."""
        return {position: each.values for position, each in enumerate(self.types) if isinstance(each, Codes)}

    @cached_property
    def numeric(self) -> Bools:
        """Which columns the model reads as numbers, or might if they had any values."""
        return np.broadcast_to([each.kind in (Kind.NUMBER, None) for each in self.inputs], self.width)

    @cached_property
    def float_sizes(self) -> Ints:
        """The bytes in each column's floats: 8, unless the user's are narrower."""
        sizes = [each.floats.itemsize if isinstance(each, Numbers) else 8 for each in self.types]
        return np.broadcast_to(sizes, self.width)

    @cached_property
    def single_precision(self) -> bool:
        """Whether some column holds floats that are narrower than doubles."""
        return any(each.floats != DOUBLE for each in self._numbers)

    @cached_property
    def ignored(self) -> Bools:
        """Which columns the model does not take."""
        return np.broadcast_to([each.kind == Kind.IGNORED for each in self.inputs], self.width)

    @property
    def coded(self) -> list[int]:
        """The columns that no size can apply to. One that has no values might hold numbers, and takes any rule."""
        return [position for position in self.categories if not self.numeric[position]]

    @property
    def is_plain(self) -> bool:
        """Whether the rows are NumPy's own numbers, which no encoding can change."""
        own = all(isinstance(each.dtype, np.dtype) and each.dtype.kind in "fiu" for each in self.types)
        return own and self.container != "sparse" and not self._has_markers

    def input(self, position: int) -> Input:
        return self.inputs[position % len(self.inputs)]

    def is_stated(self, position: int) -> bool:
        """Whether the model itself says what kind of input a column is."""
        inputs = self.signature.inputs
        if inputs is None or self.ignored[position]:
            return False
        return inputs[position if self.taken is None else self.taken.index(position)].kind is not None

    def type(self, position: int) -> ColumnType:
        return self.types[position % len(self.types)]

    def position(self, column: Hashable) -> int:
        """Where a column stands. Columns without names go by their position."""
        if str(column) in self._positions:
            return self._positions[str(column)]
        if self.names is None:
            raise InputError(f"no column {column!r}: the data have no column names, so use a DataFrame")
        raise InputError(f"no column {column!r}; {suggestion(column, self.names)}")

    def read(self, position: int, written: Any) -> float:
        """The encoded form of a value that the perturbation names."""
        return self.type(position).read(written, self.columns[position])

    def carrying(self, columns: Mapping[str, float]) -> Self:
        """The schema of rows that have these further columns, which `decode` leaves out."""
        own = range(self.width)
        inputs = (*map(self.input, own), *[Input(Kind.IGNORED)] * len(columns))
        types = (*map(self.type, own), *[Numbers()] * len(columns))
        return replace(self, inputs=inputs, types=types, carried=tuple(columns.items()))

    def in_doubles(self) -> Self:
        """The schema of the same rows once the user has added noise to them in double precision."""
        return self._retyped(
            lambda each: replace(each, dtype=DOUBLE if each.is_float else each.dtype, floats=DOUBLE)
        )

    def in_floats(self, numpy_only: bool = False) -> Self:
        """The schema that decodes every number as a float, so that no type depends on the values.

        A nullable or Arrow float stays one, unless `numpy_only`.
        """

        def as_floats(each: Numbers) -> Numbers:
            if each.is_float and not (numpy_only or isinstance(each.dtype, pd.SparseDtype)):
                return each
            dtype = (
                OBJECT if isinstance(each.marker, str) else each.floats
            )  # only objects can hold such a marker
            return replace(each, dtype=dtype, cell=float, places=None)

        return self._retyped(as_floats, numbers_only=True)

    def typed_as(self, X: Any) -> Self:
        """The schema of rows that a user's map has returned, whose numbers may have changed their type."""
        container, data = unpack(X)
        if container in ("pandas", "polars") and self.names is not None:
            dtypes = list(data.dtypes.iloc[match_columns(tuple(data.columns), self.names)])
        elif container in ("array", "sparse"):
            dtypes = [data.dtype] * len(self.types)
        else:
            return self
        types = (
            replace(each, dtype=dtype, floats=Numbers.of(dtype).floats)
            if isinstance(each, Numbers) and dtype.kind in ("f" if self.container == "polars" else "fiu")
            else each
            for each, dtype in zip(self.types, dtypes[: len(self.types)], strict=True)
        )
        return replace(self, types=tuple(types))

    def encode(self, X: Any) -> Floats:
        """`X` as `rows`. A category that the schema has not seen becomes -1."""
        container, data = unpack(X)
        if self.names is not None and container in ("pandas", "polars") and tuple(data.columns) != self.names:
            data = data.iloc[:, match_columns(tuple(data.columns), self.names)]
        if tuple(data.shape[1:]) != self.shape:
            raise InputError(f"each row should have shape {self.shape}, not {tuple(data.shape[1:])}")
        if container == "sparse":
            data = from_sparse(data, np.nan if self._absent_is_missing else 0.0)
        if isinstance(data, np.ndarray) and not self.categories:
            rows = np.require(data.reshape(len(data), -1), np.float64, ["C", "W"])
            rows = self._each_number(rows, Numbers.unmarked) if self._has_markers else rows
        else:
            rows = self._encode_frame(pd.DataFrame(data))
        if np.isinf(rows).any():
            row, position = np.argwhere(np.isinf(rows))[0]
            raise InputError(
                f"column {self.columns[position]!r} has an infinite value, at row position {row}"
            )
        return rows

    def decode(self, rows: Floats, columns: Sequence[int] | None = None) -> Any:
        """`rows`, or some of a frame's columns, in the form that the user gave.

        Each column has the user's own type if that holds its values, and floats that do otherwise.
        """
        if self.carried:
            return self._without_carried.decode(rows[:, : self.shape[0]], columns)
        if self.container in ("array", "sparse"):
            return self._decode_array(rows)
        frame = self.frame(rows, columns)
        if self.container == "polars":
            import polars

            pairs = zip(columns or range(self.width), frame, strict=True)
            return polars.DataFrame(
                [to_polars(frame[name], self.native[at], self.type(at).blank is None) for at, name in pairs]
            )
        return frame.to_numpy(dtype=object) if self.container == "objects" else frame

    def frame(self, rows: Floats, columns: Sequence[int] | None = None) -> pd.DataFrame:
        """`rows` as a pandas frame, whatever form the user gave."""
        rows, names = self._with_gaps_missing(rows), self.columns
        if columns is None and not self._has_markers and all(map(_is_double, self.types)):
            return pd.DataFrame(rows, columns=list(names), copy=False)
        return pd.DataFrame(
            {names[at]: self.type(at).decode(rows[:, at]) for at in columns or range(self.width)}, copy=False
        )

    def rounded(self, rows: Floats) -> Floats:
        """`rows` as the user's floats store them."""
        return self._each_number(rows, Numbers.rounded) if self.single_precision else rows

    def held(self, rows: Floats) -> Bools:
        """Which rows, once rounded, the user's own types can hold whole."""
        held = np.ones(len(rows), dtype=bool)
        for position, each in enumerate(self.types):
            if isinstance(each, Numbers) and not each.is_float and self.input(position).kind != Kind.IGNORED:
                values = rows if len(self.types) == 1 else rows[:, [position]]
                held &= each.holds(self._with_gaps_missing(values)).all(axis=1)
        return held

    def resolved(self, rows: Floats) -> Floats:
        """Rows, which lie along the last axis, with NaN wherever a swap has made a value missing."""
        rows = rows.copy() if self.gaps else rows
        for position in self.gaps:
            each, values = self.type(position), rows[..., position]
            values[values >= (len(each.values) - each.gaps if isinstance(each, Codes) else GAP)] = np.nan
        return rows

    @property
    def has_small_integers(self) -> bool:
        return any(each.is_small_integer for each in self._numbers)

    @property
    def has_categoricals(self) -> bool:
        return any(is_categorical(each.dtype) for each in self.types)

    @cached_property
    def _numbers(self) -> list[Numbers]:
        """The types of the columns of numbers that the model takes."""
        return [
            each for at, each in enumerate(self.types) if isinstance(each, Numbers) and not self.ignored[at]
        ]

    @cached_property
    def _without_carried(self) -> Self:
        own = slice(self.shape[0])
        return replace(self, inputs=self.inputs[own], types=self.types[own], carried=())

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {str(name): position for position, name in reversed(list(enumerate(self.columns)))}

    @cached_property
    def _has_markers(self) -> bool:
        return any(each.marker is not None for each in self._numbers)

    @property
    def _absent_is_missing(self) -> bool:
        return self.container == "sparse" and self.signature.absent_is_missing

    def _retyped(self, change: Callable[[Numbers], Numbers], numbers_only: bool = False) -> Self:
        """With `numbers_only`, a frame's categories keep their type, which a model may depend on."""
        keeps = [
            numbers_only and not is_number and (self.names is not None or self.input(at).refuses_floats)
            for at, is_number in enumerate(self.numeric[: len(self.types)])
        ]
        pairs = zip(self.types, keeps, strict=True)
        return replace(
            self, types=tuple(change(t) if isinstance(t, Numbers) and not keep else t for t, keep in pairs)
        )

    def _each_number(self, rows: Floats, change: Callable[[Numbers, Floats], Floats]) -> Floats:
        if len(self.types) == 1 and isinstance(self.types[0], Numbers):
            return change(self.types[0], rows)
        rows = rows.copy()
        for position, each in enumerate(self.types):
            if isinstance(each, Numbers):
                rows[:, position] = change(each, rows[:, position])
        return rows

    def _with_gaps_missing(self, rows: Floats) -> Floats:
        return np.where(rows == GAP, np.nan, rows) if self.gaps else rows

    def _encode_frame(self, frame: pd.DataFrame) -> Floats:
        rows, faults = np.empty(frame.shape), {}
        for position, (_, column) in enumerate(frame.items()):
            try:
                rows[:, position] = self.type(position).encode(column)
            except (TypeError, ValueError) as error:
                faults[self.columns[position]] = str(error)
        if faults:
            raise InputError(f"column {listing(faults)} should hold numbers: {next(iter(faults.values()))}")
        return rows

    def _decode_array(self, rows: Floats) -> Any:
        each, rows = Numbers.of(self.types[0].dtype), self._with_gaps_missing(rows)
        rows = self._each_number(rows, Numbers.marked) if self._has_markers else rows
        if self.container == "array":
            return rows.astype(each.type_for(rows), copy=False).reshape(len(rows), *self.shape)
        stored = ~np.isnan(rows) if self._absent_is_missing else rows != 0
        values = rows[stored]
        cells = tuple(side.astype(np.int32) for side in stored.nonzero())
        return self.native(sparse.coo_array((values.astype(each.type_for(values)), cells), rows.shape))


def _is_double(each: ColumnType) -> bool:
    return isinstance(each, Numbers) and isinstance(each.dtype, np.dtype) and each.dtype == DOUBLE


def _stated(signature: Signature, taken: list[int] | None, width: int, earlier: Schema | None) -> list[Input]:
    """What is known of each column before its values are looked at."""
    if taken is None:
        return [UNSTATED] if earlier is None else [Input(each.kind) for each in earlier.inputs]
    stated = [Input(Kind.IGNORED)] * width
    for position, each in zip(taken, signature.inputs or [UNSTATED] * len(taken), strict=True):
        stated[position] = each
    if earlier is not None:
        stated = [
            each if each.kind else replace(each, kind=earlier.input(at).kind)
            for at, each in enumerate(stated)
        ]
    return stated
