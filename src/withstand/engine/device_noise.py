"""Counter-based noise on a PyTorch device.

It hashes as `withstand.randomness` does, but gets two values from each 64-bit word, and leaves the arithmetic
to the device. No generator is involved, so a draw depends on its row's key and its own number alone.
"""

import math

import numpy as np
import torch
from torch import Tensor

from withstand.arrays import Keys
from withstand.kernels import kernel
from withstand.randomness import bits

_STRIDE, _FIRST_MIX, _SECOND_MIX = (
    word - 2**64 for word in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def signed_uniforms(keys: Keys, start: int, count: int, like: Tensor) -> Tensor:
    """Uniform on [−1, 1], with shape (keys, count, columns of `like`), and the type and device of `like`."""
    width = like.shape[-1]
    halves = _draw_words(keys, start, count, width, like.device).view(torch.int32)
    return halves[..., :width].to(like.dtype).mul_(2.0**-31)


def normals(keys: Keys, start: int, count: int, like: Tensor, spare: int = 0) -> Tensor:
    """Standard normal (Box and Muller), shaped as `signed_uniforms` with `spare` more columns.

    The radius gets 40 of a word's bits, so the tails reach 7.5 standard deviations. The 24 bits of a single
    precision uniform would stop at 5.8, and so lose about one in 200 draws of a 224 × 224 colour image.
    """
    width = like.shape[-1] + spare
    words = _draw_words(keys, start, count, width, like.device)
    angles = (words >> 40).to(like.dtype).mul_(math.pi * 2.0**-23)
    radii = words.bitwise_and_(2**40 - 1).to(like.dtype).add_(0.5).mul_(2.0**-40).log_().mul_(-2).sqrt_()
    return torch.cat([angles.cos().mul_(radii), angles.sin_().mul_(radii)], dim=2)[..., :width]


def hashed_words(keys: Keys, start: int, count: int, device: torch.device) -> Tensor:
    """`randomness.bits` of each key at `start` to `start + count`, by tensor operations, which wrap around."""
    counters = torch.arange(start + 1, start + count + 1, device=device)
    state = torch.tensor(keys.view(np.int64), device=device)[:, None] + counters * _STRIDE
    return _folded(_folded(_folded(state, 30).mul_(_FIRST_MIX), 27).mul_(_SECOND_MIX), 31)


def _folded(state: Tensor, shift: int) -> Tensor:
    """state ^ (state >> shift), for the unsigned number that has these bits."""
    return state.bitwise_xor_((state >> shift).bitwise_and_(2 ** (64 - shift) - 1))


def _draw_words(keys: Keys, start: int, count: int, width: int, device: torch.device) -> Tensor:
    pairs, keys = (width + 1) // 2, np.ascontiguousarray(keys)
    if device.type == "cpu":  # the same words in one pass over memory
        out = np.empty((len(keys), count * pairs), dtype=np.uint64)
        _fill_words(keys, start * pairs, out)
        words = torch.from_numpy(out.view(np.int64))
    else:
        words = hashed_words(keys, start * pairs, count * pairs, device)
    return words.reshape(len(keys), count, pairs)


@kernel
def _fill_words(keys: Keys, start: int, out: Keys) -> None:
    for row in range(len(keys)):
        key = keys[row]
        for index in range(out.shape[1]):
            out[row, index] = bits(key, start + index)
