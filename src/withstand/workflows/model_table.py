"""A model beside a table: which of the file's columns it takes, as what, and under which perturbation."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from withstand.arrays import Labels
from withstand.data.inputs import UNSTATED, Input, Kind
from withstand.data.schema import Schema
from withstand.data.tables.frames import column_reader, span
from withstand.data.tables.table import Block, Table
from withstand.errors import InputError, listing
from withstand.models.black_box import classes_of
from withstand.models.importers import signature_of
from withstand.models.importing import black_box
from withstand.perturbations.base import Perturbation
from withstand.storage.contents import Contents, remembered_signature
from withstand.workflows.radius import Request
from withstand.workflows.settings import Meter, Question


class ModelTable:
    """Turns blocks of a table into what a model takes. `aside` are columns that the workflow reads itself."""

    def __init__(self, contents: Contents, table: Table, target: str | None, aside: Iterable[str]) -> None:
        self.contents = contents
        self.signature = (
            remembered_signature(contents.columns) if contents.columns else signature_of(contents.model)
        )
        self.table = table = table.for_model(self.signature)
        self.target = None if target is None else table.find(target)
        self.warnings: list[str] = []
        self._beside: list[str] = []  # the columns that the perturbation reads, and the model does not take
        self.sources = self._sources([table.find(name) for name in aside])  # the file's names for the inputs
        if self.target in self.sources:
            raise InputError(
                f"column {self.target!r} is one of the model's inputs, so it cannot be the --target"
            )
        self.names: list[Hashable] = list(self.signature.names or self.sources)
        self._stated = dict(
            zip(self.sources, self.signature.inputs or [UNSTATED] * len(self.sources), strict=True)
        )
        still_open = (
            [] if contents.columns else [name for name, each in self._stated.items() if not each.known]
        )
        shown = zip(still_open, table.kinds(still_open), strict=True)
        self._read_as = self._stated | {name: self._settled(name, each) for name, each in shown}
        if overruled := [name for name in table.declared_text() if self._is_number(name)]:
            self.warnings.append(
                f"--text changes nothing for {listing(sorted(overruled))}: the model reads numbers."
            )

    @classmethod
    def for_audit(
        cls,
        contents: Contents,
        table: Table,
        target: str | None,
        by: str | None,
        unlabelled: bool,
        request: Request | None = None,
    ) -> Self:
        """The target may be the one that the model remembers. With no labels, a `target` is only left aside."""
        aside = ([] if by is None else [by]) + (request.size_columns(table) if request else [])
        if unlabelled:
            return cls(contents, table, None, aside if target is None else [*aside, target])
        if (target := target or contents.target) is None:
            raise InputError("give --target, the column of labels, or --unlabelled if there is none")
        return cls(contents, table, target, aside)

    def perturbation(self, request: Request | None) -> Perturbation:
        """The one that the options ask for, or else the one that the model remembers."""
        if request is None:
            if self.contents.perturbation is None:
                raise InputError("this model remembers no perturbation: give --radius or --spec")
            return self.contents.perturbation
        unused = [name for name in self.table.names if name not in self.sources]
        inputs = dict(zip(self.names, self._stated.values(), strict=True))
        perturbation = request.perturbation(inputs, unused, self._spans, self.warnings)
        self._beside = [str(name) for name in perturbation._reads() if name in unused and name not in inputs]
        if self.target in self._beside:
            raise InputError(
                f"the perturbation depends on column {self.target!r}, so it cannot be the --target"
            )
        return perturbation

    def blocks(self, meter: Meter | None = None) -> Iterator[tuple[Block, pd.DataFrame]]:
        """Each block and its frame. The meter, which counts rows, learns about how many there are."""
        readers: dict[str, Any] = {
            name: column_reader(name, each, guessed=self._stated[name].kind != Kind.NUMBER)
            for name, each in self._read_as.items()
        }
        readers |= {
            name: column_reader(name, each, guessed=False)
            for name, each in zip(self._beside, self.table.kinds(self._beside), strict=True)
        }
        if (target := self.target) is not None:
            classes = classes_of(self.contents.model)
            readers[target] = lambda block: block.labels(target, () if classes is None else classes)
        count = 0
        for block, columns in self.table.read(readers):
            count += len(block)
            if meter is not None:
                meter.total = count / max(block.share, 1e-9)
            values = map(columns.get, [*self.sources, *self._beside])
            yield block, pd.DataFrame(dict(zip([*self.names, *self._beside], values, strict=True)))

    def targets(self, block: Block, frame: pd.DataFrame, question: Question) -> Labels | None:
        """What the question holds each row against. Under a threshold, a function's classes are 0 and 1."""
        if self.target is None:
            return None
        has_classes = classes_of(self.contents.model) is not None
        if question.within is not None or (question.threshold is not None and not has_classes):
            return block.numbers(self.target)
        return self.labels(block, frame)

    def labels(self, block: Block, frame: pd.DataFrame) -> Labels:
        """The labels in the model's own terms. A few that it never gives are counted as missed."""
        target, classes = str(self.target), classes_of(self.contents.model)
        known = pd.Series(np.asarray(self.predictions(frame[:100]) if classes is None else classes).tolist())
        if classes is None and known.dtype.kind == "f" and (known % 1).any():
            raise InputError(
                f"the model gives numbers such as {listing(known[:2])}: give --within or --threshold"
            )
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
        frame = frame[self.names]
        schema = Schema.of(frame, signature_of(self.contents.model))
        return black_box(self.contents.model, schema).predict(schema.encode(frame))

    def _sources(self, aside: list[str]) -> list[str]:
        """The file's name for each of the model's columns. Where either has no names, they go by position."""
        table, names, inputs = self.table, self.signature.names, self.signature.inputs
        if names is not None:
            absent = [name for name in names if table.lookup(name) is None]
            if not absent or (len(absent) == 1 and table.has_header):  # for one, `find` suggests a name
                return [table.find(name) for name in names]
            if table.has_header:
                raise InputError(
                    f"{table.path} lacks {len(absent)} of the model's columns: {listing(absent)}"
                )
        for sources in (table.others([self.target]), table.others([self.target, *aside])):
            if inputs is None or len(inputs) == len(sources):
                return sources
        width = len(inputs or ())
        raise InputError(
            f"the model takes {width} columns by position, and {table.path} has {len(sources)}: "
            f"{listing(sources)}{'; --drop leaves one out' if len(sources) > width else ''}"
        )

    def _settled(self, name: str, shown: Input) -> Input:
        """How to read a column whose categories the model does not list, given what the file shows it to hold."""
        stated = self._stated[name]
        if stated.has_seen and stated.kind == Kind.CATEGORY:
            return stated
        if stated.kind == Kind.NUMBER:
            return shown if shown.kind == Kind.FLAG else stated  # the model itself turns truths into numbers
        # Only XGBoost has absent cells missing. Its older files do not say how a frame's values were numbered.
        was_a_frame = self.signature.absent_is_missing and self.signature.names is not None
        if stated.kind == Kind.CATEGORY and not stated.categorical and was_a_frame:
            raise InputError(
                f"the model knows the categories of {name!r} by number only: fit it on a DataFrame with "
                "XGBoost 3.1 or later, or audit it from Python"
            )
        needs_categorical = stated.categorical and Kind.CATEGORY in (stated.kind, shown.kind)
        keeps_codes = shown.categorical and stated.kind is None
        return replace(shown, marker=stated.marker, categorical=needs_categorical or keeps_codes)

    def _is_number(self, name: str) -> bool:
        """Whether a radius for all columns reaches this one."""
        is_read_so = name in self._read_as and self._read_as[name].kind == Kind.NUMBER
        return is_read_so and self._stated[name].kind in (Kind.NUMBER, None)

    def _spans(self) -> dict[Hashable, float]:
        """The range of each numeric column in the training rows, or failing that in this file."""
        if self.contents.columns:
            pairs = zip(self.names, self.contents.columns, strict=True)
            return {name: column.span for name, column in pairs if column.span is not None}
        self.warnings.append(
            f"The model file does not say what range its training rows had, so the radii come from the ranges "
            f"in {self.table.path.name}."
        )
        pairs_of_names = zip(self.names, self.sources, strict=True)
        markers = {
            name: self._stated[source].marker for name, source in pairs_of_names if self._is_number(source)
        }
        extremes: dict[Hashable, list[float]] = {name: [] for name in markers}
        for _, frame in self.blocks():
            for name, marker in markers.items():
                readings = frame[name][frame[name] != marker]
                extremes[name] += [readings.min(), readings.max()]
        return {name: span(pd.Series(values)) for name, values in extremes.items()}
