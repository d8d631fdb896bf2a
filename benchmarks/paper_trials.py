"""One seeded experiment for each learning guarantee, for `papers.py` and for the tests.

A population is a table that rows are drawn from uniformly. Risks are therefore exact, and so is the best risk in
the class. A trial draws n rows, learns, and returns the quantity that its guarantee bounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand import bounds, theory
from withstand.losses import Average, Loss, Ramp, Squared, Threshold, WorstCase

DELTA, RHO, RHO_STAR, GAMMA, RADIUS = 0.05, 0.1, 0.05, 1.0, 0.05
BOX, GROWN = ws.Box(RADIUS), ws.Box((1 + GAMMA) * RADIUS)
SHIFTS = ws.Finite([partial(np.add, shift) for shift in np.linspace(-RADIUS, RADIUS, 5)])
THRESHOLDS = theory.Thresholds(labels=(-1, 1))
GRID = theory.FiniteClass(map(theory.Interval, np.linspace(-1, 1, 21)))
ROWS = 2000  # in a population


@dataclass(eq=False)
class Population:
    X: np.ndarray
    y: np.ndarray

    def picks(self, n: int, seed: int) -> np.ndarray:
        return np.random.default_rng([n, seed]).integers(len(self.y), size=n)

    def sample(self, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        picks = self.picks(n, seed)
        return self.X[picks], self.y[picks]

    def risk(self, model: Any, perturbation: Any, loss: Loss) -> float:
        """Exact, except that a row whose worst case is unknown counts as an error."""
        if isinstance(loss, WorstCase):
            verdicts = ws.verify(model, self.X, self.y, perturbation).verdict
            return float(np.mean(verdicts != "proved"))
        return float(theory.FiniteClass([model]).losses(self.X, self.y, perturbation, loss).mean())


def noisy() -> Population:
    """x is even on [−1, 1], and a share (1 + x)/2 of the rows near x is positive."""
    values = np.linspace(-1, 1, ROWS)
    positive = np.diff(np.floor(np.cumsum((1 + values) / 2)), prepend=0) > 0
    return Population(values[:, None], np.where(positive, 1, -1))


def separable() -> Population:
    """The sign of x, with just the gap that the grown sets need. The rows near the gap are rare."""
    sizes = np.linspace((1 + GAMMA) * RADIUS * 1.01, 200, ROWS // 2)
    return Population(np.concatenate([-sizes, sizes])[:, None], np.repeat([-1, 1], ROWS // 2))


NOISY, SEPARABLE = noisy(), separable()


class Outcome(NamedTuple):
    measured: float
    bound: float | None = None  # if the rows decide it


class Trial(NamedTuple):
    """An experiment, the guarantees about it, and the numbers of rows to draw it at."""

    title: str
    run: Callable[[int, int], Outcome]  # of n and a seed
    guarantees: dict[str, bounds.Guarantee]  # by a label for the figure; none if the rows decide the bound
    rows: tuple[int, ...] = (100, 300, 1000, 3000, 10_000)


@cache
def best_risk(perturbation: Any, loss: Loss) -> float:
    return theory.erm(THRESHOLDS, NOISY.X, NOISY.y, perturbation, loss).training_loss


@cache
def grid_losses() -> np.ndarray:
    return GRID.losses(NOISY.X, NOISY.y, BOX, Average())


def excess(trained: Loss, judged: Loss, on: Any = BOX, against: Any = BOX) -> Callable[[int, int], Outcome]:
    """ERM on one loss and set, judged on others, less the best risk under the first."""

    def run(n: int, seed: int) -> Outcome:
        model = theory.erm(THRESHOLDS, *NOISY.sample(n, seed), on, trained).model
        return Outcome(NOISY.risk(model, against, judged) - best_risk(on, trained))

    return run


def widest_gap(n: int, seed: int) -> Outcome:
    """The most that risk exceeds training loss, over a grid of thresholds."""
    table = grid_losses()
    return Outcome(float(np.max(table.mean(axis=1) - table[:, NOISY.picks(n, seed)].mean(axis=1))))


def widest_gap_against_rademacher(n: int, seed: int) -> Outcome:
    complexity = theory.rademacher_complexity(
        GRID, *NOISY.sample(n, seed), BOX, Average(), 32, random_state=seed
    )
    return Outcome(widest_gap(n, seed).measured, complexity.deviation(DELTA))


def finite_excess(n: int, seed: int) -> Outcome:
    model = theory.erm(GRID, *NOISY.sample(n, seed), BOX, Average()).model
    return Outcome(NOISY.risk(model, BOX, Average()) - grid_losses().mean(axis=1).min())


def realizable_rerm(n: int, seed: int) -> Outcome:
    fit = theory.rerm(THRESHOLDS, *SEPARABLE.sample(n, seed), BOX)
    assert fit.training_loss == 0
    return Outcome(SEPARABLE.risk(fit.model, BOX, Threshold(RHO)))


def perturb_and_smooth(n: int, seed: int) -> Outcome:
    stump = DecisionTreeClassifier(max_depth=1, random_state=0)
    model = ws.PerturbAndSmoothClassifier(stump, BOX, gamma=GAMMA, random_state=seed)
    return Outcome(SEPARABLE.risk(model.fit(*SEPARABLE.sample(n, seed)), BOX, WorstCase()))


def rerm_and_smooth(n: int, seed: int) -> Outcome:
    model = theory.rerm(THRESHOLDS, *NOISY.sample(n, seed), GROWN).model
    smoothed = ws.SmoothedClassifier(model, BOX, gamma=GAMMA)
    return Outcome(NOISY.risk(smoothed, BOX, WorstCase()) - best_risk(GROWN, WorstCase()))


def compressed(population: Population, n: int, seed: int) -> Outcome:
    """`CompressionClassifier` against the bound for the size that it reached."""
    model = ws.CompressionClassifier(None, BOX, GAMMA, random_state=seed).fit(*population.sample(n, seed))
    return Outcome(population.risk(model, BOX, WorstCase()), model.risk_bound(DELTA))


def boosted_threshold(X: np.ndarray, y: np.ndarray, counts: np.ndarray, seed: int) -> theory.Interval:
    """APU Lemma 14 at its full size, on distinct rows that occur `counts` times, with 9 points for each set.

    A majority of thresholds is their median, and a threshold is its own smoothing.
    """
    rng, points = np.random.default_rng(seed), X + GROWN.radius * np.linspace(-1, 1, 9)
    rounds = bounds.boosting_rounds(int(counts.sum()), bounds.log_volume_ratio(1, GAMMA))
    votes, cuts = np.zeros(points.shape, dtype=int), []
    while len(cuts) < rounds:
        deciding = binom.pmf(rounds // 2 - np.arange(rounds), rounds - len(cuts) - 1, 2 / 3)
        weights = counts[:, None] * deciding[votes]
        if weights.any():  # else every vote is decided, and the last block is repeated
            block = rng.choice(len(y), bounds.block_size(1), p=weights.sum(axis=1) / weights.sum())
            cut = theory.rerm(THRESHOLDS, X[block], y[block], GROWN).model.lower
        right = (points > cut) == (y[:, None] == 1)
        if weights[~right].sum() <= weights.sum() / 3:
            cuts.append(cut)
            votes += right
    return theory.Interval(float(np.median(cuts)))


def full_compression(population: Population, n: int, seed: int) -> Outcome:
    """APU Theorem 15: keep the largest realizable subsample, and compress that."""
    picks = population.picks(n, seed)
    if population is NOISY:
        picks = picks[theory.largest_realizable(THRESHOLDS, NOISY.X[picks], NOISY.y[picks], GROWN)]
    kept, counts = np.unique(picks, return_counts=True)
    X, y = population.X[kept], population.y[kept]
    model = boosted_threshold(X, y, counts, seed)
    assert np.all(ws.verify(model, X, y, BOX).verdict == "proved")  # the scheme is tolerant (Definition 12)
    best = best_risk(GROWN, WorstCase()) if population is NOISY else 0.0
    return Outcome(population.risk(model, BOX, WorstCase()) - best)


def gain_erm(n: int, seed: int) -> Outcome:
    """RST Theorem 4.3. The best sine has risk 1/2, or the share of negative rows if that is less."""
    sines, rows = theory.Sines(), Population(NOISY.X[50:], NOISY.y[50:])
    model = theory.erm(sines, *rows.sample(n, seed), sines.perturbation, Average()).model
    return Outcome(rows.risk(model, sines.perturbation, Average()) - min(0.5, np.mean(rows.y == -1)))


def printed_and_sharper(
    make: Callable[..., bounds.Guarantee], *arguments: Any
) -> dict[str, bounds.Guarantee]:
    return {"as printed": make(*arguments, sharp=False), "sharper": make(*arguments, sharp=True)}


AT_RHO, WORST = Threshold(RHO), WorstCase()
TRIALS = [
    Trial("RST 2.1: Rademacher", widest_gap_against_rademacher, {}),
    Trial("RST 4.1: uniform convergence", widest_gap, {"bound": bounds.uniform_convergence(1, Average())}),
    Trial("RST 4.2: ERM, ramp", excess(Ramp(RHO), Ramp(RHO)), {"bound": bounds.lipschitz_erm(1, Ramp(RHO))}),
    Trial(
        "RST 4.2: ERM, squared",
        excess(Squared(), Squared()),
        {"bound": bounds.lipschitz_erm(1, Squared())},
        (300, 1000, 3000),
    ),
    Trial("RST 4.3: all sines", gain_erm, {"bound": bounds.finite_class(2)}),
    Trial("ERM, finite class", finite_excess, {"bound": bounds.finite_class(len(GRID.models))}),
    Trial(
        "RST 5.1: sandwich",
        excess(Ramp(0.4), Threshold(0.4)),
        {"bound": bounds.sandwich(1, Threshold(0.4), Ramp(0.4))},
    ),
    Trial(
        "RST 5.2: PRERM",
        excess(Threshold(RHO_STAR), AT_RHO),
        printed_and_sharper(bounds.prerm, 1, RHO, RHO_STAR),
    ),
    Trial("RST 5.3: RERM", excess(WORST, AT_RHO), printed_and_sharper(bounds.rerm, 1, RHO)),
    Trial("RST 5.3: realizable", realizable_rerm, {"sharper": bounds.rerm(1, RHO, realizable=True)}),
    Trial("RERM, five maps", excess(WORST, WORST, SHIFTS, SHIFTS), {"bound": bounds.finite_maps(1, 5)}),
    Trial(
        "RST 5.4: tolerant RERM",
        excess(WORST, WORST, on=GROWN),
        {"bound": bounds.tolerant_rerm(1, dimension=1, gamma=GAMMA)},
    ),
    Trial(
        "APU 10: perturb-and-smooth",
        perturb_and_smooth,
        printed_and_sharper(bounds.perturb_and_smooth, 2, 1, GAMMA),
        (300, 1000, 10_000),
    ),
    Trial(
        "RERM-and-smooth",
        rerm_and_smooth,
        {"bound": bounds.rerm_and_smooth(1, 1, GAMMA)},
        (100, 1000, 10_000),
    ),
    Trial("APU 13: realizable", partial(compressed, SEPARABLE), {}, (30, 100, 300)),
    Trial("APU 13: with errors", partial(compressed, NOISY), {}, (100, 300, 1000)),
    Trial(
        "APU 15: realizable",
        partial(full_compression, SEPARABLE),
        {"bound": bounds.compression(1, 1, GAMMA, realizable=True)},
        (250_000, 2_000_000),
    ),
    Trial(
        "APU 15: agnostic",
        partial(full_compression, NOISY),
        {"bound": bounds.compression(1, 1, GAMMA)},
        (160_000, 200_000),
    ),
]
