"""Correlation matrices, singular ones too: their checks, and the factor that draws from them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dpstrf

from withstand.arrays import Floats, Ints
from withstand.errors import InputError, listing

MAX_CORRELATED = 2_000  # columns
_TOLERANCE = 1e-6  # of a correlation: what a matrix that was worked out in float32 may be off by


@dataclass(frozen=True, eq=False)
class Correlations:
    """Among some columns. `factor` times its transpose is `matrix`, and it has a column for each unit of rank."""

    columns: Ints
    matrix: Floats
    factor: Floats

    @classmethod
    def of(cls, columns: Any, matrix: Floats) -> Self | None:
        """Those of the columns that are correlated with another, if any are."""
        linked = np.count_nonzero(matrix, axis=1) > 1
        if not linked.any():
            return None
        matrix = matrix[np.ix_(linked, linked)]
        values, vectors = np.linalg.eigh(matrix)
        nearest = (vectors * np.maximum(values, 0)) @ vectors.T if values[0] < 0 else matrix
        triangle, order, rank, _ = dpstrf(nearest, tol=1e-14 * len(matrix), lower=True)
        factor = np.tril(triangle)[np.argsort(order), :rank]
        return cls(
            np.asarray(columns)[linked], matrix, factor / np.linalg.norm(factor, axis=1, keepdims=True)
        )

    def strongest(self, column: int) -> list[tuple[int, float]]:
        """The columns that one is correlated with, and how much, the closest first."""
        if column not in self.columns:
            return []
        own = self.matrix[self.columns == column][0] * (self.columns != column)
        order = np.argsort(-np.abs(own), kind="stable")[: np.count_nonzero(own)]
        return list(zip(self.columns[order].tolist(), own[order].tolist(), strict=True))


def check_possible(subject: str, matrix: Floats, names: Any) -> None:
    """Refuse correlations that no noise can have, and name the columns that clash most."""
    if len(matrix) > MAX_CORRELATED:
        raise InputError(f"{subject} has {len(matrix):,} columns, and the limit is {MAX_CORRELATED:,}")
    values, vectors = np.linalg.eigh(matrix)
    if len(matrix) and values[0] < -_TOLERANCE * len(matrix) ** 0.5:
        parts = np.abs(vectors[:, 0])
        clashing = listing(names[each] for each in np.flatnonzero(parts >= parts.max() / 4))
        raise InputError(
            f"{subject} is not positive semidefinite: no noise has these correlations among columns {clashing}"
        )


def split_covariance(covariance: Any) -> tuple[Floats, Floats]:
    """The standard deviations and the correlations in a covariance matrix."""
    try:
        matrix = np.array(covariance, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("cov must be a square array or DataFrame of numbers") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"cov must be square, with a row and a column for each column, not {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise InputError("cov must hold finite numbers")
    if np.any(matrix.diagonal() < 0):
        raise InputError(f"cov has the negative variance {matrix.diagonal().min():g}")
    sigmas = np.sqrt(matrix.diagonal())
    if np.any(matrix[sigmas == 0]) or np.any(matrix[:, sigmas == 0]):
        raise InputError("cov is not positive semidefinite: a column of variance 0 can have no covariance")
    units = np.where(sigmas > 0, sigmas, 1.0)
    correlations = matrix / units / units[:, None]
    if np.abs(correlations - correlations.T).max() > _TOLERANCE:
        raise InputError("cov must be symmetric")
    correlations = (correlations + correlations.T) / 2
    np.fill_diagonal(correlations, 1.0)
    return sigmas, correlations
