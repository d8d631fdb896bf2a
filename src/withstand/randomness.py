"""Counter-based random numbers.

Each row has a 64-bit key, and its n-th number is a hash (SplitMix64) of that key and n. Draws can so be made
in any order, on any worker, and made again instead of stored.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from withstand.arrays import Floats, Ints, Keys
from withstand.errors import check_count
from withstand.kernels import inlined, kernel


class Stream(IntEnum):
    """Purposes whose draws must be independent, even under one seed."""

    AUDIT = 0
    SEARCH = 1
    TRAINING = 2
    PREDICTION = 3
    SELECTION = 4
    CERTIFICATION = 5
    SUBSAMPLE = 6
    TRIPWIRE = 7


def seed_from(random_state: Any) -> int:
    """A seed from a whole number, a NumPy generator of either kind, or None for a fresh one."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    if isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return check_count("the seed", random_state, least=0, most=2**64 - 1)


def row_keys(seed: int, positions: Ints, stream: int = Stream.AUDIT) -> Keys:
    """A key for each row that depends on the seed, the stream and the row's position alone."""
    root = subkeys(subkeys(np.array([seed], dtype=np.uint64), 0), stream)
    return subkeys(root, positions)


def content_keys(seed: int, rows: Floats, stream: int) -> Keys:
    """A key for each row that depends on its values, not on where it stands."""
    keys = row_keys(seed, np.zeros(len(rows), dtype=np.int64), stream)
    canonical = np.where(np.isnan(rows), np.nan, rows + 0.0)  # one bit pattern for NaN, and one for zero
    _absorb(keys, np.ascontiguousarray(canonical).view(np.uint64))
    return keys


def subkeys(keys: Keys, tags: int | Ints) -> Keys:
    """Keys that are independent of `keys`, and of the subkeys under any other tag."""
    parents, counters = np.broadcast_arrays(keys, np.asarray(tags).astype(np.uint64))
    children = parents.copy()
    _absorb(children.reshape(-1), counters.reshape(-1, 1).copy())
    return children


def uniforms(keys: Keys, start: int, count: int) -> Floats:
    """Numbers `start` to `start + count` of each key, uniform on (0, 1), with shape (keys, count)."""
    out = np.empty((len(keys), count))
    _fill_uniforms(keys, start, out)
    return out


@inlined
def bits(key: Any, counter: Any) -> Any:
    """64 random bits."""
    state = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inlined
def subkey(key: Any, tag: Any) -> Any:
    """One entry of `subkeys`."""
    return bits(bits(~np.uint64(key), tag), 0)


@inlined
def uniform(key: Any, counter: Any) -> float:
    """Uniform on (0, 1), ends excluded."""
    return (float(np.int64(bits(key, counter) >> np.uint64(12))) + 0.5) * 2.0**-52


@inlined
def normal(key: Any, counter: Any) -> float:
    """Standard normal (Box and Muller), from the key's numbers `counter` and `counter + 1`."""
    radius = math.sqrt(-2.0 * math.log(uniform(key, counter)))
    return radius * math.cos(2.0 * math.pi * uniform(key, counter + 1))


@kernel
def _absorb(keys: Keys, words: Keys) -> None:
    for row in range(len(keys)):
        for column in range(words.shape[1]):
            keys[row] = subkey(keys[row], words[row, column])


@kernel
def _fill_uniforms(keys: Keys, start: int, out: Floats) -> None:
    for row in range(len(keys)):
        for index in range(out.shape[1]):
            out[row, index] = uniform(keys[row], start + index)
