"""The geometry of the page's two plots, which the template draws as SVG."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from withstand.report.sentences import in_row, present

WIDTH, HEIGHT = 760, 280
LEFT, RIGHT, TOP, BOTTOM = 52, 736, 14, 236


class Series(NamedTuple):
    """A line with the band of its limits."""

    name: str
    line: str  # SVG points
    band: str
    marks: list[tuple[float, float]]


class Chart(NamedTuple):
    """Accuracies over a logarithmic axis, with a rule where the audit itself stands."""

    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    rule: float | None


def curve_chart(curve: list[dict[str, Any]], rho: float) -> Chart:
    """The band is drawn as steps, on the side that also holds between the levels."""
    curve = [point for point in curve if point["rho"] > 0]
    levels = [point["rho"] for point in curve]
    across, (down, y_ticks) = _log_axis(levels), _share_axis(min(point["lower"] for point in curve))
    places = [across(level) for level in levels]
    spans = list(pairwise(places))
    lower = [(x, down(point["lower"])) for span, point in zip(spans, curve, strict=False) for x in span]
    upper = [(x, down(point["upper"])) for span, point in zip(spans, curve[1:], strict=True) for x in span]
    line = [(x, down(point["value"])) for x, point in zip(places, curve, strict=True)]
    marks = [spot for spot, level in zip(line, levels, strict=True) if level == rho]
    powers = [10.0**power for power in range(round(math.log10(levels[0])), 0)]
    x_ticks = [(across(level), f"{level:g}") for level in (*powers, levels[-1])]
    series = Series("probabilistic", _points(line), _points(upper + lower[::-1]), marks)
    return Chart([series], x_ticks, y_ticks, across(rho) if rho else None)


def sweep_chart(sweep: list[dict[str, Any]], names: Sequence[str]) -> Chart:
    """A line for each of the accuracies `names`."""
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
    return Chart(series, [(across(scale), f"×{scale:g}") for scale in scales], y_ticks, across(1))


def _log_axis(values: Sequence[float]) -> Callable[[float], float]:
    first, span = min(values), math.log(max(values) / min(values))
    return lambda value: round(LEFT + (RIGHT - LEFT) * math.log(value / first) / span, 1)


def _share_axis(least: float) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """From a round percentage at or below `least` up to 100%."""
    step = next(step for step in (1, 2, 5, 10, 20) if 100 - 5 * step <= 100 * least)
    floor = min(math.floor(100 * least / step) * step, 100 - 2 * step)

    def down(share: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (100 * share - floor) / (100 - floor), 1)

    return down, [(down(tick / 100), f"{tick}%") for tick in range(floor, 101, step)]


def _points(spots: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in spots)
