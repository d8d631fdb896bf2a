"""A learning guarantee: what n rows promise, how many rows a promise takes, and what it assumes."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real

from withstand.bounds.logs import exp, scientific
from withstand.errors import InputError, check_count, check_share
from withstand.statistics.planning import least_whole

# (n, ln(1/δ), size) to the logarithm of a bound. It rises with the size, and falls with n where it is not
# vacuous. The size is whatever a proof rounds up as n grows, such as a number of draws or of rounds.
Formula = Callable[[int, float, float], float]

_MOST_BITS = 2**20  # of a number of rows

INDEPENDENT = "The training rows are drawn independently from the population that the risk is about."
IN_ADVANCE = "The class, the perturbation and every setting are fixed before the rows are seen."


@dataclass(frozen=True, repr=False)
class Guarantee:
    """A statement that holds with probability at least 1 − δ over n training rows.

    The functions of `withstand.bounds` make one, and printing it shows it in words. Bounds are not clipped.

    Attributes
    ----------
    name, source : str
        What it is called, and the result that it rests on. RST is Raman, Subedi and Tewari; APU is Ashtiani, Pathak
        and Urner.
    claim : str
        What `excess` bounds.
    assumptions : tuple of str
        What must be true for it to hold.
    span : (float, float)
        Holds every value of the loss, so a bound as large as its width is vacuous.

    Notes
    -----
    R is a model's risk, R̂ its training loss, and B the width of `span`. With the Λ of a `Capacity`, the formulas
    have three terms:

    - a(n, K) = √(2Λ(nK)/n), and a alone is a(n, 1).
    - b(δ) = √(ln(1/δ)/(2n)).
    - e(n, K) = 2(Λ(2nK) + ln(2/δ))/(n·ln 2).

    Examples
    --------
    >>> from withstand import bounds
    >>> guarantee = bounds.rerm(vc=31, rho=0.01)
    >>> round(guarantee.excess(n=10_000), 3), guarantee.rows_needed(excess=0.1)
    (0.315, 117250)
    """

    name: str
    source: str
    claim: str
    assumptions: tuple[str, ...]
    _excess: Formula = field(kw_only=True)
    _deviation: Formula | None = field(default=None, kw_only=True)
    _size: Callable[[int], float] = field(default=lambda rows: 0.0, kw_only=True)
    span: tuple[float, float] = field(default=(0.0, 1.0), kw_only=True)

    def excess(self, n: int, delta: float = 0.05) -> float:
        """The bound at `n` rows.

        Parameters
        ----------
        n : int
            The number of training rows.
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        float
            It is infinite where it overflows, or where `n` is too small to give one.
        """
        return exp(self.log_excess(n, delta))

    def log_excess(self, n: int, delta: float = 0.05) -> float:
        """The natural logarithm of `excess`, which does not overflow.

        Parameters
        ----------
        n : int
            The number of training rows.
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        float
        """
        return self._evaluate(self._excess, n, delta)

    def vacuous(self, n: int, delta: float = 0.05) -> bool:
        """Whether the bound at `n` rows is one that every model meets.

        Parameters
        ----------
        n : int
            The number of training rows.
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        bool
        """
        return self.excess(n, delta) >= self.span[1] - self.span[0]

    def rows_needed(self, excess: float, delta: float = 0.05) -> int:
        """The least number of training rows whose bound is at most `excess`.

        Parameters
        ----------
        excess : float
            The bound that is wanted: above 0, and at most the width of `span`.
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        int
            Where a proof rounds something up, the bound has small teeth, so a few larger numbers may just miss it.
        """
        width = self.span[1] - self.span[0]
        if not (isinstance(excess, Real) and 0 < excess <= width):
            raise InputError(
                f"excess must be above 0 and at most {width:g}, the loss's range, not {excess!r}"
            )
        confidence = -math.log(check_share("delta", delta))
        rows = 1
        while True:  # sizes never fall as n grows, so no step passes the answer
            size = self._size(rows)
            enough = self._rows_at_size(size, rows, float(excess), confidence)
            if self._size(enough) == size:
                return enough
            rows = enough

    def deviation(self, n: int, delta: float = 0.05) -> float:
        """How far the risk can exceed the training loss, for all models of the class at once.

        It needs no exact minimiser, so it holds for a model however that was fitted. A guarantee that has no such
        form raises an `InputError`.

        Parameters
        ----------
        n : int
            The number of training rows.
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        float
        """
        if self._deviation is None:
            raise InputError(f"{self.name} has no form for any fitted model: its claim is that {self.claim}")
        return exp(self._evaluate(self._deviation, n, delta))

    def risk_bound(self, training_loss: float, n: int, delta: float = 0.05) -> float:
        """A limit on the risk of any fitted model of the class: its exact training loss plus `deviation`.

        Parameters
        ----------
        training_loss : float
            The mean of the loss that the learner is trained on, not of a surrogate for it.
        n : int
            The number of training rows.
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        float
            At most the greatest loss.
        """
        least, most = self.span
        if not (isinstance(training_loss, Real) and least - 1e-9 <= training_loss <= max(most, 1) + 1e-9):
            raise InputError(f"the training loss must lie in [{least:g}, {most:g}], not {training_loss!r}")
        return min(float(training_loss) + self.deviation(n, delta), most)

    def describe(self, n: int | None = None, delta: float = 0.05) -> str:
        """The guarantee in words, with its assumptions.

        Parameters
        ----------
        n : int, optional
            A number of training rows, at which to give its value too.
        delta : float, default 0.05
            The chance that the bound fails.

        Returns
        -------
        str
        """
        lines = [f"{self.name} ({self.source})", f"With probability at least 1 − δ, {self.claim}."]
        if n is not None:
            value = f"At n = {n:,} and δ = {delta:g}, the excess is {scientific(self.log_excess(n, delta))}"
            ending = ": vacuous, since every model meets it." if self.vacuous(n, delta) else "."
            lines.append(value + ending)
        lines += ["Assumptions:", *(f"- {assumption}" for assumption in self.assumptions)]
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        return f"<Guarantee: {self.name} ({self.source})>"

    def _evaluate(self, formula: Formula, n: float, delta: float) -> float:
        rows = check_count("n", int(n) if isinstance(n, float) and n.is_integer() else n)
        return formula(rows, -math.log(check_share("delta", delta)), self._size(rows))

    def _rows_at_size(self, size: float, least: int, excess: float, confidence: float) -> int:
        rows = least_whole(lambda n: exp(self._excess(n, confidence, size)) <= excess, least, 1 << _MOST_BITS)
        if rows is None:
            raise InputError(f"{self.name} does not reach an excess of {excess:g} within 2^{_MOST_BITS} rows")
        return rows
