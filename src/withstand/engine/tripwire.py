"""A last look at the user's own model, in the user's own types, before any claim leaves the engine.

It proves nothing. It is there for the import that is wrong in a way that nobody has thought of.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch, Findings, Tally, Verdict
from withstand.engine.methods import Case, Prover
from withstand.errors import InputError
from withstand.models.black_box import BlackBox
from withstand.models.cores.linear import Halfspaces
from withstand.models.cores.trees import Forest
from withstand.perturbations.base import Measure
from withstand.randomness import Stream, subkeys, uniforms
from withstand.rounding import ALLOWANCE

REASON = "it got a point wrong in a set that its import had proved safe"
WITHDRAWN = (
    "The model got a point wrong in a set that its import had proved safe. Every proof of that import is withdrawn, "
    "and the model was examined as a black box. Please report this as a fault in withstand."
)
UNSTEADY = (
    "The model gave different answers on the same rows, so nothing is proved or broken, and every figure includes "
    "its own randomness. Fix its seed, and keep each row's answer apart from the rest of the batch."
)
_ROWS = 32
_CORNER_BITS = 3  # each row gets 2³ corners, which are all of them if at most three columns move
_DRAWS = 8
_RANKED_ROWS, _RANKED_VALUES = 2048, 2**17  # of the rows that have equal room, only so many are looked at
_STEADY_ROWS = 64
_NO_MASS = 1e-12
_SURE_DRAWS = 10**9  # after so many without an error, the probes all but never find one by chance

_Rows = Callable[[Ints], Batch]  # gives some of the table's rows


def refutes_claims(
    case: Case, prover: Prover, batch: _Rows, tally: Tally, findings: Findings, room: Floats
) -> bool:
    """Whether the event happens at a corner or a draw of the tightest proved rows.

    With no proofs, it is tried at draws of the rows whose exact mass is 0. Their corners may well fail.
    """
    proved = findings.verdicts == Verdict.PROVED
    if proved.any():
        part = batch(tightest(case.model, case.measure, batch, proved, room))
        owners, points = probes(case.measure, part, prover.harm(case, part))
    else:
        massless = (tally.draws == 0) & (tally.high < _NO_MASS)
        massless |= (tally.draws > _SURE_DRAWS) & (tally.errors + tally.doubtful == 0)
        part = batch(tightest(case.model, case.measure, batch, massless, room))
        owners, points = _draws(case.measure, part)
    return bool(case.fails(points, part.labels[owners]).any())


def refutes_scales(case: Case, prover: Prover, batch: _Rows, scales: Floats) -> bool:
    """Whether the event happens at a corner of some rows' largest safe sets, each of which is tight."""
    chosen = _spread(np.flatnonzero(scales > 0), _ROWS)
    if not (len(chosen) and case.measure.projects):
        return False
    part = batch(chosen)
    owners, points = _corners(case.measure, part, prover.harm(case, part), scales[chosen] * (1 - ALLOWANCE))
    with suppress(InputError):  # the model need not take values that are so far out
        return bool(case.fails(points, part.labels[owners]).any())
    return False


def is_steady(case: Case, batch: _Rows, findings: Findings) -> bool:
    """Whether the model answers alike on some rows and counterexamples, asked twice, and in a smaller batch."""
    rows = batch(_spread(np.arange(len(findings.verdicts)), _STEADY_ROWS)).rows
    broken = findings.points[_spread(np.flatnonzero(findings.verdicts == Verdict.BROKEN), _STEADY_ROWS)]
    points = np.tile(np.concatenate([rows, broken]), (max(_STEADY_ROWS // len(rows), 1), 1))
    points = points[: max(len(rows) + len(broken), 2**20 // points.shape[1])]
    half = max(len(rows) // 2, 1)
    first, again, fewer = (case.event.observe(case.model, each) for each in (points, points, points[:half]))
    return _alike(first, again) and _alike(first[:half], fewer)


def tightest(
    model: BlackBox, measure: Measure, batch: _Rows, candidates: Bools, room: Floats, most: int = _ROWS
) -> Ints:
    """The candidates that have the least room.

    All the proved rows of one tree have the same. Of such equals, half are those nearest to a boundary of the
    import, and half come from all over the table, in case the import has lost a boundary.
    """
    places = np.flatnonzero(candidates)
    if len(places) <= most:
        return places
    limit = np.partition(room[places], most - 1)[most - 1]
    below = places[room[places] < limit]
    equals, wanted = places[room[places] == limit], most - len(below)
    if len(equals) > wanted:
        equals = _spread(equals, max(min(_RANKED_ROWS, _RANKED_VALUES // measure.schema.width), most))
        ranked = equals[np.argsort(_clearance(model, measure, batch(equals).rows), kind="stable")]
        nearest = (wanted + 1) // 2
        equals = np.append(ranked[:nearest], _spread(np.sort(ranked[nearest:]), wanted - nearest))
    return np.append(below, equals)


def _clearance(model: BlackBox, measure: Measure, rows: Floats) -> Floats:
    """A linear model's lead at each row, or the gap from its set to the next threshold, in widths of that set."""
    if isinstance(model, Halfspaces):
        return np.ptp(np.sort(model.own_scores(rows), axis=1)[:, -2:], axis=1)
    least = np.full(len(rows), np.inf)
    if not isinstance(model, Forest) or (enclosure := measure.enclosure(rows)) is None:
        return least
    layout = model.voting_arrays[1]
    for column in np.flatnonzero(np.diff(layout.cut_start) * measure.moving):
        cuts = np.r_[-np.inf, layout.cuts[layout.cut_start[column] : layout.cut_start[column + 1]], np.inf]
        moves = np.flatnonzero(enclosure.lower[:, column] < enclosure.upper[:, column])
        low, high = enclosure.lower[moves, column], enclosure.upper[moves, column]
        gaps = np.minimum(
            low - cuts[np.searchsorted(cuts, low) - 1], cuts[np.searchsorted(cuts, high)] - high
        )
        least[moves] = np.minimum(least[moves], gaps / (high - low))
    return least


def probes(measure: Measure, batch: Batch, harm: Floats | None = None) -> tuple[Ints, Floats]:
    """Members of the rows' sets in the user's own floats, and the row that each belongs to."""
    owners, points = _draws(measure, batch)
    if not measure.projects:
        return owners, points
    more, corners = _corners(measure, batch, harm, np.ones(len(batch.rows)))
    return np.append(owners, more), np.concatenate([points, corners])


def _draws(measure: Measure, batch: Batch) -> tuple[Ints, Floats]:
    owners = np.repeat(np.arange(len(batch.rows)), _DRAWS)
    if not len(owners):
        return owners, batch.rows
    points = measure.draw(batch.rows, subkeys(batch.keys, Stream.TRIPWIRE), 0, _DRAWS).reshape(
        len(owners), -1
    )
    return owners, measure.rounded_inwards(batch.rows[owners], points)


def _corners(measure: Measure, batch: Batch, harm: Floats | None, scales: Floats) -> tuple[Ints, Floats]:
    """The moving columns take their signs from the bits of a corner's number in turn, each flipped at random."""
    count, width = 2**_CORNER_BITS, batch.rows.shape[1]
    bits = np.arange(count)[:, None] >> (np.cumsum(measure.moving) % _CORNER_BITS) & 1
    flips = uniforms(subkeys(batch.keys, Stream.TRIPWIRE), 0, width) < 0.5
    directions = np.where(bits ^ flips[:, None], 1.0, -1.0)
    if harm is not None:
        directions = np.concatenate([directions, harm[:, None]], axis=1)
    owners = np.repeat(np.arange(len(batch.rows)), directions.shape[1])
    rows = batch.rows[owners]
    points = measure.furthest(rows, directions.reshape(rows.shape), scales[owners])
    # A corner need not be a member, if only because adding a change to a large value rounds it.
    for scale in np.unique(scales).tolist():
        own, scaled = scales[owners] == scale, measure if scale == 1 else measure.scaled(scale)
        points[own] = scaled.rounded_inwards(rows[own], scaled.project(rows[own], points[own]))
    return owners, points


def _spread(places: Ints, most: int) -> Ints:
    return places if len(places) <= most else places[np.arange(most) * len(places) // most]


def _alike(first: Floats, second: Floats) -> bool:
    """A number's last digits may depend on the size of the batch."""
    if first.dtype.kind == "f":
        return bool(np.allclose(first, second, rtol=1e-4, atol=1e-6 * np.abs(first).max()))
    return bool(np.array_equal(first, second))
