"""Standard normal numbers from a key and a counter, by the ziggurat of Marsaglia and Tsang.

Layers of equal area cover the density. Nearly every draw lands in the part of a layer that lies wholly under it, and
costs one hash and one product.
"""

import math
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.kernels import inlined, subroutine
from withstand.randomness import bits, subkey, uniform

_LAYERS = 1024
_TAIL = 4.038849846109505  # where the base layer's tail begins, if the layers are to reach the peak


def _widths() -> Floats:
    """From the base up. The base counts as a rectangle that has the area of its tail too."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


@inlined
def _in_a_layer(word: Any) -> tuple[Any, float]:
    """The low bits pick a layer, and the high ones a signed place across it."""
    layer = word & np.uint64(_LAYERS - 1)
    return layer, float(np.int64(word) >> 11) * 2.0**-52 * _WIDTHS[layer]


@subroutine
def fill_normals(key: Any, first: int, stride: int, out: Floats) -> None:
    """The key's normal numbers `first`, `first + stride` and so on. The first loop has no branch, and vectorises."""
    for index in range(len(out)):
        layer, value = _in_a_layer(bits(key, first + stride * index))
        out[index] = value if abs(value) < _WIDTHS[layer + np.uint64(1)] else np.nan
    for index in range(len(out)):
        if math.isnan(out[index]):
            layer, value = _in_a_layer(bits(key, first + stride * index))
            out[index] = _at_the_edge(subkey(key, first + stride * index), layer, value)


@subroutine
def _at_the_edge(key: Any, layer: Any, value: float) -> float:
    """Keep a draw if it lies under the density, and otherwise draw again."""
    counter = 0
    while layer > 0:
        low, high = _HEIGHTS[layer], _HEIGHTS[layer + np.uint64(1)]
        if low + uniform(key, counter) * (high - low) < math.exp(-value * value / 2):
            return value
        layer, value = _in_a_layer(bits(key, counter + 1))
        if abs(value) < _WIDTHS[layer + np.uint64(1)]:
            return value
        counter += 2
    while True:
        beyond = -math.log(uniform(key, counter)) / _TAIL
        if -2 * math.log(uniform(key, counter + 1)) > beyond * beyond:
            return math.copysign(_TAIL + beyond, value)
        counter += 2
