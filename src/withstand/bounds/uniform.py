"""Uniform convergence, and what follows for Lipschitz losses (Raman, Subedi and Tewari, §2 and §4)."""

import math

from withstand.bounds.capacity import Capacity, as_capacity
from withstand.bounds.checks import check_loss
from withstand.bounds.guarantee import IN_ADVANCE, INDEPENDENT, Guarantee
from withstand.bounds.logs import LN2, log, log_sum
from withstand.bounds.terms import basics, exact_minimiser, log_hoeffding, log_massart, minimiser_guarantee
from withstand.errors import InputError, check_count, check_positive
from withstand.losses import Loss


def rademacher(complexity: float, loss: Loss | None = None, two_sided: bool = False) -> Guarantee:
    """R − R̂ ≤ 2·Rad + 3B·b(δ/2) for every model, where Rad is measured on the training rows (RST Theorem 2.1).

    Parameters
    ----------
    complexity : float
        Rad: the empirical Rademacher complexity of the losses, which `theory.rademacher_complexity` computes.
    loss : Loss, optional
        Gives the losses' range. Without it they lie in [0, 1].
    two_sided : bool, default False
        Bound R̂ − R too, which halves δ.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.rademacher(0.02).risk_bound(training_loss=0.1, n=10_000), 3)
    0.181
    """
    log_complexity = log(2 * check_positive("the Rademacher complexity", complexity, zero=True))
    least, most = (0.0, 1.0) if loss is None else check_loss(loss).range

    def bound(n: int, confidence: float, _: float) -> float:
        shared = confidence + LN2 * (2 if two_sided else 1)
        return log_sum(log_complexity, log(3 * (most - least)) + log_hoeffding(n, shared))

    return Guarantee(
        "Rademacher bound",
        "RST 2.1",
        _uniform_claim(two_sided),
        (
            f"The losses have an empirical Rademacher complexity of at most {complexity:g} on these n rows.",
            INDEPENDENT,
            IN_ADVANCE,
        ),
        _excess=bound,
        _deviation=bound,
        span=(least, most),
    )


def uniform_convergence(vc: int | Capacity, loss: Loss, two_sided: bool = False) -> Guarantee:
    """R − R̂ ≤ 2L·a + B·b(δ) for every model, whatever the perturbation (RST Lemma 4.1).

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    loss : Loss
        One with a finite Lipschitz constant L.
    two_sided : bool, default False
        Bound R̂ − R too, which halves δ.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds, losses
    >>> round(bounds.uniform_convergence(3, losses.Average()).deviation(10_000), 3)
    0.086
    """
    capacity, log_factor = as_capacity(vc), _log_slope(loss)
    least, most = loss.range

    def bound(n: int, confidence: float, _: float) -> float:
        shared = confidence + capacity.penalty + (LN2 if two_sided else 0.0)
        return log_sum(log_factor + log_massart(capacity, n), log(most - least) + log_hoeffding(n, shared))

    return Guarantee(
        f"Uniform convergence of {loss!r}",
        "RST 4.1",
        _uniform_claim(two_sided),
        basics(capacity),
        _excess=bound,
        _deviation=bound,
        span=(least, most),
    )


def lipschitz_erm(vc: int | Capacity, loss: Loss) -> Guarantee:
    """R(ERM) ≤ inf R + 2L·a + 2B·b(δ), whatever the perturbation (RST Theorem 4.2).

    Parameters
    ----------
    vc : int or Capacity
        The class's VC dimension, or its capacity from `withstand.bounds.capacity`.
    loss : Loss
        One with a finite Lipschitz constant L.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds, losses
    >>> bounds.lipschitz_erm(3, losses.Squared()).rows_needed(0.1)
    660331
    """
    return minimiser_guarantee(
        f"ERM on {loss!r}",
        "RST 4.2",
        "the learner's risk is at most the best model's plus the excess",
        exact_minimiser(repr(loss)),
        capacity=as_capacity(vc),
        log_factor=_log_slope(loss),
        span=loss.range,
    )


def finite_class(size: int) -> Guarantee:
    """For a finite class and any loss in [0, 1]: R − R̂ ≤ b(δ/size) for all, and twice that excess for ERM.

    Parameters
    ----------
    size : int
        The number of models, which were fixed in advance.

    Returns
    -------
    Guarantee
        Its Notes define the terms of the formula.

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.finite_class(10).deviation(1000), 3)
    0.051
    """
    log_size = math.log(check_count("the size of the class", size))
    return Guarantee(
        "ERM on a finite class",
        "Hoeffding",
        "the learner's risk is at most the best model's plus the excess",
        (exact_minimiser("a loss with values in [0, 1]"), INDEPENDENT, IN_ADVANCE),
        _excess=lambda n, confidence, _: LN2 + log_hoeffding(n, confidence + log_size),
        _deviation=lambda n, confidence, _: log_hoeffding(n, confidence + log_size),
    )


def _log_slope(loss: Loss) -> float:
    """ln 2L."""
    if check_loss(loss).lipschitz == math.inf:
        raise InputError(
            f"{loss!r} is not Lipschitz, and a VC dimension alone gives it no such guarantee: "
            "see prerm, rerm and finite_maps"
        )
    return log(2 * loss.lipschitz)


def _uniform_claim(two_sided: bool) -> str:
    relation = "is within the excess of" if two_sided else "is at most the excess above"
    return f"every model's risk {relation} its training loss"
