"""Models as users fit them, under a box and a ball: the audit, the full report and `predict`.

One thread and processor time, through the public functions and the commands. Models are fitted on the first fold's
training rows. NumPy's cost for a row does not depend on the number of rows, so it gets 20.
"""

import contextlib
import io
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import arguments, folds, geometric_mean, load, timed
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws
from withstand.cli import main as command

SETS, DRAWS = ("magic", "wine-quality"), 10_000
FOREST, BOOSTER = (
    partial(RandomForestClassifier, random_state=0),
    partial(XGBClassifier, max_depth=4, n_jobs=1),
)
CASES = {
    "forest, box": (FOREST, ws.Box(0.02)),
    "XGBoost, ball": (BOOSTER, ws.Ball(0.04)),
    "XGBoost, box": (BOOSTER, ws.Box(0.02)),
}
TARGETS = {("forest, box", "audit"): 15, ("XGBoost, ball", "error_mass"): 10, ("XGBoost, ball", "audit"): 40}


def numpy_seconds(model, X, y, noise):
    """The time for one row of plain Monte Carlo, in single precision and ten rows to a call."""
    generator, shape = np.random.default_rng(0), (10, DRAWS, X.shape[1])

    def masses(first):
        if isinstance(noise, ws.Box):
            draws = 2 * generator.random(shape, dtype=np.float32) - 1
        else:
            draws = generator.standard_normal(shape, dtype=np.float32)
            lengths = generator.random(shape[:2], dtype=np.float32) ** (1 / shape[2])
            draws *= (lengths / np.sqrt(np.einsum("rdc,rdc->rd", draws, draws)))[:, :, None]
        draws *= noise.radius
        draws += X[first : first + 10, None].astype(np.float32)
        return (
            model.predict(draws.reshape(-1, shape[2])).reshape(shape[:2]) != y[first : first + 10, None]
        ).mean(axis=1)

    seconds, found = timed(lambda: np.concatenate([masses(0), masses(10)]))
    assert np.abs(found - ws.error_mass(model, X[:20], y[:20], noise).value).max() < 0.04
    return seconds / 20


def commands(model, X, y, noise):
    """The seconds of `audit --brief` and of `predict`. They run in this process, so neither includes the start-up."""
    with (
        TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        stored, table = f"{folder}/model", f"{folder}/rows.csv"
        ws.save(model, stored, noise)
        pd.DataFrame(X).assign(label=y).to_csv(table, index=False)
        audit = timed(lambda: command(["audit", stored, table, "--target", "label", "--brief"]))
        predict = timed(
            lambda: command(["predict", stored, table, "--drop", "label", "--out", f"{folder}/out.csv"])
        )
    assert audit[1] == predict[1] == 0
    return audit[0], predict[0]


def measure(title, kind, noise, X, y, options):
    """Print a line on one model, and return the ratios to NumPy."""
    train, test = next(folds(X, y))
    model, test = (
        kind().fit(X[train], y[train]),
        np.resize(np.random.default_rng(0).permutation(test), options.rows),
    )
    X, y = X[test], y[test]
    peer = numpy_seconds(model, X, y, noise) * len(X)
    ws.audit(model, X[:20], y[:20], noise)  # load the compiled kernels
    seconds, audit = timed(lambda: ws.audit(model, X, y, noise))
    ratios = {"audit": peer / seconds}
    if isinstance(noise, ws.Ball):
        ratios["error_mass"] = peer / timed(lambda: ws.error_mass(model, X, y, noise))[0]
    line = f"{title}: audit {seconds:.2f} s, {np.mean(audit.rows['verdict'] == 'unknown'):.1%} unknown; "
    line += ", ".join(f"{work} {ratio:.0f}× NumPy" for work, ratio in ratios.items())
    if not options.quick:
        with TemporaryDirectory() as folder:
            report = timed(lambda: audit.save(Path(folder)))[0]
        brief, predict = commands(model, X, y, noise)
        line += f"; with the report {seconds + report:.1f} s (at most {5 * seconds + 5:.1f}); "
        line += f"predict {predict:.2f} s, {predict / brief:.1f}× the audit command (at most 3×)"
    print(line, flush=True)
    return ratios


def growth():
    """The time for masses, with ten times the trees and with ten times the classes."""

    def seconds(trees, classes):
        X, y = make_classification(
            3000, 12, n_informative=10, n_classes=classes, n_clusters_per_class=1, random_state=0
        )
        model = BOOSTER(n_estimators=trees).fit(X[:2000], y[:2000])
        return timed(lambda: ws.error_mass(model, X[2000:], y[2000:], ws.Box(0.3)), repeats=2)[0]

    few = seconds(20, 3)
    trees, classes = seconds(200, 3) / few, seconds(20, 30) / few
    print(
        f"ten times the trees take {trees:.1f}× the time, and ten times the classes {classes:.1f}× (at most 11×)"
    )


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--quick", action="store_true", help="leave out the report and predict")
    options = parser.parse_args()
    threadpool_limits(1)
    for case, (kind, noise) in CASES.items():
        found = [measure(f"{case}, {name}", kind, noise, *load(options.data, name), options) for name in SETS]
        for work in found[0]:
            if target := TARGETS.get((case, work)):
                print(f"    {work}: {geometric_mean([each[work] for each in found]):.0f}× (target {target}×)")
    X, y = make_classification(
        6000, 16, n_informative=12, n_classes=26, n_clusters_per_class=1, class_sep=2, random_state=0
    )
    measure("forest of 26 classes, box", FOREST, ws.Box(0.02), (X - X.min(0)) / np.ptp(X, axis=0), y, options)
    growth()


if __name__ == "__main__":
    main()
