"""The log of certified radii that papers on randomised smoothing publish."""

import io
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from torch.utils.data import DataLoader, Dataset

from withstand.data.containers import index_of, label_array
from withstand.data.loaders import read_loader, with_indices
from withstand.engine.problem import Progress
from withstand.errors import InputError, first_line
from withstand.files import staged
from withstand.perturbations.ball import Ball
from withstand.perturbations.box import Box
from withstand.smoothing.base import Smoothing
from withstand.smoothing.evidence import DRAWS
from withstand.smoothing.pairing import sigmas
from withstand.torch.curve import TO_THE_LAST_BIT

ABSTAIN = -1
COLUMNS = ["idx", "label", "predict", "radius", "correct", "time"]

_CHECKED_ROWS = 2  # that a resumed log certifies again


def certification_log(
    smoothed: Any,
    X: Any,
    y: Any = None,
    path: str | PathLike[str] | None = None,
    *,
    alpha: float = 0.001,
    draws: int = DRAWS,
    progress: Progress = None,
    indices: ArrayLike | None = None,
    resume: bool = False,
) -> pd.DataFrame:
    """Certify each row's largest radius, in the format of Cohen, Rosenfeld and Kolter.

    Parameters
    ----------
    smoothed : smoothed classifier
        Radii are in ℓ2 under Gaussian noise, and otherwise in the norm of its `Box` or `Ball`.
    X : array, DataFrame, Tensor, DataLoader or Dataset
        The rows.
    y : array, optional
        Each row's label, unless `X` gives them.
    path : str or path, optional
        Where to write the log, with tabs. Each row is written as soon as it is certified.
    alpha : float, default 0.001
        The most that each radius's chance of being false can be.
    draws : int, default 100000
        For each row's test.
    progress : callable, optional
        Is called with the number of rows just finished, which may be 0.
    indices : array of int, optional
        What to write as each row's `idx`. By default it is the index in the data set beneath any `Subset` or
        sampler, a frame's index of whole numbers, or else the position.
    resume : bool, default False
        Keep the rows that `path` has already, and certify the rest. Two of them are certified again, and the log is
        refused if they differ. That catches most changes of model or settings, but cannot catch all.

    Returns
    -------
    pandas.DataFrame
        `idx`, `label`, `predict`, `radius`, `correct` and `time`, in seconds. `predict` is −1 where no radius is
        certified, so classes are written as their positions in the model's classes unless they are whole numbers
        from 0 up.

    Examples
    --------
    >>> import withstand as ws
    >>> smoothed = ws.SmoothedClassifier(lambda X: (X[:, 0] > 0).astype(int), ws.Gaussian(0.5))
    >>> log = ws.torch.certification_log(smoothed, [[1.0], [0.0]], [1, 1], draws=1000, indices=[20, 40])
    >>> log[["idx", "predict", "correct"]].to_numpy().tolist()
    [[20, 1, 1], [40, -1, 0]]
    """
    if not isinstance(smoothed, Smoothing):
        raise InputError(f"a certification log needs a smoothed classifier, not a {type(smoothed).__name__}")
    if resume and path is None:
        raise InputError("resume needs the path of the log")
    rows = _Rows(smoothed, X, y, indices, alpha, draws)
    done = rows.matched(Path(path)) if resume and path is not None else {}
    if done and progress is not None:
        progress(len(done))
    with ExitStack() as stack:
        file = None
        for position in (each for each in range(len(rows.indices)) if each not in done):
            done[position] = rows.certify(position)
            if file is not None:
                _write(_table([done[position]]), file, header=False)
                file.flush()
            elif path is not None:  # only now, so that a bad setting costs no earlier log
                file = stack.enter_context(_begun(Path(path), _table(list(done.values()))))
            if progress is not None:
                progress(1)
    return _table([done[position] for position in sorted(done)])


def _write(log: pd.DataFrame, target: Any, header: bool = True) -> None:
    """A radius is written in full, since rounding it up would claim too much."""
    log.round({"time": 4}).to_csv(target, sep="\t", index=False, header=header, lineterminator="\n")


class _Rows:
    """The rows to certify, each of which becomes a line of the log."""

    def __init__(self, smoothed: Smoothing, X: Any, y: Any, indices: Any, alpha: float, draws: int) -> None:
        own: Any = index_of(X)
        if isinstance(X, DataLoader | Dataset):
            X, own = with_indices(X)
            X, y = read_loader(X, y)
        self.smoothed, self.alpha, self.draws, self.problem = smoothed, alpha, draws, smoothed._problem(X)[0]
        count, classes = len(self.problem.rows), self.problem.model.classes
        self.labels = label_array(y, count)
        self.problem.model.check_labels(self.problem.rows, self.labels)
        self.unit = _unit(smoothed) if sigmas(self.problem.measure) is None else None
        if indices is None:
            indices = own if own is not None and own.dtype.kind in "iu" else np.arange(count)
        self.indices = np.asarray(indices)
        if self.indices.shape != (count,) or self.indices.dtype.kind not in "iu":
            raise InputError(f"indices must be {count:,} whole numbers, one for each row")
        known = pd.unique(
            np.concatenate([np.unique(self.labels) if classes is None else classes, self.labels])
        )
        self.known = known.tolist()
        self.are_numbers = known.dtype.kind in "iu" and known.min() >= 0

    def certify(self, position: int) -> tuple[Any, ...]:
        start, row = time.perf_counter(), self.problem.measure.schema.decode(self.problem.rows[[position]])
        certificate = self.smoothed.certify(row, self.alpha, draws=self.draws, largest=True)
        radius = certificate.radius[0] if self.unit is None else certificate.scale[0] * self.unit
        label = self._number(self.labels[position])
        predicted = self._number(certificate.label[0]) if radius > 0 else ABSTAIN
        seconds = time.perf_counter() - start
        return self.indices[position], label, predicted, radius, int(predicted == label), seconds

    def matched(self, path: Path) -> dict[int, tuple[Any, ...]]:
        """The lines of an earlier log by the position of their rows, which may now come in another order."""
        free: dict[int, list[int]] = {}
        for position, index in enumerate(self.indices.tolist()):
            free.setdefault(index, []).append(position)
        done, refusal = {}, f"cannot resume {path}"
        for line in _lines(path):
            places = free.get(line[0])
            if not places or line[1] != self._number(self.labels[places[0]]):
                raise InputError(f"{refusal}: these data have no row with idx {line[0]} and label {line[1]}")
            done[places.pop(0)] = line
        # The least radii come from the closest votes, which any change is likeliest to move.
        for position in sorted(done, key=lambda each: done[each][3] or np.inf)[:_CHECKED_ROWS]:
            (index, _, predicted, radius, *_), again = done[position], self.certify(position)
            if again[2] != predicted or not np.isclose(again[3], radius, rtol=1e-3, atol=0):
                raise InputError(
                    f"{refusal}: row {index} now has radius {again[3]:.4g} for class {again[2]}, and had "
                    f"{radius:.4g} for class {predicted}, so the model, the data or the settings differ"
                )
        return done

    def _number(self, label: Any) -> int:
        """A function may give a label that no row has. All such get one further number."""
        if not self.are_numbers:
            return int(self.known.index(label)) if label in self.known else len(self.known)
        return int(label) if label >= 0 else int(max(self.known)) + 1


def _unit(smoothed: Smoothing) -> float:
    perturbation = smoothed._perturbation()
    if isinstance(perturbation, Box | Ball) and isinstance(perturbation.radius, Real):
        relative = getattr(perturbation, "relative", 0)
        if isinstance(relative, Real) and not relative:
            return float(perturbation.radius)
    raise InputError("a log has one radius a row, so it needs Gaussian noise, or a Box or Ball of one radius")


def _table(lines: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(lines, columns=COLUMNS)


def _lines(path: Path) -> list[tuple[Any, ...]]:
    """A log's whole lines. The last may have been cut short when its run was stopped."""
    try:
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        if not text:
            return []
        whole = io.StringIO(text[: text.rfind("\n") + 1])
        types = dict.fromkeys(("idx", "label", "predict", "correct"), "int64") | {"time": "float64"}
        table = pd.read_csv(whole, sep="\t", dtype=types, converters=TO_THE_LAST_BIT)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot resume {path}: {first_line(error)}") from error
    if list(table.columns) != COLUMNS:
        raise InputError(f"cannot resume {path}: it is not a certification log")
    return list(table.itertuples(index=False, name=None))


@contextmanager
def _begun(path: Path, log: pd.DataFrame) -> Iterator[Any]:
    """Replace the file by these lines at one stroke, and keep it open for more."""
    with staged(path.parent) as folder:
        _write(log, folder / path.name)
    try:
        with path.open("a", encoding="utf-8", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror or error}") from error
