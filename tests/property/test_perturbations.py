"""No false claim under any perturbation, about a model or its smoothing."""

import pytest

from tests.property.cases import cases
from tests.property.claims import check_all, check_smoothed
from tests.property.perturbations import PERTURBATIONS
from tests.property.real_errors import REAL_ERRORS
from tests.property.running import names, run

SMOOTHABLE = [kind for kind in PERTURBATIONS if kind.smoothable and kind.geometric]


@pytest.mark.parametrize("kind", PERTURBATIONS, ids=names(PERTURBATIONS))
def test_claims_hold_under_perturbation(kind):
    counts = run(check_all, cases(60, kinds=[kind]), 2, kind.name)
    assert counts["predictions"]


@pytest.mark.parametrize("kind", REAL_ERRORS, ids=names(REAL_ERRORS))
def test_claims_hold_under_real_errors(kind):
    """On trees and on a linear model. A soak tries them on all the others."""
    for pinned in (("xgboost", "bare"), ("logistic", "imputed-one-hot")):
        assert run(check_all, cases(40, *pinned, kinds=[kind]), 1, kind.name)["predictions"]


@pytest.mark.parametrize("model", ["tree", "random-forest", "logistic", "xgboost"])
def test_smoothed_proofs_hold(model):
    assert run(check_smoothed, cases(20, model, "bare", kinds=SMOOTHABLE), 3, model)["smoothed proofs"]
