"""The chance that noise, projected on a weight vector, exceeds a margin.

Each function takes the margins s and a matrix of sizes a, where a_j = |weight|·radius of column j. It returns
the chance and a bound on its error.
"""

import cmath
import math

import numpy as np
from scipy.special import betainc, ndtr

from withstand.arrays import Floats
from withstand.kernels import kernel

_EPSILON = 2.0**-52
_WANTED = 1e-11
_WANTED_SHARE = 1e-7  # of the tail itself
_FAR = 1e-4  # a tail below this may need more than the plain series
_MOST_TERMS = 2**15
_MOST_CORNERS = 10  # columns, for the sum over corners


def gaussian_tail(margins: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Φ(−s/‖a‖), kept above zero as it truly is."""
    return np.maximum(ndtr(-margins / np.linalg.norm(sizes, axis=1)), 1e-300), np.zeros(len(margins))


def round_ball_tail(margins: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The share of an ℓ2 ball in a cap. Every column of the ball counts, whatever its weight."""
    heights = np.clip(margins / np.linalg.norm(sizes, axis=1), -1, 1)
    shape = (sizes.shape[1] + 1) / 2
    return betainc(shape, shape, (1 - heights) / 2), np.zeros(len(margins))


def diamond_tail(margins: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The share of an ℓ1 ball: ½·Σ_j (1 − s/a_j)₊^d·Π_{k≠j} a_j²/(a_j² − a_k²).

    The terms cancel when sizes are close, and the error is infinite when they repeat.
    """
    dimension, depth = sizes.shape[1], np.abs(margins)
    total, error = np.zeros(len(margins)), np.zeros(len(margins))
    with np.errstate(all="ignore"):
        for column, size in enumerate(sizes.T):
            others = np.delete(sizes, column, axis=1)
            ratios = size[:, None] ** 2 / ((size[:, None] - others) * (size[:, None] + others))
            term = np.where(size > depth, ((size - depth) / size) ** dimension * ratios.prod(axis=1) / 2, 0.0)
            total, error = total + term, error + np.abs(term) * 8 * dimension * _EPSILON
    return np.where(margins < 0, 1 - total, total), np.nan_to_num(error, nan=np.inf)


def box_tail(margins: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The tail of a sum of independent uniforms on [−a_j, a_j]."""
    tails, errors = np.empty(len(margins)), np.empty(len(margins))
    _fill_box_tails(np.abs(margins), np.ascontiguousarray(np.sort(sizes, axis=1)[:, ::-1]), tails, errors)
    if len(far := np.flatnonzero((margins > 0) & (errors > _WANTED_SHARE * tails) & (tails < _FAR))):
        again, smaller = np.empty(len(far)), np.empty(len(far))
        _fill_far_tails(margins[far], np.ascontiguousarray(sizes[far]), again, smaller)
        better = smaller < errors[far]
        tails[far[better]], errors[far[better]] = again[better], smaller[better]
    return np.where(margins < 0, 1 - tails, tails), errors


@kernel
def _fill_box_tails(margins: Floats, sizes: Floats, tails: Floats, errors: Floats) -> None:
    for row in range(len(margins)):
        count, total = 0, 0.0
        while count < sizes.shape[1] and sizes[row, count] > 0:
            total += sizes[row, count]
            count += 1
        margin, largest = margins[row], sizes[row, 0]
        tail, error = 0.0, np.inf
        if margin >= total:
            error = 0.0
        elif margin <= 2 * largest - total:  # the density is flat here
            tail, error = 0.5 - margin / (2 * largest), 0.0
        elif count <= _MOST_CORNERS:
            tail, error = _over_corners(total - margin, sizes[row, :count])
        if not error <= _WANTED:
            series, series_error = _by_fourier(margin, total, sizes[row, :count])
            if not error <= series_error:
                tail, error = series, series_error
        tails[row], errors[row] = tail, error


@kernel
def _over_corners(depth: float, sizes: Floats) -> tuple[float, float]:
    """Inclusion and exclusion over the corners within `depth` of the worst one."""
    tail, error = 0.0, 0.0
    for corner in range(1 << len(sizes)):
        rest, term = depth, 1.0
        for column in range(len(sizes)):
            if corner >> column & 1:
                rest, term = rest - 2 * sizes[column], -term
        if rest > 0:
            for column in range(len(sizes)):
                term *= rest / (2 * sizes[column] * (column + 1))
            tail += term
            error += abs(term) * _EPSILON * len(sizes) * (4 + len(sizes) * depth / rest)
    return tail, error


@kernel
def _by_fourier(margin: float, total: float, sizes: Floats) -> tuple[float, float]:
    """½ − s/(2A) − Σ_k sin(πks/A)/(πk)·Π_j sinc(πk·a_j/A), with A = Σ a_j."""
    terms, error = 4, np.inf
    while error > _WANTED and terms < _MOST_TERMS:
        terms += terms // 2
        product, factors = 1.0, 0
        for size in sizes:
            if math.pi * terms * size >= total:
                product, factors = product * (math.pi * terms * size / total), factors + 1
        error = 1 / (math.pi * factors * product) if factors else np.inf
    tail = 0.5 - margin / (2 * total)
    for order in range(1, terms + 1):
        term = math.sin(math.pi * order * margin / total) / (math.pi * order)
        for size in sizes:
            angle = math.pi * order * size / total
            term *= math.sin(angle) / angle
            if abs(term) < 1e-20:
                break
        tail -= term
    return tail, error + _EPSILON * (terms + 16 * len(sizes))


@kernel
def _fill_far_tails(margins: Floats, sizes: Floats, tails: Floats, errors: Floats) -> None:
    """Only draws within `depth` of the worst corner can fail, so each wider column is cut down to that, in `sizes`."""
    for row in range(len(margins)):
        own, total, share = sizes[row], 0.0, 1.0
        depth = own.sum() - margins[row]
        for column in range(len(own)):
            if own[column] > depth / 2:
                share, own[column] = share * depth / (2 * own[column]), depth / 2
            total += own[column]
        tail, error = _by_tilted_fourier(depth, total, own) if depth > 0 else (0.0, np.inf)
        tails[row], errors[row] = share * tail, share * error


@kernel
def _by_tilted_fourier(depth: float, total: float, sizes: Floats) -> tuple[float, float]:
    """The chance that uniforms on [0, 2a_j] sum to less than `depth`, from their Laplace transform L.

    With z = θ + iπk/A, it is Σ_k L(z)·exp(z·depth)/(2Az) − 1/(exp(2Aθ) − 1), over all whole k and for any θ > 0. At
    Chernoff's θ the terms are hardly larger than their sum, so its error is small beside it.
    """
    tilt = _chernoff_tilt(depth, total, sizes)
    log_size = tilt * depth
    for size in sizes:
        log_size += math.log(-math.expm1(-2 * size * tilt) / (2 * size * tilt)) if size > 0 else 0.0
    series, error, order = 0.5 / tilt, np.inf, 0
    while error > _WANTED_SHARE * series and order < _MOST_TERMS:
        order += 1
        angle = math.pi * order / total
        point = complex(tilt, angle)
        term, bound, factors = cmath.exp(complex(0, angle * depth)) / point, 1.0, 0
        for size in sizes:
            if size > 0:  # 1 − exp(−2az), written so that a small a loses no digits
                rise, sine = -math.expm1(-2 * size * tilt), math.sin(size * angle)
                turn = 2 * (1 - rise) * sine / rise
                term *= complex(1 + turn * sine, turn * math.cos(size * angle)) * tilt / point
                most = (2 - rise) / rise * tilt / angle
                if most < 1:
                    bound, factors = bound * most, factors + 1
        series += term.real
        error = bound * total / (math.pi * factors) if factors else np.inf  # of all the terms to come
    scale, wrapped = math.exp(log_size) / total, 1 / math.expm1(2 * total * tilt)
    rounding = _EPSILON * (order + 16) * (len(sizes) + tilt * total) / tilt
    return scale * series - wrapped, scale * (error + rounding) + 4 * _EPSILON * wrapped


@kernel
def _chernoff_tilt(depth: float, total: float, sizes: Floats) -> float:
    """Roughly the θ at which the sum's mean is `depth`, once its density is multiplied by exp(−θ·sum)."""
    low, high = 1 / total, max(len(sizes) / depth, 1 / total)
    while high > 1.01 * low:
        tilt, mean = math.sqrt(low * high), 0.0
        for size in sizes:
            mean += 1 / tilt - 2 * size / math.expm1(2 * size * tilt) if size > 0 else 0.0
        low, high = (tilt, high) if mean > depth else (low, tilt)
    return high
