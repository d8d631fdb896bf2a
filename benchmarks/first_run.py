"""What a first run spends on compiling: a whole process with an empty cache, less the same with a full one."""

import os
import resource
import subprocess
import sys
from tempfile import TemporaryDirectory

AUDIT = """
import numpy as np, withstand as ws
from sklearn.ensemble import RandomForestClassifier
X = np.random.default_rng(0).normal(size=(200, 4))
y = X[:, 0] > X[:, 1]
ws.audit(RandomForestClassifier(10, random_state=0).fit(X, y), X, y, ws.Box(0.1))
"""
RUNS = {"audit": ["-c", AUDIT], "demo": ["-m", "withstand", "demo"]}


def seconds(arguments, folder):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"NUMBA_CACHE_DIR": folder}
    subprocess.run([sys.executable, *arguments], env=environment, cwd=folder, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        with TemporaryDirectory() as folder:
            print(
                f"{name}: {seconds(RUNS[name], folder) - seconds(RUNS[name], folder):.1f} s of compiling",
                flush=True,
            )
