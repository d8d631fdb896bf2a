"""A fitted CatBoost model's trees and counters, read from the FlatBuffers that it serialises itself as.

Its JSON takes some thirty times as long to write and to parse, and does not tell apart two tables of counts that
differ only in how the target was cut.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints

_NAN_AS_TRUE = 2
_SLOT = np.dtype([("hash", "<u8"), ("index", "<u4")])
_EMPTY_SLOT = np.uint64(2**64 - 1)


class Statistic(IntEnum):
    """What a counter works out for the training rows that share a row's categories."""

    BORDERS = 0  # the share whose target is above a border
    BUCKETS = 1  # the share in one class
    BINARISED_MEAN = 2
    MEAN = 3
    COUNT = 4
    FREQUENCY = 5


class Combination(NamedTuple):
    """What a counter groups rows by. Inputs are numbered as in the model's table."""

    categories: tuple[int, ...]
    above: tuple[tuple[int, float], ...]  # whether a number is above a border
    equal: tuple[tuple[int, int], ...]  # whether a category has this hash


class Counts(NamedTuple):
    """What was counted for each group of training rows."""

    hashes: Any  # uint64, in order
    cells: Ints  # int32, a row for each hash. The first column of a mean holds the bits of a float32
    denominator: int


class Counter(NamedTuple):
    """One of CatBoost's CTRs: ((numerator + priors[0]) / (denominator + priors[1]) + shift) × scale, in float32."""

    combination: Combination
    statistic: Statistic
    counts: Counts
    target_class: int
    priors: tuple[float, float]
    shift: float
    scale: float
    borders: Floats


class Stored(NamedTuple):
    """A model's parts. Its splits are numbered: those on numbers, the one-hot ones, and then the counters' borders."""

    dimension: int
    sizes: Ints  # each tree's depth, or its number of nodes if the trees are not symmetric
    splits: Ints  # the split of each level, or of each node
    steps: Ints  # (nodes, 2): how far on a node's children are, or 0 for its own leaf. Empty if symmetric
    leaf_starts: Ints  # where each node's own leaf is in `values`
    values: Floats
    number_inputs: Ints  # for each split on a number
    borders: Floats
    missing_above: Bools
    one_hots: list[tuple[int, Ints]]  # an input, and the hashes that it is compared with
    counters: list[Counter]


class _Table:
    """A FlatBuffers table. Its fields go by their position in CatBoost's schema."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._at = pointer + self._read("I", pointer)
        layout = self._at - self._read("i", self._at)
        self._offsets = struct.unpack_from(f"<{self._read('H', layout) // 2 - 2}H", data, layout + 4)

    def number(self, field: int, code: str, default: float = 0) -> Any:
        return self._read(code, at) if (at := self._place(field)) else default

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self._place(field))

    def array(self, field: int, dtype: Any) -> Any:
        return np.frombuffer(self._data, dtype, *self._vector(field))

    def tables(self, field: int) -> list["_Table"]:
        count, start = self._vector(field)
        return [_Table(self._data, start + 4 * index) for index in range(count)]

    def _vector(self, field: int) -> tuple[int, int]:
        """Its length and its start."""
        if not (at := self._place(field)):
            return 0, 0
        at += self._read("I", at)
        return self._read("I", at), at + 4

    def _place(self, field: int) -> int:
        """0 for a field that is left out."""
        return self._at + self._offsets[field] if field < len(self._offsets) and self._offsets[field] else 0

    def _read(self, code: str, at: int) -> Any:
        return struct.unpack_from(f"<{code}", self._data, at)[0]


def read(data: bytes) -> Stored:
    """The parts of a model that has no text or embedding features.

    The bytes are a mark, the core's length, the core, and then the counters' tables if there are any.
    """
    trees = _Table(data, 8).table(1)
    category_input, number_input = (
        {each.number(first, "i", -1): each.number(first + 1, "i", -1) for each in trees.tables(field)}
        for field, first in ((4, 0), (5, 1))
    )
    numbers, counters = trees.tables(5), trees.tables(7)
    borders = [each.array(3, "<f4") for each in numbers]
    lengths = [len(each) for each in borders]
    missing_above = [each.number(0, "?") and each.number(5, "b") == _NAN_AS_TRUE for each in numbers]

    def identity(base: _Table) -> tuple[Combination, Statistic, int]:
        parts = base.table(0)
        combination = Combination(
            tuple(category_input[index] for index in parts.array(0, "<i4").tolist()),
            tuple((number_input[index], border) for index, border in parts.array(1, "<i4,<f4").tolist()),
            tuple((category_input[index], value) for index, value in parts.array(2, "<i4,<i4").tolist()),
        )
        return combination, Statistic(base.number(1, "b")), base.number(2, "i")

    counts = {
        identity(each.table(0)): _counts(each) for each in (_tables_of_counts(data) if counters else ())
    }

    def counter(feature: _Table) -> Counter:
        formula = feature.table(0)
        key = identity(formula.table(0))
        priors = formula.number(2, "f"), formula.number(3, "f", 1)
        shift, scale = formula.number(4, "f"), formula.number(5, "f", 1)
        target_class = formula.number(1, "i")
        return Counter(*key[:2], counts[key], target_class, priors, shift, scale, feature.array(1, "<f4"))

    return Stored(
        dimension=trees.number(0, "i"),
        sizes=trees.array(2, "<i4"),
        splits=trees.array(1, "<i4"),
        steps=trees.array(10, ("<u2", 2)),
        leaf_starts=trees.array(11, "<u4"),
        values=trees.array(8, "<f8"),
        number_inputs=np.repeat(np.array(list(number_input.values()), dtype=np.int64), lengths),
        borders=np.concatenate([np.empty(0), *borders]),
        missing_above=np.repeat(np.array(missing_above, dtype=bool), lengths),
        one_hots=[
            (category_input[each.number(0, "i", -1)], each.array(1, "<i4")) for each in trees.tables(6)
        ],
        counters=[counter(each) for each in counters],
    )


def has_names(data: bytes) -> bool:
    """Whether a model stores names for its inputs. In Python, their positions stand in where it does not."""
    trees = _Table(data, 8).table(1)
    return any(
        len(each.array(name, np.uint8)) for field, name in ((4, 2), (5, 4)) for each in trees.tables(field)
    )


def _tables_of_counts(data: bytes) -> Iterator[_Table]:
    def length(at: int) -> int:
        return int.from_bytes(data[at : at + 4], "little")

    start = 8 + length(4)
    at = start + 4
    for _ in range(length(start)):
        yield _Table(data, at + 4)
        at += 4 + length(at)


def _counts(table: _Table) -> Counts:
    """A hash table's slots point into a list of cells, whose width depends on the statistic."""
    slots = table.array(1, np.uint8).view(_SLOT)
    slots = slots[slots["hash"] != _EMPTY_SLOT]
    slots = slots[np.argsort(slots["hash"])]
    statistic = table.table(0).number(1, "b")
    width = (
        table.number(4, "i") if statistic <= Statistic.BUCKETS else 2 if statistic <= Statistic.MEAN else 1
    )
    cells = table.array(2, np.uint8).view("<i4").reshape(-1, width)
    return Counts(slots["hash"], cells[slots["index"]], table.number(3, "i"))
