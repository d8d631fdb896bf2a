"""The worst case of a hard row as an integer program, solved by HiGHS.

There is a binary for each live threshold (1 if the point lies to its left) and a share for each live node. A
split's share is the sum of its children's, and a child's share is at most the indicator of its side. So once
the binaries are whole, each tree has one leaf with share 1 (after Kantchelian, Tygar and Joseph, and Mišić).
"""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from withstand.arrays import Floats, Ints
from withstand.engine.forest import pruning
from withstand.engine.forest.branching import FOUND, OPEN, SAFE
from withstand.engine.forest.pruning import NODES, TREES, Cells, Live
from withstand.models.cores.trees import Layout
from withstand.models.geometry import Trees

_MOST_NODES = 10_000  # live ones, at a budget of 1
_BRANCHES = 500
_SECONDS = 20.0
_SAFETY = 1e-5  # of the leaves' total range, far above the solver's tolerances
_INFEASIBLE = "The problem is infeasible"  # SciPy gives a faulty model the same status, with another message


def solve_row(
    trees: Trees, layout: Layout, cells: Cells, live: Live, label: int, budget: float
) -> tuple[int, Ints]:
    """How the program ends for a pruned row and, if a point was found, the range of cells for each column."""
    outcome, nothing = SAFE, np.zeros((0, 2), dtype=np.int64)
    if not 0 < live.size[NODES] <= _MOST_NODES * budget:
        return OPEN, nothing
    for rival in set(range(len(layout.base))) - {label}:
        live.worth[: live.size[NODES]] = 0.0
        fixed, least, most = pruning.weigh(trees, layout, live, label, rival, -1.0)
        if least <= 0:
            unit = most - least + abs(fixed) + 1e-300  # HiGHS wants coefficients near 1
            live.worth[: live.size[NODES]] /= unit
            ending, box = _solve(cells, live, fixed / unit, budget)
            if ending == FOUND:
                return FOUND, box
            outcome = max(outcome, ending)
    return outcome, nothing


def _solve(cells: Cells, live: Live, fixed: float, budget: float) -> tuple[int, Ints]:
    """Only a program with no margin up to `_SAFETY` proves the row safe."""
    nodes = int(live.size[NODES])
    splits = np.flatnonzero(live.cell[:nodes] >= 0)
    cuts, binary_of = np.unique(live.cell[splits], return_inverse=True)
    binaries, size = nodes + binary_of, nodes + len(cuts) + 1  # the last variable is 1, and carries `fixed`
    ordered = nodes + np.flatnonzero(np.diff(cells.column[cuts]) == 0)
    margin = np.concatenate(
        [np.where(live.cell[:nodes] < 0, live.worth[:nodes], 0.0), np.zeros(len(cuts)), [fixed]]
    )

    def rows(*terms: tuple[Ints, float]) -> sparse.csr_array:
        count = len(terms[0][0])
        columns, weights = np.concatenate([t[0] for t in terms]), np.repeat([t[1] for t in terms], count)
        return sparse.csr_array(
            (weights, (np.tile(np.arange(count), len(terms)), columns)), shape=(count, size)
        )

    lowest: Floats = np.zeros(size)
    lowest[[*live.root[: live.size[TREES]], -1]] = 1
    result = milp(
        margin,
        integrality=(np.arange(size) >= nodes),
        bounds=Bounds(lowest, 1),
        constraints=[
            LinearConstraint(rows((splits, 1.0), (splits + 1, -1.0), (live.right[splits], -1.0)), 0, 0),
            LinearConstraint(rows((splits + 1, 1.0), (binaries, -1.0)), ub=0),
            LinearConstraint(rows((live.right[splits], 1.0), (binaries, 1.0)), ub=1),
            LinearConstraint(rows((ordered, 1.0), (ordered + 1, -1.0)), ub=0),
            LinearConstraint(margin[None], ub=_SAFETY),
        ],
        options={
            "node_limit": int(_BRANCHES * budget) + 1,
            "time_limit": _SECONDS * budget,
            "mip_rel_gap": 10.0,
        },
    )
    box = np.column_stack([cells.start[:-1], cells.start[1:] - 1])
    if result.x is None:
        return (SAFE if result.message.startswith(_INFEASIBLE) else OPEN), box
    left = result.x[nodes:-1] > 0.5
    np.minimum.at(box[:, 1], cells.column[cuts[left]], cuts[left])
    np.maximum.at(box[:, 0], cells.column[cuts[~left]], cuts[~left] + 1)
    return FOUND, box
