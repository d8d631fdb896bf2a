"""No false limit on a mass that is followed down to a tiny ρ."""

import pytest

from tests.property.cases import cases
from tests.property.claims import check_rare_mass
from tests.property.events import EVENTS
from tests.property.real_errors import REAL_ERRORS
from tests.property.running import run


@pytest.mark.parametrize("model", ["random-forest", "logistic", "xgboost"])
def test_limits_hold_at_a_tiny_rho(model):
    events = EVENTS[:4] if model == "logistic" else EVENTS  # it has no regressor
    assert run(check_rare_mass, cases(12, model, events=events), 8, model)["rows"]


@pytest.mark.parametrize("model", ["logistic", "xgboost"])
def test_limits_hold_under_the_errors_of_real_instruments(model):
    assert run(check_rare_mass, cases(6, model, kinds=REAL_ERRORS), 5, model)["rows"]
