"""The classes of an audit's rows: which there are, the commonest, and their balanced accuracy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from withstand.arrays import Ints, Labels
from withstand.audits.accuracies import accuracy, members
from withstand.audits.figures import Figure, evidence, weighted
from withstand.audits.outcomes import Outcomes, Settings
from withstand.audits.record import Record
from withstand.data.vocabulary import Vocabulary
from withstand.engine.driver import Driver
from withstand.errors import InputError, suggestion
from withstand.statistics.binomial import lower_limit, upper_limit
from withstand.statistics.strata import strata_lower_limit, strata_upper_limit

NO_CLASSES = "this audit judges a number, so its rows have no classes"
_COLLAPSED = 0.95  # of all rows, and of the other classes' rows, that are given one label


class Majority(NamedTuple):
    """The commonest label, and the accuracy of always giving it, which no perturbation changes."""

    label: Any
    value: float
    lower: float
    upper: float


def class_rows(record: Record, which: Ints | slice = slice(None)) -> dict[Any, Ints]:
    """Where each class stands among some of the rows. One that only the model knows has no rows."""
    if not record.event.has_classes:
        raise InputError(NO_CLASSES)
    known = record.driver.model.classes
    known = pd.unique(record.outcomes.predictions) if known is None else known
    labels = [*pd.Series(pd.unique(record.labels)), *pd.Series(known)]
    every = dict.fromkeys(labels, np.zeros(0, dtype=np.int64))
    return every | members(pd.Series(record.labels[which]))


def class_meant(written: Any, classes: Sequence[Any]) -> Any:
    """The class that the user wrote."""
    if (found := Vocabulary(classes).get(written)) is None:
        raise InputError(f"there is no class {written!r}; {suggestion(written, classes)}")
    return found


def majority(record: Record) -> Majority | None:
    """The label is picked on these rows, so its lower limit is one that holds for every class at once."""
    if not (record.event.is_labelled and record.event.has_classes):
        return None
    counts = {label: len(rows) for label, rows in class_rows(record).items()}
    label, rows, tail = max(counts, key=counts.__getitem__), len(record), (1 - record.settings.confidence) / 2
    lower, upper = (
        lower_limit(counts[label], rows, tail / len(counts)),
        upper_limit(counts[label], rows, tail),
    )
    return Majority(label, counts[label] / rows, float(lower), float(upper))


def collapsed_to(record: Record) -> Any:
    """The label that the model gives to nearly every row, whatever the row's own, or else None."""
    if not (record.event.is_labelled and record.event.has_classes):
        return None
    return collapsed_label(record.outcomes.predictions, record.labels)


def collapsed_label(predictions: Labels, labels: Labels) -> Any:
    """`collapsed_to`, for plain predictions."""
    favourite = pd.Series(predictions).value_counts().index[0]
    given, others = predictions == favourite, labels != favourite
    return favourite if others.any() and min(given.mean(), given[others].mean()) >= _COLLAPSED else None


def balanced(name: str, classes: Sequence[Outcomes], settings: Settings, driver: Driver) -> Figure:
    """The mean over the classes of the accuracy `name` within each. Every class has rows."""
    found = [evidence(name, outcomes, settings, driver) for outcomes in classes]
    sizes, tail = np.array([len(each.shown) for each in found]), (1 - settings.confidence) / 2
    lower, upper = found[0].allowed_for(
        strata_lower_limit(np.array([each.shown.mean() for each in found]), sizes, tail),
        strata_upper_limit(np.array([each.possible.mean() for each in found]), sizes, tail),
    )
    recalls = [accuracy(name, outcomes, settings, driver) for outcomes in classes]
    return weighted(recalls, np.full(len(recalls), 1 / len(recalls)), lower, upper)
