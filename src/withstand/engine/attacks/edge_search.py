"""A search for counterexamples that needs nothing but a model's answers.

Errors are likeliest at the edge of a set, and in many dimensions only in a direction that random draws never
take. So each round tries points on the edge around a running estimate of the harmful direction, and improves
that estimate from how bad they turn out. A model that gives labels alone tells nothing while all its answers
are right, so the estimate then learns on an enlarged set. A part of each round changes a few columns of the
worst point so far, which finds the pockets that trees and kernel machines have inside a set.
"""

import numpy as np
from scipy.special import ndtri

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import Batch
from withstand.engine.methods import Attack, Case, Suspects
from withstand.errors import InputError
from withstand.perturbations.base import Parametrised
from withstand.randomness import Stream, subkeys, uniforms

_ROUNDS = 10
_TRIES = 32  # a round
_LEARNING = 20  # of those, on the edge around the estimate; one more follows the estimate itself


class EdgeSearch(Attack):
    def lacks(self, case: Case) -> str | None:
        no_rows = np.zeros((0, case.measure.schema.width))
        return None if case.measure.parametrised(no_rows) else "its sets have no known shape"

    def attack(self, case: Case, batch: Batch, budget: float) -> tuple[Suspects, Bools]:
        sets = case.measure.parametrised(batch.rows)
        assert sets is not None
        rounds = _Rounds(case, sets, batch._replace(rows=sets.centres))
        for number in range(round(_ROUNDS * budget)):
            if rounds.found.all():
                break
            rounds.run_round(number)
        everyone = np.arange(len(batch.rows))
        suspects = Suspects(everyone, sets.realise(everyone, rounds.worst), are_members=True)
        return suspects, np.zeros(len(everyone), dtype=bool)


class _Rounds:
    """Keeps each row's worst point so far, and the estimate of its harmful direction."""

    def __init__(self, case: Case, sets: Parametrised, batch: Batch) -> None:
        region, realise = sets.region, sets.realise
        self.case, self.region, self.batch, self.realise = case, region, batch, realise
        everyone = np.arange(len(batch.rows))
        self.keys = subkeys(batch.keys, Stream.SEARCH)
        self.worst = region.project(batch.rows, batch.rows)
        first = realise(everyone[:1], self.worst[:1])
        self.has_scores = case.event.nearness(case.model, first, batch.labels[:1]) is not None
        self.badness = self._badness(everyone, self.worst[:, None])[:, 0]
        if self.has_scores:
            self.badness[case.fails(realise(everyone, self.worst), batch.labels)] = np.inf
        self.found = self.badness > 0
        self.direction: Floats = np.zeros(batch.rows.shape)
        self.scale = np.ones(len(everyone))
        lower, upper = region.hull(batch.rows)
        self.half_widths = np.where(upper > lower, (upper - lower) / 2, np.inf)

    def run_round(self, number: int) -> None:
        active = np.flatnonzero(~self.found)
        keys, width = subkeys(self.keys[active], number), self.direction.shape[1]
        noise = uniforms(keys, 0, _TRIES * width).reshape(len(active), _TRIES, width)
        estimate = self.direction[active]
        estimate = estimate / np.maximum(np.sqrt(np.mean(estimate**2, axis=1, keepdims=True)), 1e-300)
        half = ndtri(noise[:, : _LEARNING // 2])
        pulls = min(0.15 * number, 1.0) * estimate[:, None] + np.concatenate([half, -half], axis=1)
        self._learn(active, self._edge(active, pulls, self.scale[active]))

        draws = self.region.draw(self.batch.rows[active], subkeys(keys, 0), 0, _TRIES - _LEARNING - 1)
        corners = self._edge(active, ndtri(noise[:, _LEARNING + 1 :])[:, :, ::-1], np.ones(len(active)))
        fresh = np.where((np.arange(draws.shape[1]) % 2 == 0)[:, None], draws, corners)
        shares = (
            np.geomspace(1, 1 / max(2, self.region.moving.sum()), draws.shape[1]) if self.has_scores else 1.0
        )
        changed = noise[:, _LEARNING + 1 :] < np.reshape(shares, (-1, 1))
        ahead = self._edge(active, self.direction[active, None], np.ones(len(active)))
        points = self._inside(
            active, np.concatenate([ahead, np.where(changed, fresh, self.worst[active, None])], axis=1)
        )
        self._keep_worst(active, points, self._badness(active, points))

    def _learn(self, active: Ints, points: Floats) -> None:
        real_size = self.scale[active] == 1
        points[real_size] = self._inside(active[real_size], points[real_size])
        try:
            badness = self._badness(active, points)
        except InputError:
            if real_size.all():
                raise
            self.scale[active] = 1  # the model need not work outside of the set
            return
        self._keep_worst(active[real_size], points[real_size], badness[real_size])
        centred = badness - badness.mean(axis=1, keepdims=True)
        centred /= np.maximum(np.abs(centred).mean(axis=1, keepdims=True), 1e-100)
        steps = np.nan_to_num(points - self.batch.rows[active, None]) / self.half_widths[active, None]
        self.direction[active] += np.einsum("rt,rtc->rc", centred, steps) / self.scale[active, None]
        if not self.has_scores:
            wrong = (badness > 0).mean(axis=1)
            growth = np.select([wrong == 0, wrong < 0.25, wrong > 0.6], [2.0, 1.2, 0.7], 1.0)
            self.scale[active] = np.clip(self.scale[active] * growth, 1, 64)

    def _keep_worst(self, active: Ints, points: Floats, badness: Floats) -> None:
        best = badness.argmax(axis=1)
        better = np.flatnonzero(badness[np.arange(len(active)), best] >= self.badness[active])
        self.worst[active[better]] = points[better, best[better]]
        self.badness[active[better]] = badness[better, best[better]]
        self.found = self.badness > 0

    def _edge(self, active: Ints, pulls: Floats, scales: Floats) -> Floats:
        tries = pulls.shape[1]
        rows = np.repeat(self.batch.rows[active], tries, axis=0)
        directions = (pulls / self.half_widths[active, None]).reshape(rows.shape)
        return self.region.furthest(rows, directions, np.repeat(scales, tries)).reshape(pulls.shape)

    def _inside(self, active: Ints, points: Floats) -> Floats:
        rows = np.repeat(self.batch.rows[active], points.shape[1], axis=0)
        return self.region.project(rows, points.reshape(rows.shape)).reshape(points.shape)

    def _badness(self, active: Ints, points: Floats) -> Floats:
        """Positive where the event happens. With scores, it grows with the event's nearness."""
        case, owners = self.case, np.repeat(active, points.shape[1])
        inputs, labels = self.realise(owners, points.reshape(len(owners), -1)), self.batch.labels[owners]
        lead = case.event.nearness(case.model, inputs, labels) if self.has_scores else None
        if lead is None:
            return np.where(case.fails(inputs, labels), 1.0, -1.0).reshape(points.shape[:2])
        # Scores need not agree with the labels, so the labels have the last word on a point that looks wrong.
        suspects = np.flatnonzero(lead >= 0)
        wrong = case.fails(inputs[suspects], labels[suspects])
        lead[suspects] = np.where(wrong, lead[suspects] + 1e-300, -1e-300 / (1 + lead[suspects]))
        return np.asarray(lead.reshape(points.shape[:2]))
