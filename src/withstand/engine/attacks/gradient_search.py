"""The search for a network's counterexamples by projected gradient steps.

Each run climbs the lead of one rival class over the label, which unlike cross-entropy does not flatten out for
a confident network. The first run starts at the row and follows whichever rival leads. Later runs start at
random, and aim at the row's strongest rivals in turn.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from withstand.arrays import Keys
from withstand.engine.device import UnitSets

RUNS = 4
STEPS = 12  # in a run
_CLEAR = 1e-4  # a lead of this share of the scores survives rounding, and ends a row's search

Logits = Callable[[Tensor], Tensor]


class GradientSearch:
    """Keeps each row's worst position so far, the best rival's lead there, and whether it ever met a slope."""

    def __init__(self, logits: Logits, space: UnitSets, labels: Tensor, keys: Keys) -> None:
        self._logits, self._space, self._labels, self._keys = logits, space, labels, keys
        self.positions = space.origins()
        with torch.no_grad():
            scores = logits(space.inputs(self.positions))
        gaps = rival_gaps(scores, labels)
        self._rivals = gaps.argsort(dim=1, descending=True, stable=True)[:, :-1]
        self._clear = _CLEAR * scores.nan_to_num(0, 0, 0).abs().amax(dim=1)
        self.leads = gaps.amax(dim=1)
        self.sloped = torch.zeros_like(labels, dtype=torch.bool)

    def run(self, budget: float) -> None:
        """A budget above 1 goes evenly into more runs and longer ones."""
        runs = math.ceil(RUNS * min(budget, math.sqrt(budget)))
        steps = round(STEPS * math.sqrt(max(budget, 1)))
        for number in range(runs):
            start = self._space.scattered(self._keys, number) if number else self._space.origins()
            targets = self._rivals[:, (number - 1) % self._rivals.shape[1]] if number else None
            self._climb(start, targets, steps)

    def _climb(self, start: Tensor, targets: Tensor | None, steps: int) -> None:
        active = torch.nonzero(self.leads <= self._clear)[:, 0]
        positions = start[active]
        for step in range(steps + 1):
            if not len(active):
                return
            space = self._space.take(active)
            gaps = rival_gaps(self._logits(space.inputs(positions.requires_grad_())), self._labels[active])
            leads = gaps.amax(dim=1)
            self._keep(active, positions.detach(), leads.detach())
            going = self.leads[active] <= self._clear[active]
            if step == steps or not going.any():
                return
            gradients = slopes(leads if targets is None else gaps.gather(1, targets[active, None]), positions)
            if gradients is None:
                return
            self.sloped[active] |= gradients.any(dim=1)
            size = 0.03 + (1 + math.cos(math.pi * step / steps)) / 2  # from across the set to a fine step
            positions, active = space.step(positions.detach(), gradients, size)[going], active[going]

    def _keep(self, active: Tensor, positions: Tensor, leads: Tensor) -> None:
        worse = leads > self.leads[active]
        self.positions[active[worse]], self.leads[active[worse]] = positions[worse], leads[worse]


def rival_gaps(scores: Tensor, labels: Tensor) -> Tensor:
    """How far each class's score is above the label's, and −∞ for the label itself."""
    own = labels[:, None]
    return (scores - scores.gather(1, own)).scatter(1, own, -math.inf)


def slopes(values: Tensor, positions: Tensor) -> Tensor | None:
    """Each row's gradient, or None if autograd has none. The weights' own gradients are not touched."""
    try:
        return torch.autograd.grad(values.sum(), positions)[0].nan_to_num_()
    except RuntimeError:
        return None
