"""A perturbation that the package has never heard of: readings fade towards zero."""

from dataclasses import dataclass

import numpy as np

from withstand.data.schema import Schema
from withstand.perturbations.base import Measure, Perturbation
from withstand.perturbations.enclosure import Enclosure
from withstand.perturbations.wording import Description
from withstand.randomness import uniforms


@dataclass(repr=False, eq=False)
class Fade(Perturbation):
    """Each reading loses up to a `share` of itself, uniformly and on its own."""

    share: float

    def scaled(self, factor):
        return Fade(self.share * factor)

    def _measure(self, schema):
        return Fading(schema, np.full(schema.width, self.share))


@dataclass(eq=False)
class Fading(Measure):
    schema: Schema
    shares: np.ndarray

    def draw(self, rows, keys, start, count):
        width = self.schema.width
        chances = uniforms(np.ascontiguousarray(keys), start * width, count * width)
        return rows[:, None] * (1 - self.shares * chances.reshape(len(rows), count, width))

    def enclosure(self, rows, scale=1.0):
        faded = rows * (1 - self.shares * np.reshape(scale, (-1, 1)))
        return Enclosure.box(self.schema, np.minimum(rows, faded), np.maximum(rows, faded))

    def contains(self, rows, points):
        lower, upper = self.enclosure(rows)[:2]
        return ((lower <= points) & (points <= upper)).all(axis=1)

    def scaled(self, factor):
        return Fading(self.schema, self.shares * factor)

    def describe(self):
        return Description(f"Each reading fades by up to {self.shares.max():.0%}.")
