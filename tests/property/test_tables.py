"""No false claim, whatever type holds the columns and whatever steps stand in front of the model."""

import pytest

from tests.property.cases import cases
from tests.property.claims import check_audit
from tests.property.running import names, run
from tests.property.steps import STEPS
from tests.property.tables import COLUMN_TYPES


@pytest.mark.parametrize("column_type", names(COLUMN_TYPES))
def test_claims_hold_for_column_type(column_type):
    assert run(check_audit, cases(100, column_type), 2, column_type)["predictions"]


@pytest.mark.parametrize("step", names(STEPS))
def test_claims_hold_behind_step(step):
    assert run(check_audit, cases(100, step), 1, step)["predictions"]
