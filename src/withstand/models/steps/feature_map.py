"""A model's features as functions of the user's columns, read off its own transformers.

Evaluating the real transformers, not a formula for them, keeps their rounding in every threshold.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.data.column_types import Numbers, is_categorical
from withstand.models.black_box import BlackBox
from withstand.models.geometry import Feature, Geometry, Opaque, Stage
from withstand.models.steps.reach import values_in_reach
from withstand.perturbations.base import Measure
from withstand.rounding import DOUBLE_EPSILON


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
    # For features that no threshold is carried back through: their places after the columns, where a graph has them.
    aside: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, geometry: Geometry | Stage, model: BlackBox, measure: Measure, rows: Floats) -> "FeatureMap":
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
        causes = {each.column: each.cause for each in features if each.cause and each.kind == "table"}
        for column in {each.column for each in features if each.kind == "table" or each.column in listed}:
            if not mapping._tabulate_all(column):
                mapping.tables[column] = values_in_reach(measure, rows, column, causes.get(column, ""))
        for column, marker in mapping.markers:
            if np.any(rows[:, column] == marker):  # another step reads it as a number, or a rule names it
                mapping.tables[column] = values_in_reach(measure, rows, column)
        for column, cause in causes.items():
            mapping.require_row_wise(mapping.with_values(column, mapping.tables[column]), cause)
        mapping._require_integers_alike()
        return mapping

    def _require_integers_alike(self) -> None:
        """Tables are filled from floats, but NumPy rounds coarsely or wraps around where it is given small integers."""
        types = {column: self.own_model.schema.type(column) for column in self.tables}
        whole = [at for at, each in types.items() if isinstance(each, Numbers) and not each.is_float]
        own = np.isin(self.columns, whole) & self.are("table")
        if own.any() and self.transform is not None:
            rows = np.vstack([self.with_values(column, self.tables[column]) for column in whole])
            if not self.are_alike(rows, own):
                raise Opaque("its steps work otherwise on small integers than on floats, so give it floats")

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

    @cached_property
    def kinds(self) -> Labels:
        """The kind of each feature. Any function of one column that takes a few values is a table."""
        return np.array(
            [
                "table" if each.column in self.tables and each.kind not in ("mixed", "joint") else each.kind
                for each in self.features
            ],
            dtype=object,
        )

    def are(self, *kinds: str) -> Bools:
        """A mask of the features of some kinds."""
        return np.isin(self.kinds, kinds)

    @cached_property
    def is_scaled(self) -> Bools:
        """A mask of the features that rise with a column of numbers, and are not that column as it stands."""
        changed = np.array(
            [each._replace(marker=None) != Feature(each.column) for each in self.features], bool
        )
        return self.are("affine", "increasing") & changed

    @cached_property
    def is_exact(self) -> Bools:
        """Those whose thresholds can be carried back to the last bit.

        That means trying values far out, which another step on the same column might refuse.
        """
        has_formula = self.are("curved", "mixed", "joint")
        kinds = {each.columns: each for each in itertools.compress(self.features, has_formula)}
        touched = [column for each in kinds.values() for column in self.sources(each)]
        return ~has_formula & ~(self.is_scaled & np.isin(self.columns, touched))

    def sources(self, feature: Feature) -> list[int]:
        """The columns that a feature may depend on."""
        if feature.kind not in ("mixed", "joint"):
            return [feature.column]
        order = self.model.order or range(self.model.schema.width)
        return sorted(order[column] for column in feature.columns)

    def require_row_wise(self, rows: Floats, cause: str) -> None:
        """A step that is only run must answer alike whatever the other rows are, and whatever holds the numbers."""
        run = np.array([bool(each.cause) for each in self.features])
        together = self.evaluate(rows)[:, run]
        apart = [slice(None, None, -1), slice(1), slice(-1, None), slice(len(rows) // 2, None)]
        for part in apart if len(rows) else ():
            if not np.allclose(self.evaluate(rows[part])[:, run], together[part], 0, 0, equal_nan=True):
                raise Opaque(f"{cause}, and what it makes of a row depends on the other rows")
        if not self.are_alike(rows, run):
            raise Opaque(f"{cause}, and it tells integers from floats: give it floats, or categories")

    def are_alike(self, rows: Floats, features: Bools) -> bool:
        """Whether some features are the same in the user's own types as in floats."""
        rows = rows[self.own_model.schema.held(rows)]
        return not len(rows) or np.array_equal(
            self.evaluate(rows)[:, features], self.evaluate(rows, True)[:, features], equal_nan=True
        )

    @property
    def markers(self) -> set[tuple[int, float]]:
        """Each column of numbers, with a value that noise may lead to and that an imputer then replaces."""
        by_itself = (each for each in self.features if each.kind not in ("mixed", "joint"))
        found = [(each.column, each.marker) for each in by_itself if each.column not in self.tables]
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
        return not self._absent_is_missing and sparse.issparse(self._sample)

    @property
    def _absent_is_missing(self) -> bool:
        return self.model.schema.container == "sparse" and self.model.schema.signature.absent_is_missing

    @cached_property
    def _sample(self) -> Any:
        return self._output(self.model, self.template[None])

    def form(self) -> type:
        """The class of the array, matrix or frame that holds the features."""
        return type(self._sample)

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

    def is_in_single(self) -> bool:
        """Whether the features come as float32, or in a type that NumPy turns into that."""
        is_narrow = any(each.kind in "fiu" and each.itemsize < 8 for each in _types_of(self._sample))
        return is_narrow or self.has_rounded_slopes()

    def gives_single(self, transform: Callable[[Any], Any]) -> bool:
        """Whether some steps make an array of float32 of these columns."""
        types = _types_of(replace(self, transform=transform)._sample)
        return all(each.kind in "biuf" for each in types) and np.result_type(bool, *types) == np.float32

    def has_rounded_slopes(self) -> bool:
        """A scaler that was fitted in float32 multiplies a sparse matrix by a reciprocal in that."""
        scaled = self.is_scaled & self.are("affine")
        if self.model.schema.container != "sparse" or not scaled.any():
            return False
        slopes, offsets, sizes = self.affine_parts[:, scaled]
        found = self.evaluate(self.with_values(self.columns[scaled].tolist(), np.ones((1, 1))))[0, scaled]
        return bool(np.any(np.abs(found - slopes - offsets) > 8 * DOUBLE_EPSILON * (slopes + sizes)))

    def own_types(self) -> list[np.dtype[Any]]:
        """Those in which the features come when the columns are in the user's own."""
        return _types_of(self._output(self.own_model, self.template[None]))

    def may_give_integers(self) -> bool:
        """Whether whole numbers in the user's own types can reach the core as an array of integers."""
        if all(isinstance(each, Numbers) and each.is_float for each in self.own_model.schema.types):
            return False
        output = self._output(self.own_model, self.template[None])
        return not hasattr(output, "columns") and output.dtype.kind not in "fO"

    def gives_categoricals(self) -> bool:
        """Whether the user's own types reach the core as a frame with a categorical."""
        if not self.own_model.schema.has_categoricals:
            return False
        output = self._output(self.own_model, self.template[None])
        return any(map(is_categorical, getattr(output, "dtypes", ())))

    def evaluate(self, rows: Floats, own_types: bool = False) -> Floats:
        """The features of some rows."""
        given = self._output(self.own_model if own_types else self.model, rows)
        output = as_floats(given)
        output = output.reshape(len(output), -1) if output.ndim > 2 else output  # images
        if self._absent_is_missing and sparse.issparse(given):
            cells, output = given.tocoo(), np.full(given.shape, np.nan)
            output[cells.row, cells.col] = cells.data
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
        rows = self.with_values(column, values)
        return self.evaluate(rows) if len(rows) else np.zeros((0, len(self.features)))

    def with_values(self, columns: int | list[int], values: Floats) -> Floats:
        rows = np.tile(self.template, (len(values), 1))
        rows[:, columns] = values
        return rows

    def _output(self, model: BlackBox, rows: Floats) -> Any:
        given = model.present(rows.copy())
        with np.errstate(all="ignore"):  # other features of a column may overflow where one is tried
            return given if self.transform is None else self.transform(given)


def _types_of(features: Any) -> list[np.dtype[Any]]:
    """That of an array, or that of each column of a pandas frame, which NumPy's functions keep apart."""
    if isinstance(features, pd.DataFrame):
        types = (getattr(each, "numpy_dtype", getattr(each, "subtype", each)) for each in features.dtypes)
        return [each if isinstance(each, np.dtype) else np.dtype(object) for each in types]
    return [features.dtype if sparse.issparse(features) else np.asarray(features).dtype]


def as_floats(features: Any) -> Floats:
    if isinstance(features, pd.DataFrame):
        features = features.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.asarray(features.toarray() if sparse.issparse(features) else features, dtype=np.float64)
