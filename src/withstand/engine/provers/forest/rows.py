"""The loop over rows: prune once, then settle the worst case, the mass, or both."""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.engine.evidence import UNSETTLED, Tally
from withstand.engine.provers.forest import branching, lanes, product_draws, pruning
from withstand.engine.provers.forest.branching import FOUND, OPEN, SAFE, SAFE_IF_RIGHT, Branching
from withstand.engine.provers.forest.lanes import ASIDE, MIXED, WRONG, Lanes
from withstand.engine.provers.forest.product_draws import Source
from withstand.engine.provers.forest.pruning import FINISHED, Cells, Live, RowSet, margin_of
from withstand.engine.provers.forest.selection import LANES
from withstand.events import Margins
from withstand.kernels import kernel, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.progress import check_in
from withstand.references import by_reference
from withstand.statistics.sequential import Schedule


@by_reference
class Job(NamedTuple):
    """The rows to work on, and what to do with them."""

    rows: Floats
    lower: Floats  # the ends of their sets
    upper: Floats
    margins: Margins
    keys: Keys
    scales: Floats
    radii: Floats  # of a ball
    norm: float  # infinite if the set is not a ball
    work: int  # node visits for each row's search
    verifies: bool
    samples: bool
    is_last: bool  # whether nothing more is wanted of a row that is not safe
    schedule: Schedule


@by_reference
class Results(NamedTuple):
    """For each row: how its search ended and where, and its tally, as far as the job asked."""

    outcomes: Ints
    points: Floats
    room: (
        Floats  # the least bound on a margin before any branching, and then the set's clearance of thresholds
    )
    tally: Tally


@by_reference
class Workspace(NamedTuple):
    """Working memory, reused from row to row."""

    cells: Cells
    live: Live
    search: Branching
    lanes: Lanes
    source: Source


def new_workspace(trees: Trees, layout: Layout, margins: int) -> Workspace:
    cells = pruning.new_cells(layout)
    live = pruning.new_live(trees, layout, pruning.room_for(trees))
    sampler = lanes.new_lanes(layout, cells, live, margins)
    search, source = branching.new_branching(cells, live), product_draws.new_source(cells, sampler)
    return Workspace(cells, live, search, sampler, source)


@kernel
def run_job(trees: Trees, layout: Layout, rules: Rules, job: Job, space: Workspace, results: Results) -> None:
    margins, outcomes = job.margins, results.outcomes
    for index in range(len(job.rows)):
        ends = job.lower[index], job.upper[index]
        own = margins.plus[index], margins.minus[index], margins.offset[index], margins.error[index]
        row = RowSet(job.rows[index], *ends, *own)
        outcomes[index], results.tally.draws[index] = OPEN, UNSETTLED
        if row.plus[0] < 0 or not pruning.prune(trees, layout, rules, row, space.cells, space.live):
            continue
        if job.verifies:
            outcomes[index], least = _search(trees, layout, job, row, index, space)
            results.room[index] = least + 1e-9 * space.cells.clearance[0]
            write_point(rules, row.values, job.norm, space.cells, space.search, results.points[index])
        if outcomes[index] == SAFE:
            results.tally.draws[index] = 0
        elif job.samples:
            _sample(trees, layout, rules, job, row, index, space, results.tally)
        space.live.since[FINISHED] += job.is_last or results.tally.draws[index] != UNSETTLED
    check_in(space.live.since[FINISHED])


@subroutine
def _search(
    trees: Trees, layout: Layout, job: Job, row: RowSet, index: int, space: Workspace
) -> tuple[int, float]:
    """How a row's search ends, and the least bound on its margins before any branching."""
    outcome, lowest, error = SAFE, np.inf, layout.fixed_error + row.error
    branching.start_row(
        space.cells, row.values, job.radii, job.scales[index], job.norm, job.work, space.search
    )
    for which in range(len(row.plus)):
        fixed, least, _ = pruning.weigh(trees, layout, space.live, margin_of(row, which))
        lowest = min(lowest, least)
        if least > 0:
            continue
        ending = branching.least_margin(space.cells, space.live, fixed, error, space.search)
        if ending == FOUND:
            return FOUND, lowest
        if ending != SAFE:  # with more scores, the other trees' leaves take part in the rounding too
            is_alone = len(layout.base) == 2 and outcome == SAFE
            outcome = ending if is_alone and ending == SAFE_IF_RIGHT else OPEN
    return outcome, lowest


@subroutine
def write_point(
    rules: Rules, row: Floats, norm: float, cells: Cells, search: Branching, point: Floats
) -> None:
    """A column keeps its value if it can. In a box it otherwise takes its cell's middle, which survives rounding."""
    for column in range(len(row)):
        cell, home = search.chosen[column], search.home[column]
        if cell == home:
            point[column] = row[column]
        elif rules.step[column] > 0 or laws.has_swaps(rules, column):
            point[column] = cells.first[cell]
        elif norm < np.inf:
            point[column] = cells.last[cell] if cell < home else cells.first[cell]
        else:
            point[column] = cells.first[cell] + (cells.last[cell] - cells.first[cell]) / 2


@subroutine
def _sample(
    trees: Trees,
    layout: Layout,
    rules: Rules,
    job: Job,
    row: RowSet,
    index: int,
    space: Workspace,
    tally: Tally,
) -> None:
    cells, live, key = space.cells, space.live, job.keys[index]
    state = lanes.plan(trees, layout, live, row, job.verifies and len(row.plus) == 1, space.lanes)
    if state != MIXED:
        if state != ASIDE:
            tally.low[index] = tally.high[index] = state == WRONG
            tally.draws[index] = 0
        return
    product_draws.share_out(rules, row.values, cells, space.lanes, space.source)
    schedule, done, errors, doubtful, look = job.schedule, 0, 0, 0, 0
    may_prove = (
        not job.verifies and job.work > 0
    )  # a proof is cheaper than the draws, if the first have no error
    while True:
        total = schedule.draws[look]
        end = min(total, 2 * LANES) if may_prove else total
        more = product_draws.draw(trees, layout, cells, live, row, key, done, end, space.lanes, space.source)
        done, errors, doubtful = end, errors + more[0], doubtful + more[1]
        if may_prove and errors == 0 and _search(trees, layout, job, row, index, space)[0] == SAFE:
            tally.draws[index] = 0
            return
        may_prove = False
        if done < total:
            continue
        if look == 0:
            tally.low[index], tally.high[index] = errors / total, (errors + doubtful) / total
        is_shown = errors + doubtful <= schedule.below[look] or errors >= schedule.above[look]
        look += 1
        if is_shown or look == len(schedule.draws):
            break
    tally.draws[index], tally.errors[index], tally.doubtful[index] = done, errors, doubtful
