"""What the benchmarks share: the data sets, their folds and radii, and a timer."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import minmax_scale


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser that has `--data`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder with the data sets and peers.csv"
    )
    return parser


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A data set, min-max scaled over the whole file, with its labels as 0, 1, and so on."""
    table = pd.read_csv(next(folder.glob(f"{name}.csv*")))
    labels = np.unique(table.pop("label"), return_inverse=True)[1]
    return np.ascontiguousarray(minmax_scale(table.to_numpy(dtype=float))), labels


def radii(folder: Path) -> dict[str, float]:
    """The box radius of each binary set."""
    return pd.read_csv(folder / "peers.csv").groupby("dataset")["radius"].first().to_dict()


def folds(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The training and test positions of the five folds on which the peers were measured."""
    return StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)


def timed(
    work: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> tuple[float, Any]:
    """The least time that `work` takes, in processor seconds by default, and its result."""
    best = np.inf
    for _ in range(repeats):
        start = clock()
        result = work()
        best = min(best, clock() - start)
    return best, result


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))
