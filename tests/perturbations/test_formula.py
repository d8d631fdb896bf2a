"""Formulas against Python's own arithmetic, and their ranges against many points."""

import numpy as np
import pytest

import withstand as ws
from withstand.perturbations.formula import Formula

NAMES = {"min": np.minimum, "max": np.maximum, "round": np.round, "pi": np.pi} | {
    name: getattr(np, name) for name in ("sqrt", "exp", "log", "log10")
}
TEXTS = [
    "a * b / 9549",
    "2 * pi * a - +b",
    "a / b + b / a",
    "-a ** 2 + b ** -3",
    "(a - b) ** 3 * a ** (1 / 3)",
    "sqrt(a * a + b * b) - sqrt(a)",
    "exp(a / 3) * log(b) + log10(abs(a))",
    "min(a, 1 / b) - max(a * b, 0.5)",
    "round(a * b, 1) + round(abs(a - 1))",
    "1 / (1 / a + 1 / b)",
]


def boxes(generator, count=300):
    """Wide and narrow ones, some of them single points or with an end at zero, and points in each."""
    lower = generator.normal(0, 2, (2, count)).round(1)
    upper = lower + generator.choice([0, 1e-15, 0.1, 1, 5], (2, count))
    shares = generator.choice([0, 1, *generator.random(20)], (2, 200, count))
    return lower, upper, np.minimum(lower[:, None] + shares * (upper - lower)[:, None], upper[:, None])


@pytest.mark.parametrize("text", TEXTS)
def test_values_and_ranges(text):
    formula, (lower, upper, points) = Formula.parse(text), boxes(np.random.default_rng(0))
    with np.errstate(all="ignore"):
        wanted = eval(text, NAMES | dict(zip("ab", points, strict=True)))
    np.testing.assert_allclose(formula.value(points), wanted, rtol=1e-12)
    values, (low, high) = formula.value(points), formula.range(list(zip(lower, upper, strict=True)))
    assert not np.any((values < low) | (values > high))
    is_point = (lower == upper).all(axis=0) & np.isfinite(values[0]) & (lower != 0).all(axis=0)
    np.testing.assert_allclose(low[is_point], high[is_point], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("text", TEXTS)
def test_narrowing_loses_no_point(text):
    formula, (lower, upper, points) = Formula.parse(text), boxes(np.random.default_rng(1))
    values = formula.value(points)
    least, most = np.sort(np.nan_to_num(values[:2], posinf=1, neginf=-1), axis=0)
    least[::3], most[::3] = most[::3] + 1, most[::3] + 2
    found, is_empty = formula.narrowed(list(zip(lower, upper, strict=True)), (least, most))
    wanted = (least <= values) & (values <= most)
    assert wanted.any() and is_empty.any() and not np.any(wanted & is_empty)
    for each, (low, high) in zip([*points, values], found, strict=True):
        assert not np.any(wanted & ((each < low) | (each > high)))


def test_a_product_narrows_its_factors():
    ends = [(np.array([1.0]), np.array([10.0]))] * 2
    found, _ = Formula.parse("a * b").narrowed(ends, (np.array([80.0]), np.array([200.0])))
    np.testing.assert_allclose(np.ravel(found), [8, 10, 8, 10, 80, 100])


def test_any_column_can_be_named():
    formula = Formula.parse("yield * `temp (°C)` / µ + `pi` + 1e3 * e1")
    assert formula.names == ("yield", "temp (°C)", "µ", "pi", "e1")
    assert formula.value(np.array([2.0, 3, 4, 5, 6])) == 6006.5
    assert Formula.parse(formula.renamed(str.upper)).names == tuple(map(str.upper, formula.names))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("print(a)", "unknown function 'print'"),
        ("sqr(a)", "did you mean 'sqrt'"),
        ("a.real", "cannot be read"),
        ("a[0]", "cannot be read"),
        ("a if a else 'a'", "cannot be read"),
        ("shaft speed * 2", "backticks"),
        ("3 * 2a", "cannot be read"),
        ("a ^ 2", r"write a power as \*\*"),
        ("2 ** a", "exponent"),
        ("a * 9 ** 9 ** 9", "not a finite number"),
        ("min(a)", "takes 2"),
        ("round(a, b)", "places"),
        ("3 * 4", "names no column"),
        ("(" * 900 + "a" + ")" * 900, "cannot be read"),
        ("a + " * 600, "limit"),
        (3, "must be a text"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_what_is_no_formula_is_refused(text, message):
    with pytest.raises(ws.InputError, match=f"column 'c': the formula .*{message}"):
        ws.Columns({"c": {"derived": text}})
