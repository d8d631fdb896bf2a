"""Plot clean against robust accuracy as boosting's loss goes from the average case to the worst.

It uses the sets on which every peer in peers.csv was measured.
"""

from pathlib import Path

import pandas as pd
from common import arguments, radii
from learners import RHO, is_right_at_rho, majority, measure, ours, xgboost, xgboost_on_copies
from learners_worst_case import proved
from matplotlib.figure import Figure

import withstand as ws

LOSSES = {
    "average": ws.losses.Average(),
    **{f"ρ = {rho}": ws.losses.Ramp(rho) for rho in (0.3, 0.1, 0.01, 0.001)},
    "worst case": ws.losses.WorstCase(),
}
PEERS = {
    "groot_tree_d4": "GROOT tree",
    "groot_forest_100": "GROOT forest",
    "provably_robust_boosting_30x4": "provably robust boosting",
    "chen_tree_d4": "Chen's tree",
}
RIVALS = {"majority class": majority, "XGBoost": xgboost, "XGBoost on 40 copies": xgboost_on_copies}
FIGURES = {"at_rho": f"accuracy at ρ = {RHO}", "worst_case": "worst-case accuracy (proved)"}


def plot(table: pd.DataFrame, count: int, path: Path) -> None:
    figure = Figure(figsize=(10, 5), layout="constrained")
    path_of_losses, others = table.loc[list(LOSSES)], table.drop(list(LOSSES))
    for axes, (column, title) in zip(figure.subplots(1, 2, sharey=True), FIGURES.items(), strict=True):
        axes.plot("clean", column, "o-", data=path_of_losses, color="#1f5fa8", label="withstand boosting")
        for name, row in path_of_losses.iterrows():
            above = name in ("ρ = 0.01", "ρ = 0.001", "worst case") and row[column] > 0.7
            align = "left" if name == "ρ = 0.01" else "center"
            place = {"xytext": (0, 7), "ha": align} if above else {"xytext": (7, -1)}
            style = {"textcoords": "offset points", "fontsize": 8, "color": "#1f5fa8"}
            axes.annotate(name, (row["clean"], row[column]), **place, **style)
        for index, (name, row) in enumerate(others.iterrows()):
            axes.plot(row["clean"], row[column], "sXP^vD*"[index], color=f"C{index + 1}", label=name)
        axes.axhline(table.loc["majority class", column], color="C1", linestyle=":", linewidth=1)
        axes.set(xlabel="clean accuracy", title=title, xlim=(0.68, 0.89), ylim=(0.15, 0.82))
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(f"Means over the test folds of {count} data sets")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/images/training-curve.png"))
    args = parser.parse_args()
    peers = pd.read_csv(args.data / "peers.csv")
    measured = peers.pivot(index="dataset", columns="method", values="worst_case").dropna().index
    sets = {name: radius for name, radius in radii(args.data).items() if name in measured}
    methods = {name: ours(loss, calibrate=False) for name, loss in LOSSES.items()} | RIVALS
    results = measure(args.data, sets, methods, {"at_rho": is_right_at_rho, "worst_case": proved})
    published = peers[peers["dataset"].isin(measured)].groupby("method")[["clean", "worst_case"]].mean()
    table = results.mean().unstack(0).loc[list(methods), ["clean", *FIGURES]]
    table = pd.concat([table, published.loc[list(PEERS)].rename(PEERS)])
    print(table.to_string(float_format="%.3f", na_rep=""))
    plot(table, len(sets), args.out)


if __name__ == "__main__":
    main()
