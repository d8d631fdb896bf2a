"""Balanced accuracy with balanced class weights: robust boosting against XGBoost on 40 perturbed copies."""

from functools import partial

from common import arguments
from learners import RHO, is_right_at_rho, measure, options, ours, show, xgboost_on_copies

import withstand as ws


def main() -> None:
    args, sets = options(arguments(__doc__))
    methods = {
        "on copies": partial(xgboost_on_copies, class_weight="balanced"),
        "Ramp": ours(ws.losses.Ramp(RHO), class_weight="balanced", calibrate=False),
    }
    table = measure(args.data, sets, methods, {"robust": is_right_at_rho}, range(args.folds))
    show(table[["clean", "balanced clean", "robust", "balanced robust"]])
    lead = 100 * (table.mean()[:, "Ramp"] - table.mean()[:, "on copies"])
    print(f"balanced, at ρ = {RHO}: {lead['balanced robust']:+.1f} points (target ≥ +12)")
    print(f"balanced, clean: {lead['balanced clean']:+.1f} points (target ≥ −1)")


if __name__ == "__main__":
    main()
