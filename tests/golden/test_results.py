"""The results of release 0.1.0 hold. A failure here means that users' figures change: see scenarios.py."""

import pytest

from tests.golden.records import differences
from tests.golden.scenarios import SCENARIOS, stored_results

STORED = stored_results()


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_gives_its_stored_result(name):
    scenario, stored = SCENARIOS[name], dict(STORED[name])
    if changed := next(differences(stored.pop("fingerprints", {}), scenario.fingerprints()), None):
        pytest.skip(
            f"this release of scikit-learn fits another model than the stored result is about: {changed}"
        )
    found = list(differences(stored, scenario.run(), relative=scenario.tolerance))
    if found:
        pytest.fail(f"{name}: {found[0]} (differences in all: {len(found)})", pytrace=False)


def test_no_stored_result_has_lost_its_scenario():
    assert STORED.keys() == SCENARIOS.keys()


RECORD = {"mass": [0.25, 0], "exact": True, "warnings": ["a", "b"]}


@pytest.mark.parametrize(
    "change", [{}, {"new": 1}, {"mass": [0.25 + 1e-12, 0.0]}, {"warnings": ["a", "new", "b"]}], ids=str
)
def test_additions_and_rounding_are_no_difference(change):
    assert not list(differences(RECORD, RECORD | change))


@pytest.mark.parametrize(
    ("found", "where"),
    [
        (RECORD | {"mass": [0.250001, 0]}, "/mass[0]"),
        (RECORD | {"mass": [0.25, None]}, "/mass[1]"),
        (RECORD | {"mass": [0.25, 0, 0]}, "/mass"),
        (RECORD | {"exact": 1}, "/exact"),
        (RECORD | {"warnings": ["b"]}, "/warnings"),
        ({"mass": [0.25, 0], "warnings": ["a", "b"]}, "/exact"),
    ],
)
def test_a_change_or_a_removal_is_named(found, where):
    assert [sentence.split()[0] for sentence in differences(RECORD, found)] == [where]
