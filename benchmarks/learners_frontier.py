"""Plot what clean accuracy costs at ρ = 0.01, for robust boosting and for XGBoost on perturbed copies.

Ours moves along its frontier by `clean_weight`, and XGBoost by the radius of its copies. With --budgets, it
measures instead how well `max_clean_loss` is kept on the test folds.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments
from learners import RHO, is_right_at_rho, measure, options, ours, show, xgboost, xgboost_on_copies
from matplotlib.figure import Figure

import withstand as ws

LOSS = ws.losses.Ramp(RHO)
OURS = {f"{weight:g}": ours(LOSS, clean_weight=weight, calibrate=False) for weight in (0, 0.25, 0.5, 0.75, 1)}
THEIRS = {
    "r": xgboost_on_copies,
    "r/3": lambda X, y, box: xgboost_on_copies(X, y, box.scaled(1 / 3)),
    "none": xgboost,
}


def lead(row: pd.Series) -> float:
    """Ours at ρ less that of XGBoost on copies, at its clean accuracy. Between two weights it is interpolated."""
    clean, robust = (row[figure][list(OURS)].to_numpy() for figure in ("clean", "robust"))
    at_theirs = np.interp(row["clean", "r"], np.maximum.accumulate(clean), robust, right=np.nan)
    return 100 * (at_theirs - row["robust", "r"])


def plot(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    lines = (
        (OURS, "o-", "#1f5fa8", "withstand boosting, by clean_weight", (5, 4), "left"),
        (THEIRS, "s--", "#b3541e", "XGBoost on 40 copies, by their radius", (-5, -11), "right"),
    )
    for axes, (name, row) in zip(np.ravel(figure.subplots(1, len(table))), table.iterrows(), strict=True):
        for methods, style, colour, label, offset, side in lines:
            points = row.unstack(0).loc[list(methods), ["clean", "robust"]]
            axes.plot("clean", "robust", style, data=points, color=colour, label=label)
            for method, point in points.iterrows():
                axes.annotate(
                    method, point, offset, textcoords="offset points", ha=side, color=colour, size=8
                )
        axes.set(title=name, xlabel="clean accuracy")
        axes.margins(0.1)
        axes.grid(alpha=0.25)
    figure.supylabel(f"accuracy at ρ = {RHO}", size="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/images/training-frontier.png"))
    parser.add_argument("--budgets", type=float, nargs="+", help="values of max_clean_loss")
    parser.set_defaults(sets=["magic", "spambase", "wine-quality"])
    args, sets = options(parser)
    methods = OURS | THEIRS
    if args.budgets:
        methods = {"ordinary": OURS["1"]}
        methods |= {f"{each:g}": ours(LOSS, max_clean_loss=each, calibrate=False) for each in args.budgets}
    table = measure(args.data, sets, methods, {"robust": is_right_at_rho}, range(args.folds))
    show(table.drop(columns="log loss"))
    if not args.budgets:
        leads = table.apply(lead, axis=1)
        print(f"lead at ρ = {RHO}, at the clean accuracy of XGBoost on copies\n{leads.round(1).to_string()}")
        print(f"mean: {leads.mean(skipna=False):+.1f} points (target ≥ +3)")
        plot(table, args.out)


if __name__ == "__main__":
    main()
