"""The exact worst case of halfspaces: a row fails somewhere in its set just if some margin does at its worst point."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch
from withstand.engine.methods import Case, Claims, Goal, Prover, Suspects
from withstand.engine.scales import largest_scales, scale_limit
from withstand.events import Margins, WrongLabel
from withstand.models.cores.linear import Halfspaces, Jump
from withstand.perturbations.base import Enclosure
from withstand.rounding import ALLOWANCE, on_grid


class Least(NamedTuple):
    """One margin of each row, at its least over the row's set."""

    weights: Floats  # of the margin
    value: Floats
    point: Floats
    safe: Bools


class LinearProver(Prover):
    takes = Halfspaces

    def lacks(self, case: Case) -> str | None:
        return case.lacks_geometry

    def title(self, case: Case) -> str:
        return "the exact worst case and closed forms of a linear model, with sampling where there is no closed form"

    def chunk_rows(self, case: Case) -> int:
        assert isinstance(case.model, Halfspaces)
        return max(64, min(4096, 2**22 // case.model.weights.size))

    def prove(self, case: Case, batch: Batch, goal: Goal) -> Claims:
        least = _least_of_all(case, batch)
        rest = np.flatnonzero(~least.safe)
        rows, worst = batch.rows[rest], least.point[rest]
        enclosure = case.measure.enclosure(rows)
        assert enclosure is not None
        # The row itself is the plainest counterexample, and a point just inside the edge survives rounding.
        inside = np.where(enclosure.product.continuous, rows + (worst - rows) * (1 - 1e-6), worst)
        return Claims(least.safe, [Suspects(rest, points) for points in (rows, inside, worst)], least.value)

    def safe_scales(self, case: Case, batch: Batch, budget: float) -> Floats:
        margins = case.margins(batch.labels)

        def is_safe(which: Ints, scales: Floats) -> Bools:
            found = least_margins(case, batch.rows[which], margins.take(which), scales)
            return np.asarray(np.all([each.safe for each in found], axis=0))

        return largest_scales(is_safe, len(batch.rows), halvings=24, largest=scale_limit(case))

    def harm(self, case: Case, batch: Batch) -> Floats:
        return -_least_of_all(case, batch).weights


def least_margins(case: Case, rows: Floats, margins: Margins, scale: float | Floats = 1.0) -> Iterator[Least]:
    """Each of the rows' margins in turn."""
    model, everyone, enclosure = case.model, np.arange(len(rows)), case.measure.enclosure(rows, scale)
    assert isinstance(model, Halfspaces) and enclosure is not None
    error = model.rounding_bound(np.maximum(np.abs(enclosure.lower), np.abs(enclosure.upper))) + margins.error
    exact = _adds_exactly(model, enclosure) & isinstance(case.event, WrongLabel)
    for plus, minus, offset in zip(margins.plus.T, margins.minus.T, margins.offset.T, strict=True):
        weights = model.weights[plus] - model.weights[minus]
        worst = case.measure.furthest(rows, -weights, scale)
        _choose_categories(model, enclosure, rows, plus, minus, worst)
        if enclosure.norm == 0:
            changes = np.floor(enclosure.radii.max() * np.asarray(scale) + ALLOWANCE)
            _keep_worst_changes(model, rows, plus, minus, worst, changes)
        scores = model.own_scores(worst)
        least = scores[everyone, plus] - scores[everyone, minus] + offset
        for jump in model.jumps:
            least += _take_jump(jump, enclosure, jump.change[plus] - jump.change[minus], weights, worst)
        wins_ties = (plus > minus) == model.ties_to_last
        safe = np.where(exact, (least > 0) | ((least == 0) & wins_ties), least > error)
        yield Least(weights, least, worst, safe & (plus >= 0) & (minus >= 0))


def _least_of_all(case: Case, batch: Batch) -> Least:
    """For each row, the least of its margins. It is safe if all are."""
    margins, rows = case.margins(batch.labels), batch.rows
    safe = np.ones(len(rows), dtype=bool)
    lowest = Least(np.zeros(rows.shape), np.full(len(rows), np.inf), rows.copy(), safe)
    for each in least_margins(case, rows, margins):
        lower = each.value < lowest.value
        for whole, part in zip(lowest[:3], each[:3], strict=True):
            whole[lower] = part[lower]
        safe &= each.safe
    return lowest


def _choose_categories(
    model: Halfspaces, enclosure: Enclosure, rows: Floats, plus: Ints, minus: Ints, worst: Floats
) -> None:
    """Set each column that has a table to the member at which the margin is least."""
    for column, values in model.tables.items():
        lower, upper = enclosure.lower[:, column], enclosure.upper[:, column]
        for value in np.unique(rows[lower < upper, column]).tolist():
            here = np.flatnonzero((rows[:, column] == value) & (lower < upper))
            listed = (
                None if enclosure.product.continuous[column] else enclosure.product.members(column, value)
            )
            members = values if listed is None else listed
            terms = model.terms[column][np.searchsorted(values, members)]
            inside = (members[:, None] >= lower[here]) & (members[:, None] <= upper[here])
            gaps = np.where(inside, terms[:, plus[here]] - terms[:, minus[here]], np.inf)
            worst[here, column] = members[gaps.argmin(axis=0)]


def _keep_worst_changes(
    model: Halfspaces, rows: Floats, plus: Ints, minus: Ints, worst: Floats, changes: Floats
) -> None:
    """Put back all but the `changes` columns of `worst` that lower the margin most."""
    effects = np.nan_to_num((model.weights[plus] - model.weights[minus]) * (worst - rows))
    for column, values in model.tables.items():
        here = np.flatnonzero(~np.isnan(rows[:, column]))
        for sign, points in ((1, worst), (-1, rows)):
            at, terms = np.searchsorted(values, points[here, column]), model.terms[column]
            effects[here, column] += sign * (terms[at, plus[here]] - terms[at, minus[here]])
    ranks = effects.argsort(axis=1).argsort(axis=1)
    np.copyto(worst, rows, where=ranks >= changes.reshape(-1, 1))


def _take_jump(jump: Jump, enclosure: Enclosure, change: Floats, weights: Floats, worst: Floats) -> Floats:
    """How far the least margin falls if a value lands on an imputer's marker. `worst` goes there if it does.

    In a ball, the other columns could then take up what this one gives back, so nothing is added for that.
    """
    column = jump.column
    if enclosure.norm == np.inf:
        change = change + np.nan_to_num(weights[:, column] * (jump.marker - worst[:, column]))
    harmful = (
        (change < 0) & (enclosure.lower[:, column] <= jump.high) & (enclosure.upper[:, column] >= jump.low)
    )
    worst[harmful, column] = jump.marker
    return np.where(harmful, change, 0.0)


def _adds_exactly(model: Halfspaces, enclosure: Enclosure) -> Bools:
    """Where all numbers are so round that the corner's scores have no rounding error, and a tie is a tie.

    Rounding never decreases a product or a sum, so no other point then scores worse than the corner. That
    argument needs a single score.
    """
    plain = model.is_plain and enclosure.norm == np.inf and not model.in_single
    one_score = len(model.bias) == 2 and not model.weights[0].any()
    if not (plain and one_score and on_grid(model.weights, 2**9).all() and on_grid(model.bias, 2**9).all()):
        return np.zeros(len(enclosure.lower), dtype=bool)
    return np.asarray((on_grid(enclosure.lower, 2**9) & on_grid(enclosure.upper, 2**9)).all(axis=1))
