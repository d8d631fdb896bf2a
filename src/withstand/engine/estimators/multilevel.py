"""An estimate of a tiny mass from a model's answers alone, by multilevel splitting.

The method is that of Webb, Rainforth, Teh and Kumar (2019). A tiny chance is a product of larger ones: that of
coming within some level of a failure, that of then coming within the next, and so on. At each level the tenth of
the points that are nearest to failing start Markov chains, which keep the noise's law but never fall back below
the level. Every state of those chains is a point of the next level. For a model that gives labels and no scores, a
point is the nearer to failing the less it must be pushed outwards to fail.

It can miss a way to fail that the levels do not lead to, by any factor. So it has no limits, and is no `Estimator`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.engine.evidence import Batch
from withstand.engine.methods import VALUES_AT_ONCE, Case
from withstand.perturbations.normals import Normals, as_normals
from withstand.progress import check_in
from withstand.randomness import subkeys, uniforms

_EVALUATIONS = 180_000  # the most for one row
_LENGTH = 10  # of a chain
_MOST_NUMBERS = 2**23  # in the points of one level
_FOR_A_PUSH = 3.1  # evaluations, on average
_PUSHES = np.geomspace(1, 16, 32)  # multiples of a point's normal numbers
_LEAST_MASS = 1e-16
_MOST_VALUES = 4096  # in one input
_ACCEPTED = 0.35  # the share of moves that each row's stride is tuned for
_TAG = 202  # of a row's key


class _Points(NamedTuple):
    """Some for each row. Of two that are equally near to failing, the one further out counts as the nearer."""

    normals: Floats  # (rows, points, normals)
    nearness: Floats
    distance: Floats

    def pick(self, which: Ints) -> "_Points":
        """Those at each row's own positions."""
        return _Points(*(field[np.arange(len(which))[:, None], which] for field in self))


def lacks(case: Case) -> str | None:
    if case.measure.schema.width > _MOST_VALUES:
        return f"splitting takes inputs of up to {_MOST_VALUES:,} values"
    return None if as_normals(case.measure) else "splitting has no small steps to take in this noise"


def estimate(batch: Batch, case: Case, floor: float) -> Floats:
    """Each row's mass, or 0 if no failure was met by the time that the levels had a chance of `floor`."""
    noise = as_normals(case.measure)
    assert noise is not None
    has_scores = case.event.nearness(case.model, batch.rows[:1], batch.labels[:1]) is not None
    floor, width = max(floor, _LEAST_MASS), max(noise.size, batch.rows.shape[1])
    levels = math.ceil(-math.log(floor, _LENGTH))
    for_a_chain = (2 * _LENGTH + (_LENGTH - 1) * levels) * (1 if has_scores else _FOR_A_PUSH)
    chains = int(min(_EVALUATIONS / for_a_chain, _MOST_NUMBERS / (_LENGTH * width)))
    search, size = (
        _Search(case, noise, has_scores, chains),
        max(1, VALUES_AT_ONCE // (chains * _LENGTH * width)),
    )
    groups = (batch.take(slice(first, first + size)) for first in range(0, len(batch.rows), size))
    return np.concatenate([search.masses(group, floor) for group in groups])


def _on_a_few(lots: Floats, share: Floats) -> Floats:
    """The weights of fresh numbers in a move that replaces this share of the old ones. Less than one is part of one."""
    is_chosen = (lots < share) | (lots == lots.min(axis=2, keepdims=True))
    return is_chosen * np.minimum(share * lots.shape[2], 1.0)


class _Search(NamedTuple):
    case: Case
    noise: Normals
    has_scores: bool
    chains: int

    def masses(self, batch: Batch, floor: float) -> Floats:
        count, level = len(batch.rows), 0
        masses, active, strides = np.zeros(count), np.arange(count), np.full((count, 2), 0.5)
        normals = ndtri(self._uniforms(batch, 0, self.chains * _LENGTH))
        points = self._scored(batch, normals, np.full((count, 1), -np.inf))
        while True:
            chance = float(_LENGTH) ** -level
            done = (np.sum(points.nearness >= 0, axis=1) >= self.chains) | (chance < _LENGTH * floor)
            if done.any():
                masses[active[done]] = chance * self._fails(batch.take(done), points.normals[done]).mean(
                    axis=1
                )
            if done.all():
                return masses
            active, batch, strides, level = active[~done], batch.take(~done), strides[~done], level + 1
            points = self._next_level(batch, _Points(*(field[~done] for field in points)), strides, level)

    def _next_level(self, batch: Batch, points: _Points, strides: Floats, level: int) -> _Points:
        """Moves take turns: all of a point's normal numbers are mixed with fresh ones, or some are replaced.

        Both keep their law. The second kind crosses the steps of a score that reads one column at a time.
        `strides` has the size of each kind for each row, and is tuned on the way.
        """
        order = np.lexsort((points.distance, points.nearness))
        bar, states = points.pick(order[:, [-self.chains - 1]]), [points.pick(order[:, -self.chains :])]
        for move in range(1, _LENGTH):
            here, stride, step = states[-1], strides[:, move % 2, None, None], 2 * (level * _LENGTH + move)
            weight = _on_a_few(self._uniforms(batch, step + 1, self.chains), stride) if move % 2 else stride
            fresh = ndtri(self._uniforms(batch, step, self.chains))
            there = self._scored(
                batch, np.sqrt(1.0 - weight * weight) * here.normals + weight * fresh, bar.nearness
            )
            is_tied = there.nearness == bar.nearness
            stays = np.where(is_tied, there.distance < bar.distance, there.nearness < bar.nearness)
            for new, old in zip(there, here, strict=True):
                new[stays] = old[stays]
            states.append(there)
            strides[:, move % 2] = np.minimum(
                stride.ravel() * np.exp(1 - stays.mean(axis=1) - _ACCEPTED), 1.0
            )
        return _Points(*(np.concatenate(field, axis=1) for field in zip(*states, strict=True)))

    def _uniforms(self, batch: Batch, step: int, points: int) -> Floats:
        numbers = uniforms(subkeys(subkeys(batch.keys, _TAG), step), 0, points * self.noise.size)
        return numbers.reshape(len(numbers), points, self.noise.size)

    def _inputs(self, batch: Batch, normals: Floats) -> tuple[Floats, Labels]:
        """The draws that the normal numbers stand for, a row after a row, and the target of each."""
        check_in()
        draws = self.noise.draws(batch.rows, normals)
        return draws.reshape(-1, draws.shape[2]), np.repeat(batch.labels, normals.shape[1])

    def _fails(self, batch: Batch, normals: Floats) -> Bools:
        return self.case.fails(*self._inputs(batch, normals)).reshape(normals.shape[:2])

    def _scored(self, batch: Batch, normals: Floats, bar: Floats) -> _Points:
        """A point whose nearness is below its row's `bar` may get any nearness below that."""
        if self.has_scores:
            nearness = self.case.event.nearness(self.case.model, *self._inputs(batch, normals))
            assert nearness is not None
        else:
            nearness = -self._pushes(batch, normals, np.minimum(-bar, len(_PUSHES) - 1).astype(np.int64))
        return _Points(
            normals, nearness.reshape(normals.shape[:2]), np.einsum("rpn,rpn->rp", normals, normals)
        )

    def _pushes(self, batch: Batch, normals: Floats, most: Ints) -> Floats:
        """Which of `_PUSHES` makes each point fail, by bisection. It is infinite if the `most` does not."""
        owners, flat = np.repeat(np.arange(len(most)), normals.shape[1]), np.concatenate(normals)
        as_it_is = self._fails(batch, normals).ravel()
        low, high = np.zeros(len(flat), np.int64), np.where(as_it_is, 0, most[owners, 0])
        pushes, rest, tried = np.where(as_it_is, 0.0, np.inf), np.flatnonzero(high), high[high > 0]
        while len(rest):
            failed = self._fails(batch.take(owners[rest]), (flat[rest] * _PUSHES[tried, None])[:, None])[:, 0]
            high[rest[failed]] = pushes[rest[failed]] = tried[failed]
            low[rest[~failed]] = tried[~failed]
            rest = rest[high[rest] - low[rest] > 1]
            tried = (low[rest] + high[rest]) // 2
        return pushes
