"""The halfspace in the plane with the fewest rows whose error mass is above ρ, by turning a line.

A row is right if its signed score is at least q(w), the noise's quantile. A best line can be moved until some
negative row, the pivot, is only just right. With the pivot fixed, each other row is right on one arc of
directions, so the best direction is the one that most arcs cover.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.theory.plane_noise import PlaneNoise, Square

_TURN = 2 * math.pi
_THINNEST = 1e-9  # of the ranges of directions that are looked at, in radians
_PAIRS = 200_000  # of rows, at a time

Quantile = Callable[[Floats], Floats]


def best_line(
    points: Floats, positive: Bools, noise: PlaneNoise, moving: Bools, rho: float, tick: Callable[[], object]
) -> tuple[Floats, float]:
    """The weights and the bias. `tick` is called now and then, and may raise an error."""

    def quantile(normals: Floats) -> Floats:
        return noise.quantile(normals * moving, min(rho, 1 - rho))

    is_round = moving.all() and not isinstance(noise, Square)
    arcs = partial(_round_arcs if is_round else _arcs, quantile=quantile)
    best, angle, negatives = (-1, 0.0), 0.0, points[~positive]
    step = max(_PAIRS // len(points), 1)
    for first in range(0, len(negatives), step):
        tick()
        pivots = negatives[first : first + step, None]
        behind, ahead = pivots - negatives, points[positive] - pivots
        own = _angles(behind) - _TURN / 4, np.where(behind.any(axis=2), _TURN / 2, _TURN)
        start, length = arcs(ahead if rho <= 0.5 else -ahead)
        other = (start, length) if rho <= 0.5 else (start + length, _TURN - length)
        count, width, middle = _most_covered(*(np.hstack(pair) for pair in zip(own, other, strict=True)))
        if (count, width) > best:
            best, angle = (count, width), middle
    weights = np.array([math.cos(angle), math.sin(angle)])
    needed = float(quantile(weights)) * (1 if rho <= 0.5 else -1)
    return _with_best_bias(weights, points @ weights - np.where(positive, needed, -needed), positive)


def _angles(vectors: Floats) -> Floats:
    return np.asarray(np.arctan2(vectors[..., 1], vectors[..., 0]))


def _round_arcs(gaps: Floats, quantile: Quantile) -> tuple[Floats, Floats]:
    """`_arcs`, in closed form for a quantile that is the same in every direction."""
    needed, lengths = 2 * float(quantile(np.array([1.0, 0.0]))), np.hypot(gaps[..., 0], gaps[..., 1])
    halves = np.arccos(np.divide(needed, lengths, out=np.ones(lengths.shape), where=lengths > needed))
    return _angles(gaps) - halves, 2 * halves


def _arcs(gaps: Floats, quantile: Quantile) -> tuple[Floats, Floats]:
    """The start and the length of the arc of directions w with w·gap > 2q(w).

    The directions within a right angle of a gap are (1 − |t|)·along + t·across. Since q is convex, the arc is
    one interval of t. A ternary search finds a point of it, and bisection finds its ends.
    """
    shape, gaps = gaps.shape[:-1], gaps.reshape(-1, 2)
    lengths = np.hypot(*gaps.T)
    along = gaps / np.where(lengths > 0, lengths, 1)[:, None]
    across = along[:, ::-1] * [-1, 1]

    def needed(t: Floats, which: Bools | slice = slice(None)) -> Floats:
        """The length that a gap needs in this direction. It falls and then rises."""
        forward = 1 - np.abs(t)
        return 2 * quantile(forward[:, None] * along[which] + t[:, None] * across[which]) / forward

    inside = np.zeros(len(gaps))
    short = needed(inside) >= lengths
    low, high = np.full((2, short.sum()), [[-1.0], [1.0]])
    for _ in range(45):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        falls = needed(left, short) > needed(right, short)
        low, high = np.where(falls, left, low), np.where(falls, high, right)
    inside[short] = (low + high) / 2
    ends = []
    for side in (-1.0, 1.0):
        end, step = inside.copy(), side - inside
        for _ in range(36):
            step /= 2
            end += step * (needed(end + step) < lengths)
        ends.append(np.arctan2(end, 1 - np.abs(end)))
    return (_angles(gaps) + ends[0]).reshape(shape), (ends[1] - ends[0]).reshape(shape)


def _most_covered(starts: Floats, lengths: Floats) -> tuple[int, float, float]:
    """Over all pivots: the most arcs that share a range of directions, the widest such range, and its middle."""
    starts = starts % _TURN
    wraps = starts + lengths >= _TURN
    events = np.hstack([starts, np.where(wraps, starts + (lengths - _TURN), starts + lengths)])
    order = np.argsort(events, axis=1)
    events = np.take_along_axis(events, order, axis=1)
    counts = wraps.sum(axis=1, keepdims=True) + np.cumsum(np.where(order < starts.shape[1], 1, -1), axis=1)
    widths = np.diff(events, axis=1, append=events[:, :1] + _TURN)
    best = np.argmax(np.where(widths > _THINNEST, counts + widths / (2 * _TURN), -1))
    return int(counts.flat[best]), float(widths.flat[best]), float(events.flat[best] + widths.flat[best] / 2)


def _with_best_bias(weights: Floats, limits: Floats, positive: Bools) -> tuple[Floats, float]:
    """A positive row is right if the cut is below its limit, and a negative one if it is above."""
    order = np.argsort(limits)
    limits, gains = limits[order], np.cumsum(np.where(positive[order], -1, 1))
    gains = np.where(np.diff(limits) > 0, gains[:-1], -np.inf).tolist()
    constant = max(0, len(positive) - 2 * int(positive.sum()))
    if max(gains, default=-np.inf) <= constant:
        return np.zeros(2), -1.0 if constant else 1.0
    best = int(np.argmax(gains))
    return weights, -float(limits[best] + limits[best + 1]) / 2
