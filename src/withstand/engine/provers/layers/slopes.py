"""Raising a relaxation's bound by gradient steps on its free choices (α- and β-CROWN: Xu et al. and Wang et al., 2021).

Any slope between a rectifier's two is a line below it. And where a unit is taken to have one sign, any multiple of that
fact may be taken off the margin. So each step's bound is sound, however the choices were found.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.engine.evidence import put
from withstand.models.graph.relaxation import Bound, Lines, Relaxation

_FIRST_STEP, _DECAY, _MOMENTUM = 0.5, 0.8, 0.5
_FULL_STEP = 0.125  # the share of its span from which a unit's input moves its choice by a whole step
_UNDER = 0.1  # what a line below a unit is taken to lose, beside one above


class Branches(NamedTuple):
    """Margins, each on the part of its row's set where some units have a given sign. Units are in the blocks' order."""

    owners: Ints
    on_scores: Floats
    offsets: Floats
    signs: Ints  # 1, −1, or 0 for a unit that is free
    choices: Floats  # the slope below a free unit, and the multiplier of any other

    def take(self, which: Ints | Bools | slice) -> "Branches":
        return Branches._make(each[which] for each in self)


class Best(NamedTuple):
    """For each branch, the highest bound that was found: margin ≥ weights @ features + constant ≥ least."""

    least: Floats
    weights: Floats
    constant: Floats
    choices: Floats
    losses: Floats  # about how much of the bound each unit's relaxation costs


class Slopes:
    """The optimiser, for the rows of one relaxation."""

    def __init__(self, relaxation: Relaxation) -> None:
        self.relaxation, self.blocks = relaxation, relaxation.core.blocks[:-1]
        ends = np.cumsum([0, *(len(block.bias) for block in self.blocks)]).tolist()
        self.places = [slice(*pair) for pair in pairwise(ends)]
        nothing = np.zeros((len(relaxation.is_known), 0))
        self.under, self.over, self.lift = (
            np.hstack([nothing, *(lines[:3][field] for lines in relaxation.lines)]) for field in range(3)
        )
        self.widths = np.hstack([nothing, *(span.width for span in relaxation.spans[:-1])])
        self.leak = np.concatenate(
            [[], *(np.broadcast_to(each.leak, len(each.bias)) for each in self.blocks)]
        )

    def roots(self, owners: Ints, on_scores: Floats, offsets: Floats) -> Branches:
        """Margins on the whole of their rows' sets."""
        choices = self.under[owners]
        return Branches(owners, on_scores, offsets, np.zeros(choices.shape, np.int8), choices)

    @np.errstate(all="ignore")
    def raised(self, branches: Branches, steps: int) -> Best:
        """The best of so many bounds on each branch. One that is positive gets no more."""
        owners, signs = branches.owners, branches.signs
        is_free = (signs == 0) & (self.lift[owners] > 0)
        over = np.where(signs == 0, self.over[owners], np.where(signs > 0, 1.0, self.leak))
        per_width = 1 / (_FULL_STEP * self.widths[owners] + 1e-300)
        state = _State(branches, over, self.lift[owners] * is_free, is_free, per_width, np.zeros(over.shape))
        active, best = np.arange(len(owners)), None
        for step in range(steps):
            lines, owners = state.lines(), state.branches.owners
            bound = self.relaxation.bound(state.branches.on_scores, owners, partial(self._of_block, lines))
            bound = bound._replace(constant=bound.constant + state.branches.offsets)
            least = self.relaxation.least(bound, owners)
            pulls = np.zeros(lines.lift.shape)
            for at, pull in bound.pulls.items():
                pulls[:, self.places[at]] = pull
            losses = np.maximum(-pulls, _UNDER * pulls) * lines.lift
            found = Best(least, bound.weights, bound.constant, state.branches.choices, losses)
            if best is None:
                best = found._replace(choices=found.choices.copy())
            else:
                is_better = least > best.least[active]
                put(best, active[is_better], Best._make(each[is_better] for each in found))
            goes_on = ~(least > 0)
            if step == steps - 1 or not goes_on.any():
                break
            state = self._stepped(
                state, pulls, self._inputs(bound, owners, lines), _FIRST_STEP * _DECAY**step
            )
            if not goes_on.all():
                state, active = state.take(goes_on), active[goes_on]
        assert best is not None
        return best

    def _of_block(self, lines: Lines, at: int) -> Lines:
        return Lines._make(each[:, self.places[at]] for each in lines if each is not None)

    def _inputs(self, bound: Bound, owners: Ints, lines: Lines) -> Floats:
        """Each unit's input where the bound is least, in the network that has its lines for rectifiers."""
        sources, inputs = [self.relaxation.domain.lowest(bound.weights, owners)], np.zeros(lines.lift.shape)
        for at, (block, place) in enumerate(zip(self.blocks, self.places, strict=True)):
            inputs[:, place] = own = block.of(sources)
            above = own * lines.over[:, place] + lines.lift[:, place]
            sources.append(np.where(bound.pulls.get(at, 0.0) < 0, above, own * lines.under[:, place]))
        return inputs

    def _stepped(self, state: "_State", pulls: Floats, inputs: Floats, size: float) -> "_State":
        """A choice's gradient is a multiple of its unit's input, which is measured against that unit's span."""
        signs, choices = state.branches.signs, state.branches.choices
        direction = np.clip(inputs * state.per_width, -1, 1) * np.where(
            signs == 0, pulls > 0, -signs * np.abs(pulls)
        )
        velocity = _MOMENTUM * state.velocity + direction
        choices = np.nan_to_num(choices + size * velocity)
        choices = np.where(signs == 0, np.clip(choices, self.leak, 1), np.maximum(choices, 0))
        return state._replace(branches=state.branches._replace(choices=choices), velocity=velocity)


class _State(NamedTuple):
    branches: Branches
    over: Floats
    lift: Floats
    is_free: Bools  # whether a unit may still have either sign
    per_width: Floats
    velocity: Floats

    def lines(self) -> Lines:
        choices = self.branches.choices
        return Lines(
            np.where(self.is_free, choices, self.over), self.over, self.lift, self.branches.signs * choices
        )

    def take(self, which: Bools) -> "_State":
        return _State._make([self.branches.take(which), *(each[which] for each in self[1:])])
