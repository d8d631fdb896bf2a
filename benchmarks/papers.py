"""Rerun both papers as experiments, print each figure beside its claim, and draw docs/images/papers-*.png.

All data are synthetic and seeded. The exit status is 1 if a claim fails.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from paper_trials import DELTA, TRIALS, Trial
from sklearn.linear_model import LogisticRegression

import withstand as ws
from withstand import bounds, theory
from withstand.losses import Ramp, Threshold

BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072b2", "#d55e00", "#009e73", "#8e5ea2", "#555555"
RHO, SLACK = 0.1, 0.11
SIZES = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64]
DIMENSIONS, TARGET, BOX = [1, 2, 4, 8, 16, 32], 0.1, ws.Box(0.05)


def proper_learning(repeats: int) -> tuple[Figure, bool]:
    """RST §3 against §4 and §5: for each n, the class that is hard for n rows."""
    excesses = np.array([[hard_excesses(n, seed) for seed in range(3 * repeats)] for n in SIZES])
    least = np.array([theory.ProperFailure(n, RHO).least_failure_probability() for n in SIZES])
    failing = (excesses[:, :, 0] > 1 / 8).mean(axis=1)
    means = excesses.mean(axis=1)
    print(f"\nProper learning on ProperFailure(n, {RHO}): mean excess over {3 * repeats} populations")
    print(f"{'n':>4} {'at ρ':>8} {'ramp':>8} {'(ρ, ρ*)':>8} {'PRERM fails':>12} {'best learner (≥ 1/7)':>21}")
    for n, row, share, chance in zip(SIZES, means, failing, least, strict=True):
        print(f"{n:4} {row[0]:8.3f} {row[1]:8.3f} {row[2]:8.3f} {share:12.2f} {chance:21.3f}")

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    labels = [f"PRERM at {RHO}, judged at {RHO}", f"ERM on Ramp({RHO})", f"PRERM at {RHO}, judged at {SLACK}"]
    for values, label, colour, style in zip(
        means.T, labels, (ORANGE, BLUE, GREEN), ("o-", "s-", "^--"), strict=True
    ):
        left.plot(SIZES, values, style, color=colour, label=label, markersize=4)
    left.set(title="More rows do not help at ρ itself", ylabel="mean excess risk")
    right.plot(SIZES, least, color=GREY, label="best proper learner, exact")
    right.plot(SIZES, failing, "o", color=ORANGE, label="PRERM, measured", markersize=4)
    right.axhline(1 / 7, color=GREY, linestyle=":", label="1/7, the claim of Lemma 3.3")
    right.set(title="No proper learner does better", ylabel="chance of a risk above 1/8", ylim=(0, 1.05))
    for axes in (left, right):
        doubling(axes, "training rows n, against the class that is hard for n", SIZES[-1])
    return figure, bool(least.min() >= 1 / 7 and means[-1, 0] > 1 / 8 and means[-1, 1:].max() < 0.01)


def hard_excesses(n: int, seed: int) -> tuple[float, float, float]:
    """The excess at ρ, under the ramp, and at a slightly larger ρ. The hidden hypothesis is best for each."""
    hard = theory.ProperFailure(n, RHO)
    population = hard.distribution(random_state=seed)
    X, y = population.sample(n, random_state=seed)
    at_rho = theory.prerm(hard, X, y, hard.perturbation, RHO).model
    on_ramp = theory.erm(hard, X, y, hard.perturbation, Ramp(RHO)).model
    ramp = population.risk(on_ramp, Ramp(RHO)) - population.risk(population.best, Ramp(RHO))
    return population.risk(at_rho), ramp, population.risk(at_rho, Threshold(SLACK))


def excess_against_bounds(repeats: int) -> tuple[Figure, bool]:
    print(f"\nEach guarantee at its largest n, with δ = {DELTA}, over {repeats} runs")
    print(f"{'':28} {'n':>10} {'worst run':>10} {'limit':>8} {'blind':>8} {'failures at any n (≤ δ)':>24}")
    figure = Figure(figsize=(12, 14), layout="constrained")
    panels = figure.subplots(6, 4, sharey=True).ravel()
    holds = [trial_panel(axes, trial, repeats) for axes, trial in zip(panels, TRIALS, strict=False)]
    for axes in panels[len(TRIALS) :]:
        axes.set_axis_off()
    lines = {
        label: line for axes in panels for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    panels[-1].legend(lines.values(), lines.keys(), loc="center right", frameon=False)
    figure.supxlabel("training rows n")
    figure.supylabel("the quantity that is bounded (linear within ±0.001)")
    return figure, all(holds)


def trial_panel(axes: Axes, trial: Trial, repeats: int) -> bool:
    repeats = (
        max(repeats // 5, 2) if "15" in trial.title or "chosen" in trial.title else repeats
    )  # the slow ones
    outcomes = [[trial.run(n, seed) for seed in range(repeats)] for n in trial.rows]
    measured = np.array([[each.measured for each in row] for row in outcomes])
    limits = np.array(
        [[trial.limit(n, each) for each in row] for n, row in zip(trial.rows, outcomes, strict=True)]
    )
    blind = max(trial.run(trial.rows[-1], seed, blind=True).measured for seed in range(2))
    axes.axhline(blind, color=GREY, linestyle=":", label="a learner that ignores its data")
    if trial.predicted:
        values = [trial.predicted(n) for n in trial.rows]
        axes.plot(trial.rows, values, "--", color=GREEN, label="VC bound for thresholds")
    elif not trial.guarantees:
        axes.plot(trial.rows, np.median(limits, axis=1), color=PURPLE, label="bound from the rows, median")
    for label, guarantee in trial.guarantees.items():
        values = [guarantee.excess(n, DELTA) for n in trial.rows]
        colour, name = (GREEN, "sharper bound") if label == "sharper" else (BLUE, "bound")
        axes.plot(trial.rows, values, color=colour, label=name)
    axes.plot(trial.rows, measured.max(axis=1), "o-", color=ORANGE, label="worst run", markersize=4)
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.set_yscale("symlog", linthresh=1e-3, linscale=0.4)
    axes.set(title=trial.title, xscale="log", ylim=(-0.05, 12), yticks=[-0.01, 0, 0.01, 0.1, 1, 10])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xticks([trial.rows[0], trial.rows[-1]], [f"{n:,}" for n in (trial.rows[0], trial.rows[-1])])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    failures = (measured > limits).mean(axis=1).max()
    worst, limit = measured[-1].max(), np.median(limits[-1])
    print(f"{trial.title:28} {trial.rows[-1]:10,} {worst:10.4f} {limit:8.4f} {blind:8.4f} {failures:24.2f}")
    return bool(failures <= DELTA and blind > limit)


def rows_against_dimension(repeats: int) -> tuple[Figure, bool]:
    """APU Theorem 10 against Corollary 16, for halfspaces at γ = 1."""
    makers = {
        "perturb-and-smooth": (bounds.perturb_and_smooth, ORANGE),
        "compression, realizable": (lambda *problem: bounds.compression(*problem, realizable=True), BLUE),
        "compression, agnostic": (bounds.compression, PURPLE),
        "RERM-and-smooth, agnostic": (bounds.rerm_and_smooth, GREEN),
    }
    ordinary = LogisticRegression(C=1e4, max_iter=1000)
    learners = {  # compression may return a vote, which takes many draws to certify in more dimensions
        "perturb-and-smooth": (ws.PerturbAndSmoothClassifier(ordinary, BOX), ORANGE, DIMENSIONS),
        "compression": (ws.CompressionClassifier(ws.RobustLinearClassifier(), BOX), BLUE, DIMENSIONS[:3]),
    }
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    every, promised, runs = range(1, DIMENSIONS[-1] + 1), {}, 1 + repeats // 8
    print(f"\nRows for a worst-case risk or excess of {TARGET}: halfspaces, γ = 1")
    print(f"{'dimension':36}", *(f"{dimension:9}" for dimension in DIMENSIONS))
    for label, (make, colour) in makers.items():
        promised[label] = np.array(
            [make(d + 1, d, 1.0).rows_needed(TARGET, DELTA) for d in every], dtype=float
        )
        left.plot(every, promised[label], color=colour, label=label)
        print(f"{label + ', bound':36}", *(f"{promised[label][d - 1]:9.3g}" for d in DIMENSIONS))
    for label, (learner, colour, dimensions) in learners.items():
        taken = [np.median([rows_taken(learner, d, seed) for seed in range(runs)]) for d in dimensions]
        right.plot(dimensions, taken, "o-", color=colour, label=label, markersize=4)
        print(f"{label + ', measured':36}", *(f"{rows:9.0f}" for rows in taken))
    crossing = 1 + int(np.argmax(promised["perturb-and-smooth"] > promised["compression, realizable"]))
    print(f"The compression bound needs fewer rows than that of perturb-and-smooth from d = {crossing}.")

    left.set(title="Guaranteed for every population", xlabel="dimension d", yscale="log")
    left.set_ylabel(f"rows for a risk or excess of {TARGET}")
    left.legend(frameon=False)
    left.grid(alpha=0.25)
    right.set(
        title=f"Measured on one easy population, median of {runs} runs",
        ylabel=f"rows until the risk is {TARGET}",
    )
    doubling(right, "dimension d", DIMENSIONS[-1])
    return figure, crossing > 1


def rows_taken(learner: object, dimension: int, seed: int) -> int:
    """The first n, doubling from 2, whose fit has a worst-case risk of at most the target on 500 fresh rows."""
    rng = np.random.default_rng([dimension, seed])
    X, y = rng.uniform(-1, 1, size=(4000, dimension)), np.resize([-1, 1], 4000)
    X[:, 0] = y * rng.uniform(2.02 * BOX.radius, 1, size=4000)  # separable at radius (1 + γ)r
    for n in (2**power for power in range(1, 11)):
        model = learner.set_params(random_state=seed).fit(X[:n], y[:n])
        verdicts = ws.verify(model, X[-500:], y[-500:], BOX, budget=0.03).verdict
        if np.mean(np.isin(verdicts, ["broken", "unknown"])) <= TARGET:
            return n
    raise RuntimeError(f"{learner} did not reach the target in {dimension} dimensions")


def doubling(axes: Axes, label: str, most: int) -> None:
    axes.set(xscale="log", xlabel=label)
    ticks = 2 ** np.arange(most.bit_length())
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.legend(frameon=False)
    axes.grid(alpha=0.25)


EXPERIMENTS = {
    "proper": proper_learning,
    "excess": excess_against_bounds,
    "dimension": rows_against_dimension,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("--repeats", type=int, default=20, help="runs for each point")
    parser.add_argument("--only", choices=EXPERIMENTS, help="run one of the three experiments")
    options, failed = parser.parse_args(), []
    warnings.filterwarnings("ignore", "the model has collapsed")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in [options.only] if options.only else EXPERIMENTS:
        figure, holds = EXPERIMENTS[name](options.repeats)
        figure.savefig(options.out / f"papers-{name}.png", dpi=100)
        failed += [] if holds else [name]
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nEvery claim holds.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
