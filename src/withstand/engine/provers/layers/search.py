"""The ladder of bounds for a network. Each rung costs more, and takes only the margins that the last left open."""

from functools import partial

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch, joined
from withstand.engine.methods import Case
from withstand.engine.provers.layers.margins import RowMargins
from withstand.engine.provers.layers.slopes import Branches, Slopes
from withstand.models.cores.layered import Layered
from withstand.models.graph.relaxation import Relaxation

_BRANCHES = 1024  # for each row, at a budget of 1
_UNITS = 200  # a network with more gets fewer branches, in proportion
_ROOT_STEPS, _STEPS = 10, 3
_CHOICES_AT_ONCE = 2**23  # in the branches that may be open together
_DESCENT = 6  # steps of the search for a counterexample


class LayerSearch:
    """Settles rows of a network on their sets, each at its own scale."""

    def __init__(self, case: Case, layers: Layered, batch: Batch, scales: Floats) -> None:
        self.case, self.layers, self.rows, self.scales = case, layers, batch.rows, scales
        self.margins = RowMargins(case, layers, batch.labels)
        self.is_given_up = self.margins.are_hopeless.copy()
        self.has_suspect, self.points = self.is_given_up.copy(), batch.rows.copy()
        self.least = np.full(self.margins.offsets.shape, -np.inf)  # a bound on each margin

    def run(self, budget: float) -> Bools:
        """Which rows are safe."""
        self._try(np.arange(len(self.rows)), self.rows)
        rungs = [False, True] if len(self.layers.core.blocks) > 2 else [True]
        for is_tight in rungs:
            if len(rows := self._open_rows()):
                relaxation = self._relaxation(rows, is_tight)
                self._bound(relaxation, rows, searches=is_tight == rungs[0])
                if is_tight and budget > 0 and len(self._open_rows()):
                    share = _UNITS / max(self.layers.core.units, _UNITS)
                    self._branch(Slopes(relaxation), rows, budget * share * _BRANCHES)
        return np.asarray((self.least > 0).all(axis=1) & ~self.is_given_up)

    def _open_rows(self) -> Ints:
        return np.flatnonzero(~(self.least > 0).all(axis=1) & ~self.is_given_up)

    def _open_margins(self, rows: Ints) -> tuple[Ints, Ints]:
        """Each one's place among `rows`, and among its row's margins."""
        owners, which = np.nonzero(~(self.least[rows] > 0) & ~self.is_given_up[rows, None])
        return owners, which

    def _relaxation(self, rows: Ints, is_tight: bool) -> Relaxation:
        enclosure = self.case.measure.enclosure(self.rows[rows], self.scales[rows])
        assert enclosure is not None
        domain = self.layers.domain(self.rows[rows], enclosure, self.scales[rows])
        relaxation = Relaxation(self.layers.core, domain, is_tight)
        self.is_given_up[rows[~relaxation.is_known]] |= is_tight
        return relaxation

    def _bound(self, relaxation: Relaxation, rows: Ints, searches: bool) -> None:
        owners, which = self._open_margins(rows)
        at = rows[owners], which
        found = relaxation.least_scores(self.margins.on_scores(*at), owners) + self.margins.offsets[at]
        self.least[at] = np.fmax(self.least[at], found)
        if searches and len(rest := self._open_rows()):
            self._descend(rest, self.rows[rest])

    def _descend(self, rows: Ints, points: Floats, on_scores: Floats | None = None) -> None:
        """Frank and Wolfe's steps down a margin, or down the least one, so that no time goes on a row that fails."""
        for step in range(_DESCENT):
            weigh = partial(self.margins.on_least, rows) if on_scores is None else partial(_fixed, on_scores)
            corners = self._lowest(rows, self.layers.gradients(points, weigh)[1])
            points = points + (corners - points) * (1 if step < 2 else 2 / (step + 2))
            self._try(rows, points)
            goes_on = ~self.is_given_up[rows]
            rows, points = rows[goes_on], points[goes_on]
            on_scores = None if on_scores is None else on_scores[goes_on]
            if not len(rows):
                return

    def _lowest(self, rows: Ints, on_columns: Floats) -> Floats:
        return self.case.measure.furthest(self.rows[rows], -np.nan_to_num(on_columns), self.scales[rows])

    def _try(self, rows: Ints, points: Floats) -> None:
        """A row is given up at a point of its set with a margin that is not positive."""
        fails = np.any(self.margins.at(rows, self.layers.scores(points)) <= 0, axis=1)
        if not (fails := fails & ~self.is_given_up[rows]).any():
            return
        rows, points = rows[fails], points[fails]
        measure, own, is_plain = self.case.measure, self.rows[rows], self.scales[rows] == 1
        points = np.where(is_plain[:, None], measure.project(own, points), points)
        fails = np.where(is_plain, measure.projects or measure.contains(own, points), measure.fills_enclosure)
        least = self.margins.at(rows, self.layers.scores(points)).min(axis=1)
        order = np.flatnonzero(fails & (least <= 0))
        order = order[np.argsort(-least[order])]  # the last of a row's points is kept
        self.is_given_up[rows[order]] = self.has_suspect[rows[order]] = True
        self.points[rows[order]] = points[order]

    def _branch(self, slopes: Slopes, rows: Ints, most: float) -> None:
        """A few rows at a time, each of which gets at `most` so many branches."""
        owners, which = self._open_margins(rows)
        size = max(1, int(_CHOICES_AT_ONCE / (most * self.layers.core.units + 1)))
        groups = np.unique(owners, return_inverse=True)[1] // size
        for group in range(groups.max() + 1):
            self._exhaust(slopes, rows, owners[groups == group], which[groups == group], most)

    def _exhaust(self, slopes: Slopes, rows: Ints, owners: Ints, which: Ints, most: float) -> None:
        """Split every open branch on the unit that costs it most, until a row has none, or has had too many."""
        at = rows[owners], which
        branches = slopes.roots(owners, self.margins.on_scores(*at), self.margins.offsets[at])
        spent, closed = np.zeros(len(rows)), np.full(len(rows), np.inf)
        while len(branches.owners):
            is_root = not spent.any()
            spent += np.bincount(branches.owners, minlength=len(rows))
            parts = slopes.relaxation.parts(len(branches.owners))
            branches = joined(
                [self._halves(slopes, rows, branches.take(part), closed, is_root) for part in parts]
            )
            coming = np.bincount(branches.owners, minlength=len(rows))
            self.is_given_up[rows[(coming > 0) & (spent + coming > most)]] = True
            branches = branches.take(~self.is_given_up[rows[branches.owners]])
        self.least[at] = closed[owners]

    def _halves(
        self, slopes: Slopes, rows: Ints, branches: Branches, closed: Floats, is_root: bool
    ) -> Branches:
        """Those of the branches that stay open. `closed` gets the least bound of each row's others."""
        best = slopes.raised(branches, _ROOT_STEPS if is_root else _STEPS)
        is_open = ~(best.least > 0)
        np.minimum.at(closed, branches.owners[~is_open], best.least[~is_open])
        branches, losses = branches._replace(choices=best.choices).take(is_open), best.losses[is_open]
        own = rows[branches.owners]
        if len(own):
            points = self._lowest(own, best.weights[is_open] @ self.layers.matrix)
            self._try(own, points)
            if is_root:
                self._descend(own, points, branches.on_scores)
        self.is_given_up[own[~(losses > 0).any(axis=1)]] = True
        if not losses.shape[1]:
            return branches
        halves, units = branches.take(np.tile(np.arange(len(own)), 2)), np.tile(losses.argmax(axis=1), 2)
        halves.signs[np.arange(len(units)), units] = np.repeat([1, -1], len(own))
        halves.choices[np.arange(len(units)), units] = 0
        return halves


def _fixed(on_scores: Floats, scores: Floats) -> Floats:
    return on_scores
