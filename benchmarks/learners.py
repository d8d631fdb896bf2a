"""Robust boosting at ρ = 0.01 against XGBoost, plain and on 40 perturbed copies of each row."""

from argparse import ArgumentParser
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, folds, geometric_mean, load, radii, timed
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight
from xgboost import XGBClassifier

import withstand as ws

RHO, COPIES, DRAWS = 0.01, 40, 1000
MULTICLASS = {"pendigits": 0.05, "vehicle": 0.05}


def xgboost(X, y, box, class_weight=None):
    weights = class_weight and compute_sample_weight(class_weight, y)
    return XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1).fit(X, y, sample_weight=weights)


def xgboost_on_copies(X, y, box, class_weight=None):
    copies = np.repeat(X, COPIES, axis=0)
    copies += np.random.default_rng(0).uniform(-box.radius, box.radius, copies.shape)
    return xgboost(copies, np.repeat(y, COPIES), box, class_weight)


def majority(X, y, box):
    """A tree on constant rows, so that the engine can prove things of it."""
    return ws.RobustTreeClassifier().fit(np.zeros_like(X), y)


def ours(loss, learner=ws.RobustBoostingClassifier, **settings):
    return lambda X, y, box: learner(box, loss, **settings).fit(X, y)


def is_right(model, X, y, box):
    return model.predict(X) == y


def is_right_at_rho(model, X, y, box):
    return ws.error_mass(model, X, y, box, draws=DRAWS).value <= RHO


def figures_of(model, X, y, box, checks: dict) -> dict:
    """The share of rows that pass each check, also as a mean over the classes, and the log loss."""
    found = {}
    for name, check in {"clean": is_right, **checks}.items():
        passed = pd.Series(check(model, X, y, box))
        found |= {name: passed.mean(), f"balanced {name}": passed.groupby(y).mean().mean()}
    return found | {"log loss": log_loss(y, model.predict_proba(X))}


def measure(folder: Path, sets: dict, methods: dict, checks: dict, used: Iterable = range(5)) -> pd.DataFrame:
    """Each method's figures and fitting time on each set, as means over test folds."""
    records = []
    for fit in methods.values():  # compile before anything is timed
        fit(np.arange(20.0).reshape(10, 2), np.arange(10) % 2, ws.Box(0.1))
    for name, radius in sets.items():
        X, y = load(folder, name)
        box, splits = ws.Box(radius), list(folds(X, y))
        for train, test in (splits[index] for index in used):
            for method, fit in methods.items():
                seconds, model = timed(partial(fit, X[train], y[train], box))
                found = figures_of(model, X[test], y[test], box, checks)
                records.append({"set": name, "method": method, **found, "seconds": seconds})
    return pd.DataFrame(records).groupby(["set", "method"], sort=False).mean().unstack(sort=False)


def show(table: pd.DataFrame) -> None:
    for figure in table.columns.unique(0):
        rows = pd.concat([table[figure], table[figure].mean().to_frame("mean").T])
        print(f"{figure}\n{rows.to_string(float_format='%.3f')}\n")


def options(parser: ArgumentParser):
    """The command line, and the radius of each set that it asks for."""
    parser.add_argument("--sets", nargs="+", help="any of the 15 binary ones, pendigits and vehicle")
    parser.add_argument("--folds", type=int, default=5, help="how many of the five to use")
    args = parser.parse_args()
    known = radii(args.data) | MULTICLASS
    return args, {name: known[name] for name in args.sets or radii(args.data)}


def main() -> None:
    args, sets = options(arguments(__doc__))
    methods = {
        "majority": majority,
        "XGBoost": xgboost,
        "on copies": xgboost_on_copies,
        "Average": ours(ws.losses.Average()),
        "Ramp": ours(ws.losses.Ramp(RHO)),
    }
    table = measure(args.data, sets, methods, {"robust": is_right_at_rho}, range(args.folds))
    show(table)
    clean, robust = 100 * table["clean"].mean(), 100 * table["robust"].mean()
    losses = table["log loss"].mean()
    ratios = table["seconds"]["Ramp"] / table["seconds"]["on copies"]
    print(
        f"at ρ = {RHO}, over XGBoost on copies: {robust['Ramp'] - robust['on copies']:+.1f} points (target ≥ +8)"
    )
    print(f"at ρ = {RHO}, over Average(): {robust['Ramp'] - robust['Average']:+.1f} points (target > 0)")
    print(f"at ρ = {RHO}: {robust['Ramp'] / 100:.4f} (target ≥ .751)")
    print(f"log loss: {losses['Ramp']:.3f} (target ≤ XGBoost's, {losses['XGBoost']:.3f})")
    print(f"clean, over plain XGBoost: {clean['Ramp'] - clean['XGBoost']:+.1f} points (target ≥ −1.5)")
    print(
        f"fitting time, over XGBoost's on copies: {geometric_mean(ratios):.2f}× in the geometric mean "
        f"(target ≤ 1.5), and at most {ratios.max():.2f}× ({ratios.idxmax()})"
    )


if __name__ == "__main__":
    main()
