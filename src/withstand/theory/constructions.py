"""Classes of VC dimension 1 that the ρ-loss makes hard (Raman, Subedi and Tewari, §3).

Centres stand at 0, 3, 6, … on a line, labelled +1, and the noise is uniform on [−1, 1]. Write u from 0 to 1 for
the place within a centre's span. Every hypothesis is −1 on a shared stretch u ≤ a, with a ≤ ρ. At the centres
that it marks, it is also −1 on a slot of its own, which takes the error mass above ρ. A point is so −1 for all
hypotheses or for at most one, and no two points are shattered.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import hypergeom

from withstand.arrays import Floats, Ints
from withstand.errors import InputError, check_count, check_share
from withstand.losses import Loss, Threshold
from withstand.perturbations.base import Perturbation
from withstand.perturbations.box import Box
from withstand.randomness import seed_from
from withstand.theory.base import Fit, LearningTask
from withstand.theory.finite import MAX_MODELS, FiniteClass, exact_losses
from withstand.theory.slots import Slots

MAX_M = 1_000
MAX_BLOCKS = 5
_SPACING = 3

Marks = tuple[int, ...]
Layout = tuple[Fraction, tuple[Fraction, Fraction], set[int]]


@dataclass(frozen=True, eq=False)
class Distribution:
    """A population on which proper learners fail: the uniform distribution on some rows.

    Attributes
    ----------
    X, y : ndarray
        The rows and their labels.
    perturbation : Perturbation
        That of the class that it came from.
    rho : float
        Likewise.
    best : object
        A hypothesis of that class that has no risk at ρ.

    Examples
    --------
    >>> from withstand import theory
    >>> population = theory.ProperFailure(m=3, rho=0.1).distribution()
    >>> len(population.X), population.risk(population.best)
    (6, 0.0)
    """

    X: Floats
    y: Ints
    perturbation: Perturbation
    rho: float
    best: Slots

    def sample(self, n: int, random_state: Any = 0) -> tuple[Floats, Ints]:
        """Draw independent rows. Sharing a seed with the distribution does no harm.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, NumPy generator or None, default 0
            The seed. None takes a fresh one.

        Returns
        -------
        X, y : ndarray
        """
        count = check_count("n", n, most=100_000_000)
        picks = np.random.default_rng([seed_from(random_state), 1]).integers(len(self.X), size=count)
        return self.X[picks], self.y[picks]

    def risk(self, model: Any, loss: Loss | None = None) -> float:
        """A model's exact risk.

        Parameters
        ----------
        model : object
            One whose losses are exactly known, such as a hypothesis of the class.
        loss : Loss, optional
            By default ``Threshold(rho)``.

        Returns
        -------
        float
        """
        task = LearningTask.of(
            self.X, self.y, self.perturbation, Threshold(self.rho) if loss is None else loss
        )
        return float(exact_losses(model, task).mean())


class Construction(FiniteClass):
    """A class of `size` hypotheses, with its centres `X`, their labels `y`, and its `perturbation`."""

    def __init__(self, centres: int, size: int, rho: float) -> None:
        self.rho, self.size = check_share("rho", rho, zero=True), size
        self.X, self.y = _SPACING * np.arange(float(centres))[:, None], np.ones(centres, dtype=np.int64)
        self.perturbation = Box(1.0)

    @cached_property
    def models(self) -> Sequence[Slots]:
        """All hypotheses. Where they are too many to list, `hypothesis` still gives any one."""
        if self.size > MAX_MODELS:
            raise InputError(f"{self!r} has over {MAX_MODELS:,} hypotheses, which is too many to list")
        return tuple(map(self.hypothesis, self._all_marks()))

    def hypothesis(self, marks: Iterable[int]) -> Slots:
        """The hypothesis that marks some centres, and so has a loss at ρ on them.

        Parameters
        ----------
        marks : iterable of int
            Their positions in `X`.

        Returns
        -------
        object
            A model that `withstand.audit` accepts, whose error masses under a box are exact.
        """
        chosen = tuple(sorted({check_count("a mark", mark, least=0, most=len(self.X) - 1) for mark in marks}))
        shared, slot, marked = self._layout(chosen)
        pieces = []
        for centre in range(len(self.X)):
            for span in [(Fraction(), shared), slot] if centre in marked else [(Fraction(), shared)]:
                pieces.append((_SPACING * centre - 1 + 2 * span[0], _SPACING * centre - 1 + 2 * span[1]))
        return Slots(pieces, chosen)

    @abstractmethod
    def _all_marks(self) -> Iterator[Marks]: ...

    @abstractmethod
    def _layout(self, marks: Marks) -> Layout:
        """The end of the shared stretch, the hypothesis's slot, and the centres that have that slot."""

    def _even_layout(self, number: int, marks: Marks) -> Layout:
        """Equal slots, with ρ in the middle of the two masses so that sampling can tell them apart too."""
        width = (1 - Fraction(self.rho)) / self.size
        shared = max(Fraction(), Fraction(self.rho) - width / 2)
        return shared, (shared + number * width, shared + (number + 1) * width), set(marks)

    def _distribution(self, first: int, m: int, random_state: Any) -> Distribution:
        order = first + np.random.default_rng(seed_from(random_state)).permutation(3 * m)
        support = np.sort(order[m:])
        best = self.hypothesis(order[:m].tolist())
        return Distribution(self.X[support], self.y[support], self.perturbation, self.rho, best)


class ShatteredLoss(Construction):
    """A class of VC dimension at most 1, whose ρ-loss class shatters all `m` centres (RST Lemma 3.2).

    Parameters
    ----------
    m : int
        The number of centres, at most 1,000.
    rho : float
        The ρ of the loss, from 0 to below 1.

    Attributes
    ----------
    X, y : ndarray
        The centres, which stand at 0, 3, 6, … on a line, and their labels, which are all +1.
    perturbation : Box
        ``Box(1.0)``.
    size : int
        The number of hypotheses.

    Examples
    --------
    >>> import withstand as ws
    >>> from withstand import theory
    >>> hard = theory.ShatteredLoss(m=3, rho=0.1)
    >>> theory.vc_dimension(hard.losses(hard.X, hard.y, hard.perturbation, ws.losses.Threshold(0.1)))
    3
    """

    def __init__(self, m: int, rho: float) -> None:
        self.m = check_count("m", m, most=MAX_M)
        super().__init__(self.m, 2**self.m, rho)

    def __repr__(self) -> str:
        return f"ShatteredLoss(m={self.m}, rho={self.rho})"

    def _all_marks(self) -> Iterator[Marks]:
        return (marks for count in range(self.m + 1) for marks in combinations(range(self.m), count))

    def _layout(self, marks: Marks) -> Layout:
        return self._even_layout(sum(2**mark for mark in marks), marks)


class ProperFailure(Construction):
    """A class on which every proper learner fails with `m` rows (RST Lemma 3.3).

    Each hypothesis marks m of 3m centres, and has a loss at ρ on those. The population is uniform on the 2m centres
    that one hidden hypothesis leaves unmarked. A learner must mark m centres, and m rows do not show it which are
    safe. The constant +1 has no risk, but is not in the class.

    Parameters
    ----------
    m : int
        The number of rows, at most 1,000.
    rho : float
        The ρ of the loss, from 0 to below 1.

    Attributes
    ----------
    X, y : ndarray
        The centres, which stand at 0, 3, 6, … on a line, and their labels, which are all +1.
    perturbation : Box
        ``Box(1.0)``.
    size : int
        The number of hypotheses.

    Examples
    --------
    >>> from withstand import theory
    >>> hard = theory.ProperFailure(m=20, rho=0.1)
    >>> population = hard.distribution()
    >>> fit = theory.prerm(hard, *population.sample(20), hard.perturbation, rho_star=0.1)
    >>> fit.training_loss, population.risk(fit.model) > 1 / 8
    (0.0, True)
    """

    def __init__(self, m: int, rho: float) -> None:
        self.m = check_count("m", m, most=MAX_M)
        super().__init__(3 * self.m, math.comb(3 * self.m, self.m), rho)

    def distribution(self, random_state: Any = 0) -> Distribution:
        """The population of a hidden hypothesis that is drawn at random.

        Parameters
        ----------
        random_state : int, NumPy generator or None, default 0
            The seed. None takes a fresh one.

        Returns
        -------
        Distribution
        """
        return self._distribution(0, self.m, random_state)

    def least_failure_probability(self) -> float:
        """The chance of a risk above 1/8 for the best proper learner, over `distribution` and m of its rows.

        That learner marks only centres that it has not seen, and all of those look alike.

        Returns
        -------
        float
            It is exact, and does not depend on ρ.

        Examples
        --------
        >>> from withstand import theory
        >>> round(theory.ProperFailure(m=3, rho=0.1).least_failure_probability(), 5)
        0.95982
        """
        m, seen = self.m, np.arange(self.m + 1)
        chances = (seen == 0).astype(np.float64)  # of each number of distinct rows
        for _ in range(m):
            chances = chances * seen / (2 * m) + np.roll(chances * (1 - seen / (2 * m)), 1)
        return min(float(chances @ hypergeom.sf(m // 4, 3 * m - seen, 2 * m - seen, m)), 1.0)

    def __repr__(self) -> str:
        return f"ProperFailure(m={self.m}, rho={self.rho})"

    def _all_marks(self) -> Iterator[Marks]:
        return combinations(range(3 * self.m), self.m)

    def _layout(self, marks: Marks) -> Layout:
        if len(marks) != self.m:
            raise InputError(f"a hypothesis of {self!r} marks {self.m} centres, not {len(marks)}")
        return self._even_layout(_rank(marks), marks)

    def _minimise(self, task: LearningTask) -> Fit:
        """On its own centres all marks cost the same, so the least seen are best, and no list is needed."""
        values = task.rows[:, 0]
        own = task.perturbation == self.perturbation and np.isin(values, self.X).all()
        if not (own and task.built_in and np.all(task.y == 1)):
            return super()._minimise(task)
        counts = np.bincount((values // _SPACING).astype(np.intp), minlength=len(self.X))
        model = self.hypothesis(np.argsort(counts, kind="stable")[: self.m].tolist())
        return Fit(model, exact_losses(model, task))


class Unlearnable(Construction):
    """One class that holds `ProperFailure` for m = 1 to `blocks`, on centres of their own (RST Theorem 3.1).

    A hypothesis marks m centres of its block and, so that no learner gains by using it elsewhere, every centre of
    the others. Hypothesis j has a slot of width (1 − ρ)/2^(j + 1). The theorem's class has all blocks.

    Parameters
    ----------
    blocks : int
        At most 5.
    rho : float
        The ρ of the loss, from 0 to below 1.

    Attributes
    ----------
    X, y : ndarray
        The centres, which stand at 0, 3, 6, … on a line, and their labels, which are all +1.
    perturbation : Box
        ``Box(1.0)``.
    size : int
        The number of hypotheses.

    Examples
    --------
    >>> from withstand import theory
    >>> hard = theory.Unlearnable(blocks=2, rho=0.1)
    >>> len(hard.X), hard.size, len(hard.distribution(m=2).X)
    (9, 18, 4)
    """

    def __init__(self, blocks: int, rho: float) -> None:
        self.blocks = check_count("blocks", blocks, most=MAX_BLOCKS)
        super().__init__(_first_centre(self.blocks + 1), _first_number(self.blocks + 1), rho)

    def distribution(self, m: int, random_state: Any = 0) -> Distribution:
        """A population in one block, on which proper learners fail with `m` rows.

        Parameters
        ----------
        m : int
            The block, from 1 to `blocks`.
        random_state : int, NumPy generator or None, default 0
            The seed. None takes a fresh one.

        Returns
        -------
        Distribution
        """
        m = check_count("m", m, most=self.blocks)
        return self._distribution(_first_centre(m), m, random_state)

    def __repr__(self) -> str:
        return f"Unlearnable(blocks={self.blocks}, rho={self.rho})"

    def _all_marks(self) -> Iterator[Marks]:
        return (marks for m in range(1, self.blocks + 1) for marks in combinations(_block(m), m))

    def _layout(self, marks: Marks) -> Layout:
        m = len(marks)
        if not (m and set(marks) <= set(_block(m))):
            raise InputError("a hypothesis marks m centres of block m, whose positions start at 3m(m − 1)/2")
        number = _first_number(m) + _rank(tuple(mark - _first_centre(m) for mark in marks))
        rest = (1 - Fraction(self.rho)) / 2**number
        marked = set(range(len(self.X))).difference(_block(m)).union(marks)
        return Fraction(self.rho), (1 - rest, 1 - rest / 2), marked


def _rank(marks: Marks) -> int:
    """A set's number among all sets of its size, in the combinatorial number system."""
    return sum(math.comb(mark, place) for place, mark in enumerate(marks, 1))


def _first_centre(m: int) -> int:
    return 3 * m * (m - 1) // 2


def _first_number(m: int) -> int:
    return sum(math.comb(3 * earlier, earlier) for earlier in range(1, m))


def _block(m: int) -> range:
    return range(_first_centre(m), _first_centre(m + 1))
