"""No false limit on a mass that is followed down to a tiny ρ."""

import pytest

from tests.property.cases import cases
from tests.property.claims import check_rare_mass
from tests.property.events import EVENTS
from tests.property.running import run


@pytest.mark.parametrize("model", ["random-forest", "logistic", "xgboost"])
def test_limits_hold_at_a_tiny_rho(model):
    assert run(check_rare_mass, cases(12, model, events=EVENTS), 8, model)["rows"]
