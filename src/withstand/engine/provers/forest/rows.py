"""The loop over rows: prune once, then settle the worst case, the mass, or both."""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.engine.evidence import UNSETTLED, Tally
from withstand.engine.provers.forest import branching, lanes, pruning
from withstand.engine.provers.forest.branching import FOUND, OPEN, SAFE, SAFE_IF_RIGHT, Branching
from withstand.engine.provers.forest.lanes import DOUBTFUL, ERRORS, Lanes
from withstand.engine.provers.forest.pruning import TREES, Cells, Live, RowSet, margin_of
from withstand.events import Margins
from withstand.kernels import kernel, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.statistics.sequential import Schedule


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
    schedule: Schedule


class Results(NamedTuple):
    """For each row: how its search ended and where, and its tally, as far as the job asked."""

    outcomes: Ints
    points: Floats
    room: (
        Floats  # the least bound on a margin before any branching, and then the set's clearance of thresholds
    )
    tally: Tally


class Workspace(NamedTuple):
    """Working memory, reused from row to row."""

    cells: Cells
    live: Live
    search: Branching
    lanes: Lanes


def new_workspace(trees: Trees, layout: Layout, margins: int) -> Workspace:
    """Shared subtrees can unfold to more live nodes than the forest has, so there is room to spare."""
    cells = pruning.new_cells(layout)
    live = pruning.new_live(trees, layout, 4 * len(trees.feature) + 2**16)
    sampler = lanes.new_lanes(trees, layout, cells, live, margins)
    return Workspace(cells, live, branching.new_branching(cells, live), sampler)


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
        margin = margin_of(row, which)
        fixed, least, _ = pruning.weigh(trees, layout, space.live, margin, -1.0)
        lowest = min(lowest, least)
        if least > 0:
            continue
        ending = branching.least_margin(trees, space.cells, space.live, margin, fixed, error, space.search)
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
    cells, live, state = space.cells, space.live, space.lanes
    lanes.start_sampling(rules, row.values, cells, live, state)
    error, threatened = 2 * (live.fixed[-1] + live.size[TREES] * layout.largest_leaf_error), False
    for which in range(len(row.plus)):
        _, least, most = pruning.weigh(trees, layout, live, margin_of(row, which), -1.0)
        if most + error < 0:
            tally.low[index], tally.high[index], tally.draws[index] = 1.0, 1.0, 0
            return
        if least <= 0:
            threatened = True
            within_rounding = most - least <= error  # every draw hangs on the source model's rounding
            if within_rounding or not lanes.add_margin(trees, live, row, which, least, most, error, state):
                return
    if not threatened:
        tally.draws[index] = 0
        return
    schedule, done = job.schedule, 0
    for look in range(len(schedule.draws)):
        total = schedule.draws[look]
        # A proof is cheaper than the draws, if there is one.
        if done == 0 and not job.verifies and job.work > 0:
            done = min(total, lanes.LANES)
            lanes.draw(trees, layout, cells, live, row, job.keys[index], 0, done, state)
            if state.counts[ERRORS] == 0 and _search(trees, layout, job, row, index, space)[0] == SAFE:
                tally.draws[index] = 0
                return
        lanes.draw(trees, layout, cells, live, row, job.keys[index], done, total, state)
        done, errors, doubtful = total, state.counts[ERRORS], state.counts[DOUBTFUL]
        if look == 0:
            tally.low[index], tally.high[index] = errors / total, (errors + doubtful) / total
        if errors + doubtful <= schedule.below[look] or errors >= schedule.above[look]:
            break
    tally.draws[index], tally.errors[index] = done, state.counts[ERRORS]
    tally.doubtful[index] = state.counts[DOUBTFUL]
