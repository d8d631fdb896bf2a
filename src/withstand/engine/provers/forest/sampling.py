"""Masses of a forest under any measure that can make draws."""

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.estimators.sampling import Sampling
from withstand.engine.evidence import Batch
from withstand.engine.methods import Case
from withstand.engine.provers.forest.given_draws import Draws, judge_draws
from withstand.engine.provers.forest.lanes import ASIDE, WRONG, new_lanes
from withstand.engine.provers.forest.prover import arrays_for
from withstand.engine.provers.forest.pruning import new_cells, new_live, room_for
from withstand.events import Margins
from withstand.models.cores.trees import Forest
from withstand.perturbations.product import Product

_VALUES_AT_ONCE = 2**22  # for one call of the model, on the few draws that need it
_VALUES_IN_CACHE = 2**17
_FAR = 1e37  # a library may refuse what lies beyond this, or read it as infinite


class PrunedSampling(Sampling):
    """The same draws and counts as from the user's own model, which is asked only where the import cannot tell."""

    takes = Forest

    def lacks(self, case: Case) -> str | None:
        return case.lacks_margins

    def chunk_rows(self, case: Case) -> int:
        return 2048

    def draws_at_once(self, case: Case) -> int:
        return max(1, _VALUES_AT_ONCE // case.measure.schema.width)

    def count_errors(self, case: Case, batch: Batch, start: int, count: int) -> tuple[Ints, Floats]:
        forest = case.model
        assert isinstance(forest, Forest)
        (trees, layout), margins = arrays_for(case, forest), case.margins(batch.labels)
        rules, cells, live = (
            Product.of(forest.schema).rules,
            new_cells(layout),
            new_live(trees, layout, room_for(trees)),
        )
        block = new_lanes(layout, cells, live, margins.plus.shape[1])
        states, witnesses, doubtful = np.empty((len(batch.rows), count), np.int8), batch.rows.copy(), []
        size = max(1, _VALUES_IN_CACHE // (count * batch.rows.shape[1]))
        for part in (slice(first, first + size) for first in range(0, len(states), size)):
            values, own = (
                case.measure.draw_by_column(batch.rows[part], batch.keys[part], start, count),
                states[part],
            )
            covered, lower, upper = _covered(forest, batch.rows[part], values)
            judge_draws(
                trees,
                layout,
                rules,
                Draws(values, lower, upper, Margins._make(each[part] for each in margins), own),
                cells,
                live,
                block,
            )
            own[~covered] = ASIDE
            witnesses[part] = values[
                np.arange(len(own)), :, own.argmax(axis=1)
            ]  # the first that is wrong, if any
            owners, numbers = np.divmod(np.flatnonzero(own == ASIDE), count)
            doubtful.append(values[owners, :, numbers])
        points, owners = np.concatenate(doubtful), np.flatnonzero(states == ASIDE) // count
        failed = case.fails(points, batch.labels[owners])
        errors = np.count_nonzero(states == WRONG, axis=1)
        only_witness = failed & (errors[owners] == 0)
        witnesses[owners[only_witness][::-1]] = points[only_witness][::-1]
        return errors + np.bincount(owners[failed], minlength=len(errors)), witnesses


def _covered(forest: Forest, rows: Floats, values: Floats) -> tuple[Bools, Floats, Floats]:
    """Which draws the import speaks for, and the ends of each row's.

    It does not know a category that no row could reach, nor a value that goes missing or comes back.
    """
    covered = np.ones((len(values), values.shape[2]), dtype=bool)
    lower, upper = values.min(axis=2), values.max(axis=2)
    for column in np.flatnonzero(~((lower > -_FAR) & (upper < _FAR) & ~np.isnan(rows)).all(axis=0)).tolist():
        own, is_missing = values[:, column], np.isnan(rows[:, column, None])
        is_usable = (np.abs(own) < _FAR) & ~is_missing
        covered &= is_usable | (is_missing & np.isnan(own))
        own = np.where(is_usable, own, np.nan)
        lower[:, column], upper[:, column] = np.fmin.reduce(own, axis=1), np.fmax.reduce(own, axis=1)
    for column, known in forest.tables.items():
        covered &= np.isin(values[:, column], known) | np.isnan(values[:, column])
    return covered, lower, upper
