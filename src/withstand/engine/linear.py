"""The solver for halfspaces: an exact worst case, and masses in closed form where there is one."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine import closed_forms
from withstand.engine.evidence import Batch, Findings, Tally, Verdict, put, tidied
from withstand.engine.solver import Solver, largest_scales
from withstand.models.cores.linear import Halfspaces, Jump
from withstand.perturbations.ball import NormBall
from withstand.perturbations.independent import Independent
from withstand.statistics.sequential import Schedule

_Tail = Callable[[Floats, Floats], tuple[Floats, Floats]]

_LOOSEST = 1e-7  # a closed form with a larger error gives way to sampling


class _Duel(NamedTuple):
    """Each row's label against one rival class."""

    weights: Floats  # of the label's score minus the rival's
    least: Floats  # of that margin over the row's set; infinite where the rival is the label
    worst: Floats  # the point at which it is least
    safe: Bools


class LinearSolver(Solver):
    """The label loses somewhere in a set exactly if it loses to some rival at that rival's best point."""

    method = (
        "the exact worst case and closed forms of a linear model, with sampling where there is no closed form"
    )
    proves = True
    chunk_rows = 4096

    model: Halfspaces
    measure: Independent | NormBall

    def __init__(self, model: Halfspaces, measure: Independent | NormBall) -> None:
        super().__init__(model, measure)
        self.chunk_rows = max(64, min(self.chunk_rows, 2**22 // model.weights.size))

    def worst_case(self, batch: Batch, budget: float) -> Findings:
        findings, codes = Findings.none(batch.rows), self.model.codes(batch.labels)
        safe, least, worst = codes >= 0, np.full(len(codes), np.inf), batch.rows.copy()
        for duel in self._duels(batch.rows, codes):
            worse = duel.least < least
            least[worse], worst[worse] = duel.least[worse], duel.worst[worse]
            safe &= duel.safe
        findings.verdicts[safe] = Verdict.PROVED
        # The row itself is the plainest counterexample, and a point just inside the edge survives rounding.
        inside = np.where(self._continuous(), batch.rows + (worst - batch.rows) * (1 - 1e-6), worst)
        for points in (batch.rows, inside, worst):
            rest = np.flatnonzero(findings.verdicts == Verdict.UNKNOWN)
            self.confirm(batch, rest, points[rest], findings)
        return findings

    def masses(self, batch: Batch, schedule: Schedule) -> Tally:
        codes = self.model.codes(batch.labels)
        count, everyone = len(codes), np.arange(len(codes))
        threats, rivals, weights = np.zeros(count, int), np.zeros(count, int), np.zeros(batch.rows.shape)
        for rival, duel in enumerate(self._duels(batch.rows, codes)):
            threats += ~duel.safe
            rivals[~duel.safe], weights[~duel.safe] = rival, duel.weights[~duel.safe]

        middle, sizes, tail, usable = self._noise(batch.rows, weights)
        scores = self.model.own_scores(middle)
        margins = scores[everyone, codes] - scores[everyone, rivals]
        rounding = self.model.tolerance(np.abs(middle))
        above_rounding = sizes.max(axis=1, initial=0) > rounding * (1e3 if self.model.in_single else 1e7)
        single = np.flatnonzero((threats == 1) & usable & above_rounding & (codes >= 0))
        mass, error = np.where(codes < 0, 1.0, 0.0), np.where((threats > 0) & (codes >= 0), np.inf, 0.0)
        if len(single):
            mass[single], error[single] = tail(margins[single], sizes[single])
        rest = np.flatnonzero(~(error <= _LOOSEST))
        lost = self._always_wrong(batch.rows[rest], codes[rest])
        mass[rest], error[rest] = 1.0, 0.0

        tally = Tally.known(tidied(np.clip(mass - error, 0, 1)), tidied(np.clip(mass + error, 0, 1)))
        if not lost.all():
            put(tally, rest[~lost], self.sample(batch.take(rest[~lost]), schedule)[0])
        return self.with_tails(tally)

    def assess(self, batch: Batch, schedule: Schedule, budget: float) -> tuple[Tally, Findings]:
        return self.masses(batch, schedule), self.worst_case(batch, budget)

    def safe_scales(self, batch: Batch, budget: float) -> Floats:
        codes = self.model.codes(batch.labels)

        def is_safe(which: Ints, scales: Floats) -> Bools:
            duels = self._duels(batch.rows[which], codes[which], scales)
            return np.asarray(np.all([duel.safe for duel in duels], axis=0) & (codes[which] >= 0))

        return largest_scales(is_safe, len(codes), halvings=24, largest=self.largest_scale)

    def _duels(
        self, rows: Floats, codes: Ints, scale: float | Floats = 1.0, sign: int = 1
    ) -> Iterator[_Duel]:
        """Against each class in turn. With a sign of −1, the margins are those of the rival over the label."""
        model, everyone = self.model, np.arange(len(rows))
        lower, upper = self.measure.hull(rows, scale)
        tolerance = model.tolerance(np.maximum(np.abs(lower), np.abs(upper)))
        exact = self._adds_exactly(lower, upper)
        for rival in range(len(model.bias)):
            weights = sign * (model.weights[codes] - model.weights[rival])
            worst = self.measure.furthest(rows, -weights, scale)
            self._choose_categories(rows, codes, rival, sign, worst)
            scores = model.own_scores(worst)
            least = np.where(codes == rival, np.inf, sign * (scores[everyone, codes] - scores[:, rival]))
            for jump in model.jumps:
                least += self._take_jump(
                    jump,
                    rows,
                    sign * (jump.change[codes] - jump.change[rival]),
                    weights,
                    worst,
                    (lower, upper),
                )
            wins_ties = sign * (codes - rival) * (1 if model.ties_to_last else -1) > 0
            safe = np.where(exact, (least > 0) | ((least == 0) & wins_ties), least > tolerance)
            yield _Duel(weights, least, worst, safe)

    def _choose_categories(self, rows: Floats, codes: Ints, rival: int, sign: int, worst: Floats) -> None:
        """Set each column that has a table to its member at scale 1 that is worst for the label."""
        for column, values in self.model.tables.items():
            if not isinstance(self.measure, Independent) or not self.measure.moving[column]:
                continue
            for value in np.unique(rows[~np.isnan(rows[:, column]), column]).tolist():
                members = self.measure.members(column, value)
                assert members is not None
                choices = sign * self.model.terms[column][np.searchsorted(values, members)]
                here = rows[:, column] == value
                worst[here, column] = members[(choices - choices[:, [rival]]).argmin(axis=0)][codes[here]]

    def _take_jump(
        self,
        jump: Jump,
        rows: Floats,
        change: Floats,
        weights: Floats,
        worst: Floats,
        hull: tuple[Floats, Floats],
    ) -> Floats:
        """How far the least margin falls if a value lands on an imputer's marker. `worst` goes there if it does.

        In a ball, the other columns could then take up what this one gives back, so nothing is added for that.
        """
        column = jump.column
        if isinstance(self.measure, Independent):
            change = change + np.nan_to_num(weights[:, column] * (jump.marker - worst[:, column]))
        harmful = (change < 0) & (hull[0][:, column] <= jump.high) & (hull[1][:, column] >= jump.low)
        worst[harmful, column] = jump.marker
        return np.where(harmful, change, 0.0)

    def _always_wrong(self, rows: Floats, codes: Ints) -> Bools:
        if not len(rows):
            return np.zeros(0, dtype=bool)
        duels = self._duels(rows, codes, sign=-1)
        return np.asarray(np.any([duel.safe & np.isfinite(duel.least) for duel in duels], axis=0))

    def _adds_exactly(self, lower: Floats, upper: Floats) -> Bools:
        """Where all numbers are so round that the corner's scores have no rounding error, and a tie is a tie.

        Rounding never decreases a product or a sum, so no other point then scores worse than the corner. That
        argument needs a single score.
        """

        def is_round(values: Floats) -> Bools:
            return np.asarray((values * 2**10 == np.rint(values * 2**10)) & (np.abs(values) < 2**9))

        model = self.model
        plain = model.is_plain and isinstance(self.measure, Independent) and not model.in_single
        one_score = len(model.bias) == 2 and not model.weights[0].any()
        if not (plain and one_score and is_round(model.weights).all() and is_round(model.bias).all()):
            return np.zeros(len(lower), dtype=bool)
        return np.asarray((is_round(lower) & is_round(upper)).all(axis=1))

    def _continuous(self) -> Bools:
        if isinstance(self.measure, NormBall):
            return self.measure.moving
        return np.asarray((self.measure.rules.step == 0) & ~self.measure.swapped)

    def _noise(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats, _Tail, Any]:
        """The noise's centre, its size along each weight, its tail, and the rows to which those apply."""
        measure, pulls = self.measure, np.where(np.isnan(rows), 0.0, np.abs(weights))
        if isinstance(measure, NormBall):
            tail = closed_forms.diamond_tail if measure.norm == 1 else closed_forms.round_ball_tail
            sizes = (pulls * measure.radii)[:, measure.moving]
            return rows, sizes, tail, np.full(len(rows), measure.norm in (1, 2))
        rules, (lower, upper) = measure.rules, measure.hull(rows)
        moves = (upper > lower) & ((pulls > 0) | np.isin(np.arange(rows.shape[1]), list(self.model.tables)))
        plain = self._continuous() & (lower > rules.minimum) & (upper < rules.maximum)
        middle = np.where(self._continuous(), lower + (upper - lower) / 2, lower)
        if measure.bounded:
            return (
                middle,
                pulls * np.nan_to_num(upper - lower) / 2,
                closed_forms.box_tail,
                (plain | ~moves).all(axis=1),
            )
        usable = (plain & (rules.sigma > 0) | ~moves).all(axis=1)
        return middle, pulls * rules.sigma * moves, closed_forms.gaussian_tail, usable
