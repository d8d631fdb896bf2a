"""How one of the user's columns is held: as floats below the public functions, and in their own type above."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.data.inputs import Kind
from withstand.data.vocabulary import Vocabulary, is_blank
from withstand.errors import InputError

# Stands for a number that a swap has made missing. NaN cannot, since the members of a set are kept in order.
GAP = 2.0**127
DOUBLE, SINGLE, OBJECT = np.dtype(np.float64), np.dtype(np.float32), np.dtype(object)


def kind_of(column: pd.Series) -> Kind | None:
    """What a column holds, going by its values alone. None if it has none, and its type does not tell."""
    content = pd.api.types.infer_dtype(column)
    if content == "boolean":
        return Kind.FLAG
    if column.dtype.kind in "iu":  # very large integers are identifiers
        return Kind.CATEGORY if ((column > 2**53) | (column < -(2**53))).any() else Kind.NUMBER
    if (column.dtype == object or column.dtype.kind == "f") and column.isna().all():
        return None
    if column.dtype.kind == "f" or content in ("floating", "integer", "mixed-integer-float", "decimal"):
        return Kind.NUMBER
    if content.startswith("mixed"):
        present = column.dropna()
        if all(isinstance(value, Real | Decimal) for value in present):
            return Kind.NUMBER
        if pd.to_numeric(present, errors="coerce").notna().all():
            for text in (value for value in present if isinstance(value, str)):
                raise InputError(f"column {column.name!r} holds numbers, but {text!r} is text: convert it")
    return Kind.CATEGORY


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column whose values stand in the encoded rows as themselves, whatever type holds them."""

    dtype: Any = DOUBLE
    floats: np.dtype[Any] = DOUBLE  # in which a model is given the values that `dtype` cannot hold
    cell: type = float  # of the values in a column of objects or text
    places: int | None = None  # of a decimal type
    marker: Any = None  # a value that is encoded as missing
    blank: Any = np.nan  # what a missing value is decoded as

    @classmethod
    def of(cls, dtype: Any) -> Self:
        """For an array, or a column whose cells need no look."""
        plain = _numpy_type(dtype)
        return cls(dtype, plain if plain.kind == "f" and plain.itemsize < 8 else DOUBLE)

    @classmethod
    def of_column(cls, column: pd.Series) -> Self:
        made = cls.of(column.dtype)
        if column.dtype.kind in "fiub":
            return made
        absent = column.isna()
        cells = {"decimal": Decimal, "string": str, "integer": int}
        return replace(
            made,
            cell=cells.get(pd.api.types.infer_dtype(column), float),
            places=getattr(getattr(column.dtype, "pyarrow_dtype", None), "scale", None),
            blank=column[absent].iloc[0] if absent.any() else np.nan,
        )

    def with_marker(self, marker: Any, has_blanks: bool) -> Self:
        """Missing values are decoded as the marker, unless the user has some of the ordinary kind."""
        return replace(self, marker=marker, blank=self.blank if has_blanks else marker)

    @cached_property
    def whole_range(self) -> tuple[float, float] | None:
        """The least and the greatest value of an integer type, as far as doubles count them."""
        plain = _numpy_type(self.dtype)
        if plain.kind == "b":
            return 0, 1
        return (
            (max(np.iinfo(plain).min, -(2**53)), min(np.iinfo(plain).max, 2**53))
            if plain.kind in "iu"
            else None
        )

    @property
    def is_float(self) -> bool:
        return _numpy_type(self.dtype).kind == "f"

    @property
    def is_small_integer(self) -> bool:
        """Whether NumPy joins it with float32 to give float32."""
        return self.whole_range is not None and _numpy_type(self.dtype).itemsize < 4

    def encode(self, column: pd.Series) -> Floats:
        """Raises `TypeError` or `ValueError` for what is no number."""
        if column.dtype.kind in "fiub":
            return self.unmarked(column.to_numpy(dtype=np.float64, na_value=np.nan))
        cells = column.to_numpy(dtype=object)
        absent = pd.isna(cells)
        cells = np.where(absent, np.nan, cells)
        if isinstance(self.marker, str):
            cells[cells == self.marker] = np.nan
        return self.unmarked(cells.astype(np.float64))

    def unmarked(self, values: Floats) -> Floats:
        """The values, with NaN for the marker. Its sign bit is set, which tells it from the user's own NaN."""
        if not isinstance(self.marker, Real):
            return values
        return np.where(
            values == self.rounded(np.float64(self.marker)),
            -np.nan,
            np.where(np.isnan(values), np.nan, values),
        )

    def marked(self, values: Floats) -> Floats:
        """The values, with the marker where it stood, and for every NaN if the user has none of those."""
        if not isinstance(self.marker, Real):
            return values
        was_marked = np.isnan(values) & (np.signbit(values) | (not is_blank(self.blank)))
        return np.where(was_marked, self.rounded(np.float64(self.marker)), values)

    def rounded(self, values: Any) -> Any:
        """Values as the column's floats store them."""
        return values if self.floats == DOUBLE else values.astype(self.floats).astype(np.float64)

    def holds(self, values: Floats) -> Bools:
        """Where the column's own type can hold a value."""
        values = self.marked(values)
        absent = np.isnan(values)
        if self.whole_range is not None:
            least, most = self.whole_range
            whole = (values == np.rint(values)) & (values >= least) & (values <= most)
            return np.asarray(whole if isinstance(self.dtype, np.dtype | pd.SparseDtype) else whole | absent)
        if isinstance(self.dtype, pd.CategoricalDtype):
            return np.isin(values, self._levels) | absent
        if self.places is not None:
            digits = getattr(getattr(self.dtype, "pyarrow_dtype", None), "precision", 38) - self.places
            return np.asarray(
                (values.round(self.places) == values) & (np.abs(values) < 10.0**digits) | absent
            )
        return np.asarray((self.rounded(values) == values) | absent)

    def type_for(self, values: Floats) -> Any:
        """The column's own type if that holds all the values, and otherwise floats that do."""
        if (self.is_float and self.floats == DOUBLE) or self.holds(values).all():
            return self.dtype
        return self.floats if np.array_equal(self.rounded(values), values, equal_nan=True) else DOUBLE

    def decode(self, values: Floats) -> pd.Series:
        dtype, values = self.type_for(values), self.marked(values)
        if isinstance(dtype, pd.CategoricalDtype):
            order = np.argsort(self._levels)
            codes = np.append(order, -1)[np.searchsorted(self._levels[order], values)]
            return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))
        if _numpy_type(dtype).kind in "fiub":
            return pd.Series(values.astype(dtype) if isinstance(dtype, np.dtype) else values, dtype=dtype)
        cells = (
            values.astype(object)
            if self.cell is float
            else np.array([*map(self._cell, values.tolist())], object)
        )
        cells[np.isnan(values)] = (
            self.blank if isinstance(dtype, np.dtype) or isinstance(self.blank, str) else None
        )
        return pd.Series(cells, dtype=dtype)

    def read(self, written: Any, name: Hashable) -> float:
        """The encoded form of a value that a rule names."""
        if is_blank(written):
            return GAP
        try:
            return float(self.rounded(np.float64(float(written))))
        except (TypeError, ValueError):
            raise InputError(f"column {name!r} holds numbers, so it has no category {written!r}") from None

    @cached_property
    def _levels(self) -> Floats:
        return np.asarray(self.dtype.categories.to_numpy(dtype=object), dtype=np.float64)

    def _cell(self, value: float) -> Any:
        plain = int(value) if value.is_integer() else value
        return plain if self.cell is int else self.cell(str(plain))


@dataclass(frozen=True, eq=False)
class Codes:
    """A column whose values stand in the encoded rows by their position among `values`."""

    values: Labels
    dtype: Any = OBJECT
    blank: Any = np.nan  # what a missing value is decoded as
    gaps: int = 0  # how many of the last `values` are missing ones, which only a swap leads to
    known: tuple[Any, ...] = ()  # to the model, which tells how to read a category that these rows lack

    @classmethod
    def of_column(cls, column: pd.Series, known: tuple[Any, ...], named: Iterable[Any]) -> Self:
        """`named` are values that the column may take although no row does."""
        present = list(column.cat.categories if column.dtype == "category" else column.dropna().unique())
        absent, named = column[column.isna()].tolist(), list(named)
        vocabulary = Vocabulary([*present, *known] if named else ())
        values = {*present, *(vocabulary.read(each, column.name) for each in named if not is_blank(each))}
        blank = next((each for each in absent if each is not None), absent[0] if absent else np.nan)
        if blank is not None and any(each is None for each in absent):
            values.add(None)  # scikit-learn tells None from NaN
        gaps = {str(each): each for each in named if is_blank(each) and not (each is None and None in values)}
        listed = np.fromiter([*sorted(values, key=str), *gaps.values()], dtype=object)
        return cls(listed, column.dtype, blank, len(gaps), known)

    def encode(self, column: pd.Series) -> Floats:
        """A category that is not among `values` becomes −1."""
        listed, cells = self.values[: len(self.values) - self.gaps], column.to_numpy(dtype=object)
        codes = np.where(column.isna(), np.nan, pd.Index(listed, dtype=object).get_indexer(cells))
        for code in np.flatnonzero(_is_none(listed)):
            codes[_is_none(cells)] = code
        return codes

    def decode(self, codes: Floats) -> pd.Series:
        positions = np.where(np.isnan(codes), len(self.values), codes).astype(np.intp)
        held, own = self._in_own_type
        choices = own if held[positions].all() else self._in_wider_type
        return pd.Series(choices.array.take(positions), dtype=choices.dtype, copy=False)

    def read(self, written: Any, name: Hashable) -> float:
        """The code of a value that was named when the column was read."""
        if is_blank(written):
            return self._codes[None, str(written)]
        return self._codes[self._vocabulary.read(written, name)]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary([*self.values, *self.known])

    @cached_property
    def _codes(self) -> dict[Any, float]:
        return {
            (None, str(each)) if is_blank(each) else each: float(code)
            for code, each in enumerate(self.values)
        }

    @cached_property
    def _choices(self) -> pd.Series:
        return pd.Series(np.fromiter([*self.values, self.blank], dtype=object), dtype=object)

    @cached_property
    def _in_own_type(self) -> tuple[Bools, pd.Series]:
        """Which choices the user's type can hold, and all of them in it, with a stand-in for the others."""
        choices, absent = self._choices, self._choices.isna().to_numpy()
        if isinstance(self.dtype, pd.CategoricalDtype):
            held = absent | choices.isin(self.dtype.categories).to_numpy()
        elif isinstance(self.dtype, np.dtype) and self.dtype.kind in "biuf":
            is_number = np.array([isinstance(each, Real) for each in choices])
            held = absent | is_number if self.dtype.kind == "f" else ~absent
        else:
            return np.ones(len(choices), dtype=bool), choices.astype(self.dtype)
        picks: Ints = np.where(held, np.arange(len(held)), held.argmax())
        return held, choices.take(picks).astype(self.dtype)

    @cached_property
    def _in_wider_type(self) -> pd.Series:
        """A categorical type keeps its order, and gets the new categories after its own."""
        if not isinstance(self.dtype, pd.CategoricalDtype):
            return self._choices
        added = self._choices[~self._in_own_type[0]]
        return self._choices.astype(pd.CategoricalDtype([*self.dtype.categories, *added], self.dtype.ordered))


ColumnType = Numbers | Codes


def is_categorical(dtype: Any) -> bool:
    """Whether a type of pandas or of polars holds its values as codes."""
    return str(dtype).lower().startswith(("categor", "enum"))


def _numpy_type(dtype: Any) -> np.dtype[Any]:
    """That of the values in a nullable, Arrow or sparse column of numbers."""
    plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return plain if isinstance(plain, np.dtype) else OBJECT


def _is_none(values: Labels) -> Bools:
    return np.array([value is None for value in values], dtype=bool)
