"""Advice names what binds, and following it works."""

import json

import pytest

import withstand as ws
from tests.audits.problems import STUMP, positive, rows_with_masses
from withstand.report.document import Report


def outcome(requirement, masses, model=positive, **settings):
    audit = ws.audit(model, *rows_with_masses(masses), ws.Box(1), rho=0.2, budget=0, **settings)
    return json.loads(Report(audit, requirements=requirement, brief=True).json())["requirements"][0]


NEAR_RHO = [-0.2] * 170 + [0.16] * 20 + [0.9] * 10


def test_more_draws_come_first_where_rows_are_undecided():
    few = outcome("probabilistic>=0.85", NEAR_RHO, draws=256)
    assert "First raise draws above 256" in few["advice"] and "alpha" not in few["advice"]
    assert "these rows may show it" in few["advice"] and outcome("probabilistic>=0.85", NEAR_RHO)["passed"]


def test_a_smaller_alpha_comes_first_where_it_binds():
    masses = [-0.2] * 180 + [0.9] * 20
    loose = outcome("probabilistic>=0.87", masses, alpha=0.15)
    assert "First lower alpha to 0.0015" in loose["advice"] and "draws" not in loose["advice"]
    tight = outcome("probabilistic>=0.87", masses, alpha=0.0015)
    assert "too few to show it" in tight["advice"] and 3 * tight["rows_needed"] < loose["rows_needed"]
    assert outcome("probabilistic>=0.87", masses * (tight["rows_needed"] // 200 + 1), alpha=0.0015)["passed"]


def test_exact_rows_can_only_be_too_few():
    assert (
        "too few to show it"
        in outcome("probabilistic>=0.94", NEAR_RHO, STUMP, draws=256, alpha=0.1)["advice"]
    )


def test_a_planned_width_comes_with_the_same_advice():
    audit = ws.audit(positive, *rows_with_masses(NEAR_RHO), ws.Box(1), rho=0.2, budget=0, draws=256)
    with pytest.warns(UserWarning, match="First raise draws"):
        audit.rows_needed(0.12)
    with pytest.raises(ws.InputError, match="lower it"):
        ws.audit(positive, [[3.0]], [True], ws.Box(1), alpha=0.1).rows_needed(0.01)
