"""The two tolerant learners on real data: certified accuracy with `gamma="auto"`, and the compression bound."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, folds, load, timed
from learners import majority, options, show
from scipy.stats import beta
from sklearn.model_selection import train_test_split

import withstand as ws

DELTA, SPLITS = 0.05, 5
BOUNDS = {
    "banknote": (0.02, 0.13),
    "breast-cancer": (0.05, 0.12),
    "spambase": (0.005, 0.30),
}  # radius, target


def certified(model, X, y, box):
    """The share of rows that are right on their whole sets, by a proof or a certificate."""
    if not hasattr(model, "certify"):
        return float(np.mean(ws.verify(model, X, y, box).verdict == "proved"))
    certificate = model.certify(X)
    return float(np.mean(certificate.certified & (certificate.label == y)))


def booster(X, y, box):
    return ws.RobustBoostingClassifier(box, ws.losses.WorstCase(), calibrate=False).fit(X, y)


METHODS = {
    "majority": majority,
    "booster": booster,
    "smooth, γ = 1": lambda X, y, box: ws.PerturbAndSmoothClassifier(None, box).fit(X, y),
    "smooth": lambda X, y, box: ws.PerturbAndSmoothClassifier(None, box, "auto").fit(X, y),
    "compression": lambda X, y, box: ws.CompressionClassifier(None, box, "auto").fit(X, y),
}


def measure(folder: Path, name: str, box, count: int) -> pd.Series:
    """Each method's figures on one set, as means over test folds."""
    X, y = load(folder, name)
    records = []
    for train, test in list(folds(X, y))[:count]:
        found = {}
        for method, fit in METHODS.items():
            found["seconds", method], model = timed(partial(fit, X[train], y[train], box))
            found["certified", method] = certified(model, X[test], y[test], box)
        records.append(found | {("risk_bound", "compression"): model.risk_bound(DELTA)})
    return pd.DataFrame(records).mean()


def accuracies(folder: Path, sets: dict, count: int) -> None:
    table = pd.DataFrame(
        {name: measure(folder, name, ws.Box(radius), count) for name, radius in sets.items()}
    ).T
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    show(table)
    for name in ("smooth", "compression"):
        shares = table["certified"][name]
        lead = 100 * (shares - table["certified"]["majority"])
        print(
            f"{name}: {shares.mean():.4f} certified (target ≥ .72), and at least {lead.min():+.1f} points over "
            f"the majority class, on {lead.idxmin()} (target ≥ −2)"
        )


def held_out_limit(X, y, box, seed):
    """What the same rows give if the worst-case booster gets three quarters of them, and the rest audit it."""
    X, X_held, y, y_held = train_test_split(X, y, test_size=0.25, random_state=seed)
    model = booster(X, y, box)
    errors = round((1 - certified(model, X_held, y_held, box)) * len(y_held))
    return beta.isf(DELTA, errors + 1, len(y_held) - errors)


def compression_bounds(folder: Path) -> None:
    print(f"\nCompression on 70% of the rows at γ = 0.1, over {SPLITS} splits")
    for name, (radius, target) in BOUNDS.items():
        records, box = [], ws.Box(radius)
        for seed in range(SPLITS):
            X, X_test, y, y_test = train_test_split(*load(folder, name), train_size=0.7, random_state=seed)
            seconds, model = timed(partial(ws.CompressionClassifier(None, box, 0.1).fit, X, y))
            printed = ws.bounds.compression_scheme(model.size_, model.errors_).excess(len(y), DELTA)
            error = 1 - certified(model, X_test, y_test, box)
            limit = held_out_limit(X, y, box, seed)
            records.append((model.size_, model.risk_bound(DELTA), error, printed, limit, seconds))
        columns = ["rows kept", "risk_bound", "test error", "paper's formula", "held-out audit", "seconds"]
        summary = pd.DataFrame(records, columns=columns).agg(["mean", "min", "max"])
        print(
            f"{name}, radius {radius} (target: risk_bound ≤ {target})\n{summary.to_string(float_format='%.3f')}"
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "the model has collapsed")
    args, sets = options(arguments(__doc__))
    compression_bounds(args.data)
    accuracies(args.data, sets, args.folds)
