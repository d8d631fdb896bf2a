"""The counterexamples have the dimensions and the failure probabilities that the papers claim."""

import math
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest

import withstand as ws
from withstand import theory
from withstand.losses import Average, Ramp, Threshold, WorstCase

RHOS = [0, 0.01, 0.1, 0.5, 0.9, 0.999]


def constant(X):
    return np.ones(len(X), dtype=int)


def exact_predictions(construction):
    """Each hypothesis's label in every cell that any cut bounds, however thin."""
    cuts = sorted({cut for model in construction.models for cut in model._cuts})
    places = {cut: place for place, cut in enumerate(cuts)}
    changes = np.zeros((construction.size, len(cuts)), dtype=int)
    for row, model in zip(changes, construction.models, strict=True):
        row[[places[cut] for cut in model._cuts]] = 1
    return changes.cumsum(axis=1) % 2


def loss_table(construction):
    return construction.losses(
        construction.X, construction.y, construction.perturbation, Threshold(construction.rho)
    )


def least_failure(table, supports, m):
    """The best proper learner's chance of a risk above 1/8, found by trying every answer to every sample."""
    failures = {}
    for support in supports:
        fails = table[:, support].mean(axis=1) > 1 / 8
        for seen in (seen for count in range(1, m + 1) for seen in combinations(support, count)):
            onto = sum((-1) ** k * math.comb(len(seen), k) * (len(seen) - k) ** m for k in range(len(seen)))
            failures[seen] = failures.get(seen, 0) + onto * fails
    return sum(int(counts.min()) for counts in failures.values()) / (len(supports) * (2 * m) ** m)


@pytest.mark.parametrize("rho", RHOS)
@pytest.mark.parametrize("m", [1, 2, 3, 4, 6])
def test_vc_dimension_one_with_a_loss_class_that_shatters(m, rho):
    hard = theory.ShatteredLoss(m, rho)
    assert theory.vc_dimension(exact_predictions(hard)) == 1
    assert theory.vc_dimension(hard.predictions(np.linspace(-2, 3 * m, 4001)[:, None])) <= 1
    table = loss_table(hard)
    assert theory.shatters(table)
    assert theory.vc_dimension(table) == m
    assert [tuple(np.flatnonzero(row)) for row in table] == [model.marks for model in hard.models]


@pytest.mark.parametrize(("m", "rho"), [*product([1, 2, 3], RHOS), (4, 0), (4, 0.999)])
def test_every_proper_learner_fails(m, rho):
    hard, expected = theory.ProperFailure(m, rho), {1: 0.5, 2: 0.85, 3: 0.95982, 4: 0.80679}[m]
    table = loss_table(hard)
    assert [tuple(np.flatnonzero(row)) for row in table] == list(combinations(range(3 * m), m))
    assert theory.vc_dimension(exact_predictions(hard)) == 1
    if m < 4 or rho == 0:  # the table is the same for every ρ
        supports = [np.flatnonzero(row == 0).tolist() for row in table]
        assert least_failure(table, supports, m) == pytest.approx(expected, abs=5e-6)
    assert hard.least_failure_probability() == pytest.approx(expected, abs=5e-6)
    population = hard.distribution(random_state=m)
    assert len(population.X) == 2 * m
    assert population.risk(population.best) == 0
    assert ws.error_mass(constant, population.X, population.y, hard.perturbation, draws=10).value.max() == 0


def test_the_failure_probability_is_at_least_a_third():
    assert (
        min(theory.ProperFailure(m, 0.1).least_failure_probability() for m in [*range(1, 30), 1000]) >= 1 / 3
    )


@pytest.mark.parametrize("rho", RHOS)
def test_one_class_defeats_proper_learners_at_every_size(rho):
    hard = theory.Unlearnable(3, rho)
    table = loss_table(hard)
    assert hard.size == len(table) == 3 + 15 + 84
    assert theory.vc_dimension(exact_predictions(hard)) == 1
    for m, expected in ((1, 0.5), (2, 0.85), (3, 0.95982)):
        block = set(range(3 * m * (m - 1) // 2, 3 * m * (m + 1) // 2))
        supports = [sorted(block - set(model.marks)) for model in hard.models if len(model.marks) == m]
        assert least_failure(table, supports, m) == pytest.approx(expected, abs=5e-6)
        population = hard.distribution(m, random_state=1)
        assert population.risk(population.best) == 0


@pytest.mark.parametrize(
    "loss", [Threshold(0.1), Threshold(0.05), Ramp(0.1), Average(), WorstCase()], ids=repr
)
def test_the_shortcut_for_large_classes_equals_brute_force(loss):
    hard = theory.ProperFailure(2, 0.1)
    for seed in range(3):
        X = hard.X[np.random.default_rng(seed).integers(6, size=12)]
        arguments = X, np.ones(12, dtype=int), hard.perturbation, loss
        assert theory.erm(hard, *arguments).training_loss == pytest.approx(
            hard.losses(*arguments).mean(1).min()
        )


def test_prerm_fails_on_a_class_too_large_to_list_and_a_little_slack_saves_it():
    hard = theory.ProperFailure(60, 0.1)
    population = hard.distribution()
    fit = theory.prerm(hard, *population.sample(60), hard.perturbation, rho_star=0.1)
    assert fit.training_loss == 0
    assert population.risk(fit.model) > 1 / 8
    assert population.risk(fit.model, Threshold(0.1001)) == 0
    with pytest.raises(ws.InputError, match="too many"):
        hard.predictions(hard.X)


def test_rerm_has_no_guarantee_for_all_measures_at_once():
    hard = theory.ProperFailure(3, 0)
    X, support = hard.X[:3], hard.X[:6]
    model = hard.hypothesis([3, 4, 5])
    assert np.all(ws.verify(model, X, [1] * 3, hard.perturbation).verdict == "proved")
    shift = ws.verify(model, hard.X[3:4], [1], hard.perturbation).counterexamples[0, 0] - 9 - 1e-9
    point_mass = ws.Finite([lambda X: X + shift])
    assert ws.audit(model, support, [1] * 6, point_mass, rho=0.99).probabilistic.value == 0.5


@pytest.mark.parametrize("rho", [0, 0.1, 0.9])
def test_audits_are_exact_and_agree_with_sampling_the_black_box(rho):
    hard = theory.ShatteredLoss(2, rho)
    model = hard.hypothesis([1])
    result = ws.audit(model, hard.X, hard.y, hard.perturbation, rho=rho)
    assert (result.probabilistic.value, result.worst_case.value) == (0.5, 0.5 if rho < 0.125 else 0)
    X, y = np.linspace(-2, 5, 29)[:, None], np.resize([1, -1], 29)
    for box in (ws.Box(1), ws.Box(0.05), ws.Box(0), ws.Box(relative=2)):
        exact, sampled = (
            ws.error_mass(each, X, y, box, draws=3000, alpha=1e-6) for each in (model, model.predict)
        )
        assert exact.exact.all()
        assert np.all((sampled.lower <= exact.value) & (exact.value <= sampled.upper))
        dense = X + (box.radius + box.relative * abs(X)) * np.linspace(-1, 1, 4001)
        wrong = (model.predict(dense.reshape(-1, 1)).reshape(dense.shape) != y[:, None]).any(axis=1)
        assert np.array_equal(ws.verify(model, X, y, box).verdict, np.where(wrong, "broken", "proved"))
    assert not ws.error_mass(model, X, y, ws.Gaussian(1), draws=10).exact.any()


def test_a_slot_thinner_than_floats_still_counts():
    hard = theory.Unlearnable(3, 0.1)
    last = hard.models[-1]
    masses = ws.error_mass(last, hard.X, hard.y, hard.perturbation).value
    assert set(masses) == {0.1, math.nextafter(0.1, 1)}
    assert last._cuts[-1] - last._cuts[-2] == 2 * (1 - Fraction(0.1)) / 2**102


def test_sines_shatter_any_number_of_points_even_under_added_noise():
    sines, table = theory.Sines(), []
    for labels in product([-1, 1], repeat=6):
        X, sine = sines.shatter(labels)
        table.append(sine.predict(X))
        assert np.all(ws.verify(sine, X, labels, ws.Box(1)).verdict == "proved")
    assert theory.vc_dimension(table) == 6
    labels = np.random.default_rng(0).choice([-1, 1], 12)
    X, sine = sines.shatter(labels)
    assert ws.audit(sine, X, labels, ws.Box(1)).average.value == 1


def test_a_random_gain_leaves_the_sines_two_losses():
    rng, sines = np.random.default_rng(0), theory.Sines()
    X, y = (
        rng.normal(size=(20, 1)) * 10.0 ** rng.integers(-30, 6, size=(20, 1)),
        rng.choice([-1, 1], 20, p=[0.2, 0.8]),
    )
    many = theory.FiniteClass(theory.Sine(frequency) for frequency in [0, *rng.normal(size=20) * 50])
    table = many.losses(X, y, sines.perturbation, Average())
    assert np.array_equal(table[0], y == -1)
    assert table[1:] == pytest.approx(0.5, abs=1e-9)
    for labels in (y, -y):
        fit = theory.erm(sines, X, labels, sines.perturbation, Average())
        assert fit.training_loss == pytest.approx(min(0.5, np.mean(labels == -1)))
    assert ws.audit(theory.Sine(3.0), X, y, sines.perturbation).worst_case.value == 0


@pytest.mark.parametrize("frequency", [-40.0, -0.7, 0.0, 0.01, 2.0, 300.0])
def test_a_sines_masses_and_verdicts_match_a_dense_grid(frequency):
    X, y, sine = np.linspace(-3, 3, 14)[:, None], np.resize([1, -1], 14), theory.Sine(frequency)
    for perturbation, dense in (
        (ws.Box(0.4), X + np.linspace(-0.4, 0.4, 40_001)),
        (theory.Sines().perturbation, X * np.linspace(-1, 1, 40_001)),
    ):
        wrong = sine.predict(dense.reshape(-1, 1)).reshape(dense.shape) != y[:, None]
        assert ws.error_mass(sine, X, y, perturbation).value == pytest.approx(wrong.mean(axis=1), abs=2e-3)
        verdicts = ws.verify(sine, X, y, perturbation).verdict
        assert np.array_equal(verdicts, np.where(wrong.any(axis=1), "broken", "proved"))


def test_sines_have_finite_covers_on_a_bounded_domain():
    X, y = np.linspace(-2, 2, 21)[:, None], np.ones(21, dtype=int)
    frequencies = np.geomspace(1e-3, 1e4, 60) * np.resize([1, -1], 60)
    cover, targets = theory.Sines().cover(2, 0.5, 0.1), theory.FiniteClass(map(theory.Sine, frequencies))
    near, far = (each.losses(X, y, ws.Box(0.5), Average()) for each in (cover, targets))
    assert np.abs(near - far[:, None]).max(axis=2).min(axis=1).max() <= 0.1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: theory.ShatteredLoss(3, 1), "rho"),
        (lambda: theory.ShatteredLoss(3, 0.1).hypothesis([3]), "a mark"),
        (lambda: theory.ProperFailure(2, 0.1).hypothesis([0]), "marks 2 centres"),
        (lambda: theory.Unlearnable(2, 0.1).hypothesis([0, 4]), "of block m"),
        (lambda: theory.Unlearnable(50, 0.1), "limit"),
        (lambda: theory.Sines().shatter([0, 1]), "-1 and 1"),
        (lambda: theory.Sines().cover(1e9, 1, 0.01), "limit"),
        (lambda: theory.rerm(theory.Sines(), [[1.0]], [1], ws.Box(1)), "cover"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ws.InputError, match=cause):
        call()
