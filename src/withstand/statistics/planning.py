"""How many held-out rows an interval needs, and how wide it is with the rows at hand."""

import math
from collections.abc import Callable

from withstand.errors import InputError, check_count, check_share
from withstand.statistics.binomial import share_limits

_MOST_ROWS = 10**12


def width_for_rows(rows: int, confidence: float = 0.95, accuracy: float = 0.5, alpha: float = 0.0) -> float:
    """The distance between an audit's limits on a share, with so many held-out rows.

    Rows that stay undecided add their share to the width.

    Parameters
    ----------
    rows : int
        The number of held-out rows.
    confidence : float, default 0.95
        That of the limits.
    accuracy : float, default 0.5
        What the share comes out at. The default gives the widest interval.
    alpha : float, default 0.0
        The level of the test that decides each row, and 0 where rows are decided exactly.

    Returns
    -------
    float

    Examples
    --------
    >>> from withstand import bounds
    >>> round(bounds.width_for_rows(1000), 3)
    0.063
    """
    rows = check_count("the number of rows", rows, most=_MOST_ROWS)
    delta = 1 - check_share("confidence", confidence)
    expected = rows * check_share("accuracy", accuracy, zero=True, one=True)
    alpha = check_share("alpha", alpha, zero=True)
    counts = {math.floor(expected), math.ceil(expected)}
    return max(upper - lower for lower, upper in (share_limits(c, c, rows, delta, alpha) for c in counts))


def rows_for_width(width: float, confidence: float = 0.95, accuracy: float = 0.5, alpha: float = 0.0) -> int:
    """The held-out rows at which `width_for_rows` falls to `width`.

    Parameters
    ----------
    width : float
        The whole distance between the limits.
    confidence : float, default 0.95
        That of the limits.
    accuracy : float, default 0.5
        What the share comes out at. The default gives the widest interval.
    alpha : float, default 0.0
        The level of the test that decides each row, and 0 where rows are decided exactly.

    Returns
    -------
    int

    Examples
    --------
    >>> from withstand import bounds
    >>> bounds.rows_for_width(0.1)
    402
    """
    width = check_share("the width", width)
    rows = least_whole(lambda rows: width_for_rows(rows, confidence, accuracy, alpha) <= width, 1, _MOST_ROWS)
    if rows is None:
        cause = f" with rows tested at alpha = {alpha:g}" if alpha else ""
        raise InputError(f"even {_MOST_ROWS:,} rows give an interval wider than {width:g}{cause}")
    return rows


def least_whole(suffices: Callable[[int], bool], least: int, most: int) -> int | None:
    """The first whole number from `least` to `most` that suffices, given that all after it do.

    Numbers beyond the range of floats are found to their first 1,024 bits, and rounded up.
    """
    if suffices(least):
        return least
    if not suffices(most):
        return None
    low, high = least, most
    while high - low > max(1, high >> 1024):
        gap = high.bit_length() - low.bit_length()
        middle = low << (gap // 2) if gap > 2 else (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
