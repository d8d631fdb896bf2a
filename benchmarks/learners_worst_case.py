"""The share of test rows proved for the worst-case learners, beside the peers of peers.csv."""

import pandas as pd
from common import arguments
from learners import MULTICLASS, majority, measure, options, ours, show, xgboost

import withstand as ws


def proved(model, X, y, box):
    return ws.verify(model, X, y, box).verdict == "proved"


def main() -> None:
    args, sets = options(arguments(__doc__))
    worst = ws.losses.WorstCase()
    methods = {
        "majority": majority,
        "linear": ours(worst, ws.RobustLinearClassifier, calibrate=False),
        "tree": ours(worst, ws.RobustTreeClassifier, calibrate=False),
        "boosting": ours(worst, calibrate=False),
    }
    if sets.keys() & MULTICLASS.keys():
        show(measure(args.data, sets, methods | {"XGBoost": xgboost}, {"robust": proved}, range(args.folds)))
        return
    table = measure(args.data, sets, methods, {"robust": proved}, range(args.folds))
    peers = pd.read_csv(args.data / "peers.csv").pivot(index="dataset", columns="method", values="worst_case")
    table["robust", "GROOT tree"] = peers["groot_tree_d4"]
    table["robust", "GROOT forest"] = peers["groot_forest_100"]
    table["robust", "best peer"] = peers.max(axis=1)
    show(table.drop(columns="log loss"))
    clean, robust = table["clean"].mean(), table["robust"].mean()
    print(f"boosting, proved: {robust['boosting']:.4f} (target ≥ .744)")
    print(f"boosting, clean: {clean['boosting']:.4f} (target ≥ .79)")
    print(f"depth-4 tree, proved: {robust['tree']:.4f} (target ≥ .724)")


if __name__ == "__main__":
    main()
