"""Certified accuracy against radius, from a certification log: its values, their limits, and a plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from withstand.arrays import Floats
from withstand.errors import InputError, check_share, first_line, listing
from withstand.extras import optional
from withstand.statistics.binomial import share_band

# Before 3.1, pandas may round a radius up as it reads it.
TO_THE_LAST_BIT = {"radius": lambda text: float(text or "nan")}


def certified_accuracy(
    log: Any, radii: ArrayLike | None = None, *, confidence: float = 0.95, alpha: float = 0.001
) -> pd.DataFrame:
    """The share of rows that are right and certified to at least each radius, with limits for the population.

    Parameters
    ----------
    log : DataFrame, str or path
        A certification log or the path of one, ours or another's. Its rows must be an i.i.d. sample.
    radii : array, optional
        By default 0 and every radius at which the share drops.
    confidence : float, default 0.95
        With which the limits hold at all radii at once, so a radius may be picked afterwards.
    alpha : float, default 0.001
        That of the log: the chance that one row's radius is false.

    Returns
    -------
    pandas.DataFrame
        `radius`, `accuracy`, `lower` and `upper`. The limits enclose the share of the population that this
        procedure would certify. `lower` allows for false radii too, so it also bounds the smoothed model's true
        robust accuracy. That accuracy may exceed `upper`, since a certificate can fall short of the truth.

    Examples
    --------
    >>> import pandas as pd
    >>> import withstand as ws
    >>> log = pd.DataFrame({"radius": [0.25, 0.5, 0.5, 1.0], "correct": [1, 1, 1, 0]})
    >>> ws.torch.certified_accuracy(log, [0.0, 0.5, 0.75])["accuracy"].tolist()
    [0.75, 0.5, 0.0]
    """
    delta, alpha = 1 - check_share("confidence", confidence), check_share("alpha", alpha, zero=True)
    reached = _reached(log)
    wanted = np.unique(np.append(reached[reached > 0], 0.0)) if radii is None else _checked(radii)
    # A radius of at least r is a negated radius of at most −r.
    lower, upper = share_band(-reached, -reached, -wanted, delta, alpha)
    accuracy = 1 - np.searchsorted(np.sort(reached), wanted) / len(reached)
    return pd.DataFrame({"radius": wanted, "accuracy": accuracy, "lower": lower, "upper": upper})


def plot_certified_accuracy(
    logs: Any, ax: Any = None, *, confidence: float | None = 0.95, alpha: float = 0.001
) -> Any:
    """Plot `certified_accuracy` against the radius, with Matplotlib.

    Parameters
    ----------
    logs : DataFrame, str, path or {name: log}
        A certification log or the path of one, ours or another's, or several by name.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.
    confidence : float or None, default 0.95
        That of the band of limits. None draws no band.
    alpha : float, default 0.001
        That of the logs: the chance that one row's radius is false.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> import withstand as ws
    >>> log = pd.DataFrame({"radius": [0.25, 0.5, 0.5, 1.0], "correct": [1, 1, 1, 0]})
    >>> ws.torch.plot_certified_accuracy({"ours": log}).savefig("curve.png")
    """
    named = logs if isinstance(logs, Mapping) else {"": logs}
    level = 0.95 if confidence is None else confidence
    curves = [certified_accuracy(log, confidence=level, alpha=alpha) for log in named.values()]
    if ax is None:
        ax = optional("matplotlib.figure", "a plot").Figure(figsize=(6, 4), layout="constrained").subplots()
    lines = []
    for curve in curves:  # each value holds up to its radius, and there included
        radii = curve["radius"].to_numpy()
        lines += ax.step(np.append(radii, radii[-1]), np.append(curve["accuracy"], 0.0), where="pre")
        if confidence is not None:
            style = {"step": "pre", "color": lines[-1].get_color(), "alpha": 0.15, "linewidth": 0}
            ax.fill_between(radii, curve["lower"], curve["upper"], **style)
    band = "" if confidence is None else f", with a {100 * confidence:g}% band"
    ax.set(xlabel="radius", ylabel=f"certified accuracy{band}", xlim=(0, None), ylim=(0, 1.01))
    ax.grid(alpha=0.3)
    if isinstance(logs, Mapping):
        for text in ax.legend(lines, [str(name) for name in named]).get_texts():
            text.set_parse_math(False)
    return ax.figure


def _checked(radii: ArrayLike) -> Floats:
    values = np.ravel(radii)
    if values.dtype.kind not in "iuf" or not np.all(values >= 0):
        raise InputError(f"radii must be numbers that are not negative, not {listing(values)}")
    return values.astype(np.float64)


def _reached(log: Any) -> Floats:
    """Each row's radius, or −1 if its label is wrong."""
    try:
        table = (
            log if isinstance(log, pd.DataFrame) else pd.read_csv(log, sep="\t", converters=TO_THE_LAST_BIT)
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the log {log}: {first_line(error)}") from error
    if table.empty or not {"radius", "correct"} <= set(table.select_dtypes(["number", "bool"]).columns):
        raise InputError(
            f"a log needs rows with a numeric radius and correct; this one has {len(table)} rows "
            f"and the columns {listing(table.columns)}"
        )
    right = (table["correct"] == 1) & table["radius"].notna()
    return np.where(right, table["radius"].to_numpy(dtype=np.float64), -1.0)
