"""The geometry of the page's two plots, which the template draws as SVG.

Places are percentages of the plot, from its top left, so that it takes any width while its text keeps its size.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from withstand.report.sentences import in_row, present

_MOST_TICKS = 6  # that fit side by side on a phone


class Series(NamedTuple):
    """A line with the band of its limits."""

    name: str
    line: str  # SVG points
    band: str
    marks: list[tuple[float, float]]


class Chart(NamedTuple):
    """Accuracies over a logarithmic axis, with a rule where they are the headline's own."""

    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    rule: float | None


def curve_chart(curve: list[dict[str, Any]], rho: float, headline: float) -> Chart:
    """The band is drawn as steps, on the side that also holds between the levels.

    The line may rest on other draws or fewer rows than the headline, so the mark is the headline's and not the line's.
    """
    curve = [point for point in curve if point["rho"] > 0]
    levels = [point["rho"] for point in curve]
    across = _log_axis(levels)
    down, y_ticks = _share_axis(min(headline, *(point["lower"] for point in curve)))
    places = [across(level) for level in levels]
    spans = list(pairwise(places))
    lower = [(x, down(point["lower"])) for span, point in zip(spans, curve, strict=False) for x in span]
    upper = [(x, down(point["upper"])) for span, point in zip(spans, curve[1:], strict=True) for x in span]
    line = [(x, down(point["value"])) for x, point in zip(places, curve, strict=True)]
    marks = [(across(rho), down(headline))] if rho else []
    powers = [10.0**power for power in range(round(math.log10(levels[0])), 0)]
    x_ticks = [(across(level), f"{level:g}") for level in powers[:: -math.ceil(len(powers) / _MOST_TICKS)]]
    series = Series("probabilistic", _points(line), _points(upper + lower[::-1]), marks)
    return Chart([series], x_ticks, y_ticks, across(rho) if rho else None)


def sweep_chart(document: dict[str, Any], names: Sequence[str]) -> Chart:
    """A line for each of the accuracies `names`. A sweep of a sample has other values than the headline."""
    sweep = document["sweep"]
    scales = [row["scale"] for row in sweep]
    figures: dict[str, Any] = {name: [in_row(row, name) for row in sweep] for name in present(sweep[0])}
    figures = {name: figures[name] for name in names if name in figures}
    across = _log_axis(scales)
    down, y_ticks = _share_axis(min(figure["lower"] for each in figures.values() for figure in each))
    series = []
    for name, each in figures.items():
        value, lower, upper = (
            [(across(scale), down(figure[field])) for scale, figure in zip(scales, each, strict=True)]
            for field in ("value", "lower", "upper")
        )
        series.append(Series(name, _points(value), _points(upper + lower[::-1]), value))
    rule = across(1) if sweep[0]["rows"] == document["rows"] else None
    return Chart(series, [(across(scale), f"×{scale:g}") for scale in scales], y_ticks, rule)


def _log_axis(values: Sequence[float]) -> Callable[[float], float]:
    first, span = min(values), math.log(max(values) / min(values))
    return lambda value: round(100 * math.log(value / first) / span, 2)


def _share_axis(least: float) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """From a round percentage at or below `least` up to 100%."""
    step = next(step for step in (1, 2, 5, 10, 20) if 100 - 5 * step <= 100 * least)
    floor = min(math.floor(100 * least / step) * step, 100 - 2 * step)

    def down(share: float) -> float:
        return round(100 * (100 - 100 * share) / (100 - floor), 2)

    return down, [(down(tick / 100), f"{tick}%") for tick in range(floor, 101, step)]


def _points(spots: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in spots)
