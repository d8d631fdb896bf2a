import pytest

import withstand as ws
from tests.audits.problems import STUMP, positive, rows_with_masses
from withstand.audits.requirements import Requirement


@pytest.mark.parametrize("text", ["worst_case>=0.57", " Worst-case >= .57 ", "worst case ≥ 57%"])
def test_spellings(text):
    assert Requirement.parse(text) == Requirement("worst_case", 0.57)
    assert str(Requirement.parse(text)) == "worst_case>=0.57"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("probabilistic", "in quotes"),
        ("clean<=0.5", "looks like"),
        ("clean>=nan", "looks like"),
        ("clean>=85", r"in \[0, 1\]"),
        ("probablistic>=0.8", "did you mean 'probabilistic'"),
    ],
)
def test_bad_requirements(text, cause):
    with pytest.raises(ws.InputError, match=cause):
        Requirement.parse(text)


def test_the_lower_limit_is_tested():
    audit = ws.audit(STUMP, *rows_with_masses([-0.2] * 20), ws.Box(1))  # the limit is 0.025^(1/20) = 0.8316
    assert Requirement.parse("clean>=0.831").met_by(audit)
    assert not Requirement.parse("clean>=0.832").met_by(audit)


def test_what_is_not_proved_does_not_pass():
    data = rows_with_masses([-0.2] * 20)
    assert not Requirement.parse("worst_case>=0.01").met_by(ws.audit(positive, *data, ws.Box(1)))
    with pytest.raises(ws.InputError, match="no worst case"):
        Requirement.parse("worst_case>=0.5").met_by(ws.audit(STUMP, *data, ws.Gaussian(1)))
    with pytest.raises(ws.InputError, match="only a smoothed model"):
        Requirement.parse("certified>=0.5").met_by(ws.audit(STUMP, *data, ws.Box(1)))
