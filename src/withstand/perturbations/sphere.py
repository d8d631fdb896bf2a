"""Draws in an ℓ2 ball, several at a time.

The C library's logarithm and cosine take one number at a time, and most of a draw's cost. Series that the compiler
can vectorise stand in for them here. They are as exact, so the draws agree with `ball`'s to about 10⁻¹⁵ of the radius.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from withstand.arrays import Floats, Keys
from withstand.kernels import INLINED, inlined, kernel, subroutine
from withstand.randomness import bits, subkey

_ONE, _ROOT_HALF, _SHIFT = (np.float64(each).view(np.uint64) for each in (1.0, math.sqrt(0.5), 2.0**52))
_FRACTION = np.uint64(2**52 - 1)
_ARTANH = tuple(2 / (2 * power + 1) for power in range(10))
_SINE = tuple((-1) ** power / math.factorial(2 * power + 1) for power in range(10))


@inlined
def _as_double(word: Any) -> Any:
    return np.uint64(word).view(np.float64)


@inlined
def _uniform(key: Any, counter: int) -> Any:
    """`randomness.uniform` to the bit. Few processors can turn a vector of 64-bit integers into floats."""
    return _as_double(bits(key, counter) >> np.uint64(12) | _ONE) - (1 - 2.0**-53)


@register_jitable(**INLINED, fastmath={"contract"})  # which allows fused multiplications and additions
def _series(terms: tuple[float, ...], square: float) -> float:
    """Estrin's scheme for ten terms. In Horner's, each step would wait for the one before."""
    fourth = square * square
    eighth = fourth * fourth
    low = (terms[0] + terms[1] * square) + (terms[2] + terms[3] * square) * fourth
    high = (terms[4] + terms[5] * square) + (terms[6] + terms[7] * square) * fourth
    return low + (high + (terms[8] + terms[9] * square) * eighth) * eighth


@inlined
def _log(value: float) -> float:
    """From value = 2^exponent · mantissa, with a mantissa from √½ to √2."""
    word = np.float64(value).view(np.uint64) + (_ONE - _ROOT_HALF)
    exponent = _as_double(word >> np.uint64(52) | _SHIFT) - (2.0**52 + 1023)
    mantissa = _as_double((word & _FRACTION) + _ROOT_HALF)
    ratio = (mantissa - 1) / (mantissa + 1)
    return float(exponent * math.log(2.0) + ratio * _series(_ARTANH, ratio * ratio))


@inlined
def _cosine_of_turns(turns: float) -> float:
    angle = 2 * math.pi * (abs(turns - 0.5) - 0.25)
    return angle * _series(_SINE, angle * angle)


@subroutine
def _fill_uniforms(keys: Keys, counter: int, out: Floats) -> None:
    for draw in range(len(keys)):
        out[draw] = _uniform(keys[draw], counter)


@subroutine
def _fill_exponentials(keys: Keys, counter: int, out: Floats) -> None:
    _fill_uniforms(keys, counter, out)
    for draw in range(len(keys)):
        out[draw] = -_log(out[draw])


@kernel
def fill_draws(
    radii: Floats, rows: Floats, keys: Keys, start: int, own: Keys, room: Floats, out: Floats
) -> None:
    """`out` is (rows, columns, draws). `own`, and each of the two rows of `room`, hold a block of draws.

    The loops are short, so that the processor can overlap their rounds.
    """
    totals, turns = room[0], room[1]
    for row in range(len(rows)):
        for first in range(0, out.shape[2], len(own)):
            size, key = min(len(own), out.shape[2] - first), keys[row]
            for draw in range(size):
                own[draw] = subkey(key, start + first + draw)
            _fill_exponentials(own[:size], 0, totals)
            for column in range(len(radii)):
                if radii[column] > 0:
                    values = out[row, column][first:]
                    _fill_exponentials(own[:size], 2 * column + 1, values)
                    _fill_uniforms(own[:size], 2 * column + 2, turns)
                    for draw in range(size):
                        values[draw] = math.sqrt(values[draw]) * _cosine_of_turns(turns[draw])
                        totals[draw] += values[draw] * values[draw]
            for draw in range(size):
                totals[draw] = 1 / math.sqrt(totals[draw])
            for column in range(len(radii)):
                values, radius, centre = out[row, column][first:], radii[column], rows[row, column]
                for draw in range(size):
                    values[draw] = values[draw] * (radius * totals[draw]) + centre if radius > 0 else centre
