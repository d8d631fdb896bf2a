"""A linear model behind a projection such as PCA is a linear model of what goes into that."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from withstand.models.geometry import Feature, Geometry, Linear, Stage
from withstand.models.graph.arithmetic import Affine
from withstand.models.steps.feature_map import as_floats


def folded(geometry: Geometry) -> Geometry:
    """The model with each projection that feeds its linear core taken into the weights."""
    core, features = geometry.core, geometry.features or ()
    stages = [each.stage for each in features if each.kind == "mixed" and each.stage is not None]
    stage = next((each for each in stages if isinstance(each.operation, Affine)), None)
    if not isinstance(core, Linear) or stage is None:
        return geometry
    projection = stage.operation
    assert isinstance(projection, Affine) and geometry.transform is not None and stage.transform is not None
    own = np.array([each.stage is stage for each in features])
    outputs, slopes, offsets, offset_sizes = np.array(
        [(each.output, each.slope, each.offset, each.offset_size) for each in features if each.stage is stage]
    ).T
    outputs, sizes = (
        outputs.astype(np.intp),
        np.abs(core.weights).max(axis=0) if core.sizes is None else core.sizes,
    )
    centre, centre_size, centre_error = (
        np.broadcast_to(each, len(projection.weights))[outputs]
        for each in (projection.bias, projection.bias_size, projection.bias_error)
    )
    matrix = projection.weights[outputs] * slopes[:, None]
    # Terms that cancel in the bias still round, perhaps in float32, which a feature that is always 1 stands for.
    cancelled = sizes[own] @ (np.abs(slopes) * centre_size + offset_sizes)
    always = Feature(min(stage.columns), slope=0.0, offset=1.0, offset_size=1.0)
    roundings = 1 + max(len(outputs) / len(stage.features), 1)  # of two sums in turn, over those of one
    core = replace(
        core,
        weights=np.column_stack(
            [core.weights[:, ~own], core.weights[:, own] @ matrix, np.zeros(len(core.bias))]
        ),
        bias=core.bias + core.weights[:, own] @ (slopes * centre + offsets),
        sizes=np.r_[sizes[~own], sizes[own] @ np.abs(matrix), cancelled] * roundings,
    )
    geometry = replace(
        geometry,
        core=core,
        features=[*(each for each in features if each.stage is not stage), *stage.features, always],
        transform=_beside(geometry.transform, ~own, stage.transform),
        error=geometry.error + 2 * sizes[own] @ np.abs(slopes * centre_error),
    )
    return folded(geometry)


def transforms_of(whole: Geometry | Stage) -> list[Callable[[Any], Any]]:
    """What makes the input of the core, and that of each projection."""
    stages = {each.stage for each in whole.features or () if each.kind == "mixed" and each.stage is not None}
    return [*filter(None, [whole.transform]), *(each for stage in stages for each in transforms_of(stage))]


def _beside(first: Callable[[Any], Any], kept: Any, second: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def transform(X: Any) -> Any:
        outer = as_floats(first(copy.deepcopy(X)))  # a step may write to its input
        return np.column_stack([outer[:, kept], as_floats(second(X)), np.ones(len(outer))])

    return transform
