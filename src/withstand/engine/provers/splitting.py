"""The prover for any model that has a graph: bound each margin on a box, and split the box until that settles it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch, Tally, joined, put
from withstand.engine.methods import Case, Claims, Estimator, Goal, Masses, Prover, Suspects
from withstand.engine.provers.boxes import Boxes, Sets
from withstand.engine.provers.forest.prover import ForestProver
from withstand.engine.provers.linear import LinearProver
from withstand.engine.scales import largest_scales, scale_limit
from withstand.models.cores.composite import Composite
from withstand.models.graph.graph import Graph, Values
from withstand.models.graph.operation import Span
from withstand.progress import check_in, uncounted
from withstand.randomness import Stream, subkeys
from withstand.rounding import ALLOWANCE
from withstand.statistics.sequential import Schedule

_BOXES = 2000  # for each margin of a row, at a budget of 1
_LEAST_BOXES = 16
_FOR_A_SCALE = 0.02  # the share of the budget for each step of the search for a safe scale
_DRAWS = 4
_GROWTH_IN_SINGLE, _GROWTH = 1e-2, 1e-7  # of a ball, to take in the bands that it reaches


class Splitting(Prover):
    """A forest or halfspaces have a graph only if sets do not fill their enclosures. Their own prover goes first."""

    def lacks(self, case: Case) -> str | None:
        return case.lacks_geometry if case.model.graphs else "it has no graph"

    def title(self, case: Case) -> str:
        return "bounds on ever smaller parts of each row's set, and sampling where those do not settle a row"

    def chunk_rows(self, case: Case) -> int:
        """Every box of a chunk's searches may be open at once."""
        classes = len(case.model.graphs[0].scores)
        return int(np.clip(2**15 // (case.measure.schema.width * classes), 8, 1024))

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        count, budget = len(batch.rows), goal.budget or 0.0
        safe, room, suspects = np.zeros(count, dtype=bool), np.zeros(count), []
        if (exact := _exact(case, batch.rows)) is not None and len(exact.rows):
            with uncounted():
                claims = exact.prover.prove(exact.case, batch.take(exact.rows), Goal(budget))
            safe[exact.rows], room[exact.rows] = claims.safe, claims.room
            suspects = [each._replace(which=exact.rows[each.which]) for each in claims.suspects]
        rest = np.flatnonzero(~safe)
        search = Search(case, batch.take(rest), np.ones(len(rest)))
        for which, points, *_ in suspects:
            search.try_points(np.searchsorted(rest, which[~safe[which]]), points[~safe[which]])
        safe[rest], room[rest] = search.run(budget), search.room
        found = np.flatnonzero(search.has_suspect)
        return Claims(safe, [*suspects, Suspects(rest[found], search.points[found])], room)

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        scales, rest = np.zeros(len(batch.rows)), np.arange(len(batch.rows))
        if case.measure.fills_enclosure and (exact := _exact(case, batch.rows)) is not None:
            scales = exact.prover.safe_scales(exact.case, batch, budget)
            exact = _exact(case, batch.rows, scales)
            assert exact is not None
            rest = np.setdiff1d(rest, exact.rows)

        def is_safe(which: Ints, trials: Floats) -> Bools:
            return Search(case, batch.take(rest[which]), trials).run(budget * _FOR_A_SCALE)

        scales[rest] = largest_scales(is_safe, len(rest), halvings=6, largest=scale_limit(case))
        if len(short := rest[scales[rest] < 1]):  # with the whole budget, some of these may hold at 1
            scales[short[self.prove(case, batch.take(short), Goal(budget)).safe]] = 1
        return scales


class AsForest(Estimator):
    """One of the forests' estimators, on the rows where a composite model is a forest."""

    takes = Composite

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def lacks(self, case: Case) -> str | None:
        assert isinstance(case.model, Composite)
        if case.model.forest is None:
            return "it is no forest"
        return case.lacks_geometry or self.estimator.lacks(replace(case, model=case.model.forest))

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        tally, exact = Tally.unsettled(len(batch.rows)), _exact(case, batch.rows, share=ALLOWANCE)
        if exact is not None and len(exact.rows):
            put(
                tally, exact.rows, self.estimator.estimate(exact.case, batch.take(exact.rows), schedule).tally
            )
        return Masses(tally)


class _Exact(NamedTuple):
    prover: Prover
    case: Case
    rows: Ints  # on which that case stands for the true one


def _exact(case: Case, rows: Floats, scales: float | Floats = 1.0, share: float = 1.0) -> _Exact | None:
    model, enclosure = case.model, case.measure.enclosure(rows, scales)
    assert enclosure is not None
    if not isinstance(model, Composite):
        provers = [each for each in (ForestProver(), LinearProver()) if isinstance(model, each.takes)]
        return _Exact(provers[0], case, np.arange(len(rows))) if provers else None
    if model.forest is None:
        return None
    if model.bands and 0 < enclosure.norm < np.inf and share == 1:
        # The source may turn at a band's near end, which leaves more of a ball for other columns than the far end does.
        growth = _GROWTH_IN_SINGLE if model.schema.single_precision else _GROWTH
        case, share = replace(case, measure=case.measure.scaled(1 + growth)), growth / (2 * len(model.bands))
    return _Exact(
        ForestProver(), replace(case, model=model.forest), np.flatnonzero(model.is_forest(enclosure, share))
    )


class _Open(NamedTuple):
    """Boxes on which a margin is not yet shown to be positive, and how each is to be split."""

    boxes: Boxes
    bounds: Floats
    columns: Ints
    cuts: Floats

    def take(self, which: Ints | Bools) -> "_Open":
        return _Open(self.boxes.take(which), self.bounds[which], self.columns[which], self.cuts[which])


class Search:
    """A branch and bound for each margin of each row, all in step. The boxes with the lowest bounds go first.

    A row is given up once a point of its set is seen whose margins cannot be shown positive.
    """

    def __init__(self, case: Case, batch: Batch, scales: Floats) -> None:
        self.case, self.batch, self.scales = case, batch, scales
        self.margins = case.margins(batch.labels)
        self.graph = case.model.graphs[0]
        count = len(batch.rows)
        self.is_given_up = np.asarray(np.any((self.margins.plus < 0) | (self.margins.minus < 0), axis=1))
        self.has_suspect, self.points = self.is_given_up.copy(), batch.rows.copy()
        self.room = np.full(count, np.inf)  # the least of the bounds that settled a box
        self.row, self.margin = np.divmod(np.arange(self.margins.plus.size), self.margins.plus.shape[1])
        self.sets = Sets(case.measure, batch.rows[self.row], scales[self.row])

    def run(self, budget: float) -> Bools:
        """Which rows are safe."""
        everyone = np.arange(len(self.scales))
        self.try_points(everyone, self.batch.rows)
        for graph in self.case.model.graphs:
            self.graph = graph
            self._search(graph, max(_BOXES * budget, _LEAST_BOXES))
        return ~self.is_given_up

    def try_points(self, rows: Ints, points: Floats) -> None:
        """At another scale than 1, any point of an enclosure that the set fills counts."""
        measure, own = self.case.measure, self.batch.rows[rows]
        is_plain = self.scales[rows] == 1
        points = np.where(is_plain[:, None], measure.project(own, points), points)
        counts = np.where(
            is_plain, measure.projects or measure.contains(own, points), measure.fills_enclosure
        )
        counts &= ~self.is_given_up[rows]
        rows, points = rows[counts], points[counts]
        for first in range(0, len(rows), self.graph.boxes_at_once):
            span = slice(first, first + self.graph.boxes_at_once)
            which, part = rows[span], points[span]
            values = self.graph.values(Span(part, part))
            fails = ~np.all(
                self._least(values, which[:, None], np.arange(self.margins.plus.shape[1])) > 0, axis=1
            )
            self.is_given_up[which[fails]] = True
            shown = fails & values.is_known  # the source may refuse the others
            self.has_suspect[which[shown]], self.points[which[shown]] = True, part[shown]

    def _least(self, values: Values, rows: Ints, which: Ints) -> Floats:
        """By intervals alone, a bound on some margins less their errors, with a row for each box."""
        scores, boxes = values.at(self.graph.scores), np.arange(len(rows))[:, None]
        plus, minus = self.margins.plus[rows, which], self.margins.minus[rows, which]
        with np.errstate(invalid="ignore"):
            least = np.where(plus == minus, 0, scores.lower[boxes, plus] - scores.upper[boxes, minus])
        return np.where(values.is_known[:, None], least + self._offsets(rows, which), -np.inf)

    def _offsets(self, rows: Ints, which: Ints) -> Floats:
        return np.asarray(self.margins.offset[rows, which] - self.margins.error[rows] - self.graph.error)

    def _search(self, graph: Graph, most: float) -> None:
        spent = np.zeros(len(self.row), dtype=np.int64)
        boxes, rounds = self.sets.whole.take(~self.is_given_up[self.row]), 0
        waiting: list[_Open] = []
        while len(boxes.owners) or waiting:
            boxes = self.sets.narrowed(boxes)
            for first in range(0, len(boxes.owners), graph.boxes_at_once):
                waiting.append(self._bound(boxes.take(slice(first, first + graph.boxes_at_once)), rounds))
            if not waiting:
                return
            spent += np.bincount(boxes.owners, minlength=len(spent))
            pool = joined(waiting)
            self.is_given_up[
                self.row[pool.boxes.owners[(pool.columns < 0) | (spent >= most)[pool.boxes.owners]]]
            ] = True
            if rounds == 0:
                self._try_draws(np.unique(self.row[pool.boxes.owners]))
            order = np.lexsort((pool.bounds, pool.boxes.owners))
            pool = pool.take(order[~self.is_given_up[self.row[pool.boxes.owners[order]]]])
            owners = pool.boxes.owners
            is_next = np.arange(len(owners)) - np.searchsorted(owners, owners) <= spent[owners] // 4
            chosen, waiting = pool.take(is_next), [] if is_next.all() else [pool.take(~is_next)]
            boxes, rounds = self.sets.halves(chosen.boxes, chosen.columns, chosen.cuts), rounds + 1

    def _try_draws(self, rows: Ints) -> None:
        rows = rows[(self.scales[rows] == 1) & ~self.is_given_up[rows]]
        keys = subkeys(self.batch.keys[rows], Stream.SEARCH)
        draws = self.case.measure.draw(self.batch.rows[rows], keys, 0, _DRAWS)
        self.try_points(np.repeat(rows, _DRAWS), draws.reshape(-1, draws.shape[2]))

    def _bound(self, boxes: Boxes, rounds: int) -> _Open:
        """The boxes that stay open. A corner of each, or in turn a point further in, is tried as a suspect."""
        check_in()
        graph, rows, which = self.graph, self.row[boxes.owners], self.margin[boxes.owners]
        values, classes = graph.values(boxes.span), np.eye(len(graph.scores))
        bounds = self._least(values, rows[:, None], which[:, None])[:, 0]
        on_scores = classes[self.margins.plus[rows, which]] - classes[self.margins.minus[rows, which]]
        if len(rest := np.flatnonzero(~(bounds > 0) & values.is_known)):
            weights, constant = graph.relaxed(values.take(rest), on_scores[rest])
            relaxed = constant + self.sets.least(boxes.take(rest), weights) + self._offsets(rows, which)[rest]
            bounds[rest] = np.fmax(bounds[rest], relaxed)
        is_open = ~(bounds > 0)
        np.minimum.at(self.room, rows[~is_open], bounds[~is_open])
        boxes, values, rows = boxes.take(is_open), values.take(is_open), rows[is_open]
        hints = graph.hints(values, on_scores[is_open])
        self.try_points(rows, self._suspects(boxes, hints.pull, rounds))
        return _Open(boxes, bounds[is_open], *self.sets.choose(boxes, hints, values.is_known))

    def _suspects(self, boxes: Boxes, pull: Floats, rounds: int) -> Floats:
        sets, own = self.sets, self.sets.rows[boxes.owners]
        nearest, is_ball = np.clip(own, boxes.lower, boxes.upper), sets.enclosure.norm < np.inf
        corners = np.where(pull > 0, boxes.lower, np.where(pull < 0, boxes.upper, nearest))
        if is_ball and rounds == 0 and sets.enclosure.norm > 0:
            slopes = -pull / np.maximum(boxes.span.width, 1e-300)
            return self.case.measure.furthest(own, slopes, sets.scales[boxes.owners])
        if is_ball:
            is_projected = (sets.scales[boxes.owners, None] == 1) & (rounds % 2 == 0)
            return np.where(is_projected, corners, nearest)
        middles = np.where(sets.enclosure.product.continuous, boxes.lower / 2 + boxes.upper / 2, nearest)
        return middles if rounds % 3 == 2 else corners
