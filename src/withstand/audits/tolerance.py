"""The largest multiple of the errors at which a requirement is shown to hold.

The scales are fixed here, before any row is seen. Each is tested in turn at the full level, and the first that is
not shown ends the search. A false claim must therefore pass the first scale at which the requirement is false,
which is a single test: the level is kept whether or not the figure falls steadily as the errors grow.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from withstand.arrays import Ints
from withstand.audits import variants
from withstand.audits.record import Record
from withstand.audits.requirements import Requirement
from withstand.errors import InputError
from withstand.perturbations.base import Measure, Perturbation

SCALES = (
    *(0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    *(1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100),
)


def largest_scales(
    record: Record,
    perturbation: Perturbation,
    requirements: Sequence[Requirement],
    groups: pd.Series | None,
    column: Hashable | None = None,
) -> list[float | None]:
    """For each requirement, the last of `SCALES` up to which it is shown, or None if not even at 0."""
    measure_at, held = _scaling(record, perturbation, column), tested_rows(record)
    parts = [each.parts(record, groups, record.places(held)) for each in requirements]
    own = record.outcomes.take(record.places(held)), record.driver
    largest: list[float | None] = [None] * len(requirements)
    standing = list(range(len(requirements)))
    for scale in SCALES:
        outcomes, driver = own
        if scale != 1 and any(requirements[at].figure != "clean" for at in standing):
            try:
                outcomes, driver = variants.examined_under(record, held, measure_at(scale), scale < 1)
            except InputError:  # beyond the audited sets the model may fail, and then nothing is shown
                if scale < 1:
                    raise
                standing = [at for at in standing if requirements[at].figure == "clean"]
        if driver.model.caution and not record.driver.model.caution:  # which puts the earlier proofs in doubt
            raise InputError(
                f"no scale can be shown, because of what {scale:g} revealed: {driver.model.caution}"
            )
        standing = [
            at
            for at in standing
            if requirements[at].shown_by(requirements[at].finding_in(parts[at], outcomes, record, driver))
        ]
        for at in standing:
            largest[at] = float(scale)
    return largest


def tested_rows(record: Record) -> Ints:
    """Every row, or the random sample that an audit in chunks has kept."""
    return record.sample(record.available, 0)


def _scaling(
    record: Record, perturbation: Perturbation, column: Hashable | None
) -> Callable[[float], Measure]:
    schema = record.problem.measure.schema
    if column is None:
        return lambda scale: perturbation.scaled(scale)._measure(schema)
    measure, position = variants.by_column(record), schema.position(column)
    if not measure.sized[position]:
        own = " of its own" * bool(measure.moving[position])
        raise InputError(f"column {column!r} has no error{own} to scale")
    return lambda scale: variants.scaled(measure, np.where(np.arange(schema.width) == position, scale, 1.0))
