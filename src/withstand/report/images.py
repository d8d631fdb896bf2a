"""The most fragile images of an audit, each beside its counterexample, for templates/images.html."""

import base64
import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from withstand.arrays import Floats
from withstand.audits.fragile import Fragile, fragile_rows
from withstand.audits.result import AuditResult
from withstand.perturbations.images import channels_first

_MOST_SHOWN = 12
_LONGEST_SIDE = 224  # in pixels; larger images are reduced
_SHORTEST_SIDE = 4


class Exhibit(NamedTuple):
    """One image. Pictures are data: addresses of PNG files. The last four are None with no counterexample."""

    row: Any
    label: Any
    error_mass: float
    original: str
    counterexample: str | None = None
    difference: str | None = None
    becomes: Any = None
    largest_change: float | None = None


class Gallery(NamedTuple):
    exhibits: list[Exhibit]
    black: float  # the values that are drawn so
    white: float
    coarse: bool  # whether the images are small enough to show their pixels as squares


def gallery(audit: AuditResult) -> Gallery | None:
    """None unless the inputs are grey or colour images, and some are fragile."""
    record = audit._record
    shape = record.problem.measure.schema.shape
    if not _is_image(shape):
        return None
    fragile = fragile_rows(record, _MOST_SHOWN)
    if not len(fragile.places):
        return None
    rows = fragile.problem.rows
    span = _span(np.nan_to_num(rows))
    names, masses = record.index[fragile.places].tolist(), record.masses.value[fragile.places].tolist()
    exhibits = [
        _with_counterexample(Exhibit(name, label, mass, _picture(row, shape, span)), fragile, index, span)
        for index, (name, label, mass, row) in enumerate(
            zip(names, fragile.problem.labels.tolist(), masses, rows, strict=True)
        )
    ]
    return Gallery(exhibits, *span, coarse=max(shape) < 96)


def _with_counterexample(
    exhibit: Exhibit, fragile: Fragile, index: int, span: tuple[float, float]
) -> Exhibit:
    if not fragile.broken[index]:
        return exhibit
    problem, point = fragile.problem, fragile.points[index]
    shape, change = problem.measure.schema.shape, np.nan_to_num(point - problem.rows[index])
    largest = float(np.abs(change).max())
    return exhibit._replace(
        counterexample=_picture(point, shape, span),
        difference=_picture(change / (largest or 1), shape, (-1, 1)),
        becomes=problem.driver.case.event.observe(problem.model, point[None]).tolist()[0],
        largest_change=largest,
    )


def _is_image(shape: tuple[int, ...]) -> bool:
    if len(shape) not in (2, 3):
        return False
    channels, *sides = channels_first(np.empty((0, *shape))).shape[1:]
    return channels in (1, 3, 4) and min(sides) >= _SHORTEST_SIDE


def _span(values: Floats) -> tuple[float, float]:
    """The usual range of pixels that the values seem to have, or else their own."""
    low, high = float(values.min()), float(values.max())
    for white in (1.0, 255.0):
        if low >= 0 and white / 2 < high <= white:
            return 0.0, white
    return low, high if high > low else low + 1


def _picture(values: Floats, shape: tuple[int, ...], span: tuple[float, float]) -> str:
    """A fourth channel is left out."""
    planes = channels_first(np.nan_to_num(values).reshape(1, *shape))[0, :3]
    levels = np.rint(255 * np.clip((planes - span[0]) / (span[1] - span[0]), 0, 1)).astype(np.uint8)
    image = Image.fromarray(levels[0] if len(levels) == 1 else np.moveaxis(levels, 0, -1))
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file := io.BytesIO(), format="PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
