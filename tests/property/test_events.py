"""No false claim about any question, whatever the model, its table and the perturbation."""

import pytest

from tests.property.cases import cases
from tests.property.claims import check_audit, check_safe_scale
from tests.property.events import EVENTS
from tests.property.running import run


@pytest.mark.parametrize("event", EVENTS[1:], ids=lambda event: event.name)
def test_claims_hold_for_event(event):
    assert run(check_audit, cases(60, events=[event]), 6, event.name)["predictions"]
    run(check_safe_scale, cases(30, events=[event]), 2, event.name)
