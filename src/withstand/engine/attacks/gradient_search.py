"""The search for a network's counterexamples by projected gradient steps.

Each run lowers one margin, which unlike cross-entropy does not flatten out for a confident network. The first run
starts at the row and follows whichever margin is least. Later runs start at random, and aim at the row's least
margins in turn.

Gradients can mislead, so each row's is tried against a wide step. Where it is zero, is no number, or does not foretell
that step, the model's next guide takes over, and after the last, differences of its scores across the set.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.engine.attacks.climbing import Sets, is_continuous, per_step
from withstand.engine.evidence import Batch
from withstand.engine.methods import Attack, Case, Suspects
from withstand.errors import InputError
from withstand.events import Margins
from withstand.models.guides import Aim, Guide, Slopes
from withstand.progress import check_in
from withstand.randomness import Stream, subkeys

_RUNS, _STEPS = 4, 12  # at a budget of 1
_RUNS_BY_DIFFERENCES, _STEPS_BY_DIFFERENCES = 2, 4
_MOST_DIFFERENCES = 1024  # for one gradient. With more columns, neighbours move together
_MOST_PARAMETERS = 64  # of a map, whose slope in each costs a call
_CLEAR = 1e-4  # a lead of this share of the scores survives rounding, and ends a row's search
_TRIAL_STEP, _TRIAL_FACTOR = 0.25, 4.0  # of the radius, and by how much the gradient may misjudge that step
_FAR = 1e100

_Probe = Callable[[Sets, Floats, Aim | None], Slopes]  # at positions, and with gradients in them


class _Way(NamedTuple):
    probe: _Probe
    remedy: str
    runs: int = _RUNS
    steps: int = _STEPS
    is_rough: bool = False  # whether a later attack may do better even where it holds
    is_true: bool = False  # whether its gradients are known to be those of the model's layers


class GradientSearch(Attack):
    """It leaves to later attacks the rows on which no guide's gradients held, steps and swaps, and a warp's peaks."""

    def lacks(self, case: Case) -> str | None:
        if not case.model.guides():
            return "it has no gradients"
        sets = case.measure.parametrised(np.zeros((0, case.measure.schema.width)))
        if sets is None or (sets.region is not case.measure and sets.region.moving.sum() > _MOST_PARAMETERS):
            return "its sets have no shape that gradients can follow"
        return case.lacks_margins

    def title(self, case: Case) -> str:
        return "sampling, and projected gradient steps"

    def chunk_rows(self, case: Case) -> int:
        return max(64, self.rows_at_once(case) // 4)

    def rows_at_once(self, case: Case) -> int:
        return case.model.guides()[0].rows_at_once

    def attack(self, case: Case, batch: Batch, budget: float) -> tuple[Suspects, Bools]:
        sets, everyone = Sets(case.measure, batch.rows), np.arange(len(batch.rows))
        climb = _Climb(sets, case.margins(batch.labels), subkeys(batch.keys, Stream.SEARCH))
        misled = np.ones(len(everyone), dtype=bool)
        for way in _ways(case):
            if len(rest := np.flatnonzero(misled & ~climb.found)):
                with suppress(InputError):  # a module that calls NumPy works only without autograd
                    trial = climb.start(way, rest)
                    climb.run(way, rest[trial.is_sloped | way.is_true], budget)
                    misled[rest[trial.holds]] = way.is_rough
        members = sets.members(sets.region.project(sets.centres, climb.positions))
        return Suspects(everyone, members, are_members=True), misled | (not is_continuous(case.measure))

    def cautions(self, case: Case, batch: Batch) -> Iterator[str]:
        batch = batch.take(slice(self.rows_at_once(case)))
        climb = _Climb(Sets(case.measure, batch.rows), case.margins(batch.labels), batch.keys)
        ways = _ways(case)
        masks: list[str] = []
        remedy = ways[-1].remedy
        for way in (each for each in ways if not each.is_rough):
            try:
                trial = climb.start(way, np.arange(len(batch.rows)))
            except InputError:
                masks = masks or ["autograd cannot follow it"]
                continue
            if trial.holds.mean() >= 0.5 or way.is_true:
                masks, remedy = masks or sorted(trial.masks), way.remedy
                break
            is_flat = trial.is_sloped.mean() < 0.5
            masks = masks or ["they are zero or missing" if is_flat else "they do not foretell a wide step"]
        if masks:
            yield (
                f"The model's gradients are masked: {', and '.join(masks)}. So the search {remedy}. It may still miss "
                "more counterexamples than it does on other networks, and an unknown row is no sign of robustness."
            )


def _ways(case: Case) -> list[_Way]:
    guides = case.model.guides()
    if case.model.layers is not None:
        return [_Way(partial(_guided, guides[0]), guides[0].remedy, is_true=True)]
    by_differences = _Way(
        partial(_differences, guides[-1]),
        "took differences of its scores across each set",
        _RUNS_BY_DIFFERENCES,
        _STEPS_BY_DIFFERENCES,
        is_rough=True,
    )
    return [*(_Way(partial(_guided, guide), guide.remedy) for guide in guides), by_differences]


def _guided(guide: Guide, sets: Sets, positions: Floats, aim: Aim | None) -> Slopes:
    members = sets.members(positions)
    found = guide.at(members, aim)
    if found.gradients is None:
        return found
    return found._replace(gradients=sets.pulled_back(positions, members, found.gradients))


def _differences(guide: Guide, sets: Sets, positions: Floats, aim: Aim | None) -> Slopes:
    """Each column goes to the further end of its range in turn, which no rounding or ripple within the set hides."""
    found = guide.at(sets.members(positions))
    if aim is None or not len(moving := sets.moving):
        return found._replace(gradients=np.zeros(positions.shape))
    weights, steps, changes = aim(found.smooth), sets.across(positions), np.zeros(positions.shape)
    groups = np.arange(len(moving)) * min(len(moving), _MOST_DIFFERENCES) // len(moving)
    if len(moving) > _MOST_DIFFERENCES:  # the columns of a group must move the same way
        rises = np.add.reduceat(steps[:, moving], np.flatnonzero(np.diff(groups, prepend=-1)), axis=1) > 0
        ends = np.where(rises[:, groups], sets.upper[:, moving], sets.lower[:, moving])
        steps[:, moving] = np.nan_to_num(ends - positions[:, moving])
    size = max(1, 4 * guide.rows_at_once // len(positions))
    for first in range(0, groups[-1] + 1, size):
        check_in()
        chosen = (groups >= first) & (groups < first + size)
        columns, copies = moving[chosen], groups[chosen] - first
        moved = np.repeat(positions[None], copies[-1] + 1, axis=0)
        moved[copies, :, columns] += steps[:, columns].T
        everyone = sets.take(np.tile(np.arange(len(positions)), len(moved)))
        smooth = guide.at(everyone.members(moved.reshape(-1, positions.shape[1]))).smooth
        gains = ((smooth.reshape(len(moved), *weights.shape) - found.smooth) * weights).sum(axis=2)
        changes[:, columns] = gains[copies].T
    return found._replace(gradients=per_step(changes, steps))


class _Trial(NamedTuple):
    is_sloped: Bools
    holds: Bools  # whether a row's gradient foretold a wide step
    masks: frozenset[str]


class _Climb:
    """Keeps each row's worst position so far, and by how much its least margin there is below zero."""

    def __init__(self, sets: Sets, margins: Margins, keys: Keys) -> None:
        self._sets, self._margins, self._keys = sets, margins, keys
        self.positions, self._leads = sets.origins.copy(), np.full(len(keys), -np.inf)
        self._clear, self._aims = np.zeros(len(keys)), np.zeros(margins.plus.shape, dtype=np.int64)

    @property
    def found(self) -> Bools:
        return np.asarray(self._leads > self._clear)

    @np.errstate(invalid="ignore", over="ignore")
    def start(self, way: _Way, rows: Ints) -> _Trial:
        """Rank the margins of some rows as they are, and try their gradients."""
        sets, margins, probe = self._sets.take(rows), self._margins.take(rows), way.probe
        here = probe(sets, sets.origins, partial(_weights, margins, None))
        assert here.gradients is not None
        self._aims[rows] = _values(margins, here.smooth).argsort(axis=1, kind="stable")
        self._clear[rows] = _CLEAR * _size(here.scores)
        self._keep(rows, sets.origins, here.scores)
        gradients = np.nan_to_num(here.gradients)
        ahead = sets.step(sets.origins, gradients, _TRIAL_STEP)
        foretold = np.nansum((sets.nearest(ahead) - sets.origins) * gradients, axis=1)
        change = probe(sets, ahead, None).smooth - here.smooth
        gain = np.nansum(change * _weights(margins, None, here.smooth), axis=1)
        noise = _CLEAR * _size(here.smooth)
        agrees = (gain + noise >= foretold / _TRIAL_FACTOR) & (gain - noise <= foretold * _TRIAL_FACTOR)
        agrees |= way.is_true or sets.is_mapped  # a map bends the step, whatever the model does
        is_sloped, is_still = gradients.any(axis=1), ~sets.reach.any(axis=1)
        holds = is_sloped & agrees & np.isfinite(here.gradients).all(axis=1)
        return _Trial(np.asarray(is_sloped), holds | is_still, here.masks)

    def run(self, way: _Way, rows: Ints, budget: float) -> None:
        """A budget above 1 goes evenly into more runs and longer ones."""
        steps = round(way.steps * math.sqrt(max(budget, 1)))
        for number in range(math.ceil(way.runs * min(budget, math.sqrt(budget)))):
            if len(rows := rows[~self.found[rows]]):
                self._descend(way.probe, rows, number, steps)

    @np.errstate(invalid="ignore", over="ignore")
    def _descend(self, probe: _Probe, rows: Ints, number: int, steps: int) -> None:
        sets = self._sets.take(rows)
        positions = sets.scattered(self._keys[rows], number) if number else sets.origins
        for step in range(steps + 1):
            check_in()
            aims = self._aims[rows, (number - 1) % len(self._aims.T)] if number else None
            aim = partial(_weights, self._margins.take(rows), aims)
            here = probe(sets, positions, aim if step < steps else None)
            self._keep(rows, positions, here.scores)
            going = ~self.found[rows]
            if step == steps or not going.any():
                return
            assert here.gradients is not None
            size = 0.03 + (1 + math.cos(math.pi * step / steps)) / 2  # from across the set to a fine step
            is_sound = np.isfinite(here.gradients.sum())
            positions = sets.step(
                positions, here.gradients if is_sound else np.nan_to_num(here.gradients), size
            )
            if not going.all():
                sets, positions, rows = sets.take(going), positions[going], rows[going]

    def _keep(self, rows: Ints, positions: Floats, scores: Floats) -> None:
        leads = -_values(self._margins.take(rows), scores).min(axis=1)
        worse = leads > self._leads[rows]
        self.positions[rows[worse]], self._leads[rows[worse]] = positions[worse], leads[worse]


def _values(margins: Margins, scores: Floats) -> Floats:
    """Each margin at the scores. A row whose label the model never gives fails anywhere."""
    plus, minus = (np.take_along_axis(scores.clip(-_FAR, _FAR), each, axis=1) for each in margins[:2])
    return np.where(margins.plus < 0, -_FAR, plus - minus + margins.offset)


def _weights(margins: Margins, aims: Ints | None, scores: Floats) -> Floats:
    """On the scores, for the opposite of one margin of each row: by default the least."""
    rows, weights = np.arange(len(scores)), np.zeros(scores.shape)
    aims = _values(margins, scores).argmin(axis=1) if aims is None else aims
    weights[rows, margins.minus[rows, aims]] += 1
    weights[rows, margins.plus[rows, aims]] -= 1
    return weights


def _size(scores: Floats) -> Floats:
    return np.asarray(np.abs(np.nan_to_num(scores, posinf=0.0, neginf=0.0)).max(axis=1))
