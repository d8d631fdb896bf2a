"""Rows on which an exported file could go wrong, and the comparison of its answers with the model's."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from withstand.arrays import Floats
from withstand.errors import InputError
from withstand.exporting.portable import UNSEEN, Portable, Runtime
from withstand.models.geometry import Ensemble, Linear, Trees
from withstand.rounding import SINGLE_EPSILON

TOLERANCE = 1e-6  # of a probability
_TIE = 1e-9  # scores that are closer may round either way, as may those that float32 cannot tell apart
_NEAR = 1e-5  # the lead in score, at the probes beside a plane
_CHUNK = 2**21  # values tried at a time
_RANDOM_ROWS = 200


def compare(portable: Portable, runtime: Runtime) -> int:
    """Raise unless the runtime gives the model's labels and probabilities on every probe. Returns their number."""
    core, encoding, count = portable.core, portable.encoding, 0
    probes = _around_planes(portable, core) if isinstance(core, Linear) else _around_splits(portable, core)
    while chunk := list(islice(probes, max(_CHUNK // len(encoding.columns), 1))):
        rows = runtime.as_read(np.array(chunk))
        table = portable.table(rows)
        given = table if len(encoding.shape) == 1 else rows.reshape(-1, *encoding.shape)
        labels, probabilities = runtime.run(table)
        second, best = np.sort(core.scores(encoding.expand(rows)))[:, -2:].T
        is_clear = (best == second) | (best - second > _TIE + SINGLE_EPSILON * np.abs(best))
        differ = (labels != portable.model.predict(given)) & is_clear
        error = np.abs(probabilities - portable.model.predict_proba(given)).max()
        if differ.any() or not error <= TOLERANCE:
            raise InputError(
                f"nothing was written, since the file differs from the model once it is read back: in {differ.sum():,} "
                f"of {len(rows):,} labels, and by up to {error:.2g} in a probability"
            )
        count += len(rows)
    return count


def _choices(portable: Portable) -> dict[int, list[float]]:
    """Every code of each text column."""
    return {at: [*range(len(known)), np.nan, UNSEEN] for at, known in portable.encoding.categories.items()}


def _with(row: Floats, column: int, value: float) -> Floats:
    changed = row.copy()
    changed[column] = value
    return changed


def _around_splits(portable: Portable, core: Ensemble) -> Iterator[Floats]:
    """For every split, rows that reach it and lie just on either side of it, or have no known value there."""
    start, choices = np.zeros(portable.width), _choices(portable)
    for column, codes in choices.items():
        start[column] = codes[0]
    every_code = (_with(start, column, code) for column, codes in choices.items() for code in codes)
    by_tree = (_below(portable, core.trees, root, start, choices) for root in core.trees.roots)
    return chain([start], every_code, *by_tree)


def _below(
    portable: Portable, trees: Trees, node: int, row: Floats, choices: dict[int, list[float]]
) -> Iterator[Floats]:
    """`row` reaches the node, and so would it with any of the `choices` in its text columns."""
    if trees.feature[node] < 0:
        return
    column, level = (
        int(portable.encoding.columns[trees.feature[node]]),
        portable.encoding.levels[trees.feature[node]],
    )
    threshold = trees.threshold[node]
    if column in choices:
        others = [code for code in choices[column] if not np.array_equal(code, level, equal_nan=True)]
        sides = [(others[0], choices | {column: others}), (level, choices)]
        yield _with(row, column, UNSEEN)
    elif np.isinf(threshold):  # it parts the missing values from all others
        sides = [(row[column], choices), (np.nan, choices)]
    else:
        sides = [(threshold, choices), (np.nextafter(threshold, np.inf), choices)]
    yield _with(row, column, np.nan)
    for child, (value, left_over) in zip((trees.left[node], trees.right[node]), sides, strict=True):
        yield (moved := _with(row, column, value))
        yield from _below(portable, trees, child, moved, left_over)


def _around_planes(portable: Portable, core: Linear) -> Iterator[Floats]:
    """Random rows, each also just on either side of a boundary, and rows with each category and each gap."""
    encoding, choices, random = portable.encoding, _choices(portable), np.random.default_rng(0)
    assert encoding.fill is not None
    numbers = np.flatnonzero(encoding.levels == -1)
    columns, sizes = encoding.columns[numbers], np.ptp(core.weights[:, numbers], axis=0)
    rows = np.zeros((_RANDOM_ROWS, portable.width))
    spreads = 1 / np.where(sizes > 1e-100, sizes, 1.0) / np.sqrt(max(len(numbers), 1))
    rows[:, columns] = random.normal(encoding.fill[numbers], spreads, (len(rows), len(numbers)))
    for column, codes in choices.items():
        rows[:, column] = random.choice(codes, len(rows))
    yield from rows
    for column in range(portable.width):
        yield from (_with(rows[column % len(rows)], column, code) for code in choices.get(column, [np.nan]))
    for row, scores in zip(rows, core.scores(encoding.expand(rows)), strict=True):
        second, best = np.argsort(scores)[-2:]
        slopes = (core.weights[best] - core.weights[second])[numbers]
        if np.any(slopes) and abs(slopes[at := np.argmax(np.abs(slopes * spreads))]) > 1e-100:
            for lead in (-_NEAR, _NEAR):
                step = (lead - scores[best] + scores[second]) / slopes[at]
                yield _with(row, columns[at], row[columns[at]] + step)
