"""How much work may be done beside an audit. It goes by the model and the rows, never by a clock, so runs repeat.

Work is counted in *row audits*: what it takes, on average, to audit one row.
"""

from typing import NamedTuple, Self

from withstand.engine.driver import Driver
from withstand.models.cores.trees import Forest
from withstand.perturbations.independent import Independent


class Allowance(NamedTuple):
    """What suits one kind of model."""

    spare: int  # row audits, beyond those in proportion to the audit: a second or two in kernels
    least_rows: int  # for each repeat of the audit
    columns: int  # the most that a report blames unasked


KERNEL_DRAWS = Allowance(150_000, 50, 200)
MODEL_DRAWS = Allowance(12_000, 100, 64)  # every draw is a call of the model
COSTLY_DRAWS = Allowance(2_000, 50, 10)  # every draw is an image, or a vote of many calls

# A row audit of a forest takes a few nanoseconds for each of its nodes, and at least as long as for `_LEAST_NODES`.
_SPARE_NODES, _LEAST_NODES = 480_000_000, 5_000
_GIVEN_DRAWS = 4  # how many times as long it takes if the measure makes the draws
_AUDITS = 2  # that the side analyses may cost together, beside the spare rows
_SHARES = {"curve": 0.2, "sweep": 0.3, "features": 0.35, "diagnosis": 0.15}
SHORT_SEARCH = (
    0.01  # of the budget, for a forest's repeats. One hard row would otherwise cost thousands of easy ones
)


def spare_rows(driver: Driver, allowance: Allowance = KERNEL_DRAWS) -> int:
    """The allowance's spare row audits, or fewer for a large forest."""
    if not isinstance(driver.model, Forest):
        return allowance.spare
    nodes = len(driver.model.ensemble.trees.feature) + _LEAST_NODES
    return min(
        allowance.spare,
        _SPARE_NODES // nodes // (1 if isinstance(driver.measure, Independent) else _GIVEN_DRAWS),
    )


class Budget(NamedTuple):
    """What the side analyses of one audit share."""

    total: int  # row audits
    least_rows: int
    search: float  # the share of the audit's own budget for a row's worst case

    @classmethod
    def of(cls, driver: Driver, allowance: Allowance, rows: int) -> Self:
        search = SHORT_SEARCH if isinstance(driver.model, Forest) and driver.proves else 1.0
        return cls(spare_rows(driver, allowance) + _AUDITS * rows, allowance.least_rows, search)

    def rows(self, analysis: str, cost: float) -> int:
        """How many rows an analysis gets, if each costs it so many row audits."""
        return max(self.least_rows, round(self.total * _SHARES[analysis] / max(cost, 1)))
