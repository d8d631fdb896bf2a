"""A ReLU network in the form that proofs use: all that lies between two rectifiers is one affine block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Floats

Matrix = Any  # an array of doubles, or a sparse one


class Term(NamedTuple):
    """What a block takes from one `source`: 0 for the features, and k + 1 for the rectified block k."""

    source: int
    weights: Matrix  # (outputs, inputs)
    sizes: Matrix  # the weights that the same layers would have if nothing in them cancelled


@dataclass(eq=False)
class Block:
    """The sum of its `terms` and its `bias`. Unless it is the last, a rectifier follows it."""

    terms: Sequence[Term]
    bias: Floats
    bias_size: Floats
    roundings: int  # the most that any product meets on its way into an output
    gain: float  # no number that is formed on the way exceeds this times the largest input, or 1
    leak: Any = 0.0  # the rectifier's slope below zero, from 0 to 1: one number, or one for each output

    @cached_property
    def absolute(self) -> dict[int, Matrix]:
        """The weights without their signs, by source."""
        return {at: abs(weights) for at, weights, _ in self.terms}

    def of(self, sources: Sequence[Floats]) -> Floats:
        return np.asarray(sum((sources[at] @ weights.T for at, weights, _ in self.terms), self.bias))

    def rectified(self, values: Floats) -> Floats:
        return np.asarray(np.maximum(values, self.leak * values))


@dataclass(eq=False)
class Layers:
    """A class's score is its `base` plus an output of the last block. `cores.layers.Wiring` makes one."""

    blocks: Sequence[Block]
    width: int  # the number of features
    base: Floats
    ties_to_last: bool = False
    epsilon: float = 2.0**-23  # of the floats in which the source computes

    @property
    def units(self) -> int:
        """How many rectifiers it has."""
        return sum(len(block.bias) for block in self.blocks[:-1])

    @property
    def values_a_row(self) -> int:
        """About how many a bound keeps in one array: the features, the units, and some for each pair of classes."""
        return self.width + self.units + len(self.base) ** 2 // 8

    def forward(self, features: Floats) -> list[Floats]:
        """Each block's outputs, before its rectifier."""
        sources, outputs = [features], []
        for block in self.blocks:
            outputs.append(block.of(sources))
            sources.append(block.rectified(outputs[-1]))
        return outputs

    def scores(self, features: Floats) -> Floats:
        """The score of each class, for each row of features."""
        return np.asarray(self.forward(features)[-1] + self.base)

    def gradients(self, outputs: Sequence[Floats], on_scores: Floats) -> Floats:
        """Those of each row's weighted scores with respect to its features, given what `forward` found."""
        pulls: list[Any] = [0.0] * len(self.blocks)
        pull = on_scores
        for at in reversed(range(len(self.blocks))):
            if at < len(self.blocks) - 1:
                pull = pulls[at + 1] * np.where(outputs[at] > 0, 1.0, self.blocks[at].leak)
            for source, weights, _ in self.blocks[at].terms:
                pulls[source] = pulls[source] + pull @ weights
        return np.asarray(pulls[0])
