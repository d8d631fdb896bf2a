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
from withstand.limits import LARGEST_SCALE
from withstand.models.black_box import BlackBox
from withstand.models.doubles import last_where
from withstand.models.geometry import Feature, Geometry, Opaque, Stage, rounding_to
from withstand.perturbations.base import Measure
from withstand.rounding import DOUBLE_EPSILON, SINGLE_EPSILON

# Transformers are tried up to these sizes, which leave their arithmetic room in float32 and in doubles.
_FAR_IN_SINGLE, _FAR_IN_DOUBLE = 1e37, 1e150
_NEAR = 1e30  # and up to this size, unless a threshold is expected further out
_MOST_COMBINATIONS = 200_000
_TRIALS = (
    2**12
)  # about how many rows are worth a call of the transformers, whose overhead is far above a row's

CURE = (
    "for proofs, have a ColumnTransformer give that step only columns that are exact or take a few values, "
    "or use steps that are imported"
)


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
            if not self._are_alike(rows, own):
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

    def pieces(self, column: int, kind: str) -> tuple[Floats, Floats]:
        """A staircase, or a table in that form."""
        if kind == "stepped":
            return self.staircases[column]
        values = self.tables[column]
        return values[:-1], self.of_values(column, values if len(values) else np.array([np.nan]))

    def combinations(self, columns: list[int], cause: str) -> Floats:
        """Every combination of values that some columns take in the rows' sets."""
        keys = pd.DataFrame(self.rows[:, columns]).drop_duplicates()
        for at, column in enumerate(columns):
            if self.measure.moving[column]:
                reach = {
                    value: values_in_reach(self.measure, self.rows[positions], column, cause)
                    for value, positions in pd.Series(self.rows[:, column])
                    .groupby(self.rows[:, column])
                    .indices.items()
                }
                keys[at] = keys[at].map(reach)
                if sum(map(np.size, keys[at])) > max(_MOST_COMBINATIONS, len(self.rows)):
                    raise Opaque(
                        f"{cause}, and its columns take over {_MOST_COMBINATIONS:,} values together: {CURE}"
                    )
                keys = keys.explode(at).astype(np.float64).drop_duplicates()
        return np.asarray(keys.to_numpy())

    def sources(self, feature: Feature) -> list[int]:
        """The columns that a feature may depend on."""
        if feature.kind not in ("mixed", "joint"):
            return [feature.column]
        order = self.model.order or range(self.model.schema.width)
        return sorted(order[column] for column in feature.columns)

    @cached_property
    def staircases(self) -> dict[int, tuple[Floats, Floats]]:
        """For each column with stepped features: the ends of its pieces but the last, and the features on each."""
        stepped = {each for each, kind in zip(self.features, self.kinds, strict=True) if kind == "stepped"}
        ends: dict[int, list[float]] = {each.column: [] for each in stepped}
        for stage in {each.stage for each in stepped if each.stage is not None}:
            edges = [(each, edge) for each in stepped if each.stage is stage for edge in each.edges]
            if edges:
                inner = FeatureMap.of(stage, self.own_model, self.measure, self.rows)
                pairs = np.array([(each.output, edge) for each, edge in edges])
                limits = inner.pull_back(pairs[:, 0].astype(np.intp), pairs[:, 1])
                for (each, _), limit in zip(edges, limits.tolist(), strict=True):
                    ends[each.column].append(limit)
        for column, marker in self.markers:
            low, high = rounding_to(marker, self.model.schema.float_sizes[column] < 8)
            ends.get(column, []).extend([np.nextafter(low, -np.inf), high])
        return {column: self._on_pieces(column, np.unique(own)) for column, own in ends.items()}

    def _on_pieces(self, column: int, ends: Floats) -> tuple[Floats, Floats]:
        ends = ends[np.isfinite(ends)]
        values = np.append(ends, np.nextafter(ends[-1], np.inf) if len(ends) else self.template[column])
        whole = self.with_values(column, np.append(np.floor(ends), np.floor(ends) + 1))
        if self.own_model.schema.has_small_integers and not self._are_alike(whole, self.are("stepped")):
            raise Opaque(
                "its bins round small integers otherwise than float32, so give it columns of one type"
            )
        for cause in {each.cause for each in self.features if each.column == column} - {""}:
            self.require_row_wise(self.with_values(column, values), cause)
        return ends, self.of_values(column, values)

    def require_row_wise(self, rows: Floats, cause: str) -> None:
        """A step that is only run must answer alike whatever the other rows are, and whatever holds the numbers."""
        run = np.array([bool(each.cause) for each in self.features])
        together = self.evaluate(rows)[:, run]
        apart = [slice(None, None, -1), slice(1), slice(-1, None), slice(len(rows) // 2, None)]
        for part in apart if len(rows) else ():
            if not np.allclose(self.evaluate(rows[part])[:, run], together[part], 0, 0, equal_nan=True):
                raise Opaque(f"{cause}, and what it makes of a row depends on the other rows")
        if not self._are_alike(rows, run):
            raise Opaque(f"{cause}, and it tells integers from floats: give it floats, or categories")

    def _are_alike(self, rows: Floats, features: Bools) -> bool:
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

    def pull_back(self, features: Ints, thresholds: Floats) -> Floats:
        """The greatest value of each increasing feature's column that keeps it at most its threshold.

        This searches the doubles in their order, for all thresholds at once.
        """
        pairs, inverse = np.unique(np.column_stack([features, thresholds]), axis=0, return_inverse=True)
        features, thresholds = pairs[:, 0].astype(np.intp), pairs[:, 1]
        columns = self.columns[features]
        slots = np.zeros(len(pairs), dtype=np.intp)  # thresholds on different columns share a probe row
        for column in np.unique(columns):
            slots[columns == column] = np.arange(np.count_nonzero(columns == column))
        markers, schema, count = self.markers, self.model.schema, slots.max() + 1

        def goes_left(values: Floats, own_types: bool = False) -> Bools:
            """`values` has a column for each threshold, and may have several rows."""
            places = slots + count * np.arange(len(values))[:, None] if values.ndim == 2 else slots
            probes = np.tile(self.template, (places.max() + 1, 1))
            probes[places, columns] = values
            for column, marker in markers:  # the feature jumps there, so the next value stands in
                floats = np.dtype(f"f{schema.float_sizes[column]}").type
                at_marker = probes[:, column].astype(floats) == marker
                probes[at_marker, column] = np.nextafter(floats(marker), floats(np.inf))
            return np.asarray(self.evaluate(probes, own_types)[places, features] <= thresholds)

        far = self._far(features, thresholds)
        slopes, offsets, sizes = self.affine_parts[:, features]
        with np.errstate(all="ignore"):  # the formula tells where to look first
            epsilon = SINGLE_EPSILON if schema.single_precision else DOUBLE_EPSILON
            guess, error = (
                (thresholds - offsets) / slopes,
                8 * epsilon * (np.abs(thresholds) + sizes) / slopes,
            )
            near = np.clip(np.nan_to_num([guess - error, guess + error]), -far, far)
        left_of_all, left_of_near, left_beyond, left_throughout = goes_left(np.vstack([-far, near, far]))
        low, high = np.where(left_of_near, near[0], -far), np.where(left_beyond, far, near[1])
        low = np.where(left_throughout | ~left_of_all, high, low)  # these need no search
        last = last_where(
            goes_left, low, high, max(1, min(_TRIALS // count, 2**20 // count // schema.width, 63))
        )
        limits = np.where(left_throughout, np.inf, np.where(left_of_all, last, -np.inf))
        if self.own_model.schema.has_small_integers:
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
        is_staged = np.array([each.stage is not None for each in self.features])[features]
        expected[is_staged] = np.inf  # the formula is only of what follows the clipping
        most[is_staged] = _NEAR if schema.single_precision else _NEAR**3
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
        """A scaler works in doubles if it sees only small integers, and in float32 if it sees that beside them."""
        types = [self.own_model.schema.type(column) for column in columns.tolist()]
        ranges = [getattr(each, "whole_range", None) or (np.nan, np.nan) for each in types]
        least, most = np.array(ranges, dtype=np.float64).T
        for step in (0, 1):
            values = np.where(
                np.isnan(least), self.template[columns], np.clip(np.floor(limits) + step, least, most)
            )
            if np.any((goes_left(values, True) != (values <= limits)) & ~np.isnan(least)):
                raise Opaque(
                    "its scalers round small integers otherwise than floats, so give it columns of one float type"
                )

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


def values_in_reach(measure: Measure, rows: Floats, column: int, cause: str = "") -> Floats:
    """The values of a column in the rows and in their sets, or `Opaque` if they are not few."""
    values = measure.values(rows, column)
    if values is None:
        name = measure.schema.columns[column]
        if cause:
            raise Opaque(f"{cause}, and column {name!r} takes too many values to try them all: {CURE}")
        raise Opaque(f"it encodes column {name!r} as categories, which the perturbation does not keep to")
    return np.union1d(values, rows[~np.isnan(rows[:, column]), column])
