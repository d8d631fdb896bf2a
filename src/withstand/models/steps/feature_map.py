"""A model's features as functions of the user's columns, read off its own transformers.

Evaluating the real transformers, not a formula for them, keeps their rounding in every threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Bools, Floats, Ints
from withstand.data.column_types import Numbers
from withstand.limits import LARGEST_SCALE
from withstand.models.black_box import BlackBox
from withstand.models.geometry import Feature, Geometry, Opaque
from withstand.perturbations.base import Measure

# Transformers are tried up to these sizes, which leave their arithmetic room in float32 and in doubles.
_FAR_IN_SINGLE, _FAR_IN_DOUBLE = 1e37, 1e150
_NEAR = 1e30  # and up to this size, unless a threshold is expected further out


@dataclass(eq=False)
class FeatureMap:
    """Features, and the means to evaluate them on chosen values of their columns."""

    features: list[Feature]  # with columns counted as in the schema
    transform: Callable[[Any], Any] | None
    model: BlackBox  # which gives every number as a float
    own_model: BlackBox  # which gives the user's own types
    template: Floats  # a row that the transformers accept
    tables: dict[int, Floats]  # every value that can occur, for the columns that are categories
    with_missing: Ints  # the columns in which some row has a missing value, or may get one
    measure: Measure
    rows: Floats

    @classmethod
    def of(cls, geometry: Geometry, model: BlackBox, measure: Measure, rows: Floats) -> "FeatureMap":
        """The map of a model's geometry, for the values that these rows can take."""
        schema = model.schema
        order = model.order or range(schema.width)
        given = (
            [Feature(index) for index in range(len(order))]
            if geometry.features is None
            else geometry.features
        )
        features = [feature._replace(column=order[feature.column]) for feature in given]
        absent = np.flatnonzero(np.isnan(rows).any(axis=0)) if np.isnan(rows.sum()) else ()
        with_missing = np.union1d(absent, schema.gaps).astype(np.int64)
        in_floats = model.typed(schema.in_floats())
        mapping = cls(
            features, geometry.transform, in_floats, model, rows[0], {}, with_missing, measure, rows
        )
        listed = {*schema.categories, *schema.gaps}
        for column in {each.column for each in features if each.kind == "table" or each.column in listed}:
            if not mapping._tabulate_all(column):
                mapping.tables[column] = values_in_reach(measure, rows, column)
        for column, marker in mapping.markers:
            if np.any(rows[:, column] == marker):  # another step reads it as a number, or a rule names it
                mapping.tables[column] = values_in_reach(measure, rows, column)
        return mapping

    def _tabulate_all(self, column: int) -> bool:
        """Take all of a column's categories, unless it has none or the model refuses one that may never occur."""
        if column not in self.model.schema.categories:
            return False
        self.tables[column] = np.arange(len(self.model.schema.categories[column]), dtype=np.float64)
        try:
            self.of_table(column)
        except ValueError:
            return False
        return True

    @property
    def columns(self) -> Ints:
        """The column of each feature."""
        return np.array([feature.column for feature in self.features], dtype=np.int64)

    @property
    def markers(self) -> set[tuple[int, float]]:
        """Each column of numbers, with a value that noise may lead to and that an imputer then replaces."""
        found = [(each.column, each.marker) for each in self.features if each.column not in self.tables]
        return {
            (column, self.model.schema.read(column, marker)) for column, marker in found if marker is not None
        }

    @property
    def affine_parts(self) -> Floats:
        """The slope, the offset and the offset's size, each for every feature."""
        return np.array([(each.slope, each.offset, each.offset_size) for each in self.features]).T

    @property
    def is_plain(self) -> bool:
        """Whether each feature is a column as it stands."""
        return self.transform is None and not self.tables

    def leaves_zeros_out(self) -> bool:
        """Whether the features come as a sparse matrix that does not store a zero."""
        schema = self.model.schema
        if self.transform is None or (schema.container == "sparse" and schema.signature.absent_is_missing):
            return False
        return bool(sparse.issparse(self._output(self.model, self.template[None])))

    def form(self) -> type:
        """The class of the array, matrix or frame that holds the features."""
        return type(self._output(self.model, self.template[None]))

    @cached_property
    def _of_categories(self) -> dict[int, Floats]:
        """The features for all categories of all columns. A call costs far more than a row, so there is one."""
        categories = self.model.schema.categories
        sizes = {column: len(categories[column]) for column in self.columns.tolist() if column in categories}
        if not 0 < sum(sizes.values()) * max(len(self.features), len(self.template)) <= 2**22:
            return {}
        codes = np.concatenate([np.arange(size) for size in sizes.values()])
        rows = np.tile(self.template, (len(codes), 1))
        rows[np.arange(len(codes)), np.repeat(list(sizes), list(sizes.values()))] = codes
        try:
            return dict(
                zip(sizes, np.split(self.evaluate(rows), np.cumsum(list(sizes.values()))[:-1]), strict=True)
            )
        except ValueError:  # one of them is refused
            return {}

    def may_give_integers(self) -> bool:
        """Whether whole numbers in the user's own types can reach the core as an array of integers."""
        if all(isinstance(each, Numbers) and each.is_float for each in self.own_model.schema.types):
            return False
        output = self._output(self.own_model, self.template[None])
        return not hasattr(output, "columns") and output.dtype.kind not in "fO"

    def evaluate(self, rows: Floats, own_types: bool = False) -> Floats:
        """The features of some rows."""
        output = self._output(self.own_model if own_types else self.model, rows)
        if isinstance(output, pd.DataFrame):
            output = output.to_numpy(dtype=np.float64, na_value=np.nan)
        output = np.asarray(output.toarray() if sparse.issparse(output) else output, dtype=np.float64)
        if output.shape[1] != len(self.features):
            raise Opaque("its transformers give another number of features than expected")
        return output

    def of_missing(self) -> Floats:
        """Each feature's value when its column is missing, for the columns `with_missing`."""
        row = self.template.copy()
        row[self.with_missing] = np.nan
        return np.asarray(self.evaluate(row[None])[0])

    def of_table(self, column: int) -> Floats:
        """The features for each value in a column's table."""
        values, known = self.tables[column], self._of_categories.get(column)
        if known is not None and np.array_equal(values, np.arange(len(known))):
            return known
        return self.of_values(column, values)

    def of_values(self, column: int, values: Floats) -> Floats:
        """The features for each of some values of a column."""
        rows = np.tile(self.template, (len(values), 1))
        rows[:, column] = values
        return self.evaluate(rows) if len(rows) else np.zeros((0, len(self.features)))

    def pull_back(self, features: Ints, thresholds: Floats) -> Floats:
        """The greatest value of each increasing feature's column that keeps it at most its threshold.

        This bisects over the doubles in their order, for all thresholds at once.
        """
        pairs, inverse = np.unique(np.column_stack([features, thresholds]), axis=0, return_inverse=True)
        features, thresholds = pairs[:, 0].astype(np.intp), pairs[:, 1]
        columns = self.columns[features]
        slots = np.zeros(len(pairs), dtype=np.intp)  # thresholds on different columns share a probe row
        for column in np.unique(columns):
            slots[columns == column] = np.arange(np.count_nonzero(columns == column))
        probes = np.tile(self.template, (slots.max() + 1, 1))

        markers, schema = self.markers, self.model.schema

        def goes_left(values: Floats, own_types: bool = False) -> Bools:
            probes[slots, columns] = values
            for column, marker in markers:  # the feature jumps there, so the next value stands in
                floats = np.dtype(f"f{schema.float_sizes[column]}").type
                at_marker = probes[:, column].astype(floats) == marker
                probes[at_marker, column] = np.nextafter(floats(marker), floats(np.inf))
            return np.asarray(self.evaluate(probes, own_types)[slots, features] <= thresholds)

        far = self._far(features, thresholds)
        high = far.view(np.int64)
        low = -high
        while np.any(high - 1 > low):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            left = goes_left(_from_rank(middle))
            low, high = np.where(left, middle, low), np.where(left, high, middle)
        limits = np.where(goes_left(far), np.inf, np.where(goes_left(-far), _from_rank(low), -np.inf))
        if schema.single_precision and self.own_model.schema.has_small_integers:
            self._check_integers(columns, limits, goes_left)
        return np.asarray(limits[inverse.ravel()])

    def _far(self, features: Ints, thresholds: Floats) -> Floats:
        """How far out to look for each threshold: well beyond where the scalers' formulas put it.

        One that is not found counts as infinite. That is right if a scaler clips, or else if no set reaches so far.
        """
        schema, (slopes, offsets, _) = self.model.schema, self.affine_parts[:, features]
        most = _FAR_IN_SINGLE if schema.single_precision else _FAR_IN_DOUBLE
        with np.errstate(all="ignore"):
            expected = np.where(slopes > 0, 4 * (np.abs(thresholds) + np.abs(offsets)) / slopes, 0.0)
            most = most / np.maximum(slopes, 1)
        beyond = np.isfinite(thresholds) & (expected > most)
        if beyond.any():
            enclosure = self.measure.enclosure(self.rows, LARGEST_SCALE)
            sizes = np.nan_to_num(np.abs([self.rows] if enclosure is None else enclosure[:2])).max(
                axis=(0, 1)
            )
            if np.any(sizes[self.columns[features[beyond]]] >= most[beyond]):
                raise Opaque("its values are too large to carry its thresholds back through its scalers")
        return np.asarray(np.minimum(np.maximum(np.where(np.isfinite(thresholds), expected, 0), _NEAR), most))

    def _check_integers(
        self, columns: Ints, limits: Floats, goes_left: Callable[[Floats, bool], Bools]
    ) -> None:
        """Small integers were given as float32, but a scaler that sees only them works in doubles."""
        types = [self.own_model.schema.type(column) for column in columns.tolist()]
        ranges = [getattr(each, "whole_range", None) or (np.nan, np.nan) for each in types]
        least, most = np.array(ranges, dtype=np.float64).T
        for step in (0, 1):
            values = np.where(
                np.isnan(least), self.template[columns], np.clip(np.floor(limits) + step, least, most)
            )
            if np.any((goes_left(values, True) != (values <= limits)) & ~np.isnan(least)):
                raise Opaque(
                    "its scalers round small integers otherwise than float32, so give it columns of one type"
                )

    def _output(self, model: BlackBox, rows: Floats) -> Any:
        given = model.present(rows.copy())
        return given if self.transform is None else self.transform(given)


def values_in_reach(measure: Measure, rows: Floats, column: int) -> Floats:
    """The values of a column in the rows and in their sets, or `Opaque` if they are not few."""
    values = measure.values(rows, column)
    if values is None:
        name = measure.schema.columns[column]
        raise Opaque(f"it encodes column {name!r} as categories, which the perturbation does not keep to")
    return np.union1d(values, rows[~np.isnan(rows[:, column]), column])


def _from_rank(ranks: Ints) -> Floats:
    """Doubles from their positions in order, with zero at 0."""
    return np.asarray(np.copysign(np.abs(ranks).view(np.float64), ranks))
