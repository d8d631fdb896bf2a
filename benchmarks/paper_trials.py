"""One seeded experiment for each learning guarantee, for `papers.py` and for the tests.

A population is a table that rows are drawn from uniformly. Risks are therefore exact, and so is the best risk in
the class. A trial draws n rows, runs a learner of the package, and returns the quantity that its guarantee bounds.

The seed also picks one of two populations that disagree on most rows, so no model is good for both. A blind run
hands the learner rows from a third, halfway between them. That is the best that a learner can do if it ignores
its data, and every trial must fail for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand import bounds, theory
from withstand.losses import Average, Loss, Ramp, Squared, Threshold, WorstCase

DELTA, RHO, RHO_STAR, GAMMA, RADIUS = 0.05, 0.1, 0.05, 1.0, 0.05
BOX, GROWN, DISC = ws.Box(RADIUS), ws.Box((1 + GAMMA) * RADIUS), ws.Ball(RADIUS)
SHIFTS = ws.Finite([partial(np.add, shift) for shift in np.linspace(-RADIUS, RADIUS, 5)])
THRESHOLDS, HALFSPACES = theory.Thresholds(labels=(-1, 1)), theory.Halfspaces(labels=(-1, 1))
GRID = theory.FiniteClass(map(theory.Interval, np.linspace(-1, 1, 21)))
AT_RHO, WORST = Threshold(RHO), WorstCase()
ROWS = 1000  # in a population
CUT = 0.7  # how far the two populations' boundaries lie from the middle
BLIND_ROWS = 60


@dataclass(eq=False)
class Population:
    X: np.ndarray
    y: np.ndarray

    def picks(self, n: int, seed: int) -> np.ndarray:
        return np.random.default_rng([n, seed]).integers(len(self.y), size=n)

    def sample(self, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        picks = self.picks(n, seed)
        return self.X[picks], self.y[picks]

    def risk(self, model: Any, perturbation: Any = BOX, loss: Loss = WORST) -> float:
        """Exact, except that a smoothed model's row counts as an error unless it is proved right."""
        if hasattr(model, "certify"):
            certificate = model.certify(self.X, draws=64)
            return float(np.mean((certificate.verdict != "proved") | (certificate.label != self.y)))
        return float(theory.FiniteClass([model]).losses(self.X, self.y, perturbation, loss).mean())


def labelled(X: np.ndarray, scores: np.ndarray) -> Population:
    """The share of positive rows rises with the score, from 2% below −0.2 to 98% above 0.2."""
    order, y = np.argsort(scores), np.empty(len(X), dtype=int)
    shares = 0.5 + 0.48 * np.clip(scores[order] / 0.2, -1, 1)
    y[order] = 2 * np.diff(np.floor(np.cumsum(shares)), prepend=0) - 1
    return Population(X, y)


@cache
def noisy(side: int) -> Population:
    """x is even on [−1, 1], and the labels turn positive around side·CUT."""
    values = np.linspace(-1, 1, ROWS)
    return labelled(values[:, None], values - side * CUT)


@cache
def separable(side: int) -> Population:
    """Just the gap that the grown sets need, on a line so long that the rows near the gap are rare."""
    values = 200 * np.linspace(-1, 1, ROWS)
    y = np.where(values > 200 * side * CUT, 1, -1)
    values[y < 0] += values[y > 0].min() - values[y < 0].max() - 2.02 * GROWN.radius
    return Population(values[:, None], y)


@cache
def plane(side: int) -> Population:
    """Rows of a square, whose positive class lies to one side or, for the blind learner, at a right angle."""
    X = np.random.default_rng(0).uniform(-1, 1, (ROWS, 2))
    return labelled(X, X @ (side * np.array([0.8, 0.6]) if side else [-0.6, 0.8]))


class Run(NamedTuple):
    """One run's population, and the rows that its learner is given."""

    population: Population
    rows: tuple[np.ndarray, np.ndarray]
    n: int
    seed: int


class Outcome(NamedTuple):
    measured: float
    bound: float | None = None  # if the rows decide it


class Trial(NamedTuple):
    """An experiment, the guarantees about it, and the numbers of rows to draw it at."""

    title: str
    experiment: Callable[[Run], Outcome]
    guarantees: dict[str, bounds.Guarantee]  # by a label for the figure; none if the rows decide the bound
    rows: tuple[int, ...] = (100, 500, 2000, 10_000)
    populations: Callable[[int], Population] = noisy
    tested_at: int = 2000  # rows at which the limit is below what any model has on both populations
    predicted: Callable[[int], float] | None = None  # where the theorem's own bound takes too many rows
    span: float = 1.0  # of the loss

    def run(self, n: int, seed: int, blind: bool = False) -> Outcome:
        population = self.populations(1 if seed % 2 else -1)
        rows = self.populations(0).sample(BLIND_ROWS, 0) if blind else population.sample(n, seed)
        return self.experiment(Run(population, rows, n, seed))

    def limit(self, n: int, outcome: Outcome) -> float:
        """The least of all that theory says about this run."""
        limits = [each.excess(n, DELTA) for each in self.guarantees.values()]
        limits += [self.predicted(n)] if self.predicted else []
        return min(limits) if outcome.bound is None else outcome.bound


@cache
def best_risk(population: Population, perturbation: Any, loss: Loss, hypotheses: Any = THRESHOLDS) -> float:
    return theory.erm(hypotheses, population.X, population.y, perturbation, loss).training_loss


@cache
def grid_losses(population: Population) -> np.ndarray:
    return GRID.losses(population.X, population.y, BOX, Average())


def for_thresholds(n: int, span: float = 1.0) -> float:
    """Each row's loss is monotone in the cut, and so a mixture of steps. The plain VC bound then holds."""
    return span * bounds.finite_maps(1, 1).excess(n, DELTA)


def excess(
    trained: Loss, judged: Loss, on: Any = BOX, against: Any = BOX, hypotheses: Any = THRESHOLDS
) -> Callable[[Run], Outcome]:
    """ERM on one loss and set, judged on others, less the best risk under the first."""

    def experiment(run: Run) -> Outcome:
        model = theory.erm(hypotheses, *run.rows, on, trained).model
        best = best_risk(run.population, on, trained, hypotheses)
        return Outcome(run.population.risk(model, against, judged) - best)

    return experiment


def widest_gap(run: Run) -> Outcome:
    """The most that risk exceeds training loss over a grid of thresholds, or ERM's risk the least such loss."""
    table, chosen = grid_losses(run.population), theory.erm(GRID, *run.rows, BOX, Average()).model
    risks, training = table.mean(axis=1), table[:, run.population.picks(run.n, run.seed)].mean(axis=1)
    return Outcome(max(np.max(risks - training), risks[GRID.models.index(chosen)] - training.min()))


def widest_gap_against_rademacher(run: Run) -> Outcome:
    rows = run.population.sample(run.n, run.seed)
    complexity = theory.rademacher_complexity(GRID, *rows, BOX, Average(), 32, random_state=run.seed)
    return Outcome(widest_gap(run).measured, complexity.deviation(DELTA))


def finite_excess(run: Run) -> Outcome:
    risks = grid_losses(run.population).mean(axis=1)
    return Outcome(risks[GRID.models.index(theory.erm(GRID, *run.rows, BOX, Average()).model)] - risks.min())


def gain_erm(run: Run) -> Outcome:
    """RST Theorem 4.3. The best sine has risk 1/2, or the share of negative rows if that is less."""
    sines, population = theory.Sines(), run.population
    model = theory.erm(sines, *run.rows, sines.perturbation, Average()).model
    return Outcome(
        population.risk(model, sines.perturbation, Average()) - min(0.5, np.mean(population.y < 0))
    )


def perturb_and_smooth(run: Run) -> Outcome:
    stump = DecisionTreeClassifier(max_depth=1, random_state=0)
    model = ws.PerturbAndSmoothClassifier(stump, BOX, gamma=GAMMA, random_state=run.seed)
    return Outcome(run.population.risk(model.fit(*run.rows)))


def rerm_and_smooth(gamma: Any, run: Run) -> Outcome:
    """The competitor is judged at the γ that was chosen, and δ is divided among the choices."""
    stump = ws.RobustTreeClassifier(max_depth=1)
    model = ws.PerturbAndSmoothClassifier(stump, BOX, gamma, random_state=run.seed, rerm=True).fit(*run.rows)
    best = best_risk(run.population, BOX.scaled(1 + model.gamma_), WORST)
    bound = bounds.rerm_and_smooth(2, 1, model.gamma_).excess(run.n, DELTA / model.n_choices_)
    return Outcome(run.population.risk(model) - best, bound)


def compressed(run: Run) -> Outcome:
    """`CompressionClassifier` with its search, against its own bound. Both are less the best risk."""
    model = ws.CompressionClassifier(None, BOX, GAMMA, random_state=run.seed).fit(*run.rows)
    best = best_risk(run.population, BOX, WORST)
    return Outcome(run.population.risk(model) - best, model.risk_bound(DELTA) - best)


def full_compression(run: Run) -> Outcome:
    """APU Theorem 15, with the paper's number of rounds.

    Its bound takes 10⁵ rows. But on a line the linear oracle finds the best threshold, and a vote of thresholds
    is a threshold. That one is right on every row that the best one keeps, so the bounds for RERM apply to it.
    """
    model = ws.CompressionClassifier(None, BOX, GAMMA, run.seed, full_rounds=True, draws=500, votes=32)
    return Outcome(run.population.risk(model.fit(*run.rows)) - best_risk(run.population, GROWN, WORST))


def printed_and_sharper(
    make: Callable[..., bounds.Guarantee], *arguments: Any
) -> dict[str, bounds.Guarantee]:
    return {"as printed": make(*arguments, sharp=False), "sharper": make(*arguments, sharp=True)}


def in_plane(title: str, trained: Loss, judged: Loss, guarantees: dict[str, bounds.Guarantee]) -> Trial:
    experiment = excess(trained, judged, DISC, DISC, HALFSPACES)
    return Trial(f"{title} in the plane", experiment, guarantees, (100, 500, 2000), plane)


FEW = (100, 500, 2000)
TRIALS = [
    Trial("RST 2.1: Rademacher", widest_gap_against_rademacher, {}),
    Trial("RST 4.1: uniform convergence", widest_gap, {"bound": bounds.uniform_convergence(1, Average())}),
    Trial(
        "RST 4.2: ERM, ramp",
        excess(Ramp(RHO), Ramp(RHO)),
        {"bound": bounds.lipschitz_erm(1, Ramp(RHO))},
        predicted=for_thresholds,
    ),
    Trial(
        "RST 4.2: ERM, squared",
        excess(Squared(), Squared()),
        {"bound": bounds.lipschitz_erm(1, Squared())},
        FEW,
        predicted=partial(for_thresholds, span=4),
        span=4,
    ),
    Trial("RST 4.3: all sines", gain_erm, {"bound": bounds.finite_class(2)}),
    Trial("ERM, finite class", finite_excess, {"bound": bounds.finite_class(len(GRID.models))}),
    Trial(
        "RST 5.1: sandwich",
        excess(Ramp(0.4), Threshold(0.4)),
        {"bound": bounds.sandwich(1, Threshold(0.4), Ramp(0.4))},
        predicted=for_thresholds,
    ),
    Trial(
        "RST 5.2: PRERM",
        excess(Threshold(RHO_STAR), AT_RHO),
        printed_and_sharper(bounds.prerm, 1, RHO, RHO_STAR),
    ),
    Trial("RST 5.3: RERM", excess(WORST, AT_RHO), printed_and_sharper(bounds.rerm, 1, RHO)),
    Trial(
        "RST 5.3: realizable",
        excess(WORST, AT_RHO),
        {"sharper": bounds.rerm(1, RHO, realizable=True)},
        populations=separable,
    ),
    Trial("RERM, five maps", excess(WORST, WORST, SHIFTS, SHIFTS), {"bound": bounds.finite_maps(1, 5)}),
    Trial(
        "RST 5.4: tolerant RERM",
        excess(WORST, WORST, on=GROWN),
        {"bound": bounds.tolerant_rerm(1, dimension=1, gamma=GAMMA)},
    ),
    in_plane("RST 4.2", Average(), Average(), {"bound": bounds.lipschitz_erm(3, Average())}),
    in_plane("RST 5.2", Threshold(RHO_STAR), AT_RHO, printed_and_sharper(bounds.prerm, 3, RHO, RHO_STAR)),
    in_plane("RST 5.3", WORST, AT_RHO, printed_and_sharper(bounds.rerm, 3, RHO)),
    Trial(
        "APU 10: perturb-and-smooth",
        perturb_and_smooth,
        printed_and_sharper(bounds.perturb_and_smooth, 2, 1, GAMMA),
        populations=separable,
    ),
    Trial("RERM-and-smooth", partial(rerm_and_smooth, GAMMA), {}, tested_at=4000),
    Trial("RERM-and-smooth, γ chosen", partial(rerm_and_smooth, "auto"), {}, (500, 5000), tested_at=5000),
    Trial("APU 13: realizable", compressed, {}, FEW, separable, tested_at=500),
    Trial("APU 13: noisy, with search", compressed, {}, FEW, tested_at=500),
    Trial(
        "APU 15: realizable",
        full_compression,
        {},
        (50, 150),
        separable,
        tested_at=150,
        predicted=lambda n: bounds.perturb_and_smooth(1, 1, 1e12).excess(n, DELTA) / 2,  # e(n, 1), as κ = 1
    ),
    Trial("APU 15: agnostic", full_compression, {}, (200, 700), tested_at=700, predicted=for_thresholds),
]
