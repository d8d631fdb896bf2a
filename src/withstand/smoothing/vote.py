"""The label that has the most mass under the noise."""

from hashlib import blake2b

import numpy as np
from scipy.special import bdtr

from withstand.arrays import Bools, Floats, Ints, Keys, Labels
from withstand.data.schema import Schema
from withstand.engine.driver import Driver
from withstand.engine.evidence import Batch
from withstand.engine.looks import doubling_looks, draw_in_looks
from withstand.engine.methods import VALUES_AT_ONCE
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
        masses = _class_masses(Driver.of(model, noise), centres)
        return model.classes[winners(masses, len(model.classes) == 2)]
    keys = value_keys(seed, noise.schema, centres, Stream.PREDICTION)
    return _Ballot(model, noise, centres, keys).run(doubling_looks(FIRST_LOOK, votes))


def vote_with_test(
    model: BlackBox, noise: Measure, rows: Floats, seed: int, draws: int, alpha: float
) -> tuple[Labels, Bools]:
    """Each row's leader, and whether a two-sided sign test against the runner-up shows it to be the plurality.

    That one test errs with probability at most `alpha` for any number of classes (Hung and Fithian).
    """
    if is_its_own_smoothing(model, noise) or has_exact_masses(model, noise):
        return vote(model, noise, rows, seed, draws), np.ones(len(rows), dtype=bool)
    centres = within_bounds(noise, rows)
    ballot = _Ballot(model, noise, centres, value_keys(seed, noise.schema, centres, Stream.PREDICTION))
    return ballot.run([draws]), 2 * ballot.doubt(np.arange(len(rows))) <= alpha


def _class_masses(driver: Driver, rows: Floats) -> Floats:
    classes, keys = driver.model.classes, np.zeros(len(rows), dtype=np.uint64)
    assert classes is not None
    masses = np.empty((len(rows), len(classes)))
    for code in range(1, len(classes)):
        labels = classes[np.full(len(rows), code)]
        masses[:, code] = 1 - driver.masses(Batch(rows, labels, keys), fixed_schedule(1)).low
    masses[:, 0] = 1 - masses[:, 1:].sum(axis=1)
    return masses


class _Ballot:
    """A sampled vote, which ends for a row once a sign test tells its leader from the runner-up."""

    def __init__(self, model: BlackBox, noise: Measure, rows: Floats, keys: Keys) -> None:
        self.driver, self.rows, self.keys = Driver.of(model, noise), rows, keys
        self.labels: Labels | None = None  # sorted. A function does not tell its classes in advance
        self.counts = np.zeros((len(rows), 0), dtype=np.int64)

    def doubt(self, which: Ints) -> Floats:
        """The chance of so large a lead over the runner-up, if the two had equal masses."""
        second, best = np.sort(np.pad(self.counts[which], ((0, 0), (1, 0))), axis=1)[:, -2:].T
        return np.asarray(bdtr(second, second + best, 0.5))

    def run(self, looks: list[int]) -> Labels:
        def goes_on(active: Ints, look: int) -> Bools:
            return self.doubt(active) > EARLY_ERROR / len(looks)

        draw_in_looks(
            len(self.rows), looks, self._cast, goes_on, max(1, VALUES_AT_ONCE // self.rows.shape[1])
        )
        assert self.labels is not None
        classes = self.driver.model.classes
        return self.labels[winners(self.counts.astype(np.float64), classes is None or len(classes) == 2)]

    def _cast(self, which: Ints, start: int, count: int) -> None:
        labels = self.driver.sampler.labels_of_draws(
            self.driver.case, self.rows[which], self.keys[which], start, count
        )
        seen, codes = np.unique(labels, return_inverse=True)
        known = seen[:0] if self.labels is None else self.labels
        self.labels = np.union1d(known, seen)
        if len(self.labels) > len(known):
            counts, self.counts = self.counts, np.zeros((len(self.rows), len(self.labels)), dtype=np.int64)
            self.counts[:, np.searchsorted(self.labels, known)] = counts
        cells = np.repeat(np.arange(len(which)) * len(seen), count) + codes
        tallies = np.bincount(cells, minlength=len(which) * len(seen)).reshape(len(which), -1)
        self.counts[np.ix_(which, np.searchsorted(self.labels, seen))] += tallies
