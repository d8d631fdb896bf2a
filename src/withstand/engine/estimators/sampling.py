"""Masses from draws that go through the user's own model."""

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys, Labels
from withstand.engine.evidence import Batch, Tally
from withstand.engine.looks import draw_in_looks
from withstand.engine.methods import ROWS_AT_ONCE, VALUES_AT_ONCE, Case, Estimator, Masses
from withstand.progress import check_in
from withstand.statistics.sequential import Schedule


class Sampling(Estimator):
    """It works for every case, and settles every row."""

    def lacks(self, case: Case) -> str | None:
        return None

    def estimate(self, case: Case, batch: Batch, schedule: Schedule) -> Masses:
        tally, witnesses = Tally.known(np.zeros(len(batch.rows))), batch.rows.copy()

        def draw(group: Ints, start: int, count: int) -> None:
            errors, failed = self.count_errors(case, batch.take(group), start, count)
            first_seen = (errors > 0) & (tally.errors[group] == 0)
            witnesses[group[first_seen]] = failed[first_seen]
            tally.errors[group] += errors
            check_in(len(group) if start + count == schedule.draws[-1] else 0)

        def goes_on(active: Ints, look: int) -> Bools:
            errors, tally.draws[active] = tally.errors[active], schedule.draws[look]
            if look == 0:
                tally.low[:] = tally.high[:] = errors / schedule.draws[0]
            undecided = np.asarray((errors > schedule.below[look]) & (errors < schedule.above[look]))
            check_in(int(np.count_nonzero(~undecided)) if look + 1 < len(schedule.draws) else 0)
            return undecided

        draw_in_looks(len(batch.rows), schedule.draws.tolist(), draw, goes_on, self.draws_at_once(case))
        return Masses(tally, witnesses)

    def draws_at_once(self, case: Case) -> int:
        return max(1, min(VALUES_AT_ONCE // case.measure.schema.width, ROWS_AT_ONCE))

    def count_errors(self, case: Case, batch: Batch, start: int, count: int) -> tuple[Ints, Floats]:
        """The failures among each row's draws `start` to `start + count`, and one of them if there is one."""
        draws = case.measure.draw(batch.rows, batch.keys, start, count)
        failed = case.fails(draws.reshape(-1, draws.shape[2]), np.repeat(batch.labels, count))
        failed = failed.reshape(len(draws), count)
        return failed.sum(axis=1), draws[np.arange(len(draws)), failed.argmax(axis=1)]

    def labels_of_draws(self, case: Case, rows: Floats, keys: Keys, start: int, count: int) -> Labels:
        """The model's label for each of those draws, a row after a row."""
        return case.model.predict(case.measure.draw(rows, keys, start, count).reshape(-1, rows.shape[1]))
