"""Labelled inputs from an .npz file."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Labels
from withstand.audits.record import lowest_keys
from withstand.data.containers import label_array
from withstand.errors import InputError, first_line, listing, suggestion
from withstand.limits import MAX_MODEL_BYTES

_INPUT_NAMES, _LABEL_NAMES = ("X", "x", "images", "x_test", "X_test"), ("y", "labels", "y_test")
# An audit holds each in double precision, and again in its counterexample.
_MOST_VALUES = MAX_MODEL_BYTES // 8


def read_arrays(
    path: Path,
    target: str | None,
    divisor: float | None,
    shape: tuple[int, ...] | None,
    rows: int | None,
    seed: int,
) -> tuple[Any, Labels, pd.Index]:
    """The inputs and the labels, of all rows or of a random sample, and their positions in the file."""
    if divisor is not None and not 0 < divisor < math.inf:
        raise InputError(f"--divide must be a number above 0, not {divisor:g}")
    X, y = _read(path, target)
    if X.dtype.kind not in "biuf" or X.ndim < 2 or not X.size:
        raise InputError(f"{path} must hold real numbers with a row for each input, not {X.dtype} {X.shape}")
    y = label_array(y, len(X))
    kept = lowest_keys(seed, np.arange(len(X)), rows or len(X))
    if len(kept) * X[0].size > _MOST_VALUES:
        raise InputError(
            f"{len(kept):,} inputs of {X[0].size:,} values are over the limit of {_MOST_VALUES:,} values: "
            f"give --rows {_MOST_VALUES // X[0].size}"
        )
    if shape is not None and (min(shape) < 1 or math.prod(shape) != X[0].size):
        raise InputError(f"each row has {X[0].size:,} values, which do not make the shape {shape}")
    X = X[kept].reshape(len(kept), *(shape or X.shape[1:]))
    return X if divisor is None else X / divisor, y[kept], pd.Index(kept)


def _read(path: Path, target: str | None) -> tuple[Any, Any]:
    if not path.is_file():
        raise InputError(f"there is no data file {path}")
    try:
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as file:
            if target is not None and target not in file:
                raise InputError(f"{path} has no array {target!r}; {suggestion(target, file.files)}")
            label_name = target or _first(_LABEL_NAMES, file.files)
            others = [name for name in file.files if name != label_name]
            input_name = others[0] if len(others) == 1 else _first(_INPUT_NAMES, others)
            if label_name is None or input_name is None:
                raise InputError(
                    f"{path} must have the arrays X and y, but has {listing(file.files) or 'none'}"
                )
            return np.asarray(file[input_name]), file[label_name]
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise InputError(f"cannot read {path} as an .npz file: {first_line(error)}") from error


def _first(names: tuple[str, ...], present: list[str]) -> str | None:
    return next((name for name in names if name in present), None)


def arranged(X: Any, sides: tuple[int | None, ...]) -> Any:
    """Images in the network's layout: with a channel added or moved first, or folded from flat rows."""
    shape = X.shape[1:]
    if _fits(shape, sides):
        return X
    if len(shape) == 3 and _fits((shape[2], *shape[:2]), sides):
        return np.moveaxis(X, -1, 1)
    if _fits((1, *shape), sides):
        return X[:, None]
    if None not in sides and math.prod(sides) == math.prod(shape):  # type: ignore[arg-type]
        if len(sides) == 1:
            return X  # which stay images, for warps and for the report
        if len(shape) == 1:
            return X.reshape(len(X), *sides)
    raise InputError(f"the network takes inputs of shape {sides}, and the data's have shape {shape}")


def _fits(shape: tuple[int, ...], sides: tuple[int | None, ...]) -> bool:
    return len(shape) == len(sides) and all(
        side in (None, own) for own, side in zip(shape, sides, strict=True)
    )
