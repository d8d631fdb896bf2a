"""Certification results in the form that papers on randomised smoothing publish: a log, and a plot."""

import time
from collections.abc import Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch.utils.data import DataLoader, Dataset

from withstand.arrays import Floats, Ints, Labels
from withstand.data.containers import label_array
from withstand.data.loaders import read_loader
from withstand.engine.problem import Progress
from withstand.errors import InputError, first_line, listing
from withstand.files import staged
from withstand.perturbations.ball import Ball
from withstand.perturbations.box import Box
from withstand.smoothing.base import Smoothing
from withstand.smoothing.evidence import DRAWS
from withstand.smoothing.pairing import sigmas

ABSTAIN = -1


def certification_log(
    smoothed: Any,
    X: Any,
    y: Any = None,
    path: str | PathLike[str] | None = None,
    *,
    alpha: float = 0.001,
    draws: int = DRAWS,
    progress: Progress = None,
) -> pd.DataFrame:
    """Certify each row's largest radius: a table of idx, label, predict, radius, correct and time, in seconds.

    It is written to `path` with tabs, as by Cohen, Rosenfeld and Kolter. Each radius is false with probability at
    most `alpha`. It is in ℓ2 under Gaussian noise, and otherwise in the norm of the model's `Box` or `Ball`.
    `predict` is −1 where no radius is certified, so classes are written as their positions in the model's
    classes unless they are whole numbers from 0 up. `y` may be left to a DataLoader.
    """
    if not isinstance(smoothed, Smoothing):
        raise InputError(f"a certification log needs a smoothed classifier, not a {type(smoothed).__name__}")
    if isinstance(X, DataLoader | Dataset):
        X, y = read_loader(X, y)
    problem = smoothed._problem(X)[0]
    labels = label_array(y, len(problem.rows))
    problem.model.check_labels(problem.rows, labels)
    unit = _unit(smoothed) if sigmas(problem.measure) is None else None
    predictions, radii, seconds = [], np.zeros(len(labels)), np.zeros(len(labels))
    for index in range(len(labels)):
        start, row = time.perf_counter(), problem.measure.schema.decode(problem.rows[index : index + 1])
        certificate = smoothed.certify(row, alpha, draws=draws, largest=True)
        predictions.append(certificate.label[0])
        radii[index] = certificate.radius[0] if unit is None else certificate.scale[0] * unit
        seconds[index] = time.perf_counter() - start
        if progress is not None:
            progress(1)
    log = _table(*_numbered(labels, np.array(predictions), problem.model.classes), radii, seconds)
    if path is not None:
        with staged(Path(path).parent) as folder:
            write_log(log, folder / Path(path).name)
    return log


def write_log(log: pd.DataFrame, path: Path) -> None:
    """A radius is written in full, since rounding it up would claim too much."""
    log.round({"time": 4}).to_csv(path, sep="\t", index=False, lineterminator="\n")


def plot_certified_accuracy(logs: Any, ax: Any = None) -> Any:
    """The share of rows that are right and certified to each radius, as a Matplotlib figure, or on `ax`.

    `logs` is a certification log or the path of one, ours or another's, or {name: log} for several curves.
    """
    from matplotlib.figure import Figure

    named = logs if isinstance(logs, Mapping) else {"": logs}
    curves = [_curve(log) for log in named.values()]
    ax = Figure(figsize=(6, 4), layout="constrained").subplots() if ax is None else ax
    lines = [ax.step(radii, shares, where="post")[0] for radii, shares in curves]
    ax.set(xlabel="radius", ylabel="certified accuracy", xlim=(0, None), ylim=(0, 1.01))
    ax.grid(alpha=0.3)
    if isinstance(logs, Mapping):
        for text in ax.legend(lines, [str(name) for name in named]).get_texts():
            text.set_parse_math(False)
    return ax.figure


def _unit(smoothed: Smoothing) -> float:
    perturbation = smoothed._perturbation()
    if isinstance(perturbation, Box | Ball) and isinstance(perturbation.radius, Real):
        relative = getattr(perturbation, "relative", 0)
        if isinstance(relative, Real) and not relative:
            return float(perturbation.radius)
    raise InputError("a log has one radius a row, so it needs Gaussian noise, or a Box or Ball of one radius")


def _numbered(labels: Labels, predictions: Labels, classes: Labels | None) -> tuple[Ints, Ints]:
    known = pd.unique(np.concatenate([np.unique(predictions) if classes is None else classes, labels]))
    if known.dtype.kind in "iu" and known.min() >= 0:
        return labels.astype(np.int64), predictions.astype(np.int64)
    return pd.Index(known).get_indexer(labels), pd.Index(known).get_indexer(predictions)


def _table(labels: Ints, predictions: Ints, radii: Floats, seconds: Floats) -> pd.DataFrame:
    predictions = np.where(radii > 0, predictions, ABSTAIN)
    return pd.DataFrame(
        {
            "idx": np.arange(len(labels)),
            "label": labels,
            "predict": predictions,
            "radius": radii,
            "correct": (predictions == labels).astype(np.int64),
            "time": seconds,
        }
    )


def _curve(log: Any) -> tuple[Floats, Floats]:
    """The radii at which the certified accuracy drops, and its value just beyond each."""
    try:
        table = log if isinstance(log, pd.DataFrame) else pd.read_csv(log, sep="\t")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the log {log}: {first_line(error)}") from error
    if table.empty or not {"radius", "correct"} <= set(table.select_dtypes(["number", "bool"]).columns):
        raise InputError(
            f"a log needs rows with a numeric radius and correct; this one has {len(table)} rows "
            f"and the columns {listing(table.columns)}"
        )
    radii = np.sort(table["radius"][table["correct"] == 1].to_numpy(dtype=np.float64))
    return np.append(0.0, radii), np.arange(len(radii), -1, -1) / len(table)
