"""In which directions a model's decisions change, in an audit with no labels."""

from collections import Counter
from typing import Any

import numpy as np

from withstand.audits.record import Record
from withstand.engine.evidence import Verdict


def flips(record: Record) -> list[dict[str, Any]] | None:
    """For each decision and another: the `rows` that have the first, and how many are `broken` into the second.

    Without a worst case, a row counts if a draw changed it. With more than two classes, `to` is the decision at the
    counterexample, and None where that was not kept.
    """
    if record.event.is_labelled or not record.event.has_classes:
        return None
    outcomes, problem, own = record.outcomes, record.problem, record.labels
    broken = outcomes.verdicts == Verdict.BROKEN
    changed = broken if problem.measure.bounded else (outcomes.errors > 0) | (outcomes.low > 0)
    classes = (np.unique(own) if problem.model.classes is None else problem.model.classes).tolist()
    sizes, others = Counter(own.tolist()), np.full(len(own), None, dtype=object)
    if len(classes) == 2 and problem.model.classes is not None:
        counts = {
            (first, second): int(np.sum(changed & (own == first)))
            for first, second in (classes, classes[::-1])
        }
    else:
        if len(problem.rows) == len(record) and broken.any():
            others[broken] = problem.outputs(record.points[broken]).tolist()
        counts = Counter(zip(own[changed].tolist(), others[changed], strict=True))
    return [
        {"from": first, "to": second, "rows": sizes[first], "broken": count}
        for (first, second), count in sorted(
            counts.items(), key=lambda item: (classes.index(item[0][0]), -item[1])
        )
    ]
