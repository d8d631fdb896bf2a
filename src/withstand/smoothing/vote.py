"""The label that has the most mass under the noise."""

from hashlib import blake2b
from typing import Any

import numpy as np
from scipy.special import bdtr

from withstand.arrays import Floats, Ints, Keys, Labels
from withstand.data.schema import Schema
from withstand.engine.evidence import Batch
from withstand.engine.problem import solver_for
from withstand.engine.solver import VALUES_AT_ONCE, Solver
from withstand.models.black_box import BlackBox
from withstand.models.cores.linear import Halfspaces
from withstand.models.cores.trees import Forest
from withstand.models.geometry import winners
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure
from withstand.perturbations.independent import Independent
from withstand.randomness import Stream, content_keys
from withstand.smoothing.nesting import is_clipped, within_bounds
from withstand.statistics.sequential import fixed_schedule

FIRST_LOOK = 32
EARLY_ERROR = 1e-6  # the chance that a vote stops early with a given rival ahead of the true winner


def is_its_own_smoothing(model: BlackBox, noise: Measure) -> bool:
    """Noise that is symmetric about the row has most of its mass on the row's side of a plane."""
    if not (isinstance(model, Halfspaces) and len(model.bias) <= 2):
        return False
    if isinstance(noise, Independent):
        symmetric = np.array_equal(noise.rules.below, noise.rules.above) and not is_clipped(noise)
        return symmetric and not noise.moving[list(model.tables)].any()
    return isinstance(noise, NormBall)


def has_exact_masses(model: BlackBox, noise: Measure) -> bool:
    """One tree cuts a product measure into boxes."""
    return isinstance(model, Forest) and model.leaf_classes is not None and isinstance(noise, Independent)


def value_keys(seed: int, schema: Schema, rows: Floats, stream: Stream) -> Keys:
    """Keys from the rows' values. A category goes by its text, since its code depends on the other rows."""
    rows = rows.copy() if schema.categories else rows
    for column, known in schema.categories.items():
        digests = [int.from_bytes(blake2b(str(each).encode(), digest_size=6).digest()) for each in known]
        present = ~np.isnan(rows[:, column])
        rows[present, column] = np.array(digests, dtype=np.float64)[rows[present, column].astype(np.intp)]
    return content_keys(seed, rows, stream)


def vote(model: BlackBox, noise: Measure, rows: Floats, seed: int, votes: int) -> Labels:
    """Each row's plurality. A tie goes to the later of two classes, and to the first of more."""
    if is_its_own_smoothing(model, noise):
        return model.predict(rows)
    centres = within_bounds(noise, rows)
    if has_exact_masses(model, noise):
        assert model.classes is not None
        masses = _class_masses(solver_for(model, noise), centres)
        return model.classes[winners(masses, len(model.classes) == 2)]
    keys = value_keys(seed, noise.schema, centres, Stream.PREDICTION)
    return _Ballot(model, noise, centres, keys).run(votes)


def _class_masses(solver: Solver, rows: Floats) -> Floats:
    classes, keys = solver.model.classes, np.zeros(len(rows), dtype=np.uint64)
    assert classes is not None
    masses = np.empty((len(rows), len(classes)))
    for code in range(1, len(classes)):
        labels = classes[np.full(len(rows), code)]
        masses[:, code] = 1 - solver.masses(Batch(rows, labels, keys), fixed_schedule(1)).low
    masses[:, 0] = 1 - masses[:, 1:].sum(axis=1)
    return masses


def doubling_looks(first: int, last: int) -> list[int]:
    """Totals that double from `first`, and end at `last`."""
    return [*(first << power for power in range(((last - 1) // first).bit_length())), last]


class _Ballot:
    """A sampled vote, which ends for a row once a sign test tells its leader from the runner-up."""

    def __init__(self, model: BlackBox, noise: Measure, rows: Floats, keys: Keys) -> None:
        self.model, self.noise, self.rows, self.keys = model, noise, rows, keys
        self.labels: Labels | None = None  # sorted. A function does not tell its classes in advance
        self.counts = np.zeros((len(rows), 0), dtype=np.int64)

    def run(self, votes: int) -> Labels:
        looks, active, done = doubling_looks(FIRST_LOOK, votes), np.arange(len(self.rows)), 0
        at_once = max(1, VALUES_AT_ONCE // self.rows.shape[1])
        for total in looks:
            for start in range(done, total, at_once):
                count = min(at_once, total - start)
                for first in range(0, len(active), at_once // count):
                    self._cast(active[first : first + at_once // count], start, count)
            second, best = np.sort(np.pad(self.counts[active], ((0, 0), (1, 0))), axis=1)[:, -2:].T
            active, done = active[bdtr(second, second + best, 0.5) > EARLY_ERROR / len(looks)], total
        assert self.labels is not None
        classes = self.model.classes
        return self.labels[winners(self.counts.astype(np.float64), classes is None or len(classes) == 2)]

    def _cast(self, which: Ints, start: int, count: int) -> None:
        seen, codes = np.unique(self._labels_of_draws(which, start, count), return_inverse=True)
        known = seen[:0] if self.labels is None else self.labels
        self.labels = np.union1d(known, seen)
        if len(self.labels) > len(known):
            counts, self.counts = self.counts, np.zeros((len(self.rows), len(self.labels)), dtype=np.int64)
            self.counts[:, np.searchsorted(self.labels, known)] = counts
        cells = np.repeat(np.arange(len(which)) * len(seen), count) + codes
        tallies = np.bincount(cells, minlength=len(which) * len(seen)).reshape(len(which), -1)
        self.counts[np.ix_(which, np.searchsorted(self.labels, seen))] += tallies

    def _labels_of_draws(self, which: Ints, start: int, count: int) -> Labels:
        rows, keys = self.rows[which], self.keys[which]
        if self.model.kind == "network":  # whose solver draws on its device
            solver: Any = solver_for(self.model, self.noise)
            return np.asarray(solver.model.classes[solver.labels_of_draws(rows, keys, start, count).ravel()])
        return self.model.predict(self.noise.draw(rows, keys, start, count).reshape(-1, rows.shape[1]))
