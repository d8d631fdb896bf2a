"""What a prover needs to know of a measure: something that holds each row's set."""

import math
from typing import NamedTuple, Self

import numpy as np

from withstand.arrays import Floats
from withstand.data.schema import Schema
from withstand.perturbations.product import Product


class Enclosure(NamedTuple):
    """Each row's set lies in a box, on the values that a product of columns allows, and perhaps in a ball.

    A missing value has NaN for both ends. One that may become missing has `GAP`, or a category's code for it.
    """

    lower: Floats  # (rows, columns)
    upper: Floats
    product: Product  # only its steps and swaps count: a column that has neither takes every value between its ends
    radii: Floats  # the ball is ‖change/radii‖ ≤ the scale
    norm: float  # infinite if there is no ball. At 0, each change counts as 1/radius

    @classmethod
    def box(cls, schema: Schema, lower: Floats, upper: Floats) -> Self:
        """Every point between two ends."""
        return cls(lower, upper, Product.of(schema), np.zeros(schema.width), math.inf)
