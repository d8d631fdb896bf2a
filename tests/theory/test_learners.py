"""The exact learners against brute force, in rationals where ties matter."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import withstand as ws
from withstand import theory
from withstand.losses import Average, Exponential, Hinge, Lipschitz, Ramp, Squared, Threshold, WorstCase

FLAT_LOSSES = [WorstCase(), Threshold(0), Threshold(0.25), Threshold(0.5), Threshold(0.75)]
FLAT_LOSSES += [Average(), Hinge(), Ramp(0.25), Ramp(0.75, 0.25)]
GRID = np.arange(-80, 160) / 16  # on whole rows and radii, it has a point in every cell and on every border
SHAPES = {
    "up": (theory.Thresholds(), [(cut, np.inf) for cut in GRID]),
    "both": (
        theory.Thresholds(both_directions=True),
        [(cut, np.inf) for cut in GRID] + [(-np.inf, cut) for cut in GRID],
    ),
    "interval": (theory.Intervals(), [(low, high) for low, high in product(GRID, GRID) if low <= high]),
}


def table(ends, values, labels, radii, loss):
    """The loss of each interval (a, b] on each row, straight from the definitions."""
    low, high = np.array(ends).T[:, :, None]
    start, end = values - radii, values + radii
    if isinstance(loss, WorstCase):
        meets = (np.minimum(high, end) >= start) & (np.minimum(high, end) > low)
        return np.where(labels == 1, ~((low < start) & (end <= high)), meets).astype(float)
    overlap = np.clip(np.minimum(high, end) - np.maximum(low, start), 0, None)
    inside = np.where(radii > 0, overlap / np.maximum(2 * radii, 1e-300), (low < values) & (values <= high))
    inside = np.clip(inside, 0, 1)
    return loss(np.where(labels == 1, 1 - inside, inside))


def whole_rows(seed, rows=7):
    rng = np.random.default_rng(seed)
    box = [ws.Box(1), ws.Box(2), ws.Box(0), ws.Box(0.5), ws.Box(relative=0.5)][seed % 5]
    values = rng.choice([0.0, 1, 2, 4] if box.relative else np.arange(6.0), rows)
    return values, rng.choice([-1, 1], rows), box, box.radius + box.relative * values


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", FLAT_LOSSES, ids=repr)
def test_rules_equal_brute_force(shape, loss):
    hypotheses, ends = SHAPES[shape]
    for seed in range(15):
        values, labels, box, radii = whole_rows(seed)
        fit = theory.erm(hypotheses, values[:, None], labels, box, loss)
        assert fit.training_loss == pytest.approx(table(ends, values, labels, radii, loss).mean(1).min())
        own = table([(fit.model.lower, fit.model.upper)], values, labels, radii, loss)[0]
        assert fit.losses == pytest.approx(own)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "loss", [Squared(), Exponential(), Threshold(0.1), Ramp(0.3, 0.1), WorstCase()], ids=repr
)
def test_rules_beat_a_dense_search_and_agree_with_the_engine(shape, loss):
    hypotheses, ends = SHAPES[shape]
    for seed in range(4):
        rng = np.random.default_rng(seed)
        values, labels = rng.uniform(0, 5, 12), rng.choice([-1, 1], 12)
        box = ws.Box(0.6, relative=0.1 * (seed % 2))
        radii = 0.6 + box.relative * values
        fit = theory.erm(hypotheses, values[:, None], labels, box, loss)
        nudges = np.array(list(product([-1e-3, -1e-6, 0, 1e-6, 1e-3], repeat=2)))
        rivals = np.vstack([ends, nudges + np.array([fit.model.lower, fit.model.upper])])
        assert fit.training_loss <= table(rivals, values, labels, radii, loss).mean(1).min() + 1e-11
        by_engine = theory.FiniteClass([fit.model]).losses(values[:, None], labels, box, loss)[0]
        assert fit.losses == pytest.approx(by_engine, abs=1e-9)


@pytest.mark.parametrize("loss", [WorstCase(), Threshold(0.3), Squared(), Ramp(0.5)], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_rules_under_a_finite_family_equal_brute_force(loss, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(6, size=(8, 2)).astype(float), rng.choice([-1, 1], 8)
    shifts, tenths = rng.integers(-1, 2, size=(4, 2)), [1, 2, 3, 4]
    family = ws.Finite([lambda X, shift=shift: X + shift for shift in shifts], tenths)

    def mean_loss(model):
        wrong = np.array([model.predict(X + shift) != y for shift in shifts])
        masses = [float(Fraction(int(count), 10)) for count in tenths @ wrong]
        return np.mean(wrong.any(axis=0) if isinstance(loss, WorstCase) else loss(masses))

    cuts = np.arange(-2, 8) + 0.5
    stumps = [
        theory.Interval(column=j, **{side: cut}) for j, side, cut in product([0, 1], ["lower", "upper"], cuts)
    ]
    intervals = [theory.Interval(low, high) for low, high in product(cuts, cuts)]
    for hypotheses, members in ((theory.Stumps(), stumps), (theory.Intervals(), intervals)):
        least = min(map(mean_loss, members))
        for each in (hypotheses, theory.FiniteClass(model.predict for model in members)):
            assert theory.erm(each, X, y, family, loss).training_loss == pytest.approx(least)
        assert mean_loss(theory.erm(hypotheses, X, y, family, loss).model) == pytest.approx(least)


@pytest.mark.parametrize("seed", range(10))
def test_stumps_take_the_best_column(seed):
    rng = np.random.default_rng(seed)
    X, y, radii = rng.integers(6, size=(9, 3)).astype(float), rng.choice([-1, 1], 9), np.array([0.5, 1, 0])
    ends = SHAPES["both"][1]
    for loss in (WorstCase(), Threshold(0.25), Average()):
        least = min(table(ends, X[:, j], y, np.full(9, radii[j]), loss).mean(1).min() for j in range(3))
        assert theory.erm(theory.Stumps(), X, y, ws.Box(radii), loss).training_loss == pytest.approx(least)


def separable(X, y, radius):
    corners = np.array(list(product([-radius, radius], repeat=X.shape[1])))
    points, signs = (X[:, None] + corners).reshape(-1, X.shape[1]), np.repeat(y, len(corners))
    scores = signs[:, None] * np.column_stack([points, np.ones(len(points))])
    return linprog(np.zeros(X.shape[1] + 1), -scores, -np.ones(len(points)), bounds=(None, None)).status == 0


@pytest.mark.parametrize("seed", range(12))
def test_the_worst_case_halfspace_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(5, size=(8, 2)).astype(float) if seed % 2 else rng.normal(size=(8, 2 + seed % 3)) * 2
    y, radius = rng.choice([-1, 1], 8), [0.5, 0.25, 0][seed % 3]
    subsets = (list(rows) for size in range(8, 0, -1) for rows in combinations(range(8), size))
    largest = next(rows for rows in subsets if separable(X[rows], y[rows], radius))
    fit = theory.rerm(theory.Halfspaces(), X, y, ws.Box(radius))
    assert np.count_nonzero(fit.losses == 0) == len(largest)
    assert np.array_equal(ws.verify(fit.model, X, y, ws.Box(radius)).verdict == "proved", fit.losses == 0)
    assert len(theory.largest_realizable(theory.Halfspaces(), X, y, ws.Box(radius))) == len(largest)


def test_a_halfspace_that_is_not_proved_best_is_not_returned():
    rng = np.random.default_rng(0)
    with pytest.raises(ws.InputError, match="not proved within"):
        theory.rerm(
            theory.Halfspaces(seconds=0.05), rng.normal(size=(300, 8)), rng.choice([-1, 1], 300), ws.Box(0.1)
        )


def test_a_halfspace_is_not_thrown_by_units_or_an_outlier():
    X = np.array([[0, 0], [1, 0], [1.01, 0], [2, 1], [1e9, 5]]) * [1e-6, 1e6] + [3, -1e9]
    assert theory.rerm(theory.Halfspaces(), X, [-1, -1, 1, 1, 1], ws.Box([1e-9, 0])).training_loss == 0


@pytest.mark.parametrize("hypotheses", [theory.Halfspaces(), theory.Stumps()], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_tolerant_rerm_on_a_cover_is_sandwiched(hypotheses, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(14, 2))
    y, box = np.where(X.sum(axis=1) + rng.normal(size=14) / 3 > 0, 1, -1), ws.Box(0.15)
    on_cover = theory.tolerant_rerm(hypotheses, X, y, box, gamma=1, on_cover=True)
    on_grown = theory.tolerant_rerm(hypotheses, X, y, box, gamma=1)
    assert on_grown.training_loss == theory.rerm(hypotheses, X, y, ws.Box(0.3)).training_loss
    assert on_cover.training_loss <= on_grown.training_loss
    assert np.all((ws.verify(on_cover.model, X, y, box).verdict != "proved") <= on_cover.losses)


def test_frames_and_the_users_labels():
    X = pd.DataFrame({"age": [9.0, 1, 5, 3], "dose": [0.0, 1, 3, 4]})
    y, box = ["ill", "ill", "well", "well"], ws.Box({"dose": 0.5})
    for hypotheses in (
        theory.Thresholds("dose"),
        theory.Stumps(),
        theory.Intervals("dose"),
        theory.Halfspaces(),
    ):
        model = theory.rerm(hypotheses, X, y, box).model
        assert model.predict(X).tolist() == y
        assert ws.audit(model, X, y, box).worst_case.value == 1
    assert theory.rerm(theory.Stumps(labels=("ill", "well")), X[:2], y[:2], box).training_loss == 0


def test_a_finite_class_takes_any_loss_and_returns_the_first_best():
    models = [theory.Interval(cut) for cut in (0.0, 0.5, 0.5)]
    half = Lipschitz(lambda mass: abs(mass - 0.75), constant=0.5)
    assert theory.erm(theory.FiniteClass(models), [[0.0]], [1], ws.Box(1), half).model is models[1]


X_SMALL, Y_SMALL = np.array([[0.0, 1], [1, 0], [2, 2]]), [-1, 1, 1]


@pytest.mark.parametrize(
    ("hypotheses", "changes", "cause"),
    [
        ("stumps", {}, "must be one such as"),
        (theory.Stumps(), {"y": [0, 1, 2]}, "two labels"),
        (theory.Stumps(), {"y": [0, 0, 0]}, "labels="),
        (theory.Stumps(), {"X": X_SMALL * [1, np.nan]}, "missing"),
        (theory.Stumps(), {"perturbation": ws.Gaussian(1)}, "uniform on an interval"),
        (theory.Stumps(), {"perturbation": ws.Ball(1)}, "uniform on an interval"),
        (theory.Stumps(), {"perturbation": ws.Gaussian(1), "loss": WorstCase()}, "unbounded"),
        (theory.Stumps(), {"loss": Lipschitz(np.square, 1)}, "FiniteClass"),
        (theory.Thresholds(column=2), {}, "position"),
        (theory.Halfspaces(), {"perturbation": ws.Ball(1, 1)}, "RobustLinearClassifier"),
        (theory.FiniteClass([lambda X: np.sign(X[:, 0] - 1)]), {}, "not exactly known"),
        (theory.FiniteClass([lambda X: np.ones(len(X))]), {"loss": WorstCase()}, "not exactly known"),
    ],
)
def test_what_cannot_be_solved_exactly_is_refused(hypotheses, changes, cause):
    arguments = {"X": X_SMALL, "y": Y_SMALL, "perturbation": ws.Box(0.5), "loss": Average()} | changes
    with pytest.raises(ws.InputError, match=cause):
        theory.erm(hypotheses, **arguments)
