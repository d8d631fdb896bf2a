"""A linear model on the user's own columns."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from withstand.arrays import Floats
from withstand.models.black_box import BlackBox
from withstand.models.geometry import Geometry, Linear, rounding_to
from withstand.models.steps.feature_map import FeatureMap
from withstand.rounding import SINGLE_EPSILON, linear_score_error


class Jump(NamedTuple):
    """A value that an imputer replaces, so that the scores jump where noise lands on it."""

    column: int
    marker: float
    low: float  # the doubles that round to it
    high: float
    change: Floats  # in each class's score


@dataclass(eq=False, kw_only=True)
class Halfspaces(BlackBox):
    """A model whose score for each class is a sum of one term per column.

    A number's term is affine. A category's comes from a table, and a missing value has its own.
    """

    kind: ClassVar[str] = "halfspaces"
    is_imported: ClassVar[bool] = True
    is_known_steady: ClassVar[bool] = True

    weights: Floats  # (classes, columns); 0 for the columns that have tables
    bias: Floats  # with the offsets of all numbers in it
    missing: Floats  # (classes, columns): what a missing value adds, counted as if it were 0
    terms: dict[int, Floats]  # of the values in `tables`, with shape (values, classes)
    jumps: list[Jump]
    sizes: Floats  # for each column, the size that rounding errors grow with as it does
    fixed_size: float  # and the size that they have anyway
    features: int
    error: float  # as in `Geometry`
    epsilon: float
    ties_to_last: bool
    is_plain: bool  # whether the source computes weights·x + bias and no more
    in_single: bool  # whether it may compute in float32, as it does with such weights and small integers too

    @classmethod
    def build(cls, model: BlackBox, geometry: Geometry, mapping: FeatureMap) -> "Halfspaces":
        """Fold the model's scalers, imputers and encoders into its weights."""
        core, columns = geometry.core, mapping.columns
        assert isinstance(core, Linear)
        numbers = ~np.isin(columns, list(mapping.tables))
        slopes, offsets, offset_sizes = mapping.affine_parts * numbers
        sizes = np.abs(core.weights).max(axis=0) if core.sizes is None else core.sizes

        def by_column(matrix: Floats) -> Floats:
            return np.array([np.bincount(columns, row, model.schema.width) for row in np.atleast_2d(matrix)])

        blanks = np.where(np.isin(columns, mapping.with_missing), mapping.of_missing(), offsets)
        largest = np.maximum(np.maximum(offset_sizes, np.abs(offsets)), np.abs(blanks))
        terms = {}
        for column in mapping.tables:
            table = np.where(columns == column, mapping.of_table(column), 0.0)
            terms[column] = table @ core.weights.T
            largest = np.maximum(largest, np.abs(table).max(axis=0, initial=0))
        jumps = []
        for column, marker in mapping.markers:
            imputed = np.where(columns == column, mapping.of_values(column, np.array([marker]))[0], 0.0)
            change = core.weights @ np.where(columns == column, imputed - slopes * marker - offsets, 0.0)
            jumps.append(
                Jump(column, marker, *rounding_to(marker, model.schema.float_sizes[column] < 8), change)
            )
            largest = np.maximum(largest, np.abs(imputed))
        return cls(
            **vars(replace(model, tables=mapping.tables)),
            weights=by_column(core.weights * slopes),
            bias=core.bias + core.weights @ offsets,
            missing=by_column(core.weights * (blanks - offsets)),
            terms=terms,
            jumps=jumps,
            sizes=by_column(sizes * slopes)[0],
            fixed_size=float(sizes @ largest + np.abs(core.bias).max()),
            features=len(columns),
            error=geometry.error,
            epsilon=core.epsilon,
            ties_to_last=core.ties_to_last,
            is_plain=mapping.is_plain and core.sizes is None and not geometry.error,
            in_single=model.schema.single_precision or model.schema.has_small_integers,
        )

    def own_scores(self, rows: Floats) -> Floats:
        """The score of each class, but for the `jumps`."""
        absent = np.isnan(rows)
        scores = np.where(absent, 0.0, rows) @ self.weights.T + absent @ self.missing.T + self.bias
        for column, values in self.tables.items():
            present = ~absent[:, column]
            scores[present] += self.terms[column][np.searchsorted(values, rows[present, column])]
        return np.asarray(scores)

    def rounding_bound(self, magnitudes: Floats) -> Floats:
        """A bound on the rounding error, ours and the source's, in a gap between two scores.

        It holds for every input whose values are at most `magnitudes` in size.
        """
        size = np.nan_to_num(magnitudes) @ self.sizes + self.fixed_size
        may_overflow = (self.in_single or self.epsilon >= SINGLE_EPSILON) & (size > np.finfo(np.float32).max)
        size = np.where(may_overflow, np.inf, size)
        return linear_score_error(self.features, size, self.epsilon, self.in_single) + self.error
