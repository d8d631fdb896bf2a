"""No false claim about any model, whatever its table and perturbation."""

import pytest

from tests.property.cases import cases
from tests.property.claims import check_audit
from tests.property.models import MODELS
from tests.property.running import names, run


@pytest.mark.parametrize("model", names(MODELS))
def test_claims_hold_for_model(model):
    assert run(check_audit, cases(100, model), 2, model)["predictions"]
