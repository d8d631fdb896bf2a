"""A whole labelled table in memory, as `init` and `train` need it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.arrays import Labels
from withstand.data.inputs import Input, Kind
from withstand.data.tables import cells
from withstand.data.tables.frames import column_reader, span
from withstand.data.tables.table import Table
from withstand.data.vocabulary import fold
from withstand.errors import InputError, listing
from withstand.limits import MAX_CLASSES

_IDENTIFIER = re.compile(r"(^|.* )(id|uuid|guid|key|index|serial|no|nr|number)$|unnamed.*")


@dataclass(eq=False)
class Labelled:
    table: Table
    target: str
    X: pd.DataFrame
    y: Labels
    kinds: dict[str, Input]

    @classmethod
    def read(cls, table: Table, target: str, progress: Callable[[float], None] = lambda share: None) -> Self:
        """`progress` is told what share of the file has been read."""
        target = table.find(target)
        names = table.others([target])
        if not names:
            raise InputError(f"{table.path} has no column to learn from, beside {target!r}")
        kinds = dict(zip(names, table.kinds(names), strict=True))
        readers: dict[str, Any] = {name: column_reader(name, kinds[name], guessed=True) for name in names}
        frames, labels = [], []
        for block, columns in table.read(readers | {target: lambda block: block.labels(target)}):
            labels.append(columns.pop(target))
            frames.append(pd.DataFrame(columns))
            progress(block.share)
        X = pd.concat(frames, ignore_index=True)  # which undoes a categorical whose blocks differ
        X = X.astype({name: "category" for name in names if kinds[name].categorical})
        is_text = isinstance(block.columns[target], pd.Series) and block.columns[target].dtype == object
        return cls(table, target, X, _classes(np.concatenate(labels), table, target, is_text), kinds)

    def is_numeric(self, name: str) -> bool:
        return self.kinds[name].kind == Kind.NUMBER

    def identifiers(self) -> list[str]:
        """The columns that seem to name their rows: nearly all their values differ, and are no measurements."""
        return [name for name in self.X if self._is_identifier(name)]

    def _is_identifier(self, name: str) -> bool:
        present = self.X[name].dropna()
        distinct = present.nunique() / max(len(present), 1)
        if len(present) < 20 or distinct < 0.9:
            return False
        if not self.is_numeric(name):
            return True
        if not (present == present.round()).all():
            return False
        counts_rows = distinct == 1 and (
            present.is_monotonic_increasing or span(present) < 1.1 * len(present)
        )
        return bool(counts_rows or present.min() >= 10_000 or _IDENTIFIER.match(fold(name)))


def _classes(texts: Labels, table: Table, target: str, is_text: bool) -> Labels:
    """Labels as whole numbers or truth values where all of them are that, unless the file says they are text."""
    codes, distinct = pd.factorize(texts)
    spellings = [str(label) for label in distinct]
    subject = f"column {target!r} of {table.path}"
    if len(spellings) > min(MAX_CLASSES, max(len(texts) / 2, 20)):
        raise InputError(
            f"{subject} has {len(spellings):,} different values in {len(texts):,} rows, too many for classes "
            f"(the limit is half the rows, or {MAX_CLASSES:,}): is it the right --target?"
        )
    values = [cells.number(str(label), table.mark if isinstance(label, str) else ".") for label in distinct]
    if not is_text and all(
        value is not None and value.is_integer() and abs(value) < 2**53 for value in values
    ):
        classes = np.array(values, dtype=np.int64)
    elif not is_text and set(map(fold, spellings)) <= {"false", "true"}:
        classes = np.array([fold(text) == "true" for text in spellings])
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
        first = usual.setdefault(fold(label).rstrip("."), label)
        if first != label and (len(label) > 1 or 5 * count < counts[first]):
            raise InputError(f"{subject} spells a label in two ways, {first!r} and {label!r}: keep one")
    words = [label for label in counts if not cells.looks_numeric(label)]
    if words and 20 * sum(counts[word] for word in words) < counts.total() and counts[words[0]] == 1:
        raise InputError(f"{subject} has numbers for labels, but one row has {words[0]!r}: correct it")
