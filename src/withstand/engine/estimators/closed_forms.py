"""The chance that noise, projected on a weight vector, exceeds a margin.

Each function takes the margins s and a matrix of sizes a, where a_j = |weight|·radius of column j. It returns
the chance and a bound on its error.
"""

import math

import numpy as np
from scipy.special import betainc, ndtr

from withstand.arrays import Floats
from withstand.kernels import kernel

_EPSILON = 2.0**-52
_WANTED = 1e-11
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
