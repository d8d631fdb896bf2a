"""Exported default models in their own runtimes, in a process that cannot import withstand, and audited as files."""

import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import arguments, folds

import withstand as ws

BOX = ws.Box(relative=0.02)
SETS = ["german-credit", "ai4i", "vehicle"]
FORMATS = {
    ws.RobustBoostingClassifier: ("onnx", "txt"),
    ws.RobustTreeClassifier: ("onnx", "txt"),
    ws.RobustLinearClassifier: ("onnx",),
}
RUN_ALONE = """
import pickle, sys
sys.modules["withstand"] = sys.modules["sklearn"] = None
import lightgbm, numpy as np, onnxruntime

answers = []
for path, X in pickle.load(sys.stdin.buffer):
    if path.endswith(".onnx"):
        feeds = {name: X[[name]].to_numpy(object if X[name].dtype == "category" else float) for name in X}
        answers.append(onnxruntime.InferenceSession(path).run(None, feeds))
    else:
        output = lightgbm.Booster(model_file=path).predict(X)
        chances = output if output.ndim == 2 else np.column_stack([1 - output, output])
        answers.append((chances.argmax(axis=1), chances))
sys.stdout.buffer.write(pickle.dumps(answers))
"""


def tables(folder: Path):
    """The first fold of each set, with a twentieth of its numbers made missing."""
    for name in SETS:
        X = pd.read_csv(next(folder.rglob(f"{name}.csv*")))
        y = np.unique(X.pop("label"), return_inverse=True)[1]
        numbers = X.select_dtypes("number")
        X = X.astype("category").assign(**numbers.mask(np.random.default_rng(0).random(numbers.shape) < 0.05))
        train, test = next(iter(folds(X, y)))
        yield name, X.iloc[train[:2000]], y[train[:2000]], X.iloc[test], y[test]


def main() -> None:
    args, records, jobs, expected = arguments(__doc__).parse_args(), [], [], []
    with TemporaryDirectory() as scratch:
        for name, X, y, X_test, y_test in tables(args.data):
            for learner, suffixes in FORMATS.items():
                model = learner(BOX).fit(X, y)
                ours = ws.verify(model, X_test, y_test, BOX)
                rows = pd.concat([X_test, ours.counterexamples[ours.verdict == "broken"]])
                for suffix in suffixes:
                    ws.export(model, path := Path(scratch, f"{len(jobs)}.{suffix}"))
                    differ = np.sum(ws.verify(ws.load(path), X_test, y_test, BOX).verdict != ours.verdict)
                    records.append(
                        (name, learner.__name__, suffix, len(X_test), len(rows) - len(X_test), differ)
                    )
                    jobs.append((str(path), rows))
                    expected.append((model.predict(rows), model.predict_proba(rows)))
        command = [sys.executable, "-I", "-c", RUN_ALONE]
        answers = subprocess.run(command, input=pickle.dumps(jobs), stdout=subprocess.PIPE, check=True).stdout
    table = pd.DataFrame(
        records, columns=["set", "learner", "format", "rows", "counterexamples", "other verdicts"]
    )
    pairs = list(zip(pickle.loads(answers), expected, strict=True))
    table["other labels"] = [np.sum(theirs[0] != ours[0]) for theirs, ours in pairs]
    table["probability"] = [np.abs(theirs[1] - ours[1]).max() for theirs, ours in pairs]
    print(table.to_string(index=False))
    print(table.select_dtypes("integer").sum().to_string(), "(targets: no other verdict or label)")
    print(f"largest difference in a probability: {table['probability'].max():.1e} (target ≤ 1e-6)")


if __name__ == "__main__":
    main()
