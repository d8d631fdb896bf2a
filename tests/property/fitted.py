"""A fitted model as the oracle sees it: its answers, and where along each column those can change."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from tests.property.models import Model, at_most
from tests.property.steps import Step
from tests.property.tables import Table

_SIGN = np.uint64(1 << 63)
_PROBES = 64
_REACH = 100  # in units of a column's grid: no set goes further beyond it


@dataclass(repr=False)
class Fitted:
    entry: Model
    step: Step
    table: Table
    model: object  # as the user holds it
    classes: np.ndarray
    predictor: Callable | None = None  # answers in the model's place, as its smoothing does

    def predict(self, X):
        if self.predictor:
            return self.predictor(X)
        return np.asarray(self.entry.predict(self.model, self.table.own(X)))

    @cached_property
    def _parts(self):
        """The transformers, or None, and the model behind them."""
        if self.entry.parts:
            return self.entry.parts(self.model)
        model = getattr(self.model, "best_estimator_", self.model)
        if not isinstance(model, Pipeline):
            return None, model
        return Pipeline([each for each in model.steps[:-1] if hasattr(each[1], "transform")]), model[-1]

    @property
    def is_smooth(self):
        """Whether its answer can change off its `cuts`, and is not linear either. A fine grid then stands in."""
        return self.entry.smooth or self.step.smooth or not (self.step.affine or self.entry.splits)

    @cached_property
    def _origin(self):
        """A row with no missing value."""
        return np.array(
            [column.levels[~column.is_missing(column.levels)][0] for column in self.table.columns]
        )

    def _along(self, columns, values):
        cells = np.tile(self._origin, (len(values), 1))
        cells[np.arange(len(values)), columns] = values
        return cells

    def _features(self, transformers, cells, doubles):
        """What comes out of some transformers."""
        if transformers is None:
            own = self.table.having("number", "category", "flag")
            return (cells if doubles else self.table.stored(cells))[:, own]
        features = transformers.transform(self.table.own(self.table.build(cells, doubles)))
        return np.asarray(features.toarray() if sparse.issparse(features) else features, dtype=np.float64)

    @cached_property
    def cuts(self):
        """For each column, the sorted doubles c such that the model may tell c from the next double."""
        found = [[] for _ in self.table.columns]
        readings = [False, True] if any(column.type.single for column in self.table.columns) else [False]
        for doubles in readings if self.step.edges else []:
            for position, cut in self._carried_back(*self.step.edges(self._parts[0]), at_most, doubles):
                found[position].append(cut)
        if self.entry.splits and not (self.step.smooth or self.step.edges):
            splits = sorted(
                {(int(f), float(t)) for f, t in self.entry.splits(self._parts[1]) if np.isfinite(t)}
            )
            if self._parts[0] is not None and not np.isnan(self.entry.marker):  # a scaler may lead to it
                marker = np.float32(self.entry.marker)
                beside = [marker, *np.nextafter(marker, np.float32([-np.inf, np.inf]))]
                splits += [(f, float(t)) for f in sorted({f for f, _ in splits}) for t in beside]
            for doubles in readings if splits else []:
                for position, cut in self._carried_back(
                    self._parts[0], splits, self.entry.goes_left, doubles
                ):
                    found[position].append(cut)
        for cuts, column in zip(found, self.table.columns, strict=True):
            if self.is_smooth and column.role == "number":
                cuts += list(np.arange(-3.3, 28, 0.7) * float(column.unit) + column.levels[0])
            # An encoder knows its levels, and a sparse matrix leaves out a zero.
            for value in column.levels if column.role == "category" else [0.0, column.marker]:
                cuts += [] if np.isnan(value) else [np.nextafter(value, -np.inf), value]
            if not np.isnan(column.marker):
                cuts += list(np.nextafter(np.float32(column.marker), np.float32([-np.inf, np.inf])))
        return [np.unique(np.array(cuts, dtype=np.float64)) for cuts in found]

    def _carried_back(self, transformers, splits, goes_left, doubles):
        """Search the doubles of each column for the last that goes left at each split, through the transformers."""
        numbers = self.table.having("number")
        margins = [_REACH * float(self.table.columns[position].unit) for position in numbers]
        ends = [
            self.table.columns[position].levels[[0, -1]] + [-margin, margin]
            for position, margin in zip(numbers, margins, strict=True)
        ]
        features, thresholds = (np.array(each) for each in zip(*splits, strict=True))
        at_ends = self._features(transformers, self._along(np.repeat(numbers, 2), np.ravel(ends)), doubles)[
            :, features
        ]
        left = goes_left(at_ends, thresholds)
        which, split = np.nonzero(left[::2] & ~left[1::2])
        if not len(which):
            return []
        columns, (low, high) = np.array(numbers)[which], _ranks(np.array(ends)[which]).T
        markers = np.float32([self.table.columns[position].marker for position in columns])[:, None]
        each = np.arange(len(which))
        while np.any(high - low > 1):
            stride = (high - low) // _PROBES + 1
            probes = np.minimum(
                low[:, None] + stride[:, None] * np.arange(_PROBES + 1, dtype=np.uint64), high[:, None]
            )
            values = _doubles(probes)
            if self._parts[0] is not None:  # an imputer sends its marker elsewhere
                values = np.where(
                    np.float32(values) == markers, np.nextafter(markers, np.float32(np.inf)), values
                )
            reached = self._features(
                transformers, self._along(np.repeat(columns, _PROBES + 1), values.ravel()), doubles
            )
            reached = reached.reshape(*probes.shape, -1)[each, :, features[split]]
            last = np.clip(goes_left(reached, thresholds[split, None]).sum(axis=1), 1, _PROBES) - 1
            low, high = probes[each, last], probes[each, last + 1]
        return zip(columns, _doubles(low), strict=True)

    @cached_property
    def slopes(self):
        """For a linear model, the gradient of each class's lead over each other, as (pairs, columns)."""
        if self.entry.splits:
            return np.empty((0, len(self._origin)))
        numbers = self.table.having("number")
        spans = np.array([self.table.columns[position].levels[[0, -1]] for position in numbers])
        spans += np.diff(spans) * [0.31, -0.29]  # within a scaler's clipping, and off any marker
        X = self.table.own(self.table.build(self._along(np.repeat(numbers, 2), spans.ravel()), doubles=True))
        scores = self.entry.scores(self.model, X)
        scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        gradients = np.zeros((scores.shape[1], len(self._origin)))
        gradients[:, numbers] = ((scores[1::2] - scores[::2]) / np.diff(spans)).T
        return np.array([first - second for first, second in itertools.permutations(gradients, 2)])

    def is_tied(self, cells):
        """Where a linear model's two best scores are as near as its rounding, beside the lead that it has elsewhere."""
        scores = self.entry.scores(
            self.model, self.table.own(self.table.build(np.vstack([cells, self._origin])))
        )
        leads = np.abs(scores) if scores.ndim == 1 else np.ptp(np.sort(scores)[:, -2:], axis=1)
        return leads[:-1] <= leads.max() * (1e-4 if self.in_single else 1e-12)

    @property
    def in_single(self):
        return self.table.has_narrow_types or self.entry.in_single

    @property
    def may_overflow(self):
        """Whether a linear model's terms, or a network's, may be beyond float32, in which it may compute."""
        sizes = [np.abs(column.levels).max() for column in self.table.columns]
        if self.entry.splits or not self.in_single:
            return self.entry.smooth and self.entry.in_single and max(sizes) > 1e30
        return not np.all(np.abs(self.slopes) @ sizes < 1e37)


def _ranks(values):
    """Whole numbers in the order of the doubles, with no gaps."""
    bits = np.ascontiguousarray(values).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _doubles(ranks):
    return np.where(ranks & _SIGN, ranks ^ _SIGN, ~ranks).view(np.float64)
