"""Features of features, as features of the columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from withstand.models.geometry import Feature, Geometry, Stage

Features = list[Feature]
Transform = Callable[[Any], Any] | None

_EXACT = ("affine", "increasing")  # a threshold on these is one on the column


def as_they_are(count: int) -> Features:
    return [Feature(index) for index in range(count)]


def in_turn(first: Transform, second: Transform) -> Transform:
    return (lambda X: second(first(X))) if first and second else first or second


def behind(last: Geometry, features: Sequence[Feature], prepare: Callable[[Any], Any]) -> Geometry:
    """A model that is given the `features` which `prepare` makes."""
    return replace(
        last,
        scores=lambda X: last.scores(prepare(X)),
        features=features if last.features is None else compose(last.features, features, prepare),
        transform=in_turn(prepare, last.transform),
    )


def unknown(inputs: Sequence[Feature], count: int, cause: str) -> Features:
    """Features that only running a step can tell."""
    stage = Stage(None, inputs)
    column = min(stage.columns)
    if len(stage.columns) == 1:
        return [Feature(column, "table", cause=cause)] * count
    return [Feature(column, "joint", stage=stage, cause=cause)] * count


def compose(outer: Sequence[Feature], inputs: Sequence[Feature], prepare: Transform = None) -> Features:
    """`outer` is on the `inputs`, which `prepare` makes of the columns. That matters only if it has stages."""
    stages: dict[Stage, Stage] = {}

    def moved(stage: Stage) -> Stage:
        if stage not in stages:
            features = compose_all(stage.features)
            stages[stage] = Stage(stage.operation, features, in_turn(prepare, stage.transform))
        return stages[stage]

    def compose_all(features: Sequence[Feature]) -> Features:
        return [_after(inputs[each.column], each, each.stage and moved(each.stage)) for each in features]

    return compose_all(outer)


def _after(first: Feature, second: Feature, stage: Stage | None) -> Feature:
    """`stage` is the second's, on the columns."""
    if stage is not None and second.kind in ("mixed", "joint"):
        return second._replace(column=min(stage.columns), stage=stage)
    if first.kind in ("stepped", "table", "joint"):
        return first._replace(cause=first.cause or second.cause)
    if second.kind == "table":
        return unknown([first], 1, second.cause)[0]
    if second.marker is not None and first != Feature(first.column):
        cause = f"its imputer treats {second.marker!r} as missing, after another step has changed it"
        return unknown([first], 1, cause)[0]
    marker = first.marker if second.marker is None else second.marker
    if first.kind not in _EXACT and second.kind == "stepped":
        return unknown([first], 1, "it makes bins of values that another step has bent or mixed")[0]
    kinds = ("affine", "increasing", "stepped", "curved", "mixed")
    kind = max(first.kind, second.kind, key=kinds.index)
    if stage is not None:
        return second._replace(column=first.column, kind=kind, marker=marker, stage=stage)
    if second.kind == "increasing" and first.stage is not None:  # it has no formula to go on with
        return unknown([first], 1, "it rounds or clips values that another step has bent or mixed")[0]
    return first._replace(
        kind=kind,
        slope=first.slope * second.slope,
        offset=first.offset * second.slope + second.offset,
        offset_size=first.offset_size * abs(second.slope) + max(second.offset_size, abs(second.offset)),
        marker=marker,
    )
