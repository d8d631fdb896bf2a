"""How an audit of XGBoost (100 × depth 4) scales with threads and rows, on 20 made-up columns.

Run it on an idle machine with two cores or more, under Linux.
"""

import resource
import time
from pathlib import Path

import numpy as np
from common import timed
from xgboost import XGBClassifier

import withstand as ws


def table(rows):
    generator = np.random.default_rng(rows)
    X = generator.random((rows, 20))
    score = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(3 * X[:, 3]) * X[:, 4] + 0.1 * generator.normal(size=rows)
    return X, (score > 1.1).astype(int)


def main():
    model = XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1).fit(*table(20_000))

    def seconds(data, jobs, repeats=1):
        return timed(lambda: ws.audit(model, *data, ws.Box(0.02), n_jobs=jobs), repeats, time.perf_counter)[0]

    seconds(table(10), 1)  # load the compiled kernels
    small, large = table(100_000), table(1_000_000)
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    one, two, tenfold = seconds(small, 1, 2), seconds(small, 2, 2), seconds(large, 1)
    extra = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - resident
    print(f"100,000 rows take {one:.1f} s; two threads are {one / two:.2f}× as fast (target 1.7×)")
    print(f"ten times the rows take {tenfold / one:.1f}× the time (target at most 11×)")
    print(f"a million rows take {extra / 1e9:.2f} GB beyond the data (target at most 1 GB)")


if __name__ == "__main__":
    main()
