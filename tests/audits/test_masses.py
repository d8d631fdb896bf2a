"""The curve's band and the risk, simulated on populations whose masses are known."""

import numpy as np
import pytest

import withstand as ws
from tests.audits.problems import STUMP, most_misses, positive, rows_with_masses
from withstand.losses import Average, Exponential, Hinge, Lipschitz, Ramp, Squared, Threshold, WorstCase

LOSSES = [Average(), Hinge(), Squared(), Exponential(), Ramp(0.1, 0.02), Threshold(0.05), Threshold(0.2)]
POPULATION = np.array([-0.2, -0.2, 0.01, 0.049, 0.051, 0.199, 0.201, 0.8])


@pytest.mark.parametrize("model", [positive, STUMP])
def test_the_band_holds_at_every_rho_at_once(model):
    generator, levels, misses, runs = np.random.default_rng(0), np.linspace(0, 0.4, 81), 0, 150
    for seed in range(runs):
        data = rows_with_masses(generator.uniform(0, 0.4, 150))
        audit = ws.audit(model, *data, ws.Box(1), 0.05, random_state=seed, draws=512, budget=0)
        curve = audit.curve(levels, rows=100 if seed % 2 else None, draws=2000)
        misses += np.any((curve.lower > levels / 0.4) | (curve.upper < levels / 0.4))
    assert misses <= most_misses(runs)
    assert (curve.upper - curve.lower).max() < (0.28 if model is STUMP else 0.5)


def test_an_exact_curve_counts_every_row():
    masses = np.random.default_rng(0).uniform(0, 0.6, 20_000)
    audit = ws.audit(STUMP, *rows_with_masses(masses), ws.Box(1), rho=0.033)
    curve = audit.curve()
    assert (curve.rows.iloc[0], curve.draws.iloc[0]) == (20_000, 0)
    assert curve.value[0.033] == audit.probabilistic.value
    assert curve.value.tolist() == pytest.approx([np.mean(masses <= rho) for rho in curve.index], abs=1e-4)


def test_the_curve_draws_again_and_so_sees_below_rho():
    audit = ws.audit(positive, *rows_with_masses([-0.2] * 600), ws.Box(1), rho=0.1)
    curve = audit.curve([0.005])
    assert audit.rows.error_mass_upper.min() > 0.005
    assert curve.rows.item() == 600 and curve.lower.item() > 0.9


@pytest.mark.parametrize("model", [positive, STUMP])
def test_risk_intervals_cover(model):
    losses = [*LOSSES, Lipschitz(lambda mass: np.abs(mass - 0.2), 0.5)]
    truths = [*(loss(POPULATION.clip(0)).mean() for loss in losses), np.mean(POPULATION > 0)]
    generator, misses, runs = np.random.default_rng(0), np.zeros(len(truths)), 100
    for seed in range(runs):
        data = rows_with_masses(generator.choice(POPULATION, 80))
        audit = ws.audit(model, *data, ws.Box(1), 0.05, random_state=seed, draws=1024, budget=0)
        risks = [audit.risk(loss) for loss in (*losses, WorstCase())]
        misses += [not risk.lower <= truth <= risk.upper for risk, truth in zip(risks, truths, strict=True)]
    assert misses.max() <= most_misses(runs)


@pytest.mark.parametrize("loss", LOSSES)
def test_risk_is_the_mean_loss(loss):
    risk = ws.audit(STUMP, *rows_with_masses(np.tile(POPULATION, 500)), ws.Box(1), 0.05).risk(loss)
    assert risk.value == pytest.approx(loss(POPULATION.clip(0)).mean(), abs=1e-6)
    assert risk.basis == "exact" and risk.upper - risk.lower < 0.05 * np.ptp(loss.range)


def test_worst_case_risk():
    data = rows_with_masses(POPULATION)
    assert ws.audit(STUMP, *data, ws.Box(1)).risk(WorstCase()).value == 0.75
    unproved = ws.audit(positive, *data, ws.Box(1)).risk(WorstCase())
    assert (unproved.value, unproved.basis, unproved.extent) == (1, "at most", (0.75, 1))
    with pytest.raises(ws.InputError, match="no worst case"):
        ws.audit(STUMP, *data, ws.Gaussian(1)).risk(WorstCase())
