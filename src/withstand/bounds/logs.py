"""Arithmetic on logarithms. Volume ratios, covers and sample sizes all outgrow floats."""

import math
import sys

LN2 = math.log(2)
_LOG_LARGEST = math.log(sys.float_info.max)


def log(value: float) -> float:
    """ln, with −∞ at 0. Whole numbers of any size are taken."""
    return math.log(value) if value > 0 else -math.inf


def exp(log_value: float) -> float:
    """exp, with ∞ in place of an overflow."""
    return math.exp(log_value) if log_value < _LOG_LARGEST else math.inf


def log_sum(*log_terms: float) -> float:
    """The logarithm of a sum, from those of its terms."""
    largest = max(log_terms)
    if math.isinf(largest):
        return largest
    return largest + math.log(math.fsum(math.exp(term - largest) for term in log_terms))


def log_ceiling(log_value: float) -> float:
    """ln max(1, ⌈value⌉). Past 2⁵³, rounding up changes nothing that a float can show."""
    return math.log(max(1, math.ceil(math.exp(log_value)))) if log_value < 53 * LN2 else log_value


def scientific(log_value: float, digits: int = 3) -> str:
    """A positive number of any size as text.

    >>> scientific(math.log(0.012345)), scientific(1000 * math.log(10) + math.log(2.5))
    ('0.0123', '2.5e+1000')
    """
    if abs(log_value) < 700 or math.isinf(log_value):
        return f"{exp(log_value):.{digits}g}"
    exponent, fraction = divmod(log_value / math.log(10), 1)
    mantissa, carry = f"{10**fraction:.{digits - 1}e}".split("e")
    return f"{float(mantissa):g}e{int(exponent) + int(carry):+d}"
