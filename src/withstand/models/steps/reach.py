"""The few values that a column, or several together, can take in the rows' sets."""

import numpy as np
import pandas as pd

from withstand.arrays import Floats
from withstand.models.geometry import Opaque
from withstand.perturbations.base import Measure

_MOST_COMBINATIONS = 200_000
CURE = (
    "for proofs, have a ColumnTransformer give that step only columns that are exact or take a few values, "
    "or use steps that are imported"
)


def values_in_reach(measure: Measure, rows: Floats, column: int, cause: str = "") -> Floats:
    """The values of a column in the rows and in their sets, or `Opaque` if they are not few."""
    values = measure.values(rows, column)
    if values is None:
        name = measure.schema.columns[column]
        if cause:
            raise Opaque(f"{cause}, and column {name!r} takes too many values to try them all: {CURE}")
        raise Opaque(f"it encodes column {name!r} as categories, which the perturbation does not keep to")
    return np.union1d(values, rows[~np.isnan(rows[:, column]), column])


def combinations_in_reach(measure: Measure, rows: Floats, columns: list[int], cause: str) -> Floats:
    """Every combination of values that some columns take in the rows' sets."""
    keys = pd.DataFrame(rows[:, columns]).drop_duplicates()
    for at, column in enumerate(columns):
        if measure.moving[column]:
            having = pd.Series(rows[:, column]).groupby(rows[:, column]).indices
            reach = {
                value: values_in_reach(measure, rows[own], column, cause) for value, own in having.items()
            }
            keys[at] = keys[at].map(reach)
            if sum(map(np.size, keys[at])) > max(_MOST_COMBINATIONS, len(rows)):
                raise Opaque(
                    f"{cause}, and its columns take over {_MOST_COMBINATIONS:,} values together: {CURE}"
                )
            keys = keys.explode(at).astype(np.float64).drop_duplicates()
    return np.asarray(keys.to_numpy())
