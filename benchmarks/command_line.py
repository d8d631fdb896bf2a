"""The command line's start-up, the demo's time, and how an audit's time and memory grow with its file.

Each figure is of a process of its own: its processor time, and its peak resident memory.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

WITHSTAND = [sys.executable, "-m", "withstand"]
COLUMNS = 20


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*command: object) -> Cost:
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(errors.decode())
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def write_inputs(folder: Path, rows: int) -> None:
    """An XGBoost model (100 trees of depth 4), a table, and one ten times as long."""
    import numpy as np
    import pandas as pd
    import xgboost

    random = np.random.default_rng(0)

    def table(count: int) -> pd.DataFrame:
        X = random.random((count, COLUMNS)).round(5)
        score = (
            np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3:8].mean(axis=1) + random.normal(0, 0.1, count)
        )
        return pd.DataFrame(X).add_prefix("x").assign(label=(score > 1.4).astype(int))

    training = table(10_000)
    labels = training.pop("label")
    xgboost.XGBClassifier(n_estimators=100, max_depth=4).fit(training, labels).save_model(
        folder / "model.json"
    )
    for name, parts in (("small", 1), ("large", 10)):
        for part in range(parts):
            table(rows).to_csv(folder / f"{name}.csv", mode="a", header=part == 0, index=False)


def start_up(folder: Path, rows: int) -> None:
    ours = min(cost(*WITHSTAND, "--help").seconds for _ in range(3))
    theirs = min(cost(sys.executable, "-c", "import sklearn.ensemble").seconds for _ in range(3))
    print(f"--help: {ours:.2f} s, {ours / theirs:.2f} of importing sklearn.ensemble (target: at most 0.5)")


def demo(folder: Path, rows: int) -> None:
    _, compiled = (cost(*WITHSTAND, "demo", "--out", folder / "demo") for _ in range(2))
    print(f"demo, once compiled: {compiled.seconds:.1f} s (target: well under 60)")


def scale(folder: Path, rows: int) -> None:
    # In a process of its own, since a child's peak memory starts from its parent's.
    cost(sys.executable, __file__, "--write-inputs", folder, "--rows", rows)
    audit = [
        *WITHSTAND,
        "audit",
        folder / "model.json",
        "--target",
        "label",
        "--radius",
        0.01,
        "--out",
        folder,
    ]
    cost(*audit, folder / "small.csv", "--brief")  # compiles the kernels, if need be
    small, large = (cost(*audit, folder / name) for name in ("small.csv", "large.csv"))
    for count, each in ((rows, small), (10 * rows, large)):
        print(f"audit of {count:,} rows of {COLUMNS} columns: {each.seconds:.1f} s, {each.megabytes:.0f} MB")
    print(f"ten times the rows: {large.seconds / small.seconds:.1f} times the time (target: at most 11)")
    print(f"ten times the rows: {large.megabytes / small.megabytes:.2f} times the memory (target: at most 2)")


def main() -> None:
    parts = {"start-up": start_up, "demo": demo, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rows", type=int, default=100_000, help="of the smaller file")
    parser.add_argument("--write-inputs", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write_inputs:
        return write_inputs(options.write_inputs, options.rows)
    with TemporaryDirectory() as folder:
        for name, part in parts.items():
            if options.only in (None, name):
                part(Path(folder), options.rows)


if __name__ == "__main__":
    main()
