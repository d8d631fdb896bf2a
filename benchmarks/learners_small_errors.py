"""Robust against ordinary boosting when every reading is within 2%, on tables in their own units."""

import numpy as np
import pandas as pd
from common import arguments
from learners import RHO, figures_of, is_right_at_rho, show
from sklearn.model_selection import RepeatedStratifiedKFold

import withstand as ws
from withstand.workflows.learners import baselines

BOX = ws.Box(relative=0.02)
SETS = ["german-credit", "ai4i", "spambase", "wine-quality", "magic"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--repeats", type=int, default=2, help="of four folds")
    args, records = parser.parse_args(), []
    for name in args.sets:
        X = pd.read_csv(next(args.data.rglob(f"{name}.csv*")))
        y = np.unique(X.pop("label"), return_inverse=True)[1]
        for train, test in RepeatedStratifiedKFold(n_splits=4, n_repeats=args.repeats, random_state=0).split(
            X, y
        ):
            models = {
                "ordinary": baselines(X, 0)["ordinary boosting"],  # as in `withstand train`
                "robust": ws.RobustBoostingClassifier(BOX, calibrate=False),
            }
            for method, model in models.items():
                model.fit(X.iloc[train], y[train])
                found = figures_of(model, X.iloc[test], y[test], BOX, {"at ρ": is_right_at_rho})
                records.append({"set": name, "method": method, **found})
    table = pd.DataFrame(records).groupby(["set", "method"], sort=False).mean().unstack(sort=False)
    show(table.drop(columns="log loss"))
    leads = 100 * (table["at ρ", "robust"] - table["at ρ", "ordinary"])
    print(f"least lead at ρ = {RHO}: {leads.min():+.1f} points, on {leads.idxmin()} (target ≥ −0.5)")


if __name__ == "__main__":
    main()
