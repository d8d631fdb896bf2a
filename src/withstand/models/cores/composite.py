"""A model that is neither one sum of trees on the user's columns nor linear in them, and so is bounded as a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.models.black_box import BlackBox
from withstand.models.cores.trees import Forest
from withstand.models.doubles import last_where
from withstand.models.geometry import Ensemble, Geometry
from withstand.models.graph.building import Builder
from withstand.models.graph.graph import Graph
from withstand.models.graph.operation import Span
from withstand.perturbations.enclosure import Enclosure


@dataclass(eq=False)
class Bands:
    """Where the thresholds on a curve of a column lie on that column. The curve may wobble in floats.

    From `first` to `last`, a value up to `low[i]` goes left at the i-th threshold, and one above `high[i]` goes
    right. With `high` as its thresholds, a forest reaches every combination of leaves that the source can on a range
    whose ends lie in no band, since any two bands that overlap have a double between their `high`s.
    """

    column: int
    first: float
    last: float
    low: Floats
    high: Floats

    def are_clear(self, enclosure: Enclosure, share: float) -> Bools:
        """Where a row's range is such. Steps may land in a band, and leave the cells beside it empty."""
        lower, upper = (end[:, self.column] for end in enclosure[:2])
        passed = [np.searchsorted(self.high, end) for end in (lower, upper)]
        entered = [np.searchsorted(self.low, end) for end in (lower, upper)]
        widths = np.append(0.0, np.cumsum(self.high - self.low))
        inside = widths[passed[1]] - widths[passed[0]]
        is_thin = inside <= share * (upper - lower) * enclosure.product.continuous[self.column]
        is_clear = (
            (lower >= self.first) & (upper <= self.last) & np.equal(passed, entered).all(axis=0) & is_thin
        )
        return np.asarray(is_clear | np.isnan(lower))


@dataclass(eq=False, kw_only=True)
class Composite(BlackBox):
    """Its `graphs` are all that a proof needs. Trees behind increasing curves are a `forest` too, on most rows."""

    kind: ClassVar[str] = "composite"
    is_imported: ClassVar[bool] = True
    is_known_steady: ClassVar[bool] = True

    forest: Forest | None = None
    bands: tuple[Bands, ...] = ()

    @classmethod
    def build(
        cls, model: BlackBox, geometry: Geometry, builders: Sequence[Builder], graphs: Sequence[Graph]
    ) -> "Composite":
        model = replace(model, tables=builders[0].tables, link=geometry.link)
        if not isinstance(geometry.core, Ensemble):
            return cls(**vars(model))
        forest = None
        bands: list[Bands] = []
        for builder, graph in zip(builders[::-1], graphs[::-1], strict=True):
            if (found := _on_columns(builder, graph)) is None:
                return cls(**vars(model))
            forest = Forest(
                **vars(model), ensemble=found[0], error=geometry.error, twin=forest, has_bands=True
            )
            bands += found[1]
        return cls(**vars(model), forest=forest, bands=tuple(bands))

    def is_forest(self, enclosure: Enclosure, share: float) -> Bools:
        """The rows on whose sets `forest` stands for the model, with at most a `share` of any range in bands."""
        clear = [each.are_clear(enclosure, share) for each in self.bands]
        return np.asarray(np.all([np.ones(len(enclosure.lower)), *clear], axis=0))


@dataclass(eq=False)
class Rectified(BlackBox):
    """A ReLU network, perhaps behind some steps, whose `layers` are imported."""

    kind: ClassVar[str] = "network"
    is_imported: ClassVar[bool] = True
    is_known_steady: ClassVar[bool] = True


def _on_columns(builder: Builder, graph: Graph) -> tuple[Ensemble, tuple[Bands, ...]] | None:
    """The one forest, if each feature that it reads from the graph is all that it reads of some column."""
    ensemble, width, enclosure = builder.forests[0][0], builder.width, builder.measure.enclosure(builder.rows)
    trees, features = ensemble.trees, [mapping.features[at] for mapping, at in builder.tree_features]
    columns = np.array([each.column for each in features], dtype=np.intp)
    if (
        enclosure is None
        or any(each.kind in ("mixed", "joint", "stepped") or each.marker is not None for each in features)
        or len(set(columns.tolist())) < len(columns)
        or np.isin(columns, trees.feature).any()
    ):
        return None
    if not features:
        return ensemble, ()
    places = np.array(builder.tree_inputs[width:])
    curves = graph.as_far_as(places)
    ends = _domains(curves, Span(*enclosure[:2]), columns)
    nodes = np.flatnonzero(trees.feature >= width)
    pairs, inverse = np.unique(
        [trees.feature[nodes] - width, trees.threshold[nodes]], axis=1, return_inverse=True
    )
    which = pairs[0].astype(np.intp)
    low, high = _bands(curves, builder.rows[0], columns[which], which, pairs[1], Span(*ends[:, which]))
    bands = []
    for index, column in enumerate(columns.tolist()):
        own = which == index
        low[own] = np.minimum.accumulate(low[own][::-1])[::-1]
        high[own] = _apart(low[own], high[own])
        bands.append(Bands(column, ends[0, index], ends[1, index], low[own], high[own]))
    missing = builder.tree_features[0][0].of_missing()[[at for _, at in builder.tree_features]][
        which[inverse]
    ]
    feature, threshold, missing_left = trees.feature.copy(), trees.threshold.copy(), trees.missing_left.copy()
    missing_left[nodes] = np.where(np.isnan(missing), missing_left[nodes], missing <= threshold[nodes])
    feature[nodes], threshold[nodes] = columns[which[inverse]], high[inverse]
    trees = trees._replace(feature=feature, threshold=threshold, missing_left=missing_left)
    return replace(ensemble, trees=trees), tuple(bands)


def _domains(curves: Graph, boxes: Span, columns: Ints) -> Floats:
    """The range of each column over the boxes in which its curve is defined."""
    size = curves.boxes_at_once
    parts = (
        Span(*(end[first : first + size] for end in boxes)) for first in range(0, len(boxes.lower), size)
    )
    is_defined = np.vstack([np.isfinite(curves.values(part).at(curves.scores)).all(axis=0) for part in parts])
    lower, upper = (end[:, columns] for end in boxes)
    ends = (
        np.min(lower, 0, where=is_defined, initial=1e300),
        np.max(upper, 0, where=is_defined, initial=-1e300),
    )
    return np.array(ends)


def _bands(
    curves: Graph, row: Floats, columns: Ints, which: Ints, cuts: Floats, domain: Span
) -> tuple[Floats, Floats]:
    """Each end is tested by a bound on all of the domain on its side, so nothing rests on a curve's being monotone."""
    slots = np.arange(len(which)) - np.searchsorted(
        which, which
    )  # thresholds on different columns share a box

    def feature(lower: Floats, upper: Floats) -> Floats:
        boxes = np.tile(row, (2, slots.max() + 1, 1))
        boxes[0, slots, columns], boxes[1, slots, columns] = lower, upper
        return np.array(curves.values(Span(*boxes)).at(curves.scores))[:, slots, which]

    first, last = domain
    low = last_where(
        lambda ends: feature(first, ends[0])[1:] <= cuts,
        np.nextafter(first, -np.inf),
        np.nextafter(last, np.inf),
    )
    high = last_where(
        lambda ends: ~(feature(np.nextafter(ends[0], np.inf), last)[:1] > cuts),
        np.nextafter(low, -np.inf),
        last,
    )
    return low, np.nextafter(high, np.inf)


def _apart(low: Floats, high: Floats) -> Floats:
    """Upper ends that never fall, and that rise wherever the source may put a value between two thresholds."""
    ends = high.tolist()
    for at in range(1, len(ends)):
        floor = np.nextafter(ends[at - 1], np.inf) if low[at - 1] < high[at] else ends[at - 1]
        ends[at] = max(ends[at], floor)
    return np.array(ends)
