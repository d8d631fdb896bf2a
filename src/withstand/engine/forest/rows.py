"""The loop over rows: prune once, then settle the worst case, the mass, or both."""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Floats, Ints, Keys
from withstand.engine.evidence import Tally
from withstand.engine.forest import branching, lanes, pruning
from withstand.engine.forest.branching import FOUND, OPEN, SAFE, SAFE_IF_RIGHT, Search
from withstand.engine.forest.lanes import DOUBTFUL, ERRORS, Lanes
from withstand.engine.forest.pruning import TREES, Cells, Live
from withstand.kernels import kernel, subroutine
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees
from withstand.perturbations import laws
from withstand.perturbations.laws import Rules
from withstand.statistics.sequential import Schedule

NOT_SAMPLED = -1  # in Tally.draws: the row is left to the source model


class Job(NamedTuple):
    """The rows to work on, and what to do with them."""

    rows: Floats
    codes: Ints
    keys: Keys
    scales: Floats
    radii: Floats  # of a ball
    norm: float  # infinite if the set is not a ball
    work: int  # node visits for each row's search
    verifies: bool
    samples: bool
    schedule: Schedule


class Space(NamedTuple):
    """Working memory, reused from row to row."""

    cells: Cells
    live: Live
    search: Search
    lanes: Lanes


def new_space(trees: Trees, layout: Layout) -> Space:
    """Shared subtrees can unfold to more live nodes than the forest has, so there is room to spare."""
    cells = pruning.new_cells(layout)
    live = pruning.new_live(trees, layout, 4 * len(trees.feature) + 2**16)
    return Space(cells, live, branching.new_search(cells, live), lanes.new_lanes(trees, layout, cells, live))


@kernel
def run_job(
    trees: Trees,
    layout: Layout,
    rules: Rules,
    job: Job,
    space: Space,
    outcomes: Ints,
    points: Floats,
    tally: Tally,
) -> None:
    """Fill in how each row's search ended and where, and its tally, as far as the job asks."""
    for row in range(len(job.rows)):
        values, label = job.rows[row], job.codes[row]
        outcomes[row], tally.draws[row] = OPEN, NOT_SAMPLED
        if label < 0 or not pruning.prune(
            trees, layout, rules, values, job.scales[row], space.cells, space.live
        ):
            continue
        if job.verifies:
            outcomes[row] = _search(trees, layout, job, row, space)
            write_point(rules, values, job.norm, space.cells, space.search, points[row])
        if outcomes[row] == SAFE:
            tally.draws[row] = 0
        elif job.samples:
            _sample(trees, layout, rules, job, row, space, tally)


@subroutine
def _search(trees: Trees, layout: Layout, job: Job, row: int, space: Space) -> int:
    label, classes, outcome = job.codes[row], len(layout.base), SAFE
    branching.start_row(
        space.cells, job.rows[row], job.radii, job.scales[row], job.norm, job.work, space.search
    )
    for rival in range(classes):
        if rival == label:
            continue
        fixed, least, _ = pruning.weigh(trees, layout, space.live, label, rival, -1.0)
        if least > 0:
            continue
        ending = branching.least_margin(
            trees, space.cells, space.live, label, rival, fixed, layout.fixed_doubt, space.search
        )
        if ending == FOUND:
            return FOUND
        if ending != SAFE:  # with more classes, the other trees' leaves take part in the rounding too
            outcome = ending if classes == 2 and ending == SAFE_IF_RIGHT else OPEN
    return outcome


@subroutine
def write_point(rules: Rules, row: Floats, norm: float, cells: Cells, search: Search, point: Floats) -> None:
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
    trees: Trees, layout: Layout, rules: Rules, job: Job, row: int, space: Space, tally: Tally
) -> None:
    cells, live, state, label = space.cells, space.live, space.lanes, job.codes[row]
    lanes.start_sampling(rules, job.rows[row], cells, live, state)
    doubt, threatened = 2 * (live.fixed[-1] + live.size[TREES] * layout.largest_leaf_doubt), False
    for rival in range(len(layout.base)):
        if rival == label:
            continue
        _, least, most = pruning.weigh(trees, layout, live, label, rival, -1.0)
        if most + doubt < 0:
            tally.low[row], tally.high[row], tally.draws[row] = 1.0, 1.0, 0
            return
        if least <= 0:
            threatened = True
            in_doubt = most - least <= doubt  # every draw's label hangs on the source model's rounding
            if in_doubt or not lanes.add_rival(trees, live, label, rival, least, most, doubt, state):
                return
    if not threatened:
        tally.draws[row] = 0
        return

    schedule, done = job.schedule, 0
    for look in range(len(schedule.draws)):
        total = schedule.draws[look]
        # A proof is cheaper than the draws, if there is one.
        if done == 0 and not job.verifies and job.work > 0:
            done = min(total, lanes.LANES)
            lanes.draw(trees, layout, cells, live, label, job.keys[row], 0, done, state)
            if state.counts[ERRORS] == 0 and _search(trees, layout, job, row, space) == SAFE:
                tally.draws[row] = 0
                return
        lanes.draw(trees, layout, cells, live, label, job.keys[row], done, total, state)
        done, errors, doubtful = total, state.counts[ERRORS], state.counts[DOUBTFUL]
        if look == 0:
            tally.low[row], tally.high[row] = errors / total, (errors + doubtful) / total
        if errors + doubtful <= schedule.below[look] or errors >= schedule.above[look]:
            break
    tally.draws[row], tally.errors[row], tally.doubtful[row] = (
        done,
        state.counts[ERRORS],
        state.counts[DOUBTFUL],
    )
