"""A model beside a table: which of the file's columns it takes, as what, and under which perturbation."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.arrays import Labels
from withstand.cli import console
from withstand.cli.radius import Request
from withstand.data.inputs import Kind
from withstand.data.tables.frames import column_reader, span
from withstand.data.tables.table import Block, Table
from withstand.errors import InputError, listing
from withstand.models.importers import signature_of, unwrapped
from withstand.models.importing import black_box
from withstand.perturbations.base import Perturbation
from withstand.storage.contents import Column, Contents


class Inputs:
    """Turns blocks of a table into what a model takes. `aside` are columns that the command reads itself."""

    def __init__(self, contents: Contents, table: Table, target: str | None, aside: Iterable[str]) -> None:
        self.contents, self.table = contents, table
        self.target = target = None if target is None else table.find(target)
        aside = [table.find(name) for name in aside]
        model = contents.model
        remembered = contents.columns or _encoded_columns(model)
        names = (
            [each.name for each in remembered] if remembered else getattr(model, "feature_names_in_", None)
        )
        self.sources = self._sources(names, getattr(model, "n_features_in_", None), target, aside)
        if target in self.sources:
            raise InputError(f"column {target!r} is one of the model's inputs, so it cannot be the --target")
        self.columns = remembered or [
            Column(name, None if each.kind == Kind.NUMBER else list(each.known))
            for name, each in zip(self.sources, table.kinds(self.sources), strict=True)
        ]
        if names is not None:
            for column, name in zip(self.columns, names, strict=True):
                column.name = name
        self._guessed = not remembered
        self._as_categories = _takes_pandas_categories(model, self.columns)
        if not remembered:
            for index, categories in _known_categories(model, self.columns).items():
                self.columns[index].categories = categories
        self._unknown_categories: dict[str, Counter[Any]] = {}
        self._cautions: list[str] = []

    @classmethod
    def labelled(cls, contents: Contents, table: Table, target: str | None, by: str | None) -> Self:
        """For an audit, whose target may be the one that the model remembers."""
        if (target := target or contents.target) is None:
            raise InputError("give --target, the column of labels")
        return cls(contents, table, target, [] if by is None else [by])

    def perturbation(self, request: Request | None) -> Perturbation:
        """The one that the options ask for, or else the one that the model remembers."""
        if request is None:
            if self.contents.perturbation is None:
                raise InputError("this model remembers no perturbation: give --radius or --spec")
            return self.contents.perturbation
        unused = [name for name in self.table.names if name not in self.sources]
        return request.perturbation(self.columns, unused, self._spans)

    def blocks(self, meter: console.Meter) -> Iterator[tuple[Block, pd.DataFrame]]:
        """Each block and its frame. The meter, which counts rows, learns about how many there are."""
        count = 0
        pairs = zip(self.sources, self.columns, strict=True)
        readers = {name: column_reader(name, column.as_input(), self._guessed) for name, column in pairs}
        for block, read in self.table.read(readers):
            count += len(block)
            meter.total = count / max(block.share, 1e-9)
            yield block, self._frame(read)

    def labels(self, block: Block, frame: pd.DataFrame) -> Labels:
        """The labels in the model's own terms. A few that it never gives are counted as missed."""
        target, classes = str(self.target), getattr(self.contents.model, "classes_", None)
        known = pd.Series(np.asarray(self.predictions(frame[:100]) if classes is None else classes).tolist())
        numbered = classes is not None and known.tolist() == list(range(len(known))) and known.dtype != bool
        advice = ", or name the model's classes in order with --classes" if numbered else ""
        labels = pd.Series(block.labels(target, [False, True] if known.dtype == bool else known))
        if known.dtype.kind in "iuf":
            numbers = block.numbers(target, advice)
            labels = pd.to_numeric(
                pd.Series(numbers), downcast="integer" if known.dtype.kind != "f" else None
            )
        strangers = labels[~labels.isin(known)] if classes is not None else labels[:0]
        if 10 * len(strangers) > len(labels) and not known.isin(labels).all():
            raise InputError(
                f"column {target!r} has the labels {listing(labels.unique(), 4)}, but the model gives "
                f"{listing(known, 4)}: correct them{advice}"
            )
        return np.asarray(labels.infer_objects())

    def predictions(self, frame: pd.DataFrame) -> Labels:
        schema = Schema.of(frame)
        return black_box(self.contents.model, schema).predict(schema.encode(frame))

    def warnings(self) -> list[str]:
        """What was odd about the blocks read so far."""
        found = list(self._cautions)
        for name, counts in self._unknown_categories.items():
            found.append(f"Column {name!r} has {listing(counts, 4)}, new to the model, in {_rows(counts)}.")
        return found

    def _sources(self, names: Any, width: int | None, target: str | None, aside: list[str]) -> list[str]:
        """The file's name for each of the model's columns. Where either has no names, they go by position."""
        table = self.table
        if names is not None:
            absent = [name for name in names if table.lookup(name) is None]
            if not absent:
                return [table.find(name) for name in names]
            if table.has_header:
                if len(absent) == 1:
                    table.find(absent[0])  # whose refusal suggests a name
                raise InputError(
                    f"{table.path} lacks {len(absent)} of the model's columns: {listing(absent)}"
                )
            width = len(names)
        for sources in (table.others([target]), table.others([target, *aside])):
            if width in (None, len(sources)):
                return sources
        raise InputError(
            f"the model takes {width} columns by position, and {table.path} has {len(sources)}: "
            f"{listing(sources)}{'; --drop leaves one out' if len(sources) > (width or 0) else ''}"
        )

    def _frame(self, read: dict[str, Any]) -> pd.DataFrame:
        frame = pd.DataFrame(read).set_axis([column.name for column in self.columns], axis=1)
        for column in self.columns:
            values = frame[column.name]
            if column.categories and len(new := values[values.notna() & ~values.isin(column.categories)]):
                counts = self._unknown_categories.setdefault(column.name, Counter())
                counts.update(new.value_counts().head(100).to_dict())
            if self._as_categories and column.categories not in (None, [False, True]):
                frame[column.name] = values.astype("category")
        return frame

    def _spans(self) -> dict[str, float]:
        """The range of each numeric column in the training rows, or failing that in this file."""
        numeric = [
            pair for pair in zip(self.columns, self.sources, strict=True) if pair[0].categories is None
        ]
        known = {column.name: column.span for column, _ in numeric if column.span is not None}
        if len(known) == len(numeric):
            return known
        self._cautions.append(
            f"The model file does not say what range its training rows had, so the radii come from the ranges "
            f"in {self.table.path.name}."
        )
        extremes = []
        for block in self.table.blocks():
            frame = pd.DataFrame({column.name: block.numbers(source) for column, source in numeric})
            extremes += [frame.min(), frame.max()]
        return {name: span(values) for name, values in pd.DataFrame(extremes).items()}


def _rows(counts: Counter[Any]) -> str:
    return "1 row" if counts.total() == 1 else f"{counts.total():,} rows"


def _encoded_columns(model: Any) -> list[Column] | None:
    """The columns of one of our learners that was fitted on a frame."""
    encoding = getattr(model, "encoding_", None)
    if encoding is None or encoding.names is None:
        return None
    return [Column(name, encoding.categories.get(index)) for index, name in enumerate(encoding.names)]


def _known_categories(model: Any, kinds: list[Column]) -> dict[int, list[Any]]:
    """Those of another library's model: from its encoders, or from LightGBM's list for its categorical columns."""
    model = unwrapped(getattr(model, "model", model))  # inside a `Relabelled`
    lists = getattr(getattr(model, "booster_", None), "pandas_categorical", None) or []
    texts = [index for index, column in enumerate(kinds) if column.categories == []]
    if lists and len(lists) == len(texts):
        return dict(zip(texts, lists, strict=True))
    return {at: list(each.known) for at, each in enumerate(signature_of(model).inputs or ()) if each.known}


def _takes_pandas_categories(model: Any, kinds: list[Column]) -> bool:
    """Whether the model is XGBoost's or LightGBM's, which take text only as pandas categoricals.

    Those that XGBoost fitted on categories must have stored their names, or each block would number them anew.
    """
    model = getattr(model, "model", model)  # inside a `Relabelled`
    booster: Any = model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster", None)
    coded = [
        column
        for column, kind in zip(kinds, getattr(booster, "feature_types", None) or (), strict=False)
        if kind == "c"
    ]
    if coded and not (hasattr(booster, "get_categories") and not booster.get_categories().empty()):
        raise InputError(
            f"the model knows the categories of {coded[0].name!r} by number only: fit it on a DataFrame with "
            "XGBoost 3.1 or later, or audit it from Python"
        )
    for column in coded:
        column.categories = []
    return booster is not None or hasattr(model, "booster_")
