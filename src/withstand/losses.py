"""Losses: what a row costs, given its error mass p.

A loss is called on error masses. Its `lipschitz` constant is in the margin t = 1 − 2p, as in Raman, Subedi
and Tewari; double it for p. Its `range` holds every value that it takes.

>>> Ramp(0.1)([0.0, 0.05, 0.5]).tolist()
[0.0, 0.5, 1.0]
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from withstand.arrays import Floats
from withstand.errors import InputError, check_share, first_line
from withstand.parameters import Parameters

__all__ = [
    "Average",
    "Exponential",
    "Hinge",
    "Lipschitz",
    "Loss",
    "Ramp",
    "Squared",
    "Threshold",
    "WorstCase",
]


class Loss(Parameters, ABC):
    """The base of all losses: what a row costs, given its error mass p.

    Call a loss on error masses. For one of your own, use `Lipschitz`.

    Examples
    --------
    >>> from withstand import losses
    >>> loss = losses.Ramp(0.1)
    >>> isinstance(loss, losses.Loss), loss.lipschitz, loss.range
    (True, 5.0, (0.0, 1.0))
    """

    def __call__(self, mass: ArrayLike) -> Floats:
        """The loss at each error mass.

        Parameters
        ----------
        mass : float or array
            Error masses, from 0 to 1.

        Returns
        -------
        ndarray of float
            In the same shape.
        """
        masses = np.asarray(mass, dtype=np.float64)
        if not np.all((masses >= 0) & (masses <= 1)):
            raise InputError("an error mass must lie in [0, 1]")
        return self._value(masses)

    @property
    def lipschitz(self) -> float:
        """The Lipschitz constant in the margin 1 − 2p; infinite if there is none."""
        return math.inf

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest value."""
        least, most = self._extremes(np.zeros(1), np.ones(1))
        return float(least[0]), float(most[0])

    @abstractmethod
    def _value(self, mass: Floats) -> Floats: ...

    def _extremes(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Limits on the loss of a mass between `lower` and `upper`. The built-in losses never decrease."""
        return self._value(lower), self._value(upper)


@dataclass(repr=False, eq=False)
class Average(Loss):
    """p: the chance of an error under a random perturbation.

    Examples
    --------
    >>> from withstand import losses
    >>> losses.Average()([0.0, 0.25]).tolist()
    [0.0, 0.25]
    """

    lipschitz = 0.5

    def _value(self, mass: Floats) -> Floats:
        return mass.copy()


@dataclass(repr=False, eq=False)
class Threshold(Loss):
    """1[p > ρ]: wrong on more than a share ρ of perturbations.

    Parameters
    ----------
    rho : float
        The error mass that a row may have, from 0 to below 1. ρ = 0 is not the worst case: see `WorstCase`.

    Examples
    --------
    >>> from withstand import losses
    >>> losses.Threshold(0.1)([0.0, 0.1, 0.2]).tolist()
    [0.0, 0.0, 1.0]
    """

    rho: float

    def __post_init__(self) -> None:
        check_share("rho", self.rho, zero=True)

    def _value(self, mass: Floats) -> Floats:
        return (mass > self.rho).astype(np.float64)


@dataclass(repr=False, eq=False)
class Ramp(Loss):
    """clip((p − ρ*)/(ρ − ρ*), 0, 1): a Lipschitz loss between ``Threshold(rho)`` and ``Threshold(rho_star)``.

    Parameters
    ----------
    rho : float
        The error mass from which the loss is 1.
    rho_star : float, default 0
        The error mass up to which it is 0. It must be below `rho`.

    Examples
    --------
    >>> from withstand import losses
    >>> losses.Ramp(0.1)([0.0, 0.05, 0.5]).tolist()
    [0.0, 0.5, 1.0]
    """

    rho: float
    rho_star: float = 0

    def __post_init__(self) -> None:
        if check_share("rho_star", self.rho_star, zero=True) >= check_share("rho", self.rho, one=True):
            raise InputError(f"rho_star must be below rho, but {self.rho_star} is not below {self.rho}")

    @property
    def lipschitz(self) -> float:
        return 1 / (2 * (self.rho - self.rho_star))

    def _value(self, mass: Floats) -> Floats:
        return np.clip((mass - self.rho_star) / (self.rho - self.rho_star), 0, 1)


@dataclass(repr=False, eq=False)
class Hinge(Loss):
    """2p, which is 1 − t for the margin t = 1 − 2p.

    Examples
    --------
    >>> from withstand import losses
    >>> losses.Hinge()([0.0, 0.25, 1.0]).tolist()
    [0.0, 0.5, 2.0]
    """

    lipschitz = 1.0

    def _value(self, mass: Floats) -> Floats:
        return 2 * mass


@dataclass(repr=False, eq=False)
class Squared(Loss):
    """4p², which is (1 − t)² for the margin t = 1 − 2p.

    Examples
    --------
    >>> from withstand import losses
    >>> losses.Squared()([0.0, 0.25, 1.0]).tolist()
    [0.0, 0.25, 4.0]
    """

    lipschitz = 4.0

    def _value(self, mass: Floats) -> Floats:
        return 4 * mass**2


@dataclass(repr=False, eq=False)
class Exponential(Loss):
    """exp(2p − 1), which is exp(−t) for the margin t = 1 − 2p.

    Examples
    --------
    >>> from withstand import losses
    >>> losses.Exponential()([0.0, 0.5, 1.0]).round(3).tolist()
    [0.368, 1.0, 2.718]
    """

    lipschitz = math.e

    def _value(self, mass: Floats) -> Floats:
        return np.exp(2 * mass - 1)


@dataclass(repr=False, eq=False)
class WorstCase(Loss):
    """1 if any perturbation causes an error. It cannot be called, since errors on a null set leave p at 0.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> ws.audit(model, X, y, ws.Box(1.0)).risk(ws.losses.WorstCase()).value
    0.5
    """

    range = (0.0, 1.0)

    def _value(self, mass: Floats) -> Floats:
        raise InputError("the worst case is not a function of the error mass: use verify, or an audit's risk")


@dataclass(repr=False, eq=False)
class Lipschitz(Loss):
    """Your own loss of the error mass.

    Parameters
    ----------
    f : callable
        Maps an array of error masses to their losses.
    constant : float
        Its Lipschitz constant in the margin 1 − 2p, which is half of that in p. It is checked on a grid, which
        catches most mistakes but proves nothing between its points.

    Examples
    --------
    >>> from withstand import losses
    >>> losses.Lipschitz(lambda p: p**2, constant=1.0)([0.5, 1.0]).tolist()
    [0.25, 1.0]
    """

    f: Callable[[Floats], ArrayLike]
    constant: float

    _STEPS = 2**14

    def __post_init__(self) -> None:
        if not 0 <= self.constant < math.inf:
            raise InputError(f"a Lipschitz constant must be finite and not negative, not {self.constant!r}")
        try:
            values = self._grid()
        except Exception as error:
            raise InputError(f"the loss failed on an array of error masses: {first_line(error)}") from error
        slope = np.abs(np.diff(values)).max() * self._STEPS / 2
        if not slope <= self.constant * (1 + 1e-6) + 1e-9:
            raise InputError(
                f"the loss has slope {slope:.6g} in the margin, above its constant {self.constant}"
            )

    @property
    def lipschitz(self) -> float:
        return float(self.constant)

    def _value(self, mass: Floats) -> Floats:
        return np.broadcast_to(np.asarray(self.f(mass), dtype=np.float64), mass.shape).copy()

    def _grid(self) -> Floats:
        return self._value(np.linspace(0, 1, self._STEPS + 1))

    def _extremes(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        values = np.append(self._grid(), np.nan)  # the extra entry lets a span end after the last point
        spans = np.column_stack([np.floor(lower * self._STEPS), np.ceil(upper * self._STEPS) + 1])
        edges = spans.astype(np.intp).ravel()
        between_points = self.constant / self._STEPS
        least = np.minimum.reduceat(values, edges)[::2] - between_points
        most = np.maximum.reduceat(values, edges)[::2] + between_points
        known = self._value(lower)
        return np.where(lower == upper, known, least), np.where(lower == upper, known, most)
