"""Every public name, parameter, attribute and flag of release 0.1.0 is still there."""

import pytest

from tests.golden.surface import PARTS, breaks, is_available, parameters, stored_surface

STORED = stored_surface()


@pytest.mark.parametrize("part", PARTS)
def test_the_surface_has_only_grown(part):
    if not is_available(part):
        pytest.skip("PyTorch is not installed")
    assert STORED[part]
    if found := list(breaks(STORED[part], PARTS[part]())):
        pytest.fail(f"{part}: " + "\n".join(found), pytrace=False)


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda X, rho=0.1, *, seed=0: None, True),
        (lambda X, rho=0.1, new=None, *, other=1, seed=0, **more: None, True),
        (lambda X=None, rho=0.1, *, seed=0: None, True),
        (lambda X, new=None, rho=0.1, *, seed=0: None, False),
        (lambda X, rho=0.2, *, seed=0: None, False),
        (lambda X, *, rho=0.1, seed=0: None, False),
        (lambda rows, rho=0.1, *, seed=0: None, False),
        (lambda X, rho=0.1, *, seed=0, new: None, False),
        (lambda X, rho=0.1: None, False),
    ],
)
def test_only_optional_parameters_may_be_added(function, is_compatible):
    stored = {"f": parameters(lambda X, rho=0.1, *, seed=0: None)}
    assert (not list(breaks(stored, {"f": parameters(function)}))) == is_compatible
