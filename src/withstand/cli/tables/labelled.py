"""A whole labelled table in memory, as `init` and `train` need it."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from withstand.arrays import Labels
from withstand.cli import console
from withstand.cli.tables import cells, columns
from withstand.cli.tables.table import Table
from withstand.errors import InputError, listing
from withstand.limits import MAX_CLASSES
from withstand.storage.contents import Column


@dataclass(eq=False)
class Labelled:
    table: Table
    target: str
    X: pd.DataFrame
    y: Labels

    @classmethod
    def read(cls, table: Table, target: str) -> Self:
        target = table.find(target)
        names = columns.others(table, [target])
        if not names:
            raise InputError(f"{table.path} has no column to learn from, beside {target!r}")
        kinds = columns.infer(table, names)
        frames, labels = [], []
        with console.progress(f"Reading {table.path.name}", 1.0) as meter:
            for block in table.blocks():
                frames.append(columns.frame(block, kinds, names, advise=True))
                labels.append(block.labels(target))
                meter.reach(block.share)
        y = _classes(np.concatenate(labels), table, target)
        return cls(table, target, pd.concat(frames, ignore_index=True), y)

    def is_numeric(self, name: str) -> bool:
        return bool(self.X[name].dtype.kind == "f")

    def identifiers(self) -> list[str]:
        return [name for name, values in self.X.items() if columns.is_identifier(name, values)]

    def describe(self, rows: pd.DataFrame) -> list[Column]:
        """The columns of some of the rows, as a model file remembers them."""
        return [
            Column(name, span=columns.span(values))
            if self.is_numeric(name)
            else Column(name, sorted(values.dropna().unique().tolist(), key=str))
            for name, values in rows.items()
        ]


def _classes(texts: Labels, table: Table, target: str) -> Labels:
    """Labels as whole numbers or truth values where all of them are that, and otherwise as their text."""
    codes, spellings = pd.factorize(texts)
    subject = f"column {target!r} of {table.path}"
    if len(spellings) > min(MAX_CLASSES, max(len(texts) / 2, 20)):
        raise InputError(
            f"{subject} has {len(spellings):,} different values in {len(texts):,} rows, too many for classes "
            f"(the limit is half the rows, or {MAX_CLASSES:,}): is it the right --target?"
        )
    values = [cells.number(text, table.mark) for text in spellings]
    if all(value is not None and value.is_integer() and abs(value) < 2**53 for value in values):
        classes = np.array(values, dtype=np.int64)
    elif set(map(cells.fold, spellings)) <= {"false", "true"}:
        classes = np.array([cells.fold(text) == "true" for text in spellings])
    else:
        _refuse_slips(Counter(dict(zip(spellings, np.bincount(codes), strict=True))), subject)
        classes = np.asarray(spellings, dtype=object)
    if len(set(classes.tolist())) < 2:
        raise InputError(f"{subject} has only one class, {listing(classes[:1])}: a classifier needs two")
    return classes[codes]


def _refuse_slips(counts: Counter[str], subject: str) -> None:
    """A slip of the hand must not become a class. Two spellings that are both common are meant."""
    usual: dict[str, str] = {}
    for label, count in counts.most_common():
        first = usual.setdefault(cells.fold(label).rstrip("."), label)
        if first != label and (len(label) > 1 or 5 * count < counts[first]):
            raise InputError(f"{subject} spells a label in two ways, {first!r} and {label!r}: keep one")
    words = [label for label in counts if not cells.looks_numeric(label)]
    if words and 20 * sum(counts[word] for word in words) < counts.total() and counts[words[0]] == 1:
        raise InputError(f"{subject} has numbers for labels, but one row has {words[0]!r}: correct it")
