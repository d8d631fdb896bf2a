"""A model's features as functions of the user's columns, read off its own transformers.

Evaluating the real transformers, not a formula for them, keeps their rounding in every threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Floats, Ints
from withstand.models.black_box import BlackBox
from withstand.models.geometry import Feature, Geometry, Opaque
from withstand.perturbations.base import Measure

_FAR = 1e30  # thresholds beyond this count as infinite; it is within the range of float32


@dataclass(eq=False)
class FeatureMap:
    """Features, and the means to evaluate them on chosen values of their columns."""

    features: list[Feature]  # with columns counted as in the schema
    transform: Callable[[Any], Any] | None
    model: BlackBox
    template: Floats  # a row that the transformers accept
    tables: dict[int, Floats]  # every value that can occur, for the columns that are categories
    with_missing: Ints  # the columns in which some row has a missing value

    @classmethod
    def of(cls, geometry: Geometry, model: BlackBox, measure: Measure, rows: Floats) -> "FeatureMap":
        """The map of a model's geometry, for the values that these rows can take."""
        schema = model.schema
        order = model.order or range(schema.width)
        given = (
            [Feature(index) for index in range(schema.width)]
            if geometry.features is None
            else geometry.features
        )
        features = [feature._replace(column=order[feature.column]) for feature in given]
        with_missing = (
            np.flatnonzero(np.isnan(rows).any(axis=0)) if np.isnan(rows.sum()) else np.zeros(0, np.int64)
        )
        mapping = cls(features, geometry.transform, model, rows[0], {}, with_missing)
        for column in {
            each.column for each in features if each.kind == "table" or each.column in schema.categories
        }:
            if not mapping._tabulate_all(column):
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
    def is_plain(self) -> bool:
        """Whether each feature is a column as it stands."""
        return self.transform is None and not self.tables

    def gives_sparse(self) -> bool:
        """Whether the features come as a sparse matrix."""
        return self.transform is not None and bool(sparse.issparse(self._output(self.template[None])))

    def evaluate(self, rows: Floats) -> Floats:
        """The features of some rows."""
        output = self._output(rows)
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
        rows = np.tile(self.template, (len(self.tables[column]), 1))
        rows[:, column] = self.tables[column]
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

        def goes_left(values: Any) -> Any:
            probes[slots, columns] = values
            return self.evaluate(probes)[slots, features] <= thresholds

        high = np.full(len(pairs), _FAR).view(np.int64)
        low = -high
        while np.any(high - 1 > low):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            left = goes_left(_from_rank(middle))
            low, high = np.where(left, middle, low), np.where(left, high, middle)
        limits = np.where(goes_left(_FAR), np.inf, np.where(goes_left(-_FAR), _from_rank(low), -np.inf))
        return np.asarray(limits[inverse.ravel()])

    def _output(self, rows: Floats) -> Any:
        given = self.model.present(rows.copy())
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
