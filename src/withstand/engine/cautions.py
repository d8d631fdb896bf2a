"""Signs that the inputs or the set are not what the user meant. `audit`, `verify` and `error_mass` all give these."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.data.column_types import Codes, Numbers
from withstand.data.inputs import Kind
from withstand.data.schema import Schema
from withstand.data.vocabulary import Vocabulary, is_blank, plain_number
from withstand.errors import listing, suggestion
from withstand.models.black_box import BlackBox
from withstand.perturbations.base import Measure, Perturbation


@dataclass
class Census:
    """What the warnings need to know of the rows. That of a table is the sum of its chunks'."""

    empty: Bools  # the columns that have no value
    strays: Ints  # for each column, the rows that lie outside of the perturbation's bounds as they are
    misfits: Ints  # and those in which a derived column is far from its formula
    unknown_labels: Counter[Any]
    new_categories: Counter[tuple[int, Any]]  # the rows with each (column, value) that the model never saw
    named_values: set[tuple[Hashable, str]]  # those that the perturbation names, and that some row has
    word_columns: set[int]  # of text that is not all numbers
    about_search: frozenset[str] = frozenset()  # what hampered the attacks on them

    @classmethod
    def of(
        cls, model: BlackBox, perturbation: Perturbation, measure: Measure, rows: Floats, labels: Labels
    ) -> Self:
        schema = measure.schema
        empty = np.isnan(rows[0])
        empty[empty] = np.isnan(rows[:, empty]).all(axis=0)
        unknown = labels[:0]
        if (
            model.classes is not None
            and not model.asked.number
            and np.any(model.codes(pd.unique(labels)) < 0)
        ):
            unknown = labels[model.codes(labels) < 0]
        named = {(schema.position(column), column, value) for column, value in perturbation._named()}
        return cls(
            empty,
            measure.strays(rows),
            measure.misfits(rows),
            Counter(unknown.tolist()),
            Counter(dict(_new_categories(schema, rows))),
            {(column, str(value)) for at, column, value in named if schema.read(at, value) in rows[:, at]},
            {at for at, values in schema.categories.items() if not all(map(_is_numeral, values))},
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.empty & other.empty,
            self.strays + other.strays,
            self.misfits + other.misfits,
            self.unknown_labels + other.unknown_labels,
            self.new_categories + other.new_categories,
            self.named_values | other.named_values,
            self.word_columns | other.word_columns,
            self.about_search | other.about_search,
        )


def cautions(model: BlackBox, perturbation: Perturbation, measure: Measure, census: Census) -> list[str]:
    """Each sign that is there, as a sentence."""
    return [
        *filter(None, [model.caution]),
        *_about_the_set(perturbation, measure, census),
        *_about_the_rows(measure.schema, census),
        *_about_the_order(measure.schema),
        *sorted(census.about_search),
    ]


def _about_the_set(perturbation: Perturbation, measure: Measure, census: Census) -> Iterator[str]:
    schema = measure.schema
    if not measure.moving.any():
        yield "The perturbation changes no column, so every figure is the clean one."
    if census.strays.any():
        where = f", in column {_names(schema, census.strays)}" if len(schema.shape) == 1 else ""
        yield (
            f"The data lie outside of the perturbation's bounds for {census.strays.sum():,} of their values{where}. "
            "Clipping moves those sets away from their rows, so even a row that fails as it is may count as robust."
        )
    for position in np.flatnonzero(census.misfits):
        yield (
            f"Column {schema.columns[position]!r} is far from what its formula gives in "
            f"{_rows(census.misfits[position])}, and jumps to that as soon as a source is off: check its units."
        )
    yield from measure.cautions()
    for column, origin in perturbation._origins():
        if (column, str(origin)) not in census.named_values:
            yield f"No row has {origin!r} in column {column!r}, so the swaps from it change nothing."
    for column, value in dict.fromkeys(perturbation._named()):
        known = schema.input(schema.position(column)).known
        if known and not (is_blank(value) or value in known) and Vocabulary(known).get(value) is None:
            yield (
                f"The swaps name {value!r}, which the model never saw in column {column!r}; "
                f"{suggestion(value, known)}"
            )
        elif not known and (has_seen := schema.input(schema.position(column)).has_seen):
            at = schema.position(column)
            meant = schema.categories[at][int(schema.read(at, value))] if at in schema.categories else value
            if has_seen([meant]) == [False]:
                yield f"The swaps name {value!r}, which the model never saw in column {column!r}."


def _about_the_rows(schema: Schema, census: Census) -> Iterator[str]:
    if labels := census.unknown_labels:
        yield f"The model never gives the label {listing(labels)}, so it misses {_rows(labels.total())}."
    if len(schema.shape) > 1:
        return
    taken = ~schema.ignored
    if schema.container != "sparse" and np.any(census.empty & taken):
        yield f"Column {_names(schema, census.empty & taken)} has no values, so nothing in it is perturbed."
    texts = np.zeros(schema.width, dtype=bool)
    texts[[at for at in schema.categories if at not in census.word_columns and not schema.is_stated(at)]] = (
        True
    )
    if np.any(texts := texts & taken & ~census.empty):
        yield f"Column {_names(schema, texts)} holds numbers as text, so it counts as categories and gets no noise."
    for position in sorted({position for position, _ in census.new_categories}):
        new = Counter(
            {value: count for (at, value), count in census.new_categories.items() if at == position}
        )
        yield (
            f"Column {schema.columns[position]!r} has {listing(dict(new.most_common()), 4)}, new to the model, "
            f"in {_rows(new.total())}."
        )
    if any(isinstance(each, Numbers) and each.marker == 0 for each in schema.types):
        yield "The model reads 0 as a missing value, so a reading of 0 gets no noise."


def _about_the_order(schema: Schema) -> Iterator[str]:
    if schema.signature.by_position and schema.taken is not None:
        yield (
            "The model reads a frame by position, and these columns are not in its order. They were matched by name, "
            f"so the results hold only if it is given the order {listing(schema.columns[at] for at in schema.taken)}."
        )


def _new_categories(schema: Schema, rows: Floats) -> Iterator[tuple[tuple[int, Any], int]]:
    for position, stated in enumerate(schema.inputs):
        if stated.kind != Kind.CATEGORY or not (stated.known or stated.has_seen):
            continue
        each, known = schema.type(position), set(stated.known)
        counts = pd.Series(rows[:, position]).value_counts()
        values = [
            each.values[int(code)] if isinstance(each, Codes) else int(code) if code % 1 == 0 else code
            for code in counts.index
        ]
        seen = (
            stated.has_seen(values) if stated.has_seen and not known else [value in known for value in values]
        )
        for value, count, is_seen in zip(values, counts, seen, strict=True):
            if is_seen is False and not (is_blank(value) or value == stated.marker):
                yield (position, value), count


def _is_numeral(value: Any) -> bool:
    return is_blank(value) or (isinstance(value, str) and plain_number(value) is not None)


def _names(schema: Schema, chosen: Any) -> str:
    return listing(schema.columns[position] for position in np.flatnonzero(chosen))


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
