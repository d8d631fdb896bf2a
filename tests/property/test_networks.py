"""No false claim about a random network, and the properties see each fault that is planted."""

from collections import Counter

import numpy as np
import pytest

from tests.property.network_claims import NOISES, check_against_integer_program, check_against_simulation
from withstand.engine.estimators import concentration, layer_tails
from withstand.engine.provers.layers import search
from withstand.models.graph import domains, relaxation


@pytest.mark.parametrize("seed", range(6))
def test_proofs_end_where_an_integer_program_says(seed):
    check_against_integer_program(seed)


@pytest.mark.parametrize("noise", range(NOISES))
def test_masses_lie_within_their_bounds(noise):
    counts = sum((check_against_simulation(noise + NOISES * each) for each in range(2)), Counter())
    assert counts["bounded masses"] > 0


def altered(owner, name, change):
    def plant(monkeypatch):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: change(original(*arguments)))

    return plant


PROOFS, MASSES = check_against_integer_program, check_against_simulation
FAULTS = {
    "a low chord": (
        altered(relaxation.Relaxation, "_lines", lambda x: x._replace(lift=0.8 * x.lift)),
        PROOFS,
    ),
    "a narrow span": (altered(relaxation.Relaxation, "_least_units", lambda least: least + 0.1), PROOFS),
    "a lost half": (
        altered(search.LayerSearch, "_halves", lambda x: x.take(slice(len(x.owners) // 2))),
        PROOFS,
    ),
    "a small ball": (altered(domains.Ball, "fall", lambda fall: 0.95 * fall), PROOFS),
    "a small spread": (altered(layer_tails, "spread_along", lambda spread: 0.6 * spread), MASSES),
    "narrow draws": (altered(layer_tails, "_reach", lambda reach: 0.1 * reach), MASSES),
    "a wrong mean": (altered(concentration, "_ramp", np.square), MASSES),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_seen(fault, monkeypatch):
    plant, check = FAULTS[fault]
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=r"is proved at|belie"):
        for seed in range(21):
            check(seed)
